//! Sizes the tiles of a map that reads some arrays transposed.

use std::ops::RangeInclusive;

use frit_ir::Capabilities;

use super::nest::Nest;
use super::{cpu, gpu, prefetch};
use crate::describe::nest::{Schedule, Squares, Staged, Staging, Stepping};
use crate::describe::spec::{Axis, BATCH, CACHE_LINE, COLUMN, INNER, ROW, TermId};
use crate::describe::{Access, Description};
use crate::size::Size;

/// The transposed loads that go through local memory. More would leave room only for tiles too small to help.
const MOST_STAGED: usize = 4;
/// A GPU tile's rows are at least a cache line, and a larger one leaves room for too few work-groups.
const GPU_SIDES: RangeInclusive<usize> = 32..=64;
/// A CPU's tiles, and those where its second cache has at least so many bytes.
const USUAL_ROOM: Room = Room { bytes: 320 << 10, least_run: 256 };
const LARGE_ROOM: Room = Room { bytes: 960 << 10, least_run: 512 };
const LARGE_CACHE_BYTES: usize = 2 << 20;
/// The tiles that a CPU's cores can share evenly, and the side below which it isn't worth making that many.
const ENOUGH_TILES: usize = 64;
const LEAST_SHARED_SIDE: usize = 64;

/// What a CPU's tile may take.
#[derive(Clone, Copy)]
struct Room {
    /// It stays in the second cache. One with parts of rows is faster at half of this.
    bytes: usize,
    /// The bytes below which a part of a column is read slowly.
    least_run: usize,
}

/// The loads that are contiguous down the rows.
fn transposed_loads(kernel: &Description) -> Vec<TermId> {
    let mut staged = Vec::new();
    for access in &kernel.accesses {
        let stride = |axis: Axis| kernel.step(access, axis).abs();
        let term = access.term.filter(|&term| kernel.body.terms[term].axes >> INNER == 0 && !staged.contains(&term));
        staged.extend(term.filter(|_| stride(ROW) == 1 && stride(COLUMN) > 1 && staged.len() < MOST_STAGED));
    }
    staged
}

pub(super) fn on_gpu(kernel: &mut Description, device: &Capabilities) -> (Schedule, Size) {
    let mut staged = transposed_loads(kernel);
    let rows = kernel.extent(ROW);
    let columns = kernel.extent(COLUMN);
    let bytes = |staged: &[TermId], side: usize| {
        side * (side + 1) * staged.iter().map(|&term| kernel.body.terms[term].dtype.size().max(4)).sum::<usize>()
    };
    while bytes(&staged, *GPU_SIDES.start()) > device.usual_local_bytes() {
        staged.pop();
    }
    let mut side = *GPU_SIDES.end();
    while side > *GPU_SIDES.start()
        && (bytes(&staged, side) > device.usual_local_bytes() / 2 || rows.at_most(columns) * 2 <= side)
    {
        side /= 2;
    }
    let group_size = gpu::group_size(device);
    side = side.min(group_size);
    let unroll = gpu::points(kernel, 4 * gpu::narrowness(kernel).min(2)).min(side * side / group_size);
    let nest = Nest::new(kernel, gpu::sub_group_size(device))
        .mask(COLUMN)
        .lanes(COLUMN, side)
        .mask(ROW)
        .lanes(ROW, group_size / side)
        .unroll(ROW, unroll)
        .serial(ROW, Stepping::Plain)
        .fixed_tile(ROW, side)
        .stage(Staging::Transposed { terms: staged, side });
    gpu::finish(nest.groups(COLUMN).groups(ROW).groups(BATCH))
}

/// Each step takes a cache line of the narrowest array, if the registers allow.
fn lanes_on_cpu(kernel: &Description, device: &Capabilities) -> usize {
    let least_size = kernel.accesses.iter().map(|access| access.dtype.size()).min().unwrap_or(CACHE_LINE);
    let widest = cpu::lanes(kernel, kernel.extent(COLUMN), 1, true, device);
    (CACHE_LINE / least_size).clamp(device.register_lanes as usize, widest as usize)
}

