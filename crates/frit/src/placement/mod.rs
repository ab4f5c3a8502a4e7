//! Chooses between the host and a GPU for each evaluation on an automatic device.
//!
//! Each choice is between renting and buying: work stays where its arrays are until it has lost as much as moving them costs. The
//! losses are *regrets*, which pass from an evaluation's operands to its results. That is reckoned from the start, as if the GPU
//! were ready, and what it would have saved pays for the driver's start and for each compile.
//!
//! All of it is a function of the evaluations so far, so a program has the same placement, and the same bits, in every run.

mod background;
mod model;

use std::collections::HashMap;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use frit_fusion::{Code, Executable};
use smallvec::SmallVec;

pub(crate) use background::{Background, Request};
pub(crate) use model::{Times, copy_time, usual_gpu};

use crate::Capabilities;

/// The saving after which the driver is started. The end of a shorter program would only wait for it.
const STARTING_SAVING: f64 = 20e6;
/// The computations that are kept for compiling until then, and the kernels that are remembered.
const MOST_UNREQUESTED: usize = 64;
const MOST_KERNELS: usize = 1 << 14;
/// The work that stays on the host after the GPU's memory has run out. It doubles each time.
const FIRST_RETREAT: f64 = 100e6;

/// Whether the [usual GPU](usual_gpu)'s roots of a Fourier transform, and its sums of scattered floats, serve this one.
pub(crate) fn is_like_usual(gpu: &Capabilities) -> bool {
    let traits = |gpu: &Capabilities| (gpu.sure_group_size, gpu.usual_local_bytes(), gpu.atomics_64);
    traits(gpu) == traits(usual_gpu())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Host,
    Gpu,
}

/// Where a value would be if the GPU had been ready all along, and its regret in units of 256 ns.
#[derive(Default)]
pub(crate) struct Residence(AtomicU32);

impl Residence {
    const ONLY_ON_GPU: u32 = 1 << 31;
    const ON_BOTH: u32 = 1 << 30;
    const UNIT: f64 = 256.0;

    fn is_on(&self, side: Side) -> bool {
        let bits = self.0.load(Relaxed);
        bits & Self::ON_BOTH != 0 || (bits & Self::ONLY_ON_GPU != 0) == (side == Side::Gpu)
    }

    fn regret(&self) -> f64 {
        f64::from(self.0.load(Relaxed) % Self::ON_BOTH) * Self::UNIT
    }

    pub fn set(&self, side: Side, regret: f64) {
        let regret = ((regret / Self::UNIT) as u32).min(Self::ON_BOTH - 1);
        self.0.store(if side == Side::Gpu { Self::ONLY_ON_GPU } else { 0 } | regret, Relaxed);
    }

    pub fn set_on_both(&self) {
        self.0.store(Self::ON_BOTH, Relaxed);
    }
}

/// An array that an evaluation reads.
pub(crate) struct Input<'a> {
    pub residence: &'a Residence,
    pub bytes: usize,
    /// The side that really lacks it, if one does.
    pub missing_on: Option<Side>,
    /// Whether others can change it, so that a copy serves only once.
    pub is_shared: bool,
}

/// An evaluation.
pub(crate) struct Job<'a> {
    /// The host's.
    pub executable: &'a Executable,
    pub times: Times,
    pub inputs: Vec<Input<'a>>,
    /// Each with its bytes, if it is wanted on the host.
    pub outputs: Vec<(&'a Residence, Option<usize>)>,
    /// An operation in it that only the host has.
    pub obstacle: Option<&'static str>,
}

/// Why an evaluation runs where it does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Choice {
    Small,
    NoGpu,
    OnlyOnHost(&'static str),
    OutOfMemory,
    /// The times with the copies, on the host and on the GPU.
    Host([f64; 2]),
    Gpu([f64; 2]),
    /// What the GPU would have saved so far, and the price of moving.
    NotYet([f64; 2]),
}

impl Choice {
    pub fn side(self) -> Side {
        if matches!(self, Self::Gpu(_)) { Side::Gpu } else { Side::Host }
    }

