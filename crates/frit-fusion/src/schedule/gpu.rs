//! Schedules for a GPU, where speed comes from wide accesses and from many of them in flight.

use frit_ir::Capabilities;

use crate::ReduceOp;
use crate::cluster::{Cluster, Definition, Item, Memory};
use crate::describe::{Access, Description};
use crate::graph::Graph;
use crate::reduction::{RESIDENT_ITEMS, has_fixed_order};
use crate::spec::{COLUMN, INNER, Number, ROW, Schedule, WorkLayout};
use crate::tape::ACCESS_BYTES;

/// Small enough that several work-groups share a compute unit, whatever their registers.
const GROUP_SIZE: usize = 256;
/// The instructions up to which a work-item takes several points. Longer code hides latency by itself, and the
/// driver takes about 0.07 ms to compile each instruction.
const MOST_INSTRUCTIONS: u64 = 224;
/// Up to here a map takes two points all the same, since with one it has too few loads in flight to reach memory's speed.
const MOST_PAIRED_INSTRUCTIONS: u64 = 256;
/// Loading a scalar is an instruction too, which points share. With one scalar for so many instructions, a map of up to
/// twice that length takes two points.
const INSTRUCTIONS_PER_SCALAR: u64 = 8;
/// The most instructions for a row in registers, which saves whole passes through memory.
const MOST_RESIDENT_INSTRUCTIONS: u64 = 4096;
/// The loads of one operand that a work-item keeps in flight in a serial loop. Drivers don't unroll it for us.
const SERIAL_POINTS: usize = 16;
/// The elements of a row that each work-item should hold in registers.
const RESIDENT_POINTS: usize = 16;
/// With fewer rows or columns than this, stacking a work-item's runs would leave lanes idle or scatter their accesses.
const LEAST_STACKED: usize = 32;
/// The fewest work-items in a team: together they read a whole 32-byte sector.
const LEAST_TEAM: usize = 8;
/// With a shorter row for each, work-items still use most of the sectors that they touch together.
const LEAST_SHARED_ROW: usize = 5;

pub(crate) fn group_size(device: &Capabilities) -> usize {
    GROUP_SIZE.min(device.sure_group_size as usize)
}

/// The narrowest in which the sub-groups of the largest team can combine their results.
pub(crate) fn sub_group_size(device: &Capabilities) -> u32 {
    let mut sizes = device.sub_group_sizes.iter().copied();
    sizes.find(|size| size * size >= device.sure_group_size).expect("a sub-group has a lane for each sub-group")
}

/// The points that a work-item takes at once: `wanted`, or a lower power of two for long code.
pub(super) fn points(kernel: &Description, wanted: usize) -> usize {
    let cost = kernel.cluster.cost.max(1);
    let has_many_scalars = kernel.body.scalars.len() as u64 * INSTRUCTIONS_PER_SCALAR >= cost;
    let most_paired = MOST_PAIRED_INSTRUCTIONS << u32::from(has_many_scalars);
    let least = if cost <= most_paired && kernel.body.loops.iter().all(Option::is_none) { 2 } else { 1 };
    1 << ((MOST_INSTRUCTIONS / cost) as usize).max(least).min(wanted).ilog2()
}

/// The elements of the largest array that fit in a word. It takes so many more points to keep as many bytes in flight.
fn narrowness(kernel: &Description) -> usize {
    let largest = kernel.accesses.iter().max_by_key(|access| kernel.bytes_of(access));
    largest.map_or(1, |access| (4 / access.dtype.size()).max(1))
}

