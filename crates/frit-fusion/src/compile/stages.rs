//! Splits a computation into stages, and finds out how long each stored value lives.
//!
//! Writes, time steps and control flow are *barriers*, and each has a stage of its own. All else is computed in the
//! stages that need it, unless that would repeat work or keep a buffer from being overwritten. Then it is stored
//! between two barriers, as the results are. Barriers run in the order of the values.

use std::collections::BinaryHeap;
use std::hash::BuildHasher;

use foldhash::HashMap;
use index_vec::{IndexVec, index_vec};

use crate::computation::{CheckId, Computation, Op, Parameter, ScalarId, Shape, Value, ValueId, View};
use crate::operation::MOST_ORDERED;
use crate::size::Size;

/// What is done so often is a loop's body. It keeps its own kernel, so that one serves all turns.
const LEAST_REPEATS: usize = 3;
/// A value of at most this fraction of an array is cheaper to store than the array is to copy.
const SMALL_FRACTION: usize = 4;
/// A value of up to so many elements may be stored even if it is larger than all that it reads.
const MOST_EXPANDED: usize = 1 << 16;
/// Only arrays of so many bytes are worth a kernel to free them sooner.
const LEAST_PINNED_BYTES: usize = 128 << 10;
/// The large barriers by which such an array may outlive its last reader's place among the values.
const MOST_DELAY: usize = 2;

/// Room for so many values is taken at the start, which spares a short stage the time of growing.
const USUAL_STAGE_VALUES: usize = 32;

/// A moment in a run. Barriers have the odd ones, from 1 on.
pub(super) type Level = usize;

pub(super) struct Stage {
    pub level: Level,
    /// The values that it stores, in order; or the control flow that it is.
    pub results: Vec<ValueId>,
}

pub(super) struct Stages<'a> {
    computation: &'a Computation,
    pub list: Vec<Stage>,
    /// The level at which each value is stored, if it is and isn't a parameter.
    stored_at: IndexVec<ValueId, Option<Level>>,
    uses: IndexVec<ValueId, Uses>,
}

/// The stages that need a value.
#[derive(Clone, Copy)]
struct Uses {
    first: Level,
    last: Level,
    /// About how many of its elements they read together.
    elements: Size,
}

impl Uses {
    const NONE: Self = Self { first: Level::MAX, last: 0, elements: Size::ZERO };

    fn add(&mut self, more: Self) {
        self.first = self.first.min(more.first);
        self.last = self.last.max(more.last);
        self.elements = self.elements.saturating_add(more.elements);
    }
}

/// A stage as a computation of its own, and what its parameters, scalars and checks are in the whole.
#[derive(Default)]
pub(super) struct Extract {
    pub computation: Computation,
    pub arguments: Vec<ValueId>,
    pub scalars: IndexVec<ScalarId, ScalarId>,
    pub checks: IndexVec<CheckId, CheckId>,
}

fn is_write(value: &Value) -> bool {
    matches!(value.op, Op::Update(_) | Op::Scatter(_))
}

fn is_given(value: &Value) -> bool {
    matches!(value.op, Op::Parameter(_) | Op::Result(_))
}

/// Marks the steps of a loop of large stencils: values that are read at several places, and that come about in the
/// same way again and again. Fusing those would compute each element several times.
fn mark_time_steps(computation: &Computation, least_bytes: usize, is_barrier: &mut IndexVec<ValueId, bool>) {
    let values = &computation.values;
    let is_selection = |id: ValueId| matches!(values[id].op, Op::Overlay(_) | Op::Update(_)) && !is_barrier[id];
    let only_moves = |id: ValueId| values[id].op.is_free() || is_selection(id);
    let mut reads = index_vec![0u8; values.len()];
    let mut is_moved = index_vec![false; values.len()];
    for (id, value) in values.iter_enumerated().rev() {
        for &operand in &value.operands {
            reads[operand] = reads[operand].saturating_add(if only_moves(id) { reads[id].max(1) } else { 1 });
            is_moved[operand] |= only_moves(id);
        }
    }
    let is_opaque = |id: ValueId| is_given(&values[id]) || is_barrier[id];
    let is_step = |id: ValueId| {
        reads[id] > 1 && is_moved[id] && !is_opaque(id) && !only_moves(id) && values[id].bytes() >= least_bytes
    };
    if !values.indices().any(is_step) {
        return;
    }
    let hasher = foldhash::fast::FixedState::default();
    let mut signatures = IndexVec::<ValueId, u64>::with_capacity(values.len());
    // The most steps on a path to each value.
    let mut depths = IndexVec::<ValueId, usize>::with_capacity(values.len());
    let mut steps = HashMap::<u64, Vec<ValueId>>::default();
    for (id, value) in values.iter_enumerated() {
        let element = if let Op::Element(op) = value.op { Some(op) } else { None };
        let own = hasher.hash_one((std::mem::discriminant(&value.op), element));
        let signature = value.operands.iter().fold(own, |sum, &operand| hasher.hash_one((sum, signatures[operand])));
        let is_step = is_step(id);
        if is_step {
            steps.entry(signature).or_default().push(id);
        }
        signatures.push(if is_step || is_opaque(id) { 0 } else { signature });
        depths.push(value.operands.iter().map(|&operand| depths[operand]).max().unwrap_or(0) + usize::from(is_step));
    }
    // Where one step follows from another, there is a last turn too, which is a result and isn't read.
    let follow = |steps: &[ValueId]| steps.iter().any(|&step| depths[step] != depths[steps[0]]);
    let turns = steps.values().filter(|steps| steps.len() + usize::from(follow(steps)) >= LEAST_REPEATS);
    turns.flatten().for_each(|&step| is_barrier[step] = true);
}

