//! Virtual registers, and PTX's names for types. A register holds bits: it is the instruction that has a type.

use std::fmt;

use frit_ir::Type;

/// The one register of 16 bits, through which an `f16` is converted.
pub(super) const HALF: &str = "%h";

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Register {
    pub number: u32,
    pub ty: Type,
}

/// The registers of a run, in braces if there are several.
pub(super) struct Vector<'a>(pub &'a [Register]);

pub(super) fn prefix(ty: Type) -> &'static str {
    match ty.bits() {
        1 => "%p",
        32 => "%r",
        _ => "%rd",
    }
}

/// The type of instructions that only look at bits.
pub(super) fn untyped(ty: Type) -> &'static str {
    match ty.bits() {
        1 => "pred",
        32 => "b32",
        _ => "b64",
    }
}

/// The type of instructions that compute.
pub(super) fn typed(ty: Type) -> &'static str {
    match ty {
        Type::Bool => "pred",
        Type::I32 => "s32",
        Type::I64 => "s64",
        Type::U32 => "u32",
        Type::U64 => "u64",
        Type::F32 => "f32",
        Type::F64 => "f64",
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", prefix(self.ty), self.number)
    }
}

impl fmt::Display for Vector<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [single] => single.fmt(f),
            run => write!(f, "{{{}}}", run.iter().map(Register::to_string).collect::<Vec<_>>().join(", ")),
        }
    }
}
