//! Memories and their accesses. A run is one aligned access of a vector type.
//!
//! Buffers may overlap whatever their types, so no pointer is `restrict` and every element type may alias. A buffer's
//! offset may lead outside it, so it is never added to the pointer alone: it goes with the index, or for NVIDIA's
//! compiler, where that saves two instructions in each access, with the address as an integer.

use frit_ir::{Access, DType, Kernel, Memory, MemoryId, Value};

use super::{Printer, spelling};

/// The entry's two parameters for a buffer.
pub(super) fn parameters(kernel: &Kernel, id: MemoryId) -> String {
    format!("__global {} *{id}, long {id}_offset", spelling::element(kernel.memory(id).dtype()))
}

/// The type of `len` elements together.
fn run_type(dtype: DType, len: usize) -> String {
    format!("{}{}", spelling::element(dtype), if len == 1 { String::new() } else { len.to_string() })
}

impl<'a> Printer<'a> {
    fn memories(&self) -> impl Iterator<Item = (MemoryId, &'a Memory)> + use<'a> {
        (0..).map(MemoryId).zip(&self.kernel.memories)
    }

    /// What stands before the entry.
    pub(super) fn declare_element_types_and_tables(&mut self) {
        let mut types: Vec<_> = self.memories().map(|(_, memory)| spelling::element(memory.dtype())).collect();
        types.sort_unstable();
        types.dedup();
        for ty in types {
            for len in ["", "2", "4"] {
                emit!(self, "typedef {ty}{len} __attribute__((may_alias)) aliased_{ty}{len};");
            }
        }
        for (id, memory) in self.memories() {
            if let Memory::Table { ty, bits } = memory {
                let elements: Vec<_> = bits.iter().map(|&bits| spelling::bits(*ty, bits)).collect();
                emit!(self, "__constant {} {id}[] = {{{}}};", spelling::of(ty.unsigned()), elements.join(", "));
            }
        }
    }

    /// What the entry starts with.
    pub(super) fn declare_memories(&mut self) {
        for (id, memory) in self.memories() {
            let ty = spelling::element(memory.dtype());
            let shift = memory.dtype().size().ilog2();
            match memory {
                Memory::Buffer { .. } if self.target.is_ptx() => {
                    emit!(self, "ulong {id}_start = (ulong){id} + {id}_offset;")
                }
                Memory::Buffer { .. } => emit!(self, "ulong {id}_start = {id}_offset >> {shift};"),
                Memory::Local { len, .. } => emit!(self, "__local {ty} {id}[{len}] __attribute__((aligned(16)));"),
                Memory::Table { .. } => {}
            }
        }
    }

    /// The run's place, as an expression that is evaluated only where the access is active.
    pub(super) fn place(&self, &Access { memory: id, index, .. }: &Access, len: usize) -> String {
        let memory = self.kernel.memory(id);
        let ty = run_type(memory.dtype(), len);
        let size = memory.dtype().size();
        let (rest, constant) = self.definitions.split_index(index);
        match memory {
            Memory::Buffer { .. } if self.target.is_ptx() => {
                format!("*(__global aliased_{ty} *)({id}_start + (ulong){rest} * {size} + {constant} * {size})")
            }
            Memory::Buffer { .. } => {
                format!("*(__global aliased_{ty} *)({id} + as_long({id}_start + {rest} + {constant}))")
            }
            Memory::Local { .. } => format!("*(__local aliased_{ty} *)({id} + {index})"),
            Memory::Table { ty, .. } => spelling::reinterpret(*ty, format_args!("{id}[{index}]")),
        }
    }

    pub(super) fn load(&mut self, results: &[Value], access: &Access) {
        let ty = run_type(self.kernel.memory(access.memory).dtype(), results.len());
        let first = results[0];
        let place = self.place(access, results.len());
        match self.condition(access.mask) {
            Some(mask) => emit!(self, "{ty} {first}_run = {mask} ? {place} : ({ty})(0);"),
            None => emit!(self, "{ty} {first}_run = {place};"),
        }
        match results {
            [single] => self.declare(*single, format_args!("{first}_run")),
            _ => (0..).zip(results).for_each(|(n, &result)| self.declare(result, format_args!("{first}_run.s{n}"))),
        }
    }

    pub(super) fn store(&mut self, access: &Access, values: &[Value]) {
        let dtype = self.kernel.memory(access.memory).dtype();
        let ty = run_type(dtype, values.len());
        let place = self.place(access, values.len());
        let elements: Vec<_> = values.iter().map(|value| format!("({}){value}", spelling::element(dtype))).collect();
        let guard = self.condition(access.mask).map(|mask| format!("if ({mask}) ")).unwrap_or_default();
        emit!(self, "{guard}{place} = ({ty})({});", elements.join(", "));
    }
}
