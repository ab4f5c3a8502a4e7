//! Accesses touch their active elements and nothing else: every type, tail and stride, against guard pages.

use fastrand::Rng;
use frit_ir::random::{Case, element};
use frit_ir::{Builder, DType, Type, Verified};

use crate::machine::{Edge, check_code};
use crate::native::{compile, targets};

/// How a kernel learns its stride.
#[derive(Clone, Copy, Debug)]
enum Stride {
    Constant(i64),
    Argument,
}

/// Copies element `first + lane * stride` for the lanes in `low..high`. The scalars are those four.
fn copy(dtype: DType, index_type: Type, stride: Stride, lanes: u32, streaming: bool) -> Verified {
    let b = Builder::new("copy", lanes, lanes);
    let from = b.buffer(dtype, false);
    let to = b.buffer(dtype, true);
    let [first, argument, low, high] = [(); 4].map(|()| b.scalar(index_type));
    let lane = b.convert(index_type, b.local_id());
    let step = if let Stride::Constant(step) = stride { b.int(index_type, step) } else { argument };
    let index = b.add(first, b.mul(lane, step));
    let mask = Some(b.and(b.le(low, lane), b.lt(lane, high)));
    b.store_run(to, index, mask, &[b.load(from, index, mask)], streaming);
    Verified::new(b.finish()).expect("the kernel is valid")
}

fn check_every_tail(strides: &[(Stride, i64)]) {
    let mut rng = Rng::with_seed(1);
    for (isa, lanes) in targets() {
        for (&dtype, &(stride, step)) in DType::NATIVE.iter().flat_map(|dtype| strides.iter().map(move |s| (dtype, s)))
        {
            let index_type = if rng.bool() { Type::I32 } else { Type::I64 };
            let kernel = copy(dtype, index_type, stride, lanes, rng.bool());
            let code = compile(&kernel, isa).expect("the kernel is supported");
            let mut case = Case { kernel, groups: 1, scalars: Vec::new(), buffers: Vec::new() };
            let lanes = i64::from(lanes);
            // The inactive lanes lie beyond one end of the buffers, which is where the guard page goes.
            for (low, high) in (0..=lanes).flat_map(|count| [(0, count), (lanes - count, lanes)]) {
                let ends = [low * step, (high - 1) * step];
                let least = ends[0].min(ends[1]);
                let len = if low < high { ends[0].abs_diff(ends[1]) + 1 } else { 0 };
                case.scalars = [-least, step, low, high].map(|scalar| scalar as u64 & index_type.ones()).into();
                case.buffers = [(); 2].map(|()| (0..len).map(|_| element(&mut rng, dtype)).collect()).into();
                check_code(&case, &code, if (low == 0) == (step >= 0) { Edge::End } else { Edge::Start });
            }
        }
    }
}

#[test]
fn loads_that_start_a_few_elements_apart_stay_within_their_buffers() {
    let mut rng = Rng::with_seed(2);
    for ((isa, lanes), &dtype) in
        targets().into_iter().flat_map(|target| DType::NATIVE.iter().map(move |d| (target, d)))
    {
        for offsets in
            [&[-1, 0, 1][..], &[-1, 1], &[0, 1], &[-3, -2, -1, 2], &[0, 5, 2], &[-7, 8], &[1, 2], &[1, -1, 0]]
        {
            let b = Builder::new("window", lanes, lanes);
            let from = b.buffer(dtype, false);
            let to = b.buffer(dtype, true);
            let center = b.add(b.scalar(Type::I32), b.local_id());
            let indices: Vec<_> = offsets.iter().map(|&offset| b.add(center, b.int(Type::I32, offset))).collect();
            let loaded: Vec<_> = indices.into_iter().map(|index| b.load(from, index, None)).collect();
            for (start, value) in (0..).step_by(lanes as usize).zip(loaded) {
                b.store(to, b.add(b.int(Type::I32, start), b.local_id()), None, value);
            }
            let kernel = Verified::new(b.finish()).expect("the kernel is valid");
            let code = compile(&kernel, isa).expect("the kernel is supported");
            let [least, most] = [offsets.iter().min(), offsets.iter().max()].map(|offset| *offset.unwrap());
            let lens = [most - least + i64::from(lanes), offsets.len() as i64 * i64::from(lanes)];
            let buffers = lens.map(|len| (0..len).map(|_| element(&mut rng, dtype)).collect()).into();
            let case = Case { kernel, groups: 1, scalars: vec![-least as u64 & Type::I32.ones()], buffers };
            [Edge::Start, Edge::End].into_iter().for_each(|edge| check_code(&case, &code, edge));
        }
    }
}

