//! Scatter-add of floats on a GPU, with the same bits in every run. Atomics on floats have no order, and flush subnormals.
//!
//! Values that come in no order are added in fixed point, since sums of integers don't depend on it. The *common* values, which
//! are within a few powers of two of the greatest, share its scale and are added exactly. Each *rare* one takes its scale from
//! its element's *peak*: the exponent of the greatest rare value that comes there.
//!
//! Where the sums fit in local memory, or are few enough for several copies, the values are added [directly](direct):
//!
//! | launch | its work |
//! |---|---|
//! | survey | finds the greatest exponent, and whether an old element is -0; zeroes the sums and the peaks |
//! | common sum | adds the common values, and finds the peaks, infinities and NaNs, and marks the rare values |
//! | rare sum | adds the rare values |
//! | rounding | adds both sums to the old elements |
//!
//! Other sums would crowd the cache, so they go through [buckets] and are never in global memory. A row of two or three floats
//! travels as one:
//!
//! | launch | its work |
//! |---|---|
//! | partition | finds the greatest exponents, and orders each tile of the values by bucket |
//! | bucket sum | adds a bucket's common values to its old elements, and then its rare ones |
//!
//! Atomics are quickest where neighbouring values go to neighbouring places, and beside them those two passes take too long.
//! Those values are therefore added as floats, in an order that is fixed. Longer [rows] stay where they are, and
//! go in [pieces]. So do short rows in a target that is long for them, and whatever is too much for the buckets:
//!
//! | launch | its work |
//! |---|---|
//! | search for hot rows | samples the places for [rows that get many values](hot_rows), which are then spread over copies |
//! | partition of rows | orders each tile of the pieces by bucket, and copies the old elements if need be |
//! | sum of rows | [sorts](piece_sum) a bucket's pieces in batches, and adds them |
//! | or sum of short rows | adds them [in local memory](share_sum), where they crowd a target that fits there |
//! | sum of hot rows | adds their copies to the target |
//!
//! A long sum of single values or of short rows is first checked:
//!
//! | launch | its work |
//! |---|---|
//! | order check | [finds](order_check) that the places nearly ascend; if not, the buckets or the pieces do the work |
//! | ordered sum | adds each place's values [in turn](ordered) |
//! | sum of carries | [adds](carries) what several sub-groups have of one place |
//!
//! All but the direct way can write the target in place.
//!
//! The parts of a complex number count as two values, and as two elements.

mod add;
mod bucket_sum;
mod buckets;
mod carries;
mod chunks;
mod claims;
mod direct;
mod hot_rows;
mod input;
mod interleaving;
mod old;
mod order_check;
mod ordered;
mod partition;
mod peaks;
mod piece_bucket;
mod piece_order;
mod piece_sum;
mod pieces;
mod rare_list;
mod rows;
mod runs;
mod share_sum;
mod slots;
mod sums;
mod survey;
mod table;

use buckets::{BucketRoom, GRANULE, Room, TileRoom};
use direct::Own;
use frit_ir::{Capabilities, DType, Type};
use ordered::OrderedSum;
use piece_order::PieceOrder;
use piece_sum::PieceSum;
use pieces::Pieces;
pub(super) use rows::row_len;
use share_sum::ShareSum;

use super::{Array, Launches, Writer};
use crate::describe::spec::WIDE_SIZE;
use crate::size::Size;

