//! Makes kernels, optimising as it goes: constants fold, equal expressions are shared, and what doesn't change in a
//! loop is placed before it. Nothing moves out of an `if`, so a rare path stays off the common one.

mod arithmetic;
mod interleave;
mod simplify;

use std::cell::RefCell;

use foldhash::HashMap;

use crate::{
    Access, Atomic, DType, Effect, Expr, Kernel, Memory, MemoryId, Region, Stmt, Type, Value, Values, dead_code, half,
};

/// Room for so many values, and so many statements in a block, is taken at the start, which spares a short kernel the
/// time of growing.
const USUAL_VALUES: usize = 112;
const USUAL_STMTS: usize = 32;

/// A kernel under construction. Methods take `&self`, so that calls can nest.
pub struct Builder(RefCell<State>);

struct State {
    kernel: Kernel,
    /// The blocks that are open, outermost first.
    blocks: Vec<Block>,
    definitions: Vec<Definition>,
    shared: HashMap<(Expr, Type), Value>,
    blocks_opened: u32,
    /// The memories of 16-bit floats. The kernel has them as `U16`, and their accesses convert.
    halves: HashMap<MemoryId, DType>,
}

struct Block {
    id: u32,
    stmts: Vec<Stmt>,
    /// The outermost block that an expression written here may move to.
    ceiling: usize,
}

#[derive(Clone, Copy)]
struct Definition {
    depth: usize,
    block: u32,
    expr: Option<Expr>,
}

impl State {
    fn depth(&self) -> usize {
        self.blocks.len() - 1
    }

    fn new_value(&mut self, ty: Type, depth: usize, expr: Option<Expr>) -> Value {
        self.kernel.types.push(ty);
        self.definitions.push(Definition { depth, block: self.blocks[depth].id, expr });
        Value(self.definitions.len() as u32 - 1)
    }

    fn define(&mut self, ty: Type, expr: Expr, depth: usize) -> Value {
        let value = self.new_value(ty, depth, Some(expr));
        self.blocks[depth].stmts.push(Stmt::Let(value, expr));
        value
    }

    fn is_visible(&self, value: Value) -> bool {
        let Definition { depth, block, .. } = self.definitions[value.index()];
        self.blocks.get(depth).is_some_and(|open| open.id == block)
    }

    fn open(&mut self, ceiling: usize) {
        self.blocks_opened += 1;
        self.blocks.push(Block { id: self.blocks_opened, stmts: Vec::with_capacity(USUAL_STMTS), ceiling });
    }
}

impl Builder {
    /// Starts an empty kernel.
    pub fn new(name: &str, group_size: u32, sub_group_size: u32) -> Self {
        let (scalars, memories, body) = Default::default();
        let types = Vec::with_capacity(USUAL_VALUES);
        let kernel = Kernel {
            name: name.into(),
            group_size,
            sub_group_size,
            in_order: false,
            resident_groups: 1,
            scalars,
            memories,
            types,
            body,
        };
        let (blocks, halves) = Default::default();
        let definitions = Vec::with_capacity(USUAL_VALUES);
        let shared = HashMap::with_capacity_and_hasher(USUAL_VALUES, Default::default());
        let mut state = State { kernel, blocks, definitions, shared, halves, blocks_opened: 0 };
        state.open(0);
        Self(RefCell::new(state))
    }

    pub(crate) fn group_and_sub_group_sizes(&self) -> [u32; 2] {
        let kernel = &self.0.borrow().kernel;
        [kernel.group_size, kernel.sub_group_size]
    }

    /// Starts an empty kernel with another's name, sizes, arguments and memories.
    pub(crate) fn like(kernel: &Kernel) -> Self {
        let mut b = Self::new(&kernel.name, kernel.group_size, kernel.sub_group_size);
        let own = &mut b.0.get_mut().kernel;
        own.resident_groups = kernel.resident_groups;
        (own.in_order, own.scalars, own.memories) = (kernel.in_order, kernel.scalars.clone(), kernel.memories.clone());
        b
    }

    /// The kernel, without the values that nothing uses.
    pub fn finish(self) -> Kernel {
        let State { mut kernel, mut blocks, .. } = self.0.into_inner();
        kernel.body = blocks.swap_remove(0).stmts;
        dead_code::remove(&mut kernel);
        kernel
    }

    /// The type of a value.
    pub fn type_of(&self, value: Value) -> Type {
        self.0.borrow().kernel.type_of(value)
    }

