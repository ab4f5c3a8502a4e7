//! The planner's view of a tape: equal nodes shared, reductions given their style, and for each node what can be
//! learnt from its operands alone. Operands come before their users.

use foldhash::HashMap;
use frit_ir::{Capabilities, DType};

use crate::reduction::{self, Reduction};
use crate::{Callee, Dims, ElementOp, Layout, ReduceOp, Routine, ScatterOp, Tape, Window, routine};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub kind: Kind,
    pub dtype: DType,
    pub shape: Dims,
    pub operands: Dims,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Input(Input),
    Scalar(usize),
    Iota,
    Element(ElementOp),
    Call(Callee),
    View(Window),
    Reshape,
    Roll {
        axis: usize,
        shift: usize,
    },
    Update(Window),
    Reduce(Reduction),
    /// An integer as a position in `0..extent`. The check, if there is one, has this number on the tape.
    Index {
        extent: usize,
        check: Option<usize>,
    },
    /// A view of the first operand, in which each of these axes is chosen by one of the other operands.
    Gather(Window, Dims),
    /// Each operand comes with the layout in which the routine reads it.
    Routine(Routine, Vec<Layout>),
}

/// Existing elements, whose offset is known only at the launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Input {
    pub id: usize,
    pub layout: Layout,
    pub buffer: usize,
    /// Whether the offset allows the widest accesses.
    pub aligned: bool,
    /// The earlier inputs that lie a row away, each with its offset less this one's.
    pub neighbours: Vec<(usize, isize)>,
}

/// Estimates that guide the planner. None decides a result.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    /// The work of computing one element from inputs and reductions, with shared operands counted at each use.
    pub cost: u64,
    /// Whether a reduction feeds this node.
    pub follows_reduction: bool,
    /// The number of elements in the largest stored array that this node reads.
    pub source_size: usize,
    /// How far each axis moves in that array.
    pub source_strides: Dims<isize>,
    depth: usize,
}

/// The work of a load, in the units of [`ElementOp::cost`].
pub(crate) const LOAD_COST: u64 = 2;
/// The same for checking an index.
pub(crate) const INDEX_COST: u64 = 6;

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub facts: Vec<Facts>,
    pub outputs: Vec<usize>,
    pub target: Option<(usize, Input)>,
    /// Where in the target each element goes, if not to its own index.
    pub scatter: Option<(usize, ScatterOp)>,
    pub is_read_soon: bool,
    known: HashMap<Node, usize>,
}

impl Input {
    /// The other's offset less this one's, if that is known.
    pub fn distance_to(&self, other: &Self) -> Option<isize> {
        let listed = |from: &Self, to: &Self| Some(from.neighbours.iter().find(|(id, _)| *id == to.id)?.1);
        listed(self, other).or_else(|| Some(-listed(other, self)?))
    }

    /// The distance from the lowest element to the highest.
    pub fn span(&self) -> usize {
        let (low, high) = self.layout.bounds();
        high.abs_diff(low)
    }
}

impl Node {
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether the node only moves indices.
    pub fn is_view(&self) -> bool {
        matches!(self.kind, Kind::View(_) | Kind::Reshape | Kind::Roll { .. })
    }
}

impl Graph {
    pub fn new(tape: &Tape, device: &Capabilities) -> Self {
        let request = tape.read();
        let mut graph = Self { is_read_soon: tape.is_read_soon, ..Self::default() };
        let mut ids = vec![0; request.nodes.len()];
        for (position, node) in request.nodes.into_iter().enumerate() {
            let Some(mut node) = node else { continue };
            node.operands.iter_mut().for_each(|operand| *operand = ids[*operand]);
            ids[position] = match node.kind {
                Kind::Reduce(_) => reduction::add(&mut graph, node, device),
                Kind::Routine(..) => routine::add(&mut graph, node),
                _ => graph.add(node),
            };
        }
        graph.outputs = request.outputs.iter().map(|&output| graph.without_reshapes(ids[output])).collect();
        graph.target = request.target.map(|(source, region)| (ids[source], region));
        graph.scatter = request.scatter.map(|(positions, op)| (ids[positions], op));
        graph.complete_checks(device);
        graph
    }