/// The values that a work-item loads together, to hide the latency. A power of two, and at most the bits of a byte.
const STEPS: usize = 4;
/// The usual work-groups that fill a compute unit, in a launch whose groups loop.
const GROUPS_PER_UNIT: usize = 8;
/// The work-items that any GPU's compute unit holds, with 64 registers each.
const RESIDENT_ITEMS: u32 = 1024;
/// The local memory that is left for combining the sub-groups' numbers.
const SPARE_BYTES: usize = 1024;
/// A GPU adds to one address in turn, so few sums are each spread over several copies, up to so many in all.
/// Those still lie in its cache.
const MOST_PARTIAL_SUMS: usize = 1 << 17;
/// The values that a copy of a sum must get on average, to pay for clearing and reading it.
const LEAST_VALUES_PER_SUM: usize = 32;
/// Fewer copies gain nothing.
const LEAST_COPIES: usize = 4;
/// From so many elements for each value, even a fresh target is better stored first and written in place.
const LEAST_ELEMENTS_PER_VALUE: usize = 12;
/// Up to so many values for each element, reading a stored target is a good part of the work, which writing in place saves.
const MOST_VALUES_PER_STORED_ELEMENT: usize = 64;
/// A target of up to so many elements is never written in place.
const MOST_ELEMENTS_OF_ANY_SUM: usize = 1 << 16;
/// A sum for each element costs less than a hash table up to so many of the target's bytes for each value.
const MOST_BYTES_PER_VALUE: usize = 48;
/// A row with so many floats is summed in pieces. Ordering one costs as much as taking nearly that many through buckets.
const LEAST_PIECE: usize = 4;
/// Rows that are just too short go in pieces too, if the target has so many elements for every hundred values. The buckets
/// would take up to twice as long for values of a wide range.
const LEAST_ROOMY_PERCENT: usize = 40;
/// Rows of so many bytes are quicker in pieces than in copies of the global sums, if each bucket gets some.
const LEAST_UNCOPIED_ROW_BYTES: usize = 32;
/// From so many single values or rows for each compute unit, their order is checked. On an H200 its launches take 8 µs, even
/// where they do nothing.
const LEAST_CHECKED_VALUES_PER_UNIT: usize = 24 << 10;
const LEAST_CHECKED_ROWS_PER_UNIT: usize = 16 << 10;
/// Rows that always go in pieces are only checked in a target of so many bytes. A shorter one gains too little
/// to pay for those launches.
const LEAST_CHECKED_TARGET_BYTES_PER_UNIT: usize = 160 << 10;

/// Whether a GPU's sum of `count` floats into `len` elements is best made in place. A *fresh* target, such as zeros, can be
/// computed as the sums are written instead.
pub fn sums_in_place(device: &Capabilities, dtype: DType, len: usize, count: usize, is_fresh: bool) -> bool {
    if !has_room(device, dtype, count.into()) {
        return false;
    }
    let shortest = match Room::for_offsets(device, dtype, count.into(), dtype.parts() as u32, len.into()) {
        Some(_) if !is_fresh => count / MOST_VALUES_PER_STORED_ELEMENT,
        Some(_) => count.saturating_mul(LEAST_ELEMENTS_PER_VALUE),
        None => 0,
    };
    len > MOST_ELEMENTS_OF_ANY_SUM.max(shortest)
}

/// Whether the local memory is enough for any way but the direct one.
fn has_room(device: &Capabilities, dtype: DType, count: Size) -> bool {
    Room::of(device, dtype, count, 1, DType::I64).is_some()
}

/// The copies, a power of two, over which a GPU should spread `count` atomic updates of `len` elements.
pub fn scatter_copies(count: usize, len: usize) -> usize {
    copies(count.into(), len.max(1).into()).count()
}

fn copies(count: Size, len: Size) -> Size {
    let affordable = (count / LEAST_VALUES_PER_SUM).at_most(MOST_PARTIAL_SUMS) / len;
    if affordable < LEAST_COPIES { Size::ONE } else { affordable.previous_power_of_two() }
}

/// The bytes of a sum and its peak.
fn element_bytes(limbs: usize) -> usize {
    limbs * size_of::<i64>() + size_of::<i32>()
}

/// One of the kernels.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) enum Pass {
    Survey(Class),
    CommonSum(Class, Own),
    RareSum(Class, Own),
    Rounding(Class),
    Partition {
        class: Class,
        room: TileRoom,
        has_verdict: bool,
    },
    BucketSum {
        class: Class,
        room: BucketRoom,
        /// Whether its runs have few rows.
        are_brief: bool,
        is_in_place: bool,
        has_verdict: bool,
    },
    /// It has the type of the places.
    OrderCheck(DType),
    Copy(DType),
    OrderedSum(OrderedSum),
    /// It has the type of the values, and the floats in a row.
    CarriedSum {
        dtype: DType,
        width: u32,
    },
    PieceOrder(PieceOrder),
    PieceSum(PieceSum),
    ShareSum {
        sum: ShareSum,
        is_in_place: bool,
    },
    HotRowSearch {
        places: DType,
        real: DType,
    },
    /// It has the type of the values' parts.
    HotRowSum(DType),
}

