//! The interpreter's memory, control flow, collectives and faults, against values worked out in advance.

use frit_ir::*;

/// Runs two work-groups of four work-items, in sub-groups of two.
fn run(code: &str, scalars: &[u64], mut buffers: Vec<Vec<u64>>) -> Result<Vec<Vec<u64>>, String> {
    let kernel = Verified::new(format!("kernel k group 4 sub_group 2\n{code}").parse().unwrap()).unwrap();
    interpret(&kernel, 5..7, scalars, &mut buffers).map(|()| buffers).map_err(|fault| fault.to_string())
}

#[test]
fn loads_extend_and_stores_truncate() {
    let copy = |from: DType, to: DType, elements: [u64; 4]| {
        let ty = Type::of(from);
        let code = format!(
            "m0 = buffer {from}
            m1 = buffer mut {to}
            v0: i32 = local_id
            v1: {ty} = load m0[v0]
            store m1[v0] = v1"
        );
        run(&code, &[], vec![elements.into(), vec![9; 4]]).unwrap().remove(1)
    };
    assert_eq!(copy(DType::I8, DType::I32, [0, 0x7f, 0x80, 0xff]), [0, 0x7f, 0xffff_ff80, 0xffff_ffff]);
    assert_eq!(copy(DType::U8, DType::U32, [0, 0x7f, 0x80, 0xff]), [0, 0x7f, 0x80, 0xff]);
    assert_eq!(copy(DType::I16, DType::I32, [0, 0x80, 0x8000, 0xffff]), [0, 0x80, 0xffff_8000, 0xffff_ffff]);
    assert_eq!(copy(DType::U16, DType::U8, [0, 0x80, 0x8001, 0xffff]), [0, 0x80, 1, 0xff]);
    assert_eq!(copy(DType::I8, DType::I16, [0, 1, 0x80, 0xff]), [0, 1, 0xff80, 0xffff]);
    assert_eq!(copy(DType::Bool, DType::Bool, [0, 1, 2, 0x80]), [0, 1, 1, 1]);
}

#[test]
fn a_masked_load_gives_zero_and_a_masked_store_is_dropped() {
    let code = "scalars i32
        m0 = buffer i32
        m1 = buffer mut i32
        m2 = buffer mut i32
        v0: i32 = local_id
        v1: i32 = scalar 0
        v2: bool = lt v0, v1
        v3: i32 = load m0[v0] if v2
        store m1[v0] = v3
        v4: i32 = group_id
        store m2[v0] if v2 = v4";
    let buffers = vec![vec![7, 8], vec![9; 4], vec![9; 3]];
    assert_eq!(run(code, &[2], buffers.clone()).unwrap()[1..], [vec![7, 8, 0, 0], vec![6, 6, 9]]);
    assert_eq!(run(code, &[3], buffers.clone()).unwrap_err(), "kernel k accessed m0 out of bounds, at index 2");
    assert_eq!(run(code, &[], buffers).unwrap_err(), "kernel k takes 1 scalars, but was given 0");
}

#[test]
fn a_divergent_loop_assigns_its_variables_at_once() {
    let code = "m0 = buffer mut i32
        m1 = buffer mut i32
        v0: i32 = local_id
        v1: i32 = const 1
        v2: i32 = const 0
        v9: i32, v10: i32, v11: i32 = loop v3: i32, v4: i32, v5: i32 = v2, v1, v2 {
            v6: i32 = load m1[v0]
            v12: i32 = add v6, v1
            store m1[v0] = v12
            v7: bool = lt v3, v0
        } while v7 {
            v8: i32 = add v3, v1
            yield v8, v5, v4
        }
        store m0[v0] = v11";
    // The head runs once more than the body, in each of the two groups.
    assert_eq!(run(code, &[], vec![vec![9; 4], vec![0; 4]]).unwrap(), [[0, 1, 0, 1], [2, 4, 6, 8]]);
}

#[test]
fn collectives_stay_within_the_sub_group() {
    let code = "m0 = buffer mut i32
        m1 = buffer mut i32
        v0: i32 = local_id
        v1: i32 = shuffle_xor v0, 1
        v2: i32 = broadcast_first v1
        store m0[v0] = v1
        store m1[v0] = v2";
    assert_eq!(run(code, &[], vec![vec![9; 4]; 2]).unwrap(), [[1, 0, 3, 2], [1, 1, 3, 3]]);
}

#[test]
fn local_memory_is_shared_and_starts_poisoned_in_each_group() {
    let code = "m0 = local u32 4
        m1 = buffer mut u32
        m2 = table i32 3, 2, 1, 0
        m3 = buffer mut u32
        v0: i32 = local_id
        v1: u32 = load m0[v0]
        store m1[v0] = v1
        v2: u32 = bitcast v0
        store m0[v0] = v2
        barrier
        v3: i32 = load m2[v0]
        v4: u32 = load m0[v3]
        store m3[v0] = v4";
    assert_eq!(run(code, &[], vec![vec![9; 4]; 2]).unwrap(), [[0xdead_beef; 4], [3, 2, 1, 0]]);
}

