//! On samples from every exponent, the functions keep their bounds and every device gives the interpreter's bits.

use fastrand::Rng;
use frit_accuracy::{BATCH, FUNCTIONS, Float, Inputs, Runner, measure, sample};
use frit_runtime::{Device, testing};

#[test]
fn errors_are_within_their_bounds() {
    let device = Device::open("host").unwrap();
    for function in &FUNCTIONS {
        let sweep = function.is_unary().then_some(Inputs::Sweep(0..=u32::MAX >> 1, 65_521));
        for inputs in [Inputs::Narrow(2 * BATCH), Inputs::Wide(BATCH)].into_iter().chain(sweep) {
            let worst = measure(device, function, &inputs).unwrap();
            assert!(worst.error <= function.bound, "{}: {worst:?}", function.name);
            // Nothing that rounds can do better, so this shows that something was measured.
            assert!(worst.error >= function.bound.min(0.49), "{}: {worst:?}", function.name);
        }
    }
}

fn compare_devices<T: Float>() {
    let interpreter = Device::open("host:portable").unwrap();
    let mut rng = Rng::with_seed(1);
    let bits = |x: T| Some(x.into()).filter(|x: &f64| !x.is_nan()).map(f64::to_bits);
    for function in &FUNCTIONS {
        let mut operands: Vec<[T; 2]> = (0..4096).map(|_| sample(function, &mut rng)).collect();
        // In order of size, whole sub-groups skip the rare paths; in random order, few do.
        operands[..2048].sort_by_key(|&[x, _]| bits(x));
        let [first, second] = [0, 1].map(|i| operands.iter().map(|pair| pair[i]).collect::<Vec<_>>());
        let run = |device| Runner::new(device, function).unwrap().run(&first, &second).unwrap().to_vec();
        let expected = run(interpreter);
        for device in testing::devices().into_iter().filter(|device| device.capabilities().exact) {
            for ((found, &expected), [x, y]) in run(device).into_iter().zip(&expected).zip(&operands) {
                assert_eq!(bits(found), bits(expected), "{}({x:e}, {y:e}) on {}", function.name, device.name());
            }
        }
    }
}

#[test]
fn devices_give_the_same_bits() {
    compare_devices::<f32>();
    compare_devices::<f64>();
}

#[test]
fn the_command_prints_a_table_and_refuses_bad_arguments() {
    let run = |arguments: &str| {
        let output = frit_runtime::testing::program(env!("CARGO_BIN_EXE_frit-accuracy"))
            .args(arguments.split(' '))
            .output()
            .unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let (succeeded, table) = run("--step 100000 --magnitudes 1 2 exp fmod");
    assert!(succeeded && table.contains("\n| exp | 2 | ") && table.contains("\n| fmod | 0 | 0.00 | "), "{table}");
    for (arguments, cause) in [("sine", "sine isn't one of exp,"), ("--step 0", "zero"), ("--device abacus", "abacus")]
    {
        let (succeeded, message) = run(arguments);
        assert!(!succeeded && message.contains(cause), "{message}");
    }
}
