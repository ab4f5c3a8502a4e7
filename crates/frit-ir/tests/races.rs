//! The race detector, against races worked out in advance and against a comparison of every pair of accesses.

use frit_ir::RaceKind::*;
use frit_ir::*;

/// The kind, the element, and the group and local id of each work-item.
type Report = (RaceKind, i64, [(u32, u32); 2]);

/// What two groups of four report. `v0` is the local id, `v1` the group's, `v2` zero, `v3` the neighbour's local id,
/// `v4` the global id, and `v5` holds in each group's first work-item.
fn races(memory: &str, code: &str) -> Vec<Report> {
    let text = format!(
        "kernel k group 4 sub_group 2
        m0 = {memory}
        v0: i32 = local_id
        v1: i32 = group_id
        v2: i32 = const 0
        v10: i32 = const 1
        v3: i32 = xor v0, v10
        v11: i32 = const 4
        v12: i32 = mul v1, v11
        v4: i32 = add v12, v0
        v5: bool = eq v0, v2
        {}",
        code.replace(';', "\n")
    );
    let kernel = Verified::new(text.parse().unwrap()).unwrap();
    let races = find_races(&kernel, 0..2, &[], &mut vec![vec![0; 8]]).unwrap();
    races.iter().map(|race| (race.kind, race.index, race.items.map(|item| (item.group, item.local)))).collect()
}

const LOCAL: &str = "local i32 4";
const BUFFER: &str = "buffer mut i32";

#[test]
fn a_barrier_orders_a_group() {
    assert_eq!(races(LOCAL, "store m0[v0] = v0; v6: i32 = load m0[v3]"), [(ReadWrite, 1, [(0, 0), (0, 1)])]);
    assert_eq!(races(LOCAL, "v6: i32 = load m0[v3]; store m0[v0] = v6"), [(ReadWrite, 0, [(0, 1), (0, 0)])]);
    assert_eq!(races(LOCAL, "store m0[v0] = v0; store m0[v3] = v0"), [(WriteWrite, 1, [(0, 1), (0, 0)])]);
    assert_eq!(races(LOCAL, "store m0[v0] = v0; barrier; v6: i32 = load m0[v3]; barrier; store m0[v0] = v6"), []);
}

#[test]
fn nothing_orders_two_groups_but_each_has_its_own_local_memory() {
    let code = "barrier; store m0[v2] if v5 = v0; barrier";
    assert_eq!(races(BUFFER, code), [(WriteWrite, 0, [(0, 0), (1, 0)])]);
    assert_eq!(races(LOCAL, code), []);
    assert_eq!(races(BUFFER, "v6: i32 = load m0[v4]; store m0[v4] = v6; store m0[v4] = v0"), []);
}

#[test]
fn atomics_race_only_with_plain_accesses() {
    assert_eq!(races(BUFFER, "atomic add m0[v2] = v0; atomic max m0[v2] = v0"), []);
    assert_eq!(races(LOCAL, "store m0[v0] = v2; atomic add m0[v3] = v0"), [(AtomicPlain, 1, [(0, 0), (0, 1)])]);
    assert_eq!(races(LOCAL, "atomic add m0[v3] = v0; v6: i32 = load m0[v0]"), [(AtomicPlain, 0, [(0, 1), (0, 0)])]);
}

#[test]
fn a_run_touches_all_its_elements() {
    assert_eq!(races(LOCAL, "store m0[v2] if v5 = v0, v0; v6: i32 = load m0[v0]"), [(ReadWrite, 1, [(0, 1), (0, 0)])]);
}

#[test]
fn the_kernel_runs_on_bytes() {
    let code = "kernel k group 2 sub_group 1
        m0 = buffer i16
        m1 = buffer mut i32
        v0: i32 = local_id
        v1: i32 = neg v0
        v2: i32 = load m0[v1]
        store m1[v0] = v2";
    let kernel = Verified::new(code.parse().unwrap()).unwrap();
    let mut input = [1, 2, 3, 0x80];
    let mut output = [9; 9];
    let mut run = |origin| {
        let input = BufferBytes { bytes: &mut input, origin: 2 };
        let output = BufferBytes { bytes: &mut output, origin };
        find_races(&kernel, 0..1, &[], &mut vec![input, output]).map_err(|fault| fault.to_string())
    };
    assert_eq!(run(2).unwrap_err(), "kernel k accessed m1 out of bounds, at index 1");
    assert_eq!(run(1).unwrap(), []);
    assert_eq!(output, [9, 3, 0x80, 0xff, 0xff, 1, 2, 0, 0]);
}

#[derive(Clone, Copy)]
struct Event {
    memory: MemoryId,
    index: i64,
    item: WorkItem,
    barriers: u32,
    writes: bool,
    is_atomic: bool,
}

/// The race that two accesses are, if they are one in this order.
fn race(a: Event, b: Event, local: MemoryId) -> Option<Race> {
    let meet = if a.item.group == b.item.group { a.barriers == b.barriers } else { a.memory != local };
    let kind = match (a.is_atomic, a.writes, b.is_atomic, b.writes) {
        (false, true, false, true) => WriteWrite,
        (false, false, false, true) => ReadWrite,
        (true, _, false, _) if a.writes || b.writes => AtomicPlain,
        _ => return None,
    };
    let is_race = meet && a.item != b.item && (a.memory, a.index) == (b.memory, b.index);
    is_race.then_some(Race { kind, memory: a.memory, index: a.index, items: [a.item, b.item] })
}

#[test]
fn random_accesses_race_as_the_definition_says() {
    let mut racy = 0;
    for seed in 0..2000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let b = Builder::new("k", 2, 1);
        let local = b.local(DType::I32, 2);
        let output = b.buffer(DType::I32, true);
        let buffer = b.buffer(DType::I32, true);
        let int = |number| b.int(Type::I32, number);
        let id = b.add(b.mul(b.group_id(), int(2)), b.local_id());
        let mut events = Vec::new();
        let mut barriers = 0;
        let mut sum = int(0);
        for _ in 0..rng.u32(..12) {
            if rng.u32(..4) == 0 {
                b.barrier();
                barriers += 1;
            }
            let memory = if rng.bool() { local } else { buffer };
            let index = rng.i64(..).rem_euclid(2);
            let who = rng.u32(..4);
            let mask = Some(b.eq(id, int(who.into())));
            let writes = rng.bool();
            let is_atomic = rng.u32(..3) == 0;
            match (writes, is_atomic) {
                (true, true) => b.atomic_store(memory, int(index), mask, id),
                (true, false) => b.store(memory, int(index), mask, id),
                (false, true) => sum = b.add(sum, b.atomic_load(memory, int(index), mask)),
                (false, false) => sum = b.add(sum, b.load(memory, int(index), mask)),
            }
            let item = WorkItem { group: who / 2, local: who % 2 };
            events.push(Event { memory, index, item, barriers, writes, is_atomic });
        }
        b.store(output, id, None, sum);
        let found = find_races(&Verified::new(b.finish()).unwrap(), 0..2, &[], &mut vec![vec![0; 4]; 2]).unwrap();

        let all: Vec<Race> =
            events.iter().flat_map(|&a| events.iter().filter_map(move |&b| race(a, b, local))).collect();
        assert!(found.iter().all(|race| all.contains(race)), "seed {seed}: {found:?}");
        for race in &all {
            let reports = found.iter().filter(|found| (found.memory, found.kind) == (race.memory, race.kind));
            assert_eq!(reports.count(), 1, "seed {seed}: {race:?}");
        }
        racy += u32::from(!all.is_empty());
    }
    assert!((500..1500).contains(&racy), "{racy} cases have a race");
}
