//! Encodes AVX2's masked accesses to elements of 8 and 16 bits, for which it has no instruction. The active elements go
//! through scratch memory.
//!
//! Each load from there lies within one earlier store. Any other would wait for all the kernel's stores to reach the cache.

use frit_ir::{Binary, DType, Type};
use iced_x86::Code::*;

use super::assembler::{Address, Arg, Assembler, Flags, RAX};
use super::emit_memory::Transfer;
use crate::simd::{Class, Label, Operand, Width};

/// Room for the most narrow elements that a sub-group has: 32 of 2 bytes.
const STAGING_BYTES: usize = 64;
const VECTOR_BYTES: usize = 32;

/// The registers that are borrowed meanwhile.
const LANE: Operand = Operand::Physical(Class::General, 3);
const WORD: Operand = Operand::Physical(Class::General, 5);
const BITS: Operand = Operand::Physical(Class::General, 6);

fn ones(count: usize) -> Operand {
    Operand::Integer((1 << count) - 1)
}

impl Assembler {
    /// `memory` takes no register but `rdx`.
    pub fn transfer_narrow(&mut self, transfer: &Transfer, memory: Address) {
        let offset = self.staging.unwrap_or_else(|| self.scratch.reserve(STAGING_BYTES));
        self.staging = Some(offset);
        let staging = Address::scratch(offset);
        self.copy_scalar(RAX, transfer.bits);
        [LANE, WORD, BITS].into_iter().for_each(|borrowed| self.sized(Push_r64, Width::W64, [borrowed]));
        if transfer.stores {
            self.transfer_whole(transfer, staging);
            self.copy_active(transfer.dtype, [staging, memory]);
        } else {
            self.copy_scalar(BITS, RAX);
            for first in (0..self.lanes * transfer.dtype.size()).step_by(VECTOR_BYTES) {
                self.load_active(transfer, memory, first);
                self.copy(Operand::Spilled(Class::Vector, offset + first as u32), self.spare_vector());
            }
            self.transfer_whole(transfer, staging);
        }
        [BITS, WORD, LANE].into_iter().for_each(|borrowed| self.sized(Pop_r64, Width::W64, [borrowed]));
    }

    /// Runs `body` with `LANE` at each bit of `rax`. It may clear more of them, and then jumps to its label.
    fn for_each_bit(&mut self, body: impl FnOnce(&mut Self, Label)) {
        let next = self.label();
        let done = self.label();
        self.bind(next);
        self.sized(Tzcnt_r32_rm32, Width::W32, [LANE, RAX]);
        // The carry flag says that no bit was set.
        self.jump(Some(Flags::BELOW), done);
        body(self, next);
        self.sized(VEX_Blsr_r32_rm32, Width::W32, [RAX, RAX]);
        self.jump(None, next);
        self.bind(done);
    }

    /// Copies the elements whose bits are in `rax`: eight aligned bytes at once where it can.
    fn copy_active(&mut self, dtype: DType, ends: [Address; 2]) {
        let count = 8 / dtype.size();
        let alone = self.label();
        let copy = |this: &mut Self, piece: DType| {
            let [from, to] = ends.map(|end| end.indexed(this.register(LANE, 8), dtype.size()));
            this.load_scalar(piece, WORD, from);
            this.store_scalar(piece, WORD, to);
        };
        self.for_each_bit(|this, next| {
            this.scalar(Binary::And, Type::U32, WORD, LANE, Operand::Integer(-(count as i64)));
            this.scalar(Binary::Shl, Type::U32, BITS, ones(count), WORD);
            this.sized(VEX_Andn_r32_r32_rm32, Width::W32, [WORD, RAX, BITS]);
            this.jump(Some(!Flags::EQUAL), alone);
            copy(this, DType::U64);
            this.scalar(Binary::Xor, Type::U32, RAX, RAX, BITS);
            this.jump(None, next);
            this.bind(alone);
            copy(this, dtype);
        });
    }

    /// Fills the spare vector from the byte `first` on: by a masked load where all of 32 bits are active, and then one by one.
    fn load_active(&mut self, transfer: &Transfer, memory: Address, first: usize) {
        let size = transfer.dtype.size();
        let memory = memory.plus(first);
        let per_word = 4 / size;
        let spare = self.spare_vector();
        let element = self.whole(transfer.parts[0]);
        let low = self.place(spare, 16, None);
        let vector = self.whole(spare);
        self.scalar(Binary::Shr, Type::U32, RAX, BITS, Operand::Integer((first / size) as i64));
        if size == 2 {
            self.scalar(Binary::And, Type::U32, RAX, RAX, ones(VECTOR_BYTES / size));
        }
        let own = self.pool.place_lanes(VECTOR_BYTES, |word| ((1 << per_word) - 1) << (word * per_word));
        self.emit(VEX_Vmovd_xmm_rm32, &[low, Arg::Reg(self.register(RAX, 4))]);
        self.emit(VEX_Vpbroadcastd_ymm_xmmm32, &[vector, low]);
        self.emit(VEX_Vpand_ymm_ymm_ymmm256, &[vector, vector, Arg::Mem(Address::constant(own))]);
        self.emit(VEX_Vpcmpeqd_ymm_ymm_ymmm256, &[vector, vector, Arg::Mem(Address::constant(own))]);
        self.emit(VEX_Vmaskmovps_ymm_ymm_m256, &[vector, vector, Arg::Mem(memory)]);

        // The elements that are left.
        self.copy_scalar(WORD, RAX);
        for distance in (0..per_word.ilog2()).map(|step| Operand::Integer(1 << step)) {
            self.scalar(Binary::Shr, Type::U32, LANE, WORD, distance);
            self.scalar(Binary::And, Type::U32, WORD, WORD, LANE);
        }
        self.scalar(Binary::And, Type::U32, WORD, WORD, Operand::Integer(if size == 1 { 0x1111_1111 } else { 0x5555 }));
        self.scalar(Binary::Mul, Type::U32, WORD, WORD, ones(per_word));
        self.scalar(Binary::Xor, Type::U32, RAX, RAX, WORD);

        // A window on this table has ones for one element.
        let mut table = [0; 2 * VECTOR_BYTES];
        table[VECTOR_BYTES..][..size].fill(0xff);
        let table = Address::constant(self.pool.place(&table)).plus(VECTOR_BYTES);
        self.load_address(WORD, table);
        self.for_each_bit(|this, _| {
            let at = |memory: Address| Arg::Mem(memory.indexed(this.register(LANE, 8), size));
            let from = at(memory);
            let window = at(Address::at(this.register(WORD, 8), 0));
            this.emit([VEX_Vpbroadcastb_ymm_xmmm8, VEX_Vpbroadcastw_ymm_xmmm16][size - 1], &[element, from]);
            this.sized(Neg_rm64, Width::W64, [LANE]);
            this.emit(VEX_Vpand_ymm_ymm_ymmm256, &[element, element, window]);
            this.emit(VEX_Vpor_ymm_ymm_ymmm256, &[vector, vector, element]);
        });
    }
}
