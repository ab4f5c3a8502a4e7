//! What users write compiles with no casts or annotations, and `s!` means what NumPy's brackets do.

use frit::Slice;
use frit::prelude::*;

use crate::harness::*;

#[test]
fn the_introductory_program_runs() {
    #[expect(clippy::needless_borrows_for_generic_args, reason = "a borrowed temporary must compile too")]
    fn program(path: &std::path::Path, device: Device) -> frit::Result<()> {
        let x = Array::<f32>::load(path, &device)?;
        let w = Array::from_slice(&[1.0f32, 2.0, 3.0], [3], &device);
        let mut u = Array::<f64>::zeros([512, 512], &device);

        let e = (&x * &w - x.max(keep(-1))).exp();
        let p = &e / e.sum(keep(-1));
        let n = p.gt(0.5).select(&p, 0.0).cast::<i32>();
        u.assign(s![1..-1, ..], 0.5 * (u.slice(s![..-2, ..]) + u.slice(s![2.., ..])));
        u.update(s![0, ..], |row| row + 1.0);

        frit::eval((&p, &n))?;
        let values: Vec<f32> = p.to_vec()?;
        let total: f64 = u.sum(..).item()?;
        let explanation = format!("{}", frit::explain(&u.exp())?);

        assert_eq!(values, [1.0 / 3.0, 1.0 / 3.0, 1.0 / 3.0, 0.0, 0.0, 1.0]);
        assert_eq!(n.to_vec()?, [0, 0, 0, 0, 0, 1]);
        assert_eq!(total, 512.0);
        assert!(explanation.starts_with("1 kernel\n"), "{explanation}");
        assert!(device.stats().launches > 0);
        Ok(())
    }
    on_each_device(|device| {
        let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        Array::from_vec(vec![0f32, 0.0, 0.0, -200.0, -200.0, 0.0], [2, 3], device).save(&file).unwrap();
        program(&file, device.clone()).unwrap();
    });
}

#[test]
fn generic_code_takes_literals_and_its_own_scalars() {
    fn halved<T: Float>(a: &Array<T>, offset: T) -> Array<T> {
        (a * 0.5 + offset).maximum(0.0) / a.ones_like().sum(..)
    }
    fn doubled<T: Number>(a: Array<T>) -> Array<T::Sum> {
        (&a + &a).sum(..)
    }
    fn inverted<T: Integer>(a: &Array<T>, count: T) -> Array<T> {
        !a >> count
    }
    on_each_device(|device| {
        assert_elements(&halved(&vector(&[2f32, -9.0], device), 1.0), [1.0, 0.0]);
        assert_elements(&halved(&vector(&[2f64, -9.0], device), 1.0), [1.0, 0.0]);
        assert_elements(&doubled(vector(&[100u8, 100], device)), [400]);
        assert_elements(&inverted(&vector(&[1u8], device), 1), [127]);
    });
}

#[test]
fn a_literal_on_the_left_finds_its_type() {
    on_each_device(|device| {
        let single = vector(&[4f32], device);
        let double = vector(&[4f64], device);
        let bytes = vector(&[4u8], device);
        assert_eq!((1.0 - 2.0 / &single).to_vec().unwrap(), [0.5]);
        assert_eq!((9.0 * double).sqrt().to_vec().unwrap(), [6.0]);
        assert_eq!((255 - 2 * bytes).to_vec().unwrap(), [247]);
    });
}

#[test]
fn the_public_types_cross_threads() {
    const fn is_shareable<T: Clone + Send + Sync + 'static>() {}
    is_shareable::<(Array<f32>, AnyArray, Device, frit::Error, frit::Explanation, frit::Stats)>();
    on_each_device(|device| {
        let x = positions(&[3], device) + 1;
        assert_elements(&std::thread::spawn(move || x * 2).join().unwrap(), [2, 4, 6]);
    });
}

