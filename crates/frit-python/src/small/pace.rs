//! Whether element-wise work on the larger of the small arrays is worth recording. A long chain is quicker as one kernel, and a
//! short one at once. Which one is beginning can't be known, so this goes by the chains before it.

use pyo3::prelude::*;

use super::MOST_ELEMENTS;
use crate::attached::Attached;

/// An array that is so many times smaller than a small one may be is never worth recording.
const FUSED_SOONER: usize = 4;
/// From about so many operations on, a chain repays what an evaluation costs.
const LONG_CHAIN: u32 = 10;
/// So many short chains in a row are a loop that keeps reading. Recording them has lost less than a millisecond.
const LEAST_SHORT_CHAINS: u32 = 256;

/// The operations in the present chain, and the short chains in a row before it.
static OPERATIONS: Attached<u32> = Attached::new(0);
static SHORT_CHAINS: Attached<u32> = Attached::new(0);

/// The most elements in an operand of element-wise arithmetic that runs at once.
#[inline(always)]
pub fn most_elements(py: Python<'_>) -> usize {
    let keeps_reading = SHORT_CHAINS.get(py) >= LEAST_SHORT_CHAINS;
    MOST_ELEMENTS.get(py) / if keeps_reading { 1 } else { FUSED_SOONER }
}

/// Counts an element-wise operation on so many elements.
#[inline(always)]
pub fn note_operation(py: Python<'_>, elements: usize) {
    let most = MOST_ELEMENTS.get(py);
    if (most / FUSED_SOONER + 1..=most).contains(&elements) {
        OPERATIONS.set(py, OPERATIONS.get(py).saturating_add(1));
        if OPERATIONS.get(py) == LONG_CHAIN {
            SHORT_CHAINS.set(py, 0);
        }
    }
}

/// Ends the chain, at a call that would evaluate a small array.
#[inline(always)]
pub fn note_read(py: Python<'_>) {
    if (1..LONG_CHAIN).contains(&OPERATIONS.with(py, std::mem::take)) {
        SHORT_CHAINS.set(py, SHORT_CHAINS.get(py).saturating_add(1));
    }
}

pub fn forget(py: Python<'_>) {
    OPERATIONS.set(py, 0);
    SHORT_CHAINS.set(py, 0);
}
