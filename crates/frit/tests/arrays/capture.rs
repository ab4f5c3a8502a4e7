//! A captured closure gives what the closure gives, called once or in a loop, and runs once for each set of shapes.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use frit::prelude::*;
use frit::{Complex, Error, f16};

use crate::harness::*;

type Pair = (Array<f32>, Array<f32>);

fn diffuse((mut u, rate): Pair) -> Pair {
    u.update(s![0], |first| first + 0.5);
    (&u + &rate * (u.roll(1, 0) + u.roll(-1, 0) - 2.0 * &u) - u.min(..) * 0.125, rate)
}

fn start(len: usize, device: &Device) -> Pair {
    (tabulated(&[len], device, |i| (i * i % 11) as f32), Array::full([0; 0], 0.25, device))
}

#[test]
fn calls_and_loops_give_the_closures_bits() {
    on_each_device(|device| {
        let traces = AtomicUsize::new(0);
        let step = frit::capture(|state| (traces.fetch_add(1, Relaxed), diffuse(state)).1);
        let lens = [3, 16, 50, 1000];
        for len in lens {
            for turns in [0, 1, 2, sized(device, 150, 7)] {
                let stepwise = |state, _| Some(diffuse(state)).inspect(|state| frit::eval(state).unwrap()).unwrap();
                let expected = (0..turns).fold(start(len, device), stepwise).0.to_vec().unwrap();
                let called = (0..turns).fold(start(len, device), |state, _| step.call(state).unwrap());
                assert_elements(&called.0, expected.clone());

                let kept = start(len, device);
                assert_elements(&step.repeat(turns, kept.clone()).unwrap().0, expected);
                assert_elements(&kept.0, start(len, device).0.to_vec().unwrap());
            }
        }
        assert_eq!(traces.load(Relaxed), lens.len());
    });
}

#[test]
fn results_that_are_kept_stay_as_they_were() {
    on_each_device(|device| {
        let step = frit::capture(|x: Array<i32>| {
            (x.cumulative_sum(0) - x.cumulative_sum(0).roll(1, 0)).max(..).cast::<i32>().minimum(0) + x.sort(0) + 1
        });
        let mut states = vec![positions(&[100], device)];
        for turn in 0..sized(device, 60, 20) {
            states.push(step.call(states[turn].clone()).unwrap());
        }
        for (turn, state) in states.iter().enumerate() {
            assert_tabulates(state, &[100], |i| (i + turn) as i32);
        }
    });
}

#[test]
fn a_loop_over_tiny_arrays_is_one_launch_in_any_type() {
    fn check<T: Element>(start: Array<T>, turn: impl Fn(Array<T>) -> Array<T> + Send + Sync + Copy, device: &Device) {
        let expected = (0..9).fold(start.clone(), |x, _| turn(x)).to_vec().unwrap();
        frit::eval(&start).unwrap();
        let step = frit::capture(turn);
        assert_eq!(launches(device, || assert_elements(&step.repeat(9, start).unwrap(), expected)), 1);
    }
    alone_on_each_device(|device| {
        let x = positions(&[4, 4], device);
        check(x.cast::<f32>(), |x| (x.matmul(&x.transpose()) / x.sum(keep(0)).maximum(1.0)).sqrt(), device);
        check(x.cast::<u8>(), |x| x.flip(..) * 3 + x.argmax(1).cast::<u8>(), device);
        check(x.cast::<f16>(), |x| (&x * f16::from_f32(0.3)).exp() / x.max(..), device);
        check(
            x.cast::<f32>().cast::<Complex<f32>>(),
            |z| (&z * z.roll(1, 1).conj() + Complex::new(0.5, 1.0)).sqrt(),
            device,
        );
        check(x.gt(6), |x| x.roll(1, 0) ^ x.any(keep(1)), device);
    });
}

