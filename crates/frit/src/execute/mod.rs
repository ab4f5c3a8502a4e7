//! Runs executables on a device. This file compiles their kernels, `run` takes their steps, `replay` does so for
//! captured ones, and `immediate` for small ones on the host.

mod immediate;
mod replay;
mod run;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;

use frit_fusion::{Binding, Code, Executable};
use frit_runtime::{Device, Function, Replays};
use smallvec::SmallVec;

pub use immediate::Immediate;
pub(crate) use run::{Frame, STATUS_BYTES};

use crate::embedding::allow_threads;
use crate::{Error, Result};

/// An executable, and its kernels as far as they have been compiled.
pub(crate) struct Compiled {
    pub executable: Executable,
    /// The device's cache owns them, so its bound holds.
    functions: Mutex<Vec<Weak<Function>>>,
    /// Set if it is captured.
    replays: Option<Mutex<Replays>>,
}

/// The kernel of each of an executable's codes, unless a library does its work.
type Functions = SmallVec<[Option<Arc<Function>>; 2]>;

impl From<Executable> for Compiled {
    fn from(executable: Executable) -> Self {
        Self {
            functions: Mutex::new(executable.codes.iter().map(|_| Weak::new()).collect()),
            replays: None,
            executable,
        }
    }
}

impl Compiled {
    pub fn for_replay(self) -> Self {
        Self { replays: Some(Mutex::default()), ..self }
    }

    #[inline]
    fn functions(&self, device: &Device, binding: &Binding) -> Result<Functions> {
        let mut known = self.functions.lock().unwrap_or_else(PoisonError::into_inner);
        let codes = &self.executable.codes;
        let is_missing = |(known, code): &(&Weak<Function>, &Arc<Code>)| {
            known.strong_count() == 0 && !code.is_library() && !device.has_function(&code.key)
        };
        // The host compiles about as fast as a thread starts.
        let later: Vec<&Code> = match codes.len() > 1 && !device.capabilities().is_synchronous {
            true => known.iter().zip(codes).filter(is_missing).skip(1).map(|(_, code)| &**code).collect(),
            false => Vec::new(),
        };
        let mut in_order = || {
            let mut functions = Functions::new();
            for (known, code) in known.iter_mut().zip(codes) {
                let function = || known.upgrade().map_or_else(|| self.compile(code, device, binding, known), Ok);
                functions.push((!code.is_library()).then(function).transpose()?);
            }
            Ok(functions)
        };
        if later.is_empty() {
            in_order()
        } else {
            allow_threads(true, || compile_meanwhile(&later, device, crate::threads().unwrap_or(1), in_order))
        }
    }

    #[cold]
    fn compile(
        &self,
        code: &Code,
        device: &Device,
        binding: &Binding,
        known: &mut Weak<Function>,
    ) -> Result<Arc<Function>> {
        let lower = || {
            if device.capabilities().is_synchronous {
                self.summon_workers(binding);
            }
            code.lower()
        };
        let function = allow_threads(true, || device.function(&code.key, lower)).map_err(Error::of_device)?;
        *known = Arc::downgrade(&function);
        Ok(function)
    }

    /// Has the host's threads come up for the first launch, while its kernels compile.
    fn summon_workers(&self, binding: &Binding) {
        let Some(step) = self.executable.steps.first() else { return };
        let mut first = None;
        step.each_launch(&mut |launch| _ = first.get_or_insert(launch));
        if let Some(launch) = first {
            frit_runtime::summon_workers(binding.count(launch.groups), binding.of(launch.work) as u64);
        }
    }
}

/// Fills the device's cache with some kernels, on so many threads.
pub(crate) fn compile_all(codes: &[&Code], device: &Device, threads: usize) {
    compile_meanwhile(codes, device, threads + 1, || {});
}

/// Has other threads compile some kernels during `work`. They only fill the device's cache, so whatever fails there, the
/// start of a thread too, is left to the one that needs the kernel.
fn compile_meanwhile<T>(codes: &[&Code], device: &Device, threads: usize, work: impl FnOnce() -> T) -> T {
    let next = AtomicUsize::new(0);
    let help = || {
        while let Some(code) = codes.get(next.fetch_add(1, Relaxed)) {
            drop(device.function(&code.key, || code.lower()));
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads.min(codes.len() + 1) {
            drop(thread::Builder::new().name("frit compiler".into()).spawn_scoped(scope, help));
        }
        work()
    })
}
