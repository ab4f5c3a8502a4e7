//! Encodes loads and stores. A consecutive access tests whether every lane is active, and then takes plain
//! instructions; the masked ones are out of line.

use frit_ir::{Binary, DType, Type};
use iced_x86::Code::*;
use iced_x86::Register;
use smallvec::SmallVec;

use super::assembler::{Address, Arg, Assembler, Flags, RAX, RDX, SPARE_MASK};
use super::selection::{Indexed, Masking};
use super::{Isa, opcodes};
use crate::simd::{Element, Operand, Parts, Slot, Width};

/// Consecutive elements on their way between memory and registers.
#[derive(Clone)]
pub(super) struct Transfer {
    pub dtype: DType,
    memory: Address,
    pub bits: Operand,
    first_lane: usize,
    lane_size: usize,
    pub parts: Parts,
    /// The bytes of memory for each part.
    part_bytes: usize,
    is_packed: bool,
    pub stores: bool,
}

fn lane_width(dtype: DType) -> Width {
    Width::of(Type::of(dtype))
}

impl Assembler {
    /// An element's address, which may be in `rax` and `rdx`.
    pub fn address(&mut self, element: Element, base: Slot, index: Slot) -> Address {
        let mut memory = match base.operand {
            Operand::Scratch(offset) => Address::scratch(offset),
            Operand::Constant(distance) => {
                self.load_address(RAX, Address::constant(distance));
                Address::at(Register::RAX, 0)
            }
            base => {
                let base = self.in_register(base, RAX);
                Address::at(self.register(base, 8), 0)
            }
        };
        memory.displacement += i64::from(element.displacement);
        if index.operand == Operand::Integer(0) {
            return memory;
        }
        let index = self.in_register(index.operand, RDX);
        memory.indexed(self.register(index, 8), element.dtype.size())
    }

    /// The same address, without `rax`.
    fn in_rdx(&mut self, memory: Address) -> Address {
        self.load_address(RDX, memory);
        Address::at(Register::RDX, 0)
    }

    pub fn load_scalar(&mut self, dtype: DType, result: Operand, memory: Address) {
        let code = match (dtype.size(), dtype.is_signed()) {
            (1, true) => Movsx_r32_rm8,
            (1, false) => Movzx_r32_rm8,
            (2, true) => Movsx_r32_rm16,
            (2, false) => Movzx_r32_rm16,
            (4, _) => Mov_r32_rm32,
            _ => Mov_r64_rm64,
        };
        self.emit(code, &[Arg::Reg(self.register(result, lane_width(dtype).bytes())), Arg::Mem(memory)]);
    }

    pub fn store_scalar(&mut self, dtype: DType, value: Operand, memory: Address) {
        let code = [Mov_rm8_r8, Mov_rm16_r16, Mov_rm32_r32, Mov_rm64_r64][dtype.size().ilog2() as usize];
        self.emit(code, &[Arg::Mem(memory), Arg::Reg(self.register(value, dtype.size()))]);
    }

    pub fn store_first(&mut self, dtype: DType, vector: Operand, memory: Address) {
        let codes =
            self.isa.pick([VEX_Vmovss_m32_xmm, VEX_Vmovsd_m64_xmm], [EVEX_Vmovss_m32_k1_xmm, EVEX_Vmovsd_m64_k1_xmm]);
        self.emit(codes[lane_width(dtype) as usize], &[Arg::Mem(memory), Arg::Reg(self.register(vector, 16))]);
    }

    pub fn add_float(&mut self, dtype: DType, value: Operand, memory: Address) {
        let width = lane_width(dtype);
        let sum = Arg::Reg(self.register(self.spare_vector(), 16));
        let [bring, add, store] = match (self.isa, width) {
            (Isa::Avx2, Width::W32) => [VEX_Vmovd_xmm_rm32, VEX_Vaddss_xmm_xmm_xmmm32, VEX_Vmovss_m32_xmm],
            (Isa::Avx2, Width::W64) => [VEX_Vmovq_xmm_rm64, VEX_Vaddsd_xmm_xmm_xmmm64, VEX_Vmovsd_m64_xmm],
            (Isa::Avx512, Width::W32) => {
                [EVEX_Vmovd_xmm_rm32, EVEX_Vaddss_xmm_k1z_xmm_xmmm32_er, EVEX_Vmovss_m32_k1_xmm]
            }
            (Isa::Avx512, Width::W64) => {
                [EVEX_Vmovq_xmm_rm64, EVEX_Vaddsd_xmm_k1z_xmm_xmmm64_er, EVEX_Vmovsd_m64_k1_xmm]
            }
        };
        self.emit(bring, &[sum, Arg::Reg(self.register(value, width.bytes()))]);
        self.emit(add, &[sum, sum, Arg::Mem(memory)]);
        self.emit(store, &[Arg::Mem(memory), sum]);
    }

