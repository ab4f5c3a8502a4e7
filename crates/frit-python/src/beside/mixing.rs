//! Calls with arrays on the automatic device and on one that was named. They are made again, with all on one.

use frit::embedding;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::fallback::{each_array, map_nested};
use crate::array::Array;
use crate::functions::moved;
use crate::once::intern;

type Arguments<'py> = (Bound<'py, PyTuple>, Option<Bound<'py, PyDict>>);

/// The arguments with copies on the named device, if they are so mixed. An array that is written to stays where it is, and the
/// others go there: that is `out`, or else the first if the call `has_effects`.
#[cold]
pub fn unmixed<'py>(
    arguments: &Bound<'py, PyTuple>,
    options: Option<&Bound<'py, PyDict>>,
    has_effects: bool,
) -> PyResult<Option<Arguments<'py>>> {
    let py = arguments.py();
    let mut devices: Vec<frit::Device> = Vec::new();
    each_array(arguments, options, |x| {
        if !devices.iter().any(|known| embedding::is_same_device(known, &x.get().device)) {
            devices.push(x.get().device.clone());
        }
    })?;
    let [first, second] = &devices[..] else { return Ok(None) };
    let named = match [first, second].map(embedding::is_automatic) {
        [true, false] => second,
        [false, true] => first,
        _ => return Ok(None),
    };
    let mut written = Vec::new();
    if let Some(out) = options.map_or(Ok(None), |options| options.get_item(intern!(py, "out")))? {
        each_array(&PyTuple::new(py, [out])?, None, |x| written.push(x.get().device.clone()))?;
    }
    let target = written.first().unwrap_or(if has_effects { first } else { named });
    if written.iter().any(|other| !embedding::is_same_device(other, target)) {
        return Ok(None);
    }
    let mut bring = |item: Bound<'py, PyAny>| match item.cast_exact::<Array>() {
        Ok(x) if !embedding::is_same_device(&x.get().device, target) => {
            let mut copy = moved(x, target)?;
            copy.is_scalar = x.get().is_scalar;
            Ok(Bound::new(py, copy)?.into_any())
        }
        _ => Ok(item),
    };
    let all: Vec<_> = arguments.iter().map(|item| map_nested(item, 0, &mut bring)).collect::<PyResult<_>>()?;
    let named = options.map(|options| {
        let brought = PyDict::new(py);
        options
            .iter()
            .try_for_each(|(name, item)| brought.set_item(name, map_nested(item, 0, &mut bring)?))
            .map(|()| brought)
    });
    Ok(Some((PyTuple::new(py, all)?, named.transpose()?)))
}
