//! Schedules for a CPU, where a work-group is one sub-group of a few vector registers, and loops over its share.

use frit_ir::{Capabilities, Type};
use index_vec::index_vec;

use super::nest::Nest;
use super::{interior, passes, prefetch, stack};
use crate::cut::cluster::Definition;
use crate::describe::nest::{Schedule, Stepping, Tail};
use crate::describe::spec::{
    Axis, CACHE_LINE, COLUMN, INNER, Linear, LinearId, Loop, Number, ROW, Store, Term, TermId, TermOp,
};
use crate::describe::{Access, Description};
use crate::graph::reduction::{FEW_ROWS, MOST_BAND_COLUMNS};
use crate::graph::{Graph, Kind, LOAD_COST, NodeId};
use crate::size::Size;

/// The instructions that one work-group should take: enough to hide its start, few enough to share work evenly.
const STRIP_WORK: u64 = 1 << 17;
/// Where the next launch follows a few strips behind, they must all fit the cache together.
const LONGEST_CACHED_STRIP: usize = 2048;
/// A stack goes through its rows once more for the ends of each strip, so it takes all but very long rows whole.
const STACKED_STRIP: usize = 1 << 15;
/// An operation that costs this much is a math function.
pub(super) const FUNCTION_COST: u64 = 16;
/// A math function has about this many values of its own alive at once.
const FUNCTION_VALUES: usize = 4;
/// AVX2 has so many vector registers, and the others twice as many.
const FEW_REGISTERS: u32 = 16;
/// The most instructions, over all interleaved registers. More would gain little, and take long to compile.
const MOST_INSTRUCTIONS: u64 = 2048;
/// A kernel of up to this many instructions waits for memory, which is faster when each step asks for few lines.
pub(super) const MOST_STREAMING_COST: u64 = 24;
const MOST_STEP_BYTES: usize = 128;
/// A step of up to this many instructions feels its masks, and is quick to compile twice.
const MOST_PEELED_INSTRUCTIONS: u64 = 768;
/// The steps in a row from which idle lanes in the last one hardly count.
const LEAST_WIDE_STEPS: usize = 16;
/// The rows in a band: enough that its accumulators' loads and stores hardly count, and few enough to share a set of
/// the first cache.
const BAND_ROWS: u64 = 4;
/// Narrow elements have fewer bytes to set against their accumulators.
const NARROW_BAND_ROWS: u64 = 8;
/// The steps along a row that are combined in narrow lanes, before they are widened for the accumulators.
const NARROW_STEPS: usize = 8;
/// Those steps prefetch together, and a burst of more bytes than this reads memory more slowly.
const MOST_BURST_BYTES: usize = 256;
/// A band is unrolled, and has fewer rows where they would take more instructions than this.
const BAND_INSTRUCTIONS: u64 = 512;
/// A strip in bands takes this many times the usual work, since memory is read faster in long runs.
const BAND_STRIPS: u64 = 16;
/// Aligning a team's stores takes one more step and mixes two cache lines, which a row of this many bytes hardly feels.
const LEAST_ALIGNED_BYTES: usize = 2 << 10;
/// A row of this many bytes hardly feels the two cache lines at its ends that are partly streamed.
const LEAST_MIXED_ROW_BYTES: usize = 16 << 10;
/// A strip of the rows that all others read stays in the second cache, and is still a long run of memory.
const SHARED_STRIP_BYTES: usize = 256 << 10;
/// Rows of at most so many registers stay in them, if there are enough to be worth a kernel for that length.
const MOST_RESIDENT_REGISTERS: usize = 16;
const LEAST_RESIDENT_ROWS: usize = 256;
/// So many short rows are worth gathering the pattern that they share.
const LEAST_FLAT_ROWS: usize = 256;
/// The short rows that a team takes at once, and the instructions beyond which they would take too long to compile.
const MOST_STACKED: usize = 4;
const MOST_STACKED_INSTRUCTIONS: u64 = 1024;