    /// An atomic addition or, with an operand for the expected value, a compare-and-exchange.
    pub fn locked(&mut self, element: Element, slots: &[Slot]) {
        const LOCK_PREFIX: u8 = 0xf0;
        let width = lane_width(element.dtype);
        let result = slots[0].operand;
        let expected = slots.get(4);
        let memory = self.address(element, slots[1], slots[2]);
        let args = [Arg::Mem(self.in_rdx(memory)), Arg::Reg(self.register(result, width.bytes()))];
        self.copy_scalar(result, slots[3].operand);
        expected.into_iter().for_each(|expected| self.copy_scalar(RAX, expected.operand));
        self.write(&[LOCK_PREFIX]);
        if expected.is_none() {
            return self.emit(width.pick(Xadd_rm32_r32, Xadd_rm64_r64), &args);
        }
        self.emit(width.pick(Cmpxchg_rm32_r32, Cmpxchg_rm64_r64), &args);
        self.copy_scalar(result, RAX);
    }

    /// Sets the spare mask from the bits of the lanes from `first_lane` on, or from their opposites. On AVX2 that mask
    /// is the sign bits of the spare vector. Overwrites `rax`.
    fn set_spare_mask(&mut self, width: Width, bits: Operand, first_lane: usize, inverted: bool) {
        let spare = self.spare_vector();
        let full = bits == self.all_lanes.0 && !inverted;
        let mask = Arg::Reg(SPARE_MASK);
        let unrelated = Arg::Reg(Register::K0);
        match self.isa {
            Isa::Avx2 if full => return self.sized(VEX_Vpcmpeqd_ymm_ymm_ymmm256, width, [spare; 3]),
            Isa::Avx512 if full => return self.emit(VEX_Kxnorw_kr_kr_kr, &[mask, unrelated, unrelated]),
            Isa::Avx512 if first_lane > 0 => {
                self.scalar(Binary::Shr, Type::U64, RAX, bits, Operand::Integer(first_lane as i64));
            }
            _ => self.copy_scalar(RAX, bits),
        }
        if inverted {
            self.sized(Not_rm32, Width::W32, [RAX]);
        }
        if self.isa == Isa::Avx512 {
            return self.emit(VEX_Kmovq_kr_r64, &[mask, Arg::Reg(Register::RAX)]);
        }
        let first = self.place(spare, 16, None);
        let whole = self.whole(spare);
        let shifts =
            self.pool.place_lanes(32, |index| 31u32.saturating_sub((first_lane + index * 4 / width.bytes()) as u32));
        self.emit(VEX_Vmovd_xmm_rm32, &[first, Arg::Reg(Register::EAX)]);
        self.emit(VEX_Vpbroadcastd_ymm_xmmm32, &[whole, first]);
        self.emit(VEX_Vpsllvd_ymm_ymm_ymmm256, &[whole, whole, Arg::Mem(Address::constant(shifts))]);
    }

    fn lanes_per_part(&self, width: Width) -> usize {
        self.isa.vector_bytes() / width.bytes()
    }

    /// Loads or stores consecutive elements. `streaming` is `None` for a load.
    pub fn transfer(
        &mut self,
        element: Element,
        first_lane: u8,
        lane_size: usize,
        streaming: Option<bool>,
        slots: &[Slot],
    ) {
        let packed = usize::from(slots[3].bytes);
        let lanes = self.isa.vector_bytes() / lane_size;
        let part_bytes = if packed > 0 { packed } else { lanes * element.dtype.size() };
        let transfer = Transfer {
            dtype: element.dtype,
            memory: self.address(element, slots[0], slots[1]),
            bits: slots[2].operand,
            first_lane: first_lane.into(),
            lane_size,
            parts: slots[3..].iter().map(|slot| slot.operand).collect(),
            part_bytes,
            is_packed: packed > 0,
            stores: streaming.is_some(),
        };
        let done = self.label();
        if transfer.bits != self.all_lanes.0 {
            if let Operand::Integer(_) = transfer.bits {
                return self.transfer_masked(&transfer);
            }
            let partial = self.test_partial(transfer.bits);
            let transfer = transfer.clone();
            self.rarely(partial, done, move |this| this.transfer_if_any(&transfer));
        }
        // Narrow elements stream only as a whole vector's bytes: memory takes a small part of a line slowly.
        let alignment = self.isa.vector_bytes();
        if streaming == Some(true) && transfer.parts.len() * part_bytes >= alignment {
            let transfer = Transfer { memory: self.in_rdx(transfer.memory), ..transfer };
            self.emit(Test_rm8_imm8, &[Arg::Reg(Register::DL), Arg::byte(alignment as u8 - 1)]);
            let misaligned = transfer.clone();
            self.rarely(!Flags::EQUAL, done, move |this| this.transfer_whole(&misaligned, misaligned.memory));
            for (number, &part) in transfer.parts.iter().enumerate() {
                self.stream(element.dtype, transfer.memory.plus(number * part_bytes), part, part_bytes);
            }
        } else {
            self.transfer_whole(&transfer, transfer.memory);
        }
        self.bind(done);
    }

