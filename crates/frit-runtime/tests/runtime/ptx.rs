//! The PTX that we print: NVIDIA's assembler takes it, and it has the forms that run fast.

use frit_codegen::ptx;
use frit_ir::{Atomic, Builder, DType, Kernel, Type, Value, Verified, random};
use frit_runtime::{Device, testing};

use crate::samples::{check_steps, kernel};
use frit_runtime::testing::isolated;

fn assemble_for_old_and_new(kernel: &Verified) {
    for sm in [70, 90] {
        let cubin = testing::assemble(&ptx::print(kernel, sm).unwrap(), sm);
        assert!(cubin.is_none_or(|cubin| cubin.starts_with(b"\x7fELF")));
    }
}

fn print(sm: u32, body: impl FnOnce(&Builder, Value)) -> String {
    let kernel = Verified::new(kernel(Device::open("simulated-gpu").unwrap(), body)).unwrap();
    assemble_for_old_and_new(&kernel);
    ptx::print(&kernel, sm).unwrap()
}

fn assert_has(ptx: &str, present: &[&str], absent: &[&str]) {
    present.iter().for_each(|text| assert!(ptx.contains(text), "no {text} in\n{ptx}"));
    absent.iter().for_each(|text| assert!(!ptx.contains(text), "{text} in\n{ptx}"));
}

#[test]
fn random_kernels_assemble() {
    (0..60).for_each(|seed| assemble_for_old_and_new(&random::case(seed, 64, 32).kernel));
}

#[test]
fn the_simulated_gpu_keeps_its_kernels_for_the_assembler() {
    isolated(&[], || {
        check_steps(Device::open("simulated-gpu").unwrap(), 1);
        let kernels = testing::take_simulated_kernels();
        assert_eq!((kernels.len(), testing::take_simulated_kernels().len()), (2, 0));
        kernels.iter().for_each(assemble_for_old_and_new);
    });
}

#[test]
fn a_kernel_may_be_empty() {
    assert_has(&print(90, |_, _| {}), &["frit_sample()"], &[]);
}

#[test]
fn a_kernel_that_may_start_early_waits_before_it_touches_memory() {
    let copy = |b: &Builder, i| {
        let x = b.buffer(DType::I32, true);
        b.store(x, i, None, b.add(b.load(x, i, None), i));
    };
    let early = print(ptx::EARLY_LAUNCH_SM, copy);
    let (before, after) = early.split_once("griddepcontrol.wait").unwrap();
    assert_has(before, &[".target sm_90"], &[".global"]);
    assert_has(after, &["ld.global", "st.global"], &[]);
    assert_has(&print(89, copy), &[".target sm_80"], &["griddepcontrol"]);
}

#[test]
fn only_a_kernel_that_needs_its_registers_bounded_or_many_states_its_size() {
    let print = |size| ptx::print(&Verified::new(Builder::new("sized", size, 32).finish()).unwrap(), 90).unwrap();
    assert_has(&print(256), &[], &[".reqntid"]);
    assert_has(&print(288), &[".reqntid 288, 1, 1"], &[]);
    let summing = self::print(90, |b, i| {
        let x = b.buffer(DType::I32, true);
        let [zero, one] = [0, 1].map(|n| b.int(Type::I32, n));
        b.store(x, i, None, b.for_loop([zero, i, one], &[zero], |j, sum| [b.add(sum[0], b.load(x, j, None))])[0]);
    });
    assert_has(&summing, &[".reqntid 32, 1, 1"], &[".minnctapersm"]);
}

#[test]
fn a_kernel_may_ask_for_several_groups_in_a_compute_unit() {
    let kernel = Kernel { resident_groups: 4, ..Builder::new("crowded", 256, 32).finish() };
    assert_eq!(kernel.to_string().parse::<Kernel>().unwrap(), kernel);
    let kernel = Verified::new(kernel).unwrap();
    assemble_for_old_and_new(&kernel);
    assert_has(&ptx::print(&kernel, 90).unwrap(), &[".reqntid 256, 1, 1\n.minnctapersm 4"], &[]);
}

#[test]
fn a_barrier_that_a_warp_may_reach_in_parts_has_a_condition() {
    let case: random::Case = include_str!("cases/local_sum_before_a_barrier.txt").parse().unwrap();
    assemble_for_old_and_new(&case.kernel);
    assert_has(&ptx::print(&case.kernel, 90).unwrap(), &[" bar.sync", "shared.add"], &["\tbar.sync", ".cas"]);
}

