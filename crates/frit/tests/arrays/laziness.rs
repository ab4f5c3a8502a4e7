//! What an evaluation stores, reuses and remembers, and that `explain` foretells it.

use frit::prelude::*;

use crate::harness::*;

fn noise(shape: &[usize], device: &Device) -> Array<f32> {
    let mut random = fastrand::Rng::with_seed(1);
    tabulated(shape, device, |_| random.f32() - 0.5)
}

#[test]
fn a_held_value_is_stored_the_second_time() {
    alone_on_each_device(|device| {
        let n = large(device);
        let x = positions(&[n], device);
        let held = &x * 3;
        let [first, second] = [1, 2].map(|k| {
            extra_bytes(device, || assert_eq!((&held + k).max(..).item().unwrap(), 3 * (n as i32 - 1) + k)) >= 4 * n
        });
        assert_eq!((first, second), (false, true));
        assert_eq!(launches(device, || assert_tabulates(&held, &[n], |i| 3 * i as i32)), 0);
    });
}

#[test]
fn reading_a_pending_array_by_elements_soon_stores_it() {
    alone_on_each_device(|device| {
        let x = positions(&[10_007], device) * 3;
        let reads = || (0..10_007).for_each(|i| assert_eq!(x.slice(s![i]).item().unwrap(), 3 * i));
        assert!(launches(device, reads) <= 10);
    });
}

#[test]
fn a_held_float_reduction_has_one_value() {
    alone_on_each_device(|device| {
        for (shape, axis) in [([301, 403], 0), ([301, 403], 1), ([1, large(device)], 1)] {
            let x = noise(&shape, device);
            let sums = x.sum(keep(axis));
            let seen_through_a_user = (x.zeros_like() + &sums).transpose().max(1 - axis).to_vec().unwrap();
            assert_eq!(launches(device, || assert_elements(&sums, seen_through_a_user)), 0);
        }
    });
}

#[test]
fn a_float_reduction_has_one_value_within_an_evaluation() {
    on_each_device(|device| {
        let x = noise(&[301, 301], device);
        let [rows, columns, same] = {
            let sums = x.sum(1);
            [x.zeros_like() + sums.expand_dims(1), x.zeros_like() + &sums, sums.flip(0) * 1.0]
        };
        frit::eval((&rows, &columns)).unwrap();
        let expected = same.flip(0).to_vec().unwrap();
        assert_tabulates(&rows, &[301, 301], |i| expected[i / 301]);
        assert_tabulates(&columns, &[301, 301], |i| expected[i % 301]);
    });
}

#[test]
fn long_loops_settle_on_a_few_kernels() {
    type State = [Array<u32>; 2];
    let loops: [fn(State, u32) -> State; 4] = [
        |[a, b], k| [(a * 3 + k) ^ 5, b],
        |[a, b], k| [(&a >> 3) + &b * k, (a ^ b) + 7],
        |[a, b], k| [(a.roll(1, 0) ^ &b) + a.max(..) + k, b],
        |[mut a, b], k| {
            a.assign(s![1..-1], a.slice(s![..-2]) + a.slice(s![2..]) * k);
            [a, b]
        },
    ];
    alone_on_each_device(|device| {
        for (number, step) in loops.into_iter().enumerate() {
            let start = || [3, 5].map(|factor| tabulated(&[131], device, |i| factor * i as u32));
            let settled = |state, turns: std::ops::Range<u32>| {
                let before = device.stats().compiles;
                let state = turns.clone().fold(state, step);
                assert_eq!(device.stats().compiles, before, "loop {number} compiled in its turns {turns:?}");
                state
            };
            let held = settled((0..2000).fold(start(), step), 2000..3000);
            // Holding a state moves one cut, and the loop then finds its old kernels again.
            let state = settled((3000..3600).fold(held.clone(), step), 3600..5000);

            let eager = (0..5000).fold(start(), |state, k| {
                frit::eval(&state).unwrap();
                step(state, k)
            });
            state.iter().zip(eager).for_each(|(lazy, eager)| assert_elements(lazy, eager.to_vec().unwrap()));
        }
    });
}

