//! `frit check`: one small program for each kind of kernel, on every device, against plain Rust.

use std::env::consts::{ARCH, OS};
use std::io::Write;

use frit::prelude::*;

use crate::{Result, devices};

/// Odd sizes, so that each kernel has several work-groups and a tail.
const ROWS: usize = 131;
const COLUMNS: usize = 259;

/// A program on the matrix of [`element`], which fails if its result is wrong.
type Check = fn(&Array<i32>) -> Result<()>;

const CHECKS: [(&str, Check); 7] = [
    ("transfer", |x| expect(x, ROWS * COLUMNS, element)),
    ("arithmetic", |x| expect(&(x * x - 7), ROWS * COLUMNS, |i| element(i).pow(2) - 7)),
    ("transpose", |x| expect(&(x.transpose() + 1), ROWS * COLUMNS, |i| element(i % ROWS * COLUMNS + i / ROWS) + 1)),
    ("row maxima", |x| {
        expect(&x.max(1), ROWS, |row| (0..COLUMNS).map(|i| element(row * COLUMNS + i)).fold(i32::MIN, i32::max))
    }),
    ("column sums", |x| {
        let sum = |column| (0..ROWS).map(|row| element(row * COLUMNS + column) as f32).sum();
        expect(&x.cast::<f32>().sum(0), COLUMNS, sum)
    }),
    ("full sum", |x| expect(&x.cast::<f32>().sum(..), 1, |_| (0..ROWS * COLUMNS).map(element).sum::<i32>() as f32)),
    ("math", |x| {
        let found = (x.cast::<f32>() / 64.0).exp().to_vec()?;
        let error = |i: usize| (f64::from(found[i]) / (f64::from(element(i)) / 64.0).exp() - 1.0).abs();
        compare(&found, ROWS * COLUMNS, |i| error(i) < 4.0 * f64::from(f32::EPSILON))
    }),
];

/// Scattered, and small enough that every sum of them is exact in `f32`.
fn element(position: usize) -> i32 {
    (position * 7919 % 601) as i32 - 300
}

fn expect<T: Element>(array: &Array<T>, len: usize, right: impl Fn(usize) -> T) -> Result<()> {
    let found = array.to_vec()?;
    compare(&found, len, |i| found[i] == right(i))
}

fn compare<T: Element>(found: &[T], len: usize, is_right: impl Fn(usize) -> bool) -> Result<()> {
    if found.len() != len {
        return Err(format!("there are {} elements, and not {len}", found.len()).into());
    }
    (0..len).find(|&i| !is_right(i)).map_or(Ok(()), |i| Err(format!("element {i} is wrong: {:?}", found[i]).into()))
}

pub fn run(out: &mut impl Write) -> Result<()> {
    let survey = devices::survey()?;
    writeln!(out, "frit {} on {ARCH} {OS}", env!("CARGO_PKG_VERSION"))?;
    match frit::cache::usage() {
        Ok(usage) => writeln!(out, "cache: {} entries in {}", usage.entries, usage.folder.display())?,
        Err(error) => writeln!(out, "cache: {error}")?,
    }
    // The compilers are under test too, and an entry would hide a broken one.
    frit::cache::set_size(0);

    let mut failures = 0;
    for (name, opened) in survey {
        let device = match opened {
            Ok(device) => device,
            Err(error) => {
                writeln!(out, "{name}: not tested: {error}")?;
                continue;
            }
        };
        writeln!(out, "{device}")?;
        let x = Array::from_vec((0..ROWS * COLUMNS).map(element).collect(), [ROWS, COLUMNS], &device);
        for (title, check) in CHECKS {
            let outcome = check(&x);
            failures += usize::from(outcome.is_err());
            writeln!(out, "  {title}: {}", outcome.map_or_else(|error| format!("FAILED: {error}"), |()| "ok".into()))?;
        }
    }
    if failures > 0 {
        return Err(format!("{failures} of the checks failed; put this output in your bug report").into());
    }
    // A device that exists and doesn't open is a failure, and one that doesn't exist is none.
    Device::all().and_then(|_| Device::preferred())?;
    Ok(writeln!(out, "all checks passed")?)
}
