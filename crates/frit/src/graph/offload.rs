//! Evaluations on an automatic device: asks the [placer](Placer) for the side, brings the operands there, and runs on it.

use std::sync::Arc;

use frit_fusion::{Compiler, Routine};
use frit_runtime::{Activity, Device};

use super::budget::LEAST_WATCHED_BYTES;
use super::node::{Node, Op, Source};
use super::{Evaluator, Queue, Target, gpu_scatter};
use crate::execute::Compiled;
use crate::placement::{Background, Choice, Input, Job, Placer, Request, Side, Times, is_like_usual};
use crate::{Capabilities, DType, Error, Result};

/// What an automatic queue's evaluator has besides the host's.
pub(super) struct Offload {
    pub placer: Placer,
    /// The GPU, once work has moved. While that runs, it is the host instead.
    other: Option<Target>,
    /// The last that a trace has been told of.
    told: Option<Choice>,
}

impl Offload {
    pub fn new(background: &'static Background) -> Self {
        Self { placer: Placer::new(background), other: None, told: None }
    }
}

/// What keeps a pending node on the host. The graph has the forms that suit the host, and a GPU lacks some of them.
pub(super) fn obstacle(node: &Node, op: &Op, operands: &[Source]) -> Option<&'static str> {
    match op {
        Op::Scatter(op) if !gpu_scatter::can_move(*op, node, operands[2].node()?) => Some("a scatter in order"),
        Op::Routine(Routine::Factorise { by_library: true, .. }) => Some("a library's factorisation"),
        Op::Routine(Routine::Fourier { .. }) if operands.len() < 2 => Some("a transform with a large prime factor"),
        _ => None,
    }
}

impl Queue {
    /// The GPU of an automatic device, after waiting for its driver.
    pub fn gpu(&self) -> Option<&'static Device> {
        self.automatic?.gpu()
    }

    /// The same if it holds any of this queue's values.
    #[inline]
    pub fn gpu_in_use(&self) -> Option<&'static Device> {
        self.used_gpu.get().copied().filter(|_| self.automatic.is_some_and(|background| !background.is_lost()))
    }
}

impl Evaluator {
    fn offload(&mut self) -> &mut Offload {
        self.offload.as_mut().expect("the queue is automatic")
    }

    /// For tests: moves all work that can be moved, whatever it costs.
    pub fn set_eager(&mut self, is_eager: bool) {
        self.offload.iter_mut().for_each(|offload| offload.placer.is_eager = is_eager);
    }