    /// A check is made wherever its node is computed. Where that may be only in part, a reduction of all of it becomes
    /// one more output.
    fn complete_checks(&mut self, device: &Capabilities) {
        let mut is_whole = vec![false; self.nodes.len()];
        self.roots().for_each(|root| is_whole[root] = true);
        for id in (0..is_whole.len()).rev() {
            let node = self.nodes[id].clone();
            if matches!(node.kind, Kind::Index { check: Some(_), .. }) && !std::mem::replace(&mut is_whole[id], true) {
                let all = Reduction::new(ReduceOp::Max, &node.shape, u32::MAX);
                let greatest = Node {
                    kind: Kind::Reduce(all),
                    dtype: node.dtype,
                    shape: Dims::new(),
                    operands: Dims::from_elem(id, 1),
                };
                let output = if node.size() == 1 { id } else { reduction::add(self, greatest, device) };
                self.outputs.push(output);
            }
            for (nth, &operand) in node.operands.iter().enumerate() {
                let source = &self.nodes[operand];
                is_whole[operand] |= is_whole[id]
                    && match &node.kind {
                        Kind::View(window) => window.shows_all(&source.shape),
                        Kind::Gather(..) | Kind::Update(_) => nth > 0,
                        Kind::Element(_) => node.dtype.parts() >= source.dtype.parts(),
                        _ => true,
                    };
            }
        }
    }

    fn roots(&self) -> impl DoubleEndedIterator<Item = usize> {
        let written = self.target.iter().map(|target| target.0).chain(self.scatter.map(|scatter| scatter.0));
        self.outputs.iter().copied().chain(written)
    }

    /// The cost of a node's element-wise operation.
    pub fn cost(&self, op: ElementOp, node: &Node) -> u64 {
        op.cost_in(self.nodes[node.operands[node.operands.len() - 1]].dtype)
    }

    /// A node with the same elements in the same order.
    pub fn without_reshapes(&self, mut id: usize) -> usize {
        while self.nodes[id].kind == Kind::Reshape {
            id = self.nodes[id].operands[0];
        }
        id
    }

    pub fn add(&mut self, node: Node) -> usize {
        if let Some(&id) = self.known.get(&node) {
            return id;
        }
        self.facts.push(self.survey(&node));
        self.known.insert(node.clone(), self.nodes.len());
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn survey(&self, node: &Node) -> Facts {
        let operands = || node.operands.iter().map(|&id| &self.facts[id]);
        let row_major = || Layout::contiguous(&node.shape).strides;
        let full_rank = operands().filter(|facts| facts.source_strides.len() == node.shape.len());
        let mut facts = Facts {
            cost: operands().fold(0, |sum, facts| sum.saturating_add(facts.cost)),
            follows_reduction: operands().any(|facts| facts.follows_reduction),
            source_size: operands().map(|facts| facts.source_size).max().unwrap_or(0),
            source_strides: match &node.kind {
                Kind::Input(input) => input.layout.strides.clone(),
                Kind::View(window) => window.strides(&self.facts[node.operands[0]].source_strides),
                Kind::Element(_) | Kind::Call(_) | Kind::Roll { .. } => {
                    let largest = full_rank.max_by_key(|facts| facts.source_size);
                    largest.map_or_else(row_major, |facts| facts.source_strides.clone())
                }
                _ => row_major(),
            },
            depth: operands().map(|facts| facts.depth + 1).max().unwrap_or(0),
        };
        match &node.kind {
            Kind::Input(input) => {
                let moving = node.shape.iter().zip(&input.layout.strides).filter(|(_, stride)| **stride != 0);
                facts.source_size = moving.map(|(extent, _)| extent).product();
                facts.cost = LOAD_COST;
            }
            Kind::Element(op) => facts.cost = facts.cost.saturating_add(self.cost(*op, node)),
            Kind::Index { .. } => facts.cost = facts.cost.saturating_add(INDEX_COST),
            Kind::Routine(..) => {
                (facts.cost, facts.follows_reduction, facts.source_size) = (LOAD_COST, false, node.size())
            }
            Kind::Call(callee) => facts.cost = facts.cost.saturating_add(callee.work()),
            // Whether a reduction is recomputed is decided at the reduction, so to its users it is a load.
            Kind::Reduce(reduction) => {
                facts.source_size = if reduction.expands { facts.source_size / reduction.len } else { node.size() };
                (facts.cost, facts.follows_reduction) = (LOAD_COST, true);
            }
            _ => {}
        }
        facts
    }

    /// The nodes that are needed, users before their operands. Of a node's operands the shallowest follows it first,
    /// so that a long chain is walked link by link with its side branches, whichever side they are on.
    pub fn users_first(&self) -> Vec<usize> {
        let mut stack: Vec<(usize, bool)> = self.roots().rev().map(|id| (id, false)).collect();
        let mut seen = vec![false; self.nodes.len()];
        let mut order = Vec::new();
        while let Some((id, expanded)) = stack.pop() {
            if expanded {
                order.push(id);
            } else if !std::mem::replace(&mut seen[id], true) {
                stack.push((id, true));
                let mut operands = self.nodes[id].operands.clone();
                operands.reverse();
                operands.sort_by_key(|&operand| self.facts[operand].depth);
                stack.extend(operands.iter().map(|&operand| (operand, false)));
            }
        }
        order.reverse();
        order
    }
}
