//! Internal to frit: from kernel IR to x86-64 machine code and PTX.

pub mod ptx;
