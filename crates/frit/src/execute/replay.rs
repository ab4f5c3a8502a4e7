//! Runs steps without control flow as one list of launches, whose arguments are worked out once however often it runs.

use frit_fusion::Step;
use frit_runtime::Queued;

use super::Frame;
use super::run::Context;
use crate::{Error, Result};

/// A loop's turns go to the device in lists of at least so many launches, against which starting a list costs little.
const LEAST_BATCH_LAUNCHES: usize = 64;
/// The turns after which a loop's buffers must have their own numbers again, for those turns to be a list.
const MOST_PERIOD: usize = 64;

/// Which of a frame's buffers has each number.
fn swapped(mut order: Vec<usize>, steps: &[Step]) -> Vec<usize> {
    for step in steps {
        if let Step::Swap([a, b]) = step {
            order.swap(a.index(), b.index());
        }
    }
    order
}

impl Frame {
    /// Takes some steps so many times, or as many of them as suit a replay. Gives the number that are left.
    pub(super) fn replay(&mut self, context: Context, steps: &[Step], turns: u64) -> Result<u64> {
        let codes = &context.compiled.executable.codes;
        let is_straight = |step: &Step| {
            matches!(step, Step::Swap(_)) || matches!(step, Step::Launch(launch) if !codes[launch.code].is_library())
        };
        let Some(replays) =
            context.compiled.replays.as_ref().filter(|_| steps.iter().all(is_straight) && !self.may_be_interrupted())
        else {
            return Ok(turns);
        };
        let unswapped: Vec<usize> = (0..self.buffers.len()).collect();
        let mut orders = std::iter::successors(Some(unswapped.clone()), |order| Some(swapped(order.clone(), steps)));
        let launches = steps.iter().filter(|step| matches!(step, Step::Launch(_))).count();
        let batch = match turns {
            1 => 1,
            _ => orders
                .clone()
                .skip(1)
                .take(MOST_PERIOD)
                .position(|order| order == unswapped)
                .map_or(usize::MAX, |nth| LEAST_BATCH_LAUNCHES.div_ceil(launches.max(1)).next_multiple_of(nth + 1)),
        };
        if turns < batch as u64 {
            return Ok(turns);
        }

        let mut bound = Vec::with_capacity(batch * launches);
        for mut order in orders.by_ref().take(batch) {
            for step in steps {
                match step {
                    Step::Launch(launch) => {
                        let turns = 0..self.binding.count(launch.turns);
                        bound.push(self.bind(context, launch, turns, |buffer| &self.buffers[order[buffer.index()]])?);
                    }
                    swap => order = swapped(order, std::slice::from_ref(swap)),
                }
            }
        }
        let queued: Vec<Queued> = bound.iter().map(|bound| bound.queued().expect("it is no library's")).collect();
        let mut replays = replays.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        // SAFETY: the promises made to `run`. An executable is only ever run on the device that it was compiled for.
        unsafe { context.device.replay(&queued, turns / batch as u64, &mut replays) }.map_err(Error::of_device)?;
        drop(queued);
        drop(bound);
        self.buffers =
            orders.next().expect("it never ends").into_iter().map(|buffer| self.buffers[buffer].clone()).collect();
        Ok(turns % batch as u64)
    }
}
