//! Loads and stores, by the way their indices run across the lanes. Nothing is touched beyond the active lanes' span.

use std::ops::Range;

use frit_ir::{Access, Binary, Compare, DType, Memory, Type, Value, Values};

use super::control::Shape;
use super::integers::Affine;
use super::lane_loop::Turns;
use super::lowering::{Form, Key, Lowering};
use super::numbers::PARTS_PER_INST;
use super::patterns::Pattern;
use super::{Class, Element, Op, Operand, Parts, Role, Scattered, Slot, Slots, Target, Width};
use crate::Error;

/// Bounds on the terms that move from an index into a 64-bit address. Together they stay under the 2^16 that
/// [`Access::index`] leaves room for.
const CONSTANT_LIMIT: u64 = 1 << 15;
const STRIDE_LIMIT: u64 = 1 << 8;

/// The bytes that one prefetch brings.
pub(super) const CACHE_LINE: usize = 64;
/// With a longer stride, the lanes would skip cache lines.
const MOST_PREFETCHED_STRIDE: i64 = 16;

/// A bound on local memory, so that every offset in scratch memory fits an instruction.
const LOCAL_BYTES_LIMIT: usize = 1 << 30;

/// An element's place: see [`Op`].
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub element: Element,
    /// The base and the index.
    pub operands: [Operand; 2],
}

impl Address {
    pub fn advance(mut self, elements: i64) -> Self {
        self.element.displacement += elements as i32 * self.element.dtype.size() as i32;
        self
    }

    pub fn width(self) -> Width {
        Width::of(Type::of(self.element.dtype))
    }

    fn slots(self) -> [Slot; 2] {
        self.operands.map(|operand| Role::Any.of(operand))
    }
}

