//! The sort of long rows, one digit of the keys at a time from the lowest. Each pass counts the digits in each tile,
//! scans the counts to learn where each tile's elements with each digit start, and moves them there in order.

use frit_ir::{Atomic, DType, MemoryId, Type, Value, Values};

use super::fold::{Fold, of_lane};
use super::port::Port;
use super::ranks::{Entry, RANK_BYTES, counter_bytes, order_tile};
use super::sort::Order;
use super::{Array, Launches, Task, Writer};
use crate::lower::Site;
use crate::operation::ElementOp;
use crate::size::Size;

/// The local memory of a CPU's tile. It stays in the second cache, and still has long runs of each digit.
const CPU_TILE_BYTES: usize = 256 << 10;
/// The elements of a run that a CPU asks for before it writes them, so that it doesn't wait for each line in turn.
const PREFETCHED: u32 = 256;
/// The local memory of a GPU's tile. It leaves room for several work-groups in a compute unit.
const GPU_TILE_BYTES: usize = 36 << 10;
const MOST_STEPS: usize = 16;
/// A short sort has smaller tiles, so that each of a GPU's compute units gets so many.
const LEAST_TILES_PER_UNIT: usize = 4;

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Pass {
    order: Order,
    /// The values of a digit. A GPU has a work-item for each.
    radix: u32,
    /// The most elements in a tile, which is put in order in local memory before it is written.
    size: u32,
    is_cpu: bool,
    reads_positions: bool,
    writes_elements: bool,
    /// The type of the positions that it writes.
    positions: Option<DType>,
}

impl Launches<'_> {
    pub(super) fn sort_by_digits(&mut self, order: Order, source: &Array, result: &Array, len: Size) {
        let radix = self.geometry.group as usize;
        let lanes = self.geometry.lanes as usize;
        let index = self.geometry.ty.dtype();
        let element_bytes = order.dtype.size().max(4) + if order.gives_positions { index.size() } else { 0 };
        let taken = counter_bytes(radix, radix, lanes) + index.size() * radix;
        let room = GPU_TILE_BYTES.min(self.device.usual_local_bytes()) - taken;
        let is_cpu = self.device.is_simd();
        let tile = if is_cpu {
            CPU_TILE_BYTES / element_bytes
        } else {
            radix * (room / (element_bytes + RANK_BYTES) / radix).clamp(1, MOST_STEPS)
        };
        let fewest_tiles = self.device.compute_units as usize * LEAST_TILES_PER_UNIT;
        let share =
            if is_cpu { tile.into() } else { result.len.div_ceil(fewest_tiles).next_multiple_of(radix).at_most(tile) };
        let tiles = len.div_ceil(share);
        // The lanes' turns are straight code, and the more of them there are, the more overlap.
        let widest = *self.device.sub_group_sizes.last().expect("there is a size") as usize;
        let grid = (result.len / len * tiles, if is_cpu { widest } else { radix });

        let mut from = vec![source.clone()];
        let digits = (8 * order.dtype.size()).div_ceil(radix.ilog2() as usize);
        for digit in 0..digits {
            let shift = digit * radix.ilog2() as usize;
            let is_last = digit + 1 == digits;
            let to = match (is_last, order.gives_positions) {
                (true, _) => vec![result.clone()],
                (false, false) => vec![self.temporary(order.dtype, result.len)],
                (false, true) => vec![self.temporary(order.dtype, result.len), self.temporary(index, result.len)],
            };
            let [counts, ends] = [(); 2].map(|()| self.temporary(index, grid.0 * radix));
            let pass = Pass {
                order,
                radix: radix as u32,
                size: tile as u32,
                is_cpu,
                reads_positions: false,
                writes_elements: false,
                positions: None,
            };
            let scalars = [len, tiles, share, shift.into()];
            self.launch(Task::Count(pass), grid, &[&from[0]], &[&counts], &scalars);
            self.scan(ElementOp::Add, &counts, &ends, [Size::ONE, counts.len, Size::ONE]);
            let pass = Pass {
                reads_positions: from.len() > 1,
                writes_elements: to.len() > 1 || !order.gives_positions,
                positions: order.gives_positions.then(|| to[to.len() - 1].dtype),
                ..pass
            };
            let reads: Vec<&Array> = from.iter().chain([&ends]).collect();
            self.launch(Task::Distribute(pass), grid, &reads, &to.iter().collect::<Vec<_>>(), &scalars);
            from = to;
        }
    }
}

