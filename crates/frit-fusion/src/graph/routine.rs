//! Gives a routine operands that it can read: inputs, or nodes that will be stored, in layouts that suit it.

use super::{Graph, Kind, Node, NodeId};
use crate::computation::Strided;
use crate::operation::{ElementOp, Routine};
use crate::size::Size;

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

pub(super) fn add(graph: &mut Graph, node: Node) -> NodeId {
    let Kind::Routine(routine, _) = node.kind else { unreachable!("the node is a routine's") };
    let mut readable = |mut id: NodeId| {
        // A scan widens its elements as it reads them.
        if let (Routine::Scan { .. }, Kind::Element(ElementOp::Cast)) = (routine, &graph.nodes[id].kind)
            && let source = graph.nodes[id].operands[0]
            && graph.nodes[source].dtype.size() < node.dtype.size()
            && !node.dtype.is_complex()
        {
            id = source;
        }
        let (base, layout) = behind_views(graph, id);
        let stored = graph.without_reshapes(base);
        let is_direct = stored == base || !matches!(graph.nodes[stored].kind, Kind::Input(_));
        if is_direct && (layout.is_contiguous() || routine == Routine::Product && matrix_strides(&layout).is_some()) {
            return (stored, layout);
        }
        (graph.add_copy(id), Strided::contiguous(&layout.shape))
    };
    let (operands, layouts) = node.operands.iter().map(|&operand| readable(operand)).unzip();
    graph.add(Node { kind: Kind::Routine(routine, layouts), operands, ..node })
}
