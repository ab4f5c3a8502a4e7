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

mod backlog;
mod budget;
mod check;
mod deferred;
mod evaluate;
mod exclusive;
mod guard;
mod keep;
mod loans;
mod node;
mod recipe;
mod record;
mod shared;
mod small;
mod trace;
mod unfinished;
mod walk;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use frit_fusion::{Compiler, Layout};
use frit_runtime::Buffer;
use qcell::{QCellOwner, QCellOwnerID};

pub(crate) use check::{Check, also_made_from};
pub(crate) use deferred::DeferredError;
pub(crate) use exclusive::make_exclusive;
pub(crate) use guard::EvaluatorGuard;
pub(crate) use node::{Node, Op, Operands, Source};
pub use recipe::Recipe;
pub(crate) use shared::{detach, share, write_through};
pub(crate) use small::free_spares;
pub(crate) use trace::{Closure, Traced};

use crate::execute::Compiled;
use node::State;
use record::Recording;

/// A device, and the graph of the arrays on it.
pub(crate) struct Queue {
    pub device: &'static frit_runtime::Device,
    /// Whether the device is this CPU, so that its work is done when a launch returns.
    pub is_host: bool,
    owner: QCellOwnerID,
    /// The nodes made so far. Racing threads may lose counts, which only loosens an estimate.
    clock: AtomicU64,
    budget: budget::Budget,
    pub ended_loans: loans::EndedLoans,
    pub tables: crate::fourier::Tables,
    evaluator: Mutex<Evaluator>,
}

/// The right to see and change the states of a queue's nodes.
pub(crate) struct Evaluator {
    device: &'static frit_runtime::Device,
    states: walk::States,
    recording: Recording,
    compiler: Compiler<Compiled>,
    status_blocks: deferred::StatusBlocks,
}

/// Locks a mutex whose contents stay consistent even if a holder panics.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

static QUEUES: Mutex<Vec<&'static Queue>> = Mutex::new(Vec::new());

/// Waits for all evaluations to end, and lets none begin while the answer lives.
pub(crate) fn stand_still() -> impl Sized {
    // Whoever waits for the list doesn't let an interpreter run, so it mustn't be held while we wait for an evaluation.
    let queues = lock(&QUEUES).clone();
    (queues.iter().map(|queue| queue.evaluator()).collect::<Vec<_>>(), lock(&QUEUES))
}

/// Waits for the work that every open device has been given. Nobody is left to hear of a failure.
pub(crate) fn drain_devices() {
    let queues = lock(&QUEUES).clone();
    queues.iter().for_each(|queue| drop(queue.device.synchronize()));
}

impl Queue {
    /// The queue of a device. Like the device it lives for ever, so nodes need not count references to it.
    pub fn of(device: &'static frit_runtime::Device) -> &'static Self {
        let mut queues = lock(&QUEUES);
        queues.iter().copied().find(|queue| std::ptr::eq(queue.device, device)).unwrap_or_else(|| {
            frit_runtime::set_lines(crate::lines::of_event);
            let owner = QCellOwner::new();
            let id = owner.id();
            let evaluator = Evaluator {
                device,
                states: walk::States::new(owner),
                recording: Recording::default(),
                compiler: Compiler::new(device.capabilities().clone()),
                status_blocks: Default::default(),
            };
            let is_host = device.capabilities().is_synchronous;
            let queue = &*Box::leak(Box::new(Self {
                device,
                is_host,
                owner: id,
                clock: 0.into(),
                budget: Default::default(),
                ended_loans: Default::default(),
                tables: Default::default(),
                evaluator: evaluator.into(),
            }));
            queues.push(queue);
            queue
        })
    }
}

impl Evaluator {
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
                State::Pending(Op::Fill | Op::Iota, _) | State::Ready(_) => return false,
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
                State::Pending(..) => return None,
                State::Ready(buffer) => {
                    let whole = Layout::contiguous(&base.shape);
                    let layout = views.iter().rev().try_fold(whole, |layout, (view, op)| op.fold(&layout, view))?;
                    return (!by_rows || layout.is_contiguous()).then(|| (buffer.clone(), layout));
                }
            }
        }
    }
}
