//! Arrays among threads, and at the end of the process.

use std::cell::RefCell;
use std::sync::{Barrier, Mutex};

use frit::prelude::*;

use crate::harness::*;

const THREADS: usize = 16;

/// Starts `work` on all threads at once, each with its number.
fn race(work: impl Fn(usize) + Sync) {
    let start = &Barrier::new(THREADS);
    let work = &work;
    std::thread::scope(|scope| {
        for thread in 0..THREADS {
            scope.spawn(move || {
                start.wait();
                work(thread);
            });
        }
    });
}

#[test]
fn an_array_that_many_threads_read_is_computed_once() {
    alone_on_each_device(|device| {
        for n in [3, large(device)] {
            let x = positions(&[n], device) * 3 + 1;
            assert_eq!(launches(device, || race(|_| assert_tabulates(&x, &[n], |i| 3 * i as i32 + 1))), 1);
        }
    });
}

#[test]
fn threads_write_to_their_own_clones() {
    on_each_device(|device| {
        let n = sized(device, 100_003, 1009);
        let shared = positions(&[THREADS, n], device) + 1;
        race(|thread| {
            let mut own = shared.clone();
            for _ in 0..5 {
                own.update(s![thread], |row| row + 1);
                own += 1;
                frit::eval(&own).unwrap();
            }
            assert_tabulates(&own, &[THREADS, n], |i| i as i32 + if i / n == thread { 11 } else { 6 });
        });
        assert_tabulates(&shared, &[THREADS, n], |i| i as i32 + 1);
    });
}

#[test]
fn the_process_ends_quietly_with_arrays_alive_and_work_queued() {
    const ENDING: &str = "FRIT_TEST_ENDING";
    static KEPT: Mutex<Vec<Array<f32>>> = Mutex::new(Vec::new());
    thread_local!(static LOCAL: RefCell<Vec<Array<f32>>> = const { RefCell::new(Vec::new()) });

    if let Ok(ending) = std::env::var(ENDING) {
        on_each_device(|device| {
            let x = tabulated(&[large(device)], device, |i| i as f32);
            let queued = x.sin();
            let also_queued = x.sum(..);
            frit::eval((&queued, &also_queued)).unwrap();
            KEPT.lock().unwrap().extend([queued, x.exp()]);
            LOCAL.with_borrow_mut(|arrays| arrays.extend([also_queued, x.log()]));
        });
        println!("work is queued");
        if ending == "exit" {
            std::process::exit(0);
        }
        return;
    }
    for ending in ["exit", "return"] {
        let mut child = frit_runtime::testing::this_program();
        child.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env(ENDING, ending);
        let output = child.output().unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success() && stdout.contains("work is queued"), "{}\n{stdout}\n{stderr}", output.status);
        assert!(stderr.lines().all(|line| line.starts_with("skipped ")), "{stderr}");
    }
}
