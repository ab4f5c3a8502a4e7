//! The random kernels keep their promises, and the interpreter and the uniformity analysis agree with other ways of
//! running them.

use std::collections::HashSet;

use frit_ir::random::{self, Case, Patch, rewrite};
use frit_ir::*;

fn cases(count: u64) -> impl Iterator<Item = Case> {
    let sizes = [(1, 1), (8, 8), (4, 2), (16, 16), (12, 4), (64, 64), (96, 32)];
    (0..count).zip(sizes.into_iter().cycle()).map(|(seed, (group, sub_group))| random::case(seed, group, sub_group))
}

fn visit(kernel: &Kernel, mut see: impl FnMut(Stmt)) {
    rewrite(kernel, |stmt, _| {
        see(stmt);
        Vec::new()
    });
}

#[test]
fn each_case_has_one_right_result() {
    cases(1000).for_each(|case| assert_eq!(case.flaw(), None));
}

#[test]
fn endless_loops_races_and_unspecified_results_are_flaws() {
    let flaw = |code: fn(&Builder, MemoryId) -> Value| {
        let b = Builder::new("flawed", 8, 8);
        let x = b.buffer(DType::I32, true);
        b.store(x, b.local_id(), None, code(&b, x));
        Case { kernel: Verified::new(b.finish()).unwrap(), groups: 1, scalars: Vec::new(), buffers: vec![vec![0; 8]] }
            .flaw()
    };
    assert_eq!(flaw(|b, x| b.load(x, b.local_id(), None)), None);
    assert!(flaw(|b, x| b.load(x, b.int(Type::I32, 0), None)).unwrap().contains("ReadWrite"));
    assert!(flaw(|b, x| b.div(b.local_id(), b.load(x, b.local_id(), None))).unwrap().contains("instead of"));
    assert!(flaw(|b, _| b.load(b.local(DType::I32, 8), b.local_id(), None)).unwrap().contains("instead of"));
    let ticket = |b: &Builder, _| {
        let counter = b.local(DType::I32, 8);
        let zero = b.int(Type::I32, 0);
        b.store(counter, b.local_id(), None, zero);
        b.barrier();
        b.atomic(frit_ir::Atomic::Add, counter, zero, None, b.int(Type::I32, 1))
    };
    assert!(flaw(ticket).unwrap().contains("instead of"));
    let endless = |b: &Builder, _| b.while_loop(&[b.local_id()], |i| b.lt(i[0], b.int(Type::I32, 4)), |i| [i[0]])[0];
    assert!(flaw(endless).unwrap().contains("out of bounds"));
}

#[test]
fn a_case_shrinks_to_what_makes_it_fail() {
    let has = |case: &Case, wanted: fn(&Stmt) -> bool| case.kernel.body.iter().any(|s| s.contains(&mut |s| wanted(s)));
    let fails = |case: &Case| {
        has(case, |stmt| *stmt == Stmt::Barrier)
            && has(case, |stmt| matches!(stmt, Stmt::Let(_, Expr::Binary(Binary::Xor, ..))))
    };
    let failing: Vec<Case> = cases(40).filter(|case| case.kernel.group_size <= 16 && fails(case)).collect();
    assert!(failing.iter().any(|case| case.kernel.to_string().lines().count() > 200));
    for case in failing {
        let small = case.shrunk(fails);
        assert!(fails(&small) && small.flaw().is_none(), "{small}");
        assert!(small.kernel.to_string().lines().count() <= 20, "{small}");
    }
}

#[test]
fn a_case_is_read_back_from_its_text() {
    for case in cases(50) {
        let read: Case = case.to_string().parse().unwrap();
        assert_eq!(read.kernel.to_string(), case.kernel.to_string());
        assert_eq!((read.groups, read.scalars, read.buffers), (case.groups, case.scalars, case.buffers));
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
                let position = self.values.len();
                let set = |id: u64| id / index.cast_unsigned();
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
            let index = patch.define(Type::I32, Expr::Const(among.into()));
            let id = patch.define(Type::I32, Expr::LocalId);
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
                | Stmt::Escape(_)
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
    let mut operations = HashSet::new();
    let mut accesses = HashSet::new();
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
    let unary = 6 + 5 + 2 + 6 * 2;
    let binary = 6 * 6 + 2 + 3 * 5 + 2 * 4;
    let compare = 4 * 6;
    let mul_add = 2;
    let select = 7;
    let convert = 6 * 5;
    let bitcast = 6 * 2;
    let shuffle = 6;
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
