//! What small work knows of some of NumPy's functions.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::joins::Join;
use super::{lists, reductions};
use crate::array::Array;

/// From about this size of a factor on, a second core helps with its product by a vector.
const MOST_FACTOR_ELEMENTS: usize = 1 << 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It makes an array of its first argument, and gives an array as it is unless it copies.
    Conversion {
        copies: bool,
    },
    Join(Join),
    Product,
    /// One of the [`reductions`], by its name.
    Reduction(&'static str),
    /// One of Python's floats means something else to it than a `float64` does, even beside arrays of that type.
    TellsFloatsApart,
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
            "imag" | "power" => Self::TellsFloatsApart,
            name => reductions::named(name).map_or(Self::Other, Self::Reduction),
        }
    }

    /// Whether a call is a product of factors that are ready, and that one core takes. Its small result would seldom share a pass
    /// with other work on them.
    pub fn is_settled(self, arguments: &Bound<'_, PyTuple>) -> bool {
        let py = arguments.py();
        let is_modest = |array: &Array| array.size(py) <= MOST_FACTOR_ELEMENTS && super::is_in_memory(py, array);
        self == Self::Product
            && arguments.iter_borrowed().all(|factor| Array::of_object(&factor).is_some_and(is_modest))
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
            Self::Product | Self::Reduction(_) | Self::TellsFloatsApart | Self::Other => None,
        };
        array.map(|array| Bound::new(arguments.py(), array).map(Bound::into_any)).transpose()
    }
}
