//! What can be passed to a kernel, and for which of its parameters.

use std::marker::PhantomData;
use std::sync::Arc;

use crate::element::sealed::Element as _;
use crate::graph::Node;
use crate::kernel::structs::{Given, flattened};
use crate::kernel::{Atomic, Scalar, View};
use crate::{AnyArray, Array, DType, Element, Result, Slice, operand};

/// An argument of any type.
#[doc(hidden)]
pub enum Passed<'a> {
    Scalar(operand::Scalar),
    Read(AnyArray),
    /// An array, and the part of it that the kernel gets, if not the whole.
    Write(&'a mut AnyArray, Option<Vec<Slice>>),
}

impl Passed<'_> {
    /// The node, unless this is a scalar.
    pub(crate) fn node(&self) -> Option<Result<&Arc<Node>>> {
        match self {
            Self::Scalar(_) => None,
            Self::Read(array) => Some(array.node()),
            Self::Write(array, _) => Some(array.node()),
        }
    }

    pub(crate) fn dtype(&self) -> Result<DType> {
        match self {
            Self::Scalar(scalar) => Ok(scalar.dtype),
            Self::Read(array) => array.dtype(),
            Self::Write(array, _) => array.dtype(),
        }
    }
}

/// A part of an array for a kernel to write to, from [`Array::slice_mut`].
#[derive(Debug)]
#[must_use = "it does nothing until it is passed to a launch"]
pub struct SliceMut<'a, T>(&'a mut AnyArray, Vec<Slice>, PhantomData<T>);

impl<T: Element> Array<T> {
    /// A part of the array, chosen with [`s!`](crate::s), to pass where a kernel takes `&mut`. The kernel's writes go
    /// into this array.
    pub fn slice_mut(&mut self, slices: impl AsRef<[Slice]>) -> SliceMut<'_, T> {
        SliceMut(self.as_any_mut(), slices.as_ref().into(), PhantomData)
    }
}

impl AnyArray {
    /// See [`Array::slice_mut`].
    pub fn slice_mut(&mut self, slices: impl AsRef<[Slice]>) -> SliceMut<'_, Self> {
        SliceMut(self, slices.as_ref().into(), PhantomData)
    }
}

/// Something that can be passed to a kernel: a scalar, an array or a reference to one, or a [`SliceMut`].
#[diagnostic::on_unimplemented(message = "`{Self}` can't be passed to a kernel: pass a number, or an array")]
pub trait Argument {
    #[doc(hidden)]
    fn passed<'a>(self) -> Given<'a>
    where
        Self: 'a;
}

macro_rules! arguments {
    ($([$($generics:tt)*] $ty:ty: |$this:pat_param| $passed:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Argument for $ty {
            #[inline]
            fn passed<'a>(self) -> Given<'a> where Self: 'a {
                let $this = self;
                Given::Plain($passed)
            }
        }
    )*};
}

arguments! {
    [T: Scalar] T: |scalar| Passed::Scalar(scalar.cast::<T::Stored>().scalar());
    [] AnyArray: |array| Passed::Read(array);
    [] &AnyArray: |array| Passed::Read(AnyArray(array.0.clone()));
    [] &mut AnyArray: |array| Passed::Write(array, None);
    [T: Element] Array<T>: |array| Passed::Read(array.into());
    [T: Element] &Array<T>: |array| Passed::Read(AnyArray(array.as_any().0.clone()));
    [T: Element] &mut Array<T>: |array| Passed::Write(array.as_any_mut(), None);
    [T] SliceMut<'_, T>: |SliceMut(array, slices, _)| Passed::Write(array, Some(slices));
}

/// An argument for a parameter of the type `P`.
///
/// | `P` | takes |
/// |---|---|
/// | `T` | a `T`; or an `Array<T>` or `&Array<T>`, which in a launch has no axes |
/// | `&[T]`, `&View<T, N>` | an `Array<T>` or `&Array<T>` |
/// | `&mut [T]`, `&mut View<T, N>`, `&[Atomic<T>]`, `&View<Atomic<T>, N>` | a `&mut Array<T>` or a [`SliceMut`] |
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be passed for a parameter of the type `{P}`",
    note = "a scalar takes its own type, `&[T]` takes `&Array<T>`, and `&mut [T]` and `&[Atomic<T>]` take `&mut Array<T>`"
)]
pub trait Pass<P>: Argument {}

macro_rules! passes {
    ($([$($generics:tt)*] $parameter:ty: $first:ty, $second:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Element, $($generics)*> Pass<$parameter> for $first {}
        #[diagnostic::do_not_recommend]
        impl<T: Element, $($generics)*> Pass<$parameter> for $second {}
    )*};
}

#[diagnostic::do_not_recommend]
impl<T: Scalar> Pass<T> for T {}

passes! {
    [] T: Array<T>, &Array<T>;
    [] &'static [T]: Array<T>, &Array<T>;
    [const N: usize] &'static View<T, N>: Array<T>, &Array<T>;
    [] &'static mut [T]: &mut Array<T>, SliceMut<'_, T>;
    [] &'static [Atomic<T>]: &mut Array<T>, SliceMut<'_, T>;
    [const N: usize] &'static mut View<T, N>: &mut Array<T>, SliceMut<'_, T>;
    [const N: usize] &'static View<Atomic<T>, N>: &mut Array<T>, SliceMut<'_, T>;
}

/// All the arguments of a [`Function`](crate::Function): a tuple of up to 24, or one alone.
pub trait Arguments {
    #[doc(hidden)]
    fn all_passed<'a>(self) -> Vec<Passed<'a>>
    where
        Self: 'a;
}

impl<A: Argument> Arguments for A {
    fn all_passed<'a>(self) -> Vec<Passed<'a>>
    where
        Self: 'a,
    {
        flattened([self.passed()]).into_vec()
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Argument, $($rest: Argument),*> Arguments for ($first, $($rest),*) {
            #[allow(non_snake_case)]
            fn all_passed<'a>(self) -> Vec<Passed<'a>> where Self: 'a {
                let ($first, $($rest),*) = self;
                flattened([$first.passed(), $($rest.passed()),*]).into_vec()
            }
        }

        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P Q R S T U V W X);
