//! frit's kernel language. This crate is internal to frit and has no stable interface.
//!
//! `#[kernel]` and `#[func]` turn a Rust function, which rustc has checked, into a [`Definition`], and the Python
//! package makes one of a Python function. Lowering runs it
//! with IR values in place of numbers: calls are inlined, and tuples, arrays and references dissolve.
//!
//! | module | lowers |
//! |---|---|
//! | `entry` | a whole kernel, or a scalar function inside a fused one |
//! | `expression`, `control`, `loops` | the syntax |
//! | `place` | indexing, loads, stores and bounds checks |
//! | `operators`, `methods` | arithmetic, with what `ranges` knows of the operands |
//! | `work_item`, `collectives`, `print` | the built-in functions |

#![forbid(unsafe_code)]

mod collectives;
mod control;
mod entry;
mod expression;
mod held;
mod loops;
mod methods;
mod operators;
mod place;
mod print;
mod ranges;
pub mod syntax;
mod work_item;

pub use entry::{Called, Lowered, Variant};
pub use print::Prints;
pub use syntax::Definition;
