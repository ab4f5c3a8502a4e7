//! Every method and math function, against Rust's own, on all pairs of some awkward values.

use frit::kernel::{erf, erfc};
use frit::prelude::*;

use crate::harness::{assert_elements, on_each_device, vector};

/// Maps a func over all pairs, and gives `compare` each of its results beside Rust's.
macro_rules! on_pairs {
    ($func:ident, $values:expr, $compare:expr) => {
        on_each_device(|device| {
            let x = vector(&$values, device);
            let found = $func::map(x.expand_dims(1), &x);
            frit::eval(&found).unwrap();
            for (nth, found) in found.iter().enumerate() {
                println!("result {nth} of {}", stringify!($func));
                $compare(found, $values.iter().flat_map(|&x| $values.map(|y| $func(x, y)[nth])).collect::<Vec<_>>());
            }
        })
    };
}

macro_rules! integers {
    ($($ty:ident)*) => {$(
        #[test]
        fn $ty() {
            #[frit::func]
            fn methods(x: $ty, y: $ty) -> [$ty; 19] {
                let (count, divisor) = (y as u32, if y == 0 || y == !0 { 3 } else { y });
                [
                    x.min(y), x.max(y), x.clamp(y.min(9), 100), x.rem_euclid(divisor), x / divisor, x % divisor,
                    x.wrapping_add(y), x.wrapping_sub(y), x.wrapping_mul(y), x.wrapping_neg(), x.saturating_add(y),
                    x.saturating_sub(y), x.abs_diff(y) as $ty, (x % 3).pow(count % 6) ^ (y % 4).pow(3),
                    x.rotate_left(count), x.rotate_right(count), x.count_ones() as $ty,
                    (x.leading_zeros() ^ y.trailing_zeros()) as $ty, (x >> (count % $ty::BITS)) ^ (!x << 3),
                ]
            }
            let third = $ty::MAX / 3;
            on_pairs!(methods, [0, 1, 2, 7, 64, 101, third, !third, $ty::MAX - 1, $ty::MAX, $ty::MIN, !0], assert_elements);
        }
    )*};
}

mod integers {
    use super::*;

    integers!(i8 u8 i16 u16 i32 u32 i64 u64);
}

#[test]
fn methods_of_one_sign() {
    #[frit::func]
    fn methods(x: i64, y: i64) -> [i64; 5] {
        let (a, b) = (x as u32, y as u32);
        [x.abs(), (x as i16).signum() as i64, a.div_ceil(b.max(1)) as i64, a.is_multiple_of(b) as i64, x.signum()]
    }
    on_pairs!(methods, [0i64, 1, -1, 6, 7, 42, -42, i64::MAX], assert_elements);
}

macro_rules! floats {
    ($($module:ident $ty:ident)*) => {$(
        mod $module {
            use super::*;

            const VALUES: [$ty; 14] =
                [0.0, -0.0, 0.5, -0.5, 1.0, 1.5, -2.5, 0.49999997, 3.75, -17.2, 1e-40, 8e9, $ty::INFINITY, $ty::NAN];

            #[test]
            fn exact_methods() {
                #[frit::func]
                fn methods(x: $ty, y: $ty) -> [$ty; 19] {
                    let tests = [x.is_nan(), x.is_finite(), x.is_infinite(), x.is_sign_negative(), y.is_sign_positive()];
                    let mut bits = 0u8;
                    for i in 0..tests.len() {
                        bits = bits << 1 | tests[i] as u8;
                    }
                    // Rust leaves the sign of `min(0, -0)` open.
                    let (least, greatest) = (x.min(y) + 0.0, x.max(y) + 0.0);
                    [
                        x.abs(), x.signum(), least, greatest, x.clamp(-1.0, 2.0), x.rem_euclid(y), x % y, x.sqrt(),
                        x.recip(), x.mul_add(y, 0.1), x.floor(), x.ceil(), x.trunc(), x.round(), x.round_ties_even(),
                        x.fract(), x.copysign(y), $ty::from_bits(x.to_bits() >> 1), $ty::from(bits),
                    ]
                }
                on_pairs!(methods, VALUES, assert_elements);
            }

            #[test]
            fn math_functions() {
                #[frit::func]
                fn functions(x: $ty, y: $ty) -> [$ty; 29] {
                    let (sine, cosine) = x.sin_cos();
                    [
                        x.cbrt(), x.hypot(y), x.powi(3), x.powi(-2), x.powi((y as i32).clamp(-3, 3)), x.powf(y), x.exp(),
                        x.exp2(), x.exp_m1(), x.ln(), x.ln_1p(), x.log2(), x.log10(), x.sin(), x.cos(), sine - cosine,
                        x.tan(), x.asin(), x.acos(), x.atan(), x.atan2(y), x.sinh(), x.cosh(), x.tanh(), x.asinh(),
                        x.abs().acosh(), x.atanh(), erf(x), erfc(x),
                    ]
                }
                on_pairs!(functions, VALUES, |found, expected| assert_close(found, expected, 8.0 * $ty::EPSILON));
            }

            #[test]
            fn fast_functions() {
                #[frit::func]
                fn functions(x: $ty, y: $ty) -> [$ty; 10] {
                    [
                        fast::rsqrt(x), fast::recip(x), fast::div(x, y), fast::sqrt(x), fast::exp(x), fast::exp2(x),
                        fast::ln(x), fast::log2(x), fast::sin(x), fast::cos(x),
                    ]
                }
                on_pairs!(functions, [0.3, 0.6, 2.0, 2.7 as $ty], |found, expected| assert_close(found, expected, 1e-5));
            }
        }
    )*};
}

#[track_caller]
fn assert_close<T: Float>(found: &Array<T>, expected: Vec<T>, relative: T) {
    for (found, expected) in found.to_vec().unwrap().into_iter().zip(expected) {
        let is_close = (found - expected).abs() <= relative * expected.abs().max(f32::MIN_POSITIVE.cast());
        assert!(
            found == expected || is_close && expected.is_finite() || found.is_nan() && expected.is_nan(),
            "{found} isn't {expected}"
        );
    }
}

floats!(single f32 double f64);
