//! Tiles time steps on a CPU: consecutive launches become a [`Wavefront`], skewed by their dependence distances.
//!
//! The kernels are those that would run one after the other, so the bits are the same, and nothing is computed twice.

use std::ops::Range;

use frit_ir::{Capabilities, Type};
use smallvec::SmallVec;

use super::executable::{Blocks, Step, Wavefront};
use crate::cut::pieces::hull;
use crate::describe::spec::Argument;
use crate::graph::BufferId;
use crate::plan::Launch;
use crate::plan::dependence::{Footprint, Reach, Touch};
use crate::size::Size;

/// The rows that are in use at once should fit a core's share of the last cache.
const SHARED_WINDOW_BYTES: usize = 4 << 20;
/// A section is fastest within this window, if enough passes fit it. Failing that, it takes all that the device allows.
const OWN_WINDOW_BYTES: usize = 640 << 10;
const ENOUGH_PASSES: usize = 4;
/// With this many passes through the arrays, the traffic to memory no longer counts.
const MOST_PASSES: usize = 32;
/// The launches of any size. Each is compared with all before it.
const MOST_LAUNCHES: usize = 192;
/// The rows for each of lag. With fewer, there would be no bands for threads to share.
const ROWS_PER_LAG: usize = 8;
/// A kernel is called for about so many bytes at a time, against which a call costs nothing.
const STEP_BYTES: usize = 64 << 10;

/// A launch that can be in a wavefront.
struct Member {
    launch: Launch,
    blocks: Blocks,
    /// Whether it goes through a large part of its arrays.
    is_pass: bool,
    touches: Vec<Touch>,
    prefetches: Vec<(usize, BufferId)>,
}

impl Member {
    /// The buffer that a stack of rows writes, and the one of which it reads the most rows: the later first. Rows whose length
    /// is a multiple of a page all meet in one set of the first cache, which can't hold those of both.
    fn crowded_pair(&self) -> Option<[BufferId; 2]> {
        self.blocks.row_arguments?;
        let written = self.touches.iter().find(|touch| touch.is_written)?.buffer;
        let height = |touch: &&Touch| touch.reach.map(|reach| reach.distances[1] - reach.distances[0]);
        let read = self.touches.iter().filter(|touch| touch.buffer != written).max_by_key(height)?.buffer;
        Some([written.max(read), written.min(read)])
    }
}

/// What some consecutive members keep in a cache.
#[derive(Clone, Default)]
struct Window {
    /// The members that go through a large part of their arrays.
    passes: usize,
    /// The lag from which they start, and their greatest.
    lags: [usize; 2],
    /// The bytes in a row of each buffer.
    rows: SmallVec<[(BufferId, usize); 4]>,
}

impl Window {
    fn has(&self, buffer: BufferId) -> bool {
        self.rows.iter().any(|&(known, _)| known == buffer)
    }

    fn with(mut self, new: &Member) -> Self {
        self.passes += usize::from(new.is_pass);
        self.lags[1] = self.lags[1].max(new.blocks.lag);
        for touch in &new.touches {
            if let Some(reach) = touch.reach.filter(|_| !self.has(touch.buffer)) {
                self.rows.push((touch.buffer, reach.row_bytes.count()));
            }
        }
        self
    }

    fn row_bytes(&self) -> usize {
        self.rows.iter().map(|&(_, bytes)| bytes).sum()
    }

    fn depth(&self) -> usize {
        self.lags[1] - self.lags[0]
    }

    fn bytes_at(&self, depth: usize) -> usize {
        (depth + 2).saturating_mul(self.row_bytes())
    }

    fn bytes(&self) -> usize {
        self.bytes_at(self.depth())
    }

    /// Whether it has outgrown a core's own cache, although enough such passes fit there.
    fn is_overfull(&self, device: &Capabilities) -> bool {
        let least_bytes = self.bytes_at((self.depth() * ENOUGH_PASSES).div_ceil(self.passes.max(2) - 1));
        let rooms = [OWN_WINDOW_BYTES.min(device.section_bytes), device.section_bytes];
        rooms.into_iter().find(|&room| least_bytes <= room).is_some_and(|room| self.bytes() > room)
    }
}

