//! The interpreter's register file: one `u64` for each value in each work-item, in one allocation.
//!
//! Registers are laid out in the order of their definitions, so an expression's operands lie before its result.

use crate::{Expr, Kernel, Stmt, Value, primitive};

pub(super) struct Registers<'a> {
    kernel: &'a Kernel,
    lanes: usize,
    /// Where each value's lanes start in `bits`.
    starts: Vec<usize>,
    bits: Vec<u64>,
}

impl<'a> Registers<'a> {
    /// Registers with the constants, the scalars and the local ids in place.
    pub(super) fn new(kernel: &'a Kernel, scalars: &[u64]) -> Self {
        let lanes = kernel.group_size as usize;
        let values = kernel.types.len();
        let mut registers = Self { kernel, lanes, starts: vec![0; values], bits: Vec::with_capacity(values * lanes) };
        registers.lay_out(&kernel.body, scalars);
        registers
    }

    fn add(&mut self, values: &[Value], lane: impl Fn(u64) -> u64) {
        for value in values {
            self.starts[value.index()] = self.bits.len();
            self.bits.extend((0..self.lanes as u64).map(&lane));
        }
    }

    fn lay_out(&mut self, stmts: &[Stmt], scalars: &[u64]) {
        let width = u64::from(self.kernel.sub_group_size);
        for stmt in stmts {
            match *stmt {
                Stmt::Let(value, Expr::Const(bits)) => self.add(&[value], |_| bits),
                Stmt::Let(value, Expr::Scalar(index)) => {
                    let bits = scalars[index as usize] & self.kernel.type_of(value).ones();
                    self.add(&[value], |_| bits);
                }
                Stmt::Let(value, Expr::LocalId) => self.add(&[value], |lane| lane),
                Stmt::Let(value, Expr::SubGroupId) => self.add(&[value], |lane| lane / width),
                Stmt::Let(value, Expr::LaneId) => self.add(&[value], |lane| lane % width),
                Stmt::Atomic { result, .. } => self.add(result.as_slice(), |_| 0),
                Stmt::Let(value, _) => self.add(&[value], |_| 0),
                Stmt::LoadRun { ref results, .. } => self.add(results, |_| 0),
                Stmt::If { ref then, ref otherwise, ref results, .. } => {
                    self.lay_out(&then.stmts, scalars);
                    self.lay_out(&otherwise.stmts, scalars);
                    self.add(results, |_| 0);
                }
                Stmt::Loop { ref carried, ref head, ref body, ref results, .. } => {
                    self.add(carried, |_| 0);
                    self.lay_out(head, scalars);
                    self.lay_out(&body.stmts, scalars);
                    self.add(results, |_| 0);
                }
                Stmt::Store { .. } | Stmt::Prefetch(_) | Stmt::Barrier | Stmt::Escape(_) => {}
            }
        }
    }

    pub(super) fn get(&self, value: Value) -> &[u64] {
        &self.bits[self.starts[value.index()]..][..self.lanes]
    }

    /// The lanes of `result`, and a way to read the values that are defined before it.
    pub(super) fn split<'r>(&'r mut self, result: Value) -> (&'r mut [u64], impl Fn(Value) -> &'r [u64]) {
        let starts = &self.starts[..];
        let lanes = self.lanes;
        let (before, rest) = self.bits.split_at_mut(starts[result.index()]);
        let before = &*before;
        (&mut rest[..lanes], move |value: Value| &before[starts[value.index()]..][..lanes])
    }

    /// Copies each source to its target, which is another value, in the active lanes.
    pub(super) fn assign(&mut self, targets: &[Value], sources: &[Value], active: &[bool]) {
        for (target, source) in targets.iter().zip(sources) {
            let ranges =
                [target, source].map(|value| self.starts[value.index()]).map(|start| start..start + self.lanes);
            let [target, source] = self.bits.get_disjoint_mut(ranges).expect("the values differ");
            for ((target, &source), &active) in target.iter_mut().zip(&*source).zip(active) {
                *target = if active { source } else { *target };
            }
        }
    }

    /// Evaluates anything but a load. Nothing traps, so the inactive lanes are computed along with the rest.
    pub(super) fn compute(&mut self, result: Value, expr: Expr, group: u32) {
        let kernel = self.kernel;
        let ty = kernel.type_of(result);
        let width = kernel.sub_group_size as usize;
        let (out, get) = self.split(result);
        match expr {
            Expr::Const(_) | Expr::Scalar(_) | Expr::LocalId | Expr::SubGroupId | Expr::LaneId => {}
            Expr::Approximate(op, a) => primitive::approximate(op, out, get(a)),
            Expr::GroupId => out.fill(group.into()),
            Expr::Unary(op, a) => primitive::unary(op, ty, out, get(a)),
            Expr::Binary(op, a, b) => primitive::binary(op, ty, out, get(a), get(b)),
            Expr::Compare(op, a, b) => primitive::compare(op, kernel.type_of(a), out, get(a), get(b)),
            Expr::MulAdd(a, b, c) => primitive::mul_add(ty, out, get(a), get(b), get(c)),
            Expr::Select(condition, a, b) => {
                for (((out, &condition), &a), &b) in out.iter_mut().zip(get(condition)).zip(get(a)).zip(get(b)) {
                    *out = if condition != 0 { a } else { b };
                }
            }
            Expr::Convert(a) => primitive::convert(kernel.type_of(a), ty, out, get(a)),
            Expr::FromHalf(a) => primitive::from_half(out, get(a)),
            Expr::ToHalf(a) => primitive::to_half(out, get(a)),
            Expr::Bitcast(a) | Expr::AssumeUniform(a) => out.copy_from_slice(get(a)),
            Expr::ShuffleXor(a, lanes) => permute(out, get(a), |lane| lane ^ lanes as usize),
            Expr::BroadcastFirst(a) => permute(out, get(a), |lane| lane & !(width - 1)),
            Expr::Shuffle(a, lanes) => {
                let lanes = get(lanes);
                permute(out, get(a), |lane| lane & !(width - 1) | lanes[lane] as usize & (width - 1));
            }
            Expr::Ballot(a) => {
                for (out, votes) in out.chunks_mut(width).zip(get(a).chunks(width)) {
                    out.fill(votes.iter().rev().fold(0, |bits, vote| bits << 1 | vote));
                }
            }
            Expr::Load(_) => unreachable!("loads go through memory"),
        }
    }
}

fn permute(out: &mut [u64], a: &[u64], source: impl Fn(usize) -> usize) {
    out.iter_mut().enumerate().for_each(|(lane, out)| *out = a[source(lane)]);
}