#[test]
fn explain_foretells_the_launches_and_evaluates_nothing() {
    type Program = fn(Array<f32>) -> Vec<Array<f32>>;
    let programs: [Program; 9] = [
        |x| vec![x],
        |x| vec![x.flatten(), x.slice(s![1])],
        |x| vec![x.sin() + x.transpose(), x.cos()],
        |x| vec![(&x - x.mean(keep(1))) / x.std(keep(1))],
        |x| vec![x.var(..), x.argmax(0).cast()],
        |x| vec![(0..600).fold(x.slice(s![0]), |x, _| x.exp())],
        |mut x| {
            (1..5).for_each(|row| x.assign(s![row], x.slice(s![row]).flip(0)));
            vec![x.sum(0)]
        },
        |mut x| {
            let row = x.slice(s![0]);
            x.assign(s![0], 1.0);
            vec![x, row]
        },
        |x| {
            let mut y = x.clone();
            y.assign(s![..;2], 1.0);
            vec![x, y]
        },
    ];
    alone_on_each_device(|device| {
        for (number, program) in programs.into_iter().enumerate() {
            let arrays = program(noise(&[401, 401], device));
            device.reset_peak();
            let counts = |stats: frit::Stats| (stats.launches, stats.compiles, stats.live_bytes, stats.peak_bytes);
            let before = counts(device.stats());
            let [explanation, again] = [(); 2].map(|()| frit::explain(&arrays).unwrap());
            assert_eq!(counts(device.stats()), before, "program {number}");
            assert_eq!(explanation.to_string(), again.to_string());
            let launched = launches(device, || frit::eval(&arrays).unwrap());
            assert_eq!(launched, explanation.kernels(), "program {number}: {explanation}");
            assert_eq!(frit::explain(&arrays).unwrap().to_string(), "0 kernels");
        }
    });
}

#[test]
fn explain_names_the_operations_the_bytes_and_the_reason_for_a_cut() {
    on_each_device(|device| {
        let x = noise(&[10, 100], device);
        assert_eq!(
            frit::explain((&x * &x * 2.0).gt(1.0)).unwrap().to_string(),
            "1 kernel\n1. flat map: 2 mul, gt\n   reads 4000 bytes\n   \
             writes 1000 bytes, bool [10, 100]: it was asked for, or is still in use"
        );
        let two_stages = frit::explain(noise(&[large(device)], device).sum(..)).unwrap().to_string();
        assert!(two_stages.starts_with("2 kernels") && two_stages.contains("partial results"), "{two_stages}");
    });
}

#[test]
fn a_dying_input_lends_its_buffer_only_where_that_is_safe() {
    alone_on_each_device(|device| {
        let n = large(device);
        let x = positions(&[n], device) * 2 + 1;
        assert_eq!(extra_bytes(device, || assert_tabulates(&x, &[n], |i| 2 * i as i32 + 1)), 0);
        let held = &x + 1;
        assert!(extra_bytes(device, || assert_tabulates(&held, &[n], |i| 2 * i as i32 + 2)) >= 4 * n);
        assert_tabulates(&x, &[n], |i| 2 * i as i32 + 1);

        // Each result is made in a statement of its own, so that nothing else refers to its input.
        let fresh = || positions(&[n], device);
        let flipped = fresh().flip(0) + 1;
        assert_tabulates(&flipped, &[n], |i| (n - i) as i32);
        let rolled = fresh().roll(1, 0);
        assert_tabulates(&rolled, &[n], |i| ((i + n - 1) % n) as i32);
        let shifted = Some(fresh()).map(|x| &x + x.slice(s![1])).unwrap();
        assert_tabulates(&shifted, &[n], |i| i as i32 + 1);
        let [sum, other] = Some(fresh()).map(|x| [&x + 1, x.slice(s![..;2]) * 2]).unwrap();
        frit::eval((&sum, &other)).unwrap();
        assert_tabulates(&sum, &[n], |i| i as i32 + 1);
        assert_tabulates(&other, &[n / 2 + 1], |i| 4 * i as i32);
    });
}

#[test]
fn the_caches_forget_the_kernels_that_were_used_longest_ago() {
    const DIGITS: u32 = 6;
    const KERNELS: i32 = 2200;
    alone_on_each_device(|device| {
        // The caches are the same code on every device, and this many kernels would take a C compiler minutes.
        if frit_runtime::testing::compiles_slowly(device.name()) {
            return;
        }
        let x = positions(&[3], device);
        // Each digit of the number, in base 4, chooses an operation.
        let run = |number: i32| {
            macro_rules! chain {
                ($x:expr) => {
                    (0..DIGITS).fold($x, |x, digit| match number >> (2 * digit) & 3 {
                        0 => x + 3,
                        1 => x * 5,
                        2 => x ^ 6,
                        _ => x - 7,
                    })
                };
            }
            assert_tabulates(&chain!(x.clone()), &[3], |i| chain!(i as i32));
        };
        assert_eq!(compiles(device, || (0..KERNELS).for_each(run)), KERNELS as usize);
        assert_eq!(compiles(device, || (KERNELS - 1000..KERNELS).for_each(run)), 0);
        assert_eq!(compiles(device, || (0..10).for_each(run)), 10);
    });
}