#[test]
fn eval_takes_any_collection_of_arrays() {
    alone_on_each_device(|device| {
        let x = positions(&[5], device);
        let list = vec![&x + 1, &x + 2];
        let pair = [&x + 3, &x + 4];
        let any = x.as_any().cast(DType::F32);
        assert_eq!(launches(device, || frit::eval((&list, &list[..1], &pair, [&any], &x, (x.clone(),))).unwrap()), 1);
        let reads = || {
            list.iter().chain(&pair).zip(1..).for_each(|(sum, k)| assert_elements(sum, k..k + 5));
            assert_tabulates(&any.clone().typed(), &[5], |i| i as f32);
        };
        assert_eq!(launches(device, reads), 0);
    });
}

#[test]
fn each_form_of_a_slice_means_what_it_does_in_numpy() {
    on_each_device(|device| {
        let x = positions(&[6], device);
        let n = 2usize;
        let back = -2i64;
        let parts: [(&[Slice], &[i32]); 24] = [
            (&s![], &[0, 1, 2, 3, 4, 5]),
            (&s![..], &[0, 1, 2, 3, 4, 5]),
            (&s![...], &[0, 1, 2, 3, 4, 5]),
            (&s![-1], &[5]),
            (&s![n + 1,], &[3]),
            (&s![n..], &[2, 3, 4, 5]),
            (&s![..back], &[0, 1, 2, 3]),
            (&s![n..-1], &[2, 3, 4]),
            (&s![n - 1..2 * n], &[1, 2, 3]),
            (&s![4..2], &[]),
            (&s![-100..100;n], &[0, 2, 4]),
            (&s![..=n], &[0, 1, 2]),
            (&s![3..=-1], &[3, 4, 5]),
            (&s![..=-7], &[]),
            (&s![..;-1], &[5, 4, 3, 2, 1, 0]),
            (&s![5..1;back], &[5, 3]),
            (&s![1..5;-1], &[]),
            (&s![3..;-2], &[3, 1]),
            (&s![..n;-1], &[5, 4, 3]),
            (&s![2..=0;-1], &[2, 1, 0]),
            (&s![100..-100;-4], &[5, 1]),
            (&s![-100..;-1], &[]),
            (&s![(1..3)], &[1, 2]),
            (&[Slice::Range { start: Some(1), end: None, step: 3 }], &[1, 4]),
        ];
        for (slices, expected) in parts {
            assert_eq!(x.slice(slices).to_vec().unwrap(), expected, "{slices:?}");
        }

        let x = positions(&[2, 3, 4], device);
        assert_tabulates(&x.slice(s![1]), &[3, 4], |i| 12 + i as i32);
        assert_tabulates(&x.slice(s![..., -1]), &[2, 3], |i| 4 * i as i32 + 3);
        assert_tabulates(&x.slice(s![NewAxis, 1, ..., NewAxis, 1..3]), &[1, 3, 1, 2], |i| [13, 14, 17, 18, 21, 22][i]);
        assert_tabulates(&x.slice(s![1, 2, ..., 3]), &[], |_| 23);
        assert_tabulates(&x.slice(s![..;-1, 0, 1..;2]), &[2, 2], |i| [13, 15, 1, 3][i]);
    });
}

#[test]
fn extreme_bounds_steps_and_shifts_are_clamped() {
    on_each_device(|device| {
        let least = isize::MIN;
        let most = isize::MAX;
        for x in [positions(&[3, 2], device), positions(&[3, 2], device) + 0] {
            assert_elements(&x.slice(s![least..usize::MAX]), 0..6);
            assert_elements(&x.slice(s![least..=most]), 0..6);
            assert_elements(&x.slice(s![most..=least;-1]), [4, 5, 2, 3, 0, 1]);
            assert_elements(&x.slice(s![most..least]), []);
            assert_elements(&x.slice(s![1..;most]).flip(0).slice(s![..;most]), [2, 3]);
            assert_elements(&x.slice(s![..;least]).flip(0).slice(s![..;least]), [4, 5]);
            assert_elements(&x.roll(most, 0), [4, 5, 0, 1, 2, 3]);
            assert_elements(&x.roll(least, 0), [4, 5, 0, 1, 2, 3]);
            assert_elements(&x.roll(u64::MAX, 0), 0..6);
            let mut y = x.clone();
            y.assign(s![..;least, ..;most], 9);
            assert_elements(&y, [0, 1, 2, 3, 9, 5]);
        }
    });
}
