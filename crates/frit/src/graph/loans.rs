//! Loans of a GPU's memory that have ended at a moment when the driver must not be called, as in a DLPack deleter.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use frit_runtime::Device;

use super::lock;
use crate::Loan;
use crate::embedding::allow_threads;

#[derive(Default)]
pub(crate) struct EndedLoans {
    /// Each with whether the device's later work is known to wait for the borrower's.
    loans: Mutex<Vec<(Loan, bool)>>,
    has_any: AtomicBool,
}

impl EndedLoans {
    pub fn push(&self, loan: Loan, is_in_order: bool) {
        let mut loans = lock(&self.loans);
        loans.push((loan, is_in_order));
        self.has_any.store(true, Relaxed);
    }

    /// Lets the memory serve again.
    #[inline]
    pub fn reclaim(&self, device: &Device) {
        if self.has_any.load(Relaxed) {
            self.drop_all(device);
        }
    }

    #[cold]
    fn drop_all(&self, device: &Device) {
        self.has_any.store(false, Relaxed);
        let loans = std::mem::take(&mut *lock(&self.loans));
        // The borrower's stream may be destroyed by now, so only waiting for all of them is safe. That fails only where
        // no work goes on.
        if loans.iter().any(|(_, is_in_order)| !is_in_order) {
            let _ = allow_threads(true, || device.synchronize_all());
        }
    }
}
