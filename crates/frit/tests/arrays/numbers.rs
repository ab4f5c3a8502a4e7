//! The rules for element-wise arithmetic at its edges. Each runs on a few elements, and repeated over a long array.

use frit::prelude::*;

use crate::harness::*;

const INFINITY: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;

#[track_caller]
fn check<T: Element, U: Element, const N: usize>(
    device: &Device,
    operands: [&[T]; N],
    function: impl Fn([Array<T>; N]) -> Array<U>,
    expected: &[U],
) {
    for n in [expected.len(), sized(device, 100_003, 1009)] {
        let arrays = operands.map(|operand| tabulated(&[n], device, |i| operand[i % operand.len()]));
        assert_tabulates(&function(arrays), &[n], |i| expected[i % expected.len()]);
    }
}

#[test]
fn the_sign_of_zero_survives_and_adding_zero_stays() {
    on_each_device(|device| {
        check(device, [&[-0.5f32]], |[x]| 1.0 / (x.ceil() + 0.0), &[INFINITY]);
        check(device, [&[-0.5f32]], |[x]| 1.0 / x.ceil(), &[-INFINITY]);
        check(device, [&[-0.0, 0.0, INFINITY, NAN, -2.0]], |[x]| x * 0.0, &[-0.0, 0.0, NAN, NAN, -0.0]);
        check(device, [&[-0.0, 0.0, INFINITY]], |[x]| &x - x.clone(), &[0.0, 0.0, NAN]);
        check(device, [&[-0.0f32, 0.0, 1.0]], |[x]| -x, &[0.0, -0.0, -1.0]);
        check(device, [&[-0.0, 0.0, NAN]], |[x]| x.sign(), &[-0.0, 0.0, NAN]);
    });
}

#[test]
fn integer_division_never_traps() {
    macro_rules! signed {
        ($device:ident; $($ty:ident)*) => {$({
            let operands: [&[$ty]; 2] = [&[$ty::MIN, 7, 5, -7, 7], &[-1, -1, 0, 2, -2]];
            check($device, operands, |[a, b]| a / b, &[$ty::MIN, -7, 0, -3, -3]);
            check($device, operands, |[a, b]| a % b, &[0, 0, 0, -1, 1]);
            check($device, operands, |[a, b]| a.floor_div(b), &[$ty::MIN, -7, 0, -4, -4]);
            check($device, operands, |[a, b]| a.remainder(b), &[0, 0, 0, 1, -1]);
            check($device, [operands[0]], |[a]| a / 0, &[0; 5]);
            check($device, [operands[0]], |[a]| a / -1, &[$ty::MIN, -7, -5, 7, -7]);
            check($device, [operands[0]], |[a]| a.abs(), &[$ty::MIN, 7, 5, 7, 7]);
        })*};
    }
    macro_rules! unsigned {
        ($device:ident; $($ty:ident)*) => {$({
            let operands: [&[$ty]; 2] = [&[$ty::MAX, 7, 5], &[2, $ty::MAX, 0]];
            check($device, operands, |[a, b]| a / b, &[$ty::MAX / 2, 0, 0]);
            check($device, operands, |[a, b]| a % b, &[1, 7, 0]);
        })*};
    }
    on_each_device(|device| {
        signed!(device; i8 i16 i32 i64);
        unsigned!(device; u8 u16 u32 u64);
    });
}

fn every_dividend_is_divided_exactly<T: Integer>(least: i64, device: &Device) {
    let most = least + (1 << (8 * size_of::<T>())) - 1;
    let dividends: Vec<i64> = (least..=most).collect();
    let x = vector(&dividends, device).cast::<T>();
    let divisors = [1, 3, 7, 10, 41, 127, 255, 257, 4099, 32767, 65535, -1, -3, -47, -128, -32768];
    for divisor in divisors.into_iter().filter(|divisor| (least..=most).contains(divisor)) {
        let expected = dividends.iter().map(|&x| ((x as f64 / divisor as f64).floor() as i64).cast());
        assert_elements(&x.floor_div(divisor.cast::<T>()), expected.collect::<Vec<T>>());
    }
    assert_elements(&x.floor_div(x.zeros_like()), vec![0.cast::<T>(); dividends.len()]);
}

#[test]
fn quotients_of_narrow_integers_are_rounded_down_exactly() {
    on_each_device(|device| {
        every_dividend_is_divided_exactly::<u8>(0, device);
        every_dividend_is_divided_exactly::<i8>(-128, device);
        every_dividend_is_divided_exactly::<u16>(0, device);
        every_dividend_is_divided_exactly::<i16>(-32768, device);
    });
}

