//! Turns a work-group of several sub-groups into one of a single sub-group, which plays each of them in turn.
//!
//! The code between two barriers is a *stretch*, and becomes a loop over the sub-groups. What is the same for all of
//! them, and the control around barriers, stays outside these loops. A value that a later stretch needs is computed
//! again there if scalar code can do that, and otherwise waits in local memory.

use foldhash::HashMap;
use frit_ir::{
    Access, Binary, Compare, Expr, Kernel, Memory, MemoryId, Region, Stmt, Type, Uniformity, Value, Values, Verified,
};

use super::patterns::{self, Pattern};

/// The most operations with which a value is computed again. Most of them fold into addresses, or leave the loop.
const RECOMPUTED_OPERATIONS: u32 = 24;

/// The kernel with work-groups of one sub-group, and no barrier. It must get its ids from `SubGroupId` and `LaneId`.
pub(super) fn merge(old: &Verified) -> Kernel {
    let mut uses = vec![0; old.types.len()];
    old.body.iter().for_each(|stmt| stmt.visit_uses(&mut |value| uses[value.index()] += 1));
    let mut new = Kernel { group_size: old.sub_group_size, ..Kernel::clone(old) };
    let body = std::mem::take(&mut new.body);
    let mut merger =
        Merger { old, new, patterns: patterns::analyse(old), homes: vec![Home::Stretch; uses.len()], uses };
    let mut block = merger.block(body);
    merger.end_stretch(&mut block);
    Kernel { body: block.outside, ..merger.new }
}

/// Where a stretch finds a value.
#[derive(Clone, Copy, PartialEq)]
enum Home {
    /// Only in the stretch that defines it.
    Stretch,
    /// In this value, which is outside the loops.
    Outside(Value),
    /// In its expression, which takes so many operations in all.
    Recomputed(Expr, u32),
    /// In an element for each work-item, or for each sub-group's first if the value has a stride.
    Array(MemoryId),
}

/// A block whose control is uniform across the work-group.
#[derive(Default)]
struct Block {
    outside: Vec<Stmt>,
    /// The old statements of the stretch that is open.
    stretch: Vec<Stmt>,
    /// Whether the stretch has met a barrier. It goes on until the next access to memory that can change.
    is_closing: bool,
    /// The variables that the stretch assigns at its end, each with its next value.
    assignments: Vec<(Value, Value)>,
}

/// The body of a loop over the sub-groups.
struct Body {
    stmts: Vec<Stmt>,
    sub_group: Value,
    /// What each old value from outside the stretch has become.
    fetched: HashMap<Value, Value>,
}

struct Merger<'a> {
    old: &'a Verified,
    new: Kernel,
    patterns: Vec<Pattern>,
    homes: Vec<Home>,
    /// The uses of each value that no stretch has had yet.
    uses: Vec<u32>,
}

