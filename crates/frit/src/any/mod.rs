//! The array whose element type is known at run time. All operations are implemented on it; each file here holds
//! one family, and gives [`Array`](crate::Array) the same methods where their signatures allow.

mod assign;
mod compact;
mod complex;
mod create;
mod einsum;
pub(crate) mod elementwise;
mod fold;
mod gather;
mod histogram;
mod join;
mod pattern;
mod product;
mod read;
mod reduce;
mod scatter;
mod search;
mod skip_nan;
mod sort;
mod special;
pub(crate) mod statistics;
mod unique;
mod view;

use std::sync::Arc;

pub(crate) use assign::fitted;
pub(crate) use compact::starts_of_runs;
pub(crate) use create::{counting, filled, position_type};
pub(crate) use gather::gather_unchecked;
pub(crate) use join::in_memory;
pub(crate) use reduce::{check_ordered, working_type};

pub use fold::Binary;
pub use join::Padding;
pub use scatter::Scatter;
pub use search::Side;
pub use unique::Unique;
pub(crate) use view::{reshaped, view};

use crate::graph::{Node, detach};
use crate::operand::Argument;
use crate::{Array, DType, Device, Element, Error, Result};

/// An array whose element type is known only at run time. It has the methods of [`Array`], and checks types when an
/// expression is built instead of when the program is compiled. Types are never promoted: use [`cast`](Self::cast).
///
/// ```
/// # use frit::prelude::*;
/// # let device = Device::preferred()?;
/// let bytes = AnyArray::from(Array::from_slice(&[1u8, 2, 3], [3], &device));
/// let halves = bytes.cast(DType::F32) / 2;
/// assert_eq!(halves.typed::<f32>().to_vec()?, [0.5, 1.0, 1.5]);
/// # Ok::<(), frit::Error>(())
/// ```
#[must_use = "an array is a value, and computes nothing until it is used"]
#[repr(transparent)]
pub struct AnyArray<const VIEW_IS_READ: bool = true>(pub(crate) Result<Arc<Node>, Arc<Error>>);

/// Defines methods on both array types. Their body is given this array's node, and returns a `Result<Arc<Node>>`.
/// Parameters in brackets are other arrays, by their element types; the body gets their nodes, on the same device.
macro_rules! for_both {
    (impl<T: $bound:ident> { $(
        $(#[$doc:meta])*
        fn $name:ident($this:ident, $call:ident $(, [$($other:ident: $its:ty),+])? $(, $parameter:ident: $ty:ty)*) -> $element:ty $body:block
    )* }) => {
        impl $crate::AnyArray {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(&self $($(, $other: &Self)+)? $(, $parameter: $ty)*) -> Self {
                let $call = $crate::error::Call::new(stringify!($name));
                Self::new(self.node().and_then(|$this| {
                    $($(let $other = $other.node_beside($this, $call)?;)+)?
                    $body
                }))
            }
        )*}

        impl<T: $crate::$bound> $crate::Array<T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(&self $($(, $other: &$crate::Array<$its>)+)? $(, $parameter: $ty)*) -> $crate::Array<$element> {
                $crate::Array::new(self.as_any().$name($($($other.as_any(),)+)? $($parameter),*))
            }
        )*}
    };
}
pub(crate) use for_both;

/// The same for what NumPy gives as a view. Nothing but a later use of the result tells the compiler `VIEW_IS_READ`, since
/// only the methods that write are generic over it. So a write to a view that nobody reads doesn't compile.
macro_rules! views {
    ($($(#[$doc:meta])* fn $name:ident($this:ident, $call:ident $(, $parameter:ident: $ty:ty)*) -> $element:ty $body:block)*) => {
        impl $crate::AnyArray {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name<const VIEW_IS_READ: bool>(&self $(, $parameter: $ty)*) -> $crate::AnyArray<VIEW_IS_READ> {
                let $call = $crate::error::Call::new(stringify!($name));
                $crate::AnyArray(Self::new(self.node().and_then(|$this| $body)).0)
            }
        )*}

        impl<T: $crate::Element> $crate::Array<T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name<const VIEW_IS_READ: bool>(&self $(, $parameter: $ty)*) -> $crate::Array<$element, VIEW_IS_READ> {
                $crate::Array::view(self.as_any().$name($($parameter),*))
            }
        )*}
    };
}
use views;

impl<const VIEW_IS_READ: bool> AnyArray<VIEW_IS_READ> {
    #[inline]
    pub(crate) fn as_any_mut(&mut self) -> &mut AnyArray {
        // SAFETY: both types are transparent wrappers of the same field.
        unsafe { &mut *std::ptr::from_mut(self).cast() }
    }
}

