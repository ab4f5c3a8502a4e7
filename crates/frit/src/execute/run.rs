//! One run of an executable. Everything is compiled and allocated before the first launch.

use std::ops::Range;
use std::sync::Arc;

use frit_fusion::{Argument, BufferId, Launch, Place, Step, Wavefront};
use frit_runtime::{Activity, Binding, Buffer, Device, Function, Interruption, Phase, Queued, Skewed};
use smallvec::SmallVec;

use super::{Compiled, Functions};
use crate::embedding::{allow_threads, interruption};
use crate::{Error, Result};

/// The size of a check's status word.
pub(crate) const STATUS_BYTES: usize = size_of::<u64>();
/// Work from which on an interpreter's other threads should run meanwhile: some tens of microseconds.
const LONG_WORK: i64 = 1 << 21;

/// The state of a run. One that has failed or been interrupted goes on from where it stopped.
#[derive(Default)]
pub(crate) struct Frame {
    /// The executable's sizes.
    pub binding: frit_fusion::Binding,
    /// The arguments, and then the executable's own buffers.
    pub buffers: Vec<Arc<Buffer>>,
    pub scalars: Vec<u64>,
    functions: Functions,
    /// The first of the outermost steps that isn't done.
    next: usize,
    /// The threads for which that step's bands were cut, if it is a wavefront that has begun, and its phase.
    wavefront: Option<(usize, Phase)>,
    /// Set if it can be interrupted.
    interruption: Option<Interruption>,
}

/// A launch with its arguments.
pub(super) struct Bound<'a> {
    /// `None` for a library's work.
    pub function: Option<&'a Arc<Function>>,
    pub groups: u32,
    pub buffers: SmallVec<[Binding<'a>; 8]>,
    pub scalars: SmallVec<[u64; 24]>,
    work: u64,
}

impl Bound<'_> {
    pub fn queued(&self) -> Option<Queued<'_>> {
        Some(Queued {
            function: self.function?,
            groups: self.groups,
            buffers: &self.buffers,
            scalars: &self.scalars,
            work: self.work,
        })
    }
}

/// What stays the same throughout a run.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub device: &'static Device,
    pub compiled: &'a Compiled,
    /// The first status word, if there are checks.
    pub statuses: Option<Binding<'a>>,
}

impl Frame {
    /// Lets go of all buffers and kernels.
    #[inline]
    pub fn clear(&mut self) {
        self.buffers.clear();
        self.scalars.clear();
        self.functions.clear();
    }

    /// The buffer of each result, once the run is done.
    pub fn results<'a>(&'a self, compiled: &'a Compiled) -> impl Iterator<Item = &'a Arc<Buffer>> {
        compiled.executable.results.iter().map(|result| &self.buffers[result.index()])
    }

    /// Compiles and allocates all that a run needs. A signal can stop it later if it `may_stop`.
    #[inline]
    pub fn prepare(&mut self, device: &'static Device, compiled: &Compiled, may_stop: bool) -> Result<()> {
        let cost = self.binding.of(compiled.executable.cost);
        let is_signalled = if cost >= LONG_WORK && may_stop { interruption() } else { None };
        if is_signalled.is_some_and(|is_signalled| is_signalled()) {
            return Err(Error::Interrupted);
        }
        for &bytes in &compiled.executable.allocations {
            let mut buffer = device.allocate(self.binding.count(bytes)).map_err(Error::of_device)?;
            if let Some([_, other]) = compiled.executable.apart.iter().find(|[own, _]| *own == self.buffers.len()) {
                buffer.start_apart_from(&self.buffers[other.index()]);
            }
            self.buffers.push(Arc::new(buffer));
        }
        self.functions = compiled.functions(device, &self.binding)?;
        let runs_in_rounds = cost as u64 >= Interruption::FIRST_ROUND_WORK && device.capabilities().is_synchronous;
        self.interruption = is_signalled.filter(|_| runs_in_rounds).map(Interruption::new);
        self.next = 0;
        self.wavefront = None;
        Ok(())
    }

