//! The random kernels keep their promises, and the interpreter and the uniformity analysis agree with other ways of
//! running them.

use std::collections::HashSet;

use frit_ir::Compare::Ne;
use frit_ir::random::{self, Case};
use frit_ir::*;

fn cases(count: u64) -> impl Iterator<Item = Case> {
    let sizes = [(1, 1), (8, 8), (4, 2), (16, 16), (12, 4), (64, 64), (96, 32)];
    (0..count).zip(sizes.into_iter().cycle()).map(|(seed, (group, sub_group))| random::case(seed, group, sub_group))
}

/// Replaces each statement, at every depth, by what `replace` gives. It may add values to the types.
fn rewrite(kernel: &Kernel, mut replace: impl FnMut(Stmt, &mut Vec<Type>) -> Vec<Stmt>) -> Kernel {
    fn block(stmts: &mut Vec<Stmt>, replace: &mut impl FnMut(Stmt) -> Vec<Stmt>) {
        for mut stmt in std::mem::take(stmts) {
            if let Stmt::If { then: Region { stmts: first, .. }, otherwise: second, .. }
            | Stmt::Loop { head: first, body: second, .. } = &mut stmt
            {
                block(first, replace);
                block(&mut second.stmts, replace);
            }
            stmts.extend(replace(stmt));
        }
    }
    let mut kernel = kernel.clone();
    block(&mut kernel.body, &mut |stmt| replace(stmt, &mut kernel.types));
    kernel
}

fn visit(kernel: &Kernel, mut see: impl FnMut(Stmt)) {
    rewrite(kernel, |stmt, _| {
        see(stmt);
        Vec::new()
    });
}

/// Statements being written in place of another.
struct Patch<'a>(Vec<Stmt>, &'a mut Vec<Type>);

impl Patch<'_> {
    fn define(&mut self, ty: Type, expr: Expr) -> Value {
        let value = Value(self.1.len() as u32);
        self.1.push(ty);
        self.0.push(Stmt::Let(value, expr));
        value
    }

    fn compare(&mut self, op: Compare, value: Value, bits: u64) -> Value {
        let ty = self.1[value.index()];
        let constant = self.define(ty, Expr::Const(bits & ty.ones()));
        self.define(Type::Bool, Expr::Compare(op, value, constant))
    }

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

#[test]
fn no_unspecified_bits_reach_a_buffer() {
    for case in cases(1000) {
        let scrambled = rewrite(&case.kernel, |stmt, types| {
            let Stmt::Let(value, expr) = stmt else { return vec![stmt] };
            let (ty, mut patch) = (types[value.index()], Patch(Vec::new(), types));
            let result = patch.define(ty, expr);
            let Some(specified) = patch.is_specified(result, expr) else { return vec![stmt] };
            // A NaN in both float types.
            let junk = patch.define(ty, Expr::Const(0xfffa_bcde_ffc1_2345 & ty.ones()));
            patch.0.push(Stmt::Let(value, Expr::Select(specified, result, junk)));
            patch.0
        });
        let found = Case { kernel: Verified::new(scrambled).unwrap(), ..case.clone() }.expected();
        case.check(&found).unwrap();
    }
}

