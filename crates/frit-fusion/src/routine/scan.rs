//! Scans along rows, in one pass through memory: a work-group scans a tile, and waits for the totals of earlier ones.
//!
//! Tiles are handed out by a counter, so a group waits only for groups that are running. A total is published in words
//! that each carry their own flag, and so needs no fence. As many tiles as a sub-group has lanes make a *block*, and as
//! many blocks a *section*. A tile publishes its own total; but the last of a block that of the block, and the last of a
//! section that of the row so far. So one sub-group finds all that came before in two loads, in an order that never
//! depends on timing, and only one tile in a section is on the chain of waits.

use frit_ir::{Atomic, DType, MemoryId, Type, Value, Values};

use super::fold::{Fold, of_lane};
use super::port::{Port, Run};
use super::{Array, Launches, Task, Writer};
use crate::computation::ACCESS_BYTES;
use crate::describe::outgrows_caches;
use crate::lower::Site;
use crate::operation::ElementOp;
use crate::size::Size;

/// The elements of a tile that each work-item holds: enough loads in flight to hide the wait for earlier tiles.
const STEPS: usize = 16;
/// The same where a row has several tiles on a GPU, in bytes.
const CHAINED_BYTES: usize = 128;
/// The same for rows that one sub-group crosses in so many steps.
const FEW_STEPS: usize = 4;
/// A row of at most this length is scanned by a single work-item.
const SHORT_ROW: usize = 32;
/// A CPU's tile of integers, which fits its first cache. One scalar instruction for each is less than its vectors take.
const SCALAR_TILE: usize = 2048;
const FLAG: u64 = 1 << 32;

#[derive(Debug, Hash)]
pub(super) struct Tiles {
    source: DType,
    fold: Fold,
    steps: u32,
    /// The neighbours among those, which a work-item scans by itself.
    run: u32,
    /// Whether a run can be accessed in one piece. Its length decides the order of a sum, which addresses must not.
    aligned: bool,
    /// Whether a row has several tiles.
    is_chained: bool,
    streaming: bool,
    /// Whether one sub-group has the tile, and scans it with scalars.
    is_scalar: bool,
}

impl Launches<'_> {
    /// Scans along the middle one of three axes.
    pub(super) fn scan(&mut self, op: ElementOp, source: &Array, result: &Array, [rows, len, inner]: [Size; 3]) {
        let fold = Fold { op, dtype: result.dtype };
        if !fold.is_parallel() {
            return self.scan_in_order(fold, source, result, [rows, len, inner]);
        }
        let lanes = self.geometry.lanes as usize;
        let steps = if len <= FEW_STEPS * lanes { FEW_STEPS } else { STEPS / result.dtype.parts() };
        let whole = self.geometry.group as usize;
        let group =
            [lanes, 4 * lanes].into_iter().find(|&group| len <= group * steps).map_or(whole, |group| group.min(whole));
        let is_gpu = !self.device.is_simd();
        let is_scalar = !is_gpu && result.dtype.is_integer();
        let (group, steps) = if is_scalar { (lanes, SCALAR_TILE / lanes) } else { (group, steps) };
        let steps = if is_gpu && len > group * steps { CHAINED_BYTES / result.dtype.size() } else { steps };
        let run = (ACCESS_BYTES / result.dtype.size()).min(steps);
        let has_runs = is_gpu && !result.dtype.is_complex() && source.dtype.size() >= 4 && len.is_multiple_of(run);
        let run = if has_runs { run as u32 } else { 1 };
        let aligned = has_runs && source.location.is_aligned() && source.offset == 0;
        let tiles = len.div_ceil(group * steps);
        if inner > 1 || len <= SHORT_ROW || (tiles > 1 && !self.device.atomics_64) {
            return self.scan_columns(fold, source, result, [rows, len, inner]);
        }
        let is_large = outgrows_caches(result.bytes(), self.device);
        let streaming = is_large && !result.dtype.is_complex();
        let task = Task::ScanTiles(Tiles {
            source: source.dtype,
            fold,
            steps: steps as u32,
            run,
            aligned: aligned && run > 1,
            is_chained: tiles > 1,
            streaming,
            is_scalar,
        });
        if tiles == 1 {
            return self.launch(task, (rows, group), &[source], &[result], &[len]);
        }
        let words = self.zeroed_words(rows * tiles * result.dtype.size() / 4 + 1, lanes);
        self.launch(task, (rows * tiles, group), &[source], &[result, &words], &[len, tiles]);
    }
}

pub(super) fn clear(w: &Writer) {
    let b = &w.b;
    let [len] = w.arguments();
    b.store(b.buffer(DType::U64, true), w.global_id(), Some(b.lt(w.global_id(), len)), b.int(Type::U64, 0));
}

