//! The instructions that every target encodes in its own way: scalar work, memory accesses and control.
//!
//! Each is listed with its operands. `bits` is a scalar with a bit for each lane, lowest first. An address is a `base`,
//! plus a 64-bit `index` times the size of the [`Element`], plus the element's displacement.

use frit_ir::{Binary, Compare, DType, Type};

use super::Width;

/// What an instruction accesses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Element {
    pub dtype: DType,
    /// In bytes.
    pub displacement: i32,
}

/// A condition on two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Test {
    /// A comparison of two integers.
    Scalar(Compare, Type),
    /// Whether a mask, given twice, has any lane set.
    AnyLane(Width),
}

/// An operation. `N` is the target's own.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op<N> {
    Native(N),
    /// `first_group, end_group`: the function's first instruction, which defines these.
    Enter,
    /// `result, source`
    Copy,
    /// `result, a, b`: an operation on integers, other than `Min` and `Max`.
    Scalar(Binary, Type),
    /// `result, a`: widens a 32-bit integer of this type.
    Extend(Type),
    /// `result, test a, test b, then, otherwise`, choosing between scalars.
    Select(Test),
    /// `result, bits`: the index of the lowest lane that is set, of which there must be one.
    FirstLane,
    /// `bits, limit`: the lanes for which `lane + offset <= limit`, or the others. Quickest where that is all lanes.
    LaneRange {
        ty: Type,
        offset: i32,
        inverted: bool,
    },
    /// `bits, position, length, room`: the lanes for which the wrapping sum `position + lane` is below `length`, both
    /// being `U64`s. Quickest where `position < room`, which must mean all lanes.
    LaneInterval {
        /// Whether a length of 0 stands for 2^64.
        zero_is_all: bool,
    },
    /// `result, bits`: the lanes in the opposite order. Quickest where all are set.
    ReverseLanes,
    /// `result, base, index`: an element, in a general register.
    LoadScalar(Element),
    /// `base, index`: starts to bring an element's cache line into the first cache. It never faults.
    Prefetch(Element),
    /// `value, base, index`
    StoreScalar(Element),
    /// `vector, base, index`: stores the first lane, of 32 or 64 bits.
    StoreFirst(Element),
    /// `value, base, index`: adds the float in a general register to an element.
    AddFloat(Element),
    /// `old, base, index, value`: adds to an integer element, indivisibly.
    FetchAdd(Element),
    /// `old, base, index, value, expected`: replaces an element that has the expected bits, indivisibly.
    CompareExchange(Element),
    /// `result, base, index`: an element of 32 or 64 bits, in every lane.
    LoadSplat(Element),
    /// `base, index, bits, results...`: consecutive elements, zero where `bits` aren't set. The address is that of
    /// `first_lane`. Quickest where all lanes are set. A result that names its [`bytes`](super::Slot::bytes) is *packed*:
    /// it takes so many as memory has them, and repeats them in each segment, if there are segments. Lanes have `lane_size` bytes, to which
    /// the elements are extended.
    Load {
        element: Element,
        first_lane: u8,
        lane_size: usize,
    },
    /// `base, index, bits, values...`: as `Load`, for vectors made by [`Target::pack`](super::Target::pack), or
    /// for narrow lanes of the elements' own size.
    Store {
        element: Element,
        first_lane: u8,
        lane_size: usize,
        streaming: bool,
    },
    /// `bits`, then `result, then, otherwise` for each vector from `first_lane` on. Costs next to nothing where all
    /// lanes are set.
    Patch {
        width: Width,
        first_lane: u8,
    },
    /// `function`: calls it with the address of the arguments, and keeps every register. Exits unless it returns zero.
    Call,
    /// Returns from the middle of a block.
    Exit,
    /// Goes to the block's successor.
    Jump,
    /// `test a, test b`: goes to the block's first successor if the test holds, and otherwise to its second.
    Branch(Test),
    Return,
}
