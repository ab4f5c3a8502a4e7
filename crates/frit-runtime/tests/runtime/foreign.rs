//! CUDA C++ and OpenCL C on the devices that take them: the caches, headers, files as people save them, and launches.

use std::fs;
use std::path::{Path, PathBuf};

use frit_ir::DType::{F32, F64, I16, U32};
use frit_runtime::Parameter::{Buffer, Local, Scalar};
use frit_runtime::{Argument, Binding, Device, Error, ForeignFunction, Geometry, Language, Parameter, Source, testing};

use crate::samples::{download, upload};
use frit_runtime::testing::isolated;

const ONE: Geometry = Geometry { rank: 1, groups: [1; 3], group_size: [1; 3] };
const SCRATCH: &str = "FRIT_TEST_SCRATCH";

fn devices() -> impl Iterator<Item = (&'static Device, Language)> {
    testing::devices().into_iter().filter_map(|device| Some((device, testing::c_dialect(device)?)))
}

/// A source in which `KERNEL` and `GLOBAL` stand for the language's own words.
fn source(language: Language, code: impl AsRef<[u8]>) -> Source {
    let words = if language == Language::OpenClC { ["__kernel void", "__global"] } else { ["__global__ void", ""] };
    let defines = ["KERNEL", "GLOBAL"].into_iter().zip(words).map(|(name, word)| (name.into(), word.into())).collect();
    Source { language, path: None, code: code.as_ref().into(), options: vec![], defines, headers: vec![] }
}

fn function(device: &'static Device, source: &Source, parameters: &[Parameter]) -> Result<ForeignFunction, Error> {
    device.foreign_functions(source, &[("f", parameters)])?.remove(0)
}

fn whole(buffer: &frit_runtime::Buffer) -> Argument<'_> {
    Argument::Buffer(Binding { buffer, offset: 0 })
}

/// What a source's `f(unsigned *out)` stores.
fn value(device: &'static Device, source: &Source) -> Result<u64, Error> {
    let out = upload(device, U32, &[0]);
    // SAFETY: one work-item stores one element.
    unsafe { function(device, source, &[Buffer(U32)])?.launch(device, ONE, &[whole(&out)]) }?;
    Ok(download(&out, U32)[0])
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(outcome: Result<T, Error>, words: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} doesn't have all of {words:?}");
}

fn write(path: impl AsRef<Path>, text: &str) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Runs `body` in a new process that has the disk cache and the drivers' own in `root`, and works there.
fn with_caches(root: &Path, body: impl FnOnce()) {
    let [root, ours, theirs] = ["", "frit", "driver"].map(|name| root.join(name).to_str().unwrap().to_owned());
    let caches = [("FRIT_TEST_CACHE", "1"), ("FRIT_CACHE_DIR", &ours), ("FRIT_CACHE_SIZE", "1GiB"), (SCRATCH, &root)];
    let drivers = [("CUDA_CACHE_DISABLE", "0"), ("CUDA_CACHE_PATH", &theirs), ("POCL_CACHE_DIR", &theirs)];
    isolated(&[&caches[..], &drivers].concat(), || {
        std::env::set_current_dir(PathBuf::from(std::env::var_os(SCRATCH).unwrap())).unwrap();
        body();
    });
}

#[test]
fn an_edited_header_never_gives_a_stale_binary() {
    const MAIN: &str = "#include \"memory.h\"\n#include <outer.h>\n#include \"beside.h\"\n\
                        #if __has_include(<optional.h>)\n#define E 1\n#else\n#define E 0\n#endif\n\
                        KERNEL f(GLOBAL unsigned *out) { *out = A + 10 * B + 100 * C + 1000 * D + 10000 * E; }";
    // Each edit keeps its file's length, and comes sooner than a coarse clock would show.
    const EDITS: [(&str, &str, u64); 7] = [
        ("second/deep/inner.h", "#define B 2\n#include \"../outer.h\"", 1121),
        ("second/from_memory.h", "#define C 2", 1221),
        ("memory", "#define A 2\n#include <from_memory.h>", 1222),
        ("kernels/beside.h", "#define D 2", 2222),
        ("first/outer.h", "#define B 3", 2232),
        ("second/optional.h", "", 12232),
        ("first/outer.h", "#define B 4", 12242),
    ];
    for (device, language) in devices() {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("memory", "#define A 1\n#include <from_memory.h>"),
            ("second/outer.h", "#ifndef OUTER\n#define OUTER\n#include \"deep/inner.h\"\n#endif"),
            ("second/deep/inner.h", "#define B 1\n#include \"../outer.h\""),
            ("second/from_memory.h", "#define C 1"),
            ("kernels/beside.h", "#define D 1"),
        ] {
            write(root.path().join(name), text);
        }
        let run = || {
            let source = Source {
                path: Some("kernels/main".into()),
                options: vec!["-Ifirst".into(), "-I".into(), "second".into()],
                headers: vec![("memory.h".into(), fs::read("memory").unwrap())],
                ..source(language, MAIN)
            };
            (value(device, &source).unwrap(), device.stats().compiles, device.stats().disk_hits)
        };
        with_caches(root.path(), || assert_eq!([run(), run()], [(1111, 1, 0); 2], "{device:?}"));
        with_caches(root.path(), || {
            assert_eq!(run(), (1111, 0, 1), "{device:?}");
            for (compiles, (name, text, expected)) in (1..).zip(&EDITS[..6]) {
                write(name, text);
                assert_eq!(run(), (*expected, compiles, 1), "{device:?}: {name}");
            }
            write(EDITS[6].0, EDITS[6].1);
        });
        with_caches(root.path(), || {
            assert_eq!(run(), (EDITS[6].2, 1, 0), "{device:?}");
            write(EDITS[4].0, EDITS[4].1);
            assert_eq!(run(), (EDITS[5].2, 1, 1), "{device:?}: the old header has its old entry");
        });
    }
}