/// A work-group's part of a row.
struct Tile<'a> {
    w: &'a Writer<'a>,
    pass: &'a Pass,
    source: Port<'a>,
    len: Value,
    row: Value,
    nth: Value,
    tiles: Value,
    /// Where it starts in its row, and in the whole array.
    position: Value,
    first: Value,
    count: Value,
    shift: Value,
}

/// The buffers of a pass that moves elements.
struct Moves<'a> {
    positions: Option<MemoryId>,
    ends: MemoryId,
    new_elements: Option<Port<'a>>,
    new_positions: Option<(Port<'a>, DType)>,
}

impl Pass {
    fn tile<'a>(&'a self, w: &'a Writer) -> Tile<'a> {
        let b = &w.b;
        let [len, tiles, size, shift] = w.arguments();
        let (row, nth) = w.divide(w.group_id(), tiles);
        let source = w.operand(0, self.order.raw());
        let position = b.mul(nth, size);
        let first = w.at(row, len, position);
        let count = b.min(size, b.sub(len, position));
        Tile { w, pass: self, source, len, row, nth, tiles, position, first, count, shift }
    }

    pub fn count(&self, w: &Writer) {
        let b = &w.b;
        let tile = self.tile(w);
        let radix = w.int(self.radix);
        let counts = b.buffer(w.geometry.ty.dtype(), true);
        let own = b.local(DType::I32, self.radix);
        w.share(radix, |digit, _| b.store(own, digit, None, b.int(Type::I32, 0)));
        b.barrier();
        w.share(tile.count, |slot, mask| {
            _ = b.atomic(Atomic::Add, own, tile.digit(tile.element(slot, mask)), mask, b.int(Type::I32, 1))
        });
        b.barrier();
        w.share(radix, |digit, _| b.store(counts, tile.place_of_count(digit), None, w.index(b.load(own, digit, None))));
    }

    pub fn distribute(&self, w: &Writer) {
        let b = &w.b;
        let tile = self.tile(w);
        let index = w.geometry.ty.dtype();
        let moves = Moves {
            positions: self.reads_positions.then(|| b.buffer(index, false)),
            ends: b.buffer(index, false),
            new_elements: self.writes_elements.then(|| w.result(self.order.raw())),
            new_positions: self.positions.map(|dtype| (w.result(dtype), dtype)),
        };
        if self.is_cpu {
            tile.distribute_in_turns(&moves, self.size)
        } else {
            tile.distribute_staged(&moves, self.size)
        }
    }
}

