//! Arrays as arguments: values stay values, views take no copy, and a refusal changes nothing.

use frit::prelude::*;

use crate::harness::{
    MIB, alone_on_each_device, assert_elements, assert_says, compiles, extra_bytes, launches, on_each_device,
    positions, sized, vector, with_devices,
};

#[frit::kernel]
fn axpy<T: Number>(a: T, x: &[T], y: &mut [T]) {
    let i = global_id(0);
    if i < y.len() {
        y[i] += a * x[i];
    }
}

#[frit::kernel]
fn copy(from: &View<i32, 2>, to: &mut View<i32, 2>) {
    let (row, column) = (global_id(1), global_id(0));
    if row < to.shape()[0] && column < to.shape()[1] {
        to[[row, column]] = from[[row, column]];
    }
}

#[test]
fn a_write_shows_through_no_other_array() {
    on_each_device(|device| {
        let mut y = positions(&[1001], device);
        let (clone, pending, reversed, first) = (y.clone(), &y + 1, y.flip(0), y.slice(s![..2]));
        axpy::launch(Grid::items(1001), 2, &reversed, &mut y).unwrap();
        axpy::launch(Grid::items(1001), 1, y.clone(), &mut y).unwrap();
        assert_elements(&y, (0..1001).map(|i| 2 * (2000 - i)));
        assert_elements(&clone, 0..1001);
        assert_elements(&pending, 1..1002);
        assert_elements(&first, [0, 1]);
    });
}

#[test]
fn an_array_that_nothing_else_reads_is_written_in_place() {
    alone_on_each_device(|device| {
        let mut u = positions(&[64, 4096], device);
        let extra = extra_bytes(device, || {
            for row in 1..4 {
                axpy::launch(Grid::items(4096), 1, u.slice(s![row - 1]), u.slice_mut(s![row])).unwrap();
            }
        });
        assert!(extra < MIB / 8, "{extra} bytes");
        assert_elements(&u.slice(s![..5, 1]), [1, 4098, 12_291, 24_580, 16_385]);
    });
}

#[test]
fn a_scalar_may_be_an_array_without_axes() {
    on_each_device(|device| {
        let (x, mut y) = (vector(&[1.0f32, 4.0], device), Array::<f32>::ones([2], device));
        axpy::launch(Grid::items(2), x.max(..), &x, &mut y).unwrap();
        axpy::launch(Grid::items(2), x.slice(s![1]), &x, &mut y).unwrap();
        assert_elements(&y, [9.0, 33.0]);
        assert_says(&axpy::launch(Grid::items(2), &x, &x, &mut y).unwrap_err(), &["`a: f32`", "shape [2]"]);
    });
}

#[test]
fn views_are_passed_without_a_copy() {
    alone_on_each_device(|device| {
        let (source, mut target) = (positions(&[5, 7], device), positions(&[9, 11], device));
        let views = [source.transpose(), source.slice(s![1, 2..]).broadcast_to([7, 5]), source.flip(..).transpose()];
        for view in views {
            let mut expected = Array::from_vec(target.to_vec().unwrap(), [9, 11], device);
            let launch = || copy::launch(Grid::items([5, 7]), &view, target.slice_mut(s![1..8, 1..;2])).unwrap();
            assert_eq!(launches(device, launch), 1);
            expected.assign(s![1..8, 1..;2], &view);
            assert_elements(&target, expected.to_vec().unwrap());
        }
    });
}

#[test]
fn a_slice_is_any_array_flattened_by_rows() {
    on_each_device(|device| {
        let (x, mut y) = (positions(&[2, 3], device).transpose(), Array::<i32>::zeros([3, 4], device));
        axpy::launch(Grid::items(6), 10, &x, y.slice_mut(s![.., ..;-2])).unwrap();
        assert_elements(&y, [0, 30, 0, 0, 0, 40, 0, 10, 0, 50, 0, 20]);
    });
}

#[test]
fn values_and_sizes_do_not_recompile() {
    alone_on_each_device(|device| {
        let launch = |len: usize| {
            let (x, mut y) = (vector(&vec![1u16; len], device), vector(&vec![2u16; len], device));
            axpy::launch(Grid::items(len), len as u16, &x, &mut y).unwrap();
            assert_elements(&y, vec![len as u16 + 2; len]);
        };
        launch(1);
        assert_eq!(compiles(device, || [0, 2, 255, 256, 257, 5000].into_iter().for_each(launch)), 0);
    });
}