/// Marks the writes, and the values that they overwrite. Writes that only pad an array stay selections, which fuse.
fn mark_writes(computation: &Computation, is_barrier: &mut IndexVec<ValueId, bool>) {
    let values = &computation.values;
    let behind_views = |mut id: ValueId| {
        while matches!(values[id].op, Op::View(_)) {
            id = values[id].operands[0];
        }
        id
    };
    for (id, value) in values.iter_enumerated().filter(|(_, value)| is_write(value)) {
        let [base, source] = [value.operands[0], value.operands[1]];
        let repeats = || {
            values
                .iter()
                .filter(|other| other.op == value.op && other.shape == value.shape)
                .nth(LEAST_REPEATS - 1)
                .is_some()
        };
        // A write of everything, as it lies, has no other purpose than to have its source stored.
        let is_whole = matches!(&value.op, Op::Update(region) if **region == View::whole(&value.shape));
        let is_on_a_fill = matches!(values[behind_views(base)].op, Op::Scalar(_));
        let fills = is_on_a_fill && !is_whole && computation.rewrites_most(id) && !repeats();
        let copies_edge =
            is_write(&values[base]) && !is_barrier[base] && behind_views(source) == base && computation.can_select(id);
        if !fills && !copies_edge {
            let base = computation.storage(base);
            is_barrier[id] = true;
            is_barrier[base] |= !is_given(&values[base]) && !computation.rewrites_most(id);
        }
    }
}

/// The large barriers that a value reads, through values that aren't barriers.
#[derive(Clone, Copy)]
struct Pinned {
    /// The first moment at which one of them would die, if all values were computed in their order.
    until: usize,
    first: ValueId,
    are_several: bool,
}

/// Marks the values that would keep large barriers alive for long if they waited for their users: a probe of each time step,
/// or a running sum of the steps.
fn mark_pinning(computation: &Computation, least_bytes: usize, is_barrier: &mut IndexVec<ValueId, bool>) {
    let values = &computation.values;
    let is_large = |id: ValueId| values[id].bytes() >= least_bytes;
    if is_barrier.iter().filter(|&&is_barrier| is_barrier).count() <= MOST_DELAY {
        return;
    }
    // Moments count the large barriers, but for small writes to them.
    let mut moments = IndexVec::<ValueId, usize>::with_capacity(values.len());
    let mut last_read = index_vec![0; values.len()];
    let mut now = 0;
    for (id, value) in values.iter_enumerated() {
        now += usize::from(is_barrier[id] && is_large(if is_write(value) { value.operands[1] } else { id }));
        moments.push(now);
        value.operands.iter().for_each(|&operand| last_read[operand] = now);
    }
    let own = |id: ValueId| is_large(id).then(|| Pinned { until: last_read[id], first: id, are_several: false });
    let mut pinned = IndexVec::<ValueId, Option<Pinned>>::with_capacity(values.len());
    let mut suspects = Vec::<ValueId>::new();
    for (id, value) in values.iter_enumerated() {
        suspects.extend_from_slice(&value.operands);
        while let Some(suspect) = suspects.pop() {
            let is_overdue = |pinned: &Pinned| pinned.until + MOST_DELAY < moments[id] && !is_barrier[suspect];
            let Some(Pinned { first, are_several, .. }) = pinned[suspect].filter(is_overdue) else { continue };
            let held = &values[suspect];
            let frees_several = are_several && !held.op.is_free() && held.size() <= values[first].size();
            let is_small = held.size() * SMALL_FRACTION <= values[first].size();
            is_barrier[suspect] = computation.storage(suspect) == suspect && (frees_several || is_small);
            pinned[suspect] = if is_barrier[suspect] { own(suspect) } else { None };
            if !is_barrier[suspect] {
                suspects.extend(&held.operands);
            }
        }
        let join = |a: Pinned, b: Pinned| Pinned {
            until: a.until.min(b.until),
            first: a.first,
            are_several: a.are_several || b.are_several || a.first != b.first,
        };
        let inherited = value.operands.iter().filter_map(|&operand| pinned[operand]).reduce(join);
        pinned.push(if is_barrier[id] || is_given(value) { own(id).filter(|_| is_barrier[id]) } else { inherited });
    }
}

