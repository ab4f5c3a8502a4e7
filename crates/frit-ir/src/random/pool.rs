//! The values that a random statement can take as operands, and fresh ones for when none fits.

use super::{Generator, element};
use crate::{Type, Uniformity, Value, number};

/// Keeps the arguments well within every device's limit.
const MAX_SCALARS: usize = 48;

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) value: Value,
    /// The value is at least this uniform.
    pub(super) level: Uniformity,
    /// Whether it may be a NaN whose bits are unspecified.
    pub(super) tainted: bool,
    pub(super) used: bool,
}

impl Generator<'_> {
    /// Offers a value to later statements. If none takes it, it is stored.
    pub(super) fn offer(&mut self, value: Value, level: Uniformity, tainted: bool) {
        let tainted = tainted && self.b.type_of(value).is_float();
        self.pool.push(Entry { value, level, tainted, used: false });
    }

    /// A value from the pool, more likely a recent one.
    pub(super) fn existing(&mut self, ty: Type, level: Uniformity) -> Option<Entry> {
        let fits = |entry: &Entry| entry.level == level && self.b.type_of(entry.value) == ty;
        let fitting: Vec<usize> = (0..self.pool.len()).filter(|&i| fits(&self.pool[i])).collect();
        if fitting.is_empty() {
            return None;
        }
        let position = self.choose(&fitting).max(self.choose(&fitting));
        // Some values are stored although they are used, since a use can hide a wrong bit.
        self.pool[position].used |= !self.one_in(4);
        Some(self.pool[position])
    }

    pub(super) fn operand(&mut self, ty: Type, level: Uniformity) -> Entry {
        let level = if self.one_in(2) { level.min(self.any_level()) } else { level };
        let existing = if self.one_in(5) { None } else { self.existing(ty, level) };
        existing.unwrap_or_else(|| {
            let entry = Entry { value: self.fresh(ty, level), level, tainted: false, used: true };
            self.pool.push(entry);
            entry
        })
    }

    /// The value, with any NaN of unspecified bits replaced.
    pub(super) fn untainted(&self, Entry { value, tainted, .. }: Entry) -> Value {
        let b = self.b;
        if tainted { b.select(number::is_nan(b, value), b.float(b.type_of(value), f64::NAN), value) } else { value }
    }

    /// An operand whose bits are all specified.
    pub(super) fn exact_operand(&mut self, ty: Type, level: Uniformity) -> Value {
        let entry = self.operand(ty, level);
        self.untainted(entry)
    }

    /// These bits, as a constant or as an argument.
    pub(super) fn known(&mut self, ty: Type, bits: u64) -> Value {
        if self.rng.bool() || self.scalars.len() == MAX_SCALARS {
            return self.b.constant(ty, bits);
        }
        self.scalars.push(bits & ty.ones());
        self.b.scalar(ty)
    }

    pub(super) fn any_known(&mut self, ty: Type) -> Value {
        let bits = element(&mut self.rng, ty.dtype());
        self.known(ty, bits)
    }

    fn fresh(&mut self, ty: Type, level: Uniformity) -> Value {
        if level == Uniformity::Launch && !self.one_in(4) {
            self.any_known(ty)
        } else if ty == Type::Bool && level == Uniformity::Varying && self.rng.bool() {
            self.lane_test()
        } else if ty.is_integer() && level != Uniformity::Launch && self.one_in(3) {
            self.id_function(ty, level)
        } else {
            self.load(ty, level)
        }
    }

    /// A linear function of an id, which may wrap within a sub-group, or a quotient or a remainder of one.
    pub(super) fn id_function(&mut self, ty: Type, level: Uniformity) -> Value {
        let b = self.b;
        let linear = self.affine(ty, level);
        let width = u64::from(self.sub_group_size);
        let divisor = self.choose(&[2, 7, width, 2 * width, 3 * width]);
        match self.rng.u32(..8) {
            0 => number::div(b, ty.dtype(), linear, self.known(ty, divisor)),
            1 => number::rem(b, ty.dtype(), linear, self.known(ty, divisor)),
            2 => b.and(linear, b.constant(ty, divisor - 1)),
            _ => linear,
        }
    }

    fn affine(&mut self, ty: Type, level: Uniformity) -> Value {
        let b = self.b;
        let id = match level {
            Uniformity::Launch => return self.any_known(ty),
            Uniformity::Group => b.convert(ty, b.group_id()),
            Uniformity::SubGroup => b.convert(ty, b.sub_group_id()),
            Uniformity::Varying if self.one_in(8) => b.convert(ty, b.lane_id()),
            Uniformity::Varying => self.item_id(ty).0,
        };
        let base = element(&mut self.rng, ty.dtype()).wrapping_sub(self.rng.u64(..4));
        let base = self.known(ty, base);
        match self.rng.u32(..8) {
            0 | 3 => id,
            4 => b.sub(id, b.constant(ty, self.rng.u64(..=2 * u64::from(self.sub_group_size)))),
            1 => b.sub(base, id),
            2 => b.add(base, b.mul(id, self.any_known(ty))),
            _ => b.add(base, id),
        }
    }
}