#[derive(Default)]
struct Group {
    members: Vec<Member>,
    whole: Window,
    /// That of the last section.
    section: Window,
    /// The most rows in any array, and whether some lag counts on that number.
    ring: (usize, bool),
}

/// One touch for each array that a launch reads or writes, which reaches as far as they all do.
fn merged(touches: Vec<Touch>) -> Vec<Touch> {
    let mut merged: Vec<Touch> = Vec::new();
    for touch in touches {
        let kind =
            |touch: &Touch| (touch.buffer, touch.is_written, touch.reach.map(|reach| (reach.rows, reach.row_bytes)));
        let Some(like) = merged.iter_mut().find(|other| kind(other) == kind(&touch)) else {
            merged.push(touch);
            continue;
        };
        if let (Some(ours), Some(theirs)) = (&mut like.reach, touch.reach) {
            ours.distances = hull(ours.distances, theirs.distances);
            ours.wraps |= theirs.wraps;
        }
    }
    merged
}

/// Whether two stretches of a ring meet.
fn meet([first, last]: [i64; 2], [other_first, other_last]: [i64; 2], ring: i64) -> bool {
    // Most meet without going around, and a division is slow.
    (first <= other_last && other_first <= last)
        || (other_first - first).rem_euclid(ring) <= last - first
        || (first - other_first).rem_euclid(ring) <= other_last - other_first
}

/// The greatest distance between two blocks that touch one row, if any do.
fn distance((earlier, ours): (&Blocks, Reach), (later, theirs): (&Blocks, Reach)) -> Option<usize> {
    let [[low, high], [other_low, other_high]] = [ours, theirs].map(|reach| reach.distances.map(Size::fixed));
    let stretch = |blocks: &Blocks, low, high| [blocks.rows.start as i64 + low, blocks.rows.end as i64 - 1 + high];
    let is_met = meet(stretch(earlier, low, high), stretch(later, other_low, other_high), ours.rows.fixed());
    is_met.then(|| (high - other_low).abs().max((other_high - low).abs()) as usize)
}

impl Group {
    /// The lag that a launch needs behind the members, if it can run with them, and its greatest distance from any.
    fn lag_of(&self, new: &Member) -> Option<[usize; 2]> {
        let mut lag = 0;
        let mut farthest = 0;
        for member in &self.members {
            let pairs = member.touches.iter().flat_map(|earlier| new.touches.iter().map(move |later| (earlier, later)));
            for (earlier, later) in pairs.filter(|(a, b)| a.buffer == b.buffer && (a.is_written || b.is_written)) {
                let (ours, theirs) =
                    earlier.reach.zip(later.reach).filter(|(a, b)| a.row_bytes == b.row_bytes && a.rows == b.rows)?;
                if let Some(distance) = distance((&member.blocks, ours), (&new.blocks, theirs)) {
                    lag = lag.max(member.blocks.lag + distance);
                    farthest = farthest.max(distance);
                }
            }
        }
        Some([lag, farthest])
    }

