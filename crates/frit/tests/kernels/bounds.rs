//! Bad indices, and the checking mode.

use frit::Error;
use frit::prelude::*;

use crate::harness::{alone_on_each_device, assert_elements, assert_says, on_each_device, positions, vector};

#[frit::kernel]
fn gather(source: &[i32], indices: &[u64], out: &mut [i32]) {
    if global_id(0) < out.len() {
        out[global_id(0)] = source[indices[global_id(0)] as usize];
    }
}

fn gathered(source: &Array<i32>, indices: &[u64]) -> Array<i32> {
    let device = source.device().unwrap();
    let mut out = Array::zeros([indices.len()], &device);
    gather::launch(Grid::items(indices.len()), source, vector(indices, &device), &mut out).unwrap();
    out
}

#[test]
fn a_bad_index_is_an_error_on_every_read_of_what_follows_from_it() {
    alone_on_each_device(|device| {
        let source = positions(&[3], device);
        for bad in [3, 1 << 32, 1 << 62, u64::MAX] {
            let (before, out, after) = (gathered(&source, &[2]), gathered(&source, &[0, bad]), gathered(&source, &[1]));
            let made = [out.slice(s![0]), out.slice(s![..0]), (&after + &out * 2).sum(..).cast(), gathered(&out, &[0])];
            for array in made.iter().chain([&out, &out.to_device(&Device::host().unwrap())]) {
                for error in [array.to_vec().unwrap_err(), array.check().unwrap_err()] {
                    assert!(matches!(error, Error::Index(_)));
                    assert_says(&error, &["kernel gather", "argument `source`", "bounds.rs:11", "bounds.rs:18"]);
                }
            }
            assert_elements(&(before + after), [3]);
        }
    });
}

#[test]
fn a_bad_index_is_remembered_through_many_launches() {
    alone_on_each_device(|device| {
        let source = positions(&[3], device);
        let (mut tainted, mut clean) = (gathered(&source, &[0, 1, 7]), source.clone());
        for _ in 0..300 {
            (tainted, clean) = (gathered(&tainted, &[2, 1, 0]), gathered(&clean, &[1, 2, 0]));
        }
        assert_says(&(&clean + &tainted).to_vec().unwrap_err(), &["argument `source`"]);
        assert_elements(&clean, [0, 1, 2]);
    });
}

#[frit::kernel(local_size = 1)]
fn poke(row: usize, column: usize, slot: usize, a: &mut View<i32, 2>) {
    let (shared, mut own) = (local::<[[i32; 2]; 4]>(), [0; 3]);
    shared[slot / 10][0] = -1;
    own[slot % 10] = shared[slot / 10][0];
    a[[row, column]] = own[0];
}

#[test]
fn each_axis_and_each_kind_of_memory_is_checked() {
    on_each_device(|device| {
        for (row, column, slot, what) in
            [(0, 3, 0, "`a`"), (2, 0, 0, "`a`"), (0, 0, 40, "local memory"), (0, 0, 3, "an array")]
        {
            let mut a = positions(&[2, 3], device);
            assert_says(&poke::check(Grid::items(1), row, column, slot, &mut a).unwrap_err(), &["poke", what]);
            poke::launch(Grid::items(1), row, column, slot, &mut a).unwrap();
            assert_says(&a.to_vec().unwrap_err(), &["poke", what, "out of bounds"]);
        }
    });
}

#[frit::kernel]
fn fill_unguarded(x: &mut [i32]) {
    x[global_id(0)] = -1;
}

#[test]
fn a_bad_index_touches_nothing() {
    let mut memory = [7; 300];
    // SAFETY: the elements outlive the array, and nothing else touches them meanwhile.
    let mut x = unsafe { Array::from_raw(memory.as_mut_ptr(), [300], &Device::host().unwrap(), ()) };
    fill_unguarded::launch(Grid::items(256), x.slice_mut(s![10..15])).unwrap();
    assert_says(&x.check().unwrap_err(), &["fill_unguarded", "`x`"]);
    drop(x);
    assert_eq!(memory, std::array::from_fn(|i| if (10..15).contains(&i) { -1 } else { 7 }));
}

#[test]
fn an_unchecked_launch_gives_the_same() {
    on_each_device(|device| {
        let (source, mut out) = (positions(&[9], device), Array::<i32>::zeros([3], device));
        // SAFETY: the indices are below 9.
        unsafe { gather::launch_unchecked(Grid::items(3), &source, vector(&[8, 0, 4], device), &mut out) }.unwrap();
        assert_elements(&out, [8, 0, 4]);
    });
}

#[frit::kernel(local_size = [4, 2])]
fn rotate(waits: bool, stride: usize, x: &mut [i32]) {
    let (shared, i) = (local::<[i32; 8]>(), local_id(1) * 4 + local_id(0));
    shared[i] = x[group_id(0) * stride + i];
    if waits {
        barrier();
    }
    x[group_id(0) * stride + i] = shared[(i + 1) % 8];
}

#[test]
fn the_checking_mode_reports_races_and_changes_nothing() {
    on_each_device(|device| {
        let mut x = positions(&[16], device);
        rotate::check(Grid::groups(2), true, 8, &mut x).unwrap();
        let unordered = rotate::check(Grid::groups(2), false, 8, &mut x).unwrap_err();
        assert!(matches!(unordered, Error::Race(_)));
        assert_says(&unordered, &["kernel rotate", "local memory", "reads element", "no barrier", "work-item [0, 0]"]);
        let overlapping = rotate::check(Grid::groups(2), true, 7, &mut x).unwrap_err();
        assert_says(&overlapping, &["both write element 7 of its argument `x`", "work-item [3, 1] of group [0, 0]"]);
        assert_elements(&x, 0..16);
    });
}
