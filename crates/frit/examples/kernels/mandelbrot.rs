//! A scalar function with a loop, mapped over arrays. It fuses with the coordinates before it and the sum after it.

use frit::prelude::*;

const MOST_STEPS: u32 = 200;

/// The steps before `z = z² + c` leaves the circle of radius 2.
#[frit::func]
fn escape_time(re: f32, im: f32) -> u32 {
    let mut x = 0.0;
    let mut y = 0.0;
    for step in 0..MOST_STEPS {
        if x * x + y * y > 4.0 {
            return step;
        }
        (x, y) = (x * x - y * y + re, 2.0 * x * y + im);
    }
    MOST_STEPS
}

pub fn demonstrate(device: &Device, side: usize) -> anyhow::Result<()> {
    let re = Array::<f32>::linspace(-2.0, 0.6, side, device);
    let im = Array::<f32>::linspace(-1.3, 1.3, side, device).expand_dims(1);
    let times = escape_time::map(&re, &im).to_vec()?;
    let total = escape_time::map(&re, &im).sum(..).item()?;

    // The same function is plain Rust too.
    let re = re.to_vec()?;
    let im = im.to_vec()?;
    let expected: Vec<u32> = im.iter().flat_map(|&im| re.iter().map(move |&re| escape_time(re, im))).collect();
    anyhow::ensure!(times == expected, "the escape times are wrong");
    anyhow::ensure!(total == expected.iter().map(|&time| u64::from(time)).sum::<u64>(), "their sum is wrong");
    Ok(())
}
