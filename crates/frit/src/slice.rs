//! Slices as users write them, with NumPy's meaning, and the window that they make.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use frit_fusion::{Dims, Window, WindowAxis};

use crate::error::{Call, refuse};
use crate::{Index, Result};

/// What to take along one axis. [`s!`](crate::s) makes a list of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slice {
    /// One position, which removes the axis. A negative one counts from the end.
    At(isize),
    /// NumPy's `start:end:step`. Bounds out of range are clamped, and a negative step walks down from `start`.
    Range {
        /// The first position; by default the end that the step walks away from.
        start: Option<isize>,
        /// The position to stop before; by default there is none.
        end: Option<isize>,
        /// The distance from one position to the next, which isn't 0.
        step: isize,
    },
    /// A new axis of extent 1.
    NewAxis,
    /// All of as many axes as the other items leave.
    Ellipsis,
}

/// In [`s!`](crate::s), a new axis of extent 1.
#[derive(Clone, Copy, Debug)]
pub struct NewAxis;

/// Makes a list of [`Slice`]s, as NumPy's brackets do. Axes that it leaves out at the end are taken whole.
///
/// | frit | NumPy |
/// |---|---|
/// | `s![2, -1]` | `[2, -1]` |
/// | `s![1..-1, .., n.., ..=3]` | `[1:-1, :, n:, :4]` |
/// | `s![..;2, 5..1;-1, ..;-1]` | `[::2, 5:1:-1, ::-1]` |
/// | `s![..., NewAxis]` | `[..., None]` |
///
/// A range's two bounds may have different types, as in `s![n..-1]`.
///
/// ```
/// # use frit::prelude::*;
/// # let device = Device::preferred()?;
/// let x = Array::<i32>::arange(0, 6, 1, &device).reshape([2, 3]);
/// assert_eq!(x.slice(s![-1, ..;-1]).to_vec()?, [5, 4, 3]);
/// # Ok::<(), frit::Error>(())
/// ```
#[macro_export]
macro_rules! s {
    // The tokens of an item are sorted into its start, its end and its step, so no Rust range is ever made.
    (@start [$($done:expr,)*] []) => { [$($done),*] as [$crate::Slice; _] };
    (@start [$($done:tt)*] [] ... $(, $($rest:tt)*)?) => {
        $crate::s!(@start [$($done)* $crate::Slice::Ellipsis,] [] $($($rest)*)?)
    };
    (@start $done:tt $start:tt .. $($rest:tt)*) => { $crate::s!(@end $done $start false [] $($rest)*) };
    (@start $done:tt $start:tt ..= $($rest:tt)*) => { $crate::s!(@end $done $start true [] $($rest)*) };
    (@start [$($done:tt)*] [$($item:tt)+] $(, $($rest:tt)*)?) => {
        $crate::s!(@start [$($done)* $crate::Slice::from($($item)+),] [] $($($rest)*)?)
    };
    (@start $done:tt [$($start:tt)*] $next:tt $($rest:tt)*) => { $crate::s!(@start $done [$($start)* $next] $($rest)*) };
    (@end $done:tt $start:tt $inclusive:tt $end:tt $(, $($rest:tt)*)?) => {
        $crate::s!(@end $done $start $inclusive $end; 1 $(, $($rest)*)?)
    };
    (@end [$($done:tt)*] $start:tt $inclusive:tt $end:tt; $step:expr $(, $($rest:tt)*)?) => {
        $crate::s!(
            @start
            [$($done)* $crate::Slice::__range($crate::s!(@bound $start), $crate::s!(@bound $end), $inclusive, $step),]
            [] $($($rest)*)?
        )
    };
    (@end $done:tt $start:tt $inclusive:tt [$($end:tt)*] $next:tt $($rest:tt)*) => {
        $crate::s!(@end $done $start $inclusive [$($end)* $next] $($rest)*)
    };
    (@bound []) => { ::core::option::Option::None::<isize> };
    (@bound [$($bound:tt)+]) => { ::core::option::Option::Some($($bound)+) };
    ($($items:tt)*) => { $crate::s!(@start [] [] $($items)*) };
}