    /// Takes the GPU into use, if there is one.
    pub(super) fn use_gpu(&mut self, queue: &Queue) -> Option<&'static Device> {
        let gpu = queue.gpu();
        let offload = self.offload();
        offload.placer.has_no_gpu = gpu.is_none();
        if let (Some(device), None) = (gpu, &offload.other) {
            queue.used_gpu.get_or_init(|| device);
            offload.placer.gpu = device.capabilities();
            offload.placer.has_moved = true;
            offload.other =
                Some(Target { device, compiler: Compiler::new(device.capabilities().clone()), side: Side::Gpu });
        }
        gpu
    }

    /// Runs `work` with this side for the target.
    pub(super) fn on<T>(&mut self, side: Side, work: impl FnOnce(&mut Self) -> T) -> T {
        struct Swapped<'a>(&'a mut Evaluator);
        impl Swapped<'_> {
            fn swap(&mut self) {
                let other = self.0.offload.as_mut().and_then(|offload| offload.other.as_mut());
                std::mem::swap(&mut self.0.target, other.expect("the GPU is in use"));
            }
        }
        impl Drop for Swapped<'_> {
            fn drop(&mut self) {
                self.swap();
            }
        }
        if side == self.target.side {
            return work(self);
        }
        let mut swapped = Swapped(self);
        swapped.swap();
        work(swapped.0)
    }

    /// The choice that needs no account, if there is one.
    fn plain_choice(&mut self) -> Option<Choice> {
        let recording = &self.recording;
        let is_small = |node: &Arc<Node>| node.bytes() < LEAST_WATCHED_BYTES;
        let is_small = !recording.has_large && recording.outputs.iter().all(is_small);
        let placer = &self.offload().placer;
        if is_small && !placer.is_eager {
            Some(Choice::Small)
        } else {
            (placer.has_no_gpu || placer.background.is_lost()).then_some(Choice::NoGpu)
        }
    }

    /// Lends the placer, and the recording as a job.
    fn with_job<T>(
        &mut self,
        compiled: &Compiled,
        wanted: &[&Arc<Node>],
        work: impl FnOnce(&mut Placer, &Job) -> T,
    ) -> T {
        let Self { states, recording, target, offload, .. } = self;
        let placer = &mut offload.as_mut().expect("the queue is automatic").placer;
        let sides: [&Capabilities; 2] = [target.device.capabilities(), placer.gpu];
        let has_f64 = recording.inputs.iter().chain(&recording.outputs).any(|node| node.dtype.real() == DType::F64);
        let inputs = recording.inputs.iter().map(|node| Input {
            residence: &node.residence,
            bytes: node.bytes(),
            missing_on: [Side::Host, Side::Gpu].into_iter().find(|&side| states.buffer_on(side, node).is_none()),
            is_shared: node.may_be_shared(),
        });
        let is_wanted = |node| wanted.iter().any(|root| Arc::ptr_eq(root, node));
        let outputs = recording.outputs.iter().map(|node| (&node.residence, is_wanted(node).then(|| node.bytes())));
        let suits_another = recording.needs_usual_gpu && !is_like_usual(placer.gpu);
        let job = Job {
            executable: &compiled.executable,
            times: Times::of(&compiled.executable, &recording.frame.binding, has_f64, sides),
            inputs: inputs.collect(),
            outputs: outputs.collect(),
            obstacle: recording.host_only.or(suits_another.then_some("an operation for another kind of GPU")),
        };
        work(placer, &job)
    }

    /// Where the recording, which is for the host, would run now.
    pub(super) fn foreseen_choice(&mut self, compiled: &Compiled) -> Choice {
        self.plain_choice().unwrap_or_else(|| self.with_job(compiled, &[], |placer, job| placer.choose(job)))
    }

    /// Runs the recording on the better side. It is that of `roots`, for the host, where the `wanted` ones will be needed.
    pub(super) fn run_placed(&mut self, roots: &[&Arc<Node>], wanted: &[&Arc<Node>], keep_held: bool) -> Result<()> {
        let queue = roots[0].queue;
        let compiled = self.compile();
        let mut choice = self.plain_choice();
        let mut is_recorded = true;
        if choice.is_none() {
            let mut chosen = self.with_job(&compiled, wanted, |placer, job| placer.choose(job));
            if chosen.side() == Side::Gpu && !self.offload().placer.has_moved {
                // The real GPU may be slower than the one that was reckoned with.
                let prefers_host = |placer: &mut Placer, job: &Job| {
                    Some(placer.choose(job)).filter(|again| !matches!(again, Choice::NotYet(_)))
                };
                chosen = match self.use_gpu(queue) {
                    Some(_) => self.with_job(&compiled, wanted, prefers_host).unwrap_or(chosen),
                    None => Choice::NoGpu,
                };
            }
            let is_new = self.with_job(&compiled, wanted, |placer, job| placer.enter(job, chosen));
            let request = (is_new && chosen != Choice::NoGpu).then(|| {
                is_recorded = false;
                self.recording.clear();
                let gpu = self.offload().placer.gpu;
                self.recording.record(&self.states, roots, keep_held, None, Some(gpu));
                Request {
                    computation: self.recording.tape.computation(),
                    needs_usual_gpu: self.recording.needs_usual_gpu,
                }
            });
            self.offload().placer.request(request);
            choice = Some(chosen);
        }
        let choice = choice.expect("it has been made");
        self.tell(choice)?;
        if choice.side() == Side::Gpu {
            match self.on(Side::Gpu, |this| this.run_on_gpu(roots, keep_held)) {
                Err(Error::OutOfMemory { .. }) => {
                    self.offload().placer.retreat();
                    self.tell(Choice::OutOfMemory)?;
                }
                outcome => return outcome,
            }
        } else if is_recorded && self.recording.missing.is_empty() {
            return self.execute(compiled, true);
        }
        self.record_whole(roots, keep_held, None)?;
        let compiled = self.compile();
        self.execute(compiled, true)
    }

    fn run_on_gpu(&mut self, roots: &[&Arc<Node>], keep_held: bool) -> Result<()> {
        let shared: Vec<_> = self.recording.inputs.iter().filter(|node| node.may_be_shared()).cloned().collect();
        let outcome = self.record_whole(roots, keep_held, None).and_then(|()| {
            let compiled = self.compile();
            self.execute(compiled, true)
        });
        self.recording.clear();
        shared.iter().for_each(|node| node.drop_twin());
        outcome
    }

    /// Notes in the trace when the side or the reason changes.
    fn tell(&mut self, choice: Choice) -> Result<()> {
        if !frit_runtime::is_profiling()
            || choice == Choice::Small
            || self.offload().told.replace(choice).is_some_and(|told| told.is_like(choice))
        {
            return Ok(());
        }
        self.target.device.traced(Activity::Placement, || (choice.to_string(), 0), || Ok(())).map_err(Error::of_device)
    }
}
