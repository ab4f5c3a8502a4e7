//! `.npy` files: those that NumPy wrote with `files/make.py`, round trips, and files that must be refused.

use std::fs;

use frit::prelude::*;
use frit::{Complex, Error};
use tempfile::tempdir;

use crate::harness::*;

macro_rules! fixture {
    ($name:literal) => {
        &include_bytes!(concat!("files/", $name, ".npy"))[..]
    };
}

fn load(bytes: &[u8], device: &Device) -> frit::Result<AnyArray> {
    let folder = tempdir().unwrap();
    let path = folder.path().join("given.npy");
    fs::write(&path, bytes).unwrap();
    AnyArray::load(path, device)
}

fn saved(array: &AnyArray) -> Vec<u8> {
    let folder = tempdir().unwrap();
    let path = folder.path().join("saved.npy");
    array.save(&path).unwrap();
    fs::read(path).unwrap()
}

/// A file of version 1.0 that claims this type and shape.
fn forged(descriptor: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descriptor}', 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

#[track_caller]
fn assert_refused(bytes: &[u8], reason: &str, device: &Device) {
    let error = load(bytes, device).unwrap_err();
    assert!(matches!(error, Error::Format { .. }), "{error}");
    assert_says(&error, &["given.npy", reason]);
}

#[test]
fn every_type_is_read_and_written_as_numpy_has_it() {
    fn check<T: Element>(numpys: &[u8], expected: [T; 3], device: &Device) {
        assert_elements(&load(numpys, device).unwrap().typed(), expected);
        let ours = saved(vector(&expected, device).as_any());
        let [ours, numpys] = [&ours, numpys].map(|bytes| {
            let (header, data) = bytes.split_at(bytes.len() - size_of_val(&expected));
            assert_eq!(header.len() % 64, 0);
            (&header[..8], str::from_utf8(&header[10..]).unwrap().trim_end_matches([' ', '\n', '}', ',']), data)
        });
        assert_eq!(ours, numpys);
    }
    on_each_device(|device| {
        check(fixture!("b1"), [false, true, true], device);
        check(fixture!("i1"), [0i8, 1, -2], device);
        check(fixture!("i2"), [0i16, 1, -2], device);
        check(fixture!("i4"), [0i32, 1, -2], device);
        check(fixture!("i8"), [0i64, 1, -2], device);
        check(fixture!("u1"), [0, 1, u8::MAX - 1], device);
        check(fixture!("u2"), [0, 1, u16::MAX - 1], device);
        check(fixture!("u4"), [0, 1, u32::MAX - 1], device);
        check(fixture!("u8"), [0, 1, u64::MAX - 1], device);
        check(fixture!("f2"), [0.0, 1.0, -2.0].map(frit::f16::from_f32), device);
        check(fixture!("c8"), [0.0f32, 1.0, -2.0].map(Complex::from), device);
        check(fixture!("f4"), [0.0f32, 1.0, -2.0], device);
        check(fixture!("f8"), [0.0f64, 1.0, -2.0], device);
    });
}

#[test]
fn every_order_and_version_is_read() {
    let files = [
        fixture!("c_order"),
        fixture!("fortran_order"),
        fixture!("big_endian_i2"),
        fixture!("big_endian_fortran_f8"),
        fixture!("version_2"),
        fixture!("version_3"),
    ];
    on_each_device(|device| {
        for bytes in files {
            assert_tabulates(&load(bytes, device).unwrap().cast(DType::F64).typed(), &[2, 3, 4], |i| i as f64);
        }
        assert_elements(
            &load(fixture!("big_endian_c16"), device).unwrap().typed(),
            [(1.0, 2.0), (-0.0, -3.0)].map(|(x, y)| Complex::<f64>::new(x, y)),
        );
        assert_tabulates(&load(fixture!("no_axes"), device).unwrap().typed(), &[], |_| 2.5f32);
        assert_tabulates(&load(fixture!("empty"), device).unwrap().typed(), &[3, 0], |_| 0f32);
    });
}

#[test]
fn any_byte_but_zero_is_true() {
    on_each_device(|device| {
        let flags = load(&forged("|b1", "(4,)", &[0, 1, 2, 255]), device).unwrap().typed::<bool>();
        assert_elements(&!&flags, [true, false, false, false]);
        assert_elements(&flags.sum(..), [3]);
    });
}

#[test]
fn views_and_pending_arrays_make_a_round_trip() {
    on_each_device(|device| {
        let folder = tempdir().unwrap();
        let path = folder.path().join("x.npy");
        // Over 4 MiB, so it is moved in more than one piece.
        let x = positions(&[1031, 1033], device);
        let corner = x.slice(s![..50, ..31]);
        for array in [x.slice(s![1..]), x.slice(s![2, 3]), x.slice(s![..0]), corner.transpose(), corner * 2, x] {
            array.save(&path).unwrap();
            let loaded = Array::<i32>::load(&path, device).unwrap();
            assert_eq!(loaded.shape().unwrap(), array.shape().unwrap());
            assert_elements(&loaded, array.to_vec().unwrap());
        }
        assert_says(&Array::<f32>::load(&path, device).unwrap_err(), &["x.npy", "i32", "f32", "cast"]);
    });
}

