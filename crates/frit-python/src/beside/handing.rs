//! Calls on a few elements that frit could make, but NumPy makes sooner and with the same result. They are those for which
//! small work has no shortcut: they write, give several arrays, or give a shape that depends on the values.

use frit::{DType, embedding};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyEllipsis, PyFloat, PyInt, PyList, PySlice, PyString, PyTuple};

use super::caller::Caller;
use super::elements::from_scalar;
use crate::array::Array;
use crate::device::preferred;
use crate::small;

/// Lists that nest more deeply than this aren't looked into.
const MOST_DEPTH: usize = 3;

/// The calls of a function that are handed to NumPy.
#[derive(Clone, Copy, FromPyObject)]
pub struct Few {
    /// The most elements in each argument.
    pub most_elements: usize,
    /// Whether the first argument may have any size, since only the others say how much work there is.
    pub any_first: bool,
    /// With more arguments than this it is another operation.
    pub most_arguments: usize,
}

/// A look through one call's arguments.
struct Survey {
    has_ours: bool,
    has_floats: bool,
}

impl Survey {
    /// Whether NumPy can have an array at no cost to any larger work.
    fn is_at_hand(&mut self, py: Python<'_>, array: &Array) -> bool {
        self.has_ours = true;
        self.has_floats |= array.dtype(py).real().is_float();
        let is_free = |cell: &frit::AnyArray| {
            let is_small = || cell.size().is_ok_and(|size| size <= small::MOST_ELEMENTS.get(py));
            small::is_ready(cell) || (is_small() && embedding::small::gains_nothing_by_waiting(cell))
        };
        array.dtype(py) != DType::BF16 && array.peek(py, |cell, _| is_free(cell).then_some(())).is_some()
    }

    fn is_few(&mut self, object: &Bound<'_, PyAny>, most: usize, depth: usize) -> bool {
        let py = object.py();
        let is_nested = depth < MOST_DEPTH;
        let share = |len: usize| most / len.max(1);
        match () {
            _ if let Some(array) = Array::of_object(object) => array.size(py) <= most && self.is_at_hand(py, array),
            _ if object.is_instance_of::<PyInt>() => most > 0,
            _ if object.is_exact_instance_of::<PyFloat>() => {
                self.has_floats = true;
                most > 0
            }
            // A tuple has arguments of their own, such as the indices for each axis.
            _ if let Ok(items) = object.cast_exact::<PyTuple>() => {
                is_nested && items.len() <= most && items.iter().all(|item| self.is_few(&item, most, depth + 1))
            }
            _ if let Ok(items) = object.cast_exact::<PyList>() => {
                is_nested && items.iter().all(|item| self.is_few(&item, share(items.len()), depth + 1))
            }
            _ if let Ok(array) = object.cast_exact::<PyUntypedArray>() => {
                self.has_floats |= b"fc".contains(&array.dtype().kind());
                array.len() <= most
            }
            _ if let Some(scalar) = from_scalar(object) => {
                self.has_floats |= scalar.dtype.real().is_float();
                true
            }
            _ => {
                object.is_none()
                    || object.is_exact_instance_of::<PySlice>()
                    || object.is_exact_instance_of::<PyString>()
                    || object.is_exact_instance_of::<PyEllipsis>()
            }
        }
    }
}

impl Few {
    /// Whether a call is one of those. One that `writes` to its first argument mustn't cast floats to integers, since frit's casts
    /// saturate.
    pub fn takes<'py>(
        self,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
        writes: bool,
        caller: Caller,
    ) -> PyResult<bool> {
        let count = arguments.len() + options.map_or(0, |options| options.len());
        if caller != Caller::User || count > self.most_arguments || small::MOST_ELEMENTS.get(arguments.py()) == 0 {
            return Ok(false);
        }
        let mut survey = Survey { has_ours: false, has_floats: false };
        let most = |nth: usize| if nth == 0 && self.any_first { usize::MAX } else { self.most_elements };
        let are_few = arguments.iter_borrowed().enumerate().all(|(nth, each)| survey.is_few(&each, most(nth), 0))
            && options.into_iter().flatten().all(|(_, each)| survey.is_few(&each, self.most_elements, 0));
        let is_integer = |first| Array::of_object(&first).is_none_or(|first| first.dtype(arguments.py()).is_integer());
        let may_cast = writes && survey.has_floats && arguments.iter().next().is_none_or(is_integer);
        Ok(are_few && !may_cast && (survey.has_ours || embedding::is_host(&preferred()?)))
    }
}
