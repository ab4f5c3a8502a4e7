//! Sizes the tiles of a map that reads some arrays transposed.

use std::ops::RangeInclusive;

use frit_ir::Capabilities;

use super::{cpu, gpu, prefetch};
use crate::describe::Description;
use crate::spec::{BATCH, COLUMN, INNER, ROW, Schedule, Squares, Tiles, WorkLayout};

/// The transposed loads that go through local memory. More would leave room only for tiles too small to help.
const MOST_STAGED: usize = 4;
/// A GPU tile's rows are at least a cache line, and a larger one leaves room for too few work-groups.
const GPU_SIDES: RangeInclusive<usize> = 32..=64;
/// A CPU's tile stays in the second cache.
const CPU_BYTES: usize = 320 << 10;
/// The tiles that a CPU's cores can share evenly, and the side below which it isn't worth making that many.
const ENOUGH_TILES: usize = 64;
const LEAST_SHARED_SIDE: usize = 64;

/// The loads that are contiguous down the rows.
fn transposed_loads(kernel: &Description) -> Vec<usize> {
    let mut staged = Vec::new();
    for access in &kernel.accesses {
        let stride = |axis: usize| kernel.step(access, axis).unsigned_abs();
        let term = access.term.filter(|&term| kernel.body.terms[term].axes >> INNER == 0 && !staged.contains(&term));
        staged.extend(term.filter(|_| stride(ROW) == 1 && stride(COLUMN) > 1 && staged.len() < MOST_STAGED));
    }
    staged
}

pub(super) fn on_gpu(kernel: &mut Description, device: &Capabilities) -> (Schedule, usize) {
    let (mut staged, rows, columns) = (transposed_loads(kernel), kernel.extent(ROW), kernel.extent(COLUMN));
    let bytes = |staged: &[usize], side: usize| {
        side * (side + 1) * staged.iter().map(|&term| kernel.body.terms[term].dtype.size().max(4)).sum::<usize>()
    };
    while bytes(&staged, *GPU_SIDES.start()) > device.local_memory_bytes {
        staged.pop();
    }
    let mut side = *GPU_SIDES.end();
    while side > *GPU_SIDES.start()
        && (bytes(&staged, side) > device.local_memory_bytes / 2 || side >= 2 * rows.min(columns))
    {
        side /= 2;
    }
    let (group_size, sub_group_size) = (gpu::group_size(device), gpu::sub_group_size(device));
    side = side.min(group_size);
    let (across, down) = (columns.div_ceil(side), rows.div_ceil(side));
    let layout = WorkLayout::Tiles(Tiles {
        side: side as u32,
        staged,
        rows: kernel.number(rows),
        columns: kernel.number(columns),
        across: kernel.divisor(across),
        down: kernel.divisor(down),
    });
    let unroll = gpu::points(kernel, 4 * gpu::narrowness(kernel).min(2)).min(side * side / group_size);
    let schedule = Schedule { group_size: group_size as u32, sub_group_size, run: 1, unroll, layout };
    (schedule, across * down * kernel.extent(BATCH))
}

/// The tiles are as large as fit, since memory is faster in long runs, and of about one size.
pub(super) fn on_cpu(kernel: &mut Description, device: &Capabilities) -> (Schedule, usize) {
    let (staged, lanes) = (transposed_loads(kernel), device.register_lanes as usize);
    let [batch, rows, columns] = [BATCH, ROW, COLUMN].map(|axis| kernel.extent(axis));
    let size: usize = staged.iter().map(|&term| kernel.body.terms[term].dtype.size()).sum();
    let capacity = CPU_BYTES / size.max(1);
    let align = cpu::align_streams(kernel, lanes);
    let early = if align.is_some() { lanes } else { 0 };

    let part = |len: usize, count: usize| len.div_ceil(count).next_multiple_of(lanes);
    // An odd number of vectors puts a column's elements in different cache sets.
    let pitch = |width: usize| (width + early) | lanes;
    let (mut down, mut across) = (1, 1);
    let (height, width) = loop {
        let (height, width) = (part(rows, down), part(columns + early, across));
        let is_shared = batch * down * across >= ENOUGH_TILES || height.max(width) <= LEAST_SHARED_SIDE;
        match () {
            _ if is_shared && height * pitch(width) <= capacity => break (height, width),
            _ if height >= width => down = rows.div_ceil(height - lanes),
            _ => across = (columns + early).div_ceil(width - lanes),
        }
    };
    let (across, down) = ((columns + early).div_ceil(width), rows.div_ceil(height));
    prefetch::in_tiles(kernel, &staged, width, device);
    let layout = WorkLayout::Squares(Squares {
        staged,
        capacity: capacity as u32,
        rows: kernel.number(rows),
        columns: kernel.number(columns),
        height: kernel.number(height),
        width: kernel.number(width),
        pitch: kernel.number(pitch(width)),
        across: kernel.divisor(across),
        down: kernel.divisor(down),
        align,
    });
    (cpu::one_sub_group(lanes as u32, layout), across * down * batch)
}
