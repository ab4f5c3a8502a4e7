//! Element-wise functions whose only option is an output of the result's own type and shape. Others go to Python's side.

use frit::embedding::Argument;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::array::Array;
use crate::beside::caller::Caller;
use crate::elementwise::Row;
use crate::once::intern;
use crate::small;

/// Writes the result to the output and gives that, if the call is such a one.
#[inline(never)]
pub fn call<'py>(
    row: &Row,
    arguments: &Bound<'py, PyTuple>,
    options: Option<&Bound<'py, PyDict>>,
    caller: Caller,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = arguments.py();
    let (operands, output) = match options {
        None if arguments.len() == row.count + 1 => {
            (arguments.get_slice(0, row.count), Some(arguments.get_item(row.count)?))
        }
        Some(options) if options.len() == 1 => (arguments.clone(), options.get_item(intern!(py, "out"))?),
        _ => return Ok(None),
    };
    let Some(target) = output.as_ref().and_then(Array::of_object).filter(|target| !target.is_scalar) else {
        return Ok(None);
    };
    // With Python's numbers alone, the output would take part in choosing the type.
    if !operands.iter_borrowed().any(|operand| Array::of_object(&operand).is_some()) {
        return Ok(None);
    }
    let result = row.call(&operands, caller)?;
    let fits = |result: &&Array| {
        result.dtype(py) == target.dtype(py)
            && result.device == target.device
            && result.shape_of(py) == target.shape_of(py)
    };
    let Some(result) = result.as_ref().and_then(Array::of_object).filter(fits) else { return Ok(None) };
    if !small::moves::assign(py, target, None, result) {
        target.write(py, &target.view(py), Argument::Array(result.value(py)?))?;
    }
    Ok(output)
}
