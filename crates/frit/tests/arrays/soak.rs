//! Evaluations of changing shapes and expressions keep memory, code pages and open files flat, once the caches are full.
//!
//! `FRIT_TEST_SOAK` asks for a longer run.

#![cfg(target_os = "linux")]

use std::fs;

use fastrand::Rng;
use frit::prelude::*;
use frit_runtime::testing::{self, isolated};

use crate::harness::MIB;

/// The evaluations that fill the caches of plans and kernels.
const WARM_UP: usize = 4000;

/// The resident bytes, the bytes of code, and the open files.
fn footprint() -> [usize; 3] {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB")).unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let code = maps.lines().filter(|line| line.contains(" r-xp ")).map(|line| {
        let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
        usize::from_str_radix(end, 16).unwrap() - usize::from_str_radix(start, 16).unwrap()
    });
    [resident.parse::<usize>().unwrap() << 10, code.sum(), fs::read_dir("/proc/self/fd").unwrap().count()]
}

fn evaluate_one(rng: &mut Rng, device: &Device) {
    let shape = [rng.usize(1..40), rng.usize(1..200)];
    let mut value = rng.i32(..);
    let mut x = Array::from_vec(vec![value; shape[0] * shape[1]], shape, device);
    for _ in 0..rng.usize(3..8) {
        let other = rng.i32(..);
        (x, value) = match rng.u32(..7) {
            0 => (x + other, value.wrapping_add(other)),
            1 => (x * other, value.wrapping_mul(other)),
            2 => (x ^ other, value ^ other),
            3 => (x.maximum(other), value.max(other)),
            4 => (!x.transpose(), !value),
            5 => (-x.flip(0), value.wrapping_neg()),
            _ => (other - x, other.wrapping_sub(value)),
        };
    }
    let result = if rng.bool() { x } else { x.max(1) };
    assert!(result.to_vec().unwrap().iter().all(|&element| element == value));
}

#[test]
fn memory_code_and_files_stay_flat() {
    if Device::host().unwrap().name() == "host:portable" {
        return testing::skip(testing::MACHINE_CODE, "the soak needs machine code");
    }
    if testing::skips_when_emulated("a footprint without the emulator's") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let cache =
        [("FRIT_TEST_CACHE", "1"), ("FRIT_CACHE_SIZE", "1MiB"), ("FRIT_CACHE_DIR", folder.path().to_str().unwrap())];
    isolated(&cache, || {
        let count = std::env::var("FRIT_TEST_SOAK").map_or(WARM_UP, |count| count.parse().unwrap());
        let mut rng = Rng::with_seed(1);
        let device = Device::host().unwrap();
        let [before, after] = [WARM_UP, count].map(|count| {
            (0..count).for_each(|_| evaluate_one(&mut rng, &device));
            footprint()
        });
        println!("{before:?}, then {after:?}, after {:?}", device.stats());
        let is_flat = after[0] < before[0] + 8 * MIB && after[1] < before[1] + MIB && after[2] == before[2];
        assert!(is_flat && device.stats().live_bytes == 0, "{before:?}, then {after:?}");
    });
}