/// The clone of a [shared](Array::from_raw) array is a copy of its values.
impl Clone for AnyArray {
    #[inline]
    fn clone(&self) -> Self {
        self.0.clone().map_or_else(|error| Self(Err(error)), Self::of)
    }
}

impl AnyArray {
    #[inline]
    pub(crate) fn new(node: Result<Arc<Node>>) -> Self {
        node.map_or_else(|error| Self(Err(Arc::new(error))), Self::of)
    }

    /// A result, or an array that carries the mistake.
    pub(crate) fn or_mistake(result: Result<Self>) -> Self {
        Self::new(result.and_then(Self::into_node))
    }

    /// So many elements along an axis, from `start` on, which must all exist.
    #[track_caller]
    pub(crate) fn part(&self, axis: usize, start: usize, count: usize) -> Self {
        let call = crate::error::Call::new("slice");
        Self::new(self.node().and_then(|node| view::along(node, axis, start, count, 1, call)))
    }

    /// The results of one operation, which all carry its mistake if there was one.
    pub(crate) fn several<const N: usize>(results: Result<[Self; N]>) -> [Self; N] {
        results.unwrap_or_else(|error| std::array::from_fn(|_| Self::new(Err(error.clone()))))
    }

    /// Every result passes through here, and so none depends on shared memory.
    #[inline(always)]
    fn of(node: Arc<Node>) -> Self {
        if node.may_be_shared() { Self::owning(detach(node)) } else { Self(Ok(node)) }
    }

    /// The one array of a node that may be shared.
    pub(crate) fn owning(node: Result<Arc<Node>>) -> Self {
        Self(node.map_err(Arc::new))
    }

    /// The same node, even if it is shared, as an operand for the call in progress.
    #[inline]
    pub(crate) fn operand(&self) -> Argument {
        Argument::Array(Self(self.0.clone()))
    }

    #[inline]
    pub(crate) fn node(&self) -> Result<&Arc<Node>> {
        self.0.as_ref().map_err(|error| Error::clone(error))
    }

    /// The node, which must be on the same device as another.
    pub(crate) fn node_beside(&self, other: &Node, call: crate::error::Call) -> Result<&Arc<Node>> {
        self.node().and_then(|node| elementwise::check_devices(other, node, call).map(|()| node))
    }

    pub(crate) fn node_mut(&mut self) -> Result<&mut Arc<Node>> {
        self.0.as_mut().map_err(|error| Error::clone(error))
    }

    #[inline]
    pub(crate) fn into_node(self) -> Result<Arc<Node>> {
        self.0.map_err(Arc::unwrap_or_clone)
    }

    /// The element type.
    pub fn dtype(&self) -> Result<DType> {
        Ok(self.node()?.dtype)
    }

    /// The array as one of `T`. If it has another type, the result carries that mistake.
    #[track_caller]
    pub fn typed<T: Element>(self) -> Array<T> {
        let call = crate::error::Call::new("typed");
        Array::new(Self::owning(self.into_node().and_then(|node| match node.dtype == T::DTYPE {
            true => Ok(node),
            false => Err(call.error(Error::Type, format_args!("the array holds {}, not {}", node.dtype, T::DTYPE))),
        })))
    }
}

/// A node as an array, so that the call in progress can be composed of others. That call makes its own checks first.
pub(crate) fn array(node: &Arc<Node>) -> AnyArray {
    AnyArray(Ok(node.clone()))
}

/// Defines methods on both array types that tell something, or the mistake that the array carries.
macro_rules! questions {
    ($($(#[$doc:meta])* fn $name:ident($node:pat_param) -> $answer:ty $body:block)*) => {
        impl AnyArray {$(
            $(#[$doc])*
            pub fn $name(&self) -> Result<$answer> {
                let $node = self.node()?;
                Ok($body)
            }
        )*}

        impl<T: Element> Array<T> {$(
            $(#[$doc])*
            pub fn $name(&self) -> Result<$answer> {
                self.as_any().$name()
            }
        )*}
    };
}

questions! {
    /// The first mistake that was made in building this array, if there was one. It evaluates only the arrays of
    /// indices behind it, and waits for the launches that may have met a bad index.
    fn check(node) -> () { node.verdict()? }
    /// The extent of each axis.
    fn shape(node) -> Vec<usize> { node.shape.to_vec() }
    /// The number of axes.
    fn ndim(node) -> usize { node.shape.len() }
    /// The number of elements.
    fn size(node) -> usize { node.size() }
    /// The device that the array is on.
    fn device(node) -> Device { Device::at(node.queue) }
}
