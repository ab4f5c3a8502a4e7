//! Maps and column reductions on a GPU: each work-item takes a few runs of columns.

use frit_ir::Capabilities;

use super::{BUSY_GROUP_SIZE, MOST_INSTRUCTIONS, finish, group_size, narrowness, points, run_along, sub_group_size};
use crate::computation::MOST_SHORT_STRIDE;
use crate::describe::nest::{FUSED, Schedule, Stepping, Tail};
use crate::describe::spec::{COLUMN, INNER, Number, ROW, TermId};
use crate::describe::{Access, Description, MOST_UNROLLED_COST};
use crate::graph::reduction::RESIDENT_ITEMS;
use crate::schedule::nest::Nest;
use crate::size::Size;

/// The loads of one operand that a work-item keeps in flight in a serial loop. Drivers don't unroll it for us.
const SERIAL_POINTS: usize = 16;
/// With fewer rows or columns than this, stacking a work-item's runs would leave lanes idle or scatter their accesses.
const LEAST_STACKED: usize = 32;
/// The rows in a stack whose accesses are single elements. With four, a stencil has too few bytes in flight.
const DEEP_STACK: usize = 8;

/// The pairs of loads in which the first finds what the second found a row earlier.
fn repeated_loads(kernel: &Description) -> Vec<[TermId; 2]> {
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
        (from.has_array_of(to) && from.index.terms == to.index.terms).then(|| to.start() - from.start())
    };
    let pair = |later: &Access| {
        let earlier = loads().find(|earlier| distance(later, earlier) == Some(later.index.coefficient(row)))?;
        Some([later.term?, earlier.term?])
    };
    loads().filter_map(pair).collect()
}

/// The widest element, in bytes, of the accesses that go along the columns and down the inner loop.
fn streamed_size(kernel: &Description) -> Option<usize> {
    let is_streamed = |access: &&Access| kernel.step(access, COLUMN).abs() == 1 && kernel.step(access, INNER) != 0;
    kernel.accesses.iter().filter(is_streamed).map(|access| access.dtype.size()).max()
}

/// Whether every load in the inner loop serves all columns at once, as the centres do in a table of distances.
fn shares_loop(kernel: &Description) -> bool {
    let terms = kernel.accesses.iter().filter_map(|access| Some(&kernel.body.terms[access.term?]));
    let mut in_loop = terms.filter(|term| INNER.is_in(term.axes)).peekable();
    in_loop.peek().is_some() && in_loop.all(|term| !COLUMN.is_in(term.axes))
}

/// Whether a few long rows read the same cache lines, which would come from memory again for each row.
fn rows_share_lines(kernel: &Description) -> bool {
    let rows = kernel.extent(ROW);
    let is_shared = |access: &Access| kernel.step(access, ROW).abs() < kernel.step(access, COLUMN).abs();
    rows > 1
        && rows <= MOST_SHORT_STRIDE
        && rows * kernel.cluster.cost <= 2 * MOST_INSTRUCTIONS
        && kernel.accesses.iter().any(|access| access.term.is_some() && is_shared(access))
}

pub(in crate::schedule) fn map(kernel: &mut Description, device: &Capabilities) -> (Schedule, Size) {
    let rows = kernel.extent(ROW);
    let columns = kernel.extent(COLUMN);
    let cost = kernel.cluster.cost.max(1);
    let items = device.compute_units as usize * RESIDENT_ITEMS;
    let is_loop = kernel.body.loops[0].is_some_and(|inner| matches!(inner.extent, Number::Argument(_)));
    let fills_device = rows * columns >= items;
    let can_stack = || rows.at_most(columns) >= LEAST_STACKED;
    let in_flight = points(kernel, SERIAL_POINTS);
    let mut points = if fills_device { points(kernel, 4) } else { 1 };
    let (run, aligned) = run_along(kernel, COLUMN, points);
    // The rows of a scatter mostly go to rows, and neighbouring lanes' atomics then travel to memory together.
    let scatters_rows = kernel.cluster.scatter().is_some() && rows > 1;
    let mut run = if aligned && !scatters_rows { run } else { 1 };
    let mut depth = if is_loop { in_flight / points } else { 1 };
    let takes_all_rows = !is_loop && columns >= items && rows_share_lines(kernel);
    match streamed_size(kernel).filter(|_| is_loop) {
        // Without wide loads, it takes all of the device's work-items to keep enough bytes in flight.
        Some(_) if run == 1 => (points, depth) = (1, in_flight),
        Some(size) => depth = (depth * 4 / size.min(4)).min(SERIAL_POINTS),
        None if is_loop && rows * columns >= 2 * items && shares_loop(kernel) => {
            points = points.max(1 << (MOST_UNROLLED_COST / cost).clamp(1, 4).ilog2());
        }
        None if takes_all_rows => (points, run) = (rows.count(), 1),
        None if is_loop => {}
        None if run > 1 => points = self::points(kernel, 4 * narrowness(kernel)),
        None if fills_device && can_stack() => points = self::points(kernel, DEEP_STACK),
        None => {}
    }
    let size = group_size(device).min(if cost > MOST_INSTRUCTIONS / 2 { BUSY_GROUP_SIZE } else { usize::MAX });
    let unroll = points / run;
    let is_stacked = takes_all_rows || unroll > 1 && can_stack();
    if is_stacked {
        kernel.body.repeats = repeated_loads(kernel);
    }

    let mut nest = Nest::new(kernel, sub_group_size(device));
    if depth > 1 {
        nest = nest.stack(INNER, depth, Tail::Mask { sure: 1 }).serial(INNER, Stepping::Plain);
    }
    nest = nest.run(COLUMN, run, true);
    nest = match is_stacked {
        true => nest.stack(ROW, unroll, Tail::Clamp).bound(ROW, Tail::Branch).fuse().lanes(FUSED, size),
        false => nest.fuse().mask(FUSED).lanes(FUSED, size).unroll(FUSED, unroll),
    };
    finish(nest.groups(FUSED))
}
