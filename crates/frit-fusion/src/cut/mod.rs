//! Cuts the graph into clusters, in one pass from the outputs to the inputs.
//!
//! When a node is reached all of its users have been, so every point at which it is needed is known. It is then either
//! computed at each of them, or stored once and loaded. `expand` computes a node at a point; this file decides where.

pub(crate) mod cluster;
mod expand;
pub(crate) mod index;
pub(crate) mod pieces;
mod routine;
mod stencils;

use std::cell::OnceCell;
use std::rc::Rc;

use index_vec::{IndexVec, define_index_type, index_vec};

use crate::computation::{Dims, Strided};
use crate::graph::reduction::Reduction;
use crate::graph::routine::MOST_FUSED_COST;
use crate::graph::{Graph, INDEX_COST, Kind, LOAD_COST, NodeId};
use crate::size::Size;
use cluster::{Cluster, Definition, Location, Output, Point, Scattered};
use index::{Atom, Index, ItemId};

/// A short reduction is unrolled where it is computed at least this often. Below that, its length isn't worth a kernel.
const LEAST_UNROLLED_TIMES: usize = 32;
/// The instructions in one kernel. Beyond this, compiling takes longer than a pass through memory saves.
const MOST_COST: u64 = 2048;
/// The loop axes of one cluster, leaving room in an axis set for those that merging adds.
const MOST_AXES: u32 = 100;
/// The terms that an index map may have beyond one for each axis, before a chain of views is cut.
const MOST_EXTRA_TERMS: usize = 16;
/// What writing an element and reading it back costs, in instructions.
const STORE_COST: u64 = 32;
/// What one more launch costs, in instructions on one element.
const LAUNCH_COST: u64 = 1 << 14;
/// Work that hides behind the memory traffic of the broadcast that repeats it.
const HIDDEN_COST: u64 = 12;
/// The same for work on a reduction's result, which is done once for each row if the reduction fuses.
const HIDDEN_ROW_COST: u64 = 128;
/// A brief row's result is stored if the work on it is more than this, so that a map can take a result in each lane.
const MOST_BRIEF_ROW_COST: u64 = 24;

const REQUESTED: &str = "it was asked for, or is still in use";
const ASSIGNED: &str = "it is assigned to a region, in place";
const SHARED: &str = "it is needed more than once, and costs too much to compute again";
const OVER_BUDGET: &str = "the kernel that needs it is full";
const OTHER_LOOPS: &str = "its reduction doesn't fit the loops of the kernel that needs it";
const BRIEF_ROWS: &str = "the work on it is quicker for many rows at once";
const FOR_ROUTINE: &str = "a scan, a sort or a matrix product reads it from memory";
const STAGED: &str = "it reads the array that it is then written to";
const FIRST_STAGE: &str = "it holds the partial results of a reduction with few outputs";

define_index_type! {
    struct ClusterId = u32;
}

/// An item, by its cluster and its place there.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Use {
    cluster: ClusterId,
    item: ItemId,
}

struct Cutter<'a> {
    graph: &'a Graph,
    clusters: IndexVec<ClusterId, Cluster>,
    /// For each node, where it is needed.
    uses: IndexVec<NodeId, Dims<Use>>,
    /// For each node, the least level at which it can be stored; above 0 only if it must be.
    floors: IndexVec<NodeId, usize>,
    /// Each routine's cluster, the position of a fused operand, and that operand's cluster.
    fused_operands: Vec<(ClusterId, usize, ClusterId)>,
    /// The [costs](stencils::costs) of the nodes, which few graphs need.
    stencil_costs: OnceCell<IndexVec<NodeId, u64>>,
    most_words: usize,
    /// The map of every scalar.
    no_axes: Rc<[Index]>,
}

