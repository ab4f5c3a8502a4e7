//! The examples, each of which checks itself against plain Rust.

use crate::harness::{on_each_device, sized};

macro_rules! examples {
    ($($name:ident $path:literal $full:literal $reduced:literal;)*) => {$(
        #[path = $path]
        mod $name;

        #[test]
        fn $name() {
            on_each_device(|device| {
                for size in [1, sized(device, $full, $reduced)] {
                    $name::demonstrate(device, size).unwrap();
                }
            });
        }
    )*};
}

examples! {
    histogram "../../examples/kernels/histogram.rs" 1_000_003 40_009;
    mandelbrot "../../examples/kernels/mandelbrot.rs" 301 37;
    matmul "../../examples/kernels/matmul.rs" 131 21;
    nbody "../../examples/kernels/nbody.rs" 1001 259;
    scan "../../examples/kernels/scan.rs" 1_000_003 66_001;
}