impl<'a> Stages<'a> {
    /// Time steps are found among arrays of at least `tiled_bytes`.
    pub fn new(computation: &'a Computation, tiled_bytes: Option<usize>) -> Self {
        let values = &computation.values;
        let mut is_barrier: IndexVec<ValueId, bool> =
            values.iter().map(|value| matches!(value.op, Op::Control(_))).collect();
        mark_writes(computation, &mut is_barrier);
        if let Some(least_bytes) = tiled_bytes {
            mark_time_steps(computation, least_bytes, &mut is_barrier);
        }
        let pinned_bytes = tiled_bytes.map_or(LEAST_PINNED_BYTES, |bytes| bytes.min(LEAST_PINNED_BYTES));
        mark_pinning(computation, pinned_bytes, &mut is_barrier);
        let mut levels = (1..).step_by(2);
        let stored_at = is_barrier.iter().map(|&is_barrier| if is_barrier { levels.next() } else { None }).collect();
        let mut this = Self { computation, list: Vec::new(), stored_at, uses: index_vec![Uses::NONE; values.len()] };
        this.place_values();
        let mut stored: Vec<(Level, ValueId)> = values
            .indices()
            .filter(|&id| this.is_needed(id))
            .filter_map(|id| Some((this.stored_at[id]?, id)))
            .collect();
        stored.sort_unstable();
        let stage = |stored: &[(Level, ValueId)]| Stage {
            level: stored[0].0,
            results: stored.iter().map(|&(_, id)| id).collect(),
        };
        this.list = stored.chunk_by(|a, b| a.0 == b.0).map(stage).collect();
        this
    }

    fn is_needed(&self, id: ValueId) -> bool {
        self.uses[id].last >= self.uses[id].first
    }

    /// The last level that reads a stored value. A result is read after all levels.
    pub fn last_use(&self, id: ValueId) -> Level {
        self.uses[id].last
    }

    /// What can be told of each value from its operands.
    fn prospects(&self) -> IndexVec<ValueId, Prospect> {
        let values = &self.computation.values;
        let mut overwritten_at = index_vec![Level::MAX; values.len()];
        for (id, value) in values.iter_enumerated().rev().filter(|(_, value)| is_write(value)) {
            self.stored_at[id].inspect(|&level| overwritten_at[self.computation.storage(value.operands[0])] = level);
        }
        let has_barriers = self.stored_at.iter().any(Option::is_some);
        let mut prospects = IndexVec::<ValueId, Prospect>::with_capacity(values.len());
        for (id, value) in values.iter_enumerated() {
            let operands = || value.operands.iter().map(|&operand| prospects[operand]);
            let earliest = self.stored_at[id]
                .map_or(operands().map(|operand| operand.earliest).max().unwrap_or(0), |level| level + 1);
            let prospect = if !has_barriers {
                Prospect { earliest, deadline: Level::MAX, source_size: Size::ZERO }
            } else if is_given(value) || self.stored_at[id].is_some() {
                Prospect { earliest, deadline: overwritten_at[id], source_size: value.size() }
            } else {
                let deadline = operands().map(|operand| operand.deadline).min().unwrap_or(Level::MAX);
                Prospect {
                    earliest,
                    deadline,
                    source_size: operands().map(|operand| operand.source_size).fold(Size::ZERO, Size::at_least),
                }
            };
            prospects.push(prospect);
        }
        prospects
    }

