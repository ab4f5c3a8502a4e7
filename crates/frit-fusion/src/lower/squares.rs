//! Staging on a CPU. Transposed loads fill a tile in local memory with squares as wide as a register or two, each
//! transposed in registers: gathers and scatters take many times as long as these shuffles.
//!
//! A square takes only the first lanes of the sub-group, since it needs as many registers as lanes. Narrow elements go through
//! the shuffles together, with those of several squares, one below the other, in each word.

use frit_ir::{DType, MemoryId, Type, Value, Values, number};

use super::nest::{Cursor, ROWS_AHEAD, Visit};
use super::{Lowering, Point};
use crate::describe::nest::{Level, Squares, Staged};
use crate::describe::spec::{CACHE_LINE, COLUMN, Pass, Prefetch, ROW};

/// The bits after the point in the number of columns that each square prefetches.
const FRACTION_BITS: usize = 12;

/// A work-group's part of the domain.
struct Tile {
    origin: Point,
    rows: [Value; 2],
    /// The columns that are staged.
    columns: [Value; 2],
    pitch: Value,
}

impl Lowering<'_> {
    pub(super) fn stage_in_squares(&self, squares: &Squares, inside: &[Level], cursor: Cursor, visit: Visit) -> Values {
        let b = self.b;
        let mut left = cursor.spans[COLUMN].start;
        // A row that is aligned starts up to a step earlier.
        if inside.iter().any(|level| matches!(level, Level::Align { .. })) {
            left = b.max(b.sub(left, self.int(self.schedule.group_size as usize)), self.int(0));
        }
        let tile = Tile {
            origin: self.points(&cursor).remove(0),
            rows: [cursor.spans[ROW].start, self.end_of(&cursor, ROW)],
            columns: [left, self.end_of(&cursor, COLUMN)],
            pitch: self.number(squares.pitch),
        };
        let memories: Vec<_> = squares.staged.iter().map(|staged| self.fill(&tile, staged, squares.capacity)).collect();
        b.barrier();
        self.enter(inside, cursor, &[], &|cursor, points, state| {
            let row = cursor.first(ROW);
            let mask = self.mask(&points[0], COLUMN.bit(), None);
            if squares.fetches_outputs {
                self.prefetch_outputs(points[0].clone().with(ROW, b.add(row, self.int(ROWS_AHEAD))));
            }
            for (staged, &memory) in squares.staged.iter().zip(&memories) {
                let (line, nth) = self.line_of(&tile, staged, row);
                let word = b.load(memory, self.place(&tile, line, cursor.first(COLUMN)), mask);
                points[0].terms[staged.term] = Some(self.unpacked(staged, word, nth));
            }
            visit(cursor, points, state)
        })
    }

    fn prefetch_outputs(&self, mut point: Point) {
        for store in self.body.stores.iter().filter(|store| !store.streaming) {
            self.b.prefetch(self.buffers[store.buffer], self.linear(store.index, &mut point));
        }
    }

    /// Where the lanes' words are in a line of a tile, from a column on.
    fn place(&self, tile: &Tile, line: Value, column: Value) -> Value {
        let b = self.b;
        b.add(b.add(b.sub(b.mul(line, tile.pitch), tile.columns[0]), column), self.local_id())
    }

    /// A row's line in the tile, and its place in each word there. The last square ends with the last row.
    fn line_of(&self, tile: &Tile, staged: &Staged, row: Value) -> (Value, Value) {
        let b = self.b;
        let [top, bottom] = tile.rows;
        let height = staged.height();
        let overlap = b.and(b.sub(top, bottom), self.int(height - 1));
        let is_in_last = b.ge(row, b.sub(bottom, self.int(height)));
        let slot = b.sub(row, b.select(is_in_last, b.sub(top, overlap), top));
        if staged.depth == 1 {
            return (slot, self.int(0));
        }
        let (square, within) = self.split(slot, height as u32);
        let (nth, line) = self.split(within, staged.side as u32);
        (b.add(b.mul(square, self.int(staged.side)), line), nth)
    }

    fn fill(&self, tile: &Tile, staged: &Staged, capacity: u32) -> MemoryId {
        let b = self.b;
        let lane = self.local_id();
        let &Staged { term, side, depth } = staged;
        let word = if depth == 1 { self.body.terms[term].dtype } else { DType::U32 };
        let memory = b.local(word, capacity / depth as u32);
        let &Tile { rows: [top, bottom], columns: [left, right], .. } = tile;
        let step = self.int(staged.height());
        let in_square = (side < self.schedule.group_size as usize).then(|| b.lt(lane, self.int(side)));
        let down = self.split(b.add(b.sub(bottom, top), self.int(staged.height() - 1)), staged.height() as u32).0;
        let share = b.div(b.add(self.int((side << FRACTION_BITS) - 1), down), down);
        let prefetch = self.prefetches(Pass::Staging).find(|prefetch| prefetch.load == term);
        b.for_loop([left, right, self.int(side)], &[], |column, _| {
            let mut first = vec![self.place(tile, self.int(0), column)];
            first.extend(prefetch.iter().flat_map(|_| [self.int(0); 2]));
            b.for_loop([top, bottom, step], &first, |row, carried| {
                // Each square prefetches its share of a band's columns.
                let progress = prefetch.map(|prefetch| {
                    let fetched = carried[1];
                    let shares = b.add(carried[2], share);
                    let due = b.min(self.split(shares, 1 << FRACTION_BITS).0, self.int(side));
                    self.prefetch_columns(tile, prefetch, [fetched, due].map(|nth| b.add(column, nth)));
                    [due, shares]
                });

                let row = b.add(b.min(row, b.sub(bottom, step)), lane);
                let words = (0..side).map(|nth| {
                    // The last column stands in for those past the end.
                    let column = b.min(b.add(column, self.int(nth)), b.sub(right, self.int(1)));
                    let point = tile.origin.clone().with(COLUMN, column);
                    let point = in_square.into_iter().fold(point, |point, mask| point.masked(ROW.bit(), mask));
                    let below = |nth| point.clone().with(ROW, b.add(row, self.int(nth * side)));
                    self.packed(staged, &mut (0..depth).map(below).collect::<Vec<_>>())
                });
                let place = self.transposed(words.collect()).into_iter().fold(carried[0], |place, word| {
                    b.store(memory, place, in_square, word);
                    b.add(place, tile.pitch)
                });
                [place].into_iter().chain(progress.into_iter().flatten())
            });
            []
        });
        memory
    }

    /// The word that holds a term's values at these points.
    fn packed(&self, staged: &Staged, points: &mut [Point]) -> Value {
        let b = self.b;
        let dtype = self.body.terms[staged.term].dtype;
        self.compute(&[staged.term], points);
        if staged.depth == 1 {
            return points[0].term(staged.term);
        }
        let placed = points.iter().zip(0..).map(|(point, nth)| {
            let value = point.term(staged.term);
            let bits = match dtype.is_half() {
                true => number::to_bits(b, dtype, value),
                false => number::cast(b, dtype, if dtype.size() == 1 { DType::U8 } else { DType::U16 }, value),
            };
            b.shl(bits, b.int(Type::U32, nth * 8 * dtype.size() as i64))
        });
        placed.reduce(|word, bits| b.or(word, bits)).expect("a word holds something")
    }

    fn unpacked(&self, staged: &Staged, word: Value, nth: Value) -> Value {
        let b = self.b;
        let dtype = self.body.terms[staged.term].dtype;
        if staged.depth == 1 {
            return word;
        }
        let bits = b.shr(word, b.convert(Type::U32, b.mul(nth, self.int(8 * dtype.size()))));
        let bits = number::wrap(b, if dtype.size() == 1 { DType::U8 } else { DType::U16 }, bits);
        if dtype.is_half() { number::from_bits(b, dtype, bits) } else { number::cast(b, DType::U32, dtype, bits) }
    }

    /// The squares read across their columns, but memory is faster along them, so that is how the prefetches go.
    fn prefetch_columns(&self, tile: &Tile, prefetch: &Prefetch, [first, end]: [Value; 2]) {
        let b = self.b;
        let size = self.body.terms[prefetch.load].dtype.size();
        let step = self.int((CACHE_LINE / size).max(self.schedule.group_size as usize));
        b.for_loop([first, end, self.int(1)], &[], |column, _| {
            b.for_loop([tile.rows[0], tile.rows[1], step], &[], |row, _| {
                let point = tile.origin.clone().with(COLUMN, column).with(ROW, b.add(row, self.local_id()));
                self.prefetch_at(prefetch, point);
                []
            })
        });
    }

    /// Swaps the roles of lanes and of places in the list, one bit of their numbers at a time.
    fn transposed(&self, mut square: Vec<Value>) -> Vec<Value> {
        let b = self.b;
        for bit in (0..square.len().ilog2()).map(|bit| 1 << bit) {
            let own = b.and(b.local_id(), b.int(Type::I32, bit as i64));
            let [is_low, is_high] = [0, bit].map(|value| b.eq(own, b.int(Type::I32, value as i64)));
            let exchanged = |value| self.exchange(value, &|x| b.shuffle_xor(x, bit as u32));
            for low in (0..square.len()).filter(|place| place & bit == 0) {
                let first = square[low];
                let second = square[low + bit];
                square[low] = b.select(is_high, exchanged(second), first);
                square[low + bit] = b.select(is_low, exchanged(first), second);
            }
        }
        square
    }
}
