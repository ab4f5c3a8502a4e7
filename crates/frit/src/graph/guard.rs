//! The lock on a device's evaluator, and the evaluations that the rest of the crate asks for.
//!
//! A signal's handler may use arrays, so it can't run under the lock. An evaluation that is interrupted therefore
//! unwinds to here, the lock is let go for the handler, and unless that gives the work up, it is asked for again.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, MutexGuard};

use frit_fusion::Layout;
use frit_runtime::{Buffer, Device, Interruption};

use super::node::{Node, State};
use super::{DeferredError, Evaluator, Queue, lock};
use crate::embedding::{allow_threads, goes_on_after_signal, interruption};
use crate::{Error, Result};

pub(crate) struct EvaluatorGuard<'a> {
    queue: &'a Queue,
    /// `None` only inside [`unlocked`](Self::unlocked).
    guard: Option<MutexGuard<'a, Evaluator>>,
}

fn wait_interruptibly(device: &Device) -> Result<()> {
    let Some(is_signalled) = interruption() else { return Ok(()) };
    loop {
        match allow_threads(true, || Interruption::new(is_signalled).wait_for(device)) {
            Err(frit_runtime::Error::Interrupted) if goes_on_after_signal() => {}
            outcome => return outcome.map_err(Error::of_device),
        }
    }
}

impl Queue {
    #[inline]
    pub fn evaluator(&self) -> EvaluatorGuard<'_> {
        self.ended_loans.reclaim(self.device);
        EvaluatorGuard { queue: self, guard: Some(self.lock_evaluator()) }
    }

    fn lock_evaluator(&self) -> MutexGuard<'_, Evaluator> {
        // The error of a poisoned lock holds it, and must be dropped before the next try.
        let at_once = self.evaluator.try_lock().ok();
        at_once.unwrap_or_else(|| allow_threads(true, || lock(&self.evaluator)))
    }

    /// Comes before a call that blocks in a GPU's driver. Under an interpreter it does the waiting, where a signal can
    /// end it.
    #[inline]
    pub fn wait_interruptibly(&self) -> Result<()> {
        if self.is_host { Ok(()) } else { wait_interruptibly(self.device) }
    }

    /// The GPU that this queue's work may be on.
    fn waited_device(&self) -> Option<&'static Device> {
        if self.is_host { self.gpu_in_use() } else { Some(self.device) }
    }

    /// Waits for all work.
    pub fn synchronize(&self) -> Result<()> {
        let Some(device) = self.waited_device() else { return Ok(()) };
        wait_interruptibly(device)?;
        allow_threads(true, || device.synchronize()).map_err(Error::of_device)
    }

    /// Waits for some launches, if it must, and gives the first bad index among them.
    pub(super) fn verdict(&self, deferred: &DeferredError) -> Result<()> {
        let device = self.waited_device().filter(|_| !deferred.is_read());
        device.map_or(Ok(()), wait_interruptibly)?;
        allow_threads(device.is_some(), || deferred.verdict())
    }
}

impl EvaluatorGuard<'_> {
    fn unlocked<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.guard = None;
        let result = work();
        self.guard = Some(self.queue.lock_evaluator());
        result
    }

    /// Runs `work` until it ends or is given up. Between two runs, other threads may evaluate any node.
    #[inline]
    pub(super) fn resuming<T>(&mut self, work: impl Fn(&mut Evaluator) -> Result<T>) -> Result<T> {
        loop {
            match work(self) {
                Err(Error::Interrupted) if self.unlocked(goes_on_after_signal) => {}
                outcome => return outcome,
            }
        }
    }

    /// Makes these nodes ready. If that fails, every node still has its value.
    pub fn evaluate(&mut self, roots: &[&Arc<Node>]) -> Result<()> {
        self.resuming(|evaluator| evaluator.make_ready(roots))
    }

    /// The same, but they may stay on an automatic device's GPU, or on their way from one.
    pub fn evaluate_anywhere(&mut self, roots: &[&Arc<Node>]) -> Result<()> {
        self.resuming(|evaluator| evaluator.compute(roots))
    }

    /// A buffer that holds a node's elements, `by_rows` with no gaps or in any layout.
    pub fn placed(&mut self, node: &Arc<Node>, by_rows: bool) -> Result<(Arc<Buffer>, Layout)> {
        if let Some(placed) = self.already_placed(node, by_rows) {
            return Ok(placed);
        }
        self.evaluate(&[node])?;
        Ok(self.already_placed(node, by_rows).expect("an evaluated node is ready"))
    }

    /// For a read: a buffer that holds a node's elements in row-major order, and the first one's place there.
    pub fn storage(&mut self, node: &Arc<Node>) -> Result<(Arc<Buffer>, usize)> {
        if let (State::Ready(buffer), None, None) = (self.states.of(node), &node.deferred, node.checks.get()) {
            return Ok((buffer.clone(), 0));
        }
        let (buffer, layout) = self.placed(node, true)?;
        if let Some(deferred) = self.deferred(node)? {
            self.unlocked(|| node.queue.verdict(&deferred))?;
        }
        Ok((buffer, layout.offset))
    }
}

impl Deref for EvaluatorGuard<'_> {
    type Target = Evaluator;

    #[inline]
    fn deref(&self) -> &Evaluator {
        self.guard.as_ref().expect("the lock is held")
    }
}

impl DerefMut for EvaluatorGuard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Evaluator {
        self.guard.as_mut().expect("the lock is held")
    }
}
