//! Encodes an allocated function: its entry and exit, its calls, and its vector instructions.

use frit_ir::Type;

use super::assembler::*;
use super::opcodes::*;
use super::selection::{Native, place_weights};
use super::{Isa, VECTOR_BYTES};
use crate::MachineCode;
use crate::simd::{Class, Encoder, Function, Label, Op, Operand, Pool, Role, Slot, Test, Width, lay_out};

/// Innermost loops start at a multiple of this, the size of the windows in which CPUs fetch instructions.
const LOOP_ALIGNMENT: usize = 32;

/// The frame has `x29` and `x30`, the caller's FPCR, `x19` to `x28`, and the low halves of `v8` to `v15`.
const FRAME_BYTES: i64 = 176;
const CALLERS_FPCR: Address = Address { base: STACK, offset: 16 };
const FRAME_RECORD: [Register; 2] = [29, 30];

pub(super) fn encode(isa: Isa, function: &Function<Native>, pool: &Pool) -> Option<MachineCode> {
    let encoded = |is_long| {
        let mut asm =
            Assembler::new(isa, (function.lanes, function.all_lanes()), pool.clone(), function.scratch, is_long);
        for slot in &function.slots {
            if let Operand::Physical(class, number) = slot.operand {
                asm.used[class as usize] |= 1 << number;
            }
        }
        asm.prologue();
        lay_out(function, &mut asm);
        asm.emit_out_of_line();
        asm.emit_escapes();
        asm.finish()
    };
    encoded(false).or_else(|| encoded(true))
}

impl Encoder for Assembler {
    type Native = Native;
    type Flags = Flags;

    fn label(&mut self) -> Label {
        Self::label(self)
    }

    fn bind(&mut self, label: Label) {
        Self::bind(self, label);
    }

    fn align_loop(&mut self) {
        while !self.len().is_multiple_of(LOOP_ALIGNMENT) {
            self.emit(NOP, []);
        }
    }

    fn test(&mut self, test: Test, a: Operand, b: Operand) -> Flags {
        match test {
            Test::Scalar(op, ty) => self.compare(op, ty, a, b),
            Test::AnyLane(_) => {
                self.emit(of_size(UMAXP, 4), [SPARE_VECTORS[0], number(a), number(b)]);
                self.emit(of_lane(UMOV, 8, 0), [TEMPORARIES[0], SPARE_VECTORS[0]]);
                self.test_nonzero(TEMPORARIES[0])
            }
        }
    }

    fn jump(&mut self, condition: Option<Flags>, to: Label) {
        Self::jump(self, condition, to);
    }

    fn epilogue(&mut self, _: bool) {
        let [fpcr, ..] = TEMPORARIES;
        self.access(Access::scalar(true, 8), fpcr, CALLERS_FPCR);
        self.write_fpcr_unless_default(fpcr, fpcr);
        self.callee_saved(true);
        self.add_integer(Width::W64, STACK, STACK, FRAME_BYTES);
        self.emit(RET, []);
    }

