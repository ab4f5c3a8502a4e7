//! The thread pool's orderings, under a model of weak memory. An x86 CPU, or an emulator on one, would hide a fault in them.

#![cfg(all(target_arch = "x86_64", unix))]

#[path = "../src/host/mailbox.rs"]
mod mailbox;

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::AtomicUsize;
use loom::thread;
use mailbox::Mailbox;

/// A worker's mailbox, and the plain memory of two callers' jobs. Any access to that which isn't ordered fails the model.
#[derive(Default)]
struct Pool {
    mailbox: Mailbox,
    jobs: [UnsafeCell<u32>; 2],
}

impl Pool {
    fn add_to_job(&self, nth: usize, amount: u32) -> u32 {
        // SAFETY: the model checks that nothing races with this.
        self.jobs[nth].with_mut(|sum| unsafe {
            *sum += amount;
            *sum
        })
    }

    fn call(&self, nth: usize) {
        let job = 2 * (nth + 1);
        self.add_to_job(nth, 1);
        self.mailbox.offer(job);
        if !self.mailbox.withdraw(job) {
            while !self.mailbox.has_left(job) {
                thread::yield_now();
            }
        }
        assert!(!self.mailbox.offers(job) && [1, 11].contains(&self.add_to_job(nth, 0)));
    }

    fn serve(&self) {
        if self.mailbox.has_offer()
            && let Some(job) = self.mailbox.take()
        {
            assert_eq!(self.add_to_job(job / 2 - 1, 10), 11);
            self.mailbox.finish();
        }
    }
}

#[test]
fn a_worker_and_two_callers_see_each_others_writes() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(4);
    model.check(|| {
        let pool = Arc::new(Pool::default());
        let [worker, caller] = [pool.clone(), pool.clone()];
        let threads =
            [thread::spawn(move || (0..2).for_each(|_| worker.serve())), thread::spawn(move || caller.call(1))];
        pool.call(0);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
