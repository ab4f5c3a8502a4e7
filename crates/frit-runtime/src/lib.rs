//! Internal to frit: devices, buffers, the memory pool and the kernel cache.
//!
//! A [`Device`] is a handle on one in-order queue. The queues of one device share its pool and its cache, which are the
//! same code for every back end, as is the order among the queues. A back end is a folder that implements the traits in `backend`, and a line in `registry`.

mod backend;
mod buffer;
mod cache;
mod copy;
mod cuda;
mod device;
mod error;
mod foreign;
mod fork;
pub mod headroom;
mod host;
mod inline;
mod interruption;
mod library;
mod limits;
mod opencl;
mod pool;
mod profile;
mod queue;
mod registry;
mod replay;
mod settings;
mod sharing;
#[cfg(feature = "testing")]
pub mod testing;
mod wavefront;

pub use buffer::{Binding, Buffer};
pub use cache::bundle::{Packed, add_bundle, add_embedded_bundle, pack};
pub use cache::folder::{CacheUsage, cache_usage, clear_cache};
pub use device::{Device, Function, Stats};
pub use error::Error;
pub use foreign::{Argument, ForeignFunction, Geometry, Language, Parameter, Source};
pub use host::{keep_workers_awake, summon_workers};
pub use interruption::Interruption;
pub use limits::Limits;
pub use profile::{Activity, Lines, is_profiling, set_lines, set_profile};
pub use queue::Event;
pub use replay::{Queued, Replays};
pub use settings::{MOST_THREADS, set_cache_folder, set_cache_size, set_threads, threads};
pub use sharing::Sharing;
pub use wavefront::{Phase, Skewed, Wavefront};

/// Tells the user of something that costs them time, on the standard error stream.
pub fn notice(what: std::fmt::Arguments<'_>) {
    // Not `eprintln!`, which panics if nobody is listening.
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("frit: warning: {what}\n").as_bytes());
}