#[test]
fn runs_are_checked_for_bounds_and_alignment() {
    for memory in ["buffer mut i32", "local i32 5"] {
        for access in ["v2: i32, v3: i32 = load m0[v0]", "store m0[v0] = v1, v1"] {
            let code = format!("scalars i64\nm0 = {memory}\nv0: i64 = scalar 0\nv1: i32 = group_id\n{access}");
            let fault = |index: i64| run(&code, &[index.cast_unsigned()], vec![vec![0; 5]]).err();
            assert_eq!(fault(2), None);
            let misaligned = "kernel k accessed a run in m0 at index 1, which isn't aligned to the run's size";
            assert_eq!(fault(1).unwrap(), misaligned);
            for (first, outside) in [(4, 5), (-2, -2), (1 << 32, 1 << 32), (i64::MIN, i64::MIN)] {
                assert_eq!(fault(first).unwrap(), format!("kernel k accessed m0 out of bounds, at index {outside}"));
            }
        }
    }
}

/// A buffer without ends, which remembers the last index that was read.
struct Endless(i64);

impl Buffers for Endless {
    fn load(&mut self, _: usize, index: i64, _: DType) -> Option<u64> {
        self.0 = index;
        Some(0)
    }

    fn store(&mut self, _: usize, _: i64, _: DType, _: u64) -> Option<()> {
        None
    }
}

#[test]
fn an_i32_index_is_signed_and_limited() {
    let code = "kernel k group 1 sub_group 1\nscalars i32\nm0 = buffer u8\nv0: i32 = scalar 0\nv1: u32 = load m0[v0]";
    let kernel = Verified::new(code.parse().unwrap()).unwrap();
    let limit = i32::MAX - 0xffff;
    for (index, allowed) in [(-1, true), (limit, true), (-limit, true), (limit + 1, false), (-limit - 1, false)] {
        let mut buffer = Endless(0);
        assert_eq!(interpret(&kernel, 0..1, &[index.cast_unsigned().into()], &mut buffer).is_ok(), allowed);
        assert_eq!(buffer.0, if allowed { index.into() } else { 0 });
    }
}

#[test]
fn atomics_give_the_old_value_and_zero_where_masked() {
    let code = "m0 = buffer mut i32
        m1 = buffer mut i32
        m2 = buffer mut i32
        v0: i32 = local_id
        v1: i32 = const 0
        v2: i32 = const 1
        v3: bool = ne v0, v2
        v4: i32 = atomic add m0[v1] if v3 = v0
        store m1[v0] = v4
        v5: i32 = add v0, v2
        v6: i32 = atomic compare_exchange m0[v2] = v0, v5
        store m2[v0] = v6";
    let found = run(code, &[], vec![vec![10, 2], vec![9; 4], vec![9; 4]]).unwrap();
    assert_eq!(found, [vec![20, 4], vec![15, 0, 15, 17], vec![4; 4]]);
}

#[test]
fn shuffles_and_ballots_stay_within_the_sub_group() {
    let code = "m0 = buffer mut i32
        m1 = buffer mut u64
        v0: i32 = local_id
        v1: i32 = lane_id
        v2: i32 = sub_group_id
        v3: i32 = sub v1, v2
        v4: i32 = shuffle v0, v3
        store m0[v0] = v4
        v5: bool = eq v1, v2
        v6: u64 = ballot v5
        store m1[v0] = v6";
    assert_eq!(run(code, &[], vec![vec![9; 4]; 2]).unwrap(), [[0, 1, 3, 2], [1, 1, 2, 2]]);
}

#[test]
fn a_false_assumption_is_a_fault() {
    let assume = |id| run(&format!("v0: i32 = {id}\nv1: i32 = assume_uniform v0"), &[], Vec::new());
    assume("group_id").unwrap();
    let message = "kernel k assumes that v0 is uniform, but it differs within work-group 5";
    assert_eq!(assume("sub_group_id").unwrap_err(), message);
}

#[test]
fn nothing_runs_after_an_exit_and_a_call_is_a_fault() {
    let code = "scalars u64
        m0 = buffer mut i32
        v0: i32 = local_id
        store m0[v0] = v0
        ESCAPE
        v1: i32 = const 7
        store m0[v0] = v1";
    assert_eq!(run(&code.replace("ESCAPE", "exit"), &[0], vec![vec![9; 4]]).unwrap(), [[0, 1, 2, 3]]);
    let fault = run(&code.replace("ESCAPE", "call"), &[0], vec![vec![9; 4]]).unwrap_err();
    assert_eq!(fault, "kernel k calls a function of the host, which only machine code can");
}
