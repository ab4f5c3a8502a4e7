//! Places a routine. Each fused operand gets a cluster of its own, and the map that uses the result may become its epilogue.

use super::cluster::{Cluster, Definition, Item, Location};
use super::index::Index;
use super::{Cutter, Use};
use crate::computation::MOST_SHORT_STRIDE;
use crate::graph::routine::RoutineCall;
use crate::graph::{Kind, NodeId};

impl Cutter<'_> {
    pub(super) fn place_routine(&mut self, id: NodeId, call: &RoutineCall, uses: &[Use], requested: bool) {
        let graph = self.graph;
        let is_needed_whole = requested || self.floors[id] > 0;
        let home = match *uses {
            [at] if !is_needed_whole
                && call.most_epilogue_cost.is_some_and(|most| self.can_be_epilogue(id, at, most)) =>
            {
                self.clusters[at.cluster].items[at.item].definition = Definition::Given;
                at.cluster
            }
            _ => {
                uses.iter().for_each(|&at| self.load(id, at));
                self.clusters.push(Cluster::empty(self.level_before(id, uses)))
            }
        };
        self.clusters[home].routine = Some(id);
        let level = self.clusters[home].level;
        for (nth, (&operand, reading)) in graph.nodes[id].operands.iter().zip(&call.operands).enumerate() {
            let node = &graph.nodes[operand];
            if reading.is_fused {
                let cluster = self.clusters.push(Cluster::new(&node.shape, level));
                let item = self.need(cluster, operand, self.clusters[cluster].identity.clone(), node.size(), 1);
                self.clusters[cluster].operand = Some(item);
                self.fused_operands.push((home, nth, cluster));
            } else if !matches!(node.kind, Kind::Input(_)) {
                self.floors[operand] = self.floors[operand].max(level + 1);
            }
        }
    }

    /// Whether a use's cluster is a short map of the routine's shape, which needs each element of it just at its own place.
    fn can_be_epilogue(&self, id: NodeId, at: Use, most_cost: u64) -> bool {
        let cluster = &self.clusters[at.cluster];
        let facts = |item: &Item| &self.graph.facts[item.node];
        let open = cluster.items.iter().filter(|item| matches!(item.definition, Definition::Open));
        let cost =
            open.map(|item| facts(item).cost.saturating_mul(item.copies)).fold(cluster.cost, u64::saturating_add);
        // A transposed operand is better read in tiles.
        let is_near =
            |index: &Index| cluster.axes.last().is_none_or(|&last| index.coefficient(last).abs() <= MOST_SHORT_STRIDE);
        let follows_rows = |item: &Item| match &item.definition {
            Definition::Load(_, index) => is_near(index),
            Definition::Open => is_near(&Index::dot(item.point.map.iter(), &facts(item).source_strides)),
            _ => true,
        };
        !cluster.is_inlined()
            && cluster.inner.is_none()
            && cluster.outputs.iter().all(|output| matches!(output.location, Location::Stored(_)))
            && cluster.covers(self.point(at), &self.graph.nodes[id].shape, &cluster.axes)
            && cost <= most_cost
            && cluster.items.iter().all(follows_rows)
    }
}
