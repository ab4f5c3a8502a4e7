//! Schedules for a CPU, where a work-group is one sub-group of a few vector registers, and loops over its share.

use frit_ir::{Capabilities, Type};

use super::{passes, prefetch};
use crate::describe::Description;
use crate::graph::LOAD_COST;
use crate::spec::{COLUMN, INNER, ROW, Schedule, TermOp, WorkLayout};

/// The largest tile. Its rows are long enough for the prefetcher, and it fits the second cache.
pub(super) const TILE_SIDE: usize = 256;
/// The instructions that one work-group should take: enough to hide its start, few enough to share work evenly.
const STRIP_WORK: u64 = 1 << 17;
/// An operation that costs this much is a math function.
pub(super) const FUNCTION_COST: u64 = 16;
/// A math function has about this many values of its own alive at once.
const FUNCTION_VALUES: usize = 4;
/// The most instructions, over all interleaved registers. More would gain little, and take long to compile.
const MOST_INSTRUCTIONS: u64 = 2048;

/// The widest sub-group whose values fit the registers. Its independent vectors hide each other's latency.
fn lanes(kernel: &Description, extent: usize, device: &Capabilities) -> u32 {
    let (narrowest, live) = (device.register_lanes, registers_alive(kernel));
    let fits = |&&lanes: &&u32| {
        let vectors = lanes / narrowest;
        vectors as usize * live <= device.vector_registers as usize
            && u64::from(vectors) * kernel.cluster.cost <= MOST_INSTRUCTIONS
            && (lanes as usize <= extent || kernel.axes[ROW].is_none())
    };
    device.sub_group_sizes.iter().rev().filter(|&&lanes| lanes >= narrowest).find(fits).copied().unwrap_or(narrowest)
}

/// The most vector registers that the terms hold at once, at the narrowest width.
fn registers_alive(kernel: &Description) -> usize {
    let terms = &kernel.body.terms;
    let registers = |id: usize| match terms[id].op {
        TermOp::Scalar(_) => 0,
        _ => (Type::of(terms[id].dtype).bits() / 32) as usize,
    };
    let mut is_alive = vec![false; terms.len()];
    kernel.body.stores.iter().for_each(|store| is_alive[store.term] = true);
    let mut alive: usize = (0..terms.len()).filter(|&id| is_alive[id]).map(registers).sum();
    let mut most = alive;
    for (id, term) in terms.iter().enumerate().rev() {
        // A reduction's accumulator lives while its operand is computed.
        if is_alive[id] && !matches!(term.op, TermOp::Reduce { .. }) {
            alive -= registers(id);
        }
        for &operand in &term.operands {
            alive += if std::mem::replace(&mut is_alive[operand], true) { 0 } else { registers(operand) };
        }
        let is_function = match term.op {
            TermOp::Element(op) => op.cost() >= FUNCTION_COST,
            TermOp::Call(callee) => callee.size() >= FUNCTION_COST,
            _ => false,
        };
        most = most.max(alive + if is_function { FUNCTION_VALUES * registers(id) } else { 0 });
    }
    most
}

fn one_sub_group(lanes: u32, layout: WorkLayout) -> Schedule {
    Schedule { group_size: lanes, sub_group_size: lanes, run: 1, unroll: 1, layout }
}

pub(super) fn strips(kernel: &mut Description, device: &Capabilities) -> (Schedule, usize) {
    let (rows, columns) = (kernel.extent(ROW), kernel.extent(COLUMN));
    let lanes = lanes(kernel, columns, device);
    let work = kernel.cluster.work / (rows * columns) as u64 + LOAD_COST;
    let strip = ((STRIP_WORK / work) as usize).max(1).next_multiple_of(lanes as usize);

    // Streaming stores must be aligned, which rows of an odd length are not.
    let streamed = kernel.body.stores.iter().find(|store| store.streaming && !kernel.body.sweeps(store));
    let align = streamed.map(|store| store.index).filter(|_| rows > 1 && !columns.is_multiple_of(lanes as usize));
    let per_row = (columns + if align.is_some() { lanes as usize - 1 } else { 0 }).div_ceil(strip);
    prefetch::in_strips(kernel, device);
    let layout = WorkLayout::Strips {
        columns: kernel.number(columns),
        strip: kernel.number(strip),
        per_row: (rows > 1).then(|| kernel.divisor(per_row)),
        align,
    };
    (one_sub_group(lanes, layout), rows * per_row)
}

pub(super) fn teams(kernel: &mut Description, device: &Capabilities) -> (Schedule, usize) {
    let (rows, size) = (kernel.extent(ROW), lanes(kernel, kernel.extent(INNER), device));
    let passes = passes::plan(kernel, device);
    prefetch::in_teams(kernel, &passes, device);
    (one_sub_group(size, WorkLayout::Teams { size, rows: kernel.number(rows), resident: false, aligned: true }), rows)
}