impl Tiles {
    pub fn write(&self, w: &Writer) {
        let b = &w.b;
        let fold = self.fold;
        let lanes = w.geometry.lanes;
        let [len] = w.arguments();
        let source = w.operand(0, self.source);
        let result = w.result(fold.dtype);
        let chain = self.is_chained.then(|| Chain::new(w, fold));
        let (row, tile) = chain.as_ref().map_or((w.group_id(), w.int(0)), |chain| (chain.row, chain.tile));
        if self.is_scalar {
            return self.write_with_scalars(w, [source, result], [len, row, tile], chain);
        }

        let (nth, lane) = w.sub_group_and_lane();
        let start = w.at(tile, w.int(w.geometry.group * self.steps), b.mul(nth, w.int(lanes * self.steps)));
        let own = b.mul(lane, w.int(self.run));
        let run = self.run as usize;
        let places = (0..self.steps).step_by(run).map(|step| b.add(start, w.int(step * lanes)));
        let site = |first: Value| Site {
            coordinates: [row, b.add(first, own), w.int(0)],
            index: b.add(w.at(row, len, first), own),
            mask: Some(b.lt(own, b.sub(len, first))),
        };
        let sites: Vec<Site> = places.map(site).collect();
        let mut all = fold.read(w, (source, self.source), &sites, Run { len: run, is_aligned: self.aligned });

        let mut carried: Option<Values> = None;
        for elements in all.chunks_mut(run) {
            (1..run).for_each(|nth| elements[nth] = fold.combine(w, &elements[nth - 1], &elements[nth]));
            let [through, total] = fold.scan_and_total(w, elements[run - 1].clone());
            let after = |x: Values| carried.as_ref().map_or(x.clone(), |carried| fold.combine(w, carried, &x));
            if run > 1 {
                let before = after(fold.only_if(w, b.lt(w.int(0), lane), &of_lane(w, &through, b.sub(lane, w.int(1)))));
                elements.iter_mut().for_each(|x| *x = fold.combine(w, &before, x));
            }
            elements[run - 1] = after(through);
            carried =
                Some(if w.geometry.is_simd { after(total) } else { of_lane(w, &elements[run - 1], w.int(lanes - 1)) });
        }
        let (mut before, total) = fold.scan_sub_groups(w, &carried.expect("there is a step"));
        if let Some(chain) = chain {
            before = fold.combine(w, &chain.earlier_tiles(w, &total), &before);
        }
        // An epilogue's loads are in flight together. Without one, each run is stored as soon as it is known.
        let together = if w.epilogue.is_some() { sites.len() } else { 1 };
        for (sites, elements) in sites.chunks(together).zip(all.chunks(together * run)) {
            let results: Vec<Values> = elements.iter().map(|x| fold.combine(w, &before, x)).collect();
            result.store(w, sites, &results, self.streaming);
        }
    }

    /// The ports still take vectors, so the tile passes through local memory.
    fn write_with_scalars(
        &self,
        w: &Writer,
        [source, result]: [Port; 2],
        [len, row, tile]: [Value; 3],
        chain: Option<Chain>,
    ) {
        let b = &w.b;
        let fold = self.fold;
        let lanes = w.geometry.lanes;
        let staged = b.local(fold.dtype, SCALAR_TILE as u32);
        let start = b.mul(tile, w.int(SCALAR_TILE as u32));
        let count = b.min(b.sub(len, start), w.int(SCALAR_TILE as u32));
        // Only the last step needs a mask.
        let each_step = |visit: &dyn Fn(Value, Site)| {
            let step = |done: Value, mask: Option<Value>| {
                let slot = b.add(done, w.local_id());
                let position = b.add(start, slot);
                visit(slot, Site { coordinates: [row, position, w.int(0)], index: w.at(row, len, position), mask });
                []
            };
            let whole = b.and(count, w.int(-i64::from(lanes)));
            b.for_loop([w.int(0), whole, w.int(lanes)], &[], |done, _| step(done, None));
            b.for_loop([whole, count, w.int(lanes)], &[], |done, _| {
                step(done, Some(b.lt(w.local_id(), b.sub(count, done))))
            });
        };
        each_step(&|slot, site| {
            b.store(staged, slot, None, fold.read(w, (source, self.source), &[site], Run::SINGLE)[0][0])
        });
        b.barrier();
        let total = b.for_loop([w.int(0), count, w.int(lanes)], &fold.identity(w), |done, total| {
            // Only every other element is on the chain of totals.
            let step = |before: Values, nth: u32| {
                let slots = [nth, nth + 1].map(|nth| b.add(done, w.int(nth)));
                let [first, second] = slots.map(|slot| [b.assume_uniform(b.load(staged, slot, None))]);
                let total = fold.combine(w, &before, &fold.combine(w, &first, &second));
                b.store(staged, slots[0], None, fold.combine(w, &before, &first)[0]);
                b.store(staged, slots[1], None, total[0]);
                total
            };
            (0..lanes).step_by(2).fold(Values::from_slice(total), step)
        });
        b.barrier();
        let before = chain.map(|chain| chain.earlier_tiles(w, &total));
        each_step(&|slot, site| {
            let own = Values::from_elem(b.load(staged, slot, None), 1);
            result.store(
                w,
                &[site],
                &[before.as_ref().map_or(own.clone(), |before| fold.combine(w, before, &own))],
                self.streaming,
            );
        });
    }
}

