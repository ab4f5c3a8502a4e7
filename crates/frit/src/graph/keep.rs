//! Decides what an evaluation stores besides its roots, and finds the values that die with it.
//!
//! A pending node that can still be asked for afterwards is stored once it has been computed in passing before, so that
//! no loop takes quadratic time. A float reduction is stored at once: computed again, it might round differently.

use std::sync::atomic::Ordering::Relaxed;

use frit_fusion::{ReduceOp, has_fixed_order};
use smallvec::SmallVec;

use super::node::Op;
use super::walk::Visit;

/// What an evaluation costs however little it computes, in elements. Reading a large pending array one element at a
/// time thus soon stores it.
const EVALUATION_COST: usize = 1 << 12;

/// What becomes of a node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// Nothing refers to it afterwards.
    Dies,
    /// It stays as it is, and may be asked for.
    Survives,
    Stored,
}

pub(super) type Fates = SmallVec<[Fate; 64]>;

/// The fate of each node in a walk that stores `roots`. Held values are only stored if `keep_held`, or if they must be.
pub(super) fn fates(visits: &[Visit], roots: impl Iterator<Item = usize>, keep_held: bool) -> Fates {
    let mut fates: Fates =
        visits.iter().map(|visit| if visit.is_held() { Fate::Survives } else { Fate::Dies }).collect();
    for root in roots {
        fates[root] = if visits[root].op().is_some() { Fate::Stored } else { Fate::Survives };
    }
    for (place, visit) in visits.iter().enumerate().rev() {
        let (Fate::Survives, Some(op)) = (fates[place], visit.op()) else { continue };
        let was_computed = !op.is_free() && visit.node.computed.load(Relaxed) >= visit.node.size();
        if (keep_held && was_computed) || depends_on_order(visit) {
            fates[place] = Fate::Stored;
            continue;
        }
        for operand in visit.operand_places() {
            if fates[operand] == Fate::Dies {
                fates[operand] = Fate::Survives;
            }
        }
    }
    fates
}

fn depends_on_order(visit: &Visit) -> bool {
    let reduced = || visit.operands()[0].node().map_or(1, |operand| operand.size()) / visit.node.size();
    matches!(visit.op(), Some(Op::Reduce(ReduceOp::Sum | ReduceOp::Prod, _)))
        && visit.node.dtype.is_float()
        && !has_fixed_order(reduced())
}

/// For each pending node that survives, about how many of its elements the evaluation computes.
pub(super) fn computed_in_passing(visits: &[Visit], fates: &[Fate]) -> Vec<(usize, usize)> {
    let is_counted =
        |place: &usize| fates[*place] == Fate::Survives && visits[*place].op().is_some_and(|op| !op.is_free());
    if !(0..visits.len()).any(|place| is_counted(&place)) {
        return Vec::new();
    }
    let mut needed = vec![0usize; visits.len()];
    for (place, visit) in visits.iter().enumerate().rev() {
        let size = visit.node.size();
        let whole = fates[place] == Fate::Stored || needed[place] == 0;
        needed[place] = if whole { size } else { needed[place].min(size) };
        for operand in visit.operand_places() {
            let each = if matches!(visit.op(), Some(Op::Reduce(..))) { visits[operand].node.size() / size } else { 1 };
            needed[operand] = needed[operand].saturating_add(needed[place] * each);
        }
    }
    (0..visits.len()).filter(is_counted).map(|place| (place, needed[place] + EVALUATION_COST)).collect()
}
