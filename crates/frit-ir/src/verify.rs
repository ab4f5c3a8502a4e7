//! Checks that a kernel keeps the rules of [`kernel`](crate::kernel), so that back ends may rely on them:
//!
//! - The name is an identifier. The sub-group size is a power of two up to 64, and the group size a multiple of it
//!   up to 1024.
//! - Memories hold no 16-bit floats or complex numbers, which the builder and the planner take apart.
//! - Local memories and tables aren't empty. Tables aren't of `Bool`. Constants have no bits beyond their type.
//! - Every value, scalar and memory that is named exists. A value is defined once, and used only where it is visible.
//! - Operands, results, indices, masks, conditions and yields have the right types and are the right number.
//! - Stores go to writable memory. A run has 2 or 4 elements, at most 16 bytes, and isn't in a table.
//! - Atomics go to writable memory with elements of 32 or 64 bits, and exist on that type.
//! - Barriers and `AssumeUniform` are under control that is uniform across the work-group, and the other collectives
//!   across the sub-group.
//! - A kernel with a call has a `U64` as its first scalar, and one with any escape has no barrier.
//! - Blocks nest at most 128 deep.
//!
//! Bounds and alignment depend on values, so they are left to the kernel's author and to the interpreter.

use std::ops::Deref;

use crate::{
    Access, Atomic, Binary, Effect, Expr, Kernel, Memory, Region, Stmt, Type, Unary, Uniformity, Value, uniformity,
};

const MAX_SUB_GROUP_SIZE: u32 = 64;
/// The most work-items in a work-group: the limit of every current GPU.
pub const MAX_GROUP_SIZE: u32 = 1024;
const MAX_RUN_BYTES: usize = 16;
/// Passes recurse over blocks. This keeps them well within a thread's stack.
pub(crate) const MAX_NESTING: usize = 128;

/// A kernel that keeps the IR's rules, with the uniformity of its values.
#[derive(Clone, Debug, PartialEq)]
pub struct Verified {
    kernel: Kernel,
    uniformity: Vec<Uniformity>,
}

/// The first rule that a kernel breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("kernel {kernel} is invalid: {problem}")]
pub struct VerifyError {
    kernel: String,
    problem: String,
    divergent_condition: Option<Value>,
}

impl VerifyError {
    /// If a barrier or a collective is under control that isn't uniform enough, the outermost condition at fault.
    pub fn divergent_condition(&self) -> Option<Value> {
        self.divergent_condition
    }
}

impl Verified {
    /// Verifies a kernel.
    pub fn new(kernel: Kernel) -> Result<Self, VerifyError> {
        match verify(&kernel) {
            Ok(uniformity) => Ok(Self { kernel, uniformity }),
            Err((problem, divergent_condition)) => {
                Err(VerifyError { kernel: kernel.name, problem, divergent_condition })
            }
        }
    }

    /// The work-items over which a value is provably equal.
    pub fn uniformity(&self, value: Value) -> Uniformity {
        self.uniformity[value.index()]
    }
}

impl Deref for Verified {
    type Target = Kernel;

    fn deref(&self) -> &Kernel {
        &self.kernel
    }
}

type Checked<T = ()> = Result<T, String>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

fn verify(kernel: &Kernel) -> Result<Vec<Uniformity>, (String, Option<Value>)> {
    let states = vec![State::Undefined; kernel.types.len()];
    let visible = Vec::with_capacity(kernel.types.len());
    let mut checker = Checker { kernel, states, visible, depth: 0, has_escape: false };
    check_header(kernel).and_then(|()| checker.block(&kernel.body)).map_err(|problem| (problem, None))?;
    if checker.has_escape && kernel.body.iter().any(|stmt| stmt.contains(&mut |stmt| *stmt == Stmt::Barrier)) {
        return Err(("a kernel that escapes can't have a barrier".into(), None));
    }
    let uniformity = uniformity::analyse(kernel);
    check_control(&kernel.body, &uniformity, Divergence::default())
        .map_err(|(problem, condition)| (problem, Some(condition)))?;
    Ok(uniformity)
}

