//! Atomics, collectives and local memory on every device, against plain Rust.

use frit_ir::random::Case;
use frit_ir::{Atomic, Builder, DType, MemoryId, Type, Value, Verified};
use frit_runtime::{Device, testing};

use crate::samples::run;

const GROUP: usize = 128;
const GROUPS: usize = 5;
const ITEMS: usize = GROUP * GROUPS;
const TYPES: [Type; 6] = [Type::I32, Type::U32, Type::F32, Type::I64, Type::U64, Type::F64];

fn devices() -> impl Iterator<Item = &'static Device> {
    testing::devices().into_iter().chain(testing::modest_opencl()).chain(testing::opencl_with_intel_sub_groups())
}

fn atomic_types(device: &Device) -> impl Iterator<Item = Type> {
    TYPES.into_iter().filter(|ty| ty.bits() == 32 || device.capabilities().atomics_64)
}

/// The buffers after a launch. `body` gets the work-item's index in it.
fn launch(
    device: &'static Device,
    width: u32,
    buffers: Vec<Vec<u64>>,
    body: impl FnOnce(&Builder, Value),
) -> Vec<Vec<u64>> {
    let b = Builder::new("sample", GROUP as u32, width);
    body(&b, b.add(b.mul(b.group_id(), int(&b, GROUP)), b.local_id()));
    let kernel = Verified::new(b.finish()).unwrap();
    run(device, &Case { kernel, groups: GROUPS as u32, scalars: Vec::new(), buffers })
}

fn int(b: &Builder, number: usize) -> Value {
    b.int(Type::I32, number as i64)
}

/// Seeded bits. Floats are small integers, whose sums are exact in any order.
fn elements(ty: Type, len: usize) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    let element = |_| match ty {
        Type::F32 => f32::from(rng.i8(..)).to_bits().into(),
        Type::F64 => f64::from(rng.i8(..)).to_bits(),
        _ => rng.u64(..) & ty.ones(),
    };
    (0..len).map(element).collect()
}

fn combine(op: Atomic, ty: Type, x: u64, y: u64) -> u64 {
    let rank = |bits: &u64| bits ^ u64::from(ty.is_signed()) << (ty.bits() - 1);
    match (op, ty) {
        (Atomic::Add, Type::F32) => (f32::from_bits(x as u32) + f32::from_bits(y as u32)).to_bits().into(),
        (Atomic::Add, Type::F64) => (f64::from_bits(x) + f64::from_bits(y)).to_bits(),
        (Atomic::Add, _) => x.wrapping_add(y) & ty.ones(),
        (Atomic::Min, _) => std::cmp::min_by_key(x, y, rank),
        (Atomic::Max, _) => std::cmp::max_by_key(x, y, rank),
        (Atomic::And, _) => x & y,
        (Atomic::Or, _) => x | y,
        (Atomic::Xor, _) => x ^ y,
        (Atomic::Exchange, _) => y,
    }
}

/// Declares a buffer with an element for each work-item, and lets `work` have it or the group's copy in local memory.
/// `work` gets the index at which the group's elements start.
fn in_space(b: &Builder, ty: Type, is_local: bool, work: impl FnOnce(MemoryId, Value)) {
    let buffer = b.buffer(ty.dtype(), true);
    let start = b.mul(b.group_id(), int(b, GROUP));
    let id = b.local_id();
    if !is_local {
        return work(buffer, start);
    }
    let local = b.local(ty.dtype(), GROUP as u32);
    b.store(local, id, None, b.load(buffer, b.add(start, id), None));
    b.barrier();
    work(local, int(b, 0));
    b.barrier();
    b.store(buffer, b.add(start, id), None, b.load(local, id, None));
}

fn updates(ty: Type) -> &'static [Atomic] {
    use Atomic::*;
    if ty.is_float() { &[Add] } else { &[Add, Min, Max, And, Or, Xor] }
}

/// Each operation has 16 elements, for which a group contends in local memory and all groups in global memory.
#[test]
fn contended_updates_lose_nothing() {
    let is_masked = |item: usize| item % 8 == 3;
    for (device, ty) in devices().flat_map(|device| atomic_types(device).map(move |ty| (device, ty))) {
        let operands = elements(ty, ITEMS + 1);
        let before = elements(ty, ITEMS);
        let buffers = vec![operands.clone(), before.clone(), before.clone()];
        let found = launch(device, 32, buffers, |b, i| {
            let operand = b.load(b.buffer(ty.dtype(), false), i, None);
            let mask = b.ne(b.and(i, int(b, 7)), int(b, 3));
            let slot = b.and(b.shr(i, int(b, 1)), int(b, 15));
            for is_local in [false, true] {
                in_space(b, ty, is_local, |memory, _| {
                    for (nth, &op) in updates(ty).iter().enumerate() {
                        b.atomic(op, memory, b.add(slot, int(b, 16 * nth)), Some(mask), operand);
                    }
                });
            }
        });
        for is_local in [false, true] {
            let mut expected = before.clone();
            for item in (0..ITEMS).filter(|&item| !is_masked(item)) {
                for (nth, &op) in updates(ty).iter().enumerate() {
                    let element =
                        &mut expected[usize::from(is_local) * item / GROUP * GROUP + 16 * nth + item / 2 % 16];
                    *element = combine(op, ty, *element, operands[item]);
                }
            }
            assert_eq!(found[1 + usize::from(is_local)], expected, "{device:?}, {ty:?}, local: {is_local}");
        }
    }
}

