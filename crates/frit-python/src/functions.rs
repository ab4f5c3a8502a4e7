//! The Rust crate's operations, one for one. Python's side has given the operands their types, and read the options.

use frit::embedding::{self, Argument, Scalar};
use frit::{AnyArray, Axes, Binary, Scatter, Side};
use numpy::PyUntypedArray;
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::array::Array;
use crate::beside::elements::is_numpy_scalar;
use crate::device::Device;
use crate::elementwise::{common_type, rows, strides_of};
use crate::error::OrRaise;
use crate::operand::Operand;
use crate::promotion::{of_code, promoted};
use crate::{order, picking, small};

/// An array's present value.
pub struct Value(AnyArray);

impl<'py> FromPyObject<'_, 'py> for Value {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self(object.cast::<Array>()?.get().value(object.py())?))
    }
}

impl std::ops::Deref for Value {
    type Target = AnyArray;

    fn deref(&self) -> &AnyArray {
        &self.0
    }
}

/// The number of a diagonal, which may lie any distance outside its matrix.
struct Diagonal(isize);

impl<'py> FromPyObject<'_, 'py> for Diagonal {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match object.extract::<isize>() {
            Err(error) if error.is_instance_of::<PyOverflowError>(object.py()) => {
                Ok(Self(if object.lt(0)? { isize::MIN } else { isize::MAX }))
            }
            number => number.map(Self),
        }
    }
}

/// The operation of a ufunc, given its name.
struct Folding(Binary);

impl<'py> FromPyObject<'_, 'py> for Folding {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let name: String = object.extract()?;
        let op = rows::ALL.iter().find(|row| row.name == name).map(|row| row.op);
        Binary::ALL.iter().find(|how| Some(how.op()) == op).map(|&how| Self(how)).ok_or_else(|| unknown(&name))
    }
}

pub fn each(values: &[Value]) -> Vec<&AnyArray> {
    values.iter().map(|value| &value.0).collect()
}

pub fn several(values: impl IntoIterator<Item = AnyArray>) -> PyResult<Vec<Array>> {
    values.into_iter().map(Array::new).collect()
}

/// On the host a bad index raises at once. Elsewhere that would wait for the device, so it raises at the read.
fn indexed(result: AnyArray) -> PyResult<Array> {
    if embedding::is_host(&result.device().or_raise()?) && !embedding::small::is_traced(&result) {
        result.check().or_raise()?;
    }
    Array::result(result)
}

/// An array on a device, with its axes in the same order in memory.
pub fn moved(x: &Bound<'_, Array>, device: &frit::Device) -> PyResult<Array> {
    let layout = x.get().view(x.py()).layout;
    let value = x.get().stored_value(x.py());
    let order = order::of_copy(&layout);
    let moved = value.permute_dims(&order[..]).to_device(device);
    if order.is_sorted() { Array::new(moved) } else { Array::with_layout(moved, order::layout(&layout.shape, &order)) }
}

pub fn unknown(name: &str) -> PyErr {
    PyValueError::new_err(format!("there is no {name:?} among the choices"))
}

fn reduced(name: &str, x: &AnyArray, axes: impl Axes) -> PyResult<Array> {
    macro_rules! by_name {
        ($($method:ident)*) => {
            match name {
                $(stringify!($method) => Array::result(x.$method(axes)),)*
                _ => Err(unknown(name)),
            }
        };
    }
    by_name!(sum prod min max argmin argmax any all mean count_nonzero nansum nanprod nanmin nanmax nanargmin nanargmax nanmean)
}

pub fn reduce_value(name: &str, x: &AnyArray, axes: Vec<isize>, keep: bool) -> PyResult<Array> {
    if keep { reduced(name, x, frit::keep(axes)) } else { reduced(name, x, axes) }
}

/// The start and the length of a buffer's bytes.
fn bytes(buffer: &PyBuffer<u8>, is_written: bool) -> PyResult<*mut [u8]> {
    if !buffer.is_c_contiguous() || (is_written && buffer.readonly()) {
        return Err(PyValueError::new_err("the buffer has gaps, or is read-only"));
    }
    let start = if buffer.len_bytes() == 0 { std::ptr::dangling_mut() } else { buffer.buf_ptr().cast() };
    Ok(std::ptr::slice_from_raw_parts_mut(start, buffer.len_bytes()))
}

/// An object that must be an operand, in a type.
fn argument(object: &Bound<'_, PyAny>, dtype: frit::DType, device: &frit::Device) -> PyResult<Argument> {
    let operand = Operand::new(object, device)?;
    operand
        .ok_or_else(|| PyTypeError::new_err(format!("{} isn't a number or an array", object.get_type())))?
        .into_type(dtype)
}

