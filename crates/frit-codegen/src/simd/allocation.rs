//! Register allocation, by regalloc2.

use regalloc2::{
    Allocation, Edit, InstOrEdit, InstRange, MachineEnv, OperandConstraint, OperandKind, OperandPos, PReg, PRegSet,
    RegClass, RegallocOptions, VReg,
};

use super::{Class, Function, Inst, Op, Operand, Reg, Role};

/// The machine's registers, by number. Each table has an entry for each [`Class`].
pub(crate) struct RegisterFile {
    /// A bit for each register that may be allocated.
    pub available: [u32; 3],
    /// A register that holds nothing between instructions.
    pub spare: [u8; 3],
    pub vector_bytes: usize,
}

const CLASSES: [(Class, RegClass); 3] =
    [(Class::General, RegClass::Int), (Class::Mask, RegClass::Float), (Class::Vector, RegClass::Vector)];

/// The unit of spill slots.
const SLOT_BYTES: usize = 8;

#[derive(Default)]
struct Block {
    insts: Option<InstRange>,
    successors: Vec<regalloc2::Block>,
    predecessors: Vec<regalloc2::Block>,
    parameters: Vec<VReg>,
    arguments: Vec<VReg>,
    rare: bool,
}

struct Problem {
    blocks: Vec<Block>,
    operands: Vec<regalloc2::Operand>,
    /// Where each instruction's operands start, and where the last one's end.
    starts: Vec<usize>,
    is_exit: Vec<bool>,
    regs: usize,
    vector_bytes: usize,
}

impl Problem {
    fn new<N>(function: &Function<N>, vector_bytes: usize) -> Self {
        let vreg = |&reg: &Reg| VReg::new(reg.0 as usize, CLASSES[function.definition(reg).class as usize].1);
        let blocks = function.blocks.iter().map(|_| Block::default()).collect();
        let mut problem = Self {
            blocks,
            operands: vec![],
            starts: vec![0],
            is_exit: vec![],
            regs: function.regs.len(),
            vector_bytes,
        };
        for (id, block) in function.blocks.iter().enumerate() {
            let first = problem.is_exit.len();
            for inst in block.insts.iter().chain([&block.exit]) {
                let slots =
                    function.slots[inst.slots.clone()].iter().filter_map(|slot| Some((slot.role, slot.operand.reg()?)));
                let mut destroyed = slots.clone().enumerate().filter(|(_, (role, _))| *role == Role::Destroyed);
                for (role, reg) in slots {
                    let reg = vreg(&reg);
                    problem.operands.push(match role {
                        Role::Use | Role::Destroyed => regalloc2::Operand::reg_use(reg),
                        Role::Any => regalloc2::Operand::any_use(reg),
                        Role::Def => regalloc2::Operand::reg_def(reg),
                        Role::EarlyDef => {
                            regalloc2::Operand::new(reg, OperandConstraint::Reg, OperandKind::Def, OperandPos::Early)
                        }
                        Role::Reusing => regalloc2::Operand::reg_reuse_def(reg, destroyed.next().unwrap().0),
                    });
                }
                problem.starts.push(problem.operands.len());
                problem.is_exit.push(matches!(inst.op, Op::Jump | Op::Branch(_)));
            }
            let own = &mut problem.blocks[id];
            own.insts = Some(InstRange::new(regalloc2::Inst::new(first), regalloc2::Inst::new(problem.is_exit.len())));
            own.successors = block.successors.iter().map(|&id| regalloc2::Block::new(id)).collect();
            own.parameters = block.parameters.iter().map(vreg).collect();
            own.arguments = block.arguments.iter().map(vreg).collect();
            own.rare = block.rare;
            block.successors.iter().for_each(|&to| problem.blocks[to].predecessors.push(regalloc2::Block::new(id)));
        }
        problem
    }
}

