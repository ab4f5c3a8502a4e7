//! The automatic device, with a simulated GPU that reports an H100's size. Each of its queues has an account of its own.

use frit::prelude::*;
use frit::{embedding, linalg};

use crate::harness::{MIB, alone, assert_close, assert_elements, assert_says, delayed_gpu, noise, positions};

const GPU: &str = "delayed-gpu:large";

fn with_automatic(test: impl FnOnce(&Device, &Device)) {
    alone(|| {
        let Some(gpu) = delayed_gpu(GPU) else { return };
        let auto = Device::open(&format!("auto:{GPU}")).unwrap();
        test(&auto.new_queue().unwrap(), &gpu);
        auto.trim();
        gpu.set_memory_limit(None);
    });
}

/// Much arithmetic for each byte.
fn step(x: &Array<f32>) -> Array<f32> {
    (0..12).fold(x.clone(), |x, _| (x + 0.3).sin())
}

fn start(device: &Device) -> Array<f32> {
    Array::linspace(0.0, 1.0, 2 * MIB, device)
}

/// Takes steps until one runs on the GPU, and gives their number.
fn steps_until_it_moves(x: &mut Array<f32>, gpu: &Device) -> usize {
    let before = gpu.stats().launches;
    let has_moved = |_: &usize| {
        *x = step(x);
        frit::eval(&*x).unwrap();
        gpu.stats().launches > before
    };
    (1..2000).find(has_moved).expect("the work has moved")
}

#[test]
fn long_work_moves_at_the_same_step_in_every_run() {
    with_automatic(|auto, gpu| {
        let mut x = start(auto);
        assert!(frit::explain(step(&x)).unwrap().to_string().contains("on the host: the GPU would have saved"));
        let steps = steps_until_it_moves(&mut x, gpu);
        assert!(steps > 1 && frit::explain(step(&x)).unwrap().to_string().contains("on the GPU: with its copies"));

        let again = auto.new_queue().unwrap();
        frit::set_threads(1).unwrap();
        assert_eq!(steps_until_it_moves(&mut start(&again), gpu), steps);
        frit::set_threads(std::thread::available_parallelism().unwrap().get()).unwrap();

        let on_host = (0..steps).fold(start(&Device::host().unwrap()).slice(s![..99]), |x, _| step(&x));
        assert_elements(&x.slice(s![..99]), on_host.to_vec().unwrap());
    });
}

#[test]
fn small_work_and_work_that_is_mostly_copies_stay() {
    with_automatic(|auto, gpu| {
        steps_until_it_moves(&mut start(auto), gpu);
        let before = gpu.stats().launches;
        let small = step(&Array::linspace(0.0, 1.0, 100, auto));
        assert!(frit::explain(&small).unwrap().to_string().ends_with("on the host: the arrays are small"));
        frit::eval(&small).unwrap();
        for turn in 0..100 {
            let fresh = Array::from_vec(vec![turn; 20_000], 20_000, auto);
            assert_eq!((fresh + 1).to_vec().unwrap()[7], turn + 1);
        }
        assert_eq!(gpu.stats().launches, before);
    });
}

#[test]
fn work_comes_back_when_the_gpu_loses_on_it() {
    with_automatic(|auto, gpu| {
        let mut x = start(auto);
        steps_until_it_moves(&mut x, gpu);
        embedding::set_eager(auto, true);
        let mut part = x.slice(s![..4000]) + 1.0;
        frit::eval(&part).unwrap();
        embedding::set_eager(auto, false);
        let mut launches = |turns| {
            let before = gpu.stats().launches;
            for _ in 0..turns {
                part = &part + 1.0;
                frit::eval(&part).unwrap();
            }
            gpu.stats().launches - before
        };
        launches(20);
        assert_eq!(launches(20), 0);
    });
}

#[test]
fn work_that_doesnt_fit_the_gpu_goes_on_on_the_host() {
    with_automatic(|auto, gpu| {
        embedding::set_eager(auto, true);
        let x = positions(&[MIB], auto) + 1;
        frit::eval(&x).unwrap();
        gpu.set_memory_limit(Some(gpu.stats().live_bytes + MIB));
        let y = &x * 2;
        frit::eval(&y).unwrap();
        assert!(frit::explain(&y - &x).unwrap().to_string().contains("the GPU's memory has run out"));
        assert_elements(&(y - x), 1..=MIB as i32);
    });
}

