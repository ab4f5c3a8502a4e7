//! Encodes loads and stores. A consecutive access tests whether every lane is active, and then takes whole vectors.
//!
//! NEON has no masked access, so any other goes a lane at a time. An inactive lane takes no branch, which would be hard to predict: it
//! loads a zero, or stores to a place that nothing reads.

use frit_ir::{Compare, Type};
use smallvec::SmallVec;

use super::assembler::*;
use super::emit_scalar::run_immediate;
use super::opcodes::*;
use super::selection::Indexed;
use super::{Isa, VECTOR_BYTES};
use crate::simd::{Class, Element, Operand, Slot, Width};

/// The temporaries of an access.
const POINTER: Register = TEMPORARIES[0];
const BITS: Register = TEMPORARIES[1];
const LANE_POINTER: Register = TEMPORARIES[2];
const INACTIVE_POINTER: Register = TEMPORARIES[3];

/// Consecutive elements on their way between memory and the low bytes of some vectors.
#[derive(Clone)]
struct Transfer {
    loads: bool,
    size: usize,
    address: Address,
    bits: Operand,
    first_lane: usize,
    parts: SmallVec<[Register; 4]>,
    /// The bytes of memory for each part.
    part_bytes: usize,
}

/// The lanes that make an access.
#[derive(Clone, Copy)]
enum Active {
    Known(i64),
    In(Register),
}

impl Assembler {
    /// An element's address, which may be in the first temporary. The second is overwritten.
    pub fn locate(&mut self, element: Element, base: Operand, index: Operand) -> Address {
        self.locate_by(of_scalars(SCALAR_ADD, Width::W64), element, base, index)
    }

    /// The same, with the addition that takes this index.
    fn locate_by(&mut self, addition: u32, element: Element, base: Operand, index: Operand) -> Address {
        let mut address = match base {
            Operand::Scratch(_) | Operand::Constant(_) => Address::of(base),
            _ => Address::at(self.in_register(base, POINTER), 0),
        };
        address.offset += i64::from(element.displacement);
        if index != Operand::Integer(0) {
            let index = self.in_register(index, TEMPORARIES[1]);
            self.add_scaled(addition, [POINTER, address.base, index], element.dtype.size());
            address.base = POINTER;
        }
        address
    }

    fn add_scaled(&mut self, addition: u32, registers: [Register; 3], size: usize) {
        self.emit(addition | size.ilog2() << 10, registers);
    }

    /// A register with an address, which lasts until the first temporary is overwritten.
    fn lasting_pointer(&mut self, address: Address) -> Register {
        if address.offset == 0 {
            return address.base;
        }
        self.add_integer(Width::W64, POINTER, address.base, address.offset);
        POINTER
    }

    /// `register, base, index`: accesses one element.
    pub fn access_element(&mut self, access: Access, element: Element, slots: &[Slot]) {
        const SCALES_INDEX: u32 = 1 << 12;
        let [register, base, index] = [0, 1, 2].map(|position| slots[position].operand);
        if let (0, Operand::Physical(_, base), Operand::Physical(_, index)) = (element.displacement, base, index) {
            return self.emit(AT_INDEX | SCALES_INDEX | access.bits, [number(register), base, index]);
        }
        let address = self.locate(element, base, index);
        self.access(access, number(register), address);
    }

    /// An atomic addition or, with an operand for the expected value, a compare-and-exchange. Neither orders other accesses.
    pub fn atomic(&mut self, element: Element, slots: &[Slot]) {
        let ty = Type::of(element.dtype).unsigned();
        let sized = |opcode| opcode | Width::of(ty).pick(0, ATOMIC_64);
        let [_, for_value, for_other, status] = TEMPORARIES;
        let old = number(slots[0].operand);
        let address = self.locate(element, slots[1].operand, slots[2].operand);
        let pointer = self.lasting_pointer(address);
        let value = self.in_register(slots[3].operand, for_value);
        let expected = slots.get(4).map(|expected| self.in_register(expected.operand, for_other));
        match (self.isa, expected) {
            (Isa::NeonWithLse, None) => return self.emit(sized(LDADD), [old, pointer, value]),
            (Isa::NeonWithLse, Some(expected)) => {
                self.move_scalar(old, expected);
                return self.emit(sized(CAS), [value, pointer, old]);
            }
            (Isa::Neon, _) => {}
        }
        let [again, done] = [(); 2].map(|()| self.label());
        self.bind(again);
        self.emit(sized(LDXR), [old, pointer]);
        if let Some(expected) = expected {
            let [old, expected] = [old, expected].map(|register| Operand::Physical(Class::General, register));
            let differs = self.compare(Compare::Ne, ty, old, expected);
            self.jump(Some(differs), done);
        } else {
            self.emit(of_scalars(SCALAR_ADD, Width::W64), [for_other, old, value]);
        }
        self.emit(sized(STXR), [if expected.is_some() { value } else { for_other }, pointer, status]);
        let has_failed = self.test_nonzero(status);
        self.jump(Some(has_failed), again);
        self.bind(done);
    }