#[test]
fn narrow_integers_wrap_at_every_node() {
    on_each_device(|device| {
        check(device, [&[6u8, 0, 253]], |[x]| (-x).lt(4), &[false, true, true]);
        check(device, [&[200u8, 1, 156]], |[x]| (x + 100) / 2, &[22, 50, 0]);
        check(device, [&[127i8, -128, 5]], |[x]| (x + 1).cast::<i32>(), &[-128, -127, 6]);
        check(device, [&[300i16, -300, 5]], |[x]| (&x * &x) >> 4, &[1529, 1529, 1]);
        check(device, [&[0u16, 1, 65_535]], |[x]| (!x).cast::<f32>(), &[65_535.0, 65_534.0, 0.0]);
        let n = large(device);
        let x = tabulated(&[n], device, |i| (i % 251) as u8);
        assert_tabulates(&((x + 100) / 2), &[n], |i| ((i % 251) as u8).wrapping_add(100) / 2);
    });
}

#[test]
fn a_count_out_of_range_shifts_everything_out() {
    macro_rules! shifts {
        ($device:ident; $($ty:ident)*) => {$({
            let counts = &[1, $ty::BITS as $ty, $ty::BITS as $ty + 1, !0, $ty::MAX];
            let filled = if $ty::MIN == 0 { 0 } else { !0 };
            check($device, [&[!7], counts], |[x, count]| x << count, &[!15, 0, 0, 0, 0]);
            check($device, [&[!7], counts], |[x, count]| x >> count, &[!7 >> 1, filled, filled, filled, filled]);
        })*};
    }
    on_each_device(|device| {
        check(device, [&[1000i64]], |[x]| x << 64, &[0]);
        check(device, [&[-8i32, 8, 0]], |[x]| x >> 40, &[-1, 0, 0]);
        check(device, [&[1i64, 2, 3]], |[x]| x << (1 << 32), &[0; 3]);
        shifts!(device; i8 i16 i32 i64 u8 u16 u32 u64);
    });
}

#[test]
fn scalars_keep_every_bit() {
    on_each_device(|device| {
        check(device, [&[0i64]], |[x]| x + 9_007_199_254_740_993, &[9_007_199_254_740_993]);
        check(device, [&[0u64]], |[x]| x + (u64::MAX - 2), &[u64::MAX - 2]);
        check(device, [&[1.0f32]], |[x]| x * (1.0 / 3.0), &[f32::from_bits(0x3EAA_AAAB)]);
        check(device, [&[1.0f64]], |[x]| x * (1.0 / 3.0), &[1.0 / 3.0]);
        let n = large(device);
        let x = tabulated(&[n], device, |i| i as i64);
        assert_tabulates(&(x + 9_007_199_254_740_993), &[n], |i| 9_007_199_254_740_993 + i as i64);
    });
}

#[test]
fn floats_are_rounded_at_every_node_and_never_contracted() {
    macro_rules! floats {
        ($device:ident; $($ty:ident)*) => {$({
            let (n, mut random) = (large($device), fastrand::Rng::with_seed(1));
            let [a, b, c] = [(); 3].map(|()| (0..n).map(|_| random.$ty() + 0.1).collect::<Vec<_>>());
            let [x, y, z] = [&a, &b, &c].map(|elements| vector(elements, $device));
            assert_tabulates(&(&x * &y - &z), &[n], |i| a[i] * b[i] - c[i]);
            assert_tabulates(&x.mul_add(&y, -&z), &[n], |i| a[i].mul_add(b[i], -c[i]));
            assert_tabulates(&(&y - ((&x + &y) - &x)), &[n], |i| b[i] - ((a[i] + b[i]) - a[i]));
            assert_tabulates(&((&x / &y).sqrt() / 3.0), &[n], |i| (a[i] / b[i]).sqrt() / 3.0);

            let least = $ty::from_bits(1);
            check($device, [&[least, $ty::MIN_POSITIVE, -least]], |[x]| x * 0.75 + least, &[2.0 * least, 0.75 * $ty::MIN_POSITIVE + least, 0.0]);
        })*};
    }
    on_each_device(|device| {
        floats!(device; f32 f64);
    });
}

