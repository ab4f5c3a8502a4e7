//! The lazy graph, and its evaluation.
//!
//! A node's value never changes; only its state does, from pending to ready. Making a node seldom locks. States are
//! read and written under the lock of the node's queue, so each node is computed once, and reference counts tell the
//! holder of that lock who else can still ask for a value.
//!
//! The graph only records computations, and decides when to run them. `evaluate` does so by way of `walk` (the pending
//! nodes in order), `keep` (which of them to store) and `record` (the tape). `unfinished` keeps a run that has stopped half
//! way. `backlog` bounds the length of each graph, and `budget` the memory of all. `exclusive` hands buffers to users'
//! kernels, `check` looks at arrays of indices, and `deferred` reports the bad ones. `shared` is about the one exception:
//! memory that the application can change. `trace` records graphs on placeholders, for a capture or for `small` work.
//! `transfer` takes values to other queues, `away` is about those that haven't arrived, and `offload` evaluates on an automatic device.

mod away;
mod backlog;
mod budget;
mod check;
mod deferred;
mod evaluate;
mod exclusive;
mod gpu_scatter;
mod guard;
mod keep;
mod loans;
mod node;
mod offload;
mod queue;
mod recipe;
mod record;
mod shared;
mod small;
mod trace;
mod transfer;
mod unfinished;
mod walk;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use frit_fusion::{Compiler, Layout};
use frit_runtime::Buffer;
use qcell::QCellOwner;

pub(crate) use check::{Check, also_made_from};
pub(crate) use deferred::DeferredError;
pub(crate) use exclusive::make_exclusive;
pub(crate) use guard::EvaluatorGuard;
pub(crate) use node::{Node, Op, Operands, Source};
pub(crate) use queue::{Queue, drain_devices, stand_still};
pub use recipe::Recipe;
pub(crate) use shared::{detach, share, write_through};
pub(crate) use small::free_spares;
pub(crate) use trace::{Closure, Traced};

use crate::execute::Compiled;
use crate::placement::{Background, Side};
use node::State;
use record::Recording;

/// The right to see and change the states of a queue's nodes.
pub(crate) struct Evaluator {
    target: Target,
    states: walk::States,
    recording: Recording,
    status_blocks: deferred::StatusBlocks,
    offload: Option<Box<offload::Offload>>,
    all_away: Vec<Weak<away::Away>>,
}

/// Where evaluations run.
struct Target {
    device: &'static frit_runtime::Device,
    compiler: Compiler<Compiled>,
    /// It is the GPU only for that of an automatic device.
    side: Side,
}

impl Target {
    /// What it can do, if it is the GPU of an automatic device.
    fn gpu(&self) -> Option<&'static crate::Capabilities> {
        (self.side == Side::Gpu).then(|| self.device.capabilities())
    }
}

/// Locks a mutex whose contents stay consistent even if a holder panics.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Evaluator {
    fn new(device: &'static frit_runtime::Device, owner: QCellOwner, automatic: Option<&'static Background>) -> Self {
        Self {
            target: Target { device, compiler: Compiler::new(device.capabilities().clone()), side: Side::Host },
            states: walk::States::new(owner),
            recording: Recording::default(),
            status_blocks: Default::default(),
            offload: automatic.map(|background| Box::new(offload::Offload::new(background))),
            all_away: Vec::new(),
        }
    }

    /// Whether a node is a pending computation with at most a few writes of up to so many elements on top of it, such as
    /// sources and boundary values.
    pub fn may_be_time_step<'a>(&'a self, mut node: &'a Node, most_written: usize) -> bool {
        const MOST_SMALL_WRITES: usize = 16;
        for _ in 0..MOST_SMALL_WRITES {
            match self.states.of(node) {
                State::Pending(Op::Update(_), operands)
                    if operands[1].node().is_none_or(|written| written.size() <= most_written)
                        && let Some(base) = operands[0].node() =>
                {
                    node = base;
                }
                State::Pending(Op::Fill | Op::Iota, _) | State::Ready(_) | State::Away(_) => return false,
                State::Pending(..) => return true,
            }
        }
        false
    }

    /// The place of a node that is ready, or is a view of one that is.
    pub fn already_placed(&self, node: &Node, by_rows: bool) -> Option<(Arc<Buffer>, Layout)> {
        let mut base = node;
        let mut views = Vec::new();
        loop {
            match self.states.of(base) {
                State::Pending(op @ (Op::View(_) | Op::Reshape), operands) => {
                    views.push((base, op));
                    base = operands[0].node()?;
                }
                State::Pending(..) | State::Away(_) => return None,
                State::Ready(buffer) => {
                    let whole = Layout::contiguous(&base.shape);
                    let layout = views.iter().rev().try_fold(whole, |layout, (view, op)| op.fold(&layout, view))?;
                    return (!by_rows || layout.is_contiguous()).then(|| (buffer.clone(), layout));
                }
            }
        }
    }
}
