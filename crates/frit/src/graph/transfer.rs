//! Values that pass from one queue to another: in the same buffer where both have the same memory, and otherwise as a copy.

use std::sync::Arc;

use frit_runtime::{Buffer, Device};

use super::backlog::Backlog;
use super::node::{Node, Operands, Source, State};
use super::{DeferredError, Queue, detach};
use crate::embedding::allow_threads;
use crate::placement::Side;
use crate::{Error, Result};

/// A value that is computed, with the launches behind it that may have met a bad index.
struct Stored {
    device: &'static Device,
    buffer: Arc<Buffer>,
    /// In bytes.
    start: usize,
    deferred: Option<Arc<DeferredError>>,
}

impl Node {
    /// Evaluates the node, in a buffer of its own if it must be `whole`. On an automatic queue it is put on one side.
    fn stored(self: &Arc<Self>, side: Side, is_whole: bool) -> Result<Stored> {
        let queue = self.queue;
        let mut evaluator = queue.evaluator();
        let (device, buffer, first) = if side == Side::Gpu {
            let gpu = evaluator.use_gpu(queue).expect("the caller has seen it");
            evaluator.evaluate_anywhere(&[self])?;
            evaluator.resuming(|evaluator| evaluator.send_abroad(self, gpu))?;
            (gpu, evaluator.states.buffer_on(Side::Gpu, self).expect("it has been sent"), 0)
        } else {
            if is_whole {
                evaluator.evaluate(&[self])?;
            }
            let (buffer, layout) = evaluator.placed(self, true)?;
            (queue.device, buffer, layout.offset)
        };
        let deferred = evaluator.deferred(self)?;
        Ok(Stored { device, buffer, start: first * self.dtype.size(), deferred })
    }

    /// Whether two nodes are on one device, whatever their queues.
    #[inline]
    pub(crate) fn is_beside(&self, other: &Self) -> bool {
        std::ptr::eq(self.queue.first(), other.queue.first())
    }

    /// The same value on a queue.
    #[inline]
    pub(crate) fn on(self: &Arc<Self>, queue: &'static Queue) -> Result<Arc<Self>> {
        if std::ptr::eq(self.queue, queue) { Ok(self.clone()) } else { self.moved_to(queue) }
    }

    #[cold]
    fn moved_to(self: &Arc<Self>, queue: &'static Queue) -> Result<Arc<Self>> {
        let own = self.queue;
        let has_memory = |queue: &Queue, device: &Device| queue.device.is_same_device(device);
        // Asking for an automatic device's GPU starts the driver, which the other queue shows to have been done.
        let is_gpu_of = |automatic: &Queue, other: &Queue| {
            !other.is_host && automatic.gpu().is_some_and(|gpu| has_memory(other, gpu))
        };
        let side = if is_gpu_of(own, queue) { Side::Gpu } else { Side::Host };
        let goes_away = is_gpu_of(queue, own);
        let keeps_buffer = side == Side::Gpu || goes_away || has_memory(own, queue.device);
        let is_shared = self.is_shared();
        let source = if keeps_buffer && is_shared { detach(self.clone())? } else { self.clone() };
        let Stored { device, buffer, start, mut deferred } = source.stored(side, keeps_buffer)?;
        // Only another of frit's queues is sure to be there later, and has a reason not to wait.
        if (own.is_first() && queue.is_first()) || own.device.is_applications() {
            deferred.take().map_or(Ok(()), |deferred| own.verdict(&deferred))?;
        }
        let state = if self.size() == 0 {
            State::Ready(Arc::new(queue.device.allocate(0).map_err(Error::of_device)?))
        } else if goes_away {
            let mut evaluator = queue.evaluator();
            let gpu = evaluator.use_gpu(queue).expect("it has been seen");
            evaluator.away(gpu, Some(buffer), None)
        } else if keeps_buffer {
            State::Ready(buffer)
        } else {
            let bytes = self.bytes();
            if device.copy_may_wait(queue.device, &buffer, bytes, is_shared) {
                [own, queue].into_iter().try_for_each(Queue::wait_interruptibly)?;
            }
            queue.keep_to_budget(bytes);
            let copy = || queue.device.copy(device, &buffer, start..start + bytes, is_shared);
            match allow_threads(true, copy).map_err(Error::of_device)? {
                (buffer, None) => State::Ready(buffer),
                arriving => queue.evaluator().away(device, None, Some(arriving)),
            }
        };
        let node = Self::new(queue, self.dtype, self.shape.clone(), state, Backlog::none());
        if goes_away {
            node.residence.set(Side::Gpu, 0.0);
            node.backlog.mark_abroad();
        }
        Ok(node.with_deferred(deferred))
    }
}

/// Brings the operands that are on the device's other queues to this one.
#[cold]
pub(super) fn gather(queue: &'static Queue, operands: Operands) -> Result<Operands> {
    let moved = |operand: Source| operand.node().map_or(Ok(operand.clone()), |node| node.on(queue).map(Source::Node));
    operands.into_iter().map(moved).collect()
}