fn scalar(object: &Bound<'_, PyAny>, code: usize, device: &Device) -> PyResult<Scalar> {
    match argument(object, of_code(code)?, &device.0)? {
        Argument::Scalar(value) => Ok(value),
        Argument::Array(_) => Err(PyTypeError::new_err("the value must be a scalar")),
    }
}

/// The cells behind arrays, in any tuples and lists. It is the cell that keeps the value, and not a view of it.
/// NumPy's arrays and scalars, which frit's functions may give, need no work.
fn cells(object: &Bound<'_, PyAny>, found: &mut Vec<AnyArray>, takes_ready: bool) -> PyResult<()> {
    if let Some(array) = Array::of_object(object) {
        if takes_ready || array.peek(object.py(), |value, _| small::is_ready(value).then_some(())).is_none() {
            found.push(array.whole_value(object.py()));
        }
        Ok(())
    } else if is_numpy_scalar(object)
        || object.is_instance_of::<PyUntypedArray>()
        || Operand::of_number(object)?.is_some()
    {
        Ok(())
    } else if object.is_instance_of::<PyTuple>() || object.is_instance_of::<pyo3::types::PyList>() {
        object.try_iter()?.try_for_each(|item| cells(&item?, found, takes_ready))
    } else {
        Err(PyTypeError::new_err(format!("expected frit's arrays, not {}", object.get_type())))
    }
}

/// A new array with a value, whose axes lie in memory as those of another do.
fn like(model: &Bound<'_, Array>, value: AnyArray) -> PyResult<Array> {
    match model.get().link(model.py()) {
        Some(link) => Array::ordered(value, &order::of_copy(&link.view.layout)),
        None => Array::result(value),
    }
}

