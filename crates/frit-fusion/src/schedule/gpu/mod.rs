//! Schedules for a GPU, where speed comes from wide accesses and from many of them in flight. This file has the rules
//! that `maps` and `teams` share.

mod maps;
mod teams;

use frit_ir::Capabilities;
pub(super) use maps::map;
pub(super) use teams::{shares_short_rows, short_teams, teams};

use super::nest::Nest;
use crate::computation::ACCESS_BYTES;
use crate::describe::Description;
use crate::describe::nest::Schedule;
use crate::describe::spec::{Axis, INNER, ROW};
use crate::size::Size;

/// Small enough that several work-groups share a compute unit, whatever their registers.
const GROUP_SIZE: usize = 256;
/// Where each work-item has much to do, groups of this size leave fewer compute units idle at the end.
const BUSY_GROUP_SIZE: usize = 128;
/// The instructions up to which a work-item takes several points. Longer code hides latency by itself, and the
/// driver takes about 0.07 ms to compile each instruction.
const MOST_INSTRUCTIONS: u64 = 224;
/// Up to here a map takes two points all the same, since with one it has too few loads in flight to reach memory's speed.
const MOST_PAIRED_INSTRUCTIONS: u64 = 256;
/// Loading a scalar is an instruction too, which points share. With one scalar for so many instructions, a map of up to
/// twice that length takes two points.
const INSTRUCTIONS_PER_SCALAR: u64 = 8;

pub(crate) fn group_size(device: &Capabilities) -> usize {
    GROUP_SIZE.min(device.sure_group_size as usize)
}

/// The narrowest in which the sub-groups of the largest team can combine their results.
pub(crate) fn sub_group_size(device: &Capabilities) -> u32 {
    let mut sizes = device.sub_group_sizes.iter().copied();
    sizes.find(|size| size * size >= device.sure_group_size).expect("a sub-group has a lane for each sub-group")
}

/// A nest's schedule, and the number of its work-groups.
pub(super) fn finish(nest: Nest) -> (Schedule, Size) {
    let (_, schedule, groups) = nest.finish();
    (schedule, groups)
}

/// The points that a work-item takes at once: `wanted`, or a lower power of two for long code.
pub(super) fn points(kernel: &Description, wanted: usize) -> usize {
    let cost = kernel.cluster.cost.max(1);
    let has_many_scalars = kernel.body.scalars.len() as u64 * INSTRUCTIONS_PER_SCALAR >= cost;
    let most_paired = MOST_PAIRED_INSTRUCTIONS << u32::from(has_many_scalars);
    let least = if cost <= most_paired && kernel.body.has_no_loops() { 2 } else { 1 };
    1 << ((MOST_INSTRUCTIONS * narrowness(kernel).min(2) as u64 / cost) as usize).max(least).min(wanted).ilog2()
}

/// The elements of the largest array that fit in a word. It takes so many more points to keep as many bytes in flight.
pub(super) fn narrowness(kernel: &Description) -> usize {
    let are_all_wide = kernel.accesses.iter().all(|access| access.dtype.size() >= 4);
    let largest = kernel.accesses.iter().filter(|_| !are_all_wide).max_by_key(|access| kernel.bytes_of(access));
    largest.map_or(1, |access| (4 / access.dtype.size()).max(1))
}

/// The most neighbouring rows that can be one access.
pub(crate) fn widest_run(kernel: &Description) -> usize {
    let (run, is_aligned) = run_along(kernel, ROW, usize::MAX);
    if is_aligned { run } else { 1 }
}

/// The longest run along `axis`, up to `most`, that every access that moves along it could take in one piece, and
/// whether their offsets let them.
fn run_along(kernel: &Description, axis: Axis, most: usize) -> (usize, bool) {
    let (Some(atom), space) = (kernel.axes[axis], &kernel.cluster.space) else { return (1, true) };
    let along = space.axes_of_atom(atom);
    let moving = || kernel.accesses.iter().filter(|access| space.axes_of([&access.index]) & along != 0);
    let widest = moving().map(|access| access.dtype.size()).max().unwrap_or(1);
    let run = (ACCESS_BYTES / widest).min(most).min(4);

    let divides = |number: Size| number.is_multiple_of(run);
    let strides_fit = || {
        moving().all(|access| {
            access.index.terms.iter().all(|&(other, factor)| match other == atom {
                true => factor == 1,
                false => space.axes_of_atom(other) & along == 0 && divides(factor),
            })
        })
    };
    let terms = &kernel.body.terms;
    let mut guards = kernel.accesses.iter().filter_map(|access| terms[access.term?].operands.first());
    let limit = kernel.cluster.inner.as_ref().and_then(|inner| inner.limit.as_ref()).filter(|_| axis == INNER);
    let ends_evenly = || divides(kernel.extent(axis)) && limit.is_none_or(|limit| divides(limit.constant));
    if run == 1 || !strides_fit() || !ends_evenly() || guards.any(|&guard| axis.is_in(terms[guard].axes)) {
        return (1, true);
    }
    (run, moving().all(|access| access.location.is_aligned() && divides(access.index.constant)))
}
