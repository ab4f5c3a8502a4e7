//! Locks that survive `fork`.
//!
//! A forked child has only the thread that forked, so a lock that another thread held would stay locked for ever. The
//! child therefore never touches its parent's locked state, and starts with fresh state instead.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::sync::{Mutex, MutexGuard, PoisonError};

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// A number that differs from its value in every ancestor of this process, from [`start_counting`] on.
pub(crate) fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

#[cfg(not(unix))]
pub(crate) fn start_counting() {}

#[cfg(unix)]
pub(crate) fn start_counting() {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }
    // Not a `Once`, which is a lock itself. Threads that race here register twice, which does no harm.
    static REGISTERED: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    if !REGISTERED.load(Acquire) {
        // SAFETY: the handler only changes an atomic, which a child may do.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        REGISTERED.store(true, std::sync::atomic::Ordering::Release);
    }
}

/// A mutex whose value starts as the default in each process. It is meant to live for ever, and never drops a value.
pub(crate) struct PerProcess<T> {
    current: AtomicPtr<(u32, Mutex<T>)>,
    shared_like: PhantomData<Mutex<T>>,
}

impl<T: Default> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self { current: AtomicPtr::new(std::ptr::null_mut()), shared_like: PhantomData }
    }

    /// Locks this process's value. A panic under the lock doesn't poison it.
    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        loop {
            let current = self.current.load(Acquire);
            // SAFETY: the pointer is null, or comes from a box that is never freed.
            match unsafe { current.as_ref() } {
                Some((owner, mutex)) if *owner == generation() => {
                    return mutex.lock().unwrap_or_else(PoisonError::into_inner);
                }
                _ => self.replace(current),
            }
        }
    }

    #[cold]
    fn replace(&self, stale: *mut (u32, Mutex<T>)) {
        start_counting();
        let fresh = Box::into_raw(Box::new((generation(), Mutex::default())));
        if self.current.compare_exchange(stale, fresh, AcqRel, Acquire).is_err() {
            // SAFETY: another thread came first, so this box was never shared.
            drop(unsafe { Box::from_raw(fresh) });
        }
    }
}
