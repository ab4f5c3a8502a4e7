//! Fourier transforms on our own threads. Each line is transformed alike, so no result depends on them.
//!
//! All the arithmetic is one routine, [`passes`], which transforms another line in each lane of a register. The rest brings
//! lines into lanes. Every root of unity is within a rounding or two, which bounds the error.

#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "the promises made to `transform` cover all: the arrays have their extents, and a plan is made for its CPU"
)]

mod arrays;
mod butterfly;
mod chirp;
mod complex;
mod number;
mod passes;
mod real;
mod scratch;
mod strip;
#[cfg(test)]
mod tests;
mod vector;

use std::sync::{Arc, OnceLock};

use frit_ir::{DType, Domain, Fourier, Transform};

use super::{memory, with_default_rounding};
use crate::Error;
use crate::fork::PerProcess;
use arrays::Arrays;
use complex::Complex;
use number::Number;
use passes::{Passes, radices};
use real::Halved;
use vector::{Real, Vector};

/// The plans that are kept, and their elements in all. The latest stays whatever its length.
const MOST_PLANS: usize = 32;
const MOST_PLANNED_ELEMENTS: usize = 1 << 23;
/// Planning takes up to about so many floats for each element, where the length is prime.
const PLAN_ELEMENTS: usize = 16;
/// Columns have a lane each while their strip is no larger.
const MOST_STRIP_BYTES: usize = 1 << 20;

type Key = (Transform, DType, usize);

/// The latest last.
static PLANS: PerProcess<Vec<(Key, Arc<dyn Planned>)>> = PerProcess::new();

/// A transform of one kind and length, in any instruction set.
trait Planned: Send + Sync {
    /// Transforms along the middle axis, with so many elements before and after it.
    unsafe fn run(&self, addresses: [u64; 2], outer: usize, inner: usize) -> Result<(), Error>;
}

type Planner = unsafe fn(Transform, usize) -> Result<Arc<dyn Planned>, Error>;

/// For each instruction set of this CPU, the best first, the planners of `f32` and `f64`.
fn planners() -> Vec<[Planner; 2]> {
    cfg_select! {
        target_arch = "aarch64" => {
            vec![[plan::<vector::neon::NeonSingle>, plan::<vector::neon::NeonDouble>]]
        }
        _ => {
            let mut found: Vec<[Planner; 2]> = Vec::with_capacity(3);
            #[cfg(target_arch = "x86_64")]
            if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
                use vector::x86::{Avx2Double, Avx2Single, Avx512Double, Avx512Single};
                if is_x86_feature_detected!("avx512f") {
                    found.push([plan::<Avx512Single>, plan::<Avx512Double>]);
                }
                found.push([plan::<Avx2Single>, plan::<Avx2Double>]);
            }
            found.push([plan::<vector::portable::Pair<f32>>, plan::<vector::portable::Pair<f64>>]);
            found
        }
    }
}

fn planned(key: Key) -> Result<Arc<dyn Planned>, Error> {
    let mut plans = PLANS.lock();
    if let Some(place) = plans.iter().rposition(|(own, _)| *own == key) {
        plans[place..].rotate_left(1);
        return Ok(plans[plans.len() - 1].1.clone());
    }
    let (transform, real, len) = key;
    while plans.len() >= MOST_PLANS
        || (!plans.is_empty() && plans.iter().map(|(key, _)| key.2).sum::<usize>() + len > MOST_PLANNED_ELEMENTS)
    {
        plans.remove(0);
    }
    drop(plans);
    memory::check_room(len.saturating_mul(PLAN_ELEMENTS * real.size()))?;
    let planner = planners()[0][usize::from(real == DType::F64)];
    // SAFETY: the CPU has its instruction set.
    let plan = with_default_rounding(|| unsafe { planner(transform, len) })?;
    PLANS.lock().push((key, plan.clone()));
    Ok(plan)
}

/// # Safety
///
/// As for [`Device::call_library`](crate::Device::call_library).
pub(super) unsafe fn transform(
    &Fourier { transform, real, extents }: &Fourier,
    addresses: [u64; 2],
) -> Result<(), Error> {
    let [outer, len, inner] = extents;
    planned((transform, real, len))?.run(addresses, outer, inner)
}

/// The work of one line, as the threads count it.
fn work_of<V: Vector>(len: usize) -> u64 {
    len as u64 * u64::from(len.ilog2() + 4) * size_of::<V::Real>() as u64 / 2
}

enum Algorithm<V: Vector> {
    Complex(Complex<V>),
    FromReal(Halved<V>),
    ToReal(Halved<V>),
}

struct Plan<V: Vector> {
    algorithm: Algorithm<V>,
    /// For columns with a lane each.
    passes: OnceLock<Passes<V>>,
    has_short_columns: bool,
    len: usize,
    is_inverse: bool,
    factor: V::Real,
}

unsafe fn plan<V: Vector>(transform: Transform, len: usize) -> Result<Arc<dyn Planned>, Error> {
    let algorithm = match transform.domain {
        Domain::Complex => Algorithm::<V>::Complex(Complex::new(len, transform.is_inverse)?),
        Domain::FromReal => Algorithm::FromReal(Halved::new(len, false)?),
        Domain::ToReal => Algorithm::ToReal(Halved::new(len, true)?),
    };
    let has_short_columns = len * size_of::<Number<V>>() <= MOST_STRIP_BYTES && radices(len).is_some();
    let factor = Real::rounded(transform.scale.factor(len));
    Ok(Arc::new(Plan {
        algorithm,
        passes: OnceLock::new(),
        has_short_columns,
        len,
        is_inverse: transform.is_inverse,
        factor,
    }))
}

impl<V: Vector> Planned for Plan<V> {
    unsafe fn run(&self, addresses: [u64; 2], outer: usize, inner: usize) -> Result<(), Error> {
        let &Self { len, is_inverse, factor, .. } = self;
        let arrays = |lens, batch| Arrays { addresses, outer, lens, inner, batch, work: work_of::<V>(len) };
        match &self.algorithm {
            Algorithm::Complex(_) if self.has_short_columns && 4 * inner > V::LANES && inner > 1 => arrays(
                [len, len],
                1,
            )
            .in_lanes(self.passes.get_or_init(|| with_default_rounding(|| Passes::new(len, is_inverse))), factor),
            Algorithm::Complex(complex) => {
                arrays([len, len], complex.batch()).as_rows(&|rows| complex.run(rows, factor))
            }
            Algorithm::FromReal(halved) => {
                arrays([len, len / 2 + 1], halved.complex.batch()).as_rows(&|rows| halved.forward(rows, factor))
            }
            Algorithm::ToReal(halved) => {
                arrays([len / 2 + 1, len], halved.complex.batch()).as_rows(&|rows| halved.inverse(rows, factor))
            }
        }
    }
}
