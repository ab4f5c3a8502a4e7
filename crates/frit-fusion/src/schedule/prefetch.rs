//! Chooses what a CPU's kernel prefetches. The hardware's own prefetcher stops at each page, and rests while a kernel
//! computes or reads from the caches, so loads from arrays too large for the caches are asked for ahead of time.

use std::ops::RangeInclusive;

use frit_ir::Capabilities;

use super::cpu::MOST_STREAMING_COST;
use super::passes;
use crate::computation::MOST_SHORT_STRIDE;
use crate::cut::cluster::Location;
use crate::describe::nest::Staged;
use crate::describe::spec::{Axis, COLUMN, INNER, Number, Pass, Prefetch, ROW, TermId};
use crate::describe::{Access, Description, outgrows_caches};
use crate::operation::MOST_ORDERED;
use crate::size::Size;

/// The bytes between a load and its prefetch: what one core reads while it waits for memory, with some to spare.
/// Several arrays are each read more slowly, and take half of it.
const DISTANCE: usize = 4096;
/// An older core, which is known by so small a second cache, keeps fewer lines on their way. It reads long rows of several arrays
/// a tenth faster with this part of the distance, if it has little else to do. Other kernels lose as much by that.
const NEAR_FRACTION: usize = 8;
const SMALL_CACHE_BYTES: RangeInclusive<usize> = 1..=512 << 10;
/// With more loads than this, their prefetched lines would push each other out of the first cache.
const MOST_STREAMS: usize = 8;
/// A longer row and the one after it don't both stay in the second cache.
const LONGEST_ROW_BYTES: usize = 128 << 10;
/// Where lanes go down whole columns, their last pass fetches those that they will take so many steps later.
const COLUMN_STEPS: i64 = 2;

/// A load that goes through a large array element by element, or short row by short row.
struct Stream {
    load: TermId,
    /// The bytes from one step to the next.
    step_bytes: usize,
    /// The steps between it and its prefetch.
    distance: usize,
    /// The elements that it moves by along each axis.
    steps: [Size; INNER.index() + 1],
    /// Where it would start in its buffer, if it went on as in the middle.
    start: Size,
}

impl Stream {
    /// How far ahead to look, where runs of `len` elements go along one axis, and follow each other along another.
    fn ahead(&self, along: Axis, len: Size, next: Axis) -> Size {
        let distance = self.distance;
        let gap = (self.steps[next] - self.steps[along] * len).abs();
        if self.steps[next] == 0 || gap < len / 8 || len >= 8 * distance {
            self.steps[along] * distance
        } else {
            self.steps[next] * Size::from(distance).div_ceil(len)
        }
    }
}

/// `longest` is the longest short row that a step may pass over.
fn streams(kernel: &Description, along: Axis, longest: i64, device: &Capabilities) -> Vec<Stream> {
    let (mut streams, mut arrays): (Vec<Stream>, Vec<_>) = Default::default();
    for access in &kernel.accesses {
        let Some(load) = access.term.filter(|&load| kernel.body.terms[load].needs.is_empty()) else { continue };
        let space = &kernel.cluster.space;
        let settled = (!space.is_affine(&access.index)).then(|| space.near_middle(&access.index));
        let location = &access.location;
        let settled = settled.map(|index| Access { index, location: location.clone(), ..*access });
        let access = settled.as_ref().unwrap_or(access);
        let steps: [Size; INNER.index() + 1] = std::array::from_fn(|axis| kernel.step(access, Axis::new(axis)));
        let is_interleaved = along == INNER && steps[COLUMN] == 1 && steps[INNER] == kernel.extent(COLUMN);
        let is_stream = if steps[along] >= 2 && steps[along] <= longest {
            let rows = if steps[ROW] == 0 { Size::ONE } else { kernel.extent(ROW) };
            let bytes = (rows * kernel.extent(along)).saturating_mul(steps[along] * access.dtype.size());
            outgrows_caches(bytes, device)
        } else {
            let is_dense = steps[along].abs() == 1 || is_interleaved;
            is_dense && kernel.body.terms[load].axes >> INNER <= 1 && kernel.is_large(access, device)
        };
        if is_stream && streams.iter().all(|stream| stream.load != load) {
            let step_bytes = access.dtype.size() * steps[along].abs().count();
            let start = access.start();
            streams.push(Stream { load, step_bytes, distance: DISTANCE / step_bytes, steps, start });
            arrays.push(if let Location::Input(input) = location { Ok(input.buffer) } else { Err(location) });
        }
    }
    streams.truncate(MOST_STREAMS);
    if arrays.iter().any(|array| *array != arrays[0]) {
        let only_streams = || kernel.cluster.cost <= MOST_STREAMING_COST && kernel.extent(along) >= DISTANCE;
        let is_near = SMALL_CACHE_BYTES.contains(&device.second_cache_bytes) && only_streams();
        streams.iter_mut().for_each(|stream| stream.distance /= if is_near { NEAR_FRACTION } else { 2 });
    }
    streams
}