impl Slice {
    #[doc(hidden)]
    pub fn __range(start: Option<impl Index>, end: Option<impl Index>, inclusive: bool, step: impl Index) -> Self {
        let start = start.map(|start| start.get());
        let end = end.map(|end| end.get());
        let step = step.get();
        // One past the last element, or one before the first, can't be written as a position.
        let past = |end: isize| Some(end.saturating_add(step.signum())).filter(|&past| (past < 0) == (end < 0));
        Self::Range { start, end: if inclusive { end.and_then(past) } else { end }, step }
    }
}

macro_rules! conversions {
    ($([$($generics:tt)*] $ty:ty: |$item:pat_param| $slice:expr;)*) => {$(
        impl<$($generics)*> From<$ty> for Slice {
            fn from($item: $ty) -> Self {
                $slice
            }
        }
    )*};
}

conversions! {
    [I: Index] I: |index| Self::At(index.get());
    [] NewAxis: |_| Self::NewAxis;
    [] RangeFull: |_| Self::Range { start: None, end: None, step: 1 };
    [I: Index] Range<I>: |range| Self::Range { start: Some(range.start.get()), end: Some(range.end.get()), step: 1 };
    [I: Index] RangeFrom<I>: |range| Self::Range { start: Some(range.start.get()), end: None, step: 1 };
    [I: Index] RangeTo<I>: |range| Self::Range { start: None, end: Some(range.end.get()), step: 1 };
}

/// The window that slices make on an array of this shape.
pub(crate) fn window(slices: &[Slice], shape: &[usize], call: Call) -> Result<Window> {
    let taken = slices.iter().filter(|slice| matches!(slice, Slice::At(_) | Slice::Range { .. })).count();
    let ellipses = slices.iter().filter(|&&slice| slice == Slice::Ellipsis).count();
    if taken > shape.len() {
        refuse!(call, Index, "{taken} indices are too many for the shape {shape:?}");
    } else if ellipses > 1 {
        refuse!(call, Index, "there may be only one ellipsis");
    }
    let mut window = Window { axes: Dims::new(), start: Dims::new() };
    for &slice in slices.iter().chain((ellipses == 0).then_some(&Slice::Ellipsis)) {
        let axis = window.start.len();
        match slice {
            Slice::NewAxis => window.axes.push(WindowAxis::repeat(1)),
            Slice::Ellipsis => {
                for (axis, &extent) in shape.iter().enumerate().skip(axis).take(shape.len() - taken) {
                    window.axes.push(WindowAxis::new(extent, axis, 1));
                    window.start.push(0);
                }
            }
            Slice::At(index) => {
                match if index < 0 { shape[axis].checked_add_signed(index) } else { Some(index as usize) } {
                    Some(position) if position < shape[axis] => window.start.push(position),
                    _ => refuse!(call, Index, "index {index} is out of range for axis {axis} of the shape {shape:?}"),
                }
            }
            Slice::Range { step: 0, .. } => refuse!(call, Index, "the step on axis {axis} is 0"),
            Slice::Range { start, end, step } => {
                let extent = shape[axis] as isize;
                let (first, last) = if step > 0 { (0, extent) } else { (extent - 1, -1) };
                let clamped =
                    |bound: isize| (bound + if bound < 0 { extent } else { 0 }).clamp(first.min(last), first.max(last));
                let start = start.map_or(first, clamped);
                let end = end.map_or(last, clamped);
                let distance = ((end - start) * step.signum()).max(0) as usize;
                window.axes.push(WindowAxis::new(distance.div_ceil(step.unsigned_abs()), axis, step));
                window.start.push(start.max(0) as usize);
            }
        }
    }
    Ok(window)
}
