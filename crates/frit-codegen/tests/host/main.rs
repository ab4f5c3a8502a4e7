//! Tests of the code generator for this machine's CPU, which run its code.

#![cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), unix))]

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86/mod.rs")]
mod native;

mod calls;
mod machine;
mod memory;
mod narrow;
mod primitives;
mod random;
mod registers;
