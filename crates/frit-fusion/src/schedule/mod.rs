//! Lays a cluster out on a device. This file merges its axes into rows and columns, and chooses what the lanes run
//! along. `cpu`, `gpu` or `tiles` then builds the loop nest.

mod cpu;
pub(crate) mod gpu;
mod interior;
mod nest;
mod passes;
mod prefetch;
mod stack;
mod tiles;

use frit_ir::{Capabilities, DeviceKind};

use crate::computation::{Dims, MOST_SHORT_STRIDE};
use crate::cut::cluster::{Cluster, Definition, InnerLoop, Item, Location};
use crate::cut::index::AtomId;
use crate::describe::nest::Schedule;
use crate::describe::{Description, LEAST_UNROLLED_SIZE, MOST_UNROLLED_COST};
use crate::graph::Graph;
use crate::graph::reduction::Style;
use crate::size::Size;

/// Below this extent on either axis, a transposed read stays within a few cache lines, and needs no tile.
const LEAST_TILED_EXTENT: usize = 16;
/// A transposed array with fewer elements than this stays in the first cache, and needs no tile either.
const LEAST_TILED_SIZE: usize = 1 << 12;
/// Rows shorter than this would leave most lanes of a CPU idle, so lanes run on from one row into the next.
const LEAST_CPU_COLUMNS: usize = 16;
/// In a wavefront, an array's rows of at least this length each have work-groups of their own.
const LEAST_OWN_ROW: usize = 256;

/// The cluster's description, its schedule, and the number of work-groups to launch.
pub(crate) fn schedule<'a>(
    graph: &Graph,
    cluster: &'a mut Cluster,
    device: &Capabilities,
) -> (Description<'a>, Schedule, Size) {
    let is_cpu = device.is_simd();
    if is_cpu {
        unroll_short_rows(graph, cluster);
    }
    let outer: Dims<AtomId> = cluster.outer().into();
    if cluster.inner.as_ref().is_some_and(|inner| inner.style == Style::Team) {
        // Each column takes its own shuffles and barriers, over which OpenCL's compilers for CPUs would spend minutes.
        let is_interleaved = (is_cpu || device.kind == DeviceKind::Gpu) && alternates(cluster);
        let (rows, columns) = outer.split_at(outer.len() - usize::from(is_interleaved));
        let mut kernel = Description::new(graph, cluster, [&[], rows, columns], device);
        let (schedule, groups) =
            if is_cpu { cpu::teams(&mut kernel, device) } else { gpu::teams(graph, &mut kernel, device) };
        return (kernel, schedule, groups);
    }

    if !is_cpu && gpu::shares_short_rows(graph, cluster, device) {
        let mut kernel = Description::new(graph, cluster, [&[], &outer, &[]], device);
        let (schedule, groups) = gpu::short_teams(&mut kernel, device);
        return (kernel, schedule, groups);
    }

    let least_rows = usize::from(graph.is_in_wavefront && has_long_rows(cluster));
    let mut first_column = outer.len().saturating_sub(1).max(least_rows);
    let is_narrow = |columns: &[AtomId]| is_cpu && cluster.space.size(columns) < LEAST_CPU_COLUMNS;
    while first_column > least_rows
        && (merges_freely(cluster, outer[first_column - 1], outer[first_column]) || is_narrow(&outer[first_column..]))
    {
        first_column -= 1;
    }
    let (rows, columns) = outer.split_at(first_column);
    if let Some(row) = transposed_axis(cluster, rows, columns) {
        let batch: Dims<AtomId> = rows.iter().copied().filter(|&axis| axis != row).collect();
        let mut kernel = Description::new(graph, cluster, [&batch, &[row], columns], device);
        let (schedule, groups) =
            if is_cpu { tiles::on_cpu(&mut kernel, device) } else { tiles::on_gpu(&mut kernel, device) };
        return (kernel, schedule, groups);
    }
    let mut kernel = Description::new(graph, cluster, [&[], rows, columns], device);
    let (schedule, groups) =
        if is_cpu { cpu::strips(graph, &mut kernel, device) } else { gpu::map(&mut kernel, device) };
    (kernel, schedule, groups)
}

/// Whether the first outer axis steps over long rows of what is written.
fn has_long_rows(cluster: &Cluster) -> bool {
    let (Some(&first), [output, ..]) = (cluster.outer().first(), &cluster.outputs[..]) else { return false };
    let runs_down = match &output.location {
        Location::Target(region) => {
            region.origin.as_ref().is_some_and(|(_, view)| view.moving().any(|(_, axis)| axis.source == 0))
        }
        _ => true,
    };
    runs_down && output.index.coefficient(first) >= LEAST_OWN_ROW
}

