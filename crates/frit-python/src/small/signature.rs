//! A call's signature. It must go through the arguments as the stand-ins do, on which a call with a new one is traced.

use frit::embedding::{self, Argument, Dims, ElementOp, Layout, Scalar, small};
use frit::{AnyArray, DType};
use numpy::PyArrayDescr;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyDict, PyEllipsis, PyFloat, PyInt, PyList, PySlice, PyString, PyTuple, PyType};
use smallvec::SmallVec;

use super::{MOST_ELEMENTS, lowest};
use crate::array::Array;
use crate::beside::caller::Caller;
use crate::beside::elements::{from_scalar, is_float64};
use crate::device::Device;
use crate::elementwise::Row;
use crate::error::OrRaise;
use crate::operand::Operand;
use crate::order;

/// The words in a signature. A longer one would take longer to look up than is saved.
const MOST_WORDS: usize = 128;
/// A list of more floats than this is likely to be a table of constants, and as operands they would take long to compile.
const MOST_WEAK_OPERANDS: usize = 16;

/// The floats among a call's arguments that are operands, so that their values aren't in the signature.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Floats {
    None,
    /// Unlike an integer, one of NumPy's floats is seldom an option, and seldom the same twice.
    Numpys,
    /// Python's too, which in a call with no narrower type and no integer array act as `float64` does.
    All,
}

impl Floats {
    #[inline]
    pub fn operand(self, object: &Bound<'_, PyAny>) -> Option<Scalar> {
        match object.cast_exact::<PyFloat>() {
            Ok(float) => (self == Self::All).then(|| Scalar::of(float.value())),
            Err(_) if self == Self::None => None,
            Err(_) => from_scalar(object).filter(|element| element.dtype.is_float()),
        }
    }
}

/// What a part of a signature is, in the low byte of its first word.
#[derive(Clone, Copy)]
enum Tag {
    Array = 1,
    Float,
    Integer,
    Bool,
    Complex,
    Element,
    Tuple,
    List,
    Slice,
    Named,
    Device,
}

pub(super) struct Signature<'py> {
    py: Python<'py>,
    pub words: SmallVec<[u64; 32]>,
    /// Where the lowest element of each operand is.
    pub addresses: SmallVec<[usize; 4]>,
    /// The arrays among the arguments of one of Python's implementations.
    pub arrays: SmallVec<[Bound<'py, Array>; 4]>,
    /// Whether the call stays lazy. It then has its arrays' values in place of their addresses.
    is_lazy: bool,
    pub values: SmallVec<[AnyArray; 4]>,
    pub floats: Floats,
    /// The bits of the floats that are operands.
    float_bits: SmallVec<[u64; 4]>,
    /// Whether something in the call has or may name a type beside which one of Python's floats isn't a `float64`.
    has_other_types: bool,
    /// Whether larger arrays may take part, if they are ready.
    pub takes_large: bool,
    /// Whether some array may have more elements than a small one.
    pub has_large: bool,
    /// A pending array that stood in the way, and may as well be evaluated.
    pending: Option<AnyArray>,
}

/// Whether an object is known by its address: it never changes, and equal ones tend to be one object.
pub(super) fn is_named(object: &Bound<'_, PyAny>) -> bool {
    object.is_none()
        || object.is_exact_instance_of::<PyString>()
        || object.is_exact_instance_of::<PyEllipsis>()
        || object.is_instance_of::<PyType>()
        || object.is_instance_of::<PyArrayDescr>()
}

/// Whether a number is an exponent that may make a power simpler, and so is no operand. Those are whole numbers and halves, and
/// what the narrowest type rounds to one.
#[inline(always)]
pub(super) fn may_simplify(row: &Row, nth: usize, number: &Bound<'_, PyAny>) -> bool {
    let is_far_from_halves = |value: f64| (value - (2.0 * value).round() / 2.0).abs() > value.abs() / 128.0;
    let is_ordinary = || number.cast_exact::<PyFloat>().is_ok_and(|float| is_far_from_halves(float.value()));
    nth == 1 && row.op == ElementOp::Pow && !is_ordinary()
}

#[inline(always)]
fn integer(object: &Bound<'_, PyAny>) -> Option<i64> {
    let mut overflows = 0;
    // SAFETY: it is a live `int`, so this can't fail.
    let value = unsafe { ffi::PyLong_AsLongLongAndOverflow(object.as_ptr(), &mut overflows) };
    (overflows == 0).then_some(value)
}

