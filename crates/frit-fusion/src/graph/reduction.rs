//! Decides how a reduction runs: on one work-item or on a team of them, and in one stage or two.
//!
//! The choice depends on shapes, layouts and the device's capabilities, never on the number of threads.

use frit_ir::{Capabilities, DType};

use super::{Graph, Kind, Node, NodeId};
use crate::computation::{Dims, Shape};
use crate::operation::{ElementOp, MOST_ORDERED, ReduceOp};
use crate::size::Size;

/// The most columns that a CPU reduces side by side. Their accumulators stay in the first cache.
pub(crate) const MOST_BAND_COLUMNS: usize = 4096;
/// With fewer outputs than this, lanes that ran across the outputs would mostly be idle.
const FEW_COLUMNS: usize = 16;
/// With fewer rows than this, a CPU's cores could not share the work evenly.
pub(crate) const FEW_ROWS: usize = 64;
/// The elements in one CPU chunk: enough to hide its start, and few enough that a megabyte already has several.
const CPU_CHUNK: usize = 1 << 16;
/// Up to so many rows of a few columns take less time to gather than a second stage would.
const MOST_GATHERED_ROWS: usize = 256;
/// Beside a row of at most this length a math function counts, and so many rows repay a launch for it.
const LONGEST_BRIEF_ROW: usize = 256;
const LEAST_BRIEF_ROWS: usize = 2048;
/// The fewest rows in a chunk of a column reduction, whose partial results are then a small part of its traffic.
const CHUNK_ROWS: usize = 32;
/// The work-items that a GPU's compute unit holds at once.
pub(crate) const RESIDENT_ITEMS: usize = 2048;
/// A GPU chunk is a multiple of this, which is what a work-group reads in a few steps.
const GPU_CHUNK: usize = 4096;

/// Who computes one output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Style {
    /// One work-item, so that lanes run across the reduced axes.
    Serial,
    /// Several, whose lanes run along the reduced axes and are combined at the end.
    Team,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reduction {
    pub op: ReduceOp,
    /// The operand's axes that are reduced, slowest first.
    pub axes: Dims,
    /// The elements that go into one result, over all chunks.
    pub len: Size,
    pub style: Style,
    /// Set in a first stage, which reduces this many elements at a time and counts the chunks on a new first axis.
    pub chunk: Option<Size>,
    /// Whether the result is large, and larger than anything that is read for it, as a table of distances is.
    pub expands: bool,
    /// Whether a CPU's team takes many rows, each so soon done that its work on the one result would leave the lanes idle.
    pub has_brief_rows: bool,
}

impl Reduction {
    pub fn new(op: ReduceOp, operand: &[Size], mask: u32) -> Self {
        let axes: Dims = (0..operand.len()).filter(|axis| mask >> axis & 1 != 0).collect();
        let len = axes.iter().map(|&axis| operand[axis]).product();
        Self { op, axes, len, style: Style::Serial, chunk: None, expands: false, has_brief_rows: false }
    }

    /// The length of the loop.
    pub fn steps(&self) -> Size {
        self.chunk.unwrap_or(self.len)
    }

    /// Whether it takes its elements in order.
    pub fn is_short(&self) -> bool {
        self.len <= MOST_ORDERED
    }

    /// Whether it may run as a loop of its own inside any kernel. For one that reads much, that would be slow.
    pub fn nests(&self) -> bool {
        self.is_short() || (self.expands && self.style == Style::Serial)
    }
}

/// Adds a reduction to the graph, as one node or as two stages.
pub(super) fn add(graph: &mut Graph, node: Node, device: &Capabilities) -> NodeId {
    let reduction = styled(graph, &node, device);
    let Some(chunk) = chunk_len(&reduction, &node, graph, device) else {
        return add_stage(graph, reduction, node);
    };
    let shape: Shape = std::iter::once(reduction.len.div_ceil(chunk)).chain(node.shape.iter().copied()).collect();
    let mut first_stage = |op: ReduceOp| {
        let dtype = if op.gives_position() { node.dtype } else { graph.nodes[node.operands[0]].dtype };
        let first = Reduction { op, chunk: Some(chunk), expands: false, ..reduction.clone() };
        add_stage(graph, first, Node { dtype, shape: shape.clone(), ..node.clone() })
    };
    // A position is chosen from the chunks' positions, by their values.
    let mut operands = Dims::from_elem(first_stage(reduction.op.of_values()), 1);
    operands.extend(reduction.op.gives_position().then(|| first_stage(reduction.op)));
    let second = Node { kind: Kind::Reduce(Reduction::new(reduction.op, &shape, 1)), operands, ..node };
    let mut last = styled(graph, &second, device);
    // The partial results come from a GPU's cache, in any order, and one work-item would wait for each few in turn.
    if !device.is_simd() && last.len > 2 * CHUNK_ROWS {
        last.style = Style::Team;
    }
    graph.add(Node { kind: Kind::Reduce(last), ..second })
}

/// Narrow integers are summed in 32 bits, where those are sure to hold the result.
fn add_stage(graph: &mut Graph, reduction: Reduction, node: Node) -> NodeId {
    let cast = &graph.nodes[node.operands[0]];
    let is_wide_sum = reduction.op == ReduceOp::Sum && node.dtype.is_integer() && node.dtype.size() == 8;
    let from =
        (is_wide_sum && cast.kind == Kind::Element(ElementOp::Cast)).then(|| graph.nodes[cast.operands[0]].dtype);
    let fits =
        |from: &DType| !from.is_float() && from.size() < 4 && reduction.steps() <= 1i64 << (32 - 8 * from.size());
    let Some(from) = from.filter(fits) else { return graph.add(Node { kind: Kind::Reduce(reduction), ..node }) };
    let dtype = if from.is_signed() { DType::I32 } else { DType::U32 };
    let operands = Dims::from_elem(graph.add(Node { dtype, ..cast.clone() }), 1);
    let sum = graph.add(Node { kind: Kind::Reduce(reduction), dtype, operands, shape: node.shape.clone() });
    graph.add(Node { kind: Kind::Element(ElementOp::Cast), operands: Dims::from_elem(sum, 1), ..node })
}

