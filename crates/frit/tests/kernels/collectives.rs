//! What work-items do together: local memory and barriers, sub-groups, reductions and scans, and atomics.

use frit::prelude::*;

use crate::harness::{assert_elements, assert_says, on_each_device, tabulated};

#[frit::kernel(local_size = 2)]
fn pass_group_id(out: &mut [u32]) {
    let shared = local::<u32>();
    if local_id(0) == 0 {
        *shared = group_id(0) as u32;
    }
    barrier();
    out[global_id(0)] = *shared;
}

#[test]
fn groups_of_two_share_local_memory() {
    on_each_device(|device| {
        let mut out = Array::<u32>::zeros([128], device);
        pass_group_id::launch(Grid::groups(64), &mut out).unwrap();
        assert_elements(&out, (0..128).map(|i| i / 2));
    });
}

#[frit::kernel]
fn nested_barriers(turns: u32, out: &mut [u32]) {
    let mut count = 0;
    for i in 0..turns {
        for j in 0..turns {
            if i == 0 {
                barrier();
            }
            if j < turns - 1 {
                barrier();
            }
            count += 1;
        }
    }
    out[global_id(0)] = count;
}

#[test]
fn barriers_under_uniform_conditions_in_nested_loops() {
    on_each_device(|device| {
        for size in [3, 100] {
            let mut out = Array::<u32>::zeros([2 * size], device);
            nested_barriers::launch(Grid::groups(2).local_size(size), 2, &mut out).unwrap();
            assert_elements(&out, vec![4; 2 * size]);
        }
    });
}

#[frit::kernel]
fn barrier_in_a_branch(out: &mut [u32]) {
    if local_id(0) < 3 {
        barrier();
    }
    out[0] = 1;
}

#[frit::kernel]
fn barrier_after_a_return(out: &mut [u32]) {
    if global_id(0) >= out.len() {
        return;
    }
    out[global_id(0)] = work_group::reduce(Fold::Sum, 1);
}

#[test]
fn a_barrier_that_some_may_miss_is_refused() {
    on_each_device(|device| {
        let built = Program::builder().add(barrier_in_a_branch::def()).build(device);
        assert_says(&built.unwrap_err(), &["barrier_in_a_branch", "not all work-items", "collectives.rs:56"]);
        let mut out = Array::<u32>::zeros([5], device);
        let launched = barrier_after_a_return::launch(Grid::items(5), &mut out);
        assert_says(&launched.unwrap_err(), &["barrier_after_a_return", "not all work-items", "collectives.rs:65"]);
        assert_elements(&out, [0; 5]);
    });
}

#[frit::kernel(local_size = 1024)]
fn reverse_through<const LEN: usize>(x: &mut View<u32, 2>) {
    let shared = local::<[u32; LEN]>();
    for i in (local_id(0)..LEN).step_by(1024) {
        shared[i] = x[[group_id(0), i]];
    }
    barrier();
    for i in (local_id(0)..LEN).step_by(1024) {
        x[[group_id(0), i]] = shared[LEN - 1 - i];
    }
}

#[test]
fn the_largest_groups_with_much_local_memory() {
    const LEN: usize = 32 << 10;
    on_each_device(|device| {
        let mut x = tabulated(&[3, LEN], device, |i| i as u32);
        let launched = reverse_through::launch::<LEN>(Grid::groups(3), &mut x);
        if device.name().starts_with("host") || device.capabilities().local_memory_bytes >= 4 * LEN {
            launched.unwrap();
            assert_elements(&x, (0..3 * LEN).map(|i| (i / LEN * LEN + LEN - 1 - i % LEN) as u32));
        } else {
            assert_says(&launched.unwrap_err(), &["131072 bytes of local memory", device.name()]);
        }
    });
}