/// The clusters, in an order in which they can run. The one that writes to a parameter is the last.
pub(crate) fn cut(graph: &Graph, most_words: usize) -> Vec<Cluster> {
    let uses = graph.nodes.iter().map(|_| Dims::new()).collect();
    let mut floors = index_vec![0; graph.nodes.len()];
    graph.staged.iter().for_each(|&node| floors[node] = 1);
    let mut cutter = Cutter {
        graph,
        clusters: IndexVec::new(),
        uses,
        floors,
        fused_operands: Vec::new(),
        stencil_costs: OnceCell::new(),
        most_words,
        no_axes: Rc::default(),
    };
    if let Some(target) = &graph.target {
        let layout = &target.region.layout;
        let shape = &graph.nodes[target.source].shape;
        let cluster = cutter.clusters.push(Cluster::new(shape, 0));
        let point = cutter.clusters[cluster].identity.clone();
        let mut need = |node| cutter.need(cluster, node, point.clone(), shape.iter().product(), 1);
        let item = need(target.source);
        let scatter = target.scatter.map(|(positions, op)| Scattered {
            op,
            item: need(positions),
            len: layout.shape[0] / op.copies(),
        });
        let strides = scatter.map_or(layout.strides.clone(), |_| Strided::row_major(shape));
        let location = Location::Target(target.region.clone());
        let output =
            Output { item, location, index: Index::dot(point.map.iter(), &strides), reason: ASSIGNED, scatter };
        cutter.clusters[cluster].outputs.push(output);
    }
    let mut requested = index_vec![false; graph.nodes.len()];
    graph.outputs.iter().for_each(|&output| requested[output] = true);
    for node in graph.users_first() {
        cutter.place(node, requested[node]);
    }
    for &(routine, nth, operand) in &cutter.fused_operands {
        let operand = std::mem::take(&mut cutter.clusters[operand]);
        cutter.clusters[routine].operands.push((nth, operand));
    }
    let mut clusters = cutter.clusters.raw;
    clusters.retain(|cluster| cluster.routine.is_some() || !cluster.outputs.is_empty());
    clusters.sort_by_key(|cluster| (cluster.level, graph.overwriter.is_some_and(|id| cluster.routine != Some(id))));
    clusters.reverse();
    clusters
}

fn is_unrolled(reduction: &Reduction, times: Size) -> bool {
    times >= LEAST_UNROLLED_TIMES && reduction.is_short()
}

/// The copies of its operand's code in a reduction that is computed so many times.
fn copies_of(reduction: &Reduction, times: Size) -> u64 {
    if is_unrolled(reduction, times) { reduction.len.fixed() as u64 } else { 1 }
}

