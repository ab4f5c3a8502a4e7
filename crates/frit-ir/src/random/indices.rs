//! Random indices and masks, in the shapes that back ends treat specially: uniform, consecutive in either direction,
//! strided and scattered. An index is in bounds wherever its mask holds.

use super::Generator;
use super::control::MAX_TRIPS;
use crate::{Type, Uniformity, Value};

/// An odd multiplier that spreads consecutive ids over the high bits.
const SCATTER: i64 = 0x2f6b_9d35;

impl Generator<'_> {
    pub(super) fn index_type(&mut self) -> Type {
        self.choose(&[Type::I32, Type::I64])
    }

    fn local_id(&mut self, ty: Type) -> Value {
        let b = self.b;
        if !self.one_in(3) {
            return b.convert(ty, b.local_id());
        }
        let first = b.mul(b.sub_group_id(), b.int(Type::I32, self.sub_group_size.into()));
        b.add(b.convert(ty, first), b.convert(ty, b.lane_id()))
    }

    /// The work-item's index in the launch.
    pub(super) fn global_id(&mut self, ty: Type) -> Value {
        let b = self.b;
        let computed = self.choose(&[ty, ty, Type::I32, Type::U32]);
        let first = b.mul(b.convert(computed, b.group_id()), b.int(computed, self.group_size.into()));
        b.convert(ty, b.add(first, self.local_id(computed)))
    }

    /// The local or the global id, and how many of them there are.
    pub(super) fn item_id(&mut self, ty: Type) -> (Value, u32) {
        if self.rng.bool() { (self.local_id(ty), self.group_size) } else { (self.global_id(ty), self.items()) }
    }

    /// A value from 0 to `end - 1`.
    pub(super) fn below(&mut self, ty: Type, level: Uniformity, end: u32) -> Value {
        let b = self.b;
        let source_type = self.choose(&[Type::I32, Type::I64, Type::U32, Type::U64]);
        let counter = self.counters.last().filter(|counter| counter.1 <= level && end >= MAX_TRIPS).copied();
        if let Some((counter, _)) = counter.filter(|_| self.rng.bool()) {
            let step = self.choose(&[1, end / MAX_TRIPS]);
            return b.mul(b.convert(ty, counter), b.int(ty, step.into()));
        }
        let scattered =
            |id| b.shr(b.mul(b.add(id, b.int(Type::I32, 1)), b.int(Type::I32, SCATTER)), b.int(Type::I32, 20));
        let source = match (self.existing(source_type, level), level) {
            (Some(entry), _) if self.rng.bool() => entry.value,
            (_, Uniformity::Launch) => {
                let bits = self.rng.u32(..end);
                return self.known(ty, bits.into());
            }
            (_, Uniformity::SubGroup) => scattered(b.add(b.group_id(), b.sub_group_id())),
            (_, Uniformity::Group) => scattered(b.group_id()),
            (_, Uniformity::Varying) => scattered(self.global_id(Type::I32)),
        };
        let low_bits = b.and(b.convert(ty, source), b.int(ty, (end.next_power_of_two() - 1).into()));
        if end.is_power_of_two() { low_bits } else { b.min(low_bits, b.int(ty, (end - 1).into())) }
    }

    /// An index below `len` to read from.
    pub(super) fn any_index(&mut self, level: Uniformity, len: u32) -> Value {
        let b = self.b;
        let ty = self.index_type();
        let (id, count) = self.item_id(ty);
        let stride = self.choose(&[1, 1, 1, 1, 2, 3, 4]);
        let span = (count - 1) * stride;
        if level != Uniformity::Varying || span >= len || self.one_in(4) {
            return self.below(ty, level, len);
        }
        let base_level = self.any_level().min(Uniformity::SubGroup);
        let base = self.below(ty, base_level, len - span);
        let step = self.scale(id, stride);
        let index = match self.rng.u32(..8) {
            0..=1 => b.sub(b.add(base, b.int(ty, span.into())), step),
            2 => b.add(base, b.shr(step, b.int(ty, 1))),
            3 => b.add(step, base),
            _ => b.add(base, step),
        };
        self.detour(index)
    }

    /// A one-to-one map of the ids below `count`, and the bound of its results.
    pub(super) fn spread(&mut self, id: Value, count: u32) -> (Value, u32) {
        let b = self.b;
        let ty = self.b.type_of(id);
        let padded = count.next_power_of_two();
        match self.rng.u32(..10) {
            0 => (b.sub(self.known(ty, (count - 1).into()), id), count),
            1 => {
                let stride = self.rng.u32(2..=3);
                (self.scale(id, stride), count * stride)
            }
            2 => (b.and(b.mul(id, b.int(ty, SCATTER)), b.int(ty, (padded - 1).into())), padded),
            3 => (b.xor(id, b.int(ty, self.rng.u32(..padded).into())), padded),
            _ => (id, count),
        }
    }

    pub(super) fn scale(&mut self, index: Value, factor: u32) -> Value {
        let b = self.b;
        let ty = self.b.type_of(index);
        match self.rng.u32(..6) {
            0 => b.mul(index, self.known(ty, factor.into())),
            1 if factor.is_power_of_two() => b.shl(index, b.int(ty, factor.ilog2().into())),
            _ => b.mul(index, b.int(ty, factor.into())),
        }
    }

    /// The same index, sometimes by way of a sum that is negative or wraps.
    pub(super) fn detour(&mut self, index: Value) -> Value {
        let b = self.b;
        let ty = self.b.type_of(index);
        if !self.one_in(6) {
            return index;
        }
        let bits = super::element(&mut self.rng, ty.dtype());
        let there = self.known(ty, bits);
        let back = self.known(ty, bits.wrapping_neg());
        let index = b.add(b.add(index, there), back);
        b.convert(self.index_type(), index)
    }

    /// Consecutive indices that run off one end of `len` elements, and the mask that keeps them inside.
    pub(super) fn overhanging_index(&mut self, len: u32) -> (Value, Value) {
        let b = self.b;
        let ty = self.index_type();
        let (id, count) = self.item_id(ty);
        let outside = u64::from(self.rng.u32(..=count));
        if self.one_in(3) {
            let index = b.sub(id, self.known(ty, outside));
            (index, b.ge(index, b.int(ty, 0)))
        } else {
            let index = b.add(id, self.known(ty, u64::from(len - count) + outside));
            (index, b.lt(index, self.known(ty, len.into())))
        }
    }

    /// Compares an id with a uniform bound, which may lie beyond the ids on either side.
    pub(super) fn lane_test(&mut self) -> Value {
        let ty = self.choose(&[Type::I32, Type::I32, Type::I64, Type::U32, Type::U64]);
        let (id, count) = self.item_id(ty);
        let bound = self.rng.i64(-2..i64::from(count) + 3).cast_unsigned();
        let bound = if self.one_in(8) { self.any_known(ty) } else { self.known(ty, bound) };
        if self.rng.bool() { self.b.lt(id, bound) } else { self.compare_either_way(id, bound) }
    }

    fn simple_mask(&mut self, level: Uniformity) -> Value {
        let b = self.b;
        let level = level.min(self.any_level());
        match self.existing(Type::Bool, level) {
            Some(entry) if self.rng.bool() => entry.value,
            _ if level == Uniformity::Varying && self.rng.bool() => self.lane_test(),
            _ => b.ne(self.below(Type::I32, level, 4), b.int(Type::I32, 0)),
        }
    }

    pub(super) fn any_mask(&mut self, level: Uniformity) -> Option<Value> {
        let b = self.b;
        match self.rng.u32(..16) {
            0..=3 => Some(self.simple_mask(level)),
            4 => Some(b.and(self.simple_mask(level), self.simple_mask(level))),
            5 => Some(b.or(b.not(self.simple_mask(level)), self.simple_mask(level))),
            _ => None,
        }
    }

    /// The index, sometimes replaced by a wild one where the mask is false.
    pub(super) fn wild_where_masked(&mut self, index: Value, mask: Option<Value>) -> Value {
        let b = self.b;
        mask.filter(|_| self.one_in(4)).map_or(index, |mask| b.select(mask, index, self.any_known(b.type_of(index))))
    }
}
