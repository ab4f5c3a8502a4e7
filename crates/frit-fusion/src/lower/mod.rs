//! Lowers a spec to IR. `nest` gives each work-item its points, `terms` computes values at them, and `loops` and
//! `reduce` supply the loops between.
//!
//! Each term is computed for all of a work-item's points before the next, so that all loads come before any store:
//! they are in flight together, and an output may take an input's buffer.

mod bands;
mod borders;
mod indexed;
mod indices;
mod inlined;
mod loops;
mod nest;
mod overlapped;
mod prefetch;
mod reduce;
mod resident;
mod squares;
mod stack;
mod staging;
mod terms;

use std::cell::{Cell, RefCell};

use foldhash::HashMap;
use frit_ir::{Access, Builder, Kernel, MemoryId, Type, Value, Values};
use index_vec::{IndexVec, index_vec};

pub(crate) use inlined::{Declared, Site};
pub(crate) use resident::Resident;

use crate::cut::index::AxisSet;
use crate::describe::nest::Schedule;
use crate::describe::overlapped::SweepBuffer;
use crate::describe::spec::{
    ArgumentId, Axis, Body, INNER, LinearId, Number, Pass, PointerId, Spec, SpecAtomId, Store, TermId,
};

struct Lowering<'a> {
    b: &'a Builder,
    body: &'a Body,
    schedule: &'a Schedule,
    index_type: Type,
    buffers: IndexVec<PointerId, MemoryId>,
    /// Which of those are tiles, if the body is a sweep.
    sweep_buffers: &'a [SweepBuffer],
    scalars: IndexVec<ArgumentId, Value>,
    /// The schedule's work-group, where that is a loop's counter.
    group: Cell<Option<Value>>,
    /// The runs loaded so far, which the builder doesn't share by itself.
    runs: RefCell<HashMap<Access, Values>>,
    /// The local memory of each kept term that a pass has computed.
    kept: RefCell<HashMap<TermId, MemoryId>>,
    /// The same for the results of functions, by their addresses, their arguments and their masks.
    calls: RefCell<HashMap<(usize, Values), Values>>,
}

/// One place in the loop nest, and what has been computed there.
#[derive(Clone)]
struct Point {
    axes: Vec<Option<Value>>,
    /// Conditions without which some axes are out of range.
    masks: Vec<(AxisSet, Value)>,
    /// In a strip, the column of the first lane.
    first_column: Option<Value>,
    /// In flat rows, the elements since the start of the column, which may be more than a row's. An index that moves with
    /// the columns takes this for the inner axis.
    past_column: Option<Value>,
    /// Whether it lies in the schedule's interior.
    is_interior: bool,
    /// In a sweep, its place in the tiles: that of the work-item's first point, and the distance from there.
    in_tile: Option<(Value, i64)>,
    atoms: IndexVec<SpecAtomId, Option<Value>>,
    terms: IndexVec<TermId, Option<Value>>,
}

impl Point {
    /// A point outside all loops.
    fn origin(body: &Body) -> Self {
        Self {
            axes: vec![None; INNER.index() + body.loops.len()],
            masks: Vec::new(),
            first_column: None,
            past_column: None,
            is_interior: false,
            in_tile: None,
            atoms: index_vec![None; body.atoms.len()],
            terms: index_vec![None; body.terms.len()],
        }
    }

    fn with(mut self, axis: Axis, value: Value) -> Self {
        self.axes[axis] = Some(value);
        self
    }

    fn masked(mut self, axes: AxisSet, mask: Value) -> Self {
        self.masks.push((axes, mask));
        self
    }

    fn bound(&self) -> AxisSet {
        self.axes.iter().enumerate().fold(0, |set, (axis, value)| set | AxisSet::from(value.is_some()) << axis)
    }

    fn term(&self, id: TermId) -> Value {
        self.terms[id].expect("a term is computed before its users")
    }
}

impl Spec {
    /// The kernel in IR.
    pub fn lower(&self) -> Kernel {
        let Self { body, schedule } = self;
        let b = Builder::new(&self.kind().replace(' ', "_"), schedule.group_size, schedule.sub_group_size);
        let buffers = body.buffers.iter().map(|&(dtype, writable)| b.buffer(dtype, writable)).collect();
        let scalars = body.scalars.iter().map(|&ty| b.scalar(ty)).collect();
        let lowering = Lowering::new(&b, body, schedule, buffers, scalars);
        let origin = Point::origin(body);
        if let Some((turns, sharing)) = body.sharing {
            lowering.b.for_loop(lowering.own_groups(turns, sharing), &[], |group, _| {
                lowering.group.set(Some(group));
                lowering.lay_out(origin);
                []
            });
        } else {
            lowering.lay_out(origin);
        }
        Kernel { in_order: body.in_order, ..b.finish() }
    }
}

