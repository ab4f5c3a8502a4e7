//! Convolution and correlation with an array of weights: as a stencil, as a sum over windows, or by Fourier transforms.

use std::sync::Arc;

use frit_ir::quick_length;

use super::Border;
use super::windows::{MOST_FUSED_TAPS, MOST_TAPS, shifted, taps};
use crate::any::{array, for_both, in_memory, working_type};
use crate::error::{Call, refuse};
use crate::graph::Node;
use crate::{AnyArray, DType, Fft, Result};

/// The transforms take about as long as so many multiplications and additions, for each element and each bit of their size.
const TRANSFORM_COST: usize = 12;
/// They take no less time than so many, whatever the size.
const LEAST_TRANSFORM_COST: usize = 1 << 18;

/// Which results a [convolution](crate::Array::convolve) has, as in SciPy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// All where the arrays overlap at all.
    Full,
    /// The middle of those, with the array's shape.
    Same,
    /// Those where all weights lie within the array.
    Valid,
    /// As `Same`, with something else than zeros beyond the edges.
    Bordered(Border),
}

/// How a convolution is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// In the quicker way. Infinities and NaNs would spread all over a transform, so they are left to sums.
    Quickest,
    /// Term by term.
    Sums,
    /// By Fourier transforms.
    Transforms,
    /// By transforms along so many axes. The weights' other axes broadcast.
    TransformsAlong(usize),
}

fn by_sums(padded: &AnyArray, weights: &AnyArray) -> Result<AnyArray> {
    let sizes = weights.shape()?;
    let count = weights.size()?;
    let padded = &if count > MOST_FUSED_TAPS { in_memory(padded)? } else { padded.clone() };
    if count > MOST_TAPS {
        let axes: Vec<isize> = (-(sizes.len() as isize)..0).collect();
        return Ok((padded.sliding_windows(&sizes) * weights).sum(axes));
    }
    let flat = weights.flatten();
    let term = |(nth, tap): (usize, Vec<usize>)| shifted(padded, &sizes, &tap) * flat.part(0, nth, 1).reshape(());
    Ok(taps(&sizes).enumerate().map(term).reduce(|sum, term| sum + term).expect("there are weights"))
}

/// The circular convolution, which is right where no window wraps around.
fn by_transforms(padded: &AnyArray, weights: &AnyArray, sizes: &[usize]) -> Result<AnyArray> {
    let shape = padded.shape()?;
    let first = shape.len() - sizes.len();
    let axes: Vec<isize> = (-(sizes.len() as isize)..0).collect();
    let how = Fft::over(&axes).lengths(shape[first..].iter().map(|&extent| quick_length(extent)).collect::<Vec<_>>());
    let weights = weights.flip(&axes);
    let whole = match padded.dtype()?.is_complex() {
        true => (padded.fft(how.clone()) * weights.fft(how.clone())).ifft(how),
        false => (padded.rfft(how.clone()) * weights.rfft(how.clone())).irfft(how),
    };
    let cuts = (whole.ndim()? - sizes.len()..).zip(sizes.iter().zip(&shape[first..]));
    Ok(cuts.fold(whole, |whole, (axis, (size, extent))| whole.part(axis, size - 1, extent + 1 - size)))
}

fn prefers_transforms(x: &AnyArray, padded: &Node, weights: &AnyArray) -> Result<bool> {
    let sizes = weights.shape()?;
    let (batch, extents) = padded.shape.split_at(padded.shape.len() - sizes.len());
    let results: usize =
        extents.iter().zip(&sizes).map(|(extent, size)| extent + 1 - size).chain(batch.iter().copied()).product();
    let cost = TRANSFORM_COST * extents.iter().product::<usize>().max(2).ilog2() as usize;
    let is_quicker = results.saturating_mul(weights.size()?)
        > padded.size().saturating_mul(cost).saturating_add(LEAST_TRANSFORM_COST);
    let is_finite = || (x.is_finite().all(..) & weights.is_finite().all(..)).typed().item();
    Ok(is_quicker && padded.dtype.real().is_float() && is_finite()?)
}

