//! Row reductions on a GPU: a team of work-items shares each row.

use frit_ir::Capabilities;

use super::{BUSY_GROUP_SIZE, finish, group_size, narrowness, points, run_along, sub_group_size};
use crate::cut::cluster::{Cluster, Definition, Item};
use crate::describe::Description;
use crate::describe::nest::{Schedule, Stepping, Tail};
use crate::describe::spec::{COLUMN, INNER, Number, ROW};
use crate::graph::reduction::RESIDENT_ITEMS;
use crate::graph::{Graph, Kind};
use crate::operation::{MOST_ORDERED, ReduceOp};
use crate::schedule::nest::Nest;
use crate::size::Size;

/// The most instructions for a row in registers, which saves whole passes through memory.
const MOST_RESIDENT_INSTRUCTIONS: u64 = 4096;
/// The elements of a row that each work-item should hold in registers, and the most that it can: fewer of 64 bits.
const RESIDENT_POINTS: usize = 16;
const MOST_RESIDENT_POINTS: usize = 32;
const MOST_RESIDENT_WIDE_POINTS: usize = 24;
/// A larger team is alone on its compute unit, which then idles at each barrier.
const MOST_PAIRED_TEAM: usize = 512;
/// The fewest work-items in a long row's team: together they read a whole 32-byte sector.
const LEAST_TEAM: usize = 8;
/// A few rows of up to so many elements take no longer than their launch, so one kernel serves all their lengths.
const MOST_BRIEF_ROW: usize = 4096;
const BRIEF_POINTS: usize = 4;
/// With a shorter row for each, work-items still use most of the sectors that they touch together.
const LEAST_SHARED_ROW: usize = 5;
/// Two work-items are enough for a short row up to here.
const MOST_HALVED_ROW: usize = 6;

/// Whether a short row that is reduced and then swept gets a team, and not one work-item.
pub(in crate::schedule) fn shares_short_rows(graph: &Graph, cluster: &Cluster, device: &Capabilities) -> bool {
    let Some(inner) = cluster.inner.as_ref().filter(|inner| inner.limit.is_none()) else { return false };
    let (len, Some(&last)) = (cluster.space.size(&inner.axes), inner.axes.last()) else { return false };
    // Of the reductions whose order matters, a team keeps only a real sum's.
    let suits = |item: &Item| match &item.definition {
        Definition::Load(_, index) => index.coefficient(last).abs() <= 1,
        Definition::Reduce(op, ..) => *op != ReduceOp::Prod,
        _ => !graph.nodes[item.node].dtype.is_complex(),
    };
    len >= LEAST_SHARED_ROW
        && len <= MOST_ORDERED.min(sub_group_size(device) as usize)
        && cluster.outputs.iter().any(|output| output.index.coefficient(last) == 1)
        && cluster.items.iter().all(suits)
}

/// Each work-item adds up the whole row, so the team is the smallest that still reads neighbouring bytes together.
pub(in crate::schedule) fn short_teams(kernel: &mut Description, device: &Capabilities) -> (Schedule, Size) {
    let len = kernel.extent(INNER).count();
    kernel.body.loops[0].as_mut().expect("a row is a loop").extent = Number::Fixed(len as i64);
    let (run, aligned) = run_along(kernel, INNER, 4);
    let run = if aligned { run } else { 1 };
    let size = if len <= MOST_HALVED_ROW || run == 4 { 2 } else { 4 };
    let nest = Nest::new(kernel, sub_group_size(device))
        .run(INNER, run, true)
        .bound(INNER, Tail::Mask { sure: len / (size * run) })
        .lanes(INNER, size)
        .unroll(INNER, len.div_ceil(size * run));
    finish(nest.mask(ROW).lanes(ROW, group_size(device) / size).groups(ROW))
}

/// The least power of two, or three quarters of one, that is enough. Each such share is a kernel of its own.
fn share_for(elements: Size) -> usize {
    let power = elements.next_power_of_two();
    if elements <= power / 4 * 3 { power / 4 * 3 } else { power }
}

