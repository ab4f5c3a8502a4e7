//! Kernels in CUDA C++, PTX, cubins and OpenCL C, as functions of a program.

use frit::prelude::*;
use frit::{Error, Function, Source};
use frit_runtime::{Language, testing};

use crate::harness::*;

/// Runs `test` on each device that compiles a dialect of C, with a way to make a source for it.
fn on_each_c_device(mut test: impl FnMut(&Device, &dyn Fn(&str) -> Source)) {
    on_each_device(|device| {
        if let Some(language) = testing::c_dialect(frit_runtime::Device::open(device.name()).unwrap()) {
            test(device, &|code| source(language, code));
        }
    });
}

/// A source in which words in capitals stand for the language's own.
fn source(language: Language, code: &str) -> Source {
    let words = [
        ("KERNEL", "__global__ void", "__kernel void"),
        ("GLOBAL", "", "__global"),
        ("X", "(blockIdx.x * blockDim.x + threadIdx.x)", "get_global_id(0)"),
        ("Y", "(blockIdx.y * blockDim.y + threadIdx.y)", "get_global_id(1)"),
    ];
    let is_cuda = language == Language::CudaCpp;
    let source = if is_cuda { Source::cuda(code) } else { Source::opencl(code) };
    words
        .into_iter()
        .fold(source, |source, (word, cuda, opencl)| source.define(word, if is_cuda { cuda } else { opencl }))
}

fn build(source: Source, device: &Device) -> frit::Result<Function> {
    Ok(Program::builder().add_source(source).build(device)?.functions()[0].clone())
}

const ADD: &str = "KERNEL add(int k, GLOBAL const int *x, GLOBAL int *y, unsigned n) { if (X < n) y[X] += k * x[X]; }";
const ADD_TAKES: &str = "k: i32, x: &[i32], y: &mut [i32], n: u32";

#[test]
fn arrays_arrive_by_rows_however_they_lie() {
    on_each_c_device(|device, source| {
        let add = build(source(ADD).function("add", ADD_TAKES), device).unwrap();
        let n = 1001;
        for (start, step) in [(0, 1), (1, 1), (8, 1), (3, 2)] {
            let (x, mut y) = (positions(&[3 * n], device), positions(&[3 * n], device) * 100);
            let (before, part) = (y.clone(), s![start..start + step * n;step]);
            // SAFETY: both parts have `n` elements.
            unsafe { add.launch_unchecked(Grid::items(n), (2, x.slice(part), y.slice_mut(part), n as u32)) }.unwrap();
            let is_inside = |i| (start..start + step * n).contains(&i) && (i - start) % step == 0;
            assert_tabulates(&y, &[3 * n], |i| i as i32 * if is_inside(i) { 102 } else { 100 });
            assert_tabulates(&before, &[3 * n], |i| i as i32 * 100);
        }
    });
}

#[test]
fn a_grid_has_its_dimensions() {
    on_each_c_device(|device, source| {
        let code = "KERNEL f(GLOBAL int *y) { if (X < 70 && Y < 19) y[Y * 70 + X] = 1000 * Y + X; }";
        let (f, mut y) =
            (build(source(code).function("f", "y: &mut [i32]"), device).unwrap(), positions(&[19, 70], device));
        // SAFETY: the kernel stays within the shape.
        unsafe { f.launch_unchecked(Grid::items([70, 19]), &mut y) }.unwrap();
        assert_tabulates(&y, &[19, 70], |i| (i / 70 * 1000 + i % 70) as i32);
    });
}

