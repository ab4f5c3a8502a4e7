//! Decides how a routine reads each operand: from memory in a layout that suits it, or by computing it as it goes.

use frit_ir::{Capabilities, DType};

use super::{Graph, Kind, Node, NodeId};
use crate::computation::{MOST_SHORT_STRIDE, Strided};
use crate::operation::{ElementOp, Routine};
use crate::size::Size;

/// The instructions on one element that a fused operand or an epilogue may take. A routine has up to 64 copies of those,
/// and longer code would take more time to compile than a kernel of its own.
pub(crate) const MOST_FUSED_COST: u64 = 32;
/// A CPU's product has just one copy of its epilogue, which may then have a few math functions.
const MOST_SINGLE_EPILOGUE_COST: u64 = 256;
/// A product computes a fused factor again for each tile of the result.
const MOST_FACTOR_COST: u64 = 8;
/// From this extent on every axis, a CPU's library gains more by its larger tiles than fusion would save.
const LEAST_LIBRARY_SIDE: usize = 384;
/// A library's thread takes a whole row up to this length, whose keys then stay in its cache.
pub(crate) const LONGEST_WHOLE_ROW: usize = 1 << 17;
/// For each byte of an element, the longest row of narrow ones that a library sorts.
const LONGEST_NARROW_ROW: usize = 1024;

/// The name of the device's library for matrix products of a type, if it has one.
pub type Library<'a> = &'a dyn Fn(DType) -> Option<&'static str>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RoutineCall {
    pub routine: Routine,
    pub operands: Vec<Reading>,
    /// The instructions on one element that its epilogue may take, if it can have one.
    pub most_epilogue_cost: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reading {
    /// That of the operand in memory. If it is fused, this only tells the order in which to read it.
    pub layout: Strided,
    pub is_fused: bool,
}

/// The strides from one matrix, row and column to the next, if they are as a product needs them: one of the last two is
/// 1, and the other spans at least a whole row or column.
pub(crate) fn matrix_strides(layout: &Strided) -> Option<[Size; 3]> {
    let (batch, &[rows, columns]) = layout.shape.split_last_chunk()?;
    let (_, &[row, column]) = layout.strides.split_last_chunk()?;
    let moving: Vec<_> = batch.iter().zip(&layout.strides).filter(|(extent, _)| **extent > 1).collect();
    let merges = moving.windows(2).all(|pair| *pair[0].1 == *pair[1].0 * *pair[1].1);
    let matrix = moving.last().map_or(Size::ZERO, |(_, stride)| **stride);
    if !merges || layout.strides.iter().any(|&stride| stride < 0) {
        None
    } else if (column == 1 || columns == 1) && (row >= columns || rows == 1) {
        Some([matrix, row.at_least(columns), Size::ONE])
    } else if (row == 1 || rows == 1) && (column >= rows || columns == 1) {
        Some([matrix, Size::ONE, column.at_least(rows)])
    } else {
        None
    }
}

/// The node behind some views, and the layout in which they show it, counted from its first element. A small part of a
/// pending array is left as it is.
fn behind_views(graph: &Graph, id: NodeId) -> (NodeId, Strided) {
    let mut base = id;
    let mut views = Vec::new();
    while let Kind::View(view) = &graph.nodes[base].kind
        && view.shows_all(&graph.nodes[graph.nodes[base].operands[0]].shape)
    {
        views.push(view);
        base = graph.nodes[base].operands[0];
    }
    let layout = match &graph.nodes[base].kind {
        Kind::Input(input) => Strided { offset: Size::ZERO, ..input.layout.clone() },
        _ => Strided::contiguous(&graph.nodes[base].shape),
    };
    (base, views.iter().rev().fold(layout, |layout, view| layout.view(view)))
}

/// Whether reading a node in the order of a layout goes along the memory of its largest source. A transposed one is better
/// copied in tiles.
fn follows_source(graph: &Graph, id: NodeId, layout: &Strided) -> bool {
    let mut axes = layout.shape.iter().zip(&layout.strides).zip(&graph.facts[id].source_strides);
    axes.all(|((&extent, &stride), source)| extent == 1 || stride != 1 || source.abs() <= MOST_SHORT_STRIDE)
}

