//! The kinds of memory that a kernel sees besides slices. They exist for rustc to check: no plain Rust can make one.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use frit_lang::syntax::Callee;

use super::Scalar;
use super::builtins::outside_a_kernel;
use crate::{DType, Element, Integer, Ordered};

/// A kernel's argument with `N` axes: `a[[i, j]]`, checked on each axis. A slice or a transpose of a stored array is
/// passed without a copy.
///
/// ```
/// # use frit::prelude::*;
/// #[frit::kernel]
/// fn copy_diagonal(a: &View<i32, 2>, out: &mut [i32]) {
///     let i = global_id(0);
///     if i < out.len() {
///         out[i] = a[[i, i]];
///     }
/// }
///
/// # let device = Device::preferred()?;
/// let (a, mut out) = (Array::from_slice(&[1, 2, 3, 4], [2, 2], &device), Array::<i32>::zeros(2, &device));
/// copy_diagonal::launch(Grid::items(2), &a.flip(1), &mut out)?;
/// assert_eq!(out.to_vec()?, [2, 3]);
/// # Ok::<(), frit::Error>(())
/// ```
pub struct View<T, const N: usize>(Infallible, PhantomData<T>);

impl<T, const N: usize> View<T, N> {
    /// The extent of each axis.
    pub fn shape(&self) -> [usize; N] {
        match self.0 {}
    }
}

impl<T, const N: usize> Index<[usize; N]> for View<T, N> {
    type Output = T;

    fn index(&self, _: [usize; N]) -> &T {
        match self.0 {}
    }
}

impl<T, const N: usize> IndexMut<[usize; N]> for View<T, N> {
    fn index_mut(&mut self, _: [usize; N]) -> &mut T {
        match self.0 {}
    }
}

/// An element that work-items may change at the same time, in an argument or in [`local`](fn@local) memory. An access
/// orders no other: only a [`barrier`](fn@super::barrier) or the end of the launch does.
///
/// ```
/// # use frit::prelude::*;
/// #[frit::kernel]
/// fn count_parities(x: &[u32], counts: &[Atomic<u32>]) {
///     if global_id(0) < x.len() {
///         counts[x[global_id(0)] as usize % 2].fetch_add(1);
///     }
/// }
///
/// # let device = Device::preferred()?;
/// let (x, mut counts) = (Array::from_slice(&[1u32, 2, 3], 3, &device), Array::<u32>::zeros(2, &device));
/// count_parities::launch(Grid::items(3), &x, &mut counts)?;
/// assert_eq!(counts.to_vec()?, [1, 2]);
/// # Ok::<(), frit::Error>(())
/// ```
pub struct Atomic<T>(Infallible, PhantomData<T>);

/// What an [`Atomic`] can hold: integers and floats of 32 and 64 bits.
#[diagnostic::on_unimplemented(message = "an atomic can't hold `{Self}`: use an integer or a float of 32 or 64 bits")]
pub trait AtomicElement: Ordered {}

impl AtomicElement for i32 {}
impl AtomicElement for i64 {}
impl AtomicElement for u32 {}
impl AtomicElement for u64 {}
impl AtomicElement for f32 {}
impl AtomicElement for f64 {}

macro_rules! atomic_methods {
    ($($(#[$doc:meta])* fn $name:ident($($parameter:ident),*) $(-> $result:ty)?;)*) => {$(
        $(#[$doc])*
        #[allow(unused_variables)]
        pub fn $name(&self $(, $parameter: T)*) $(-> $result)? {
            match self.0 {}
        }
    )*};
}

impl<T: AtomicElement> Atomic<T> {
    atomic_methods! {
        /// The value.
        fn load() -> T;
        /// Sets the value.
        fn store(value);
        /// Sets the value, and gives the old one.
        fn swap(value) -> T;
        /// Adds, and gives the old value. A float sum depends on the order in which work-items arrive.
        fn fetch_add(value) -> T;
        /// Subtracts, and gives the old value.
        fn fetch_sub(value) -> T;
    }
}

impl<T: AtomicElement + Integer> Atomic<T> {
    atomic_methods! {
        /// Sets the value to `new` if it is `current`, and gives the old one.
        fn compare_and_swap(current, new) -> T;
        /// Keeps the lesser, and gives the old value.
        fn fetch_min(value) -> T;
        /// Keeps the greater, and gives the old value.
        fn fetch_max(value) -> T;
        /// `&=`, which gives the old value.
        fn fetch_and(value) -> T;
        /// `|=`, which gives the old value.
        fn fetch_or(value) -> T;
        /// `^=`, which gives the old value.
        fn fetch_xor(value) -> T;
    }
}

/// What [`local`](fn@local) memory can hold: a scalar, an [`Atomic`], or nested arrays of either.
#[diagnostic::on_unimplemented(
    message = "local memory can't hold `{Self}`: use numbers, atomics or arrays of them, and one `local` for each type"
)]
pub trait Local: 'static {
    /// Appends the extents, and gives the type of the elements.
    #[doc(hidden)]
    fn layout(shape: &mut Vec<usize>) -> DType;
}

#[diagnostic::do_not_recommend]
impl<T: Scalar> Local for T {
    fn layout(_: &mut Vec<usize>) -> DType {
        T::Stored::DTYPE
    }
}

impl<T: AtomicElement> Local for Atomic<T> {
    fn layout(_: &mut Vec<usize>) -> DType {
        T::DTYPE
    }
}

impl<L: Local, const N: usize> Local for [L; N] {
    fn layout(shape: &mut Vec<usize>) -> DType {
        shape.push(N);
        L::layout(shape)
    }
}

/// Memory that the work-items of a group share, such as `local::<[[f32; 16]; 16]>()`. Its contents are unspecified at
/// first. Each call in the source has its own.
#[track_caller]
pub fn local<L: Local>() -> &'static mut L {
    outside_a_kernel("local")
}

#[doc(hidden)]
#[allow(non_camel_case_types)]
pub enum local {}

#[doc(hidden)]
impl local {
    pub fn callee<L: Local>() -> (fn() -> &'static mut L, Callee) {
        let mut shape = Vec::new();
        (local, Callee::Local(L::layout(&mut shape), shape))
    }
}
