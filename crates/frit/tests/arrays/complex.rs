//! Complex arrays. The functions are held against the values that `files/make_complex.py` wrote.

use std::collections::BTreeMap;

use frit::prelude::*;
use frit::{Complex, Error};

use crate::harness::*;

type C = Complex<f64>;

fn references(device: &Device) -> BTreeMap<String, AnyArray> {
    crate::npz::load(include_bytes!("files/complex.npz"), device).unwrap()
}

fn values(array: &AnyArray) -> Vec<C> {
    array.cast(DType::ComplexF64).typed().to_vec().unwrap()
}

fn function(name: &str, z: &AnyArray) -> Option<AnyArray> {
    macro_rules! by_name {
        ($($method:ident)*) => {
            match name {
                $(stringify!($method) => Some(z.$method()),)*
                "pow" => Some(z.pow(C::new(0.5, 0.25))),
                _ => None,
            }
        };
    }
    by_name!(sqrt exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh sign reciprocal)
}

/// Calls `compare` with a function's name, a point, our value, the reference's, and the type's ε.
fn each_value(prefix: &str, points: &str, compare: impl Fn(&str, C, C, C, f64) -> bool) {
    let mut first_bits = BTreeMap::new();
    on_each_device(|device| {
        let references = references(device);
        let mut faults = Vec::new();
        for (dtype, epsilon) in [(DType::ComplexF32, f32::EPSILON.into()), (DType::ComplexF64, f64::EPSILON)] {
            let z = references[points].cast(dtype);
            for (name, expected) in
                references.iter().filter_map(|(name, array)| Some((name.strip_prefix(prefix)?, array)))
            {
                let Some(actual) = function(name, &z).as_ref().map(values) else { continue };
                let cases = values(&z).into_iter().zip(&actual).zip(values(&expected.cast(dtype)));
                let wrong = cases.filter(|&((z, actual), expected)| !compare(name, z, *actual, expected, epsilon));
                faults.extend(
                    wrong
                        .take(3)
                        .map(|((z, actual), expected)| format!("{dtype} {name}({z:?}) = {actual:e}, not {expected:e}")),
                );
                let bits = format!("{actual:?}");
                assert!(*first_bits.entry(format!("{dtype} {name}")).or_insert(bits.clone()) == bits, "{name} differs");
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    });
    assert!(first_bits.len() >= 30);
}

#[test]
fn functions_are_within_a_few_epsilon_of_the_magnitude() {
    each_value("", "points", |name, z, actual, expected, epsilon| {
        // A power is `exp(w log z)`, whose error grows with that exponent.
        let allowed = 6.0 * epsilon * if name == "pow" { z.ln().norm().max(1.0) } else { 1.0 };
        let scale = [expected.re, expected.im]
            .into_iter()
            .filter(|part| part.is_finite())
            .fold(1e-37, |most, part| part.abs().max(most));
        [(actual.re, expected.re), (actual.im, expected.im)]
            .iter()
            .all(|(x, y)| x == y || (x - y).abs() <= allowed * scale)
    });
}

#[test]
fn special_values_and_branch_cuts_are_those_of_c99() {
    each_value("special ", "special", |_, z, actual, expected, epsilon| {
        // C99 leaves some signs open where a part isn't a number, or is an infinite angle.
        let has_signs = !z.is_nan() && (z.is_finite() || !expected.is_nan() && expected != C::new(0.0, 0.0));
        let has_signs =
            has_signs && !(z.re.is_infinite() && z.im.is_infinite() && (expected.re == 0.0 || expected.im == 0.0));
        [(actual.re, expected.re), (actual.im, expected.im)].iter().all(|&(x, y)| {
            let is_near = x.abs() == y.abs() || (x.abs() - y.abs()).abs() <= 6.0 * epsilon * y.abs().min(1e9);
            x.is_nan() && y.is_nan() || is_near && (!has_signs || x.is_sign_negative() == y.is_sign_negative())
        })
    });
}

#[test]
fn parts_scalars_and_reductions() {
    on_each_device(|device| {
        let c = Complex::<f32>::new;
        let z = vector(&[3.0f32, 0.0], device).complex(vector(&[4.0f32, -2.0], device));
        assert_elements(&z.abs(), [5.0, 2.0]);
        assert_elements(&(c(0.0, 1.0) * &z + 1.0), [c(-3.0, 3.0), c(3.0, 0.0)]);
        assert_elements(&(2.0 * &z / c(0.0, 2.0)).real(), [4.0, -2.0]);
        assert_elements(&z.pow(2.0), [c(-7.0, 24.0), c(-4.0, -0.0)]);
        assert_elements(&z.full_like(c(1.0, 2.0)).conj(), [c(1.0, -2.0); 2]);
        assert_elements(&z.mean(..), [c(1.5, 1.0)]);
        assert_elements(&z.prod(..), [c(8.0, -6.0)]);
        assert_elements(&z.vecdot(&z, -1), [c(29.0, 0.0)]);
        assert_elements(&z.count_nonzero(..), [2]);
        assert_eq!(z.to_string(), "[3+4i, 0-2i]");

        let len = large(device);
        let turns = tabulated(&[len], device, |i| {
            [c(0.0, 1.0), c(1.0, 0.0), c(0.0, -1.0)][usize::from(i % 7 > 1) + usize::from(i % 7 > 5)]
        });
        let mut running = turns.to_vec().unwrap();
        (1..len).for_each(|i| running[i] = running[i - 1] * running[i]);
        assert_eq!(turns.cumulative_prod(0).to_vec().unwrap(), running);
        assert_eq!(turns.prod(..).item().unwrap(), running[len - 1]);
    });
}

#[test]
fn the_sign_of_an_infinity_is_its_direction_if_it_has_one() {
    on_each_device(|device| {
        let c = Complex::<f32>::new;
        let infinity = f32::INFINITY;
        let z = vector(&[c(infinity, 1e38), c(-infinity, 0.0), c(3.0, -infinity)], device);
        assert_elements(&z.sign(), [c(1.0, 0.0), c(-1.0, 0.0), c(0.0, -1.0)]);
        let unknown = vector(&[c(infinity, infinity), c(infinity, f32::NAN)], device).sign().to_vec().unwrap();
        assert!(unknown.iter().all(|z| z.re.is_nan() && z.im.is_nan()), "{unknown:?}");
    });
}

#[test]
fn what_needs_an_order_refuses_complex_numbers() {
    on_each_device(|device| {
        let z = AnyArray::ones(3, DType::ComplexF32, device);
        for result in [z.max(..), z.argmin(0), z.sort(0), z.lt(&z), z.floor(), z.var(..), z.real() + C::new(0.0, 1.0)] {
            assert!(matches!(result.check(), Err(Error::Type(_))), "{result:?}");
        }
    });
}
