//! Costs in a pipeline of stencils. The cut goes from the outputs, so at one filter it doesn't know yet that the filter
//! before will be stored. This foresees that, and so lets a cheap filter fuse into the next.

use foldhash::HashMap;
use index_vec::{IndexVec, index_vec};

use super::HIDDEN_COST;
use crate::graph::{Graph, LOAD_COST, NodeId};

/// The passes of a separable filter cost the same. More stencils that do are a loop's turns.
const MOST_ALIKE: usize = 2;

/// Through how many views each node is read, of which each shows most of it.
fn count_shifts(graph: &Graph) -> IndexVec<NodeId, u32> {
    let mut shifts = index_vec![0u32; graph.nodes.len()];
    for (id, view) in graph.nodes.iter_enumerated().rev().filter(|(_, node)| node.is_view()) {
        let source = view.operands[0];
        if view.size() > graph.nodes[source].size() / 2 {
            shifts[source] = shifts[source].saturating_add(shifts[id].max(1));
        }
    }
    shifts
}

/// The work of computing an element of each node, where a costly node that is read at several shifts is a load to its users.
/// That doesn't go for a loop's turns: each keeps its own kernel, so that one serves all.
pub(super) fn costs(graph: &Graph) -> IndexVec<NodeId, u64> {
    let shifts = count_shifts(graph);
    let mut costs = IndexVec::<NodeId, u64>::new();
    let mut repeats = HashMap::<u64, usize>::default();
    let is_stored = |id: NodeId, cost: u64| shifts[id] > 1 && !graph.nodes[id].is_view() && cost > HIDDEN_COST;
    for (id, node) in graph.nodes.iter_enumerated() {
        let cost = graph
            .cost_from(node, |operand| if is_stored(operand, costs[operand]) { LOAD_COST } else { costs[operand] });
        if is_stored(id, cost) && *repeats.entry(cost).and_modify(|count| *count += 1).or_insert(1) > MOST_ALIKE {
            return graph.facts.iter().map(|facts| facts.cost).collect();
        }
        costs.push(cost);
    }
    costs
}
