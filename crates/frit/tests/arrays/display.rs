//! How arrays print.

use frit::prelude::*;

use crate::harness::*;

#[test]
fn small_arrays_print_whole_and_aligned() {
    on_each_device(|device| {
        let x = positions(&[2, 2, 3], device);
        assert_eq!(x.to_string(), "[[[ 0,  1,  2],\n  [ 3,  4,  5]],\n\n [[ 6,  7,  8],\n  [ 9, 10, 11]]]");
        assert_eq!((-x.slice(s![.., 0, 0])).as_any().to_string(), "[ 0, -6]");
        assert_eq!(x.sum(..).to_string(), "66");
        assert_eq!(x.slice(s![.., ..0]).to_string(), "[]");
        assert_eq!(format!("{:.2}", x.slice(s![0, 1])), "[3, 4, 5]");
        assert_eq!(x.slice(s![0, 0]).gt(1).to_string(), "[false, false,  true]");

        let floats = vector(&[1.0f32, -0.126, f32::NAN, f32::INFINITY], device);
        assert_eq!(floats.to_string(), "[   1.0, -0.126,    NaN,    inf]");
        assert_eq!(format!("{floats:.2}"), "[ 1.00, -0.13,   NaN,   inf]");
    });
}

#[test]
fn large_arrays_print_their_edges() {
    on_each_device(|device| {
        assert!(!positions(&[1000], device).to_string().contains("..."));
        assert_eq!(positions(&[1001], device).to_string(), "[   0,    1,    2, ...,  998,  999, 1000]");
        let rows =
            ["[   0, 1000]", "[   1, 1001]", "[   2, 1002]", "...", "[ 997, 1997]", "[ 998, 1998]", "[ 999, 1999]"];
        assert_eq!(positions(&[2, 1000], device).transpose().to_string(), format!("[{}]", rows.join(",\n ")));
    });
}

#[test]
fn debug_describes_an_array_without_evaluating_it() {
    alone_on_each_device(|device| {
        let x = positions(&[2, 3], device).cast::<f32>();
        let expected = format!("Array(f32 [2, 3] on {})", device.name());
        assert_eq!(launches(device, || assert_eq!(format!("{x:?}"), expected)), 0);
    });
}
