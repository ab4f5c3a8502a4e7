//! Values of the host's queues that aren't in its memory: they are on their way from a GPU, or an automatic device has left them
//! there. To all that needs an address, such a node is as good as pending.
//!
//! A value on both sides is ready, and has the GPU's buffer as its *twin*. A write in place on the host drops that.

use std::sync::{Arc, Mutex};

use frit_runtime::{Buffer, Device, Event, Interruption};

use super::node::{Node, State};
use super::{Evaluator, lock};
use crate::embedding::{allow_threads, interruption};
use crate::placement::Side;
use crate::{Error, Result};

pub(super) struct Away {
    /// The GPU's queue.
    device: &'static Device,
    /// `None` if the value is only passing.
    pub on_gpu: Option<Arc<Buffer>>,
    /// With the event before which it must not be used.
    on_host: Mutex<Option<(Arc<Buffer>, Option<Event>)>>,
}

impl Away {
    /// Starts the copy to the host, unless it has been started.
    fn send(&self, host: &'static Device) -> Result<(), frit_runtime::Error> {
        let mut on_host = lock(&self.on_host);
        if let (None, Some(buffer)) = (&*on_host, &self.on_gpu) {
            *on_host = Some(host.copy(self.device, buffer, 0..buffer.len(), false)?);
        }
        Ok(())
    }

    /// Waits for the value to be on the host.
    fn receive(
        &self,
        host: &'static Device,
        may_stop: Option<fn() -> bool>,
    ) -> Result<Arc<Buffer>, frit_runtime::Error> {
        if let Some(is_signalled) = may_stop.filter(|_| lock(&self.on_host).is_none()) {
            Interruption::new(is_signalled).wait_for(self.device)?;
        }
        self.send(host)?;
        let mut on_host = lock(&self.on_host);
        let (buffer, arrival) = on_host.as_mut().expect("it has been sent");
        if let Some(event) = arrival {
            may_stop
                .map_or_else(|| event.wait(), |is_signalled| Interruption::new(is_signalled).wait_for_event(event))?;
            self.device.end_copy(buffer);
            *arrival = None;
        }
        Ok(buffer.clone())
    }
}

impl Node {
    /// Forgets the GPU's copy, before a write to the host's.
    #[inline]
    pub(crate) fn drop_twin(&self) {
        if self.queue.automatic.is_some() {
            let twin = lock(&self.twin).take();
            drop(twin);
        }
    }
}

impl Evaluator {
    /// The state of a value that is in a GPU's buffer, or on its way to one of the host's.
    pub(super) fn away(
        &mut self,
        device: &'static Device,
        on_gpu: Option<Arc<Buffer>>,
        on_host: Option<(Arc<Buffer>, Option<Event>)>,
    ) -> State {
        let away = Arc::new(Away { device, on_gpu, on_host: on_host.into() });
        if self.all_away.len() == self.all_away.capacity() {
            self.all_away.retain(|away| away.strong_count() > 0);
            self.all_away.reserve(self.all_away.len());
        }
        self.all_away.push(Arc::downgrade(&away));
        State::Away(away)
    }

    /// Makes a node ready, if it is away.
    pub(super) fn bring_home(&mut self, node: &Node) -> Result<()> {
        let State::Away(away) = self.states.of(node) else { return Ok(()) };
        let host = node.queue.device;
        let buffer = allow_threads(true, || away.receive(host, interruption())).map_err(Error::of_device)?;
        lock(&node.twin).clone_from(&away.on_gpu);
        node.residence.set_on_both();
        self.states.set_ready(node, buffer);
        Ok(())
    }

    /// Gives a node that is computed a buffer on this GPU, unless it has one.
    pub(super) fn send_abroad(&mut self, node: &Node, gpu: &'static Device) -> Result<()> {
        if self.states.buffer_on(Side::Gpu, node).is_some() {
            return Ok(());
        }
        self.bring_home(node)?;
        let buffer = self.ready_buffer(node).expect("it is computed");
        // A source that the copy kept would be busy for a time that depends on the clock, and count in the budget.
        let copy = || gpu.copy(node.queue.device, buffer, 0..buffer.len(), true);
        let (twin, _) = allow_threads(gpu.write_may_wait(buffer.len()), copy).map_err(Error::of_device)?;
        *lock(&node.twin) = Some(twin);
        Ok(())
    }

    /// Copies all that is away to the host, where a forked child can reach it. After a failure, the child's reads fail.
    pub(super) fn evacuate(&self, host: &'static Device) {
        self.all_away.iter().filter_map(|away| away.upgrade()).for_each(|away| drop(away.receive(host, None)));
    }
}
