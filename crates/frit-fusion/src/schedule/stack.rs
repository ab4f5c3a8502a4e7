//! Stacks the rows of a stencil in a CPU's wavefront. Such a kernel waits for the second cache, from which it loads each row
//! once for every row of results that needs it. A few rows of results that are computed together share those loads.

use std::ops::Range;

use frit_ir::Capabilities;

use super::cpu::registers_of_a_value;
use crate::cut::index::AtomId;
use crate::cut::pieces::{Around, intersection};
use crate::describe::nest::{Interior, Settled, Stack, Stepping, Tap, Tapped};
use crate::describe::spec::{CACHE_LINE, COLUMN, PointerId, ROW, TermId, TermOp};
use crate::describe::{Access, Description};
use crate::operation::ElementOp;
use crate::size::Size;

/// Deeper stacks have more rows in use than a set of the first cache has lines.
const DEPTH: usize = 4;
/// The distances between taps are a class of kernels. A load that is further off starts a group of its own.
const MOST_DISTANCE: i64 = 8;
/// Shorter rows spend too much of their time at the borders, which aren't stacked.
const LEAST_COLUMNS: usize = 256;
/// A stencil of two rows has too little to share.
const LEAST_HEIGHT: usize = 3;
/// Narrower elements are widened as they are loaded, so that a step has only a part of a cache line.
const LEAST_ELEMENT_BYTES: usize = 4;
/// A costlier kernel hides its loads.
const MOST_COST: u64 = 96;
/// The values that a row's arithmetic holds at once, beside its taps.
const WORKING_VALUES: usize = 3;

/// A load as it is around the middle: `start + row * pitch + column`, counted from the start of its array.
struct Even<'a> {
    access: &'a Access,
    load: TermId,
    start: Size,
    pitch: Size,
    /// The rows and the columns in which that holds.
    spans: [Range<Size>; 2],
}

impl<'a> Even<'a> {
    fn new(access: &'a Access, load: TermId, middle: &[Around; 2]) -> Option<Self> {
        let mut start = access.start();
        let mut steps = [Size::ZERO; 2];
        let mut spans = middle.each_ref().map(Around::whole);
        for &(atom, factor) in &access.index.terms {
            let (axis, piece) = (0..2).find_map(|axis| Some((axis, middle[axis].piece_of(atom)?)))?;
            start += factor * piece.intercept;
            steps[axis] += factor * piece.slope;
            spans[axis] = intersection(&spans[axis], &piece.span);
        }
        let [pitch, step] = steps;
        (step == 1 && access.dtype.size() >= LEAST_ELEMENT_BYTES && pitch >= LEAST_COLUMNS).then_some(Self {
            access,
            load,
            start,
            pitch,
            spans,
        })
    }

    /// Its place among the taps around another load, if it is near enough.
    fn near(&self, center: &Self) -> Option<Tap> {
        if !self.access.has_array_of(center.access) || self.pitch != center.pitch {
            return None;
        }
        let distance = self.start - center.start;
        let row = (distance + self.pitch / 2 + self.pitch * MOST_DISTANCE) / self.pitch - MOST_DISTANCE;
        let column = distance - row * self.pitch;
        let is_near = row.abs() <= MOST_DISTANCE && column.abs() <= MOST_DISTANCE;
        is_near.then(|| Tap { row: row.fixed(), column: column.fixed(), load: self.load })
    }
}

/// The loads that lie near one of them.
struct Neighbours<'e, 'a> {
    center: &'e Even<'a>,
    /// In row-major order.
    taps: Vec<Tap>,
}

impl Neighbours<'_, '_> {
    /// The rows from the first to the last of some taps.
    fn height<'t>(mut taps: impl Iterator<Item = &'t Tap>) -> usize {
        let first = taps.next().map_or(0, |tap| tap.row);
        taps.last().map_or(1, |tap| (tap.row - first) as usize + 1)
    }

    /// A tap's value is kept for the taps above it in the same column.
    fn values_alive(&self) -> usize {
        let mut columns: Vec<i64> = self.taps.iter().map(|tap| tap.column).collect();
        columns.sort_unstable();
        columns.dedup();
        columns.into_iter().map(|column| Self::height(self.taps.iter().filter(|tap| tap.column == column))).sum()
    }

    /// The center's buffer argument, and its start from there.
    fn origin(&self, kernel: &Description) -> (PointerId, Size) {
        let Even { access, load, start, .. } = *self.center;
        let TermOp::Load { buffer, .. } = kernel.body.terms[load].op else { unreachable!("it is a load") };
        let in_argument = kernel.buffers[buffer].1 / access.dtype.size();
        (buffer, start - access.start() + access.index.constant - in_argument)
    }
}

