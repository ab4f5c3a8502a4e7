//! Calling NumPy with its own arrays in place of ours, and taking its results back, without losing a write.
//!
//! Most functions only read, so the first try lends as cheaply as it can: read-only if a pending expression needs the
//! memory, and from a GPU a copy of just the view. If the function then fails or keeps such an array, it runs again
//! with arrays that can do all that NumPy's can.

use frit::embedding::{self, Argument};
use numpy::PyUntypedArray;
use pyo3::call::PyCallArgs;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyTuple, PyType};
use smallvec::SmallVec;

use super::caller::Caller;
use super::copies::{self, bytes_of, make_read_only};
use super::elements::widened;
use super::lending::{Lent, Theirs, as_numpy, lend, lend_to_read};
use super::wrapping::{lender, wrap};
use crate::array::Array;
use crate::device::{host, preferred};
use crate::error::OrRaise;
use crate::once::{Once, intern};
use crate::view::View;

/// NumPy's arrays have at most this many axes, so lists that nest more deeply hold none of its operands.
const MOST_DEPTH: usize = 64;

/// A call of one of NumPy's functions.
pub struct Fallback<'a, 'py> {
    pub function: &'a Bound<'py, PyAny>,
    /// What the trace and the warning call it.
    pub name: &'a str,
    /// Whether frit could be expected to have it, so that it is told on the host too.
    pub is_missed: bool,
    /// Whether it may write to an argument or do anything else that mustn't be done twice.
    pub has_effects: bool,
    pub caller: Caller,
    /// Where results go, if not where the arguments are.
    pub device: Option<frit::Device>,
}

type Converter<'a, 'py> = &'a mut dyn FnMut(Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>;

/// An object with each item of its tuples and lists converted, but for Python's floats and integers. Those in which nothing
/// changes aren't copied.
pub fn map_nested<'py>(
    object: Bound<'py, PyAny>,
    depth: usize,
    convert: Converter<'_, 'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = object.py();
    let is_list = object.is_exact_instance_of::<PyList>();
    if !(is_list || object.is_instance_of::<PyTuple>()) || depth > MOST_DEPTH {
        return convert(object);
    }
    let mut changed: Option<Bound<'py, PyList>> = None;
    for (place, item) in object.try_iter()?.enumerate() {
        let item = item?;
        if item.is_exact_instance_of::<PyFloat>() || item.is_exact_instance_of::<PyInt>() {
            continue;
        }
        let new = map_nested(item.clone(), depth + 1, convert)?;
        if !new.is(&item) {
            let items = match &changed {
                Some(items) => items,
                None => changed.insert(py.get_type::<PyList>().call1((&object,))?.cast_into()?),
            };
            items.set_item(place, new)?;
        }
    }
    match changed {
        None => Ok(object),
        Some(items) if is_list => Ok(items.into_any()),
        Some(items) if object.is_exact_instance_of::<PyTuple>() || !object.hasattr(intern!(py, "_make"))? => {
            Ok(items.to_tuple().into_any())
        }
        Some(items) => object.call_method1(intern!(py, "_make"), (items,)),
    }
}

/// Whether an object is no array and, as far as a fallback looks, holds none. A tuple is looked into only if `is_outermost`.
#[inline]
fn is_plain(object: &Bound<'_, PyAny>, is_outermost: bool) -> bool {
    if object.is_exact_instance_of::<PyInt>() || object.is_exact_instance_of::<PyFloat>() {
        true
    } else if object.is_instance_of::<PyTuple>() {
        let items = object.cast_exact::<PyTuple>();
        is_outermost && items.is_ok_and(|items| items.iter_borrowed().all(|item| is_plain(&item, false)))
    } else {
        !(object.is_exact_instance_of::<Array>()
            || object.is_exact_instance_of::<PyList>()
            || object.is_instance_of::<PyUntypedArray>())
    }
}

/// Calls `visit` with each of our arrays in some arguments.
pub fn each_array<'py>(
    arguments: &Bound<'py, PyTuple>,
    options: Option<&Bound<'py, PyDict>>,
    mut visit: impl FnMut(&Bound<'py, Array>),
) -> PyResult<()> {
    let mut look = |object: Bound<'py, PyAny>| {
        object.cast_exact().into_iter().for_each(&mut visit);
        Ok(object)
    };
    let mut values = arguments.iter().chain(options.into_iter().flatten().map(|(_, value)| value));
    values.try_for_each(|value| map_nested(value, 0, &mut look).map(drop))
}