/// The longest run along `axis`, up to `most`, that every access that moves along it could take in one piece, and
/// whether their offsets let them.
fn run_along(kernel: &Description, axis: usize, most: usize) -> (usize, bool) {
    let (Some(atom), space) = (kernel.axes[axis], &kernel.cluster.space) else { return (1, true) };
    let along = space.axes_of_atom(atom);
    let moving = || kernel.accesses.iter().filter(|access| space.axes_of([&access.index]) & along != 0);
    let widest = moving().map(|access| access.dtype.size()).max().unwrap_or(1);
    let run = (ACCESS_BYTES / widest).min(most).min(4);

    let divides = |number: i64| number % run as i64 == 0;
    let strides_fit = moving().all(|access| {
        access.index.terms.iter().all(|&(other, factor)| match other == atom {
            true => factor == 1,
            false => space.axes_of_atom(other) & along == 0 && divides(factor),
        })
    });
    let terms = &kernel.body.terms;
    let mut guards = kernel.accesses.iter().filter_map(|access| terms[access.term?].operands.first());
    let limit = kernel.cluster.inner.as_ref().and_then(|inner| inner.limit.as_ref()).filter(|_| axis == INNER);
    let ends_evenly = divides(kernel.extent(axis) as i64) && limit.is_none_or(|limit| divides(limit.constant));
    if !strides_fit || !ends_evenly || guards.any(|&guard| terms[guard].axes >> axis & 1 != 0) || run == 1 {
        return (1, true);
    }
    (run, moving().all(|access| access.memory.is_aligned() && divides(access.index.constant)))
}

/// The pairs of loads in which the first finds what the second found a row earlier.
fn repeated_loads(kernel: &Description) -> Vec<[usize; 2]> {
    let (Some(row), space) = (kernel.axes[ROW], &kernel.cluster.space) else { return Vec::new() };
    let is_plain = |access: &&Access| {
        let mut atoms = access.index.terms.iter().map(|&(atom, _)| atom);
        let term = access.term.map(|term| &kernel.body.terms[term]);
        term.is_some_and(|term| term.inputs().next().is_none() && term.axes >> INNER == 0)
            && access.index.coefficient(row) != 0
            && atoms.all(|atom| atom == row || space.axes_of_atom(atom) & space.axes_of_atom(row) == 0)
    };
    let loads = || kernel.accesses.iter().filter(is_plain);
    let distance = |from: &Access, to: &Access| {
        let offsets = match (&from.memory, &to.memory) {
            (from, to) if from == to => 0,
            (Memory::Input(from), Memory::Input(to)) => from.distance_to(to)? as i64,
            _ => return None,
        };
        let constants = to.index.constant.checked_sub(from.index.constant)?;
        offsets.checked_add(constants).filter(|_| from.index.terms == to.index.terms)
    };
    let pair = |later: &Access| {
        let earlier = loads().find(|earlier| distance(later, earlier) == Some(later.index.coefficient(row)))?;
        Some([later.term?, earlier.term?])
    };
    loads().filter_map(pair).collect()
}

/// The widest element, in bytes, of the accesses that go along the columns and down the inner loop.
fn streamed_size(kernel: &Description) -> Option<usize> {
    let step = |access: &Access, axis: usize| kernel.axes[axis].map_or(0, |atom| access.index.coefficient(atom));
    let streamed = kernel.accesses.iter().filter(|access| step(access, COLUMN).abs() == 1 && step(access, INNER) != 0);
    streamed.map(|access| access.dtype.size()).max()
}

pub(super) fn runs(kernel: &mut Description, device: &Capabilities) -> (Schedule, usize) {
    let (rows, columns) = (kernel.extent(ROW), kernel.extent(COLUMN));
    let fills_device = rows * columns >= device.compute_units as usize * RESIDENT_ITEMS;
    let is_loop = kernel.body.loops[0].is_some_and(|inner| matches!(inner.extent, Number::Argument(_)));
    let (mut points, in_flight) = (if fills_device { points(kernel, 4) } else { 1 }, points(kernel, SERIAL_POINTS));
    let (run, aligned) = run_along(kernel, COLUMN, points);
    let run = if aligned { run } else { 1 };
    let mut depth = if is_loop { in_flight / points } else { 1 };
    match streamed_size(kernel).filter(|_| is_loop) {
        // Without wide loads, it takes all of the device's work-items to keep enough bytes in flight.
        Some(_) if run == 1 => (points, depth) = (1, in_flight),
        Some(size) => depth = (depth * 4 / size.min(4)).min(SERIAL_POINTS),
        None if run > 1 && !is_loop => points = self::points(kernel, 4 * narrowness(kernel)),
        None => {}
    }
    let (size, sub_group_size, unroll) = (group_size(device), sub_group_size(device), points / run);
    let stacked = unroll > 1 && rows.min(columns) >= LEAST_STACKED;
    let repeats = if stacked { repeated_loads(kernel) } else { Vec::new() };
    let (count, groups) = match stacked {
        true => (rows, (rows.div_ceil(unroll) * columns / run).div_ceil(size)),
        false => (rows * columns / run, (rows * columns / run).div_ceil(size * unroll)),
    };
    let (count, per_row) = (kernel.number(count), (rows > 1).then(|| kernel.divisor(columns / run)));
    let layout = WorkLayout::Runs { count, per_row, stack: stacked.then_some(repeats), depth };
    (Schedule { group_size: size as u32, sub_group_size, run, unroll, layout }, groups)
}