fn even_loads<'a>(kernel: &'a Description, interior: Option<&Interior>, axes: [AtomId; 2]) -> Vec<Even<'a>> {
    let space = &kernel.cluster.space;
    let middle = axes.map(|axis| space.around(axis, space.extent(axis) / 2));
    let mut loads: Vec<Even> = Vec::new();
    for access in &kernel.accesses {
        let is_new = |&load: &TermId| loads.iter().all(|known| known.load != load);
        let load = access.term.filter(is_new).filter(|&load| is_unguarded(kernel, load, interior));
        loads.extend(load.and_then(|load| Even::new(access, load, &middle)));
    }
    // The first of some neighbours is their center. Vectors are loaded at its columns, which should be aligned.
    loads.sort_by_key(|load| !load.start.is_multiple_of(load.pitch));
    loads
}

fn group<'e, 'a>(loads: &'e [Even<'a>]) -> Vec<Neighbours<'e, 'a>> {
    let mut groups: Vec<Neighbours> = Vec::new();
    for load in loads {
        match groups.iter_mut().find_map(|group| Some((load.near(group.center)?, group))) {
            Some((tap, group)) => group.taps.push(tap),
            None => groups.push(Neighbours { center: load, taps: vec![Tap { load: load.load, row: 0, column: 0 }] }),
        }
    }
    groups.iter_mut().for_each(|group| group.taps.sort_by_key(|tap| (tap.row, tap.column)));
    groups
}

/// The widest sub-group whose values fit the registers. A step of less than a cache line would be slower than single rows.
fn lanes(kernel: &Description, groups: &[Neighbours], device: &Capabilities) -> Option<u32> {
    let taps: usize = groups.iter().map(Neighbours::values_alive).sum();
    let registers = (taps + DEPTH * kernel.body.stores.len() + WORKING_VALUES) * registers_of_a_value(kernel);
    let most = device.vector_registers / registers as u32 * device.register_lanes;
    let least = device.register_lanes.max((CACHE_LINE / LEAST_ELEMENT_BYTES) as u32);
    device.sub_group_sizes.iter().rev().copied().find(|lanes| (least..=most).contains(lanes))
}

/// The lanes and the stack of a kernel, if it is a cheap map over two axes that loads several rows of some array.
pub(super) fn plan(kernel: &mut Description, stepping: &Stepping, device: &Capabilities) -> Option<(u32, Stack)> {
    let Stepping::Peeled(interior) = stepping else { return None };
    let cluster = kernel.cluster;
    let axes = [kernel.axes[ROW]?, kernel.axes[COLUMN]?];
    let is_map = kernel.body.has_no_loops() && cluster.scatter().is_none();
    if !is_map || cluster.outer() != axes || cluster.cost > MOST_COST {
        return None;
    }
    let loads = even_loads(kernel, interior.as_ref(), axes);
    let groups = group(&loads);
    let [rows, columns] = [0, 1].map(|axis| {
        let spans = loads.iter().map(|load| &load.spans[axis]);
        spans.fold(Size::ZERO..cluster.space.extent(axes[axis]), |common, own| intersection(&common, own))
    });
    let is_tall = groups.iter().any(|group| Neighbours::height(group.taps.iter()) >= LEAST_HEIGHT);
    if !is_tall || columns.end - columns.start < LEAST_COLUMNS {
        return None;
    }
    let lanes = lanes(kernel, &groups, device)?;

    let arrays: Vec<_> =
        groups.into_iter().map(|group| (group.origin(kernel), group.center.pitch, group.taps)).collect();
    let [rows, columns] = [rows, columns].map(|span| [span.start, span.end].map(|bound| kernel.number(bound)));
    let first_row = kernel.number(0);
    let tapped = |((buffer, start), pitch, taps)| Tapped {
        buffer,
        start: kernel.number(start),
        pitch: kernel.number(pitch),
        taps,
    };
    Some((lanes, Stack { depth: DEPTH, first_row, rows, columns, arrays: arrays.into_iter().map(tapped).collect() }))
}

/// Whether a load has no guard, or one that holds throughout the interior.
fn is_unguarded(kernel: &Description, load: TermId, interior: Option<&Interior>) -> bool {
    let settled = interior.map_or(&[][..], |interior| &interior.settled);
    let mut guards: Vec<TermId> = kernel.body.terms[load].inputs().collect();
    while let Some(guard) = guards.pop() {
        let term = &kernel.body.terms[guard];
        if term.op == TermOp::Element(ElementOp::And) {
            guards.extend(&term.operands);
        } else if !settled.iter().any(|settled| matches!(*settled, Settled::Within(own, true) if own == guard)) {
            return false;
        }
    }
    true
}
