//! A value that a kernel has printed, which formats as its own type does.

use std::fmt::{self, Formatter};

use frit_lang::syntax::Constant;

use crate::DType;

/// rustc has checked that the type has the format which is asked for.
pub struct Shown<'a>(pub &'a Constant);

/// Formats an integer in its own width.
macro_rules! as_integer {
    ($format:ident, $dtype:expr, $bits:expr, $f:expr) => {
        match $dtype {
            DType::I8 => fmt::$format::fmt(&($bits as i8), $f),
            DType::I16 => fmt::$format::fmt(&($bits as i16), $f),
            DType::I32 => fmt::$format::fmt(&($bits as i32), $f),
            DType::I64 => fmt::$format::fmt(&($bits as i64), $f),
            _ => fmt::$format::fmt(&$bits, $f),
        }
    };
}

/// Implements formats. One with a second is for floats and `bool` too, and takes that for `bool`.
macro_rules! formats {
    ($($format:ident $($of_bool:ident)?;)*) => {$(
        impl fmt::$format for Shown<'_> {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $(
                        &Constant::Scalar(DType::Bool, bits) => fmt::$of_bool::fmt(&(bits != 0), f),
                        &Constant::Scalar(DType::F64, bits) => fmt::$format::fmt(&f64::from_bits(bits), f),
                        &Constant::Scalar(dtype, bits) if dtype.is_float() => fmt::$format::fmt(&f32::from_bits(bits as u32), f),
                    )?
                    &Constant::Scalar(dtype, bits) => as_integer!($format, dtype, bits, f),
                    Constant::List(items) => f.debug_list().entries(items.iter().map(Shown)).finish(),
                    Constant::Struct(names, items) => {
                        f.debug_map().entries(names.iter().zip(items).map(|(name, item)| (fmt::from_fn(|f| f.write_str(name)), Shown(item)))).finish()
                    }
                }
            }
        }
    )*};
}

formats! {
    Display Display;
    Debug Debug;
    LowerExp Display;
    UpperExp Display;
    LowerHex;
    UpperHex;
    Binary;
    Octal;
}
