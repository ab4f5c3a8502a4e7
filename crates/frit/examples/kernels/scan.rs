//! Running sums. Each work-group scans its part; the groups' totals are scanned in the same way, and added.

use frit::prelude::*;

pub const GROUP: usize = 256;

/// Replaces each element by the sum of its group up to it, and notes each group's total.
#[frit::kernel(local_size = GROUP)]
pub fn scan_groups<T: Number>(x: &mut [T], totals: &mut [T]) {
    let i = global_id(0);
    let sum = work_group::inclusive_scan(Fold::Sum, if i < x.len() { x[i] } else { T::ZERO });
    if i < x.len() {
        x[i] = sum;
    }
    if local_id(0) == GROUP - 1 {
        totals[group_id(0)] = sum;
    }
}

#[frit::kernel(local_size = GROUP)]
fn add_earlier_groups<T: Number>(x: &mut [T], totals: &[T]) {
    if group_id(0) > 0 && global_id(0) < x.len() {
        x[global_id(0)] += totals[group_id(0) - 1];
    }
}

fn scan<T: Number>(x: &mut Array<T>) -> frit::Result<()> {
    let groups = x.size()?.div_ceil(GROUP);
    let mut totals = Array::<T>::zeros([groups], &x.device()?);
    scan_groups::launch(Grid::groups(groups), &mut *x, &mut totals)?;
    if groups > 1 {
        scan(&mut totals)?;
        add_earlier_groups::launch(Grid::groups(groups), x, &totals)?;
    }
    Ok(())
}

pub fn demonstrate(device: &Device, len: usize) -> anyhow::Result<()> {
    let mut random = fastrand::Rng::with_seed(4);
    let mut numbers: Vec<u32> = (0..len).map(|_| random.u32(..500)).collect();
    let mut x = Array::from_slice(&numbers, [len], device);
    scan(&mut x)?;

    (1..len).for_each(|i| numbers[i] += numbers[i - 1]);
    anyhow::ensure!(x.to_vec()? == numbers, "the sums are wrong");
    Ok(())
}
