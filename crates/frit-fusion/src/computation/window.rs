//! Affine views: a [`Window`] onto an array's axes, and the [`Layout`] of elements in a buffer.

use smallvec::SmallVec;

/// One number for each axis.
pub type Dims<T = usize> = SmallVec<[T; 4]>;

/// Any combination of slicing, transposing, flipping and broadcasting. Every index that it yields is in bounds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The view's axes.
    pub axes: Dims<WindowAxis>,
    /// The source's index at the view's first element.
    pub start: Dims,
}

/// One axis of a [`Window`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowAxis {
    /// The number of elements.
    pub extent: usize,
    /// The source's axis along which this one moves. It means nothing if `step` is 0.
    pub source: usize,
    /// How far it moves for each element; 0 for a broadcast, and wherever the extent is below 2.
    pub step: isize,
}

impl WindowAxis {
    /// An axis that moves along `source` by `step`.
    pub fn new(extent: usize, source: usize, step: isize) -> Self {
        if extent < 2 || step == 0 { Self::repeat(extent) } else { Self { extent, source, step } }
    }

    /// An axis along which the element stays the same.
    pub fn repeat(extent: usize) -> Self {
        Self { extent, source: 0, step: 0 }
    }
}

impl Window {
    /// The window that shows an array of this shape as it is.
    pub fn whole(shape: &[usize]) -> Self {
        let axes = shape.iter().enumerate().map(|(axis, &extent)| WindowAxis::new(extent, axis, 1)).collect();
        Self { axes, start: Dims::from_elem(0, shape.len()) }
    }

    /// This view, repeated along new leading axes and along its axes of extent 1 until it has `shape`.
    pub fn broadcast(mut self, shape: &[usize]) -> Self {
        self.axes.insert_many(0, std::iter::repeat_n(WindowAxis::repeat(1), shape.len() - self.axes.len()));
        self.axes.iter_mut().zip(shape).for_each(|(axis, &extent)| axis.extent = extent);
        self
    }

    /// The view's shape.
    pub fn shape(&self) -> Dims {
        self.axes.iter().map(|axis| axis.extent).collect()
    }

    /// The axes that move.
    pub fn moving(&self) -> impl Iterator<Item = (usize, &WindowAxis)> {
        self.axes.iter().enumerate().filter(|(_, axis)| axis.step != 0)
    }

    /// The view's strides, given the source's.
    fn strides(&self, source: &[isize]) -> Dims<isize> {
        self.axes.iter().map(|axis| if axis.step == 0 { 0 } else { axis.step * source[axis.source] }).collect()
    }
}

/// Where an array's elements are in a buffer, counted in elements. No extent is 0, and an extent of 1 has stride 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The array's shape.
    pub shape: Dims,
    /// The distance between neighbours along each axis.
    pub strides: Dims<isize>,
    /// The first element.
    pub offset: usize,
}

impl Layout {
    /// Row-major, from the buffer's start.
    #[inline]
    pub fn contiguous(shape: &[usize]) -> Self {
        let mut strides = Dims::from_elem(0, shape.len());
        let mut size = 1;
        for (stride, &extent) in strides.iter_mut().zip(shape).rev().filter(|(_, extent)| **extent != 1) {
            *stride = size;
            size *= extent as isize;
        }
        Self { shape: Dims::from_slice(shape), strides, offset: 0 }
    }

    /// Whether the elements follow each other in row-major order.
    pub fn is_contiguous(&self) -> bool {
        self.strides == Self::contiguous(&self.shape).strides
    }

    /// The layout of a view of this array.
    pub fn view(&self, window: &Window) -> Self {
        let moved: isize = window.start.iter().zip(&self.strides).map(|(&start, stride)| start as isize * stride).sum();
        let offset = self.offset.wrapping_add_signed(moved);
        Self { shape: window.shape(), strides: window.strides(&self.strides), offset }
    }

    /// The lowest and the highest element. A bound that doesn't fit an `isize` saturates.
    pub fn bounds(&self) -> (isize, isize) {
        let mut low = self.offset as i128;
        let mut high = low;
        for (&extent, &stride) in self.shape.iter().zip(&self.strides) {
            let reach = (extent as i128 - 1) * stride as i128;
            low = low.saturating_add(reach.min(0));
            high = high.saturating_add(reach.max(0));
        }
        let narrow = |bound: i128| bound.clamp(isize::MIN as i128, isize::MAX as i128) as isize;
        (narrow(low), narrow(high))
    }

    /// Whether the layout has elements, and all are among the first `size`. The answer is right for any numbers.
    pub fn lies_within(&self, size: usize) -> bool {
        let (low, high) = self.bounds();
        let is_well_formed = self.shape.len() == self.strides.len() && !self.shape.contains(&0);
        is_well_formed && low >= 0 && high < isize::MAX && (high as usize) < size
    }

    /// Whether two layouts in one buffer provably have no element in common: their ranges are apart, as those of two
    /// rows are, or they differ modulo their strides, as two columns do.
    pub fn is_disjoint(&self, other: &Self) -> bool {
        let (low, high) = self.bounds();
        let (other_low, other_high) = other.bounds();
        if high < other_low || other_high < low {
            return true;
        }
        let period = self.strides.iter().chain(&other.strides).fold(0, |gcd, stride| {
            let mut a = gcd;
            let mut b = stride.unsigned_abs();
            while b != 0 {
                (a, b) = (b, a % b);
            }
            a
        });
        period > 1 && self.offset % period != other.offset % period
    }
}