#[test]
fn every_cast_is_rusts() {
    macro_rules! casts {
        ($device:ident, $targets:tt; $($from:ident)*) => {$({
            let integers = [0, 1, -1, 127, 128, 255, 256, -129, 65_535, 1 << 31, (1 << 53) + 1, i64::MIN, i64::MAX];
            let floats = [-0.0, 0.9, -0.9, 300.7, -300.7, 3e9, -3e9, 1e19, 1e300, f64::NEG_INFINITY, f64::NAN];
            let elements: Vec<$from> = integers.map(|x| x as $from).into_iter().chain(floats.map(|x| x as $from)).collect();
            let x = vector(&elements, $device);
            assert_elements(&x.cast(), elements.iter().map(|&x| x != 0 as $from));
            assert_elements(&vector(&[false, true], $device).cast(), [0 as $from, 1 as $from]);
            casts!(@to x, elements, $targets);
        })*};
        (@to $x:ident, $elements:ident, [$($to:ident)*]) => {
            $(assert_elements(&$x.cast(), $elements.iter().map(|&x| x as $to));)*
        };
    }
    on_each_device(|device| {
        casts!(device, [i8 i16 i32 i64 u8 u16 u32 u64 f32 f64]; i8 i16 i32 i64 u8 u16 u32 u64 f32 f64);
    });
}

#[test]
fn a_nan_wins_minimum_and_maximum_and_equals_nothing() {
    on_each_device(|device| {
        let operands: [&[f32]; 2] = [&[NAN, 1.0, -0.0, 0.0, NAN], &[1.0, NAN, 0.0, -0.0, NAN]];
        check(device, operands, |[a, b]| a.minimum(b), &[NAN, NAN, -0.0, -0.0, NAN]);
        check(device, operands, |[a, b]| a.maximum(b), &[NAN, NAN, 0.0, 0.0, NAN]);
        check(device, operands, |[a, b]| a.clip(b, 2.0), &[NAN, NAN, 0.0, 0.0, NAN]);
        check(device, operands, |[a, b]| a.eq(b), &[false, false, true, true, false]);
        check(device, operands, |[a, b]| a.ne(b), &[true, true, false, false, true]);
        check(device, operands, |[a, b]| a.ge(&b) | a.lt(b), &[false, false, true, true, false]);
    });
}

#[test]
fn copies_keep_the_sign_of_a_nan() {
    on_each_device(|device| {
        let nans: &[f32] = &[NAN.copysign(-1.0), NAN.copysign(1.0), -1.0];
        check(device, [nans], |[x]| x.signbit(), &[true, false, true]);
        check(device, [nans], |[x]| x.ones_like().copysign(x.is_nan().select(&x, 1.0)), &[-1.0, 1.0, 1.0]);
        let signs = vector(nans, device).flip(0).to_vec().unwrap().into_iter().map(f32::is_sign_negative);
        assert_eq!(Vec::from_iter(signs), [true, false, true]);
    });
}

#[test]
fn simple_scalar_exponents_are_exact() {
    on_each_device(|device| {
        let bases = [0.1, 3.3, -0.0, -INFINITY, NAN];
        check(device, [&bases], |[x]| x.pow(2.0), &bases.map(|x| x * x));
        check(device, [&bases], |[x]| x.pow(1.0), &bases);
        check(device, [&bases], |[x]| x.pow(0.0), &[1.0; 5]);
        check(device, [&bases], |[x]| x.pow(0.5), &bases.map(f32::sqrt));
        check(device, [&bases], |[x]| x.pow(-1.0), &bases.map(f32::recip));
        check(device, [&[2i32, 1, -1, 0, 3]], |[x]| x.pow(-1), &[0, 1, -1, 0, 0]);
        check(device, [&[2i32, 1, -1, 0, 3], &[-3, -3, -3, 0, 21]], |[x, n]| x.pow(n), &[0, 1, -1, 1, 1_870_418_611]);
    });
}

#[test]
fn math_has_the_same_bits_on_every_device_wherever_it_is_cut() {
    type Step = fn(&Array<f32>) -> Array<f32>;
    with_devices(|devices| {
        let result = |device, is_cut: bool| {
            let steps: [Step; 5] =
                [|x| x.sin() * 3.0, |x| x.exp() + x, |x| x.abs().pow(1.7), |x| x.log1p().tanh(), |x| x.erf() / x];
            steps.iter().fold(tabulated(&[10_007], device, |i| (i as f32 - 5000.0) * 1.37), |x, step| {
                if is_cut {
                    frit::eval(&x).unwrap();
                }
                step(&x)
            })
        };
        let expected = result(&devices[0], true).to_vec().unwrap();
        for device in devices {
            assert!(device.capabilities().exact);
            assert_elements(&result(device, false), expected.iter().copied());
        }
    });
}
