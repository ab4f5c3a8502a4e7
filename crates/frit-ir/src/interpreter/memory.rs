//! The interpreter's loads and stores. Every active access is checked for bounds, and every run for alignment.

use super::Fault;
use super::registers::Registers;
use crate::{Access, DType, Effect, Kernel, Memory, Type, Value, primitive};

/// What local memory holds when a work-group starts: conspicuous, and far from zero in every type.
const POISON: u64 = 0xdead_beef_dead_beef;
/// The greatest magnitude of an active `I32` index.
pub(crate) const MAX_I32_INDEX: u64 = (1 << 31) - (1 << 16);

/// The buffers of a launch. `buffer` counts the kernel's [`Memory::Buffer`] entries in order, `index` is in elements
/// of `dtype`, and an element is its raw bits, extended with zeros.
pub trait Buffers {
    /// Reads an element, or gives `None` if it is out of bounds.
    fn load(&mut self, buffer: usize, index: i64, dtype: DType) -> Option<u64>;

    /// Writes an element, or gives `None` if it is out of bounds.
    fn store(&mut self, buffer: usize, index: i64, dtype: DType, bits: u64) -> Option<()>;

    /// Replaces an element by a function of it and gives the old one, or `None` if it is out of bounds. Buffers that
    /// other threads share must do so indivisibly.
    fn update(&mut self, buffer: usize, index: i64, dtype: DType, new: &dyn Fn(u64) -> u64) -> Option<u64> {
        let old = self.load(buffer, index, dtype)?;
        self.store(buffer, index, dtype, new(old)).map(|()| old)
    }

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

/// A buffer as little-endian bytes.
#[derive(Debug)]
pub struct BufferBytes<'a> {
    /// All that the kernel may access.
    pub bytes: &'a mut [u8],
    /// The byte at which the element with index 0 starts.
    pub origin: usize,
}

impl BufferBytes<'_> {
    fn element(&mut self, index: i64, dtype: DType) -> Option<&mut [u8]> {
        let start = usize::try_from(self.origin as i128 + i128::from(index) * dtype.size() as i128).ok()?;
        self.bytes.get_mut(start..)?.get_mut(..dtype.size())
    }
}

impl Buffers for Vec<BufferBytes<'_>> {
    fn load(&mut self, buffer: usize, index: i64, dtype: DType) -> Option<u64> {
        let bytes = self.get_mut(buffer)?.element(index, dtype)?;
        Some(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    fn store(&mut self, buffer: usize, index: i64, dtype: DType, bits: u64) -> Option<()> {
        self.get_mut(buffer)?.element(index, dtype)?.copy_from_slice(&bits.to_le_bytes()[..dtype.size()]);
        Some(())
    }
}

fn element(elements: &[u64], index: i64) -> Option<u64> {
    elements.get(usize::try_from(index).ok()?).copied()
}

/// Turns elements into the values that loading them gives.
fn extend(dtype: DType, lanes: &mut [u64]) {
    let lanes = lanes.iter_mut();
    match dtype {
        DType::Bool => lanes.for_each(|bits| *bits = u64::from(*bits as u8 != 0)),
        DType::I8 => lanes.for_each(|bits| *bits = u64::from(*bits as i8 as u32)),
        DType::I16 => lanes.for_each(|bits| *bits = u64::from(*bits as i16 as u32)),
        _ => lanes.for_each(|bits| *bits &= ones(dtype)),
    }
}

/// A mask of an element's bits.
pub(crate) fn ones(dtype: DType) -> u64 {
    u64::MAX >> (64 - 8 * dtype.size())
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
        let mut buffer_count = 0;
        let mut locals = Vec::new();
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

    /// Checks that the active runs of `len` elements are aligned.
    fn check_alignment(&self, access: &Access, len: usize, lanes: Lanes) -> Result<(), Fault> {
        let memory = access.memory;
        let dtype = self.kernel.memory(access.memory).dtype();
        let is_aligned = |index| match self.places[memory.0 as usize] {
            Place::Buffer(buffer) => self.buffers.is_aligned(buffer, index, dtype, len),
            _ => index % len as i64 == 0,
        };
        let checked = if len == 1 { Ok(()) } else { lanes.visit(0, |_, index| is_aligned(index).then_some(())) };
        checked.map_err(|index| Fault::Misaligned { kernel: self.kernel.name.clone(), memory, index })
    }

    fn out_of_bounds(&self, access: &Access, index: i64) -> Fault {
        Fault::OutOfBounds { kernel: self.kernel.name.clone(), memory: access.memory, index }
    }

    /// The lanes of an access of `len` elements, checked for all but the bounds of its memory.
    fn lanes<'r>(
        &self,
        access: &Access,
        len: usize,
        get: impl Fn(Value) -> &'r [u64],
        active: &'r [bool],
    ) -> Result<Lanes<'r>, Fault> {
        let lanes = Lanes::new(self.kernel, access, get, active);
        if lanes.narrow {
            let within = lanes.visit(0, |_, index| (index.unsigned_abs() <= MAX_I32_INDEX).then_some(()));
            within.map_err(|index| self.out_of_bounds(access, index))?;
        }
        self.check_alignment(access, len, lanes).map(|()| lanes)
    }

    pub(super) fn load(
        &mut self,
        access: &Access,
        results: &[Value],
        registers: &mut Registers,
        active: &[bool],
    ) -> Result<(), Fault> {
        let place = self.places[access.memory.0 as usize];
        let dtype = self.kernel.memory(access.memory).dtype();
        for (offset, &result) in (0..).zip(results) {
            let (out, get) = registers.split(result);
            let lanes = self.lanes(access, results.len(), get, active)?;
            out.fill(0);
            match place {
                Place::Buffer(buffer) => lanes.gather(offset, out, |index| self.buffers.load(buffer, index, dtype)),
                Place::Local(local) => lanes.gather(offset, out, |index| element(&self.locals[local], index)),
                Place::Table(table) => lanes.gather(offset, out, |index| element(table, index)),
            }
            .map_err(|index| self.out_of_bounds(access, index))?;
            extend(dtype, out);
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
        let place = self.places[access.memory.0 as usize];
        let dtype = self.kernel.memory(access.memory).dtype();
        let lanes = self.lanes(access, values.len(), |value| registers.get(value), active)?;
        let ones = ones(dtype);
        for (offset, &value) in (0..).zip(values) {
            let bits = registers.get(value);
            match place {
                Place::Buffer(buffer) => {
                    lanes.visit(offset, |lane, index| self.buffers.store(buffer, index, dtype, bits[lane] & ones))
                }
                Place::Local(local) => {
                    lanes.visit(offset, |lane, index| self.locals.store(local, index, dtype, bits[lane] & ones))
                }
                Place::Table(_) => unreachable!("the verifier rejects stores to tables"),
            }
            .map_err(|index| self.out_of_bounds(access, index))?;
        }
        Ok(())
    }

    /// The work-items take their turns in the order of their ids.
    pub(super) fn atomic(
        &mut self,
        access: &Access,
        effect: Effect,
        result: Option<Value>,
        registers: &mut Registers,
        active: &[bool],
    ) -> Result<(), Fault> {
        let place = self.places[access.memory.0 as usize];
        let dtype = self.kernel.memory(access.memory).dtype();
        let lanes = self.lanes(access, 1, |value| registers.get(value), active)?;
        let mut olds = vec![0; active.len()];
        let visited = lanes.visit(0, |lane, index| {
            let new = |old| after(effect, Type::of(dtype), old & ones(dtype), |value| registers.get(value)[lane]);
            let old = match place {
                Place::Buffer(buffer) => self.buffers.update(buffer, index, dtype, &new),
                Place::Local(local) => self.locals.update(local, index, dtype, &new),
                Place::Table(_) => unreachable!("the verifier rejects atomics on tables"),
            };
            old.map(|old| olds[lane] = old & ones(dtype))
        });
        visited.map_err(|index| self.out_of_bounds(access, index))?;
        result.into_iter().for_each(|result| registers.split(result).0.copy_from_slice(&olds));
        Ok(())
    }
}

