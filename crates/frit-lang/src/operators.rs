//! Operators and casts on scalars, by frit's number rules.

use frit_ir::{DType, Range, Type, Value, math, number};

use crate::expression::Lowering;
use crate::held::Scalar;

impl Lowering<'_> {
    pub fn cast(&mut self, x: Scalar, to: DType) -> Value {
        let b = self.b;
        let is_integer = x.dtype.is_integer();
        if is_integer && x.dtype.size() < 4 {
            self.bound(x.value, Range::of_element(x.dtype));
        }
        if is_integer
            && x.dtype.size() == 8
            && (to.is_integer() && to.size() < 8 || to.is_float() && self.is_narrow(x.value))
        {
            return number::cast(b, DType::I32, to, self.low_half(x.value));
        }
        number::cast(b, x.dtype, to, x.value)
    }

    pub fn operator(&mut self, operator: &str, operands: &[Scalar]) -> Scalar {
        let b = self.b;
        let Scalar { dtype, value: x } = operands[0];
        let value = match (operator, operands.get(1).map(|second| second.value)) {
            ("-", None) => number::wrap(b, dtype, b.neg(x)),
            ("!", None) if dtype == DType::Bool => self.not(x),
            ("!", None) => number::wrap(b, dtype, b.not(x)),
            ("+", Some(y)) => number::wrap(b, dtype, b.add(x, y)),
            ("-", Some(y)) => number::wrap(b, dtype, b.sub(x, y)),
            ("*", Some(y)) => number::wrap(b, dtype, b.mul(x, y)),
            ("/", Some(y)) if dtype.is_float() => number::wrap(b, dtype, b.div(x, y)),
            ("%", Some(y)) if dtype.is_float() => math::fmod(b, x, y),
            ("/", Some(y)) => self.divide(dtype, x, y).0,
            ("%", Some(y)) => self.divide(dtype, x, y).1,
            ("&", Some(y)) => b.and(x, y),
            ("|", Some(y)) => b.or(x, y),
            ("^", Some(y)) => b.xor(x, y),
            ("<<" | ">>", Some(_)) => self.shift(operator == "<<", operands[0], operands[1]),
            _ => return Scalar { dtype: DType::Bool, value: self.compare(operator, operands[0], operands[1]) },
        };
        Scalar { dtype, value }
    }

    fn compare(&mut self, operator: &str, x: Scalar, y: Scalar) -> Value {
        let b = self.b;
        let dtype = if x.dtype == DType::Bool { DType::U32 } else { x.dtype };
        let x = self.cast(x, dtype);
        let y = self.cast(y, dtype);
        let (x, y) = if operator.starts_with('>') { (y, x) } else { (x, y) };
        match (operator, dtype.is_float()) {
            ("<" | ">", true) => b.lt(x, y),
            ("<=" | ">=", true) => b.le(x, y),
            ("<" | ">", false) => self.less(x, y),
            ("<=" | ">=", false) => self.not(self.less(y, x)),
            ("==" | "!=", is_float) => {
                let [x, y] = if is_float { [x, y] } else { self.narrowed([x, y]) };
                if operator == "==" { b.eq(x, y) } else { b.ne(x, y) }
            }
            _ => unreachable!("the macro lets no operator {operator} through"),
        }
    }

    /// The quotient and the remainder of integers.
    pub fn divide(&self, dtype: DType, x: Value, y: Value) -> (Value, Value) {
        let b = self.b;
        let ty = Type::of(dtype);
        let divisors = self.range(y);
        if self.range(x).low < 0 || divisors.low <= 0 {
            return (number::div(b, dtype, x, y), number::rem(b, dtype, x, y));
        }
        let [x, y] = self.narrowed([x, y]);
        let (quotient, remainder) = match b.as_constant(y).filter(|divisor| divisor.is_power_of_two()) {
            Some(divisor) => {
                let constant = |bits| b.constant(b.type_of(x), bits);
                (b.shr(x, constant(divisor.ilog2().into())), b.and(x, constant(divisor - 1)))
            }
            None => {
                let quotient = b.div(x, y);
                (quotient, b.sub(x, b.mul(quotient, y)))
            }
        };
        (b.convert(ty, quotient), b.convert(ty, remainder))
    }

    fn shift(&mut self, is_left: bool, x: Scalar, count: Scalar) -> Value {
        let b = self.b;
        let ty = Type::of(x.dtype);
        let width = 8 * x.dtype.size() as i64;
        let Range { low: least, high: greatest } = self.range(count.value);
        if least >= 0 && greatest < width.into() {
            let count = b.convert(ty, count.value);
            return match b.as_constant(count) {
                // A product can be narrowed, and stays affine in the lane.
                Some(count) if is_left => number::wrap(b, x.dtype, b.mul(x.value, b.constant(ty, 1 << count))),
                _ if is_left => number::wrap(b, x.dtype, b.shl(x.value, count)),
                _ => b.shr(x.value, count),
            };
        }
        // The count has a type of its own. Any that is out of range does what the width does.
        let unsigned = Type::of(count.dtype).unsigned();
        let count = b.convert(ty, b.min(b.bitcast(unsigned, count.value), b.int(unsigned, width)));
        if is_left { number::shl(b, x.dtype, x.value, count) } else { number::shr(b, x.dtype, x.value, count) }
    }
}