/// This also shows that the cases don't depend on the order of their work-items.
#[test]
fn lockstep_agrees_with_running_each_work_item_alone() {
    let mut compared = 0;
    for case in cases(1000) {
        let mut cooperates = false;
        let mut alone = rewrite(&case.kernel, |stmt, _| {
            cooperates |= stmt == Stmt::Barrier || matches!(stmt, Stmt::Let(_, expr) if expr.is_collective());
            let id = |value, number| vec![Stmt::Let(value, Expr::Scalar(case.scalars.len() as u32 + number))];
            match stmt {
                Stmt::Let(value, Expr::LocalId) => id(value, 0),
                Stmt::Let(value, Expr::SubGroupId) => id(value, 1),
                Stmt::Let(value, Expr::LaneId) => id(value, 2),
                _ => vec![stmt],
            }
        });
        if cooperates {
            continue;
        }
        alone.scalars.extend([Type::I32; 3]);
        let alone = Verified::new(Kernel { group_size: 1, sub_group_size: 1, ..alone }).unwrap();
        let mut buffers = case.buffers.clone();
        for group in (0..case.groups).rev() {
            for local_id in (0..case.kernel.group_size).rev() {
                let ids = [local_id, local_id / case.kernel.sub_group_size, local_id % case.kernel.sub_group_size];
                let scalars = [&case.scalars[..], &ids.map(u64::from)].concat();
                interpret(&alone, group..group + 1, &scalars, &mut buffers).unwrap();
            }
        }
        case.check(&buffers).unwrap();
        compared += 1;
    }
    assert!(compared > 300, "only {compared} cases have no barrier or collective");
}

#[test]
fn optimizing_keeps_every_bit() {
    for case in cases(1500) {
        let kernel = optimize(&optimize(&case.kernel, |_| true).unwrap(), |_| true).unwrap();
        case.check(&Case { kernel, ..case.clone() }.expected()).unwrap();
    }
}

#[test]
fn only_stores_that_agree_race() {
    for Case { kernel, groups, scalars, mut buffers } in cases(300) {
        let races = find_races(&kernel, 0..groups, &scalars, &mut buffers).unwrap();
        let is_agreed = |race: &Race| race.kind == RaceKind::WriteWrite && race.items[0].group == race.items[1].group;
        assert!(races.iter().all(is_agreed), "{}: {races:?}", kernel.name);
    }
}

/// Checks values as a kernel reports them: all active work-items store their id to one extra buffer, then their value
/// to a second one, at the index that says over how many work-items it should be equal.
struct Reports {
    buffers: Vec<Vec<u64>>,
    ids: Vec<u64>,
    values: Vec<u64>,
    compared: usize,
}

impl Buffers for Reports {
    fn load(&mut self, buffer: usize, index: i64, dtype: DType) -> Option<u64> {
        self.buffers.load(buffer, index, dtype)
    }

    fn store(&mut self, buffer: usize, index: i64, dtype: DType, bits: u64) -> Option<()> {
        match buffer.checked_sub(self.buffers.len()) {
            None => return self.buffers.store(buffer, index, dtype, bits),
            Some(0) => self.ids.push(bits),
            Some(_) => {
                let (position, set) = (self.values.len(), |id: u64| id / index.cast_unsigned());
                if position > 0 && set(self.ids[position - 1]) == set(self.ids[position]) {
                    assert_eq!(self.values[position - 1], bits, "a value differs among {index} work-items");
                    self.compared += 1;
                }
                self.values.push(bits);
                if self.values.len() == self.ids.len() {
                    self.ids.clear();
                    self.values.clear();
                }
            }
        }
        Some(())
    }
}

#[test]
fn values_are_as_uniform_as_the_analysis_says() {
    let types = [Type::I32, Type::Bool, Type::I32, Type::I64, Type::U32, Type::U64, Type::F32, Type::F64];
    let mut compared = 0;
    for Case { kernel, groups, scalars, buffers } in cases(300) {
        let report = |patch: &mut Patch, value: Value| {
            let among = match kernel.uniformity(value) {
                Uniformity::Launch | Uniformity::Group => kernel.group_size,
                Uniformity::SubGroup => kernel.sub_group_size,
                Uniformity::Varying => return,
            };
            let (index, id) =
                (patch.define(Type::I32, Expr::Const(among.into())), patch.define(Type::I32, Expr::LocalId));
            let buffer = types.iter().rposition(|&ty| ty == kernel.type_of(value)).unwrap();
            for (buffer, value) in [(0, id), (buffer, value)] {
                let access = Access { memory: MemoryId((kernel.memories.len() + buffer) as u32), index, mask: None };
                patch.0.push(Stmt::Store { access, values: [value].into_iter().collect(), streaming: false });
            }
        };
        let mut reporting = rewrite(&kernel, |stmt, types| {
            let mut patch = Patch(vec![stmt.clone()], types);
            match stmt {
                Stmt::Let(_, Expr::Const(_))
                | Stmt::Store { .. }
                | Stmt::Atomic { .. }
                | Stmt::Prefetch(_)
                | Stmt::Barrier => {}
                Stmt::Let(value, _) => report(&mut patch, value),
                Stmt::LoadRun { results, .. } | Stmt::If { results, .. } | Stmt::Loop { results, .. } => {
                    results.into_iter().for_each(|value| report(&mut patch, value));
                }
            }
            patch.0
        });
        reporting.memories.extend(types.map(|ty| Memory::Buffer { dtype: ty.dtype(), writable: true }));
        let mut reports = Reports { buffers, ids: Vec::new(), values: Vec::new(), compared };
        interpret(&Verified::new(reporting).unwrap(), 0..groups, &scalars, &mut reports).unwrap();
        compared = reports.compared;
    }
    assert!(compared > 100_000);
}

