//! Affine views with symbolic numbers: a [`View`] of an array's axes, and [`Strided`] elements in a buffer.

use std::ops::Range;

use super::{Dims, Shape};
use crate::size::Size;

/// A [`Window`](super::Window) in a computation.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct View {
    pub axes: Dims<ViewAxis>,
    /// The source's index at the view's first element.
    pub start: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ViewAxis {
    pub extent: Size,
    /// The source's axis along which this one moves, unless `step` is 0.
    pub source: usize,
    /// It is 0 for a broadcast, and wherever the extent is 1.
    pub step: Size,
}

impl ViewAxis {
    pub fn new(extent: Size, source: usize, step: Size) -> Self {
        if step == 0 || extent == 1 { Self::repeat(extent) } else { Self { extent, source, step } }
    }

    pub fn repeat(extent: Size) -> Self {
        Self { extent, source: 0, step: Size::ZERO }
    }
}

/// The derived one would take the numbers one by one.
impl Clone for View {
    fn clone(&self) -> Self {
        Self { axes: Dims::from_slice(&self.axes), start: Dims::from_slice(&self.start) }
    }
}

impl View {
    /// The view that shows an array as it is.
    pub fn whole(shape: &[Size]) -> Self {
        let axes = shape.iter().enumerate().map(|(axis, &extent)| ViewAxis::new(extent, axis, Size::ONE)).collect();
        Self { axes, start: Dims::from_elem(Size::ZERO, shape.len()) }
    }

    pub fn shape(&self) -> Shape {
        self.axes.iter().map(|axis| axis.extent).collect()
    }

    /// The axes that move.
    pub fn moving(&self) -> impl Iterator<Item = (usize, &ViewAxis)> {
        self.axes.iter().enumerate().filter(|(_, axis)| axis.step != 0)
    }

    /// Whether no step is longer than 1, so that a comparison for each axis tells whether an element is in it.
    pub fn has_no_gaps(&self) -> bool {
        self.axes.iter().all(|axis| axis.step.abs() <= 1)
    }

    /// Whether the view surely has every element of a source of this shape.
    pub fn shows_all(&self, source: &[Size]) -> bool {
        let is_crossed = |(axis, &extent): (usize, &Size)| {
            extent == 1 || self.moving().any(|(_, moving)| moving.source == axis && moving.extent == extent)
        };
        source.iter().enumerate().all(is_crossed)
    }

    /// The view's strides, given the source's.
    pub fn strides(&self, source: &[Size]) -> Shape {
        self.axes.iter().map(|axis| source.get(axis.source).map_or(Size::ZERO, |&stride| axis.step * stride)).collect()
    }

    /// A view of this view, as one of its source.
    pub fn then(&self, outer: &Self) -> Self {
        let mut start = self.start.clone();
        for (position, axis) in self.moving() {
            start[axis.source] += axis.step * outer.start[position];
        }
        let through = |axis: &ViewAxis| match self.axes.get(axis.source) {
            Some(inner) => ViewAxis::new(axis.extent, inner.source, axis.step * inner.step),
            None => *axis,
        };
        Self { axes: outer.axes.iter().map(through).collect(), start }
    }

    /// The indices along one of the source's axes between which the view stays.
    pub fn reach(&self, source: usize) -> Range<Size> {
        let mut reach = self.start[source]..self.start[source] + 1;
        for (_, axis) in self.moving().filter(|(_, axis)| axis.source == source) {
            let last = axis.step * (axis.extent - 1);
            reach = reach.start + last.at_most(0)..reach.end + last.at_least(0);
        }
        reach
    }

    /// Whether two views of one array provably have no element in common: on some axis their ranges are apart, or
    /// they take the same long steps from different starts.
    pub fn is_disjoint(&self, other: &Self) -> bool {
        let only_step = |view: &Self, source: usize| {
            let mut steps = view.moving().filter(|(_, axis)| axis.source == source).map(|(_, axis)| axis.step.abs());
            steps.next().filter(|_| steps.next().is_none())
        };
        (0..self.start.len()).any(|source| {
            let ours = self.reach(source);
            let theirs = other.reach(source);
            let overlap = ours.end.at_most(theirs.end) - ours.start.at_least(theirs.start);
            let step = only_step(self, source).filter(|&step| step > 1 && only_step(other, source) == Some(step));
            overlap <= 0 || step.is_some_and(|step| !(ours.start - theirs.start).is_multiple_of(step))
        })
    }
}

/// A [`Layout`](super::Layout) in a computation. An extent of 1 has stride 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Strided {
    pub shape: Shape,
    pub strides: Shape,
    pub offset: Size,
}

impl Strided {
    /// The strides of a row-major array.
    pub fn row_major(shape: &[Size]) -> Shape {
        let mut strides = Dims::from_elem(Size::ZERO, shape.len());
        let mut size = Size::ONE;
        for (stride, &extent) in strides.iter_mut().zip(shape).rev().filter(|(_, extent)| **extent != 1) {
            *stride = size;
            size *= extent;
        }
        strides
    }

    /// Row-major, from the buffer's start.
    pub fn contiguous(shape: &[Size]) -> Self {
        Self { shape: shape.into(), strides: Self::row_major(shape), offset: Size::ZERO }
    }

    pub fn is_contiguous(&self) -> bool {
        self.strides == Self::row_major(&self.shape)
    }

    pub fn view(&self, view: &View) -> Self {
        let offset =
            view.start.iter().zip(&self.strides).fold(self.offset, |sum, (&start, &stride)| sum + start * stride);
        Self { shape: view.shape(), strides: view.strides(&self.strides), offset }
    }

    /// The lowest and the highest element.
    pub fn bounds(&self) -> [Size; 2] {
        let reaches = self.shape.iter().zip(&self.strides).map(|(&extent, &stride)| (extent - 1) * stride);
        reaches.fold([self.offset; 2], |[low, high], reach| [low + reach.at_most(0), high + reach.at_least(0)])
    }

    /// The distance from the lowest element to the highest.
    pub fn span(&self) -> Size {
        self.shape.iter().zip(&self.strides).map(|(&extent, stride)| (extent - 1) * stride.abs()).sum()
    }

    /// Whether two layouts in one buffer provably have no element in common: their ranges are apart, or they differ
    /// modulo a stride that divides all the others, as two columns do.
    pub fn is_disjoint(&self, other: &Self) -> bool {
        let [low, high] = self.bounds();
        let [other_low, other_high] = other.bounds();
        let strides =
            || self.strides.iter().chain(&other.strides).filter(|stride| **stride != 0).map(|stride| stride.abs());
        let are_interleaved = |period: Size| {
            period > 1
                && strides().all(|stride| stride.is_multiple_of(period))
                && !(self.offset - other.offset).is_multiple_of(period)
        };
        high.at_most(other_high) < low.at_least(other_low)
            || strides().reduce(Size::at_most).is_some_and(are_interleaved)
    }
}
