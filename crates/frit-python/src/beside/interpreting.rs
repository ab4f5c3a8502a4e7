//! On a CPU without a code generator, NumPy's loops are far quicker than frit's interpreter. They get the operations whose every bit
//! IEEE 754 fixes, so that no result depends on the CPU.

use frit::DType;
use pyo3::prelude::*;

use crate::array::Array;
use crate::once::Once;

/// By their names in the module `operator`, and in NumPy.
const EXACT_OPERATORS: &str =
    "add sub mul truediv neg abs and_ or_ xor invert eq ne lt le gt ge iadd isub imul itruediv iand ior ixor";
const EXACT_FUNCTIONS: &str = "add subtract multiply divide negative absolute fabs sqrt square copysign floor ceil trunc rint \
    bitwise_and bitwise_or bitwise_xor invert logical_and logical_or logical_xor logical_not isnan isinf isfinite signbit \
    equal not_equal less less_equal greater greater_equal where";

/// Whether the host interprets its kernels.
#[inline(always)]
pub fn is_on() -> bool {
    static IS_ON: Once<bool> = Once::new();
    *IS_ON.get_or_init(|| frit::Device::host().is_ok_and(|host| host.name() == "host:portable"))
}

/// Whether NumPy gives the same bits for an operator, or a function such as `numpy.add`, and there is interpreting to be saved.
#[cold]
pub fn suits_numpy<'a, 'py: 'a>(name: &str, operands: impl IntoIterator<Item = &'a Bound<'py, PyAny>>) -> bool {
    let (names, name) = name.strip_prefix("numpy.").map_or((EXACT_OPERATORS, name), |name| (EXACT_FUNCTIONS, name));
    // An automatic device may have a GPU for the work.
    let is_interpreted = |x: &Array| x.device.name() == "host:portable";
    let mut has_ours = false;
    let mut is_real = |operand: &Bound<'py, PyAny>| match Array::of_object(operand) {
        Some(x) => {
            has_ours = true;
            let dtype = x.dtype(operand.py());
            is_interpreted(x) && !dtype.is_complex() && dtype != DType::BF16
        }
        None => {
            let kind = operand.getattr("dtype").and_then(|dtype| dtype.getattr("kind")?.extract::<char>());
            kind.map_or_else(|_| operand.extract::<f64>().is_ok(), |kind| "biuf".contains(kind))
        }
    };
    names.split_whitespace().any(|exact| exact == name) && operands.into_iter().all(&mut is_real) && has_ours
}