    /// Loads or stores consecutive elements. An index that names its bytes is an `i32`.
    pub fn transfer(&mut self, loads: bool, element: Element, first_lane: u8, lane_size: usize, slots: &[Slot]) {
        let size = element.dtype.size();
        let packed = usize::from(slots[3].bytes);
        let addition = if slots[1].bytes == 0 { of_scalars(SCALAR_ADD, Width::W64) } else { SCALAR_ADD_SIGNED_WORD };
        let transfer = Transfer {
            loads,
            size,
            address: self.locate_by(addition, element, slots[0].operand, slots[1].operand),
            bits: slots[2].operand,
            first_lane: first_lane.into(),
            parts: slots[3..].iter().map(|slot| number(slot.operand)).collect(),
            part_bytes: if packed > 0 { packed } else { VECTOR_BYTES / lane_size * size },
        };
        match transfer.bits {
            bits if bits == self.all_lanes => self.transfer_whole(&transfer),
            Operand::Integer(_) => self.transfer_lanes(&transfer),
            bits => {
                let is_partial = self.test_partial(bits);
                let partial = transfer.clone();
                self.usually(
                    is_partial,
                    move |this| this.transfer_lanes(&partial),
                    |this| this.transfer_whole(&transfer),
                );
            }
        }
        for narrow in [1, 2].into_iter().filter(|narrow| loads && packed == 0 && (size..lane_size).contains(narrow)) {
            let extend = extension(element.dtype.is_signed(), narrow, false);
            transfer.parts.iter().for_each(|&part| self.emit(extend, [part, part]));
        }
    }

    fn transfer_whole(&mut self, transfer: &Transfer) {
        let &Transfer { loads, mut address, ref parts, part_bytes, .. } = transfer;
        let last_pair = address.plus(parts.len().saturating_sub(2) * part_bytes);
        if parts.len() > 1 && ![address, last_pair].into_iter().all(|pair| Self::reaches_pair(part_bytes, pair)) {
            address = Address::at(self.lasting_pointer(address), 0);
        }
        for pair in parts.chunks(2) {
            match (pair, part_bytes) {
                (&[first, second], 16) => self.access_pair(PAIR_OF_VECTORS, loads, [first, second], address),
                (&[first, second], 8) => self.access_pair(PAIR_OF_DOUBLES, loads, [first, second], address),
                _ => (0..pair.len()).for_each(|nth| {
                    self.access(Access::vector(loads, part_bytes), pair[nth], address.plus(nth * part_bytes))
                }),
            }
            address = address.plus(2 * part_bytes);
        }
    }

