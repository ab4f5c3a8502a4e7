//! Evaluates nodes: records their computation, has it compiled, and runs the executable.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use frit_fusion::{Compiler, Library};
use frit_runtime::{Activity, Buffer};

use super::node::{Node, Op, State};
use super::record::Recording;
use super::trace::unreadable;
use super::{Check, DeferredError, Evaluator, Target};
use crate::embedding::interruption;
use crate::execute::{Compiled, Frame};
use crate::explain::Run;
use crate::placement::{Choice, Side};
use crate::{Error, Result};

/// Parts of recording and planning are quadratic, so more roots and nodes than these are evaluated in batches.
const MOST_ROOTS_IN_A_BATCH: usize = 512;
const MOST_NODES_IN_A_BATCH: usize = 4096;
/// The work that may go by with no chance to stop: a tenth of a second or more.
const MOST_UNSTOPPABLE_WORK: i64 = 1 << 32;
/// With less work than this for each byte, a write takes little longer than the copy that would let it be stopped.
const LEAST_WORK_PER_COPIED_BYTE: i64 = 16;

impl Evaluator {
    /// Computes these nodes, which may leave them [away](super::away). If that fails, every node still has its value.
    #[inline]
    pub(super) fn compute(&mut self, roots: &[&Arc<Node>]) -> Result<()> {
        self.compute_for(roots, false)
    }

    /// The same, in the queue's own memory.
    pub(super) fn make_ready(&mut self, roots: &[&Arc<Node>]) -> Result<()> {
        self.compute_for(roots, true)?;
        if self.all_away.is_empty() { Ok(()) } else { roots.iter().try_for_each(|root| self.bring_home(root)) }
    }

    fn compute_for(&mut self, roots: &[&Arc<Node>], is_for_host: bool) -> Result<()> {
        if let Some([first, rest]) = self.batches(roots) {
            return self.compute_for(first, is_for_host).and_then(|()| self.compute_for(rest, is_for_host));
        }
        let wanted = if is_for_host { roots } else { &[] };
        // Held values are stored where that is worth it, unless memory runs out.
        match self.attempt(roots, wanted, true) {
            Err(Error::OutOfMemory { .. }) => self.attempt(roots, wanted, false),
            outcome => outcome,
        }
    }

