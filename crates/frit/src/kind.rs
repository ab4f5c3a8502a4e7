//! What lets one function take both kinds of array.

use crate::{AnyArray, Array, Element};

pub(crate) mod sealed {
    use crate::AnyArray;

    pub trait ArrayKind {
        fn untyped(&self) -> &AnyArray;
        /// The array has this kind's type, or carries a mistake.
        fn of_any(array: AnyArray) -> Self;
    }
}

/// An [`Array`] or an [`AnyArray`]. The functions of [`linalg`](crate::linalg) and [`ndimage`](crate::ndimage) take either,
/// and give the same kind.
pub trait ArrayKind: sealed::ArrayKind + Sized {
    /// The same kind of array, of the real parts' type.
    type Real: ArrayKind;
    /// The same kind of array, of `i64`.
    type Integers: ArrayKind;
}

impl sealed::ArrayKind for AnyArray {
    fn untyped(&self) -> &AnyArray {
        self
    }

    fn of_any(array: AnyArray) -> Self {
        array
    }
}

impl ArrayKind for AnyArray {
    type Real = Self;
    type Integers = Self;
}

impl<T: Element> sealed::ArrayKind for Array<T> {
    fn untyped(&self) -> &AnyArray {
        self.as_any()
    }

    fn of_any(array: AnyArray) -> Self {
        Self::new(array)
    }
}

impl<T: Element> ArrayKind for Array<T> {
    type Real = Array<T::Real>;
    type Integers = Array<i64>;
}

/// A result, or an array that carries the mistake.
pub(crate) fn given<A: ArrayKind>(result: crate::Result<AnyArray>) -> A {
    A::of_any(AnyArray::or_mistake(result))
}