#[test]
fn a_launch_of_zero_groups_does_nothing() {
    alone_on_each_device(|device| {
        let (x, mut y) = (positions(&[3], device), positions(&[3], device));
        for grid in [Grid::groups(0), Grid::items([3, 0])] {
            assert_eq!(launches(device, || axpy::launch(grid, 1, &x, &mut y).unwrap()), 0);
        }
        axpy::launch(Grid::items(3), 1, &x, &mut y).unwrap();
        axpy::launch(Grid::items(3), 1, x.slice(s![..0]), y.slice_mut(s![3..])).unwrap();
        assert_elements(&y, [0, 2, 4]);
    });
}

#[test]
fn a_refused_launch_leaves_the_array_as_it_was() {
    with_devices(|devices| {
        let device = &devices[0];
        let (x, mut y) = (positions(&[3], device), positions(&[3], device));
        for (grid, words) in [
            (Grid::items(-1), "at least 0"),
            (Grid::items([1, 1, 1, 1]), "1 to 3 dimensions, not 4"),
            (Grid::items(3).local_size(0), "at least 1"),
            (Grid::items(3).local_size([1 << 20, 1 << 20]), "beyond any device"),
            (Grid::items(3).local_size(1 << 20), "1048576 work-items"),
            (Grid::groups([1 << 16, 1 << 16]), "work-groups are more than"),
        ] {
            assert_says(&axpy::launch(grid, 1, &x, &mut y).unwrap_err(), &["axpy<i32>", words, "launches.rs"]);
        }
        assert_says(&axpy::launch(Grid::items(3), 1, x.reshape([2]), &mut y).unwrap_err(), &["reshape"]);
        assert_says(&axpy::launch(Grid::items(3), 1, &x, y.slice_mut(s![5])).unwrap_err(), &["5"]);
        assert_says(&copy::launch(Grid::items(3), &x, &mut y).unwrap_err(), &["`from: &View<i32, 2>`", "shape [3]"]);
        for other in &devices[1..] {
            let launched = axpy::launch(Grid::items(3), 1, x.to_device(other), &mut y);
            assert_says(&launched.unwrap_err(), &[device.name(), other.name()]);
        }
        assert_elements(&y, 0..3);
    });
}

#[test]
fn threads_launch_at_once() {
    on_each_device(|device| {
        let x = positions(&[500], device) + 1;
        std::thread::scope(|scope| {
            for a in 0..8 {
                let x = &x;
                scope.spawn(move || {
                    let mut y = x.clone();
                    (0..50).for_each(|_| axpy::launch(Grid::items(500), a, x, &mut y).unwrap());
                    assert_elements(&y, (1..=500).map(|x| x * (50 * a + 1)));
                });
            }
        });
    });
}

#[test]
fn indices_past_32_bits_are_whole() {
    #[frit::kernel]
    fn probe(x: &View<u32, 2>, row: usize, out: &mut [u64]) {
        out[0] = x.shape()[0] as u64;
        out[1] = u64::from(x[[row, 2]]);
    }
    #[frit::kernel(local_size = 256)]
    fn last_item(out: &mut [u64]) {
        if global_id(0) + 1 == global_size(0) {
            out[0] = (global_id(0) / 3) as u64;
        }
    }
    on_each_device(|device| {
        let (x, mut out) = (vector(&[5u32, 6, 7], device), Array::<u64>::zeros([2], device));
        for rows in [1usize << 30, (1 << 30) + 1, 1 << 33] {
            probe::launch(Grid::groups(1).local_size(1), x.broadcast_to([rows, 3]), rows - 1, &mut out).unwrap();
            assert_elements(&out, [rows as u64, 7]);
        }
        let items = sized(device, (1usize << 32) + 256, 512);
        last_item::launch(Grid::items(items), &mut out).unwrap();
        assert_elements(&out, [(items as u64 - 1) / 3, 7]);
        probe::launch(Grid::groups(1).local_size(1), x.reshape([1, 3]), 1usize << 32, &mut out).unwrap();
        assert_says(&out.to_vec().unwrap_err(), &["`x` out of bounds"]);
    });
}
