//! Square roots of `f32` in code that waits for a slow divider. One of a value's vectors takes multiply-adds meanwhile.
//!
//! One step of Newton's method brings the hardware's estimate within about an ulp. A second one is taken twice, with a
//! slope that is too steep and with one that is too flat, so the true root lies between its two results. Where they round
//! alike, that is the correctly rounded root. Elsewhere, which is rare but for zeros and the like, the divider finds it.

use frit_ir::{Binary, Compare, Expr, Stmt, Type, Unary, Value, Values};

use super::control::Shape;
use super::lowering::{Condition, Form, Lowering};
use super::patterns::Pattern;
use super::{Operand, Target, Test, Width};

/// Below this, a residual may underflow.
const LEAST_OPERAND: f32 = 1.0 / (1u128 << 100) as f32;
/// The other instructions that a CPU runs while it takes a root or a quotient.
const WHILE_DIVIDING: usize = 14;
/// With fewer vectors in a value, the multiply-adds would become the limit.
const LEAST_VECTORS: usize = 4;

fn splat(number: f32) -> Operand {
    Operand::splat(Width::W32, number.to_bits().into())
}

impl<T: Target> Lowering<'_, T> {
    /// Whether these statements have a quotient for each of their roots, and too little else to fill the time of those.
    pub fn waits_for_divider(&self, stmts: &[Stmt]) -> bool {
        if !self.target.has_slow_divider() || self.part_count(Width::W32) < LEAST_VECTORS {
            return false;
        }
        let mut roots = 0;
        let mut quotients = 0;
        let mut others = 0;
        for stmt in stmts {
            let Stmt::Let(value, expr) = *stmt else { continue };
            match (expr, self.kernel.type_of(value)) {
                _ if self.patterns[value.index()] != Pattern::Varying => {}
                (Expr::Unary(Unary::Sqrt, _), Type::F32) => roots += 1,
                (Expr::Binary(Binary::Div, ..), Type::F32) => quotients += 1,
                _ => others += 1,
            }
        }
        (1..=quotients).contains(&roots) && others < (roots + quotients) * WHILE_DIVIDING
    }

    /// Lowers a statement if it takes the roots of varying `f32`.
    pub fn shared_root(&mut self, stmt: &Stmt) -> Option<()> {
        let Stmt::Let(value, Expr::Unary(Unary::Sqrt, operand)) = *stmt else { return None };
        (self.held(operand).ty == Type::F32 && !self.held(operand).uniform).then_some(())?;
        let mut parts = self.lanes(operand);
        parts[1..].iter_mut().for_each(|part| *part = self.target.unary(Unary::Sqrt, Type::F32, *part));
        let first = self.root_by_steps(parts[0]);
        parts[0] = self.lanes(first)[0];
        let roots = self.value(Type::F32, false, Form::Lanes(parts));
        self.bind(value, roots);
        Some(())
    }

    /// One vector's roots. They cross the branch in one register, as a uniform value does.
    fn root_by_steps(&mut self, x: Operand) -> Value {
        let ty = Type::F32;
        let target = &mut *self.target;
        let estimate = target.estimate_rsqrt(x);
        let margin = 2.0 * target.estimate_error();
        let [steep, flat] =
            [1.0 + margin, 1.0 - margin].map(|factor| target.binary(Binary::Mul, ty, estimate, splat(-0.5 * factor)));
        let first = target.binary(Binary::Mul, ty, x, estimate);
        let negated = target.unary(Unary::Neg, ty, x);
        let excess = target.mul_add(Width::W32, [first, first, negated]);
        let second = target.mul_add(Width::W32, [excess, steep, first]);
        let excess = target.mul_add(Width::W32, [second, second, negated]);
        let [root, other] = [steep, flat].map(|slope| target.mul_add(Width::W32, [excess, slope, second]));

        let differ = target.compare(Compare::Ne, ty, root, other);
        let is_tiny = target.compare(Compare::Lt, ty, x, splat(LEAST_OPERAND));
        let needs_divider = Condition(Test::AnyLane(Width::W32), [target.mask_binary(Binary::Or, differ, is_tiny); 2]);
        let by_divider = |this: &mut Self| {
            let block = this.scope().first;
            this.function().blocks[block].rare = true;
            let root = this.target.unary(Unary::Sqrt, ty, x);
            Values::from_elem(this.splat_value(ty, root), 1)
        };
        let by_steps = |this: &mut Self| Values::from_elem(this.splat_value(ty, root), 1);
        self.choose(needs_divider, &[Shape { ty, pattern: Pattern::Uniform }], by_divider, by_steps)[0]
    }
}
