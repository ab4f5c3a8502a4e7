//! What a captured closure takes and gives: arrays, and tuples and lists of them.

use crate::{AnyArray, Array, Element, Result};

pub(super) mod sealed {
    /// A state, taken apart.
    #[derive(Clone, Default)]
    pub struct Parts {
        pub arrays: std::collections::VecDeque<crate::AnyArray>,
        /// The length of each `Vec` in it.
        pub lengths: std::collections::VecDeque<usize>,
    }

    pub trait State: Sized {
        fn take_apart(self, parts: &mut Parts);

        /// Takes its own parts from the front.
        fn put_together(parts: &mut Parts) -> Self;
    }

    pub trait Outcome<S> {
        fn into_result(self) -> crate::Result<S>;
    }
}

use sealed::Parts;

/// Arrays of any types that a [captured](crate::capture) closure takes or gives: an array, or an array, a `Vec` or a
/// tuple of up to eight of these.
pub trait State: sealed::State {}

impl<S: sealed::State> State for S {}

/// What a [captured](crate::capture) closure returns: a [`State`], or a [`Result`] of one.
pub trait Outcome<S>: sealed::Outcome<S> {}

impl<S, O: sealed::Outcome<S>> Outcome<S> for O {}

impl<S: State> sealed::Outcome<S> for S {
    fn into_result(self) -> Result<S> {
        Ok(self)
    }
}

impl<S: State> sealed::Outcome<S> for Result<S> {
    fn into_result(self) -> Self {
        self
    }
}

impl sealed::State for AnyArray {
    fn take_apart(self, parts: &mut Parts) {
        parts.arrays.push_back(self);
    }

    fn put_together(parts: &mut Parts) -> Self {
        parts.arrays.pop_front().expect("the parts are those of such a state")
    }
}

impl<T: Element> sealed::State for Array<T> {
    fn take_apart(self, parts: &mut Parts) {
        AnyArray::from(self).take_apart(parts);
    }

    fn put_together(parts: &mut Parts) -> Self {
        Self::new(AnyArray::put_together(parts))
    }
}

impl<S: State, const N: usize> sealed::State for [S; N] {
    fn take_apart(self, parts: &mut Parts) {
        self.into_iter().for_each(|state| state.take_apart(parts));
    }

    fn put_together(parts: &mut Parts) -> Self {
        std::array::from_fn(|_| S::put_together(parts))
    }
}

impl<S: State> sealed::State for Vec<S> {
    fn take_apart(self, parts: &mut Parts) {
        parts.lengths.push_back(self.len());
        self.into_iter().for_each(|state| state.take_apart(parts));
    }

    fn put_together(parts: &mut Parts) -> Self {
        let len = parts.lengths.pop_front().expect("the parts are those of such a state");
        (0..len).map(|_| S::put_together(parts)).collect()
    }
}

macro_rules! tuples {
    ($(($($ty:ident $item:ident),+))*) => {$(
        impl<$($ty: State),+> sealed::State for ($($ty,)+) {
            fn take_apart(self, parts: &mut Parts) {
                let ($($item,)+) = self;
                $($item.take_apart(parts);)+
            }

            fn put_together(parts: &mut Parts) -> Self {
                ($($ty::put_together(parts),)+)
            }
        }
    )*};
}

tuples! {
    (A a) (A a, B b) (A a, B b, C c) (A a, B b, C c, D d) (A a, B b, C c, D d, E e) (A a, B b, C c, D d, E e, F f)
    (A a, B b, C c, D d, E e, F f, G g) (A a, B b, C c, D d, E e, F f, G g, H h)
}
