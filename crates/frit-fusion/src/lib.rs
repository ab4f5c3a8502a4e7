//! frit's compiler from computations to executables. This crate is internal to frit and has no stable interface.
//!
//! The folders stand here in the pipeline's order, and each imports only from those above it.
//!
//! | folder | its job |
//! |---|---|
//! | `size` | symbolic extents, their guards, and the cache that tests those |
//! | `operation` | the table of operations |
//! | `computation` | the input: its type, verifier, text form and interpreter |
//! | `graph` | one stage of a computation, with equal nodes shared and reductions styled |
//! | `cut` | pushes index maps back through the views, and cuts the graph into clusters |
//! | `describe` | splits a cluster into a kernel's spec and a launch's arguments |
//! | `schedule` | builds a cluster's loop nest |
//! | `lower` | from a spec to IR, for a kernel that isn't in the cache |
//! | `routine` | scans, sorts, products, transforms and factorisations |
//! | `plan` | the launches of one stage, and the dependences of their accesses |
//! | `compile` | the passes over a whole computation, and the executable |

#![forbid(unsafe_code)]

mod compile;
mod computation;
mod cut;
mod describe;
mod graph;
mod lower;
mod operation;
mod plan;
mod routine;
mod schedule;
mod size;

pub use compile::{Blocks, Compiler, Executable, Step, Wavefront};
pub use computation::{
    Access, BadIndex, CheckId, Computation, Dims, Elements, Layout, Parameter, ParseError, ScalarId, Tape, Turns,
    ValueId, VerifyError, Window, WindowAxis,
};
pub use describe::spec::Argument;
pub use graph::BufferId;
pub use graph::routine::Library;
pub use operation::{Callee, Effort, ElementOp, MOST_ORDERED, ReduceOp, Routine, ScalarFunction, ScatterOp};
pub use plan::{Code, CodeId, Launch, Place};
pub use routine::{fourier_roots, scatter_copies, sums_in_place};
pub use size::{Binding, Size};
