//! The state of lowering: the form in which each value is held, and the other forms derived from it.
//!
//! A derived form is made when it is first needed, before any loop that it doesn't depend on, and is shared until the
//! region in which it was made ends.

use std::cell::OnceCell;

use foldhash::HashMap;
use frit_ir::{Binary, Compare, Expr, Type, Value, Verified};

use super::integers::Affine;
use super::patterns::{self, Pattern};
use super::{BlockId, Function, Operand, Parts, Target, Test, Width, narrow};

/// How a value is held.
#[derive(Clone, Debug)]
pub(super) enum Form {
    /// An integer that scalars describe.
    Affine(Affine),
    /// A number in vectors. If it is uniform, they are all the same operand.
    Lanes(Parts),
    /// A `Bool` as a scalar with a bit for each lane: all or none of them if it is uniform.
    Bits {
        bits: Operand,
        /// Whether it is like the mask of a loop's tail, which nearly always has every lane set.
        mostly_full: bool,
    },
    /// A `Bool` as masks for lanes of this width.
    Masks(Width, Parts),
    /// A `Bool` that isn't computed until it is used, so that it holds no mask before then and can fuse with its use.
    Compare(Compare, Value, Value),
}

#[derive(Clone, Debug)]
pub(super) struct Held {
    pub ty: Type,
    pub form: Form,
    /// Whether all lanes, active or not, are equal.
    pub uniform: bool,
    /// The index of the scope that defines it.
    pub depth: usize,
}

/// Names something derived.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Lanes(Value),
    /// A uniform value in narrow lanes of a size.
    Narrow(Value, usize),
    Masks(Value, Width),
    Bits(Value),
    Copy(Operand),
    Extend(Type, Operand),
    Scalar(Binary, Type, Operand, Operand),
    Reversed(Operand),
}

/// A test with its operands.
#[derive(Clone, Copy)]
pub(super) struct Condition(pub Test, pub [Operand; 2]);

/// A region that is being lowered.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    /// The region's first block, which identifies it.
    pub first: BlockId,
    /// The latest block of the region itself, leaving aside those of the regions that are open in it.
    pub latest: BlockId,
    pub is_loop: bool,
    /// The `Bool` that tells which lanes are active, of which there is at least one; `None` if all are.
    pub active: Option<Value>,
}

pub(super) struct Lowering<'a, T> {
    pub kernel: &'a Verified,
    pub target: &'a mut T,
    /// The kernel's values, followed by those that lowering adds.
    values: Vec<Option<Held>>,
    /// How each of the kernel's values runs across the lanes.
    pub patterns: Vec<Pattern>,
    pub narrow_plan: Option<narrow::Plan<'a>>,
    /// The vectors of the kernel's values, in narrow lanes of each size.
    pub narrow_values: HashMap<(Value, usize), Parts>,
    /// Whether each of the kernel's values is used, once that is needed.
    pub used: OnceCell<Vec<bool>>,
    /// The open regions, outermost first.
    pub scopes: Vec<Scope>,
    /// What has been derived, with the first block of the scope that holds it.
    derived: HashMap<Key, (BlockId, Parts)>,
    /// The terms of each scalar that is a sum of 64-bit integers.
    pub sums: HashMap<Operand, [Operand; 2]>,
    /// The base of each memory's addresses.
    pub bases: Vec<Operand>,
    /// Where lanes are laid out for scalar code, once that is needed.
    pub staging: Option<u32>,
    pub group_id: Operand,
    /// The words of the argument block that come before the scalars.
    buffer_count: u32,
}

impl<'a, T: Target> Lowering<'a, T> {
    pub fn new(kernel: &'a Verified, target: &'a mut T) -> Self {
        let first = target.function().start_block(0, 0, false);
        let patterns = patterns::analyse(kernel);
        // Lowering adds about one value for each of the kernel's.
        let mut values = Vec::with_capacity(5 * kernel.types.len() / 2);
        values.resize_with(kernel.types.len(), || None);
        Self {
            kernel,
            narrow_plan: narrow::Plan::new(kernel, &patterns, target.vector_bytes()),
            narrow_values: HashMap::default(),
            target,
            values,
            patterns,
            used: OnceCell::new(),
            scopes: vec![Scope { first, latest: first, is_loop: false, active: None }],
            derived: HashMap::with_capacity_and_hasher(kernel.types.len(), Default::default()),
            sums: HashMap::default(),
            bases: Vec::new(),
            staging: None,
            buffer_count: kernel.buffers().count() as u32,
            group_id: Operand::Integer(0),
        }
    }

