//! Statements and control flow. A uniform condition is a branch; a divergent one narrows the active lanes, and its
//! region is skipped when none is left. The outermost loop is over the work-groups.

use frit_ir::{Binary, Compare, Escape, Expr, Region, Stmt, Type, Value, Values, Verified};
use smallvec::SmallVec;

use super::integers::Affine;
use super::lowering::{Condition, Form, Lowering, Scope};
use super::patterns::Pattern;
use super::{BlockId, Class, Op, Operand, Parts, Reg, Role, Target, Test, Width};
use crate::Error;

/// How a value crosses from one block to another.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Shape {
    pub ty: Type,
    pub pattern: Pattern,
}

/// A value of a scalar loop.
pub(super) const WORD: Shape = Shape { ty: Type::U64, pattern: Pattern::Uniform };

type Regs = SmallVec<[Reg; 4]>;

/// Fills the target's function with a kernel's code. The kernel is [prepared](super::prepare), and its 32-bit lanes fill
/// a whole number of vectors.
pub(crate) fn lower<T: Target>(kernel: &Verified, target: &mut T) -> Result<(), Error> {
    let mut lowering = Lowering::new(kernel, target);
    lowering.place_memories()?;
    lowering.all_groups();
    Ok(())
}

impl<T: Target> Lowering<'_, T> {
    fn all_groups(&mut self) {
        let kernel = self.kernel;
        let [first, end] = [(); 2].map(|()| Operand::Reg(self.function().new_reg(Class::General)));
        self.function().push(Op::Enter, [Role::Def.of(first), Role::Def.of(end)]);
        for stmt in &kernel.body {
            if let Stmt::Let(_, expr) = stmt
                && !matches!(expr, Expr::GroupId | Expr::Load(_))
                && expr.operands().all(|operand| self.is_lowered(operand))
            {
                self.stmt(stmt);
            }
        }
        let first = self.affine_value(WORD.ty, Affine::uniform(first));
        self.repeat(
            &[WORD],
            &[first],
            |this, group| Condition(Test::Scalar(Compare::Lt, WORD.ty), [this.scalar(group[0]), end]),
            |this, group| {
                this.group_id = this.scalar(group[0]);
                for stmt in &kernel.body {
                    if !matches!(*stmt, Stmt::Let(value, _) if this.is_lowered(value)) {
                        this.stmt(stmt);
                    }
                }
                let one = this.constant(WORD.ty, 1);
                Values::from_elem(this.binary(Binary::Add, group[0], one), 1)
            },
        );
    }

    fn stmts(&mut self, stmts: &[Stmt]) {
        let mut rest = stmts;
        let shares_roots = self.waits_for_divider(stmts);
        while let [stmt, ..] = rest {
            let together =
                self.load_fields(rest).or_else(|| self.load_window(rest)).or_else(|| self.store_fields(rest));
            let taken = together.unwrap_or_else(|| {
                if !shares_roots || self.shared_root(stmt).is_none() {
                    self.stmt(stmt);
                }
                1
            });
            rest = &rest[taken..];
        }
    }

    fn region(&mut self, region: &Region) -> Values {
        self.stmts(&region.stmts);
        region.yields.clone()
    }

    /// Lowers one side of a branch. One that only escapes, as a failed check does, is kept out of the way.
    fn side(&mut self, region: &Region) -> Values {
        let escapes = matches!(region.stmts.last(), Some(Stmt::Escape(_)));
        if escapes && !region.stmts.iter().any(|stmt| matches!(stmt, Stmt::If { .. } | Stmt::Loop { .. })) {
            let first = self.scope().first;
            self.function().blocks[first].rare = true;
        }
        self.region(region)
    }

    fn bind_all(&mut self, values: &[Value], to: &[Value]) {
        values.iter().zip(to).for_each(|(&value, &to)| self.bind(value, to));
    }

    fn shapes(&self, values: &[Value]) -> Vec<Shape> {
        values
            .iter()
            .map(|&value| Shape { ty: self.kernel.type_of(value), pattern: self.patterns[value.index()] })
            .collect()
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt {
            &Stmt::Let(value, expr) => {
                if self.narrow_let(value) {
                    return;
                }
                let result = self.expr(self.kernel.type_of(value), expr);
                self.bind(value, result);
                let held = self.affine(value).map(|affine| affine.stride).or(self.held(value).uniform.then_some(0));
                debug_assert!(
                    self.patterns[value.index()].stride().is_none_or(|stride| held == Some(stride)),
                    "{value}"
                );
            }
            Stmt::LoadRun { results, access } => {
                let loaded: Values = (0..results.len()).map(|offset| self.load(*access, offset)).collect();
                self.bind_all(results, &loaded);
            }
            &Stmt::Prefetch(access) => self.prefetch(access),
            Stmt::Store { access, values, streaming } => {
                if self.narrow_store(*access, values, *streaming).is_none() {
                    values
                        .iter()
                        .enumerate()
                        .for_each(|(offset, &value)| self.store(*access, offset, value, *streaming));
                }
            }
            Stmt::If { condition, then, otherwise, results } => {
                let shapes = self.shapes(results);
                let merged = if self.held(*condition).uniform {
                    let condition = self.any(*condition);
                    self.choose(condition, &shapes, |this| this.side(then), |this| this.side(otherwise))
                } else {
                    self.divergent_if(*condition, then, otherwise, &shapes)
                };
                self.bind_all(results, &merged);
            }
            Stmt::Loop { condition, .. } if self.patterns[condition.index()] != Pattern::Uniform => {
                self.divergent_loop(stmt)
            }
            Stmt::Loop { carried, initial, head, condition, body, results } => {
                let head = |this: &mut Self, current: &[Value]| {
                    this.bind_all(carried, current);
                    this.stmts(head);
                    this.any(*condition)
                };
                let last = self.repeat(&self.shapes(carried), initial, head, |this, _| this.region(body));
                self.bind_all(results, &last);
            }
            &Stmt::Atomic { access, effect, result } => {
                let old = self.atomic(access, effect, result.is_some());
                self.bind_all(result.as_slice(), old.as_slice());
            }
            // A work-group is one sub-group, which runs in lockstep.
            Stmt::Barrier => {}
            Stmt::Escape(Escape::Exit) => self.function().push(Op::Exit, []),
            Stmt::Escape(Escape::Call) => {
                let function = Operand::Argument(self.kernel.buffers().count() as u32);
                self.function().push(Op::Call, [Role::Any.of(function)]);
            }
        }
    }

    fn divergent_if(&mut self, condition: Value, then: &Region, otherwise: &Region, shapes: &[Shape]) -> Values {
        // The values of a region without code are at hand, so only the other region need pay for the merge.
        let (mut merged, sides) = match (then.stmts.is_empty(), otherwise.stmts.is_empty()) {
            (_, true) => (otherwise.yields.clone(), &[true][..]),
            (true, false) => (then.yields.clone(), &[false][..]),
            (false, false) => (shapes.iter().map(|shape| self.constant(shape.ty, 0)).collect(), &[true, false][..]),
        };
        for (position, &side) in sides.iter().enumerate() {
            let (holds, region) = if side { (condition, then) } else { (self.not(condition), otherwise) };
            let active = self.among_active(holds);
            let run = |this: &mut Self| {
                this.scope().active = Some(active);
                let first = this.scope().first;
                let is_usual = this.is_mostly_full(holds);
                this.function().blocks[first].rare |= !is_usual;
                let yields = this.region(region);
                if position + 1 < sides.len() {
                    return yields;
                }
                yields.iter().zip(&merged).map(|(&own, &other)| this.select(holds, own, other)).collect()
            };
            let any = self.any(active);
            merged = self.choose(any, shapes, run, |_| merged.clone());
        }
        merged
    }

    fn is_used(&self, value: Value) -> bool {
        let find = || {
            let mut used = vec![false; self.kernel.types.len()];
            self.kernel.body.iter().for_each(|stmt| stmt.visit_uses(&mut |value| used[value.index()] = true));
            used
        };
        self.used.get_or_init(find)[value.index()]
    }

    /// Carries the lanes that are still in the loop as one more variable. Those that have left keep their values of the
    /// results that are used: in the variable itself, or in one more if that is a scalar.
    fn divergent_loop(&mut self, stmt: &Stmt) {
        let Stmt::Loop { carried, initial, head, condition, body, results } = stmt else {
            unreachable!("it is a loop")
        };
        let mut shapes = self.shapes(carried);
        let mut initial = initial.clone();
        let mut kept = Vec::new();
        for (variable, result) in results.iter().enumerate().filter(|&(_, &result)| self.is_used(result)) {
            let shape = self.shapes(&[*result])[0];
            kept.push((variable, if shape == shapes[variable] { variable } else { shapes.len() }));
            if shape != shapes[variable] {
                shapes.push(shape);
                initial.push(initial[variable]);
            }
        }
        shapes.extend(self.shapes(&[*condition]));
        initial.push(self.scope().active.unwrap_or_else(|| self.constant(Type::Bool, 1)));
        let head = |this: &mut Self, current: &[Value]| {
            this.bind_all(carried, current);
            this.scope().active = current.last().copied();
            this.stmts(head);
            let staying = this.among_active(*condition);
            this.scope().active = Some(staying);
            this.any(staying)
        };
        let body = |this: &mut Self, current: &[Value]| {
            let yields = this.region(body);
            let staying = this.scope().active.expect("the head has set it");
            let mut next = yields.clone();
            next.resize(current.len(), staying);
            for &(variable, keeper) in &kept {
                next[keeper] = this.select(staying, yields[variable], current[keeper]);
            }
            next
        };
        let last = self.repeat(&shapes, &initial, head, body);
        kept.iter().for_each(|&(variable, keeper)| self.bind(results[variable], last[keeper]));
    }

    /// Branches to one of two pieces of code, and gives the values that it returns.
    pub fn choose(
        &mut self,
        condition: Condition,
        shapes: &[Shape],
        then: impl FnOnce(&mut Self) -> Values,
        otherwise: impl FnOnce(&mut Self) -> Values,
    ) -> Values {
        let from = self.function().current;
        let then = self.arm(shapes, then);
        let otherwise = self.arm(shapes, otherwise);
        self.branch(from, condition, [then.0, otherwise.0]);
        let join = self.next_block();
        self.jump(then.1, join, then.2);
        self.jump(otherwise.1, join, otherwise.2);
        self.parameters(shapes)
    }

    /// Lowers code in a scope of its own. Gives its first and last blocks, and the registers of its values.
    fn arm(&mut self, shapes: &[Shape], code: impl FnOnce(&mut Self) -> Values) -> (BlockId, BlockId, Regs) {
        let first = self.open_scope(false);
        let values = code(self);
        let regs = self.arguments(shapes, &values);
        let last = self.scope().latest;
        self.scopes.pop();
        (first, last, regs)
    }

    /// `values = initial; while head(values) { values = body(values) }; values`
    pub fn repeat(
        &mut self,
        shapes: &[Shape],
        initial: &[Value],
        head: impl FnOnce(&mut Self, &[Value]) -> Condition,
        body: impl FnOnce(&mut Self, &[Value]) -> Values,
    ) -> Values {
        let initial = self.arguments(shapes, initial);
        let before = self.function().current;
        let header = self.open_scope(true);
        self.jump(before, header, initial);
        let values = self.parameters(shapes);
        let condition = head(self, &values);
        let tested = self.function().current;
        let (first, last, next) = self.arm(shapes, |this| body(this, &values));
        self.jump(last, header, next);
        self.scopes.pop();
        let after = self.next_block();
        self.branch(tested, condition, [first, after]);
        // The results get registers of their own, so that the variables don't seem to be needed throughout the body.
        let blocks = &mut self.function().blocks;
        blocks[tested].arguments = blocks[header].parameters.clone();
        self.parameters(shapes)
    }

    fn open_scope(&mut self, is_loop: bool) -> BlockId {
        let outer = *self.scope();
        let depth = self.scopes.len();
        let function = self.function();
        let around = &function.blocks[outer.first];
        let first = function.blocks.len();
        function.start_block(depth, if is_loop { first } else { around.loop_header }, around.rare);
        self.scopes.push(Scope { first, latest: first, is_loop, active: outer.active });
        first
    }

    /// Continues the current scope in a new block.
    fn next_block(&mut self) -> BlockId {
        let first = self.scope().first;
        let function = self.function();
        let like = &function.blocks[first];
        let block = function.start_block(like.depth, like.loop_header, like.rare);
        self.scope().latest = block;
        block
    }

    fn jump(&mut self, from: BlockId, to: BlockId, arguments: Regs) {
        let block = &mut self.function().blocks[from];
        block.exit.op = Op::Jump;
        block.successors.push(to);
        block.arguments = arguments;
    }

    fn branch(&mut self, from: BlockId, condition: Condition, to: [BlockId; 2]) {
        let function = self.function();
        function.blocks[from].exit = function.inst(Op::Branch(condition.0), condition.slots());
        function.blocks[from].successors.extend(to);
    }

    /// The class and the number of the registers that carry a value.
    fn carriers(&self, shape: Shape) -> (Class, usize) {
        match shape {
            Shape { ty: Type::Bool, pattern: Pattern::Varying } => {
                (self.target.mask_class(), self.part_count(Width::W32))
            }
            Shape { ty, pattern: Pattern::Varying } => (Class::Vector, self.part_count(Width::of(ty))),
            Shape { ty, .. } => (if ty.is_float() { Class::Vector } else { Class::General }, 1),
        }
    }

    fn arguments(&mut self, shapes: &[Shape], values: &[Value]) -> Regs {
        let mut regs = Regs::new();
        for (&shape, &value) in shapes.iter().zip(values) {
            let (class, count) = self.carriers(shape);
            let parts = match (shape.ty, class) {
                (Type::Bool, Class::General) => Parts::from_elem(self.bits(value), 1),
                (_, Class::General) => Parts::from_elem(self.scalar(value), 1),
                (Type::Bool, _) => self.masks(value, Width::W32),
                _ => self.lanes(value),
            };
            regs.extend(parts[..count].iter().map(|&part| self.function().in_register(class, part)));
        }
        regs
    }

    /// Gives the current block parameters.
    fn parameters(&mut self, shapes: &[Shape]) -> Values {
        let parameter = |&shape: &Shape| {
            let (class, count) = self.carriers(shape);
            let function = self.function();
            let regs: Regs = (0..count).map(|_| function.new_reg(class)).collect();
            function.blocks[function.current].parameters.extend_from_slice(&regs);
            let parts: Parts = regs.into_iter().map(Operand::Reg).collect();
            match (shape.ty, shape.pattern) {
                (Type::Bool, Pattern::Uniform) => self.uniform_bool(parts[0]),
                (Type::Bool, Pattern::Varying) => self.value(Type::Bool, false, Form::Masks(Width::W32, parts)),
                (ty, Pattern::Bits) => self.value(ty, false, Form::Bits { bits: parts[0], mostly_full: true }),
                (ty @ (Type::F32 | Type::F64), Pattern::Uniform) => self.splat_value(ty, parts[0]),
                (ty, Pattern::Uniform) => self.scalar_value(ty, parts[0]),
                (ty, Pattern::Stride(stride)) => self.affine_value(ty, Affine { stride, ..Affine::uniform(parts[0]) }),
                (ty, Pattern::Varying) => self.value(ty, false, Form::Lanes(parts)),
            }
        };
        shapes.iter().map(parameter).collect()
    }
}