impl<T: Target> Lowering<'_, T> {
    pub fn place_memories(&mut self) -> Result<(), Error> {
        let mut buffers = 0..;
        for memory in &self.kernel.memories {
            let base = match memory {
                Memory::Buffer { .. } => Operand::Argument(buffers.next().expect("the range has no end")),
                Memory::Local { dtype, len } => {
                    Operand::Scratch(self.function().scratch.reserve(dtype.size() * *len as usize))
                }
                Memory::Table { ty, bits } => {
                    let bytes = bits.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(ty.dtype().size()));
                    self.target.constant(&bytes.collect::<Vec<u8>>())
                }
            };
            self.bases.push(base);
        }
        if self.function().scratch.bytes > LOCAL_BYTES_LIMIT {
            return Err(Error::Unsupported(format!("kernel {} has over 1 GiB of local memory", self.kernel.name)));
        }
        Ok(())
    }

    /// The address of the element with index `offset`. A `Bool` is a byte.
    pub fn origin(&mut self, access: Access, offset: usize) -> Address {
        let mut base = self.bases[access.memory.0 as usize];
        if let Operand::Argument(_) = base {
            base = self.derive_scalar(Key::Copy(base), 0, |this| this.scalar_op(Op::Copy, &[base]));
        }
        let dtype = self.kernel.memory(access.memory).dtype();
        let element = Element { dtype: if dtype == DType::Bool { DType::U8 } else { dtype }, displacement: 0 };
        Address { element, operands: [base, Operand::Integer(0)] }.advance(offset as i64)
    }

    /// The address for the first lane of an index.
    pub fn locate(&mut self, mut origin: Address, ty: Type, mut index: Affine) -> Address {
        if index.constant.unsigned_abs() < CONSTANT_LIMIT {
            origin = origin.advance(std::mem::take(&mut index.constant));
        }
        let mut first = self.first_of(ty, index);
        // An index of 32 bits may be the low half of a wider sum, whose terms mean nothing on their own.
        let terms = self.fixed_and_moving(first).filter(|_| matches!(ty, Type::I64 | Type::U64));
        if let (Operand::Reg(_), Some([fixed, moving])) = (origin.operands[0], terms) {
            let shift = Operand::Integer(origin.element.dtype.size().ilog2().into());
            let bytes = self.scalar_binary(Binary::Shl, Type::U64, fixed, shift);
            origin.operands[0] = self.scalar_binary(Binary::Add, Type::U64, origin.operands[0], bytes);
            first = moving;
        }
        origin.operands[1] = self.extend(ty, first);
        origin
    }

    /// The terms of a sum, if just one changes in the innermost loop. The other can join the base before that loop.
    fn fixed_and_moving(&mut self, sum: Operand) -> Option<[Operand; 2]> {
        let [a, b] = *self.sums.get(&sum)?;
        // The outermost loop is that over the work-groups.
        let innermost = self.scopes.iter().rposition(|scope| scope.is_loop).filter(|&depth| depth > 1)?;
        match [a, b].map(|term| self.depth_of(&[term]) >= innermost) {
            [false, true] => Some([a, b]),
            [true, false] => Some([b, a]),
            _ => None,
        }
    }

    /// The index as scalars, if it is uniform or its stride is small.
    pub fn regular(&mut self, index: Value) -> Option<Affine> {
        self.as_affine(index).filter(|affine| affine.stride.unsigned_abs() <= STRIDE_LIMIT)
    }

    /// The lanes that make an access.
    pub fn active_bits(&mut self, mask: Option<Value>) -> Operand {
        let ty = self.function().bits_type();
        match [self.scope().active, mask].map(|value| value.map(|value| self.bits(value))) {
            [Some(active), Some(mask)] => self.scalar_binary(Binary::And, ty, active, mask),
            [active, mask] => active.or(mask).unwrap_or(self.function().all_lanes()),
        }
    }

    /// Runs `code` if an access with this mask has an active lane, and otherwise gives zeros.
    pub fn if_any(&mut self, mask: Option<Value>, shapes: &[Shape], code: impl FnOnce(&mut Self) -> Values) -> Values {
        let condition = match mask {
            None => return code(self),
            Some(mask) if self.held(mask).uniform => self.any(mask),
            Some(_) => {
                let bits = self.active_bits(mask);
                self.any_bit(bits)
            }
        };
        self.choose(condition, shapes, code, |this| shapes.iter().map(|shape| this.constant(shape.ty, 0)).collect())
    }

    /// Runs `consecutive` on the first lane's address if the indices turn out to step by one, and otherwise `other`.
    fn by_stride(
        &mut self,
        (origin, index): (Address, Value),
        shapes: &[Shape],
        consecutive: impl FnOnce(&mut Self, Address) -> Values,
        other: impl FnOnce(&mut Self) -> Values,
    ) -> Values {
        let ty = self.held(index).ty;
        let first = self.broadcast_first(index);
        let lanes = self.affine_value(ty, Affine { base: None, constant: 0, stride: 1 });
        let implied_first = self.binary(Binary::Sub, index, lanes);
        let differs = self.compare(Compare::Ne, implied_first, first);
        let condition = self.any(differs);
        self.choose(condition, shapes, other, |this| {
            let first = Affine::uniform(this.scalar(first));
            let address = this.locate(origin, ty, first);
            consecutive(this, address)
        })
    }

    /// Loads the element `offset` places after the one that is accessed.
    pub fn load(&mut self, access: Access, offset: usize) -> Value {
        let origin = self.origin(access, offset);
        let ty = Type::of(origin.element.dtype);
        let index_type = self.held(access.index).ty;
        let varying = |this: &mut Self, parts| this.value(ty, false, Form::Lanes(parts));
        let regular = self.regular(access.index);
        let bits = self.active_bits(access.mask);
        let loaded = match regular.map(|index| (self.locate(origin, index_type, index), index.stride)) {
            Some((address, 0)) => self.load_uniform(address, access.mask),
            Some((address, 1)) => {
                let parts = self.load_consecutive(address, bits);
                varying(self, parts)
            }
            Some((address, -1)) => {
                let (address, bits) = self.reverse_access(address, bits);
                let parts = self.load_consecutive(address, bits);
                let backwards = varying(self, parts);
                self.shuffle_xor(backwards, self.lane_count() - 1)
            }
            Some((address, stride)) => self.load_strided(address, stride, bits),
            None if matches!(origin.operands[0], Operand::Constant(_)) => self.gather(origin, access.index, bits),
            None => {
                let consecutive = |this: &mut Self, address| {
                    let parts = this.load_consecutive(address, bits);
                    Values::from_elem(varying(this, parts), 1)
                };
                let other = |this: &mut Self| Values::from_elem(this.gather(origin, access.index, bits), 1);
                self.by_stride((origin, access.index), &[Shape { ty, pattern: Pattern::Varying }], consecutive, other)
                    [0]
            }
        };
        if self.kernel.memory(access.memory).dtype() == DType::Bool { self.is_nonzero(loaded) } else { loaded }
    }

    /// Prefetches the lines that the lanes cover, if their indices are equal or a short stride apart.
    pub fn prefetch(&mut self, access: Access) {
        let Some(index) =
            self.regular(access.index).filter(|index| (-1..=MOST_PREFETCHED_STRIDE).contains(&index.stride))
        else {
            return;
        };
        let origin = self.origin(access, 0);
        let address = self.locate(origin, self.held(access.index).ty, index);
        let span = (self.lane_count() as i64 * index.stride.abs()).max(1);
        for element in (0..span).step_by(CACHE_LINE / address.element.dtype.size()) {
            let line = address.advance(element * index.stride.signum());
            self.function().push(Op::Prefetch(line.element), line.slots());
        }
    }

    fn load_uniform(&mut self, address: Address, mask: Option<Value>) -> Value {
        let ty = Type::of(address.element.dtype);
        let loaded = self.if_any(mask, &[Shape { ty, pattern: Pattern::Uniform }], |this| {
            let value = if ty.is_float() {
                let vector = this.load_splat(address);
                this.splat_value(ty, vector)
            } else {
                let scalar = this.load_scalar(address);
                this.affine_value(ty, Affine::uniform(scalar))
            };
            Values::from_elem(value, 1)
        })[0];
        mask.filter(|&mask| !self.held(mask).uniform).map_or(loaded, |mask| {
            let zero = self.constant(ty, 0);
            self.select(mask, loaded, zero)
        })
    }

    /// Loads one element of 32 or 64 bits into every lane of a vector.
    pub fn load_splat(&mut self, address: Address) -> Operand {
        self.function().define(Class::Vector, Op::LoadSplat(address.element), address.slots())
    }

    pub fn load_scalar(&mut self, address: Address) -> Operand {
        self.scalar_op(Op::LoadScalar(address.element), &address.operands)
    }

    pub fn load_consecutive(&mut self, address: Address, bits: Operand) -> Parts {
        let count = self.part_count(address.width());
        if let Some((address, taken)) = self.whole_parts(address, bits) {
            let mut parts = Parts::from_elem(Operand::Splat(0), count);
            let all = self.function().all_lanes();
            parts[taken.clone()].copy_from_slice(&self.load_parts(address, all, taken.len()));
            return parts;
        }
        self.load_parts(address, bits, count)
    }

    /// If constant bits take some vectors whole and nothing of the others, gives the first one's address and their numbers.
    fn whole_parts(&self, address: Address, bits: Operand) -> Option<(Address, Range<usize>)> {
        let (Operand::Integer(bits), lanes) = (bits, self.lanes_per_part(address.width())) else { return None };
        let bits = bits as u64 & u64::MAX >> (64 - self.lane_count());
        let first = bits.trailing_zeros() as usize;
        let len = bits.count_ones() as usize;
        let is_run = first + len + bits.leading_zeros() as usize == 64;
        (is_run
            && len < self.lane_count()
            && first.is_multiple_of(lanes)
            && len.is_multiple_of(lanes)
            && len.is_power_of_two())
        .then(|| (address.advance(first as i64), first / lanes..(first + len) / lanes))
    }

    /// Whether the target can use the knowledge that lanes which hold this type are zero above it.
    pub fn notes_narrow(&self, dtype: DType) -> bool {
        self.target.has_packed_loads() && dtype.size() < 4 && !dtype.is_signed()
    }

    fn load_parts(&mut self, address: Address, bits: Operand, count: usize) -> Parts {
        let results = self.load_registers(address, bits, count, 0);
        let dtype = address.element.dtype;
        if self.notes_narrow(dtype) {
            // The bits of an `f16` are wanted packed. Whichever load goes unused is dropped.
            let bytes = 2 * self.lanes_per_part(Width::W32);
            let packed = (dtype == DType::U16).then(|| self.load_registers(address, bits, count, bytes));
            for (nth, &result) in results.iter().enumerate() {
                self.target.note_narrow(result, dtype.size(), packed.as_ref().map(|packed| packed[nth]));
            }
        }
        results
    }

    /// Loads one whole vector.
    pub fn load_vector(&mut self, address: Address) -> Operand {
        self.load_packed(address, 0)
    }

    /// Loads so many bytes, as [`Op::Load`] says.
    pub fn load_packed(&mut self, address: Address, bytes: usize) -> Operand {
        let all = self.function().all_lanes();
        self.load_registers(address, all, 1, bytes)[0]
    }

    fn load_registers(&mut self, address: Address, bits: Operand, count: usize, bytes: usize) -> Parts {
        let results: Parts = (0..count).map(|_| Operand::Reg(self.function().new_reg(Class::Vector))).collect();
        let slots: Slots = results.iter().map(|&result| Role::Def.of(result).low(bytes)).collect();
        let lane_size = address.width().bytes();
        self.transfer(address, bits, &slots, |element, first_lane| Op::Load { element, first_lane, lane_size });
        results
    }

    pub fn transfer(
        &mut self,
        address: Address,
        bits: Operand,
        parts: &[Slot],
        op: impl Fn(Element, u8) -> Op<T::Native>,
    ) {
        for (number, parts) in parts.chunks(PARTS_PER_INST).enumerate() {
            let first_lane = number * PARTS_PER_INST * self.lanes_per_part(address.width());
            let slots = address.slots().into_iter().chain([Role::Any.of(bits)]);
            let op = op(address.advance(first_lane as i64).element, first_lane as u8);
            self.function().push(op, slots.chain(parts.iter().copied()));
        }
    }

    /// The access that covers the same elements as one with a stride of -1.
    fn reverse_access(&mut self, address: Address, mut bits: Operand) -> (Address, Operand) {
        if let Operand::Integer(known) = bits {
            let reversed = (known as u64).reverse_bits() >> (64 - self.lane_count());
            bits = Operand::Integer(Width::of(self.function().bits_type()).wrap(reversed as i64));
        } else {
            let depth = self.depth_of(&[bits]);
            bits = self.derive_scalar(Key::Reversed(bits), depth, |this| this.scalar_op(Op::ReverseLanes, &[bits]));
        }
        (address.advance(1 - self.lane_count() as i64), bits)
    }

    fn scattered(&mut self, address: Address, index: Value, bits: Operand) -> Scattered {
        let index_width = Width::of(self.held(index).ty);
        let indices = self.lanes(index);
        let steps = self
            .affine(index)
            .filter(|steps| steps.base.is_none() && steps.constant == 0 && steps.stride.unsigned_abs() <= STRIDE_LIMIT);
        let stride = steps.map(|steps| steps.stride);
        Scattered { element: address.element, address: address.operands, index_width, indices, stride, bits }
    }

    /// Adds a scalar index of this type to an address.
    pub fn offset_by(&mut self, mut address: Address, ty: Type, index: Operand) -> Address {
        let index = self.extend(ty, index);
        address.operands[1] = match address.operands[1] {
            Operand::Integer(0) => index,
            first => self.scalar_binary(Binary::Add, Type::I64, first, index),
        };
        address
    }

    pub fn gather(&mut self, address: Address, index: Value, bits: Operand) -> Value {
        let ty = Type::of(address.element.dtype);
        let index_type = self.held(index).ty;
        if address.element.dtype.size() < 4 {
            return self.map_each_lane(ty, Turns::unrolled(bits), [index], |this, [index]| {
                let address = this.offset_by(address, index_type, index);
                this.load_scalar(address)
            });
        }
        let access = self.scattered(address, index, bits);
        let parts = self.target.gather(access);
        self.value(ty, false, Form::Lanes(parts))
    }

    /// A value as memory holds it.
    pub fn storable(&mut self, value: Value) -> Value {
        if self.held(value).ty != Type::Bool {
            return value;
        }
        let [one, zero] = [1, 0].map(|bits| self.constant(Type::U32, bits));
        self.select(value, one, zero)
    }

    /// Stores to the element `offset` places after the one that is accessed.
    pub fn store(&mut self, access: Access, offset: usize, value: Value, streaming: bool) {
        let value = self.storable(value);
        let origin = self.origin(access, offset);
        let index_type = self.held(access.index).ty;
        let regular = self.regular(access.index);
        let bits = self.active_bits(access.mask);
        let consecutive = |this: &mut Self, address, bits, value| {
            let parts = this.lanes(value);
            let all = this.function().all_lanes();
            match this.whole_parts(address, bits) {
                Some((address, taken)) => this.store_consecutive(address, all, &parts[taken], streaming),
                None => this.store_consecutive(address, bits, &parts, streaming),
            }
        };
        match regular.map(|index| (self.locate(origin, index_type, index), index.stride)) {
            Some((address, 0)) => self.store_uniform(address, access.mask, bits, value),
            Some((address, 1)) => consecutive(self, address, bits, value),
            Some((address, -1)) => {
                let (address, bits) = self.reverse_access(address, bits);
                let backwards = self.shuffle_xor(value, self.lane_count() - 1);
                consecutive(self, address, bits, backwards);
            }
            Some((address, stride)) => self.store_strided(address, stride, bits, value),
            None => {
                let consecutive = |this: &mut Self, address| {
                    consecutive(this, address, bits, value);
                    Values::new()
                };
                self.by_stride((origin, access.index), &[], consecutive, |this| {
                    this.scatter(origin, access.index, Turns::unrolled(bits), value);
                    Values::new()
                });
            }
        }
    }

    fn store_uniform(&mut self, address: Address, mask: Option<Value>, bits: Operand, value: Value) {
        let first_is_active = matches!(bits, Operand::Integer(bits) if bits & 1 == 1);
        if !(first_is_active || self.held(value).uniform) {
            return self
                .for_each_lane(Turns::in_loop(bits), [value], |this, _, [value]| this.store_scalar(address, value));
        }
        self.if_any(mask.filter(|_| !first_is_active), &[], |this| {
            match this.held(value).form {
                Form::Lanes(ref parts) if address.element.dtype.size() >= 4 && parts[0].reg().is_some() => {
                    let slots = std::iter::once(Role::Use.of(parts[0])).chain(address.slots());
                    this.function().push(Op::StoreFirst(address.element), slots);
                }
                _ => {
                    let scalar = this.scalar(value);
                    this.store_scalar(address, scalar);
                }
            }
            Values::new()
        });
    }

    pub fn store_scalar(&mut self, address: Address, scalar: Operand) {
        self.change_scalar(Op::StoreScalar, address, scalar);
    }

    pub fn change_scalar(&mut self, op: fn(Element) -> Op<T::Native>, address: Address, scalar: Operand) {
        let scalar = Operand::Reg(self.function().in_register(Class::General, scalar));
        let slots = std::iter::once(Role::Use.of(scalar)).chain(address.slots());
        self.function().push(op(address.element), slots);
    }

    pub fn store_consecutive(&mut self, address: Address, bits: Operand, parts: &[Operand], streaming: bool) {
        let slots = self.target.pack(address.element.dtype, parts);
        self.store_slots(address, bits, &slots, streaming);
    }

    pub fn store_slots(&mut self, address: Address, bits: Operand, slots: &[Slot], streaming: bool) {
        let lane_size = address.width().bytes();
        self.transfer(address, bits, slots, |element, first_lane| Op::Store {
            element,
            first_lane,
            lane_size,
            streaming,
        });
    }

    pub fn scatter(&mut self, address: Address, index: Value, turns: Turns, value: Value) {
        if address.element.dtype.size() >= 4 && self.target.can_scatter() {
            let access = self.scattered(address, index, turns.bits);
            let values = self.lanes(value);
            return self.target.scatter(access, &values);
        }
        self.for_each_lane(turns, [index, value], |this, _, [scalar_index, value]| {
            let address = this.offset_by(address, this.held(index).ty, scalar_index);
            this.store_scalar(address, value);
        });
    }
}
