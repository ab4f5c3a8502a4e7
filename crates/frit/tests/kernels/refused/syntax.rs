use frit::prelude::*;

#[frit::kernel]
fn matches(x: &mut [u32]) {
    x[0] = match x[1] {
        0 => 1,
        ref other => *other,
    };
}

#[frit::kernel]
fn closure(x: &mut [u32]) {
    let double = |a: u32| 2 * a;
    x[0] = double(x[1]);
}

#[frit::kernel]
fn asserts(x: &[u32]) {
    assert!(x[0] > 0);
}

#[frit::kernel]
fn iterates(x: &mut [u32]) {
    for element in x {
        *element = 0;
    }
}

#[frit::kernel]
fn sums(x: &[u32], out: &mut [u32]) {
    out[0] = x.iter().sum();
}

#[frit::kernel]
fn slices(x: &[u32], out: &mut [u32]) {
    out[0] = x[1..][0];
}

pub struct Point(pub u32);

#[frit::kernel]
fn structs(out: &mut [u32]) {
    let point = Point { 0: 1 };
    out[0] = point.0;
}

#[frit::kernel]
fn unchecked(out: &mut [u32]) {
    unsafe { *out.get_unchecked_mut(global_id(0)) = 1 };
}

#[frit::kernel]
fn returns(x: &[u32]) -> u32 {
    x[0]
}

#[frit::kernel(block_size = 256)]
fn option(_x: &[u32]) {}

#[frit::kernel]
fn anonymous(_x: impl Float) {}

fn main() {
    let _ = Grid::items(1);
}
