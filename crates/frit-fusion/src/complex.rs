//! The operations on complex numbers that mix their parts, as functions with two results.

use frit_ir::math::Complex;
use frit_ir::{Builder, DType, Value, Values};

use crate::{Callee, Effort, ElementOp, ScalarFunction};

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
pub(crate) fn callees(op: ElementOp, dtype: DType) -> Option<impl Iterator<Item = Callee>> {
    let function = &function(op)?[usize::from(dtype == DType::ComplexF64)];
    Some((0..2).map(move |result| Callee { function, result }))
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
