//! Each primitive on awkward operands, however they are held: in lanes, as arguments or as constants.

use fastrand::Rng;
use frit_ir::random::{Case, awkward_elements};
use frit_ir::{Binary, Builder, Compare, DType, Type, Value, Verified, number};

use crate::machine::{Edge, check, check_code};
use crate::native::{compile, targets};

const NUMBERS: [Type; 6] = [Type::I32, Type::I64, Type::U32, Type::U64, Type::F32, Type::F64];

/// Stores the results of `body` on each row of `columns`, a NaN as zero beside a flag.
fn table(ty: Type, lanes: u32, columns: &[Vec<u64>], body: impl Fn(&Builder, &[Value]) -> Vec<Value>) -> Case {
    let b = Builder::new("table", lanes, lanes);
    let index = b.add(b.mul(b.group_id(), b.int(Type::I32, lanes.into())), b.local_id());
    let len = columns[0].len().next_multiple_of(lanes as usize);
    let inputs: Vec<Value> = columns.iter().map(|_| b.load(b.buffer(ty.dtype(), false), index, None)).collect();
    let mut buffers: Vec<Vec<u64>> =
        columns.iter().map(|rows| rows.iter().copied().cycle().take(len).collect()).collect();
    let mut output = |value| {
        b.store(b.buffer(b.type_of(value).dtype(), true), index, None, value);
        buffers.push(vec![0; len]);
    };
    for mut result in body(&b, &inputs) {
        if b.type_of(result).is_float() {
            let is_nan = number::is_nan(&b, result);
            output(is_nan);
            result = b.select(is_nan, b.constant(b.type_of(result), 0), result);
        }
        output(result);
    }
    let kernel = Verified::new(b.finish()).expect("the kernel is valid");
    Case { scalars: vec![0; kernel.scalars.len()], kernel, groups: len as u32 / lanes, buffers }
}

/// Every fully defined operation on two numbers, and the selects that have instructions of their own.
fn operations(b: &Builder, x: Value, y: Value) -> Vec<Value> {
    use Binary::*;
    let ty = b.type_of(x);
    let mut results: Vec<Value> = [Add, Sub, Mul, Min, Max].map(|op| b.binary(op, x, y)).into();
    results.extend([Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le].map(|op| b.compare(op, x, y)));
    results.extend([number::div(b, ty.dtype(), x, y), b.select(b.lt(x, y), x, y), b.select(b.lt(x, y), y, x)]);
    if ty.is_integer() {
        results.extend([number::shl(b, ty.dtype(), x, y), number::shr(b, ty.dtype(), x, y)]);
        results.extend((!ty.is_signed()).then(|| b.mul_high(x, y)));
    }
    results
}

#[test]
fn operations_agree_on_every_pair_of_awkward_operands() {
    let widest = targets().into_iter().skip(2).step_by(3);
    for ((isa, lanes), ty) in widest.flat_map(|target| NUMBERS.map(|ty| (target, ty))) {
        let awkward = awkward_elements(ty.dtype());
        let pairs = awkward.iter().flat_map(|&x| awkward.iter().map(move |&y| (x, y)));
        let columns = <[Vec<u64>; 2]>::from(pairs.unzip());
        check(&table(ty, lanes, &columns, |b, x| operations(b, x[0], x[1])), isa, Edge::End);

        // The constants that selection treats specially, and a sample of the rest.
        let special = [0, 1, 8, ty.ones() ^ ty.ones() >> 1, ty.ones()];
        let awkward: &[u64] = &special.into_iter().chain(awkward.iter().copied().step_by(16)).collect::<Vec<_>>();
        let column = [awkward.to_vec()];
        let both_ways = |b: &Builder, x, y| [operations(b, x, y), operations(b, y, x)].concat();
        let mut with_argument = table(ty, lanes, &column, |b, x| both_ways(b, x[0], b.scalar(ty)));
        let mut uniform = table(ty, lanes, &column, |b, x| both_ways(b, b.broadcast_first(x[0]), b.scalar(ty)));
        uniform.groups = awkward.len() as u32;
        uniform.buffers.iter_mut().for_each(|buffer| buffer.resize(awkward.len() * lanes as usize, 0));
        uniform.buffers[0].chunks_mut(lanes as usize).zip(awkward).for_each(|(group, &x)| group.fill(x));
        for case in [&mut with_argument, &mut uniform] {
            let code = compile(&case.kernel, isa).expect("the kernel is supported");
            for &bits in awkward {
                case.scalars[0] = bits;
                check_code(case, &code, Edge::End);
            }
        }
        for &bits in awkward {
            check(&table(ty, lanes, &column, |b, x| both_ways(b, x[0], b.constant(ty, bits))), isa, Edge::End);
        }
    }
}

/// Integers of every length at and beside the points where rounding to a float changes direction.
fn near_ties(rng: &mut Rng, ty: Type) -> Vec<u64> {
    let mut elements = Vec::new();
    for (length, precision) in (1..=ty.bits()).flat_map(|length| [(length, 24), (length, 53)]) {
        let dropped = length.saturating_sub(precision);
        for kept in [rng.u64(..) | 1, rng.u64(..) & !1] {
            let tie = (kept >> (64 - length) | 1 << (length - 1)) >> dropped << dropped | (1 << dropped) >> 1;
            let near = [tie.wrapping_sub(1), tie, tie.wrapping_add(1)];
            elements.extend(near.into_iter().flat_map(|x| [x, x.wrapping_neg()]).map(|x| x & ty.ones()));
        }
    }
    elements
}

#[test]
fn conversions_round_once() {
    let mut rng = Rng::with_seed(3);
    for ((isa, lanes), from) in targets().into_iter().flat_map(|target| NUMBERS.map(|ty| (target, ty))) {
        let mut column = awkward_elements(from.dtype()).to_vec();
        let float = |x: u64| x as i64 as f64 * 1.75;
        match from {
            Type::F32 => {
                column.extend(near_ties(&mut rng, Type::I64).iter().map(|&x| u64::from((float(x) as f32).to_bits())))
            }
            Type::F64 => column.extend(near_ties(&mut rng, Type::I64).iter().map(|&x| float(x).to_bits())),
            _ => column.extend(near_ties(&mut rng, from)),
        }
        let casts = |b: &Builder, x: &[Value]| {
            DType::NATIVE.iter().map(|&to| number::cast(b, from.dtype(), to, x[0])).collect()
        };
        check(&table(from, lanes, &[column], casts), isa, Edge::End);
    }
}

#[test]
fn lanes_compare_with_limits_of_any_size() {
    for ((isa, lanes), ty) in targets().into_iter().flat_map(|target| NUMBERS[..4].iter().map(move |&ty| (target, ty)))
    {
        let mut case = table(ty, lanes, &[vec![0]], |b, _| {
            let lane = b.convert(ty, b.local_id());
            let limit = b.scalar(ty);
            let shifted = [0, 5, -5, (1 << 30) - 1, i32::MAX.into()].map(|offset| b.add(lane, b.int(ty, offset)));
            shifted.into_iter().flat_map(|x| [b.lt(x, limit), b.le(x, limit), b.gt(x, limit), b.ge(x, limit)]).collect()
        });
        let code = compile(&case.kernel, isa).expect("the kernel is supported");
        let near = (-7..72).chain([(1 << 30) + 3]).map(|limit: i64| limit as u64 & ty.ones());
        for limit in near.chain(awkward_elements(ty.dtype()).iter().copied()) {
            case.scalars[0] = limit;
            check_code(&case, &code, Edge::End);
        }
    }
}
