//! The interpreter's loads and stores. Every active access is checked for bounds, and every run for alignment.

use super::Fault;
use super::registers::Registers;
use crate::{Access, DType, Kernel, Memory, Type, Value};

/// What local memory holds when a work-group starts: conspicuous, and far from zero in every type.
const POISON: u64 = 0xdead_beef_dead_beef;
/// The greatest magnitude of an active `I32` index.
const MAX_I32_INDEX: u64 = (1 << 31) - (1 << 16);

/// The buffers of a launch. `buffer` counts the kernel's [`Memory::Buffer`] entries in order, `index` is in elements
/// of `dtype`, and an element is its raw bits, extended with zeros.
pub trait Buffers {
    /// Reads an element, or gives `None` if it is out of bounds.
    fn load(&mut self, buffer: usize, index: i64, dtype: DType) -> Option<u64>;

    /// Writes an element, or gives `None` if it is out of bounds.
    fn store(&mut self, buffer: usize, index: i64, dtype: DType, bits: u64) -> Option<()>;

    /// Whether the run of `len` elements from `index` is aligned to its size. Buffers that can't tell say that it is.
    fn is_aligned(&self, _buffer: usize, _index: i64, _dtype: DType, _len: usize) -> bool {
        true
    }
}

/// One `u64` for each element. Each buffer starts at index 0, which is aligned for every run.
impl Buffers for Vec<Vec<u64>> {
    fn load(&mut self, buffer: usize, index: i64, _: DType) -> Option<u64> {
        element(self.get(buffer)?, index)
    }

    fn store(&mut self, buffer: usize, index: i64, _: DType, bits: u64) -> Option<()> {
        self.get_mut(buffer)?.get_mut(usize::try_from(index).ok()?).map(|element| *element = bits)
    }

    fn is_aligned(&self, _: usize, index: i64, _: DType, len: usize) -> bool {
        index % len as i64 == 0
    }
}

fn element(elements: &[u64], index: i64) -> Option<u64> {
    elements.get(usize::try_from(index).ok()?).copied()
}

/// The value that loading an element gives.
fn extend(dtype: DType, bits: u64) -> u64 {
    match dtype {
        DType::Bool => u64::from(bits as u8 != 0),
        DType::I8 => u64::from(bits as i8 as u32),
        DType::I16 => u64::from(bits as i16 as u32),
        _ => truncate(dtype, bits),
    }
}

fn truncate(dtype: DType, bits: u64) -> u64 {
    bits & (u64::MAX >> (64 - 8 * dtype.size()))
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Buffer(usize),
    Local(usize),
    Table(&'a [u64]),
}

/// All the memory that a work-group can reach.
pub(super) struct Memories<'a, B> {
    kernel: &'a Kernel,
    places: Vec<Place<'a>>,
    buffers: &'a mut B,
    locals: Vec<Vec<u64>>,
}

impl<'a, B: Buffers> Memories<'a, B> {
    pub(super) fn new(kernel: &'a Kernel, buffers: &'a mut B) -> Self {
        let (mut buffer_count, mut locals) = (0, Vec::new());
        let places = kernel.memories.iter().map(|memory| match memory {
            Memory::Buffer { .. } => {
                buffer_count += 1;
                Place::Buffer(buffer_count - 1)
            }
            Memory::Local { len, .. } => {
                locals.push(vec![POISON; *len as usize]);
                Place::Local(locals.len() - 1)
            }
            Memory::Table { bits, .. } => Place::Table(bits),
        });
        Self { kernel, places: places.collect(), buffers, locals }
    }

    pub(super) fn poison_locals(&mut self) {
        self.locals.iter_mut().for_each(|local| local.fill(POISON));
    }

    /// Calls `visit` with the lane and the index of element `offset` of a run of `len`, wherever the access is active.
    /// `visit` gives `None` for an index out of bounds.
    fn for_each_lane<'r>(
        &mut self,
        access: &Access,
        [offset, len]: [usize; 2],
        get: impl Fn(Value) -> &'r [u64],
        active: &[bool],
        mut visit: impl FnMut(&mut Self, usize, i64) -> Option<()>,
    ) -> Result<(), Fault> {
        let (kernel, memory) = (self.kernel, access.memory);
        let (place, dtype) = (self.places[memory.0 as usize], kernel.memory(memory).dtype());
        let (narrow, mask) = (kernel.type_of(access.index) == Type::I32, access.mask.map(&get));
        for (lane, (&index, &active)) in get(access.index).iter().zip(active).enumerate() {
            if !active || mask.is_some_and(|mask| mask[lane] == 0) {
                continue;
            }
            let first = if narrow { i64::from(index as i32) } else { index.cast_signed() };
            let aligned = len == 1
                || match place {
                    Place::Buffer(buffer) => self.buffers.is_aligned(buffer, first, dtype, len),
                    _ => first % len as i64 == 0,
                };
            if !aligned {
                return Err(Fault::Misaligned { kernel: kernel.name.clone(), memory, index: first });
            }
            let index = first.saturating_add(offset as i64);
            if (narrow && first.unsigned_abs() > MAX_I32_INDEX) || visit(self, lane, index).is_none() {
                return Err(Fault::OutOfBounds { kernel: kernel.name.clone(), memory, index });
            }
        }
        Ok(())
    }

    pub(super) fn load(
        &mut self,
        access: &Access,
        results: &[Value],
        registers: &mut Registers,
        active: &[bool],
    ) -> Result<(), Fault> {
        let (place, dtype) = (self.places[access.memory.0 as usize], self.kernel.memory(access.memory).dtype());
        for (offset, &result) in results.iter().enumerate() {
            let (out, get) = registers.split(result);
            out.fill(0);
            self.for_each_lane(access, [offset, results.len()], get, active, |memories, lane, index| {
                let bits = match place {
                    Place::Buffer(buffer) => memories.buffers.load(buffer, index, dtype),
                    Place::Local(local) => memories.locals.load(local, index, dtype),
                    Place::Table(table) => element(table, index),
                };
                bits.map(|bits| out[lane] = extend(dtype, bits))
            })?;
        }
        Ok(())
    }

    pub(super) fn store(
        &mut self,
        access: &Access,
        values: &[Value],
        registers: &Registers,
        active: &[bool],
    ) -> Result<(), Fault> {
        let (place, dtype) = (self.places[access.memory.0 as usize], self.kernel.memory(access.memory).dtype());
        let get = |value| registers.get(value);
        for (offset, lanes) in values.iter().copied().map(get).enumerate() {
            self.for_each_lane(access, [offset, values.len()], get, active, |memories, lane, index| {
                let bits = truncate(dtype, lanes[lane]);
                match place {
                    Place::Buffer(buffer) => memories.buffers.store(buffer, index, dtype, bits),
                    Place::Local(local) => memories.locals.store(local, index, dtype, bits),
                    Place::Table(_) => unreachable!("the verifier rejects stores to tables"),
                }
            })?;
        }
        Ok(())
    }
}
