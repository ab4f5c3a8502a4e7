//! Reductions: accumulating in a loop, and combining the accumulators of a team.
//!
//! A float sum adds blocks of a few steps, and adds the blocks up with Kahan's compensation, so that its error doesn't
//! grow with its length.

use frit_ir::math::Complex;
use frit_ir::{DType, Type, Value, Values, number};

use super::loops::Walk;
use super::{Lowering, Point};
use crate::describe::spec::{Axis, INNER, Number, Pass, TermId, TermOp};
use crate::operation::ordered;
use crate::operation::{ElementOp, ReduceOp};

/// The additions in a block of a float sum. Each is off by at most ε/2, so two stages stay within (log2 n + 32) ε.
const BLOCK_STEPS: usize = 16;
/// So does a last stage with blocks of this many. A CPU's lane takes these, since it keeps its totals in memory.
const LONG_BLOCK_STEPS: usize = 64;

/// One reduction at one outer point. Its state is a value, and for an arg reduction that value's position; or the two
/// parts of a complex product.
struct Accumulator {
    term: TermId,
    point: usize,
    op: ReduceOp,
    /// The type of the values that are reduced.
    dtype: DType,
    /// Where its part of the loop's state starts.
    slot: usize,
    /// The values in its state.
    width: usize,
    /// The one of them that is the result.
    result: usize,
}

impl Accumulator {
    fn state<'a>(&self, all: &'a [Value]) -> &'a [Value] {
        &all[self.slot..][..self.width]
    }

    fn is_float_sum(&self) -> bool {
        self.op == ReduceOp::Sum && self.dtype.is_float()
    }
}

/// The reductions that share a loop, at each of some outer points.
pub(super) struct Batch {
    accumulators: Vec<Accumulator>,
    outer_count: usize,
    /// The terms that each step needs.
    pub operands: Vec<TermId>,
    initial: Values,
    /// The slots of the float sums.
    sums: Vec<usize>,
}

impl Batch {
    /// What the first block starts from: the state, and then each float sum's rounding error.
    pub fn before_blocks(&self) -> Values {
        self.initial.iter().copied().chain(self.sums.iter().map(|&slot| self.initial[slot])).collect()
    }
}

