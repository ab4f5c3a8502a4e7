//! A function's parameters as the user declares them and as the compiler found them, and whether the two agree.

use std::fmt;

use frit_ir::DType;

/// A parameter, as it is declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// A number.
    Scalar(DType),
    /// A pointer to a buffer's first element.
    Buffer(DType),
    /// Local memory whose size the launch gives: a `__local` pointer, or CUDA's `extern __shared__`.
    Local(DType),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passing {
    Value,
    Pointer,
    Local,
    /// Machine code doesn't tell the first two apart.
    ValueOrPointer,
    /// An image, a sampler or the like.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Unknown,
    /// Signed or not: the bits are the same, and kernels commonly take a length as an `int`.
    Integer,
    Float,
}

/// What is known of a compiled function's parameter. For a pointer, the class and the size are its element's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub passing: Passing,
    pub class: Class,
    /// 0 if it isn't known.
    pub bytes: usize,
}

impl Slot {
    /// One number, as `cuda/probe.cuh` makes it too.
    pub(crate) fn code(self) -> usize {
        self.passing as usize + 8 * self.class as usize + 32 * self.bytes
    }

    pub(crate) fn from_code(code: usize) -> Option<Self> {
        let passings = [Passing::Value, Passing::Pointer, Passing::Local, Passing::ValueOrPointer, Passing::Other];
        let classes = [Class::Unknown, Class::Integer, Class::Float];
        Some(Self { passing: *passings.get(code % 8)?, class: *classes.get(code / 8 % 4)?, bytes: code / 32 })
    }

    fn holds(self, dtype: DType) -> bool {
        let class = if dtype.is_float() { Class::Float } else { Class::Integer };
        [Class::Unknown, class].contains(&self.class) && [0, dtype.size()].contains(&self.bytes)
    }

    fn accepts(self, parameter: Parameter) -> bool {
        match (parameter, self.passing) {
            (Parameter::Scalar(dtype), Passing::Value | Passing::ValueOrPointer)
            | (Parameter::Buffer(dtype), Passing::Pointer)
            | (Parameter::Local(dtype), Passing::Local) => self.holds(dtype),
            (Parameter::Buffer(_), Passing::ValueOrPointer) => self.holds(DType::U64),
            _ => false,
        }
    }
}

/// Compares a declaration with the `found` parameters, where those are known. Unless the back end `passes_local`
/// memory as a parameter, it may be declared once, anywhere.
pub(crate) fn check_signature(
    declared: &[Parameter],
    found: Option<&[Slot]>,
    passes_local: bool,
) -> Result<(), String> {
    let is_passed = |parameter: &Parameter| passes_local || !matches!(parameter, Parameter::Local(_));
    let passed: Vec<_> = declared.iter().enumerate().filter(|(_, parameter)| is_passed(parameter)).collect();
    if declared.len() > passed.len() + 1 {
        return Err("it is declared with local memory more than once, and CUDA has one `extern __shared__`".into());
    }
    let Some(found) = found else { return Ok(()) };
    if passed.len() != found.len() {
        return Err(format!(
            "it is declared with {} parameters, and the compiled one has {}",
            passed.len(),
            found.len()
        ));
    }
    match passed.into_iter().zip(found).find(|((_, parameter), slot)| !slot.accepts(**parameter)) {
        None => Ok(()),
        Some(((place, parameter), slot)) => {
            Err(format!("parameter {} is declared as {parameter}, and the compiled one is {slot}", place + 1))
        }
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(dtype) => write!(f, "{dtype}"),
            Self::Buffer(dtype) => write!(f, "an array of {dtype}"),
            Self::Local(dtype) => write!(f, "local memory of {dtype}"),
        }
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = match self.class {
            Class::Unknown => "value",
            Class::Integer => "integer",
            Class::Float => "float",
        };
        let what = if self.bytes == 0 { noun.into() } else { format!("{noun} of {} bits", 8 * self.bytes) };
        let article = if self.class == Class::Integer { "an" } else { "a" };
        match self.passing {
            Passing::Value | Passing::ValueOrPointer => write!(f, "{article} {what}"),
            Passing::Pointer => write!(f, "a pointer to {article} {what}"),
            Passing::Local => write!(f, "a pointer to {article} {what} in local memory"),
            Passing::Other => f.write_str("of a kind that frit can't pass"),
        }
    }
}