impl regalloc2::Function for Problem {
    fn num_insts(&self) -> usize {
        self.is_exit.len()
    }
    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }
    fn entry_block(&self) -> regalloc2::Block {
        regalloc2::Block::new(0)
    }
    fn block_insns(&self, block: regalloc2::Block) -> InstRange {
        self.blocks[block.index()].insts.unwrap()
    }
    fn block_succs(&self, block: regalloc2::Block) -> &[regalloc2::Block] {
        &self.blocks[block.index()].successors
    }
    fn block_preds(&self, block: regalloc2::Block) -> &[regalloc2::Block] {
        &self.blocks[block.index()].predecessors
    }
    fn block_params(&self, block: regalloc2::Block) -> &[VReg] {
        &self.blocks[block.index()].parameters
    }
    fn is_ret(&self, inst: regalloc2::Inst) -> bool {
        inst.index() + 1 == self.is_exit.len()
    }
    fn is_branch(&self, inst: regalloc2::Inst) -> bool {
        self.is_exit[inst.index()]
    }
    fn branch_blockparams(&self, block: regalloc2::Block, _: regalloc2::Inst, _: usize) -> &[VReg] {
        &self.blocks[block.index()].arguments
    }
    fn inst_operands(&self, inst: regalloc2::Inst) -> &[regalloc2::Operand] {
        &self.operands[self.starts[inst.index()]..self.starts[inst.index() + 1]]
    }
    fn inst_clobbers(&self, _: regalloc2::Inst) -> PRegSet {
        PRegSet::empty()
    }
    fn num_vregs(&self) -> usize {
        self.regs
    }
    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == RegClass::Vector { self.vector_bytes / SLOT_BYTES } else { 1 }
    }
    fn is_block_cold(&self, block: regalloc2::Block) -> bool {
        self.blocks[block.index()].rare
    }
}

/// Replaces each virtual register by a machine register or a place in scratch memory, adding copies between them.
pub(crate) fn allocate<N: Copy>(function: &mut Function<N>, file: &RegisterFile) {
    let available = CLASSES.map(|(class, theirs)| {
        let numbers = (0..32).filter(|number| file.available[class as usize] >> number & 1 == 1);
        numbers.fold(PRegSet::empty(), |set, number| set.with(PReg::new(number, theirs)))
    });
    let env = MachineEnv {
        preferred_regs_by_class: available,
        non_preferred_regs_by_class: [PRegSet::empty(); 3],
        scratch_by_class: CLASSES.map(|(class, theirs)| Some(PReg::new(file.spare[class as usize].into(), theirs))),
        fixed_stack_slots: Vec::new(),
    };
    let problem = Problem::new(function, file.vector_bytes);
    let output = regalloc2::run(&problem, &env, &RegallocOptions::default()).expect("lowering makes valid SSA");
    let spills = function.reserve(output.num_spillslots * SLOT_BYTES);
    let class_of = |reg: PReg| CLASSES[reg.class() as usize].0;
    let place = |allocation: Allocation, class| match allocation.as_reg() {
        Some(reg) => Operand::Physical(class, reg.hw_enc() as u8),
        None => Operand::Spilled(class, spills + (allocation.index() * SLOT_BYTES) as u32),
    };
    for id in 0..function.blocks.len() {
        let block = &mut function.blocks[id];
        let mut originals = std::mem::take(&mut block.insts).into_iter().chain([block.exit.clone()]);
        let mut insts: Vec<Inst<N>> = Vec::new();
        for step in output.block_insts_and_edits(&problem, regalloc2::Block::new(id)) {
            match step {
                InstOrEdit::Edit(&Edit::Move { from, to }) => {
                    let class = class_of(from.as_reg().or(to.as_reg()).expect("one side of a move is a register"));
                    insts.push(
                        function.inst(Op::Copy, [Role::Def.of(place(to, class)), Role::Any.of(place(from, class))]),
                    );
                }
                InstOrEdit::Inst(number) => {
                    let inst = originals.next().expect("the instructions are the block's own");
                    let mut allocations = output.inst_allocs(number).iter();
                    for slot in &mut function.slots[inst.slots.clone()] {
                        if let Operand::Reg(reg) = slot.operand {
                            slot.operand = place(*allocations.next().unwrap(), function.regs[reg.0 as usize].class);
                        }
                    }
                    insts.push(inst);
                }
            }
        }
        insts.pop();
        function.blocks[id].insts = insts;
    }
}