#[test]
fn one_function_spans_both_languages_beside_those_in_rust() {
    #[frit::kernel]
    fn clear(x: &mut [i32]) {
        x[0] = 0;
    }
    let cuda = "template <class T> __global__ void reverse(T *x) {
        extern __shared__ T tile[];
        tile[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        x[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
    }";
    let opencl = "__kernel void reverse(__global int *x, __local int *tile) {
        tile[get_local_id(0)] = x[get_local_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        x[get_local_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
    }";
    let takes = "x: &mut [i32], tile: Local<[i32]>";
    with_devices(|devices| {
        let program = Program::builder()
            .add_source(Source::cuda(cuda).function_as("reverse", "reverse<int>", takes))
            .add_source(Source::opencl(opencl).function("reverse", "x : & mut [i32],\n tile: Local<[i32]>,"))
            .add(clear::def())
            .build(devices)
            .unwrap();
        assert_eq!(program.functions().iter().map(Function::name).collect::<Vec<_>>(), ["clear", "reverse"]);
        let reverse = program.function("reverse").unwrap();
        assert!(reverse.to_string().starts_with(&format!("reverse({takes})")));
        for device in devices {
            program.function("clear").unwrap().on(device).unwrap();
            let (mut x, grid) = (positions(&[64], device), Grid::groups(1).local_size(64));
            // SAFETY: the array and the tile have an element for each work-item, or the launch is refused.
            let mut launch = |tile: usize| unsafe { reverse.launch_unchecked(grid, (&mut x, tile)) };
            if testing::c_dialect(frit_runtime::Device::open(device.name()).unwrap()).is_none() {
                assert_says(&reverse.on(device).unwrap_err(), &["reverse", "can't run", device.name()]);
                assert!(matches!(launch(64), Err(Error::Kernel(_))));
                continue;
            }
            let limits = reverse.on(device).unwrap();
            assert_eq!(limits.local_size, [256, 1, 1]);
            let needed = (4 << 30) + limits.local_memory_bytes.next_multiple_of(16);
            assert_says(&launch(1 << 30).unwrap_err(), &[&format!("{needed} bytes of local memory"), file!()]);
            assert_says(&launch(usize::MAX).unwrap_err(), &["bytes of local memory"]);
            launch(64).unwrap();
            assert_elements(&x, (0..64).rev());
        }
    });
}

#[test]
fn a_wrong_launch_is_refused_and_changes_nothing() {
    on_each_c_device(|device, source| {
        let add = build(source(ADD).function("add", ADD_TAKES), device).unwrap();
        let (x, mut y, grid) = (positions(&[4], device), positions(&[4], device), Grid::items(4));
        assert_says(&add.launch(grid, (1, &x, &mut y, 4u32)).unwrap_err(), &["launch_unchecked"]);
        assert_says(&add.check(grid, (1, &x, &mut y, 4u32)).unwrap_err(), &["isn't in Rust"]);
        let most = add.on(device).unwrap().max_group_size as usize;
        // SAFETY: none of these runs.
        unsafe {
            assert_says(&add.launch_unchecked(grid, (1, &x, &mut y)).unwrap_err(), &["4 arguments", "not 3"]);
            assert_says(&add.launch_unchecked(grid, (1.0f32, &x, &mut y, 4u32)).unwrap_err(), &["k: i32", "f32"]);
            let error = add.launch_unchecked(grid.local_size(2 * most), (1, &x, &mut y, 4u32)).unwrap_err();
            assert_says(&error, &[&most.to_string(), &(2 * most).to_string()]);
        }
        assert_elements(&y, 0..4);
    });
}

#[test]
fn a_mistake_in_a_source_fails_the_build() {
    on_each_c_device(|device, source| {
        let fails = |source, words: &[&str]| assert_says(&build(source, device).unwrap_err(), words);
        fails(source("KERNEL f(GLOBAL int *y) { *y = missing; }").function("f", "y: &mut [i32]"), &["missing"]);
        fails(
            source("").function("absent", ADD_TAKES),
            &[if device.name().starts_with("cuda") { "absent" } else { "it has none" }],
        );
        fails(source(ADD).function("subtract", ADD_TAKES), &["subtract"]);
        fails(source(ADD).function("add", "k: i32, x: &[i32]"), &["declared with 2 parameters", "has 4"]);
        fails(source(ADD).function("add", &ADD_TAKES.replace("k: i32", "k: f64")), &["parameter 1", "f64"]);
        fails(source(ADD).function("add", ADD_TAKES).function("add", ADD_TAKES), &["two kernels named add"]);
    });
}

#[test]
fn a_declaration_that_makes_no_sense_fails_on_any_machine() {
    let host = Device::host().unwrap();
    for text in ["x", "x: float", "x: &[f32", ": f32", "x y: f32", "x: f32,, y: f32", "x: &View<f32, 2>", "n: usize"] {
        assert_says(
            &build(Source::opencl("").function("f", text), &host).unwrap_err(),
            &["of f can't be read", "&mut [T]"],
        );
    }
    assert_says(&build(Source::ptx(""), &host).unwrap_err(), &["declares no function"]);
    let builder = Program::builder().add_source(Source::cuda("").function("f", "x: &[f32]"));
    let error = builder.add_source(Source::opencl("").function("f", "x: &[f64]")).build(&host).unwrap_err();
    assert_says(&error, &["other parameters in OpenCL C than in CUDA C++"]);
}

#[test]
fn a_file_finds_its_headers_and_sees_their_edits() {
    let folder = tempfile::tempdir().unwrap();
    let [header, text] = ["value.h", "f.txt"].map(|name| folder.path().join(name));
    assert_says(&Source::load(&text).unwrap_err(), &["f.txt", ".cu"]);
    assert!(matches!(Source::load(text.with_extension("cl")), Err(Error::Io { .. })));
    on_each_c_device(|device, _| {
        let (extension, head) = match device.name().starts_with("cuda") {
            true => ("cu", "__global__ void f(int *y)"),
            false => ("CL", "__kernel void f(__global int *y)"),
        };
        let path = text.with_extension(extension);
        std::fs::write(&path, format!("\u{feff}#include \"value.h\"\r\n{head} {{ *y = VALUE; }}")).unwrap();
        for value in [7, 8] {
            std::fs::write(&header, format!("#define VALUE {value}\n")).unwrap();
            let f = build(Source::load(&path).unwrap().function("f", "y: &mut [i32]"), device).unwrap();
            let mut y = positions(&[1], device);
            // SAFETY: one work-item writes one element.
            unsafe { f.launch_unchecked(Grid::groups(1).local_size(1), &mut y) }.unwrap();
            assert_elements(&y, [value]);
        }
    });
}

#[test]
fn ptx_and_its_cubin_run_on_cuda() {
    let ptx = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry f(.param .u64 y) .reqntid 32 {
        .reg .u64 a; .reg .u32 i;
        ld.param.u64 a, [y]; mov.u32 i, %tid.x; mad.wide.u32 a, i, 4, a; st.u32 [a], i; ret;\n}";
    on_each_device(|device| {
        if !device.name().starts_with("cuda") {
            let f = build(Source::ptx(ptx).function("f", "y: &mut [u32]"), device).unwrap();
            return assert_says(&f.on(device).unwrap_err(), &["PTX", "a CUDA device"]);
        }
        let cubins = [70, 80, 90].into_iter().filter_map(|sm| testing::assemble(ptx, sm)).map(Source::cubin);
        // This is loaded as PTX, and not linked.
        let dividing =
            ptx.replace("mad.wide", ".reg .u64 q; div.u64 q, a, a; bar.sync 0; mul.lo.u64 a, a, q; mad.wide");
        for (nth, source) in [Source::ptx(ptx), Source::ptx(dividing)].into_iter().chain(cubins).enumerate() {
            let f = build(source.function("f", "y: &mut [u32]"), device).unwrap();
            if let (2.., Err(reason)) = (nth, f.on(device)) {
                assert_says(&reason, &["sm_"]);
                continue;
            }
            assert_eq!(f.local_size(), Some([32, 1, 1]));
            let mut y = Array::<u32>::zeros([32], device);
            // SAFETY: each of the 32 work-items writes its element.
            unsafe { f.launch_unchecked(Grid::groups(1), &mut y) }.unwrap();
            assert_elements(&y, 0..32);
        }
    });
}
