//! The planner's view of one stage: equal nodes shared, views of parameters folded into inputs, reductions given their
//! style, and for each node what can be learnt from its operands alone. Operands come before their users.

mod build;
pub(crate) mod reduction;
pub(crate) mod routine;

use std::hash::BuildHasher;

use frit_ir::DType;
use hashbrown::HashTable;
use index_vec::{IndexVec, define_index_type, index_vec};

pub(crate) use build::Writing;
use reduction::Reduction;
use routine::RoutineCall;

use crate::computation::{ACCESS_BYTES, CheckId, Dims, ScalarId, Shape, Strided, View};
use crate::operation::{Callee, ElementOp, ScatterOp};
use crate::size::Size;

define_index_type! {
    pub(crate) struct NodeId = u32;
}

define_index_type! {
    /// A buffer of a plan or of an executable. The first ones are its parameters.
    pub struct BufferId = u32;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub kind: Kind,
    pub dtype: DType,
    pub shape: Shape,
    pub operands: Dims<NodeId>,
}

/// Those without a comment are the computation's operations of the same names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// Elements of a parameter.
    Input(Box<Input>),
    Scalar(ScalarId),
    Iota,
    Element(ElementOp),
    Call(Callee),
    View(Box<View>),
    Reshape,
    Roll {
        axis: usize,
        shift: Size,
    },
    Overlay(Box<View>),
    /// The operand, with a view of itself in a region that is bounded on one axis, as when an edge is copied.
    Redirect(Box<[View; 2]>),
    Reduce(Reduction),
    Index {
        extent: Size,
        check: Option<CheckId>,
    },
    Gather(Box<View>, Dims),
    Routine(RoutineCall),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Input {
    pub buffer: BufferId,
    pub layout: Strided,
    /// The parameter's shape and the view of it that this is, unless there was a reshape on the way.
    pub origin: Option<(Shape, View)>,
    /// The bytes by which the buffer starts past an aligned address, and those of an element.
    misalignment: usize,
    element_bytes: usize,
}

/// Estimates that guide the planner. None decides a result.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    /// The work of computing one element from inputs and reductions, with shared operands counted at each use.
    pub cost: u64,
    /// Whether a reduction feeds this node.
    pub follows_reduction: bool,
    /// The number of elements in the largest stored array that this node reads.
    pub source_size: Size,
    /// How far each axis moves in that array.
    pub source_strides: Shape,
    depth: usize,
}

/// The work of a load, in the units of [`ElementOp::cost`].
pub(crate) const LOAD_COST: u64 = 2;
/// The same for checking an index.
pub(crate) const INDEX_COST: u64 = 6;

/// A write to a parameter's own buffer.
pub(crate) struct Target {
    pub source: NodeId,
    pub region: Box<Input>,
    /// Where in the region each element goes, if not to its own index.
    pub scatter: Option<(NodeId, ScatterOp)>,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: IndexVec<NodeId, Node>,
    pub facts: IndexVec<NodeId, Facts>,
    /// The stage's results, and then those that complete its checks.
    pub outputs: Vec<NodeId>,
    /// How many of them are results.
    pub results: usize,
    pub target: Option<Target>,
    /// A routine that is the stage's write in its stead. It is the first output, and overwrites its first operand, an input.
    pub overwriter: Option<NodeId>,
    /// The nodes that must be in memory before the target is written.
    pub staged: Vec<NodeId>,
    /// Whether the launches are meant for a wavefront, and so find even large arrays in a CPU's cache.
    pub is_in_wavefront: bool,
    known: HashTable<NodeId>,
}

impl Input {
    /// Whether it starts where the widest accesses are allowed.
    pub fn is_aligned(&self) -> bool {
        (self.layout.offset * self.element_bytes + self.misalignment).is_multiple_of(ACCESS_BYTES)
    }

    /// Its first element's place in the buffer, in bytes.
    pub fn start(&self) -> Size {
        self.layout.offset * self.element_bytes
    }

    /// Whether two inputs in one buffer provably have no element in common.
    pub fn is_disjoint(&self, other: &Self) -> bool {
        match (&self.origin, &other.origin) {
            (Some((_, ours)), Some((_, theirs))) if ours.is_disjoint(theirs) => true,
            _ => self.layout.is_disjoint(&other.layout),
        }
    }

    fn view(&self, view: &View) -> Box<Self> {
        let origin = self.origin.as_ref().map(|(shape, own)| (shape.clone(), own.then(view)));
        Box::new(Self { layout: self.layout.view(view), origin, ..*self })
    }

    /// The same elements with another shape, if they have no gaps.
    fn reshaped(&self, shape: &[Size]) -> Option<Box<Self>> {
        let layout = || Strided { offset: self.layout.offset, ..Strided::contiguous(shape) };
        self.layout.is_contiguous().then(|| Box::new(Self { layout: layout(), origin: None, ..*self }))
    }
}