/// A work-group's tile, and the words through which the tiles pass on their totals. The first word is the counter.
struct Chain {
    fold: Fold,
    words: MemoryId,
    ticket: Value,
    row: Value,
    tile: Value,
}

impl Chain {
    fn new(w: &Writer, fold: Fold) -> Self {
        let b = &w.b;
        let [tiles] = w.arguments();
        let zero = w.int(0);
        let words = b.buffer(DType::U64, true);
        let slot = b.local(DType::U64, 1);
        let is_first = Some(b.eq(w.local_id(), zero));
        b.store(slot, zero, is_first, b.atomic(Atomic::Add, words, zero, is_first, b.int(Type::U64, 1)));
        b.barrier();
        let ticket = b.assume_uniform(w.index(b.load(slot, zero, None)));
        let (row, tile) = w.divide(ticket, tiles);
        Self { fold, words, ticket, row, tile }
    }

    fn places(&self, w: &Writer, ticket: Value) -> Vec<Value> {
        let count = self.fold.dtype.size() as u32 / 4;
        (1..=count).map(|nth| w.at(ticket, w.int(count), w.int(nth))).collect()
    }

    fn publish(&self, w: &Writer, total: &[Value], condition: Value) {
        let b = &w.b;
        let ty = Type::of(self.fold.dtype);
        let pieces = total.iter().flat_map(|&part| (0..ty.bits()).step_by(32).map(move |shift| (part, shift)));
        for ((part, shift), place) in pieces.zip(self.places(w, self.ticket)) {
            let piece = b.convert(Type::U32, b.shr(b.bitcast(ty.unsigned(), part), b.int(ty.unsigned(), shift.into())));
            let word = b.or(b.convert(Type::U64, piece), b.constant(Type::U64, FLAG));
            b.atomic_store(self.words, place, Some(b.and(condition, b.eq(w.local_id(), w.int(0)))), word);
        }
    }

    /// What a tile publishes, once it has; the identity where it isn't `wanted`.
    fn wait_for(&self, w: &Writer, ticket: Value, wanted: Value) -> Values {
        let b = &w.b;
        let ty = Type::of(self.fold.dtype);
        let places = self.places(w, ticket);
        let read = |mask| places.iter().map(|&place| b.atomic_load(self.words, place, mask)).collect::<Values>();
        let is_missing = |words: &[Value]| {
            let flags = words.iter().fold(b.constant(Type::U64, FLAG), |flags, &word| b.and(flags, word));
            b.and(wanted, b.eq(flags, b.int(Type::U64, 0)))
        };
        let words = b.while_loop(&read(Some(wanted)), is_missing, |_| read(None));
        let part = |words: &[Value]| {
            let pieces = words.iter().rev().map(|&word| b.convert(ty.unsigned(), b.convert(Type::U32, word)));
            b.bitcast(ty, pieces.reduce(|high, low| b.or(b.shl(high, b.int(ty.unsigned(), 32)), low)).expect("a piece"))
        };
        self.fold.only_if(w, wanted, &words.chunks(ty.bits() as usize / 32).map(part).collect::<Values>())
    }

    /// The fold of the row's earlier tiles. This tile's total is passed on.
    fn earlier_tiles(&self, w: &Writer, total: &[Value]) -> Values {
        let b = &w.b;
        let fold = self.fold;
        let lanes = w.geometry.lanes;
        let (nth, lane) = w.sub_group_and_lane();
        let last = w.int(lanes - 1);
        let zero = w.int(0);
        let in_block = b.and(self.tile, last);
        let in_section = b.and(b.shr(self.tile, w.int(lanes.ilog2())), last);
        let ends_block = b.eq(in_block, last);
        let ends_section = b.eq(b.and(in_block, in_section), last);
        let folded = |distance: Value, wanted: Value| {
            let wanted = b.and(b.and(b.eq(nth, zero), wanted), b.le(distance, self.tile));
            of_lane(w, &fold.scan_lanes(w, self.wait_for(w, b.sub(self.ticket, distance), wanted), lanes), last)
        };
        self.publish(w, total, b.not(ends_block));
        let near = folded(b.sub(in_block, lane), b.lt(lane, in_block));
        self.publish(w, &fold.combine(w, &near, total), b.and(ends_block, b.not(ends_section)));
        let far =
            folded(w.at(b.sub(in_section, lane), w.int(lanes), b.add(in_block, w.int(1))), b.le(lane, in_section));
        let earlier = fold.combine(w, &far, &near);
        self.publish(w, &fold.combine(w, &earlier, total), ends_section);

        let slot = b.local(fold.dtype.real(), earlier.len() as u32);
        fold.store(w, slot, zero, b.eq(w.local_id(), zero), &earlier);
        b.barrier();
        fold.load(w, slot, zero, b.bool(true))
    }
}
