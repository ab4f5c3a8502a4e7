//! Python's objects from the words that code has for them, and back.
//!
//! A number is a word for each part, with its bits as the IR holds them. An array is its root, its offset, its extents and
//! its strides. Those count real numbers, so a complex element takes two.

use std::ops::Range;

use frit::embedding::{self, Dims, Layout, Scalar, compiled};
use frit::{AnyArray, DType};
use numpy::PyUntypedArrayMethods;
use numpy::npyffi::PY_ARRAY_API;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyTuple};
use smallvec::SmallVec;

use super::heap::{Block, Heap, Owner};
use crate::array::Array;
use crate::beside::elements::{descriptor, dtype_of, from_scalar, to_scalar};
use crate::beside::lending::{Lent, Theirs};
use crate::beside::wrapping::{fields, wrap};
use crate::device::host;
use crate::error::OrRaise;
use crate::promotion::of_code;
use crate::view::{Part, View};

pub type Words = SmallVec<[u64; 48]>;

/// The type of an object.
pub enum Form {
    /// One of NumPy's scalars, or if it is weak one of Python's numbers.
    Number {
        dtype: DType,
        is_weak: bool,
    },
    Array {
        dtype: DType,
        axes: usize,
        is_writable: bool,
    },
    /// Its items, and for a named tuple the object that makes it of those.
    Tuple(Vec<Form>, Option<usize>),
    /// One of the code's objects.
    Object(usize),
}

/// Where an array's elements are.
pub struct Placed {
    pub dtype: DType,
    pub root: u64,
    pub offset: isize,
    pub shape: Dims,
    pub strides: Dims<isize>,
}

impl Form {
    pub fn new(fields: &Bound<'_, PyAny>) -> PyResult<Self> {
        let number = |nth: usize| fields.get_item(nth)?.extract::<usize>();
        Ok(match &*fields.get_item(0)?.extract::<PyBackedStr>()? {
            "number" => Self::Number { dtype: of_code(number(1)?)?, is_weak: number(2)? != 0 },
            "array" => Self::Array { dtype: of_code(number(1)?)?, axes: number(2)?, is_writable: number(3)? != 0 },
            "tuple" => {
                let items = fields.get_item(1)?.try_iter()?.map(|item| Self::new(&item?)).collect::<PyResult<_>>()?;
                Self::Tuple(items, fields.get_item(2)?.extract()?)
            }
            _ => Self::Object(number(1)?),
        })
    }

    /// Takes an object's words off the front of a list. Its arrays are NumPy's, unless `is_ours` or they are on a GPU.
    pub fn object<'py>(
        &self,
        words: &mut &[u64],
        heap: &Heap<'_>,
        objects: &Bound<'py, PyTuple>,
        is_ours: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = objects.py();
        let mut take = |count: usize| words.split_off(..count).expect("the form says how many words there are");
        match *self {
            Self::Number { dtype, is_weak } => {
                let parts = take(dtype.parts());
                let number = Scalar::of_words(dtype, [parts[0], parts.get(1).copied().unwrap_or(0)]);
                if is_weak { Ok(weak(py, number)) } else { to_scalar(py, number) }
            }
            Self::Array { dtype, axes, is_writable } => {
                let start = take(2);
                let shape = take(axes).iter().map(|&extent| extent as usize).collect();
                let strides = take(axes).iter().map(|&stride| stride as isize).collect();
                Placed { dtype, root: start[0], offset: start[1] as isize, shape, strides }.array(
                    py,
                    heap,
                    is_writable,
                    is_ours,
                )
            }
            Self::Tuple(ref items, maker) => {
                let items: SmallVec<[_; 4]> =
                    items.iter().map(|item| item.object(words, heap, objects, is_ours)).collect::<PyResult<_>>()?;
                let tuple = PyTuple::new(py, items)?;
                maker.map_or_else(|| Ok(tuple.clone().into_any()), |maker| objects.get_item(maker)?.call1((&tuple,)))
            }
            Self::Object(nth) => objects.get_item(nth),
        }
    }

    /// Appends the words of an object of this form, whose numbers are NumPy's scalars, and keeps its memory in the heap.
    pub fn words(&self, object: &Bound<'_, PyAny>, heap: &mut Heap<'_>, words: &mut Words) -> PyResult<()> {
        match self {
            &Self::Number { dtype, .. } => {
                let number = from_scalar(object).ok_or_else(|| PyTypeError::new_err("a result isn't a scalar"))?;
                words.extend_from_slice(&number.cast(dtype).words()[..dtype.parts()]);
            }
            Self::Array { .. } => {
                let (mut placed, block) = match object.cast_exact::<Array>() {
                    Ok(ours) => Placed::of_ours(ours)?,
                    Err(_) => Placed::of_theirs(object.cast_exact()?)?.ok_or_else(misaligned)?,
                };
                let is_around = |known: &Block| known.root == block.root || overlap(&known.span, &block.span);
                match heap.find(&is_around).map(|known| known.root) {
                    Some(root) => placed.count_from(root)?,
                    None => _ = heap.add(block),
                }
                placed.append_to(words);
            }
            Self::Tuple(items, _) => {
                for (nth, item) in items.iter().enumerate() {
                    item.words(&object.get_item(nth)?, heap, words)?;
                }
            }
            Self::Object(_) => {}
        }
        Ok(())
    }
}

