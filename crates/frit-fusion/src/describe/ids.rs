//! The typed indices of a spec.

use std::ops::{Index, IndexMut, Shr};

use index_vec::define_index_type;

use crate::cut::index::AxisSet;

define_index_type! {
    pub(crate) struct TermId = u32;
}

define_index_type! {
    pub(crate) struct LinearId = u32;
}

define_index_type! {
    /// An atom of a spec's linears.
    pub(crate) struct SpecAtomId = u32;
}

define_index_type! {
    /// One of a kernel's scalar arguments.
    pub(crate) struct ArgumentId = u32;
}

define_index_type! {
    /// One of its buffer arguments.
    pub(crate) struct PointerId = u32;
}

/// An axis of a spec. It is a bit of an [`AxisSet`], and a place in lists that have something for each axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Axis(u8);

/// The axes that a schedule binds. All of a cluster's outer axes are merged into the first three.
pub(crate) const BATCH: Axis = Axis(0);
pub(crate) const ROW: Axis = Axis(1);
pub(crate) const COLUMN: Axis = Axis(2);
/// The axis of the loop that reductions share. The axes of serial loops follow it.
pub(crate) const INNER: Axis = Axis(3);

impl Axis {
    pub const fn new(index: usize) -> Self {
        Self(index as u8)
    }

    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// Which of the body's loops goes along it.
    pub fn loop_index(self) -> usize {
        self.index() - INNER.index()
    }

    pub fn is_in(self, set: AxisSet) -> bool {
        set >> self & 1 != 0
    }

    pub fn bit(self) -> AxisSet {
        1 << self.0
    }
}

/// The axes of a set from this one on.
impl Shr<Axis> for AxisSet {
    type Output = Self;

    fn shr(self, axis: Axis) -> Self {
        self >> axis.0
    }
}

macro_rules! lists {
    ($($list:ty),*) => {$(
        impl<T> Index<Axis> for $list {
            type Output = T;

            fn index(&self, axis: Axis) -> &T {
                &self[axis.index()]
            }
        }

        impl<T> IndexMut<Axis> for $list {
            fn index_mut(&mut self, axis: Axis) -> &mut T {
                &mut self[axis.index()]
            }
        }
    )*};
}

lists!([T], Vec<T>);
