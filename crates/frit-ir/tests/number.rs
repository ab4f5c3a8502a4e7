//! The operations that users see, against Rust's own arithmetic: on every element of the 8-bit types, and on awkward
//! and random elements of the others.

use fastrand::Rng;
use frit_ir::{Builder, DType, Type, Value, Verified, interpret, number, random};

const GROUP_SIZE: u32 = 64;
const RANDOM_ELEMENTS: usize = 150;

fn width(dtype: DType) -> u32 {
    8 * dtype.size() as u32
}

fn elements(dtype: DType) -> Vec<u64> {
    if dtype.is_integer() && dtype.size() == 1 {
        return (0..256).collect();
    }
    let mut rng = Rng::with_seed(0);
    let random = (0..RANDOM_ELEMENTS).map(|_| random::element(&mut rng, dtype));
    random::awkward_elements(dtype).iter().copied().chain(random).collect()
}

fn pairs(dtype: DType) -> Vec<[u64; 2]> {
    let elements = elements(dtype);
    elements.iter().flat_map(|&x| elements.iter().map(move |&y| [x, y])).collect()
}

fn singles(dtype: DType) -> Vec<[u64; 1]> {
    elements(dtype).into_iter().map(|x| [x]).collect()
}

fn integer_types() -> impl Iterator<Item = DType> {
    DType::NATIVE.iter().copied().filter(|dtype| dtype.is_integer())
}

/// An element, or the 32-bit value that a kernel holds for a narrow one.
#[derive(Clone, Copy, Debug)]
enum Number {
    Int(i128),
    Float(f64),
}
use Number::{Float, Int};

impl Number {
    fn decode(dtype: DType, bits: u64) -> Self {
        match dtype {
            DType::F32 => Float(f32::from_bits(bits as u32).into()),
            DType::F64 => Float(f64::from_bits(bits)),
            _ => Int(wrapped(dtype, bits.into())),
        }
    }

    fn int(self) -> i128 {
        let Int(x) = self else { panic!("{self:?} isn't an integer") };
        x
    }

    fn float(self) -> f64 {
        let Float(x) = self else { panic!("{self:?} isn't a float") };
        x
    }

    /// Zeros differ by their signs, and all NaNs are alike.
    fn is(self, other: Self) -> bool {
        match self {
            Int(x) => x == other.int(),
            Float(x) => x.to_bits() == other.float().to_bits() || (x.is_nan() && other.float().is_nan()),
        }
    }
}

fn wrapped(dtype: DType, x: i128) -> i128 {
    let spare = 128 - width(dtype);
    if dtype.is_signed() { x << spare >> spare } else { ((x as u128) << spare >> spare) as i128 }
}

/// The bits of `op` on each row. They are stored in full, so that a narrow result out of its range shows.
fn run<const N: usize>(
    dtype: DType,
    rows: &[[u64; N]],
    op: impl Fn(&Builder, [Value; N]) -> Value,
) -> (DType, Vec<u64>) {
    let b = Builder::new("test", GROUP_SIZE, GROUP_SIZE);
    let index = b.add(b.mul(b.group_id(), b.int(Type::I32, GROUP_SIZE.into())), b.local_id());
    let inside = Some(b.lt(index, b.int(Type::I32, rows.len() as i64)));
    let result = op(&b, [(); N].map(|()| b.load(b.buffer(dtype, false), index, inside)));
    let stored = b.type_of(result).dtype();
    b.store(b.buffer(stored, true), index, inside, result);

    let mut buffers: Vec<Vec<u64>> = (0..N).map(|column| rows.iter().map(|row| row[column]).collect()).collect();
    buffers.push(vec![0; rows.len()]);
    let groups = (rows.len() as u32).div_ceil(GROUP_SIZE);
    interpret(&Verified::new(b.finish()).unwrap(), 0..groups, &[], &mut buffers).unwrap();
    (stored, buffers.remove(N))
}

#[track_caller]
fn check<const N: usize>(
    dtype: DType,
    rows: &[[u64; N]],
    op: impl Fn(&Builder, [Value; N]) -> Value,
    reference: impl Fn([Number; N]) -> Number,
) {
    let (stored, results) = run(dtype, rows, op);
    for (row, bits) in rows.iter().zip(results) {
        let operands = row.map(|bits| Number::decode(dtype, bits));
        let found = Number::decode(stored, bits);
        let expected = reference(operands);
        assert!(found.is(expected), "{dtype} {operands:?} gives {found:?} instead of {expected:?}");
    }
}

#[track_caller]
fn check_integers(op: fn(&Builder, DType, Value, Value) -> Value, reference: fn(DType, i128, i128) -> i128) {
    for dtype in integer_types() {
        let reference = |[x, y]: [Number; 2]| Int(wrapped(dtype, reference(dtype, x.int(), y.int())));
        check(dtype, &pairs(dtype), |b, [x, y]| op(b, dtype, x, y), reference);
    }
}

