//! Expressions. Subnormals are kept, and nothing traps: a GPU's integer division by zero gives some value.

use std::fmt::Display;

use frit_ir::{Approximate, Binary, Compare, Expr, Type, Unary, Value};

use super::register::{HALF, Register, typed, untyped};
use super::{NAN_MIN_MAX_SM, Printer, WARP_SIZE};

/// Half of what a module's constant memory holds.
const MOST_CONSTANTS: usize = 4096;

impl Printer<'_> {
    pub(super) fn define(&mut self, value: Value, expr: Expr) {
        self.definitions.record(value, expr);
        let out = self.register(value);
        match expr {
            Expr::Const(bits) => self.constant(out, bits),
            Expr::Scalar(index) => self.scalar(out, self.scalars[index as usize].start),
            Expr::LocalId => emit!(self, "mov.u32 {out}, %tid.x"),
            Expr::SubGroupId => self.part_of_local_id("shr.u32", out, WARP_SIZE.ilog2()),
            Expr::LaneId => self.part_of_local_id("and.b32", out, WARP_SIZE - 1),
            Expr::GroupId => emit!(self, "mov.u32 {out}, %ctaid.x"),
            Expr::Unary(op, a) => self.unary(op, out, self.register(a), self.nan_bits_matter[value.index()]),
            Expr::Approximate(op, a) => self.approximate(op, out, self.register(a)),
            Expr::Binary(op, a, b) => self.binary(op, out, self.register(a), self.register(b)),
            Expr::Compare(op @ (Compare::Lt | Compare::Le), a, b) => {
                let [a, b] = [self.compared(a, b), self.compared(b, a)];
                self.compare(op, out, a, b);
            }
            Expr::Compare(op, a, b) => self.compare(op, out, self.register(a), self.register(b)),
            Expr::MulAdd(a, b, c) => {
                let [a, b, c] = [a, b, c].map(|operand| self.register(operand));
                emit!(self, "fma.rn.{} {out}, {a}, {b}, {c}", typed(out.ty));
            }
            Expr::Select(condition, a, b) => self.select(out, [condition, a, b].map(|operand| self.register(operand))),
            Expr::Convert(a) => self.convert(out, self.register(a)),
            Expr::Bitcast(a) | Expr::AssumeUniform(a) => self.copy(out, self.register(a)),
            Expr::FromHalf(a) => self.widen_half(out, self.register(a), self.nan_bits_matter[value.index()]),
            Expr::ToHalf(a) => self.round_to_half(out, self.register(a), !self.definitions.is_computed(a)),
            Expr::Load(access) => self.load(&[value], &access),
            Expr::ShuffleXor(a, lanes) => self.shuffle("bfly", lanes, out, self.register(a)),
            Expr::BroadcastFirst(a) => self.shuffle("idx", 0, out, self.register(a)),
            Expr::Shuffle(a, lane) => self.shuffle("idx", self.register(lane), out, self.register(a)),
            Expr::Ballot(vote) => self.ballot(out, self.register(vote)),
        }
    }

    /// An instruction holds only the high half of an `f64`. Any other takes two moves at each use, or one load.
    fn constant(&mut self, out: Register, bits: u64) {
        if out.ty != Type::F64 || bits as u32 == 0 || self.constants.len() == MOST_CONSTANTS {
            return emit!(self, "mov.{} {out}, {bits:#x}", untyped(out.ty));
        }
        let nth = self.constants.iter().position(|&known| known == bits).unwrap_or(self.constants.len());
        self.constants.extend((nth == self.constants.len()).then_some(bits));
        emit!(self, "ld.const.b64 {out}, [constants+{}]", 8 * nth);
    }

    pub(super) fn declare_constants(&mut self) {
        let elements: Vec<String> = self.constants.iter().map(|bits| format!("{bits:#x}")).collect();
        if !elements.is_empty() {
            self.line(format_args!(
                ".const .align 8 .b64 constants[{}] = {{{}}};",
                elements.len(),
                elements.join(", ")
            ));
        }
    }

    fn part_of_local_id(&mut self, instruction: &str, out: Register, operand: u32) {
        let id = self.temporary(Type::U32);
        emit!(self, "mov.u32 {id}, %tid.x");
        emit!(self, "{instruction} {out}, {id}, {operand}");
    }

    fn scalar(&mut self, out: Register, offset: usize) {
        let bits = if out.ty == Type::Bool { self.temporary(Type::U32) } else { out };
        emit!(self, "ld.param.{} {bits}, [arguments+{offset}]", untyped(bits.ty));
        if bits != out {
            emit!(self, "setp.ne.b32 {out}, {bits}, 0");
        }
    }

    fn unary(&mut self, op: Unary, out: Register, a: Register, nan_bits_matter: bool) {
        let ty = typed(out.ty);
        let bits = untyped(out.ty);
        let sign = 1u64 << (out.ty.bits() - 1);
        match op {
            Unary::Neg if out.ty.is_integer() => emit!(self, "neg.{} {out}, {a}", typed(out.ty.signed())),
            Unary::Neg if nan_bits_matter => emit!(self, "xor.{bits} {out}, {a}, {sign:#x}"),
            Unary::Abs if nan_bits_matter => emit!(self, "and.{bits} {out}, {a}, {:#x}", sign - 1),
            Unary::Neg => emit!(self, "neg.{ty} {out}, {a}"),
            Unary::Abs => emit!(self, "abs.{ty} {out}, {a}"),
            Unary::Not if out.ty == Type::Bool => emit!(self, "not.pred {out}, {a}"),
            // The driver can crash on a `not` that another operation undoes. It makes the same instruction of this.
            Unary::Not => emit!(self, "xor.{bits} {out}, {a}, {:#x}", out.ty.ones()),
            Unary::CountOnes if out.ty == Type::U32 => emit!(self, "popc.b32 {out}, {a}"),
            Unary::CountOnes => {
                let count = self.temporary(Type::U32);
                emit!(self, "popc.b64 {count}, {a}");
                self.convert(out, count);
            }
            Unary::Sqrt if self.prefers_sequence(out.ty) => self.sqrt_f32(out, a),
            Unary::Sqrt => emit!(self, "sqrt.rn.{ty} {out}, {a}"),
            Unary::Floor => emit!(self, "cvt.rmi.{ty}.{ty} {out}, {a}"),
            Unary::Ceil => emit!(self, "cvt.rpi.{ty}.{ty} {out}, {a}"),
            Unary::Trunc => emit!(self, "cvt.rzi.{ty}.{ty} {out}, {a}"),
            Unary::Round => emit!(self, "cvt.rni.{ty}.{ty} {out}, {a}"),
        }
    }

    /// Subnormals are outside these functions' domain, and flushing them makes each a single instruction.
    fn approximate(&mut self, op: Approximate, out: Register, a: Register) {
        let name = match op {
            Approximate::Rsqrt => "rsqrt",
            Approximate::Recip => "rcp",
            Approximate::Sqrt => "sqrt",
            Approximate::Exp2 => "ex2",
            Approximate::Log2 => "lg2",
            Approximate::Sin => "sin",
            Approximate::Cos => "cos",
        };
        emit!(self, "{name}.approx.ftz.f32 {out}, {a}");
    }

    fn binary(&mut self, op: Binary, out: Register, a: Register, mut b: Register) {
        let ty = typed(out.ty);
        let bits = untyped(out.ty);
        let float = out.ty.is_float();
        let (name, ty) = match op {
            Binary::Add if float => ("add.rn", ty),
            Binary::Sub if float => ("sub.rn", ty),
            Binary::Mul if float => ("mul.rn", ty),
            Binary::Div if self.prefers_sequence(out.ty) => return self.divide_f32(out, a, b),
            Binary::Div if float => ("div.rn", ty),
            Binary::Min if float => return self.float_extreme("min", out, a, b),
            Binary::Max if float => return self.float_extreme("max", out, a, b),
            Binary::Min if out.ty == Type::I32 => return self.choose(out, [a, b], [a, b]),
            Binary::Max if out.ty == Type::I32 => return self.choose(out, [a, b], [b, a]),
            Binary::Add => ("add", ty),
            Binary::Sub => ("sub", ty),
            Binary::Mul => ("mul.lo", ty),
            Binary::MulHigh => ("mul.hi", ty),
            Binary::Div => ("div", ty),
            Binary::Min => ("min", ty),
            Binary::Max => ("max", ty),
            Binary::And => ("and", bits),
            Binary::Or => ("or", bits),
            Binary::Xor => ("xor", bits),
            Binary::Shl => ("shl", bits),
            Binary::Shr => ("shr", ty),
        };
        if matches!(op, Binary::Shl | Binary::Shr) && b.ty.bits() == 64 {
            let count = std::mem::replace(&mut b, self.temporary(Type::U32));
            self.convert(b, count);
        }
        emit!(self, "{name}.{ty} {out}, {a}, {b}");
    }

    /// `a < b ? less : other`. From sm_90 on, NVIDIA's compiler joins two `max.s32` or `min.s32` in one instruction, and
    /// forgets that an operand was negated. Of this form it makes the same instruction, except where that would happen.
    fn choose(&mut self, out: Register, [a, b]: [Register; 2], [less, other]: [Register; 2]) {
        let is_less = self.temporary(Type::Bool);
        self.compare(Compare::Lt, is_less, a, b);
        self.select(out, [is_less, less, other]);
    }

    /// PTX's `min` and `max` put -0 below +0, but prefer a number to a NaN.
    fn float_extreme(&mut self, name: &str, out: Register, a: Register, b: Register) {
        if out.ty == Type::F32 && self.sm >= NAN_MIN_MAX_SM {
            return emit!(self, "{name}.NaN.f32 {out}, {a}, {b}");
        }
        let ty = typed(out.ty);
        let nan = out.ty.ones() >> 1;
        let [number, unordered] = [out.ty, Type::Bool].map(|ty| self.temporary(ty));
        emit!(self, "{name}.{ty} {number}, {a}, {b}");
        emit!(self, "setp.nan.{ty} {unordered}, {a}, {b}");
        emit!(self, "selp.{} {out}, {nan:#x}, {number}, {unordered}", untyped(out.ty));
    }

    /// The operand, or a copy that the driver doesn't see through.
    fn compared(&mut self, operand: Value, other: Value) -> Register {
        let own = self.register(operand);
        if !self.definitions.hides_nan(operand, other, self.nan_bits_matter[operand.index()]) {
            return own;
        }
        let copy = self.temporary(own.ty);
        emit!(self, "prmt.b32 {copy}, {own}, 0, 0x3210");
        copy
    }

    fn compare(&mut self, op: Compare, out: Register, a: Register, b: Register) {
        let name = match op {
            Compare::Eq => "eq",
            Compare::Ne if a.ty.is_float() => "neu",
            Compare::Ne => "ne",
            Compare::Lt => "lt",
            Compare::Le => "le",
        };
        emit!(self, "setp.{name}.{} {out}, {a}, {b}", typed(a.ty));
    }

    fn select(&mut self, out: Register, [condition, a, b]: [Register; 3]) {
        if out.ty != Type::Bool {
            return emit!(self, "selp.{} {out}, {a}, {b}, {condition}", untyped(out.ty));
        }
        // There is no `selp` for predicates, and the driver makes one instruction of these.
        let [differ, flip] = [Type::Bool; 2].map(|ty| self.temporary(ty));
        self.binary(Binary::Xor, differ, a, b);
        self.binary(Binary::And, flip, differ, condition);
        self.binary(Binary::Xor, out, b, flip);
    }

    pub(super) fn convert(&mut self, out: Register, a: Register) {
        let rounding = match (a.ty, out.ty) {
            (Type::F32, Type::F64) => "",
            (_, to) if to.is_float() => ".rn",
            (from, _) if from.is_float() => ".rzi",
            (from, to) if from.bits() == to.bits() => return self.copy(out, a),
            _ => "",
        };
        emit!(self, "cvt{rounding}.{}.{} {out}, {a}", typed(out.ty), typed(a.ty));
    }

    /// Conversions make every NaN positive, here and in the next function.
    fn widen_half(&mut self, out: Register, bits: Register, keeps_sign: bool) {
        emit!(self, "cvt.u16.u32 {HALF}, {bits}");
        emit!(self, "cvt.f32.f16 {out}, {HALF}");
        if keeps_sign {
            let sign = self.temporary(Type::U32);
            emit!(self, "shl.b32 {sign}, {bits}, 16");
            emit!(self, "copysign.f32 {out}, {sign}, {out}");
        }
    }

    fn round_to_half(&mut self, out: Register, a: Register, keeps_sign: bool) {
        emit!(self, "cvt.rn.f16.f32 {HALF}, {a}");
        emit!(self, "cvt.u32.u16 {out}, {HALF}");
        if keeps_sign {
            let sign = self.temporary(Type::U32);
            emit!(self, "shr.u32 {sign}, {a}, 16");
            emit!(self, "and.b32 {sign}, {sign}, 0x8000");
            emit!(self, "or.b32 {out}, {out}, {sign}");
        }
    }

    fn ballot(&mut self, out: Register, vote: Register) {
        let votes = self.temporary(Type::U32);
        emit!(self, "vote.sync.ballot.b32 {votes}, {vote}, 0xffffffff");
        self.convert(out, votes);
    }

    /// The instruction looks only at the low five bits of `lanes`.
    fn shuffle(&mut self, mode: &str, lanes: impl Display + Copy, out: Register, a: Register) {
        if out.ty.bits() == 32 {
            return emit!(self, "shfl.sync.{mode}.b32 {out}, {a}, {lanes}, {}, 0xffffffff", WARP_SIZE - 1);
        }
        let [low, high, new_low, new_high] = [Type::U32; 4].map(|ty| self.temporary(ty));
        emit!(self, "mov.b64 {{{low}, {high}}}, {a}");
        self.shuffle(mode, lanes, new_low, low);
        self.shuffle(mode, lanes, new_high, high);
        emit!(self, "mov.b64 {out}, {{{new_low}, {new_high}}}");
    }
}