/// Each work-item takes its own element through every effect, and keeps what each gives.
#[test]
fn atomics_give_the_old_value_or_zero_where_they_are_masked() {
    for (device, ty) in devices().flat_map(|device| atomic_types(device).map(move |ty| (device, ty))) {
        let ops = [updates(ty), &[Atomic::Exchange]].concat();
        let steps = ops.len() + if ty.is_float() { 1 } else { 3 };
        let operands = elements(ty, ITEMS + 10);
        let before = elements(ty, ITEMS);
        let mut after = before.clone();
        let mut olds = vec![0; steps * ITEMS];
        for item in (0..ITEMS).filter(|item| item % 4 != 1) {
            let x = &operands[item..];
            let mut seen = vec![before[item]];
            ops.iter().zip(x).for_each(|(&op, &x)| seen.push(combine(op, ty, seen[seen.len() - 1], x)));
            // The load changes nothing, and nor does the first comparison, which fails.
            seen.resize(steps, seen[ops.len()]);
            seen.iter().enumerate().for_each(|(step, &old)| olds[step * ITEMS + item] = old);
            after[item] = if item % 4 == 0 { x[9] } else { x[ops.len() - usize::from(ty.is_float())] };
        }

        let space = [vec![1; steps * ITEMS], before];
        let found = launch(device, 32, [&[operands][..], &space, &space].concat(), |b, i| {
            let operands = b.buffer(ty.dtype(), false);
            let quarter = b.and(i, int(b, 3));
            let x = |nth| b.load(operands, b.add(i, int(b, nth)), None);
            for is_local in [false, true] {
                let output = b.buffer(ty.dtype(), true);
                in_space(b, ty, is_local, |memory, start| {
                    let own = b.add(start, b.local_id());
                    let mask = Some(b.ne(quarter, int(b, 1)));
                    let update = |(nth, &op)| b.atomic(op, memory, own, mask, x(nth));
                    let mut olds: Vec<Value> = ops.iter().enumerate().map(update).collect();
                    let held = b.atomic_load(memory, own, mask);
                    olds.push(held);
                    if ty.is_integer() {
                        olds.push(b.compare_exchange(memory, own, mask, b.not(held), x(0)));
                        olds.push(b.compare_exchange(memory, own, mask, held, x(ops.len())));
                    }
                    b.atomic_store(memory, own, Some(b.eq(quarter, int(b, 0))), x(9));
                    (0..).zip(olds).for_each(|(nth, old)| b.store(output, b.add(i, int(b, nth * ITEMS)), None, old));
                });
            }
        });
        assert!(found[1..] == [&olds, &after, &olds, &after].map(Vec::clone), "{device:?}, {ty:?}");
    }
}

#[test]
fn a_counter_gives_each_ticket_once() {
    for device in devices() {
        let mut found = launch(device, 32, vec![vec![0], vec![0; ITEMS]], |b, i| {
            let ticket = b.atomic(Atomic::Add, b.buffer(DType::I32, true), int(b, 0), None, int(b, 1));
            b.store(b.buffer(DType::I32, true), i, None, ticket);
        });
        found[1].sort_unstable();
        assert_eq!(found, [vec![ITEMS as u64], (0..ITEMS as u64).collect()], "{device:?}");
    }
}

fn widths(device: &'static Device) -> impl Iterator<Item = (&'static Device, usize)> {
    device.capabilities().sub_group_sizes.iter().map(move |&width| (device, width as usize))
}