#[test]
fn integers_wrap() {
    check_integers(|b, dtype, x, y| number::wrap(b, dtype, b.add(x, y)), |_, x, y| x + y);
    check_integers(|b, dtype, x, y| number::wrap(b, dtype, b.sub(x, y)), |_, x, y| x - y);
    check_integers(|b, dtype, x, y| number::wrap(b, dtype, b.mul(x, y)), |_, x, y| x.wrapping_mul(y));
    check_integers(|b, _, x, y| b.min(x, y), |_, x, y| x.min(y));
    check_integers(|b, _, x, y| b.max(x, y), |_, x, y| x.max(y));
    for dtype in integer_types() {
        let rows = singles(dtype);
        check(dtype, &rows, |b, [x]| number::wrap(b, dtype, b.not(x)), |[x]| Int(wrapped(dtype, !x.int())));
        check(dtype, &rows, |b, [x]| number::abs(b, dtype, x), |[x]| Int(wrapped(dtype, x.int().abs())));
        check(dtype, &rows, |b, [x]| number::sign(b, dtype, x), |[x]| Int(x.int().signum()));
    }
    for dtype in [DType::U32, DType::U64] {
        let high = |[x, y]: [Number; 2]| Int(((x.int() as u128 * y.int() as u128) >> width(dtype)) as i128);
        check(dtype, &pairs(dtype), |b, [x, y]| b.mul_high(x, y), high);
    }
}

fn floor_quotient(x: i128, y: i128) -> Option<i128> {
    (x * y.signum()).checked_div_euclid(y.abs())
}

#[test]
fn integer_division_is_total() {
    check_integers(number::div, |_, x, y| x.checked_div(y).unwrap_or(0));
    check_integers(number::rem, |_, x, y| x.checked_rem(y).unwrap_or(0));
    check_integers(
        |b, dtype, x, y| number::floor_div(b, dtype, x, y, number::rem(b, dtype, x, y)),
        |_, x, y| floor_quotient(x, y).unwrap_or(0),
    );
    check_integers(
        |b, dtype, x, y| number::floor_rem(b, dtype, y, number::rem(b, dtype, x, y)),
        |_, x, y| floor_quotient(x, y).map_or(0, |quotient| x - quotient * y),
    );
}

#[test]
fn a_bad_count_shifts_everything_out() {
    fn count(dtype: DType, n: i128) -> u32 {
        u32::try_from(n).map_or(width(dtype), |n| n.min(width(dtype)))
    }
    check_integers(number::shl, |dtype, x, n| x << count(dtype, n));
    check_integers(number::shr, |dtype, x, n| x >> count(dtype, n));
}

#[test]
fn integer_powers_wrap() {
    check_integers(number::integer_pow, |_, x, n| {
        let high = (n.unsigned_abs() >> 32) as u32;
        let low = n.unsigned_abs() as u32;
        let bits = x as u64;
        let power =
            bits.wrapping_pow(1 << 16).wrapping_pow(1 << 16).wrapping_pow(high).wrapping_mul(bits.wrapping_pow(low));
        if n < 0 && x.abs() != 1 { 0 } else { power.into() }
    });
}