    /// Whether the block that defines a value is still open.
    pub fn is_visible(&self, value: Value) -> bool {
        self.0.borrow().is_visible(value)
    }

    /// Adds a scalar argument.
    pub fn scalar(&self, ty: Type) -> Value {
        let index = {
            let scalars = &mut self.0.borrow_mut().kernel.scalars;
            scalars.push(ty);
            scalars.len() as u32 - 1
        };
        self.expr(ty, Expr::Scalar(index))
    }

    /// Adds a buffer argument.
    pub fn buffer(&self, dtype: DType, writable: bool) -> MemoryId {
        self.add_memory(Memory::Buffer { dtype, writable })
    }

    /// Adds local memory.
    pub fn local(&self, dtype: DType, len: u32) -> MemoryId {
        self.add_memory(Memory::Local { dtype, len })
    }

    /// A table of constants. Equal tables are shared.
    pub fn table(&self, ty: Type, bits: Vec<u64>) -> MemoryId {
        let table = Memory::Table { ty, bits };
        let known = self.0.borrow().kernel.memories.iter().position(|memory| *memory == table);
        known.map_or_else(|| self.add_memory(table), |index| MemoryId(index as u32))
    }

    fn add_memory(&self, mut memory: Memory) -> MemoryId {
        let state = &mut *self.0.borrow_mut();
        let id = MemoryId(state.kernel.memories.len() as u32);
        if let Memory::Buffer { dtype, .. } | Memory::Local { dtype, .. } = &mut memory
            && dtype.is_half()
        {
            state.halves.insert(id, std::mem::replace(dtype, DType::U16));
        }
        state.kernel.memories.push(memory);
        id
    }

    /// Applies `convert` to what goes into or comes out of a memory of 16-bit floats.
    fn converted(&self, memory: MemoryId, value: Value, convert: fn(&Self, DType, Value) -> Value) -> Value {
        let dtype = self.0.borrow().halves.get(&memory).copied();
        dtype.map_or(value, |dtype| convert(self, dtype, value))
    }

    /// The value of an expression that depends on nothing but its operands.
    pub(crate) fn expr(&self, ty: Type, expr: Expr) -> Value {
        if let Some(simpler) = self.simplify(ty, expr) {
            return simpler;
        }
        let state = &mut *self.0.borrow_mut();
        if let Some(&value) = state.shared.get(&(expr, ty)).filter(|&&value| state.is_visible(value)) {
            return value;
        }
        let deepest = expr.operands().map(|operand| state.definitions[operand.index()].depth).max();
        let depth = deepest.map_or(0, |depth| depth.max(state.blocks[state.depth()].ceiling));
        let value = state.define(ty, expr, depth);
        state.shared.insert((expr, ty), value);
        value
    }

    /// The value of an expression that must run where it is written.
    pub(crate) fn pinned(&self, ty: Type, expr: Expr) -> Value {
        let state = &mut *self.0.borrow_mut();
        state.define(ty, expr, state.depth())
    }

    fn push(&self, stmt: Stmt) {
        let state = &mut *self.0.borrow_mut();
        let depth = state.depth();
        state.blocks[depth].stmts.push(stmt);
    }

    fn new_values(&self, types: impl IntoIterator<Item = Type>) -> Values {
        let types: Vec<Type> = types.into_iter().collect();
        let state = &mut *self.0.borrow_mut();
        types.into_iter().map(|ty| state.new_value(ty, state.depth(), None)).collect()
    }

    fn values_like(&self, values: &[Value]) -> Values {
        self.new_values(values.iter().map(|&value| self.type_of(value)))
    }

    fn element_type(&self, memory: MemoryId) -> Type {
        Type::of(self.0.borrow().kernel.memory(memory).dtype())
    }

    fn access(&self, memory: MemoryId, index: Value, mask: Option<Value>) -> Access {
        Access { memory, index, mask: mask.filter(|&mask| self.as_constant(mask) != Some(1)) }
    }

    /// Loads an element here and now.
    pub fn load(&self, memory: MemoryId, index: Value, mask: Option<Value>) -> Value {
        let loaded = self.pinned(self.element_type(memory), Expr::Load(self.access(memory, index, mask)));
        self.converted(memory, loaded, half::decode)
    }

    /// Loads an element that doesn't change while it is needed. The load is shared and moved like arithmetic, so it
    /// must be in bounds even if the loops around it don't run.
    pub fn load_invariant(&self, memory: MemoryId, index: Value, mask: Option<Value>) -> Value {
        self.load_invariants(&[Access { memory, index, mask }])[0]
    }

