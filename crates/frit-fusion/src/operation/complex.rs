//! Operations on complex numbers, as operations on their parts. Those that mix the parts are functions with two results.

use frit_ir::math::Complex;
use frit_ir::{Builder, DType, Value, Values};
use smallvec::SmallVec;

use super::{Callee, Effort, ElementOp, ScalarFunction};

struct Function {
    op: ElementOp,
    parameters: &'static [DType],
    cost: u64,
    lower: for<'a> fn(&[Complex<'a>]) -> Complex<'a>,
}

macro_rules! functions {
    ($($op:ident $cost:literal $method:ident($($nth:literal)?);)*) => {
        /// Each one for `f32` and for `f64`.
        static FUNCTIONS: &[[Function; 2]] = &[$([
            functions!(@ F32 $op $cost $method $($nth)?),
            functions!(@ F64 $op $cost $method $($nth)?),
        ]),*];
    };
    (@ $dtype:ident $op:ident $cost:literal $method:ident $($nth:literal)?) => {
        Function {
            op: ElementOp::$op,
            parameters: &[DType::$dtype; 2 $(+ 2 * $nth)?],
            cost: $cost,
            lower: |z| z[0].$method($(z[$nth])?),
        }
    };
}

functions! {
    Mul 6 times(1);
    Div 35 over(1);
    Pow 280 pow(1);
    Sign 45 sign();
    Sqrt 55 sqrt();
    Exp 115 exp();
    Expm1 180 expm1();
    Log 140 log();
    Log1p 140 log1p();
    Log2 140 log2();
    Log10 140 log10();
    Sin 150 sin();
    Cos 150 cos();
    Tan 130 tan();
    Sinh 150 sinh();
    Cosh 150 cosh();
    Tanh 130 tanh();
    Asin 270 asin();
    Acos 270 acos();
    Atan 160 atan();
    Asinh 270 asinh();
    Acosh 270 acosh();
    Atanh 160 atanh();
}

fn function(op: ElementOp) -> Option<&'static [Function; 2]> {
    FUNCTIONS.iter().find(|both| both[0].op == op)
}

/// The real and the imaginary part of an operation, if it is one of these.
fn callees(op: ElementOp, dtype: DType) -> Option<impl Iterator<Item = Callee>> {
    let function = &function(op)?[usize::from(dtype == DType::ComplexF64)];
    Some((0..2).map(move |result| Callee { function, result }))
}

/// An operation that gives one real value.
#[derive(Clone, Copy)]
pub(crate) enum RealOp {
    Element(ElementOp),
    Call(Callee),
    Zero,
}

/// The one or two parts of an element.
pub(crate) type Parts<T> = SmallVec<[T; 4]>;

/// The parts of an operation's result, from those of its operands. `emit` makes each real operation, given its type.
pub(crate) fn expand<T: Copy>(
    op: ElementOp,
    [from, to]: [DType; 2],
    operands: &[Parts<T>],
    emit: &mut impl FnMut(RealOp, DType, &[T]) -> T,
) -> Parts<T> {
    use ElementOp::*;
    let flat: Parts<T> = operands.iter().flatten().copied().collect();
    if !from.is_complex() && !to.is_complex() {
        return Parts::from_elem(emit(RealOp::Element(op), to, &flat), 1);
    } else if let Some(callees) = callees(op, from) {
        return callees.map(|callee| emit(RealOp::Call(callee), to.real(), &flat)).collect();
    }
    let mut by_parts = |count: usize| -> Parts<T> {
        let of = |part: usize| operands.iter().map(|operand| operand[part % operand.len()]).collect::<Parts<T>>();
        (0..count).map(|part| emit(RealOp::Element(op), to.real(), &of(part))).collect()
    };
    let only = match op {
        Complex => return flat,
        Conj => return Parts::from_slice(&[flat[0], emit(RealOp::Element(Neg), to.real(), &flat[1..])]),
        Real => flat[0],
        Imag => flat[1],
        Abs => emit(RealOp::Element(Hypot), to, &flat),
        _ if to == DType::Bool => {
            let both = by_parts(2);
            emit(RealOp::Element(if matches!(op, Eq | IsFinite) { And } else { Or }), to, &both)
        }
        _ => {
            let mut parts = by_parts(from.parts().min(to.parts()));
            parts.extend((parts.len() < to.parts()).then(|| emit(RealOp::Zero, to.real(), &[])));
            return parts;
        }
    };
    Parts::from_elem(only, 1)
}

/// What an operation costs, if it takes complex numbers.
pub(crate) fn cost(op: ElementOp) -> Option<u64> {
    use ElementOp::*;
    match op {
        Abs => Some(Hypot.cost()),
        Cast | Select | Neg | Add | Sub | Round | Eq | Ne | IsNan | IsFinite | IsInfinite | Real | Imag | Conj => {
            Some(2)
        }
        _ => Some(function(op)?[0].cost),
    }
}

impl ScalarFunction for Function {
    fn name(&self) -> &str {
        self.op.name()
    }

    fn parameters(&self) -> &[DType] {
        self.parameters
    }

    fn effort(&self) -> Effort {
        Effort { size: self.cost, work: self.cost, has_loop: false }
    }

    fn lower(&self, b: &Builder, arguments: &[Value]) -> Values {
        let operands: Vec<_> = arguments.as_chunks().0.iter().map(|&parts| Complex::new(b, parts)).collect();
        (self.lower)(&operands).parts().into_iter().collect()
    }
}