    /// Stores one vector's elements, which take so many bytes, past the caches.
    fn stream(&mut self, dtype: DType, memory: Address, part: Operand, bytes: usize) {
        let is_narrowed = self.isa == Isa::Avx512 && bytes < self.isa.vector_bytes();
        let packed = Arg::Reg(self.register(if is_narrowed { self.spare_vector() } else { part }, bytes));
        if is_narrowed {
            let part = self.whole(part);
            self.emit(opcodes::store(self.isa, dtype), &[packed, part]);
        }
        let codes = self.isa.pick(
            [VEX_Vmovntps_m128_xmm, VEX_Vmovntps_m256_ymm, INVALID],
            [EVEX_Vmovntps_m128_xmm, EVEX_Vmovntps_m256_ymm, EVEX_Vmovntps_m512_zmm],
        );
        self.emit(codes[bytes / 32], &[Arg::Mem(memory), packed]);
    }

    pub fn transfer_whole(&mut self, transfer: &Transfer, memory: Address) {
        (0..transfer.parts.len()).for_each(|number| self.transfer_part(transfer, memory, number, false));
    }

    /// Moves one vector, under the spare mask if `masked`.
    fn transfer_part(&mut self, transfer: &Transfer, memory: Address, number: usize, masked: bool) {
        let &Transfer { dtype, stores, lane_size, part_bytes, is_packed, .. } = transfer;
        let memory = Arg::Mem(memory.plus(number * part_bytes));
        let part = self.place(transfer.parts[number], if is_packed && stores { part_bytes.max(16) } else { 0 }, None);
        let narrow = || opcodes::move_narrow(self.isa, dtype, lane_size, stores);
        let (code, [to, from], masking) = match (stores, is_packed) {
            (true, _) if lane_size < 4 => (narrow(), [memory, part], Masking::Merge),
            (false, _) if lane_size < 4 => (narrow(), [part, memory], Masking::Zero),
            (true, true) => (opcodes::store_packed(part_bytes), [memory, part], Masking::None),
            (true, false) => (opcodes::store(self.isa, dtype), [memory, part], Masking::Merge),
            (false, true) => (VEX_Vbroadcastf128_ymm_m128, [part, memory], Masking::None),
            (false, false) => (opcodes::load(self.isa, dtype), [part, memory], Masking::Zero),
        };
        match (masked, self.isa) {
            (false, _) => self.emit(code, &[to, from]),
            (true, Isa::Avx512) => self.emit_masked(code, &[to, from], masking, SPARE_MASK),
            (true, Isa::Avx2) => {
                let mask = self.whole(self.spare_vector());
                let code = if stores { VEX_Vmaskmovps_m256_ymm_ymm } else { VEX_Vmaskmovps_ymm_ymm_m256 };
                self.emit(code, &[to, mask, from]);
            }
        }
    }

    /// A masked access beyond an array's pages takes hundreds of cycles, even with no active lane.
    fn transfer_if_any(&mut self, transfer: &Transfer) {
        let none = self.label();
        if !transfer.stores {
            transfer.parts.iter().for_each(|&part| self.copy(part, Operand::Splat(0)));
        }
        self.compare(self.all_lanes.1, transfer.bits, Operand::Integer(0));
        self.jump(Some(Flags::EQUAL), none);
        self.transfer_masked(transfer);
        self.bind(none);
    }

