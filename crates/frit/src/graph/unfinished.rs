//! A run that has stopped half way, because of a signal or a failed launch.
//!
//! It may have overwritten its parameters, so its results can't be computed again. They let go of their operands and
//! keep the run instead, and the next evaluation that needs one of them finishes it.

use std::sync::{Arc, Mutex, Weak};

use super::node::{Node, Op};
use super::{Check, DeferredError, Evaluator, lock};
use crate::Result;
use crate::execute::{Compiled, Frame};
use crate::placement::Side;

pub(crate) struct Unfinished {
    compiled: Arc<Compiled>,
    side: Side,
    frame: Frame,
    results: Vec<Weak<Node>>,
    checks: Vec<Check>,
    /// Those of the checks in each attempt so far. A bad index among them is an error of every result.
    deferrals: Vec<Arc<DeferredError>>,
}

impl Evaluator {
    /// Hands the recording's run to its results.
    #[cold]
    pub(super) fn leave_unfinished(
        &mut self,
        compiled: Arc<Compiled>,
        checks: Vec<Check>,
        deferrals: Vec<Arc<DeferredError>>,
    ) {
        let frame = std::mem::take(&mut self.recording.frame);
        let results = self.recording.outputs.iter().map(Arc::downgrade).collect();
        let run =
            Arc::new(Mutex::new(Unfinished { compiled, side: self.target.side, frame, results, checks, deferrals }));
        for node in &self.recording.outputs {
            self.states.set_pending(node, Op::Unfinished(run.clone()));
        }
    }

    #[cold]
    pub(super) fn finish(&mut self, run: &Mutex<Unfinished>) -> Result<()> {
        let run = &mut *lock(run);
        self.on(run.side, |this| this.finish_on_target(run))
    }

    fn finish_on_target(&mut self, run: &mut Unfinished) -> Result<()> {
        let Unfinished { compiled, frame, results, checks, deferrals, .. } = run;
        // SAFETY: the frame is as its recording left it, and nothing else can reach what it consumes.
        let (outcome, more) = unsafe { self.run_checked(frame, compiled, checks) }?;
        deferrals.extend(more);
        outcome?;
        deferrals.iter().try_for_each(|deferred| deferred.verdict())?;
        for (node, buffer) in results.iter().zip(frame.results(compiled)) {
            node.upgrade().inspect(|node| self.store(node, buffer.clone()));
        }
        Ok(())
    }
}