fn check_header(kernel: &Kernel) -> Checked {
    let Kernel { name, group_size, sub_group_size, .. } = kernel;
    ensure!(
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
        "the name must be ASCII letters, digits and `_`, starting with a letter"
    );
    ensure!(
        sub_group_size.is_power_of_two() && *sub_group_size <= MAX_SUB_GROUP_SIZE,
        "the sub-group size {sub_group_size} must be a power of two up to {MAX_SUB_GROUP_SIZE}"
    );
    ensure!(
        (1..=MAX_GROUP_SIZE).contains(group_size) && group_size.is_multiple_of(*sub_group_size),
        "the group size {group_size} must be a multiple of {sub_group_size}, from {sub_group_size} to {MAX_GROUP_SIZE}"
    );
    for (id, memory) in kernel.memories.iter().enumerate() {
        ensure!(crate::DType::NATIVE.contains(&memory.dtype()), "m{id} can't hold {}", memory.dtype());
        match memory {
            Memory::Buffer { .. } => {}
            Memory::Local { len, .. } => ensure!(*len > 0, "m{id} is empty"),
            Memory::Table { ty, bits } => {
                ensure!(!bits.is_empty(), "m{id} is empty");
                ensure!(*ty != Type::Bool, "m{id} is a table of bool; use an integer type");
                ensure!(bits.iter().all(|&bits| bits <= ty.ones()), "an element of m{id} doesn't fit in {ty}");
            }
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    Visible,
    Ended,
}

/// Checks definitions, uses and types.
struct Checker<'a> {
    kernel: &'a Kernel,
    states: Vec<State>,
    /// The values of the open blocks, in the order of their definitions.
    visible: Vec<Value>,
    depth: usize,
    has_escape: bool,
}

impl<'a> Checker<'a> {
    fn declared_type(&self, value: Value) -> Checked<Type> {
        self.kernel.types.get(value.index()).copied().ok_or_else(|| format!("{value} has no type"))
    }

    fn define(&mut self, value: Value, ty: Type) -> Checked {
        let declared = self.declared_type(value)?;
        ensure!(declared == ty, "{value} is declared {declared}, but its definition gives {ty}");
        ensure!(self.states[value.index()] == State::Undefined, "{value} is defined twice");
        self.states[value.index()] = State::Visible;
        self.visible.push(value);
        Ok(())
    }

    /// Defines values that take their types from `sources`, which have been checked.
    fn define_like(&mut self, values: &[Value], sources: &[Value]) -> Checked {
        ensure!(values.len() == sources.len(), "{} values are defined from {}", values.len(), sources.len());
        values.iter().zip(sources).try_for_each(|(&value, &source)| self.define(value, self.kernel.type_of(source)))
    }

    fn operand(&self, value: Value) -> Checked<Type> {
        ensure!(self.states.get(value.index()) == Some(&State::Visible), "{value} is used where it isn't visible");
        Ok(self.kernel.type_of(value))
    }

    fn operands_of(&self, ty: Type, values: &[Value]) -> Checked {
        for &value in values {
            let found = self.operand(value)?;
            ensure!(found == ty, "{value} is {found} where {ty} is needed");
        }
        Ok(())
    }

    fn access(&self, access: &Access, len: usize) -> Checked<&'a Memory> {
        let Access { memory: id, index, mask } = *access;
        let memory = self.kernel.memories.get(id.0 as usize).ok_or_else(|| format!("{id} doesn't exist"))?;
        let index_type = self.operand(index)?;
        ensure!(index_type.is_signed(), "the index {index} is {index_type} where i32 or i64 is needed");
        self.operands_of(Type::Bool, mask.as_slice())?;
        if len != 1 {
            ensure!(
                matches!(len, 2 | 4) && len * memory.dtype().size() <= MAX_RUN_BYTES,
                "a run of {len} in {id} must have 2 or 4 elements and at most {MAX_RUN_BYTES} bytes"
            );
            ensure!(!matches!(memory, Memory::Table { .. }), "{id} is a table, which isn't aligned for runs");
        }
        Ok(memory)
    }

    /// The type that an expression gives, when `value` is defined by it.
    fn expr(&self, value: Value, expr: &Expr) -> Checked<Type> {
        let ty = self.declared_type(value)?;
        let on = |allowed: bool, ty: Type, operands: &[Value]| {
            ensure!(allowed, "the operation that defines {value} doesn't exist on {ty}");
            self.operands_of(ty, operands).map(|()| ty)
        };
        match *expr {
            Expr::Const(bits) => {
                ensure!(bits <= ty.ones(), "the constant {value} doesn't fit in {ty}");
                Ok(ty)
            }
            Expr::Scalar(index) => {
                self.kernel.scalars.get(index as usize).copied().ok_or_else(|| format!("scalar {index} doesn't exist"))
            }
            Expr::LocalId | Expr::SubGroupId | Expr::LaneId | Expr::GroupId => Ok(Type::I32),
            Expr::Approximate(_, a) => on(ty == Type::F32, ty, &[a]),
            Expr::Unary(op, a) => on(op.exists_on(ty), ty, &[a]),
            Expr::Binary(op, a, b) => on(op.exists_on(ty), ty, &[a, b]),
            Expr::Compare(_, a, b) => {
                let compared = self.operand(a)?;
                on(compared != Type::Bool, compared, &[b]).map(|_| Type::Bool)
            }
            Expr::MulAdd(a, b, c) => on(ty.is_float(), ty, &[a, b, c]),
            Expr::Select(condition, a, b) => self.operands_of(Type::Bool, &[condition]).and(on(true, ty, &[a, b])),
            Expr::Convert(a) => {
                let from = self.operand(a)?;
                ensure!(from != ty && from != Type::Bool && ty != Type::Bool, "{value} can't convert {from} to {ty}");
                Ok(ty)
            }
            Expr::Bitcast(a) => {
                let from = self.operand(a)?;
                ensure!(from != ty && from.bits() == ty.bits(), "{value} can't bitcast {from} to {ty}");
                Ok(ty)
            }
            Expr::FromHalf(a) => self.operands_of(Type::U32, &[a]).map(|()| Type::F32),
            Expr::ToHalf(a) => self.operands_of(Type::F32, &[a]).map(|()| Type::U32),
            Expr::Load(access) => Ok(Type::of(self.access(&access, 1)?.dtype())),
            Expr::ShuffleXor(a, lanes) => {
                ensure!(lanes < self.kernel.sub_group_size, "the shuffle {value} reaches outside the sub-group");
                on(ty != Type::Bool, ty, &[a])
            }
            Expr::BroadcastFirst(a) => on(ty != Type::Bool, ty, &[a]),
            Expr::Shuffle(a, lane) => self.operands_of(Type::I32, &[lane]).and(on(ty != Type::Bool, ty, &[a])),
            Expr::Ballot(a) => self.operands_of(Type::Bool, &[a]).map(|()| Type::U64),
            Expr::AssumeUniform(a) => on(true, ty, &[a]),
        }
    }

    fn atomic(&mut self, access: &Access, effect: Effect, result: Option<Value>) -> Checked {
        let id = access.memory;
        let memory = self.access(access, 1)?;
        let dtype = memory.dtype();
        let ty = Type::of(memory.dtype());
        ensure!(memory.is_writable(), "{id} is accessed atomically, but isn't writable");
        let on_floats =
            matches!(effect, Effect::Load | Effect::Store(_) | Effect::Update(Atomic::Add | Atomic::Exchange, _));
        ensure!(dtype.size() >= 4 && (on_floats || ty.is_integer()), "the atomic on {id} doesn't exist on {dtype}");
        effect.operands().try_for_each(|value| self.operands_of(ty, &[value]))?;
        let Some(result) = result else { return Ok(()) };
        ensure!(!matches!(effect, Effect::Store(_)), "{result} is the result of a store, which has none");
        self.define(result, ty)
    }

    fn scope(&mut self, check: impl FnOnce(&mut Self) -> Checked) -> Checked {
        ensure!(self.depth < MAX_NESTING, "blocks nest more than {MAX_NESTING} deep");
        let outer = self.visible.len();
        self.depth += 1;
        check(self)?;
        self.depth -= 1;
        self.visible.drain(outer..).for_each(|value| self.states[value.index()] = State::Ended);
        Ok(())
    }

    fn region(&mut self, region: &Region, targets: &[Value]) -> Checked {
        self.block(&region.stmts)?;
        let found = region.yields.len();
        let needed = targets.len();
        ensure!(found == needed, "a block yields {found} values instead of {needed}");
        let mut pairs = region.yields.iter().zip(targets);
        pairs.try_for_each(|(&yielded, &target)| self.operands_of(self.declared_type(target)?, &[yielded]))
    }

    fn block(&mut self, stmts: &[Stmt]) -> Checked {
        stmts.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Checked {
        match stmt {
            Stmt::Let(value, expr) => self.define(*value, self.expr(*value, expr)?),
            Stmt::LoadRun { results, access } => {
                ensure!(results.len() != 1, "a run of 1 in {} must be a plain load", access.memory);
                let ty = Type::of(self.access(access, results.len())?.dtype());
                results.iter().try_for_each(|&result| self.define(result, ty))
            }
            Stmt::Store { access, values, .. } => {
                let memory = self.access(access, values.len())?;
                ensure!(memory.is_writable(), "{} is stored to, but isn't writable", access.memory);
                self.operands_of(Type::of(memory.dtype()), values)
            }
            Stmt::Prefetch(access) => self.access(access, 1).map(drop),
            Stmt::Atomic { access, effect, result } => self.atomic(access, *effect, *result),
            Stmt::If { condition, then, otherwise, results } => {
                self.operands_of(Type::Bool, &[*condition])?;
                self.scope(|checker| checker.region(then, results))?;
                self.scope(|checker| checker.region(otherwise, results))?;
                self.define_like(results, &then.yields)
            }
            Stmt::Loop { carried, initial, head, condition, body, results } => {
                initial.iter().try_for_each(|&value| self.operand(value).map(drop))?;
                self.scope(|checker| {
                    checker.define_like(carried, initial)?;
                    checker.block(head)?;
                    checker.operands_of(Type::Bool, &[*condition])?;
                    checker.region(body, carried)
                })?;
                self.define_like(results, carried)
            }
            Stmt::Barrier => Ok(()),
            Stmt::Escape(crate::Escape::Call) if self.kernel.scalars.first() != Some(&Type::U64) => {
                Err("a call needs a function's address as the first scalar".into())
            }
            Stmt::Escape(_) => {
                self.has_escape = true;
                Ok(())
            }
        }
    }
}

impl Unary {
    pub(crate) fn exists_on(self, ty: Type) -> bool {
        match self {
            Self::Neg => ty != Type::Bool,
            Self::Not => !ty.is_float(),
            Self::CountOnes => matches!(ty, Type::U32 | Type::U64),
            Self::Abs | Self::Sqrt | Self::Floor | Self::Ceil | Self::Trunc | Self::Round => ty.is_float(),
        }
    }
}

impl Binary {
    pub(crate) fn exists_on(self, ty: Type) -> bool {
        match self {
            Self::Add | Self::Sub | Self::Mul | Self::Div | Self::Min | Self::Max => ty != Type::Bool,
            Self::MulHigh => ty.is_integer() && !ty.is_signed(),
            Self::And | Self::Or | Self::Xor => !ty.is_float(),
            Self::Shl | Self::Shr => ty.is_integer(),
        }
    }
}

/// The outermost conditions around a block that may differ within a work-group, and within a sub-group.
#[derive(Clone, Copy, Default)]
struct Divergence {
    group: Option<Value>,
    sub_group: Option<Value>,
}

/// The error is a problem, and the condition that causes it.
fn check_control(stmts: &[Stmt], uniformity: &[Uniformity], around: Divergence) -> Result<(), (String, Value)> {
    let refuse = |what: &str, condition: Value, within: &str| {
        Err((format!("{what} depends on {condition}, which may differ within a {within}"), condition))
    };
    for stmt in stmts {
        let (condition, blocks) = match (stmt, around.group, around.sub_group) {
            (Stmt::Barrier, Some(condition), _) => return refuse("a barrier", condition, "work-group"),
            (Stmt::Let(value, Expr::AssumeUniform(_)), Some(condition), _) => {
                return refuse(&format!("the collective {value}"), condition, "work-group");
            }
            (Stmt::Let(value, expr), _, Some(condition)) if expr.is_collective() => {
                return refuse(&format!("the collective {value}"), condition, "sub-group");
            }
            (Stmt::If { condition, then, otherwise, .. }, ..) => (*condition, [&then.stmts, &otherwise.stmts]),
            (Stmt::Loop { condition, head, body, .. }, ..) => (*condition, [head, &body.stmts]),
            _ => continue,
        };
        let beyond = |limit| (uniformity[condition.index()] > limit).then_some(condition);
        let inner = Divergence {
            group: around.group.or(beyond(Uniformity::Group)),
            sub_group: around.sub_group.or(beyond(Uniformity::SubGroup)),
        };
        blocks.into_iter().try_for_each(|block| check_control(block, uniformity, inner))?;
    }
    Ok(())
}
