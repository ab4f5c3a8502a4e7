//! Finds what would let a correct back end differ from the interpreter, but for the order of a work-group's stores.
//! Of the orders of atomics, it tries two.

use super::{Case, Patch, rewrite};
use crate::Compare::Ne;
use crate::{
    Access, Binary, Compare, Expr, Kernel, Memory, MemoryId, Race, RaceKind, Stmt, Type, Unary, Value, Verified,
    find_races, interpret,
};

/// A loop that takes more turns than this counts as endless.
const MOST_TURNS: usize = 1 << 12;

impl Case {
    /// Why the launch has no one right result, if it hasn't.
    pub fn flaw(&self) -> Option<String> {
        let run = |kernel: Kernel| {
            let kernel = Verified::new(kernel).expect("the change is valid");
            let mut buffers = self.buffers.clone();
            interpret(&kernel, 0..self.groups, &self.scalars, &mut buffers).map_err(|fault| fault.to_string())?;
            self.check(&buffers)
        };
        let bounded = bounded(&self.kernel);
        let varied = || run(with_zeroed_locals(&reordered(&scrambled(&bounded))));
        run(bounded.clone()).and_then(|()| varied()).err().or_else(|| {
            // A work-group may store one uniform value to one place.
            let is_agreed =
                |race: &Race| race.kind == RaceKind::WriteWrite && race.items[0].group == race.items[1].group;
            self.races().into_iter().find(|race| !is_agreed(race)).map(|race| format!("{race:?}"))
        })
    }

    pub(super) fn races(&self) -> Vec<Race> {
        find_races(&self.kernel, 0..self.groups, &self.scalars, &mut self.buffers.clone()).expect("it doesn't fault")
    }
}

/// Each loop reads a table at the number of its turn, so that an endless one faults.
fn bounded(kernel: &Kernel) -> Kernel {
    let memory = MemoryId(kernel.memories.len() as u32);
    let mut bounded = rewrite(kernel, |mut stmt, types| {
        let Stmt::Loop { carried, initial, body, results, .. } = &mut stmt else { return vec![stmt] };
        let mut patch = Patch(Vec::new(), types);
        let [zero, one] = [0, 1].map(|n| patch.define(Type::I32, Expr::Const(n)));
        let turn = patch.new_value(Type::I32);
        let mut before = std::mem::take(&mut patch.0);
        patch.define(Type::I32, Expr::Load(Access { memory, index: turn, mask: None }));
        body.yields.push(patch.define(Type::I32, Expr::Binary(Binary::Add, turn, one)));
        body.stmts.append(&mut patch.0);
        carried.push(turn);
        initial.push(zero);
        results.push(patch.new_value(Type::I32));
        before.push(stmt);
        before
    });
    bounded.memories.push(Memory::Table { ty: Type::I32, bits: vec![0; MOST_TURNS] });
    bounded
}

/// Each unspecified result is another than the interpreter's.
fn scrambled(kernel: &Kernel) -> Kernel {
    rewrite(kernel, |stmt, types| {
        let Stmt::Let(value, expr) = stmt else { return vec![stmt] };
        let ty = types[value.index()];
        let mut patch = Patch(Vec::new(), types);
        let result = patch.define(ty, expr);
        let Some(specified) = patch.is_specified(result, expr) else { return vec![stmt] };
        // A NaN in both float types.
        let junk = patch.define(ty, Expr::Const(0xfffa_bcde_ffc1_2345 & ty.ones()));
        patch.0.push(Stmt::Let(value, Expr::Select(specified, result, junk)));
        patch.0
    })
}

