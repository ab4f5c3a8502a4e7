//! Values that go to whole *rows* of the target, as in `a[indices] += b` for a matrix. Only the rows' numbers are sorted.

use frit_ir::DType;

use super::Pass;
use super::input::Input;
use super::ordered::Sequence;
use crate::computation::Strided;
use crate::graph::{Graph, Kind, NodeId};
use crate::operation::ElementOp;
use crate::routine::sort::Order;
use crate::routine::{Array, Launches, Task, Writer};
use crate::size::Size;

/// Costs are counted in `f32` that go through buckets, and were fitted on an H100. These are that of the sort's launches for each
/// compute unit, that of sorting a row, and the values that are summed in order for a cost of one.
const LAUNCHES_COST_PER_UNIT: usize = 40_000;
const ROW_COST: usize = 9;
const VALUES_PER_COST: usize = 4;
/// In buckets an element costs two thirds of a value, up to so many for each value; more are hashed.
const MOST_COSTLY_ELEMENTS: usize = 3;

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

impl Launches<'_> {
    /// Whether to sort rows of `len` values takes less time than buckets.
    pub(super) fn sorting_rows_pays(&self, values: &Array, result: &Array, len: Size) -> bool {
        let parts = values.dtype.parts();
        let count = values.len * parts;
        let elements = (result.len * parts).at_most(count * MOST_COSTLY_ELEMENTS);
        let in_buckets = count + elements * 2 / 3;
        let for_width = if values.dtype.real() == DType::F64 { in_buckets / 2 } else { Size::ZERO };
        let launches = self.device.compute_units as usize * LAUNCHES_COST_PER_UNIT;
        values.len / len * ROW_COST + count / VALUES_PER_COST + launches < in_buckets + for_width
    }

    /// Without the `old` elements, the target is written in place.
    pub(super) fn sum_rows(&mut self, old: Option<&Array>, [places, values]: [&Array; 2], result: &Array, len: Size) {
        let group = self.geometry.group as usize;
        let index = self.geometry.ty.dtype();
        let count = values.len / len;
        let [numbers, keys, sources] = [(); 3].map(|()| self.temporary(index, count));
        let task = Task::ScatterSum(Pass::RowNumbers(places.dtype));
        self.launch(task, (count.div_ceil(group), group), &[places], &[&numbers], &[count, len]);

        let order = Order { dtype: index, descending: false, gives_positions: true };
        let bits = result.len.div_ceil(len).at_least(2).log2_ceil();
        self.sort_by_low_bits(order, &numbers, &[keys.clone(), sources.clone()], count, bits);
        let sequence = Sequence { keys, sources: Some(sources), row_len: len };
        self.sum_in_order(old, sequence, values, result, None);
    }
}

/// Stores the number of the target's row to which each row of values goes.
pub(super) fn write_numbers(w: &Writer, dtype: DType) {
    let b = &w.b;
    let [count, len] = w.arguments();
    let places = Input::new(w, 0, dtype, 1);
    let numbers = b.buffer(w.geometry.ty.dtype(), true);
    let row = w.global_id();
    let exists = b.lt(row, count);
    let first = places.places(&[(b.mul(row, len), exists)])[0];
    b.store(numbers, row, Some(exists), b.div(first, len));
}
