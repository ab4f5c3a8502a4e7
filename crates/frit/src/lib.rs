//! Array expressions, fused into a few kernels and compiled at run time for the CPU, CUDA and OpenCL.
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
mod capture;
mod device;
mod display;
mod element;
#[doc(hidden)]
pub mod embedding;
mod error;
mod evaluate;
mod event;
mod execute;
mod explain;
mod filter;
mod fourier;
mod graph;
mod interop;
pub mod kernel;
mod kind;
pub mod linalg;
mod lines;
#[cfg(feature = "ndarray")]
mod ndarrays;
mod npy;
mod operand;
mod operators;
mod placement;
mod program;
mod random;
mod shape;
mod slice;
pub mod sparse;

pub use any::{AnyArray, Binary, Padding, Scatter, Side, Unique};
pub use array::Array;
pub use axes::{Axes, Keep, keep};
pub use capture::{Captured, Outcome, State, capture};
pub use device::{Device, set_profile, set_threads, threads};
pub use element::{Bits, Element, Float, Inexact, Integer, Number, Numeric, Ordered};
pub use error::{Error, Result};
pub use evaluate::{Arrays, eval};
pub use event::Event;
pub use explain::{Explanation, explain};
pub use filter::{Border, Mode, ndimage};
pub use fourier::{Fft, Norm};
pub use frit_ir::{Capabilities, DType, DeviceKind};
/// Lets a struct be a kernel's argument or constant, or a func's result. Its fields are named, and are numbers, `bool`, other such
/// structs, or tuples and arrays of those. As an argument each number is a scalar, so no value recompiles.
///
/// ```
/// # use frit::prelude::*;
/// #[derive(Clone, Copy, frit::Struct)]
/// struct Line {
///     slope: f32,
///     offset: f32,
/// }
///
/// #[frit::kernel]
/// fn apply(line: Line, x: &mut [f32]) {
///     let i = global_id(0);
///     if i < x.len() {
///         x[i] = line.slope * x[i] + line.offset;
///     }
/// }
///
/// let mut x = Array::from_slice(&[1.0f32, 2.0], 2, &Device::preferred()?);
/// apply::launch(Grid::items(2), Line { slope: 2.0, offset: 1.0 }, &mut x)?;
/// assert_eq!(x.to_vec()?, [3.0, 5.0]);
/// # Ok::<(), frit::Error>(())
/// ```
pub use frit_macros::Struct;
/// Makes a function callable from kernels and other funcs. It stays a plain Rust function too.
///
/// One that takes and returns scalars also gets `name::map(arrays...)`, which applies it to each element, broadcast,
/// and fuses like any operator. A tuple or an array that it returns becomes one of arrays.
///
/// ```
/// # use frit::prelude::*;
/// #[frit::func]
/// fn collatz_steps(mut n: u64) -> u32 {
///     let mut steps = 0;
///     while n != 1 {
///         n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
///         steps += 1;
///     }
///     steps
/// }
///
/// let starts = Array::<u64>::arange(1, 1000, 1, &Device::preferred()?);
/// assert_eq!(collatz_steps::map(&starts).max(..).item()?, collatz_steps(871));
/// # Ok::<(), frit::Error>(())
/// ```
pub use frit_macros::func;
/// Makes a function a work-group kernel, in the language of [`mod@kernel`].
///
/// The options `local_size = 256` (or `[16, 16]`) and `simd_width = 32` are requirements, and may use const generics.
/// In place of the function there is then a type of its name, with these functions and the same generics:
///
/// | function | what it does |
/// |---|---|
/// | `launch(grid, arguments...)`, `launch_unchecked`, `check` | as [`Function::launch`] and its kin, with types that rustc checks |
/// | `def()` | gives the kernel, for [`ProgramBuilder::add`] |
///
/// ```
/// # use frit::prelude::*;
/// #[frit::kernel(local_size = 256)]
/// fn saxpy<T: Float>(a: T, x: &[T], y: &mut [T]) {
///     let i = global_id(0);
///     if i < y.len() {
///         y[i] = a * x[i] + y[i];
///     }
/// }
///
/// let x = Array::from_slice(&[1.0f32, 2.0, 3.0], [3], &Device::preferred()?);
/// let mut y = &x + 1.0;
/// saxpy::launch(Grid::items(3), 2.0f32, &x, &mut y)?;
/// assert_eq!(y.to_vec()?, [4.0, 7.0, 10.0]);
/// # Ok::<(), frit::Error>(())
/// ```
pub use frit_macros::kernel;
pub use frit_runtime::Stats;
pub use half::{bf16, f16};
pub use interop::Loan;
#[doc(hidden)]
pub use kernel::expansion as __private;
pub use kind::ArrayKind;
pub use npy::{load_npz, save_npz};
pub use num_complex::Complex;
pub use operand::Operand;
pub use program::{Devices, Function, Grid, Limits, Program, ProgramBuilder, SliceMut, Source};
pub use random::Random;
pub use shape::{Index, Shape};
pub use slice::{NewAxis, Slice};

/// What most programs need: `use frit::prelude::*;`
pub mod prelude {
    pub use crate::kernel::{Atomic, Fold, Scalar, View, barrier, fast, local, sub_group, work_group};
    pub use crate::kernel::{global_id, global_size, group_count, group_id, local_id, local_size};
    pub use crate::{AnyArray, Array, DType, Device, Element, Float, Grid, Integer, NewAxis, Number, Program, keep, s};
    pub use crate::{Binary, Inexact, Numeric, Ordered, Scatter, Side};
}

/// The README's and the manual's code, as tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[doc = include_str!("../../../docs/arrays.md")]
    struct Arrays;
    #[doc = include_str!("../../../docs/algorithms.md")]
    struct Algorithms;
    #[doc = include_str!("../../../docs/library.md")]
    struct Library;
    #[doc = include_str!("../../../docs/devices.md")]
    struct Devices;
    #[doc = include_str!("../../../docs/queues.md")]
    struct Queues;
    #[doc = include_str!("../../../docs/kernels.md")]
    struct Kernels;
    #[doc = include_str!("../../../docs/foreign-kernels.md")]
    struct ForeignKernels;
    #[doc = include_str!("../../../docs/interop.md")]
    struct Interop;
    #[doc = include_str!("../../../docs/migrating.md")]
    struct Migrating;
}