    /// Two parts of the roots, if they are too many. Batches of one length tend to have one executable.
    #[inline]
    fn batches<'a, 'b>(&self, roots: &'a [&'b Arc<Node>]) -> Option<[&'a [&'b Arc<Node>]; 2]> {
        let upper_bound = || roots.iter().map(|root| root.backlog.nodes().min(MOST_NODES_IN_A_BATCH)).sum::<usize>();
        let has_many_nodes =
            || upper_bound() > MOST_NODES_IN_A_BATCH && self.states.walk(roots).len() > MOST_NODES_IN_A_BATCH;
        let is_too_large = roots.len() > MOST_ROOTS_IN_A_BATCH || (roots.len() > 1 && has_many_nodes());
        is_too_large.then(|| roots.split_at(roots.len().next_power_of_two() / 2).into())
    }

    fn attempt(&mut self, roots: &[&Arc<Node>], wanted: &[&Arc<Node>], keep_held: bool) -> Result<()> {
        let outcome = self.record(roots, keep_held, None).and_then(|()| {
            let observers = if keep_held { self.observers(roots) } else { Vec::new() };
            let mut roots = Cow::Borrowed(roots);
            if (1..=MOST_ROOTS_IN_A_BATCH).contains(&observers.len()) {
                roots.to_mut().extend(&observers);
                self.record(&roots, keep_held, None)?;
            }
            if self.recording.outputs.is_empty() {
                return Ok(());
            } else if self.offload.is_some() {
                return self.run_placed(&roots, wanted, keep_held);
            } else if !self.recording.missing.is_empty() {
                self.record_whole(&roots, keep_held, None)?;
            }
            let compiled = self.compile();
            self.execute(compiled, true)
        });
        self.recording.clear();
        outcome
    }

    /// Makes the recording, after finishing the runs that it needs.
    #[inline]
    fn record(&mut self, roots: &[&Arc<Node>], keep_held: bool, written: Option<&Arc<Node>>) -> Result<()> {
        loop {
            // A panic may have left the last recording behind.
            self.recording.clear();
            self.recording.record(&self.states, roots, keep_held, written, self.target.gpu());
            let Some(obstacle) = self.recording.obstacle.take() else { return Ok(()) };
            self.recording.clear();
            match obstacle {
                Op::Unfinished(run) => self.finish(&run)?,
                Op::Placeholder(call) => return Err(unreadable(*call)),
                _ => unreachable!("nothing else is an obstacle"),
            }
        }
    }

    /// The same, after bringing its parameters to the target.
    pub(super) fn record_whole(
        &mut self,
        roots: &[&Arc<Node>],
        keep_held: bool,
        written: Option<&Arc<Node>>,
    ) -> Result<()> {
        loop {
            self.record(roots, keep_held, written)?;
            let missing = std::mem::take(&mut self.recording.missing);
            if missing.is_empty() {
                return Ok(());
            }
            self.recording.clear();
            for node in missing {
                match self.target.side {
                    Side::Host => self.bring_home(&node),
                    Side::Gpu => self.send_abroad(&node, self.target.device),
                }?;
            }
        }
    }

    /// Gives a node a buffer of the target's.
    #[inline]
    pub(super) fn store(&mut self, node: &Node, buffer: Arc<Buffer>) {
        let state = match self.target.side {
            Side::Host => State::Ready(buffer),
            Side::Gpu => self.away(self.target.device, Some(buffer), None),
        };
        self.states.set_computed(node, state);
        if self.target.side == Side::Gpu {
            node.backlog.mark_abroad();
        }
    }

    /// The executable for the recording, whose frame then has its binding.
    #[inline]
    pub(super) fn compile(&mut self) -> Arc<Compiled> {
        let found = self.target.compiler.find(&self.recording.tape, &mut self.recording.frame.binding);
        found.unwrap_or_else(|| {
            self.compiling(|compiler, Recording { tape, frame, .. }, library| {
                compiler.compile_tape(tape, &mut frame.binding, library)
            })
        })
    }

    /// Lends the compiler, and has its work show in the profile and the counters.
    #[cold]
    pub(super) fn compiling<T>(
        &mut self,
        compile: impl FnOnce(&mut Compiler<Compiled>, &mut Recording, Library) -> T,
    ) -> T {
        let Target { device, ref mut compiler, side } = self.target;
        // An automatic device doesn't wait for a GPU's library to load.
        let library =
            |dtype| (side == Side::Host).then(|| device.library(dtype).expect("a product's node asked first"))?;
        if device.capabilities().is_synchronous && self.recording.outputs.iter().any(|node| node.backlog.has_large()) {
            frit_runtime::keep_workers_awake();
        }
        let before = compiler.plans();
        let compile = || Ok(compile(compiler, &mut self.recording, &library));
        let compiled = device.traced(Activity::Plan, || ("plan".into(), 0), compile).expect("planning can't fail");
        device.count_plans(self.target.compiler.plans() - before);
        compiled
    }

    /// Runs the recording. If it stops after it has begun, its results are left [unfinished](super::unfinished).
    pub(super) fn execute(&mut self, compiled: Arc<Compiled>, may_stop: bool) -> Result<()> {
        // Other threads' reads of a buffer that was found to die come before our writes to it.
        fence(Ordering::Acquire);
        self.recording.frame.prepare(self.target.device, &compiled, may_stop)?;
        if self.recording.checks.is_empty() {
            // SAFETY: the frame is the recording's, and the executable was made for its tape.
            if let Err(error) = unsafe { self.recording.frame.run(self.target.device, &compiled, None) } {
                self.leave_unfinished(compiled, Vec::new(), Vec::new());
                return Err(error);
            }
        } else {
            self.execute_with_checks(&compiled)?;
        }
        let outputs = std::mem::take(&mut self.recording.outputs);
        for (node, result) in outputs.iter().zip(&compiled.executable.results) {
            self.store(node, self.recording.frame.buffers[result.index()].clone());
        }
        self.recording.outputs = outputs;
        self.recording.count_computed();
        Ok(())
    }

    fn execute_with_checks(&mut self, compiled: &Arc<Compiled>) -> Result<()> {
        let checks: Vec<Check> = self.recording.checks.iter().map(|node| self.states.check_of(node)).collect();
        let mut frame = std::mem::take(&mut self.recording.frame);
        // SAFETY: as above.
        let run = unsafe { self.run_checked(&mut frame, compiled, &checks) };
        self.recording.frame = frame;
        match run? {
            (Ok(()), deferrals) => {
                self.recording
                    .checks
                    .iter()
                    .zip(deferrals)
                    .for_each(|(node, own)| self.states.inherit_checks(node, Some(own)));
                Ok(())
            }
            (Err(error), deferrals) => {
                self.leave_unfinished(compiled.clone(), checks, deferrals);
                Err(error)
            }
        }
    }

    /// Runs a frame with new status words. Gives how that ended, and the deferred error of each check.
    ///
    /// # Safety
    ///
    /// As for [`Frame::run`], and these are the executable's checks.
    pub(super) unsafe fn run_checked(
        &mut self,
        frame: &mut Frame,
        compiled: &Compiled,
        checks: &[Check],
    ) -> Result<(Result<()>, Vec<Arc<DeferredError>>)> {
        if checks.is_empty() {
            // SAFETY: the caller's promises.
            return Ok((unsafe { frame.run(self.target.device, compiled, None) }, Vec::new()));
        }
        let mut outcome = Ok(());
        let run = |this: &Self, first: frit_runtime::Binding| {
            // SAFETY: the caller's promises.
            outcome = unsafe { frame.run(this.target.device, compiled, Some(first)) };
            Ok(())
        };
        let deferrals = self.launch_with_statuses(run, checks.iter().cloned().map(Check::explanation))?.collect();
        Ok((outcome, deferrals))
    }

    /// Makes an update in the memory of its base, which is shared. It says `false` and does nothing if the source may
    /// overlap the region, or takes so long that a signal should be able to stop it.
    pub(super) fn write_in_place(&mut self, update: &Arc<Node>, base: &Arc<Node>) -> Result<bool> {
        let outcome = self.record_whole(&[update], false, Some(base)).and_then(|()| {
            let compiled = self.compile();
            let frame = &self.recording.frame;
            let [own, others @ ..] = &frame.buffers[..] else { unreachable!("the base is the first parameter") };
            let cost = frame.binding.of(compiled.executable.cost);
            let is_long = cost >= MOST_UNSTOPPABLE_WORK && cost / LEAST_WORK_PER_COPIED_BYTE >= base.bytes() as i64;
            let is_in_place = compiled.executable.results.last().is_some_and(|result| result.index() == 0);
            if !is_in_place || others.iter().any(|other| other.overlaps(own)) || (is_long && interruption().is_some()) {
                return Ok(false);
            }
            self.execute(compiled, false).map(|()| true)
        });
        self.recording.clear();
        outcome
    }

    /// Tells which executables evaluating these nodes would run.
    pub fn dry_run(&mut self, roots: &[&Arc<Node>], tell: &mut impl FnMut(Run)) {
        if let Some(batches) = self.batches(roots) {
            return batches.into_iter().for_each(|batch| self.dry_run(batch, tell));
        }
        self.recording.clear();
        self.recording.record(&self.states, roots, true, None, None);
        if !self.recording.outputs.is_empty() {
            let compiled = self.compile();
            let choice = self.offload.is_some().then(|| self.foreseen_choice(&compiled));
            // Until the GPU is in use, its executable can't be known.
            let side = choice.filter(|_| roots[0].queue.gpu_in_use().is_some()).map_or(Side::Host, Choice::side);
            self.on(side, |this| {
                let compiled = if side == Side::Host {
                    compiled
                } else {
                    this.recording.clear();
                    this.recording.record(&this.states, roots, true, None, this.target.gpu());
                    this.compile()
                };
                tell(Run {
                    device: this.target.device,
                    compiled,
                    binding: this.recording.frame.binding.clone(),
                    choice,
                });
            });
        }
        self.recording.clear();
    }
}