#[test]
fn masked_runs_are_single_predicated_accesses() {
    let ptx = print(90, |b, i| {
        let bytes = b.buffer(DType::I8, false);
        let words = b.buffer(DType::I32, true);
        let index = b.mul(i, b.int(Type::I32, 4));
        let mask = Some(b.lt(i, b.scalar(Type::I32)));
        let run = b.load_run(bytes, b.sub(index, b.int(Type::I32, 8)), mask, 4);
        b.store_run(words, b.add(index, b.int(Type::I32, 1024)), mask, &run, true);
    });
    let forms = [" ld.global.u32", "bfe.s32", " st.global.cs.v4.s32", "mul.wide.s32", "+-8]", "+4096]"];
    assert_has(&ptx, &forms, &["bra", ".nc"]);
    assert_eq!(ptx.matches("ld.global").count(), 1);
}

#[test]
fn a_large_term_stays_in_a_32_bit_index_where_it_may_wrap() {
    let ptx = print(90, |b, i| b.store(b.buffer(DType::I32, true), b.add(i, b.int(Type::I32, 1 << 16)), None, i));
    assert_has(&ptx, &["+0], "], &["+262144]"]);
}

#[test]
fn signs_use_bit_operations_only_where_a_nan_would_show_it() {
    let with = |use_it: fn(&Builder, Value) -> Value| {
        print(90, |b, i| {
            let x = b.buffer(DType::F32, true);
            b.store(x, i, None, use_it(b, b.neg(b.abs(b.load(x, i, None)))));
        })
    };
    assert_has(&with(|b, x| b.floor(x)), &["neg.f32", "abs.f32"], &["xor", "and"]);
    assert_has(&with(|b, x| b.select(b.lt(x, b.floor(x)), x, b.floor(x))), &["xor.b32", "and.b32"], &["neg", "abs"]);
}

#[test]
fn the_minimum_is_one_instruction_where_there_is_one() {
    let minimum = |b: &Builder, i| {
        let x = b.buffer(DType::F32, true);
        b.store(x, i, None, b.min(b.load(x, i, None), b.scalar(Type::F32)));
    };
    assert_has(&print(80, minimum), &["min.NaN.f32"], &["setp"]);
    assert_has(&print(75, minimum), &["setp.nan.f32"], &["min.NaN"]);
}

#[test]
fn only_loops_use_the_driver_s_division_and_root() {
    let work = |b: &Builder, i| {
        let x = b.buffer(DType::F32, true);
        b.store(x, i, None, b.div(b.scalar(Type::F32), b.sqrt(b.load(x, i, None))));
    };
    let looped = print(90, |b, i| {
        b.for_loop([i, b.scalar(Type::I32), b.int(Type::I32, 32)], &[], |i, _| {
            work(b, i);
            []
        });
    });
    assert_has(&looped, &["div.rn.f32", "sqrt.rn.f32"], &["approx"]);
    assert_has(&print(90, work), &["rcp.approx", "rsqrt.approx"], &["div.rn", "sqrt.rn"]);
}

#[test]
fn an_atomic_whose_result_is_unused_is_a_reduction() {
    let ptx = print(90, |b, i| {
        for ty in [Type::I32, Type::U32, Type::F32, Type::I64, Type::U64, Type::F64] {
            for memory in [b.buffer(ty.dtype(), true), b.local(ty.dtype(), 32)] {
                let old = b.atomic(Atomic::Add, memory, i, None, b.atomic_load(memory, i, None));
                b.atomic(if ty.is_float() { Atomic::Add } else { Atomic::Min }, memory, i, None, old);
                b.atomic(Atomic::Exchange, memory, i, None, old);
                b.atomic_store(memory, i, None, old);
            }
        }
    });
    let forms = ["atom.relaxed.gpu.global.add.u64", "red.relaxed.cta.shared.min.s32", "red.relaxed.gpu.global.add.f32"];
    assert_has(&ptx, &forms, &["atom.relaxed.gpu.global.min", "cas"]);
}

#[test]
fn what_no_gpu_can_run_is_refused() {
    let empty = |size| Verified::new(Builder::new("empty", size, size).finish()).unwrap();
    assert!(ptx::print(&empty(32), 61).unwrap_err().to_string().ends_with("not sm_61"));
    assert!(ptx::print(&empty(16), 90).unwrap_err().to_string().ends_with("not 16"));
}
