//! Conversions to and from `ndarray`.

use frit::prelude::*;

use crate::harness::*;

#[test]
fn any_layout_makes_a_round_trip() {
    on_each_device(|device| {
        let whole = ndarray::Array::from_shape_fn((5, 7), |(i, j)| (7 * i + j) as i32);
        for view in [whole.view(), whole.t(), whole.slice(ndarray::s![..;-2, 1..;3]), whole.slice(ndarray::s![..0, ..])]
        {
            assert_eq!((Array::from_ndarray(&view, device) + 1).to_ndarray().unwrap(), (&view + 1).into_dyn());
        }
    });
}