#[frit::kernel(local_size = 64, simd_width = WIDTH)]
fn sub_groups<const WIDTH: usize>(x: &[i32], out: &mut View<i64, 2>) {
    let (i, own) = (global_id(0), x[global_id(0)]);
    let results = [
        (sub_group::id() * 10_000 + sub_group::lane() * 100 + sub_group::size()) as i64,
        sub_group::shuffle(own, own as usize) as i64,
        sub_group::shuffle_xor(own as f64, 5) as i64,
        sub_group::shuffle_xor(own > 0, group_id(0)) as i64,
        sub_group::ballot(own > 3) as i64,
        sub_group::reduce(Fold::Min, own) as i64,
        sub_group::inclusive_scan(Fold::Sum, own as i64),
        sub_group::exclusive_scan(Fold::Max, own) as i64,
    ];
    for nth in 0..results.len() {
        out[[i, nth]] = results[nth];
    }
}

fn sub_groups_of<const WIDTH: usize>(device: &Device) {
    let x: Vec<i32> = (0..192).map(|i| i * 37 % 101 - 40).collect();
    let mut out = Array::<i64>::zeros([192, 8], device);
    let launched = sub_groups::launch::<WIDTH>(Grid::items(192), Array::from_slice(&x, [192], device), &mut out);
    if !device.name().starts_with("host") && !device.capabilities().sub_group_sizes.contains(&(WIDTH as u32)) {
        return assert_says(&launched.unwrap_err(), &[&format!("SIMD width of {WIDTH}"), "[32]"]);
    }
    launched.unwrap();
    let expected = (0..192).flat_map(|i| {
        let (lanes, lane) = (&x[i / WIDTH * WIDTH..][..WIDTH], i % WIDTH);
        [
            (i % 64 / WIDTH * 10_000 + lane * 100 + WIDTH) as i64,
            lanes[x[i] as usize % WIDTH].into(),
            lanes[lane ^ 5].into(),
            (lanes[lane ^ (i / 64)] > 0).into(),
            lanes.iter().rev().fold(0, |bits, &x| bits << 1 | i64::from(x > 3)),
            lanes.iter().copied().min().unwrap().into(),
            lanes[..=lane].iter().sum::<i32>().into(),
            lanes[..lane].iter().copied().max().unwrap_or(i32::MIN).into(),
        ]
    });
    assert_elements(&out, expected);
}

#[test]
fn a_function_runs_at_the_width_that_it_asks_for() {
    on_each_device(|device| {
        sub_groups_of::<8>(device);
        sub_groups_of::<16>(device);
        sub_groups_of::<32>(device);
    });
}

#[frit::kernel]
fn work_groups<T: Number>(turns: usize, x: &[T], out: &mut View<T, 2>) {
    let count = local_size(0) * local_size(1);
    let i = group_id(0) * count + local_id(1) * local_size(0) + local_id(0);
    // The second turn reuses the first one's local memory.
    for turn in 0..turns {
        let own = x[i] + turn.cast::<T>();
        out[[i, 0]] = work_group::reduce(Fold::Sum, own);
        out[[i, 1]] = work_group::reduce(Fold::Max, own);
        out[[i, 2]] = work_group::inclusive_scan(Fold::Min, own);
        out[[i, 3]] = work_group::exclusive_scan(Fold::Sum, own);
        out[[i, 4]] = work_group::broadcast(own, count / 2);
        out[[i, 5]] = work_group::reduce(Fold::Prod, if i.is_multiple_of(100) { own } else { T::ONE });
    }
}

fn work_groups_of<T: Number>(device: &Device, size: [usize; 2]) {
    let (count, number) = (size[0] * size[1], |x: usize| (x as u64).cast::<T>());
    let (element, mut out) = (|i: usize| (i + 5) * 37 % 23, Array::<T>::zeros([3 * count, 6], device));
    let x = tabulated(&[3 * count], device, |i| number(element(i)));
    work_groups::launch(Grid::groups(3).local_size(size), 2, &x, &mut out).unwrap();
    let expected = (0..3 * count).flat_map(|i| {
        let (first, own) = (i / count * count, |i| element(i) + 1);
        let group = || (first..first + count).map(own);
        let product = (first..first + count).filter(|i| i % 100 == 0).map(own).product();
        let (least, before) = ((first..=i).map(own).min().unwrap(), (first..i).map(own).sum());
        [group().sum(), group().max().unwrap(), least, before, own(first + count / 2), product].map(number)
    });
    assert_elements(&out, expected);
}

