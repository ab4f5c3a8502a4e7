//! A public function: frit's own implementation where that takes the arguments, and otherwise NumPy's.

use frit::{DType, embedding};
use pyo3::exceptions::{PyArithmeticError, PyAttributeError, PyLookupError, PyMemoryError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};

use super::caller::Caller;
use super::elements::to_scalar;
use super::fallback::{Fallback, each_array, map_nested};
use super::traps;
use crate::array::Array;
use crate::device::Device;
use crate::elementwise::{Row, rows};
use crate::once::{Once, intern};

/// A mistake with a larger array is reported as frit found it: NumPy would need the array evaluated to say the same.
const MOST_BYTES_FOR_A_MISTAKE: usize = 256 << 20;

#[pyclass(module = "frit._frit", frozen, subclass)]
pub struct Function {
    name: String,
    /// The element-wise operation that plain operands go straight to.
    row: Option<&'static Row>,
    ours: Option<Py<PyAny>>,
    /// What takes a call with `out=`.
    ours_into: Option<Py<PyAny>>,
    theirs: Option<Py<PyAny>>,
    /// Whether it is a method, which a library that holds the array calls without knowing of frit.
    is_method: bool,
    is_missed: bool,
    has_effects: bool,
    /// Whether it does arithmetic, which `errstate` may trap.
    computes: bool,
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

impl Function {
    /// Our result, unless we have no implementation for such a call.
    #[inline(always)]
    fn natively<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
        caller: Caller,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        if let (Some(row), None) = (self.row, options)
            && let Some(result) = row.call(arguments, caller)?
        {
            return Ok(Some(result));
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
        all_delivered(ours.bind(py).call(arguments, options)?, caller).map(Some)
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
        let (mut options, mut device) = (options.cloned(), None);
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
        fallback.call(arguments, options.as_ref())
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
        if let Some(theirs) = theirs
            && (caller == Caller::Library || (self.computes && traps::are_set(arguments.py())?))
        {
            return self.in_numpy(theirs, arguments, options, caller);
        }
        match (self.natively(arguments, options, caller), theirs) {
            (Ok(Some(result)), _) => Ok(result),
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
        row = None, is_method = false, is_missed = true, has_effects = false, computes = true,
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
    ) -> Self {
        let row = rows::ALL.iter().copied().find(|known| Some(known.name) == row);
        Self { name, row, ours, ours_into, theirs, is_method, is_missed, has_effects, computes }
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
