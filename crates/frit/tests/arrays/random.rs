//! Random arrays: their words are Philox's, on every device.

use frit::Random;
use frit::prelude::*;

use crate::harness::*;

const SEED: u64 = 0x299f_31d0_a409_3822;

fn philox(position: u64, block: u64, seed: u64) -> [u32; 4] {
    let mut x = [position, position >> 32, block, block >> 32].map(|x| x as u32);
    let mut key = [seed as u32, (seed >> 32) as u32];
    for _ in 0..10 {
        let first = u64::from(x[0]) * 0xd251_1f53;
        let second = u64::from(x[2]) * 0xcd9e_8d57;
        x = [(second >> 32) as u32 ^ x[1] ^ key[0], second as u32, (first >> 32) as u32 ^ x[3] ^ key[1], first as u32];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    x
}

/// The known answers of D. E. Shaw Research's Random123.
#[test]
fn the_reference_gives_the_published_vectors() {
    assert_eq!(philox(0, 0, 0), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
    assert_eq!(philox(!0, !0, !0), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
    let of_pi = philox(0x85a3_08d3_243f_6a88, 0x0370_7344_1319_8a2e, SEED);
    assert_eq!(of_pi, [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]);
}

#[test]
fn successive_draws_take_successive_words() {
    on_each_device(|device| {
        let mut random = Random::new(SEED, device);
        let shape = [sized(device, 3001, 301), 7];
        let words = |i, block| philox(i as u64, block, SEED);
        let pair =
            |i, block, first: usize| u64::from(words(i, block)[first]) << 32 | u64::from(words(i, block)[first + 1]);
        assert_tabulates(&random.uniform(shape), &shape, |i| (words(i, 0)[0] >> 8) as f32 / 2f32.powi(24));
        assert_tabulates(&random.uniform(shape), &shape, |i| (pair(i, 0, 1) >> 11) as f64 / 2f64.powi(53));
        assert_tabulates(&random.integers(.., shape), &shape, |i| words(i, 1)[0]);
        assert_tabulates(&random.integers(-3..=2i8, shape), &shape, |i| {
            ((u128::from(pair(i, 1, 2)) * 6) >> 64) as i8 - 3
        });
        assert_tabulates(&random.integers(.., shape), &shape, |i| (pair(i, 2, 0) ^ 1 << 63) as i64);
        let span = 0xfedc_ba98_7654_3211u64;
        let scaled = |i| {
            (u128::from(pair(i, 3, 0)) * u128::from(span) + ((u128::from(pair(i, 3, 2)) * u128::from(span)) >> 64))
                >> 64
        };
        assert_tabulates(&random.integers(5..span + 5, shape), &shape, |i| scaled(i) as u64 + 5);
        let far = random.integers::<u32>(.., 1usize << 40).slice(s![-2..]);
        assert_elements(&far, [2, 1].map(|back| philox((1 << 40) - back, 4, SEED)[0]));
        assert_tabulates(&random.uniform::<f32>([0, 3]), &[0, 3], |_| 0.0);
    });
}

#[test]
fn normal_numbers_have_their_distribution_and_the_same_bits_everywhere() {
    fn check<T: Float>(devices: &[Device]) {
        let draw = |device| Random::new(7, device).normal::<T>(100_001);
        let samples = draw(&devices[0]).to_vec().unwrap();
        devices.iter().for_each(|device| assert_elements(&draw(device), samples.iter().copied()));
        // The normal distribution function, and five standard errors.
        for (x, share) in [(-3.0, 0.001_350), (-1.0, 0.158_655), (0.0, 0.5), (0.5, 0.691_462), (2.0, 0.977_250f64)] {
            let found = samples.iter().filter(|sample| sample.cast::<f64>() < x).count() as f64 / 100_001.0;
            assert!((found - share).abs() < 5.0 * (share * (1.0 - share) / 100_001.0).sqrt(), "{found} are below {x}");
        }
    }
    with_devices(check::<f32>);
    with_devices(check::<f64>);
}

#[test]
fn a_monte_carlo_estimate_stores_no_samples_and_a_seed_does_not_recompile() {
    alone_on_each_device(|device| {
        let len = sized(device, 1usize << 26, 1 << 18);
        let estimate = |seed| {
            let mut random = Random::new(seed, device);
            let x = random.uniform::<f32>(len);
            let y = random.uniform::<f32>(len);
            let pi = 4.0 * (&x * &x + &y * &y).lt(1.0).sum(..).item().unwrap() as f64 / len as f64;
            assert!((pi - std::f64::consts::PI).abs() < 5.0 * 1.65 / (len as f64).sqrt(), "{pi}");
        };
        assert!(extra_bytes(device, || estimate(1)) < len / 100);
        assert_eq!(compiles(device, || estimate(2)), 0);
    });
}

#[test]
fn mistakes() {
    let mut random = Random::new(0, &Device::host().unwrap());
    assert_says(&random.integers(3..3, 4).check().unwrap_err(), &["no integer from 3 to 2", "integers", file!()]);
    assert_says(&random.normal::<f32>([-1]).check().unwrap_err(), &["negative", "normal", file!()]);
}