/// Whether a fallback would find one of our arrays in these arguments.
#[pyfunction]
pub fn holds_arrays<'py>(arguments: &Bound<'py, PyTuple>, options: &Bound<'py, PyDict>) -> PyResult<bool> {
    let mut found = false;
    each_array(arguments, Some(options), |_| found = true).map(|()| found)
}

/// A whole cell that has been copied for NumPy, which may write to it.
struct Download<'py> {
    lent: Bound<'py, Lent>,
    copy: Theirs<'py>,
    original: Vec<u8>,
}

/// The arrays of one try.
#[derive(Default)]
struct Visit<'py> {
    is_thorough: bool,
    /// Whether to call the method `__array__` of other objects for NumPy, which refuses a result that is ours.
    unwraps: bool,
    /// Ours, and what NumPy gets for each.
    pairs: SmallVec<[(Bound<'py, Array>, Theirs<'py>); 4]>,
    /// The places in `pairs` of those that can only be read, and only during the call.
    provisional: SmallVec<[usize; 4]>,
    downloads: Vec<Download<'py>>,
    /// NumPy's own arrays among the arguments, which come back as they are.
    given: SmallVec<[Bound<'py, PyAny>; 4]>,
    device: Option<frit::Device>,
    has_results: bool,
}

impl<'py> Visit<'py> {
    fn lend(&mut self, object: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let Ok(x) = object.cast_exact::<Array>() else {
            let name = intern!(object.py(), "__array__");
            let has = |name| object.get_type().hasattr(name);
            // One that wraps results means more than its numbers, and so can't be replaced by them.
            if self.unwraps && has(name)? && !has(intern!(object.py(), "__array_wrap__"))? {
                let inner = object.call_method0(name)?;
                return if inner.is_exact_instance_of::<Array>() { self.lend(inner) } else { Ok(object) };
            }
            self.given.extend(object.is_exact_instance_of::<PyUntypedArray>().then(|| object.clone()));
            return Ok(object);
        };
        let py = x.py();
        let own = x.get();
        if own.is_scalar {
            return as_numpy(x);
        }
        let device = self.device.get_or_insert_with(|| own.device.clone());
        if embedding::is_automatic(device) {
            device.clone_from(&own.device);
        } else if !embedding::is_automatic(&own.device) && !embedding::is_same_device(device, &own.device) {
            let first = device.name();
            let second = own.device.name();
            return Err(PyValueError::new_err(format!(
                "the arrays are on {first} and {second} (move one with to_device)"
            )));
        }
        // A long list of arrays mustn't take quadratic time, and only a function's few parameters can be told apart.
        if let Some((_, theirs)) = self.pairs.iter().take(self.pairs.inline_size()).find(|(ours, _)| ours.is(x)) {
            return Ok(theirs.clone().into_any());
        }
        let cheap = match (self.is_thorough, own.can_lend(py)) {
            (true, _) => None,
            (false, true) => lend_to_read(x)?,
            (false, false) => Some(copies::to_numpy(x).inspect(make_read_only)?),
        };
        self.provisional.extend(cheap.is_some().then_some(self.pairs.len()));
        let theirs = match cheap {
            Some(theirs) => theirs,
            None if own.can_lend(py) => lend(x)?,
            None => Lent::show(&self.download(x)?, &own.view(py), widened(own.dtype(py)), own.is_writable.get(py))?,
        };
        self.pairs.push((x.clone(), theirs.clone()));
        Ok(theirs.into_any())
    }