    pub fn function(&mut self) -> &mut Function<T::Native> {
        self.target.function()
    }

    pub fn lane_count(&self) -> usize {
        self.kernel.sub_group_size as usize
    }

    pub fn lanes_per_part(&self, width: Width) -> usize {
        self.target.vector_bytes() / width.bytes()
    }

    pub fn part_count(&self, width: Width) -> usize {
        self.lane_count() / self.lanes_per_part(width)
    }

    pub fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the function's own scope is always open")
    }

    pub fn is_lowered(&self, value: Value) -> bool {
        self.values[value.index()].is_some()
    }

    pub fn held(&self, value: Value) -> &Held {
        self.values[value.index()].as_ref().expect("a verified kernel defines values before it uses them")
    }

    pub fn all_uniform(&self, values: &[Value]) -> bool {
        values.iter().all(|&value| self.held(value).uniform)
    }

    /// Adds a value to the current scope.
    pub fn value(&mut self, ty: Type, uniform: bool, form: Form) -> Value {
        self.values.push(Some(Held { ty, form, uniform, depth: self.scopes.len() - 1 }));
        Value(self.values.len() as u32 - 1)
    }

    /// Defines a value of the kernel, in the current scope, as equal to another.
    pub fn bind(&mut self, value: Value, to: Value) {
        let held = self.held(to);
        // `clone` would take the parts one by one.
        let form =
            if let Form::Lanes(parts) = &held.form { Form::Lanes(Parts::from_slice(parts)) } else { held.form.clone() };
        self.values[value.index()] = Some(Held { form, depth: self.scopes.len() - 1, ..*held });
    }

    /// The depth of the deepest scope that defines one of these.
    pub fn depth_of(&mut self, operands: &[Operand]) -> usize {
        let function = self.function();
        let regs = operands.iter().filter_map(|operand| operand.reg());
        regs.map(|reg| function.blocks[function.definition(reg).block].depth).max().unwrap_or(0)
    }

    /// What `make` computes from things defined no deeper than `depth`. It must start no block.
    pub fn derive(&mut self, key: Key, depth: usize, make: impl FnOnce(&mut Self) -> Parts) -> Parts {
        if let Some((first, parts)) = self.derived.get(&key)
            && self.scopes.iter().any(|scope| scope.first == *first)
        {
            return parts.clone();
        }
        let invariant_loop = (depth + 1..self.scopes.len()).find(|&depth| self.scopes[depth].is_loop);
        let inner = self.scopes.split_off(invariant_loop.unwrap_or(self.scopes.len()));
        let Scope { first, latest, .. } = *self.scope();
        let current = std::mem::replace(&mut self.function().current, latest);
        let parts = make(self);
        self.derived.insert(key, (first, parts.clone()));
        self.function().current = current;
        self.scopes.extend(inner);
        parts
    }

    /// As [`derive`](Self::derive), for one scalar.
    pub fn derive_scalar(&mut self, key: Key, depth: usize, make: impl FnOnce(&mut Self) -> Operand) -> Operand {
        self.derive(key, depth, |this| Parts::from_elem(make(this), 1))[0]
    }

    /// Applies an operation to corresponding parts. Equal operands share a result, so a uniform value costs one
    /// instruction, and a butterfly of shuffles gets cheaper as it goes.
    pub fn map_parts<const N: usize>(
        &mut self,
        inputs: [&[Operand]; N],
        commutes: bool,
        mut apply: impl FnMut(&mut T, [Operand; N]) -> Operand,
    ) -> Parts {
        let operands = |part: usize| inputs.map(|input| input[part]);
        let mut results = Parts::new();
        for part in 0..inputs[0].len() {
            let own = operands(part);
            let same = |other: [Operand; N]| other == own || (commutes && other.iter().rev().eq(&own));
            let earlier = (0..part).find(|&earlier| same(operands(earlier)));
            results.push(earlier.map_or_else(|| apply(self.target, own), |earlier| results[earlier]));
        }
        results
    }

    /// Splits each part in two, by its low and its high half.
    pub fn widen_parts(
        &mut self,
        parts: &[Operand],
        uniform: bool,
        mut widen: impl FnMut(&mut T, Operand, bool) -> Operand,
    ) -> Parts {
        if uniform {
            return Parts::from_elem(widen(self.target, parts[0], false), 2 * parts.len());
        }
        (0..2 * parts.len()).map(|half| widen(self.target, parts[half / 2], half % 2 == 1)).collect()
    }

    /// Joins each pair of parts.
    pub fn narrow_parts(&mut self, parts: &[Operand], narrow: impl FnMut(&mut T, [Operand; 2]) -> Operand) -> Parts {
        let [low, high] = [0, 1].map(|half| parts.iter().copied().skip(half).step_by(2).collect::<Parts>());
        self.map_parts([&low, &high], false, narrow)
    }

    pub fn expr(&mut self, ty: Type, expr: Expr) -> Value {
        match expr {
            Expr::Const(bits) => self.constant(ty, bits),
            Expr::Scalar(index) => self.argument(ty, index),
            Expr::SubGroupId => self.constant(ty, 0),
            Expr::LocalId | Expr::LaneId => self.affine_value(ty, Affine { base: None, constant: 0, stride: 1 }),
            Expr::GroupId => self.affine_value(ty, Affine::uniform(self.group_id)),
            Expr::Unary(_, a) if ty == Type::Bool => self.not(a),
            Expr::Unary(op, a) => self.unary(op, a),
            Expr::Binary(op, a, b) if ty == Type::Bool => self.logic(op, a, b),
            Expr::Binary(op, a, b) => self.binary(op, a, b),
            Expr::Compare(op, a, b) => self.compare(op, a, b),
            Expr::MulAdd(a, b, c) => self.mul_add([a, b, c]),
            Expr::Select(condition, then, otherwise) => self.select(condition, then, otherwise),
            Expr::Convert(a) => self.convert(ty, a),
            Expr::Bitcast(a) => self.bitcast(ty, a),
            Expr::FromHalf(a) => self.map_lanes(ty, [a], false, |target, [a]| target.widen_halves(a)),
            Expr::ToHalf(a) => self.map_lanes(ty, [a], false, |target, [a]| target.round_to_halves(a)),
            Expr::Load(access) => self.load(access, 0),
            Expr::ShuffleXor(a, lanes) => self.shuffle_xor(a, lanes as usize),
            Expr::BroadcastFirst(a) => self.broadcast_first(a),
            Expr::Approximate(op, a) => self.approximate(op, a),
            Expr::Shuffle(a, lane) => self.shuffle(a, lane),
            Expr::Ballot(a) => self.ballot(a),
            Expr::AssumeUniform(a) => self.assume_uniform(a),
        }
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let width = Width::of(ty);
        match ty {
            Type::Bool => {
                let bits = if bits == 0 { Operand::Integer(0) } else { self.function().all_lanes() };
                self.uniform_bool(bits)
            }
            Type::F32 | Type::F64 => self.splat_value(ty, Operand::splat(width, bits)),
            _ => self.affine_value(ty, Affine::uniform(Operand::Integer(bits as i64))),
        }
    }

    fn argument(&mut self, ty: Type, index: u32) -> Value {
        let word = self.buffer_count + index;
        match ty {
            Type::Bool => {
                let integer = self.argument(Type::U32, index);
                self.is_nonzero(integer)
            }
            Type::F32 | Type::F64 => self.splat_value(ty, Operand::SplatArgument(word, Width::of(ty))),
            _ => self.affine_value(ty, Affine::uniform(Operand::Argument(word))),
        }
    }
}