    fn inst(&mut self, op: Op<Native>, slots: &[Slot]) {
        let at = |position: usize| slots[position].operand;
        match op {
            Op::Native(Native::Plain(bits)) => {
                let named = slots.iter().filter(|slot| slot.role != Role::Destroyed);
                self.emit(bits, named.map(|slot| number(slot.operand)));
            }
            Op::Native(Native::Select) => unreachable!("a select has become a plain instruction"),
            Op::Native(Native::LoadFirst(element)) => {
                self.access_element(Access::vector(true, element.dtype.size()), element, slots)
            }
            Op::Native(Native::Gather(indexed)) => self.indexed(true, indexed, slots),
            Op::Native(Native::Scatter(indexed)) => self.indexed(false, indexed, slots),
            Op::Enter => (0..2).for_each(|nth| self.move_scalar(number(at(nth)), TEMPORARIES[nth])),
            Op::Copy => self.copy(at(0), at(1)),
            Op::Scalar(op, ty) => self.scalar(op, ty, number(at(0)), at(1), at(2)),
            Op::Extend(ty) => self.extend(ty, number(at(0)), at(1)),
            Op::Select(test) => {
                let flags = self.test(test, at(1), at(2));
                let inputs = self.in_registers([at(3), at(4)]);
                self.select(flags, number(at(0)), inputs);
            }
            Op::FirstLane => self.first_lane(number(at(0)), at(1)),
            Op::LaneRange { ty, offset, inverted } => {
                self.lane_range(ty, offset.into(), inverted, number(at(0)), at(1))
            }
            Op::LaneInterval { zero_is_all } => self.lane_interval(zero_is_all, number(at(0)), [at(1), at(2), at(3)]),
            Op::ReverseLanes => self.reverse_lanes(number(at(0)), at(1)),
            Op::FetchAdd(element) | Op::CompareExchange(element) => self.atomic(element, slots),
            Op::LoadScalar(element) => {
                let size = element.dtype.size();
                let extends = size < 4 && element.dtype.is_signed();
                self.access_element(
                    if extends { Access::signed(size) } else { Access::scalar(true, size) },
                    element,
                    slots,
                );
            }
            Op::StoreScalar(element) => {
                self.access_element(Access::scalar(false, element.dtype.size()), element, slots)
            }
            Op::StoreFirst(element) => self.access_element(Access::vector(false, element.dtype.size()), element, slots),
            Op::Prefetch(element) => {
                let address = self.locate(element, at(0), at(1));
                let pointer = self.pointer(address);
                self.emit(PRFM, [0, pointer]);
            }
            Op::AddFloat(element) => {
                let [sum, addend] = SPARE_VECTORS;
                let size = element.dtype.size();
                let address = self.locate(element, at(1), at(2));
                self.access(Access::vector(true, size), sum, address);
                self.emit(of_lane(DUP, size, 0), [addend, number(at(0))]);
                self.emit(of_width(FADD, Width::of(Type::of(element.dtype))), [sum, sum, addend]);
                self.access(Access::vector(false, size), sum, address);
            }
            Op::LoadSplat(element) => {
                let address = self.locate(element, at(1), at(2));
                self.load_splat(element.dtype.size(), number(at(0)), address);
            }
            Op::Load { element, first_lane, lane_size } => self.transfer(true, element, first_lane, lane_size, slots),
            // These CPUs notice a stream of stores by themselves.
            Op::Store { element, first_lane, lane_size, .. } => {
                self.transfer(false, element, first_lane, lane_size, slots)
            }
            Op::Patch { width, first_lane } => self.patch(width, first_lane.into(), slots),
            Op::Call => self.call(at(0)),
            Op::Exit => self.exit_if(None),
            Op::Jump | Op::Branch(_) | Op::Return => unreachable!("{op:?} only ends a block"),
        }
    }
}

impl Assembler {
    /// Saves the caller's state, and leaves the range of groups in the first two temporaries.
    fn prologue(&mut self) {
        let [first, end, fpcr, _] = TEMPORARIES;
        self.emit(ADR | ((-POOL_REACH / 4) as u32 & 0x7_ffff) << 5, [POOL]);
        self.add_integer(Width::W64, STACK, STACK, -FRAME_BYTES);
        self.callee_saved(false);
        self.add_integer(Width::W64, FRAME_RECORD[0], STACK, 0);
        self.emit(READ_FPCR, [fpcr]);
        self.access(Access::scalar(false, 8), fpcr, CALLERS_FPCR);
        self.write_fpcr_unless_default(fpcr, ZERO);
        self.move_integer(ALL_LANES, (1 << self.lanes) - 1);
        self.move_scalar(first, 1);
        self.move_scalar(end, 2);
    }

    /// A write is slow. Zero means rounding to nearest, subnormals and IEEE's halves kept, and no traps.
    fn write_fpcr_unless_default(&mut self, callers: Register, new: Register) {
        let done = self.label();
        let is_set = self.test_nonzero(callers);
        self.jump(Some(!is_set), done);
        self.emit(WRITE_FPCR, [new]);
        self.bind(done);
    }

    /// Saves or restores those that the function changes.
    fn callee_saved(&mut self, restores: bool) {
        self.access_pair(PAIR_OF_SCALARS, restores, FRAME_RECORD, Address::at(STACK, 0));
        let scalars = (19..29).step_by(2).map(|first| (PAIR_OF_SCALARS, Class::General, first));
        let vectors = (8..16).step_by(2).map(|first| (PAIR_OF_DOUBLES, Class::Vector, first));
        for ((opcode, class, first), offset) in scalars.chain(vectors).zip((32..FRAME_BYTES).step_by(16)) {
            if self.used[class as usize] >> first & 0b11 != 0 {
                self.access_pair(opcode, restores, [first, first + 1], Address::at(STACK, offset));
            }
        }
    }

    fn load_splat(&mut self, size: usize, to: Register, address: Address) {
        let pointer = self.pointer(address);
        self.emit(LD1R | size.ilog2() << 10, [to, pointer]);
    }