/// Whether a short row that is reduced and then swept gets a work-item for each element, and not one for all.
pub(super) fn shares_short_rows(graph: &Graph, cluster: &Cluster, device: &Capabilities) -> bool {
    let Some(inner) = cluster.inner.as_ref().filter(|inner| inner.limit.is_none()) else { return false };
    let (len, Some(&last)) = (cluster.space.size(&inner.axes), inner.axes.last()) else { return false };
    // Of the reductions whose order matters, a team keeps only a real sum's.
    let suits = |item: &Item| match &item.definition {
        Definition::Load(_, index) => index.coefficient(last).unsigned_abs() <= 1,
        Definition::Reduce(op, ..) => *op != ReduceOp::Prod,
        _ => !graph.nodes[item.node].dtype.is_complex(),
    };
    has_fixed_order(len)
        && (LEAST_SHARED_ROW..=sub_group_size(device) as usize).contains(&len)
        && cluster.outputs.iter().any(|output| output.index.coefficient(last) == 1)
        && cluster.items.iter().all(suits)
}

pub(super) fn short_teams(kernel: &mut Description, device: &Capabilities) -> (Schedule, usize) {
    let (rows, len, group_size) = (kernel.extent(ROW), kernel.extent(INNER), group_size(device));
    kernel.body.loops[0].as_mut().expect("a row is a loop").extent = Number::Fixed(len as i64);
    let (size, sub_group_size) = (len.next_power_of_two(), sub_group_size(device));
    let layout = WorkLayout::Teams {
        size: size as u32,
        rows: kernel.number(rows),
        resident: true,
        aligned: true,
        full: 0,
        abreast: 1,
        stacked: 1,
    };
    let schedule = Schedule { group_size: group_size as u32, sub_group_size, run: 1, unroll: 1, layout };
    (schedule, rows.div_ceil(group_size / size))
}

pub(super) fn teams(kernel: &mut Description, device: &Capabilities) -> (Schedule, usize) {
    let (rows, len, sub_group_size) = (kernel.extent(ROW), kernel.extent(INNER), sub_group_size(device));
    let body = &kernel.body;
    let rereads = body.terms.iter().any(|term| term.phase > 1) || body.stores.iter().any(|store| body.sweeps(store));
    let most_team = if rereads || rows < device.compute_units as usize {
        device.sure_group_size as usize
    } else {
        group_size(device)
    };
    let narrowness = if rereads { 1 } else { narrowness(kernel) };
    let size = len.div_ceil(RESIDENT_POINTS * narrowness).next_power_of_two().clamp(LEAST_TEAM, most_team);

    let share = len.div_ceil(size).next_power_of_two();
    let resident =
        rereads && share <= 2 * RESIDENT_POINTS && share as u64 * kernel.cluster.cost <= MOST_RESIDENT_INSTRUCTIONS;
    let points = if resident { share } else { points(kernel, 8 * narrowness.min(2)).min(share) };
    let (run, aligned) = run_along(kernel, INNER, points);
    // Teams that fit in a sub-group need no barrier, so several share a work-group.
    let group_size = if size <= sub_group_size as usize { group_size(device) } else { size };
    let layout = WorkLayout::Teams {
        size: size as u32,
        rows: kernel.number(rows),
        resident,
        aligned,
        full: 0,
        abreast: 1,
        stacked: 1,
    };
    let schedule = Schedule { group_size: group_size as u32, sub_group_size, run, unroll: points / run, layout };
    (schedule, rows.div_ceil(group_size / size))
}
