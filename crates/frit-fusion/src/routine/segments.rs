//! Folds segments of an axis by any operation. A work-item takes a segment from left to right.
//!
//! If the order doesn't matter, a long segment of a row is left to its whole sub-group instead, which then reads it side by side.

use frit_ir::{DType, MemoryId, Type, Value, Values, number};

use super::fold::{Fold, STEP_WORK, any_lane, of_lane, select};
use super::port::{Port, Run};
use super::{Array, Launches, Task, Writer};
use crate::lower::Site;
use crate::operation::ElementOp;
use crate::size::Size;

/// A longer segment is shared. No sub-group has more lanes.
const MOST_UNSHARED: usize = 64;

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Segments {
    dtype: DType,
    /// It may have a wider type than the elements.
    fold: Fold,
    shares_long_ones: bool,
    /// Whether each work-group has one segment, which all its lanes fold alike.
    is_alone: bool,
}

impl Launches<'_> {
    /// The operands are the first values, the elements, and where each segment starts and ends along the middle of three axes.
    pub(super) fn segments(
        &mut self,
        op: ElementOp,
        operands: &[Array],
        result: &Array,
        [outer, len, inner]: [Size; 3],
    ) {
        let dtype = result.dtype;
        // One sum of very many `f32` would lose most of their digits.
        let wide = match dtype {
            _ if op != ElementOp::Add || !self.device.has_f64 => dtype,
            DType::F32 => DType::F64,
            DType::ComplexF32 => DType::ComplexF64,
            _ => dtype,
        };
        let count = operands[2].len;
        // In another order a product of floats may overflow in one lane and vanish in the next.
        let is_fragile = op == ElementOp::Mul && !dtype.is_integer();
        let shares_long_ones = op.folds_in_any_order() && !is_fragile && dtype != DType::Bool && inner == 1;
        let lanes = self.geometry.lanes as usize;
        let is_alone = !shares_long_ones && self.are_few_lines(result.len);
        let per_sub_group = if is_alone || (shares_long_ones && len > count * MOST_UNSHARED) { 1 } else { lanes };
        let group = if self.device.is_simd() { lanes } else { self.geometry.group as usize };
        let grid = (result.len.div_ceil(per_sub_group * group / lanes), group);
        let task = Task::Segments(Segments { dtype, fold: Fold { op, dtype: wide }, shares_long_ones, is_alone });
        let scalars = [result.len, per_sub_group.into(), count, len, inner];
        self.launch(task, grid, &operands.iter().collect::<Vec<_>>(), &[result], &scalars);
        self.add_work((outer * len * inner).saturating_mul(op.cost_in(dtype) as usize + STEP_WORK));
    }
}

impl Segments {
    fn converted(w: &Writer, x: &[Value], from: DType, to: DType) -> Values {
        x.iter().map(|&part| number::cast(&w.b, from.real(), to.real(), part)).collect()
    }

    fn load(&self, w: &Writer, port: Port, site: Site) -> Values {
        Self::converted(w, &port.load(w, &[site], Run::SINGLE)[0], self.dtype, self.fold.dtype)
    }

    pub fn write(&self, w: &Writer) {
        let b = &w.b;
        let [size, per_sub_group, count, len, inner] = w.arguments();
        let firsts = w.operand(0, self.dtype);
        let elements = Port::Memory(b.buffer(self.dtype.real(), false), self.dtype);
        let bounds: [MemoryId; 2] = std::array::from_fn(|_| b.buffer(DType::I64, false));
        let result = w.result(self.dtype);

        let (nth, lane) = if self.is_alone { (w.int(0), w.int(0)) } else { w.sub_group_and_lane() };
        let first = b.mul(w.at(w.group_id(), w.int(w.geometry.group / w.geometry.lanes), nth), per_sub_group);
        let index = b.add(first, lane);
        let exists = b.lt(lane, b.min(per_sub_group, b.sub(size, first)));
        let (line, column) = if self.shares_long_ones { (index, w.int(0)) } else { w.divide(index, inner) };
        let (outer, segment) = w.divide(line, count);
        let [start, end] = bounds.map(|bounds| {
            let bound = b.max(b.load(bounds, segment, Some(exists)), b.int(Type::I64, 0));
            b.select(exists, w.index(b.min(bound, b.convert(Type::I64, len))), w.int(0))
        });
        let steps = b.sub(end, start);
        let place = w.at(w.at(outer, len, start), inner, column);
        let site = Site { coordinates: [outer, segment, column], index, mask: Some(exists) };

        let is_shared = if self.shares_long_ones { b.lt(w.int(MOST_UNSHARED as u32), steps) } else { b.bool(false) };
        let own_steps = b.select(is_shared, w.int(0), steps);
        let mut total = b.for_loop([w.int(0), own_steps, w.int(1)], &self.load(w, firsts, site), |step, total| {
            self.fold.combine(w, total, &self.load(w, elements, w.site(w.at(step, inner, place), b.bool(true))))
        });
        if self.shares_long_ones {
            let any_is_shared = any_lane(w, is_shared);
            let share_each = || {
                b.for_loop([w.int(0), per_sub_group, w.int(1)], &total, |owner, total| {
                    let [place, steps] = [place, steps].map(|own| b.broadcast_first(of_lane(w, &[own], owner)[0]));
                    let with_segment = || {
                        let folded = self.fold.combine(w, total, &self.together(w, elements, place, steps));
                        select(w, b.eq(lane, owner), &folded, total)
                    };
                    b.if_else(b.lt(w.int(MOST_UNSHARED as u32), steps), with_segment, || Values::from_slice(total))
                })
            };
            total = b.if_else(any_is_shared, share_each, || total.clone());
        }
        result.store(w, &[site], &[Self::converted(w, &total, self.fold.dtype, self.dtype)], false);
    }

    /// The fold of more neighbours than there are lanes, in each lane.
    fn together(&self, w: &Writer, elements: Port, place: Value, steps: Value) -> Values {
        let b = &w.b;
        let lanes = w.geometry.lanes;
        let lane = w.sub_group_and_lane().1;
        let load = |done: Value, mask| self.load(w, elements, w.site(b.add(b.add(place, done), lane), mask));
        let totals = b.for_loop([w.int(lanes), steps, w.int(lanes)], &load(w.int(0), b.bool(true)), |done, totals| {
            let exists = b.lt(lane, b.sub(steps, done));
            select(w, exists, &self.fold.combine(w, totals, &load(done, exists)), totals)
        });
        self.fold.scan_and_total(w, totals)[1].clone()
    }
}