fn is_function(term: &Term) -> bool {
    match term.op {
        TermOp::Element(op) => op.cost() >= FUNCTION_COST,
        TermOp::Call(callee) => callee.size() >= FUNCTION_COST,
        _ => false,
    }
}

/// The widest sub-group whose values fit the registers. Its independent vectors hide each other's latency. A kernel
/// that `is_cached` finds even large arrays in the caches.
pub(super) fn lanes(
    kernel: &Description,
    extent: Size,
    interleaved: usize,
    is_cached: bool,
    device: &Capabilities,
) -> u32 {
    let narrowest = device.register_lanes;
    let live = interleaved * registers_alive(kernel).div_ceil(lanes_in_a_word(kernel));
    // A math function is one long chain, so a second vector gains more than its spills cost.
    let for_functions = if kernel.body.terms.iter().any(is_function) { 2 } else { 1 };
    let least =
        if interleaved == 1 { vectors_in_spite_of_spills(kernel, extent, device).max(for_functions) } else { 1 };
    let is_large = |access: &&Access| kernel.is_large(access, device);
    let widest = kernel.accesses.iter().filter(is_large).map(|access| access.dtype.size()).max();
    let streamed = widest.filter(|_| !is_cached && kernel.cluster.cost <= MOST_STREAMING_COST).unwrap_or(0);
    let fits = |&&lanes: &&u32| {
        let vectors = lanes / narrowest;
        let has_registers = vectors as usize * live <= device.vector_registers as usize;
        (vectors <= least || (has_registers && streamed * lanes as usize <= MOST_STEP_BYTES))
            && u64::from(vectors) * interleaved as u64 * kernel.cluster.cost <= MOST_INSTRUCTIONS
            && (kernel.axes[ROW].is_none() || extent >= lanes)
    };
    device.sub_group_sizes.iter().rev().filter(|&&lanes| lanes >= narrowest).find(fits).copied().unwrap_or(narrowest)
}

/// The lanes that 32 bits of a register hold: more than one in a map of nothing but narrow integers.
fn lanes_in_a_word(kernel: &Description) -> usize {
    let size = |term: &Term| if term.dtype.is_float() || is_function(term) { 4 } else { term.dtype.size() };
    let is_map = kernel.body.has_no_loops();
    kernel.body.terms.iter().map(size).max().filter(|_| is_map).map_or(1, |widest| (4 / widest).max(1))
}

/// A long kernel loses less by spilling than by waiting for its own results.
/// Two vectors are enough where much of it has 64 bits, or where four would give most registers to accumulators. With few
/// registers they are enough for a map of plain arithmetic too, which has so many values alive only if it has several chains.
fn vectors_in_spite_of_spills(kernel: &Description, extent: Size, device: &Capabilities) -> u32 {
    let cost = |term: &Term| if let TermOp::Element(op) = term.op { op.cost() } else { 0 };
    let wide = kernel.body.terms.iter().filter(|term| term.dtype.size() == 8).map(cost).sum::<u64>();
    let accumulators = kernel.body.terms.iter().filter(|term| matches!(term.op, TermOp::Reduce { .. })).count();
    let is_wide = 4 * wide > kernel.body.terms.iter().map(cost).sum();
    let is_plain_map = kernel.body.has_no_loops() && !kernel.body.terms.iter().any(is_function);
    let is_crowded = is_plain_map && device.vector_registers <= FEW_REGISTERS;
    let vectors = if is_wide || accumulators > 2 || is_crowded { 2 } else { 4 };
    let is_long = kernel.cluster.cost > MOST_STREAMING_COST
        && extent >= LEAST_WIDE_STEPS * (vectors * device.register_lanes) as usize;
    if is_long { vectors } else { 1 }
}