#[test]
fn repeat_while_stops_at_the_first_state_that_fails() {
    on_each_device(|device| {
        let halve = frit::capture(|(x, turns): (Array<i32>, Array<i32>)| (x / 2, turns + 1));
        for len in [10i32, 5000] {
            for (limit, turns) in [(len, 0), (1, len.ilog2() as i32 + 1), (len / 4, 2)] {
                let start = (positions(&[len as usize], device), Array::zeros([0; 0], device));
                let (_, counted) =
                    halve.repeat_while(|(x, _)| x.max(..).ge(limit.max(1) + i32::from(turns == 2)), start).unwrap();
                assert_eq!(counted.item().unwrap(), turns, "{len} down to {limit}");
            }
        }
    });
}

#[test]
fn states_may_swap_repeat_nest_and_be_empty() {
    on_each_device(|device| {
        let offsets = positions(&[300], device) * 2;
        let add = frit::capture(|x: Array<i32>| x + &offsets);
        let rotate = frit::capture(|(list, none): (Vec<Array<i32>>, Array<i32>)| {
            Ok((vec![list[1].clone(), add.call(list[0].clone())?, list[1].clone()], none + 1))
        });
        let list = (0..3).map(|nth| Array::full(300, nth, device)).collect();
        let (list, none) = rotate.repeat(5, (list, Array::zeros([0, 2], device))).unwrap();
        assert_eq!(none.shape().unwrap(), [0, 2]);
        for (array, [first, added]) in list.iter().zip([[1, 2], [0, 3], [1, 2]]) {
            assert_tabulates(array, &[300], |i| first + added * 2 * i as i32);
        }
    });
}

#[test]
fn a_bad_index_comes_out_of_the_results() {
    on_each_device(|device| {
        let step = frit::capture(|i: Array<i32>| i.take(&i, 0) + 1);
        assert_elements(&step.repeat(3, Array::zeros(4, device)).unwrap(), [3; 4]);
        assert_says(
            &step.repeat(5, Array::zeros(4, device)).unwrap().to_vec().unwrap_err(),
            &["index 4 is out of range"],
        );
    });
}

#[test]
fn a_read_inside_is_an_error_that_names_its_line() {
    #[track_caller]
    fn refused(read: impl Fn(&Array<f32>) -> frit::Result<()> + Send + Sync, device: &Device) {
        let line = format!("capture.rs:{}", std::panic::Location::caller().line());
        let error =
            frit::capture(|x: Array<f32>| read(&(&x + 1.0)).map(|()| x)).call(Array::ones(4, device)).unwrap_err();
        assert!(matches!(error, Error::Capture(_)), "{error:?}");
        assert_says(&error, &["can't read a value", &line]);
    }
    #[frit::kernel]
    fn nothing(_x: &[f32]) {}
    on_each_device(|device| {
        refused(|x| x.sum(..).item().map(drop), device);
        refused(|x| x.to_vec().map(drop), device);
        refused(|x| frit::eval(x), device);
        refused(|x| x.array_equal(x).map(drop), device);
        refused(|x| x.unique_values().shape().map(drop), device);
        refused(|x| x.cast::<i32>().bincount(0).shape().map(drop), device);
        refused(|x| nothing::launch(Grid::items(4), x), device);
    });
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    on_each_device(|device| {
        let shrink = frit::capture(|x: Array<f32>| x.slice(s![1..]));
        assert_eq!(shrink.call(Array::ones(4, device)).unwrap().shape().unwrap(), [3]);
        assert_says(
            &shrink.repeat(2, Array::ones(4, device)).unwrap_err(),
            &["f32 [4]", "f32 [3]", "can't be repeated"],
        );
        let same = frit::capture(|x: Array<f32>| x);
        assert_says(&same.repeat_while(|x| x.gt(0.0), Array::ones(4, device)).unwrap_err(), &["[4]", "one element"]);
        assert_says(
            &frit::capture(|x| same.repeat(2, x)).call(Array::ones(4, device)).unwrap_err(),
            &["another's loop"],
        );
        assert_says(&same.call(Array::ones(4, device) + Array::ones(3, device)).unwrap_err(), &["broadcast"]);
    });
}

#[test]
fn a_long_closure_is_captured_whole() {
    on_each_device(|device| {
        let step = frit::capture(|x: Array<i32>| (0..3000).fold(x, |x, _| x + 1));
        assert_elements(&step.call(Array::zeros(3, device)).unwrap(), [3000; 3]);
    });
}
