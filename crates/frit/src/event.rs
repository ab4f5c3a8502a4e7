//! Moments in a queue's work.

use std::fmt;
use std::time::Duration;

use frit_runtime::Interruption;

use crate::embedding::{allow_threads, goes_on_after_signal, interruption};
use crate::{Error, Result};

/// The moment after all that a queue had been given when [`Device::event`](crate::Device::event) was called.
///
/// ```
/// # use frit::prelude::*;
/// # let device = Device::preferred()?;
/// let start = device.event()?;
/// frit::eval(Array::<f32>::linspace(0.0, 1.0, 1000, &device).sin())?;
/// let end = device.event()?;
/// println!("{:?}", end.elapsed_since(&start)?);
/// assert!(end.is_done()?);
/// # Ok::<(), frit::Error>(())
/// ```
#[derive(Clone)]
pub struct Event(pub(crate) frit_runtime::Event);

impl Event {
    /// Whether the work before it is done.
    pub fn is_done(&self) -> Result<bool> {
        self.0.is_done().map_err(Error::of_device)
    }

    /// Waits for that work, and for none that came later.
    pub fn wait(&self) -> Result<()> {
        let Some(is_signalled) = interruption() else { return self.0.wait().map_err(Error::of_device) };
        loop {
            match allow_threads(true, || Interruption::new(is_signalled).wait_for_event(&self.0)) {
                Err(frit_runtime::Error::Interrupted) if goes_on_after_signal() => {}
                outcome => return outcome.map_err(Error::of_device),
            }
        }
    }

    /// Waits for both events, and gives the time between them by the device's clock, or zero if `earlier` came later. They may
    /// be of two queues of one device.
    pub fn elapsed_since(&self, earlier: &Self) -> Result<Duration> {
        let [ours, theirs] = [self, earlier].map(|event| event.0.device());
        if !ours.is_same_device(theirs) {
            return Err(Error::MixedDevices(format!(
                "the events are of {} and {}, which have two clocks",
                ours.name(),
                theirs.name()
            )));
        }
        earlier.wait()?;
        self.wait()?;
        self.0.elapsed_since(&earlier.0).map_err(Error::of_device)
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Event").field(&self.0.device().name()).finish()
    }
}