/// What the kernels that add in fixed point depend on.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Class {
    /// That of the values.
    dtype: DType,
    places: DType,
    /// Those of a fixed-point number.
    limbs: u32,
}

/// How a sum is made.
enum Way {
    /// With so many copies of the global sums.
    Direct(Own, Size),
    Pieces(Pieces),
    Buckets(Room),
}

impl Launches<'_> {
    /// The places make rows of `row_len`. If the sum `is_in_place`, the `result` is in the buffer of its old elements.
    pub(super) fn scatter_sum(
        &mut self,
        [old, places, values]: [&Array; 3],
        result: &Array,
        row_len: Size,
        is_in_place: bool,
    ) {
        let to_read = (!is_in_place).then_some(old);
        let way = self.way(values, result, row_len, is_in_place);
        let may_check = match way {
            Way::Direct(..) => false,
            Way::Pieces(pieces) => pieces.share.is_none(),
            Way::Buckets(_) => true,
        };
        let order =
            (may_check && self.is_worth_checking(values, result, row_len)).then(|| self.check_order(places, row_len));
        let verdict = order.as_ref().map(|order| &order.verdict);
        match way {
            Way::Direct(own, copies) => self.sum_directly([old, places, values], result, own, copies),
            Way::Pieces(pieces) => self.sum_pieces(to_read, [places, values], result, pieces, verdict),
            Way::Buckets(room) => {
                self.sum_in_buckets(to_read, [places, values], result, room, verdict);
                // The buckets write the old elements themselves, and only if they do the work.
                verdict.zip(to_read).inspect(|(verdict, old)| self.copy_old(old, result, verdict));
            }
        }
        order.inspect(|order| self.sum_in_order([places, values], result, row_len, order));
    }

    /// Whether a sum gains much if its places are in order, and hardly feels the check's launches if they aren't.
    fn is_worth_checking(&self, values: &Array, result: &Array, row_len: Size) -> bool {
        let units = self.device.compute_units as usize;
        let width = row_len * values.dtype.parts();
        let least_rows = if width == 1 { LEAST_CHECKED_VALUES_PER_UNIT } else { LEAST_CHECKED_ROWS_PER_UNIT };
        let is_short = width < LEAST_PIECE
            || (width <= ordered::MOST_WIDTH && result.bytes() >= units * LEAST_CHECKED_TARGET_BYTES_PER_UNIT);
        is_short && values.len / row_len >= units * least_rows
    }

    fn way(&self, values: &Array, result: &Array, row_len: Size, is_in_place: bool) -> Way {
        let device = self.device;
        let dtype = values.dtype;
        let len = result.len * dtype.parts();
        let own = self.own_room(values, result, row_len);
        let copies = if own.sums.is_some() { Size::ONE } else { copies(values.len * dtype.parts(), len) };
        let fills_buckets = len >= self.geometry.group as usize * GRANULE;
        let prefers_pieces = fills_buckets && row_len * dtype.size() >= LEAST_UNCOPIED_ROW_BYTES;
        let is_direct = own.sums.is_some() || (copies > 1 && !prefers_pieces) || !has_room(device, dtype, values.len);
        if is_direct && !is_in_place {
            return Way::Direct(own, copies);
        }

        let pieces = || self.pieces(values, result, row_len);
        let width = row_len * dtype.parts();
        // Rows that are just too short gain by shares, where that spares them the check.
        let has_shares = || self.is_worth_checking(values, result, row_len) && pieces().share.is_some();
        let is_roomy = || result.len * 100 >= values.len * LEAST_ROOMY_PERCENT;
        if width >= LEAST_PIECE || (width == LEAST_PIECE - 1 && (is_roomy() || has_shares())) {
            return Way::Pieces(pieces());
        }
        let is_sparse = is_in_place && result.bytes() > values.len * MOST_BYTES_PER_VALUE;
        let dense = Room::for_offsets(device, dtype, values.len, width.count() as u32, result.len);
        // A hash table takes each float alone, so rows are quicker in pieces.
        let hashed = || Room::for_slots(device, dtype, values.len, self.geometry.ty.dtype());
        match dense.filter(|_| !is_sparse).or_else(|| (is_in_place && width == 1).then(hashed).flatten()) {
            Some(room) => Way::Buckets(room),
            None => Way::Pieces(pieces()),
        }
    }

    /// Widens the indices if they must reach so far.
    fn reach(&mut self, len: Size) {
        if len >= WIDE_SIZE {
            self.geometry.ty = Type::I64;
        }
    }
}

