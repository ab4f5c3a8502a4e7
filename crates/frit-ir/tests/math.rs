//! The math library's special values, exact results and edges, through the interpreter. Its error bounds are tested in
//! `frit-accuracy`, which has the precise reference.

use std::f64::consts::{E, FRAC_PI_2, FRAC_PI_4, LN_2, PI};

use frit_ir::{Builder, DType, Type, Value, Verified, interpret, math};

const INFINITY: f64 = f64::INFINITY;
const GROUP_SIZE: usize = 64;

type Unary = fn(&Builder, Value) -> Value;
type Binary = fn(&Builder, Value, Value) -> Value;

/// A float type, whose values these tests hold as `f64`.
#[derive(Clone, Copy)]
struct Format {
    dtype: DType,
    epsilon: f64,
    least: f64,
    greatest: f64,
}

const FORMATS: [Format; 2] = [
    Format {
        dtype: DType::F32,
        epsilon: f32::EPSILON as f64,
        least: f32::from_bits(1) as f64,
        greatest: f32::MAX as f64,
    },
    Format { dtype: DType::F64, epsilon: f64::EPSILON, least: f64::from_bits(1), greatest: f64::MAX },
];

impl Format {
    fn encode(self, x: f64) -> u64 {
        if self.dtype == DType::F32 { (x as f32).to_bits().into() } else { x.to_bits() }
    }

    fn decode(self, bits: u64) -> f64 {
        if self.dtype == DType::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
    }

    fn round(self, x: f64) -> f64 {
        self.decode(self.encode(x))
    }

    /// The floats up to `steps` from `x` on both sides.
    fn around(self, x: f64, steps: u64) -> impl Iterator<Item = f64> {
        (self.encode(x) - steps..=self.encode(x) + steps).map(move |bits| self.decode(bits))
    }

    /// The exponents of all powers of two.
    fn exponents(self) -> std::ops::RangeInclusive<i32> {
        libm::ilogb(self.least)..=libm::ilogb(self.greatest)
    }

    /// Zeros, infinities, NaN, and values of each kind that C99 tells apart.
    fn specials(self) -> Vec<f64> {
        let last_odd = 2.0 / self.epsilon - 1.0;
        let normal = self.least / self.epsilon;
        let ordinary = [self.least, normal, 0.5, 1.0, 1.5, 2.0, 3.0, last_odd, last_odd + 1.0, self.greatest];
        ordinary.into_iter().chain([0.0, INFINITY, f64::NAN]).flat_map(|x| [x, -x]).collect()
    }

    fn kernel(self, function: impl Fn(&Builder, Value, Value) -> Value) -> Verified {
        let b = Builder::new("math", GROUP_SIZE as u32, 16);
        let index = b.add(b.mul(b.group_id(), b.int(Type::I32, GROUP_SIZE as i64)), b.local_id());
        let [x, y] = [(); 2].map(|()| b.load(b.buffer(self.dtype, false), index, None));
        b.store(b.buffer(self.dtype, true), index, None, function(&b, x, y));
        Verified::new(b.finish()).unwrap()
    }

    fn run(self, function: impl Fn(&Builder, Value, Value) -> Value, operands: &[[f64; 2]]) -> Vec<f64> {
        assert!(!operands.is_empty());
        let len = operands.len().next_multiple_of(GROUP_SIZE);
        let column = |i: usize| operands.iter().cycle().take(len).map(|pair| self.encode(pair[i])).collect();
        let mut buffers = vec![column(0), column(1), vec![0; len]];
        interpret(&self.kernel(function), 0..(len / GROUP_SIZE) as u32, &[], &mut buffers).unwrap();
        buffers[2][..operands.len()].iter().map(|&bits| self.decode(bits)).collect()
    }

