//! Copies of a few elements on the host, by plain loops. They do no arithmetic, and so need no kernel to get the same bits.

use frit::embedding::{self, Dims, Layout, small};
use frit::{AnyArray, DType};
use pyo3::prelude::*;
use smallvec::SmallVec;

use super::MOST_ELEMENTS;
use crate::array::Array;
use crate::error::OrRaise;

/// Elements in the host's memory. They stay there until Python's code runs, or the interpreter's lock is released.
#[derive(Clone)]
pub struct Elements {
    pub first: usize,
    pub dtype: DType,
    pub shape: Dims,
    /// In bytes.
    pub strides: Dims<isize>,
}

impl Elements {
    #[inline(always)]
    fn in_cell(start: usize, dtype: DType, cell: &AnyArray, layout: Option<&Layout>) -> Option<Self> {
        let size = dtype.size();
        let Some(layout) = layout else { return Some(Self::dense(start, dtype, embedding::shape_of(cell).ok()?)) };
        let strides = layout.strides.iter().map(|stride| stride * size as isize).collect();
        Some(Self {
            first: start.wrapping_add(layout.offset.wrapping_mul(size)),
            dtype,
            shape: Dims::from_slice(&layout.shape),
            strides,
        })
    }

    /// Row-major ones.
    #[inline(always)]
    pub fn dense(first: usize, dtype: DType, shape: &[usize]) -> Self {
        let mut strides = Dims::from_elem(0, shape.len());
        let mut step = dtype.size() as isize;
        for (stride, &extent) in strides.iter_mut().zip(shape).rev() {
            *stride = step;
            step *= extent as isize;
        }
        Self { first, dtype, shape: Dims::from_slice(shape), strides }
    }

    /// An array's, if they are ready.
    #[inline(always)]
    pub fn of(py: Python<'_>, array: &Array) -> Option<Self> {
        array.peek(py, |cell, layout| Self::in_cell(small::address(cell)?, array.dtype(py), cell, layout))
    }

    /// The same, if they may be written to. A layout chooses others in the array's cell.
    #[inline(always)]
    pub fn to_write(py: Python<'_>, array: &Array, part: Option<&Layout>) -> Option<Self> {
        array.peek_to_write(py, |cell, layout| {
            Self::in_cell(small::address_to_write(cell)?, array.dtype(py), cell, part.or(layout))
        })
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether they are row-major with no gaps, and there are any.
    pub fn is_dense(&self) -> bool {
        let dense = Self::dense(self.first, self.dtype, &self.shape);
        let mut axes = self.shape.iter().zip(self.strides.iter().zip(&dense.strides));
        axes.all(|(&extent, (own, wanted))| extent == 1 || (extent > 1 && own == wanted))
    }

    #[inline(always)]
    pub fn is_small(&self, py: Python<'_>) -> bool {
        self.size().wrapping_sub(1) < MOST_ELEMENTS.get(py)
    }

    /// Repeats them to a shape, if they broadcast to it.
    pub fn broadcast(mut self, shape: &[usize]) -> Option<Self> {
        let added = shape.len().checked_sub(self.shape.len())?;
        self.strides.insert_many(0, std::iter::repeat_n(0, added));
        for ((stride, &own), &extent) in self.strides[added..].iter_mut().zip(&self.shape).zip(&shape[added..]) {
            *stride = if own == extent { *stride } else { (own == 1).then_some(0)? };
        }
        Some(Self { shape: Dims::from_slice(shape), ..self })
    }

    fn bytes(&self) -> std::ops::Range<usize> {
        let reaches = || self.shape.iter().zip(&self.strides).map(|(&extent, stride)| (extent as isize - 1) * stride);
        let start = self.first.wrapping_add_signed(reaches().map(|reach| reach.min(0)).sum());
        start..self.first.wrapping_add_signed(reaches().map(|reach| reach.max(0)).sum()) + self.dtype.size()
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        let ours = self.bytes();
        let theirs = other.bytes();
        ours.start < theirs.end && theirs.start < ours.end
    }

    /// Writes elements of the same type and shape to these, which aren't empty. The two may overlap.
    ///
    /// # Safety
    ///
    /// Both are still there, and these may be written to.
    pub unsafe fn assign(&self, source: &Self) {
        let size = self.dtype.size();
        // SAFETY: the caller's promises, and the temporary has room for all.
        unsafe {
            if !self.may_overlap(source) {
                return copy(size, &self.shape, (self.first, &self.strides), (source.first, &source.strides));
            }
            let mut room = SmallVec::<[u128; 32]>::with_capacity((self.size() * size).div_ceil(size_of::<u128>()));
            let staged = Self::dense(room.as_mut_ptr().expose_provenance(), self.dtype, &self.shape);
            copy(size, &self.shape, (staged.first, &staged.strides), (source.first, &source.strides));
            copy(size, &self.shape, (self.first, &self.strides), (staged.first, &staged.strides));
        }
    }
}

/// The first element's address, and the strides in bytes.
pub type Strided<'a> = (usize, &'a [isize]);

