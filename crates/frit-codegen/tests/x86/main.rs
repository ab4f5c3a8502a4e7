//! Tests of the x86 code generator, which run its code.

#![cfg(all(target_arch = "x86_64", unix))]

mod calls;
mod machine;
mod memory;
mod narrow;
mod primitives;
mod quality;
mod random;
mod registers;
mod roots;