/// The most vector registers that the terms hold at once, at the narrowest width.
fn registers_alive(kernel: &Description) -> usize {
    let terms = &kernel.body.terms;
    let registers = |id: TermId| match terms[id].op {
        TermOp::Scalar(_) | TermOp::Zero => 0,
        _ => (Type::of(terms[id].dtype).bits() / 32) as usize,
    };
    let mut is_alive = index_vec![false; terms.len()];
    kernel.body.stores.iter().for_each(|store| is_alive[store.term] = true);
    let mut alive: usize = terms.indices().filter(|&id| is_alive[id]).map(registers).sum();
    let mut most = alive;
    for (id, term) in terms.iter_enumerated().rev() {
        // A reduction's accumulator lives while its operand is computed.
        if is_alive[id] && !matches!(term.op, TermOp::Reduce { .. }) {
            alive -= registers(id);
        }
        for operand in term.inputs() {
            alive += if std::mem::replace(&mut is_alive[operand], true) { 0 } else { registers(operand) };
        }
        most = most.max(alive + if is_function(term) { FUNCTION_VALUES * registers(id) } else { 0 });
    }
    most
}

/// The registers that the widest value takes, at the narrowest width.
pub(super) fn registers_of_a_value(kernel: &Description) -> usize {
    1 + usize::from(kernel.body.terms.iter().any(|term| term.dtype.size() == 8))
}

/// Whether there is an inner loop that isn't unrolled.
fn has_inner_loop(kernel: &Description) -> bool {
    kernel.body.loops[0].is_some_and(|inner| matches!(inner.extent, Number::Argument(_)))
}

/// The math functions that take turns: as many as the registers hold.
fn chains(kernel: &Description, lanes: u32, device: &Capabilities) -> usize {
    let registers = (lanes / device.register_lanes) as usize * registers_of_a_value(kernel) * FUNCTION_VALUES;
    if kernel.body.terms.iter().any(is_function) { (device.vector_registers as usize / registers).max(1) } else { 1 }
}

/// How the innermost loop takes its steps.
pub(super) fn stepping(kernel: &Description, lanes: u32, device: &Capabilities) -> Stepping {
    let is_short = u64::from(lanes / device.register_lanes) * kernel.cluster.cost <= MOST_PEELED_INSTRUCTIONS;
    let peels = is_short && !kernel.body.terms.iter().any(is_function) && kernel.body.kept.is_empty();
    if peels { Stepping::Peeled(None) } else { Stepping::Plain }
}

/// The schedule of a nest whose work-group is one sub-group, and the number of those.
pub(super) fn finish(nest: Nest, device: &Capabilities) -> (Schedule, Size) {
    let (kernel, schedule, groups) = nest.finish();
    (Schedule { is_simd: true, chains: chains(kernel, schedule.group_size, device), ..schedule }, groups)
}

/// The rows in a band, if the kernel is one pass down the columns of an array that it reads once.
fn band(graph: &Graph, kernel: &Description, lanes: u32, device: &Capabilities) -> Option<usize> {
    let body = &kernel.body;
    let [Some(inner)] = body.loops[..] else { return None };
    let is_read_once = |access: &Access| {
        let step = |axis: Axis| kernel.axes[axis].map(|atom| access.index.coefficient(atom).abs());
        step(COLUMN) == Some(Size::ONE) && step(INNER).is_some_and(|step| step > 1) && step(ROW) != Some(Size::ZERO)
    };
    // Bands have an order of their own, so they take no reduction that another kernel may repeat.
    let may_nest = |node: NodeId| matches!(&graph.nodes[node].kind, Kind::Reduce(reduction) if reduction.nests());
    let mut computed = kernel.cluster.items.iter().filter(|item| matches!(item.definition, Definition::Reduce(..)));
    // A reduction's state is at most two values of eight bytes.
    let bytes = computed.clone().count() * 16 * MOST_BAND_COLUMNS;
    let fits = matches!(inner.extent, Number::Argument(_))
        && passes::passes(body).len() == 1
        && bytes <= device.usual_local_bytes()
        && kernel.accesses.iter().any(is_read_once)
        && !computed.any(|item| may_nest(item.node));
    let per_row = u64::from(lanes / device.register_lanes) * kernel.cluster.cost;
    let is_narrow = kernel.accesses.iter().filter(|access| is_read_once(access)).all(|access| access.dtype.size() < 4);
    let most = if is_narrow { NARROW_BAND_ROWS } else { BAND_ROWS };
    fits.then(|| (BAND_INSTRUCTIONS / per_row.max(1)).clamp(1, most) as usize)
}

