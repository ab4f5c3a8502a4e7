//! The mutable place behind an array and its views. A Rust array is a value, so a write replaces what the cell holds.

use std::cell::UnsafeCell;
use std::ffi::c_ulong;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use frit::{AnyArray, Loan, embedding};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;

use crate::attached::Attached;
use crate::beside::copies::WatchedCopy;
use crate::beside::wrapping::Source;
use crate::interpreter::at_fork;

/// The threads that hold a cell's lock, or wait for one. A child that was forked meanwhile could never take it.
static HOLDERS: Attached<usize> = Attached::new(0);
/// The threads that are about to fork. Others take no cell's lock until they are done.
static FORKING: Attached<usize> = Attached::new(0);
/// How long each side sleeps before it looks at the other's count again.
const PAUSE: Duration = Duration::from_micros(200);

unsafe extern "C" {
    safe fn PyThread_get_thread_ident() -> c_ulong;
}

pub struct Cell {
    lock: Mutex<()>,
    /// The thread that has the lock, or 0.
    holder: Attached<c_ulong>,
    contents: UnsafeCell<Contents>,
}

// SAFETY: the contents are reached under the lock, or by `peek` while nobody has it or can take it.
unsafe impl Sync for Cell {}

pub struct Contents {
    /// It carries no mistake, and its shape and type never change.
    pub value: AnyArray,
    pub ties: Option<Box<Ties>>,
}

/// What connects a cell with other libraries' memory. Most cells have none of it.
#[derive(Default)]
pub struct Ties {
    /// The NumPy array whose memory this is, until nothing else refers to it.
    pub source: Option<Source>,
    /// The device that the arrays are on, while the memory has to stay elsewhere because it is shared: on the host for a GPU's
    /// arrays, and on the GPU for an automatic device's.
    pub bound_for: Option<frit::Device>,
    /// How often the memory has been copied there for an operation.
    pub uploads: usize,
    pub mirror: Option<Mirror>,
    pub is_read_only: bool,
    /// A loan for the cell's whole life, since a bare address has been given out.
    pub pin: Option<Loan>,
    pub copies: Vec<WatchedCopy>,
}

/// A copy on the GPU of small memory that has to stay on the host. It serves for as long as the bytes are what they were.
pub struct Mirror {
    bytes: Vec<u8>,
    value: AnyArray,
}

/// A locked cell. A thread holds one at a time, and runs no Python code meanwhile but a signal's handler.
pub struct Guard<'a> {
    contents: &'a mut Contents,
    _lock: MutexGuard<'a, ()>,
    holder: &'a Attached<c_ulong>,
    py: Python<'a>,
}

impl Cell {
    #[inline]
    pub fn new(value: AnyArray) -> Self {
        Self {
            lock: Mutex::new(()),
            holder: Attached::new(0),
            contents: UnsafeCell::new(Contents { value, ties: None }),
        }
    }

    /// The value, as an operand to use at once, if that takes no lock and the cell has no ties. So it is, as a rule.
    #[inline(always)]
    pub fn peek(&self, py: Python<'_>) -> Option<AnyArray> {
        // SAFETY: no thread holds a cell, and none can count itself in while we have the interpreter's lock.
        let contents = (HOLDERS.get(py) == 0).then(|| unsafe { &*self.contents.get() })?;
        contents.ties.is_none().then(|| embedding::alias(&contents.value))
    }

    /// Looks at the value in place, if that takes no lock and no copy of it has to follow its changes. `look` must not run
    /// Python code, release the interpreter's lock or reach a cell.
    #[inline(always)]
    pub fn with_value<T>(&self, py: Python<'_>, look: impl FnOnce(&mut AnyArray) -> Option<T>) -> Option<T> {
        // SAFETY: as for `peek`.
        let contents = (HOLDERS.get(py) == 0).then(|| unsafe { &mut *self.contents.get() })?;
        let is_plain = contents.ties.as_ref().is_none_or(|ties| ties.bound_for.is_none() && ties.copies.is_empty());
        is_plain.then(|| look(&mut contents.value))?
    }

    #[inline]
    pub fn lock<'a>(&'a self, py: Python<'a>) -> Guard<'a> {
        let thread = PyThread_get_thread_ident();
        assert!(self.holder.get(py) != thread, "a signal's handler can't use an array that is being written to");
        while FORKING.get(py) > 0 {
            py.detach(|| std::thread::sleep(PAUSE));
        }
        HOLDERS.set(py, HOLDERS.get(py) + 1);
        let _lock = self.lock.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        self.holder.set(py, thread);
        // SAFETY: the guard keeps the lock for as long as this reference.
        let contents = unsafe { &mut *self.contents.get() };
        if contents.ties.is_some() {
            contents.claim_if_alone(py);
        }
        Guard { contents, _lock, holder: &self.holder, py }
    }
}

impl Drop for Contents {
    #[inline]
    fn drop(&mut self) {
        embedding::small::recycle(&mut self.value);
    }
}

