//! Encodes an allocated function: its entry and exit, and its vector instructions.

use frit_ir::Type;
use iced_x86::Code::*;
use iced_x86::Register;

use super::assembler::{Address, Arg, Assembler, Flags, RAX, RDX};
use super::selection::{Masking, Native, Plain};
use super::{Isa, opcodes};
use crate::MachineCode;
use crate::simd::{Class, Encoder, Function, Label, Op, Operand, Pool, Role, Slot, Test, Width, lay_out};

const CALLEE_SAVED: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];

const MOST_OPERANDS: usize = 4;

/// Rounding to nearest, subnormals kept, every exception masked.
const MXCSR: u32 = 0x1f80;

/// Innermost loops start at a multiple of this, the size of the windows in which CPUs fetch and cache instructions.
const LOOP_ALIGNMENT: usize = 32;

pub(super) fn encode(isa: Isa, function: Function<Native>, pool: Pool) -> MachineCode {
    let all_lanes = (function.all_lanes(), Width::of(function.bits_type()));
    let mut asm = Assembler::new(isa, function.lanes, all_lanes, pool, function.scratch);
    // Which arguments need a whole vector is known only at the end, so the code that prepares them comes last.
    let prepare = asm.label();
    let prepared = asm.label();
    asm.jump(None, prepare);
    asm.bind(prepared);
    lay_out(&function, &mut asm);
    asm.emit_out_of_line();
    asm.emit_escapes();
    asm.bind(prepare);
    asm.prologue();
    asm.jump(None, prepared);
    asm.finish()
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
        self.align(LOOP_ALIGNMENT);
    }

    fn test(&mut self, test: Test, a: Operand, b: Operand) -> Flags {
        Self::test(self, test, a, b)
    }

    fn jump(&mut self, condition: Option<Flags>, to: Label) {
        Self::jump(self, condition, to);
    }

    fn epilogue(&mut self, streams: bool) {
        if streams {
            self.emit(Sfence, &[]);
        }
        self.emit(VEX_Vldmxcsr_m32, &[Arg::Mem(Address::at(Register::RSP, 0))]);
        self.emit(Pop_r64, &[Arg::Reg(Register::RAX)]);
        CALLEE_SAVED.iter().rev().for_each(|&register| self.emit(Pop_r64, &[Arg::Reg(register)]));
        self.emit(VEX_Vzeroupper, &[]);
        self.emit(Retnq, &[]);
    }

    fn inst(&mut self, op: Op<Native>, slots: &[Slot]) {
        let at = |position: usize| slots[position].operand;
        match op {
            Op::Native(Native::Plain(plain)) => self.plain(plain, slots),
            Op::Native(Native::MulAdd(width)) => self.mul_add(width, slots),
            Op::Native(Native::Gather(indexed)) => self.gather(indexed, slots),
            Op::Native(Native::Scatter(indexed)) => self.scatter(indexed, slots),
            Op::Enter => [(at(0), RAX), (at(1), RDX)].into_iter().for_each(|(to, from)| self.copy(to, from)),
            Op::Copy => self.copy(at(0), at(1)),
            Op::Scalar(op, ty) => self.scalar(op, ty, at(0), at(1), at(2)),
            Op::Extend(ty) => self.extend(ty, at(0), at(1)),
            Op::Select(test) => {
                let flags = self.test(test, at(1), at(2));
                self.select(flags, at(0), at(3), at(4));
            }
            Op::FirstLane => self.sized(Tzcnt_r64_rm64, Width::W64, [at(0), at(1)]),
            Op::LaneRange { ty, offset, inverted } => self.lane_range(ty, offset.into(), inverted, at(0), at(1)),
            Op::LaneInterval { zero_is_all } => self.lane_interval(zero_is_all, at(0), [at(1), at(2), at(3)]),
            Op::FetchAdd(element) | Op::CompareExchange(element) => self.locked(element, slots),
            Op::ReverseLanes => self.reverse_lanes(at(0), at(1)),
            Op::LoadScalar(element) => {
                let memory = self.address(element, slots[1], slots[2]);
                self.load_scalar(element.dtype, at(0), memory);
            }
            Op::Prefetch(element) => {
                let memory = self.address(element, slots[0], slots[1]);
                self.emit(Prefetcht0_m8, &[Arg::Mem(memory)]);
            }
            Op::StoreScalar(element) => {
                let memory = self.address(element, slots[1], slots[2]);
                self.store_scalar(element.dtype, at(0), memory);
            }
            Op::StoreFirst(element) => {
                let memory = self.address(element, slots[1], slots[2]);
                self.store_first(element.dtype, at(0), memory);
            }
            Op::Call => self.call(at(0)),
            Op::Exit => self.exit(),
            Op::AddFloat(element) => {
                let memory = self.address(element, slots[1], slots[2]);
                self.add_float(element.dtype, at(0), memory);
            }
            Op::LoadSplat(element) => {
                let memory = self.address(element, slots[1], slots[2]);
                self.broadcast(Width::of(Type::of(element.dtype)), at(0), Arg::Mem(memory));
            }
            Op::Load { element, first_lane, lane_size } => self.transfer(element, first_lane, lane_size, None, slots),
            Op::Store { element, first_lane, lane_size, streaming } => {
                self.transfer(element, first_lane, lane_size, Some(streaming), slots)
            }
            Op::Patch { width, first_lane } => self.patch(width, first_lane, slots),
            Op::Jump | Op::Branch(_) | Op::Return => unreachable!("{op:?} only ends a block"),
        }
    }
}