/// The height and the width of a CPU's tiles, which are multiples of `least` and of about one size. Memory is faster in long
/// runs, so they have whole rows if that leaves their columns long enough, and are otherwise wider than high.
fn extents_on_cpu(
    [batch, rows, columns]: [usize; 3],
    least: [usize; 2],
    (size, room): (usize, Room),
    pitch: impl Fn(usize) -> usize,
) -> [usize; 2] {
    let part = |len: usize, count: usize, least: usize| len.div_ceil(count).next_multiple_of(least);
    let bytes = |height: usize, width: usize| height * pitch(width) * size;
    let low = part(rows, (rows * size / room.least_run).max(1), least[0]);
    let most_bytes = if bytes(low, columns) <= room.bytes { room.bytes } else { room.bytes / 2 };
    let mut down = 1;
    let mut across = 1;
    loop {
        let [height, width] = [part(rows, down, least[0]), part(columns, across, least[1])];
        let is_shared = batch * down * across >= ENOUGH_TILES || height.max(width) <= LEAST_SHARED_SIDE;
        let is_high = height > low || height >= width || width == least[1];
        match () {
            _ if is_shared && bytes(height, width) <= most_bytes || [height, width] == least => return [height, width],
            _ if is_high && height > least[0] => down = rows.div_ceil(height - least[0]),
            _ => across = columns.div_ceil(width - least[1]),
        }
    }
}

pub(super) fn on_cpu(kernel: &mut Description, device: &Capabilities) -> (Schedule, Size) {
    // The search for the tiles' extents needs the numbers, and takes little time beside so large a kernel.
    let [batch, rows, columns] = [BATCH, ROW, COLUMN].map(|axis| kernel.extent(axis).count());
    let loads = transposed_loads(kernel);
    let terms = &kernel.body.terms;
    let narrowest = device.register_lanes as usize;
    // Beside a guard, the mask that keeps a square to one register would make every load a partial one.
    let is_guarded = loads.iter().any(|&term| !terms[term].operands.is_empty());
    let lanes = if is_guarded { narrowest } else { lanes_on_cpu(kernel, device) };
    // A square two registers wide takes four times as many, and half the addresses for each element.
    let is_doubled = lanes > narrowest && 4 * narrowest < device.vector_registers as usize;
    let widest = if is_doubled { 2 * narrowest } else { narrowest };
    let staged = loads.iter().map(|&term| {
        let size = terms[term].dtype.size();
        let side = if size > 4 && !is_guarded { widest / 2 } else { widest };
        Staged { term, side, depth: (4 / size).clamp(1, 1 << (rows / side).ilog2()) }
    });
    let staged: Vec<Staged> = staged.collect();
    let size: usize = staged.iter().map(|staged| terms[staged.term].dtype.size().max(4) / staged.depth).sum();
    let align = cpu::align_streams(kernel, lanes);
    let early = if align.is_some() { lanes } else { 0 };

    let room = if device.second_cache_bytes >= LARGE_CACHE_BYTES { LARGE_ROOM } else { USUAL_ROOM };
    let tallest = staged.iter().map(Staged::height).fold(narrowest, usize::max);
    // An odd number of vectors puts a column's elements in different cache sets.
    let pitch = |width: usize| (width + early) | narrowest;
    let [height, width] = extents_on_cpu([batch, rows, columns + early], [tallest, lanes], (size.max(1), room), pitch);
    prefetch::in_tiles(kernel, &staged, width.into(), device);
    let is_large_store = |access: &Access| access.term.is_none() && kernel.is_large(access, device);
    let squares = Squares {
        staged,
        capacity: (room.bytes / size.max(1)) as u32,
        fetches_outputs: kernel.accesses.iter().any(is_large_store),
        pitch: kernel.number(pitch(width)),
    };
    let stepping = cpu::stepping(kernel, lanes as u32, device);
    let nest = Nest::new(kernel, lanes as u32)
        .mask(COLUMN)
        .lanes(COLUMN, lanes)
        .serial(COLUMN, stepping)
        .align(COLUMN, align)
        .tile(COLUMN, width.into())
        .serial(ROW, Stepping::Plain)
        .tile(ROW, height.into())
        .stage(Staging::Squares(squares));
    cpu::finish(nest.groups(COLUMN).groups(ROW).groups(BATCH), device)
}
