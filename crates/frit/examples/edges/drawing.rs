//! The picture to work on when no file is given.

use frit::prelude::*;
use image::metadata::Orientation;

use crate::picture::Picture;

/// The Julia set of z² + c, in bands by the number of steps that each point takes to escape.
pub fn julia_set(device: &Device) -> frit::Result<Picture> {
    let c_re = -0.70176;
    let c_im = -0.3842;
    let mut re = Array::<f32>::linspace(-1.68, 1.68, 1600, device);
    let mut im = Array::<f32>::linspace(1.05, -1.05, 1000, device).slice(s![.., NewAxis]);

    let mut steps = Array::<f32>::zeros([1000, 1600], device);
    for _ in 0..64 {
        let re_squared = &re * &re;
        let im_squared = &im * &im;
        steps += (&re_squared + &im_squared).lt(4.0).cast::<f32>();
        im = 2.0 * re * im + c_im;
        re = re_squared - im_squared + c_re;
    }

    let samples = ((steps * 0.9).cos() * 127.0 + 128.0).cast::<u8>().slice(s![..., NewAxis]);
    let samples = AnyArray::from(samples);
    frit::eval(&samples)?;
    Ok(Picture { samples, orientation: Orientation::NoTransforms })
}