impl<'py> Signature<'py> {
    #[inline(always)]
    pub fn new(py: Python<'py>) -> Self {
        Self {
            py,
            words: SmallVec::new(),
            addresses: SmallVec::new(),
            arrays: SmallVec::new(),
            is_lazy: false,
            values: SmallVec::new(),
            floats: Floats::None,
            float_bits: SmallVec::new(),
            has_other_types: false,
            takes_large: false,
            has_large: false,
            pending: None,
        }
    }

    pub fn lazy(py: Python<'py>) -> Self {
        Self { is_lazy: true, ..Self::new(py) }
    }

    #[inline(always)]
    fn clear(&mut self) {
        self.words.clear();
        self.addresses.clear();
        self.arrays.clear();
        self.float_bits.clear();
        self.values.clear();
        self.has_other_types = false;
        self.has_large = self.is_lazy;
    }

    /// Takes the signature anew, and says whether the call has one. No code of Python's runs afterwards, so its addresses hold.
    #[inline(always)]
    pub fn take(&mut self, take: &impl Fn(&mut Self) -> bool) -> PyResult<bool> {
        loop {
            self.clear();
            if take(self) {
                return Ok(true);
            }
            let Some(pending) = self.pending.take() else { return Ok(false) };
            frit::embedding::make_ready(&pending).or_raise()?;
            if !super::is_ready(&pending) {
                return Ok(false);
            }
        }
    }

    #[inline(always)]
    fn tag(&mut self, tag: Tag, more: u64) {
        self.words.push(tag as u64 | more << 8);
    }

    #[inline(always)]
    fn array(&mut self, array: &Array) -> bool {
        self.note_type(array.dtype(self.py));
        self.array_within(array, MOST_ELEMENTS.get(self.py), self.takes_large)
    }

    #[inline(always)]
    fn note_type(&mut self, dtype: DType) {
        self.has_other_types |= !matches!(dtype, DType::F64 | DType::ComplexF64 | DType::Bool);
    }

    /// An array of at most so many elements, or with `takes_large` one that is ready.
    #[inline(always)]
    fn array_within(&mut self, array: &Array, most: usize, takes_large: bool) -> bool {
        let py = self.py;
        let dtype = array.dtype(py);
        let flags = dtype as u64 | u64::from(array.is_scalar) << 8 | u64::from(array.is_writable.get(py)) << 9;
        let add = |value: &AnyArray, layout: Option<&Layout>| {
            let shape = layout.map_or_else(|| embedding::shape_of(value).ok(), |layout| Some(&layout.shape[..]))?;
            let size = shape.iter().product::<usize>();
            if size == 0 || (size > most && !takes_large) {
                return None;
            }
            self.has_large |= size > most;
            let Some(address) = small::address(value) else {
                let is_small = || !self.has_large && value.size().is_ok_and(|size| size <= most);
                self.pending = (is_small() && small::gains_nothing_by_waiting(value)).then(|| embedding::alias(value));
                return None;
            };
            self.tag(Tag::Array, flags | u64::from(layout.is_some()) << 10 | (shape.len() as u64) << 16);
            self.words.push(embedding::identity(&array.device));
            shape.iter().for_each(|&extent| self.words.push(extent as u64));
            layout.iter().flat_map(|layout| &layout.strides).for_each(|&stride| self.words.push(stride as u64));
            self.addresses.push(address + layout.map_or(0, lowest) * dtype.size());
            Some(())
        };
        array.peek(py, add).is_some()
    }

    /// An array with no element twice. To a new result its layout makes no difference, but for the order of its axes.
    fn lazy_array(&mut self, array: &Array) -> bool {
        let py = self.py;
        let is_plain = |value: &AnyArray| !small::may_be_shared(value) && value.size().is_ok_and(|size| size > 0);
        let repeats = |layout: &Layout| {
            layout.shape.iter().zip(&layout.strides).any(|(&extent, &stride)| extent > 1 && stride == 0)
        };
        if array.peek(py, |cell, layout| (is_plain(cell) && !layout.is_some_and(repeats)).then_some(())).is_none() {
            return false;
        }
        let order = unusual_order(py, array);
        let value = match &order {
            None => array.plain_value(py),
            Some(order) => Some(array.stored_value(py).permute_dims(&order[..])),
        };
        let Some(value) = value.filter(is_plain) else { return false };
        let shape = embedding::shape_of(&value).expect("it has a size");
        let flags = array.dtype(py) as u64 | u64::from(array.is_scalar) << 8 | u64::from(order.is_some()) << 9;
        self.tag(Tag::Array, flags | (shape.len() as u64) << 16);
        self.words.push(embedding::identity(&array.device));
        shape.iter().chain(order.iter().flatten()).for_each(|&number| self.words.push(number as u64));
        self.values.push(value);
        true
    }