    /// Copies any operand to a register, or a register to its place in scratch memory.
    fn copy(&mut self, to: Operand, from: Operand) {
        match to {
            Operand::Spilled(Class::General, _) => self.access(Access::scalar(false, 8), number(from), Address::of(to)),
            Operand::Spilled(..) => self.access(Access::vector(false, VECTOR_BYTES), number(from), Address::of(to)),
            Operand::Physical(Class::General, to) => self.copy_scalar(to, from),
            _ => self.copy_vector(number(to), from),
        }
    }

    fn copy_vector(&mut self, to: Register, from: Operand) {
        match from {
            Operand::Physical(_, from) if from == to => {}
            Operand::Physical(_, from) => self.emit(ORR, [to, from, from]),
            Operand::Splat(0) => self.emit(MOVI_ZEROS, [to]),
            Operand::Splat(u64::MAX) => self.emit(MOVI_ONES, [to]),
            Operand::Splat(bits) => {
                let distance = self.pool.place([bits.to_le_bytes(); 2].as_flattened());
                self.copy_vector(to, Operand::Constant(distance));
            }
            Operand::SplatArgument(_, width) => self.load_splat(width.bytes(), to, Address::of(from)),
            _ => self.access(Access::vector(true, VECTOR_BYTES), to, Address::of(from)),
        }
    }

    /// Replaces the lanes whose bits are clear.
    fn patch(&mut self, width: Width, first_lane: usize, slots: &[Slot]) {
        let bits = slots[0].operand;
        let parts: Vec<_> = slots[1..].chunks(3).map(|part| (number(part[0].operand), part[2].operand)).collect();
        let blend = move |this: &mut Self| {
            let [mask, other] = SPARE_VECTORS;
            let [bits] = this.in_registers([bits]);
            for (nth, (result, otherwise)) in parts.into_iter().enumerate() {
                let weights = place_weights(&mut this.pool, width, first_lane + nth * VECTOR_BYTES / width.bytes());
                this.emit(of_lane(DUP, 4, 0), [mask, bits]);
                this.copy_vector(other, Operand::Constant(weights));
                this.emit(of_size(CMTST, 4), [mask, mask, other]);
                this.copy_vector(other, otherwise);
                this.emit(BIF, [result, other, mask]);
            }
        };
        let is_partial = self.test_partial(bits);
        self.usually(is_partial, blend, |_| {});
    }

    fn exit_if(&mut self, condition: Option<Flags>) {
        let exit = self.exit.unwrap_or_else(|| self.label());
        self.exit = Some(exit);
        self.jump(condition, exit);
    }

    fn call(&mut self, function: Operand) {
        let trampoline = self.trampoline.unwrap_or_else(|| self.label());
        self.trampoline = Some(trampoline);
        self.copy_scalar(TEMPORARIES[0], function);
        self.branch(BL, trampoline);
        let has_failed = self.test_nonzero(TEMPORARIES[0]);
        self.exit_if(Some(has_failed));
    }

    fn emit_escapes(&mut self) {
        if let Some(exit) = self.exit {
            self.bind(exit);
            self.epilogue(false);
        }
        if let Some(trampoline) = self.trampoline {
            self.bind(trampoline);
            self.trampoline();
        }
    }

    /// Calls the function in the first temporary, and leaves its result there. It keeps every other register that holds something, so
    /// the allocator needn't know of calls.
    fn trampoline(&mut self) {
        let [function, ..] = TEMPORARIES;
        let used_vectors = self.used[Class::Vector as usize];
        let scalars = (0..=ALL_LANES).step_by(2).map(|first| (PAIR_OF_SCALARS, first));
        let vectors = (0..30).step_by(2).filter(|first| used_vectors >> first & 0b11 != 0);
        let pairs: Vec<_> = [(PAIR_OF_SCALARS, FRAME_RECORD[0])]
            .into_iter()
            .chain(scalars)
            .chain(vectors.map(|first| (PAIR_OF_VECTORS, first)))
            .collect();
        let pair_bytes = 2 * VECTOR_BYTES as i64;
        let each_pair = |this: &mut Self, restores| {
            for (nth, &(opcode, first)) in (0..).zip(&pairs) {
                this.access_pair(opcode, restores, [first, first + 1], Address::at(STACK, nth * pair_bytes));
            }
        };
        let bytes = pairs.len() as i64 * pair_bytes;
        self.add_integer(Width::W64, STACK, STACK, -bytes);
        each_pair(self, false);
        self.emit(BLR, [0, function]);
        self.move_scalar(function, 0);
        each_pair(self, true);
        self.add_integer(Width::W64, STACK, STACK, bytes);
        self.emit(RET, []);
    }
}
