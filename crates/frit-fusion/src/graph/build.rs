//! Builds the graph of a stage, which is a computation without control flow.

use frit_ir::Capabilities;
use hashbrown::HashTable;
use index_vec::{IndexVec, index_vec};

use super::reduction::{self, Reduction};
use super::routine::{self, Library, RoutineCall};
use super::{BufferId, Graph, Input, Kind, Node, NodeId, Target};
use crate::computation::{Computation, Dims, Op, Shape, Strided, Value, ValueId, View};
use crate::operation::{ReduceOp, Routine, ScatterOp};

/// How a stage's last value is computed, if it is a write to a parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writing {
    /// As a selection, like any other value.
    NewBuffer,
    InPlace,
    /// In place, from a temporary copy of what is written.
    Staged,
}

/// What a value has become.
enum Built {
    /// An input becomes a node only when an operation needs it, so that its load stands right before its use.
    Input(Box<Input>),
    Node(NodeId),
}

struct Builder<'a> {
    stage: &'a Computation,
    graph: Graph,
    built: IndexVec<ValueId, Built>,
}

impl Graph {
    pub fn new(stage: &Computation, writing: Writing, device: &Capabilities, library: Library) -> Self {
        let len = stage.values.len();
        let known = HashTable::with_capacity(len);
        let graph =
            Self { nodes: IndexVec::with_capacity(len), facts: IndexVec::with_capacity(len), known, ..Self::default() };
        let mut builder = Builder { stage, graph, built: IndexVec::with_capacity(len) };
        let mut buffers = (0..).map(BufferId::new);
        let written = stage.results.last().copied().filter(|_| writing != Writing::NewBuffer);
        for (id, value) in stage.values.iter_enumerated() {
            let built = match (&value.op, value.operands.first().and_then(|&operand| builder.input(operand))) {
                (Op::Scatter(ScatterOp::AddInPlace), _) => {
                    builder.add_sum_in_place(value, device, library);
                    break;
                }
                _ if Some(id) == written => {
                    builder.add_target(value, writing);
                    break;
                }
                (Op::Parameter(parameter), _) => Built::Input(Box::new(Input {
                    buffer: buffers.next().expect("it never ends"),
                    layout: Strided::contiguous(&value.shape),
                    origin: Some((value.shape.clone(), View::whole(&value.shape))),
                    misalignment: parameter.misalignment.into(),
                    element_bytes: value.dtype.size(),
                })),
                (Op::View(view), Some(input)) => Built::Input(input.view(view)),
                (Op::Reshape, Some(input)) if input.layout.is_contiguous() => {
                    Built::Input(input.reshaped(&value.shape).expect("it has no gaps"))
                }
                _ => Built::Node(builder.add(value, device, library)),
            };
            builder.built.push(built);
        }
        for &result in stage.results.iter().filter(|&&result| Some(result) != written) {
            let node = builder.node(result);
            builder.graph.outputs.push(builder.graph.without_reshapes(node));
        }
        builder.graph.results = builder.graph.outputs.len();
        builder.graph.complete_checks(device);
        builder.graph
    }

    /// A check is made wherever its node is computed. Where that may be only in part, a reduction of all of it becomes
    /// one more output.
    fn complete_checks(&mut self, device: &Capabilities) {
        let is_check = |node: &Node| matches!(node.kind, Kind::Index { check: Some(_), .. });
        if !self.nodes.iter().any(is_check) {
            return;
        }
        let mut is_whole = index_vec![false; self.nodes.len()];
        self.roots().for_each(|root| is_whole[root] = true);
        for id in self.nodes.indices().rev() {
            let node = self.nodes[id].clone();
            if is_check(&node) && !std::mem::replace(&mut is_whole[id], true) {
                let kind = Kind::Reduce(Reduction::new(ReduceOp::Max, &node.shape, u32::MAX));
                let greatest = Node { kind, dtype: node.dtype, shape: Shape::new(), operands: Dims::from_elem(id, 1) };
                let output = if node.size() == 1 { id } else { reduction::add(self, greatest, device) };
                self.outputs.push(output);
            }
            for (nth, &operand) in node.operands.iter().enumerate() {
                let source = &self.nodes[operand];
                is_whole[operand] |= is_whole[id]
                    && match &node.kind {
                        Kind::View(view) => view.shows_all(&source.shape),
                        Kind::Gather(..) | Kind::Overlay(_) | Kind::Redirect(_) => nth > 0,
                        Kind::Element(_) => node.dtype.parts() >= source.dtype.parts(),
                        _ => true,
                    };
            }
        }
    }

