//! Kernels that a driver's compiler gets wrong without our workarounds. Every device runs them.

use frit_ir::random::{self, Case};
use frit_ir::{Atomic, Binary, Builder, DType, Type, Unary, Value, Verified, number};
use frit_runtime::{Device, testing};

use crate::kernels::{check_all, random_case, without_nan};
use crate::samples::group_size;

/// The first kernel divides 64-bit integers in a branch. Later, between two barriers, half of a warp loops once more than
/// the other. With `bar.sync`, NVIDIA's compiler lets the first half run on and overwrite an address that the second needs.
///
/// The others are the whole kernels of `split_warp_at_a_barrier`, `local_sum_before_a_barrier` and `shared_address` in
/// `cases/`.
#[test]
fn a_barrier_waits_for_a_warp_that_a_loop_has_split() {
    for device in testing::devices().into_iter().filter(|device| device.capabilities().sub_group_sizes.contains(&32)) {
        let kernels = [(703_642, 256), (7_000_390, 64), (8_009_276, 256), (9_006_496, 32)];
        check_all(device, kernels.len(), |nth| random::case(kernels[nth].0, kernels[nth].1, 32));
    }
}

/// A GPU makes most updates of local memory by a loop, which the work-items leave one by one.
#[test]
fn a_barrier_waits_for_each_update_of_local_memory() {
    let case = |device: &Device, ty: Type, op: Atomic, reads_old: bool| {
        let b = Builder::new("contended", 64, group_size(device));
        let x = b.buffer(ty.dtype(), true);
        let total = b.buffer(DType::I64, true);
        let local = b.local(ty.dtype(), 64);
        let [zero, one, turns] = [0, 1, 3].map(|n| b.int(Type::I32, n));
        let id = b.local_id();
        let own = b.convert(ty, id);
        b.store(local, id, None, own);
        b.for_loop([zero, turns, one], &[], |turn, _| {
            b.barrier();
            b.store(x, b.add(b.mul(turn, b.int(Type::I32, 64)), id), None, b.load(local, zero, None));
            b.barrier();
            b.store(local, id, None, b.convert(ty, b.int(Type::I32, 21)));
            b.barrier();
            let old = b.atomic(op, local, zero, None, own);
            if reads_old {
                // The changes add up to the same in any order.
                let [old, new] = [old, b.binary(op.as_binary().unwrap(), old, own)].map(|x| b.convert(Type::I64, x));
                b.atomic(Atomic::Add, total, zero, None, b.sub(b.mul(new, new), b.mul(old, old)));
            }
            []
        });
        let kernel = Verified::new(b.finish()).unwrap();
        Case { kernel, groups: 1, scalars: Vec::new(), buffers: vec![vec![0; 3 * 64], vec![0]] }
    };
    let wide = [Atomic::Add, Atomic::Min, Atomic::Max, Atomic::And, Atomic::Or, Atomic::Xor].map(|op| (Type::I64, op));
    let updates = [&wide[..], &[Type::F32, Type::F64].map(|ty| (ty, Atomic::Add))].concat();
    for device in testing::devices() {
        check_all(device, 2 * updates.len(), |nth| case(device, updates[nth / 2].0, updates[nth / 2].1, nth % 2 == 0));
    }
}

/// A case of two work-groups, in which each work-item turns its element into another.
fn element_case(
    device: &Device,
    ty: Type,
    elements: impl Fn(u64) -> u64,
    f: impl Fn(&Builder, Value) -> Value,
) -> Case {
    let b = Builder::new("elements", 64, group_size(device));
    let x = b.buffer(ty.dtype(), true);
    let i = b.add(b.mul(b.group_id(), b.int(Type::I32, 64)), b.local_id());
    b.store(x, i, None, f(&b, b.load(x, i, None)));
    let buffers = vec![(0..128).map(elements).collect()];
    Case { kernel: Verified::new(b.finish()).unwrap(), groups: 2, scalars: Vec::new(), buffers }
}

/// Intel's runtime for CPUs would keep one for the whole work-group.
#[test]
fn each_work_item_keeps_its_own_negated_float_across_a_barrier() {
    fn across_barrier(b: &Builder, negated: Value) -> Value {
        b.store(b.local(DType::F32, 64), b.local_id(), None, negated);
        b.barrier();
        negated
    }
    let negations: [fn(&Builder, Value) -> Value; 4] = [
        |b, x| across_barrier(b, b.neg(x)),
        |b, x| across_barrier(b, b.mul(x, b.float(Type::F32, -1.0))),
        |b, x| across_barrier(b, b.sub(b.float(Type::F32, -0.0), x)),
        |b, x| across_barrier(b, b.bitcast(Type::F32, b.xor(b.bitcast(Type::U32, x), b.int(Type::U32, 1 << 31)))),
    ];
    for device in testing::devices() {
        let elements = |i| u64::from((i as f32 + 1.0).to_bits());
        check_all(device, negations.len(), |nth| element_case(device, Type::F32, elements, negations[nth]));
    }
}

