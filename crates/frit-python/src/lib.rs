//! `frit._frit`, the native part of the Python package: the array object, and whatever must be quick to call.
//!
//! NumPy's signatures and protocols are in `python/frit`, which also gives the array type the rest of its methods.

mod array;
mod attached;
mod attributes;
mod beside;
mod cell;
mod device;
mod dlpack;
mod elementwise;
mod error;
mod functions;
mod indexing;
mod interpreter;
mod jit;
mod library;
mod lines;
mod once;
mod operand;
mod operators;
mod order;
mod output;
mod picking;
mod promotion;
mod random;
mod slots;
mod small;
mod view;

use pyo3::prelude::*;

/// It relies on the interpreter's lock, so a free-threaded Python turns that on.
#[pymodule(gil_used = true)]
fn _frit(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("MATH_FUNCTIONS", elementwise::math_functions())?;
    module.add("LEAST_STACKED", frit::embedding::library::LEAST_STACKED)?;
    module.add_class::<array::Array>()?;
    slots::check(module.py());
    module.add_class::<random::Random>()?;
    beside::register(module)?;
    device::register(module)?;
    dlpack::register(module)?;
    functions::register(module)?;
    jit::register(module)?;
    library::register(module)?;
    module.add_class::<library::Pattern>()?;
    small::register(module)?;
    interpreter::register(module)?;
    cell::register(module)
}