/// Gives each of a CPU's lanes a whole row, such as a pixel's three colours, where lanes that ran on from one row into
/// the next would have to divide and gather. If the short row is an input's alone, it is then read once, and not once
/// for each of its elements.
fn unroll_short_rows(graph: &Graph, cluster: &mut Cluster) {
    let Some(last) = cluster.axes.windows(2).rposition(|pair| !merges_freely(cluster, pair[0], pair[1])) else {
        return;
    };
    let (slow, fast) = cluster.axes.split_at(last + 1);
    let row = if cluster.space.size(fast) < LEAST_CPU_COLUMNS { fast.into() } else { interleaved_axes(cluster, slow) };
    let len = cluster.space.size(&row);
    let cost = cluster.cost;
    let loads = cluster.items.iter().filter(|item| matches!(item.definition, Definition::Load(..)));
    let mut accessed = loads.chain(cluster.outputs.iter().map(|output| &cluster.items[output.item]));
    if !row.is_empty()
        && cluster.size() >= LEAST_UNROLLED_SIZE
        && len < LEAST_CPU_COLUMNS
        && len * cost <= MOST_UNROLLED_COST
        && !accessed.any(|item| graph.nodes[item.node].dtype.is_complex())
        && cluster.inner.is_none()
        && cluster.serial.iter().all(|serial| serial.is_unrolled)
        && cluster.scatter().is_none()
    {
        let outer = cluster.axes.iter().copied().filter(|axis| !row.contains(axis)).collect();
        cluster.inner = Some(InnerLoop { style: Style::Serial, axes: row, limit: None, outer });
        cluster.cost *= len.fixed() as u64;
    }
}

/// Those of the `slow` axes along which some load takes smaller steps than along the last axis.
fn interleaved_axes(cluster: &Cluster, slow: &[AtomId]) -> Dims<AtomId> {
    let last = cluster.axes[cluster.axes.len() - 1];
    let is_within = |item: &Item, axis: AtomId| {
        let Definition::Load(_, index) = &item.definition else { return false };
        index.coefficient(axis) != 0 && index.coefficient(axis).abs() < index.coefficient(last).abs()
    };
    slow.iter().copied().filter(|&axis| cluster.items.iter().any(|item| is_within(item, axis))).collect()
}

/// Whether the last outer axis of a first stage is a short one, along which a load is contiguous. Teams of their own
/// for its elements would each read all of the same cache lines.
fn alternates(cluster: &Cluster) -> bool {
    let (Some(InnerLoop { limit: Some(limit), axes, .. }), &[.., last]) = (&cluster.inner, cluster.outer()) else {
        return false;
    };
    let is_read_along = |item: &Item| {
        let Definition::Load(_, index) = &item.definition else { return false };
        index.coefficient(last).abs() == 1 && cluster.space.axes_of([index]) & cluster.set_of(axes) != 0
    };
    let len = cluster.space.extent(last);
    len <= MOST_SHORT_STRIDE
        && limit.coefficient(last) == 0
        && len * cluster.cost <= MOST_UNROLLED_COST
        && cluster.items.iter().any(is_read_along)
}

/// Whether every index sees two neighbouring axes as one, so that merging them needs no division.
fn merges_freely(cluster: &Cluster, slow: AtomId, fast: AtomId) -> bool {
    let extent = cluster.space.extent(fast);
    cluster.indices().all(|index| index.coefficient(slow) == index.coefficient(fast) * extent)
}

/// An axis among `rows` along which some load is contiguous, though it isn't along the columns.
fn transposed_axis(cluster: &Cluster, rows: &[AtomId], columns: &[AtomId]) -> Option<AtomId> {
    let space = &cluster.space;
    let &column = columns.last()?;
    if cluster.inner.is_some()
        || cluster.scatter().is_some()
        || space.size(columns) < LEAST_TILED_EXTENT
        || cluster.size() < LEAST_TILED_SIZE
    {
        return None;
    }
    cluster.items.iter().find_map(|item| {
        let Definition::Load(_, index) = &item.definition else { return None };
        let is_fast = |&&row: &&AtomId| index.coefficient(row).abs() == 1 && space.extent(row) >= LEAST_TILED_EXTENT;
        let is_outer = space.axes_of([index]) & !cluster.set_of(&cluster.axes) == 0;
        rows.iter().find(is_fast).copied().filter(|_| is_outer && index.coefficient(column).abs() > 1)
    })
}