    fn transfer_masked(&mut self, transfer: &Transfer) {
        let memory = self.in_rdx(transfer.memory);
        let width = lane_width(transfer.dtype);
        if self.isa == Isa::Avx2 && transfer.dtype.size() < 4 {
            return self.transfer_narrow(transfer, memory);
        }
        for number in 0..transfer.parts.len() {
            let first_lane = transfer.first_lane + number * self.isa.vector_bytes() / transfer.lane_size;
            let partly = self.label();
            let done = self.label();
            // AMD's CPUs take up to twenty cycles over each of AVX2's masked stores.
            if self.isa == Isa::Avx2 && transfer.stores && transfer.parts.len() > 1 {
                let all = (1 << self.lanes_per_part(width)) - 1;
                let own = Operand::Integer(Width::W32.wrap(all << first_lane));
                self.scalar(Binary::And, Type::U32, RAX, transfer.bits, own);
                self.compare(Width::W32, RAX, Operand::Integer(0));
                self.jump(Some(Flags::EQUAL), done);
                self.compare(Width::W32, RAX, own);
                self.jump(Some(!Flags::EQUAL), partly);
                self.transfer_part(transfer, memory, number, false);
                self.jump(None, done);
            }
            self.bind(partly);
            if self.isa == Isa::Avx512 && number > 0 && transfer.bits != self.all_lanes.0 {
                // The mask of the part before has this one's bits above its own.
                let lanes = Arg::byte((self.isa.vector_bytes() / transfer.lane_size) as u8);
                self.emit(VEX_Kshiftrq_kr_kr_imm8, &[Arg::Reg(SPARE_MASK), Arg::Reg(SPARE_MASK), lanes]);
            } else {
                self.set_spare_mask(width, transfer.bits, first_lane, false);
            }
            self.transfer_part(transfer, memory, number, true);
            self.bind(done);
        }
    }

    /// Prepares a gather or scatter: sets the spare mask, and gives the elements' width and the memory operand.
    fn indexed(&mut self, indexed: Indexed, slots: &[Slot]) -> (Width, Arg) {
        let width = lane_width(indexed.element.dtype);
        let memory = self.address(indexed.element, slots[1], slots[2]);
        let is_simple = memory.index == Register::None && memory.base != Register::RAX;
        let memory = if is_simple { memory } else { self.in_rdx(memory) };
        self.set_spare_mask(width, slots[3].operand, indexed.first_lane.into(), false);
        (width, Arg::Mem(memory.indexed(self.register(slots[4].operand, slots[4].bytes.into()), width.bytes())))
    }

    pub fn gather(&mut self, indexed: Indexed, slots: &[Slot]) {
        let (width, memory) = self.indexed(indexed, slots);
        self.copy(slots[0].operand, Operand::Splat(0));
        let code = opcodes::gather(self.isa, width, indexed.index_width);
        let result = self.slot(slots[0]);
        if self.isa == Isa::Avx512 {
            return self.emit_masked(code, &[result, memory], Masking::Merge, SPARE_MASK);
        }
        let mask = self.slot(Slot { operand: self.spare_vector(), ..slots[0] });
        self.emit(code, &[result, memory, mask]);
    }

    pub fn scatter(&mut self, indexed: Indexed, slots: &[Slot]) {
        let (width, memory) = self.indexed(indexed, slots);
        let value = self.slot(slots[0]);
        self.emit_masked(opcodes::scatter(width, indexed.index_width), &[memory, value], Masking::Merge, SPARE_MASK);
    }

    /// Replaces the lanes whose bits are clear.
    pub fn patch(&mut self, width: Width, first_lane: u8, slots: &[Slot]) {
        let bits = slots[0].operand;
        let parts: SmallVec<[_; 4]> = slots[1..].chunks(3).map(|part| (part[0].operand, part[2].operand)).collect();
        let blend = move |this: &mut Self| {
            for (number, (result, otherwise)) in parts.into_iter().enumerate() {
                this.set_spare_mask(width, bits, usize::from(first_lane) + number * this.lanes_per_part(width), true);
                let result = this.whole(result);
                let otherwise = this.place(otherwise, 0, Some(width));
                let code = opcodes::BLEND.code(this.isa, width);
                let mask = this.whole(this.spare_vector());
                match this.isa {
                    Isa::Avx2 => this.emit(code, &[result, result, otherwise, mask]),
                    Isa::Avx512 => this.emit_masked(code, &[result, result, otherwise], Masking::Merge, SPARE_MASK),
                }
            }
        };
        let partial = self.test_partial(bits);
        self.usually(partial, blend, |_| {});
    }
}
