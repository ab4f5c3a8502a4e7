//! Sharing memory with a library that counts its references, so that the sharing can be cheap and can end.

use crate::{AnyArray, Loan, Result};

/// Whether the application can reach the array's memory now.
#[inline]
pub fn is_shared(array: &AnyArray) -> bool {
    array.node().is_ok_and(|node| node.is_shared())
}

/// Ends the sharing of an array that was made by [`AnyArray::from_raw`], as soon as no loan of it is left.
///
/// # Safety
///
/// The memory is writable, and nothing else reaches it any more but through a loan.
pub unsafe fn adopt(array: &AnyArray) {
    if let Ok(node) = array.node()
        && let Some(buffer) = node.queue.evaluator().ready_buffer(node)
    {
        // SAFETY: the caller's promise.
        unsafe { buffer.adopt() };
    }
}

/// Evaluates an array. If [`AnyArray::lend`] would then have to copy it, this lends the memory that other values still
/// need, which the borrower must only read.
pub fn lend_to_read(array: &AnyArray) -> Result<Option<Loan>> {
    let node = array.node()?;
    if node.is_shared() {
        return Ok(None);
    }
    let mut evaluator = node.queue.evaluator();
    if evaluator.ready_buffer(node).is_none() {
        evaluator.placed(node, true)?;
    }
    if evaluator.own_buffer(node).is_some() {
        return Ok(None);
    }
    let (buffer, first) = evaluator.storage(node)?;
    Loan::new(node.queue, buffer, first * node.dtype.size()).map(Some)
}