impl Cutter<'_> {
    fn point(&self, at: Use) -> &Point {
        &self.clusters[at.cluster].items[at.item].point
    }

    /// The arguments of a load at a point, at most: its address and offset, and a stride for each axis.
    fn words(&self, node: NodeId, point: &Point) -> usize {
        match self.graph.nodes[node].kind {
            Kind::Scalar(_) => 1,
            _ => {
                1 + self.graph.nodes[node].dtype.parts()
                    + point.map.iter().map(|index| index.terms.len()).sum::<usize>()
                    + 2 * point.guard.len()
            }
        }
    }

    /// Notes that a cluster needs a node at a point, and gives the item.
    fn need(&mut self, cluster: ClusterId, node: NodeId, mut point: Point, times: Size, copies: u64) -> ItemId {
        let space = &self.clusters[cluster].space;
        let mut bounds = point.map.iter().zip(&self.graph.nodes[node].shape);
        if !point.guard.is_empty()
            && bounds.all(|(index, &extent)| space.is_affine(index) && space.is_within(index, extent))
        {
            point.guard.clear();
        }
        let words = self.words(node, &point);
        let (item, is_new) = self.clusters[cluster].item(node, point, times, copies);
        if is_new {
            self.clusters[cluster].words += words;
            self.uses[node].push(Use { cluster, item });
        }
        item
    }

    fn place(&mut self, node: NodeId, requested: bool) {
        let uses = std::mem::take(&mut self.uses[node]);
        if uses.is_empty() && !requested && self.floors[node] == 0 {
            // It lies in a region that nothing looks at.
            return;
        } else if let Kind::Routine(call) = &self.graph.nodes[node].kind {
            return self.place_routine(node, call, &uses, requested);
        }
        let is_free = matches!(self.graph.nodes[node].kind, Kind::Input(_) | Kind::Scalar(_) | Kind::Iota);
        let reason = if is_free { None } else { self.reason_to_store(node, &uses) };
        let forced = || if self.graph.staged.contains(&node) { STAGED } else { FOR_ROUTINE };
        let reason = (self.floors[node] > 0).then(forced).or(reason);
        let Some(reason) = reason.or(requested.then_some(REQUESTED)) else {
            return uses.iter().for_each(|&at| self.expand(at));
        };
        let home = self.home_among(node, &uses).unwrap_or_else(|| self.new_home(node, &uses));
        let strides = Strided::row_major(&self.graph.nodes[node].shape);
        let index = Index::dot(self.point(home).map.iter(), &strides);
        let cluster = &mut self.clusters[home.cluster];
        let reason = if requested { REQUESTED } else { reason };
        cluster.outputs.push(Output {
            item: home.item,
            location: Location::Stored(node),
            index,
            reason,
            scatter: None,
        });
        cluster.words += 1 + strides.len();
        self.expand(home);
        for &at in uses.iter().filter(|&&at| at != home) {
            if is_free {
                self.expand(at);
            } else {
                self.load(node, at);
            }
        }
    }

    /// The least level that runs before everything that needs a node.
    fn level_before(&self, node: NodeId, uses: &[Use]) -> usize {
        uses.iter().map(|at| self.clusters[at.cluster].level + 1).fold(self.floors[node], usize::max)
    }

    /// Has a use load its node from where that is stored.
    fn load(&mut self, node: NodeId, at: Use) {
        let index = Index::dot(self.point(at).map.iter(), &Strided::row_major(&self.graph.nodes[node].shape));
        let cluster = &mut self.clusters[at.cluster];
        let item = &mut cluster.items[at.item];
        item.definition = Definition::Load(Location::Stored(node), index);
        cluster.cost += item.copies * LOAD_COST;
        cluster.work = cluster.work.saturating_add(item.times.saturating_mul(LOAD_COST));
    }

    fn reason_to_store(&self, id: NodeId, uses: &[Use]) -> Option<&'static str> {
        let node = &self.graph.nodes[id];
        if !uses.iter().all(|&at| self.has_room(id, at, uses.len())) {
            return Some(OVER_BUDGET);
        }
        let mut cost = Size::from(self.graph.facts[id].cost);
        if let Kind::Reduce(reduction) = &node.kind {
            if let &[at] = uses
                && self.inner_loop(at, reduction).is_some()
            {
                return self.idles_lanes(id, reduction, at).then_some(BRIEF_ROWS);
            } else if reduction.chunk.is_some() {
                return Some(FIRST_STAGE);
            } else if !reduction.nests() {
                return Some(OTHER_LOOPS);
            }
            cost = reduction.len.saturating_mul(self.graph.facts[node.operands[0]].cost.saturating_add(1));
        }
        if node.is_view() {
            return None;
        }
        let stencil_cost = || self.stencil_costs.get_or_init(|| stencils::costs(self.graph))[id].into();
        let is_stored_anyway = || matches!(node.kind, Kind::Reduce(_)) || self.pays_to_store(id, uses, stencil_cost());
        (self.pays_to_store(id, uses, cost) && is_stored_anyway()).then_some(SHARED)
    }

    /// Whether computing a node at each use takes longer than storing it, if an element costs so much.
    fn pays_to_store(&self, id: NodeId, uses: &[Use], cost: Size) -> bool {
        let node = &self.graph.nodes[id];
        let size = node.size();
        let follows_reduction = self.graph.facts[id].follows_reduction && !matches!(node.kind, Kind::Reduce(_));
        let is_once_a_row = follows_reduction && !uses.iter().any(|&at| self.is_in_inner_loop(at));
        let most_hidden = if is_once_a_row { HIDDEN_ROW_COST } else { HIDDEN_COST };
        let hidden = cost <= most_hidden && !uses.iter().any(|&at| self.is_gathered(at));
        let times = uses.iter().map(|at| self.clusters[at.cluster].items[at.item].times);
        let times: Size = times.map(|times| if hidden { times.at_most(size) } else { times }).sum();
        let recomputing = (times - size).at_least(0).saturating_mul((cost - LOAD_COST).at_least(0));
        recomputing > size.saturating_mul(STORE_COST).saturating_add(LAUNCH_COST)
    }

    /// Whether data chooses a use's elements. Each load for it is then one at random, which hides nothing.
    fn is_gathered(&self, at: Use) -> bool {
        let space = &self.clusters[at.cluster].space;
        let last = self.point(at).map.last();
        last.is_some_and(|index| index.terms.iter().any(|term| matches!(space.atom(term.0), Atom::Item(..))))
    }

    /// Whether a use is at another point in each step of its cluster's inner loop.
    fn is_in_inner_loop(&self, at: Use) -> bool {
        let cluster = &self.clusters[at.cluster];
        cluster.inner.as_ref().is_some_and(|inner| cluster.axes_at(self.point(at)) & cluster.set_of(&inner.axes) != 0)
    }

    /// Whether a reduction would have a costly map of its results run a row at a time.
    fn idles_lanes(&self, id: NodeId, reduction: &Reduction, at: Use) -> bool {
        let cluster = &self.clusters[at.cluster];
        reduction.has_brief_rows
            && cluster.inner.is_none()
            && cluster.cost > MOST_BRIEF_ROW_COST
            && cluster.size() == self.graph.nodes[id].size()
    }

    /// Whether a cluster stays within its budgets if it computes a node `count` more times, like this use.
    fn has_room(&self, id: NodeId, at: Use, count: usize) -> bool {
        let node = &self.graph.nodes[id];
        let cluster = &self.clusters[at.cluster];
        let item = &cluster.items[at.item];
        if node.is_view() {
            let terms = item.point.map.iter().flat_map(|index| &index.terms);
            let largest = || terms.clone().map(|term| term.1.abs()).fold(Size::ZERO, Size::at_least);
            // A reshape divides by its extents, which is only right while no coefficient has wrapped.
            let exact = node.kind != Kind::Reshape || largest().saturating_mul(node.size()) < 1i64 << 57;
            // Each quotient and each wrap takes an argument or more, even where the map no longer shows it.
            let derived = cluster.space.atoms().count() - cluster.space.axis_count() as usize;
            let has_words = matches!(node.kind, Kind::View(_)) || derived <= self.most_words;
            return exact && has_words && terms.count() <= node.shape.len() + MOST_EXTRA_TERMS;
        }
        let added: usize = node.operands.iter().map(|&operand| self.words(operand, &item.point)).sum();
        let added = added.saturating_sub(self.words(id, &item.point));
        // What is fused with a routine was chosen by an estimate, which short reductions may exceed.
        let of_epilogue = |routine: NodeId| match &self.graph.nodes[routine].kind {
            Kind::Routine(call) => call.most_epilogue_cost,
            _ => None,
        };
        let estimate = cluster.routine.and_then(of_epilogue).unwrap_or(MOST_FUSED_COST);
        let most_cost = if cluster.is_inlined() { 2 * estimate } else { MOST_COST };
        cluster.words + count * added <= self.most_words
            && cluster.cost + count as u64 * self.code_size(id, item.times, item.copies) <= most_cost
            && cluster.space.axis_count() + (count as u32) < MOST_AXES
    }

    /// The instructions that one element takes.
    fn work_of(&self, id: NodeId) -> Size {
        match &self.graph.nodes[id].kind {
            Kind::Call(callee) => callee.work().into(),
            Kind::Reduce(reduction) if reduction.is_short() => reduction.len * (1 + LOAD_COST),
            _ => self.code_size(id, Size::ONE, 1).into(),
        }
    }

    fn code_size(&self, id: NodeId, times: Size, copies: u64) -> u64 {
        match &self.graph.nodes[id].kind {
            Kind::Element(op) => copies * self.graph.cost(*op, &self.graph.nodes[id]),
            Kind::Index { .. } => copies * INDEX_COST,
            Kind::Call(callee) => copies * callee.size(),
            Kind::Reduce(reduction) if reduction.is_short() => copies * copies_of(reduction, times) * (1 + LOAD_COST),
            Kind::Input(_) | Kind::Overlay(_) | Kind::Redirect(_) | Kind::Reduce(_) => copies * LOAD_COST,
            _ => 0,
        }
    }

    /// A use from which a node can be stored: the only one in the first cluster to run, and one that visits all of it.
    fn home_among(&self, id: NodeId, uses: &[Use]) -> Option<Use> {
        let level = |at: &Use| self.clusters[at.cluster].level;
        let at = *uses.iter().max_by_key(|at| level(at))?;
        if uses.iter().filter(|other| level(other) == level(&at)).count() > 1 || !self.has_room(id, at, 1) {
            return None;
        }
        let node = &self.graph.nodes[id];
        let cluster = &self.clusters[at.cluster];
        let covers = |axes| cluster.covers(self.point(at), &node.shape, axes);
        let has_word = cluster.words + node.shape.len() < self.most_words;
        let fits = match &node.kind {
            Kind::Reduce(reduction) => match self.inner_loop(at, reduction) {
                Some(inner) => covers(&inner.outer) && !self.idles_lanes(id, reduction, at),
                None => reduction.nests() && covers(&cluster.axes),
            },
            _ => covers(&cluster.axes) || covers(cluster.outer()),
        };
        let takes_outputs = cluster.scatter().is_none() && cluster.operand.is_none();
        (has_word && fits && cluster.level >= self.floors[id] && takes_outputs).then_some(at)
    }

    /// A use that stores a node before all of `uses` run: in a cluster of its shape that has room, or in a new one.
    fn new_home(&mut self, id: NodeId, uses: &[Use]) -> Use {
        let node = &self.graph.nodes[id];
        let level = self.level_before(id, uses);
        let joins = |cluster: &Cluster| {
            let loops_fit = || match &node.kind {
                Kind::Reduce(reduction) if !reduction.is_short() => {
                    cluster.inner_loop(&cluster.identity, self.graph, id, reduction).is_some()
                }
                _ => true,
            };
            // Half of each budget is left for what the node's operands bring.
            let has_room = cluster.words <= self.most_words / 2 && cluster.cost <= MOST_COST / 2;
            let is_open = !cluster.is_inlined() && cluster.scatter().is_none();
            is_open && cluster.level == level && cluster.shape == node.shape && has_room && loops_fit()
        };
        let cluster =
            self.clusters.position(joins).unwrap_or_else(|| self.clusters.push(Cluster::new(&node.shape, level)));
        if cluster == 0 {
            // Most graphs are one kernel, with an item for each node.
            self.clusters[cluster].reserve(self.graph.nodes.len());
        }
        let item = self.need(cluster, id, self.clusters[cluster].identity.clone(), node.size(), 1);
        Use { cluster, item }
    }
}
