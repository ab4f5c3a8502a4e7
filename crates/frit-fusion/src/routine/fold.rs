//! Folds of real or complex elements, along the lanes of a sub-group and over a work-group.

use frit_ir::{DType, MemoryId, Type, Value, Values, number};

use super::Writer;
use super::port::{Port, Run};
use crate::lower::Site;
use crate::operation::ElementOp;

/// Roughly the instructions that a work-item takes to reach its next element, when lanes go their own ways.
pub(super) const STEP_WORK: usize = 8;

/// An operation that folds elements of a type. An element is one value for each of its parts.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Fold {
    pub op: ElementOp,
    pub dtype: DType,
}

impl Fold {
    /// Whether it has an [`identity`](Self::identity) that changes no bit, and may take any order.
    pub fn is_parallel(self) -> bool {
        self.op.folds_in_any_order()
            && !matches!(self.op, ElementOp::Hypot | ElementOp::LogAddExp)
            && self.dtype.size() >= 4
    }

    pub fn identity(self, w: &Writer) -> Values {
        let b = &w.b;
        let ty = Type::of(self.dtype);
        let part = |nth| match self.op {
            ElementOp::Mul if nth == 0 => number::one(b, self.dtype),
            // Only this zero leaves the other as it is.
            ElementOp::Add if ty.is_float() => b.float(ty, -0.0),
            ElementOp::Minimum => number::extremes(b, self.dtype)[1],
            ElementOp::Maximum => number::extremes(b, self.dtype)[0],
            ElementOp::And => b.constant(ty, u64::MAX),
            _ => b.constant(ty, 0),
        };
        (0..self.dtype.parts()).map(part).collect()
    }

    pub fn combine(self, w: &Writer, x: &[Value], y: &[Value]) -> Values {
        self.op.lower_parts(&w.b, self.dtype, self.dtype, &[x, y])
    }

    /// `x` where the condition holds, and the identity elsewhere.
    pub fn only_if(self, w: &Writer, condition: Value, x: &[Value]) -> Values {
        select(w, condition, x, &self.identity(w))
    }

    /// The elements of some runs of `source`, and the identity where a run doesn't exist.
    pub fn read(self, w: &Writer, (port, source): (Port, DType), sites: &[Site], run: Run) -> Vec<Values> {
        let widened = |(nth, parts): (usize, Values)| {
            let parts: Values =
                parts.into_iter().map(|x| number::cast(&w.b, source.real(), self.dtype.real(), x)).collect();
            sites[nth / run.len].mask.map_or(parts.clone(), |mask| self.only_if(w, mask, &parts))
        };
        port.load(w, sites, run).into_iter().enumerate().map(widened).collect()
    }

    /// An element of a memory, and the identity where the mask is false.
    pub fn load(self, w: &Writer, memory: MemoryId, index: Value, mask: Value) -> Values {
        self.read(w, (Port::Memory(memory, self.dtype), self.dtype), &[w.site(index, mask)], Run::SINGLE).remove(0)
    }

    pub fn store(self, w: &Writer, memory: MemoryId, index: Value, mask: Value, x: &[Value]) {
        Port::Memory(memory, self.dtype).store(w, &[w.site(index, mask)], &[x.into()], false);
    }

    /// The fold of the lanes up to each, among the first `lanes`.
    pub fn scan_lanes(self, w: &Writer, x: Values, lanes: u32) -> Values {
        if w.geometry.is_simd {
            return self.scan_by_exchanges(w, x, lanes)[0].clone();
        }
        let lane = w.sub_group_and_lane().1;
        (0..lanes.ilog2()).map(|step| w.int(1 << step)).fold(x, |x, distance| {
            let earlier = of_lane(w, &x, w.b.sub(lane, distance));
            select(w, w.b.lt(lane, distance), &x, &self.combine(w, &earlier, &x))
        })
    }

    /// The same for all lanes, and the fold of them all in each.
    pub fn scan_and_total(self, w: &Writer, x: Values) -> [Values; 2] {
        let lanes = w.geometry.lanes;
        if w.geometry.is_simd {
            return self.scan_by_exchanges(w, x, lanes);
        }
        let through = self.scan_lanes(w, x, lanes);
        let total = of_lane(w, &through, w.int(lanes - 1));
        [through, total]
    }

