//! Computes terms at points, each in the outermost loop that it can be in.

use frit_ir::{Access, Type, Value, Values, number};
use index_vec::index_vec;

use super::loops::Walk;
use super::{Lowering, Point};
use crate::describe::nest::Settled;
use crate::describe::overlapped::SweepBuffer;
use crate::describe::spec::{
    Atom, Axis, COLUMN, INNER, KEPT_MARGIN, LinearId, MOST_KEPT_LEN, Number, Term, TermId, TermOp,
};
use crate::operation::{Callee, ElementOp};

/// More values than this, loaded ahead of their use, would take the registers that keep many work-items resident.
const MOST_EARLY_LOADS: usize = 32;

impl Lowering<'_> {
    /// What is still missing of `roots` and their inputs, and depends only on the axes that a point has bound.
    fn ready(&self, roots: &[TermId], point: &Point) -> Vec<TermId> {
        let terms = &self.body.terms;
        let bound = point.bound();
        let mut needed = index_vec![false; terms.len()];
        roots.iter().for_each(|&root| needed[root] = true);
        let mut ready = Vec::with_capacity(terms.len());
        for (id, term) in terms.iter_enumerated().rev() {
            if needed[id] && point.terms[id].is_none() {
                if !self.kept.borrow().contains_key(&id) {
                    term.inputs().for_each(|input| needed[input] = true);
                }
                ready.extend((term.axes & !bound == 0).then_some(id));
            }
        }
        ready
    }

    /// Computes as much of `roots` as is [ready](Self::ready).
    pub(super) fn compute(&self, roots: &[TermId], points: &mut [Point]) {
        let terms = &self.body.terms;
        let mut ready = self.ready(roots, &points[0]);
        // The reductions of one phase need nothing of each other, so those over one axis share a loop.
        let batch = |id: TermId| match terms[id].op {
            TermOp::Reduce { axis, .. } => (terms[id].phase, axis.index()),
            _ => (terms[id].phase, usize::MAX),
        };
        // A GPU's compiler moves no load past a branch, and a division has one, so loads are written first.
        let is_load = |id: TermId| matches!(terms[id].op, TermOp::Load { .. }) && terms[id].inputs().next().is_none();
        let is_gpu = !self.schedule.is_simd;
        let loads_first = is_gpu && ready.iter().filter(|&&id| is_load(id)).count() * points.len() <= MOST_EARLY_LOADS;
        let place = |id: TermId| if is_gpu { self.place_on_gpu(id) } else { id };
        // The terms come last first, which would be the slowest order to sort.
        ready.reverse();
        ready.sort_unstable_by_key(|&id| (batch(id), !(loads_first && is_load(id)), place(id), id));
        for ids in ready.chunk_by(|&a, &b| batch(a) == batch(b)) {
            match terms[ids[0]].op {
                TermOp::Reduce { axis, .. } => self.reduce(ids, axis, points),
                _ => ids.iter().for_each(|&id| match self.body.kept.contains(&id) {
                    true => self.compute_once(id, points),
                    false => self.compute_term(id, points),
                }),
            }
        }
    }

    /// Makes those loads among `roots` and their inputs that take a short row for each of a CPU's lanes. Together they
    /// are whole vectors, and the steps that need them later get the same values.
    pub(super) fn load_short_rows(&self, roots: &[TermId], walk: Walk, outer: &[Point]) {
        let (Some(_), Some(steps @ 2..)) = (outer[0].first_column, walk.steps) else { return };
        let terms = &self.body.terms;
        let mut points = self.points_of_all_steps(walk, outer);
        let is_short_row = |id: TermId| {
            let TermOp::Load { index, .. } = terms[id].op else { return false };
            let factors = &self.body.linears[index].terms;
            let has = |axis: Axis, step: usize| {
                let mut own = factors.iter().filter(|&&(atom, _)| self.body.axes_of(atom) == axis.bit());
                own.any(|&(_, factor)| factor == Number::Fixed(step as i64))
            };
            terms[id].inputs().next().is_none() && has(walk.axis, 1) && has(COLUMN, steps)
        };
        for id in self.ready(roots, &points[0]).into_iter().filter(|&id| is_short_row(id)) {
            self.compute_term(id, &mut points);
        }
    }

    /// The term right after which a term is computed. A GPU updates a value under a mask with no selection, if nothing
    /// else still needs it, so what scales or shifts a selection follows it at once.
    fn place_on_gpu(&self, id: TermId) -> TermId {
        let terms = &self.body.terms;
        let is_scalar = |id: TermId| matches!(terms[id].op, TermOp::Scalar(_));
        let mut varying = terms[id].inputs().filter(|&input| !is_scalar(input));
        match (terms[id].op, varying.next(), varying.next()) {
            (TermOp::Scalar(_), ..) => TermId::new(0),
            (TermOp::Element(ElementOp::Mul | ElementOp::Add), Some(input), None)
                if terms[input].op == TermOp::Element(ElementOp::Select) =>
            {
                input
            }
            _ => id,
        }
    }

    /// Computes a kept term and stores it, or loads what an earlier pass stored.
    fn compute_once(&self, id: TermId, points: &mut [Point]) {
        let place = |point: &Point| {
            self.b.add(point.axes[INNER].expect("a kept term is computed in the inner loop"), self.int(KEPT_MARGIN))
        };
        if let Some(&memory) = self.kept.borrow().get(&id) {
            for point in points {
                point.terms[id] = Some(self.b.load(memory, place(point), None));
            }
            return;
        }
        self.compute_term(id, points);
        let memory =
            self.b.local(Type::of(self.body.terms[id].dtype).dtype(), (MOST_KEPT_LEN + 2 * KEPT_MARGIN) as u32);
        points.iter().for_each(|point| self.b.store(memory, place(point), None, point.term(id)));
        self.kept.borrow_mut().insert(id, memory);
    }

    fn compute_term(&self, id: TermId, points: &mut [Point]) {
        let b = self.b;
        let term = &self.body.terms[id];
        if let TermOp::Load { buffer, index } = term.op
            && let Some(&SweepBuffer::Tile(_, distance)) = self.sweep_buffers.get(buffer.index())
        {
            for point in points {
                let (first, offset) = point.in_tile.expect("a sweep's points are in tiles");
                let index = b.add(b.add(first, b.int(Type::I32, offset + distance)), self.linear(index, point));
                let access = Access { memory: self.buffers[buffer], index, mask: None };
                let mut loaded = self.runs.borrow_mut();
                point.terms[id] = Some(
                    loaded.entry(access).or_insert_with(|| Values::from_elem(b.load(access.memory, index, None), 1))[0],
                );
            }
            return;
        } else if let TermOp::Load { buffer, index } = term.op
            && self.has_cases(index, &points[0])
        {
            for point in points {
                let mask = self.mask_of_load(id, point);
                point.terms[id] = Some(self.load_cases(self.buffers[buffer], index, mask, point));
            }
            return;
        } else if let TermOp::Load { index, .. } = term.op {
            let run = self.run_of(index);
            let accesses: Vec<_> = (0..points.len()).step_by(run).map(|first| self.access(id, points, first)).collect();
            let values = match run {
                // Both parts are loaded side by side. The imaginary one finds its values again when its turn comes.
                1 if let Some(imaginary) = self.imaginary_load_after(id) => {
                    let both = accesses
                        .iter()
                        .enumerate()
                        .flat_map(|(nth, &real)| [real, self.access(imaginary, points, nth)]);
                    b.load_invariants(&both.collect::<Vec<_>>()).into_iter().step_by(2).collect()
                }
                1 => b.load_invariants(&accesses),
                _ => accesses.into_iter().flat_map(|access| self.load_run(access, run)).collect(),
            };
            return points.iter_mut().zip(values).for_each(|(point, value)| point.terms[id] = Some(value));
        }
        let mut previous: Option<(Values, Value)> = None;
        let mut compute = |point: &mut Point| {
            point.terms[id] = Some(match term.op {
                // Its range then lets a CPU compare it in narrow lanes.
                TermOp::Scalar(argument) if self.schedule.is_simd && term.dtype.is_integer() => {
                    number::wrap(b, term.dtype, self.scalars[argument])
                }
                TermOp::Scalar(argument) => self.scalars[argument],
                TermOp::Zero => b.constant(Type::of(term.dtype), 0),
                TermOp::Index { extent, status } => self.index(term, self.scalars[extent], status, point),
                TermOp::Position(index) => {
                    number::cast(b, self.index_type.dtype(), term.dtype, self.linear(index, point))
                }
                TermOp::Within(index, extent) => {
                    let settled = self.settled(point).iter().find_map(|&settled| match settled {
                        Settled::Within(own, holds) if own == id => Some(b.bool(holds)),
                        _ => None,
                    });
                    settled.unwrap_or_else(|| self.within(index, self.number(extent), point))
                }
                TermOp::Element(op) => {
                    let operands: Values = term.operands.iter().map(|&operand| point.term(operand)).collect();
                    let dtype = self.body.terms[term.operands[operands.len() - 1]].dtype;
                    // The builder shares arithmetic, but not the branches of a math function.
                    let same = previous.take().filter(|(before, _)| *before == operands);
                    let value = same.map_or_else(|| op.lower(b, dtype, term.dtype, &operands), |(_, value)| value);
                    previous = Some((operands, value));
                    value
                }
                TermOp::Call(callee) => self.call(callee, term, point),
                TermOp::Load { .. } | TermOp::Reduce { .. } => unreachable!("computed for several points at once"),
                TermOp::Given(_) => unreachable!("a point comes with it"),
            });
        };
        match self.schedule.chains {
            chains @ 2.. if matches!(term.op, TermOp::Element(_)) => {
                points.chunks_mut(chains).for_each(|points| b.interleave(points, &mut compute));
            }
            _ => points.iter_mut().for_each(compute),
        }
    }

    /// Whether a linear lies in `0..extent`. Where it runs along a strip's lanes, that is a range of them, which a CPU
    /// finds with scalar instructions.
    pub(super) fn within(&self, index: LinearId, extent: Value, point: &mut Point) -> Value {
        let b = self.b;
        let atoms = &self.body.atoms;
        let mut moving =
            self.body.linears[index].terms.iter().filter(|(atom, _)| COLUMN.is_in(self.body.axes_of(*atom)));
        if let (Some(first), Some(&(atom, Number::Fixed(1))), None) = (point.first_column, moving.next(), moving.next())
            && matches!(atoms[atom], Atom::Axis(_))
        {
            let mut leader = point.clone().with(COLUMN, first);
            leader.atoms[atom] = None;
            let start = self.linear(index, &mut leader);
            let lane = self.local_id();
            return b.and(b.le(b.neg(start), lane), b.lt(lane, b.sub(extent, start)));
        }
        let unsigned = |value| b.bitcast(self.index_type.unsigned(), value);
        b.lt(unsigned(self.linear(index, point)), unsigned(extent))
    }

    fn call(&self, callee: Callee, term: &Term, point: &Point) -> Value {
        let b = self.b;
        let function = callee.function;
        let operands: Values = term.operands.iter().map(|&operand| point.term(operand)).collect();
        let (arguments, guard) = operands.split_at(function.parameters().len());
        // A masked point has zeros for its loads, on which the user's loop may never end.
        let mask = function.effort().has_loop.then(|| self.mask_of_effect(point, guard.first().copied())).flatten();
        let key = (callee.address(), arguments.iter().copied().chain(mask).collect());
        let known = self.calls.borrow().get(&key).map(|results| results[callee.result]);
        known.filter(|&result| b.is_visible(result)).unwrap_or_else(|| {
            let lower = || function.lower(b, arguments);
            let results = mask.map_or_else(lower, |mask| b.or_zeros(mask, lower));
            self.calls.borrow_mut().entry(key).insert_entry(results).get()[callee.result]
        })
    }

    /// The load of the imaginary part, if a term loads the real one through the same buffer argument.
    fn imaginary_load_after(&self, id: TermId) -> Option<TermId> {
        let [real, next] = [&self.body.terms[id], self.body.terms.get(id + 1)?];
        let (TermOp::Load { buffer, .. }, TermOp::Load { buffer: same, index }) = (real.op, next.op) else {
            return None;
        };
        let is_alike = buffer == same && real.inputs().eq(next.inputs()) && real.axes == next.axes;
        (is_alike && self.body.is_imaginary(index)).then(|| id + 1)
    }

    /// A load's access for the run that starts at the point `first`.
    fn access(&self, id: TermId, points: &mut [Point], first: usize) -> Access {
        if let Some(&[_, earlier]) = self.body.repeats.iter().find(|&&[later, _]| later == id)
            && let Some(above) = first.checked_sub(self.schedule.run())
        {
            return self.access(earlier, points, above);
        }
        let point = &mut points[first];
        let TermOp::Load { buffer, index } = self.body.terms[id].op else { unreachable!("the term is a load") };
        let mask = self.mask_of_load(id, point);
        Access { memory: self.buffers[buffer], index: self.element(index, None, point), mask }
    }

    /// That of the point, and the load's guard if it has one.
    fn mask_of_load(&self, id: TermId, point: &Point) -> Option<Value> {
        let term = &self.body.terms[id];
        self.mask(point, term.axes, term.operands.first().map(|&guard| point.term(guard)))
    }

    fn load_run(&self, access: Access, len: usize) -> Values {
        let Access { memory, index, mask } = access;
        let known = self.runs.borrow().get(&access).filter(|values| self.b.is_visible(values[0])).cloned();
        known.unwrap_or_else(|| {
            let values = self.b.load_run(memory, index, mask, len);
            self.runs.borrow_mut().insert(access, values.clone());
            values
        })
    }
}