#[test]
fn every_operation_appears_on_every_type_both_uniform_and_varying() {
    let (mut operations, mut accesses) = (HashSet::new(), HashSet::new());
    for Case { kernel, .. } in cases(1500) {
        let varies = |value| kernel.uniformity(value) == Uniformity::Varying;
        let mut access = |is_store: bool, len: usize, Access { memory, index, mask }| {
            accesses.insert((is_store, kernel.memory(memory).dtype(), len, kernel.type_of(index), mask.is_some()));
        };
        visit(&kernel, |stmt| match stmt {
            Stmt::Let(_, Expr::Load(load)) => access(false, 1, load),
            Stmt::LoadRun { results, access: load } => access(false, results.len(), load),
            Stmt::Store { access: store, values, .. } => access(true, values.len(), store),
            Stmt::Let(value, expr) => {
                let name = match expr {
                    Expr::Unary(op, _) => format!("{op:?}"),
                    Expr::Binary(op, ..) => format!("{op:?}"),
                    Expr::Compare(op, ..) => format!("{op:?}"),
                    Expr::MulAdd(..)
                    | Expr::Select(..)
                    | Expr::Convert(_)
                    | Expr::Bitcast(_)
                    | Expr::ShuffleXor(..) => {
                        format!("{:?}", std::mem::discriminant(&expr))
                    }
                    _ => return,
                };
                let from = kernel.type_of(expr.operands().last().unwrap());
                operations.insert((name, from, kernel.type_of(value), varies(value)));
            }
            _ => {}
        });
    }
    let (unary, binary, compare) = (6 + 5 + 6 * 2, 6 * 6 + 2 + 3 * 5 + 2 * 4, 4 * 6);
    let (mul_add, select, convert, bitcast, shuffle) = (2, 7, 6 * 5, 6 * 2, 6);
    assert_eq!(operations.len(), 2 * (unary + binary + compare + mul_add + select + convert + bitcast + shuffle));
    let runs = DType::NATIVE.iter().map(|dtype| if dtype.size() == 8 { 2 } else { 3 }).sum::<usize>();
    assert_eq!(accesses.len(), runs * 2 * 2 * 2);
}

#[test]
fn the_largest_groups_fit_every_device() {
    let limits = Capabilities::gpu(1);
    for seed in 0..20 {
        let case = random::case(seed, limits.max_group_size, 32);
        let bytes =
            |memory: &Memory| if let Memory::Local { dtype, len } = memory { dtype.size() * *len as usize } else { 0 };
        assert!(case.kernel.memories.iter().map(bytes).sum::<usize>() <= limits.local_memory_bytes);
        assert!(8 * (case.scalars.len() + case.buffers.len()) <= limits.argument_bytes);
        let mut found = case.expected();
        *found.last_mut().unwrap().last_mut().unwrap() ^= 1;
        assert!(case.check(&found).unwrap_err().starts_with(&format!("random_{seed}: the ")));
    }
}