#[test]
fn work_groups_reduce_and_scan() {
    on_each_device(|device| {
        work_groups_of::<f32>(device, [256, 1]);
        work_groups_of::<u8>(device, [100, 1]);
        work_groups_of::<i64>(device, [7, 11]);
        work_groups_of::<f64>(device, [1, 1]);
    });
}

#[frit::func]
fn update_all<T: frit::kernel::AtomicElement + Integer>(cells: &[Atomic<T>], own: T) {
    cells[0].fetch_add(own);
    cells[1].fetch_sub(own);
    cells[2].fetch_min(own);
    cells[3].fetch_max(own);
    cells[4].fetch_and(own | !T::ONE);
    cells[5].fetch_or(own);
    cells[6].fetch_xor(own);
    // Each value is swapped out once, but for the last.
    cells[7].fetch_add(cells[8].swap(own));
    let mut seen = cells[9].load();
    loop {
        let found = cells[9].compare_and_swap(seen, seen + own);
        if found == seen {
            break;
        }
        seen = found;
    }
}

#[frit::kernel(local_size = 96)]
fn atomics<T: frit::kernel::AtomicElement + Integer>(x: &[T], global: &[Atomic<T>], of_groups: &mut View<T, 2>) {
    let (shared, i) = (local::<[Atomic<T>; 10]>(), local_id(0));
    if i < 10 {
        shared[i].store(T::ONE);
    }
    barrier();
    update_all(global, x[global_id(0)]);
    update_all(shared, x[global_id(0)]);
    barrier();
    if i < 10 {
        of_groups[[group_id(0), i]] = shared[i].load();
    }
}

fn atomics_of<T: frit::kernel::AtomicElement + Integer>(device: &Device, scale: i64) {
    let x: Vec<T> = (0..96 * 5).map(|i| ((i * 37 % 101 - 30) * scale).cast()).collect();
    let (mut global, mut of_groups) = (Array::<T>::ones([10], device), Array::<T>::zeros([5, 10], device));
    atomics::launch(Grid::groups(5), Array::from_slice(&x, [x.len()], device), &mut global, &mut of_groups).unwrap();
    let (global, of_groups) = (global.to_vec().unwrap(), of_groups.to_vec().unwrap());
    for (x, cells) in x.chunks(96).zip(of_groups.chunks(10)).chain([(&x[..], &global[..])]) {
        let fold = |combine: fn(T, T) -> T| x.iter().copied().fold(T::ONE, combine);
        let (sum, and) = (fold(T::wrapping_add), fold(|all, own| all & (own | !T::ONE)));
        let bits = [and, fold(|a, b| a | b), fold(|a, b| a ^ b)];
        assert_eq!(cells[..7], [&[sum, fold(T::wrapping_sub), fold(T::min), fold(T::max)], &bits[..]].concat());
        assert_eq!([cells[7].wrapping_add(cells[8]), cells[9]], [sum.wrapping_add(T::ONE), sum]);
    }
}

#[test]
fn integer_atomics_on_arguments_and_local_memory() {
    on_each_device(|device| {
        atomics_of::<i32>(device, 3);
        atomics_of::<u32>(device, 3);
        atomics_of::<i64>(device, (1 << 33) + 1);
        atomics_of::<u64>(device, (1 << 33) + 1);
    });
}

#[frit::kernel]
fn add_floats<T: frit::kernel::AtomicElement + Float>(sums: &View<Atomic<T>, 2>) {
    let (shared, i) = (local::<Atomic<T>>(), global_id(0));
    if local_id(0) == 0 {
        shared.store(T::ZERO);
    }
    barrier();
    shared.fetch_add(i.cast::<T>());
    sums[[0, i % 2]].fetch_sub(0.5.cast::<T>());
    barrier();
    if local_id(0) == 0 {
        sums[[1, 0]].fetch_add(shared.load());
    }
}

#[test]
fn float_atomics() {
    fn of<T: frit::kernel::AtomicElement + Float>(device: &Device) {
        let mut sums = Array::<T>::zeros([2, 2], device);
        add_floats::launch(Grid::items(2048), &mut sums).unwrap();
        assert_elements(&sums, [-512, -512, 2047 * 1024, 0].map(|sum: i32| sum.cast()));
    }
    on_each_device(|device| {
        of::<f32>(device);
        of::<f64>(device);
    });
}
