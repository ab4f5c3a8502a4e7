//! Writing to an array. A write makes a new value, so no other array sees it; the graph reuses the buffer if it can.

use std::sync::{Arc, LazyLock};

use frit_fusion::{ElementOp, Window};

use super::create::filled;
use super::elementwise::{apply, check_devices, conformed, reconciled};
use super::view::{broadcast, reshaped};
use crate::error::{Call, refuse};
use crate::graph::{Node, Op, Source, write_through};
use crate::operand::{Argument, Scalar};
use crate::{AnyArray, Array, Element, Error, Operand, Result, Slice, shape, slice};

/// A value with the type of `base` and the shape of a region of it.
pub(crate) fn fitted(base: &Node, region: &[usize], value: Argument, call: Call) -> Result<Arc<Node>> {
    match conformed(value, base.queue, base.dtype, call)? {
        Source::Scalar(bits) => filled(base.queue, region.into(), Scalar::new(base.dtype, bits)),
        Source::Node(node) => {
            check_devices(base, &node, call)?;
            // As in NumPy, leading axes of extent 1 don't count.
            let spare = node.shape.len().saturating_sub(region.len());
            let spare = if node.shape[..spare].iter().all(|&extent| extent == 1) { spare } else { 0 };
            broadcast(&reshaped(&node, node.shape[spare..].into())?, region, call)
        }
    }
}

impl AnyArray {
    /// Replaces the array by a function of it. That owns the old value, so an evaluation in it may reuse the buffer.
    fn replace(&mut self, change: impl FnOnce(Self) -> Self) {
        static MOVED: LazyLock<AnyArray> =
            LazyLock::new(|| AnyArray::new(Err(Error::Device("a write to this array was interrupted".into()))));
        *self = change(std::mem::replace(self, MOVED.clone()));
    }

    pub(crate) fn write(&mut self, slices: &[Slice], value: Argument, call: Call) -> Result<()> {
        self.write_region(slice::window(slices, &self.node()?.shape, call)?, value, call)
    }

    /// No element is in the region twice.
    pub(crate) fn write_region(&mut self, region: Window, value: Argument, call: Call) -> Result<()> {
        let base = self.node()?;
        shape::check_size(&region.shape(), base.dtype, call)?;
        let source = fitted(base, &region.shape(), value, call)?;
        let queue = base.queue;
        let dtype = base.dtype;
        let shape = base.shape.clone();
        if base.is_shared() {
            return if source.size() > 0 { write_through(base, &region, source) } else { Ok(()) };
        }
        let source = if source.may_be_shared() { Self::of(source).into_node()? } else { source };
        if source.shape == shape && region == Window::whole(&shape) {
            *self = Self::new(Ok(source));
        } else if source.size() > 0 {
            self.replace(|old| {
                Self::new(old.into_node().and_then(|base| {
                    let operands = [base, source].into_iter().map(Source::Node).collect();
                    Node::pending(queue, dtype, shape, Op::Update(Box::new(region)), operands)
                }))
            });
        }
        Ok(())
    }

    /// As [`write`](Self::write), but the array carries any mistake.
    pub(crate) fn write_or_carry(&mut self, slices: &[Slice], value: Argument, call: Call) {
        if let Err(error) = self.write(slices, value, call) {
            *self = Self::new(Err(error));
        }
    }

    fn write_where(&mut self, mask: Argument, value: Argument, call: Call) {
        let chosen = reconciled(ElementOp::Select, [mask, value, self.operand()].map(Some), call);
        self.write_or_carry(&[], Argument::Array(Self::owning(chosen)), call);
    }

    /// `self op= other`, which keeps the shape.
    pub(crate) fn combine(&mut self, op: ElementOp, other: Argument, call: Call) {
        let keeps_shape = |old: &Node, other: &Node| {
            if old.shape != other.shape && shape::broadcast(&old.shape, &other.shape).as_ref() != Some(&old.shape) {
                refuse!(call, Shape, "the shape {:?} doesn't broadcast to {:?}", other.shape, old.shape);
            }
            Ok(())
        };
        if let (Ok(old), Argument::Array(Self(Ok(other)))) = (self.node(), &other)
            && let Err(error) = keeps_shape(old, other)
        {
            *self = Self::new(Err(error));
        }
        if self.0.as_ref().is_ok_and(Node::is_shared) {
            let value = AnyArray::owning(reconciled(op, [Some(self.operand()), Some(other), None], call));
            return self.write_or_carry(&[], Argument::Array(value), call);
        }
        self.replace(|old| apply(op, [Argument::Array(old), other], call));
    }
}