fn add(kernel: &mut Description, pass: Pass, stream: &Stream, ahead: Size) {
    let ahead = kernel.number(ahead);
    kernel.body.prefetches.push(Prefetch { pass, load: stream.load, ahead });
}

/// The one load of each array that meets its rows first, as far as that is known.
fn leaders(kernel: &Description, mut streams: Vec<Stream>) -> Vec<Stream> {
    let input = |stream: &Stream| match kernel.accesses.iter().find(|access| access.term == Some(stream.load)) {
        Some(Access { location: Location::Input(input), .. }) => Some(input),
        _ => None,
    };
    let delay = |stream: &Stream| (stream.steps[ROW] != 0).then(|| -stream.start);
    streams.sort_by_cached_key(|stream| (input(stream).map(|input| input.buffer), delay(stream)));
    streams.dedup_by_key(|stream| input(stream).map(|input| input.buffer));
    streams
}

/// A kernel in a wavefront has its `cached_rows` at once, which share the distance. It is bound by its loads, to which each
/// prefetch adds one.
pub(super) fn in_strips(
    kernel: &mut Description,
    lanes: u32,
    has_bands: bool,
    cached_rows: Option<usize>,
    device: &Capabilities,
) {
    let mut all = streams(kernel, COLUMN, if has_bands { 1 } else { MOST_SHORT_STRIDE }, device);
    all.iter_mut().for_each(|stream| stream.distance /= cached_rows.unwrap_or(1));
    // The fields of a short row share their cache lines.
    let has_short_rows = |stream: &Stream| stream.steps[COLUMN] > 1;
    for stream in if cached_rows.is_some() || all.iter().any(has_short_rows) { leaders(kernel, all) } else { all } {
        if kernel.body.terms[stream.load].axes >> INNER == 0 || has_short_rows(&stream) {
            add(kernel, Pass::Outer, &stream, stream.ahead(COLUMN, kernel.extent(COLUMN), ROW));
        } else if has_bands {
            kernel.body.prefetches.push(Prefetch { pass: Pass::Band, load: stream.load, ahead: Number::Fixed(0) });
        } else if let Some(&(last, _)) = passes::passes(&kernel.body).last()
            && kernel.extent(INNER) > MOST_ORDERED
        {
            add(kernel, last, &stream, stream.steps[COLUMN] * i64::from(lanes) * COLUMN_STEPS);
        } else if kernel.body.stores.iter().any(|store| kernel.body.sweeps(store)) {
            add(kernel, Pass::Sweep, &stream, stream.ahead(COLUMN, kernel.extent(COLUMN), ROW));
        }
    }
}

/// Only the first pass over a row reads memory, and only the last writes it. So the next row is fetched during the
/// busiest of those between, if there are any.
pub(super) fn in_teams(kernel: &mut Description, passes: &[(Pass, u64)], device: &Capabilities) {
    let [first, later @ ..] = passes else { return };
    let between = later.iter().filter(|(pass, _)| *pass != Pass::Sweep);
    let (busiest, _) = *between.max_by_key(|(_, cost)| cost).or(later.last()).unwrap_or(first);
    let len = kernel.extent(INNER);
    for stream in streams(kernel, INNER, 1, device) {
        let ahead = stream.ahead(INNER, len, ROW);
        let next_row = stream.steps[ROW];
        if len * stream.step_bytes > LONGEST_ROW_BYTES {
            passes.iter().for_each(|&(pass, _)| add(kernel, pass, &stream, ahead));
        } else {
            add(
                kernel,
                busiest,
                &stream,
                if passes.len() > 1 && next_row.abs() > ahead.abs() { next_row } else { ahead },
            );
        }
    }
}

/// A staged load looks about one band of squares ahead, and any other a few rows.
pub(super) fn in_tiles(kernel: &mut Description, staged: &[Staged], width: Size, device: &Capabilities) {
    for stream in streams(kernel, ROW, 1, device) {
        let Some(square) = staged.iter().find(|staged| staged.term == stream.load) else { continue };
        let columns = square.side.max(device.register_lanes as usize);
        add(kernel, Pass::Staging, &stream, stream.steps[COLUMN] * columns);
    }
    for stream in streams(kernel, COLUMN, 1, device) {
        add(kernel, Pass::Outer, &stream, stream.ahead(COLUMN, width.at_most(kernel.extent(COLUMN)), ROW));
    }
}