impl Contents {
    pub fn ties_mut(&mut self) -> &mut Ties {
        self.ties.get_or_insert_default()
    }

    /// Whether the memory isn't on the arrays' device.
    #[inline]
    pub fn is_away(&self) -> bool {
        self.ties.as_ref().is_some_and(|ties| ties.bound_for.is_some())
    }

    /// Whether the memory is the host's, or would be when it is asked for.
    pub fn is_on_host(&self) -> bool {
        self.value.device().is_ok_and(|device| embedding::is_host(&device))
    }

    /// Moves the memory of an automatic device's arrays to its GPU. It stays there if it is shared before the cell is unlocked.
    pub fn move_to(&mut self, gpu: &frit::Device) -> frit::Result<()> {
        let device = self.value.device()?;
        if !embedding::is_automatic(&device) || embedding::is_host(gpu) {
            return Ok(());
        } else if embedding::is_shared(&self.value) {
            let refusal =
                "an array that shares its memory with NumPy can't move to the GPU; make a copy with frit.array";
            return Err(frit::Error::Device(refusal.into()));
        }
        let moved = self.value.to_device(gpu);
        moved.size()?;
        self.value = moved;
        self.ties_mut().bound_for = Some(device);
        Ok(())
    }

    /// The whole value on a GPU, if it is small and is being used again. Each copy counts as an upload.
    pub fn mirrored(&mut self, device: &frit::Device) -> Option<AnyArray> {
        /// Comparing so many takes about as long as a few launches.
        const MOST_BYTES: usize = 4 << 20;
        let ties = self.ties.as_mut().filter(|ties| ties.uploads > 0)?;
        let len = Some(self.value.size().ok()? * self.value.dtype().ok()?.size()).filter(|&len| len <= MOST_BYTES)?;
        let address = std::ptr::with_exposed_provenance(embedding::small::address(&self.value)?);
        // SAFETY: the value keeps its elements there. A thread that changes them meanwhile races with us as it would with NumPy.
        let bytes: &[u8] = unsafe { std::slice::from_raw_parts(address, len) };
        if ties.mirror.as_ref().is_none_or(|mirror| mirror.bytes != bytes) {
            ties.uploads += usize::from(ties.mirror.is_some());
            let bytes = bytes.to_vec();
            let shape: Vec<isize> = self.value.shape().ok()?.into_iter().map(usize::cast_signed).collect();
            let value = embedding::from_bytes(&bytes, &shape, self.value.dtype().ok()?, device).ok()?;
            ties.mirror = Some(Mirror { bytes, value });
        }
        ties.mirror.as_ref().map(|mirror| mirror.value.clone())
    }

    /// Adopts NumPy's memory once nothing else refers to it, and then moves it to the arrays' device.
    #[cold]
    fn claim_if_alone(&mut self, py: Python<'_>) {
        let Some(ties) = &mut self.ties else { return };
        if ties.source.as_ref().is_some_and(|source| source.is_alone(py)) {
            // SAFETY: NumPy allocated the memory, and the buffer holds the only reference that leads to it.
            unsafe { embedding::adopt(&self.value) };
            ties.source = None;
        }
        if let Some(device) = ties.bound_for.as_ref().filter(|_| !embedding::is_shared(&self.value)) {
            let moved = self.value.to_device(device);
            // After a failure the memory stays, and the operation that needs it on the device reports why.
            if moved.size().is_ok() {
                self.value = moved;
                ties.bound_for = None;
                ties.mirror = None;
            }
        }
        let Ties { source, bound_for, is_read_only, pin, copies, .. } = &**ties;
        if source.is_none() && bound_for.is_none() && !is_read_only && pin.is_none() && copies.is_empty() {
            self.ties = None;
        }
    }
}

impl Deref for Guard<'_> {
    type Target = Contents;

    #[inline]
    fn deref(&self) -> &Contents {
        self.contents
    }
}

impl DerefMut for Guard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Contents {
        self.contents
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.holder.set(self.py, 0);
        HOLDERS.set(self.py, HOLDERS.get(self.py) - 1);
    }
}

#[pyfunction]
fn before_fork(py: Python<'_>) {
    FORKING.set(py, FORKING.get(py) + 1);
    while HOLDERS.get(py) > 0 {
        py.detach(|| std::thread::sleep(PAUSE));
    }
}

#[pyfunction]
fn in_parent(py: Python<'_>) {
    FORKING.set(py, FORKING.get(py).saturating_sub(1));
}

#[pyfunction]
fn in_child(py: Python<'_>) {
    FORKING.set(py, 0);
}

/// This must follow [`crate::interpreter::register`]. Python calls the later hook first, and a cell's holder may still
/// need the evaluators that the other one stops.
pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    at_fork(wrap_pyfunction!(before_fork, py)?, wrap_pyfunction!(in_parent, py)?, wrap_pyfunction!(in_child, py)?)
}