macro_rules! cast {
    ($x:expr, $to:expr) => {
        cast!($x, $to, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    ($x:expr, $to:expr, $($dtype:ident $rust:ty),*) => {
        match $to {
            DType::Bool => Int(($x != 0u8.into()).into()),
            DType::F32 => Float(($x as f32).into()),
            DType::F64 => Float($x as f64),
            $(DType::$dtype => Int(($x as $rust).into()),)*
            other => panic!("no reference for {other}"),
        }
    };
}

#[test]
fn casts_are_rusts() {
    for &from in DType::NATIVE {
        let mut rng = Rng::with_seed(1);
        let rows: Vec<_> = (0..5000).map(|_| [random::element(&mut rng, from)]).chain(singles(from)).collect();
        for &to in DType::NATIVE {
            let reference = |[x]: [Number; 1]| match x {
                Int(x) => cast!(x, to),
                Float(x) => cast!(x, to),
            };
            check(from, &rows, |b, [x]| number::cast(b, from, to, x), reference);
        }
    }
}

#[test]
fn ones_and_extremes_are_those_of_the_type() {
    for &dtype in DType::NATIVE {
        let expected = match dtype {
            DType::Bool => [0, 1, 1].map(Int),
            _ => [f64::NEG_INFINITY, 1.0, f64::INFINITY].map(|x| cast!(x, dtype)),
        };
        check(dtype, &[[]], |b, []| number::extremes(b, dtype)[0], |[]| expected[0]);
        check(dtype, &[[]], |b, []| number::one(b, dtype), |[]| expected[1]);
        check(dtype, &[[]], |b, []| number::extremes(b, dtype)[1], |[]| expected[2]);
    }
}

#[test]
fn floats_keep_their_special_values() {
    for dtype in [DType::F32, DType::F64] {
        let rows = singles(dtype);
        check(dtype, &rows, |b, [x]| number::is_nan(b, x), |[x]| Int(x.float().is_nan().into()));
        check(dtype, &rows, |b, [x]| number::is_finite(b, x), |[x]| Int(x.float().is_finite().into()));
        let sign = |x: f64| if x == 0.0 { x } else { x.signum() };
        check(dtype, &rows, |b, [x]| number::sign(b, dtype, x), |[x]| Float(sign(x.float())));
        check(dtype, &rows, |b, [x]| b.round(x), |[x]| Float(libm::rint(x.float())));

        let rows = pairs(dtype);
        check(dtype, &rows, |b, [x, y]| b.min(x, y), |[x, y]| Float(libm::fminimum(x.float(), y.float())));
        check(dtype, &rows, |b, [x, y]| b.max(x, y), |[x, y]| Float(libm::fmaximum(x.float(), y.float())));
        // An `f64` is wide enough that rounding a quotient of `f32` twice does no harm.
        check(dtype, &rows, |b, [x, y]| number::div(b, dtype, x, y), |[x, y]| cast!(x.float() / y.float(), dtype));
    }
}

#[test]
fn sign_operations_touch_only_the_sign_even_of_a_nan() {
    for dtype in [DType::F32, DType::F64] {
        let rows = pairs(dtype);
        let sign = 1 << (width(dtype) - 1);
        let same_bits = |op: &dyn Fn(&Builder, [Value; 2]) -> Value, reference: &dyn Fn(u64, u64) -> u64| {
            run(dtype, &rows, op).1.into_iter().eq(rows.iter().map(|&[x, y]| reference(x, y)))
        };
        assert!(same_bits(&|b, [x, _]| number::sign_bit(b, x), &|x, _| (x & sign != 0).into()));
        assert!(same_bits(&|b, [x, _]| number::abs(b, dtype, x), &|x, _| x & !sign));
        assert!(same_bits(&|b, [x, _]| b.neg(x), &|x, _| x ^ sign));
        assert!(same_bits(&|b, [x, y]| number::copy_sign(b, x, y), &|x, y| x & !sign | y & sign));
    }
}

fn encode(dtype: DType, x: f64) -> u64 {
    if dtype == DType::F32 { (x as f32).to_bits().into() } else { x.to_bits() }
}

/// `[x, y, x // y, x % y]` for each pair.
fn floor_divide(dtype: DType, pairs: &[[u64; 2]]) -> Vec<[f64; 4]> {
    let decode = |bits| Number::decode(dtype, bits).float();
    let rows: Vec<_> = pairs.iter().map(|&[x, y]| [x, y, encode(dtype, decode(x) % decode(y))]).collect();
    let quotients = run(dtype, &rows, |b, [x, y, remainder]| number::floor_div(b, dtype, x, y, remainder)).1;
    let remainders = run(dtype, &rows, |b, [_, y, remainder]| number::floor_rem(b, dtype, y, remainder)).1;
    (0..rows.len()).map(|i| [pairs[i][0], pairs[i][1], quotients[i], remainders[i]].map(decode)).collect()
}

#[test]
fn float_floor_division_has_numpys_special_values() {
    const INF: f64 = f64::INFINITY;
    const NAN: f64 = f64::NAN;
    let table = [
        [7.0, -2.0, -4.0, -1.0],
        [-7.0, 2.0, -4.0, 1.0],
        [6.0, -2.0, -3.0, -0.0],
        [-6.0, 2.0, -3.0, 0.0],
        [0.0, -2.0, -0.0, -0.0],
        [-0.0, 2.0, -0.0, 0.0],
        [-1.0, -2.0, 0.0, -1.0],
        [1.0, 0.0, INF, NAN],
        [1.0, -0.0, -INF, NAN],
        [0.0, 0.0, NAN, NAN],
        [1.0, INF, 0.0, 1.0],
        [-1.0, INF, -1.0, INF],
        [1.0, -INF, -1.0, -INF],
        [INF, 2.0, NAN, NAN],
        [INF, 0.0, INF, NAN],
        [INF, INF, NAN, NAN],
        [NAN, 2.0, NAN, NAN],
        [2.0, NAN, NAN, NAN],
    ];
    for dtype in [DType::F32, DType::F64] {
        let found = floor_divide(dtype, &table.map(|[x, y, ..]| [encode(dtype, x), encode(dtype, y)]));
        assert_eq!(format!("{found:?}"), format!("{table:?}"), "{dtype}");
    }
}

#[test]
fn float_floor_division_is_consistent_with_its_remainder() {
    for (dtype, epsilon) in [(DType::F32, f32::EPSILON.into()), (DType::F64, f64::EPSILON)] {
        for row @ [x, y, quotient, remainder] in floor_divide(dtype, &pairs(dtype)) {
            let plain = cast!(x / y, dtype).float();
            if !y.is_finite() || !cast!(2.0 * plain, dtype).float().is_finite() {
                continue;
            }
            assert!(remainder.abs() <= y.abs() && remainder.signum() == y.signum(), "{dtype} {row:?}");
            assert_eq!(quotient, quotient.floor(), "{dtype} {row:?}");
            if plain.abs() * epsilon < 0.25 {
                assert_eq!(cast!(quotient.mul_add(-y, x), dtype).float(), remainder, "{dtype} {row:?}");
            } else {
                assert!((quotient - plain).abs() <= 1.0 + 2.0 * epsilon * plain.abs(), "{dtype} {row:?}");
            }
        }
    }
}