/// The elements that each lane holds at once, where it takes a short row. Beside a loop, in which the time goes, they don't
/// count: they can wait in memory.
fn short_row(kernel: &Description) -> usize {
    if has_inner_loop(kernel) {
        return 1;
    }
    let steps = |each: &Loop| if let Number::Fixed(steps) = each.extent { Some(steps) } else { None };
    let is_stride = |&steps: &i64| kernel.accesses.iter().any(|access| kernel.step(access, COLUMN) == steps);
    kernel.body.loops.iter().flatten().filter_map(steps).filter(is_stride).fold(1, i64::max) as usize
}

/// The length of a map's short rows, if all that moves from one of them to the next goes through them without a gap.
/// Lanes can then follow memory, and what else changes along a row is a pattern that repeats.
fn flat_rows(kernel: &Description) -> Option<usize> {
    let body = &kernel.body;
    let [Some(Loop { extent: Number::Fixed(len @ 2..), .. })] = body.loops[..] else { return None };
    let is_flat = |linear: &Linear| {
        let moving = linear.terms.iter().filter(|&&(atom, _)| body.axes_of(atom) >> COLUMN != 0);
        let factors = [COLUMN, INNER].map(|axis| body.factor(linear, axis));
        factors[0].is_none() || (factors == [len, 1].map(|factor| Some(Number::Fixed(factor))) && moving.count() == 2)
    };
    let fits = kernel.extent(COLUMN) >= LEAST_FLAT_ROWS
        && body.terms.iter().all(|term| !matches!(term.op, TermOp::Reduce { .. }))
        && body.linears.iter().all(is_flat)
        && body.stores.iter().all(|store| body.sweeps(store));
    fits.then_some(len as usize)
}

/// The index of a streaming store that each row must align, since the rows have an odd length. Where a step is less than
/// a cache line, streaming and plain stores would share the lines at a row's ends and flush each other, so short rows don't
/// stream.
pub(super) fn align_streams(kernel: &mut Description, lanes: usize) -> Option<LinearId> {
    let columns = kernel.extent(COLUMN);
    let body = &kernel.body;
    if kernel.extent(ROW) == 1 || !body.stores.iter().any(|store| store.streaming) || columns.is_multiple_of(lanes) {
        return None;
    }
    let is_mixed = |size: usize| size * lanes < CACHE_LINE && columns * size < LEAST_MIXED_ROW_BYTES;
    let keeps = |store: &Store| body.sweeps(store) || !is_mixed(body.buffers[store.buffer].0.size());
    let streaming: Vec<bool> = body.stores.iter().map(|store| store.streaming && keeps(store)).collect();
    kernel.body.stores.iter_mut().zip(streaming).for_each(|(store, streaming)| store.streaming = streaming);
    kernel.body.stores.iter().find(|store| store.streaming && !kernel.body.sweeps(store)).map(|store| store.index)
}

/// If all rows of a map read some that are too long for the caches, the bytes that those have in a column. Consecutive
/// work-groups then take the same strip of each row, so that those come from memory once.
fn shared_long_rows(kernel: &Description, device: &Capabilities) -> Option<usize> {
    let is_map = kernel.body.has_no_loops() && kernel.cluster.scatter().is_none();
    // A costlier kernel hides the loads, and needs shorter strips to share its work.
    if kernel.axes[ROW].is_none() || !is_map || kernel.cluster.cost > MOST_STREAMING_COST {
        return None;
    }
    let is_shared = |access: &&Access| {
        kernel.cluster.space.is_affine(&access.index)
            && kernel.step(access, ROW) == 0
            && kernel.is_large(access, device)
    };
    kernel.accesses.iter().filter(is_shared).map(|access| access.dtype.size()).reduce(|sum, size| sum + size)
}

