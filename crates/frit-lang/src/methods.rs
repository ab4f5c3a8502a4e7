//! The methods of scalars, memory and atomics, by Rust's names and with Rust's meaning; and the math functions.

use frit_ir::{Atomic, DType, Type, Value, fast, math, number};

use crate::expression::{Lowering, Outcome};
use crate::held::{Held, Part, Place, Scalar, UNIT};
use crate::syntax::Node;

fn values_of(scalars: &[Scalar]) -> Vec<Value> {
    scalars.iter().map(|scalar| scalar.value).collect()
}

impl Lowering<'_> {
    pub fn method(&mut self, node: &Node, name: &str) -> Outcome {
        let b = self.b;
        let receiver = self.target(&node.operands[0])?;
        if let "len" | "is_empty" | "shape" = name {
            let extents = self.extents(&receiver)?;
            return Ok(match name {
                "len" => Held::scalar(DType::U64, extents[0]),
                "shape" => Held::List(extents.into_iter().map(|extent| Held::scalar(DType::U64, extent)).collect()),
                _ => Held::scalar(DType::Bool, b.eq(extents[0], self.size(0))),
            });
        }
        let is_atomic = name.starts_with("fetch_") || matches!(name, "load" | "store" | "swap" | "compare_and_swap");
        let outcome = match receiver {
            Place::Memory(part) if is_atomic && part.axes.is_empty() => {
                let arguments = self.scalars(&node.operands[1..])?;
                Some(self.atomic(name, &part, &arguments))
            }
            _ if is_atomic => None,
            _ => {
                let mut operands = vec![self.as_scalar(Held::Pointer(receiver))?];
                operands.extend(self.scalars(&node.operands[1..])?);
                match operands[0].dtype.is_float() {
                    true => self.float_method(name, &operands),
                    false => self.integer_method(name, &operands),
                }
            }
        };
        self.at.line = node.line;
        outcome.map_or_else(|| self.refuse(format_args!("a kernel has no method `{name}` for this type")), Ok)
    }

    fn atomic(&self, name: &str, element: &Part, arguments: &[Scalar]) -> Held {
        let b = self.b;
        let (memory, index, mask) = self.access(element);
        let update = |op, value| b.atomic(op, memory, index, mask, value);
        let old = match (name, arguments) {
            ("store", [x]) => {
                b.atomic_store(memory, index, mask, x.value);
                return UNIT;
            }
            ("swap", [x]) => update(Atomic::Exchange, x.value),
            ("fetch_add", [x]) => update(Atomic::Add, x.value),
            ("fetch_sub", [x]) => update(Atomic::Add, b.neg(x.value)),
            ("fetch_min", [x]) => update(Atomic::Min, x.value),
            ("fetch_max", [x]) => update(Atomic::Max, x.value),
            ("fetch_and", [x]) => update(Atomic::And, x.value),
            ("fetch_or", [x]) => update(Atomic::Or, x.value),
            ("fetch_xor", [x]) => update(Atomic::Xor, x.value),
            (_, [expected, new]) => b.compare_exchange(memory, index, mask, expected.value, new.value),
            _ => b.atomic_load(memory, index, mask),
        };
        Held::scalar(self.memories[element.memory].dtype, old)
    }

    /// A built-in function that only computes.
    pub fn math(&self, name: &str, arguments: &[Scalar]) -> Option<Value> {
        let rounded = |value| Some(number::wrap(self.b, arguments[0].dtype, value));
        let function = match name {
            "fast::rsqrt" => fast::rsqrt,
            "fast::recip" => fast::recip,
            "fast::sqrt" => fast::sqrt,
            "fast::exp" => fast::exp,
            "fast::exp2" => fast::exp2,
            "fast::ln" => fast::log,
            "fast::log2" => fast::log2,
            "fast::sin" => fast::sin,
            "fast::cos" => fast::cos,
            "fast::div" => return rounded(fast::div(self.b, arguments[0].value, arguments[1].value)),
            _ => return rounded(math::in_kernels(name)?(self.b, &values_of(arguments))),
        };
        rounded(function(self.b, arguments[0].value))
    }

    fn float_method(&mut self, name: &str, operands: &[Scalar]) -> Option<Held> {
        let b = self.b;
        let Scalar { dtype, value: x } = operands[0];
        let ty = Type::of(dtype);
        let operand = |nth: usize| operands[nth].value;
        let test = |holds| Some(Held::scalar(DType::Bool, holds));
        let rounded = |value| Held::scalar(dtype, number::wrap(b, dtype, value));
        let value = match name {
            "is_nan" => return test(number::is_nan(b, x)),
            "is_finite" => return test(number::is_finite(b, x)),
            "is_infinite" => return test(b.eq(b.abs(x), b.float(ty, f64::INFINITY))),
            "is_sign_negative" => return test(number::sign_bit(b, x)),
            "is_sign_positive" => return test(b.not(number::sign_bit(b, x))),
            "to_bits" => {
                let unsigned = if dtype.is_half() { DType::U16 } else { ty.unsigned().dtype() };
                return Some(Held::scalar(unsigned, number::to_bits(b, dtype, x)));
            }
            "sin_cos" => {
                return Some(Held::List([math::sin(b, x), math::cos(b, x)].map(rounded).into()));
            }
            "abs" => b.abs(x),
            "sqrt" => b.sqrt(x),
            "floor" => b.floor(x),
            "ceil" => b.ceil(x),
            "trunc" => b.trunc(x),
            "round_ties_even" => b.round(x),
            "round" => {
                let whole = b.trunc(x);
                let away = number::copy_sign(b, b.float(ty, 1.0), x);
                b.select(b.ge(b.abs(b.sub(x, whole)), b.float(ty, 0.5)), b.add(whole, away), whole)
            }
            "fract" => b.sub(x, b.trunc(x)),
            "recip" => b.div(b.float(ty, 1.0), x),
            "signum" => b.select(number::is_nan(b, x), x, number::copy_sign(b, b.float(ty, 1.0), x)),
            "copysign" => number::copy_sign(b, x, operand(1)),
            "mul_add" => number::mul_add(b, dtype, [x, operand(1), operand(2)]),
            "min" => b.select(b.or(b.lt(operand(1), x), number::is_nan(b, x)), operand(1), x),
            "max" => b.select(b.or(b.gt(operand(1), x), number::is_nan(b, x)), operand(1), x),
            "clamp" => b.select(b.gt(x, operand(2)), operand(2), b.select(b.lt(x, operand(1)), operand(1), x)),
            "rem_euclid" => {
                let remainder = math::fmod(b, x, operand(1));
                b.select(b.lt(remainder, b.float(ty, 0.0)), b.add(remainder, b.abs(operand(1))), remainder)
            }
            "powi" => self.integer_power(operands[0], operand(1)),
            "powf" => math::pow(b, x, operand(1)),
            _ => math::in_kernels(name)?(b, &values_of(operands)),
        };
        // A math function is some twenty instructions, which would take twice as many nodes.
        self.work = self.work.saturating_add(math::in_kernels(name).map_or(0, |_| 40));
        Some(rounded(value))
    }

    /// `x` to the power of an `I32`: by squaring if that is a constant, as in Rust.
    fn integer_power(&self, x: Scalar, exponent: Value) -> Value {
        let b = self.b;
        let one = number::one(self.b, x.dtype);
        let Some(exponent) = b.as_constant(exponent).map(|bits| bits as i32) else {
            let negative =
                b.and(b.ne(b.and(exponent, b.int(Type::I32, 1)), b.int(Type::I32, 0)), number::sign_bit(b, x.value));
            // A large odd exponent may round to an even float.
            let power = math::pow(b, b.abs(x.value), b.convert(Type::of(x.dtype), exponent));
            return b.select(negative, b.neg(power), power);
        };
        let mut power = None;
        let mut square = x.value;
        for bit in 0..i32::BITS - exponent.unsigned_abs().leading_zeros() {
            if exponent.unsigned_abs() >> bit & 1 != 0 {
                power = Some(power.map_or(square, |power| b.mul(power, square)));
            }
            square = b.mul(square, square);
        }
        power.map_or(one, |power| if exponent < 0 { b.div(one, power) } else { power })
    }

    fn integer_method(&mut self, name: &str, operands: &[Scalar]) -> Option<Held> {
        let b = self.b;
        let Scalar { dtype, value: x } = *operands.first().filter(|x| x.dtype.is_integer())?;
        let ty = Type::of(dtype);
        let operand = |nth: usize| operands[nth].value;
        let zero = b.int(ty, 0);
        let width = 8 * dtype.size() as i64;
        let unsigned = *DType::NATIVE
            .iter()
            .find(|other| other.is_integer() && !other.is_signed() && other.size() == dtype.size())?;
        let bits = number::cast(b, dtype, unsigned, x);
        let count = |bits| Some(Held::scalar(DType::U32, number::count_ones(b, number::wrap(b, unsigned, bits))));
        let value = match name {
            "count_ones" => return count(bits),
            "trailing_zeros" => return count(b.and(b.not(bits), b.sub(bits, b.int(ty.unsigned(), 1)))),
            "leading_zeros" => {
                let smear = |bits, step: u32| b.or(bits, b.shr(bits, b.int(ty.unsigned(), 1i64 << step)));
                return count(b.not((0..width.ilog2()).fold(bits, smear)));
            }
            "abs_diff" => {
                let difference = b.sub(b.max(x, operand(1)), b.min(x, operand(1)));
                return Some(Held::scalar(unsigned, number::wrap(b, unsigned, b.bitcast(ty.unsigned(), difference))));
            }
            "is_multiple_of" => {
                let rest = b.select(self.not(self.less(zero, operand(1))), x, self.divide(dtype, x, operand(1)).1);
                return Some(Held::scalar(DType::Bool, b.eq(rest, zero)));
            }
            "abs" => number::abs(b, dtype, x),
            "signum" => number::sign(b, dtype, x),
            "min" => b.min(x, operand(1)),
            "max" => b.max(x, operand(1)),
            "clamp" => b.min(b.max(x, operand(1)), operand(2)),
            "wrapping_add" => self.operator("+", operands).value,
            "wrapping_sub" => self.operator("-", operands).value,
            "wrapping_mul" => self.operator("*", operands).value,
            "wrapping_neg" => self.operator("-", operands).value,
            "saturating_add" | "saturating_sub" => {
                let is_sum = name == "saturating_add";
                let [least, greatest] = number::extremes(b, dtype);
                let wrapped = self.operator(if is_sum { "+" } else { "-" }, operands).value;
                let rises = if is_sum { b.ge(operand(1), zero) } else { b.lt(operand(1), zero) };
                let above = b.select(b.lt(wrapped, x), greatest, wrapped);
                b.select(rises, above, b.select(b.gt(wrapped, x), least, wrapped))
            }
            "div_ceil" => {
                let (quotient, remainder) = self.divide(dtype, x, operand(1));
                b.add(quotient, b.min(remainder, b.int(ty, 1)))
            }
            "rem_euclid" => {
                let remainder = self.divide(dtype, x, operand(1)).1;
                let raised = number::wrap(b, dtype, b.add(remainder, number::abs(b, dtype, operand(1))));
                b.select(self.less(remainder, zero), raised, remainder)
            }
            "pow" => {
                let wide = Scalar { dtype: DType::U64, value: b.convert(Type::U64, bits) };
                let power = match b.as_constant(operand(1)).filter(|&exponent| exponent <= i32::MAX as u64) {
                    Some(_) => self.integer_power(wide, operand(1)),
                    None => number::integer_pow(b, DType::U64, wide.value, b.convert(Type::U64, operand(1))),
                };
                self.cast(Scalar { value: power, ..wide }, dtype)
            }
            "rotate_left" | "rotate_right" => {
                let by = b.convert(ty.unsigned(), operand(1));
                let last = b.int(ty.unsigned(), width - 1);
                let left = if name == "rotate_left" { by } else { b.neg(by) };
                let rotated = b.or(b.shl(bits, b.and(left, last)), b.shr(bits, b.and(b.neg(left), last)));
                number::wrap(b, dtype, b.bitcast(ty, rotated))
            }
            _ => return None,
        };
        Some(Held::scalar(dtype, value))
    }
}