    pub fn is_like(self, other: Self) -> bool {
        std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ms = |times: &[f64; 2]| times.map(|nanoseconds| format!("{:.3} ms", nanoseconds / 1e6));
        match self {
            Self::Small => write!(f, "on the host: the arrays are small"),
            Self::NoGpu => write!(f, "on the host: this process has no GPU to use"),
            Self::OnlyOnHost(what) => write!(f, "on the host: it has {what}, which doesn't move by itself"),
            Self::OutOfMemory => write!(f, "on the host: the GPU's memory has run out"),
            Self::Host(times) | Self::Gpu(times) => {
                let [host, gpu] = ms(times);
                let side = if self.side() == Side::Gpu { "GPU" } else { "host" };
                write!(f, "on the {side}: with its copies, it is reckoned at {host} on the host and {gpu} on the GPU")
            }
            Self::NotYet(amounts) => {
                let [saved, price] = ms(amounts);
                write!(f, "on the host: the GPU would have saved {saved} so far, and moving costs {price}")
            }
        }
    }
}

/// A kernel of the host's, which stands for the GPU's kernels that do the same.
struct Kernel {
    /// When those will have been compiled, counted from the driver's start.
    ready: f64,
    /// What they would have saved.
    saved: f64,
}

/// A job's prospects, if the GPU were ready.
struct Outlook {
    side: Side,
    times: [f64; 2],
    /// That of its results.
    regret: f64,
}

/// Chooses the sides for one automatic queue, and keeps its account of savings.
pub(crate) struct Placer {
    pub background: &'static Background,
    /// The real GPU's, once work has moved.
    pub gpu: &'static Capabilities,
    pub has_moved: bool,
    pub has_no_gpu: bool,
    /// For tests: everything that can move does so at once.
    pub is_eager: bool,
    /// What the GPU would have saved, until work moves.
    saved: f64,
    /// The time since the driver was started.
    clock: Option<f64>,
    /// When the background will have done all that it has been given.
    busy_until: f64,
    kernels: HashMap<u64, Kernel>,
    unrequested: Vec<Request>,
    /// The host's work that is left of a retreat, and the length of the next.
    retreat: [f64; 2],
}

/// Each once, though a loop's turns repeat them.
fn kernel_keys(executable: &Executable) -> impl Iterator<Item = u64> {
    let hash = |code: &Arc<Code>| foldhash::fast::FixedState::default().hash_one(&code.key);
    let mut keys: SmallVec<[u64; 8]> = executable.codes.iter().map(hash).collect();
    keys.sort_unstable();
    keys.dedup();
    keys.into_iter()
}

impl Job<'_> {
    fn outlook(&self) -> Outlook {
        let lacked_by = |side| self.inputs.iter().filter(move |input| !input.residence.is_on(side));
        let copies = |side| lacked_by(side).map(|input| copy_time(input.bytes)).sum::<f64>();
        let regret = |side| lacked_by(side).map(|input| input.residence.regret()).fold(0.0, f64::max);
        let results: f64 = self.outputs.iter().filter_map(|(_, bytes)| bytes.map(copy_time)).sum();
        let gain = self.times.host - self.times.gpu - results;
        let times = [self.times.host + copies(Side::Host), self.times.gpu + results + copies(Side::Gpu)];
        if self.obstacle.is_some() {
            Outlook { side: Side::Host, times, regret: 0.0 }
        } else if times[0] + regret(Side::Gpu) > times[1] + regret(Side::Host) {
            Outlook { side: Side::Gpu, times, regret: (regret(Side::Host) - gain).max(0.0) }
        } else {
            Outlook { side: Side::Host, times, regret: (regret(Side::Gpu) + gain).max(0.0) }
        }
    }

    /// The copies that running on a side really takes.
    fn copies_to(&self, side: Side) -> f64 {
        self.inputs.iter().filter(|input| input.missing_on == Some(side)).map(|input| copy_time(input.bytes)).sum()
    }
}

impl Placer {
    pub fn new(background: &'static Background) -> Self {
        Self {
            background,
            gpu: usual_gpu(),
            has_moved: false,
            has_no_gpu: false,
            is_eager: false,
            saved: 0.0,
            clock: None,
            busy_until: model::DRIVER_START,
            kernels: HashMap::new(),
            unrequested: Vec::new(),
            retreat: [0.0, FIRST_RETREAT],
        }
    }

