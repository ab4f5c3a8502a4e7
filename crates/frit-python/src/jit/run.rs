//! Runs a jitted function's code on the host, and serves its requests.
//!
//! Each call of machine code is a *run*, with a frame and a heap of its own. The function's main code is one, and each range
//! of a parallel loop that a thread takes is another.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use frit::embedding::{self, compiled};
use frit_runtime::{Binding, Interruption};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::code::{Code, Request};
use super::heap::{Block, Heap};
use super::intrinsics::{OPERANDS, REQUEST, RUN, SEEN};
use super::objects::Words;
use super::or_raise;
use super::signature::Signature;
use super::ticks::{TICKS, Ticking};
use crate::interpreter::allow_threads;

/// The failure of the runs that share a loop. Of several, the one of the earliest turns counts, as it would in order.
struct Failure {
    /// The runs that start at this work-group or later must stop.
    from: AtomicUsize,
    error: Mutex<Option<PyErr>>,
}

struct Run<'a, 'h> {
    code: &'a Code,
    heap: &'a mut Heap<'h>,
    /// The GPU that the function's arrays are on, or else the host.
    device: &'a frit::Device,
    first_group: usize,
    failure: &'a Failure,
}

impl Failure {
    fn new() -> Self {
        Self { from: usize::MAX.into(), error: Mutex::new(None) }
    }

    fn record(&self, group: usize, error: PyErr) {
        let mut known = self.error.lock().unwrap_or_else(PoisonError::into_inner);
        if group < self.from.fetch_min(group, Relaxed) {
            *known = Some(error);
        }
    }

    /// Runs the handlers of signals, if this is Python's main thread.
    fn watch(&self) {
        if let Some(Err(error)) = Python::try_attach(|py| py.check_signals()) {
            self.from.store(0, Relaxed);
            *self.error.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
        }
    }

    fn outcome(self) -> PyResult<()> {
        self.error.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), Err)
    }
}

/// What code calls for a request. It must exit unless this gives 0.
unsafe extern "C" fn serve(arguments: *const u64) -> u64 {
    // SAFETY: the first argument is the frame that `Run::start` has made, which holds the run's address. The code waits.
    let (run, frame) = unsafe {
        let frame = std::ptr::with_exposed_provenance_mut::<u64>(*arguments as usize);
        let run = &mut *std::ptr::with_exposed_provenance_mut::<Run<'_, '_>>(*frame.add(RUN) as usize);
        let words = run.code.frame_words;
        (run, std::slice::from_raw_parts_mut(frame, words))
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| run.answer(frame)));
    let panicked = |_| Err(PyRuntimeError::new_err("frit has failed in a compiled function; please report this"));
    if let Err(error) = outcome.unwrap_or_else(panicked) {
        run.failure.record(run.first_group, error);
    }
    (run.failure.from.load(Relaxed) <= run.first_group).into()
}

/// The roots at the end of a request's operands, after their number.
fn live_roots(words: &[u64]) -> &[u64] {
    &words[1..=words[0] as usize]
}

/// The error that a `Raise` request stands for.
fn raised(py: Python<'_>, code: &Code, frame: &[u64], heap: &Heap<'_>) -> PyErr {
    let Request::Raise { raiser, arguments } = &code.requests[frame[REQUEST] as usize - 1] else {
        unreachable!("a loop's code exits only with an error")
    };
    let objects = code.objects.bind(py);
    let arguments = arguments.object(&mut &frame[OPERANDS..], heap, objects, false);
    let raise = |arguments: Bound<'_, PyAny>| objects.get_item(*raiser)?.call1(arguments.cast::<PyTuple>()?).map(drop);
    arguments.and_then(raise).expect_err("it only raises")
}

impl Run<'_, '_> {
    /// Runs work-groups up to `end`, and leaves their last request in `frame`.
    fn start(&mut self, end: usize, scalars: &[u64], frame: &mut Words) {
        let code = self.code;
        assert_eq!(scalars.len(), code.scalars, "the code gets the scalars that it was compiled for");
        let groups = self.first_group..end;
        frame.resize(code.frame_words, 0);
        frame[SEEN] = TICKS.load(Relaxed);
        frame[RUN] = std::ptr::from_mut(self).expose_provenance() as u64;
        let mut arguments = Words::new();
        arguments.extend([frame.as_mut_ptr().expose_provenance() as u64, TICKS.as_ptr().expose_provenance() as u64]);
        arguments.resize(2 + code.buffers, 0);
        arguments.push((serve as *const ()).expose_provenance() as u64);
        arguments.extend_from_slice(scalars);
        // SAFETY: these are the arguments that `Piece::kernel` declares. The compiler checks every access against its
        // array, and the heap keeps the arrays. As with NumPy's functions, keeping threads apart is the program's part.
        unsafe { code.function.run(groups, &arguments) }
    }

