//! All the pending graphs of a device together keep little alive, and many arrays take linear work.

use frit::prelude::*;

use crate::harness::*;

/// The arrays that come on top of the excess: the one that passes the budget, the one being made, and all the results.
const BESIDE: usize = 3;

/// The length of arrays of `u32` that are a sixteenth of the budget, and the budget.
fn sixteenth(device: &Device) -> (usize, usize) {
    let budget = sized(device, 16 * MIB, MIB / 4);
    device.set_memory_limit(sized(device, None, Some(16 * budget)));
    (budget / 64, budget)
}

#[test]
fn a_list_of_small_results_frees_their_inputs() {
    alone_on_each_device(|device| {
        let (n, budget) = sixteenth(device);
        let mut sums = Vec::new();
        let extra = extra_bytes(device, || sums.extend((0..200).map(|k| vector(&vec![k; n], device).sum(keep(0)))));
        assert!(extra <= 2 * budget + BESIDE * 4 * n, "{extra} bytes");
        assert_elements(&Array::concat(&sums, 0), (0..200).map(|k| k * n as i64));
    });
}

#[test]
fn deep_graphs_that_follow_a_steady_loop_free_their_inputs() {
    alone_on_each_device(|device| {
        let (n, budget) = sixteenth(device);
        let deep =
            |inputs: [Array<u32>; 6]| (0..20).fold(inputs.into_iter().reduce(|a, b| a + b).unwrap(), |x, _| x + 1);
        let inputs = |k| [(); 6].map(|()| vector(&vec![k; n], device));
        let mut results = Vec::new();
        let extra = extra_bytes(device, || {
            for k in 0..24 {
                let fresh = inputs(k);
                (0..3).for_each(|_| frit::eval(deep(fresh.clone())).unwrap());
                results.push(deep(fresh));
            }
        });
        assert!(extra <= 2 * budget + (24 + 12 + BESIDE) * 4 * n, "{extra} bytes");
        (0..).zip(&results).for_each(|(k, result)| assert_elements(result, vec![6 * k + 20; n]));
    });
}

#[test]
fn unread_accumulators_share_one_budget() {
    alone_on_each_device(|device| {
        let (n, budget) = sixteenth(device);
        let mut totals = vec![Array::<u32>::zeros(n, device); 8];
        let extra = extra_bytes(device, || (0..320).for_each(|k| totals[k % 8] += vector(&vec![k as u32; n], device)));
        assert!(extra <= 2 * budget + 16 * 4 * n, "{extra} bytes");
        for (first, total) in (0..).zip(&totals) {
            assert_elements(total, vec![(first..320).step_by(8).sum(); n]);
        }
    });
}

#[test]
fn a_small_part_does_not_keep_a_dead_array_alive() {
    alone_on_each_device(|device| {
        let (n, budget) = sixteenth(device);
        let mut heads = Vec::new();
        let extra = extra_bytes(device, || heads.extend((0..200).map(|k| vector(&vec![k; n], device).slice(s![..1]))));
        assert!(extra <= 2 * budget + BESIDE * 4 * n, "{extra} bytes");
        assert_elements(&Array::concat(&heads, 0), 0..200);
    });
}

#[test]
fn what_would_gain_nothing_stays_pending() {
    alone_on_each_device(|device| {
        let (n, _) = sixteenth(device);
        let ones = || vector(&vec![1u32; n], device);
        let mut kept = Vec::new();
        let launched = launches(device, || {
            for _ in 0..48 {
                // One result is as large as its input, and the other is far too large to store.
                kept.extend([ones() * 2 + 1, ones().expand_dims(1) * Array::<u32>::ones(1 << 20, device)]);
            }
        });
        assert_eq!(launched, 0);
        assert_eq!(kept[1].slice(s![3, 5]).item().unwrap(), 1);
    });
}

#[test]
fn many_long_graphs_of_small_arrays_are_evaluated() {
    alone_on_each_device(|device| {
        let x = positions(&[3], device);
        let chains: Vec<_> = (0..1000).map(|_| (0..300).fold(x.clone(), |x, _| x + 1)).collect();
        let pending = chains.iter().filter(|chain| frit::explain(chain).unwrap().kernels() > 0).count();
        assert!(pending < 500, "{pending} of 1000 graphs of 300 nodes are pending");
        chains.iter().for_each(|chain| assert_elements(chain, 300..303));
    });
}

#[test]
fn many_roots_and_many_parts_take_linear_work() {
    alone_on_each_device(|device| {
        let count = if frit_runtime::testing::compiles_slowly(device.name()) { 1500 } else { 5000 };
        let history = || {
            let next = |x: &Array<i32>| Some(x * 3 + 1);
            std::iter::successors(Some(positions(&[2], device)), next).take(count).collect::<Vec<_>>()
        };
        let next = |x: &[i32; 2]| Some(x.map(|x| x.wrapping_mul(3).wrapping_add(1)));
        let expected = || std::iter::successors(Some([0, 1]), next).take(count).flatten();
        let launched = launches(device, || assert_elements(&Array::stack(history(), 0), expected()));
        assert!(launched <= 2 * count, "{launched} launches");

        let roots = history();
        frit::eval(&roots).unwrap();
        assert_eq!(frit::explain(&roots).unwrap().kernels(), 0);
        assert_elements(&Array::stack(&roots, 0), expected());
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_end_of_the_address_space_is_an_error() {
    if frit_runtime::testing::skips_when_emulated("limits on memory") {
        return;
    }
    for is_evaluated in [false, true] {
        // A backtrace would need memory, and hangs without.
        frit_runtime::testing::isolated(&[("RUST_BACKTRACE", "0")], || {
            let x = positions(&[100], &Device::host().unwrap());
            let mut kept = Vec::with_capacity(4 * MIB);
            let pages: u64 =
                std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').next().unwrap().parse().unwrap();
            let bytes = pages * 4096 + 64 * MIB as u64;
            let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
            // SAFETY: the pointer is to a local.
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
            let error = loop {
                let y = &x + 1;
                match if is_evaluated { frit::eval(&y) } else { y.check() } {
                    Ok(()) => kept.push(y),
                    Err(error) => break error,
                }
            };
            assert!(matches!(error, frit::Error::OutOfMemory { .. }) && kept.len() > 10_000, "{error}");
            kept.clear();
            assert_eq!(x.sum(..).item().unwrap(), 4950);
        });
    }
}

#[test]
fn adopted_memory_counts() {
    alone_on_each_device(|device| {
        if !device.name().starts_with("host") {
            return;
        }
        let (n, budget) = sixteenth(device);
        let adopted = |k: u32| {
            let mut elements = vec![k; n];
            // SAFETY: the array owns the elements, and nothing else reaches them.
            unsafe {
                let array = Array::from_raw(elements.as_mut_ptr(), n, device, elements);
                frit::embedding::adopt(array.as_any());
                array
            }
        };
        let mut sums = Vec::new();
        let extra = extra_bytes(device, || sums.extend((0..200).map(|k| adopted(k).sum(keep(0)))));
        assert!(extra <= 2 * budget + BESIDE * 4 * n, "{extra} bytes");
        assert_elements(&Array::concat(&sums, 0), (0..200).map(|k| k * n as u64));
    });
}