impl Assembler {
    /// Saves the caller's state, and leaves the range of groups in `rax` and `rdx`.
    fn prologue(&mut self) {
        CALLEE_SAVED.iter().for_each(|&register| self.emit(Push_r64, &[Arg::Reg(register)]));
        self.emit(Push_r64, &[Arg::Reg(Register::RAX)]);
        self.emit(VEX_Vstmxcsr_m32, &[Arg::Mem(Address::at(Register::RSP, 0))]);
        let mxcsr = Address::constant(self.pool.place(&MXCSR.to_le_bytes()));
        self.emit(VEX_Vldmxcsr_m32, &[Arg::Mem(mxcsr)]);
        self.emit(Mov_r64_rm64, &[Arg::Reg(Register::RAX), Arg::Reg(Register::RSI)]);
        let mut splats: Vec<_> = self.splat_arguments.drain().collect();
        splats.sort_unstable_by_key(|&(_, offset)| offset);
        for ((index, width), offset) in splats {
            self.copy(self.spare_vector(), Operand::SplatArgument(index, width));
            self.copy(Operand::Spilled(Class::Vector, offset), self.spare_vector());
        }
    }

    fn plain(&mut self, Plain { code, broadcast, immediate, masking }: Plain, slots: &[Slot]) {
        let (slots, mask) = match (masking, slots) {
            (Masking::Merge | Masking::Zero, [slots @ .., mask]) => (slots, self.register(mask.operand, 0)),
            _ => (slots, Register::None),
        };
        let mut args = [Arg::byte(immediate.unwrap_or_default()); MOST_OPERANDS];
        let mut len = 0;
        for slot in slots.iter().filter(|slot| slot.role != Role::Destroyed) {
            args[len] = self.place(slot.operand, slot.bytes.into(), broadcast);
            len += 1;
        }
        self.emit_masked(code, &args[..len + usize::from(immediate.is_some())], masking, mask);
    }

    fn mul_add(&mut self, width: Width, slots: &[Slot]) {
        let (family, [second, third]) = match [slots[1].role, slots[2].role, slots[3].role] {
            [Role::Destroyed, Role::Any, _] => (opcodes::FMA_132, [3, 2]),
            [Role::Any, Role::Destroyed, _] => (opcodes::FMA_132, [3, 1]),
            [Role::Destroyed, _, _] => (opcodes::FMA_213, [2, 3]),
            [_, Role::Destroyed, _] => (opcodes::FMA_213, [1, 3]),
            [Role::Any, _, _] => (opcodes::FMA_231, [2, 1]),
            _ => (opcodes::FMA_231, [1, 2]),
        };
        let args = [0, second, third].map(|position| self.place(slots[position].operand, 0, Some(width)));
        self.emit(family.code(self.isa, width), &args);
    }

    fn broadcast(&mut self, width: Width, result: Operand, element: Arg) {
        let result = self.whole(result);
        self.emit(opcodes::BROADCAST.code(self.isa, width), &[result, element]);
    }

    /// Copies any operand to a register, or a register to its place in scratch memory.
    pub fn copy(&mut self, to: Operand, from: Operand) {
        let (Operand::Physical(class, _) | Operand::Spilled(class, _)) = to else { unreachable!("{to:?} is constant") };
        let spills = matches!(to, Operand::Spilled(..));
        let code = match (class, from) {
            (Class::General, _) => return self.copy_scalar(to, from),
            (Class::Mask, _) if spills => VEX_Kmovw_m16_kr,
            (Class::Mask, _) => VEX_Kmovw_kr_km16,
            (_, Operand::Splat(0)) => {
                let low = self.place(to, 16, None);
                return self
                    .emit(self.isa.pick(VEX_Vpxor_xmm_xmm_xmmm128, EVEX_Vpxord_xmm_k1z_xmm_xmmm128b32), &[low; 3]);
            }
            (_, Operand::Splat(bits)) => {
                let element = self.whole(Operand::Integer(bits as i64));
                return self.broadcast(Width::W64, to, element);
            }
            (_, Operand::SplatArgument(index, width)) => {
                return self.broadcast(width, to, Arg::Mem(Address::argument(index)));
            }
            _ if spills => self.isa.pick(VEX_Vmovaps_ymmm256_ymm, EVEX_Vmovaps_zmmm512_k1z_zmm),
            _ => self.isa.pick(VEX_Vmovaps_ymm_ymmm256, EVEX_Vmovaps_zmm_k1z_zmmm512),
        };
        self.sized(code, Width::W64, [to, from]);
    }
}
