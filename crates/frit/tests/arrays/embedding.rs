//! The safe functions behind the Python package, with arguments that make no sense.

use frit::embedding::{self, Argument, ElementOp, Layout, Scalar};
use frit::prelude::*;

use crate::harness::*;

fn layout(shape: &[usize], strides: &[isize], offset: usize) -> Layout {
    Layout { shape: shape.into(), strides: strides.into(), offset }
}

#[test]
fn a_layout_that_overflows_or_is_malformed_touches_nothing() {
    let layouts = [
        // Each of these would seem to lie in the array if arithmetic wrapped.
        layout(&[5], &[1 << 62], 0),
        layout(&[3], &[isize::MIN], 0),
        layout(&[2, 2, 2, 2], &[1 << 62; 4], 0),
        layout(&[2], &[isize::MAX], 1),
        layout(&[1], &[0], usize::MAX),
        layout(&[(1 << 63) + 8, 2], &[2, 1], 0),
        layout(&[(1 << 63) + 1, 2], &[0, 0], 0),
        layout(&[1000, 4], &[0], 15),
        layout(&[2], &[0, 1 << 40], 0),
        layout(&[1; 100_000], &[0; 100_000], 0),
    ];
    on_each_device(|device| {
        let mut x = AnyArray::from(positions(&[16], device));
        for bad in &layouts {
            assert!(embedding::strided(&x, bad).check().is_err());
            assert!(embedding::write_strided(&mut x, bad, Argument::Scalar(Scalar::of(7))).is_err());
            assert!(embedding::sliced(bad, &s![-1]).is_err());
        }
        assert_elements(&x.typed(), 0..16);
    });
}

#[test]
fn positions_lengths_and_operands_are_checked() {
    with_devices(|devices| {
        let device = &devices[0];
        let whole = positions(&[16], device);
        let mut x = AnyArray::from(whole.slice(s![..4]));
        for position in [4, 16, 1 << 62, usize::MAX] {
            assert!(matches!(embedding::element(&x, position, true), Err(frit::Error::Index(_))));
        }
        assert!(embedding::read_bytes(&x, &mut [0; 15]).is_err());

        let one = || Argument::Scalar(Scalar::of(1));
        assert!(embedding::apply(ElementOp::Add, "add", [one(), one()]).check().is_err());
        assert!(embedding::apply(ElementOp::Add, "add", [Argument::Array(x.clone())]).check().is_err());
        assert!(embedding::apply(ElementOp::Neg, "neg", [Argument::Array(x.clone()), one()]).check().is_err());

        let floats = x.cast(DType::F32);
        assert_says(&embedding::scatter(&mut x, &floats, one(), Scatter::Add).unwrap_err(), &["i32 or i64"]);
        for other in &devices[1..] {
            let elsewhere = x.to_device(other);
            assert_says(&embedding::scatter(&mut x, &elsewhere, one(), Scatter::Add).unwrap_err(), &["to_device"]);
        }
        assert_elements(&x.typed(), 0..4);
    });
}

#[test]
fn a_bool_is_always_0_or_1() {
    on_each_device(|device| {
        let mut retyped = Scalar::of(-1i64);
        retyped.dtype = DType::Bool;
        let uploaded = embedding::from_bytes(&[0, 2, 255], &[3], DType::Bool, device).unwrap();
        for (array, expected) in [(uploaded, [0, 1, 1]), (embedding::full(&[3], retyped, device), [1; 3])] {
            let mut bytes = [7; 3];
            embedding::read_bytes(&array, &mut bytes).unwrap();
            assert_eq!(bytes, expected);
        }
    });
}
