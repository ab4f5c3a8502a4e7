//! A bucket of [pieces](super::pieces): which places it has, how a work-group reads it, and where its sums go.

use frit_ir::{Atomic, DType, MemoryId, Type, Value};

use super::buckets::{GRANULE, OFFSET};
use super::hot_rows::Copies;
use super::input::Input;
use super::sums::add_alone;
use super::table::{ENTRY, Table, bounds, owner};
use crate::operation::ElementOp;
use crate::routine::Writer;
use crate::routine::fixed_point::Float;
use crate::routine::fold::Fold;
use crate::routine::ranks::HASH_FACTOR;

/// Where a place is. The buckets take the granules in turn, and each turn starts at another.
pub(super) struct Split {
    pub bucket: Value,
    pub turn: Value,
    /// The place in the granule.
    pub rest: Value,
}

fn rotation(w: &Writer, turn: Value, buckets: u32) -> Value {
    let b = &w.b;
    let hash = b.mul(b.convert(Type::U32, turn), b.constant(Type::U32, HASH_FACTOR));
    w.index(b.shr(hash, b.int(Type::U32, (u32::BITS - buckets.ilog2()).into())))
}

pub(super) fn split(w: &Writer, place: Value, buckets: u32) -> Split {
    let b = &w.b;
    let granule = b.shr(place, w.int(GRANULE.ilog2()));
    let turn = b.shr(granule, w.int(buckets.ilog2()));
    let bucket = b.and(b.add(granule, rotation(w, turn, buckets)), w.int(buckets - 1));
    Split { bucket, turn, rest: b.and(place, w.int(GRANULE as u32 - 1)) }
}

/// The first place of the granule that this work-group's bucket has in a turn.
pub(super) fn own_granule(w: &Writer, turn: Value, buckets: u32) -> Value {
    let b = &w.b;
    let nth = b.and(b.sub(w.group_id(), rotation(w, turn, buckets)), w.int(buckets - 1));
    b.mul(w.at(turn, w.int(buckets), nth), w.int(GRANULE as u32))
}

/// What each kernel that sums a bucket depends on.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct BucketClass {
    pub dtype: DType,
    pub buckets: u32,
    pub has_hot_rows: bool,
}

/// A work-item's piece as it is loaded: its start in the target, its tile's first piece, and its origin in that tile.
pub(super) type Piece = [Value; 3];

/// Which of all pieces one is.
pub(super) fn number_of(w: &Writer, piece: &[Value]) -> Value {
    w.b.add(piece[1], w.index(piece[2]))
}

pub(super) struct Bucket<'a> {
    pub values: Input<'a>,
    pub target: Target,
    starts: MemoryId,
    origins: MemoryId,
    table: Table,
    tiles: Value,
    tile_len: Value,
}

impl<'a> Bucket<'a> {
    /// Declares its buffers and its arguments. The values are the launch's `nth` operand.
    pub fn new(w: &'a Writer<'a>, class: BucketClass, nth: usize) -> Self {
        let b = &w.b;
        let [tiles, tile_len] = w.arguments();
        let values = Input::new(w, nth, class.dtype, class.dtype.parts());
        let [starts, origins, entries] = [w.geometry.ty.dtype(), OFFSET, ENTRY].map(|dtype| b.buffer(dtype, false));
        let table = Table { entries, buckets: w.int(class.buckets) };
        let sums = || b.buffer(class.dtype.real(), true);
        let target = Target { result: sums(), hot: class.has_hot_rows.then(|| (Copies::new(w).first, sums())) };
        Self { values, target, starts, origins, table, tiles, tile_len }
    }

    /// Each work-item takes a tile's run, and the work-group goes through those as if they were one. For each such stretch that
    /// has any pieces, `visit` gets their number, and what reads the batch from one of them on. Beyond the end that is the last again.
    /// A barrier must come between its last read and the next stretch.
    pub fn each_stretch(&self, w: &Writer, visit: impl FnOnce(Value, &dyn Fn(Value) -> Piece)) {
        let b = &w.b;
        let index = w.geometry.ty.dtype();
        let group = w.geometry.group;
        let [ends, distances] = [(); 2].map(|()| b.local(index, group));
        b.for_loop([w.int(0), self.tiles, w.int(group)], &[], |first_tile, _| {
            let [start, end] = bounds(w, self.table.load(w, b.add(first_tile, w.local_id()), self.tiles));
            let fold = Fold { op: ElementOp::Add, dtype: index };
            let in_lanes = fold.scan_lanes(w, [b.sub(end, start)][..].into(), w.geometry.lanes);
            let (before, total) = fold.scan_sub_groups(w, &in_lanes);
            let through = b.add(before[0], in_lanes[0]);
            let total = b.assume_uniform(total[0]);
            b.store(ends, w.local_id(), None, through);
            b.store(distances, w.local_id(), None, b.sub(end, through));
            b.barrier();

            let read = |done| {
                let wanted = b.min(b.add(done, w.local_id()), b.sub(total, w.int(1)));
                let owner = owner(w, group, wanted, |run| b.load(ends, run, None));
                let first = b.mul(b.add(first_tile, owner), self.tile_len);
                let position = b.add(first, b.add(wanted, b.load(distances, owner, None)));
                [b.load(self.starts, position, None), first, b.load(self.origins, position, None)]
            };
            w.when(b.lt(w.int(0), total), || visit(total, &read));
            []
        });
    }
}

/// Where the sums go.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub result: MemoryId,
    /// The first place of the hot rows' copies, and those.
    hot: Option<(Value, MemoryId)>,
}

impl Target {
    /// Whether a place is in the copies of the hot rows.
    pub fn is_copy(self, w: &Writer, place: Value) -> Value {
        self.hot.map_or(w.b.bool(false), |(first, _)| w.b.ge(place, first))
    }

    /// Adds to an element that only this work-item touches before the next barrier, unless the place is negative.
    pub fn add(self, w: &Writer, place: Value, mask: Value, sum: Value) {
        let b = &w.b;
        let exists = b.ge(place, w.int(0));
        let Some((first, copies)) = self.hot else { return add_alone(w, self.result, place, b.and(mask, exists), sum) };
        // One branch serves all kinds of exception.
        let [own, end] = [place, first].map(|x| b.convert(w.geometry.ty.unsigned(), x));
        let is_usual = b.and(b.lt(own, end), b.not(Float(sum).feels_subnormals(b)));
        let otherwise = || {
            let is_hot = self.is_copy(w, place);
            add_alone(w, self.result, place, b.and(exists, b.not(is_hot)), sum);
            add_alone(w, copies, b.sub(place, first), is_hot, sum);
        };
        w.when(mask, || w.either(is_usual, || _ = b.atomic(Atomic::Add, self.result, place, None, sum), otherwise));
    }
}