#[test]
fn a_header_that_a_macro_names_is_compiled_each_time() {
    for (device, language) in devices() {
        with_caches(tempfile::tempdir().unwrap().path(), || {
            let code = "#define NAME <a.h>\n#include NAME\nKERNEL f(GLOBAL unsigned *out) { *out = A; }";
            let source = Source { options: vec!["-Ifolder".into()], ..source(language, code) };
            for expected in [1, 2] {
                write("folder/a.h", &format!("#define A {expected}"));
                assert_eq!(value(device, &source).unwrap(), expected, "{device:?}");
            }
            assert_eq!(frit_runtime::cache_usage().unwrap().entries, 0);
        });
    }
}

#[test]
fn options_select_the_instance_and_threads_compile_it_once() {
    for (device, language) in devices() {
        with_caches(tempfile::tempdir().unwrap().path(), || {
            let code = "#ifndef AB\n#define AB 0\n#endif\nKERNEL f(GLOBAL unsigned *out) { *out = AB; }";
            let with =
                |options: [&str; 2]| Source { options: options.map(Into::into).into(), ..source(language, code) };
            std::thread::scope(|scope| {
                for _ in 0..16 {
                    scope.spawn(|| assert_eq!(value(device, &with(["-D", "AB"])).unwrap(), 1));
                }
            });
            assert_eq!(device.stats().compiles, 1);
            assert_ne!(value(device, &with(["-DA", "B"])).ok(), Some(1), "{device:?}");
            assert_eq!(value(device, &with(["-D", "AB=7"])).unwrap(), 7);
        });
    }
}

#[test]
fn files_as_people_save_them_work_or_are_explained() {
    for (device, language) in devices() {
        let code = b"\xef\xbb\xbf// caf\xe9\r#include \"h.h\"\r\nKERNEL f(GLOBAL unsigned *out) { *out = \\\r\nA; } // \\\x1a\0";
        let mut source = source(language, code);
        source.headers.push(("h.h".into(), b"\xef\xbb\xbf#define A \\\r\n 5 // \xe9".into()));
        assert_eq!(value(device, &source).unwrap(), 5, "{device:?}");

        let with_code = |code: &[u8]| value(device, &Source { code: code.into(), ..source.clone() });
        assert_says(with_code(b"\xff\xfe/\0/\0"), &["UTF-16"]);
        assert_says(with_code(b"// one\r\n// t\0wo"), &["zero byte in line 2"]);
        let line = if language == Language::OpenClC { ":3:" } else { "(3)" };
        assert_says(with_code(b"\r\n\r\nKERNEL f() { abacus = 1; }"), &["kernel f ", device.name(), "abacus", line]);
        assert_says(with_code(b"KERNEL g() {}"), &[if language == Language::OpenClC { "it has g" } else { "\"f\"" }]);
        for name in ["../h.h", "/h.h", "", "h.h"] {
            let mut source = source.clone();
            source.headers.push((name.into(), Vec::new()));
            assert_says(value(device, &source), &["header", name]);
        }
        assert_says(value(device, &Source { options: vec!["-D\0".into()], ..source }), &["zero byte"]);
    }
}

#[test]
fn each_device_refuses_the_other_languages() {
    for device in testing::devices() {
        for (language, home) in [(Language::Ptx, "cuda"), (Language::OpenClC, "opencl")] {
            assert_eq!(device.takes(language), device.name().starts_with(home));
            if !device.takes(language) {
                assert_says(value(device, &source(language, "")), &[device.name(), &language.to_string(), "needs a"]);
            }
        }
    }
}