impl Array {
    /// The same `u64` words, as elements of another type.
    fn words_as(&self, dtype: DType) -> Self {
        let scale = self.dtype.size() / dtype.size();
        Self {
            dtype,
            offset: self.offset * scale,
            len: self.len * scale,
            capacity: self.capacity * scale,
            ..self.clone()
        }
    }

    /// As much of a target as some values can change, to be counted as written.
    fn touched_by(&self, values: &Self) -> Self {
        self.part(Size::ZERO, self.len.at_most(values.len))
    }
}

impl Pass {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Survey(_) => "exponent survey",
            Self::CommonSum(..) => "common sum",
            Self::RareSum(..) => "rare sum",
            Self::Rounding(_) => "rounding of sums",
            Self::Partition { .. } => "partition",
            Self::BucketSum { .. } => "bucket sum",
            Self::OrderCheck(_) => "order check",
            Self::Copy(_) => "copy of old sums",
            Self::OrderedSum(_) => "ordered sum",
            Self::CarriedSum { .. } => "sum of carries",
            Self::PieceOrder(_) => "partition of rows",
            Self::PieceSum(_) => "sum of rows",
            Self::ShareSum { .. } => "sum of short rows",
            Self::HotRowSearch { .. } => "search for hot rows",
            Self::HotRowSum(_) => "sum of hot rows",
        }
    }

    /// The kernels with many barriers count on other work-groups to load while one waits, and a chunk is a sub-group's whole share.
    pub fn resident_groups(&self, group: u32) -> u32 {
        match self {
            Self::Partition { .. }
            | Self::OrderCheck(_)
            | Self::OrderedSum(_)
            | Self::PieceOrder(_)
            | Self::PieceSum(_)
            | Self::ShareSum { .. } => (RESIDENT_ITEMS / group).max(1),
            _ => 1,
        }
    }

    pub fn write(&self, w: &Writer) {
        match *self {
            Self::Survey(class) => survey::write(w, class),
            Self::CommonSum(class, own) => add::common(w, class, own),
            Self::RareSum(class, own) => add::rare(w, class, own),
            Self::Rounding(class) => add::round(w, class),
            Self::Partition { class, room, has_verdict } => partition::write(w, class, room, has_verdict),
            Self::BucketSum { class, room, are_brief, is_in_place, has_verdict } => {
                bucket_sum::write(w, class, room, are_brief, is_in_place, has_verdict)
            }
            Self::OrderCheck(places) => order_check::write(w, places),
            Self::Copy(dtype) => old::write(w, dtype),
            Self::OrderedSum(sum) => sum.write(w),
            Self::CarriedSum { dtype, width } => carries::write(w, dtype, width),
            Self::PieceOrder(order) => order.write(w),
            Self::PieceSum(sum) => sum.write(w),
            Self::ShareSum { sum, is_in_place } => sum.write(w, is_in_place),
            Self::HotRowSearch { places, real } => hot_rows::write_search(w, places, real),
            Self::HotRowSum(real) => hot_rows::write_sum(w, real),
        }
    }
}
