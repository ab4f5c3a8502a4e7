//! `frit._frit`, the native part of the Python package: the array object, and whatever must be quick to call.
//!
//! NumPy's signatures and protocols are in `python/frit`, which also gives the array type the rest of its methods.

mod array;
mod device;
mod dlpack;
mod elementwise;
mod error;
mod functions;
mod indexing;
mod interpreter;
mod operand;
mod operators;
mod promotion;
mod random;

use pyo3::prelude::*;

#[pymodule]
fn _frit(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<array::Array>()?;
    module.add_class::<elementwise::Operation>()?;
    module.add_class::<random::Random>()?;
    device::register(module)?;
    dlpack::register(module)?;
    functions::register(module)?;
    interpreter::register(module)
}
