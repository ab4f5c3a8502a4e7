//! The special functions that are composed of others.

use std::f64::consts::FRAC_1_SQRT_2;
use std::sync::Arc;

use super::reduce::{check_floats, working_type};
use super::{array, for_both};
use crate::axes::Choice;
use crate::error::Call;
use crate::graph::Node;
use crate::{AnyArray, Axes, Result};

/// Computes a function of floats, those of 16 bits as `f32`.
fn of_floats(node: &Arc<Node>, call: Call, function: impl FnOnce(AnyArray) -> Result<AnyArray>) -> Result<Arc<Node>> {
    check_floats(node, call)?;
    function(array(node).clone().cast(working_type(node.dtype)))?.cast(node.dtype).into_node()
}

fn kept(axes: &Choice, x: &AnyArray, call: Call) -> Result<Choice> {
    axes.mask(&x.node()?.shape, call).map(|_| Choice { keep: true, ..axes.clone() })
}

for_both! { impl<T: Float> {
    /// The logistic function, `1 / (1 + e^-x)`.
    fn expit(node, call) -> T {
        of_floats(node, call, |x| Ok(((-x).exp() + 1.0).reciprocal()))
    }

    /// The probability that a standard normal number is below each element.
    fn ndtr(node, call) -> T {
        of_floats(node, call, |x| Ok((x * -FRAC_1_SQRT_2).erfc() * 0.5))
    }

    /// `log(sum(e^x))` over some axes, without overflow on the way.
    fn logsumexp(node, call, axes: impl Axes) -> T {
        let axes = axes.choice();
        of_floats(node, call, |x| {
            let kept = kept(&axes, &x, call)?;
            if x.size()? == 0 {
                return Ok(x.sum(&axes).log());
            }
            let greatest = x.max(&kept);
            let shift = greatest.is_finite().select(&greatest, 0.0);
            // The greatest terms are counted apart, so that small ones beside them aren't lost.
            let is_greatest = x.eq(&greatest);
            let ties = is_greatest.cast(x.dtype()?).sum(&axes);
            let rest = is_greatest.select(0.0, (&x - &shift).exp()).sum(&axes);
            Ok((rest + (&ties - 1.0)).log1p() + greatest.reshape(ties.shape()?))
        })
    }

    /// `e^x` over its sum along some axes, without overflow on the way.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// let x = Array::from_slice(&[900.0f32, 900.0], 2, &Device::preferred()?);
    /// assert_eq!(x.softmax(0).to_vec()?, [0.5, 0.5]);
    /// # Ok::<(), frit::Error>(())
    /// ```
    fn softmax(node, call, axes: impl Axes) -> T {
        of_floats(node, call, |x| {
            let kept = kept(&axes.choice(), &x, call)?;
            let powers = if x.size()? == 0 { x } else { (&x - x.max(&kept)).exp() };
            Ok(&powers / powers.sum(&kept))
        })
    }
}}
