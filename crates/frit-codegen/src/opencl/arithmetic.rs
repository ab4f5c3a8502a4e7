//! Expressions. Integers wrap because they are computed unsigned, and operands for which C has no result are replaced.

use frit_ir::{Approximate, Binary, Compare, Expr, Type, Unary, Value};

use super::collective::Source;
use super::spelling::{self, constant, reinterpret, unsigned};
use super::{Printer, intel_cpu};

impl Printer<'_> {
    pub(super) fn define(&mut self, value: Value, expr: Expr) {
        self.definitions.record(value, expr);
        let ty = self.kernel.type_of(value);
        if self.target.is_intel_cpu
            && let Some(expression) = intel_cpu::respelled(ty, expr)
        {
            return self.declare(value, expression);
        }
        let expression = match expr {
            Expr::Const(bits) => constant(ty, bits),
            Expr::Scalar(index) => reinterpret(ty, format_args!("({})s{index}", spelling::of(ty.unsigned()))),
            Expr::LocalId => format!("(int){}", self.local_id()),
            Expr::SubGroupId => format!("{} >> {}", self.local_id(), self.kernel.sub_group_size.ilog2()),
            Expr::LaneId => self.lane_id(),
            Expr::GroupId => "(int)get_group_id(0)".into(),
            Expr::Unary(op @ (Unary::Neg | Unary::Abs), a) if ty.is_float() && self.nan_bits_matter[value.index()] => {
                self.change_sign_bit(op, value, a)
            }
            Expr::Unary(op, a) => self.unary(op, ty, a),
            Expr::Approximate(op, a) => self.approximate(op, a),
            Expr::Binary(Binary::Div, a, b) if ty.is_float() => {
                let a = self.disguise(value, a);
                if self.widens(ty) { format!("(float)((double){a} / (double){b})") } else { format!("{a} / {b}") }
            }
            Expr::Binary(op, a, b) if ty.is_float() => self.float_binary(op, ty, a, b),
            Expr::Binary(Binary::Min, a, b) => format!("{} < {b} ? {a} : {b}", self.disguise(value, a)),
            Expr::Binary(Binary::Max, a, b) => format!("{} > {b} ? {a} : {b}", self.disguise(value, a)),
            Expr::Binary(op, a, b) => integer_binary(op, ty, a, b),
            Expr::Compare(op @ (Compare::Lt | Compare::Le), a, b) if self.is_ordered_in_disguise(a) => {
                format!("{} {} {b}", self.disguise(value, a), comparison(op))
            }
            Expr::Compare(op @ (Compare::Lt | Compare::Le), a, b) => {
                format!("{} {} {}", self.compared(value, a, b), comparison(op), self.compared(value, b, a))
            }
            Expr::Compare(op, a, b) => format!("{a} {} {b}", comparison(op)),
            Expr::MulAdd(a, b, c) => format!("fma({a}, {b}, {c})"),
            Expr::Select(condition, a, b) => format!("{condition} ? {a} : {b}"),
            Expr::Convert(a) => convert(self.kernel.type_of(a), ty, a),
            Expr::Bitcast(a) => reinterpret(ty, a),
            Expr::FromHalf(a) => {
                emit!(self, "ushort {value}_half = (ushort){a};");
                let number = format!("vload_half(0, (const __private half *)&{value}_half)");
                match self.nan_bits_matter[value.index()] {
                    true => format!("as_float(as_uint({number}) & 0x7fffffffu | {a} << 16 & 0x80000000u)"),
                    false => number,
                }
            }
            Expr::ToHalf(a) => {
                emit!(self, "ushort {value}_half;");
                emit!(self, "vstore_half_rte({a}, 0, (__private half *)&{value}_half);");
                match self.definitions.is_computed(a) {
                    true => format!("{value}_half"),
                    false => format!("{value}_half & 0x7fffu | as_uint({a}) >> 16 & 0x8000u"),
                }
            }
            Expr::Load(access) => return self.load(&[value], &access),
            Expr::ShuffleXor(a, lanes) => self.shuffle(value, a, Source::Xor(lanes)),
            Expr::BroadcastFirst(a) => self.shuffle(value, a, Source::First),
            Expr::Shuffle(a, lane) => self.shuffle(value, a, Source::Lane(lane)),
            Expr::Ballot(vote) => self.ballot(value, vote),
            Expr::AssumeUniform(a) => a.to_string(),
        };
        self.declare(value, expression);
    }

    /// The work-item's index in its group, a `uint`.
    pub(super) fn local_id(&self) -> &'static str {
        if self.target.is_intel_cpu { intel_cpu::LOCAL_ID } else { "(uint)get_local_id(0)" }
    }

    /// The left operand of `value`, hidden from NVIDIA's compiler. It must not recognise a minimum or a maximum: it would
    /// choose PTX's `min.s32` or `max.s32`, and then lose an operand's negation. Nor may it see 0/0, which it takes for a
    /// number. Intel's compiler for CPUs must not recognise an integer minimum or maximum either.
    fn disguise(&mut self, value: Value, a: Value) -> String {
        let ty = self.kernel.type_of(a);
        if self.target.is_intel_cpu && ty.is_integer() {
            return intel_cpu::hidden_copy(ty, a);
        } else if !self.target.is_ptx() {
            return a.to_string();
        }
        emit!(self, "{} {value}_left = {a};", spelling::of(ty));
        emit!(self, r#"__asm__("" : "+{}"({value}_left));"#, register_class(ty));
        format!("{value}_left")
    }

    /// Whether a choice by `a < b` could become a minimum or a maximum that the compiler gets wrong.
    fn is_ordered_in_disguise(&self, a: Value) -> bool {
        let ty = self.kernel.type_of(a);
        if self.target.is_intel_cpu { ty.is_integer() } else { ty.is_signed() }
    }

    /// An operand of the comparison `value`, or a copy that NVIDIA's assembler doesn't see through.
    fn compared(&mut self, value: Value, operand: Value, other: Value) -> String {
        let hides = self.definitions.hides_nan(operand, other, self.nan_bits_matter[operand.index()]);
        if !self.target.is_ptx() || !hides || operand == other {
            return operand.to_string();
        }
        emit!(self, "float {value}_{operand} = {operand};");
        emit!(self, r#"__asm__("prmt.b32 %0, %0, 0, 0x3210;" : "+f"({value}_{operand}));"#);
        format!("{value}_{operand}")
    }

    /// Whether a quotient or a root goes through `double`, from where rounding a second time is still correct.
    fn widens(&self, ty: Type) -> bool {
        ty == Type::F32 && self.target.has_f64 && !self.target.rounds_division
    }

    fn unary(&self, op: Unary, ty: Type, a: Value) -> String {
        match op {
            Unary::Neg if ty.is_integer() => reinterpret(ty, format_args!("-{}", unsigned(ty, a))),
            Unary::Neg => format!("-{a}"),
            Unary::Not if ty == Type::Bool => format!("!{a}"),
            Unary::Not => format!("~{a}"),
            Unary::CountOnes => format!("popcount({a})"),
            Unary::Abs => format!("fabs({a})"),
            Unary::Sqrt if self.widens(ty) => format!("(float)sqrt((double){a})"),
            Unary::Sqrt => format!("sqrt({a})"),
            Unary::Floor => format!("floor({a})"),
            Unary::Ceil => format!("ceil({a})"),
            Unary::Trunc => format!("trunc({a})"),
            Unary::Round => format!("rint({a})"),
        }
    }

    /// OpenCL puts no bound on the error of the `native_` functions, so they serve only where the maker does.
    fn approximate(&self, op: Approximate, a: Value) -> String {
        let prefix = if self.target.is_ptx() { "native_" } else { "" };
        let name = match op {
            Approximate::Recip if prefix.is_empty() => return format!("1.0f / {a}"),
            Approximate::Recip => "recip",
            Approximate::Rsqrt => "rsqrt",
            Approximate::Sqrt => "sqrt",
            Approximate::Exp2 => "exp2",
            Approximate::Log2 => "log2",
            Approximate::Sin => "sin",
            Approximate::Cos => "cos",
        };
        format!("{prefix}{name}({a})")
    }

    /// `Neg` or `Abs` that keeps a NaN's other bits.
    fn change_sign_bit(&mut self, op: Unary, value: Value, a: Value) -> String {
        let ty = self.kernel.type_of(a);
        let sign = 1 << (ty.bits() - 1);
        let (operator, instruction, mask) = if op == Unary::Neg { ('^', "xor", sign) } else { ('&', "and", sign - 1) };
        if !self.target.is_ptx() {
            return reinterpret(ty, format_args!("{} {operator} {}", unsigned(ty, a), spelling::bits(ty, mask)));
        }
        // A compiler may recognise the expression above, and choose PTX's `neg` or `abs`.
        let width = ty.bits();
        let class = register_class(ty.unsigned());
        emit!(self, "{} {value}_bits = {};", spelling::of(ty.unsigned()), unsigned(ty, a));
        emit!(self, r#"__asm__("{instruction}.b{width} %0, %0, {mask:#x};" : "+{class}"({value}_bits));"#);
        reinterpret(ty, format_args!("{value}_bits"))
    }

    fn float_binary(&self, op: Binary, ty: Type, a: Value, b: Value) -> String {
        // `fmin` and `fmax` prefer a number to a NaN, and give either zero.
        let extreme = |order, merge| {
            let merged = reinterpret(ty, format_args!("{} {merge} {}", unsigned(ty, a), unsigned(ty, b)));
            format!("({a} {order} {b}) | ({a} != {a}) ? {a} : {a} == {b} ? {merged} : {b}")
        };
        match op {
            Binary::Add => format!("{a} + {b}"),
            Binary::Sub => format!("{a} - {b}"),
            Binary::Mul => format!("{a} * {b}"),
            Binary::Min => extreme('<', '|'),
            Binary::Max => extreme('>', '&'),
            _ => unreachable!("{op:?} is a quotient, or the verifier refuses it on floats"),
        }
    }
}

/// For `Bool` too. OpenCL C takes a shift's count modulo the width.
fn integer_binary(op: Binary, ty: Type, a: Value, b: Value) -> String {
    let wrapping = |operator| reinterpret(ty, format_args!("{} {operator} {}", unsigned(ty, a), unsigned(ty, b)));
    match op {
        Binary::Add => wrapping("+"),
        Binary::Sub => wrapping("-"),
        Binary::Mul => wrapping("*"),
        Binary::Shl => wrapping("<<"),
        Binary::Shr => format!("{a} >> {b}"),
        Binary::MulHigh => format!("mul_hi({a}, {b})"),
        Binary::Div if ty.is_signed() => {
            format!("{a} / (({b} == 0) | ({b} == -1) & ({a} == {}) ? 1 : {b})", least_signed(ty))
        }
        Binary::Div => format!("{a} / ({b} == 0 ? 1 : {b})"),
        Binary::Min | Binary::Max => unreachable!("{op:?} is printed as a choice"),
        Binary::And => format!("{a} & {b}"),
        Binary::Or => format!("{a} | {b}"),
        Binary::Xor => format!("{a} ^ {b}"),
    }
}

/// The constraint of inline PTX for a value of this type.
fn register_class(ty: Type) -> char {
    match ty {
        Type::F32 => 'f',
        Type::F64 => 'd',
        Type::I64 | Type::U64 => 'l',
        _ => 'r',
    }
}

fn least_signed(ty: Type) -> String {
    constant(ty, 1 << (ty.bits() - 1))
}

fn comparison(op: Compare) -> &'static str {
    match op {
        Compare::Eq => "==",
        Compare::Ne => "!=",
        Compare::Lt => "<",
        Compare::Le => "<=",
    }
}

fn convert(from: Type, to: Type, a: Value) -> String {
    let name = spelling::of(to);
    match (from.is_float(), to.is_float()) {
        (_, true) => format!("({name}){a}"),
        (false, false) => reinterpret(to, format_args!("({}){a}", spelling::of(to.unsigned()))),
        // The one integer that this test wrongly keeps out is the one that it gives instead.
        (true, false) if to.is_signed() => {
            format!("fabs({a}) < 0x1p{}f ? ({name}){a} : {}", to.bits() - 1, least_signed(to))
        }
        (true, false) => format!("({a} > 0) & ({a} < 0x1p{}f) ? ({name}){a} : 0", to.bits()),
    }
}