    fn download(&mut self, x: &Bound<'py, Array>) -> PyResult<Bound<'py, Lent>> {
        let py = x.py();
        let owner = Array::owner(x);
        if let Some(known) = self.downloads.iter().find(|known| owner.is(&known.lent.get().owner)) {
            return Ok(known.lent.clone());
        }
        let value = x.get().whole_value(py);
        let copy = copies::copy_of(py, &value, &View::whole(embedding::shape_of(&value).or_raise()?))?;
        let lent = Lent::new(&owner, bytes_of(&copy).expose_provenance(), copy.clone().unbind())?;
        // SAFETY: the array was just made, and owns these bytes.
        let original = unsafe { &*bytes_of(&copy) }.to_vec();
        self.downloads.push(Download { lent: lent.clone(), copy, original });
        Ok(lent)
    }

    /// Sends back the cells that NumPy has changed. From now on their copies follow them.
    fn upload(&self) -> PyResult<()> {
        for Download { lent, copy, original } in &self.downloads {
            let py = lent.py();
            let owner = lent.get().owner.get();
            let (whole, dtype) = {
                let cell = owner.own_cell(py);
                (View::whole(embedding::shape_of(&cell.value).or_raise()?), cell.value.dtype().or_raise()?)
            };
            // SAFETY: the array owns these bytes, and NumPy is done with them.
            let bytes = unsafe { &*bytes_of(copy) };
            if bytes != original {
                let extents: Vec<isize> = whole.layout.shape.iter().map(|&extent| extent as isize).collect();
                let value = embedding::from_bytes(bytes, &extents, widened(dtype), &owner.device).or_raise()?;
                let all = Array::of_owner(lent.get().owner.bind(py), whole.clone(), dtype, true);
                all.write(py, &whole, Argument::Array(value.cast(dtype)))?;
            }
            copies::watch(owner, copy, whole)?;
        }
        Ok(())
    }

    /// Whether a provisional array has outlived the call.
    fn has_escaped(&self) -> bool {
        // SAFETY: it is a live object.
        self.provisional.iter().any(|&place| unsafe { pyo3::ffi::Py_REFCNT(self.pairs[place].1.as_ptr()) } > 1)
    }

    /// Our own array, if NumPy has given back what it got for one.
    fn ours(&self, result: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
        let mut pairs = self.pairs.iter().take(MOST_DEPTH);
        pairs.find(|(_, theirs)| theirs.is(result)).map(|(ours, _)| ours.clone().into_any())
    }

    /// A result as our array on a device. Without one it stays NumPy's.
    fn adopt(&mut self, result: Bound<'py, PyAny>, device: Option<&frit::Device>) -> PyResult<Bound<'py, PyAny>> {
        let py = result.py();
        if let Some(ours) = self.ours(&result).filter(|_| device.is_some() || !self.downloads.is_empty()) {
            return Ok(ours);
        } else if !result.is_instance_of::<PyUntypedArray>()
            || self.given.iter().take(MOST_DEPTH).any(|given| given.is(&result))
        {
            return Ok(result);
        }
        let is_plain = result.is_exact_instance_of::<PyUntypedArray>();
        let array: Theirs<'py> = result.cast_into()?;
        // A write to a view of a copy would be lost, unless it becomes a view of the cell.
        let of_copy = (!self.downloads.is_empty()).then(|| lender(&array)).flatten().map(|_| array.clone());
        let outcome = match device.filter(|_| is_plain) {
            Some(device) => wrap(array, device)?,
            None => Err(array),
        };
        of_copy.iter().for_each(make_read_only);
        let ours = match outcome {
            Ok(ours) => Bound::new(py, ours)?,
            Err(theirs) => return Ok(theirs.into_any()),
        };
        if of_copy.is_some() && Array::owner(&ours).is(&ours) {
            ours.get().is_writable.set(py, false);
            ours.get().own_cell(py).ties_mut().is_read_only = true;
        }
        self.has_results = true;
        Ok(ours.into_any())
    }
}

fn needs_unwrapping(error: &PyErr) -> bool {
    error.to_string().contains("__array__ method not producing an array")
}

impl<'py> Fallback<'_, 'py> {
    pub fn call(
        &self,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if arguments.iter_borrowed().all(|argument| is_plain(&argument, true))
            && options.is_none_or(|options| options.iter().all(|(_, value)| is_plain(&value, true)))
        {
            match self.traced(arguments, options) {
                Ok(result) if is_plain(&result, false) => return Ok(result),
                Ok(result) => return self.finish(Visit::default(), result),
                Err(error) if needs_unwrapping(&error) => return self.attend(true, arguments, options),
                Err(error) => return Err(error),
            }
        }
        self.attend(false, arguments, options)
    }

    /// The call with NumPy's arrays in place of ours. See [`Visit::unwraps`].
    fn attend(
        &self,
        unwraps: bool,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = arguments.py();
        let has_output = options.is_some_and(|options| options.contains(intern!(py, "out")).unwrap_or(true));
        let mut visit = Visit { is_thorough: self.has_effects || has_output || unwraps, unwraps, ..Visit::default() };
        let mut outcome = self.attempt(&mut visit, arguments, options);
        let unwraps = !unwraps && outcome.as_ref().is_err_and(needs_unwrapping);
        let was_too_cheap = match &outcome {
            Ok(_) => visit.has_escaped(),
            Err(error) => !visit.provisional.is_empty() && error.is_instance_of::<PyValueError>(py),
        };
        if was_too_cheap || unwraps {
            drop(outcome);
            visit = Visit { is_thorough: true, unwraps, ..Visit::default() };
            outcome = self.attempt(&mut visit, arguments, options);
        }
        visit.upload()?;
        if let Err(error) = &outcome
            && error.is_instance_of::<PyValueError>(py)
        {
            let ours = visit.pairs.iter().map(|(ours, _)| ours.as_any());
            let arrays: Vec<_> = ours.chain(&visit.given).collect();
            tell(py, "advise", (error.value(py), arrays))?;
        }
        self.finish(visit, outcome?)
    }

    /// Takes NumPy's results, and tells of the fallback where that is due.
    fn finish(&self, mut visit: Visit<'py>, result: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = result.py();
        let device = match (self.caller, self.device.as_ref().or(visit.device.as_ref())) {
            (Caller::Library, _) => None,
            (_, Some(device)) => Some(device.clone()),
            (_, None) => Some(preferred()?),
        };
        let result = map_nested(result, 0, &mut |result| visit.adopt(result, device.as_ref()))?;
        let has_arrays = visit.has_results || !visit.pairs.is_empty();
        match visit.device.filter(|device| !embedding::is_host(device)) {
            Some(gpu) if !visit.provisional.is_empty() || !visit.downloads.is_empty() => {
                tell(py, "warn_of_fallback", (self.name, gpu.name()))?;
            }
            _ if has_arrays && self.is_missed && self.caller != Caller::Library && is_asked_for(py)? => {
                tell(py, "warn_of_fallback", (self.name,))?;
            }
            _ => {}
        }
        Ok(result)
    }

    fn attempt(
        &self,
        visit: &mut Visit<'py>,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = arguments.py();
        let mut lend = |value| map_nested(value, 0, &mut |object| visit.lend(object));
        let lent = PyTuple::new(py, arguments.iter().map(&mut lend).collect::<PyResult<SmallVec<[_; 4]>>>()?)?;
        let lent_options = options.map(|options| options.copy()).transpose()?;
        for (key, value) in options.into_iter().flatten() {
            lent_options.iter().try_for_each(|lent| lent.set_item(&key, lend(value.clone())?))?;
        }
        self.traced(&lent, lent_options.as_ref())
    }

    fn traced(
        &self,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        embedding::traced_fallback(&host()?, || self.name.into(), || self.function.call(arguments, options))
            .or_raise()?
    }
}

/// Leaves one of Python's operators, by its name in the module `operator`, to NumPy.
#[cold]
pub fn operator<'py>(
    py: Python<'py>,
    name: &str,
    caller: Caller,
    operands: &[&Bound<'py, PyAny>],
    is_missed: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let function = &module(py)?.getattr(intern!(py, "operator"))?.getattr(name)?;
    let has_effects = name == "setitem" || (name.starts_with('i') && name != "invert");
    let name = &format!("operator.{name}");
    let fallback = Fallback { function, name, is_missed, has_effects, caller, device: None };
    fallback.call(&PyTuple::new(py, operands)?, None)
}

fn module(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: Once<Py<PyModule>> = Once::new();
    MODULE.module(py, "frit._fallback")
}

/// Calls one of the functions of `frit._fallback` that warn or advise.
pub fn tell<'py>(py: Python<'py>, function: &str, arguments: impl PyCallArgs<'py>) -> PyResult<()> {
    module(py)?.call_method1(function, arguments).map(drop)
}

/// Whether a filter names our warning. On the host nothing else turns it on, so that `-W error` stays NumPy's.
fn is_asked_for(py: Python<'_>) -> PyResult<bool> {
    static WARNING: Once<Py<PyType>> = Once::new();
    static FILTERS: Once<Py<PyAny>> = Once::new();
    let warning = WARNING.import(py, "frit._fallback", "FallbackWarning")?;
    let filters = FILTERS.import(py, "frit._fallback", "current_filters")?.call0()?;
    let names_it = |filter: Bound<'_, PyAny>| {
        filter
            .cast::<PyTuple>()
            .is_ok_and(|filter| filter.get_borrowed_item(2).is_ok_and(|category| category.is(warning)))
    };
    Ok(filters.cast::<PyList>().is_ok_and(|filters| filters.iter().any(names_it)))
}
