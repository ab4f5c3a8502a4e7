//! Expressions on elements of 8 and 16 bits take narrow lanes, and give the interpreter's results.

use fastrand::Rng;
use frit_ir::random::{Case, element};
use frit_ir::{Binary, Builder, Compare, DType, Type, Value, Verified, number};

use crate::machine::{Edge, check_code};
use crate::native::{compile, targets};

const INPUTS: [DType; 5] = [DType::U8, DType::I8, DType::U16, DType::I16, DType::Bool];
pub const KERNELS: u64 = 400;

struct Expression<'a> {
    b: &'a Builder,
    rng: Rng,
    /// The types that it may use.
    dtypes: Vec<DType>,
    loads: Vec<(DType, Value)>,
    /// Any bits, and a count below 32.
    scalars: [Value; 2],
}

impl Expression<'_> {
    fn dtype(&mut self) -> DType {
        self.dtypes[self.rng.usize(..self.dtypes.len())]
    }

    fn condition(&mut self, depth: u32) -> Value {
        let b = self.b;
        match self.rng.u32(..5) {
            0 if depth > 0 => b.not(self.condition(depth - 1)),
            1 if depth > 0 => {
                let op = [Binary::And, Binary::Or, Binary::Xor][self.rng.usize(..3)];
                b.binary(op, self.condition(depth - 1), self.condition(depth - 1))
            }
            2 => self.loads[INPUTS.len() - 1].1,
            _ => {
                let op = [Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le][self.rng.usize(..4)];
                let dtype = self.dtype();
                b.compare(op, self.number(dtype, depth.saturating_sub(1)), self.number(dtype, depth.saturating_sub(1)))
            }
        }
    }

    fn leaf(&mut self, dtype: DType) -> Value {
        let b = self.b;
        match self.rng.u32(..6) {
            0 => number::wrap(b, dtype, b.int(Type::of(dtype), self.rng.i64(-300..300))),
            1 => number::cast(b, DType::U32, dtype, self.scalars[0]),
            _ => {
                let own = self.dtype();
                let &(_, value) = self.loads.iter().find(|(dtype, _)| *dtype == own).expect("each type is loaded");
                number::cast(b, own, dtype, value)
            }
        }
    }

    fn number(&mut self, dtype: DType, depth: u32) -> Value {
        use Binary::{Add, And, Max, Min, Mul, Or, Shl, Shr, Sub, Xor};
        let b = self.b;
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(dtype) };
        let unwrapped = match self.rng.u32(..10) {
            0 => b.select(self.condition(depth), self.number(dtype, depth), self.number(dtype, depth)),
            1 if self.rng.bool() => b.neg(self.number(dtype, depth)),
            1 => b.not(self.number(dtype, depth)),
            2 => {
                let other = self.dtype();
                number::cast(b, other, dtype, self.number(other, depth))
            }
            3 | 4 => {
                let count = if self.rng.bool() { self.scalars[1] } else { b.int(Type::U32, self.rng.i64(0..20)) };
                let op = if self.rng.bool() { Shl } else { Shr };
                b.binary(op, self.number(dtype, depth), b.convert(Type::of(dtype), count))
            }
            _ => {
                let op = [Add, Sub, Mul, Min, Max, And, Or, Xor][self.rng.usize(..8)];
                b.binary(op, self.number(dtype, depth), self.number(dtype, depth))
            }
        };
        if self.rng.u32(..8) == 0 { unwrapped } else { number::wrap(b, dtype, unwrapped) }
    }
}

/// The scalars are those of an [`Expression`], and the number of active lanes.
pub fn random_kernel(seed: u64, lanes: u32) -> Verified {
    let b = Builder::new(&format!("narrow_{seed}"), lanes, lanes);
    let mut rng = Rng::with_seed(seed);
    let scalars = [(); 2].map(|()| b.scalar(Type::U32));
    let mask = Some(b.lt(b.local_id(), b.scalar(Type::I32)));
    let loads = INPUTS.map(|dtype| (dtype, b.load(b.buffer(dtype, false), b.local_id(), mask))).into();
    let dtypes = (0..rng.usize(1..3)).map(|_| INPUTS[rng.usize(..4)]).collect();
    let mut expression = Expression { b: &b, rng: rng.fork(), dtypes, loads, scalars };
    for _ in 0..2 {
        let dtype = expression.dtype();
        let stored = [dtype, dtype, DType::U8, DType::I32, DType::Bool][rng.usize(..5)];
        let value = match stored {
            DType::Bool => expression.condition(3),
            _ => b.convert(Type::of(stored), expression.number(dtype, 3)),
        };
        b.store_run(b.buffer(stored, true), b.local_id(), mask, &[value], rng.bool());
    }
    Verified::new(b.finish()).expect("the kernel is valid")
}

#[test]
fn random_expressions_give_the_interpreters_results() {
    let mut rng = Rng::with_seed(1);
    for ((isa, lanes), seed) in targets().into_iter().flat_map(|target| (0..KERNELS).map(move |seed| (target, seed))) {
        let kernel = random_kernel(seed, lanes);
        let code = compile(&kernel, isa).expect("the kernel is supported");
        let dtypes: Vec<DType> = kernel.buffers().map(|id| kernel.memory(id).dtype()).collect();
        let mut case = Case { kernel, groups: 1, scalars: Vec::new(), buffers: Vec::new() };
        for active in [lanes, lanes, rng.u32(1..lanes)] {
            case.scalars = vec![rng.u32(..).into(), rng.u64(..32) >> rng.u32(..3), active.into()];
            case.buffers =
                dtypes.iter().map(|&dtype| (0..active).map(|_| element(&mut rng, dtype)).collect()).collect();
            check_code(&case, &code, Edge::End);
        }
    }
}