#[test]
fn types_that_frit_lacks_are_refused_by_name() {
    on_each_device(|device| {
        assert_refused(fixture!("objects"), "Python objects", device);
        assert_refused(fixture!("records"), "records", device);
        assert_refused(fixture!("strings"), "strings", device);
        assert_refused(&forged("<f16", "(1,)", &[0; 16]), "f16", device);
    });
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    on_each_device(|device| {
        let whole = fixture!("c_order");
        for len in 0..whole.len() {
            assert_refused(&whole[..len], if len < 128 { "ends before its header" } else { "cut short" }, device);
        }
    });
}

#[test]
fn a_huge_claim_is_refused_before_anything_is_allocated() {
    alone_on_each_device(|device| {
        let extra = extra_bytes(device, || {
            assert_refused(&forged("<f8", "(100000000,)", &[0; 8]), "cut short", device);
            assert_refused(&forged("<f8", "(1099511627776,)", &[0; 8]), "cut short", device);
            assert_refused(&forged("<f8", "(4294967296, 4294967296)", &[]), "too large", device);
            assert_refused(&forged("<f8", "(99999999999999999999999,)", &[]), "damaged", device);
            assert_refused(&forged("<f8", "(-1,)", &[]), "damaged", device);
            assert_refused(&forged("|u1", &format!("({})", "1, ".repeat(33)), &[0]), "32 axes", device);
            assert_refused(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}", "header", device);
        });
        assert_eq!(extra, 0);
    });
}

#[test]
fn a_damaged_header_is_refused_or_harmless() {
    with_devices(|devices| {
        let device = &devices[0];
        let whole = fixture!("c_order");
        assert_refused(b"x,y\n1,2\n3,4\n5,6\n", "isn't a .npy file", device);
        assert_refused(&[&whole[..6], &[9], &whole[7..]].concat(), "version", device);
        for (position, byte) in (0..80).flat_map(|position| [0, b'(', b'9', b'\'', 0xff].map(|byte| (position, byte))) {
            let mut bytes = whole.to_vec();
            bytes[position] = byte;
            match load(&bytes, device) {
                Ok(array) => assert_tabulates(&array.typed(), &[2, 3, 4], |i| i as i16),
                Err(error) => assert!(matches!(error, Error::Format { .. }), "{error}"),
            }
        }
    });
}

#[test]
fn a_deeply_nested_header_is_refused() {
    with_devices(|devices| {
        for depth in [40, 20_000] {
            let shape = format!("{}1{}", "(".repeat(depth), ",)".repeat(depth));
            assert_refused(&forged("<f8", &shape, &[]), "damaged", &devices[0]);
        }
    });
}

#[test]
fn a_failed_save_leaves_the_old_file_and_nothing_else() {
    alone_on_each_device(|device| {
        let folder = tempdir().unwrap();
        let [path, taken, missing] = ["old.npy", "taken.npy", "missing/x.npy"].map(|name| folder.path().join(name));
        fs::write(&path, fixture!("f4")).unwrap();
        fs::create_dir(&taken).unwrap();
        let x = positions(&[3], device);

        assert!(matches!(x.reshape([2]).save(&path), Err(Error::Shape(_))));
        device.set_memory_limit(Some(MIB));
        assert!(matches!(x.broadcast_to([MIB, 3]).save(&path), Err(Error::OutOfMemory { .. })));
        for place in [&taken, &missing] {
            for error in [x.save(place).unwrap_err(), AnyArray::load(place, device).unwrap_err()] {
                assert!(matches!(error, Error::Io { .. }), "{error}");
                assert_says(&error, &[place.to_str().unwrap()]);
            }
        }
        assert_eq!(fs::read(path).unwrap(), fixture!("f4"));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    });
}

#[cfg(unix)]
#[test]
fn a_save_follows_a_link_and_keeps_the_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    on_each_device(|device| {
        let folder = tempdir().unwrap();
        let [target, link] = ["target.npy", "link.npy"].map(|name| folder.path().join(name));
        fs::write(&target, fixture!("f4")).unwrap();
        fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
        symlink(&target, &link).unwrap();
        positions(&[2], device).save(&link).unwrap();
        assert_elements(&Array::load(&target, device).unwrap(), [0, 1]);
        assert_eq!(fs::metadata(target).unwrap().permissions().mode() & 0o777, 0o640);
    });
}

#[cfg(unix)]
#[test]
fn a_save_writes_into_a_pipe_and_through_a_dangling_link() {
    use std::os::unix::fs::{FileTypeExt, symlink};
    with_devices(|devices| {
        let device = &devices[0];
        let folder = tempdir().unwrap();
        let [pipe, copy, link] = ["pipe", "copy", "link"].map(|name| folder.path().join(name));
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let through_the_pipe = |save: &dyn Fn() -> frit::Result<()>| {
            let source = pipe.clone();
            let reader = std::thread::spawn(|| fs::read(source).unwrap());
            save().unwrap();
            assert!(fs::metadata(&pipe).unwrap().file_type().is_fifo());
            fs::write(&copy, reader.join().unwrap()).unwrap();
        };
        let x = positions(&[100_000], device);
        through_the_pipe(&|| x.save(&pipe));
        assert_elements(&Array::load(&copy, device).unwrap(), 0..100_000);
        through_the_pipe(&|| frit::save_npz(&pipe, [("x", x.as_any())]));
        assert_elements(&frit::load_npz(&copy, device).unwrap()["x"].clone().typed(), 0..100_000);

        symlink("new.npy", &link).unwrap();
        x.save(&link).unwrap();
        assert!(link.is_symlink());
        assert_elements(&Array::load(folder.path().join("new.npy"), device).unwrap(), 0..100_000);
    });
}