#[test]
fn constant_strides_stay_within_their_buffers() {
    check_every_tail(&[0, 1, -1, 2, 3, 4, 7, 8, 9].map(|step| (Stride::Constant(step), step)));
}

#[test]
fn strides_given_at_the_launch_stay_within_their_buffers() {
    check_every_tail(&[1, -2].map(|step| (Stride::Argument, step)));
}

#[test]
fn streaming_stores_take_any_alignment() {
    let mut rng = Rng::with_seed(2);
    for (isa, lanes) in targets() {
        for &dtype in DType::NATIVE {
            let kernel = copy(dtype, Type::I32, Stride::Constant(1), lanes, true);
            let code = compile(&kernel, isa).expect("the kernel is supported");
            for first in 0..=16 {
                let len = first + u64::from(lanes);
                let buffers = [(); 2].map(|()| (0..len).map(|_| element(&mut rng, dtype)).collect()).into();
                let case =
                    Case { kernel: kernel.clone(), groups: 1, scalars: vec![first, 1, 0, lanes.into()], buffers };
                check_code(&case, &code, Edge::Start);
            }
        }
    }
}

#[test]
fn accesses_to_every_field_stay_within_their_buffers() {
    let mut rng = Rng::with_seed(3);
    for (isa, lanes) in targets() {
        for (&dtype, fields) in DType::NATIVE.iter().flat_map(|dtype| (2..=18).map(move |fields| (dtype, fields))) {
            let b = Builder::new("reverse_fields", lanes, lanes);
            let from = b.buffer(dtype, false);
            let to = b.buffer(dtype, true);
            let count = b.scalar(Type::I32);
            let first = b.mul(b.local_id(), b.int(Type::I32, fields));
            let mask = Some(b.lt(b.local_id(), count));
            let indices: Vec<_> = (0..fields).map(|field| b.add(first, b.int(Type::I32, field))).collect();
            b.for_loop([0, 1, 1].map(|bound| b.int(Type::I32, bound)), &[], |_, _| {
                let values: Vec<_> = indices.iter().map(|&index| b.load(from, index, mask)).collect();
                let reversed = indices.iter().zip(values.into_iter().rev());
                reversed.for_each(|(&index, value)| b.store_run(to, index, mask, &[value], true));
                []
            });
            let kernel = Verified::new(b.finish()).expect("the kernel is valid");
            let code = compile(&kernel, isa).expect("the kernel is supported");
            for (count, edge) in [(lanes, Edge::Start), (lanes, Edge::End), (lanes - 1, Edge::End), (0, Edge::End)] {
                let len = i64::from(count) * fields;
                let buffers = [(); 2].map(|()| (0..len).map(|_| element(&mut rng, dtype)).collect()).into();
                check_code(
                    &Case { kernel: kernel.clone(), groups: 1, scalars: vec![count.into()], buffers },
                    &code,
                    edge,
                );
            }
        }
    }
}

/// Where such a mask takes whole vectors, they need none.
#[test]
fn accesses_under_constant_masks_stay_within_their_buffers() {
    let mut rng = Rng::with_seed(4);
    for ((isa, lanes), &dtype) in
        targets().into_iter().flat_map(|target| DType::NATIVE.iter().map(move |d| (target, d)))
    {
        for (count, step, is_last) in (4..lanes).step_by(4).flat_map(|n| [(n, 1, false), (n, 1, true), (n, -1, false)])
        {
            let b = Builder::new("copy", lanes, lanes);
            let from = b.buffer(dtype, false);
            let to = b.buffer(dtype, true);
            let lane = b.local_id();
            let int = |x: u32| b.int(Type::I32, x.into());
            let (mask, index) = match (is_last, step) {
                (true, _) => (b.le(int(lanes - count), lane), b.sub(lane, int(lanes - count))),
                (false, 1) => (b.lt(lane, int(count)), lane),
                _ => (b.lt(lane, int(count)), b.sub(int(count - 1), lane)),
            };
            let loaded = b.load(from, index, Some(mask));
            let whole = b.buffer(dtype, true);
            b.store(to, index, Some(mask), loaded);
            b.store(whole, lane, None, loaded);
            let buffers = [count, count, lanes].map(|len| (0..len).map(|_| element(&mut rng, dtype)).collect()).into();
            let case = Case { kernel: Verified::new(b.finish()).unwrap(), groups: 1, scalars: Vec::new(), buffers };
            let code = compile(&case.kernel, isa).expect("the kernel is supported");
            [Edge::Start, Edge::End].into_iter().for_each(|edge| check_code(&case, &code, edge));
        }
    }
}
