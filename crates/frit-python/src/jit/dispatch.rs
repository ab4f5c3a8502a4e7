//! Calls of a jitted function: finds the code for the arguments, or has Python compile it, and runs it.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use super::code::Code;
use super::run;
use super::signature::Signature;
use crate::once::intern;

/// The base of `frit.jit`'s functions, which add the methods that are called here.
#[pyclass(module = "frit._frit", subclass, frozen)]
pub struct Dispatcher {
    /// A `Code`, or any other callable, for each signature.
    #[pyo3(get)]
    _variants: Py<PyDict>,
    /// The number of each object that a signature has named.
    #[pyo3(get)]
    _objects: Py<PyDict>,
    /// What the variants assume of globals and closures: a holder, a key, and what was found there.
    #[pyo3(get)]
    _guards: Py<PyList>,
    /// The holders and keys of those that they take as further arguments instead.
    #[pyo3(get)]
    _captured: Py<PyList>,
    /// The arguments of a call that needs no binding.
    parameters: Option<usize>,
}

/// A global or a closure's variable, or `...` if there is none. A list stands for itself.
fn look_up<'py>(place: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
    let py = place.py();
    let holder = place.get_item(0)?;
    let found = match holder.cast::<PyDict>() {
        Ok(names) => names.get_item(place.get_borrowed_item(1)?)?,
        Err(_) if holder.is_exact_instance_of::<PyList>() => Some(holder),
        Err(_) => holder.getattr(intern!(py, "cell_contents")).ok(),
    };
    Ok(found.unwrap_or_else(|| py.Ellipsis().into_bound(py)))
}

impl Dispatcher {
    fn guards_hold(&self, py: Python<'_>) -> PyResult<bool> {
        for guard in self._guards.bind(py) {
            let guard = guard.cast_exact::<PyTuple>()?;
            let found = look_up(guard)?;
            let assumed = guard.get_borrowed_item(2)?;
            if !(found.is(assumed) || guard.get_borrowed_item(0)?.is(&found) && found.eq(assumed)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Unless the arguments are `complete`, the captured ones follow them.
    fn signature<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        complete: bool,
        signature: &mut Signature<'py>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let py = arguments.py();
        let objects = self._objects.bind(py);
        arguments.iter_borrowed().try_for_each(|argument| signature.add(&argument, objects))?;
        for place in self._captured.bind(py).iter().filter(|_| !complete) {
            signature.add(&look_up(place.cast_exact()?)?, objects)?;
        }
        signature.finish();
        PyBytes::new_with(py, 4 * signature.numbers.len(), |bytes| {
            bytes.as_chunks_mut().0.iter_mut().zip(&signature.numbers).for_each(|(to, from)| *to = from.to_ne_bytes());
            Ok(())
        })
    }
}

#[pymethods]
impl Dispatcher {
    #[new]
    fn new(py: Python<'_>, parameters: Option<usize>) -> Self {
        let [_variants, _objects] = [(); 2].map(|()| PyDict::new(py).unbind());
        let [_guards, _captured] = [(); 2].map(|()| PyList::empty(py).unbind());
        Self { _variants, _objects, _guards, _captured, parameters }
    }

    #[pyo3(signature = (*arguments, **options))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        mut arguments: Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = this.py();
        let own = this.get();
        if options.is_some_and(|options| !options.is_empty()) || own.parameters != Some(arguments.len()) {
            arguments = this.call_method1(intern!(py, "_bind"), (arguments, options))?.cast_into()?;
        }
        loop {
            if !own.guards_hold(py)? {
                this.call_method0(intern!(py, "_forget"))?;
            }
            let mut signature = Signature::default();
            let key = own.signature(&arguments, false, &mut signature)?;
            let variant = own._variants.bind(py).get_item(&key)?;
            if let Some(code) = variant.as_ref().and_then(|variant| variant.cast_exact::<Code>().ok()) {
                return run::call(code, &mut signature);
            }
            drop(signature);
            match variant {
                Some(other) => return other.call1(arguments),
                None => this.call_method1(intern!(py, "_compile"), (key, &arguments))?,
            };
        }
    }

    /// The signature of some arguments, which end with the captured ones.
    fn _signature<'py>(&self, arguments: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyBytes>> {
        self.signature(arguments, true, &mut Signature::default())
    }

    /// Runs the code for such arguments, which must have been compiled.
    fn _run<'py>(&self, arguments: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        let mut signature = Signature::default();
        let key = self.signature(arguments, true, &mut signature)?;
        run::call(self._variants.bind(arguments.py()).as_any().get_item(key)?.cast_exact()?, &mut signature)
    }

    fn _guards_hold(&self, py: Python<'_>) -> PyResult<bool> {
        self.guards_hold(py)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self._variants)?;
        visit.call(&self._objects)?;
        visit.call(&self._guards)?;
        visit.call(&self._captured)
    }
}
