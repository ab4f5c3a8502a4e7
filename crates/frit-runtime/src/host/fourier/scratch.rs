//! Memory that each thread keeps for its transforms.

use std::cell::RefCell;

use super::vector::LINE_BYTES;
use crate::Error;
use crate::host::with_default_rounding;

/// A thread keeps blocks up to this size.
const MOST_KEPT_BYTES: usize = 4 << 20;

thread_local! {
    /// Calls nest, and each depth finds its own block last.
    static BLOCKS: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Calls `work`, with the default rounding, on room for so many elements that starts a cache line and isn't initialised.
pub(super) fn with_scratch<T>(len: usize, work: impl FnOnce(*mut T) -> Result<(), Error>) -> Result<(), Error> {
    let bytes = len * size_of::<T>() + LINE_BYTES;
    let mut block = BLOCKS.with_borrow_mut(Vec::pop).unwrap_or_default();
    block.try_reserve_exact(bytes).map_err(|_| Error::NoWorkspace { bytes })?;
    let start = block.as_mut_ptr();
    let result = with_default_rounding(|| work(start.wrapping_add(start.align_offset(LINE_BYTES)).cast()));
    BLOCKS.with_borrow_mut(|blocks| blocks.push(if bytes <= MOST_KEPT_BYTES { block } else { Vec::new() }));
    result
}
