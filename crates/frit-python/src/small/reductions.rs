//! The usual reductions in their plainest form, whose implementations in Python would only pass the arguments on. They need no
//! recipe, so a first call and one with a new shape skip Python too.

use frit::DType;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyInt, PyTuple};

use crate::array::Array;
use crate::functions::reduce_value;
use crate::once::intern;

/// The reduction that one of NumPy's functions or methods is, if it is among these.
pub fn named(function: &str) -> Option<&'static str> {
    match function.strip_prefix("ndarray.").unwrap_or(function) {
        "amin" => Some("min"),
        "amax" => Some("max"),
        name => ["sum", "prod", "min", "max", "argmin", "argmax", "mean"].into_iter().find(|&known| known == name),
    }
}

/// The result, if the call has a contiguous array of floats that isn't empty, and besides at most one axis and `keepdims`.
pub fn call(
    name: &str,
    arguments: &Bound<'_, PyTuple>,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<Option<Array>> {
    let py = arguments.py();
    let option = |name| options.map_or(Ok(None), |options| options.get_item(name));
    let mut positional = arguments.iter();
    let first = positional.next();
    let axis = positional.next().map_or_else(|| option(intern!(py, "axis")), |axis| Ok(Some(axis)))?;
    let keepdims = option(intern!(py, "keepdims"))?;
    let understood = [&first, &axis, &keepdims].into_iter().flatten().count();
    let has_no_others = understood == arguments.len() + options.map_or(0, |options| options.len());

    let is_plain =
        |x: &&Array| matches!(x.dtype(py), DType::F32 | DType::F64) && x._is_contiguous(py) && x.size(py) > 0;
    let Some(x) = first.as_ref().and_then(Array::of_object).filter(|_| has_no_others).filter(is_plain) else {
        return Ok(None);
    };
    let rank = x.with_shape(py, <[usize]>::len) as isize;
    let axes = match axis.filter(|axis| !axis.is_none()) {
        None => (0..rank).collect(),
        Some(axis) if rank > 0 && axis.is_exact_instance_of::<PyInt>() => vec![axis.extract()?],
        Some(_) => return Ok(None),
    };
    let keeps = match keepdims {
        None => false,
        Some(flag) if flag.is_exact_instance_of::<PyBool>() => flag.is_truthy()?,
        Some(_) => return Ok(None),
    };
    reduce_value(name, &x.value(py)?, axes, keeps).map(Some)
}