/// The odd work-items make each atomic access before the even ones.
fn reordered(kernel: &Kernel) -> Kernel {
    rewrite(kernel, |stmt, types| {
        let Stmt::Atomic { access, effect, result } = stmt else { return vec![stmt] };
        let mut patch = Patch(Vec::new(), types);
        let [id, one] = [Expr::LocalId, Expr::Const(1)].map(|expr| patch.define(Type::I32, expr));
        let parity = patch.define(Type::I32, Expr::Binary(Binary::And, id, one));
        let turns = [1, 0].map(|wanted| patch.compare(Compare::Eq, parity, wanted));
        let olds = turns.map(|turn| {
            let mask = access.mask.map_or(turn, |mask| patch.define(Type::Bool, Expr::Binary(Binary::And, mask, turn)));
            let result = result.map(|result| patch.new_value(patch.1[result.index()]));
            patch.0.push(Stmt::Atomic { access: Access { mask: Some(mask), ..access }, effect, result });
            result
        });
        if let (Some(result), [Some(odd), Some(even)]) = (result, olds) {
            patch.0.push(Stmt::Let(result, Expr::Select(turns[0], odd, even)));
        }
        patch.0
    })
}

/// Local memory starts as zeros, which it doesn't in the interpreter.
fn with_zeroed_locals(kernel: &Kernel) -> Kernel {
    let mut types = kernel.types.clone();
    let mut patch = Patch(Vec::new(), &mut types);
    let id = patch.define(Type::I32, Expr::LocalId);
    for (memory, described) in (0..).map(MemoryId).zip(&kernel.memories) {
        let Memory::Local { len, .. } = *described else { continue };
        let zero = patch.define(Type::of(described.dtype()), Expr::Const(0));
        for first in (0..len).step_by(kernel.group_size as usize) {
            let first = patch.define(Type::I32, Expr::Const(first.into()));
            let index = patch.define(Type::I32, Expr::Binary(Binary::Add, first, id));
            let access = Access { memory, index, mask: Some(patch.compare(Compare::Lt, index, len.into())) };
            patch.0.push(Stmt::Store { access, values: [zero].into_iter().collect(), streaming: false });
        }
    }
    let body = [&patch.0[..], &[Stmt::Barrier], &kernel.body].concat();
    Kernel { body, types, ..kernel.clone() }
}

impl Patch<'_> {
    /// A `Bool` that holds where the IR specifies the bits of `result`, unless it always does.
    fn is_specified(&mut self, result: Value, expr: Expr) -> Option<Value> {
        let ty = self.1[result.index()];
        let (op, a, b) = match expr {
            Expr::Unary(Unary::Neg | Unary::Abs, _) => return None,
            Expr::Unary(..) | Expr::Binary(..) | Expr::MulAdd(..) | Expr::Convert(_) if ty.is_float() => {
                return Some(self.define(Type::Bool, Expr::Compare(Compare::Eq, result, result)));
            }
            Expr::Binary(Binary::Shl | Binary::Shr, _, count) => {
                let low = self.define(ty, Expr::Const((ty.bits() - 1).into()));
                let low = self.define(ty, Expr::Binary(Binary::And, count, low));
                return Some(self.define(Type::Bool, Expr::Compare(Compare::Eq, low, count)));
            }
            Expr::Binary(Binary::Div, x, y) => {
                let least = if ty.is_signed() { ty.ones() / 2 + 1 } else { return Some(self.compare(Ne, y, 0)) };
                let fits = Expr::Binary(Binary::Or, self.compare(Ne, x, least), self.compare(Ne, y, u64::MAX));
                (Binary::And, self.define(Type::Bool, fits), self.compare(Ne, y, 0))
            }
            Expr::Convert(x) if self.1[x.index()].is_float() => {
                let from = self.1[x.index()];
                let bits = |x: f64| if from == Type::F32 { (x as f32).to_bits().into() } else { x.to_bits() };
                let end = 2f64.powi(ty.bits() as i32 - i32::from(ty.is_signed()));
                let whole = self.define(from, Expr::Unary(Unary::Trunc, x));
                let below = self.compare(Compare::Lt, whole, bits(if ty.is_signed() { -end } else { 0.0 }));
                (Binary::Xor, below, self.compare(Compare::Lt, whole, bits(end)))
            }
            _ => return None,
        };
        Some(self.define(Type::Bool, Expr::Binary(op, a, b)))
    }
}