pub(super) fn strips(graph: &Graph, kernel: &mut Description, device: &Capabilities) -> (Schedule, Size) {
    let rows = kernel.extent(ROW);
    let columns = kernel.extent(COLUMN);
    let flat = flat_rows(kernel);
    let lanes =
        lanes(kernel, columns, if flat.is_some() { 1 } else { short_row(kernel) }, graph.is_in_wavefront, device);
    let band = band(graph, kernel, lanes, device);
    let stepping = match stepping(kernel, lanes, device) {
        // Where each lane has a loop of its own, that is where the time goes.
        _ if band.is_none() && has_inner_loop(kernel) => Stepping::Plain,
        Stepping::Peeled(_) if band.is_none() && flat.is_none() => Stepping::Peeled(interior::find(kernel)),
        stepping => stepping,
    };
    // A few long steps lose nanoseconds to their masks, and a second copy without those takes long to compile.
    let is_brief = kernel.cluster.cost > MOST_STREAMING_COST && rows * columns < LEAST_WIDE_STEPS * lanes as usize;
    let stepping = if is_brief && matches!(stepping, Stepping::Peeled(None)) { Stepping::Plain } else { stepping };
    let stacked = graph.is_in_wavefront.then(|| stack::plan(kernel, &stepping, device)).flatten();
    let (lanes, stack) = stacked.map_or((lanes, None), |(lanes, stack)| (lanes, Some(stack)));
    let work = kernel.cluster.work / (rows * columns) + LOAD_COST;
    let mut unit = Size::from(lanes);
    let shared_size = if graph.is_in_wavefront { None } else { shared_long_rows(kernel, device) };
    let strip = match band {
        None if let Some(size) = shared_size => (SHARED_STRIP_BYTES / size).into(),
        None if stack.is_some() => STACKED_STRIP.into(),
        None if graph.is_in_wavefront && rows == 1 => {
            // A strip then has whole rows of the array.
            unit *= kernel.cluster.space.size(kernel.cluster.outer().get(1..).unwrap_or_default());
            (Size::from(STRIP_WORK) / work).between(1, LONGEST_CACHED_STRIP)
        }
        None => (Size::from(STRIP_WORK) / work).at_least(1),
        Some(_) => {
            let longest = (Size::from(BAND_STRIPS * STRIP_WORK) / work).at_least(rows * columns / FEW_ROWS);
            columns.div_ceil(columns.div_ceil(longest.between(1, MOST_BAND_COLUMNS)))
        }
    };
    let strip = strip.next_multiple_of(unit);

    let align = align_streams(kernel, lanes as usize);
    let depth = stack.as_ref().map_or(1, |stack| stack.depth);
    prefetch::in_strips(kernel, lanes, band.is_some(), graph.is_in_wavefront.then_some(depth), device);
    // Unless the first of equals must win, a band's rows lie far apart, so that each goes on where it stopped.
    let gives_position = |term: &Term| matches!(term.op, TermOp::Reduce { op, .. } if op.gives_position());
    let spreads = !kernel.body.terms.iter().any(gives_position);

    let mut nest = Nest::new(kernel, lanes);
    if let Some(rows) = band {
        nest = nest.bound(INNER, Tail::Mask { sure: 1 }).unroll(INNER, rows);
    }
    nest = match flat {
        Some(len) => nest.flatten(len, lanes as usize),
        None => nest.mask(COLUMN).lanes(COLUMN, lanes as usize),
    };
    nest = nest.serial(COLUMN, stepping);
    if band.is_some() {
        nest = nest.serial(INNER, Stepping::Hoisted { spreads });
    }
    let nest = nest.align(COLUMN, align).share_rows(stack).tile(COLUMN, strip);
    finish(
        if shared_size.is_some() { nest.groups(ROW).groups(COLUMN) } else { nest.groups(COLUMN).groups(ROW) },
        device,
    )
}