    /// Goes from the results to the parameters, and decides what else is stored, and when.
    fn place_values(&mut self) {
        let computation = self.computation;
        let prospects = self.prospects();
        let mut must_be_stored = index_vec![false; computation.values.len()];
        for result in computation.results.iter().map(|&result| computation.storage(result)) {
            must_be_stored[result] = true;
            self.uses[result].add(Uses { first: prospects[result].earliest, last: Level::MAX, elements: Size::ZERO });
        }
        for (id, value) in computation.values.iter_enumerated().rev() {
            if !self.is_needed(id) {
                continue;
            }
            let uses = self.uses[id];
            let Prospect { earliest, deadline, source_size } = prospects[id];
            let is_shared = || uses.first < uses.last && self.pays_to_store(value, uses.elements, source_size);
            let outlives_source = || {
                earliest < deadline
                    && deadline < uses.last
                    && value.size() * SMALL_FRACTION <= source_size
                    && computation.storage(id) == id
            };
            if self.stored_at[id].is_none()
                && !is_given(value)
                && (must_be_stored[id] || is_shared() || outlives_source())
            {
                let latest = if earliest < deadline { uses.first.min(deadline) } else { uses.first };
                self.stored_at[id] = Some(latest & !1);
            }
            let own = match self.stored_at[id] {
                Some(level) => Uses { first: level, last: level, elements: value.size() },
                None => uses,
            };
            for &operand in &value.operands {
                let size = || computation.values[operand].size();
                let (operand, elements) = match value.op {
                    Op::Control(_) => (computation.storage(operand), Size::ZERO),
                    Op::Reduce(..) => (operand, own.elements.saturating_mul(size() / value.size())),
                    Op::Routine(_) | Op::Update(_) | Op::Scatter(_) => (operand, size()),
                    _ => (operand, own.elements),
                };
                must_be_stored[operand] |= matches!(value.op, Op::Control(_));
                self.uses[operand].add(Uses { elements, ..own });
            }
        }
    }

    /// Whether to store a value of which several stages read so many elements. One whose bits may depend on the kernel
    /// that it is in must be computed just once.
    fn pays_to_store(&self, value: &Value, elements: Size, source_size: Size) -> bool {
        let reduced = || self.computation.values[value.operands[0]].size() / value.size();
        match value.op {
            Op::Routine(_) => true,
            Op::Reduce(op, _) if op.depends_on_order(value.dtype) && reduced() > MOST_ORDERED => true,
            ref op => !op.is_free() && elements > value.size() && value.size() <= source_size.at_least(MOST_EXPANDED),
        }
    }

    /// A stage as a computation, whose parameters it may only read.
    pub fn extract(&self, stage: &Stage) -> Extract {
        let values = &self.computation.values;
        let is_argument =
            |id: ValueId| is_given(&values[id]) || self.stored_at[id].is_some_and(|level| level < stage.level);
        let mut members = BinaryHeap::with_capacity(USUAL_STAGE_VALUES);
        members.extend(stage.results.iter().copied());
        let mut order = Vec::with_capacity(USUAL_STAGE_VALUES);
        while let Some(id) = members.pop() {
            if order.last() != Some(&id) {
                order.push(id);
                if !is_argument(id) {
                    values[id].operands.iter().for_each(|&operand| members.push(operand));
                }
            }
        }
        order.reverse();
        let renamed = |id: &ValueId| ValueId::new(order.binary_search(id).expect("it is in the stage"));
        let mut extract = Extract::default();
        extract.computation.values.reserve(order.len());
        for &id in &order {
            let value = &values[id];
            let op = match value.op {
                _ if is_argument(id) => {
                    extract.arguments.push(id);
                    extract.computation.values.push(value.like(Op::Parameter(Parameter::READ), &[]));
                    continue;
                }
                Op::Scalar(scalar) => Op::Scalar(extract.scalars.push(scalar)),
                Op::Index { extent, check } => {
                    let is_first = self.stored_at[id].is_some() || self.uses[id].first == stage.level;
                    Op::Index { extent, check: check.filter(|_| is_first).map(|check| extract.checks.push(check)) }
                }
                ref op => op.clone(),
            };
            let operands = value.operands.iter().map(renamed).collect();
            extract.computation.values.push(Value {
                op,
                dtype: value.dtype,
                shape: Shape::from_slice(&value.shape),
                operands,
            });
        }
        extract.computation.results = stage.results.iter().map(renamed).collect();
        extract
    }
}

#[derive(Clone, Copy)]
struct Prospect {
    /// The first level after all the barriers that it needs.
    earliest: Level,
    /// The first level that writes to a stored array that it reads.
    deadline: Level,
    /// The elements in the largest such array.
    source_size: Size,
}
