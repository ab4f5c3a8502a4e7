//! Measures the errors of frit's math functions on a device. `docs/numbers.md` has the method and the results.

mod float;
mod functions;
mod measure;
mod reference;
mod runner;
mod samples;

pub use float::Float;
pub use functions::{FUNCTIONS, Function};
pub use measure::{Inputs, Worst, measure};
pub use reference::Precise;
pub use runner::{BATCH, Runner};
pub use samples::sample;
