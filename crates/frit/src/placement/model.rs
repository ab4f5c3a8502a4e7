//! What work and copies are taken to cost on each side, in nanoseconds. No figure comes from a clock, or from the setting for threads.
//! They were fitted to whole programs on 16 cores of a Xeon beside an H200, and are within about three times for most evaluations.

use std::sync::LazyLock;

use frit_fusion::{Binding, Executable, Launch};

use crate::Capabilities;

/// A launch on the host, and what it takes to bring other threads in.
const HOST_LAUNCH: f64 = 200.0;
const HOST_SHARING: f64 = 3_000.0;
/// The [cost](Launch::cost) that makes another thread worth it.
const COST_PER_THREAD: f64 = (1 << 19) as f64;
/// The cost that a core gets through in a nanosecond.
const CORE_RATE: f64 = 44.0;
/// So many threads are their number to this power as fast as one. A library's gain less, and its work is the harder.
const SCALING: f64 = 0.7;
const LIBRARY_SCALING: f64 = 0.35;
/// Cores share the memory, so more than these gain little.
const MOST_CORES: usize = 32;

/// A launch on a GPU, from the host's side.
const GPU_LAUNCH: f64 = 5_000.0;
/// The rate of each of a GPU's compute units. An H100 has 132, and moves 3,000 bytes in a nanosecond.
const UNIT_RATE: f64 = 45.0;
/// With more than this in one of the host's work-groups, a launch has too few independent parts to fill a GPU.
const MOST_COST_OF_A_GROUP: f64 = (1 << 22) as f64;

/// A copy's start and end, and the bytes in each nanosecond between them.
const COPY_LATENCY: f64 = 8_000.0;
const COPY_RATE: f64 = 25.0;

/// The driver's start, with its context and its compiler.
pub(super) const DRIVER_START: f64 = 400e6;
/// What each new kernel adds, when several are compiled at once.
pub(super) const COMPILE: f64 = 10e6;
/// Programs spend about as long outside their kernels as in them, and the driver works through both.
pub(super) const TIME_PER_KERNEL_TIME: f64 = 2.0;

/// The GPU that is reckoned with until the real one is known.
pub(crate) fn usual_gpu() -> &'static Capabilities {
    static USUAL: LazyLock<Capabilities> = LazyLock::new(|| Capabilities::gpu(132));
    &USUAL
}

pub(crate) fn copy_time(bytes: usize) -> f64 {
    COPY_LATENCY + bytes as f64 / COPY_RATE
}

/// A computation's time on each side, with its arrays there.
#[derive(Clone, Copy, Default)]
pub(crate) struct Times {
    pub host: f64,
    pub gpu: f64,
}

impl Times {
    /// Both come from the host's executable, since a GPU's can't be had before its driver has started.
    pub fn of(executable: &Executable, binding: &Binding, has_f64: bool, [host, gpu]: [&Capabilities; 2]) -> Self {
        let mut times = Self::default();
        let mut add = |launch: &Launch| {
            let cost = binding.of(launch.cost) as f64;
            let groups = binding.of(launch.groups).max(1) as f64;
            let is_library = executable.codes[launch.code].is_library();
            let parts = if is_library { f64::INFINITY } else { groups };
            let threads = (cost / COST_PER_THREAD).min(parts).clamp(1.0, host.cores.min(MOST_CORES) as f64);
            let rate = CORE_RATE * threads.powf(if is_library { LIBRARY_SCALING } else { SCALING });
            times.host += HOST_LAUNCH + if threads >= 2.0 { HOST_SHARING } else { 0.0 } + cost / rate;

            let units = f64::from(gpu.compute_units);
            let units = if cost / parts > MOST_COST_OF_A_GROUP { units.min(parts) } else { units };
            // Memory is as quick for any type, and a read takes 2 for each byte.
            let arithmetic = (cost - 4.0 * binding.of(launch.bytes_read) as f64).max(0.0);
            let slower = if has_f64 { arithmetic * f64::from(gpu.f64_slowdown.saturating_sub(2)) / 2.0 } else { 0.0 };
            times.gpu += GPU_LAUNCH.max((cost + slower) / (UNIT_RATE * units));
        };
        executable.steps.iter().for_each(|step| step.each_launch(&mut add));
        times
    }
}
