//! The text form of a kernel, which `Display` writes and `FromStr` reads. Each line holds one thing, and `//` starts a
//! comment. The types of values that are never defined are all that a round trip loses.
//!
//! ```text
//! kernel example group 64 sub_group 32      // then perhaps `in_order`, and `resident 2`
//! scalars i32, f32
//! m0 = buffer f32
//! m1 = buffer mut f32
//! m2 = local u8 256
//! m3 = table f32 1.5, -inf, 0x7fc00000     // any constant can be given by its bits
//! v0: i32 = local_id
//! v1: i32 = scalar 0
//! v2: bool = lt v0, v1
//! v3: f32, v4: f32 = load m0[v0] if v2     // a run, under a mask
//! v5: f32 = if v2 {
//!     yield v3
//! } else {
//!     yield v4
//! }
//! v9: f32 = loop v6: f32 = v5 {
//!     v7: bool = lt v6, v4
//! } while v7 {
//!     v8: f32 = add v6, v3
//!     yield v8
//! }
//! barrier
//! v10: f32 = atomic add m1[v1] = v9        // or `load`, `store`, `compare_exchange` and so on
//! store m1[v0] if v2 = v9                  // or `stream`
//! ```

mod parse;
mod print;

pub use parse::ParseError;

use crate::{Approximate, Atomic, Binary, Compare, Unary};

macro_rules! names {
    ($($kind:ident: $($op:ident $name:literal),*;)*) => {$(
        impl $kind {
            pub(crate) const ALL: &[Self] = &[$(Self::$op),*];

            fn name(self) -> &'static str {
                match self {
                    $(Self::$op => $name),*
                }
            }
        }
    )*};
}

names! {
    Unary: Neg "neg", Abs "abs", Not "not", CountOnes "count_ones", Sqrt "sqrt",
        Floor "floor", Ceil "ceil", Trunc "trunc", Round "round";
    Binary: Add "add", Sub "sub", Mul "mul", MulHigh "mul_high", Div "div", Min "min", Max "max",
        And "and", Or "or", Xor "xor", Shl "shl", Shr "shr";
    Approximate: Rsqrt "rsqrt", Recip "recip", Sqrt "sqrt", Exp2 "exp2", Log2 "log2", Sin "sin", Cos "cos";
    Atomic: Add "add", Min "min", Max "max", And "and", Or "or", Xor "xor", Exchange "exchange";
    Compare: Eq "eq", Ne "ne", Lt "lt", Le "le";
}