/// Each work-item stores the place in the launch of the one that mirrors it in its group, which it gets through the end
/// of the local memory, and adds `more`.
const MIRROR: [&str; 2] = [
    "__global__ void f(unsigned *out, short more, unsigned end) {
        extern __shared__ unsigned places[];
        __shared__ unsigned own[100];
        dim3 b = blockDim, g = gridDim, t = threadIdx;
        unsigned n = b.x * b.y * b.z, me = t.x + b.x * (t.y + b.y * t.z);
        unsigned place = blockIdx.x * b.x + t.x + g.x * b.x * (blockIdx.y * b.y + t.y + g.y * b.y * (blockIdx.z * b.z + t.z));
        places[end - n + me] = place;
        own[me] = more;
        __syncthreads();
        out[place] = places[end - 1 - me] + own[n - 1 - me];
    }",
    "__kernel void f(__global uint *out, short more, __local uint *places, uint end) {
        __local uint own[100];
        uint n = get_local_size(0) * get_local_size(1) * get_local_size(2);
        uint me = get_local_id(0) + get_local_size(0) * (get_local_id(1) + get_local_size(1) * get_local_id(2));
        uint place = get_global_id(0) + get_global_size(0) * (get_global_id(1) + get_global_size(1) * get_global_id(2));
        places[end - n + me] = place;
        own[me] = more;
        barrier(CLK_LOCAL_MEM_FENCE);
        out[place] = places[end - 1 - me] + own[n - 1 - me];
    }",
];

#[test]
fn launches_have_three_axes_and_local_memory_and_are_checked() {
    for (device, language) in devices() {
        let source = source(language, MIRROR[usize::from(language == Language::OpenClC)]);
        let declared = [Buffer(U32), Scalar(I16), Local(U32), Scalar(U32)];
        let mirror = function(device, &source, &declared).unwrap();
        let limits = mirror.limits();
        assert!((400..1000).contains(&limits.local_memory_bytes), "{device:?}: {limits:?}");

        let geometry = Geometry { rank: 3, groups: [3, 2, 5], group_size: [4, 3, 2] };
        let out = upload(device, U32, &[0; 720]);
        let launch = |geometry, end: u64| {
            let more = Argument::Scalar(-3i32 as u64);
            let arguments = [whole(&out), more, Argument::Local(4 * end as usize), Argument::Scalar(end)];
            // SAFETY: what isn't refused has a work-item for each element, and local memory for its group.
            unsafe { mirror.launch(device, geometry, &arguments) }
        };
        // On CUDA, the second is more than a kernel gets without asking.
        for end in [24, if language == Language::CudaCpp { 15_000 } else { 7000 }] {
            launch(geometry, end).unwrap();
            let mirrored = |i: u64, side| i / side * side + side - 1 - i % side;
            let place = |i: u64| mirrored(i % 12, 4) + 12 * (mirrored(i / 12 % 6, 3) + 6 * mirrored(i / 72, 2));
            assert!(download(&out, U32).into_iter().eq((0..720).map(|i| u64::from((place(i) as u32).wrapping_sub(3)))));
        }
        launch(Geometry { groups: [3, 0, 5], ..geometry }, 24).unwrap();
        let too_many = Geometry { group_size: [limits.max_group_size, 2, 1], ..geometry };
        assert_says(launch(too_many, 24), &[&format!("needs {} ", 2 * limits.max_group_size), "allows"]);
        assert_says(launch(Geometry { group_size: [4, 0, 1], ..geometry }, 24), &["no work-items"]);
        assert_says(launch(Geometry { groups: [1, 1 << 40, 1], ..geometry }, 24), &["work-groups along axis 1"]);
        assert_says(launch(geometry, 1 << 40), &["bytes of local memory, and the device allows"]);

        for (place, wrong) in [(0, Buffer(F32)), (0, Scalar(F64)), (1, Scalar(U32)), (3, Scalar(F32)), (3, Buffer(U32))]
        {
            let mut declared = declared;
            declared[place] = wrong;
            assert_says(
                function(device, &source, &declared),
                &[&format!("parameter {} is declared as {wrong}", place + 1)],
            );
        }
        assert_says(function(device, &source, &declared[..2]), &["declared with 2 parameters"]);
    }
}

#[test]
fn a_kernel_s_registers_limit_its_groups() {
    const HUNGRY: &str = "KERNEL f(float *x) {
        float held[150];
        _Pragma(\"unroll\") for (int i = 0; i < 150; i++) held[i] = ((volatile float *)x)[i];
        _Pragma(\"unroll\") for (int i = 0; i < 150; i++) ((volatile float *)x)[i] = held[149 - i];
    }";
    for (device, language) in devices().filter(|&(_, language)| language == Language::CudaCpp) {
        let hungry = function(device, &source(language, HUNGRY), &[Buffer(F32)]).unwrap();
        let registers = hungry.limits().registers.unwrap();
        let most = hungry.limits().max_group_size;
        assert!(registers >= 150 && most < 512, "{:?}", hungry.limits());
        let refusal = hungry.check(Geometry { group_size: [512, 1, 1], ..ONE }, []);
        assert_says(refusal, &["needs 512", &format!("{registers} registers"), &format!("allows {most}")]);
    }
}