/// The sums of the weights times each window of the last axes. The weights aren't conjugated.
pub fn correlated(x: &AnyArray, weights: &AnyArray, mode: Mode, method: Method, call: Call) -> Result<AnyArray> {
    let node = x.node()?;
    let sizes = &weights.node_beside(node, call)?.shape[..];
    let sizes =
        if let Method::TransformsAlong(axes) = method { &sizes[sizes.len().saturating_sub(axes)..] } else { sizes };
    if weights.dtype()? != node.dtype {
        refuse!(call, Type, "the arrays hold {} and {} (cast one to the other's type)", node.dtype, weights.dtype()?);
    }
    let fits = |&first: &usize| {
        mode != Mode::Valid || sizes.iter().zip(&node.shape[first..]).all(|(size, extent)| size <= extent)
    };
    let Some(first) = node.shape.len().checked_sub(sizes.len()).filter(|first| fits(first) && !sizes.contains(&0))
    else {
        refuse!(call, Shape, "weights of the shape {sizes:?} don't fit the last axes of the shape {:?}", node.shape);
    };
    let width = |&size: &usize| match mode {
        Mode::Full => (size - 1, size - 1),
        Mode::Valid => (0, 0),
        Mode::Same | Mode::Bordered(_) => (size / 2, (size - 1) / 2),
    };
    let widths: Vec<_> = std::iter::repeat_n((0, 0), first).chain(sizes.iter().map(width)).collect();
    let border = if let Mode::Bordered(border) = mode { border } else { Border::Constant(0.0) };
    if node.size() == 0 {
        let mut shape: Vec<usize> =
            node.shape.iter().zip(widths).map(|(extent, width)| extent + width.0 + width.1).collect();
        shape[first..].iter_mut().zip(sizes).for_each(|(extent, size)| *extent -= size - 1);
        return Ok(AnyArray::zeros(shape, node.dtype, &x.device()?));
    }
    let dtype = if node.dtype == DType::Bool { DType::I32 } else { working_type(node.dtype) };
    let padded = border.around(x, &widths)?.cast(dtype);
    let weights = weights.clone().cast(dtype);
    let is_finite_border = !matches!(border, Border::Constant(value) if !value.is_finite());
    let takes_transforms = match method {
        _ if sizes.is_empty() => false,
        Method::Quickest => is_finite_border && prefers_transforms(x, padded.node()?, &weights)?,
        _ => method != Method::Sums,
    };
    Ok(if takes_transforms { by_transforms(&padded, &weights, sizes)? } else { by_sums(&padded, &weights)? }
        .cast(node.dtype))
}

fn applied(node: &Arc<Node>, weights: &AnyArray, mode: Mode, call: Call) -> Result<Arc<Node>> {
    let method = if node.is_traced() || weights.node()?.is_traced() { Method::Sums } else { Method::Quickest };
    correlated(&array(node), weights, mode, method, call)?.into_node()
}

for_both! { impl<T: Numeric> {
    /// The convolution along the last axes, as many as the weights have. Any axes before them are a batch.
    ///
    /// Few weights make a stencil that fuses. Many floats go by way of Fourier transforms, whose error is relative to the largest
    /// results; that first waits to see that all elements are finite. Integers are exact, and wrap.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// use frit::Mode;
    ///
    /// let device = Device::preferred()?;
    /// let x = Array::from_slice(&[1, 2, 3], 3, &device);
    /// let weights = Array::from_slice(&[1, 10], 2, &device);
    /// assert_eq!(x.convolve(&weights, Mode::Full).to_vec()?, [1, 12, 23, 30]);
    /// assert_eq!(x.correlate(&weights, Mode::Valid).to_vec()?, [21, 32]);
    /// # Ok::<(), frit::Error>(())
    /// ```
    fn convolve(node, call, [weights: T], mode: Mode) -> T {
        applied(node, &array(weights).flip(..), mode, call)
    }

    /// As [`convolve`](Self::convolve), with the weights conjugated and not reversed.
    fn correlate(node, call, [weights: T], mode: Mode) -> T {
        applied(node, &array(weights).conj(), mode, call)
    }
}}