impl Lowering<'_> {
    /// Computes reductions over one axis, in one loop.
    pub(super) fn reduce(&self, ids: &[TermId], axis: Axis, outer: &mut [Point]) {
        let b = self.b;
        let batch = self.batch(ids, outer.len());
        let walk = self.walk(axis, outer);
        self.load_short_rows(&batch.operands, walk, outer);
        let step = |points: &mut [Point], state: &[Value]| {
            if axis == INNER {
                self.prefetch(Pass::Reduction(self.body.terms[ids[0]].phase), points);
            }
            self.step(&batch, walk, points, state)
        };
        let state = if let (None, Some(2..), chains @ 2..) = (walk.team, walk.steps, self.schedule.chains) {
            // A few steps are computed together, and added in their order.
            let mut points = self.points_of_all_steps(walk, outer);
            points.chunks_mut(chains * outer.len()).fold(batch.initial.clone(), |state, points| {
                self.compute(&batch.operands, points);
                points.chunks_mut(outer.len()).fold(state, |state, points| step(points, &state))
            })
        } else if batch.sums.is_empty() || walk.steps.is_some() {
            self.run(walk, outer, &batch.initial, &step)
        } else {
            let len = self.int(self.block_len(walk));
            b.for_loop([walk.start, walk.end, len], &batch.before_blocks(), |start, carried| {
                let block = walk.part(start, b.min(b.add(start, len), walk.end));
                self.block(&batch, carried, |state| self.run(block, outer, state, &step))
            })
        };
        self.conclude(&batch, walk.team, &state, outer);
    }

    fn block_len(&self, walk: Walk) -> usize {
        let is_first_stage = self.body.loops[walk.axis.loop_index()].is_some_and(|each| each.limit.is_some());
        match walk.team {
            Some(_) => BLOCK_STEPS * walk.stride,
            None if self.schedule.is_simd && !is_first_stage => LONG_BLOCK_STEPS,
            None => BLOCK_STEPS,
        }
    }

    pub(super) fn batch(&self, ids: &[TermId], outer_count: usize) -> Batch {
        let b = self.b;
        let terms = &self.body.terms;
        let mut accumulators = Vec::new();
        let mut initial = Values::new();
        for (&term, point) in ids.iter().flat_map(|id| (0..outer_count).map(move |point| (id, point))) {
            let TermOp::Reduce { op, part, .. } = terms[term].op else { unreachable!("only reductions are batched") };
            let dtype = terms[terms[term].operands[0]].dtype;
            let (width, result) = if op.gives_position() { (2, 1) } else { (terms[term].operands.len(), part) };
            accumulators.push(Accumulator { term, point, op, dtype, slot: initial.len(), width, result });
            initial.extend(op.identity(b, dtype).into_iter().take(if op.gives_position() { 1 } else { width }));
            // Position 0 can only win with the identity, when every element equals it, and is then the right one.
            let position_type = if terms[term].operands.len() > 1 { Type::I64 } else { self.index_type };
            initial.extend(op.gives_position().then(|| b.int(position_type, 0)));
        }
        let operands = ids.iter().flat_map(|&id| terms[id].operands.iter().copied()).collect();
        let sums = accumulators.iter().filter(|each| each.is_float_sum()).map(|sum| sum.slot).collect();
        Batch { accumulators, outer_count, operands, initial, sums }
    }

    /// The state after one step's points.
    pub(super) fn step(&self, batch: &Batch, walk: Walk, points: &mut [Point], state: &[Value]) -> Values {
        if let Some(next) = self.narrow_step(batch, walk, points, state) {
            return next;
        }
        self.compute(&batch.operands, points);
        let next = |accumulator: &Accumulator| {
            let own = points[accumulator.point..].iter_mut().step_by(batch.outer_count);
            self.accumulate(accumulator, accumulator.state(state), walk, own)
        };
        batch.accumulators.iter().flat_map(next).collect()
    }

    /// The state after a few steps at one outer point, each computed in its turn.
    pub(super) fn steps(&self, batch: &Batch, walk: Walk, points: &mut [Point], state: &[Value]) -> Values {
        self.narrow_step(batch, walk, points, state).unwrap_or_else(|| {
            points.chunks_mut(1).fold(state.into(), |state, point| self.step(batch, walk, point, &state))
        })
    }

    /// The state after several points, if all are narrow integers. They are combined with each other first, so that a CPU
    /// keeps them in narrow lanes.
    fn narrow_step(&self, batch: &Batch, walk: Walk, points: &mut [Point], state: &[Value]) -> Option<Values> {
        let b = self.b;
        let operands = batch.accumulators.iter().map(|each| self.body.narrow_operand(each.term));
        let operands = operands.collect::<Option<Vec<TermId>>>()?;
        if !self.schedule.is_simd || batch.outer_count > 1 || points.len() == 1 {
            return None;
        }
        let working = |each: &Accumulator| if each.op == ReduceOp::Sum { DType::I32 } else { each.dtype };
        let mut partial: Values = batch.accumulators.iter().map(|each| each.op.identity(b, working(each))[0]).collect();
        for point in points {
            self.compute(&operands, std::slice::from_mut(point));
            for ((each, &operand), partial) in batch.accumulators.iter().zip(&operands).zip(&mut partial) {
                let dtype = working(each);
                let value = number::cast(b, self.body.terms[operand].dtype, dtype, point.term(operand));
                let adds_zeros = each.op == ReduceOp::Sum && self.is_zero_when_masked(operand, walk.axis);
                let mask = self.mask(point, walk.axis.bit(), None).filter(|_| !adds_zeros);
                let value = mask.map_or(value, |mask| b.select(mask, value, each.op.identity(b, dtype)[0]));
                *partial = each.op.combining().lower(b, dtype, dtype, &[*partial, value]);
            }
        }
        let total = |(each, partial): (&Accumulator, Value)| {
            self.combine(each, each.state(state), &[number::cast(b, working(each), each.dtype, partial)])
        };
        Some(batch.accumulators.iter().zip(partial).flat_map(total).collect())
    }

    /// Gives the outer points their results.
    pub(super) fn conclude(&self, batch: &Batch, team: Option<u32>, state: &[Value], outer: &mut [Point]) {
        for accumulator in &batch.accumulators {
            let own = accumulator.state(state);
            let result = team.map_or(own[accumulator.result], |team| self.combine_team(accumulator, own, team));
            let result = self.b.convert(Type::of(self.body.terms[accumulator.term].dtype), result);
            outer[accumulator.point].terms[accumulator.term] = Some(result);
        }
    }

    /// Runs one block, in which the float sums start from zero, and gives what the next one starts from.
    pub(super) fn block(&self, batch: &Batch, carried: &[Value], run: impl FnOnce(&[Value]) -> Values) -> Values {
        let b = self.b;
        let Batch { initial, sums, .. } = batch;
        let (totals, errors) = carried.split_at(initial.len());
        let mut state = Values::from_slice(totals);
        sums.iter().for_each(|&slot| state[slot] = initial[slot]);
        let mut state = run(&state);
        for (&slot, &error) in sums.iter().zip(errors) {
            let added = b.sub(state[slot], error);
            state[slot] = b.add(totals[slot], added);
            let error = b.sub(b.sub(state[slot], totals[slot]), added);
            // An infinite sum has no rounding error, and must not turn into NaN.
            state.push(b.select(number::is_finite(b, error), error, initial[slot]));
        }
        state
    }

    /// Adds one step's points, which are in ascending order, to an accumulator.
    fn accumulate<'p>(
        &self,
        accumulator: &Accumulator,
        state: &[Value],
        walk: Walk,
        points: impl Iterator<Item = &'p mut Point>,
    ) -> Values {
        let b = self.b;
        let term = &self.body.terms[accumulator.term];
        let adds_zeros = accumulator.op == ReduceOp::Sum && self.is_zero_when_masked(term.operands[0], walk.axis);
        let value_at = |point: &Point| -> Values {
            let mask = if adds_zeros { None } else { self.mask(point, walk.axis.bit(), None) };
            let parts = term.operands.iter().take(if accumulator.op.gives_position() { 1 } else { 2 });
            let parts = parts.map(|&part| point.term(part)).zip(accumulator.op.identity(b, accumulator.dtype));
            parts.map(|(value, identity)| mask.map_or(value, |mask| b.select(mask, value, identity))).collect()
        };
        if let (TermOp::Reduce { position, .. }, true) = (term.op, accumulator.op.gives_position()) {
            return points.fold(state.into(), |best, point| {
                let value = value_at(point)[0];
                let position =
                    term.operands.get(1).map(|&id| point.term(id)).unwrap_or_else(|| self.linear(position, point));
                let wins = accumulator.op.prefers(b, accumulator.dtype, value, best[0]);
                Values::from_slice(&[b.select(wins, value, best[0]), b.select(wins, position, best[1])])
            });
        }
        let mut values: Vec<Values> = points.map(|point| value_at(point)).collect();
        if let (Some(team), Some(len)) = (walk.team, self.ordered_len(accumulator)) {
            return self.sum_in_order(state[0], &values, len, team);
        }
        // A team adds a step's values in pairs. One work-item keeps the order that it has in every other kernel.
        while walk.team.is_some() && values.len() > 1 {
            let sum = |pair: &[Values]| pair.iter().cloned().reduce(|x, y| self.combine(accumulator, &x, &y));
            values = values.chunks(2).filter_map(sum).collect();
        }
        values.iter().fold(state.into(), |state, value| self.combine(accumulator, &state, value))
    }

    /// Whether a term is zero beyond the end of an axis, as a load along it is.
    fn is_zero_when_masked(&self, id: TermId, axis: Axis) -> bool {
        let term = &self.body.terms[id];
        match term.op {
            TermOp::Element(ElementOp::Cast) => self.is_zero_when_masked(term.operands[0], axis),
            op => matches!(op, TermOp::Load { .. }) && axis.is_in(term.axes),
        }
    }

    /// Combines two states, with the same result either way round.
    fn combine(&self, accumulator: &Accumulator, x: &[Value], y: &[Value]) -> Values {
        let b = self.b;
        let prefers = |value, other| accumulator.op.prefers(b, accumulator.dtype, value, other);
        if accumulator.op.gives_position() {
            let is_first_of_equals = b.and(b.not(prefers(y[0], x[0])), b.lt(x[1], y[1]));
            let wins = b.or(prefers(x[0], y[0]), is_first_of_equals);
            return x.iter().zip(y).map(|(&x, &y)| b.select(wins, x, y)).collect();
        } else if accumulator.width == 2 {
            return Complex::new(b, [x[0], x[1]]).times(Complex::new(b, [y[0], y[1]])).parts().into_iter().collect();
        }
        let op = accumulator.op.combining();
        Values::from_elem(op.lower(b, accumulator.dtype, accumulator.dtype, &[x[0], y[0]]), 1)
    }

    /// A value from another work-item. `how` needs a type that can be shuffled, which `Bool` isn't.
    pub(super) fn exchange(&self, value: Value, how: &dyn Fn(Value) -> Value) -> Value {
        let b = self.b;
        let dtype = self.b.type_of(value).dtype();
        let moved = how(ordered(b, dtype, value));
        number::cast(b, b.type_of(moved).dtype(), dtype, moved)
    }

    /// The length of a team's row, if it is so short that this is a sum with the same order in every kernel.
    fn ordered_len(&self, accumulator: &Accumulator) -> Option<usize> {
        match self.body.loops[0]?.extent {
            Number::Fixed(len) if accumulator.is_float_sum() => Some(len as usize),
            _ => None,
        }
    }

    /// Adds such a row in each work-item of the team that holds it.
    fn sum_in_order(&self, zero: Value, own: &[Values], len: usize, team: u32) -> Values {
        let b = self.b;
        let run = self.schedule.run();
        let team = team as usize;
        let first = b.and(b.lane_id(), b.int(Type::I32, -(team as i64)));
        let element = |nth: usize| {
            let holder = b.add(first, b.int(Type::I32, (nth / run % team) as i64));
            b.shuffle(own[nth / run / team * run + nth % run][0], holder)
        };
        Values::from_elem((0..len).map(element).fold(zero, |sum, element| b.add(sum, element)), 1)
    }

    /// The result of a whole team, in each of its work-items.
    fn combine_team(&self, accumulator: &Accumulator, state: &[Value], team: u32) -> Value {
        let b = self.b;
        let sub_group = self.schedule.sub_group_size;
        let butterfly = |state: Values, lanes: u32| {
            (0..lanes.ilog2()).rev().fold(state, |state, bit| {
                let other: Values =
                    state.iter().map(|&value| self.exchange(value, &|x| b.shuffle_xor(x, 1 << bit))).collect();
                self.combine(accumulator, &state, &other)
            })
        };
        if self.ordered_len(accumulator).is_some() {
            return state[0];
        }
        let mut state = butterfly(state.into(), team.min(sub_group));
        if team > sub_group {
            let count = team / sub_group;
            let (nth, lane) = self.split(self.local_id(), sub_group);
            let shared: Vec<_> = state.iter().map(|&value| b.local(b.type_of(value).dtype(), count)).collect();
            shared
                .iter()
                .zip(&state)
                .for_each(|(&memory, &value)| b.store(memory, nth, Some(b.eq(lane, self.int(0))), value));
            b.barrier();
            let index = b.and(lane, self.int(count as usize - 1));
            state = butterfly(shared.iter().map(|&memory| b.load(memory, index, None)).collect(), count);
        }
        let result = state[accumulator.result];
        // What is provably uniform takes one register on a CPU.
        if self.schedule.group_size == sub_group { self.exchange(result, &|x| b.broadcast_first(x)) } else { result }
    }
}
