//! The passes that a CPU's team makes over its row, and the terms that one of them keeps for later ones.

use frit_ir::{Capabilities, Type};
use index_vec::{IndexVec, index_vec};

use super::cpu::FUNCTION_COST;
use crate::describe::Description;
use crate::describe::spec::{Body, COLUMN, INNER, KEPT_MARGIN, MOST_KEPT_LEN, Pass, TermId, TermOp};
use crate::graph::LOAD_COST;

/// Chooses the terms to keep, which are those that cost as much as a math function. Gives each pass, in order, with
/// the instructions that one of its steps then takes.
pub(super) fn plan(kernel: &mut Description, is_resident: bool, device: &Capabilities) -> Vec<(Pass, u64)> {
    // The interpreter, which has no caches to tell of, would spend longer on clearing the memory for each row.
    let is_one_row = || kernel.extent(INNER) <= MOST_KEPT_LEN && kernel.extent(COLUMN) == 1;
    let fits = !is_resident && device.streaming_bytes.is_some() && passes(&kernel.body).len() > 1 && is_one_row();
    let body = &mut kernel.body;
    let mut room = if fits { device.usual_local_bytes() } else { 0 };
    // The cost of each term that a pass has computed, with shared operands counted at each use.
    let mut computed: IndexVec<TermId, Option<u64>> = index_vec![None; body.terms.len()];
    let mut costs = Vec::new();
    for (pass, roots) in passes(body) {
        let mut needed = index_vec![false; body.terms.len()];
        roots.iter().for_each(|&root| needed[root] = true);
        let mut fresh = Vec::new();
        for (id, term) in body.terms.iter_enumerated().rev() {
            if !needed[id] || !INNER.is_in(term.axes) || body.kept.contains(&id) {
                continue;
            }
            let bytes = (MOST_KEPT_LEN + 2 * KEPT_MARGIN) * Type::of(term.dtype).dtype().size();
            let is_plain = matches!(term.op, TermOp::Element(_)) && term.axes >> INNER == 1;
            if is_plain && bytes <= room && computed[id].is_some_and(|cost| cost >= FUNCTION_COST) {
                room -= bytes;
                body.kept.push(id);
                computed[id] = Some(LOAD_COST);
            } else {
                term.inputs().for_each(|input| needed[input] = true);
                fresh.push(id);
            }
        }
        let own = |id: TermId| if let TermOp::Element(op) = body.terms[id].op { op.cost() } else { LOAD_COST };
        for &id in fresh.iter().rev() {
            let operands = body.terms[id].operands.iter().filter_map(|&operand| computed[operand]);
            computed[id] = Some(operands.fold(own(id), u64::saturating_add));
        }
        costs.push((pass, fresh.into_iter().map(own).sum()));
    }
    costs
}

/// The passes of the inner loop, in order, and the terms that each needs.
pub(super) fn passes(body: &Body) -> Vec<(Pass, Vec<TermId>)> {
    let mut reductions: Vec<_> =
        body.terms.iter().filter(|term| matches!(term.op, TermOp::Reduce { axis: INNER, .. })).collect();
    reductions.sort_by_key(|term| term.phase);
    let phases = reductions.chunk_by(|a, b| a.phase == b.phase).map(|terms| {
        (Pass::Reduction(terms[0].phase), terms.iter().flat_map(|term| term.operands.iter().copied()).collect())
    });
    let swept: Vec<TermId> = body.stores.iter().filter(|store| body.sweeps(store)).map(|store| store.term).collect();
    phases.chain((!swept.is_empty()).then_some((Pass::Sweep, swept))).collect()
}