/// Whether a kernel only reduces narrow integers, and takes few instructions for each.
fn reduces_narrowly(kernel: &Description) -> bool {
    let body = &kernel.body;
    let mut reductions = body.terms.indices().filter(|&id| matches!(body.terms[id].op, TermOp::Reduce { .. }));
    let has_narrow_loads = kernel.accesses.iter().all(|access| access.term.is_none() || access.dtype.size() < 4);
    reductions.all(|id| body.narrow_operand(id).is_some())
        && has_narrow_loads
        && !body.stores.iter().any(|store| body.sweeps(store))
        && kernel.cluster.cost <= MOST_STREAMING_COST
}

pub(super) fn teams(kernel: &mut Description, device: &Capabilities) -> (Schedule, Size) {
    let [rows, interleaved, len] = [ROW, COLUMN, INNER].map(|axis| kernel.extent(axis));
    let interleaved = interleaved.count();
    let vectors = len.div_ceil(device.register_lanes);
    let most_resident = MOST_RESIDENT_REGISTERS / registers_of_a_value(kernel);
    let resident =
        rows >= LEAST_RESIDENT_ROWS && vectors <= most_resident && vectors * kernel.cluster.cost <= MOST_INSTRUCTIONS;
    let widest = device.sub_group_sizes[device.sub_group_sizes.len() - 1];
    let (vectors, size) = if resident {
        (vectors.count(), device.register_lanes)
    } else if interleaved == 1 && reduces_narrowly(kernel) && len >= LEAST_WIDE_STEPS * NARROW_STEPS * widest as usize {
        let large = kernel.accesses.iter().filter(|access| kernel.is_large(access, device));
        let fitting = large.map(|access| (MOST_BURST_BYTES / NARROW_STEPS / access.dtype.size()) as u32);
        (NARROW_STEPS, fitting.fold(widest, u32::min).max(device.register_lanes))
    } else {
        (1, lanes(kernel, len, interleaved, false, device))
    };
    let body = &mut kernel.body;
    let streamed = body.stores.iter().find(|store| store.streaming && body.sweeps(store));
    let streamed = streamed.map(|store| (store.index, len * body.buffers[store.buffer].0.size()));
    let is_odd = streamed.is_some() && rows > 1 && !len.is_multiple_of(size);
    let align = streamed.filter(|&(_, bytes)| is_odd && bytes >= LEAST_ALIGNED_BYTES).map(|(index, _)| index);
    if is_odd && align.is_none() {
        // Where rows meet inside a cache line, a streaming store and a plain one would each flush the other.
        body.stores.iter_mut().for_each(|store| store.streaming = false);
    }
    let has_limit = body.loops[0].is_some_and(|inner| inner.limit.is_some());
    let sure = if resident && !has_limit { vectors - 1 } else { 0 };
    let most_vectors = most_resident.min((MOST_STACKED_INSTRUCTIONS / kernel.cluster.cost.max(1)) as usize);
    let stacked =
        if resident && !has_limit && interleaved == 1 { (most_vectors / vectors).clamp(1, MOST_STACKED) } else { 1 };
    let passes = passes::plan(kernel, resident, device);
    prefetch::in_teams(kernel, &passes, device);
    let stepping = stepping(kernel, size, device);

    let mut nest =
        Nest::new(kernel, size).bound(INNER, Tail::Mask { sure }).lanes(INNER, size as usize).unroll(INNER, vectors);
    if !resident {
        nest = nest.serial(INNER, stepping).align(INNER, align);
    }
    // One short row alone would be one long chain of instructions.
    finish(nest.unroll(COLUMN, interleaved).stack(ROW, stacked, Tail::Clamp).groups(ROW), device)
}
