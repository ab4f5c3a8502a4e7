//! A public function: frit's own implementation where that takes the arguments, and otherwise NumPy's.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use frit::{DType, embedding};
use pyo3::exceptions::{PyArithmeticError, PyAttributeError, PyLookupError, PyMemoryError, PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use smallvec::SmallVec;

use super::caller::Caller;
use super::elements::to_scalar;
use super::fallback::{Fallback, each_array, map_nested};
use super::handing::Few;
use super::interpreting;
use super::mixing::unmixed;
use super::traps;
use crate::array::Array;
use crate::device::Device;
use crate::elementwise::{Row, rows};
use crate::once::{Once, intern};
use crate::small::kind::Kind;
use crate::{output, small};

/// A mistake with a larger array is reported as frit found it: NumPy would need the array evaluated to say the same.
const MOST_BYTES_FOR_A_MISTAKE: usize = 256 << 20;

#[pyclass(module = "frit._frit", frozen, subclass)]
pub struct Function {
    name: String,
    /// What stands for it in the signatures of small work.
    id: u64,
    kind: Kind,
    /// The element-wise operation that plain operands go straight to.
    row: Option<&'static Row>,
    ours: Option<Py<PyAny>>,
    /// What takes a call with `out=`.
    ours_into: Option<Py<PyAny>>,
    theirs: Option<Py<PyAny>>,
    /// Whether it is a method, which a library that holds the array calls without knowing of frit.
    is_method: bool,
    /// The attribute of the first argument that NumPy's method is to be called on, if not on that itself.
    receiver: Option<Py<PyString>>,
    is_missed: bool,
    has_effects: bool,
    /// Whether it does arithmetic, which `errstate` may trap.
    computes: bool,
    /// For a factorisation, the fewest small matrices that frit takes on the host. NumPy's LAPACK is as quick for the rest.
    least_stacked: Option<usize>,
    few: Option<Few>,
}

/// A result for a caller. On the host a scalar becomes NumPy's.
#[inline(always)]
pub fn delivered<'py>(py: Python<'py>, result: Array, caller: Caller) -> PyResult<Bound<'py, PyAny>> {
    if becomes_numpys(py, &result, caller) {
        to_scalar(py, result.only_element(py)?)
    } else {
        Ok(Bound::new(py, result)?.into_any())
    }
}

#[inline]
fn becomes_numpys(py: Python<'_>, x: &Array, caller: Caller) -> bool {
    x.is_scalar && caller.wants_numpys_scalars() && embedding::is_host(&x.device) && x.dtype(py) != DType::BF16
}

/// The same for whatever Python's side has returned.
pub fn all_delivered<'py>(result: Bound<'py, PyAny>, caller: Caller) -> PyResult<Bound<'py, PyAny>> {
    let py = result.py();
    map_nested(result, 0, &mut |item| match item.cast_exact::<Array>().map(Bound::get) {
        Ok(x) if becomes_numpys(py, x, caller) => to_scalar(py, x.only_element(py)?),
        _ => Ok(item),
    })
}

/// Lets NumPy decide after frit has refused some arguments: it either has the feature, or raises its own error.
#[cold]
pub fn second_opinion<'py>(
    refusal: PyErr,
    arguments: &Bound<'py, PyTuple>,
    options: Option<&Bound<'py, PyDict>>,
    ask: impl FnOnce() -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = arguments.py();
    let may_be_lacking = refusal.is_instance_of::<PyTypeError>(py) || refusal.is_instance_of::<PyAttributeError>(py);
    let is_mistake = refusal.is_instance_of::<PyValueError>(py)
        || refusal.is_instance_of::<PyLookupError>(py)
        || refusal.is_instance_of::<PyArithmeticError>(py);
    let mut largest = 0;
    each_array(arguments, options, |x| largest = largest.max(x.get().size(py) * x.get().dtype(py).size()))?;
    if !(may_be_lacking || is_mistake && largest <= MOST_BYTES_FOR_A_MISTAKE) {
        return Err(refusal);
    }
    ask().map_err(|error| if is_mistake && error.is_instance_of::<PyMemoryError>(py) { refusal } else { error })
}