    /// Makes several such loads with nothing between them, so that a CPU can join those of neighbouring elements.
    pub fn load_invariants(&self, accesses: &[Access]) -> Values {
        let load = |&Access { memory, index, mask }| {
            self.expr(self.element_type(memory), Expr::Load(self.access(memory, index, mask)))
        };
        let loaded: Values = accesses.iter().map(load).collect();
        accesses
            .iter()
            .zip(loaded)
            .map(|(access, loaded)| self.converted(access.memory, loaded, half::decode))
            .collect()
    }

    /// Loads an aligned run of `len` elements: see [`Stmt::LoadRun`].
    pub fn load_run(&self, memory: MemoryId, index: Value, mask: Option<Value>, len: usize) -> Values {
        let results = self.new_values(std::iter::repeat_n(self.element_type(memory), len));
        self.push(Stmt::LoadRun { results: results.clone(), access: self.access(memory, index, mask) });
        results.into_iter().map(|loaded| self.converted(memory, loaded, half::decode)).collect()
    }

    /// Stores an element.
    pub fn store(&self, memory: MemoryId, index: Value, mask: Option<Value>, value: Value) {
        self.store_run(memory, index, mask, &[value], false);
    }

    /// Stores an element or an aligned run: see [`Stmt::Store`].
    pub fn store_run(&self, memory: MemoryId, index: Value, mask: Option<Value>, values: &[Value], streaming: bool) {
        self.store_runs(vec![(Access { memory, index, mask }, values.into())], streaming);
    }

    /// Makes several such stores with nothing between them, so that a CPU can join those to neighbouring elements.
    pub fn store_runs(&self, mut runs: Vec<(Access, Values)>, streaming: bool) {
        for (access, values) in &mut runs {
            values.iter_mut().for_each(|value| *value = self.converted(access.memory, *value, half::encode));
        }
        for (Access { memory, index, mask }, values) in runs {
            self.push(Stmt::Store { access: self.access(memory, index, mask), values, streaming });
        }
    }

    /// See [`Stmt::Prefetch`].
    pub fn prefetch(&self, memory: MemoryId, index: Value) {
        self.push(Stmt::Prefetch(Access { memory, index, mask: None }));
    }

    pub(crate) fn atomic_with_result(
        &self,
        effect: Effect,
        memory: MemoryId,
        index: Value,
        mask: Option<Value>,
    ) -> Value {
        let result = self.new_values([self.element_type(memory)])[0];
        self.push(Stmt::Atomic { access: self.access(memory, index, mask), effect, result: Some(result) });
        result
    }

    /// See [`Effect::Update`]. Gives the old value.
    pub fn atomic(&self, op: Atomic, memory: MemoryId, index: Value, mask: Option<Value>, value: Value) -> Value {
        self.atomic_with_result(Effect::Update(op, value), memory, index, mask)
    }

    /// See [`Effect::CompareExchange`]. Gives the old value.
    pub fn compare_exchange(
        &self,
        memory: MemoryId,
        index: Value,
        mask: Option<Value>,
        expected: Value,
        value: Value,
    ) -> Value {
        self.atomic_with_result(Effect::CompareExchange { expected, value }, memory, index, mask)
    }

    /// See [`Effect::Load`].
    pub fn atomic_load(&self, memory: MemoryId, index: Value, mask: Option<Value>) -> Value {
        self.atomic_with_result(Effect::Load, memory, index, mask)
    }

    /// See [`Effect::Store`].
    pub fn atomic_store(&self, memory: MemoryId, index: Value, mask: Option<Value>, value: Value) {
        self.push(Stmt::Atomic {
            access: self.access(memory, index, mask),
            effect: Effect::Store(value),
            result: None,
        });
    }

    /// See [`Stmt::Barrier`].
    pub fn barrier(&self) {
        self.push(Stmt::Barrier);
    }

    /// See [`Stmt::Escape`].
    pub fn escape(&self, escape: crate::Escape) {
        self.push(Stmt::Escape(escape));
    }

    /// See [`Expr::ShuffleXor`].
    pub fn shuffle_xor(&self, value: Value, lanes: u32) -> Value {
        self.pinned(self.type_of(value), Expr::ShuffleXor(value, lanes))
    }

    /// See [`Expr::BroadcastFirst`].
    pub fn broadcast_first(&self, value: Value) -> Value {
        self.pinned(self.type_of(value), Expr::BroadcastFirst(value))
    }

