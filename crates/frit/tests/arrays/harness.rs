//! Runs a test on every device, and compares arrays bit for bit.
//!
//! A device's counters and its memory limit belong to the whole process, so every test that touches a device holds
//! [`DEVICES`]: shared as a rule, and alone if it reads the counters or sets the limit.

use std::sync::{PoisonError, RwLock};

use frit::Arrays;
use frit::prelude::*;

static DEVICES: RwLock<()> = RwLock::new(());

pub const MIB: usize = 1 << 20;

fn devices() -> Vec<Device> {
    frit_runtime::testing::devices().iter().map(|device| Device::open(device.name()).unwrap()).collect()
}

/// Gives `test` all the devices at once.
pub fn with_devices(test: impl FnOnce(&[Device])) {
    let _shared = DEVICES.read().unwrap_or_else(PoisonError::into_inner);
    test(&devices());
}

pub fn on_each_device(mut test: impl FnMut(&Device)) {
    with_devices(|devices| {
        for device in devices {
            println!("on {device}");
            test(device);
        }
    });
}

/// Runs `test` while no other test runs.
pub fn alone(test: impl FnOnce()) {
    let _alone = DEVICES.write().unwrap_or_else(PoisonError::into_inner);
    test();
}

/// One of the GPUs whose queues delay and reorder their work, unless this machine can't run them.
pub fn delayed_gpu(name: &str) -> Option<Device> {
    frit_runtime::testing::delayed_gpu().map(|_| Device::open(name).unwrap())
}

/// Runs `test` on each device while no other test runs, and checks that it leaks no memory.
pub fn alone_on_each_device(mut test: impl FnMut(&Device)) {
    struct Restore(Device);
    impl Drop for Restore {
        fn drop(&mut self) {
            self.0.set_memory_limit(None);
            self.0.trim();
        }
    }
    let _alone = DEVICES.write().unwrap_or_else(PoisonError::into_inner);
    for device in devices().into_iter().map(Restore) {
        println!("on {}", device.0);
        device.0.trim();
        device.0.reset_peak();
        test(&device.0);
        assert_eq!(device.0.stats().live_bytes, 0, "every array is gone");
    }
}

/// `full` on a device that runs machine code, and `reduced` on one that interprets its kernels.
pub fn sized<T>(device: &Device, full: T, reduced: T) -> T {
    if matches!(device.name(), "host:portable" | "simulated-gpu") { reduced } else { full }
}

/// All the cases, or every third, with the last, on a device that compiles slowly and that `FRIT_TEST_DEVICES` doesn't ask for.
pub fn thinned<T>(device: &Device, cases: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
    let is_slow = frit_runtime::testing::compiles_slowly(device.name());
    let step = if is_slow && std::env::var_os("FRIT_TEST_DEVICES").is_none() { 3 } else { 1 };
    let cases = Vec::from_iter(cases);
    let first = (cases.len() - 1) % step;
    cases.into_iter().skip(first).step_by(step)
}

/// An odd length that takes many work-groups, and two stages to reduce.
pub fn large(device: &Device) -> usize {
    sized(device, 1_000_003, 140_009)
}

pub fn vector<T: Element>(elements: &[T], device: &Device) -> Array<T> {
    Array::from_slice(elements, elements.len(), device)
}

/// A stored array whose element at each row-major position is `element(position)`.
pub fn tabulated<T: Element>(shape: &[usize], device: &Device, element: impl FnMut(usize) -> T) -> Array<T> {
    Array::from_vec((0..shape.iter().product()).map(element).collect(), shape, device)
}

/// A stored array that holds its own row-major positions.
pub fn positions(shape: &[usize], device: &Device) -> Array<i32> {
    tabulated(shape, device, |position| position as i32)
}

/// Compares the bits of each element, except that all NaNs are alike.
#[track_caller]
pub fn assert_elements<T: Element>(array: &Array<T>, expected: impl IntoIterator<Item = T>) {
    let actual = array.to_vec().unwrap();
    let expected = Vec::from_iter(expected);
    assert_eq!(actual.len(), expected.len(), "the number of elements of {array:?}");
    let is_nan = |x: &T| !x.eq(x);
    for (position, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
        let is_same = bytemuck::bytes_of(actual) == bytemuck::bytes_of(expected) || is_nan(actual) && is_nan(expected);
        assert!(is_same, "element {position} of {array:?} is {actual:?}, not {expected:?}");
    }
}

/// As [`assert_elements`], with `element(position)` at each row-major position of `shape`.
#[track_caller]
pub fn assert_tabulates<T: Element>(array: &Array<T>, shape: &[usize], element: impl FnMut(usize) -> T) {
    assert_eq!(array.shape().unwrap(), shape);
    assert_elements(array, (0..shape.iter().product()).map(element));
}

/// Checks that an error's message has all these words.
#[track_caller]
pub fn assert_says(error: &frit::Error, words: &[&str]) {
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} doesn't have all of {words:?}");
}

/// The kernels that `work` launches.
pub fn launches(device: &Device, work: impl FnOnce()) -> usize {
    let before = device.stats().launches;
    work();
    (device.stats().launches - before) as usize
}

/// The kernels that `work` compiles.
pub fn compiles(device: &Device, work: impl FnOnce()) -> usize {
    let before = device.stats().compiles;
    work();
    (device.stats().compiles - before) as usize
}

/// The most bytes that `work` has in use beyond those that it starts with.
pub fn extra_bytes(device: &Device, work: impl FnOnce()) -> usize {
    device.reset_peak();
    let before = device.stats().live_bytes;
    work();
    device.stats().peak_bytes - before
}

/// The totals of what `explain` prints.
#[derive(Debug, Default)]
pub struct Work {
    pub kernels: usize,
    /// Those of one element of each kernel.
    pub operations: usize,
    /// Those read and those written.
    pub bytes: usize,
}

pub fn explained(arrays: impl Arrays) -> Work {
    let mut work = Work::default();
    let count = |text: &str| text.split(' ').next().unwrap().parse::<usize>();
    for line in frit::explain(arrays).unwrap().to_string().lines().skip(1) {
        if let Some(rest) = line.strip_prefix("   reads ").or_else(|| line.strip_prefix("   writes ")) {
            work.bytes += count(rest).unwrap();
        } else {
            let (_, operations) = line.split_once(": ").unwrap();
            work.kernels += 1;
            work.operations += operations.split(", ").map(|operation| count(operation).unwrap_or(1)).sum::<usize>();
        }
    }
    work
}

/// Stored numbers from -0.5 to 0.5.
pub fn noise(seed: u64, shape: &[usize], device: &Device) -> Array<f64> {
    let numbers = frit::Random::new(seed, device).uniform::<f64>(shape) - 0.5;
    frit::eval(&numbers).unwrap();
    numbers
}

/// Checks that no element is further off than `tolerance` times the largest that is expected.
#[track_caller]
pub fn assert_close<T: Inexact<Real = f64>>(actual: &Array<T>, expected: &Array<T>, tolerance: f64) {
    assert_eq!(actual.shape().unwrap(), expected.shape().unwrap());
    let largest = |x: &Array<T>| x.abs().max(..).item().unwrap();
    let error = largest(&(actual - expected)) / largest(expected);
    assert!(error <= tolerance, "{actual:?} is off by {error:e}");
}