    #[inline(always)]
    pub fn of_elementwise<const N: usize>(
        &mut self,
        row: &Row,
        objects: [&Bound<'py, PyAny>; N],
        caller: Caller,
        most: usize,
    ) -> bool {
        self.words.push(
            (row.name.as_ptr().addr() as u64) << 8
                | (row.name.len() as u64) << 1
                | u64::from(caller.wants_numpys_scalars()),
        );
        for (nth, object) in objects.into_iter().enumerate() {
            if let Some(array) = Array::of_object(object) {
                if self.array_within(array, most, false) {
                    continue;
                }
                return false;
            }
            let (tag, dtype) = match () {
                _ if object.is_exact_instance_of::<PyFloat>() => (Tag::Float, DType::F64),
                _ if object.is_exact_instance_of::<PyInt>() => (Tag::Integer, DType::I64),
                _ if is_float64(object) => (Tag::Element, DType::F64),
                _ if object.is_exact_instance_of::<PyBool>() => (Tag::Bool, DType::Bool),
                _ if object.is_exact_instance_of::<PyComplex>() => (Tag::Complex, DType::ComplexF64),
                _ if let Some(element) = from_scalar(object) => (Tag::Element, element.dtype),
                _ => return false,
            };
            if may_simplify(row, nth, object) && !matches!(tag, Tag::Element) {
                return self.value(object);
            }
            self.tag(tag, 1 << 8 | dtype as u64);
            // It is placed once its type is known.
            self.addresses.push(0);
        }
        MOST_ELEMENTS.get(self.py) > 0
    }

    /// Puts the numbers among some operands into memory, in the types that they are given in. Says whether they fit those.
    #[inline(always)]
    pub fn place_numbers<const N: usize>(
        &mut self,
        objects: [&Bound<'py, PyAny>; N],
        types: [DType; 3],
        room: &mut [u128; N],
    ) -> bool {
        for (nth, address) in self.addresses.iter_mut().enumerate().filter(|(_, address)| **address == 0) {
            let object = objects[nth];
            let is_float = object.is_exact_instance_of::<PyFloat>() || is_float64(object);
            // SAFETY: it is a live `float`.
            let float = || unsafe { ffi::PyFloat_AsDouble(object.as_ptr()) };
            room[nth] = match types[nth] {
                DType::F64 if is_float => float().to_bits().into(),
                DType::F32 if is_float => (float() as f32).to_bits().into(),
                dtype => match number(object).and_then(|number| number.into_type(dtype).ok()) {
                    Some(Argument::Scalar(value)) => value.to_bits(),
                    _ => return false,
                },
            };
            *address = (&raw const room[nth]).expose_provenance();
        }
        true
    }

    pub fn has_float_operands(&self) -> bool {
        !self.float_bits.is_empty()
    }

    /// The addresses of all of a call's operands. They hold until the signature is moved or taken again.
    #[inline(always)]
    pub fn with_floats_placed(&mut self) -> &[usize] {
        for (address, bits) in self.addresses.iter_mut().filter(|address| **address == 0).zip(&self.float_bits) {
            *address = std::ptr::from_ref(bits).expose_provenance();
        }
        &self.addresses
    }

    pub fn of_call(&mut self, id: u64, arguments: &Bound<'py, PyTuple>, options: Option<&Bound<'py, PyDict>>) -> bool {
        if !self.of_arguments(id, arguments, options) {
            return false;
        }
        let is_misread = self.has_other_types || self.float_bits.len() > MOST_WEAK_OPERANDS;
        if self.floats == Floats::All && self.has_float_operands() && is_misread {
            self.floats = Floats::Numpys;
            self.clear();
            return self.of_arguments(id, arguments, options);
        }
        true
    }

    fn of_arguments(&mut self, id: u64, arguments: &Bound<'py, PyTuple>, options: Option<&Bound<'py, PyDict>>) -> bool {
        // No row's name is at so low an address.
        self.words.push(id.wrapping_neg());
        self.words.push((arguments.len() as u64) << 1 | u64::from(self.is_lazy));
        (self.is_lazy || MOST_ELEMENTS.get(self.py) > 0)
            && arguments.iter_borrowed().all(|argument| self.value(&argument))
            && options.is_none_or(|options| options.iter().all(|(key, value)| self.key(&key) && self.value(&value)))
    }

    fn key(&mut self, key: &Bound<'py, PyAny>) -> bool {
        self.words.push(key.as_ptr().addr() as u64);
        is_named(key)
    }

    fn value(&mut self, object: &Bound<'py, PyAny>) -> bool {
        if self.words.len() > MOST_WORDS {
            return false;
        } else if let Some(array) = Array::of_object(object) {
            self.arrays.extend(object.cast_exact().ok().cloned());
            return if self.is_lazy { self.lazy_array(array) } else { self.array(array) };
        }
        let (tag, more, word) = match () {
            _ if object.is_exact_instance_of::<PyInt>() => match integer(object) {
                Some(value) => (Tag::Integer, 0, value as u64),
                None => return false,
            },
            _ if let Ok(items) = object.cast_exact::<PyTuple>() => {
                self.tag(Tag::Tuple, items.len() as u64);
                return items.iter_borrowed().all(|item| self.value(&item));
            }
            _ if let Ok(items) = object.cast_exact::<PyList>() => {
                self.tag(Tag::List, items.len() as u64);
                return items.iter().all(|item| self.value(&item));
            }
            _ if let Some(float) = self.floats.operand(object) => {
                self.note_type(float.dtype);
                self.tag(Tag::Element, 1 << 8 | float.dtype as u64);
                self.float_bits.push(float.to_bits() as u64);
                self.addresses.push(0);
                return true;
            }
            _ if let Ok(float) = object.cast_exact::<PyFloat>() => (Tag::Float, 0, float.value().to_bits()),
            _ if let Ok(truth) = object.cast_exact::<PyBool>() => (Tag::Bool, 0, truth.is_true().into()),
            _ if is_named(object) => {
                self.has_other_types |= !object.is_none();
                (Tag::Named, 0, object.as_ptr().addr() as u64)
            }
            _ if object.is_exact_instance_of::<PySlice>() => {
                self.tag(Tag::Slice, 0);
                let is_plain = |part: &Bound<'py, PyAny>| part.is_none() || part.is_exact_instance_of::<PyInt>();
                let mut parts = ["start", "stop", "step"].into_iter().map(|name| object.getattr(name).ok());
                return parts.all(|part| part.filter(is_plain).is_some_and(|part| self.value(&part)));
            }
            _ if let Ok(device) = object.cast_exact::<Device>() => {
                (Tag::Device, 0, embedding::identity(&device.get().0))
            }
            _ if let Some(element) = from_scalar(object).filter(|element| element.dtype.size() <= 8) => {
                self.note_type(element.dtype);
                (Tag::Element, element.dtype as u64, element.to_bits() as u64)
            }
            _ => return false,
        };
        self.tag(tag, more);
        self.words.push(word);
        true
    }
}

/// The order of an array's axes in memory, if it is a transpose of one with no gaps and no axis of one element.
pub(super) fn unusual_order(py: Python<'_>, array: &Array) -> Option<Dims> {
    let link = array.link(py)?;
    let layout = &link.view.layout;
    let is_unusual = !order::is_row_major(&layout.strides) && !layout.shape.contains(&1) && link.view.part.is_none();
    is_unusual
        .then(|| order::of_copy(layout))
        .filter(|order| order::layout(&layout.shape, order).strides == layout.strides)
}

/// One of Python's numbers, as far as it has 64 bits, or one of NumPy's.
pub(super) fn number(object: &Bound<'_, PyAny>) -> Option<Operand> {
    if object.is_exact_instance_of::<PyInt>() {
        return integer(object).map(|value| Operand::Integer(value.into(), value as f64));
    }
    Operand::of_number(object).ok()?.or_else(|| from_scalar(object).map(Operand::Element))
}
