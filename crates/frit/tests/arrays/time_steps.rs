//! Consecutive large assignments, which the host runs together, give the bits that they give one at a time.

use frit::prelude::*;
use frit::{Random, Slice};

use crate::harness::*;

/// The shape without so many elements at each end of each axis, moved by a few of those.
fn inner(shape: &[usize], margin: isize, rng: Option<&mut fastrand::Rng>) -> Vec<Slice> {
    let mut shifts = rng.into_iter().flat_map(|rng| std::iter::repeat_with(|| rng.isize(-margin..=margin)));
    let slice = |&extent: &usize| {
        let shift = shifts.next().unwrap_or(0);
        Slice::Range { start: Some(margin + shift), end: Some(extent as isize - margin + shift), step: 1 }
    };
    shape.iter().map(slice).collect()
}

/// Random steps on two fields: in place and not, with reaches that differ, and now and then one that must run alone.
fn simulate(seed: u64, shape: &[usize], is_stepwise: bool, device: &Device) -> [Array<f32>; 3] {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut random = Random::new(seed, device);
    let mut fields = [(); 2].map(|()| random.uniform::<f32>(shape));
    let mut snapshot = fields[0].clone();
    for _ in 0..24 {
        let margin = rng.isize(1..4);
        let [to, from] = [(); 2].map(|()| rng.usize(..2));
        let [a, b] = [(); 2].map(|()| fields[from].slice(inner(shape, margin, Some(&mut rng))));
        let own = fields[to].slice(inner(shape, margin, None));
        let value = match rng.u8(..16) {
            0 => own * 0.5 + a.flip(0) * b,
            1 => own * 0.5 + a * b.max(keep(-1)),
            _ => own * 0.5 + a * b,
        };
        fields[to].assign(inner(shape, margin, None), value);
        // Edges are copied from near either end, as boundary conditions are.
        for _ in 0..rng.u8(..3) {
            let [edge, source] = [(); 2].map(|()| rng.isize(-5..5));
            let copy = fields[rng.usize(..2)].slice(s![source]);
            fields[to].assign(s![edge], copy);
        }
        if rng.u8(..12) == 0 {
            snapshot = fields[to].clone();
        }
        if is_stepwise {
            frit::eval(&fields[to]).unwrap();
        }
    }
    frit::eval(&fields).unwrap();
    let [first, second] = fields;
    [first, second, snapshot]
}

#[test]
fn random_steps_give_the_same_bits_together_on_any_number_of_threads() {
    alone_on_each_device(|device| {
        let usual = frit::threads().unwrap();
        let shapes: [&[usize]; 4] = [&[1031, 1033], &[1_100_003], &[40_009, 29], &[103, 101, 107]];
        for seed in 0..if frit_runtime::testing::is_machine_code(device.name()) { 8 } else { 0 } {
            let expected = simulate(seed, shapes[seed as usize % 4], true, device);
            frit::set_threads([1, 2, 7][seed as usize % 3]).unwrap();
            let actual = simulate(seed, shapes[seed as usize % 4], false, device);
            frit::set_threads(usual).unwrap();
            actual
                .iter()
                .zip(expected)
                .for_each(|(actual, expected)| assert_elements(actual, expected.to_vec().unwrap()));
        }
    });
}

#[test]
fn the_steps_of_a_stencil_run_together_in_two_buffers_and_the_trace_says_so() {
    alone_on_each_device(|device| {
        let side = sized(device, 1100, 100);
        let mut u = tabulated(&[side, side], device, |i| (i % 7) as f32);
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("trace.json");
        frit::set_profile(Some(&path)).unwrap();
        let extra = extra_bytes(device, || {
            for _ in 0..40 {
                u.assign(s![1..-1, ..], (u.slice(s![..-2, ..]) + u.slice(s![2.., ..])) * 0.25);
            }
            u.max(..).item().unwrap();
        });
        frit::set_profile(None).unwrap();
        assert!(extra < side * side * 5, "{extra} bytes");

        let events: Vec<serde_json::Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let of = |kind: &'static str| {
            events.iter().filter(move |event| event["cat"] == kind && event["dur"].as_f64() > Some(0.0))
        };
        assert!(
            of("plan").count() > 0 && of("compile").count() > 0 && of("copy").any(|copy| copy["args"]["bytes"] == 4)
        );
        let is_here = |line: &str| line.starts_with(file!());
        let lines = |kernel: &'_ serde_json::Value| kernel["args"]["lines"].as_object().cloned().unwrap_or_default();
        assert!(of("kernel").all(|kernel| lines(kernel).len() == 2 && lines(kernel).keys().all(|line| is_here(line))));
        assert!(of("kernel").all(|kernel| kernel["args"]["line"].as_str().is_some_and(is_here)));
        let steps = of("kernel")
            .filter(|kernel| kernel["args"]["bytes"].as_u64() >= Some((8 * side * (side - 2)) as u64))
            .count();
        let is_tiled = device.capabilities().tiled_bytes.is_some_and(|least| 4 * side * side >= least);
        let expected = match device.name().starts_with("host") {
            true if is_tiled => 2,
            false if is_tiled => 5,
            _ => 40,
        };
        assert_eq!(steps, expected);
    });
}

