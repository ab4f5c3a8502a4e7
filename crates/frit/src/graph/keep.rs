//! Decides what an evaluation stores besides its roots, and finds the values that die with it.
//!
//! A pending node that can still be asked for afterwards is stored once it has been computed in passing before, so that
//! no loop takes quadratic time. A float reduction is stored at once: computed again, it might round differently. So is
//! the result of a routine or a write, which is in memory anyway, and a small view of an array that is written to.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use frit_fusion::MOST_ORDERED;
use index_vec::index_vec;

use super::node::{Node, Op, SMALL_VIEW_RATIO, Source};
use super::walk::{Visit, VisitId, Visits, place};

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

/// Decides the fates in a walk that stores `roots`. Held values are only stored if `keep_held`, or if they must be.
/// Returns, for each pending node that survives, about how many of its elements the evaluation computes.
pub(super) fn decide(visits: &mut Visits, roots: &[&Arc<Node>], keep_held: bool) -> Vec<(Arc<Node>, usize)> {
    for root in roots {
        let visit = &mut visits[place(root)];
        visit.fate = if visit.op().is_some() { Fate::Stored } else { Fate::Survives };
    }
    let mut overwritten = Vec::new();
    if roots.iter().any(|root| root.backlog.has_update()) {
        overwritten.extend(written_places(visits));
        overwritten.sort_unstable();
    }
    let mut any_computed = false;
    for place in visits.indices().rev() {
        let visit = &mut visits[place];
        if visit.fate == Fate::Stored || (visit.fate == Fate::Dies && !visit.is_held()) {
            continue;
        }
        let is_computed = visit.op().is_some_and(|op| !op.is_free());
        let was_computed = is_computed && visit.node.computed.load(Relaxed) >= visit.node.size();
        let is_in_memory = visit.op().is_some_and(|op| op.is_write() || matches!(op, Op::Routine(_)));
        if (keep_held && was_computed) || depends_on_order(visit) || is_in_memory || is_in_the_way(visit, &overwritten)
        {
            visit.fate = Fate::Stored;
            continue;
        }
        visit.fate = Fate::Survives;
        any_computed |= is_computed;
        for operand in visit.operand_places() {
            if visits[operand].fate == Fate::Dies {
                visits[operand].fate = Fate::Survives;
            }
        }
    }
    if any_computed { computed_in_passing(visits) } else { Vec::new() }
}

/// The places of the nodes that a walk's writes change.
pub(super) fn written_places<'a>(visits: &'a Visits) -> impl Iterator<Item = VisitId> + 'a {
    visits.iter().filter(|visit| visit.op().is_some_and(Op::is_write)).filter_map(|write| write.operand_places().next())
}

/// Whether a node is a small view that would keep a write from taking its base's buffer.
fn is_in_the_way(visit: &Visit, overwritten: &[VisitId]) -> bool {
    let Some((Op::View(_), base)) = visit.op().zip(visit.operands().first().and_then(Source::node)) else {
        return false;
    };
    visit.node.size() <= base.size() / SMALL_VIEW_RATIO && overwritten.binary_search(&place(base)).is_ok()
}

fn depends_on_order(visit: &Visit) -> bool {
    let reduced = || visit.operands()[0].node().map_or(1, |operand| operand.size()) / visit.node.size();
    matches!(visit.op(), Some(Op::Reduce(op, _)) if op.depends_on_order(visit.node.dtype)) && reduced() > MOST_ORDERED
}

fn computed_in_passing(visits: &Visits) -> Vec<(Arc<Node>, usize)> {
    let mut needed = index_vec![0usize; visits.len()];
    for (place, visit) in visits.iter_enumerated().rev() {
        let size = visit.node.size();
        let whole = visit.fate == Fate::Stored || needed[place] == 0;
        needed[place] = if whole { size } else { needed[place].min(size) };
        for operand in visit.operand_places() {
            let more = match visit.op() {
                Some(Op::Reduce(..)) => needed[place] * (visits[operand].node.size() / size),
                Some(Op::Routine(_)) => visits[operand].node.size(),
                _ => needed[place],
            };
            needed[operand] = needed[operand].saturating_add(more);
        }
    }
    let is_counted = |visit: &Visit| visit.fate == Fate::Survives && visit.op().is_some_and(|op| !op.is_free());
    let counted = visits.iter().zip(needed).filter(|(visit, _)| is_counted(visit));
    counted.map(|(visit, needed)| (visit.node.clone(), needed + EVALUATION_COST)).collect()
}