/// Copies an array of elements of so many bytes.
///
/// # Safety
///
/// Both are in memory and don't overlap, and the target may be written to.
#[inline]
pub unsafe fn copy(size: usize, shape: &[usize], target: Strided, source: Strided) {
    // SAFETY: the caller's promises.
    unsafe {
        match size {
            1 => copy_as::<u8>(shape, target, source),
            2 => copy_as::<u16>(shape, target, source),
            4 => copy_as::<u32>(shape, target, source),
            8 => copy_as::<u64>(shape, target, source),
            _ => copy_as::<u128>(shape, target, source),
        }
    }
}

unsafe fn copy_as<T>(shape: &[usize], (to, to_strides): Strided, (from, from_strides): Strided) {
    let target = std::ptr::with_exposed_provenance_mut::<T>(to);
    let source = std::ptr::with_exposed_provenance::<T>(from);
    let size = size_of::<T>() as isize;
    // SAFETY: the promises made to `copy`.
    unsafe {
        match *shape {
            [] => target.write_unaligned(source.read_unaligned()),
            [len] if to_strides[0] == size && from_strides[0] == size => {
                target.cast::<u8>().copy_from_nonoverlapping(source.cast(), len * size_of::<T>());
            }
            [len] => (0..len as isize).for_each(|nth| {
                target
                    .byte_offset(nth * to_strides[0])
                    .write_unaligned(source.byte_offset(nth * from_strides[0]).read_unaligned());
            }),
            [len, 1] => copy_as::<T>(&[len], (to, to_strides), (from, from_strides)),
            [len, ref rest @ ..] => (0..len as isize).for_each(|nth| {
                let target = (to.wrapping_add_signed(nth * to_strides[0]), &to_strides[1..]);
                copy_as::<T>(rest, target, (from.wrapping_add_signed(nth * from_strides[0]), &from_strides[1..]));
            }),
        }
    }
}

/// A new array on the host, which isn't empty, and its elements.
///
/// # Safety
///
/// All of those are written before the array is used.
#[inline]
pub unsafe fn new_array(dtype: DType, shape: &[usize], device: &frit::Device) -> PyResult<(Array, Elements)> {
    // SAFETY: the caller's promise.
    let (value, first) = unsafe { small::fresh(dtype, shape, device) }.or_raise()?;
    Ok((Array::of_parts(value, dtype, device.clone(), None, false), Elements::dense(first, dtype, shape)))
}

/// Writes a small array to a part of another of its type, and says whether that could be done.
pub fn assign(py: Python<'_>, target: &Array, part: Option<&Layout>, value: &Array) -> bool {
    let Some(source) =
        Elements::of(py, value).filter(|source| source.dtype == target.dtype(py) && value.device == target.device)
    else {
        return false;
    };
    let Some(target) = Elements::to_write(py, target, part).filter(|target| target.is_small(py)) else { return false };
    // SAFETY: both were found just now.
    source.broadcast(&target.shape).map(|source| unsafe { target.assign(&source) }).is_some()
}