#[test]
fn collectives_work_at_every_width_on_offer() {
    let x = elements(Type::U64, ITEMS);
    for (device, width) in devices().flat_map(widths) {
        let found = launch(device, width as u32, vec![x.clone(), vec![0; 7 * ITEMS]], |b, i| {
            let x = b.load(b.buffer(DType::U64, false), i, None);
            let output = b.buffer(DType::U64, true);
            let narrow = b.convert(Type::U32, x);
            let first = b.sub(i, b.local_id());
            let lane = b.bitcast(Type::I32, narrow);
            let results = [
                b.sub_group_id(),
                b.lane_id(),
                b.shuffle(x, lane),
                b.shuffle(narrow, b.sub(b.lane_id(), int(b, 1))),
                b.shuffle_xor(x, width as u32 - 1),
                b.ballot(b.lt(lane, int(b, 0))),
                b.assume_uniform(first),
            ];
            for (nth, result) in results.into_iter().enumerate() {
                b.store(output, b.add(b.mul(i, int(b, 7)), int(b, nth)), None, b.convert(Type::U64, result));
            }
        });
        for (item, found) in found[1].chunks(7).enumerate() {
            let lane = item % width;
            let peers = &x[item / width * width..][..width];
            let expected = [
                (item % GROUP / width) as u64,
                lane as u64,
                peers[x[item] as usize % width],
                peers[(lane + width - 1) % width] & 0xffff_ffff,
                peers[width - 1 - lane],
                peers.iter().rfold(0, |bits, x| bits << 1 | x >> 31 & 1),
                (item / GROUP * GROUP) as u64,
            ];
            assert_eq!(found, expected, "{device:?}, width {width}, work-item {item}");
        }
    }
}

/// Sub-group `s` turns its values by one lane `s % 4` times, and counts each turn. Then the odd ones vote.
#[test]
fn collectives_work_where_sub_groups_go_different_ways() {
    let x = elements(Type::U32, ITEMS);
    for (device, width) in devices().flat_map(widths) {
        let found = launch(device, width as u32, vec![x.clone(), vec![0], vec![0; ITEMS]], |b, i| {
            let [values, count, votes] = [DType::U32, DType::I32, DType::U64].map(|dtype| b.buffer(dtype, true));
            let range = [int(b, 0), b.and(b.sub_group_id(), int(b, 3)), int(b, 1)];
            let turned = b.for_loop(range, &[b.load(values, i, None)], |_, x| {
                b.atomic(Atomic::Add, count, int(b, 0), None, int(b, 1));
                [b.shuffle(x[0], b.add(b.lane_id(), int(b, 1)))]
            })[0];
            let vote = || {
                b.store(votes, i, None, b.ballot(b.lt(b.bitcast(Type::I32, turned), int(b, 0))));
                [turned]
            };
            let is_odd = b.eq(b.and(b.sub_group_id(), int(b, 1)), int(b, 1));
            b.store(values, i, None, b.if_else(is_odd, vote, || [b.shuffle_xor(turned, 1)])[0]);
        });
        let mut values = x.clone();
        let mut count = 0;
        let mut votes = vec![0; ITEMS];
        for (nth, (values, votes)) in values.chunks_mut(width).zip(votes.chunks_mut(width)).enumerate() {
            let turns = nth % (GROUP / width) % 4;
            values.rotate_left(turns);
            count += (turns * width) as u64;
            match turns % 2 {
                1 => votes.fill(values.iter().rfold(0, |bits, x| bits << 1 | x >> 31)),
                _ => values.chunks_mut(2).for_each(<[u64]>::reverse),
            }
        }
        assert!(found == [values, vec![count], votes], "{device:?}, width {width}");
    }
}

/// The work-items fill local memory, and each sums what another has put there.
#[test]
fn the_largest_sure_group_may_use_all_local_memory_and_no_more() {
    for device in devices() {
        let capabilities = device.capabilities();
        let items = capabilities.sure_group_size as usize;
        let len = capabilities.local_memory_bytes / 16 * 4;
        let kernel = |len: usize| {
            let b = Builder::new("sample", items as u32, 32);
            let local = b.local(DType::I32, len as u32);
            let id = b.local_id();
            let from = |first| [first, int(&b, len), int(&b, items)];
            b.for_loop(from(id), &[], |i, _| {
                b.store(local, i, None, i);
                []
            });
            b.barrier();
            let add = |i, sum: &[Value]| [b.add(sum[0], b.load(local, i, None))];
            let sum = b.for_loop(from(b.sub(int(&b, items - 1), id)), &[int(&b, 0)], add)[0];
            b.store(b.buffer(DType::I32, true), id, None, b.shuffle_xor(sum, 1));
            b.finish()
        };
        let fitting = Verified::new(kernel(len)).unwrap();
        let buffers = vec![vec![0; items]];
        let found = run(device, &Case { kernel: fitting, groups: 1, scalars: Vec::new(), buffers });
        let expected = (0..items).map(|id| (items - 1 - (id ^ 1)..len).step_by(items).sum::<usize>() as u64);
        assert_eq!(found[0], expected.collect::<Vec<_>>(), "{device:?}");

        let message = device.function(b"too much local memory", || kernel(len + 4)).unwrap_err().to_string();
        assert!(message.contains(&format!("needs {} bytes of local memory", 4 * len + 16)), "{message}");
    }
}
