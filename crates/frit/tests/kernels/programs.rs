//! Programs: what they list, and what they say of each function on each device.

use frit::kernel::ParameterKind;
use frit::prelude::*;

use crate::harness::{
    alone_on_each_device, assert_elements, assert_says, compiles, on_each_device, positions, with_devices,
};

#[frit::kernel(local_size = 64)]
fn scale<T: Number>(factor: T, x: &mut [T]) {
    if global_id(0) < x.len() {
        x[global_id(0)] *= factor;
    }
}

#[frit::kernel(local_size = [X, 1, Z], simd_width = WIDTH)]
fn demanding<const X: usize, const Z: usize, const WIDTH: usize, const BYTES: usize>(x: &View<Atomic<u32>, 1>) {
    let shared = local::<[u8; BYTES]>();
    shared[local_id(0)] = 1;
    barrier();
    x[[0]].fetch_add(shared[x.shape()[0] - 1] as u32);
}

#[frit::kernel]
fn transpose(from: &View<f64, 2>, to: &mut View<f64, 2>) {
    if global_id(0) < to.shape()[1] && global_id(1) < to.shape()[0] {
        to[[global_id(1), global_id(0)]] = from[[global_id(0), global_id(1)]];
    }
}

#[test]
fn each_function_is_listed_once() {
    with_devices(|devices| {
        let builder = Program::builder().add(scale::def::<i32>()).add(demanding::def::<32, 1, 32, 100>());
        let program = builder.add(scale::def::<i32>()).build(&[devices, devices].concat()).unwrap();
        assert_eq!(program.devices(), devices);
        assert_eq!(
            program.functions().iter().map(ToString::to_string).collect::<Vec<_>>(),
            [
                "scale<i32>(factor: i32, x: &mut [i32]), local size 64",
                "demanding<32, 1, 32, 100>(x: &mut View<u32, 1>), local size 32, SIMD width 32, 100 bytes of local memory"
            ]
        );
        let function = program.function("demanding<32,1,32,100>").unwrap();
        assert_eq!((function.local_size(), function.simd_width()), (Some([32, 1, 1]), Some(32)));
        assert_eq!((function.parameters()[0].kind, function.local_memory_bytes()), (ParameterKind::View(1), 100));
        assert_says(&program.function("scale").unwrap_err(), &["no function \"scale\"", "scale<i32>"]);

        for device in devices {
            let limits = function.on(device).unwrap();
            assert_eq!((limits.local_size, limits.simd_width), ([32, 1, 1], 32));
            assert!(limits.max_group_size >= 32 && limits.local_memory_bytes >= 100, "{limits:?}");
            let mut x = positions(&[70], device);
            program.function("scale<i32>").unwrap().launch(Grid::items(70), (3, &mut x)).unwrap();
            assert_elements(&x, (0..70).map(|i| 3 * i));
        }
    });
}

#[test]
fn a_function_that_a_device_can_not_run_leaves_the_rest_working() {
    on_each_device(|device| {
        let program = Program::builder()
            .add(demanding::def::<64, 1, 16, 64>())
            .add(demanding::def::<{ 1 << 14 }, 1, 32, { 1 << 14 }>())
            .add(demanding::def::<1, 128, 32, 1>())
            .add(demanding::def::<32, 1, 32, { 1 << 30 }>())
            .add(scale::def::<i32>())
            .build(device)
            .unwrap();
        let (answers, has) = (program.functions().iter().map(|function| function.on(device)), device.capabilities());
        let reasons = [
            (!has.sub_group_sizes.contains(&16)).then_some("SIMD width of 16".into()),
            Some(format!("16384 work-items, and the device allows {}", has.max_group_size)),
            (has.max_group_shape[2] < 128).then(|| format!("{} in dimension 2", has.max_group_shape[2])),
            Some(format!("bytes of local memory, and the device allows {}", has.local_memory_bytes)),
            None,
        ];
        for (answer, reason) in answers.zip(reasons) {
            match reason {
                Some(reason) => assert_says(&answer.unwrap_err(), &["demanding<", device.name(), &reason]),
                None => drop(answer.unwrap()),
            }
        }
        let (mut x, mut count) = (positions(&[2], device), Array::<u32>::zeros([1], device));
        assert_says(&program.functions()[3].launch(Grid::groups(1), &mut count).unwrap_err(), &["local memory"]);
        program.functions()[4].launch(Grid::items(2), (5, &mut x)).unwrap();
        assert_elements(&x, [0, 5]);
    });
}

#[frit::kernel]
fn count_wide(count: &[Atomic<u64>]) {
    count[0].fetch_add(1);
}