/// The node that a routine reads for an operand, and how. It may compute one that costs up to `most_cost`.
fn readable(graph: &mut Graph, routine: Routine, id: NodeId, most_cost: Option<u64>) -> (NodeId, Reading) {
    let (base, mut layout) = behind_views(graph, id);
    let stored = graph.without_reshapes(base);
    let kind = &graph.nodes[stored].kind;
    let is_direct = (stored == base || !matches!(kind, Kind::Input(_)))
        && (layout.is_contiguous() || routine == Routine::Product && matrix_strides(&layout).is_some());
    if !is_direct {
        layout = Strided::contiguous(&layout.shape);
    }
    let is_in_memory = is_direct && matches!(kind, Kind::Input(_) | Kind::Routine(_) | Kind::Reduce(_));
    let is_cheap = most_cost.is_some_and(|most| graph.facts[id].cost <= most);
    let is_fused = !is_in_memory && is_cheap && follows_source(graph, id, &layout);
    let node = match (is_fused, is_direct) {
        (true, _) => id,
        (false, true) => stored,
        (false, false) => graph.add_copy(id),
    };
    (node, Reading { layout, is_fused })
}

/// Whether a device's library sorts rows of such elements. A radix sort takes long rows of narrow ones in a pass or two.
pub(crate) fn is_librarys_sort(device: &Capabilities, dtype: DType, len: Size, only_selects: bool) -> bool {
    let longest_narrow_row = if only_selects { LONGEST_WHOLE_ROW } else { LONGEST_NARROW_ROW * dtype.size() };
    device.has_sort_library && (dtype.size() >= 4 || len <= longest_narrow_row)
}

fn is_librarys_product(graph: &Graph, node: &Node, device: &Capabilities, library: Library) -> bool {
    let matrices = node.operands.iter().map(|&factor| graph.nodes[factor].shape.iter().rev().take(2));
    let is_large = || matrices.flatten().copied().reduce(Size::at_most).is_some_and(|side| side >= LEAST_LIBRARY_SIDE);
    library(node.dtype).is_some() && (!device.has_quick_products || is_large())
}

pub(super) fn add(graph: &mut Graph, node: Node, device: &Capabilities, library: Library) -> NodeId {
    let Kind::Routine(call) = &node.kind else { unreachable!("the node is a routine's") };
    let routine = call.routine;
    let most_cost = match routine {
        Routine::Sort { .. }
            if is_librarys_sort(
                device,
                graph.nodes[node.operands[0]].dtype,
                node.shape[node.shape.len() - 1],
                node.operands.len() > 1,
            ) =>
        {
            None
        }
        Routine::Scan { .. } | Routine::Segments { .. } | Routine::Sort { .. } => Some(MOST_FUSED_COST),
        Routine::Product => (!is_librarys_product(graph, &node, device, library)).then_some(MOST_FACTOR_COST),
        Routine::Fourier { .. } => (node.operands.len() > 1).then_some(MOST_FUSED_COST),
        Routine::RowSums => Some(MOST_FUSED_COST),
        Routine::Factorise { by_library, .. } => (!by_library).then_some(MOST_FACTOR_COST),
        Routine::ScatterSum => Some(MOST_FACTOR_COST),
        Routine::Positions => None,
    };
    let read = |(nth, &(mut id)): (usize, &NodeId)| {
        // A scan widens its elements as it reads them.
        if let (Routine::Scan { .. }, Kind::Element(ElementOp::Cast)) = (routine, &graph.nodes[id].kind)
            && let source = graph.nodes[id].operands[0]
            && graph.nodes[source].dtype.size() < node.dtype.size()
            && !node.dtype.is_complex()
        {
            id = source;
        }
        let most_cost = match (routine, nth) {
            // Most places are read once, and the values twice.
            (Routine::ScatterSum, 1) => Some(MOST_FUSED_COST),
            (_, 0) | (Routine::Product | Routine::Factorise { .. } | Routine::ScatterSum, _) => most_cost,
            _ => None,
        };
        readable(graph, routine, id, most_cost)
    };
    let (operands, readings) = node.operands.iter().enumerate().map(read).unzip();
    let has_one_copy = routine == Routine::Product && device.is_simd();
    let most_cost = most_cost.filter(|_| !matches!(routine, Routine::Factorise { .. } | Routine::ScatterSum));
    let most_epilogue_cost = most_cost.map(|_| if has_one_copy { MOST_SINGLE_EPILOGUE_COST } else { MOST_FUSED_COST });
    let call = RoutineCall { routine, operands: readings, most_epilogue_cost };
    graph.add(Node { kind: Kind::Routine(call), operands, ..node })
}
