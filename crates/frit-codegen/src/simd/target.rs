//! What lowering asks of an instruction set: its vector instructions, one register at a time.

use frit_ir::{Approximate, Binary, Compare, DType, Type, Unary};

use super::{Class, Element, Function, NarrowLanes, Operand, Parts, Slots, Width};

/// Selects instructions, adding them to its function's current block.
///
/// A mask is always a register, and belongs to lanes of one width. A vector may be any vector operand.
pub(crate) trait Target: NarrowLanes {
    /// The target's own instructions.
    type Native;

    fn function(&mut self) -> &mut Function<Self::Native>;
    fn vector_bytes(&self) -> usize;
    fn mask_class(&self) -> Class;
    /// Whether roots and quotients take so long that other instructions had better help.
    fn has_slow_divider(&self) -> bool;
    /// Places bytes in the constant pool.
    fn constant(&mut self, bytes: &[u8]) -> Operand;

    /// A scalar in every lane.
    fn splat(&mut self, width: Width, scalar: Operand) -> Operand;
    /// The first lane, as a scalar.
    fn first_lane(&mut self, width: Width, vector: Operand) -> Operand;
    /// Each lane from the one whose index is its own xor `lanes`.
    fn shuffle_xor(&mut self, width: Width, vector: Operand, lanes: usize) -> Operand;
    /// Each 32 bits from the place that the same 32 bits of `sources` give, modulo their number.
    fn shuffle(&mut self, vector: Operand, sources: Operand) -> Operand;
    /// Each 32 bits from the vector, and the place in it, that `source` gives for their own place.
    fn pick(&mut self, vectors: &[Operand], source: &dyn Fn(usize) -> (usize, usize)) -> Operand;
    /// The size of a vector's segments, if only shuffles that stay within each are quick. A vector then has several, and the
    /// target has packed loads.
    fn segment_bytes(&self) -> Option<usize>;
    /// The vector with these bytes. Unless they move in whole words, each stays in its segment, if there are segments.
    fn pick_bytes(&mut self, bytes: &[Byte]) -> Operand;
    /// The first lane in every lane.
    fn broadcast_first(&mut self, width: Width, vector: Operand) -> Operand;

    fn unary(&mut self, op: Unary, ty: Type, a: Operand) -> Operand;
    /// One of the approximations that the target has.
    fn approximate(&mut self, op: Approximate, a: Operand) -> Operand;
    /// The hardware's own estimate of `1 / sqrt(a)` in `f32`, and a bound on its relative error.
    fn estimate_rsqrt(&mut self, a: Operand) -> Operand;
    fn estimate_error(&self) -> f32;
    /// Any operation but the division of integers.
    fn binary(&mut self, op: Binary, ty: Type, a: Operand, b: Operand) -> Operand;
    /// The 64-bit products of the low 32 bits of each 64.
    fn multiply_words(&mut self, a: Operand, b: Operand) -> Operand;
    fn mul_add(&mut self, width: Width, operands: [Operand; 3]) -> Operand;
    /// On floats, `if a < b { a } else { b }` for `Min` and `if a > b { a } else { b }` for `Max`.
    fn first_if_extreme(&mut self, op: Binary, width: Width, a: Operand, b: Operand) -> Operand;
    /// Converts between an integer and a float of one width.
    fn convert(&mut self, from: Type, to: Type, a: Operand) -> Operand;
    /// Converts the low or the high half of the lanes to a type twice as wide.
    fn widen(&mut self, from: Type, to: Type, a: Operand, high: bool) -> Operand;
    /// Converts the lanes of two vectors to a type half as wide.
    fn narrow(&mut self, from: Type, to: Type, halves: [Operand; 2]) -> Operand;
    /// See [`Expr::FromHalf`](frit_ir::Expr::FromHalf).
    fn widen_halves(&mut self, bits: Operand) -> Operand;
    /// See [`Expr::ToHalf`](frit_ir::Expr::ToHalf).
    fn round_to_halves(&mut self, a: Operand) -> Operand;

    /// Gives a mask.
    fn compare(&mut self, op: Compare, ty: Type, a: Operand, b: Operand) -> Operand;
    fn select(&mut self, width: Width, mask: Operand, then: Operand, otherwise: Operand) -> Operand;
    /// `And`, `Or` or `Xor` on masks.
    fn mask_binary(&mut self, op: Binary, a: Operand, b: Operand) -> Operand;
    fn mask_not(&mut self, mask: Operand) -> Operand;
    fn widen_mask(&mut self, mask: Operand, high: bool) -> Operand;
    fn narrow_masks(&mut self, halves: [Operand; 2]) -> Operand;
    /// A scalar with a bit for each lane of a value's masks, and zeros in the rest of its 64 bits.
    fn masks_to_bits(&mut self, width: Width, masks: &[Operand]) -> Operand;
    /// The first `count` masks that a scalar's bits make.
    fn bits_to_masks(&mut self, width: Width, bits: Operand, count: usize) -> Parts;

    /// The registers that [`Op::Store`](super::Op::Store) takes to store a value's vectors as elements of this type.
    fn pack(&mut self, dtype: DType, parts: &[Operand]) -> Slots;
    /// Whether [`Op::Load`](super::Op::Load) can leave elements packed, and [`note_narrow`](Self::note_narrow) is of use.
    fn has_packed_loads(&self) -> bool;
    /// Tells that a vector's lanes are zero above their low `size` bytes, and which register has those packed, if any.
    fn note_narrow(&mut self, vector: Operand, size: usize, packed: Option<Operand>);
    /// Loads elements of 32 or 64 bits, giving all the vectors of a value.
    fn gather(&mut self, access: Scattered) -> Parts;
    /// Whether it has scatters, and stores under a mask that are as quick as others.
    fn can_scatter(&self) -> bool;
    /// Stores elements of 32 or 64 bits.
    fn scatter(&mut self, access: Scattered, values: &[Operand]);
}

/// What one byte of a vector is to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Byte {
    /// The one at this place in a vector.
    From(Operand, usize),
    Zero,
    Any,
}

/// An access with an index for each lane.
pub(crate) struct Scattered {
    pub element: Element,
    /// A scalar base and index, as in [`Op`](super::Op), to which the lanes' indices add.
    pub address: [Operand; 2],
    pub index_width: Width,
    pub indices: Parts,
    /// What they step by, if they are known and start at 0.
    pub stride: Option<i64>,
    /// The active lanes.
    pub bits: Operand,
}
