//! Lanes of 8 and 16 bits, of which a vector holds four times or twice as many. The IR computes narrow integers in 32 bits;
//! between consecutive loads and stores they take these lanes wherever that gives the same results.

mod plan;

use frit_ir::{Access, Binary, Compare, DType, Type, Unary, Value};

pub(super) use plan::Plan;
use plan::{Step, Wide};

use super::lowering::{Form, Key, Lowering};
use super::memory::Address;
use super::{Class, Op, Operand, Parts, Role, Slots, Target, Width};

const ONES: Operand = Operand::Splat(u64::MAX);
const ZEROS: Operand = Operand::Splat(0);

/// What an instruction set does with narrow lanes. Each `DType` is an integer of 8 or 16 bits.
pub(crate) trait NarrowLanes {
    /// `Add`, `Sub`, `Mul`, `Min` or `Max`.
    fn narrow_binary(&mut self, op: Binary, dtype: DType, a: Operand, b: Operand) -> Operand;
    /// Shifts by a scalar of 64 bits. A count past the lanes' width shifts everything out.
    fn narrow_shift(&mut self, op: Binary, dtype: DType, a: Operand, count: Operand) -> Operand;
    /// A vector with ones in the lanes that are equal, and zeros in the others.
    fn narrow_equal(&mut self, size: usize, a: Operand, b: Operand) -> Operand;
    /// The low byte of each 16 bits of two vectors.
    fn low_bytes(&mut self, halves: [Operand; 2]) -> Operand;
    /// One quarter or one half of the lanes, extended to 32 bits.
    fn extend_narrow(&mut self, dtype: DType, vector: Operand, part: usize) -> Operand;
}

/// The ones in a lane of a size, and the factor that repeats such a lane over 32 bits.
fn ones_and_factor(size: usize) -> (u32, u32) {
    let ones = (1 << (8 * size)) - 1;
    (ones, u32::MAX / ones)
}

fn splat(size: usize, bits: u32) -> Operand {
    let (ones, factor) = ones_and_factor(size);
    Operand::splat(Width::W32, ((bits & ones) * factor).into())
}

