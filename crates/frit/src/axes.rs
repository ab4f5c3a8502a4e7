//! The axes that an operation works on, as users write them.

use std::ops::RangeFull;

use frit_fusion::Dims;

use crate::error::{Call, refuse};
use crate::{Result, Shape};

pub(crate) mod sealed {
    pub trait Axes {
        fn choice(self) -> super::Choice;
    }
}

/// Some of an array's axes: `..` for all, one axis such as `1` or `-1`, a list such as `[0, 2]`, or any of these in
/// [`keep`]. A negative axis counts from the last.
pub trait Axes: sealed::Axes {}

impl<A: sealed::Axes> Axes for A {}

/// Axes that a reduction leaves in place, with extent 1. Made by [`keep`].
#[derive(Clone, Copy, Debug)]
pub struct Keep<A>(A);

/// Makes a reduction leave these axes in place with extent 1, so that its result broadcasts against its operand.
///
/// ```
/// # use frit::prelude::*;
/// # let device = Device::preferred()?;
/// let x = Array::from_slice(&[1, 3, 20, 10], [2, 2], &device);
/// assert_eq!((&x - x.min(keep(1))).to_vec()?, [0, 2, 10, 0]);
/// # Ok::<(), frit::Error>(())
/// ```
pub fn keep<A: Axes>(axes: A) -> Keep<A> {
    Keep(axes)
}

/// Axes that haven't met an array yet.
#[derive(Clone)]
pub struct Choice {
    /// `None` for all of them.
    pub(crate) axes: Option<Dims<isize>>,
    pub(crate) keep: bool,
}

impl sealed::Axes for RangeFull {
    fn choice(self) -> Choice {
        Choice { axes: None, keep: false }
    }
}

impl<S: Shape> sealed::Axes for S {
    fn choice(self) -> Choice {
        Choice { axes: Some(self.extents()), keep: false }
    }
}

impl sealed::Axes for &Choice {
    fn choice(self) -> Choice {
        self.clone()
    }
}

impl<A: Axes> sealed::Axes for Keep<A> {
    fn choice(self) -> Choice {
        Choice { keep: true, ..self.0.choice() }
    }
}

impl Choice {
    /// One bit for each chosen axis of an array with this shape.
    pub(crate) fn mask(&self, shape: &[usize], call: Call) -> Result<u32> {
        let Some(axes) = &self.axes else { return Ok(((1u64 << shape.len()) - 1) as u32) };
        axes.iter().try_fold(0, |mask, &given| {
            let axis = resolve(given, shape.len(), shape, call)?;
            if mask >> axis & 1 != 0 {
                refuse!(call, Axis, "axis {axis} is given twice in {axes:?}");
            }
            Ok(mask | 1 << axis)
        })
    }
}

/// Different axes of an array with this shape, counted from the front, in the order given.
pub(crate) fn listed(axes: &[isize], shape: &[usize], call: Call) -> Result<Dims> {
    Choice { axes: Some(axes.into()), keep: false }.mask(shape, call)?;
    axes.iter().map(|&axis| resolve(axis, shape.len(), shape, call)).collect()
}

/// An axis, counted from the front, of the `rank` that an operation on `shape` allows.
pub(crate) fn resolve(axis: isize, rank: usize, shape: &[usize], call: Call) -> Result<usize> {
    match if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) } {
        Some(resolved) if resolved < rank => Ok(resolved),
        _ => refuse!(call, Axis, "there is no axis {axis} for the shape {shape:?}"),
    }
}