impl Tile<'_> {
    fn element(&self, slot: Value, mask: Option<Value>) -> Value {
        let b = &self.w.b;
        let coordinates = [self.row, b.add(self.position, slot), self.w.int(0)];
        self.pass.order.load(self.w, self.source, Site { coordinates, index: b.add(self.first, slot), mask })
    }

    /// The position that an element had before the first pass.
    fn position(&self, moves: &Moves, slot: Value, mask: Option<Value>) -> Value {
        let b = &self.w.b;
        moves
            .positions
            .map_or_else(|| b.add(self.position, slot), |positions| b.load(positions, b.add(self.first, slot), mask))
    }

    fn digit(&self, element: Value) -> Value {
        let w = self.w;
        let b = &self.w.b;
        let key = self.pass.order.key(self.w, element);
        b.and(w.index(b.shr(key, b.convert(b.type_of(key), self.shift))), w.int(self.pass.radix - 1))
    }

    fn place_of_count(&self, digit: Value) -> Value {
        self.w.at(self.w.at(self.row, self.w.int(self.pass.radix), digit), self.tiles, self.nth)
    }

    /// Where the tile's first element with a digit goes.
    fn start(&self, moves: &Moves, digit: Value) -> Value {
        let w = self.w;
        let b = &self.w.b;
        let place = self.place_of_count(digit);
        b.load(moves.ends, b.sub(place, w.int(1)), Some(b.lt(w.int(0), place)))
    }

    fn put(&self, moves: &Moves, place: Value, mask: Option<Value>, element: Value, position: impl FnOnce() -> Value) {
        let w = self.w;
        let b = &w.b;
        let site =
            Site { coordinates: [self.row, b.sub(place, b.mul(self.row, self.len)), w.int(0)], index: place, mask };
        if let Some(elements) = moves.new_elements {
            self.pass.order.store(w, elements, site, element);
        }
        if let Some((positions, dtype)) = moves.new_positions {
            positions.store(w, &[site], &[Values::from_elem(b.convert(Type::of(dtype), position()), 1)], false);
        }
    }

    /// For a CPU, whose lanes take their turns in order. Writing each element straight to its place would keep a line
    /// of memory open for every digit, and those tend to meet in the same few sets of the cache.
    fn distribute_in_turns(&self, moves: &Moves, size: u32) {
        let w = self.w;
        let b = &self.w.b;
        let radix = self.pass.radix;
        let index = self.w.geometry.ty.dtype();
        let [next, starts, counts] = [(); 3].map(|()| b.local(index, radix));
        let elements = b.local(Type::of(self.pass.order.raw()).dtype(), size);
        let positions = moves.new_positions.map(|_| b.local(index, size));
        b.for_loop([0, radix, w.geometry.group].map(|bound| w.int(bound)), &[w.int(0)], |first, before| {
            let digit = b.add(first, w.local_id());
            let start = self.start(moves, digit);
            let count = b.sub(b.load(moves.ends, self.place_of_count(digit), None), start);
            let through =
                Fold { op: ElementOp::Add, dtype: index }.scan_lanes(w, [count][..].into(), w.geometry.lanes)[0];
            let own = [(next, b.add(before[0], b.sub(through, count))), (starts, start), (counts, count)];
            own.into_iter().for_each(|(memory, value)| b.store(memory, digit, None, value));
            [b.add(before[0], of_lane(w, &[through], w.int(w.geometry.lanes - 1))[0])]
        });
        b.barrier();
        w.share(self.count, |slot, mask| {
            let element = self.element(slot, mask);
            let place = b.atomic(Atomic::Add, next, self.digit(element), mask, w.int(1));
            // An exchange is a plain store for each lane, which some CPUs make sooner than a scatter.
            b.atomic(Atomic::Exchange, elements, place, mask, element);
            positions.inspect(|&positions| {
                _ = b.atomic(Atomic::Exchange, positions, place, mask, self.position(moves, slot, mask))
            });
        });
        b.barrier();
        b.for_loop([0, radix, 1].map(|bound| w.int(bound)), &[w.int(0)], |digit, done| {
            let of = |memory, digit| b.assume_uniform(b.load(memory, digit, None));
            let start = of(starts, digit);
            let count = of(counts, digit);
            let later = of(starts, b.min(b.add(digit, w.int(1)), w.int(radix - 1)));
            for port in moves.new_elements.into_iter().chain(moves.new_positions.map(|(port, _)| port)) {
                let Port::Memory(memory, _) = port else { continue };
                let firsts = (0..PREFETCHED).step_by(w.geometry.group as usize);
                firsts.for_each(|first| b.prefetch(memory, b.add(b.add(later, w.int(first)), w.local_id())));
            }
            w.share(count, |slot, mask| {
                let staged = |memory| b.load(memory, b.add(done[0], slot), mask);
                self.put(moves, b.add(start, slot), mask, staged(elements), || {
                    staged(positions.expect("they are staged too"))
                });
            });
            [b.add(done[0], count)]
        });
    }

    /// For a GPU. The tile is put in order in local memory, and neighbours then write to neighbouring places.
    fn distribute_staged(&self, moves: &Moves, size: u32) {
        let w = self.w;
        let b = &self.w.b;
        let elements = b.local(self.pass.order.raw(), size);
        let shifts = b.local(w.geometry.ty.dtype(), self.pass.radix);
        let positions = moves.new_positions.map(|_| b.local(w.geometry.ty.dtype(), size));
        let start = self.start(moves, w.local_id());
        let read = |slot, exists| {
            let element = self.element(slot, Some(exists));
            Entry { element, digit: self.digit(element), exists }
        };
        let [staged_start, _] = order_tile(w, size, self.count, read, |slot, entry, place| {
            let mask = Some(entry.exists);
            b.store(elements, place, mask, entry.element);
            positions.inspect(|&positions| b.store(positions, place, mask, self.position(moves, slot, mask)));
        });
        b.store(shifts, w.local_id(), None, b.sub(start, w.index(staged_start)));
        b.barrier();
        w.share(self.count, |slot, mask| {
            let element = b.load(elements, slot, mask);
            let place = b.add(b.load(shifts, self.digit(element), None), slot);
            self.put(moves, place, mask, element, || b.load(positions.expect("they are staged too"), slot, mask));
        });
    }
}
