//! `.npz` files: those that NumPy wrote with `files/make.py`, round trips, and files that must be refused.

use std::collections::BTreeMap;
use std::fs;

use frit::Error;
use frit::prelude::*;
use tempfile::tempdir;

use crate::harness::*;

const FILES: [&[u8]; 2] = [include_bytes!("files/stored.npz"), include_bytes!("files/compressed.npz")];

pub fn load(bytes: &[u8], device: &Device) -> frit::Result<BTreeMap<String, AnyArray>> {
    let folder = tempdir().unwrap();
    let path = folder.path().join("given.npz");
    fs::write(&path, bytes).unwrap();
    frit::load_npz(path, device)
}

#[test]
fn numpys_archives_are_read() {
    on_each_device(|device| {
        for arrays in FILES.map(|bytes| load(bytes, device).unwrap()) {
            assert_eq!(Vec::from_iter(arrays.keys()), ["counted", "größe"]);
            assert_tabulates(&arrays["counted"].clone().typed(), &[2, 3, 4], |i| i as i16);
            assert_tabulates(&arrays["größe"].clone().typed(), &[], |_| 2.5f32);
        }
        let error = load(include_bytes!("files/objects.npz"), device).unwrap_err();
        assert_says(&error, &["given.npz", "things.npy", "Python objects"]);
        assert_says(&load(include_bytes!("files/f4.npy"), device).unwrap_err(), &["isn't a .npz file"]);
    });
}

#[test]
fn damage_anywhere_is_refused_or_harmless_and_allocates_no_claim() {
    alone_on_each_device(|device| {
        let extra =
            extra_bytes(device, || {
                for (whole, position) in
                    FILES.iter().flat_map(|whole| (0..whole.len()).map(move |position| (whole, position)))
                {
                    assert!(matches!(load(&whole[..position], device), Err(Error::Format { .. })), "cut at {position}");
                    let mut bytes = whole.to_vec();
                    bytes[position] ^= 0x7f;
                    match load(&bytes, device) {
                        Ok(arrays) => assert!(
                            arrays.len() == 2
                                && arrays.values().all(|x| [23.0, 2.5]
                                    .contains(&x.max(..).cast(DType::F32).typed::<f32>().item().unwrap())),
                            "{position}"
                        ),
                        Err(error) => assert!(matches!(error, Error::Format { .. }), "{position}: {error}"),
                    }
                }
            });
        assert!(extra < 4096);
    });
}

#[test]
fn a_failed_save_leaves_the_archive_that_was_saved_before() {
    on_each_device(|device| {
        let folder = tempdir().unwrap();
        let path = folder.path().join("x.npz");
        let x = AnyArray::from(positions(&[3, 2], device).transpose());
        frit::save_npz(&path, [("x", &x), ("a/b.npy", &x.gt(2))]).unwrap();
        assert_says(&frit::save_npz(&path, [("x", &x), ("x", &x)]).unwrap_err(), &["x.npy", "same name"]);
        assert_says(
            &frit::save_npz(&path, [("x", &x), ("y", &x.cast(DType::BF16))]).unwrap_err(),
            &["y.npy", "bf16", "f32"],
        );
        assert!(matches!(frit::save_npz(&path, [("x", &x), ("y", &x.reshape(5))]), Err(Error::Shape(_))));

        let arrays = frit::load_npz(&path, device).unwrap();
        assert!(arrays["x"].array_equal(&x).unwrap() && arrays["a/b.npy"].array_equal(&x.gt(2)).unwrap());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    });
}
