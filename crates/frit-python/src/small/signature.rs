//! A call's signature, and the stand-ins on which a call with a new one is traced. The two must go through its arguments alike.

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
use crate::operand::{Operand, device_among};
use crate::order;

/// The words in a signature. A longer one would take longer to look up than is saved.
const MOST_WORDS: usize = 128;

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
    /// The bits of the floats among those that are operands too.
    floats: SmallVec<[u64; 4]>,
    /// Whether NumPy's floats are operands, so that their values aren't in the signature.
    pub floats_are_operands: bool,
    /// A pending array that stood in the way, and may as well be evaluated.
    pending: Option<AnyArray>,
}

/// Whether an object is known by its address: it never changes, and equal ones tend to be one object.
fn is_named(object: &Bound<'_, PyAny>) -> bool {
    object.is_none()
        || object.is_exact_instance_of::<PyString>()
        || object.is_exact_instance_of::<PyEllipsis>()
        || object.is_instance_of::<PyType>()
        || object.is_instance_of::<PyArrayDescr>()
}

/// The exponent of a power is no operand if it is one of Python's numbers, since some make the power simpler.
#[inline(always)]
fn is_exponent(row: &Row, nth: usize) -> bool {
    nth == 1 && row.op == ElementOp::Pow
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
            floats: SmallVec::new(),
            floats_are_operands: true,
            pending: None,
        }
    }

    pub fn lazy(py: Python<'py>) -> Self {
        Self { is_lazy: true, floats_are_operands: false, ..Self::new(py) }
    }

    /// Takes the signature anew, and says whether the call has one. No code of Python's runs afterwards, so its addresses hold.
    #[inline(always)]
    pub fn take(&mut self, take: &impl Fn(&mut Self) -> bool) -> PyResult<bool> {
        loop {
            self.words.clear();
            self.addresses.clear();
            self.arrays.clear();
            self.floats.clear();
            self.values.clear();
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
        self.array_within(array, MOST_ELEMENTS.get(self.py))
    }

    #[inline(always)]
    fn array_within(&mut self, array: &Array, most: usize) -> bool {
        let py = self.py;
        let dtype = array.dtype(py);
        let flags = dtype as u64 | u64::from(array.is_scalar) << 8 | u64::from(array.is_writable.get(py)) << 9;
        let add = |value: &AnyArray, layout: Option<&Layout>| {
            let shape = layout.map_or_else(|| embedding::shape_of(value).ok(), |layout| Some(&layout.shape[..]))?;
            if shape.iter().product::<usize>().wrapping_sub(1) >= most {
                return None;
            }
            let Some(address) = small::address(value) else {
                let is_small = || value.size().is_ok_and(|size| size <= most);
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
    ) -> bool {
        self.words.push(
            (row.name.as_ptr().addr() as u64) << 8
                | (row.name.len() as u64) << 1
                | u64::from(caller.wants_numpys_scalars()),
        );
        let most = super::most_elements(self.py, row);
        for (nth, object) in objects.into_iter().enumerate() {
            if let Some(array) = Array::of_object(object) {
                if self.array_within(array, most) {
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
            if is_exponent(row, nth) && !matches!(tag, Tag::Element) {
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
        !self.floats.is_empty()
    }

    /// The addresses of all of a call's operands. They hold until the signature is moved or taken again.
    #[inline(always)]
    pub fn with_floats_placed(&mut self) -> &[usize] {
        for (address, bits) in self.addresses.iter_mut().filter(|address| **address == 0).zip(&self.floats) {
            *address = std::ptr::from_ref(bits).expose_provenance();
        }
        &self.addresses
    }

    pub fn of_call(&mut self, id: u64, arguments: &Bound<'py, PyTuple>, options: Option<&Bound<'py, PyDict>>) -> bool {
        // No row's name is at so low an address.
        self.words.push(id.wrapping_neg());
        self.words.push((arguments.len() as u64) << 1 | u64::from(self.is_lazy));
        (self.is_lazy || MOST_ELEMENTS.get(self.py) > 0)
            && arguments.iter_borrowed().all(|argument| self.value(&argument))
            && options.is_none_or(|options| options.iter().all(|(key, value)| self.value(&key) && self.value(&value)))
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
            _ if let Ok(float) = object.cast_exact::<PyFloat>() => (Tag::Float, 0, float.value().to_bits()),
            _ if let Ok(truth) = object.cast_exact::<PyBool>() => (Tag::Bool, 0, truth.is_true().into()),
            _ if is_named(object) => (Tag::Named, 0, object.as_ptr().addr() as u64),
            _ if object.is_exact_instance_of::<PySlice>() => {
                self.tag(Tag::Slice, 0);
                let is_plain = |part: &Bound<'py, PyAny>| part.is_none() || part.is_exact_instance_of::<PyInt>();
                let mut parts = ["start", "stop", "step"].into_iter().map(|name| object.getattr(name).ok());
                return parts.all(|part| part.filter(is_plain).is_some_and(|part| self.value(&part)));
            }
            _ if let Ok(device) = object.cast_exact::<Device>() => {
                (Tag::Device, 0, embedding::identity(&device.get().0))
            }
            _ if let Some(float) = float_operand(object).filter(|_| self.floats_are_operands) => {
                self.tag(Tag::Element, 1 << 8 | float.dtype as u64);
                self.floats.push(float.to_bits() as u64);
                self.addresses.push(0);
                return true;
            }
            _ if let Some(element) = from_scalar(object).filter(|element| element.dtype.size() <= 8) => {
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
fn unusual_order(py: Python<'_>, array: &Array) -> Option<Dims> {
    let link = array.link(py)?;
    let layout = &link.view.layout;
    let is_unusual = !order::is_row_major(&layout.strides) && !layout.shape.contains(&1) && link.view.part.is_none();
    is_unusual
        .then(|| order::of_copy(layout))
        .filter(|order| order::layout(&layout.shape, order).strides == layout.strides)
}

/// One of NumPy's floats. Unlike an integer it is seldom an option, and seldom the same twice.
#[inline]
fn float_operand(object: &Bound<'_, PyAny>) -> Option<Scalar> {
    from_scalar(object).filter(|element| element.dtype.is_float())
}

/// One of Python's numbers, as far as it has 64 bits, or one of NumPy's.
fn number(object: &Bound<'_, PyAny>) -> Option<Operand> {
    if object.is_exact_instance_of::<PyInt>() {
        return integer(object).map(|value| Operand::Integer(value.into(), value as f64));
    }
    Operand::of_number(object).ok()?.or_else(|| from_scalar(object).map(Operand::Element))
}

type TypedOperands<'py, const N: usize> = ([Bound<'py, PyAny>; N], [DType; 3]);

/// Arrays with the types and layouts of a call's, and no values.
#[derive(Default)]
pub(super) struct StandIns {
    pub placeholders: Vec<AnyArray>,
    owners: Vec<Py<Array>>,
    pub named: Vec<Py<PyAny>>,
    /// Where NumPy's floats become arrays without axes, if they do.
    pub device_of_floats: Option<frit::Device>,
    is_lazy: bool,
}

impl StandIns {
    pub fn lazy() -> Self {
        Self { is_lazy: true, ..Self::default() }
    }

    /// The value of a result's cell, and the layout in which it shows that, if it is a new array and nothing else has happened.
    pub fn new_value(&self, result: &Bound<'_, PyAny>) -> Option<(AnyArray, Option<Layout>)> {
        let py = result.py();
        let array = result.cast_exact::<Array>().ok()?;
        let own = array.get();
        let view = own.link(py).map(|link| link.view.clone());
        let is_new =
            self.are_untouched(py) && self.behind(array).is_none() && own.is_writable.get(py) && own.size(py) > 0;
        let is_whole = view.as_ref().is_none_or(|view| view.part.is_none());
        let value = Array::owner(array).get().plain_cell(py).filter(|_| is_new && is_whole)?;
        Some((value, view.map(|view| view.layout)))
    }

    fn add<'py>(&mut self, py: Python<'py>, owner: Array) -> PyResult<Bound<'py, PyAny>> {
        self.placeholders.push(owner.whole_value(py));
        let owner = Bound::new(py, owner)?;
        self.owners.push(owner.clone().unbind());
        Ok(owner.into_any())
    }

    fn for_array<'py>(&mut self, py: Python<'py>, array: &Array) -> PyResult<Bound<'py, PyAny>> {
        let dtype = array.dtype(py);
        let mut layout = array.view(py).layout;
        let (lowest, highest) = layout.bounds();
        layout.offset -= lowest as usize;
        let span = [highest.abs_diff(lowest) + 1];
        let mut shape = array.shape_of(py);
        let layout = match unusual_order(py, array).filter(|_| self.is_lazy) {
            Some(order) => {
                let layout = order::layout(&shape, &order);
                shape = order.iter().map(|&axis| shape[axis]).collect();
                Some(layout)
            }
            None if self.is_lazy || layout.is_contiguous() => None,
            None => {
                shape = Dims::from_slice(&span);
                Some(layout)
            }
        };
        let value = small::placeholder(dtype, &shape, &array.device).or_raise()?;
        let stand_in = Array::of_parts(value, dtype, array.device.clone(), layout, array.is_scalar);
        stand_in.is_writable.set(py, self.is_lazy || array.is_writable.get(py));
        self.add(py, stand_in)
    }

    /// The operands, and the type of each. A number becomes an array without axes, of the type that it would take.
    pub fn for_elementwise<'py, const N: usize>(
        &mut self,
        row: &Row,
        objects: [&Bound<'py, PyAny>; N],
        caller: Caller,
    ) -> PyResult<Option<TypedOperands<'py, N>>> {
        let py = objects[0].py();
        let device = device_among(&objects, caller)?;
        let mut operands = Vec::new();
        for object in objects {
            let Some(operand) =
                Array::of_object(object).map_or_else(|| number(object), |array| Some(Operand::like(array.dtype(py))))
            else {
                return Ok(None);
            };
            operands.push(operand);
        }
        let mut types = [DType::Bool; 3];
        let mut stand_ins = Vec::new();
        for (nth, object) in objects.into_iter().enumerate() {
            let operand = &operands[nth];
            types[nth] = if operand.is_weak() { row.type_of_number(&operands, nth)? } else { operand.dtype() };
            stand_ins.push(match Array::of_object(object) {
                Some(array) => self.for_array(py, array)?,
                None if is_exponent(row, nth) && operand.is_weak() => object.clone(),
                None => self.add(py, Array::result(small::placeholder(types[nth], &[], &device).or_raise()?)?)?,
            });
        }
        Ok(stand_ins.try_into().ok().map(|stand_ins| (stand_ins, types)))
    }

    pub fn for_call<'py>(
        &mut self,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<(Bound<'py, PyTuple>, Option<Bound<'py, PyDict>>)> {
        let arguments = self.for_value(arguments)?.cast_into()?;
        let own = options.map(|options| PyDict::new(options.py()));
        for (key, value) in options.into_iter().flatten() {
            let key = self.for_value(&key)?;
            let value = self.for_value(&value)?;
            own.iter().try_for_each(|own| own.set_item(&key, &value))?;
        }
        Ok((arguments, own))
    }

    fn for_value<'py>(&mut self, object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = object.py();
        let is_tuple = object.is_exact_instance_of::<PyTuple>();
        if let Some(array) = Array::of_object(object) {
            self.for_array(py, array)
        } else if is_tuple || object.is_exact_instance_of::<PyList>() {
            let items = object.try_iter()?.map(|item| self.for_value(&item?)).collect::<PyResult<Vec<_>>>()?;
            Ok(if is_tuple { PyTuple::new(py, items)?.into_any() } else { PyList::new(py, items)?.into_any() })
        } else if let Some((float, device)) = float_operand(object).zip(self.device_of_floats.as_ref()) {
            self.add(py, Array::result(small::placeholder(float.dtype, &[], device).or_raise()?)?)
        } else {
            self.named.extend(is_named(object).then(|| object.clone().unbind()));
            Ok(object.clone())
        }
    }

    /// Whether none has been written to.
    pub fn are_untouched(&self, py: Python<'_>) -> bool {
        let mut pairs = self.owners.iter().zip(&self.placeholders);
        pairs.all(|(owner, placeholder)| small::is_same(&owner.get().whole_value(py), placeholder))
    }

    /// Which of them an array is, or is a view of.
    pub fn behind(&self, array: &Bound<'_, Array>) -> Option<usize> {
        self.owners.iter().position(|owner| Array::owner(array).is(owner))
    }
}
