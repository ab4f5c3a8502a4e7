//! Prints a kernel as OpenCL C 1.2, for a driver to compile.
//!
//! Each value is a variable of its own, and no expression is undefined in C where the IR defines it or only leaves it
//! unspecified. The entry takes a pointer and a `long` offset in bytes for each buffer, and then a `ulong` for each
//! scalar.

/// Appends one line. The arguments don't borrow the printer.
macro_rules! emit {
    ($printer:expr, $($format:tt)*) => {
        $printer.line(format_args!($($format)*))
    };
}

mod arithmetic;
mod atomic;
mod collective;
mod control;
mod intel_cpu;
mod memory;
mod spelling;

use std::fmt::{self, Write};

use frit_ir::{DType, Kernel, Stmt, Type, Value, Verified};

use crate::definitions::Definitions;
use crate::{Error, nan_bits};

/// The local memory that each work-item takes where sub-groups are [emulated](SubGroups::Emulated).
pub const EXCHANGE_BYTES: usize = 8;

/// What a device's compiler offers beyond the core of OpenCL C 1.2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// How the work-items of a sub-group exchange values.
    pub sub_groups: SubGroups,
    /// Whether it has `double`.
    pub has_f64: bool,
    /// Whether it has both extensions for atomics of 64 bits.
    pub atomics_64: bool,
    /// Whether it can be asked for correctly rounded quotients and roots of `float`.
    pub rounds_division: bool,
    /// Whether to steer around the faults of Intel's compiler for CPUs. Sub-groups must then be emulated.
    pub is_intel_cpu: bool,
}

/// How the work-items of a sub-group exchange values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubGroups {
    /// Through local memory and barriers, at any size.
    Emulated,
    /// With `cl_intel_subgroups` and `cl_intel_required_subgroup_size`.
    Intel,
    /// With inline PTX, in NVIDIA's warps of 32.
    Warps,
}

impl Target {
    /// Whether the compiler is NVIDIA's, which takes inline PTX and whose pointers are plain addresses.
    pub fn is_ptx(&self) -> bool {
        self.sub_groups == SubGroups::Warps
    }

    /// The options with which the source must be built.
    pub fn options(&self) -> String {
        let division = if self.rounds_division { " -cl-fp32-correctly-rounded-divide-sqrt" } else { "" };
        // Some drivers write warnings to the process's stderr.
        format!("-cl-std=CL1.2 -w{division}")
    }
}

/// The name of a kernel's entry in its program. The prefix keeps it apart from the language's own names.
pub fn entry_name(kernel: &Kernel) -> String {
    format!("frit_{}", kernel.name)
}

/// A program with the kernel as its one entry.
pub fn print(kernel: &Verified, target: Target) -> Result<String, Error> {
    crate::refuse_calls(kernel)?;
    let has_atomic = |stmt: &Stmt| stmt.contains(&mut |stmt| matches!(stmt, Stmt::Atomic { .. }));
    let mut printer = Printer {
        kernel,
        target,
        text: String::new(),
        depth: 1,
        flag: None,
        definitions: Definitions::new(kernel),
        nan_bits_matter: nan_bits::observed(kernel),
        hides_barriers: target.is_ptx() && kernel.body.iter().any(has_atomic),
        uses_sub_groups: false,
        uses_atomics_64: false,
        uses_f64: kernel.memories.iter().any(|memory| memory.dtype() == DType::F64),
    };
    printer.declare_memories();
    printer.block(&kernel.body);

    let refusal = if printer.uses_f64 && !target.has_f64 {
        "it uses f64, which the device lacks; cast to f32 beforehand, or choose another device"
    } else if printer.uses_atomics_64 && !target.atomics_64 {
        "it uses atomics of 64 bits, which the device lacks; use 32 bits, or choose another device"
    } else {
        return Ok(printer.into_program());
    };
    Err(Error::Unsupported(refusal.into()))
}

struct Printer<'a> {
    kernel: &'a Verified,
    target: Target,
    text: String,
    /// The open braces.
    depth: usize,
    /// The variable without which the statement in hand must have no effect: see [`control`].
    flag: Option<String>,
    definitions: Definitions<'a>,
    nan_bits_matter: Vec<bool>,
    hides_barriers: bool,
    uses_sub_groups: bool,
    uses_atomics_64: bool,
    uses_f64: bool,
}

impl Printer<'_> {
    fn line(&mut self, line: fmt::Arguments<'_>) {
        writeln!(self.text, "{:1$}{line}", "", 2 * self.depth).expect("a string takes any text");
    }

    /// Declares a value's variable.
    fn declare(&mut self, value: Value, initial: impl fmt::Display) {
        let ty = self.kernel.type_of(value);
        self.uses_f64 |= ty == Type::F64;
        emit!(self, "{} {value} = {initial};", spelling::of(ty));
    }

    /// Puts the declarations, which are known only now, around the statements.
    fn into_program(mut self) -> String {
        let statements = std::mem::take(&mut self.text);
        let kernel = self.kernel;
        self.depth = 0;
        emit!(self, "#pragma OPENCL FP_CONTRACT OFF");
        if self.target.has_f64 {
            emit!(self, "#pragma OPENCL EXTENSION cl_khr_fp64 : enable");
        }
        if self.uses_atomics_64 {
            emit!(self, "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable");
            emit!(self, "#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable");
        }
        self.declare_element_types_and_tables();

        let sub_groups = self.uses_sub_groups.then_some(self.target.sub_groups);
        if sub_groups == Some(SubGroups::Intel) {
            emit!(self, "__attribute__((intel_reqd_sub_group_size({})))", kernel.sub_group_size);
        }
        if self.target.is_intel_cpu {
            emit!(self, "{}", intel_cpu::NO_VECTORISER);
        }
        emit!(self, "__attribute__((reqd_work_group_size({}, 1, 1)))", kernel.group_size);
        let buffers = kernel.buffers().map(|id| memory::parameters(kernel, id));
        let parameters: Vec<_> = buffers.chain((0..kernel.scalars.len()).map(|n| format!("ulong s{n}"))).collect();
        emit!(self, "__kernel void {}({}) {{", entry_name(kernel), parameters.join(", "));
        if sub_groups == Some(SubGroups::Emulated) {
            emit!(self, "  __local ulong exchange[{}];", kernel.group_size);
        }
        emit!(self, "{statements}}}");
        self.text
    }
}
