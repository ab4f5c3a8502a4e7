//! The measuring itself is right: the reference agrees with mpmath, and wrong results are seen as wrong.

use frit_accuracy::{FUNCTIONS, Float, Function, Precise};

fn function(name: &str) -> &'static Function {
    FUNCTIONS.iter().find(|function| function.name == name).unwrap()
}

#[test]
fn the_reference_has_80_bits() {
    let table = include_str!("mpmath.txt");
    for line in table.lines().skip(1) {
        let [name, x, y, significand, scale] = line.split(' ').collect::<Vec<_>>().try_into().unwrap();
        let [x, y] = [x, y].map(|operand| Precise::from(operand.parse::<f64>().unwrap()));
        let significand: i128 = significand.parse().unwrap();
        let truth = Precise::new(significand < 0, significand.unsigned_abs(), scale.parse().unwrap());
        let good_bits = truth.exponent() - ((function(name).precise)(x, y) - truth).exponent();
        assert!(good_bits >= 80, "{good_bits} bits for {line}");
    }
    assert!(FUNCTIONS.iter().all(|function| table.contains(&format!("\n{} ", function.name))));
}

#[test]
fn errors_are_in_steps_at_the_true_value() {
    let narrow = |name, x: f32, result| f32::error(function(name), [x; 2], result);
    let wide = |name, x: f64, result| f64::error(function(name), [x; 2], result).round();
    assert_eq!([narrow("cbrt", 27.0, 3f32.next_up()), wide("cbrt", 27.0, 3f64.next_down())], [1.0; 2]);
    assert_eq!([narrow("exp2", -148.0, 0.0), wide("exp2", -1073.0, 0.0)], [2.0; 2]);
    assert_eq!([narrow("exp", 1e3, f32::MAX), wide("exp", 1e3, f64::MAX)], [1.0; 2]);
    assert_eq!([narrow("exp", 1e3, f32::INFINITY), wide("exp", 1e3, f64::INFINITY)], [0.0; 2]);
    for (name, x, result) in [("sin", -0.0, 0.0), ("sin", 1.0, f32::NAN), ("log", -1.0, 0.0)] {
        assert_eq!([narrow(name, x, result), wide(name, x.into(), result.into())], [f64::INFINITY; 2]);
    }
}