    /// See [`Expr::Shuffle`].
    pub fn shuffle(&self, value: Value, lane: Value) -> Value {
        self.pinned(self.type_of(value), Expr::Shuffle(value, lane))
    }

    /// See [`Expr::Ballot`].
    pub fn ballot(&self, condition: Value) -> Value {
        self.pinned(Type::U64, Expr::Ballot(condition))
    }

    /// See [`Expr::AssumeUniform`].
    pub fn assume_uniform(&self, value: Value) -> Value {
        self.pinned(self.type_of(value), Expr::AssumeUniform(value))
    }

    fn close(&self, yields: Values) -> Region {
        Region { stmts: self.0.borrow_mut().blocks.pop().expect("a block is open").stmts, yields }
    }

    /// What `code` writes, as one side of a [`join`](Self::join) that yields nothing yet, and what it returns.
    pub fn region<R>(&self, code: impl FnOnce() -> R) -> (Region, R) {
        let depth = self.0.borrow().depth();
        self.0.borrow_mut().open(depth + 1);
        let returned = code();
        (self.close(Values::new()), returned)
    }

    fn branch<Y: IntoIterator<Item = Value>>(&self, code: impl FnOnce() -> Y) -> Region {
        let (region, yields) = self.region(|| code().into_iter().collect());
        Region { yields, ..region }
    }

    /// Runs one of two pieces of code, and gives the values that it returns.
    pub fn if_else<T: IntoIterator<Item = Value>, E: IntoIterator<Item = Value>>(
        &self,
        condition: Value,
        then: impl FnOnce() -> T,
        otherwise: impl FnOnce() -> E,
    ) -> Values {
        self.join(condition, self.branch(then), self.branch(otherwise))
    }

    /// The values that `code` returns where a condition holds. Elsewhere it doesn't run, and they are zeros.
    pub fn or_zeros(&self, condition: Value, code: impl FnOnce() -> Values) -> Values {
        let then = self.branch(code);
        let yields = then.yields.iter().map(|&value| self.constant(self.type_of(value), 0)).collect();
        self.join(condition, then, Region { yields, ..Region::default() })
    }

    /// Runs one of two regions, and gives the values that it yields.
    pub fn join(&self, condition: Value, then: Region, otherwise: Region) -> Values {
        let results = self.values_like(&then.yields);
        self.push(Stmt::If { condition, then, otherwise, results: results.clone() });
        results
    }

    /// Runs `body` on the variables, which start as `initial`, while `condition` holds. Gives their last values.
    /// Any more that the body yields start as zero.
    pub fn while_loop<Y: IntoIterator<Item = Value>>(
        &self,
        initial: &[Value],
        condition: impl FnOnce(&[Value]) -> Value,
        body: impl FnOnce(&[Value]) -> Y,
    ) -> Values {
        let (depth, ceiling) = {
            let state = self.0.borrow();
            (state.depth() + 1, state.blocks[state.depth()].ceiling)
        };
        self.0.borrow_mut().open(ceiling);
        let mut carried = self.values_like(initial);
        let condition = condition(&carried);
        // The head and the body are one block here, so that nothing moves from the body to the head.
        let head = std::mem::take(&mut self.0.borrow_mut().blocks[depth].stmts);
        let yields: Values = body(&carried).into_iter().collect();
        let mut initial = Values::from_slice(initial);
        initial.extend(yields.iter().skip(carried.len()).map(|&more| self.constant(self.type_of(more), 0)));
        carried.extend(self.values_like(&initial[carried.len()..]));
        let body = self.close(yields);
        let results = self.values_like(&initial);
        self.push(Stmt::Loop { carried, initial, head, condition, body, results: results.clone() });
        results
    }

    /// A loop whose counter goes from `start` by `step` while it is below `end`. `body` gets the counter and the
    /// variables.
    pub fn for_loop<Y: IntoIterator<Item = Value>>(
        &self,
        [start, end, step]: [Value; 3],
        initial: &[Value],
        body: impl FnOnce(Value, &[Value]) -> Y,
    ) -> Values {
        let initial: Values = initial.iter().copied().chain([start]).collect();
        let last = initial.len() - 1;
        let mut results = self.while_loop(
            &initial,
            |carried| self.lt(carried[last], end),
            |carried| {
                let mut next: Values = body(carried[last], &carried[..last]).into_iter().collect();
                next.push(self.add(carried[last], step));
                next
            },
        );
        results.pop();
        results
    }
}