/// The work-items that keep a device busy.
fn enough_items(device: &Capabilities) -> Size {
    Size::from(if device.is_simd() { FEW_ROWS * FEW_COLUMNS } else { device.compute_units as usize * RESIDENT_ITEMS })
}

fn styled(graph: &Graph, node: &Node, device: &Capabilities) -> Reduction {
    let Kind::Reduce(mut reduction) = node.kind.clone() else { unreachable!("only reductions are styled") };
    let facts = &graph.facts[node.operands[0]];
    let outputs = node.size();
    reduction.expands = facts.source_size < outputs && outputs >= enough_items(device);
    if reduction.is_short() {
        return reduction;
    }
    let stride = |axis: &usize| facts.source_strides[*axis].abs();
    let fastest = (0..facts.source_strides.len()).filter(|axis| stride(axis) != 0).min_by_key(stride);
    // Where each element is read many times it comes from a cache, and its order in memory hardly matters.
    let cached = facts.source_size < outputs * reduction.len / 8;
    let along = match cached {
        true => outputs < enough_items(device),
        false => outputs < FEW_COLUMNS || fastest.is_none_or(|axis| reduction.axes.contains(&axis)),
    };
    reduction.style = if along { Style::Team } else { Style::Serial };
    reduction.has_brief_rows =
        device.is_simd() && along && outputs >= LEAST_BRIEF_ROWS && reduction.len <= LONGEST_BRIEF_ROW;
    // What may run in several places keeps the one order that fits them all.
    if !reduction.op.gives_position() && !reduction.expands {
        reduction.axes.sort_by_key(|axis| std::cmp::Reverse(stride(axis)));
    }
    reduction
}

/// The results whose elements lie side by side in memory.
fn neighbours(reduction: &Reduction, operand: NodeId, graph: &Graph) -> Size {
    let strides = &graph.facts[operand].source_strides;
    let shape = &graph.nodes[operand].shape;
    let stride = |axis: &usize| strides[*axis].abs();
    let step = reduction.axes.iter().map(stride).reduce(Size::at_most).unwrap_or_default();
    (0..shape.len()).filter(|axis| stride(axis) < step).map(|axis| shape[axis]).product()
}

/// Whether the results are the few columns of a stored row-major table.
fn has_few_columns(reduction: &Reduction, node: &Node, graph: &Graph) -> bool {
    let operand = node.operands[0];
    let axes = graph.facts[operand].source_strides.iter().zip(&graph.nodes[operand].shape).enumerate();
    let mut kept = axes.filter(|(axis, _)| !reduction.axes.contains(axis));
    let is_table = node.size() < FEW_COLUMNS && graph.facts[operand].source_size >= reduction.len;
    is_table && kept.any(|(_, (stride, &extent))| extent > 1 && stride.abs() == 1)
}

/// The length of the first stage's chunks, if there should be two stages.
fn chunk_len(reduction: &Reduction, node: &Node, graph: &Graph, device: &Capabilities) -> Option<Size> {
    let len = reduction.len;
    let outputs = node.size();
    let source_size = graph.facts[node.operands[0]].source_size;
    let chunk = match (device.is_simd(), reduction.style) {
        // Only a first stage reads all the columns together.
        (true, Style::Team) if len > MOST_GATHERED_ROWS && has_few_columns(reduction, node, graph) => {
            let most = len.div_ceil(CPU_CHUNK * CPU_CHUNK) * (CPU_CHUNK / 8);
            return Some(len.div_ceil(2).next_multiple_of(MOST_GATHERED_ROWS).at_most(most));
        }
        // However long the reduction, the partial results stay small.
        (true, Style::Team) if outputs < FEW_ROWS => len.div_ceil(CPU_CHUNK * CPU_CHUNK) * CPU_CHUNK,
        (true, Style::Serial) if source_size >= outputs * len / 8 => {
            // Longer chunks leave fewer partial results, as long as they and the strips are enough to share.
            let strips = outputs / neighbours(reduction, node.operands[0], graph).between(1, MOST_BAND_COLUMNS);
            let rows =
                (len / FEW_ROWS).between(CHUNK_ROWS, 4 * CHUNK_ROWS).at_least(len.saturating_mul(strips) / FEW_ROWS);
            rows.at_most(len).next_multiple_of(CHUNK_ROWS).at_least(Size::from(CPU_CHUNK) / outputs)
        }
        (true, _) => return None,
        // Four waves of work-groups of 256, so that the last wave's stragglers hardly count.
        (false, Style::Team) => {
            let teams = outputs.div_ceil(neighbours(reduction, node.operands[0], graph).between(1, FEW_COLUMNS));
            len.div_ceil((enough_items(device) * 4 / 256).div_ceil(teams)).next_multiple_of(GPU_CHUNK)
        }
        (false, Style::Serial) => len.div_ceil(enough_items(device).div_ceil(outputs)).at_least(2 * CHUNK_ROWS),
    };
    // A GPU with fewer chunks than this is already a quarter full, and one stage lets the users of the result fuse.
    let fewest_chunks = if device.is_simd() { 2 } else { 4 };
    (len > chunk * fewest_chunks).then_some(chunk)
}
