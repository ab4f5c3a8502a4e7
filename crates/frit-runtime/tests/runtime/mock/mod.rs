//! Machines that we don't have, by way of a mock of their drivers.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use frit_ir::{DType, LibraryCall, MatrixProduct};
use frit_runtime::testing::{self, isolated};
use frit_runtime::{Binding, Device, Error, Interruption};

use crate::samples::{launch_step, step};

/// The mock, compiled. `None` if there is no compiler.
static LIBRARY: LazyLock<Option<Vec<u8>>> = LazyLock::new(|| {
    if testing::skips_when_emulated("rustc") {
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("driver.rs"), include_str!("driver.rs")).unwrap();
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-Cstrip=symbols", "driver.rs"]).current_dir(&folder);
    let output = rustc.output().inspect_err(|error| testing::skip("rustc", &error.to_string())).ok()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(std::fs::read(folder.path().join("libdriver.so")).unwrap())
});

/// Runs `body` in a process whose drivers are mocks, with these devices.
#[track_caller]
fn with_mocks(devices: (&str, &str), body: impl FnOnce()) {
    if std::env::var_os("MOCK_LOG").is_some() {
        return isolated(&[], body);
    }
    let Some(library) = &*LIBRARY else { return };
    let folder = tempfile::tempdir().unwrap();
    for name in ["libcuda.so.1", "libOpenCL.so.1", "libcublas.so.12", "libcublas.so.13"] {
        std::fs::write(folder.path().join(name), library).unwrap();
    }
    let [root, log, busy] = ["", "log", "busy"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    let files = [("LD_LIBRARY_PATH", &*root), ("MOCK_LOG", &log), ("MOCK_BUSY", &busy)];
    isolated(&[&files[..], &[devices, ("FRIT_CACHE_SIZE", "0"), ("FRIT_CUBLAS", "")]].concat(), body);
}

/// The driver's calls during `work`.
fn calls(work: impl FnOnce()) -> Vec<String> {
    let path = std::env::var("MOCK_LOG").unwrap();
    std::fs::write(&path, "").unwrap();
    work();
    std::fs::read_to_string(path).unwrap().lines().map(String::from).collect()
}

fn gpus() -> Vec<&'static str> {
    Device::all().unwrap()[1..].iter().map(|device| device.name()).collect()
}

#[test]
fn an_unsupported_gpu_hides_no_other() {
    for (list, good) in [("61,90", "cuda:1"), ("90,61", "cuda:0")] {
        with_mocks(("MOCK_CUDA", list), || {
            assert_eq!((gpus(), Device::preferred().unwrap().name()), (vec![good], good));
            let mut failures = Device::survey().into_iter().filter_map(|(_, opened)| opened.err());
            assert!(failures.any(|error| error.to_string().contains("sm_61")));
        });
    }
    with_mocks(("MOCK_CUDA", "61"), || {
        for error in [Device::all().err(), Device::preferred().err()] {
            assert!(error.unwrap().to_string().contains("sm_61"));
        }
    });
}

#[test]
fn only_an_exact_opencl_gpu_with_f64_is_the_default() {
    for (list, preferred) in [("f64,subnormals", "host"), ("f64,subnormals,nothing", "opencl:2")] {
        with_mocks(("MOCK_OPENCL", list), || {
            assert!(Device::preferred().unwrap().name().starts_with(preferred));
            assert_eq!(gpus().len(), list.split(',').count());
        });
    }
}

#[test]
fn cublas_is_the_newest_that_supports_the_gpu() {
    for (sm, library) in [("70", "libcublas.so.12"), ("75", "libcublas.so.13")] {
        with_mocks(("MOCK_CUDA", sm), || {
            assert_eq!(Device::open("cuda").unwrap().library(DType::F32), Ok(Some("cuBLAS")));
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            let mut loaded = maps.lines().filter(|line| line.contains("libcublas")).peekable();
            assert!(loaded.peek().is_some() && loaded.all(|line| line.ends_with(library)), "{maps}");
        });
    }
}

#[test]
fn a_large_batch_takes_several_calls_of_cublas() {
    with_mocks(("MOCK_CUDA", "70"), || {
        let device = Device::open("cuda").unwrap();
        let strides = [[6, 3, 1], [0, 4, 1]];
        let product = MatrixProduct { dtype: DType::F64, batch: 200_000, rows: 2, depth: 3, columns: 4, strides };
        let buffers = [6 * product.batch, 12, 8 * product.batch].map(|len| device.allocate(8 * len).unwrap());
        let bindings = buffers.each_ref().map(|buffer| Binding { buffer, offset: 0 });
        let [left, right, result] = buffers.each_ref().map(|buffer| buffer.address().unwrap());
        let mut done = 0;
        // SAFETY: the buffers hold the matrices.
        for call in calls(|| unsafe { device.call_library(&LibraryCall::Product(product), &bindings) }.unwrap()) {
            let numbers: Vec<u64> = call.split(' ').skip(1).map(|number| number.parse().unwrap()).collect();
            assert_eq!(numbers[1..], [left + 48 * done, right, result + 64 * done]);
            done += numbers[0];
        }
        assert_eq!(done, 200_000);
    });
}

#[test]
fn work_is_in_order_with_the_default_stream_just_while_memory_is_shared() {
    with_mocks(("MOCK_CUDA", "90"), || {
        let device = Device::open("cuda").unwrap();
        let function = step(device, 0);
        let buffer = device.allocate(1024).unwrap();
        let launch = || calls(|| launch_step(device, &function, &buffer, 0));
        assert_eq!(launch(), ["work"]);

        let mut sharing = None;
        assert_eq!(calls(|| sharing = device.share().ok()), ["record ours", "default waits"]);
        let ordered = ["record default", "ours waits", "work", "record ours", "default waits"];
        assert_eq!(launch(), ordered);
        assert_eq!(calls(|| buffer.read(0, &mut [0]).unwrap()), ordered);

        // What the borrower has queued still comes first, once.
        assert_eq!(calls(|| drop(sharing)), [""; 0]);
        assert_eq!(launch(), ordered[..3]);
        assert_eq!(launch(), ["work"]);

        // SAFETY: the mock touches no memory.
        let _wrapped = unsafe { device.wrap(1 << 20, 64, ()) }.unwrap();
        assert_eq!(launch(), ordered);
    });
}

#[test]
fn a_copy_between_gpus_is_the_drivers_own_and_both_streams_wait() {
    with_mocks(("MOCK_CUDA", "90,90"), || {
        let [first, second] = ["cuda:0", "cuda:1"].map(|name| Device::open(name).unwrap());
        let source = first.allocate(1024).unwrap().into();
        let copy = || drop(second.copy(first, &source, 0..1024, false).unwrap());
        assert_eq!(calls(copy), ["record ours", "ours waits", "connect", "peer copy", "record ours", "ours waits"]);
    });
}

#[test]
fn a_wait_for_a_gpu_can_be_interrupted() {
    with_mocks(("MOCK_CUDA", "90"), || {
        let device = Device::open("cuda").unwrap();
        let busy = std::env::var("MOCK_BUSY").unwrap();
        std::fs::write(&busy, "").unwrap();
        assert_eq!(Interruption::new(|| true).wait_for(device), Err(Error::Interrupted));
        let end_the_work = || std::fs::remove_file(std::env::var("MOCK_BUSY").unwrap()).is_err();
        assert_eq!(Interruption::new(end_the_work).wait_for(device), Ok(()));
        assert!(!Path::new(&busy).exists());
    });
}
