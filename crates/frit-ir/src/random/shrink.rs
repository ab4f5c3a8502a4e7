//! Makes a failing case smaller, one change at a time, for as long as it still fails and has no [flaw](Case::flaw).

use super::{Case, rewrite};
use crate::{Expr, Kernel, MemoryId, Stmt, Type, Value, Verified, dead_code};

/// What takes a statement's place, and the values that then stand for others.
type Change = (Vec<Stmt>, Vec<(Value, Value)>);

impl Case {
    /// A case that `fails` as this one does, and from which no single thing can be taken.
    pub fn shrunk(mut self, fails: impl Fn(&Self) -> bool) -> Self {
        // Stores that newly meet in one place need not agree.
        let is_better = |new: &Self, old: &Self| {
            new.size() < old.size() && new.flaw().is_none() && new.races().len() <= old.races().len() && fails(new)
        };
        loop {
            let size = self.size();
            // From the end, since all that leads to a store goes with it.
            for nth in (0..statements(&self.kernel).len()).rev() {
                let mut candidates = self.with_statement_changed(nth).into_iter();
                self = candidates.find(|case| is_better(case, &self)).unwrap_or(self);
            }
            while let Some(case) = self.with_less_input().find(|case| is_better(case, &self)) {
                self = case;
            }
            if self.size() == size {
                return self;
            }
        }
    }

    /// The code counts first, and then the launch.
    fn size(&self) -> (usize, usize) {
        let mut code = 0;
        for stmt in &self.kernel.body {
            stmt.visit(&mut |stmt| code += usize::from(!matches!(stmt, Stmt::Let(_, Expr::Const(_)))));
            stmt.visit_uses(&mut |_| code += 1);
        }
        let elements = self.buffers.iter().flatten().map(|&bits| 1 + usize::from(bits != 0)).sum::<usize>();
        let arguments = self.kernel.memories.len() + self.scalars.len();
        (code, elements + arguments + (self.groups + self.kernel.group_size) as usize)
    }

    fn with_kernel(&self, kernel: Kernel) -> Option<Self> {
        Some(Self { kernel: Verified::new(kernel).ok()?, ..self.clone() })
    }

    fn with_statement_changed(&self, nth: usize) -> Vec<Self> {
        let apply = |(stmts, names): Change| {
            let mut numbers = 0..;
            let mut kernel =
                rewrite(&self.kernel, |stmt, _| if numbers.next() == Some(nth) { stmts.clone() } else { vec![stmt] });
            let mut new = |value| names.iter().find(|(old, _)| *old == value).map_or(value, |&(_, new)| new);
            kernel.body.iter_mut().for_each(|stmt| stmt.rename_uses(&mut new));
            dead_code::remove(&mut kernel);
            self.with_kernel(kernel)
        };
        let stmt = statements(&self.kernel).into_iter().nth(nth);
        stmt.into_iter().flat_map(|stmt| self.changes(stmt)).filter_map(apply).collect()
    }