    /// Checks that results are at most `steps` floats from those expected, and the same if those are 0, ∞ or NaN.
    #[track_caller]
    fn check(
        self,
        name: &str,
        function: impl Fn(&Builder, Value, Value) -> Value,
        steps: u64,
        cases: impl IntoIterator<Item = ([f64; 2], f64)>,
    ) {
        let (operands, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        for ((found, expected), operands) in self.run(function, &operands).into_iter().zip(expected).zip(operands) {
            let expected = self.round(expected);
            let is_ordinary = [expected, found].iter().all(|&x| x != 0.0 && x.is_finite());
            let is_near = self.encode(found).abs_diff(self.encode(expected)) <= if is_ordinary { steps } else { 0 };
            let is_right = if expected.is_nan() { found.is_nan() } else { is_near };
            assert!(is_right, "{} {name}{operands:?} is {found:e}, not {expected:e}", self.dtype);
        }
    }

    #[track_caller]
    fn check_exact(self, name: &str, function: Unary, cases: impl IntoIterator<Item = (f64, f64)>) {
        self.check(name, |b, x, _| function(b, x), 0, cases.into_iter().map(|(x, expected)| ([x; 2], expected)));
    }
}

macro_rules! with_references {
    ($($name:ident),*) => { [$((stringify!($name), math::$name as _, libm::$name as _)),*] };
}

#[expect(clippy::type_complexity, reason = "a row of a table")]
const UNARY: [(&str, Unary, fn(f64) -> f64); 22] = with_references!(
    exp, exp2, expm1, log, log2, log10, log1p, sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh,
    cbrt, erf, erfc
);
#[expect(clippy::type_complexity, reason = "a row of a table")]
const BINARY: [(&str, Binary, fn(f64, f64) -> f64); 4] = with_references!(atan2, pow, hypot, fmod);

/// Compares the functions that are named with `libm`.
#[track_caller]
fn check_against_libm(format: Format, names: &str, operands: impl IntoIterator<Item = f64>) {
    let operands: Vec<f64> = operands.into_iter().collect();
    for name in names.split(' ') {
        let (_, function, reference) = UNARY.into_iter().find(|row| row.0 == name).unwrap();
        // `libm` gives numbers for some negative operands of `acosh`.
        let expected = |x| if name == "acosh" && x < 1.0 { f64::NAN } else { reference(x) };
        format.check(name, |b, x, _| function(b, x), 4, operands.iter().map(|&x| ([x; 2], expected(x))));
    }
}

#[test]
fn special_values_are_those_of_c99() {
    for format in FORMATS {
        let specials = format.specials();
        check_against_libm(format, &UNARY.map(|row| row.0).join(" "), specials.clone());
        for (name, function, reference) in BINARY {
            let pairs = specials.iter().flat_map(|&x| specials.iter().map(move |&y| ([x, y], reference(x, y))));
            format.check(name, function, if name == "fmod" { 0 } else { 4 }, pairs);
        }
    }
}

#[test]
fn landmarks_are_exact() {
    for format in FORMATS {
        let odd = |x: f64, y: f64| [(x, y), (-x, -y)];
        let levels = || [30.0, format.greatest, INFINITY].into_iter().flat_map(|x| odd(x, 1.0));
        format.check_exact("exp", math::exp, [(0.0, 1.0), (-0.0, 1.0), (1.0, E)]);
        format.check_exact("expm1", math::expm1, [(-100.0, -1.0), (-INFINITY, -1.0)]);
        format.check_exact("log", math::log, [(1.0, 0.0), (2.0, LN_2)]);
        format.check_exact("sin", math::sin, odd(FRAC_PI_2, 1.0));
        format.check_exact(
            "cos",
            math::cos,
            [(0.0, 1.0), (-0.0, 1.0), (format.least, 1.0), (PI, -1.0), (2.0 * PI, 1.0)],
        );
        format.check_exact("asin", math::asin, odd(1.0, FRAC_PI_2));
        format.check_exact("acos", math::acos, [(1.0, 0.0), (0.0, FRAC_PI_2), (-1.0, PI)]);
        format.check_exact("atan", math::atan, [odd(1.0, FRAC_PI_4), odd(INFINITY, FRAC_PI_2)].concat());
        format.check_exact("cosh", math::cosh, [(0.0, 1.0)]);
        format.check_exact("tanh", math::tanh, levels());
        format.check_exact("erf", math::erf, levels());
        format.check_exact("erfc", math::erfc, levels().map(|(x, y)| (x, 1.0 - y)).chain([(0.0, 1.0), (-0.0, 1.0)]));
        let compass = [[0.0, 1.0], [1.0, 1.0], [1.0, 0.0], [1.0, -1.0], [0.0, -1.0]];
        format.check("atan2", math::atan2, 0, compass.into_iter().zip((0..5).map(|n| f64::from(n) * FRAC_PI_4)));
    }
}

#[test]
fn tiny_operands_come_back_unchanged() {
    for format in FORMATS {
        let tiny = [format.least, 3.0 * format.least, 1e-37, format.epsilon / 17.0];
        for (name, function, _) in UNARY {
            if "expm1 log1p sin tan asin atan sinh tanh asinh atanh".split(' ').any(|listed| listed == name) {
                format.check_exact(name, function, tiny.into_iter().flat_map(|x| [(x, x), (-x, -x)]));
            }
        }
    }
}

#[test]
fn powers_of_two_and_ten_are_exact() {
    for format in FORMATS {
        let twos = || format.exponents().map(|n| (f64::from(n), libm::ldexp(1.0, n)));
        format.check_exact("exp2", math::exp2, twos());
        format.check_exact("log2", math::log2, twos().map(|(n, power)| (power, n)));
        format.check("pow", math::pow, 0, twos().map(|(n, power)| ([2.0, n], power)));
        let tens = (-308..=308).map(|n| (format!("1e{n}").parse().unwrap(), f64::from(n)));
        let normal = format.least / format.epsilon..=format.greatest;
        format.check_exact("log10", math::log10, tens.filter(|(power, _)| normal.contains(power)));
    }
}

#[test]
fn powers_and_roots_that_are_floats_are_exact() {
    for format in FORMATS {
        let fits = |power: &u64| *power as f64 <= 2.0 / format.epsilon;
        let power = |x: u32, n: u32| u64::from(x).checked_pow(n).filter(fits).map(|power| power as f64);
        let powers = || (1..4096).flat_map(|x| (1..54).filter_map(move |n| Some((f64::from(x), n, power(x, n)?))));
        format.check("pow", math::pow, 0, powers().map(|(x, n, power)| ([x, n.into()], power)));
        let signed = |n: u32, power: f64| if n.is_multiple_of(2) { power } else { -power };
        format.check("pow", math::pow, 0, powers().map(|(x, n, power)| ([-x, n.into()], signed(n, power))));
        let with_exponent = |wanted| powers().filter(move |&(_, n, _)| n == wanted).map(|(x, _, power)| (power, x));
        format.check("pow", math::pow, 0, with_exponent(2).map(|(square, x)| ([square, 0.5], x)));
        format.check_exact(
            "cbrt",
            math::cbrt,
            with_exponent(3).flat_map(|(cube, x)| [(cube, x), (-cube / 8.0, -x / 2.0)]),
        );

        let scales = format.exponents().rev().skip(4).map(|n| libm::ldexp(1.0, n));
        let triangles = scales.flat_map(|s| [([3.0 * s, -4.0 * s], 5.0 * s), ([12.0 * s, 5.0 * s], 13.0 * s)]);
        format.check("hypot", math::hypot, 0, triangles);
    }
}

#[test]
fn results_overflow_exactly_where_they_should() {
    for format in FORMATS {
        let both_signs = |x: f64| format.around(x, 8).flat_map(|x| [x, -x]);
        check_against_libm(format, "exp expm1", both_signs(format.greatest.ln()));
        check_against_libm(format, "sinh cosh", both_signs(format.greatest.ln() + LN_2));
        check_against_libm(format, "exp2", both_signs(format.greatest.log2()));
        check_against_libm(format, "exp", format.around(format.least.ln() - LN_2, 8));
    }
}

#[test]
fn domains_end_exactly_where_they_should() {
    for format in FORMATS {
        let ends = [1.0, -1.0].into_iter().flat_map(|x| format.around(x, 8));
        check_against_libm(format, "asin acos acosh atanh log log1p", ends);
    }
}

#[test]
fn huge_angles_are_reduced_exactly() {
    for format in FORMATS {
        let powers = format.exponents().filter(|&n| n > 0).flat_map(|n| format.around(libm::ldexp(1.0, n), 1));
        // The `f32` and the `f64` that are nearest to a multiple of π/2.
        let hardest = [libm::ldexp(16367173.0, 72), format.round(libm::ldexp(6381956970095103.0, 797))];
        check_against_libm(format, "sin cos tan", powers.chain(hardest).flat_map(|x| [x, -x]));
    }
}

#[test]
fn bounded_functions_never_pass_one() {
    let mut rng = fastrand::Rng::with_seed(1);
    for format in FORMATS {
        let peak = format.epsilon.sqrt();
        let digits = -format.epsilon.ln();
        let cases: [(Unary, f64, f64); 4] = [
            (math::sin, FRAC_PI_2, peak),
            (math::cos, 0.0, peak),
            (math::tanh, digits / 2.0, 2.0),
            (math::erf, digits.sqrt(), 0.5),
        ];
        for (function, centre, radius) in cases {
            let operands: Vec<_> = (0..100_000).map(|_| [centre + radius * (2.0 * rng.f64() - 1.0); 2]).collect();
            let results = format.run(|b, x, _| function(b, x), &operands);
            assert_eq!(results.into_iter().fold(0.0, f64::max), 1.0, "{} near {centre}", format.dtype);
        }
    }
}

#[test]
fn f32_functions_use_nothing_wider() {
    let unary = UNARY.map(|(name, function, _)| (name, FORMATS[0].kernel(|b, x, _| function(b, x))));
    let binary = BINARY.map(|(name, function, _)| (name, FORMATS[0].kernel(function)));
    for (name, kernel) in unary.into_iter().chain(binary) {
        assert!(kernel.types.iter().all(|ty| ty.bits() <= 32), "{name}");
    }
}
