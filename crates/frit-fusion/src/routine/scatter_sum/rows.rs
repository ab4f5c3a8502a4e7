//! Finds out whether values go to whole *rows* of the target, as in `a[indices] += b` for a matrix.

use crate::computation::Strided;
use crate::graph::{Graph, Kind, NodeId};
use crate::operation::ElementOp;
use crate::size::Size;

/// The length of the rows that some places are known to make: each counts up from a multiple of it.
pub(in crate::routine) fn row_len(graph: &Graph, places: NodeId) -> Size {
    let node = &graph.nodes[places];
    let (view, chosen) = match &node.kind {
        Kind::Gather(view, chosen) => (view, chosen),
        Kind::Reshape | Kind::Element(ElementOp::Cast) if graph.nodes[node.operands[0]].dtype == node.dtype => {
            return row_len(graph, node.operands[0]);
        }
        _ => return Size::ONE,
    };
    let Some(source) = counted(graph, node.operands[0]) else { return Size::ONE };
    let picked = source.view(view);
    let is_plain = |axis: usize| node.operands[1..].iter().all(|&index| graph.nodes[index].shape[axis] == 1);
    let mut len = Size::ONE;
    let mut outer = picked.shape.len();
    while outer > 0 && is_plain(outer - 1) && (picked.shape[outer - 1] == 1 || picked.strides[outer - 1] == len) {
        outer -= 1;
        len *= picked.shape[outer];
    }
    let chosen_strides = chosen.iter().map(|&axis| &source.strides[axis]);
    let mut steps = picked.strides[..outer].iter().chain(chosen_strides).chain([&picked.offset]);
    if steps.all(|step| step.abs().is_multiple_of(len)) { len } else { Size::ONE }
}

/// If a node is a view of 0, 1, 2 and so on, the layout whose addresses are its elements.
fn counted(graph: &Graph, id: NodeId) -> Option<Strided> {
    let node = &graph.nodes[id];
    match &node.kind {
        Kind::Iota => Some(Strided::contiguous(&node.shape)),
        Kind::View(view) => Some(counted(graph, node.operands[0])?.view(view)),
        Kind::Reshape => {
            let offset = counted(graph, node.operands[0]).filter(Strided::is_contiguous)?.offset;
            Some(Strided { offset, ..Strided::contiguous(&node.shape) })
        }
        _ => None,
    }
}