    /// A CPU exchanges lanes in one instruction or none, and takes many to fetch from a lane that is chosen at run time.
    fn scan_by_exchanges(self, w: &Writer, x: Values, lanes: u32) -> [Values; 2] {
        let b = &w.b;
        let lane = w.sub_group_and_lane().1;
        (0..lanes.ilog2()).map(|step| 1 << step).fold([x.clone(), x], |[through, total], bit| {
            let other: Values = total.iter().map(|&part| b.shuffle_xor(part, bit)).collect();
            let is_later = b.ne(b.and(lane, w.int(bit)), w.int(0));
            [select(w, is_later, &self.combine(w, &other, &through), &through), self.combine(w, &other, &total)]
        })
    }

    /// Given each sub-group's total in its last lane: the fold of the sub-groups before this one, and that of all.
    pub fn scan_sub_groups(self, w: &Writer, total: &[Value]) -> (Values, Values) {
        let b = &w.b;
        let lanes = w.geometry.lanes;
        let (nth, lane) = w.sub_group_and_lane();
        let count = w.geometry.group / lanes;
        if count == 1 {
            return (self.identity(w), of_lane(w, total, w.int(lanes - 1)));
        }
        let totals = b.local(self.dtype.real(), count * total.len() as u32);
        self.store(w, totals, nth, b.eq(lane, w.int(lanes - 1)), total);
        b.barrier();
        let scanned = self.scan_lanes(w, self.load(w, totals, lane, b.lt(lane, w.int(count))), count);
        let before = self.only_if(w, b.lt(w.int(0), nth), &of_lane(w, &scanned, b.sub(nth, w.int(1))));
        (before, of_lane(w, &scanned, w.int(count - 1)))
    }
}

/// The sum of an `I32` of each work-item before this one. It has a barrier.
pub(super) fn sum_before(w: &Writer, own: Value) -> Value {
    let fold = Fold { op: ElementOp::Add, dtype: DType::I32 };
    let through = fold.scan_lanes(w, [own][..].into(), w.geometry.lanes);
    let (before, _) = fold.scan_sub_groups(w, &through);
    w.b.add(before[0], w.b.sub(through[0], own))
}

/// Whether a condition holds in any of the sub-group's lanes.
pub(super) fn any_lane(w: &Writer, condition: Value) -> Value {
    w.b.ne(w.b.ballot(condition), w.b.int(Type::U64, 0))
}

/// Combines a value of each lane, in each, by an operation that takes any order.
pub(super) fn of_sub_group(w: &Writer, own: Value, combine: impl Fn(Value, Value) -> Value) -> Value {
    (0..w.geometry.lanes.ilog2()).fold(own, |x, bit| combine(x, w.b.shuffle_xor(x, 1 << bit)))
}

/// Combines an `I32` of each work-item, in each, by an operation that takes any order and for which 0 changes nothing.
/// It has a barrier.
pub(super) fn of_group(w: &Writer, own: Value, combine: impl Fn(Value, Value) -> Value) -> Value {
    let b = &w.b;
    let lanes = w.geometry.lanes;
    let of_lanes = |x| of_sub_group(w, x, &combine);
    let sub_groups = w.geometry.group / lanes;
    let partial = b.local(DType::I32, sub_groups);
    let (nth, lane) = w.sub_group_and_lane();
    b.store(partial, nth, Some(b.eq(lane, w.int(0))), of_lanes(own));
    b.barrier();
    of_lanes(b.load(partial, lane, Some(b.lt(lane, w.int(sub_groups)))))
}

pub(super) fn select(w: &Writer, condition: Value, then: &[Value], otherwise: &[Value]) -> Values {
    then.iter().zip(otherwise).map(|(&then, &otherwise)| w.b.select(condition, then, otherwise)).collect()
}

/// The element that another lane has.
pub(super) fn of_lane(w: &Writer, x: &[Value], lane: Value) -> Values {
    x.iter().map(|&part| w.b.shuffle(part, w.b.convert(Type::I32, lane))).collect()
}

/// The element that the lane before has. The first lane gets its own.
pub(super) fn of_lane_before(w: &Writer, x: &[Value]) -> Values {
    of_lane(w, x, w.b.max(w.b.sub(w.sub_group_and_lane().1, w.int(1)), w.int(0)))
}