macro_rules! functions {
    ($($(#[$($attribute:tt)*])* fn $name:ident($($parameter:ident: $ty:ty),*) -> $result:ty $body:block)*) => {
        $(#[pyfunction] $(#[$($attribute)*])* fn $name($($parameter: $ty),*) -> PyResult<$result> $body)*

        pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(module.add_function(wrap_pyfunction!($name, module)?)?;)*
            Ok(())
        }
    };
}
pub(crate) use functions;

functions! {
    /// Queues the work for these arrays, together, so that they can share kernels. It doesn't wait for a GPU.
    ///
    /// No program needs this to be correct: every read evaluates what it needs.
    #[pyo3(signature = (*arrays))]
    fn eval(arrays: &Bound<'_, PyTuple>) -> () {
        let mut found = Vec::new();
        arrays.iter_borrowed().try_for_each(|item| cells(&item, &mut found, false))?;
        if found.is_empty() { Ok(()) } else { frit::eval(found).or_raise() }
    }

    /// What `eval` would launch for these arrays now: the kernels, their bytes, and why each cut is made.
    ///
    /// With `show="ir"` or `show="code"` it is their text instead: frit's own, or the PTX, OpenCL C or disassembly.
    #[pyo3(signature = (*arrays, show = "plan"))]
    fn explain(arrays: &Bound<'_, PyTuple>, show: &str) -> String {
        let mut found = Vec::new();
        cells(arrays, &mut found, true)?;
        let explanation = frit::explain(found).or_raise()?;
        match show {
            "plan" => Ok(explanation.to_string()),
            "ir" => Ok(explanation.ir()),
            "code" => explanation.code().or_raise(),
            _ => Err(PyValueError::new_err(format!("show must be 'plan', 'ir' or 'code', not {show:?}"))),
        }
    }

    fn from_bytes(buffer: PyBuffer<u8>, shape: Vec<isize>, code: usize, device: &Device) -> Array {
        // SAFETY: the exporter keeps the bytes while the buffer lives. A thread that changes them meanwhile races with
        // the copy, as it would with NumPy's.
        Array::new(embedding::from_bytes(unsafe { &*bytes(&buffer, false)? }, &shape, of_code(code)?, &device.0).or_raise()?)
    }

    fn read_bytes(x: Value, buffer: PyBuffer<u8>) -> () {
        if buffer.len_bytes() != x.size().or_raise()? * x.dtype().or_raise()?.size() {
            return Err(PyValueError::new_err("the buffer has another size than the array"));
        }
        // SAFETY: the exporter keeps the bytes while the buffer lives, and the caller has just made it.
        embedding::read_bytes(&x, unsafe { &mut *bytes(&buffer, true)? }).or_raise()
    }

    /// A scalar with this value.
    fn element(value: &Bound<'_, PyAny>, code: usize, device: &Device) -> Array {
        Array::result(embedding::full(&[], scalar(value, code, device)?, &device.0))
    }

    fn full(shape: Vec<isize>, value: &Bound<'_, PyAny>, code: usize, device: &Device) -> Array {
        Array::new(embedding::full(&shape, scalar(value, code, device)?, &device.0))
    }

    fn counting(len: usize, code: usize, device: &Device) -> Array {
        Array::new(embedding::counting(len, of_code(code)?, &device.0))
    }

    fn eye(shape: [usize; 2], offset: Diagonal, code: usize, device: &Device) -> Array {
        Array::new(AnyArray::eye(shape, offset.0, of_code(code)?, &device.0))
    }

    /// A copy in a type, with its axes in the same order. It is a scalar only if the array is one and may stay one.
    fn cast(x: &Bound<'_, Array>, code: usize, keeps_scalar: bool) -> Array {
        let mut copy = like(x, x.get().value(x.py())?.cast(of_code(code)?))?;
        copy.is_scalar = keeps_scalar && x.get().is_scalar;
        Ok(copy)
    }

    fn to_device(x: &Bound<'_, Array>, device: &Device) -> Array {
        moved(x, &device.0)
    }

    /// A copy whose axes lie in memory in this order, the outermost first. A scalar stays one.
    fn ordered(x: &Bound<'_, Array>, axes: Vec<usize>) -> Array {
        let value = x.get().value(x.py())?.clone();
        value.permute_dims(&axes[..]).size().or_raise()?;
        let mut copy = Array::ordered(value, &axes)?;
        copy.is_scalar = x.get().is_scalar;
        Ok(copy)
    }

    /// The order of the axes of an array's copy.
    fn order_of_copy(x: &Bound<'_, Array>) -> Vec<usize> {
        Ok(order::of_copy(&x.get().view(x.py()).layout).into_vec())
    }

    /// The order of the axes of an element-wise result.
    fn order_of_result(rank: usize, operands: Vec<Bound<'_, PyAny>>) -> Vec<usize> {
        let strides: Vec<_> = operands.iter().filter_map(strides_of).filter(|strides| strides.len() <= rank).collect();
        Ok(order::of_result(rank, &strides).into_vec())
    }

    /// The common type of some types, and of Python's numbers.
    fn promote(codes: Vec<usize>, numbers: Vec<Bound<'_, PyAny>>) -> usize {
        let strong = codes.into_iter().map(of_code).collect::<PyResult<Vec<_>>>()?.into_iter().reduce(promoted);
        let weak = numbers.iter().map(Operand::of_number).collect::<PyResult<Vec<_>>>()?;
        let strong = strong.map(Operand::like);
        Ok(common_type(&weak.into_iter().flatten().chain(strong).collect::<Vec<_>>()) as usize)
    }

    fn reduce(name: &str, x: Value, axes: Vec<isize>, keep: bool) -> Array {
        reduce_value(name, &x, axes, keep)
    }

    fn variance(x: Value, axes: Vec<isize>, keep: bool, correction: f64) -> Array {
        Array::result(if keep { x.var_corrected(frit::keep(axes), correction) } else { x.var_corrected(axes, correction) })
    }

    fn scan(x: Value, axis: isize, is_product: bool) -> Array {
        Array::new(if is_product { x.cumulative_prod(axis) } else { x.cumulative_sum(axis) })
    }

    fn fold(x: Value, how: Folding, axis: isize) -> Array {
        Array::result(x.fold(how.0, axis))
    }

    fn accumulate(x: Value, how: Folding, axis: isize) -> Array {
        Array::new(x.accumulate(how.0, axis))
    }

    fn fold_segments(x: Value, starts: Value, how: Folding, axis: isize) -> Array {
        indexed(x.fold_segments(&starts, how.0, axis))
    }

    fn partition(x: Value, ranks: Vec<isize>, axis: isize) -> Array {
        Array::new(x.partition(&ranks, axis))
    }

    fn argpartition(x: Value, ranks: Vec<isize>, axis: isize) -> Array {
        Array::new(x.argpartition(&ranks, axis))
    }

    fn argsort_from(x: Value, order: Value, axis: isize) -> Array {
        indexed(x.argsort_from(&order, axis))
    }

    fn sort(x: Value, axis: isize, descending: bool) -> Array {
        Array::new(if descending { x.sort_descending(axis) } else { x.sort(axis) })
    }

    fn argsort(x: Value, axis: isize, descending: bool) -> Array {
        Array::new(if descending { x.argsort_descending(axis) } else { x.argsort(axis) })
    }

    fn top_k(x: Value, k: usize, axis: isize) -> Vec<Array> {
        several(<[_; 2]>::from(x.top_k(k, axis)))
    }

    fn searchsorted(sorted: Value, values: Value, is_right: bool) -> Array {
        Array::result(sorted.searchsorted(&values, if is_right { Side::Right } else { Side::Left }))
    }

    fn isin(x: Value, candidates: Value) -> Array {
        Array::new(x.isin(&candidates))
    }

    fn unique_counts(x: Value) -> Vec<Array> {
        several(<[_; 2]>::from(x.unique_counts()))
    }

    fn unique_all(x: Value) -> Vec<Array> {
        let found = x.unique_all();
        several([found.values, found.indices, found.inverse_indices, found.counts])
    }

    fn nonzero(x: Value) -> Vec<Array> {
        several(x.nonzero().or_raise()?)
    }

    fn bincount(x: Value, weights: Option<Value>, least_len: usize) -> Array {
        Array::new(weights.map_or_else(|| x.bincount(least_len), |weights| x.bincount_weighted(&weights, least_len)))
    }

    fn histogram(x: Value, bins: usize, low: f64, high: f64) -> Vec<Array> {
        several(<[_; 2]>::from(x.histogram(bins, low..=high)))
    }

    fn histogram_between(x: Value, edges: Value) -> Array {
        Array::new(x.histogram_between(&edges))
    }

    fn histogram_grid(axes: Vec<[Value; 2]>, weights: Option<Value>) -> Array {
        let axes: Vec<_> = axes.iter().map(|[coordinates, edges]| [&coordinates.0, &edges.0]).collect();
        Array::new(AnyArray::histogram_grid(&axes, weights.as_deref()))
    }

    fn take(x: Value, indices: Bound<'_, Array>, axis: isize) -> Array {
        let first = if axis < 0 { x.ndim().or_raise()?.wrapping_add_signed(axis) } else { axis as usize };
        match picking::if_in_range(&x, first, std::slice::from_ref(&indices))? {
            Some(picked) => Array::result(picked),
            None => indexed(x.take(&indices.get().value(indices.py())?, axis)),
        }
    }

    fn take_along_axis(x: Value, indices: Value, axis: isize) -> Array {
        indexed(x.take_along_axis(&indices, axis))
    }

    fn take_at(x: Value, indices: Vec<Value>) -> Array {
        indexed(x.take_at(&each(&indices)))
    }

    fn take_where(x: Value, mask: Value) -> Array {
        Array::new(x.take_where(&mask))
    }

    /// Sends values to row-major places in the array's cell, where they overwrite it unless a ufunc is named.
    fn scatter(x: &Bound<'_, Array>, places: Value, values: &Bound<'_, PyAny>, how: &Bound<'_, PyAny>) -> () {
        let own = x.get();
        let how = match how.extract::<Option<String>>()?.as_deref() {
            None => Scatter::Overwrite,
            Some("add") => Scatter::Add,
            Some("minimum") => Scatter::Min,
            Some("maximum") => Scatter::Max,
            Some("add_unordered") => Scatter::AddUnordered,
            Some(_) => Scatter::Fold(how.extract::<Folding>()?.0),
        };
        let values = argument(values, own.dtype(x.py()), &own.device)?;
        own.change(x.py(), |whole| embedding::scatter(whole, &places, values, how))
    }

    fn concat(parts: Vec<Value>, axis: isize) -> Array {
        Array::new(AnyArray::concat(each(&parts), axis))
    }

    fn stack(parts: Vec<Value>, axis: isize) -> Array {
        Array::new(AnyArray::stack(each(&parts), axis))
    }

    fn pad(x: Value, widths: Vec<(usize, usize)>, value: &Bound<'_, PyAny>) -> Array {
        Array::new(x.pad(widths, argument(value, x.dtype().or_raise()?, &x.device().or_raise()?)?))
    }

    fn pad_with(x: Value, widths: Vec<(usize, usize)>, how: &str) -> Array {
        Array::new(x.pad_with(widths, crate::library::padding(how)?))
    }

    fn repeat(x: Value, count: usize, axis: isize) -> Array {
        Array::new(x.repeat(count, axis))
    }

    fn repeat_each(x: Value, counts: Value, axis: isize) -> Array {
        Array::new(x.repeat_each(&counts, axis))
    }

    fn tile(x: Value, counts: Vec<isize>) -> Array {
        Array::new(x.tile(counts))
    }

    fn roll(x: Value, shift: isize, axis: isize) -> Array {
        Array::new(x.roll(shift, axis))
    }

    fn triangle(x: Value, offset: Diagonal, is_upper: bool) -> Array {
        Array::new(if is_upper { x.triu(offset.0) } else { x.tril(offset.0) })
    }

    fn matmul(x: Value, y: Value) -> Array {
        Array::result(x.matmul(&y))
    }

    fn vecdot(x: Value, y: Value, axis: isize) -> Array {
        Array::result(x.vecdot(&y, axis))
    }

    fn tensordot(x: Value, y: Value, axes: Vec<isize>, other_axes: Vec<isize>) -> Array {
        Array::new(x.tensordot(&y, axes, other_axes))
    }
}
