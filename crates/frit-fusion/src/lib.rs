//! frit's planner. This crate is internal to frit and has no stable interface.
//!
//! A [`Tape`] of array operations becomes a [`Plan`] of kernel launches in these steps:
//!
//! 1. `graph` shares equal nodes, and `reduction` decides how each reduction runs;
//! 2. `cut` pushes index maps from the outputs back through the views, and cuts the graph into clusters;
//! 3. `schedule` lays each cluster out on the device, and `describe` splits it into a spec and its arguments;
//! 4. `plan` orders the launches and shares their temporary buffers.
//!
//! What can't fuse (scans, sorts and matrix products) is a `routine`, with launches of its own between the clusters'.
//!
//! Only a kernel that isn't in the cache goes on to `lower`, from its spec to IR.

#![forbid(unsafe_code)]

mod call;
mod cluster;
mod complex;
mod cut;
mod describe;
mod graph;
mod index;
mod lower;
mod op;
mod plan;
mod reduction;
mod routine;
mod schedule;
mod spec;
mod tape;
mod window;

pub use call::{Callee, Effort, ScalarFunction};
pub use op::{ElementOp, ReduceOp, ScatterOp};
pub use plan::{Argument, Library, Place, Plan, Step, Summary, TargetRead};
pub use reduction::has_fixed_order;
pub use routine::Routine;
pub use schedule::rows::{Rows, Touch};
pub use tape::{Tape, TapeId};
pub use window::{Dims, Layout, Window, WindowAxis};
