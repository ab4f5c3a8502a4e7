//! How a job passes between the thread that brings it and a worker.
//!
//! A worker that takes a job sees all that its caller wrote before the offer. Once the caller has withdrawn the job, or seen the worker
//! leave it, it sees all that the worker wrote. A model checker tests that for every order that a weak memory allows, with its own atomics.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::AtomicUsize;

const IDLE: usize = 0;
/// Added to a job's address while the worker is on it.
const TAKEN: usize = 1;

/// [`IDLE`], or the address of a job that is offered or [`TAKEN`]. It has a pair of cache lines to itself, since they are fetched in pairs.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Mailbox(AtomicUsize);

impl Mailbox {
    /// Does nothing if the worker is busy with another caller's job.
    pub fn offer(&self, job: usize) {
        _ = self.0.compare_exchange(IDLE, job, AcqRel, Relaxed);
    }

    pub fn offers(&self, job: usize) -> bool {
        self.0.load(Relaxed) == job
    }

    /// Takes an offer back. Says whether that is the end of it; otherwise the worker is on the job.
    pub fn withdraw(&self, job: usize) -> bool {
        self.0.fetch_update(AcqRel, Acquire, |offer| (offer == job).then_some(IDLE)) != Err(job + TAKEN)
    }

    pub fn has_left(&self, job: usize) -> bool {
        self.0.load(Acquire) != job + TAKEN
    }

    /// The rest is for the worker.
    pub fn has_offer(&self) -> bool {
        self.0.load(Relaxed) != IDLE
    }

    pub fn take(&self) -> Option<usize> {
        self.0.fetch_update(Acquire, Relaxed, |offer| (offer != IDLE).then_some(offer + TAKEN)).ok()
    }

    pub fn finish(&self) {
        self.0.store(IDLE, Release);
    }
}
