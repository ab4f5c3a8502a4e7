//! What the builder folds, shares, moves and removes, and what it must leave alone.

use frit_ir::*;

/// Compares the kernel's statements, less their values, memories and types. `code` gets a way to store a value.
#[track_caller]
fn assert_outline(expected: &str, code: impl FnOnce(&Builder, &dyn Fn(Value))) {
    let b = Builder::new("k", 4, 4);
    code(&b, &|value| b.store(b.buffer(b.type_of(value).dtype(), true), b.local_id(), None, value));
    let text = Verified::new(b.finish()).unwrap().to_string();
    let lines = text.lines().filter(|line| !line.starts_with(['k', 'm']) && !line.starts_with("scalars"));
    let words = lines.flat_map(|line| line.split([' ', ',']).filter(|word| !word.is_empty()));
    let is_named = |word: &str| word.starts_with(['v', 'm']) && word[1..].starts_with(|c: char| c.is_ascii_digit());
    let is_type = |word: &str| DType::NATIVE.iter().any(|dtype| dtype.name() == word);
    let outline: Vec<&str> = words.filter(|&word| !is_named(word) && !is_type(word) && word != "=").collect();
    assert_eq!(outline.join(" "), expected);
}

#[test]
fn constants_fold() {
    let b = Builder::new("k", 1, 1);
    let int = |x| b.int(Type::I32, x);
    let float = |x| b.float(Type::F32, x);
    assert_eq!(b.add(int(i32::MAX.into()), int(1)), int(i32::MIN.into()));
    assert_eq!(b.shr(int(-8), int(1)), int(-4));
    assert_eq!(b.convert(Type::I64, int(-1)), b.int(Type::I64, -1));
    assert_eq!(b.convert(Type::F32, int((1 << 24) + 1)), float(16_777_216.0));
    assert_eq!(b.bitcast(Type::F32, int(i32::MIN.into())), float(-0.0));
    assert_eq!(b.mul_add(float(4097.0), float(4097.0), float(-16_785_408.0)), float(1.0));
    assert_eq!(b.le(float(f64::NAN), float(f64::NAN)), b.bool(false));
    assert_eq!(b.not(b.bool(false)), b.bool(true));
    assert_eq!(b.as_constant(b.neg(int(1))), Some(0xffff_ffff));
    assert_eq!(b.as_constant(b.local_id()), None);
}

#[test]
fn integer_identities_apply() {
    let b = Builder::new("k", 1, 1);
    let (x, y, flag, int) = (b.scalar(Type::I64), b.scalar(Type::I64), b.scalar(Type::Bool), |x| b.int(Type::I64, x));
    for same in [b.add(int(0), x), b.sub(x, int(0)), b.mul(int(1), x), b.div(x, int(1)), b.and(x, int(-1)), b.min(x, x)]
    {
        assert_eq!(same, x);
    }
    assert_eq!(b.mul(int(0), x), int(0));
    assert_eq!(b.and(b.bool(true), flag), flag);
    assert_eq!(b.select(b.bool(false), x, y), y);
    assert_eq!(b.select(flag, x, x), x);
    assert_eq!(b.select(b.not(flag), x, y), b.select(flag, y, x));
    assert_eq!(b.bitcast(Type::I64, b.bitcast(Type::F64, x)), x);
}

#[test]
fn only_a_widened_integer_comes_back_unchanged() {
    let b = Builder::new("k", 1, 1);
    let x = b.scalar(Type::I32);
    let wide = b.scalar(Type::I64);
    assert_eq!(b.convert(Type::I32, b.convert(Type::U64, x)), x);
    assert_eq!(b.convert(Type::U32, b.convert(Type::I64, x)), b.bitcast(Type::U32, x));
    assert_ne!(b.convert(Type::I32, b.convert(Type::F32, x)), x);
    assert_ne!(b.convert(Type::I64, b.convert(Type::I32, wide)), wide);
}

#[test]
fn interleaved_code_takes_turns_but_waits_for_what_it_shares() {
    assert_outline("scalar 0 scalar 1 neg abs sqrt floor mul add sub local_id store", |b, store| {
        let [x, y] = [(); 2].map(|()| b.scalar(Type::F32));
        let mut ends = Vec::new();
        b.interleave([true, false], |is_first| {
            let shared = b.mul(b.unary(Unary::Sqrt, b.neg(x)), x);
            ends.push(if is_first { shared } else { b.add(b.unary(Unary::Floor, b.abs(y)), shared) });
        });
        store(b.sub(ends[0], ends[1]));
    });
}

#[test]
fn inexact_rewrites_are_not_made() {
    let b = Builder::new("k", 1, 1);
    let x = b.scalar(Type::F64);
    let zero = b.float(Type::F64, 0.0);
    assert_ne!(b.add(x, zero), x);
    assert_ne!(b.mul(x, zero), zero);
    assert_ne!(b.sub(x, x), zero);
    assert_ne!(b.eq(x, x), b.bool(true));
    assert_ne!(b.convert(Type::F64, b.convert(Type::F32, x)), x);
}

