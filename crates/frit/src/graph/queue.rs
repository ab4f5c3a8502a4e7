//! A queue of a device, with the graph of the arrays on it.
//!
//! The structure lives for ever, so nodes need not count references to it. Any queue but a device's first is closed once it has
//! neither a handle nor a node, and its structure then serves the next that is opened.

use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, OnceLock};

use frit_runtime::Device;
use qcell::{QCellOwner, QCellOwnerID};

use super::offload::Offload;
use super::{Evaluator, budget, loans, lock};
use crate::placement::Background;
use crate::{Error, Result};

pub(crate) struct Queue {
    /// For an automatic device, it is the host's.
    pub device: &'static Device,
    /// Whether that is this CPU, so that its work is done when a launch returns.
    pub is_host: bool,
    /// The device's first queue, unless it is this one.
    first: Option<&'static Queue>,
    pub automatic: Option<&'static Background>,
    pub(super) used_gpu: OnceLock<&'static Device>,
    pub(super) owner: QCellOwnerID,
    /// The nodes made so far. Racing threads may lose counts, which only loosens an estimate.
    pub(super) clock: AtomicU64,
    pub(super) budget: budget::Budget,
    pub ended_loans: loans::EndedLoans,
    pub tables: crate::fourier::Tables,
    pub(super) evaluator: Mutex<Evaluator>,
}

/// All structures, each with whether its queue is open.
static QUEUES: Mutex<Vec<(&'static Queue, bool)>> = Mutex::new(Vec::new());

fn all_queues() -> Vec<&'static Queue> {
    lock(&QUEUES).iter().map(|&(queue, _)| queue).collect()
}

/// Waits for all evaluations to end, and lets none begin while the answer lives.
pub(crate) fn stand_still() -> impl Sized {
    let still = |queue: &'static Queue| {
        let evaluator = queue.evaluator();
        evaluator.evacuate(queue.device);
        evaluator
    };
    // Whoever waits for the list doesn't let an interpreter run, so it mustn't be held while we wait for an evaluation.
    (all_queues().into_iter().map(still).collect::<Vec<_>>(), lock(&QUEUES))
}

/// Waits for the work that every open device has been given. Nobody is left to hear of a failure.
pub(crate) fn drain_devices() {
    for queue in all_queues().into_iter().filter(|queue| !queue.device.is_applications()) {
        queue.automatic.inspect(|background| background.finish());
        queue.gpu_in_use().into_iter().chain([queue.device]).for_each(|device| drop(device.synchronize()));
    }
}

impl Queue {
    fn new(
        device: &'static Device,
        first: Option<&'static Self>,
        automatic: Option<&'static Background>,
    ) -> &'static Self {
        frit_runtime::set_lines(crate::lines::of_event);
        let owner = QCellOwner::new();
        Box::leak(Box::new(Self {
            device,
            is_host: device.capabilities().is_synchronous,
            first,
            automatic,
            used_gpu: OnceLock::new(),
            owner: owner.id(),
            clock: 0.into(),
            budget: Default::default(),
            ended_loans: Default::default(),
            tables: Default::default(),
            evaluator: Evaluator::new(device, owner, automatic).into(),
        }))
    }

    /// The first queue of a device, or of the automatic device with this name that has it for its host.
    pub fn of(device: &'static Device, automatic: Option<&str>) -> &'static Self {
        let mut queues = lock(&QUEUES);
        let is_it =
            |queue: &&Self| std::ptr::eq(queue.device, device) && queue.automatic.map(|own| &*own.name) == automatic;
        queues.iter().map(|&(queue, _)| queue).find(is_it).unwrap_or_else(|| {
            let background = automatic.map(|name| &*Box::leak(Box::new(Background::new(name.into()))));
            let queue = Self::new(device, None, background);
            queues.push((queue, true));
            queue
        })
    }

    #[inline(always)]
    pub fn is_first(&self) -> bool {
        self.first.is_none()
    }

    #[inline]
    pub fn first(&'static self) -> &'static Self {
        self.first.unwrap_or(self)
    }

    pub fn name(&self) -> &str {
        self.automatic.map_or(self.device.name(), |background| &background.name)
    }

    /// Another queue of the same device, which is [held](Self::hold) once. On a stream of the application's, it is the one that
    /// is open there already, if any is.
    ///
    /// # Safety
    ///
    /// As for [`crate::Device::on_cuda_stream`].
    pub unsafe fn open(&'static self, stream: Option<usize>) -> Result<&'static Self> {
        let first = self.first();
        let mut queues = lock(&QUEUES);
        let is_sibling = |queue: &'static Self| std::ptr::eq(queue.first(), first);
        let has_stream = |queue: &Self| stream.is_some() && queue.device.cuda_stream() == stream;
        if let Some(&(queue, _)) =
            queues.iter().find(|&&(queue, is_open)| is_open && is_sibling(queue) && has_stream(queue))
        {
            queue.hold();
            return Ok(queue);
        }
        // SAFETY: the caller's promise.
        let device =
            stream.map_or_else(|| first.device.new_queue(), |stream| unsafe { first.device.on_cuda_stream(stream) });
        let device = device.map_err(Error::of_device)?;
        let known = queues.iter().position(|&(queue, _)| is_sibling(queue) && std::ptr::eq(queue.device, device));
        let place = known.unwrap_or_else(|| {
            queues.push((Self::new(device, Some(first), first.automatic), false));
            queues.len() - 1
        });
        queues[place].1 = true;
        let queue = queues[place].0;
        queue.hold();
        drop(queues);
        if let Some(background) = queue.automatic {
            queue.evaluator().offload = Some(Box::new(Offload::new(background)));
        }
        Ok(queue)
    }

    /// Keeps the queue open, as a node does.
    #[inline(always)]
    pub fn hold(&self) {
        if !self.is_first() {
            self.budget.count_node();
        }
    }

    #[inline(always)]
    pub fn release(&'static self) {
        if !self.is_first() {
            self.forget_node();
        }
    }

    #[inline(always)]
    pub(super) fn forget_node(&'static self) {
        if self.budget.forget_node() == 0 && !self.is_first() {
            self.close();
        }
    }

    #[cold]
    fn close(&'static self) {
        let mut queues = lock(&QUEUES);
        let (_, is_open) =
            queues.iter_mut().find(|(queue, _)| std::ptr::eq(*queue, self)).expect("every queue is listed");
        // Another thread may have opened the same stream again.
        if self.budget.nodes() == 0 && std::mem::take(is_open) {
            drop(queues);
            self.device.close();
        }
    }
}
