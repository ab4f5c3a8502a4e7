//! The filters behind `ndimage`, in both languages. Sums are taken in SciPy's order, so that integers are rounded down alike.

use super::convolve::{Method, correlated};
use super::{Border, Mode, network};
use crate::any::{in_memory, working_type};
use crate::error::{Call, refuse};
use crate::{AnyArray, Array, DType, Result};

/// Up to so many weights fuse with the border and with what comes before them. More read an array in memory.
pub(super) const MOST_FUSED_TAPS: usize = 12;
/// Up to so many are a stencil, with a load for each. More are a loop.
pub(super) const MOST_TAPS: usize = 49;
/// For integers the order of a sum shows, so the stencil goes on up to so many.
const MOST_TAPS_IN_ORDER: usize = 257;
/// Up to so many elements of a window are folded one by one. A longer one is made of the folds of shorter runs.
const MOST_FOLDED: usize = 24;
/// Up to so many are ranked in registers.
const MOST_IN_A_NETWORK: usize = 81;
/// More are copied to rows, about so many elements at a time.
const RANKED_AT_ONCE: usize = 1 << 22;

/// The window around each element.
pub struct Footprint {
    /// Its extent along each axis of the array.
    pub sizes: Vec<usize>,
    /// How many of those lie before the element.
    pub before: Vec<usize>,
    /// What it sees beyond the edges.
    pub border: Border,
}

/// How the elements of a window are combined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    /// Their mean.
    Mean,
    /// The least.
    Least,
    /// The greatest.
    Greatest,
}

/// The positions in a window, in row-major order.
pub(super) fn taps(sizes: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..sizes.iter().product()).map(move |mut nth: usize| {
        let mut tap = sizes.to_vec();
        for place in tap.iter_mut().rev() {
            (*place, nth) = (nth % *place, nth / *place);
        }
        tap
    })
}

/// The element at one position in each whole window of the last axes.
pub(super) fn shifted(padded: &AnyArray, sizes: &[usize], tap: &[usize]) -> AnyArray {
    AnyArray::new(padded.node().and_then(|node| {
        let mut window = frit_fusion::Window::whole(&node.shape);
        for (axis, (size, &start)) in (node.shape.len() - sizes.len()..).zip(sizes.iter().zip(tap)) {
            window.start[axis] = start;
            window.axes[axis] = frit_fusion::WindowAxis::new(node.shape[axis] + 1 - size, axis, 1);
        }
        crate::any::view(node, window, Call::new("filter"))
    }))
}

/// The type in which weighted sums are taken.
pub(super) fn summing_type(x: &AnyArray) -> Result<DType> {
    let node = x.node()?;
    let widest = if node.queue.device.capabilities().has_f64 { DType::F64 } else { DType::F32 };
    Ok(if node.dtype.real().is_float() { working_type(node.dtype) } else { widest })
}

/// A sum in the result's type. An integer type takes its whole part, and wraps.
pub fn stored(sum: &AnyArray, dtype: DType) -> AnyArray {
    match sum.dtype() {
        Ok(own) if own.is_float() && dtype.is_integer() && dtype.size() < 4 => sum.cast(DType::I32).cast(dtype),
        Ok(own) if own.is_float() && dtype == DType::U64 => {
            sum.lt(0.0).select(sum.cast(DType::I64).cast(dtype), sum.cast(dtype))
        }
        Ok(own) if own.is_float() && dtype.is_integer() => sum.cast(DType::I64).cast(dtype),
        _ => sum.cast(dtype),
    }
}

impl Footprint {
    /// A window around its middle, or just after that.
    pub fn centred(sizes: Vec<usize>, border: Border) -> Self {
        Self { before: sizes.iter().map(|size| size / 2).collect(), sizes, border }
    }