/// A constant operand brings in the folds and identities, and an argument keeps them out.
#[test]
fn a_constant_gives_what_an_argument_gives() {
    use Binary::*;
    for ty in [Type::I32, Type::I64, Type::U32, Type::U64] {
        let elements = [0, 1, 2, 31, ty.ones() / 2 + 1, ty.ones()];
        for (x, y) in elements.into_iter().flat_map(|x| elements.map(|y| (x, y))) {
            let b = Builder::new("k", 1, 1);
            let lefts = [b.scalar(ty), b.constant(ty, x)];
            let rights = [b.scalar(ty), b.constant(ty, y)];
            let ops = [Add, Sub, Mul, Div, Min, Max, And, Or, Xor, Shl, Shr];
            for op in ops {
                let out = b.buffer(ty.dtype(), true);
                for i in 0..4 {
                    b.store(out, b.int(Type::I32, i as i64), None, b.binary(op, lefts[i / 2], rights[i % 2]));
                }
            }
            let mut buffers = vec![vec![0; 4]; ops.len()];
            interpret(&Verified::new(b.finish()).unwrap(), 0..1, &[x, y], &mut buffers).unwrap();
            for (op, results) in ops.iter().zip(buffers) {
                assert_eq!(results, [results[0]; 4], "{op:?} of {ty} {x:#x} and {y:#x}");
            }
        }
    }
}

#[test]
fn equal_expressions_and_tables_are_shared_but_plain_loads_are_not() {
    let b = Builder::new("k", 1, 1);
    let id = b.local_id();
    let buffer = b.buffer(DType::F32, true);
    assert_eq!(b.add(id, b.int(Type::I32, 3)), b.add(b.int(Type::I32, 3), b.local_id()));
    assert_ne!(b.convert(Type::F32, id), b.convert(Type::F64, id));
    assert_ne!(b.scalar(Type::F32), b.scalar(Type::F32));
    assert_eq!(b.table(Type::U32, vec![1, 2]), b.table(Type::U32, vec![1, 2]));
    assert_ne!(b.table(Type::U32, vec![1, 2]), b.table(Type::I32, vec![1, 2]));
    assert_eq!(b.load_invariant(buffer, id, None), b.load_invariant(buffer, id, Some(b.bool(true))));
    assert_ne!(b.load(buffer, id, None), b.load(buffer, id, None));
}

#[test]
fn invariants_leave_loops() {
    let expected = "scalar 0 not load loop { lt } while { mul loop { lt } while { \
        add load shuffle_xor 1 sub yield } yield } local_id store";
    assert_outline(expected, |b, store| {
        let n = b.scalar(Type::I32);
        let input = b.buffer(DType::I32, false);
        let inner = |outer: Value, x: Value| {
            let hoisted = b.load_invariant(input, b.not(n), None);
            let index = b.add(x, b.mul(outer, hoisted));
            [b.sub(b.load(input, n, None), b.shuffle_xor(n, 1)), index]
        };
        let outer = |v: &[Value]| [b.while_loop(&[n, n], |w| b.lt(w[0], w[1]), |w| inner(v[0], w[0]))[0]];
        store(b.while_loop(&[n], |v| b.lt(v[0], n), outer)[0]);
    });
}

#[test]
fn nothing_leaves_a_branch_and_nothing_inside_is_shared_with_later_code() {
    let expected = "local_id scalar 0 if { neg not loop { } while { store } } else { neg store } neg store";
    assert_outline(expected, |b, store| {
        let id = b.local_id();
        let flag = b.scalar(Type::Bool);
        let inside = std::cell::Cell::new(id);
        let effect = |value| {
            inside.set(value);
            store(value);
            []
        };
        b.if_else(flag, || b.while_loop(&[], |_| flag, |_| effect(b.not(b.neg(id)))), || effect(b.neg(id)));
        assert!(b.is_visible(id) && !b.is_visible(inside.get()));
        store(b.neg(id));
    });
}

#[test]
fn unused_values_are_removed() {
    assert_outline("local_id load store", |b, store| {
        let id = b.local_id();
        let input = b.buffer(DType::F32, false);
        b.sqrt(b.load(input, b.neg(id), None));
        b.load_run(input, b.group_id(), None, 4);
        store(b.load_run(input, id, None, 2)[1]);
    });
}

#[test]
fn a_counted_loop_visits_each_step() {
    let b = Builder::new("k", 4, 4);
    let id = b.local_id();
    let int = |x| b.int(Type::I32, x);
    let sums = b.for_loop([b.mul(id, int(3)), int(7), int(2)], &[int(100)], |i, sum| [b.add(sum[0], i)]);
    b.store(b.buffer(DType::I32, true), id, None, sums[0]);
    let mut buffers = vec![vec![0; 4]];
    interpret(&Verified::new(b.finish()).unwrap(), 0..1, &[], &mut buffers).unwrap();
    assert_eq!((sums.len(), &buffers[0][..]), (1, &[112, 108, 106, 100][..]));
}

#[test]
fn an_unused_atomic_loses_its_result_and_an_unused_atomic_load_goes() {
    let b = Builder::new("k", 8, 4);
    let memory = b.buffer(DType::I32, true);
    let id = b.local_id();
    b.atomic_load(memory, id, None);
    b.atomic(Atomic::Add, memory, id, None, id);
    assert!(matches!(b.finish().body[1..], [Stmt::Atomic { effect: Effect::Update(..), result: None, .. }]));
}

#[test]
fn a_divergent_barrier_gives_its_condition() {
    let b = Builder::new("k", 8, 4);
    let condition = b.lt(b.sub_group_id(), b.scalar(Type::I32));
    let wait = || {
        b.barrier();
        []
    };
    b.if_else(condition, wait, || []);
    assert_eq!(Verified::new(b.finish()).unwrap_err().divergent_condition(), Some(condition));
}
