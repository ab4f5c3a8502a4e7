//! Calls on larger arrays stay lazy, but once a signature has come a few times they too skip their implementation in Python. The nodes
//! that it made on placeholders are made again on the call's own arrays.

use frit::embedding::Layout;
use frit::embedding::small::{self, Recipe};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::signature::Signature;
use super::stand_ins::StandIns;
use super::{Callee, Entry, attempted, look_up};
use crate::array::Array;
use crate::beside::caller::Caller;
use crate::beside::function::delivered;
use crate::error::OrRaise;

pub(super) struct LazyShortcut {
    recipe: Recipe,
    layout: Option<Layout>,
    is_scalar: bool,
}

impl LazyShortcut {
    fn new(result: &Bound<'_, PyAny>, stand_ins: &StandIns) -> Option<Self> {
        let (value, layout) = stand_ins.new_value(result)?;
        let recipe = small::recipe(&stand_ins.placeholders, &value)?;
        Some(Self { recipe, layout, is_scalar: Array::of_object(result)?.is_scalar })
    }
}

/// As [`super::call`], for arrays of any size and on any device.
pub fn call<'py>(
    Callee { id, ours, .. }: Callee<'_, 'py>,
    arguments: &Bound<'py, PyTuple>,
    options: Option<&Bound<'py, PyDict>>,
    caller: Caller,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = ours.py();
    let mut signature = Signature::lazy(py);
    let take = |signature: &mut Signature<'py>| signature.of_call(id, arguments, options);
    let trace = |_: &Signature| {
        let mut stand_ins = StandIns::lazy();
        let call = stand_ins
            .for_call(arguments, options)
            .and_then(|(arguments, options)| ours.call(arguments, options.as_ref()));
        let lazy_shortcut = attempted(py, call.map(Some))?.and_then(|result| LazyShortcut::new(&result, &stand_ins));
        Ok(Entry { lazy_shortcut, _named: stand_ins.named, ..Entry::default() })
    };
    let entry = look_up(py, &mut signature, take, trace)?;
    let Some(shortcut) = entry.as_ref().and_then(|entry| entry.lazy_shortcut.as_ref()) else { return Ok(None) };
    // SAFETY: the signature has the types, the shapes and the devices of these values.
    let value = unsafe { small::follow(&shortcut.recipe, signature.values) };
    let dtype = value.dtype().or_raise()?;
    let device = value.device().or_raise()?;
    delivered(py, Array::of_parts(value, dtype, device, shortcut.layout.clone(), shortcut.is_scalar), caller).map(Some)
}