    /// Takes a launch in, if it can run with the members and gains by that.
    fn admit(&mut self, mut new: Member, device: &Capabilities) -> Result<(), Box<Member>> {
        let Some([mut own_lag, farthest]) = self.lag_of(&new) else { return Err(Box::new(new)) };
        let mut ring = self.ring;
        for reach in new.touches.iter().filter_map(|touch| touch.reach) {
            // Distances around the end hold only in a ring of that array's own length.
            let is_longer = reach.rows > ring.0;
            if !self.members.is_empty() && (ring.1 && is_longer || reach.wraps && reach.rows < ring.0) {
                return Err(Box::new(new));
            }
            ring = (ring.0.max(reach.rows.count()), ring.1 || reach.wraps);
        }
        // What lies wholly in the triangle where the ring closes, as a copied edge does, runs after all bands, and needn't
        // stay behind anything. The ring's length then counts, as it does for an access around the end.
        let Range { start, end } = new.blocks.rows;
        let lag_at_seam = farthest.max(if start <= ring.0 / 2 { end } else { ring.0.saturating_sub(start) });
        if lag_at_seam < own_lag {
            own_lag = lag_at_seam;
            ring.1 = true;
        }
        new.blocks.lag = own_lag;
        let whole = self.whole.clone().with(&new);
        let section = self.section.clone().with(&new);
        let starts_section = !self.members.is_empty() && section.is_overfull(device);
        // Another section is worth less than bands for all cores.
        let is_deep = starts_section || section.lags[0] > 0;
        let least_rows = whole.depth() * ROWS_PER_LAG * if is_deep { device.cores } else { 1 };
        let fits = whole.passes <= MOST_PASSES
            && self.members.len() < MOST_LAUNCHES
            && whole.bytes() <= SHARED_WINDOW_BYTES
            && least_rows <= ring.0;
        if !fits && !self.members.is_empty() {
            return Err(Box::new(new));
        }
        new.blocks.starts_section = starts_section;
        // What an earlier member has brought to the cache is better not fetched ahead: that crowds the first cache.
        let is_cached = |buffer| !starts_section && self.section.passes > 0 && self.section.has(buffer);
        for &(distance, _) in new.prefetches.iter().filter(|&&(_, buffer)| is_cached(buffer)) {
            new.launch.scalars[distance] = Argument::Size(Size::ZERO, Type::I32);
        }
        self.section =
            if starts_section { Window { lags: [whole.depth(); 2], ..Window::default() }.with(&new) } else { section };
        self.whole = whole;
        self.ring = ring;
        self.members.push(new);
        Ok(())
    }

    /// Whether every access that goes around the end does so in the ring itself.
    fn has_one_ring(&self) -> bool {
        let mut reaches = self.members.iter().flat_map(|member| &member.touches).filter_map(|touch| touch.reach);
        reaches.all(|reach| !reach.wraps || reach.rows == self.ring.0)
    }

    fn finish(self, steps: &mut Vec<Step>, device: &Capabilities) {
        if self.whole.passes < 2 || !self.has_one_ring() {
            return steps.extend(self.members.into_iter().map(|member| Step::Launch(member.launch)));
        }
        let row_bytes = self.whole.row_bytes();
        let step = device.tiled_bytes.map_or(STEP_BYTES, |bytes| bytes.min(STEP_BYTES)).div_ceil(row_bytes.max(1));
        let stacks = self.members.iter().map(|member| &member.blocks).filter(|blocks| blocks.row_arguments.is_some());
        let step = step.next_multiple_of(stacks.map(|blocks| blocks.block_rows).max().unwrap_or(1));
        let launches = self.members.into_iter().map(|member| (member.launch, member.blocks)).collect();
        steps.push(Step::Wavefront(Wavefront { rows: self.ring.0, row_bytes, step, launches }));
    }
}

/// Forms the wavefronts in some steps, and adds the buffers that should [start apart](super::Executable::apart).
pub(super) fn form(steps: &mut Vec<Step>, apart: &mut Vec<[BufferId; 2]>, device: &Capabilities) {
    let mut group = Group::default();
    for mut step in std::mem::take(steps) {
        step.regions_mut().for_each(|region| form(region, apart, device));
        let footprint = if let Step::Launch(launch) = &mut step { launch.footprint.take() } else { None };
        match (step, footprint) {
            (Step::Launch(launch), Some(footprint)) => {
                let Footprint { first, count, block_rows, block_groups, row_arguments, touches, prefetches } =
                    *footprint;
                let rows = first.count()..(first + count).count();
                let blocks = Blocks {
                    rows,
                    block_rows: block_rows.count(),
                    block_groups: block_groups.count(),
                    row_arguments,
                    lag: 0,
                    starts_section: false,
                };
                let is_pass = device.tiled_bytes.is_some_and(|least| launch.work >= least);
                let member = Member { launch, blocks, is_pass, touches: merged(touches), prefetches };
                apart.extend(member.crowded_pair().filter(|[later, _]| apart.iter().all(|[known, _]| known != later)));
                if let Err(refused) = group.admit(member, device) {
                    std::mem::take(&mut group).finish(steps, device);
                    assert!(group.admit(*refused, device).is_ok(), "an empty group takes any launch");
                }
            }
            (step, _) => {
                std::mem::take(&mut group).finish(steps, device);
                steps.push(step);
            }
        }
    }
    group.finish(steps, device);
}