    fn count(&self) -> usize {
        self.sizes.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    fn padded(&self, x: &AnyArray, call: Call) -> Result<AnyArray> {
        let shape = &x.node()?.shape;
        let fits = self.sizes.iter().zip(&self.before).all(|(size, before)| before < size);
        if !fits || [self.sizes.len(), self.before.len()] != [shape.len(); 2] {
            refuse!(
                call,
                Shape,
                "a window of {:?} with its origin at {:?} doesn't fit the shape {shape:?}",
                self.sizes,
                self.before
            );
        }
        let widths: Vec<_> =
            self.sizes.iter().zip(&self.before).map(|(size, &before)| (before, size - 1 - before)).collect();
        self.border.around(x, &widths)
    }

    /// The same in the type of sums, in which a constant border stays what it is.
    fn padded_for_sums(&self, x: &AnyArray, call: Call) -> Result<AnyArray> {
        let dtype = summing_type(x)?;
        let is_exact = matches!(self.border, Border::Continued(_) | Border::Constant(0.0));
        Ok(if is_exact { self.padded(x, call)?.cast(dtype) } else { self.padded(&x.cast(dtype), call)? })
    }

    fn check_list(&self, len: usize, call: Call) -> Result<()> {
        if len != self.count() {
            refuse!(call, Shape, "a window of {:?} doesn't have {len} elements", self.sizes);
        }
        Ok(())
    }

    /// The sums with row-major weights. Along a line they go from the outside in; otherwise zeros are skipped.
    #[track_caller]
    pub fn weighted(&self, x: &AnyArray, weights: &[f64], is_line: bool) -> Result<AnyArray> {
        let call = Call::new("filter");
        self.check_list(weights.len(), call)?;
        let padded = self.padded_for_sums(x, call)?;
        let dtype = padded.dtype()?;
        let is_used = |nth: &usize| is_line || weights[*nth].abs() > f64::EPSILON || weights[*nth].is_nan();
        let used = (0..weights.len()).filter(is_used).count();
        if x.size()? == 0 {
            return Ok(x.cast(dtype));
        } else if used > if x.dtype()?.is_integer() || used < weights.len() { MOST_TAPS_IN_ORDER } else { MOST_TAPS } {
            let weights = AnyArray::from(Array::from_slice(weights, &self.sizes, &crate::Device::host()?)).cast(dtype);
            return correlated(&padded, &weights.to_device(&x.device()?), Mode::Valid, Method::Sums, call);
        }
        let padded = if used > MOST_FUSED_TAPS { in_memory(&padded)? } else { padded };
        let taps: Vec<_> = taps(&self.sizes).collect();
        let at = |nth: usize| shifted(&padded, &self.sizes, &taps[nth]);
        let term = |nth: usize| at(nth) * weights[nth];
        let last = weights.len() - 1;
        let mirrors = |sign: f64| {
            (0..last / 2).all(|nth| {
                (weights[nth] - sign * weights[last - nth]).abs() <= f64::EPSILON * weights[nth].abs().min(1.0)
            })
        };
        let sign = [1.0, -1.0].into_iter().find(|&sign| last.is_multiple_of(2) && mirrors(sign));
        Ok(match (is_line, sign) {
            (false, _) => (0..=last)
                .filter(is_used)
                .map(term)
                .reduce(|sum, term| sum + term)
                .unwrap_or_else(|| at(0).zeros_like()),
            (true, None) => (0..last).fold(term(last), |sum, nth| sum + term(nth)),
            (true, Some(sign)) => (0..last / 2).fold(term(last / 2), |sum, nth| {
                sum + if sign > 0.0 { at(nth) + at(last - nth) } else { at(nth) - at(last - nth) } * weights[nth]
            }),
        })
    }

    /// The fold of each window, an axis at a time.
    #[track_caller]
    pub fn folded(&self, x: &AnyArray, fold: Fold) -> Result<AnyArray> {
        let call = Call::new("filter");
        let padded = if fold == Fold::Mean { self.padded_for_sums(x, call)? } else { self.padded(x, call)? };
        if x.size()? == 0 {
            return Ok(x.cast(padded.dtype()?));
        }
        let combine = |a: &AnyArray, b: &AnyArray| match fold {
            Fold::Mean => a + b,
            Fold::Least => a.minimum(b),
            Fold::Greatest => a.maximum(b),
        };
        let result =
            self.sizes.iter().enumerate().try_fold(padded, |x, (axis, &size)| runs(&x, axis, size, &combine))?;
        Ok(if fold == Fold::Mean { result / self.count() as f64 } else { result })
    }

    /// The element of a rank among those of each window that are chosen, in row-major order. NaN is the greatest.
    #[track_caller]
    pub fn ranked(&self, x: &AnyArray, chosen: &[bool], rank: usize) -> Result<AnyArray> {
        let call = Call::new("filter");
        self.check_list(chosen.len(), call)?;
        crate::any::check_ordered(x.node()?, call)?;
        let places: Vec<i64> = (0..).zip(chosen).filter(|(_, is_chosen)| **is_chosen).map(|(place, _)| place).collect();
        if rank >= places.len() {
            refuse!(call, Index, "the rank {rank} is out of range for a window of {} elements", places.len());
        }
        let dtype = x.dtype()?;
        let padded = self.padded(x, call)?.cast(if dtype == DType::Bool { DType::U8 } else { dtype });
        if x.size()? == 0 || chosen.len() == 1 {
            return Ok(x.clone());
        } else if places.len() <= MOST_IN_A_NETWORK {
            let elements = taps(&self.sizes).zip(chosen).filter(|(_, is_chosen)| **is_chosen);
            let elements: Vec<_> = elements.map(|(tap, _)| shifted(&padded, &self.sizes, &tap)).collect();
            return Ok(network::selected(&elements, rank)?.cast(dtype));
        }
        let places = Array::from_slice(&places, places.len(), &x.device()?);
        let windows = padded.sliding_windows(&self.sizes).reshape((x.size()?, chosen.len()));
        let step = (RANKED_AT_ONCE / chosen.len()).max(1);
        let mut parts = Vec::new();
        for start in (0..x.size()?).step_by(step) {
            let rows = windows.part(0, start, step.min(x.size()? - start));
            let rows = if places.size()? < chosen.len() { rows.pick(places.as_any(), 1, call) } else { rows };
            parts.push(rows.partition(&[rank as isize], 1).part(1, rank, 1));
            if !rows.node()?.is_traced() {
                crate::eval(&parts[parts.len() - 1])?;
            }
        }
        Ok(AnyArray::concat(parts, 0).reshape(x.shape()?).cast(dtype))
    }
}

/// The fold of every run of `size` elements along an axis.
fn runs(
    x: &AnyArray,
    axis: usize,
    size: usize,
    combine: &impl Fn(&AnyArray, &AnyArray) -> AnyArray,
) -> Result<AnyArray> {
    const GROUP: usize = 8;
    let count = x.shape()?[axis] + 1 - size;
    let mut parts = Vec::new();
    // Each round folds runs that are so many times as long, and takes as many of the shorter ones as the size's digit says.
    let mut source = x.clone();
    let mut run = 1;
    let mut done = 0;
    loop {
        let left = (size - done) / run;
        let taken = if left <= MOST_FOLDED { left } else { left % GROUP };
        parts.extend((0..taken).map(|nth| source.part(axis, done + nth * run, count)));
        done += taken * run;
        if done == size {
            return Ok(parts.into_iter().reduce(|a, b| combine(&a, &b)).expect("a window isn't empty"));
        }
        let len = source.shape()?[axis] - (GROUP - 1) * run;
        source =
            (1..GROUP).fold(source.part(axis, 0, len), |all, nth| combine(&all, &source.part(axis, nth * run, len)));
        run *= GROUP;
    }
}