    /// Whether each node is computed from a buffer.
    fn readers_of(&self, buffer: BufferId) -> IndexVec<NodeId, bool> {
        let mut reads = IndexVec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let is_part = matches!(&node.kind, Kind::Input(input) if input.buffer == buffer);
            reads.push(is_part || node.operands.iter().any(|&operand| reads[operand]));
        }
        reads
    }

    /// A copy of a node that is in memory before the target is written.
    fn stage(&mut self, id: NodeId) -> NodeId {
        let copy = self.add_copy(id);
        self.staged.push(copy);
        copy
    }

    /// The view of `base` that a node is, if it is one.
    fn as_view_of(&self, base: NodeId, id: NodeId) -> Option<View> {
        let Node { kind: Kind::View(view), operands, .. } = &self.nodes[id] else { return None };
        if operands[0] == base { Some(View::clone(view)) } else { Some(self.as_view_of(base, operands[0])?.then(view)) }
    }
}

impl Builder<'_> {
    fn input(&self, id: ValueId) -> Option<&Input> {
        if let Built::Input(input) = &self.built[id] { Some(input) } else { None }
    }

    fn node(&mut self, id: ValueId) -> NodeId {
        match &self.built[id] {
            &Built::Node(node) => node,
            Built::Input(input) => {
                let Value { dtype, ref shape, .. } = self.stage.values[id];
                self.graph.add(Node {
                    kind: Kind::Input(input.clone()),
                    dtype,
                    shape: shape.clone(),
                    operands: Dims::new(),
                })
            }
        }
    }

    fn add(&mut self, value: &Value, device: &Capabilities, library: Library) -> NodeId {
        let mut operands: Dims<NodeId> = value.operands.iter().map(|&operand| self.node(operand)).collect();
        let graph = &mut self.graph;
        let kind = match value.op {
            Op::Scalar(scalar) => Kind::Scalar(scalar),
            Op::Iota => Kind::Iota,
            Op::Element(op) => Kind::Element(op),
            Op::Call(callee) => Kind::Call(callee),
            Op::View(ref view) => Kind::View(view.clone()),
            Op::Reshape => Kind::Reshape,
            Op::Roll { axis, shift } => Kind::Roll { axis, shift },
            Op::Update(ref region) | Op::Overlay(ref region) => {
                let is_bounded = |axis: &usize| region.reach(*axis) != (0.into()..value.shape[*axis]);
                let has_one_bound = || (0..value.shape.len()).filter(is_bounded).count() == 1;
                match graph.as_view_of(operands[0], operands[1]).filter(|_| has_one_bound()) {
                    Some(view) => {
                        operands.pop();
                        Kind::Redirect(Box::new([View::clone(region), view]))
                    }
                    None => Kind::Overlay(region.clone()),
                }
            }
            Op::Reduce(op, axes) => Kind::Reduce(Reduction::new(op, &graph.nodes[operands[0]].shape, axes)),
            Op::Index { extent, check } => Kind::Index { extent, check },
            Op::Gather(ref view, ref axes) => Kind::Gather(view.clone(), axes.clone()),
            Op::Routine(routine) => {
                Kind::Routine(RoutineCall { routine, operands: Vec::new(), most_epilogue_cost: None })
            }
            Op::Parameter(_) | Op::Scatter(_) | Op::Control(_) | Op::Result(_) => {
                unreachable!("none is inside a stage")
            }
        };
        let node = Node { kind, dtype: value.dtype, shape: Shape::from_slice(&value.shape), operands };
        match node.kind {
            Kind::Reduce(_) => reduction::add(graph, node, device),
            Kind::Routine(..) => routine::add(graph, node, device, library),
            _ => graph.add(node),
        }
    }

    fn add_sum_in_place(&mut self, write: &Value, device: &Capabilities, library: Library) {
        let buffer = self.input(write.operands[0]).expect("the base of a write in place is a parameter").buffer;
        let [base, places, values] = [0, 2, 1].map(|nth| self.node(write.operands[nth]));
        // The routine may write some elements before it has read all places and values.
        let reads_base = self.graph.readers_of(buffer);
        let [places, values] = [places, values].map(|id| if reads_base[id] { self.graph.stage(id) } else { id });
        let call = RoutineCall { routine: Routine::ScatterSum, operands: Vec::new(), most_epilogue_cost: None };
        let operands = Dims::from_slice(&[base, places, values]);
        let node = Node { kind: Kind::Routine(call), dtype: write.dtype, shape: write.shape.clone(), operands };
        let sum = routine::add(&mut self.graph, node, device, library);
        self.graph.outputs.push(sum);
        self.graph.overwriter = Some(sum);
    }

    fn add_target(&mut self, write: &Value, writing: Writing) {
        let base = self.input(write.operands[0]).expect("the base of a write in place is a parameter");
        let region = match &write.op {
            Op::Update(region) => base.view(region),
            _ => base.reshaped(&[write.size()]).expect("a parameter has no gaps"),
        };
        let mut operand = |id: ValueId| {
            let node = self.node(id);
            if writing == Writing::Staged { self.graph.stage(node) } else { node }
        };
        let scatter = if let Op::Scatter(op) = write.op { Some((operand(write.operands[2]), op)) } else { None };
        self.graph.target = Some(Target { source: operand(write.operands[1]), region, scatter });
    }
}