    /// Takes the steps that are left. After a failure inside control flow, the run can't go on.
    ///
    /// # Safety
    ///
    /// The frame has been [prepared](Self::prepare) for this executable, with the arguments, the scalars and the binding
    /// of its computation, and there is a status word for each check. Nothing else can read a parameter that it consumes.
    #[inline]
    pub unsafe fn run(
        &mut self,
        device: &'static Device,
        compiled: &Compiled,
        statuses: Option<Binding>,
    ) -> Result<()> {
        let context = Context { device, compiled, statuses };
        allow_threads(self.binding.of(compiled.executable.cost) >= LONG_WORK, || {
            if compiled.replays.is_some() {
                return self.steps(context, &compiled.executable.steps);
            }
            while let Some(step) = compiled.executable.steps.get(self.next) {
                self.step(context, step)?;
                self.next += 1;
            }
            Ok(())
        })
    }

    #[inline]
    fn step(&mut self, context: Context, step: &Step) -> Result<()> {
        match step {
            Step::Launch(launch) if self.interruption.is_none() => {
                self.launch(context, launch, 0..self.binding.count(launch.turns))
            }
            Step::Launch(launch) => {
                self.interruptibly(|frame, interruption| frame.launch_in_rounds(context, launch, interruption))
            }
            Step::Wavefront(wavefront) => self.wavefront(context, wavefront),
            &Step::Swap([a, b]) => {
                self.buffers.swap(a.index(), b.index());
                Ok(())
            }
            Step::If(flag, branches) => self.steps(context, &branches[usize::from(!self.holds(context, *flag)?)]),
            Step::Loop { turns, condition, body } => {
                let mut turns = turns.map_or(u64::MAX, |turns| turns.among(&self.scalars));
                if condition.is_none() {
                    turns = self.replay(context, body, turns)?;
                }
                for _ in 0..turns {
                    if let Some((steps, flag)) = condition
                        && !self.steps(context, steps).and_then(|()| self.holds(context, *flag))?
                    {
                        break;
                    }
                    self.steps(context, body)?;
                }
                Ok(())
            }
        }
    }

    fn steps(&mut self, context: Context, steps: &[Step]) -> Result<()> {
        if steps.len() > 1 && !context.device.capabilities().is_synchronous && self.replay(context, steps, 1)? == 0 {
            return Ok(());
        }
        steps.iter().try_for_each(|step| self.step(context, step))
    }

    pub(super) fn may_be_interrupted(&self) -> bool {
        self.interruption.is_some()
    }

    /// Reads a `bool`, which waits for the device.
    fn holds(&self, context: Context, flag: BufferId) -> Result<bool> {
        let mut byte = [0];
        context.device.read(&self.buffers[flag.index()], 0, &mut byte).map_err(Error::of_device)?;
        Ok(byte[0] != 0)
    }

    fn interruptibly(&mut self, work: impl FnOnce(&Self, Option<&mut Interruption>) -> Result<()>) -> Result<()> {
        let mut interruption = self.interruption;
        let checked = interruption.as_mut().map_or(Ok(()), Interruption::check).map_err(Error::of_device);
        let outcome = checked.and_then(|()| work(self, interruption.as_mut()));
        self.interruption = interruption;
        outcome
    }

    fn launch_in_rounds(
        &self,
        context: Context,
        launch: &Launch,
        interruption: Option<&mut Interruption>,
    ) -> Result<()> {
        let turns = self.binding.count(launch.turns);
        let cost = self.binding.of(launch.cost) as u64;
        let round = |turns| self.launch(context, launch, turns);
        match interruption.filter(|_| cost >= Interruption::FIRST_ROUND_WORK) {
            None => round(0..turns),
            Some(interruption) if turns == 1 => interruption.during(|| round(0..turns)),
            // Its few work-groups last as long as the whole launch.
            Some(interruption) => interruption.in_rounds(turns, cost, 1, round, Error::of_device),
        }
    }

