//! What the printers ask about how a value was made: which constant terms of an index can become part of an address, and
//! whether a NaN in it has bits to keep.

use frit_ir::{Binary, Expr, Kernel, Type, Value};

/// The constant terms that may move are smaller than this: see [`frit_ir::Access::index`].
const FOLD_LIMIT: u64 = 1 << 16;

/// The expressions of the values that have been printed.
pub(crate) struct Definitions<'a> {
    kernel: &'a Kernel,
    expressions: Vec<Option<Expr>>,
}

impl<'a> Definitions<'a> {
    pub(crate) fn new(kernel: &'a Kernel) -> Self {
        Self { kernel, expressions: vec![None; kernel.types.len()] }
    }

    pub(crate) fn record(&mut self, value: Value, expr: Expr) {
        self.expressions[value.index()] = Some(expr);
    }

    /// Whether arithmetic made a float, so that the sign of a NaN in it is unspecified.
    pub(crate) fn is_computed(&self, value: Value) -> bool {
        matches!(self.expressions[value.index()], Some(Expr::Binary(..) | Expr::MulAdd(..) | Expr::Convert(_)))
    }

    /// Whether NVIDIA's compiler must not see that a comparison's `operand` is the `f32` that a later choice takes. Beside
    /// a constant it would make a minimum or a maximum of the two, which replaces a NaN by another.
    pub(crate) fn hides_nan(&self, operand: Value, other: Value, bits_matter: bool) -> bool {
        let [own, other] = [operand, other].map(|value| self.expressions[value.index()]);
        let may_be_kept = match own {
            Some(Expr::Const(_)) => false,
            Some(Expr::Load(_) | Expr::Bitcast(_)) => true,
            _ => bits_matter && !self.is_computed(operand),
        };
        self.kernel.type_of(operand) == Type::F32
            && may_be_kept
            && !matches!(other, Some(Expr::Scalar(_) | Expr::Load(_)))
    }

    fn small_constant(&self, value: Value) -> Option<i64> {
        let Some(Expr::Const(bits)) = self.expressions[value.index()] else { return None };
        let number = if self.kernel.type_of(value) == Type::I32 { i64::from(bits as i32) } else { bits.cast_signed() };
        (number.unsigned_abs() < FOLD_LIMIT).then_some(number)
    }

    /// An index as a value and a small constant.
    pub(crate) fn split_index(&self, mut index: Value) -> (Value, i64) {
        let mut offset = 0;
        loop {
            let term = |rest, constant, sign: i64| Some((rest, offset + sign * self.small_constant(constant)?));
            let split = match self.expressions[index.index()] {
                Some(Expr::Binary(Binary::Add, a, b)) => term(a, b, 1).or_else(|| term(b, a, 1)),
                Some(Expr::Binary(Binary::Sub, a, b)) => term(a, b, -1),
                _ => None,
            };
            match split {
                Some(split) if split.1.unsigned_abs() < FOLD_LIMIT => (index, offset) = split,
                _ => return (index, offset),
            }
        }
    }
}