impl Node {
    pub fn size(&self) -> Size {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> Size {
        self.size() * self.dtype.size()
    }

    /// Whether the node only moves indices.
    pub fn is_view(&self) -> bool {
        matches!(self.kind, Kind::View(_) | Kind::Reshape | Kind::Roll { .. } | Kind::Redirect(_))
    }
}

impl Graph {
    fn roots(&self) -> impl DoubleEndedIterator<Item = NodeId> {
        let written = |target: &Target| [Some(target.source), target.scatter.map(|(positions, _)| positions)];
        self.outputs.iter().copied().chain(self.target.iter().flat_map(written).flatten())
    }

    /// The cost of a node's element-wise operation.
    pub fn cost(&self, op: ElementOp, node: &Node) -> u64 {
        op.cost_in(self.nodes[node.operands[node.operands.len() - 1]].dtype)
    }

    /// The work of computing one of a node's elements, given that of each operand.
    pub fn cost_from(&self, node: &Node, of_operand: impl Fn(NodeId) -> u64) -> u64 {
        let own = match &node.kind {
            // Whether a reduction is recomputed is decided at the reduction, so to its users it is a load.
            Kind::Input(_) | Kind::Routine(_) | Kind::Reduce(_) => return LOAD_COST,
            Kind::Element(op) => self.cost(*op, node),
            Kind::Index { .. } => INDEX_COST,
            Kind::Call(callee) => callee.work(),
            _ => 0,
        };
        node.operands.iter().fold(own, |sum, &operand| sum.saturating_add(of_operand(operand)))
    }

    /// A node with the same elements in the same order.
    fn without_reshapes(&self, mut id: NodeId) -> NodeId {
        while self.nodes[id].kind == Kind::Reshape {
            id = self.nodes[id].operands[0];
        }
        id
    }

    fn add(&mut self, node: Node) -> NodeId {
        let hasher = foldhash::fast::FixedState::default();
        let hash = hasher.hash_one(&node);
        if let Some(&id) = self.known.find(hash, |&id| self.nodes[id] == node) {
            return id;
        }
        self.facts.push(self.survey(&node));
        let id = self.nodes.push(node);
        self.known.insert_unique(hash, id, |&id| hasher.hash_one(&self.nodes[id]));
        id
    }

    /// A node with the same value, which is stored even if this one is an input.
    fn add_copy(&mut self, id: NodeId) -> NodeId {
        self.add(Node {
            kind: Kind::Element(ElementOp::Cast),
            operands: Dims::from_elem(id, 1),
            ..self.nodes[id].clone()
        })
    }

    fn survey(&self, node: &Node) -> Facts {
        let operands = || node.operands.iter().map(|&id| &self.facts[id]);
        let row_major = || Strided::row_major(&node.shape);
        let full_rank = operands().filter(|facts| facts.source_strides.len() == node.shape.len());
        let mut facts = Facts {
            cost: self.cost_from(node, |operand| self.facts[operand].cost),
            follows_reduction: operands().any(|facts| facts.follows_reduction),
            source_size: operands().map(|facts| facts.source_size).reduce(Size::at_least).unwrap_or_default(),
            source_strides: match &node.kind {
                Kind::Input(input) => input.layout.strides.clone(),
                Kind::View(view) => view.strides(&self.facts[node.operands[0]].source_strides),
                Kind::Element(_) | Kind::Call(_) | Kind::Roll { .. } => {
                    let largest = full_rank.reduce(|a, b| if a.source_size > b.source_size { a } else { b });
                    largest.map_or_else(row_major, |facts| Shape::from_slice(&facts.source_strides))
                }
                _ => row_major(),
            },
            depth: operands().map(|facts| facts.depth + 1).max().unwrap_or(0),
        };
        match &node.kind {
            Kind::Input(input) => {
                let moving = node.shape.iter().zip(&input.layout.strides).filter(|(_, stride)| **stride != 0);
                facts.source_size = moving.map(|(extent, _)| extent).product();
            }
            Kind::Routine(..) => facts = Facts { follows_reduction: false, source_size: node.size(), ..facts },
            Kind::Reduce(reduction) => {
                let source_size = if reduction.expands { facts.source_size / reduction.len } else { node.size() };
                facts = Facts { follows_reduction: true, source_size, ..facts };
            }
            _ => {}
        }
        facts
    }

    /// The nodes that are needed, users before their operands. Of a node's operands the shallowest follows it first,
    /// so that a long chain is walked link by link with its side branches, whichever side they are on.
    pub fn users_first(&self) -> Vec<NodeId> {
        let mut stack = Vec::with_capacity(2 * self.nodes.len());
        stack.extend(self.roots().rev().map(|id| (id, false)));
        let mut seen = index_vec![false; self.nodes.len()];
        let mut order = Vec::with_capacity(self.nodes.len());
        while let Some((id, expanded)) = stack.pop() {
            if expanded {
                order.push(id);
            } else if !std::mem::replace(&mut seen[id], true) {
                stack.push((id, true));
                let mut operands = Dims::from_slice(&self.nodes[id].operands);
                operands.reverse();
                operands.sort_by_key(|&operand| self.facts[operand].depth);
                stack.extend(operands.iter().map(|&operand| (operand, false)));
            }
        }
        order.reverse();
        order
    }
}
