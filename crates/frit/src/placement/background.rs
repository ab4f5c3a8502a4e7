//! Starts the GPU's driver, and compiles for it, on a thread of its own. That only saves time: whoever needs the GPU or a kernel
//! sooner waits for it, or does the work.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, OnceLock};
use std::time::Duration;

use frit_fusion::{Compiler, Computation, Executable};
use frit_runtime::Device;

use crate::embedding::allow_threads;
use crate::execute::compile_all;
use crate::graph::lock;

/// The threads that compile. The host's kernels need the other cores meanwhile.
const COMPILING_THREADS: usize = 3;
/// The end of the process waits no longer for a driver that hangs.
const PATIENCE: Duration = Duration::from_secs(10);

/// The GPU of an automatic device.
pub(crate) struct Background {
    /// The automatic device's.
    pub name: String,
    gpu: OnceLock<Option<&'static Device>>,
    /// The process that has started the driver, or 0.
    started_in: AtomicU32,
    work: Mutex<Work>,
    has_ended: Condvar,
}

/// Something to compile.
pub(crate) struct Request {
    pub computation: Computation,
    pub needs_usual_gpu: bool,
}

#[derive(Default)]
struct Work {
    waiting: VecDeque<Request>,
    is_going_on: bool,
}

/// A driver crashes if the process ends while it is in use, and the main thread's destructors come before the driver's.
struct Waiter(&'static Background);

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0.finish();
    }
}

thread_local!(static WAITERS: RefCell<Vec<Waiter>> = const { RefCell::new(Vec::new()) });

impl Background {
    pub fn new(name: String) -> Self {
        Self { name, gpu: OnceLock::new(), started_in: 0.into(), work: Mutex::default(), has_ended: Condvar::new() }
    }

    /// Whether this process was forked from the one that has the driver.
    pub fn is_lost(&self) -> bool {
        ![0, std::process::id()].contains(&self.started_in.load(Relaxed))
    }

    /// Waits for the GPU, if there is one that can be used. If it is there and fails, the user is told once.
    pub fn gpu(&self) -> Option<&'static Device> {
        if self.is_lost() {
            return None;
        }
        self.started_in.store(std::process::id(), Relaxed);
        self.gpu.get().copied().unwrap_or_else(|| allow_threads(true, || self.open()))
    }

    fn open(&self) -> Option<&'static Device> {
        *self.gpu.get_or_init(|| {
            let named = self.name.split_once(':').map(|(_, gpu)| Device::open(gpu).map(Some));
            let tell = |error: &_| frit_runtime::notice(format_args!("all work stays on the host, since {error}"));
            named.unwrap_or_else(Device::preferred_gpu).inspect_err(tell).ok().flatten()
        })
    }

    /// Starts the driver if need be, and then compiles these.
    pub fn prepare(&'static self, requests: impl Iterator<Item = Request>) {
        self.started_in.store(std::process::id(), Relaxed);
        _ = WAITERS.try_with(|waiters| {
            let mut waiters = waiters.borrow_mut();
            if !waiters.iter().any(|waiter| std::ptr::eq(waiter.0, self)) {
                waiters.push(Waiter(self));
            }
        });
        let mut work = lock(&self.work);
        work.waiting.extend(requests);
        if !work.is_going_on {
            work.is_going_on = std::thread::Builder::new().name("frit GPU".into()).spawn(|| self.serve()).is_ok();
        }
    }

    fn serve(&self) {
        let gpu = self.open();
        let mut compiler = gpu.map(|gpu| Compiler::<Executable>::new(gpu.capabilities().clone()));
        loop {
            let mut work = lock(&self.work);
            let count = work.waiting.len().min(COMPILING_THREADS);
            let batch: Vec<_> = work.waiting.drain(..count).collect();
            if batch.is_empty() {
                work.is_going_on = false;
                return self.has_ended.notify_all();
            }
            drop(work);
            if let Some((gpu, compiler)) = gpu.zip(compiler.as_mut()) {
                let suited =
                    batch.iter().filter(|request| !request.needs_usual_gpu || super::is_like_usual(gpu.capabilities()));
                let executables: Vec<_> =
                    suited.map(|request| compiler.compile(&request.computation, &|_| None)).collect();
                let codes: Vec<_> =
                    executables.iter().flat_map(|executable| &executable.codes).map(|code| &**code).collect();
                compile_all(&codes, gpu, COMPILING_THREADS);
            }
        }
    }

    /// Gives up what hasn't begun, and waits for the rest.
    pub fn finish(&self) {
        if !self.is_lost() {
            let mut work = lock(&self.work);
            work.waiting.clear();
            drop(self.has_ended.wait_timeout_while(work, PATIENCE, |work| work.is_going_on));
        }
    }
}
