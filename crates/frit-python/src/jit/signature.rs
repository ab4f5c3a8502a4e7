//! What a call's arguments say about the code that serves them, and the words that this code gets for them.
//!
//! `python/frit/_jit/signature.py` reads the signature, and documents its numbers.

use frit::embedding::{self, Scalar};
use frit::{Complex, DType};
use numpy::PyUntypedArray;
use numpy::npyffi::NPY_ARRAY_WRITEABLE;
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyInt, PyTuple};
use smallvec::SmallVec;

use super::heap::{Block, Heap};
use super::objects::{Placed, Words, overlap};
use crate::array::Array;
use crate::beside::elements::from_scalar;
use crate::beside::lending::{Theirs, lend};
use crate::beside::wrapping::fields;

const OBJECT: u32 = 0;
const NUMBER: u32 = 1;
const TUPLE: u32 = 2;
const ARRAY: u32 = 3;
const REFUSED: u32 = 4;

/// Extents up to this are constants of the code, so that small arrays can stay in registers.
const MOST_FIXED_EXTENT: usize = 4;
/// Sums and products of two numbers below this can't overflow, and so need no check.
const NARROW: i128 = 1 << 31;
/// The alignment of any real number.
const ALIGNMENT: usize = 8;

#[derive(Default)]
pub struct Signature<'py> {
    pub numbers: SmallVec<[u32; 48]>,
    pub words: Words,
    pub heap: Heap<'static>,
    /// For each block, its array's type, and the places of its group in `numbers` and of its root in `words`.
    arrays: SmallVec<[(DType, usize, usize); 4]>,
    /// The arrays on a GPU that the code may write to.
    pub on_gpu: Vec<Bound<'py, Array>>,
}

/// Whether two indices may lead to one element.
fn may_repeat(placed: &Placed) -> bool {
    let parts = placed.dtype.parts();
    let moving = placed.shape.iter().zip(&placed.strides).filter(|(extent, _)| **extent > 1);
    let mut axes: SmallVec<[(usize, usize); 4]> =
        moving.map(|(&extent, stride)| (stride.unsigned_abs(), extent)).collect();
    axes.sort_unstable();
    let step =
        |reach: usize, &(stride, extent): &(usize, usize)| (stride >= reach).then(|| reach + stride * (extent - 1));
    axes.iter().try_fold(parts, step).is_none()
}

impl<'py> Signature<'py> {
    /// Adds an argument. `objects` numbers those that the code depends on as a whole.
    pub fn add(&mut self, argument: &Bound<'py, PyAny>, objects: &Bound<'py, PyDict>) -> PyResult<()> {
        if let Ok(theirs) = argument.cast_exact::<PyUntypedArray>() {
            self.add_theirs(theirs, 0)
        } else if let Ok(float) = argument.cast_exact::<PyFloat>() {
            self.add_number(Scalar::of(float.value()), true)
        } else if argument.is_exact_instance_of::<PyInt>() {
            let too_large =
                |_| PyOverflowError::new_err("an int in a compiled function has 64 bits, and this needs more");
            self.add_number(Scalar::of(argument.extract::<i64>().map_err(too_large)?), true)
        } else if let Ok(ours) = argument.cast_exact::<Array>() {
            self.add_ours(ours)
        } else if let Ok(truth) = argument.cast_exact::<PyBool>() {
            self.add_number(Scalar::of(truth.is_true()), true)
        } else if let Ok(z) = argument.cast_exact::<PyComplex>() {
            self.add_number(Scalar::of(Complex::new(z.real(), z.imag())), true)
        } else if let Some(number) = from_scalar(argument) {
            self.add_number(number, false)
        } else if let Ok(tuple) = argument.cast::<PyTuple>() {
            let class = Self::number_of(argument.get_type().as_any(), objects)?;
            self.numbers.extend([TUPLE, tuple.len() as u32, class.unwrap_or_default()]);
            tuple.iter().try_for_each(|item| self.add(&item, objects))
        } else {
            match Self::number_of(argument, objects)? {
                Some(number) => self.numbers.extend([OBJECT, number]),
                None => self.numbers.push(REFUSED),
            }
            Ok(())
        }
    }

    /// There is none for an object that has no hash.
    fn number_of(object: &Bound<'py, PyAny>, objects: &Bound<'py, PyDict>) -> PyResult<Option<u32>> {
        match objects.get_item(object) {
            Ok(Some(number)) => number.extract().map(Some),
            Ok(None) => objects.set_item(object, objects.len()).map(|()| Some(objects.len() as u32 - 1)),
            Err(_) => Ok(None),
        }
    }

