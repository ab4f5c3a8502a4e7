//! The native part of `frit.jit`, `frit.func`, `frit.kernel` and `frit.Program`. The compiler is in `python/frit/_jit`.
//!
//! | module | its job |
//! |---|---|
//! | `tree`, `intrinsics` | the compiler's output as a definition of `frit-lang` |
//! | `formula` | what the compiler asks about frit's element-wise functions |
//! | `code` | a compiled piece of a jitted function, and the requests that it may make |
//! | `signature`, `dispatch` | from a call's arguments to the code for their types |
//! | `run`, `ticks` | running code, and serving its requests |
//! | `heap`, `objects` | the memory of a run, and its values as Python's objects |
//! | `kernels` | funcs, kernels and programs, which run as Rust's do |

mod code;
mod dispatch;
mod formula;
mod heap;
mod intrinsics;
mod kernels;
mod objects;
mod run;
mod signature;
mod ticks;
mod tree;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<code::Code>()?;
    module.add_class::<dispatch::Dispatcher>()?;
    formula::register(module)?;
    kernels::register(module)?;
    ticks::register(module.py())
}

fn or_raise<T>(outcome: Result<T, frit_runtime::Error>) -> PyResult<T> {
    crate::error::OrRaise::or_raise(outcome.map_err(frit::embedding::compiled::of_runtime))
}