/// Whether a cluster combines the results of chunks. Their number is much the same for all large arrays.
fn is_second_stage(graph: &Graph, cluster: &Cluster) -> bool {
    let is_first_stage =
        |item: &Item| matches!(&graph.nodes[item.node].kind, Kind::Reduce(reduction) if reduction.chunk.is_some());
    cluster.items.iter().any(|item| matches!(item.definition, Definition::Load(..)) && is_first_stage(item))
}

pub(in crate::schedule) fn teams(graph: &Graph, kernel: &mut Description, device: &Capabilities) -> (Schedule, Size) {
    let [rows, interleaved, len] = [ROW, COLUMN, INNER].map(|axis| kernel.extent(axis));
    let body = &kernel.body;
    let interleaved = interleaved.count();
    let units = device.compute_units as usize;
    let sub_group_size = sub_group_size(device);
    let rereads = body.terms.iter().any(|term| term.phase > 1) || body.stores.iter().any(|store| body.sweeps(store));
    if !rereads && interleaved == 1 && !is_second_stage(graph, kernel.cluster) && rows < units && len <= MOST_BRIEF_ROW
    {
        let unroll = points(kernel, BRIEF_POINTS);
        let nest = Nest::new(kernel, sub_group_size).mask(INNER).lanes(INNER, group_size(device)).unroll(INNER, unroll);
        return finish(nest.serial(INNER, Stepping::Plain).groups(ROW));
    }
    let is_wide = kernel.accesses.iter().any(|access| access.dtype.size() == 8);
    let stays = |share: usize| {
        share <= if is_wide { MOST_RESIDENT_WIDE_POINTS } else { MOST_RESIDENT_POINTS }
            && share as u64 * kernel.cluster.cost <= MOST_RESIDENT_INSTRUCTIONS
    };
    let most_team = match rereads {
        _ if rows < units => usize::MAX,
        true if !is_wide && stays(share_for(len.div_ceil(MOST_PAIRED_TEAM))) => MOST_PAIRED_TEAM,
        true => usize::MAX,
        // Combining its results is a large part of a team's work.
        false if rows * BUSY_GROUP_SIZE >= 4 * units * RESIDENT_ITEMS => BUSY_GROUP_SIZE,
        false => group_size(device),
    };
    let most_team = most_team.min(device.sure_group_size as usize);
    let narrowness = if rereads { 1 } else { narrowness(kernel) };
    let size = len.div_ceil(RESIDENT_POINTS * narrowness).between(LEAST_TEAM, most_team).next_power_of_two();

    let share = len.div_ceil(size);
    let resident = rereads && share <= MOST_RESIDENT_POINTS && stays(share_for(share));
    let in_flight = 1 << (points(kernel, MOST_RESIDENT_POINTS) / interleaved).clamp(1, 8 * narrowness.min(2)).ilog2();
    let points = if resident { share_for(share) } else { share.at_most(in_flight).next_power_of_two() };
    let (run, aligned) = run_along(kernel, INNER, if interleaved > 1 { 1 } else { 1 << points.trailing_zeros() });
    let unroll = points / run;
    let sure = match body.loops[0].and_then(|inner| inner.limit) {
        None if len.is_multiple_of(size * points) => unroll,
        None if resident => unroll / 2,
        _ => 0,
    };
    let mut nest = Nest::new(kernel, sub_group_size)
        .run(INNER, run, aligned)
        .bound(INNER, Tail::Mask { sure })
        .lanes(INNER, size)
        .unroll(INNER, unroll);
    if !resident {
        nest = nest.serial(INNER, Stepping::Plain);
    }
    nest = nest.unroll(COLUMN, interleaved);
    // Teams that fit in a sub-group need no barrier, so several share a work-group.
    if size <= sub_group_size as usize && size < group_size(device) {
        nest = nest.mask(ROW).lanes(ROW, group_size(device) / size);
    }
    finish(nest.groups(ROW))
}
