//! Array expressions, fused into a few kernels and compiled at run time for the CPU and for CUDA.
//!
//! ```
//! use frit::prelude::*;
//!
//! let device = Device::preferred()?;
//! let x = Array::from_slice(&[1.0f32, 2.0, 3.0, 4.0, 4.0, 4.0], [2, 3], &device);
//!
//! let e = (&x - x.max(keep(-1))).exp(); // nothing has run yet
//! let softmax = &e / e.sum(keep(-1));
//! assert_eq!(softmax.to_vec()?[3..], [1.0 / 3.0; 3]); // one kernel
//! # Ok::<(), frit::Error>(())
//! ```
//!
//! Building an expression never fails or panics. A mistake travels with the array, and comes out of
//! [`check`](Array::check), [`shape`](Array::shape), [`eval`] and every read, with the line that made it.

mod any;
mod array;
mod axes;
pub mod cache;
mod device;
mod display;
mod element;
mod error;
mod evaluate;
mod explain;
mod graph;
mod interop;
mod npy;
mod operand;
mod operators;
mod shape;
mod slice;

pub use any::AnyArray;
pub use array::Array;
pub use axes::{Axes, Keep, keep};
pub use device::{Device, set_threads, threads};
pub use element::{Bits, Element, Float, Integer, Number};
pub use error::{Error, Result};
pub use evaluate::{Arrays, eval};
pub use explain::{Explanation, explain};
pub use frit_ir::{Capabilities, DType, DeviceKind};
pub use frit_runtime::Stats;
pub use interop::Loan;
pub use operand::Operand;
pub use shape::{Index, Shape};
pub use slice::{NewAxis, Slice};

/// What most programs need: `use frit::prelude::*;`
pub mod prelude {
    pub use crate::{AnyArray, Array, DType, Device, Element, Float, Integer, NewAxis, Number, keep, s};
}

/// The README's and the manual's code, as tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[doc = include_str!("../../../docs/arrays.md")]
    struct Arrays;
    #[doc = include_str!("../../../docs/devices.md")]
    struct Devices;
}
