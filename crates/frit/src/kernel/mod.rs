//! The language of [`#[kernel]`](macro@crate::kernel) and [`#[func]`](macro@crate::func): what they may call and take.
//!
//! Besides what is listed here, a kernel may use these methods, with Rust's meaning:
//!
//! | on | methods |
//! |---|---|
//! | slices, arrays | `len`, `is_empty` |
//! | numbers | `abs`, `signum`, `min`, `max`, `clamp`, `rem_euclid`, `T::from(x)` |
//! | floats | `sqrt`, `cbrt`, `hypot`, `recip`, `mul_add`, `powi`, `powf`, `exp`, `exp2`, `exp_m1`, `ln`, `ln_1p`, `log2`, `log10`, `sin`, `cos`, `sin_cos`, `tan`, `asin`, `acos`, `atan`, `atan2`, `sinh`, `cosh`, `tanh`, `asinh`, `acosh`, `atanh`, `floor`, `ceil`, `trunc`, `round`, `round_ties_even`, `fract`, `copysign`, `to_bits`, `from_bits`, `is_nan`, `is_finite`, `is_infinite`, `is_sign_negative`, `is_sign_positive` |
//! | integers | `wrapping_add`, `wrapping_sub`, `wrapping_mul`, `wrapping_neg`, `saturating_add`, `saturating_sub`, `abs_diff`, `div_ceil`, `is_multiple_of`, `pow`, `rotate_left`, `rotate_right`, `count_ones`, `leading_zeros`, `trailing_zeros` |
//!
//! A generic number type also has `T::ZERO` and `T::ONE`, and [`cast`](Scalar::cast) in place of `as`.

mod builtins;
#[doc(hidden)]
pub mod expansion;
mod halves;
pub(crate) mod map;
mod memory;
pub(crate) mod scalar;
mod shown;
pub(crate) mod structs;

pub use builtins::*;
pub use frit_lang::syntax::{Fold, Parameter, ParameterKind};
pub use map::Mapped;
pub use memory::{Atomic, AtomicElement, Local, View, local};
pub use scalar::Scalar;

pub use crate::program::arguments::{Argument, Arguments, Pass};
pub use crate::program::def::Def;
