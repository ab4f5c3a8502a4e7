//! Evaluations that an interpreter's signals interrupt at every chance.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use frit::embedding::{Interpreter, set_interpreter};
use frit::prelude::*;
use frit_runtime::testing::isolated;

use crate::harness::*;

/// The launches after which a signal comes, how many signals are still to come, and whether their handler raises.
static AFTER: AtomicUsize = AtomicUsize::new(0);
static SIGNALS: AtomicUsize = AtomicUsize::new(0);
static RAISES: AtomicBool = AtomicBool::new(false);

fn launched() -> usize {
    Device::host().unwrap().stats().launches as usize
}

fn handle_signal() -> bool {
    SIGNALS.fetch_sub(1, Relaxed);
    AFTER.store(launched(), Relaxed);
    RAISES.load(Relaxed)
}

fn signal(times: usize, after_launches: usize, raises: bool) {
    let is_signalled = || SIGNALS.load(Relaxed) > 0 && launched() > AFTER.load(Relaxed);
    set_interpreter(Interpreter { allow_threads: |work| work(), is_signalled, handle_signal, line: || None });
    AFTER.store(launched() + after_launches, Relaxed);
    SIGNALS.store(times, Relaxed);
    RAISES.store(raises, Relaxed);
}

/// Runs `test` where it can have an interpreter, with a table of so many rows that takes long to compute.
fn with_table(test: impl FnOnce(&dyn Fn(usize) -> Array<f64>)) {
    isolated(&[("FRIT_THREADS", "2")], || {
        let host = Device::host().unwrap();
        if host.name() != "host:portable" {
            let x = tabulated(&[100_000], &host, |i| i as f64 / 1e5);
            test(&|rows| (x.slice(s![..rows, NewAxis]) * &x).sin().sin());
        }
    });
}

#[test]
fn work_goes_on_where_it_stopped() {
    with_table(|table| {
        let expected = table(3000).sum(1).to_vec().unwrap();
        // Work that started again at each signal would never end.
        signal(usize::MAX, 0, false);
        assert_elements(&table(3000).sum(1), expected);
        assert!(SIGNALS.load(Relaxed) < usize::MAX, "a signal was handled");
    });
}

#[test]
fn a_write_that_is_given_up_is_made_once_later() {
    with_table(|table| {
        let start = || tabulated(&[1 << 20], &Device::host().unwrap(), |i| i as f64);
        type Write<'a> = &'a dyn Fn(&mut Array<f64>);
        let writes: [Write; 3] = [
            &|x| x.update(s![..3000], |part| part + table(3000).sum(1)),
            // The threads share the first scatter by copies of its target, and the second by parts.
            &|x| *x = (table(1000) * 9.0).cast::<u8>().bincount_weighted(&table(1000), 0),
            &|x| {
                x.scatter(
                    &Array::<i32>::arange(0, 100_000_000, 1, &x.device().unwrap()).minimum(999_999),
                    0,
                    1.0,
                    Scatter::Max,
                )
            },
        ];
        for write in writes {
            let [mut expected, mut x] = [start(), start()];
            write(&mut expected);
            frit::eval(&expected).unwrap();
            write(&mut x);
            // Each attempt gets one launch further, so one of them stops inside the write.
            let is_stopped = |&after: &usize| {
                signal(1, after, true);
                matches!(frit::eval(&x), Err(frit::Error::Interrupted))
            };
            assert!((0..4).take_while(is_stopped).count() > 0);
            signal(0, 0, false);
            assert_elements(&x, expected.to_vec().unwrap());
        }
    });
}
