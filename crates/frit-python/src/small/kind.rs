//! What small work knows of some of NumPy's functions.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::joins::Join;
use super::lists;
use crate::array::Array;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It makes an array of its first argument, and gives an array as it is unless it copies.
    Conversion {
        copies: bool,
    },
    Join(Join),
    Product,
    Other,
}

impl Kind {
    pub fn of(name: &str) -> Self {
        match name.strip_prefix("numpy.").unwrap_or(name) {
            "array" => Self::Conversion { copies: true },
            "asarray" | "asanyarray" => Self::Conversion { copies: false },
            "concatenate" => Self::Join(Join::Concatenate),
            "stack" => Self::Join(Join::Stack),
            "vstack" => Self::Join(Join::Vstack),
            "hstack" => Self::Join(Join::Hstack),
            "column_stack" => Self::Join(Join::ColumnStack),
            "dot" | "matmul" | "ndarray.dot" | "operator.matmul" => Self::Product,
            _ => Self::Other,
        }
    }

    /// The result of a call that only moves a few elements, or none.
    #[inline]
    pub fn moved<'py>(
        self,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let only_array = || {
            let first = arguments.iter().next().filter(|_| arguments.len() == 1 && options.is_none());
            first.filter(|first| Array::of_object(first).is_some_and(|array| !array.is_scalar))
        };
        let array = match self {
            Self::Conversion { copies: false } if let Some(array) = only_array() => return Ok(Some(array)),
            Self::Conversion { .. } => lists::array(arguments, options)?,
            Self::Join(join) => join.call(arguments, options)?,
            Self::Product | Self::Other => None,
        };
        array.map(|array| Bound::new(arguments.py(), array).map(Bound::into_any)).transpose()
    }
}
