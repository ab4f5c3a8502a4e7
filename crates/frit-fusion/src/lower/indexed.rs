//! Accesses whose place depends on data: the check of an index, and the stores of a scatter.

use frit_ir::{Atomic, MemoryId, Type, Value, number};

use super::{Lowering, Point};
use crate::describe::spec::{Number, PointerId, Scatter, Sharing, Store, Term};
use crate::operation::ScatterOp;

impl Lowering<'_> {
    /// An index in `0..extent`, counted from the end if it is negative. A bad one gives 0, and is left in `status`.
    pub(super) fn index(&self, term: &Term, extent: Value, status: Option<PointerId>, point: &Point) -> Value {
        let b = self.b;
        let ty = self.b.type_of(extent);
        let given = point.term(term.operands[0]);
        let mut index = b.convert(ty, given);
        if b.type_of(given).is_signed() {
            index = b.select(b.lt(index, b.int(ty, 0)), b.add(index, extent), index);
        }
        let is_good = b.lt(b.bitcast(ty.unsigned(), index), b.bitcast(ty.unsigned(), extent));
        if let Some(status) = status {
            let is_bad =
                term.operands[1..].iter().fold(b.not(is_good), |is_bad, &guard| b.and(is_bad, point.term(guard)));
            let mask = self.mask_of_effect(point, Some(is_bad));
            b.store(self.buffers[status], b.int(Type::I32, 0), mask, b.convert(Type::I64, given));
        }
        b.select(is_good, b.convert(Type::of(term.dtype), index), b.int(Type::of(term.dtype), 0))
    }

    fn sharer(&self) -> Value {
        self.b.convert(self.index_type, self.b.group_id())
    }

    /// The loop over the schedule's work-groups, for one of those that share a scatter.
    pub(super) fn own_groups(&self, turns: [Number; 2], sharing: Sharing) -> [Value; 3] {
        let b = self.b;
        let [first, end] = turns.map(|bound| self.number(bound));
        let Sharing::Copies { groups, share } = sharing else { return [first, end, self.int(1)] };
        let start = b.mul(self.sharer(), self.number(share));
        [b.add(start, first), b.min(b.add(start, end), self.number(groups)), self.int(1)]
    }

    pub(super) fn scatter(&self, store: &Store, scatter: Scatter, point: &Point) {
        let b = self.b;
        let memory = self.buffers[store.buffer];
        let value = point.term(store.term);
        let position = point.term(scatter.position);
        let unsigned = |x| b.convert(if self.body.wide { Type::U64 } else { b.type_of(position).unsigned() }, x);
        let mut first = self.int(0);
        let mut len = self.number(scatter.len);
        let mut place = b.convert(self.index_type, position);
        match self.body.sharing {
            Some((_, Sharing::Target(threads))) => {
                let share = b.add(b.div(len, self.number(threads)), self.int(1));
                first = b.min(b.mul(self.sharer(), share), len);
                len = b.min(share, b.sub(len, first));
            }
            Some((_, Sharing::Copies { .. })) => place = b.add(place, b.mul(self.sharer(), len)),
            None => {}
        }
        let is_inside = b.lt(b.sub(unsigned(position), unsigned(first)), unsigned(len));
        let mask = self.mask_of_effect(point, Some(is_inside)).unwrap_or(is_inside);
        let index = b.add(b.mul(place, self.int(scatter.stride)), self.int(self.body.is_imaginary(store.index).into()));
        let dtype = self.body.terms[store.term].dtype;

        let combined = |old, value| scatter.op.combining().map_or(value, |op| op.lower(b, dtype, dtype, &[old, value]));
        let is_float_extreme = dtype.is_float() && matches!(scatter.op, ScatterOp::Min | ScatterOp::Max);
        let op = match scatter.op {
            ScatterOp::Any => return b.store(memory, index, Some(mask), value),
            ScatterOp::AddInPlace => unreachable!("it is planned as a routine"),
            _ if self.body.in_order && (dtype.size() < 4 || is_float_extreme) => {
                return self.update_in_order(memory, [index, mask, value], &combined);
            }
            ScatterOp::Last => Atomic::Exchange,
            ScatterOp::Add | ScatterOp::AddApart(_) => Atomic::Add,
            ScatterOp::Min => Atomic::Min,
            ScatterOp::Max => Atomic::Max,
        };
        if !is_float_extreme {
            b.atomic(op, memory, index, Some(mask), value);
        } else {
            self.swap_until_settled(memory, [index, mask, value], &combined);
        }
    }

    /// Atomic exchanges, of which each leaves the better of two values and takes the other on if it was the better one.
    fn swap_until_settled(
        &self,
        memory: MemoryId,
        [index, mask, value]: [Value; 3],
        better: &dyn Fn(Value, Value) -> Value,
    ) {
        let b = self.b;
        let bits = |x| b.bitcast(b.type_of(x).unsigned(), x);
        let beats = |x, other| b.and(b.not(number::is_nan(b, other)), b.ne(bits(better(other, x)), bits(other)));
        let goes_on = b.and(mask, beats(value, b.atomic_load(memory, index, Some(mask))));
        b.while_loop(
            &[goes_on, value],
            |state| state[0],
            |state| {
                let old = b.atomic(Atomic::Exchange, memory, index, None, state[1]);
                [beats(old, state[1]), old]
            },
        );
    }

    /// An update that has no atomic, in a kernel that runs in order: the lanes take turns, unless they are side by side.
    fn update_in_order(&self, memory: MemoryId, [index, mask, value]: [Value; 3], new: &dyn Fn(Value, Value) -> Value) {
        let b = self.b;
        let lanes = self.schedule.group_size;
        let lane = self.local_id();
        let update = |index, mask, value| {
            b.store(memory, index, Some(mask), new(b.load(memory, index, Some(mask)), value));
            []
        };
        let in_turns = || {
            let indices = b.local(self.index_type.dtype(), lanes);
            let values = b.local(b.type_of(value).dtype(), lanes);
            b.store(indices, lane, None, b.select(mask, index, b.neg(self.int(1))));
            b.store(values, lane, None, value);
            b.barrier();
            b.for_loop([0, lanes as usize, 1].map(|bound| self.int(bound)), &[], |turn, _| {
                let index = b.load(indices, turn, None);
                update(index, b.le(self.int(0), index), b.load(values, turn, None))
            })
        };
        let in_line = b.add(b.broadcast_first(index), lane);
        let strays = b.ballot(b.and(mask, b.ne(index, in_line)));
        b.if_else(b.eq(strays, b.int(Type::U64, 0)), || update(in_line, mask, value), in_turns);
    }
}