    #[inline]
    pub(super) fn bind<'a>(
        &'a self,
        context: Context<'a>,
        launch: &Launch,
        turns: Range<usize>,
        buffer: impl Fn(BufferId) -> &'a Buffer,
    ) -> Result<Bound<'a>> {
        let mut groups = self.binding.of(launch.groups);
        let buffer = |&(place, offset): &(Place, _)| {
            let offset = self.binding.of(offset) as isize;
            match place {
                Place::Buffer(id) => Binding { buffer: buffer(id), offset },
                Place::Status(check) => {
                    let first = context.statuses.expect("a run with checks has status words");
                    Binding { offset: first.offset + (check.index() * STATUS_BYTES) as isize, ..first }
                }
            }
        };
        let scalar = |argument: &Argument| match *argument {
            Argument::Size(size, ty) => self.binding.of(size) as u64 & ty.ones(),
            Argument::Scalar(scalar) => self.scalars[scalar.index()],
            Argument::FirstTurn => turns.start as u64,
            Argument::EndOfTurns => turns.end as u64,
            Argument::Threads => {
                groups = threads() as i64;
                groups as u64
            }
        };
        let scalars = launch.scalars.iter().map(scalar).collect();
        if groups > i32::MAX.into() {
            return Err(Error::Size(format!("a kernel needs {groups} work-groups, and the most is {}", i32::MAX)));
        }
        let function = self.functions[launch.code.index()].as_ref();
        let work = self.binding.of(launch.work) as u64;
        Ok(Bound {
            function,
            groups: groups as u32,
            buffers: launch.buffers.iter().map(buffer).collect(),
            scalars,
            work,
        })
    }

    #[inline]
    fn launch(&self, context: Context, launch: &Launch, turns: Range<usize>) -> Result<()> {
        let Bound { function, groups, ref buffers, ref scalars, work } =
            self.bind(context, launch, turns, |id| &self.buffers[id.index()])?;
        let device = context.device;
        let code = &context.compiled.executable.codes[launch.code];
        // SAFETY: the promises made to `run`. The kernels mask every access outside the computation's arrays.
        let queue = || unsafe {
            match function {
                Some(function) => device.launch(function, groups, buffers, scalars, work),
                None => device.call_library(&code.library_call(scalars).expect("it is a library's"), buffers),
            }
        };
        let describe = || {
            let written =
                launch.writes(&self.binding).map(|(dtype, shape, _)| dtype.size() * shape.iter().product::<usize>());
            (code.title(), self.binding.count(launch.bytes_read) + written.sum::<usize>())
        };
        device.traced(Activity::Kernel, describe, queue).map_err(Error::of_device)
    }

    fn wavefront(&mut self, context: Context, wavefront: &Wavefront) -> Result<()> {
        let (threads, first) = *self.wavefront.get_or_insert((threads(), Phase::Bands));
        for phase in [Phase::Bands, Phase::Borders].into_iter().skip(first as usize) {
            self.wavefront = Some((threads, phase));
            self.interruptibly(|frame, interruption| {
                let run = || frame.phase(context, wavefront, threads, phase);
                interruption.map_or_else(run, |interruption| interruption.during(run))
            })?;
        }
        self.wavefront = None;
        Ok(())
    }

    fn phase(
        &self,
        context: Context,
        &Wavefront { rows, row_bytes, step, ref launches }: &Wavefront,
        threads: usize,
        phase: Phase,
    ) -> Result<()> {
        let mut wavefront = frit_runtime::Wavefront { launches: Vec::new(), rows, step, work: 0, threads };
        for (launch, blocks) in launches {
            let Bound { function, buffers, scalars, .. } =
                self.bind(context, launch, 0..1, |id| &self.buffers[id.index()])?;
            let call = (&**function.expect("a wavefront has only kernels"), &buffers[..], &scalars[..]);
            wavefront.launches.push(Skewed::new(
                call,
                blocks.rows.clone(),
                [blocks.block_rows, blocks.block_groups],
                blocks.row_arguments,
                blocks.lag,
                blocks.starts_section,
            ));
            wavefront.work = wavefront.work.saturating_add(self.binding.of(launch.cost) as u64);
        }
        let describe = || match phase {
            Phase::Bands => (format!("{} launches in a wavefront", launches.len()), rows * row_bytes),
            Phase::Borders => ("the borders of a wavefront".into(), 0),
        };
        // SAFETY: the promises made to `run`, and the compiler's for the lags.
        let run = || unsafe { wavefront.run(context.device, phase) };
        context.device.traced(Activity::Kernel, describe, run).map_err(Error::of_device)
    }
}

fn threads() -> usize {
    crate::threads().expect("the setting was read when the device opened")
}