impl<T: Target> Lowering<'_, T> {
    /// Computes a value of the kernel in the narrow lanes that are wanted of it. Says whether nothing more is needed.
    pub fn narrow_let(&mut self, value: Value) -> bool {
        let Some(plan) = &self.narrow_plan else { return false };
        let wide = plan.wide(value);
        let steps: Vec<_> = plan.sizes(value).filter_map(|size| Some((size, plan.step(value, size)?))).collect();
        for (size, step) in steps {
            let parts = self.narrow_step(step, size);
            self.narrow_values.insert((value, size), parts);
        }
        if let Wide::Extended(dtype) = wide {
            let narrow = self.narrow_lanes(value, dtype.size());
            let count = Width::W32.bytes() / dtype.size();
            let extend = |part: usize| self.target.extend_narrow(dtype, narrow[part / count], part % count);
            let parts = (0..narrow.len() * count).map(extend).collect();
            let extended = match self.kernel.type_of(value) {
                Type::Bool => {
                    let words = self.value(Type::U32, false, Form::Lanes(parts));
                    self.is_nonzero(words)
                }
                ty => self.value(ty, false, Form::Lanes(parts)),
            };
            self.bind(value, extended);
        }
        wide != Wide::Computed
    }

    /// Makes a store from narrow lanes, if the value is in those.
    pub fn narrow_store(&mut self, access: Access, values: &[Value], streaming: bool) -> Option<()> {
        let size = self.narrow_plan.as_ref()?.stored_size(access, values)?;
        let (address, bits) = self.consecutive(access);
        let lane_size = address.element.dtype.size();
        let mut parts = self.narrow_lanes(values[0], size);
        if lane_size < size {
            parts = self.narrow_parts(&parts, T::low_bytes);
        }
        if self.kernel.type_of(values[0]) == Type::Bool {
            parts = self.map_parts([&parts], false, |target, [mask]| bitwise(target, Binary::And, mask, splat(1, 1)));
        }
        let in_register = |&part| Role::Use.of(Operand::Reg(self.function().in_register(Class::Vector, part)));
        let slots: Slots = parts.iter().map(in_register).collect();
        self.transfer(address, bits, &slots, |element, first_lane| Op::Store {
            element,
            first_lane,
            lane_size,
            streaming,
        });
        Some(())
    }

    fn consecutive(&mut self, access: Access) -> (Address, Operand) {
        let origin = self.origin(access, 0);
        let index = self.regular(access.index).expect("the indices are consecutive");
        (self.locate(origin, self.held(access.index).ty, index), self.active_bits(access.mask))
    }

    fn narrow_count(&self, size: usize) -> usize {
        self.lane_count() * size / self.target.vector_bytes()
    }

    /// The vectors of a value that has been computed in narrow lanes, or is uniform.
    fn narrow_lanes(&mut self, value: Value, size: usize) -> Parts {
        if let Some(parts) = self.narrow_values.get(&(value, size)) {
            return parts.clone();
        }
        let vector = match self.affine(value).and_then(|affine| affine.as_constant()) {
            Some(constant) => splat(size, constant as u32),
            None => {
                self.derive_scalar(Key::Narrow(value, size), self.held(value).depth, |this| this.repeated(value, size))
            }
        };
        Parts::from_elem(vector, self.narrow_count(size))
    }

    fn repeated(&mut self, uniform: Value, size: usize) -> Operand {
        let word = if self.held(uniform).ty == Type::Bool {
            let [ones, zeros] = [u32::MAX, 0].map(|bits| self.constant(Type::U32, bits.into()));
            self.select(uniform, ones, zeros)
        } else {
            let [ones, factor] =
                <[u32; 2]>::from(ones_and_factor(size)).map(|bits| self.constant(Type::U32, bits.into()));
            let bits = self.bitcast(Type::U32, uniform);
            let low = self.binary(Binary::And, bits, ones);
            self.binary(Binary::Mul, low, factor)
        };
        self.lanes(word)[0]
    }

    fn map_narrow<const N: usize>(
        &mut self,
        inputs: [Value; N],
        size: usize,
        apply: impl FnMut(&mut T, [Operand; N]) -> Operand,
    ) -> Parts {
        let parts = inputs.map(|input| self.narrow_lanes(input, size));
        self.map_parts(parts.each_ref().map(|parts| &parts[..]), false, apply)
    }

    fn narrow_step(&mut self, step: Step, size: usize) -> Parts {
        match step {
            Step::Load(access) => self.narrow_load(access, size),
            Step::Same(a) => self.narrow_lanes(a, size),
            Step::Unary(Unary::Neg, dtype, a) => {
                self.map_narrow([a], size, |target, [a]| target.narrow_binary(Binary::Sub, dtype, ZEROS, a))
            }
            Step::Unary(_, _, a) => self.map_narrow([a], size, |target, [a]| bitwise(target, Binary::Xor, a, ONES)),
            Step::Binary(op @ (Binary::And | Binary::Or | Binary::Xor), _, a, b) => {
                self.map_narrow([a, b], size, |target, [a, b]| bitwise(target, op, a, b))
            }
            Step::Binary(op, dtype, a, b) => {
                self.map_narrow([a, b], size, |target, [a, b]| target.narrow_binary(op, dtype, a, b))
            }
            Step::Shift(op, dtype, a, count) => {
                let count = self.scalar(count);
                let count = self.extend(Type::U32, count);
                self.map_narrow([a], size, |target, [a]| target.narrow_shift(op, dtype, a, count))
            }
            Step::ExtendSign(a) => self.map_narrow([a], size, |target, [a]| {
                let raised = target.narrow_shift(Binary::Shl, DType::I16, a, Operand::Integer(8));
                target.narrow_shift(Binary::Shr, DType::I16, raised, Operand::Integer(8))
            }),
            Step::Compare(op, dtype, a, b) => {
                self.map_narrow([a, b], size, |target, [a, b]| compare(target, op, dtype, a, b))
            }
            Step::Select(condition, a, b) => self.map_narrow([condition, a, b], size, |target, [mask, a, b]| {
                let flips = bitwise(target, Binary::Xor, a, b);
                let kept = bitwise(target, Binary::And, mask, flips);
                bitwise(target, Binary::Xor, b, kept)
            }),
        }
    }

    fn narrow_load(&mut self, access: Access, lane_size: usize) -> Parts {
        let (address, bits) = self.consecutive(access);
        let count = self.narrow_count(lane_size);
        let parts: Parts = (0..count).map(|_| Operand::Reg(self.function().new_reg(Class::Vector))).collect();
        let slots: Slots = parts.iter().map(|&part| Role::Def.of(part)).collect();
        self.transfer(address, bits, &slots, |element, first_lane| Op::Load { element, first_lane, lane_size });
        if self.kernel.memory(access.memory).dtype() != DType::Bool {
            return parts;
        }
        self.map_parts([&parts], false, |target, [bytes]| {
            let is_zero = target.narrow_equal(lane_size, bytes, ZEROS);
            bitwise(target, Binary::Xor, is_zero, ONES)
        })
    }
}

/// These are the same for lanes of any size.
fn bitwise<T: Target>(target: &mut T, op: Binary, a: Operand, b: Operand) -> Operand {
    match (op, a, b) {
        (Binary::Xor, other, ZEROS) | (Binary::Xor, ZEROS, other) => other,
        _ => target.binary(op, Type::U32, a, b),
    }
}

/// Every instruction set has minima and equality, for either sign.
fn compare<T: Target>(target: &mut T, op: Compare, dtype: DType, a: Operand, b: Operand) -> Operand {
    let opposite = match op {
        Compare::Eq => return target.narrow_equal(dtype.size(), a, b),
        Compare::Le => {
            let least = target.narrow_binary(Binary::Min, dtype, a, b);
            return target.narrow_equal(dtype.size(), least, a);
        }
        Compare::Ne => compare(target, Compare::Eq, dtype, a, b),
        Compare::Lt => compare(target, Compare::Le, dtype, b, a),
    };
    bitwise(target, Binary::Xor, opposite, ONES)
}