    fn answer(&mut self, frame: &mut [u64]) -> PyResult<()> {
        let Some(number) = std::mem::take(&mut frame[REQUEST]).checked_sub(1) else {
            frame[SEEN] = TICKS.load(Relaxed);
            self.failure.watch();
            return Ok(());
        };
        let words = &mut frame[OPERANDS..];
        match &self.code.requests[number as usize] {
            &Request::Allocate { dtype, is_on_host } => {
                let device = if is_on_host { &self.code.device } else { self.device };
                words[0] = self.heap.allocate(words[0], dtype, device, live_roots(&words[1..]))?;
            }
            Request::Call { function, arguments, result } => Python::attach(|py| {
                let objects = self.code.objects.bind(py);
                let mut rest = &words[..];
                let arguments = arguments.object(&mut rest, self.heap, objects, false)?;
                self.heap.keep_only(live_roots(rest));
                let returned = objects.get_item(*function)?.call1(arguments.cast::<PyTuple>()?)?;
                let mut answers = Words::new();
                result.words(&returned, self.heap, &mut answers)?;
                words[..answers.len()].copy_from_slice(&answers);
                PyResult::Ok(())
            })?,
            Request::Launch { compiler, code } => {
                if code.get().is_none() {
                    let compile = |py: Python<'_>| {
                        self.code.objects.bind(py).get_item(*compiler)?.call0()?.extract().map_err(PyErr::from)
                    };
                    _ = code.set(Python::attach(compile)?);
                }
                let code = code.get().expect("it has been compiled").get();
                let [groups, work, ref rest @ ..] = words[..] else { unreachable!("a launch has a size") };
                if embedding::is_host(&code.device) {
                    self.share_out(code, groups as usize, work, &rest[..code.scalars])?;
                } else {
                    self.launch(code, groups, rest)?;
                }
            }
            Request::Fetch => {
                let [root, offset, bytes, target] = *words.first_chunk().expect("a fetch has four operands");
                // SAFETY: the target is a block of the host with room for the bytes, and the code waits.
                let target = unsafe {
                    std::slice::from_raw_parts_mut(
                        std::ptr::with_exposed_provenance_mut(target as usize),
                        bytes as usize,
                    )
                };
                self.wait()?;
                or_raise(self.heap.block(root).buffer().read(offset as usize, target))?;
            }
            Request::Return { .. } | Request::Raise { .. } => unreachable!("code exits with these"),
        }
        Ok(())
    }

    fn share_out(&self, code: &Code, groups: usize, work: u64, scalars: &[u64]) -> PyResult<()> {
        let failure = Failure::new();
        let outer = &*self.heap;
        let device = self.device;
        let task = |groups: std::ops::Range<usize>| {
            if failure.from.load(Relaxed) <= groups.start {
                return;
            }
            let mut heap = Heap::within(outer);
            let mut frame = Words::new();
            let mut run = Run { code, heap: &mut heap, device, first_group: groups.start, failure: &failure };
            run.start(groups.end, scalars, &mut frame);
            if frame[REQUEST] != 0 {
                failure.record(groups.start, Python::attach(|py| raised(py, code, &frame, &heap)));
            }
        };
        or_raise(compiled::runtime(&code.device).share_out(groups, work, &task, &|| failure.watch()))?;
        failure.outcome()
    }

    /// Queues a kernel on the GPU. If it has checks, this waits for their verdict.
    fn launch(&self, code: &Code, groups: u64, words: &[u64]) -> PyResult<()> {
        let runtime = compiled::runtime(self.device);
        let mut frame = vec![0; 8 * code.frame_words];
        let mut status = or_raise(runtime.allocate(frame.len()))?;
        if !code.requests.is_empty() {
            or_raise(status.write(0, &frame))?;
        }
        let (roots, scalars) = words.split_at(code.buffers);
        let buffers = std::iter::once(&status).chain(roots.iter().map(|&root| self.heap.block(root).buffer()));
        let buffers: Vec<_> = buffers.map(|buffer| Binding { buffer, offset: 0 }).collect();
        let groups =
            i32::try_from(groups).map_err(|_| PyRuntimeError::new_err("a parallel loop is too long for a GPU"))?;
        // SAFETY: as in `start`.
        or_raise(unsafe {
            runtime.launch(&code.function, groups.max(0) as u32, &buffers, &scalars[..code.scalars], 0)
        })?;
        if !code.requests.is_empty() {
            self.wait()?;
            or_raise(status.read(0, &mut frame))?;
            let frame: Vec<u64> = frame.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
            if frame[REQUEST] != 0 {
                return Err(Python::attach(|py| raised(py, code, &frame, self.heap)));
            }
        }
        Ok(())
    }

    /// Waits for the GPU, and meanwhile runs the handlers of signals.
    fn wait(&self) -> PyResult<()> {
        loop {
            match Interruption::new(|| true).wait_for(compiled::runtime(self.device)) {
                Err(frit_runtime::Error::Interrupted) => Python::attach(|py| py.check_signals())?,
                outcome => return or_raise(outcome),
            }
        }
    }
}

/// Runs a function's main code, and gives its result.
pub fn call<'py>(code: &Bound<'py, Code>, signature: &mut Signature<'py>) -> PyResult<Bound<'py, PyAny>> {
    let py = code.py();
    let code = code.get();
    let Signature { words, heap, on_gpu, .. } = signature;
    let gpu = heap.given.iter().find_map(Block::gpu);
    let failure = Failure::new();
    let mut frame = Words::new();
    let mut run = Run { code, heap, device: gpu.as_ref().unwrap_or(&code.device), first_group: 0, failure: &failure };
    if code.has_loops {
        let _ticking = Ticking::start()?;
        let mut start = || run.start(1, words, &mut frame);
        if gpu.is_some() { allow_threads(&mut start) } else { py.detach(start) }
    } else {
        run.start(1, words, &mut frame);
    }
    // NumPy's read-only copies of them follow.
    on_gpu.iter().try_for_each(|array| array.get().change(py, |_| Ok(())))?;
    failure.outcome()?;
    match &code.requests[frame[REQUEST] as usize - 1] {
        Request::Return { form, is_ours } => {
            form.object(&mut &frame[OPERANDS..], heap, code.objects.bind(py), *is_ours)
        }
        _ => Err(raised(py, code, &frame, heap)),
    }
}