/// Sends the values to the first few `places` of `len`.
fn scattered<T: Element>(values: &Array<T>, len: usize, places: i32, how: Scatter) -> Array<T> {
    let device = &values.device().unwrap();
    let mut target = Array::<T>::ones(len, device);
    target.scatter(&(positions(&values.shape().unwrap(), device) % places), 0, values, how);
    target
}

#[test]
fn every_kind_of_work_has_the_hosts_results() {
    with_automatic(|auto, gpu| {
        embedding::set_eager(auto, true);
        type Program = fn(&Array<f64>) -> Array<f64>;
        let programs: [(Program, bool); _] = [
            (|x| x.matmul(x).cumulative_sum(1), true),
            (|x| x.rfft(..).irfft(..), true),
            (|x| x.median(1) + x.sort(0).sum(0), true),
            (|x| x.take(&x.argmax(1), 0), true),
            (|x| linalg::inv(&x.reshape([400, 2, 2])).tanh(), true),
            (|x| linalg::det(x), false),
            (|x| x.slice(s![.., ..37]).fft(1).real(), false),
            (|x| scattered(x, 40, 3, Scatter::Add), true),
            (|x| scattered(x, 70_000, 5, Scatter::Add), true),
            (|x| scattered(x, 40, 7, Scatter::Overwrite), true),
            (|x| scattered(x, 40, 7, Scatter::Min), true),
            (|x| scattered(&x.broadcast_to([90, 40, 40]), 3, 3, Scatter::Add), true),
            (|x| scattered(&(x * 99.0).cast::<i32>().broadcast_to([90, 40, 40]), 3, 3, Scatter::Add).cast(), true),
            (|x| scattered(&(x * 9.0).cast::<i8>(), 40, 3, Scatter::Add).cast(), false),
        ];
        for (nth, (program, moves)) in programs.into_iter().enumerate() {
            let x = noise(1, &[40, 40], auto);
            let result = program(&x);
            let before = gpu.stats().launches;
            frit::eval(&result).unwrap();
            assert_eq!(gpu.stats().launches > before, moves, "program {nth}");
            let host = Device::host().unwrap();
            assert_close(&result.to_device(&host), &program(&x.to_device(&host)), 1e-12);
        }
        let bad = positions(&[3], auto).take(&positions(&[4], auto), 0);
        assert_says(&bad.to_vec().unwrap_err(), &["index 3"]);
    });
}

#[test]
fn a_write_on_the_host_reaches_later_work_on_the_gpu() {
    with_automatic(|auto, _| {
        embedding::set_eager(auto, true);
        let mut x = positions(&[50], auto);
        assert_eq!(x.sum(..).item().unwrap(), 1225);
        // SAFETY: the one element is written while the loan lives, and nothing else touches it.
        unsafe {
            let loan = x.lend().unwrap();
            *loan.as_ptr().cast::<i32>() = 100;
            assert_eq!(x.sum(..).item().unwrap(), 1325);
            *loan.as_ptr().cast::<i32>() = 200;
            assert_eq!(x.sum(..).item().unwrap(), 1425);
        }
        assert_eq!(x.sum(..).item().unwrap(), 1425);
        let doubled = frit::capture(|x: Array<i32>| x * 2).call(x).unwrap();
        assert_eq!(doubled.sum(..).item().unwrap(), 2850);
    });
}

#[test]
fn a_value_passes_to_its_own_gpu_and_back_without_a_copy() {
    with_automatic(|auto, gpu| {
        let x = positions(&[MIB], gpu);
        let before = gpu.stats().live_bytes;
        let back = x.to_device(auto).to_device(gpu);
        assert_eq!(gpu.stats().live_bytes, before);
        assert_elements(&back.to_device(auto), 0..MIB as i32);
        assert_says(&(back + x.to_device(auto)).check().unwrap_err(), &["auto:", "to_device"]);
        assert_says(&Device::open("auto:host").unwrap_err(), &["must be a GPU"]);
    });
}
