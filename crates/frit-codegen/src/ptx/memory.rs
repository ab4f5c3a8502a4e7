//! Memories and their accesses. A mask becomes a predicate, never a branch, so that loads can be issued together.
//!
//! Buffers may overlap, which rules out `ld.global.nc`.

use frit_ir::{Access, DType, Memory, Type, Value};

use super::Printer;
use super::register::{Register, Vector, typed, untyped};

/// What all accesses have in common.
pub(super) struct Operand {
    /// The predicate, with a space after it, if there is one.
    pub guard: String,
    pub space: &'static str,
    /// The suffixes for the run's length and the elements' type.
    shape: String,
    pub address: String,
}

fn element_type(dtype: DType) -> String {
    format!("{}{}", if dtype.is_signed() { 's' } else { 'u' }, 8 * dtype.size())
}

fn shape_of(dtype: DType, len: usize) -> String {
    if len == 1 { element_type(dtype) } else { format!("v{len}.{}", element_type(dtype)) }
}

/// What a memory takes of the work-group's local memory.
pub(super) fn local_bytes(memory: &Memory) -> usize {
    if let Memory::Local { dtype, len } = *memory { (dtype.size() * len as usize).next_multiple_of(16) } else { 0 }
}

impl Printer<'_> {
    pub(super) fn declare_memories(&mut self) {
        let is_dynamic = super::dynamic_local_bytes(self.kernel) > 0;
        if is_dynamic {
            self.line(format_args!(".extern .shared .align 16 .b8 all_local[];"));
        }
        for (id, memory) in self.kernel.memories.iter().enumerate() {
            let ty = element_type(memory.dtype());
            match memory {
                Memory::Buffer { .. } => {}
                Memory::Local { .. } if is_dynamic => {}
                Memory::Local { len, .. } => self.line(format_args!(".shared .align 16 .{ty} memory{id}[{len}];")),
                Memory::Table { ty, bits } => {
                    let elements: Vec<String> = bits.iter().map(|bits| format!("{bits:#x}")).collect();
                    let ty = untyped(*ty);
                    let len = bits.len();
                    let elements = elements.join(", ");
                    self.line(format_args!(".global .{ty} memory{id}[{len}] = {{{elements}}};"));
                }
            }
        }
    }

    pub(super) fn load_bases(&mut self) {
        let mut word = 0;
        let mut local_offset = (super::dynamic_local_bytes(self.kernel) > 0).then_some(0);
        for (id, memory) in self.kernel.memories.iter().enumerate() {
            let base = self.temporary(if matches!(memory, Memory::Local { .. }) { Type::I32 } else { Type::I64 });
            if matches!(memory, Memory::Buffer { .. }) {
                emit!(self, "ld.param.b64 {base}, [arguments+{}]", 8 * word);
                word += 1;
            } else if let (Memory::Local { .. }, Some(offset)) = (memory, &mut local_offset) {
                emit!(self, "mov.u32 {base}, all_local");
                emit!(self, "add.u32 {base}, {base}, {offset}");
                *offset += local_bytes(memory);
            } else {
                emit!(self, "mov.{} {base}, memory{id}", typed(base.ty.unsigned()));
            }
            self.bases.push(base);
        }
    }

    pub(super) fn operand(&mut self, access: &Access, len: usize) -> Operand {
        let memory = self.kernel.memory(access.memory);
        let base = self.bases[access.memory.0 as usize];
        let size = memory.dtype().size() as i64;
        let (index, offset) = self.definitions.split_index(access.index);
        let mut index = self.register(index);
        let address = self.temporary(base.ty);
        if index.ty.bits() > base.ty.bits() {
            let wide = std::mem::replace(&mut index, self.temporary(base.ty));
            self.convert(index, wide);
        }
        let half = if index.ty == base.ty { "lo" } else { "wide" };
        // The driver makes one instruction of these two, and up to four of a wide `mad`.
        emit!(self, "mul.{half}.{} {address}, {index}, {size}", typed(index.ty));
        emit!(self, "add.{} {address}, {address}, {base}", typed(base.ty));

        Operand {
            guard: access.mask.map(|mask| format!("@{} ", self.register(mask))).unwrap_or_default(),
            space: if matches!(memory, Memory::Local { .. }) { "shared" } else { "global" },
            shape: shape_of(memory.dtype(), len),
            address: format!("[{address}+{}]", offset * size),
        }
    }

    /// The registers through which values go to and from memory: a predicate needs an integer.
    fn carriers(&mut self, values: &[Value]) -> Vec<Register> {
        let carrier = |&value| match self.register(value) {
            Register { ty: Type::Bool, .. } => self.temporary(Type::U32),
            register => register,
        };
        values.iter().map(carrier).collect()
    }

    pub(super) fn load(&mut self, results: &[Value], access: &Access) {
        let Operand { guard, space, mut shape, address } = self.operand(access, results.len());
        let dtype = self.kernel.memory(access.memory).dtype();
        let carriers = self.carriers(results);
        // The driver would unpack narrow elements under the load's predicate, and so wait for each load in turn.
        let per_word = 4 / dtype.size();
        let is_packed = per_word > 1 && results.len().is_multiple_of(per_word);
        let mut loaded = carriers.clone();
        if is_packed {
            loaded = carriers.chunks(per_word).map(|_| self.temporary(Type::U32)).collect();
            shape = shape_of(DType::U32, loaded.len());
        }
        if access.mask.is_some() {
            loaded.iter().for_each(|register| emit!(self, "mov.{} {register}, 0", untyped(register.ty)));
        }
        emit!(self, "{guard}ld.{space}.{shape} {}, {address}", Vector(&loaded));
        for (nth, carrier) in carriers.iter().enumerate().filter(|_| is_packed) {
            let word = loaded[nth / per_word];
            let bits = 8 * dtype.size();
            emit!(self, "bfe.{} {carrier}, {word}, {}, {bits}", typed(carrier.ty), nth % per_word * bits);
        }
        for (&result, carrier) in results.iter().zip(carriers) {
            let result = self.register(result);
            if result != carrier {
                emit!(self, "setp.ne.b32 {result}, {carrier}, 0");
            }
        }
    }

    pub(super) fn store(&mut self, access: &Access, values: &[Value], streaming: bool) {
        let Operand { guard, space, shape, address } = self.operand(access, values.len());
        let carriers = self.carriers(values);
        for (&value, &carrier) in values.iter().zip(&carriers) {
            let value = self.register(value);
            if value != carrier {
                emit!(self, "selp.b32 {carrier}, 1, 0, {value}");
            }
        }
        let hint = if streaming && space == "global" { ".cs" } else { "" };
        emit!(self, "{guard}st.{space}{hint}.{shape} {address}, {}", Vector(&carriers));
    }
}