/// Whether a factorisation is on the host, and isn't of so many small matrices.
fn is_for_lapack(arguments: &Bound<'_, PyTuple>, options: Option<&Bound<'_, PyDict>>, least: usize) -> PyResult<bool> {
    let py = arguments.py();
    let mut is_on_host = None;
    each_array(arguments, options, |x| {
        is_on_host = Some(is_on_host != Some(false) && embedding::is_host(&x.get().device))
    })?;
    if !is_on_host.map_or_else(|| crate::device::preferred().map(|device| embedding::is_host(&device)), Ok)? {
        return Ok(false);
    }
    let is_stack = |shape: &[usize]| {
        let is_small = |sides: &[usize; 2]| sides.iter().all(|&side| side <= embedding::library::MOST_STACKED_SIDE);
        shape
            .split_last_chunk()
            .is_some_and(|(batch, sides)| is_small(sides) && batch.iter().product::<usize>() >= least)
    };
    let Ok(first) = arguments.get_item(0) else { return Ok(true) };
    Ok(match Array::of_object(&first) {
        Some(x) => !is_stack(&x.view(py).layout.shape),
        None => !first.cast::<numpy::PyUntypedArray>().is_ok_and(|x| is_stack(numpy::PyUntypedArrayMethods::shape(x))),
    })
}

impl Function {
    /// Our result, unless we have no implementation for such a call.
    #[inline(always)]
    fn natively<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
        caller: Caller,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        if let Some(row) = self.row {
            let result = if options.is_none() { row.call(arguments, caller)? } else { None };
            if let Some(result) =
                result.map_or_else(|| output::call(row, arguments, options, caller), |x| Ok(Some(x)))?
            {
                return Ok(Some(result));
            }
        }
        self.in_python(arguments, options, caller)
    }

    /// The same from Python's side.
    #[inline(never)]
    fn in_python<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
        caller: Caller,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = arguments.py();
        let has_output = options.map_or(Ok(false), |options| options.contains(intern!(py, "out")))?;
        let Some(ours) = (if has_output { &self.ours_into } else { &self.ours }) else { return Ok(None) };
        if let Some(result) = self.kind.moved(arguments, options)? {
            return Ok(Some(result));
        }
        let is_settled = caller == Caller::User && self.kind.is_settled(arguments);
        let callee = small::Callee { id: self.id, ours: ours.bind(py), kind: self.kind, is_settled };
        let shortcut = if has_output { None } else { small::call(callee, arguments, options, caller)? };
        let result = shortcut.map_or_else(|| all_delivered(ours.bind(py).call(arguments, options)?, caller), Ok)?;
        if is_settled {
            small::settle(&result)?;
        }
        Ok(Some(result))
    }

    #[inline(never)]
    fn in_numpy<'py>(
        &self,
        theirs: &Py<PyAny>,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
        caller: Caller,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = arguments.py();
        let mut options = options.cloned();
        let mut device = None;
        if let Some(given) = &options
            && let Some(named) = given.get_item(intern!(py, "device"))?
            && (named.is_exact_instance_of::<Device>() || named.is_exact_instance_of::<PyString>())
        {
            let named =
                if named.is_exact_instance_of::<Device>() { named } else { py.get_type::<Device>().call1((named,))? };
            device = Some(named.cast::<Device>()?.get().0.clone());
            let rest = given.copy()?;
            rest.del_item(intern!(py, "device"))?;
            options = Some(rest);
        }
        let Self { name, is_missed, has_effects, .. } = self;
        let fallback = Fallback {
            function: theirs.bind(py),
            name,
            is_missed: *is_missed,
            has_effects: *has_effects,
            caller,
            device,
        };
        let Some(receiver) = self.receiver.as_ref().filter(|_| !arguments.is_empty()) else {
            return fallback.call(arguments, options.as_ref());
        };
        let mut all: SmallVec<[_; 4]> = arguments.iter().collect();
        all[0] = all[0].getattr(receiver)?;
        fallback.call(&PyTuple::new(py, all)?, options.as_ref())
    }

    #[inline]
    fn call<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
        caller: Caller,
    ) -> PyResult<Bound<'py, PyAny>> {
        let options = options.filter(|options| !options.is_empty());
        let theirs = self.theirs.as_ref().filter(|_| caller != Caller::Own || self.ours.is_none());
        let has_own = self.ours.is_some() || self.ours_into.is_some() || self.row.is_some();
        if let Some(theirs) = theirs
            && (!has_own || caller == Caller::Library || (self.computes && traps::are_set(arguments.py())?))
        {
            return self.in_numpy(theirs, arguments, options, caller);
        }
        let is_exact =
            || options.is_none() && interpreting::suits_numpy(&self.name, &arguments.iter().collect::<Vec<_>>());
        if let Some(theirs) = theirs
            && match (self.least_stacked, self.few) {
                (Some(least), _) => is_for_lapack(arguments, options, least)?,
                (_, Some(few)) if few.takes(arguments, options, self.has_effects, caller)? => true,
                _ => interpreting::is_on() && is_exact(),
            }
        {
            let Self { name, has_effects, .. } = self;
            let function = theirs.bind(arguments.py());
            let fallback =
                Fallback { function, name, is_missed: false, has_effects: *has_effects, caller, device: None };
            return fallback.call(arguments, options);
        }
        match (self.natively(arguments, options, caller), theirs) {
            (Ok(Some(result)), _) => Ok(result),
            (Err(_), _) if let Some((arguments, options)) = unmixed(arguments, options, self.has_effects)? => {
                self.call(&arguments, options.as_ref(), caller)
            }
            (Ok(None), Some(theirs)) => self.in_numpy(theirs, arguments, options, caller),
            (Ok(None), None) => Err(PyTypeError::new_err(format!("{} doesn't take these arguments", self.name))),
            (Err(refusal), Some(theirs)) => {
                second_opinion(refusal, arguments, options, || self.in_numpy(theirs, arguments, options, caller))
            }
            (Err(refusal), None) => Err(refusal),
        }
    }
}

