use frit::prelude::*;

fn plain(x: f32) -> f32 {
    x
}

#[frit::kernel]
fn calls_a_plain_function(x: &mut [f32]) {
    x[0] = plain(x[1]);
}

#[frit::kernel]
fn takes_a_vector(_x: Vec<f32>) {}

#[frit::kernel]
fn uses_text(_x: &mut [f32]) {
    let _name = "x";
}

#[frit::kernel]
fn mixes_types(x: &[u32], y: &mut [f32]) {
    y[0] = x[0];
}

#[frit::kernel]
fn shares_pairs(_x: &[u32]) {
    local::<[(f32, u32); 4]>();
}

#[frit::kernel]
fn fill(x: &mut [f32]) {
    x[0] = 1.0;
}

fn main() -> frit::Result<()> {
    let x = Array::<f32>::zeros([1], &Device::host()?);
    fill::launch(Grid::items(1), &x)
}