impl<'a> Lowering<'a> {
    fn new(
        b: &'a Builder,
        body: &'a Body,
        schedule: &'a Schedule,
        buffers: IndexVec<PointerId, MemoryId>,
        scalars: IndexVec<ArgumentId, Value>,
    ) -> Self {
        let (group, runs, kept, calls) = Default::default();
        Self {
            b,
            body,
            schedule,
            index_type: body.index_type(),
            buffers,
            sweep_buffers: &[],
            scalars,
            group,
            runs,
            kept,
            calls,
        }
    }

    fn int(&self, value: usize) -> Value {
        self.b.int(self.index_type, value as i64)
    }

    fn number(&self, number: Number) -> Value {
        match number {
            Number::Fixed(value) => self.b.int(self.index_type, value),
            Number::Argument(argument) => self.scalars[argument],
        }
    }

    /// How many elements an access with this index takes at once.
    fn run_of(&self, index: LinearId) -> usize {
        let moves = |axis: Axis| axis.is_in(self.body.linears[index].axes);
        if self.schedule.axis_of_wide_accesses().is_some_and(moves) { self.schedule.run() } else { 1 }
    }

    /// The condition under which these axes are in range at a point, and `also` holds.
    fn mask(&self, point: &Point, axes: AxisSet, also: Option<Value>) -> Option<Value> {
        let masks = point.masks.iter().filter(|(masked, _)| masked & axes != 0).map(|&(_, mask)| mask);
        masks.chain(also).reduce(|a, b| self.b.and(a, b))
    }

    /// The same for a store, a report or a loop that may never end, on all axes. A work-item that has no element still
    /// loads what doesn't depend on its place, which another may have overwritten with its result.
    fn mask_of_effect(&self, point: &Point, also: Option<Value>) -> Option<Value> {
        self.mask(point, AxisSet::MAX, also)
    }

    /// Computes and stores all outputs at these points. Where a team shares them, its `leader` stores for it.
    fn finish_points(&self, points: &mut [Point], leader: Option<Value>) {
        let is_flat = points[0].past_column.is_some();
        let (swept, outer): (Vec<&Store>, Vec<&Store>) =
            self.body.stores.iter().partition(|store| !is_flat && self.body.sweeps(store));
        let roots = |stores: &[&Store]| {
            let positions = stores.iter().filter_map(|store| Some(store.scatter?.position));
            stores.iter().map(|store| store.term).chain(positions).collect::<Vec<_>>()
        };
        // Flattened rows have more points than there are registers for.
        for points in points.chunks_mut(if is_flat { self.schedule.chains.max(1) } else { usize::MAX }) {
            self.prefetch(Pass::Outer, points);
            self.compute(&[roots(&outer), roots(&swept)].concat(), points);
            self.store(&outer, points, leader);
        }
        if !swept.is_empty() {
            self.sweep(points, |points| {
                self.compute(&roots(&swept), points);
                self.store(&swept, points, None);
            });
        }
    }

    fn store(&self, stores: &[&Store], points: &mut [Point], leader: Option<Value>) {
        let are_parts = |real: &&Store, next: &&Store| real.buffer == next.buffer && self.body.is_imaginary(next.index);
        for parts in stores.chunk_by(are_parts) {
            if parts[0].scatter.is_some() {
                for (store, scatter) in parts.iter().filter_map(|store| Some((store, store.scatter?))) {
                    points.iter().for_each(|point| self.scatter(store, scatter, point));
                }
                continue;
            }
            let mut runs = Vec::new();
            for run in points.chunks_mut(self.run_of(parts[0].index)) {
                for store in parts {
                    let index = self.element(store.index, None, &mut run[0]);
                    let mask = self.mask_of_effect(&run[0], leader);
                    let values = run.iter().map(|point| point.term(store.term)).collect();
                    runs.push((Access { memory: self.buffers[store.buffer], index, mask }, values));
                }
            }
            self.b.store_runs(runs, parts[0].streaming);
        }
    }
}
