//! Prints a kernel as PTX, for NVIDIA's driver to compile.
//!
//! Each value has a virtual register of its own, and the driver's compiler does the rest. Every float operation names
//! its rounding, which keeps that compiler from contracting or reordering. The entry takes one parameter: an array of
//! bytes that holds the buffers' addresses and then the scalars, at their [`scalar_places`].

/// Appends one instruction. The arguments don't borrow the printer.
macro_rules! emit {
    ($printer:expr, $($format:tt)*) => {
        $printer.line(format_args!("\t{};", format_args!($($format)*)))
    };
}

mod arithmetic;
mod atomic;
mod control;
mod division;
mod memory;
mod register;

use std::fmt::{self, Write};
use std::ops::Range;

use frit_ir::{Access, Kernel, Memory, Stmt, Type, Value, Verified};

use crate::definitions::Definitions;
use crate::{Error, nan_bits};
use register::Register;

/// The oldest architecture that [`print()`] serves: the first whose warps' threads make progress independently.
pub const OLDEST_SM: u32 = 70;
/// The first architecture with a minimum and a maximum in which NaN wins.
const NAN_MIN_MAX_SM: u32 = 80;
/// From this architecture on, a kernel first waits for the one before it in its stream, so it may be launched before that ends.
pub const EARLY_LAUNCH_SM: u32 = 90;
/// A module can declare no more local memory than this. A launch can add more, if its function has asked for it.
pub const MOST_STATIC_LOCAL_BYTES: usize = 48 << 10;
const WARP_SIZE: u32 = 32;
/// A work-group of this size has room for as many registers as a work-item can have.
const MOST_UNBOUNDED_GROUP: u32 = 256;

/// The name of a kernel's entry in its module. The prefix keeps it apart from PTX's own names.
pub fn entry_name(kernel: &Kernel) -> String {
    format!("frit_{}", kernel.name)
}

/// The bytes of each scalar in the entry's parameter. A load of one takes an issue slot, and neighbours share theirs.
pub fn scalar_places(kernel: &Kernel) -> Vec<Range<usize>> {
    let mut end = 8 * kernel.buffers().count();
    let place = |ty: &Type| {
        let size = if ty.bits() == 64 { 8 } else { 4 };
        end = end.next_multiple_of(size) + size;
        end - size..end
    };
    kernel.scalars.iter().map(place).collect()
}

/// The local memory that a launch must add: all that the kernel has if that is too much to declare, and otherwise none.
pub fn dynamic_local_bytes(kernel: &Kernel) -> usize {
    let bytes = kernel.memories.iter().map(memory::local_bytes).sum();
    if bytes > MOST_STATIC_LOCAL_BYTES { bytes } else { 0 }
}

/// A module with the kernel as its one entry, for the architecture `sm` (90 for compute capability 9.0).
pub fn print(kernel: &Verified, sm: u32) -> Result<String, Error> {
    if sm < OLDEST_SM {
        return Err(Error::Unsupported(format!("PTX needs sm_{OLDEST_SM} or later, not sm_{sm}")));
    }
    if kernel.sub_group_size != WARP_SIZE {
        return Err(Error::Unsupported(format!("a warp has {WARP_SIZE} work-items, not {}", kernel.sub_group_size)));
    }
    crate::refuse_calls(kernel)?;
    let mut printer = Printer {
        kernel,
        sm,
        text: String::new(),
        registers: kernel.types.len() as u32,
        labels: 0,
        open_loops: 0,
        may_stay_split: control::may_stay_split(kernel),
        bases: Vec::new(),
        definitions: Definitions::new(kernel),
        nan_bits_matter: nan_bits::observed(kernel),
        scalars: scalar_places(kernel),
        constants: Vec::new(),
    };
    printer.load_bases();
    if sm >= EARLY_LAUNCH_SM {
        emit!(printer, "griddepcontrol.wait");
    }
    printer.block(&kernel.body);
    Ok(printer.into_module())
}

/// Told a work-group's size, the driver's linker takes up to half as many registers again. They keep a loop's loads in
/// flight, but elsewhere only leave room for fewer work-items.
fn states_size(kernel: &Kernel) -> bool {
    let mut loads = |stmt: &Stmt| {
        let is_buffer = |access: &Access| matches!(kernel.memory(access.memory), Memory::Buffer { .. });
        !stmt.results().is_empty() && stmt.access().is_some_and(is_buffer)
    };
    kernel.group_size > MOST_UNBOUNDED_GROUP || control::has_in_loop(kernel, &mut loads)
}

struct Printer<'a> {
    kernel: &'a Kernel,
    sm: u32,
    text: String,
    /// The registers in use: one for each value, and then the temporaries.
    registers: u32,
    labels: u32,
    open_loops: u32,
    may_stay_split: bool,
    /// The address of each memory's element 0.
    bases: Vec<Register>,
    definitions: Definitions<'a>,
    nan_bits_matter: Vec<bool>,
    scalars: Vec<Range<usize>>,
    /// The `f64` constants that are loaded, by their bits.
    constants: Vec<u64>,
}

impl Printer<'_> {
    fn line(&mut self, line: fmt::Arguments<'_>) {
        writeln!(self.text, "{line}").expect("a string takes any text");
    }

    fn register(&self, value: Value) -> Register {
        Register { number: value.0, ty: self.kernel.type_of(value) }
    }

    fn temporary(&mut self, ty: Type) -> Register {
        self.registers += 1;
        Register { number: self.registers - 1, ty }
    }

    /// Puts the declarations, which are known only now, around the instructions.
    fn into_module(mut self) -> String {
        let instructions = std::mem::take(&mut self.text);
        // The oldest target that has all our instructions: every later GPU and driver accepts it.
        let (version, target) = match self.sm {
            EARLY_LAUNCH_SM.. => ("7.8", EARLY_LAUNCH_SM),
            NAN_MIN_MAX_SM.. => ("7.0", NAN_MIN_MAX_SM),
            _ => ("6.3", OLDEST_SM),
        };
        self.line(format_args!(".version {version}\n.target sm_{target}\n.address_size 64\n"));
        self.declare_memories();
        self.declare_constants();

        let parameter = match self.scalars.last().map_or(8 * self.kernel.buffers().count(), |place| place.end) {
            0 => String::new(),
            bytes => format!(".param .align 8 .b8 arguments[{bytes}]"),
        };
        let name = entry_name(self.kernel);
        let group_size = self.kernel.group_size;
        let registers = self.registers.max(1);
        let bound = match self.kernel.resident_groups {
            groups @ 2.. => format!(".reqntid {group_size}, 1, 1\n.minnctapersm {groups}\n"),
            _ if states_size(self.kernel) => format!(".reqntid {group_size}, 1, 1\n"),
            _ => String::new(),
        };
        self.line(format_args!(".visible .entry {name}({parameter})\n{bound}{{"));
        for ty in [Type::Bool, Type::U32, Type::U64] {
            emit!(self, ".reg .{} {}<{registers}>", register::untyped(ty), register::prefix(ty));
        }
        emit!(self, ".reg .b16 {}", register::HALF);
        self.line(format_args!("\n{instructions}\tret;\n}}"));
        self.text
    }
}
