//! Seeded random kernels with their inputs, for comparing a back end with the interpreter.
//!
//! A case is valid and free of races, and neither an unspecified result nor the bits of a NaN made by arithmetic
//! reach its buffers. So every correct back end leaves exactly the same bits there.

mod arithmetic;
mod atomics;
mod case;
mod control;
mod elements;
mod flaws;
mod indices;
mod memory;
mod pool;
mod rewrite;
mod shrink;

pub use case::Case;
pub use elements::{awkward_elements, element};
use fastrand::Rng;
pub use rewrite::{Patch, rewrite};

use crate::{Builder, DType, MemoryId, Type, Uniformity, Value, Verified};

const TYPES: [Type; 7] = [Type::Bool, Type::I32, Type::I64, Type::U32, Type::U64, Type::F32, Type::F64];
/// How many statements are drawn for a kernel. Small kernels make a failure easy to read, and large ones spill.
const SIZES: [u32; 6] = [2, 5, 10, 20, 40, 80];

/// The case for a seed. The sizes must be ones that the verifier accepts.
pub fn case(seed: u64, group_size: u32, sub_group_size: u32) -> Case {
    let b = Builder::new(&format!("random_{seed}"), group_size, sub_group_size);
    let mut rng = Rng::with_seed(seed);
    let mut generator = Generator {
        b: &b,
        group_size,
        sub_group_size,
        groups: rng.u32(1..=3),
        palette: (0..rng.u32(1..=8)).map(|_| choose(&mut rng, &TYPES)).collect(),
        budget: choose(&mut rng, &SIZES),
        rng,
        scalars: Vec::new(),
        buffers: Vec::new(),
        local_bytes: 0,
        scope: Scope { pool: 0, cells: 0, counters: 0, control: Uniformity::Launch, depth: 0, in_loop: false },
        pool: Vec::new(),
        cells: Vec::new(),
        counters: Vec::new(),
    };
    while generator.budget > 0 {
        generator.statement();
    }
    generator.store_unused();
    let Generator { groups, scalars, buffers, .. } = generator;
    let kernel = Verified::new(b.finish()).expect("a random kernel is valid");
    Case { kernel, groups, scalars, buffers: buffers.into_iter().map(|buffer| buffer.elements).collect() }
}

fn choose<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    // `usize` would draw differently on 32-bit targets.
    options[rng.u32(..options.len() as u32) as usize]
}

struct Buffer {
    memory: MemoryId,
    dtype: DType,
    writable: bool,
    elements: Vec<u64>,
}

/// The innermost open block.
#[derive(Clone, Copy)]
struct Scope {
    /// The lengths of the generator's lists when the block was opened.
    pool: usize,
    cells: usize,
    counters: usize,
    /// The least uniform of the conditions around the block.
    control: Uniformity,
    depth: u32,
    in_loop: bool,
}

/// Writes a kernel. Wherever a method takes a `level`, what it makes is at least that uniform.
struct Generator<'a> {
    b: &'a Builder,
    rng: Rng,
    group_size: u32,
    sub_group_size: u32,
    groups: u32,
    /// The types that this kernel favours, so that its statements build on each other.
    palette: Vec<Type>,
    /// The statements that are left to draw.
    budget: u32,
    scalars: Vec<u64>,
    buffers: Vec<Buffer>,
    local_bytes: usize,
    scope: Scope,
    /// The visible values that later statements may use.
    pool: Vec<pool::Entry>,
    /// The visible places that belong to one work-item each.
    cells: Vec<memory::Cell>,
    /// The counters of the open loops.
    counters: Vec<(Value, Uniformity)>,
}

impl Generator<'_> {
    fn choose<T: Copy>(&mut self, options: &[T]) -> T {
        choose(&mut self.rng, options)
    }

    fn choose_where<T: Copy>(&mut self, options: &[T], allowed: impl Fn(T) -> bool) -> T {
        let options: Vec<T> = options.iter().copied().filter(|&option| allowed(option)).collect();
        self.choose(&options)
    }

    fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(..n) == 0
    }

    fn any_type(&mut self) -> Type {
        let types = if self.one_in(6) { &TYPES[..] } else { &self.palette };
        choose(&mut self.rng, types)
    }

    /// An element type that is computed in `ty`.
    fn dtype_of(&mut self, ty: Type) -> DType {
        self.choose_where(DType::NATIVE, |dtype| Type::of(dtype) == ty)
    }

    fn any_dtype(&mut self) -> DType {
        let ty = self.any_type();
        self.dtype_of(ty)
    }

    fn any_level(&mut self) -> Uniformity {
        use Uniformity::*;
        self.choose(&[Launch, Launch, Group, Group, SubGroup, Varying, Varying, Varying, Varying, Varying])
    }

    /// The work-items in the launch.
    fn items(&self) -> u32 {
        self.groups * self.group_size
    }

    fn statement(&mut self) {
        self.budget = self.budget.saturating_sub(1);
        let ty = self.any_type();
        let level = self.any_level();
        match self.rng.u32(..46) {
            0..=2 => self.branch(level),
            3..=5 => self.repeat(level),
            6..=7 => self.load_run(level),
            8..=10 => self.store_own(),
            11 => self.store_shared(),
            12..=13 => self.revisit_cell(),
            14 => self.exchange(),
            15..=16 => self.collective(ty, level),
            17 => self.store_unused(),
            18 if self.one_in(3) => self.crowd_registers(level),
            19..=20 => self.atomic(),
            21 => self.exchange(),
            22 => self.checked_load(ty),
            23 => self.strided_loop(),
            24 if self.one_in(3) => self.approximation(level),
            _ => self.operation(ty, level),
        }
    }
}