/// NVIDIA's compiler would make a minimum or a maximum of the choice.
#[test]
fn a_choice_between_a_nan_and_the_constant_that_it_is_compared_with_keeps_its_bits() {
    let case = |device: &Device, nth: usize| {
        let [is_wide, is_strict, is_left, is_first, branches] = [0, 1, 2, 3, 4].map(|bit| nth >> bit & 1 != 0);
        let ty = if is_wide { Type::F64 } else { Type::F32 };
        element_case(
            device,
            ty,
            |i| ty.ones() - (i % 3) * (ty.ones() / 4) - i,
            |b, x| {
                let ordered = |is_first| if is_first { [x, b.float(ty, 1.0)] } else { [b.float(ty, 1.0), x] };
                let [low, high] = ordered(is_left);
                let [then, otherwise] = ordered(is_first);
                let holds = if is_strict { b.lt(low, high) } else { b.le(low, high) };
                if branches { b.if_else(holds, || [then], || [otherwise])[0] } else { b.select(holds, then, otherwise) }
            },
        )
    };
    testing::devices().into_iter().for_each(|device| check_all(device, 32, |nth| case(device, nth)));
}

/// NVIDIA's compiler would crash the process.
#[test]
fn a_bit_may_be_tested_after_two_complements() {
    let tested = |b: &Builder, x, is_xor: bool| {
        let [zero, one, three, ones] = [0, 1, 3, -1].map(|n| b.int(Type::I32, n));
        let complement = b.not(b.and(x, one));
        let bit = if is_xor { b.xor(complement, ones) } else { b.not(complement) };
        b.select(b.ne(b.and(bit, three), zero), x, ones)
    };
    for device in testing::devices() {
        check_all(device, 2, |nth| element_case(device, Type::I32, |i| i, |b, x| tested(b, x, nth == 0)));
        check_all(device, 1, |_| random_case(device, 9_003_136));
    }
}

/// NVIDIA's OpenCL would take it for a number.
#[test]
fn zero_over_zero_is_nan_where_the_compiler_can_see_it() {
    let quotient = |b: &Builder, x| {
        let zero = b.float(b.type_of(x), 0.0);
        without_nan(b, b.binary(Binary::Div, zero, zero))
    };
    for device in testing::devices() {
        check_all(device, 2, |nth| element_case(device, [Type::F32, Type::F64][nth], |i| i, quotient));
        check_all(device, 1, |_| random_case(device, 7_600_395));
    }
}

/// Intel's runtime for CPUs would take the number itself.
#[test]
fn the_lesser_of_a_number_and_its_complement_may_be_either() {
    let lesser = |b: &Builder, x| b.min(b.unary(Unary::Not, x), x);
    for device in testing::devices() {
        check_all(device, 1, |_| element_case(device, Type::U64, |i| i.wrapping_mul(0x9e37_79b9_7f4a_7c15), lesser));
    }
}

/// Intel's runtime for CPUs would go on counting.
#[test]
fn an_index_that_wraps_between_work_items_is_widened_as_it_is() {
    let widened = |b: &Builder, _| b.convert(Type::I64, b.add(b.local_id(), b.int(Type::I32, (1 << 31) - 2)));
    for device in testing::devices() {
        check_all(device, 1, |_| element_case(device, Type::I64, |i| i, widened));
    }
}

/// Intel's runtime for CPUs would keep the root's own NaN.
#[test]
fn a_nan_that_replaces_another_keeps_its_bits() {
    let root = |b: &Builder, x| {
        let root = b.unary(Unary::Sqrt, x);
        b.select(number::is_nan(b, root), b.float(b.type_of(x), f64::NAN), root)
    };
    for device in testing::devices() {
        check_all(device, 1, |_| element_case(device, Type::F32, |i| (i as f32 - 64.0).to_bits().into(), root));
        check_all(device, 1, |_| random_case(device, 900_233));
    }
}

/// Intel's runtime for CPUs would mix up the work-items. Unlike a shrunk case, a seed suits any size of sub-group.
#[test]
fn values_stay_apart_in_nested_branches_and_loops() {
    let seeds = [900_012, 900_149];
    for device in testing::devices() {
        check_all(device, seeds.len(), |nth| random_case(device, seeds[nth]));
    }
}

/// Each file says what went wrong with it.
#[test]
fn shrunk_cases_agree_with_the_interpreter() {
    let texts = [
        include_str!("cases/branch_on_the_index.txt"),
        include_str!("cases/chosen_nan.txt"),
        include_str!("cases/local_sum_before_a_barrier.txt"),
        include_str!("cases/loop_in_a_branch.txt"),
        include_str!("cases/nested_branches.txt"),
        include_str!("cases/shared_address.txt"),
        include_str!("cases/split_warp_at_a_barrier.txt"),
    ];
    for case in texts.map(|text| text.parse::<Case>().unwrap()) {
        assert_eq!(case.flaw(), None);
        for device in testing::devices() {
            match device.capabilities().sub_group_sizes.contains(&case.kernel.sub_group_size) {
                // Some faults show only once an earlier launch has left something in local memory.
                true => check_all(device, 4, |_| case.clone()),
                false => testing::skip(&format!("{} on {}", case.kernel.name, device.name()), "its sub-groups differ"),
            }
        }
    }
}
