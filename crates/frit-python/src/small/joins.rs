//! Joins of small arrays that are ready, by plain copies. A list of results may be long, and its shapes seldom come twice.

use frit::embedding::Dims;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyTuple};
use smallvec::SmallVec;

use super::lists::items;
use super::moves::{Elements, copy, new_array};
use crate::array::Array;
use crate::once::intern;

/// As many axes as a piece may have, which leaves room for a new one.
const MOST_AXES: usize = 8;

/// NumPy's functions of these names.
#[derive(Clone, Copy, PartialEq)]
pub enum Join {
    Concatenate,
    Stack,
    Vstack,
    Hstack,
    ColumnStack,
}

impl Join {
    /// For pieces of this rank: where each gets a new axis, if it does, and the axis along which they are then joined.
    fn axes(self, rank: usize, given: isize) -> Option<(Option<usize>, usize)> {
        let resolved = |rank: usize| {
            let axis = if given < 0 { rank.checked_add_signed(given)? } else { given as usize };
            (axis < rank).then_some(axis)
        };
        match (self, rank) {
            (Self::Stack, _) => resolved(rank + 1).map(|axis| (Some(axis), axis)),
            (_, 0) => None,
            (Self::Concatenate, _) => Some((None, resolved(rank)?)),
            (Self::Vstack, 1) => Some((Some(0), 0)),
            (Self::ColumnStack, 1) => Some((Some(1), 1)),
            (Self::Vstack, _) | (Self::Hstack, 1) => Some((None, 0)),
            (Self::Hstack | Self::ColumnStack, _) => Some((None, 1)),
        }
    }

    /// The result of a call, if it has such a list and at most an axis besides.
    pub fn call(self, arguments: &Bound<'_, PyTuple>, options: Option<&Bound<'_, PyDict>>) -> PyResult<Option<Array>> {
        if arguments.len() == 1 && options.is_none() {
            return self.of(&arguments.get_item(0)?, 0);
        }
        let takes_axis = matches!(self, Self::Concatenate | Self::Stack);
        let axis = super::only_option(arguments, options, intern!(arguments.py(), "axis"))?.filter(|_| takes_axis);
        let axis = axis.and_then(|axis| axis.cast_exact::<PyInt>().ok()?.extract().ok());
        axis.map_or(Ok(None), |axis| self.of(&arguments.get_item(0)?, axis))
    }

    /// The join of a list of arrays that have one type, one rank and one device, and whose shapes fit.
    pub fn of(self, list: &Bound<'_, PyAny>, axis: isize) -> PyResult<Option<Array>> {
        let Some((device, mut pieces)) = pieces(list) else { return Ok(None) };
        let Some((new_axis, axis)) = self.axes(pieces[0].shape.len(), axis) else { return Ok(None) };
        if let Some(new_axis) = new_axis {
            for piece in &mut pieces {
                piece.shape.insert(new_axis, 1);
                piece.strides.insert(new_axis, 0);
            }
        }
        let mut shape = Dims::from_slice(&pieces[0].shape);
        let fits = |piece: &Elements| (0..shape.len()).all(|each| each == axis || piece.shape[each] == shape[each]);
        if !pieces.iter().all(fits) {
            return Ok(None);
        }
        shape[axis] = pieces.iter().map(|piece| piece.shape[axis]).sum();
        let dtype = pieces[0].dtype;
        // SAFETY: the pieces were found just now, and each has its own part of the new array, which they fill.
        unsafe {
            let (array, target) = new_array(dtype, &shape, &device)?;
            let mut first = target.first;
            for piece in &pieces {
                copy(dtype.size(), &piece.shape, (first, &target.strides), (piece.first, &piece.strides));
                first += piece.shape[axis] * target.strides[axis] as usize;
            }
            Ok(Some(array))
        }
    }
}

/// Whether each axis takes longer steps than the next. NumPy's join of such pieces is row-major.
fn is_in_order(piece: &Elements) -> bool {
    let moving = piece.shape.iter().zip(&piece.strides).filter(|(extent, _)| **extent > 1);
    moving.map(|(_, stride)| stride.unsigned_abs()).is_sorted_by(|outer, inner| outer > inner)
}

/// The elements of each array in a list that isn't empty, and their device.
fn pieces(list: &Bound<'_, PyAny>) -> Option<(frit::Device, SmallVec<[Elements; 4]>)> {
    let py = list.py();
    let first = items(list)?.next()?;
    let model = Array::of_object(&first)?;
    let dtype = model.dtype(py);
    let rank = Some(model.ndim(py)).filter(|&rank| rank <= MOST_AXES)?;
    let piece = |item: Bound<'_, PyAny>| {
        let piece = Elements::of(py, Array::of_object(&item).filter(|piece| piece.device == model.device)?)?;
        (piece.dtype == dtype && piece.shape.len() == rank && piece.is_small(py) && is_in_order(&piece))
            .then_some(piece)
    };
    Some((model.device.clone(), items(list)?.map(piece).collect::<Option<_>>()?))
}

/// What `stack` gives for a list of such arrays, and otherwise `None`.
#[pyfunction]
pub(super) fn stack_at_once(list: &Bound<'_, PyAny>) -> PyResult<Option<Array>> {
    Join::Stack.of(list, 0)
}