    /// The verifier sorts out those of the wrong type.
    fn changes(&self, stmt: Stmt) -> Vec<Change> {
        let constant = |value: Value, number: u8| {
            let bits = match self.kernel.type_of(value) {
                Type::F32 => f32::from(number).to_bits().into(),
                Type::F64 => f64::from(number).to_bits(),
                _ => number.into(),
            };
            Stmt::Let(value, Expr::Const(bits))
        };
        let constants = |number| (stmt.results().iter().map(|&value| constant(value, number)).collect(), Vec::new());
        let paired = |old: &[Value], new: &[Value]| old.iter().copied().zip(new.iter().copied()).collect::<Vec<_>>();
        let mut changes: Vec<Change> = [0, 1, 2].map(constants).into_iter().collect();
        changes.dedup();
        match &stmt {
            &Stmt::Let(value, Expr::Scalar(index)) => {
                changes.push((vec![Stmt::Let(value, Expr::Const(self.scalars[index as usize]))], Vec::new()));
            }
            &Stmt::Let(value, expr) => {
                changes.extend(expr.operands().map(|operand| (Vec::new(), vec![(value, operand)])));
                changes.push((vec![Stmt::Let(value, Expr::LocalId)], Vec::new()));
            }
            Stmt::If { then, otherwise, results, .. } => {
                changes.extend([then, otherwise].map(|taken| (taken.stmts.clone(), paired(results, &taken.yields))));
            }
            Stmt::Loop { carried, initial, head, body, results, .. } => {
                let first = paired(carried, initial);
                let after_one_turn = body
                    .yields
                    .iter()
                    .map(|&value| first.iter().find(|(old, _)| *old == value).map_or(value, |&(_, new)| new));
                let last = paired(results, &after_one_turn.collect::<Vec<_>>());
                changes.push((Vec::new(), paired(results, initial)));
                changes.push(([&head[..], &body.stmts].concat(), [first, last].concat()));
            }
            _ => {}
        }
        for nth in 0..stmt.results().len() {
            let mut less = stmt.clone();
            match &mut less {
                Stmt::If { then, otherwise, results, .. } => {
                    let [_, _, result] =
                        [&mut then.yields, &mut otherwise.yields, results].map(|list| list.remove(nth));
                    changes.push((vec![less, constant(result, 0)], Vec::new()));
                }
                Stmt::Loop { carried, initial, body, results, .. } => {
                    let [carried, initial, _, result] =
                        [carried, initial, &mut body.yields, results].map(|list| list.remove(nth));
                    changes.push((vec![less], vec![(carried, initial), (result, initial)]));
                }
                _ => {}
            }
        }
        let mut unmasked = stmt;
        if unmasked.access_mut().and_then(|access| access.mask.take()).is_some() {
            changes.push((vec![unmasked], Vec::new()));
        }
        changes
    }

    fn with_less_input(&self) -> impl Iterator<Item = Self> + use<> {
        let mut cases = vec![self.without_unused_arguments()];
        cases
            .extend(self.with_kernel(Kernel { group_size: self.kernel.group_size / 2, ..Kernel::clone(&self.kernel) }));
        cases.extend((self.groups > 1).then(|| Self { groups: self.groups - 1, ..self.clone() }));
        for (nth, buffer) in self.buffers.iter().enumerate() {
            let last_nonzero = buffer.iter().rposition(|&bits| bits != 0).unwrap_or(0);
            let zeros_from = |start: usize| [&buffer[..start], &vec![0; buffer.len() - start]].concat();
            for less in [zeros_from(0), buffer[..buffer.len().div_ceil(2)].to_vec(), zeros_from(last_nonzero / 2)] {
                let mut case = self.clone();
                case.buffers[nth] = less;
                cases.push(case);
            }
        }
        cases.into_iter()
    }

    fn without_unused_arguments(&self) -> Self {
        fn renumbered(used: &mut Vec<u32>, old: u32) -> u32 {
            used.extend((!used.contains(&old)).then_some(old));
            used.iter().position(|&own| own == old).expect("it was added") as u32
        }
        let mut memories = Vec::new();
        let mut scalars = Vec::new();
        let mut kernel = rewrite(&self.kernel, |mut stmt, _| {
            if let Stmt::Let(_, Expr::Scalar(index)) = &mut stmt {
                *index = renumbered(&mut scalars, *index);
            } else if let Stmt::Prefetch(access) = &mut stmt {
                access.memory.0 = renumbered(&mut memories, access.memory.0);
            } else if let Some(access) = stmt.access_mut() {
                access.memory.0 = renumbered(&mut memories, access.memory.0);
            }
            vec![stmt]
        });
        kernel.memories = memories.iter().map(|&old| self.kernel.memory(MemoryId(old)).clone()).collect();
        kernel.scalars = scalars.iter().map(|&old| self.kernel.scalars[old as usize]).collect();
        let buffer = |&old: &u32| Some(self.buffers[self.kernel.buffers().position(|id| id.0 == old)?].clone());
        Self {
            kernel: Verified::new(kernel).expect("only numbers have changed"),
            groups: self.groups,
            scalars: scalars.iter().map(|&old| self.scalars[old as usize]).collect(),
            buffers: memories.iter().filter_map(buffer).collect(),
        }
    }
}

/// All of them, in the order in which [`rewrite`] meets them.
fn statements(kernel: &Kernel) -> Vec<Stmt> {
    let mut all = Vec::new();
    rewrite(kernel, |stmt, _| {
        all.push(stmt.clone());
        vec![stmt]
    });
    all
}