#[pymethods]
impl Function {
    #[new]
    #[pyo3(signature = (
        name, theirs, ours = None, ours_into = None, *,
        row = None, is_method = false, is_missed = true, has_effects = false, computes = true, receiver = None,
        least_stacked = None, few = None,
    ))]
    #[expect(clippy::too_many_arguments, reason = "Python names them")]
    fn new(
        name: String,
        theirs: Option<Py<PyAny>>,
        ours: Option<Py<PyAny>>,
        ours_into: Option<Py<PyAny>>,
        row: Option<&str>,
        is_method: bool,
        is_missed: bool,
        has_effects: bool,
        computes: bool,
        receiver: Option<Py<PyString>>,
        least_stacked: Option<usize>,
        few: Option<Few>,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(small::INDEXING + 1);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let kind = Kind::of(&name);
        let row = rows::ALL.iter().copied().find(|known| Some(known.name) == row);
        Self {
            name,
            id,
            kind,
            receiver,
            row,
            ours,
            ours_into,
            theirs,
            is_method,
            is_missed,
            has_effects,
            computes,
            least_stacked,
            few,
        }
    }

    /// Whoever calls one of frit's functions by name has asked for frit's arrays, even from inside a library.
    #[pyo3(signature = (*arguments, **options))]
    fn __call__<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        match Caller::now(arguments.py())? {
            Caller::Library if !self.is_method => self.call(arguments, options, Caller::User),
            caller => self.call(arguments, options, caller),
        }
    }

    /// A call that another frame has made, by way of one of NumPy's protocols.
    fn _call_for<'py>(
        &self,
        caller: Caller,
        arguments: &Bound<'py, PyTuple>,
        options: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.call(arguments, Some(options), caller)
    }

    fn __get__<'py>(
        this: &Bound<'py, Self>,
        instance: &Bound<'py, PyAny>,
        _class: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        static METHOD: Once<Py<PyType>> = Once::new();
        if instance.is_none() || !this.get().is_method {
            return Ok(this.clone().into_any());
        }
        METHOD.import(this.py(), "types", "MethodType")?.call1((this, instance))
    }
}

#[pymethods]
impl Array {
    /// Runs one of NumPy's ufuncs as ours. Each operator with one of NumPy's scalars on its left comes this way.
    #[pyo3(signature = (theirs, method, /, *inputs, **options))]
    fn __array_ufunc__<'py>(
        &self,
        theirs: &Bound<'py, PyAny>,
        method: &Bound<'py, PyAny>,
        inputs: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        static FUNCTIONS: Once<Py<PyAny>> = Once::new();
        let py = theirs.py();
        let function = FUNCTIONS.import(py, "frit._protocols", "UFUNC_METHODS")?.get_item((theirs, method))?;
        function.cast::<Function>()?.get().call(inputs, options, Caller::now(py)?)
    }
}

/// A subclass of functions whose instances are all methods. Python calls those with the array first, and binds nothing.
#[pyfunction]
pub fn class_of_methods<'py>(base: &Bound<'py, PyType>) -> PyResult<Bound<'py, PyAny>> {
    const METHOD_DESCRIPTOR: std::ffi::c_uint = 1 << 17;
    let mut slots = [ffi::PyType_Slot { slot: 0, pfunc: std::ptr::null_mut() }];
    let name = c"frit._function.Method".as_ptr();
    let mut spec =
        ffi::PyType_Spec { name, basicsize: 0, itemsize: 0, flags: METHOD_DESCRIPTOR, slots: slots.as_mut_ptr() };
    // SAFETY: the specification adds nothing to the base but the flag, and its name lives for ever.
    unsafe { Bound::from_owned_ptr_or_err(base.py(), ffi::PyType_FromSpecWithBases(&mut spec, base.as_ptr())) }
}