#[test]
fn a_missing_type_or_atomic_and_the_compiled_limit_are_reasons() {
    with_devices(|_| {
        let Some(modest) = frit_runtime::testing::modest_opencl() else { return };
        let device = Device::open(modest.name()).unwrap();
        let builder = Program::builder().add(transpose::def()).add(count_wide::def());
        let program = builder.add(demanding::def::<512, 1, 32, 512>()).add(scale::def::<f32>()).build(&device).unwrap();
        for (function, words) in program.functions().iter().zip([["f64"; 2], ["atomic", "64"], ["512", "allows 256"]]) {
            assert_says(&function.on(&device).unwrap_err(), &words);
        }
        assert_eq!(program.functions()[3].on(&device).unwrap().max_group_size, 256);
    });
}

#[test]
fn wrong_arguments_and_local_sizes_are_errors_before_the_launch() {
    with_devices(|devices| {
        let program = Program::builder().add(scale::def::<i32>()).build(&devices[0]).unwrap();
        let (function, grid, mut x) = (&program.functions()[0], Grid::items(3), positions(&[3], &devices[0]));
        for (launched, words) in [
            (function.launch(grid, &mut x), "takes 2 arguments (factor: i32, x: &mut [i32]), not 1"),
            (function.launch(grid, (2u32, &mut x)), "takes `factor: i32`, not u32"),
            (function.launch(grid, (2, &mut x.cast::<f32>())), "takes `x: &mut [i32]`, not f32"),
            (function.launch(grid, (2, &x)), "pass that array by `&mut`"),
            (function.launch(grid, (2, 2)), "not a scalar"),
            (function.launch(grid.local_size(32), (2, &mut x)), "requires a local size of 64, and the launch has 32"),
            (function.launch(grid.local_size([8, 8]), (2, &mut x)), "of 64, and the launch has [8, 8]"),
        ] {
            assert_says(&launched.unwrap_err(), &["scale<i32>", words, "programs.rs"]);
        }
        assert_elements(&x, 0..3);
        for other in &devices[1..] {
            assert_says(&function.on(other).unwrap_err(), &["not for", other.name()]);
            assert_says(&function.launch(grid, (2, &mut x.to_device(other))).unwrap_err(), &["not for", other.name()]);
        }
    });
}

#[test]
fn a_built_program_has_compiled_its_usual_launches() {
    alone_on_each_device(|device| {
        let program = Program::builder().add(transpose::def()).build(device).unwrap();
        let function = &program.functions()[0];
        assert_eq!((function.local_size(), function.on(device).unwrap().local_size), (None, [32, 8, 1]));
        let from = AnyArray::from(Array::from_vec((0..6).map(f64::from).collect(), [2, 3], device));
        let mut to = AnyArray::from(Array::from_slice(&[0.0; 6], [3, 2], device));
        assert_eq!(compiles(device, || function.launch(Grid::items([2, 3]), (&from, &mut to)).unwrap()), 0);
        assert_elements(&to.typed(), [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);
    });
}

mod other {
    #[frit::kernel]
    pub fn count_wide(_count: &[u64]) {}

    #[frit::kernel(local_size = [4, 0])]
    pub fn empty(_x: &[u64]) {}

    #[frit::kernel(simd_width = 12)]
    pub fn odd(_x: &[u64]) {}

    #[frit::func]
    fn factorial(n: u64) -> u64 {
        if n < 2 { 1 } else { n * factorial(n - 1) }
    }

    #[frit::kernel]
    pub fn recursive(x: &mut [u64]) {
        x[0] = factorial(x[0]);
    }

    #[frit::kernel]
    pub fn hoarding(x: &mut [u64]) {
        let values = [x[0]; 257];
        x[0] = values[x[1] as usize % 257];
    }

    #[frit::func]
    fn once(x: u64) -> u64 {
        x.wrapping_mul(x) ^ 1
    }

    macro_rules! eight_times {
        ($($outer:ident $inner:ident),*) => {$(
            #[frit::func]
            fn $outer(x: u64) -> u64 {
                $inner($inner($inner($inner($inner($inner($inner($inner(x))))))))
            }
        )*};
    }
    eight_times!(power_1 once, power_2 power_1, power_3 power_2, power_4 power_3, power_5 power_4, power_6 power_5);

    #[frit::kernel]
    pub fn huge(x: &mut [u64]) {
        x[0] = power_6(x[0]);
    }
}

#[test]
fn a_mistake_in_a_kernel_fails_the_build() {
    for (def, words) in [
        (other::count_wide::def(), "two kernels named count_wide"),
        (other::empty::def(), "can't be [4, 0]"),
        (other::odd::def(), "power of two up to 64, not 12"),
        (other::recursive::def(), "factorial is recursive"),
        (other::hoarding::def(), "at most 256 elements"),
        (other::huge::def(), "over 524288 operations"),
    ] {
        assert_says(&Program::builder().add(count_wide::def()).add(def).build(&[]).unwrap_err(), &[words]);
    }
}