macro_rules! writes {
    ([$($generics:tt)*] $array:ty, $element:ty, $mask:ty, $part:ty, $typed:expr) => {
        impl<$($generics)*> $array {
            /// Writes `value`, broadcast, to the part that [`s!`](crate::s) chooses. The value may read this array,
            /// and sees it as it was. No other array sees the write. After a mistake, this array carries it.
            ///
            /// ```
            /// # use frit::prelude::*;
            /// # let device = Device::preferred()?;
            /// let mut x = Array::from_slice(&[1, 2, 3, 4], 4, &device);
            /// x.assign(s![1..], x.slice(s![..-1]));
            /// assert_eq!(x.to_vec()?, [1, 1, 2, 3]);
            /// # Ok::<(), frit::Error>(())
            /// ```
            #[track_caller]
            pub fn assign(&mut self, slices: impl AsRef<[Slice]>, value: impl Operand<$element>) {
                self.as_any_mut().write_or_carry(slices.as_ref(), value.into_argument(), Call::new("assign"));
            }

            /// As [`assign`](Self::assign), but a mistake is returned, and leaves the array as it was.
            #[track_caller]
            pub fn try_assign(&mut self, slices: impl AsRef<[Slice]>, value: impl Operand<$element>) -> Result<()> {
                self.as_any_mut().write(slices.as_ref(), value.into_argument(), Call::new("try_assign"))
            }

            /// Writes `value` where `mask` holds. Both are broadcast to this array's shape.
            #[track_caller]
            pub fn assign_where(&mut self, mask: impl Operand<$mask>, value: impl Operand<$element>) {
                self.as_any_mut().write_where(mask.into_argument(), value.into_argument(), Call::new("assign_where"));
            }

            /// Replaces a part of the array by a function of that part: NumPy's `a[part] += 1` is
            /// `a.update(part, |x| x + 1)`.
            #[track_caller]
            pub fn update<V: Operand<$element>>(&mut self, slices: impl AsRef<[Slice]>, change: impl FnOnce($part) -> V) {
                let value = change($typed(self.as_any_mut().slice(&slices))).into_argument();
                self.as_any_mut().write_or_carry(slices.as_ref(), value, Call::new("update"));
            }
        }
    };
}

writes!([const VIEW_IS_READ: bool] AnyArray<VIEW_IS_READ>, AnyArray, AnyArray, AnyArray, std::convert::identity);
writes!([T: Element, const VIEW_IS_READ: bool] Array<T, VIEW_IS_READ>, T, bool, Array<T>, Array::new);

/// Each write to a view compiles if the view is then used, and not otherwise.
#[cfg(doctest)]
macro_rules! lost_writes {
    ($($array:literal $view:literal $write:literal;)*) => {
        $(
            #[doc = lost_writes!("compile_fail,E0284", $array, $view, $write, "")]
            #[doc = lost_writes!("no_run", $array, $view, $write, "view.check().unwrap();")]
        )*
        struct LostWrites;
    };
    ($kind:literal, $array:literal, $view:literal, $write:literal, $use:literal) => {
        concat!(
            "```", $kind, "\nuse frit::prelude::*;\nfn write(a: ", $array, ", i: Array<i32>) {",
            "let mut view = a.", $view, "; view.", $write, ";", $use, "}\n```"
        )
    };
}

#[cfg(doctest)]
lost_writes! {
    "Array<f32>" "slice(s![0])" "update(s![1..], |rest| rest + 1.0)";
    "Array<f32>" "slice(s![1..]).transpose()" "assign_where(i.gt(0), 1.0)";
    "Array<f32>" "flatten()" "scatter(&i, 0, 1.0, Scatter::Add)";
    "AnyArray" "real()" "try_assign(s![0], 1.0).unwrap()";
    "AnyArray" "flip(0)" "scatter_at(&[i.as_any()], 1.0, Scatter::Max)";
}
