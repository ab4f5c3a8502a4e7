//! Living beside NumPy: sharing memory with it in both directions, and leaving to it what frit lacks.

pub mod caller;
pub mod copies;
pub mod elements;
pub mod fallback;
pub mod function;
pub mod handing;
pub mod identity;
pub mod interpreting;
pub mod lending;
pub mod mixing;
pub mod traps;
pub mod wrapping;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<caller::Caller>()?;
    module.add_class::<function::Function>()?;
    module.add_function(wrap_pyfunction!(caller::caller_by_name, module)?)?;
    module.add_function(wrap_pyfunction!(caller::forget_callers, module)?)?;
    module.add_function(wrap_pyfunction!(copies::to_numpy, module)?)?;
    module.add_function(wrap_pyfunction!(fallback::holds_arrays, module)?)?;
    module.add_function(wrap_pyfunction!(function::class_of_methods, module)?)?;
    module.add_function(wrap_pyfunction!(identity::finish_type, module)?)?;
    module.add_function(wrap_pyfunction!(lending::as_numpy, module)?)?;
    module.add_function(wrap_pyfunction!(wrapping::from_numpy, module)?)
}