/// What an element holds after an atomic access.
fn after(effect: Effect, ty: Type, old: u64, get: impl Fn(Value) -> u64) -> u64 {
    match effect {
        Effect::Load => old,
        Effect::Store(value) => get(value),
        Effect::Update(op, value) => op.as_binary().map_or(get(value), |op| {
            let mut new = [0];
            primitive::binary(op, ty, &mut new, &[old], &[get(value)]);
            new[0]
        }),
        Effect::CompareExchange { expected, value } => {
            if old == get(expected) {
                get(value)
            } else {
                old
            }
        }
    }
}

/// The operands of an access in every work-item.
#[derive(Clone, Copy)]
pub(super) struct Lanes<'r> {
    indices: &'r [u64],
    /// Whether the indices are `I32`.
    narrow: bool,
    mask: Option<&'r [u64]>,
    active: &'r [bool],
}

impl<'r> Lanes<'r> {
    pub(super) fn new(kernel: &Kernel, access: &Access, get: impl Fn(Value) -> &'r [u64], active: &'r [bool]) -> Self {
        let narrow = kernel.type_of(access.index) == Type::I32;
        Self { indices: get(access.index), narrow, mask: access.mask.map(get), active }
    }

    /// Each active lane, with its index.
    pub(super) fn indices(self) -> impl Iterator<Item = (usize, i64)> {
        let lanes = self.indices.iter().zip(self.active).enumerate();
        lanes.filter(move |&(lane, (_, &active))| active && self.mask.is_none_or(|mask| mask[lane] != 0)).map(
            move |(lane, (&bits, _))| (lane, if self.narrow { i64::from(bits as i32) } else { bits.cast_signed() }),
        )
    }

    /// Calls `accept` with each active lane and its index plus `offset`. The error is the first index refused.
    fn visit(self, offset: i64, mut accept: impl FnMut(usize, i64) -> Option<()>) -> Result<(), i64> {
        self.indices().try_for_each(|(lane, first)| {
            let index = first.wrapping_add(offset);
            accept(lane, index).ok_or(index)
        })
    }

    fn gather(self, offset: i64, out: &mut [u64], mut load: impl FnMut(i64) -> Option<u64>) -> Result<(), i64> {
        self.visit(offset, |lane, index| load(index).map(|bits| out[lane] = bits))
    }
}
