//! The part of host code generation that holds for any SIMD instruction set: work-items become lanes.
//!
//! [`prepare`] makes each work-group a single sub-group, which loops where there were several.
//!
//! [`lower`] turns a kernel into a [`Function`] over virtual registers, asking a [`Target`] for the vector
//! instructions. Uniform integers stay in general registers, consecutive indices become vector accesses, and
//! divergence becomes masks. [`allocate`] then assigns registers, and [`lay_out`] has an [`Encoder`] write the blocks.

mod allocation;
mod atomics;
mod booleans;
mod composed;
mod control;
mod destroyed;
mod fields;
mod function;
mod integers;
mod lane_loop;
mod layout;
mod lowering;
mod memory;
mod narrow;
mod numbers;
mod op;
mod patterns;
mod pool;
mod preparation;
mod roots;
mod segments;
mod short_strides;
mod sub_group_loops;
mod target;
mod windows;

pub(crate) use allocation::{RegisterFile, allocate};
pub(crate) use composed::{high_word, multiply_high_64, rounds_like_f32};
pub(crate) use control::lower;
pub(crate) use destroyed::choose_destroyed;
pub(crate) use function::{BlockId, Class, Function, Inst, Operand, Parts, Reg, Role, Scratch, Slot, Slots, Width};
pub(crate) use layout::{Encoder, Label, lay_out};
pub(crate) use narrow::NarrowLanes;
pub(crate) use op::{Element, Op, Test};
pub(crate) use pool::Pool;
pub(crate) use preparation::{check_lanes, prepare};
pub(crate) use target::{Byte, Scattered, Target};