#[test]
fn copied_edges_leave_as_many_steps_together() {
    alone_on_each_device(|device| {
        let wavefronts = |copies_edges: bool| {
            let mut u = Random::new(0, device).uniform::<f32>([1024, 8192]);
            frit::eval(&u).unwrap();
            for _ in 0..24 {
                u.assign(s![1..-1], u.slice(s![2..]) + u.slice(s![..-2]));
                for (edge, source) in [(0, 1), (-1, -2)].into_iter().filter(|_| copies_edges) {
                    u.assign(s![edge], u.slice(s![source]));
                }
            }
            frit::explain(&u).unwrap().to_string().matches("as a wavefront").count()
        };
        if frit_runtime::testing::is_machine_code(device.name()) {
            assert!(wavefronts(false) > 0);
            assert_eq!(wavefronts(true), wavefronts(false));
        }
    });
}

#[test]
fn a_loop_whose_steps_are_observed_keeps_only_a_few_of_them() {
    type Grid = Array<f32>;
    const SIDE: usize = 512;
    let observers: [fn(&mut Grid, &Grid, usize); 4] = [
        |seen, u, turn| seen.assign(s![turn], u.slice(s![7])),
        |seen, u, turn| seen.assign(s![turn], u.max(0)),
        |seen, u, _| *seen = &*seen + u * u,
        |seen, u, _| seen.assign(s![..300], seen.slice(s![..300]) + u.slice(s![..300])),
    ];
    alone_on_each_device(|device| {
        // The interpreter would take minutes.
        if sized(device, SIDE, 0) == 0 {
            return;
        }
        for (nth, observe) in observers.into_iter().enumerate() {
            let simulate = |turns: usize, is_lazy: bool| {
                let mut u = tabulated(&[SIDE, SIDE], device, |i| (i % 7) as f32);
                let mut seen = u.zeros_like();
                for turn in 0..turns {
                    let mut next = u.zeros_like();
                    next.assign(s![1..-1], (u.slice(s![..-2]) + u.slice(s![2..])) * 0.5);
                    next.assign(s![5, 5], 9.0);
                    u = next;
                    observe(&mut seen, &u, turn);
                    if !is_lazy {
                        frit::eval((&u, &seen)).unwrap();
                    }
                }
                [u, seen].map(|array| array.to_vec().unwrap())
            };
            for turns in [60, 300] {
                let expected = simulate(turns, false);
                let extra = extra_bytes(device, || assert!(simulate(turns, true) == expected));
                assert!(extra < 24 * SIDE * SIDE * 4, "{extra} bytes for observer {nth} and {turns} turns");
            }
        }
    });
}

/// With AVX-512, the second buffer of the host's steps starts half a page into its memory.
#[test]
fn the_result_of_an_odd_number_of_steps_is_copied_whole_to_each_device() {
    on_each_device(|device| {
        let host = Device::host().unwrap();
        let side = if frit_runtime::testing::is_machine_code(host.name()) { 1024 } else { 32 };
        let mut u = tabulated(&[side, side], &host, |i| (i % 1021) as f32);
        for _ in 0..3 {
            u = u.roll(1, 0) + u.roll(-1, 0);
        }
        let start = |i: usize, rows: usize| ((i + rows * side) % (side * side) % 1021) as f32;
        let expected = |i| start(i, 3) + start(i, side - 3) + 3.0 * (start(i, 1) + start(i, side - 1));
        assert_tabulates(&u.to_device(device), &[side, side], expected);
    });
}
