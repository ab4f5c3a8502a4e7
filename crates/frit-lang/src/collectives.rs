//! What the work-items of a sub-group or a work-group compute together, from shuffles and local memory.

use frit_ir::{DType, MemoryId, Type, Value, number};

use crate::expression::{Lowering, Outcome};
use crate::held::{Held, Scalar};
use crate::syntax::Fold;
use crate::work_item::WorkItem;

/// So few totals of sub-groups are two vector loads, which are quicker than the shuffles that would share them out.
const MOST_READ_BY_ALL: u32 = 8;

/// A reduction or a scan.
struct Folding<'a> {
    b: &'a frit_ir::Builder,
    item: WorkItem,
    fold: Fold,
    dtype: DType,
}

impl Lowering<'_> {
    pub fn collective(&mut self, item: WorkItem, name: &str, arguments: &[Scalar]) -> Outcome {
        let b = self.b;
        let x = arguments[0];
        // Neither shuffles nor uniform loads take a `Bool`.
        let moved = if x.dtype == DType::Bool { DType::U32 } else { x.dtype };
        let sent = self.cast(x, moved);
        let received = |y| Held::scalar(x.dtype, number::cast(b, moved, x.dtype, y));
        match name {
            "sub_group::ballot" => Ok(Held::scalar(DType::U64, b.ballot(b.and(x.value, item.real)))),
            "sub_group::shuffle" => Ok(received(b.shuffle(sent, self.low_half(arguments[1].value)))),
            "sub_group::shuffle_xor" => Ok(received(match b.as_constant(arguments[1].value) {
                Some(mask) => b.shuffle_xor(sent, (mask % u64::from(item.width)) as u32),
                None => b.shuffle(sent, b.xor(b.lane_id(), self.low_half(arguments[1].value))),
            })),
            "work_group::broadcast" => {
                let slot = self.scratch(moved, 1)?;
                let first = b.int(Type::I32, 0);
                let source = self.low_half(b.min(arguments[1].value, self.size(item.count as usize - 1)));
                b.store(slot, first, Some(b.eq(item.linear, source)), sent);
                Ok(received(b.assume_uniform(self.once_written(|| b.load(slot, first, None)))))
            }
            _ => self.fold(item, name, x.value, arguments[1]),
        }
    }

    fn scratch(&mut self, dtype: DType, len: u32) -> Outcome<MemoryId> {
        self.local(dtype, &[len as usize]).map(|part| self.memories[part.memory].id)
    }

    fn fold(&mut self, item: WorkItem, name: &str, fold: Value, x: Scalar) -> Outcome {
        let b = self.b;
        let Some(fold) = b.as_constant(fold).map(|fold| Fold::ALL[fold as usize]) else {
            return self.refuse(format_args!("the first argument of `{name}` must be a constant, such as `Fold::Sum`"));
        };
        let (scope, what) = name.split_once("::").expect("a collective is in a module");
        let folding = Folding { b, item, fold, dtype: x.dtype };
        let sub_groups = item.count.div_ceil(item.width);
        let own = b.select(item.real, x.value, folding.identity());
        let within = if what == "reduce" { folding.reduce(own, item.width) } else { folding.scan(own) };
        let result = if what == "exclusive_scan" { folding.shifted(within, 1) } else { within };
        if scope == "sub_group" || sub_groups == 1 {
            return Ok(Held::scalar(x.dtype, result));
        }

        let totals = self.scratch(x.dtype, sub_groups)?;
        b.store(totals, b.sub_group_id(), Some(b.eq(b.lane_id(), folding.int(item.width - 1))), within);
        let end = if what == "reduce" { folding.int(sub_groups) } else { b.sub_group_id() };
        let others = self.once_written(|| folding.gather(totals, sub_groups, end));
        Ok(Held::scalar(
            x.dtype,
            if what == "reduce" { b.assume_uniform(others) } else { folding.combine(others, result) },
        ))
    }

    /// Reads a call's local memory after all have written it, and before any can write it again in a loop's next turn.
    fn once_written(&self, read: impl FnOnce() -> Value) -> Value {
        self.b.barrier();
        let value = read();
        if self.open_loops > 0 {
            self.b.barrier();
        }
        value
    }
}

impl Folding<'_> {
    fn int(&self, value: u32) -> Value {
        self.b.int(Type::I32, value.into())
    }

    fn identity(&self) -> Value {
        match self.fold {
            Fold::Sum => self.b.constant(Type::of(self.dtype), 0),
            Fold::Prod => number::one(self.b, self.dtype),
            Fold::Min => number::extremes(self.b, self.dtype)[1],
            Fold::Max => number::extremes(self.b, self.dtype)[0],
        }
    }

    fn combine(&self, x: Value, y: Value) -> Value {
        match self.fold {
            Fold::Sum => number::wrap(self.b, self.dtype, self.b.add(x, y)),
            Fold::Prod => number::wrap(self.b, self.dtype, self.b.mul(x, y)),
            Fold::Min => self.b.min(x, y),
            Fold::Max => self.b.max(x, y),
        }
    }

    /// The fold of the first `lanes`, a power of two, in all lanes.
    fn reduce(&self, x: Value, lanes: u32) -> Value {
        let steps = (0..lanes.ilog2()).rev();
        self.b.broadcast_first(steps.fold(x, |x, step| self.combine(x, self.b.shuffle_xor(x, 1 << step))))
    }

    /// The value of the lane so far below, and the identity where there is none.
    fn shifted(&self, x: Value, by: u32) -> Value {
        let b = self.b;
        let by = self.int(by);
        b.select(b.lt(b.lane_id(), by), self.identity(), b.shuffle(x, b.sub(b.lane_id(), by)))
    }

    fn scan(&self, x: Value) -> Value {
        (0..self.item.width.ilog2()).fold(x, |x, step| self.combine(self.shifted(x, 1 << step), x))
    }

    /// The fold of the elements before `end` of local memory that has `len`, in all lanes.
    fn gather(&self, memory: MemoryId, len: u32, end: Value) -> Value {
        let b = self.b;
        let width = self.item.width;
        if len <= MOST_READ_BY_ALL {
            let each = |nth| b.select(b.lt(self.int(nth), end), b.load(memory, self.int(nth), None), self.identity());
            return (0..len).map(each).reduce(|x, y| self.combine(x, y)).expect("there is a sub-group");
        }
        let chunks = (0..len).step_by(width as usize).map(|start| {
            let index = b.add(b.lane_id(), self.int(start));
            let counts = b.lt(index, end);
            b.select(counts, b.load(memory, index, Some(counts)), self.identity())
        });
        let own = chunks.reduce(|x, y| self.combine(x, y)).expect("there is a sub-group");
        self.reduce(own, len.next_power_of_two().min(width))
    }
}
