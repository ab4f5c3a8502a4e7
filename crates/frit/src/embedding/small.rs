//! Small work on the host, which runs at once: on elements that are reached by their addresses, and by executables that were
//! made from graphs on placeholders.

use std::sync::Arc;

use super::Scalar;
use crate::error::{Call, refuse};
pub use crate::execute::Immediate;
use crate::graph::Node;
pub use crate::graph::Recipe;
use crate::{AnyArray, DType, Device, Result, shape};

/// Where an array's row-major elements are, if they are ready on the host. They stay there while the array has its value.
#[inline(always)]
pub fn address(array: &AnyArray) -> Option<usize> {
    array.0.as_ref().ok()?.host_address()
}

/// The same, if writing there changes no other array.
#[inline]
pub fn address_to_write(array: &mut AnyArray) -> Option<usize> {
    array.0.as_mut().ok()?.own_host_address()
}

/// Whether a pending array on the host may as well be evaluated now.
pub fn gains_nothing_by_waiting(array: &AnyArray) -> bool {
    array.node().is_ok_and(|node| node.gains_nothing_by_waiting())
}

/// A new array on the host, and the address of its elements.
///
/// # Safety
///
/// The device is the host, the shape is that of an array that isn't empty, and all elements are written before any is read.
#[inline]
pub unsafe fn fresh(dtype: DType, shape: &[usize], device: &Device) -> Result<(AnyArray, usize)> {
    Node::fresh(device.0, dtype, shape).map(|(node, address)| (AnyArray(Ok(node)), address))
}

/// Lets the memory of an array that is about to be dropped serve for a [`fresh`] one.
#[inline]
pub fn recycle(array: &mut AnyArray) {
    array.0.iter_mut().for_each(Node::recycle);
}

/// An array that has no value, and stands for an operand of an [`Immediate`].
pub fn placeholder(dtype: DType, extents: &[usize], device: &Device) -> Result<AnyArray> {
    let call = Call::new("placeholder");
    shape::check_size(extents, dtype, call)?;
    if extents.contains(&0) {
        refuse!(call, Shape, "a placeholder can't be empty");
    }
    Ok(AnyArray(Ok(Node::placeholder(device.0, dtype, extents.into(), call))))
}

/// Whether an array is made from a placeholder.
pub fn is_traced(array: &AnyArray) -> bool {
    array.node().is_ok_and(|node| node.is_traced())
}

/// Whether two arrays are one node.
pub fn is_same(a: &AnyArray, b: &AnyArray) -> bool {
    matches!((a.node(), b.node()), (Ok(a), Ok(b)) if Arc::ptr_eq(a, b))
}

/// The same array, which fails the check of an index unless all of a condition is true.
pub fn provided(array: &AnyArray, condition: &AnyArray) -> AnyArray {
    let has_failed = !condition.all(..);
    array.expand_dims(0).take(&has_failed.cast(DType::I32), 0)
}

/// What computes an array from arrays like some placeholders on the host, if that takes at most so many instructions on elements.
pub fn immediate(placeholders: &[AnyArray], result: &AnyArray, most_cost: u64) -> Result<Option<Immediate>> {
    let result = result.node()?;
    let placeholders = placeholders.iter().map(|array| array.node().cloned()).collect::<Result<Vec<_>>>()?;
    let is_own = |node: &Arc<Node>| std::ptr::eq(node.queue, result.queue) && node.is_traced();
    if result.size() == 0 || !result.queue.device.has_machine_code() || !placeholders.iter().all(is_own) {
        return Ok(None);
    }
    result.queue.evaluator().immediate(&placeholders, result, most_cost)
}

/// What builds an array again, from others that are like the placeholders which it was built from.
pub fn recipe(placeholders: &[AnyArray], result: &AnyArray) -> Option<Recipe> {
    let result = result.node().ok()?;
    let own = |array: &AnyArray| array.node().ok().filter(|node| std::ptr::eq(node.queue, result.queue)).cloned();
    result.queue.evaluator().recipe(&placeholders.iter().map(own).collect::<Option<Vec<_>>>()?, result)
}

/// # Safety
///
/// The operands have the types, the shapes and the device of the recipe's placeholders.
pub unsafe fn follow(recipe: &Recipe, operands: impl IntoIterator<Item = AnyArray>) -> AnyArray {
    AnyArray::new(
        operands.into_iter().map(AnyArray::into_node).collect::<Result<_>>().and_then(|made| recipe.follow(made)),
    )
}

/// Whether an array may be in memory that others can reach.
#[inline]
pub fn may_be_shared(array: &AnyArray) -> bool {
    array.node().is_ok_and(|node| node.may_be_shared())
}

impl Scalar {
    /// The element as it is in memory, in the low bytes.
    #[inline]
    pub fn to_bits(self) -> u128 {
        let ones = u64::MAX >> (64 - 8 * self.dtype.real().size());
        match self.dtype {
            DType::F16 => crate::f16::from_f64(self.as_float()).to_bits().into(),
            DType::BF16 => (self.bits >> 16 & ones).into(),
            dtype => u128::from(self.bits & ones) | u128::from(self.imaginary & ones) << (4 * dtype.size()),
        }
    }
}
