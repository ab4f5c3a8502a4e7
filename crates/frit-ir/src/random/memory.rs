//! Random loads and stores. Each store has a stretch of memory to itself, which keeps the kernel free of races.

use super::{Buffer, Generator, element};
use crate::{DType, MemoryId, Type, Uniformity, Value};

/// The longest run. Stretches that hold runs start at a multiple of it.
const MAX_RUN: u32 = 4;
/// Within what every device offers.
const MAX_LOCAL_BYTES: usize = 32 << 10;
/// Lengths around those at which a table fills one or two vector registers.
const TABLE_LENS: [u32; 9] = [1, 3, 4, 8, 13, 16, 32, 33, 100];

/// A run of elements that only one work-item touches.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub memory: MemoryId,
    dtype: DType,
    pub index: Value,
    len: u32,
}

impl Generator<'_> {
    /// The elements of a read-only buffer: enough for a run in every work-item, with room to shift them.
    fn input_len(&self) -> u32 {
        MAX_RUN * (self.items() + 16)
    }

    fn buffer(&mut self, dtype: DType, writable: bool) -> usize {
        let known = self.buffers.iter().position(|buffer| (buffer.dtype, buffer.writable) == (dtype, writable));
        known.unwrap_or_else(|| {
            self.buffers.push(Buffer { memory: self.b.buffer(dtype, writable), dtype, writable, elements: Vec::new() });
            self.buffers.len() - 1
        })
    }

    fn grow(&mut self, buffer: usize, len: u32) -> MemoryId {
        let Buffer { memory, dtype, elements, .. } = &mut self.buffers[buffer];
        let rng = &mut self.rng;
        elements.resize_with(len as usize, || match element(rng, *dtype) {
            // Any byte but zero is true.
            1 if *dtype == DType::Bool && rng.bool() => 1 << rng.u32(..8),
            bits => bits,
        });
        *memory
    }

    fn input(&mut self, dtype: DType) -> MemoryId {
        let buffer = self.buffer(dtype, false);
        self.grow(buffer, self.input_len())
    }

    /// A new stretch of `count` runs of `len` in a writable buffer, and its first index.
    pub(super) fn stretch(&mut self, dtype: DType, count: u32, len: u32) -> (MemoryId, u32) {
        let buffer = self.buffer(dtype, true);
        // Back ends can stream only whole aligned vectors, so half of the stretches start where one does.
        let alignment = if self.rng.bool() { 64 } else { len };
        let start = (self.buffers[buffer].elements.len() as u32 + self.rng.u32(..2)).next_multiple_of(alignment);
        (self.grow(buffer, start + count * len), start)
    }

    /// New local memory, if there is room.
    pub(super) fn local(&mut self, dtype: DType, len: u32) -> Option<MemoryId> {
        let bytes = self.local_bytes + (len as usize * dtype.size()).next_multiple_of(16);
        (bytes <= MAX_LOCAL_BYTES).then(|| {
            self.local_bytes = bytes;
            self.b.local(dtype, len)
        })
    }

    /// A load as the kernel language writes it: any `U64` is the index, under a test against the length.
    pub(super) fn checked_load(&mut self, ty: Type) {
        let b = self.b;
        let level = self.any_level();
        let dtype = self.dtype_of(ty);
        let source = self.choose(&[Type::U64, Type::U64, Type::U32, Type::I32]);
        let index = b.convert(Type::U64, self.id_function(source, level));
        let len = self.rng.u32(..=self.input_len());
        let len = self.choose(&[len, self.group_size, self.items() - 1]);
        let inside = b.lt(index, self.known(Type::U64, len.into()));
        let memory = self.input(dtype);
        self.offer(b.load(memory, b.convert(Type::I64, index), Some(inside)), level, false);
        self.offer(inside, level, false);
    }

    /// A loop in which the work-items step through an input together, and leave it one by one.
    pub(super) fn strided_loop(&mut self) {
        let b = self.b;
        let ty = self.choose(&[Type::U64, Type::U64, Type::I64, Type::I32]);
        let level = Uniformity::Varying;
        let (first, count) = self.item_id(ty);
        let input = self.input(DType::U32);
        let len = self.rng.u32(..=MAX_RUN * count);
        let range = [first, self.known(ty, len.into()), self.known(ty, count.into())];
        let [sum, trips] = [self.operand(Type::U32, level).value, b.int(ty, 0)];
        let body = |index, state: &[Value]| {
            [b.add(state[0], b.load(input, b.convert(ty.signed(), index), None)), b.add(state[1], b.int(ty, 1))]
        };
        let results = b.for_loop(range, &[sum, trips], body);
        results[..self.choose(&[1, 2])].iter().for_each(|&result| self.offer(result, level, false));
    }

    fn run_len(&mut self, dtype: DType) -> u32 {
        self.choose_where(&[1, 1, 2, MAX_RUN], |len| len as usize * dtype.size() <= 16)
    }

    /// The index of a run, given its number within a stretch.
    fn locate(&mut self, start: u32, run: Value, len: u32) -> Value {
        let index = self.b.add(self.scale(run, len), self.known(self.b.type_of(run), start.into()));
        self.detour(index)
    }

    pub(super) fn load(&mut self, ty: Type, level: Uniformity) -> Value {
        let b = self.b;
        let dtype = self.dtype_of(ty);
        let (memory, start, len) = match self.rng.u32(..8) {
            0 if ty != Type::Bool => {
                let len = self.choose(&TABLE_LENS);
                (b.table(ty, (0..len).map(|_| element(&mut self.rng, ty.dtype())).collect()), 0, len)
            }
            1 if level == Uniformity::Varying => {
                let memory = self.input(dtype);
                let (index, inside) = self.overhanging_index(self.input_len());
                return b.load(memory, index, Some(self.any_mask(level).map_or(inside, |mask| b.and(mask, inside))));
            }
            2..=5 if level == Uniformity::SubGroup => {
                let (memory, start) = self.stretch(dtype, 8, 1);
                (memory, start, 8)
            }
            _ => (self.input(dtype), 0, self.input_len()),
        };
        let index = self.any_index(level, len);
        let mask = self.any_mask(level);
        let index = self.wild_where_masked(b.add(index, b.int(b.type_of(index), start.into())), mask);
        // The index may be wild, which a hint has to survive.
        if mask.is_some() {
            b.prefetch(memory, index);
        }
        if self.rng.bool() { b.load_invariant(memory, index, mask) } else { b.load(memory, index, mask) }
    }

    fn read(&mut self, Cell { memory, index, len, .. }: Cell, level: Uniformity) {
        let b = self.b;
        let mask = self.any_mask(level);
        let index = self.wild_where_masked(index, mask);
        if len == 1 {
            self.offer(b.load(memory, index, mask), level, false);
        } else {
            b.load_run(memory, index, mask, len as usize).into_iter().for_each(|value| self.offer(value, level, false));
        }
    }

    pub(super) fn load_run(&mut self, level: Uniformity) {
        let dtype = self.any_dtype();
        let memory = self.input(dtype);
        let len = self.run_len(dtype).max(2);
        let run = self.any_index(level, self.input_len() / len);
        let index = self.scale(run, len);
        self.read(Cell { memory, dtype, index, len }, level);
    }

    fn write(&mut self, Cell { memory, dtype, index, len }: Cell, mask: Option<Value>, level: Uniformity) {
        let values: Vec<Value> = (0..len).map(|_| self.exact_operand(Type::of(dtype), level)).collect();
        let index = self.wild_where_masked(index, mask);
        self.b.store_run(memory, index, mask, &values, self.one_in(4));
    }

    pub(super) fn own_cell(&mut self, dtype: DType, len: u32) -> Cell {
        let ty = self.index_type();
        let id = self.global_id(ty);
        let (run, count) = self.spread(id, self.items());
        let (memory, start) = self.stretch(dtype, count, len);
        Cell { memory, dtype, index: self.locate(start, run, len), len }
    }

    /// Each work-item stores to a place of its own.
    pub(super) fn store_own(&mut self) {
        let dtype = self.any_dtype();
        let len = self.run_len(dtype);
        let cell = self.own_cell(dtype, len);
        let mask = self.any_mask(Uniformity::Varying);
        self.write(cell, mask, Uniformity::Varying);
        self.cells.push(cell);
    }

    /// Reads or overwrites what the work-item has stored, or both.
    pub(super) fn revisit_cell(&mut self) {
        if self.cells.is_empty() {
            self.store_own();
        }
        let cell = super::choose(&mut self.rng, &self.cells);
        for _ in 0..self.rng.u32(1..=3) {
            if self.one_in(3) {
                let mask = self.any_mask(Uniformity::Varying);
                self.write(cell, mask, Uniformity::Varying);
            } else {
                self.read(cell, Uniformity::Varying);
            }
        }
    }

    /// A store at one index for the whole work-group: by one work-item, or by many that agree.
    pub(super) fn store_shared(&mut self) {
        let b = self.b;
        let dtype = self.any_dtype();
        let ty = self.index_type();
        let len = self.run_len(dtype);
        let (memory, start) = self.stretch(dtype, self.groups, len);
        let cell = Cell { memory, dtype, index: self.locate(start, b.convert(ty, b.group_id()), len), len };
        // Work-items in different trips of a loop need not agree.
        if self.scope.in_loop || self.rng.bool() {
            let chosen = self.rng.u32(..self.group_size);
            let chosen = self.choose(&[0, chosen]);
            let mask = b.eq(b.local_id(), self.known(Type::I32, chosen.into()));
            self.write(cell, Some(mask), Uniformity::Varying);
        } else {
            let mask = self.any_mask(Uniformity::Varying);
            self.write(cell, mask, Uniformity::Group);
        }
    }

    /// The work-items of a group fill local memory or a stretch of a buffer, and read each other's elements.
    pub(super) fn exchange(&mut self) {
        if self.scope.control > Uniformity::Group {
            return self.revisit_cell();
        }
        let b = self.b;
        let dtype = self.any_dtype();
        let ty = self.index_type();
        let len = self.run_len(dtype);
        let size = self.group_size;
        let (memory, start) = if !self.one_in(5)
            && let Some(local) = self.local(dtype, size * len)
        {
            (local, b.int(Type::I32, 0))
        } else {
            let (memory, start) = self.stretch(dtype, self.items(), len);
            (memory, self.locate(start, b.group_id(), size * len))
        };
        let cell = |index, len| Cell { memory, dtype, index: b.add(index, b.convert(b.type_of(index), start)), len };

        let id = b.convert(ty, b.local_id());
        let run = if self.one_in(3) { b.sub(b.int(ty, (size - 1).into()), id) } else { id };
        let own = cell(self.scale(run, len), len);
        self.write(own, None, Uniformity::Varying);
        if let Some(mask) = self.any_mask(Uniformity::Varying) {
            self.write(own, Some(mask), Uniformity::Varying);
        }
        b.barrier();
        for _ in 0..self.rng.u32(1..=3) {
            let level = self.any_level();
            let read_len = self.choose(&[1, len]);
            let run = self.any_index(level, size * len / read_len);
            let index = self.scale(run, read_len);
            self.read(cell(index, read_len), level.max(Uniformity::SubGroup));
        }
        if self.one_in(3) {
            let Cell { index, .. } = cell(self.any_index(Uniformity::Group, size * len), 1);
            self.offer(b.assume_uniform(b.load(memory, index, None)), Uniformity::Group, false);
        }
        if self.scope.in_loop {
            b.barrier();
        }
    }

    /// Stores the values of the open block that nothing has used, so that each has an effect.
    pub(super) fn store_unused(&mut self) {
        for position in self.scope.pool..self.pool.len() {
            let entry = self.pool[position];
            if !std::mem::replace(&mut self.pool[position].used, true) {
                let Cell { memory, index, .. } = self.own_cell(self.b.type_of(entry.value).dtype(), 1);
                self.b.store_run(memory, index, None, &[self.untainted(entry)], self.one_in(8));
            }
        }
    }
}