    /// When a job's kernels will be ready, the least that any of them would have saved, and how many are new.
    fn readiness(&self, job: &Job) -> (f64, f64, usize) {
        let mut ready = model::DRIVER_START;
        let mut saved = f64::INFINITY;
        let mut new = 0;
        for key in kernel_keys(job.executable) {
            match self.kernels.get(&key) {
                Some(kernel) => (ready, saved) = (ready.max(kernel.ready), saved.min(kernel.saved)),
                None => new += 1,
            }
        }
        if new == 0 {
            (ready, saved, 0)
        } else {
            (self.busy_until.max(self.now()) + model::COMPILE * new as f64, 0.0, new)
        }
    }

    fn now(&self) -> f64 {
        self.clock.unwrap_or(0.0)
    }

    pub fn choose(&self, job: &Job) -> Choice {
        let Outlook { side, times, .. } = job.outlook();
        if let Some(what) = job.obstacle {
            return Choice::OnlyOnHost(what);
        } else if self.retreat[0] > 0.0 {
            return Choice::OutOfMemory;
        } else if self.is_eager {
            return Choice::Gpu(times);
        } else if side == Side::Host {
            return Choice::Host(times);
        }
        let (ready, own_saving, _) = self.readiness(job);
        let wait = (ready - self.now()).max(0.0);
        let gain = job.times.host + job.copies_to(Side::Host) - times[1];
        let [saved, price] = match self.has_moved {
            true if wait == 0.0 => return Choice::Gpu(times),
            true => [own_saving + gain, wait],
            false => [self.saved + gain, wait + job.copies_to(Side::Gpu)],
        };
        if saved >= price { Choice::Gpu(times) } else { Choice::NotYet([saved.max(0.0), price]) }
    }

    /// Enters a job that is about to run. Says whether it has new kernels that should be [requested](Self::request).
    pub fn enter(&mut self, job: &Job, choice: Choice) -> bool {
        let outlook = job.outlook();
        let side = if choice == Choice::OutOfMemory { Side::Host } else { outlook.side };
        for input in job.inputs.iter().filter(|input| !input.is_shared) {
            if !input.residence.is_on(side) {
                input.residence.set_on_both();
            } else if !input.residence.is_on(if side == Side::Gpu { Side::Host } else { Side::Gpu }) {
                input.residence.set(side, outlook.regret);
            }
        }
        for (residence, bytes) in &job.outputs {
            if bytes.is_some() && side == Side::Gpu {
                residence.set_on_both()
            } else {
                residence.set(side, outlook.regret)
            }
        }
        self.saved = (self.saved + job.times.host - outlook.times[usize::from(side == Side::Gpu)]).max(0.0);
        self.retreat[0] = (self.retreat[0] - job.times.host).max(0.0);

        let (ready, _, new) = self.readiness(job);
        let is_wanted = side == Side::Gpu && (self.clock.is_some() || self.unrequested.len() < MOST_UNREQUESTED);
        if is_wanted && (new > 0 || choice.side() == Side::Host) {
            if self.kernels.len() >= MOST_KERNELS {
                self.kernels.clear();
            }
            self.busy_until = self.busy_until.max(ready);
            let gain = job.times.host + job.copies_to(Side::Host) - outlook.times[1];
            for key in kernel_keys(job.executable) {
                self.kernels.entry(key).or_insert(Kernel { ready, saved: 0.0 }).saved += gain.max(0.0);
            }
        }
        if choice.side() == Side::Gpu {
            self.clock = Some(self.now().max(ready) + model::TIME_PER_KERNEL_TIME * job.times.gpu);
        } else if let Some(clock) = &mut self.clock {
            *clock += model::TIME_PER_KERNEL_TIME * job.times.host;
        }
        is_wanted && new > 0 && choice.side() == Side::Host
    }

    /// Has the GPU's form of a job compiled in the background, and starts the driver once that is worth it.
    pub fn request(&mut self, request: Option<Request>) {
        self.unrequested.extend(request);
        let starts = self.clock.is_none() && self.saved >= STARTING_SAVING;
        if starts || (self.clock.is_some() && !self.unrequested.is_empty()) {
            self.clock.get_or_insert(0.0);
            self.background.prepare(self.unrequested.drain(..));
        }
    }

    /// Keeps work on the host for a while, since the GPU has no room.
    pub fn retreat(&mut self) {
        self.retreat = [self.retreat[1], 2.0 * self.retreat[1]];
    }
}