    fn add_number(&mut self, number: Scalar, is_weak: bool) -> PyResult<()> {
        let size = match number.dtype {
            DType::I64 if (0..NARROW).contains(&number.as_integer()) => 1,
            DType::I64 if (-NARROW..0).contains(&number.as_integer()) => 2,
            _ => 0,
        };
        self.numbers.extend([NUMBER, number.dtype as u32, is_weak.into(), size]);
        self.words.extend_from_slice(&number.words()[..number.dtype.parts()]);
        Ok(())
    }

    fn add_ours(&mut self, ours: &Bound<'py, Array>) -> PyResult<()> {
        let py = ours.py();
        let own = ours.get();
        if own.dtype(py) == DType::BF16 {
            self.numbers.push(REFUSED);
        } else if own.is_scalar {
            self.add_number(own.only_element(py)?, false)?;
        } else if own.can_lend(py) {
            let theirs = lend(ours)?;
            self.heap.lent.push((theirs.as_ptr().addr(), ours.clone().unbind()));
            self.add_theirs(&theirs, 1)?;
        } else {
            let (placed, block) = Placed::of_ours(ours)?;
            let is_writable = own.is_writable.get(py);
            self.add_array(&placed, block, (embedding::identity(&own.device) >> 3) as u32 | 2, is_writable);
            self.on_gpu.extend(is_writable.then(|| ours.clone()));
        }
        Ok(())
    }

    fn add_theirs(&mut self, theirs: &Theirs<'py>, home: u32) -> PyResult<()> {
        match Placed::of_theirs(theirs)? {
            Some((placed, block)) => {
                self.add_array(&placed, block, home, fields(theirs).flags & NPY_ARRAY_WRITEABLE != 0)
            }
            None => self.numbers.push(REFUSED),
        }
        Ok(())
    }

    fn add_array(&mut self, placed: &Placed, block: Block, home: u32, is_writable: bool) {
        let Placed { dtype, shape, strides, .. } = placed;
        self.numbers.extend([ARRAY, *dtype as u32, home, shape.len() as u32]);
        let first_axis = self.numbers.len();
        self.numbers.resize(first_axis + shape.len(), 0);
        // The stride that an axis has if it continues those after it.
        let mut continuing = dtype.parts() as isize;
        let mut is_contiguous = true;
        for (axis, (&extent, &stride)) in shape.iter().zip(strides).enumerate().rev() {
            let size = extent.min(MOST_FIXED_EXTENT + 1) + usize::from(extent as i128 >= NARROW);
            let spacing = match stride {
                _ if extent < 2 || stride == continuing => 0,
                _ if stride == dtype.parts() as isize => 1,
                _ => 2,
            };
            continuing = if extent < 2 { continuing } else { stride * extent as isize };
            is_contiguous &= spacing == 0;
            self.numbers[first_axis + axis] = size as u32 | spacing << 8;
        }
        let repeats = !is_contiguous && may_repeat(placed);
        self.numbers.extend([is_writable.into(), repeats.into(), self.arrays.len() as u32]);
        self.arrays.push((*dtype, self.numbers.len() - 1, self.words.len()));
        self.heap.given.push(block);
        placed.append_to(&mut self.words);
    }

    /// Gives the arrays that overlap one group, and one root.
    pub fn finish(&mut self) {
        let blocks = &mut self.heap.given;
        let meet = |a: &Block, b: &Block| a.root == b.root || overlap(&a.span, &b.span);
        if !(1..blocks.len()).any(|nth| blocks[..nth].iter().any(|earlier| meet(earlier, &blocks[nth]))) {
            return;
        }
        let mut groups: Vec<usize> = (0..blocks.len()).collect();
        for later in 0..blocks.len() {
            for earlier in (0..later).filter(|&earlier| meet(&blocks[earlier], &blocks[later])) {
                let low = groups[earlier].min(groups[later]);
                let high = groups[earlier].max(groups[later]);
                groups.iter_mut().filter(|group| **group == high).for_each(|group| *group = low);
            }
        }
        let roots: Vec<u64> = blocks.iter().map(|block| block.root).collect();
        for (nth, &(dtype, group_at, root_at)) in self.arrays.iter().enumerate() {
            let has_others = groups.iter().filter(|&&group| group == groups[nth]).count() > 1;
            let root = roots[groups[nth]] & !(if has_others { ALIGNMENT as u64 - 1 } else { 0 });
            let moved = roots[nth].wrapping_sub(root) as i64 / dtype.real().size() as i64;
            self.numbers[group_at] = groups[nth] as u32;
            self.words[root_at] = root;
            self.words[root_at + 1] = self.words[root_at + 1].wrapping_add_signed(moved);
            blocks[nth].root = root;
        }
    }
}