impl Merger<'_> {
    fn new_value(&mut self, ty: Type) -> Value {
        self.new.types.push(ty);
        Value(self.new.types.len() as u32 - 1)
    }

    fn define(&mut self, stmts: &mut Vec<Stmt>, ty: Type, expr: Expr) -> Value {
        let value = self.new_value(ty);
        stmts.push(Stmt::Let(value, expr));
        value
    }

    /// `a op constant`
    fn with_constant(&mut self, stmts: &mut Vec<Stmt>, op: Binary, a: Value, constant: i64) -> Value {
        let ty = self.new.type_of(a);
        let constant = self.define(stmts, ty, Expr::Const(constant as u64 & ty.ones()));
        self.define(stmts, ty, Expr::Binary(op, a, constant))
    }

    fn is_shared(&self, value: Value) -> bool {
        self.old.uniformity(value) <= Uniformity::Group
    }

    /// What stands for a value that is the same in the whole work-group, once its stretch has ended.
    fn outside(&self, value: Value) -> Value {
        let Home::Outside(outside) = self.homes[value.index()] else { unreachable!("{value} has left its stretch") };
        outside
    }

    fn block(&mut self, stmts: Vec<Stmt>) -> Block {
        let mut block = Block::default();
        for stmt in stmts {
            match stmt {
                Stmt::Barrier => block.is_closing = true,
                _ if stmt.contains(&mut |stmt| *stmt == Stmt::Barrier) => self.control(&mut block, stmt),
                Stmt::Let(value, expr) if let Some(home) = self.home_without_stretch(value, expr) => {
                    self.homes[value.index()] = home;
                    if let Home::Outside(_) = home {
                        block.outside.push(Stmt::Let(value, expr.renamed(|operand| self.outside(operand))));
                    }
                }
                _ => {
                    // A buffer that isn't writable may overlap one that is.
                    let is_table = |access: &Access| matches!(self.old.memory(access.memory), Memory::Table { .. });
                    if block.is_closing
                        && stmt.contains(&mut |stmt| stmt.access().is_some_and(|access| !is_table(access)))
                    {
                        self.end_stretch(&mut block);
                    }
                    block.stretch.push(stmt);
                }
            }
        }
        block
    }

    fn home_without_stretch(&self, value: Value, expr: Expr) -> Option<Home> {
        let homes = || expr.operands().map(|operand| self.homes[operand.index()]);
        match expr {
            Expr::SubGroupId => Some(Home::Recomputed(expr, 0)),
            Expr::LocalId => unreachable!("the local id has been split"),
            Expr::Load(_) if !self.is_shared(value) => None,
            _ if homes().all(|home| matches!(home, Home::Outside(_))) => Some(Home::Outside(value)),
            Expr::Load(_) | Expr::Binary(Binary::Div, ..) => None,
            _ if self.is_shared(value) || self.patterns[value.index()] == Pattern::Varying => None,
            _ => {
                let operations = homes().try_fold(1, |sum, home| match home {
                    Home::Outside(_) => Some(sum),
                    Home::Recomputed(_, operations) => Some(sum + operations),
                    Home::Stretch | Home::Array(_) => None,
                })?;
                (operations <= RECOMPUTED_OPERATIONS).then_some(Home::Recomputed(expr, operations))
            }
        }
    }

    /// A branch or a loop with a barrier in it. Its shared variables stay, and the others go to arrays.
    fn control(&mut self, block: &mut Block, stmt: Stmt) {
        let stmt = match stmt {
            Stmt::If { condition, then, otherwise, results } => {
                self.end_stretch(block);
                let shared = self.declare(&results);
                let [then, otherwise] = [then, otherwise].map(|region| self.region(region, &results));
                Stmt::If { condition: self.outside(condition), then, otherwise, results: shared }
            }
            Stmt::Loop { carried, initial, head, condition, body, results } => {
                let shared = self.declare(&carried);
                let initial = self.assign(block, &carried, &initial);
                let mut head = self.block(head);
                self.end_stretch(&mut head);
                let body = self.region(body, &carried);
                for (&result, &variable) in results.iter().zip(&carried) {
                    let is_shared = self.is_shared(variable);
                    self.homes[result.index()] =
                        if is_shared { Home::Outside(result) } else { self.homes[variable.index()] };
                }
                let results = results.into_iter().filter(|&result| self.is_shared(result)).collect();
                Stmt::Loop {
                    carried: shared,
                    initial,
                    head: head.outside,
                    condition: self.outside(condition),
                    body,
                    results,
                }
            }
            _ => unreachable!("no other statement has blocks"),
        };
        block.outside.push(stmt);
    }

    /// Finds homes for variables, and gives those that are shared.
    fn declare(&mut self, variables: &[Value]) -> Values {
        for &variable in variables {
            self.homes[variable.index()] =
                if self.is_shared(variable) { Home::Outside(variable) } else { Home::Array(self.array(variable)) };
        }
        variables.iter().copied().filter(|&variable| self.is_shared(variable)).collect()
    }

    /// Ends a block's stretch by assigning the variables in arrays, and gives the values for the shared ones.
    fn assign(&mut self, block: &mut Block, variables: &[Value], values: &[Value]) -> Values {
        let pairs = variables.iter().copied().zip(values.iter().copied());
        let (shared, own): (Vec<_>, Vec<_>) = pairs.partition(|&(variable, _)| self.is_shared(variable));
        block.assignments = own;
        self.end_stretch(block);
        shared.into_iter().map(|(_, value)| self.outside(value)).collect()
    }

    fn region(&mut self, region: Region, variables: &[Value]) -> Region {
        let mut block = self.block(region.stmts);
        let yields = self.assign(&mut block, variables, &region.yields);
        Region { stmts: block.outside, yields }
    }

    fn sub_groups(&self) -> u32 {
        self.old.group_size / self.old.sub_group_size
    }

    fn array(&mut self, value: Value) -> MemoryId {
        let len = if self.patterns[value.index()].stride().is_some() { self.sub_groups() } else { self.old.group_size };
        self.new.memories.push(Memory::Local { dtype: self.old.type_of(value).dtype(), len });
        MemoryId(self.new.memories.len() as u32 - 1)
    }

    fn lane(&mut self, body: &mut Body, ty: Type) -> Value {
        let lane = self.define(&mut body.stmts, Type::I32, Expr::LaneId);
        if ty == Type::I32 { lane } else { self.define(&mut body.stmts, ty, Expr::Convert(lane)) }
    }

    /// Where the sub-group keeps a value in its array.
    fn element(&mut self, body: &mut Body, memory: MemoryId, value: Value) -> Access {
        let mut index = self.define(&mut body.stmts, Type::I64, Expr::Bitcast(body.sub_group));
        if self.patterns[value.index()].stride().is_none() {
            let first = self.with_constant(&mut body.stmts, Binary::Mul, index, self.old.sub_group_size.into());
            let lane = self.lane(body, Type::I64);
            index = self.define(&mut body.stmts, Type::I64, Expr::Binary(Binary::Add, first, lane));
        }
        Access { memory, index, mask: None }
    }

    /// Stores `new` in the array of the old `value`.
    fn save(&mut self, body: &mut Body, value: Value, mut new: Value) {
        let Home::Array(memory) = self.homes[value.index()] else { unreachable!("{value} has an array") };
        if let Pattern::Stride(_) = self.patterns[value.index()] {
            new = self.define(&mut body.stmts, self.old.type_of(value), Expr::BroadcastFirst(new));
        }
        let access = self.element(body, memory, value);
        body.stmts.push(Stmt::Store { access, values: Values::from_elem(new, 1), streaming: false });
    }

    /// What stands for an old value in a stretch.
    fn fetch(&mut self, body: &mut Body, value: Value) -> Value {
        let ty = self.old.type_of(value);
        let expr = match self.homes[value.index()] {
            _ if let Some(&fetched) = body.fetched.get(&value) => return fetched,
            Home::Stretch => return value,
            Home::Outside(outside) => return outside,
            Home::Recomputed(Expr::SubGroupId, _) => Expr::Convert(body.sub_group),
            Home::Recomputed(expr, _) => expr.renamed(|operand| self.fetch(body, operand)),
            Home::Array(memory) => {
                let load = Expr::Load(self.element(body, memory, value));
                match self.patterns[value.index()] {
                    Pattern::Stride(stride) => {
                        let first = self.define(&mut body.stmts, ty, load);
                        let lane = self.lane(body, ty);
                        Expr::Binary(Binary::Add, first, self.with_constant(&mut body.stmts, Binary::Mul, lane, stride))
                    }
                    _ => load,
                }
            }
        };
        let fetched = self.define(&mut body.stmts, ty, expr);
        body.fetched.insert(value, fetched);
        fetched
    }

    /// Writes the stretch's loop, and brings the shared values that it has computed outside.
    fn end_stretch(&mut self, block: &mut Block) {
        let stmts = std::mem::take(&mut block.stretch);
        let assignments = std::mem::take(&mut block.assignments);
        block.is_closing = false;
        stmts.iter().for_each(|stmt| stmt.visit_uses(&mut |value| self.uses[value.index()] -= 1));
        assignments.iter().for_each(|(_, value)| self.uses[value.index()] -= 1);

        let mut body = Body { stmts: Vec::new(), sub_group: self.new_value(Type::U64), fetched: HashMap::default() };
        let mut shared = Vec::new();
        for mut stmt in stmts {
            stmt.rename_uses(&mut |value| self.fetch(&mut body, value));
            let outliving: Values =
                stmt.results().iter().copied().filter(|value| self.uses[value.index()] > 0).collect();
            body.stmts.push(stmt);
            for value in outliving {
                let memory = self.array(value);
                self.homes[value.index()] = Home::Array(memory);
                self.save(&mut body, value, value);
                body.fetched.insert(value, value);
                shared.extend(self.is_shared(value).then_some((value, memory)));
            }
        }
        let changes = assignments.into_iter().filter(|(variable, value)| variable != value);
        let changes: Vec<_> = changes.map(|(variable, value)| (variable, self.fetch(&mut body, value))).collect();
        changes.into_iter().for_each(|(variable, value)| self.save(&mut body, variable, value));
        if !body.stmts.is_empty() {
            self.for_each_sub_group(&mut block.outside, body);
        }
        for (value, memory) in shared {
            let index = self.define(&mut block.outside, Type::I64, Expr::Const(0));
            let load = Expr::Load(Access { memory, index, mask: None });
            self.homes[value.index()] = Home::Outside(self.define(&mut block.outside, self.old.type_of(value), load));
        }
    }

    fn for_each_sub_group(&mut self, outside: &mut Vec<Stmt>, Body { mut stmts, sub_group, .. }: Body) {
        let [start, end] =
            [0, self.sub_groups()].map(|bound| self.define(outside, Type::U64, Expr::Const(bound.into())));
        let mut head = Vec::new();
        let condition = self.define(&mut head, Type::Bool, Expr::Compare(Compare::Lt, sub_group, end));
        let next = self.with_constant(&mut stmts, Binary::Add, sub_group, 1);
        let [carried, initial, yields, results] =
            [sub_group, start, next, self.new_value(Type::U64)].map(|value| Values::from_elem(value, 1));
        outside.push(Stmt::Loop { carried, initial, head, condition, body: Region { stmts, yields }, results });
    }
}