    fn transfer_lanes(&mut self, transfer: &Transfer) {
        let &Transfer { loads, size, address, first_lane, ref parts, part_bytes, .. } = transfer;
        let lanes = part_bytes / size;
        let pointer = self.lasting_pointer(address);
        let done = self.label();
        let active = self.active(loads, transfer.bits);
        if loads {
            parts.iter().for_each(|&part| self.emit(MOVI_ZEROS, [part]));
        }
        for (nth, &part) in parts.iter().enumerate() {
            let own_first = first_lane + nth * lanes;
            let own = ((1 << lanes) - 1) << own_first;
            let whole = |this: &mut Self| {
                this.access(Access::vector(loads, part_bytes), part, Address::at(pointer, 0).plus(nth * part_bytes))
            };
            let [partly, next] = [(); 2].map(|()| self.label());
            match active {
                Active::Known(bits) if bits & own == own => {
                    whole(self);
                    continue;
                }
                Active::Known(_) => {}
                // In a loop's tail the first vectors are whole, and after one more no lane is active.
                Active::In(bits) => {
                    self.emit(SCALAR_EOR, [LANE_POINTER, bits, ALL_LANES]);
                    let lacks_some = self.test_bits(LANE_POINTER, own);
                    self.jump(Some(lacks_some), partly);
                    whole(self);
                    self.jump(None, next);
                    self.bind(partly);
                    let has_more = self.test_bits(bits, !((1 << own_first) - 1));
                    self.jump(Some(!has_more), done);
                }
            }
            for lane in 0..lanes {
                let offset = ((nth * lanes + lane) * size) as i64;
                let locate = |this: &mut Self| this.add_integer(Width::W64, LANE_POINTER, pointer, offset);
                self.access_lane(active, own_first + lane, one_lane(loads, size, lane), part, locate);
            }
            self.bind(next);
        }
        self.bind(done);
    }

    /// Prepares for [`access_lane`](Self::access_lane).
    fn active(&mut self, loads: bool, bits: Operand) -> Active {
        if let Operand::Integer(bits) = bits {
            return Active::Known(bits);
        }
        let inactive = Address::of(match loads {
            true => Operand::Constant(self.pool.place(&[0; 8])),
            false => Operand::Scratch(*self.sink.get_or_insert_with(|| self.scratch.reserve(8))),
        });
        self.add_integer(Width::W64, INACTIVE_POINTER, inactive.base, inactive.offset);
        Active::In(self.in_register(bits, BITS))
    }

    /// Gives the condition under which any of a run of bits is set.
    fn test_bits(&mut self, register: Register, run: i64) -> Flags {
        match run_immediate(Width::W32, run) {
            Some(immediate) => self.emit(ANDS_IMMEDIATE | immediate, [ZERO, register]),
            None => self.emit(SUBS_IMMEDIATE, [ZERO, register]),
        }
        !Flags::EQUAL
    }

    /// Makes one lane's access, with the address that `locate` puts in [`LANE_POINTER`].
    fn access_lane(
        &mut self,
        active: Active,
        lane: usize,
        bits: u32,
        vector: Register,
        locate: impl FnOnce(&mut Self),
    ) {
        match active {
            Active::Known(known) if known >> lane & 1 == 0 => return,
            Active::Known(_) => locate(self),
            Active::In(register) => {
                locate(self);
                let is_active = self.test_bits(register, 1 << lane);
                self.select(is_active, LANE_POINTER, [LANE_POINTER, INACTIVE_POINTER]);
            }
        }
        self.emit(bits, [vector, LANE_POINTER]);
    }

    /// A gather or a scatter of one vector.
    pub fn indexed(
        &mut self,
        loads: bool,
        Indexed { element, index_width, stride, first_lane }: Indexed,
        slots: &[Slot],
    ) {
        let size = element.dtype.size();
        let vector = number(slots[0].operand);
        let first_lane = usize::from(first_lane);
        let address = self.locate(element, slots[1].operand, slots[2].operand);
        let pointer = self.lasting_pointer(address);
        let active = self.active(loads, slots[3].operand);
        if loads {
            self.emit(MOVI_ZEROS, [vector]);
        }
        let indices_per_part = VECTOR_BYTES / index_width.bytes();
        for lane in 0..VECTOR_BYTES / size {
            let place = first_lane % indices_per_part + lane;
            let locate = |this: &mut Self| {
                if let Some(stride) = stride {
                    let offset = stride * ((first_lane + lane) * size) as i64;
                    return this.add_integer(Width::W64, LANE_POINTER, pointer, offset);
                }
                let extract = of_lane(index_width.pick(SMOV, UMOV), index_width.bytes(), place % indices_per_part);
                this.emit(extract, [LANE_POINTER, number(slots[4 + place / indices_per_part].operand)]);
                this.add_scaled(of_scalars(SCALAR_ADD, Width::W64), [LANE_POINTER, pointer, LANE_POINTER], size);
            };
            self.access_lane(active, first_lane + lane, one_lane(loads, size, lane), vector, locate);
        }
    }
}
