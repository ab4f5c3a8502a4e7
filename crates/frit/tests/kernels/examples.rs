//! The examples, each of which checks itself against plain Rust.

use frit_runtime::testing;

use crate::harness::{on_each_device, sized, with_devices};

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

#[test]
fn their_ptx_assembles() {
    with_devices(|_| {
        let device = frit::Device::open("simulated-gpu").unwrap();
        for demonstrate in [
            histogram::demonstrate,
            mandelbrot::demonstrate,
            matmul::demonstrate,
            nbody::demonstrate,
            scan::demonstrate,
        ] {
            demonstrate(&device, 3).unwrap();
        }
    });
    let mut kernels = testing::take_simulated_kernels();
    kernels.retain(|kernel| kernel.name.starts_with("kernel_") && kernel.sub_group_size == 32);
    assert!(kernels.len() >= 4);
    for (kernel, sm) in kernels.iter().flat_map(|kernel| [(kernel, 70), (kernel, 90)]) {
        testing::assemble(&frit_codegen::ptx::print(kernel, sm).unwrap(), sm);
    }
}