pub fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

fn misaligned() -> PyErr {
    PyValueError::new_err("a compiled function can't work in an array whose elements aren't aligned; copy it")
}

fn weak(py: Python<'_>, number: Scalar) -> Bound<'_, PyAny> {
    match number.dtype {
        DType::Bool => PyBool::new(py, number.as_integer() != 0).to_owned().into_any(),
        DType::I64 => PyInt::new(py, number.as_integer() as i64).into_any(),
        DType::F64 => PyFloat::new(py, number.as_float()).into_any(),
        _ => {
            let [real, imaginary] = number.parts().map(Scalar::as_float);
            PyComplex::from_doubles(py, real, imaginary).into_any()
        }
    }
}

impl Placed {
    fn unit(&self) -> isize {
        self.dtype.real().size() as isize
    }

    /// A NumPy array and its block, unless kernels lack its type or its elements aren't aligned.
    #[inline]
    pub fn of_theirs(array: &Theirs<'_>) -> PyResult<Option<(Self, Block)>> {
        let Some(dtype) = dtype_of(&array.dtype()) else { return Ok(None) };
        let first = fields(array).data.addr();
        let unit = dtype.real().size();
        let mut span = first..first + dtype.size();
        let mut strides = Dims::new();
        let mut low_bits = first;
        for (&extent, &bytes) in array.shape().iter().zip(array.strides()) {
            let bytes = if extent > 1 { bytes } else { 0 };
            let reach = bytes * (extent as isize - 1);
            span = span.start.wrapping_add_signed(reach.min(0))..span.end.wrapping_add_signed(reach.max(0));
            low_bits |= bytes as usize;
            strides.push(bytes >> unit.ilog2());
        }
        let mut root = first as u64;
        if array.is_empty() {
            // Nothing is ever accessed there, and no other array has the address of an object.
            (span, root, low_bits) = (0..0, array.as_ptr().addr() as u64, 0);
        }
        let placed = Self { dtype, root, offset: 0, shape: array.shape().into(), strides };
        let block = Block { root, span, owner: Owner::Theirs(array.clone().into_any().unbind()) };
        Ok(low_bits.is_multiple_of(unit).then_some((placed, block)))
    }

    /// One of our arrays on a GPU, and its block. Its cell is shared while that lives.
    pub fn of_ours(array: &Bound<'_, Array>) -> PyResult<(Self, Block)> {
        let py = array.py();
        let own = array.get();
        let dtype = own.dtype(py);
        let View { layout, part } = own.view(py);
        let owner = Array::owner(array);
        let block = if layout.shape.contains(&0) {
            Block::allocate(0, dtype, &own.device)?
        } else {
            // That may take long and run a signal's handler, so no lock is held.
            frit::eval(own.whole_value(py)).or_raise()?;
            let shared = own.with_cell(py, |cell, _| Ok((compiled::share(&mut cell.value)?, cell.value.dtype()?)));
            let (buffer, stored) = shared.or_raise()?;
            Block::of_buffer(buffer, stored, &own.device, Some(owner.unbind()))
        };
        let parts = if dtype.is_complex() || part.is_some() { 2 } else { 1 };
        let offset = layout.offset as isize * parts + isize::from(part == Some(Part::Imaginary));
        let strides = layout.strides.iter().map(|stride| stride * parts).collect();
        Ok((Self { dtype, root: block.root, offset, shape: layout.shape, strides }, block))
    }

    /// Gives it another root in the same memory.
    pub fn count_from(&mut self, root: u64) -> PyResult<()> {
        let bytes = self.root.wrapping_sub(root) as isize;
        if bytes % self.unit() != 0 {
            return Err(misaligned());
        }
        (self.root, self.offset) = (root, self.offset + bytes / self.unit());
        Ok(())
    }

    pub fn append_to(&self, words: &mut Words) {
        words.extend([self.root, self.offset as u64]);
        words.extend(self.shape.iter().map(|&extent| extent as u64));
        words.extend(self.strides.iter().map(|&stride| stride as u64));
    }

    fn array<'py>(
        &self,
        py: Python<'py>,
        heap: &Heap<'_>,
        is_writable: bool,
        is_ours: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let blocks = heap.sharing(self.root);
        let theirs = match &blocks[0].owner {
            Owner::Ours { buffer, device, .. } => {
                let ours = self.view_of_ours(py, blocks[0], is_writable)?;
                if is_ours || !embedding::is_host(device) {
                    return Ok(ours.into_any());
                }
                let lent = Lent::new(&Array::owner(&ours), blocks[0].span.start, buffer.clone())?;
                Lent::show(&lent, &ours.get().view(py), self.dtype, is_writable)?
            }
            Owner::Theirs(_) => self.view_of_theirs(py, &blocks, is_writable)?,
        };
        if !is_ours {
            return Ok(theirs.into_any());
        } else if let Some((_, argument)) = heap.lent.iter().find(|(address, _)| *address == theirs.as_ptr().addr()) {
            return Ok(argument.bind(py).clone().into_any());
        }
        wrap(theirs, &host()?)?.map_or_else(|theirs| Ok(theirs.into_any()), |ours| Ok(Bound::new(py, ours)?.into_any()))
    }

    fn view_of_ours<'py>(&self, py: Python<'py>, block: &Block, is_writable: bool) -> PyResult<Bound<'py, Array>> {
        let Owner::Ours { buffer, dtype: stored, device, array } = &block.owner else { unreachable!("it is ours") };
        if self.shape.contains(&0) {
            return Bound::new(py, Array::new(AnyArray::zeros(&self.shape[..], self.dtype, device))?);
        } else if self.dtype.real() != stored.real() || self.dtype.parts() > stored.parts() {
            return Err(PyTypeError::new_err("a compiled function can't hand out a view of another type; copy it"));
        }
        let parts = stored.parts() as isize;
        let stride = |(&extent, &stride): (&usize, &isize)| if extent > 1 { stride / parts } else { 0 };
        let strides = self.shape.iter().zip(&self.strides).map(stride).collect();
        let layout = Layout { shape: self.shape.clone(), strides, offset: (self.offset / parts) as usize };
        let part = (self.dtype != *stored).then_some(if self.offset % 2 == 0 { Part::Real } else { Part::Imaginary });
        let len = buffer.len() / stored.size();
        let is_whole =
            part.is_none() && is_writable && layout.is_contiguous() && self.shape.iter().product::<usize>() == len;
        if array.get().is_none() {
            let shape = if is_whole { &self.shape[..] } else { &[len] };
            // SAFETY: the buffer is this device's, and the code that writes to it waits or has ended.
            let value = unsafe { compiled::of_buffer(buffer.clone(), shape, *stored, device) }.or_raise()?;
            let owner = Bound::new(py, Array::new(value)?)?;
            if array.set(owner.clone().unbind()).is_ok() && is_whole {
                return Ok(owner);
            }
        }
        let owner = array.get().expect("it has been made").bind(py);
        let view = View { layout, part };
        if is_whole && owner.get().view(py) == view {
            return Ok(owner.clone());
        }
        Bound::new(py, Array::of_owner(owner, view, self.dtype, is_writable))
    }

    fn view_of_theirs<'py>(&self, py: Python<'py>, blocks: &[&Block], is_writable: bool) -> PyResult<Theirs<'py>> {
        let first = (self.root as usize).wrapping_add_signed(self.offset * self.unit());
        let strides: Dims<isize> = self.strides.iter().map(|stride| stride * self.unit()).collect();
        let owners = blocks.iter().filter_map(|block| match &block.owner {
            Owner::Theirs(array) => array.bind(py).cast_exact::<numpy::PyUntypedArray>().ok(),
            Owner::Ours { .. } => None,
        });
        let owners: SmallVec<[&Theirs<'py>; 2]> = owners.collect();
        let is_same = |owner: &&&Theirs<'py>| {
            let mut axes = self.shape.iter().zip(strides.iter().zip(owner.strides()));
            owner.shape() == &self.shape[..]
                && dtype_of(&owner.dtype()) == Some(self.dtype)
                && (owner.is_empty() || fields(owner).data.addr() == first && axes.all(|(&n, (a, b))| n < 2 || a == b))
        };
        if let Some(&same) = owners.iter().find(is_same) {
            return Ok(same.clone());
        }
        let base = if let [only] = owners[..] { only.clone().into_any() } else { PyTuple::new(py, owners)?.into_any() };
        let flags = if is_writable { numpy::npyffi::NPY_ARRAY_WRITEABLE } else { 0 };
        // SAFETY: the elements lie within the owners' memory, which the base keeps. NumPy copies both lists, and takes over
        // the references to the descriptor and the base.
        unsafe {
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                numpy::npyffi::get_type_object(py, numpy::npyffi::NpyTypes::PyArray_Type),
                numpy::PyArrayDescrMethods::into_dtype_ptr(descriptor(py, self.dtype).clone()),
                self.shape.len() as std::ffi::c_int,
                self.shape.as_ptr().cast_mut().cast(),
                strides.as_ptr().cast_mut(),
                std::ptr::with_exposed_provenance_mut(first),
                flags,
                std::ptr::null_mut(),
            );
            let array: Theirs<'py> = Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked();
            match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), base.into_ptr()) {
                0 => Ok(array),
                _ => Err(PyErr::fetch(py)),
            }
        }
    }
}
