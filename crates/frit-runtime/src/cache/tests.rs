//! What no real machine can show: other drivers, options and builds, and a driver that refuses a binary.

use std::sync::Arc;

use frit_ir::{Builder, Capabilities, Kernel, Verified};

use super::{Key, entry};
use crate::backend::{Allocation, Allocator, Backend, Executable, Queue};
use crate::{Binding, Device, Error};

/// A back end whose binaries are its `format`, and which loads no others. A launch fails, and tells the binary.
struct Mock {
    identity: &'static [&'static str],
    format: &'static str,
}

impl Allocator for Mock {
    fn allocate(&self, _: usize) -> Result<Option<Allocation>, Error> {
        Ok(None)
    }
}

impl Backend for Mock {
    fn description(&self) -> String {
        "a mock".into()
    }

    fn identity(&self) -> Option<Vec<String>> {
        Some(self.identity.iter().map(|&part| part.into()).collect())
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::gpu(1)
    }

    fn total_memory(&self) -> usize {
        0
    }

    fn first_queue(&self) -> Arc<dyn Queue> {
        Arc::new(crate::host::Calls)
    }

    fn new_queue(&self) -> Result<Arc<dyn Queue>, Error> {
        Ok(self.first_queue())
    }

    fn compile(&self, _: &Verified) -> Result<Vec<u8>, String> {
        Ok(self.format.into())
    }

    unsafe fn load(&self, _: &Verified, binary: &[u8]) -> Result<Box<dyn Executable>, Error> {
        let told = Error::Fault { reason: String::from_utf8_lossy(binary).into() };
        if binary == self.format.as_bytes() { Ok(Box::new(told)) } else { Err(told) }
    }
}

impl Executable for Error {
    unsafe fn launch(&self, _: &dyn Queue, _: u32, _: &[Binding<'_>], _: &[u64], _: u64) -> Result<(), Error> {
        Err(self.clone())
    }
}

fn empty() -> Kernel {
    Builder::new("empty", 32, 32).finish()
}

/// Whether a new device, which has the same name as all the others, finds the kernel on disk.
fn hits(identity: &'static [&'static str], format: &'static str) -> bool {
    let device = Device::new("mock:0".into(), Box::new(Mock { identity, format }));
    let function = device.function(b"empty", empty).unwrap();
    // SAFETY: the kernel accesses nothing.
    let ran = unsafe { device.launch(&function, 1, &[], &[], 0) }.unwrap_err();
    assert_eq!(ran.to_string(), format, "each device runs its own module");
    assert_eq!(device.stats().disk_hits + device.stats().compiles, 1);
    device.stats().disk_hits == 1
}

#[test]
fn another_target_option_or_driver_is_a_miss_and_so_is_a_refused_binary() {
    let root = tempfile::tempdir().unwrap();
    crate::set_cache_folder(root.path().join("cache"));
    crate::set_cache_size(1 << 20);
    let identities: [&[&str]; 6] = [
        &["sm_90", "12.8", "-DA", "B"],
        &["sm_90", "12.8", "-D", "AB"],
        &["sm_90", "12.8", "-DAB"],
        &["sm_90", "12.8", "-DAB", ""],
        &["sm_90", "12.9", "-DA", "B"],
        &["sm_80", "12.8", "-DA", "B"],
    ];
    assert_eq!(identities.map(|identity| hits(identity, "old")), [false; 6]);
    assert_eq!(identities.map(|identity| hits(identity, "old")), [true; 6]);
    assert_eq!([(); 2].map(|()| hits(identities[0], "new")), [false, true], "the refused entry is replaced");
    assert_eq!(crate::cache_usage().unwrap().entries, 6);
}

#[test]
fn another_build_of_any_crate_has_other_keys() {
    let key = |build| Key::in_build(build, &[], &empty());
    assert_eq!(key(["a", "b", "c"]), key(["a", "b", "c"]));
    for other in [["x", "b", "c"], ["a", "x", "c"], ["a", "b", "x"], ["ab", "", "c"]] {
        assert_ne!(key(other), key(["a", "b", "c"]));
    }
}

#[test]
fn no_damaged_entry_is_decoded() {
    let mut rng = fastrand::Rng::with_seed(1);
    let key = Key::new(&[], &empty());
    for _ in 0..20_000 {
        let binary: Vec<u8> = (0..rng.usize(..100)).map(|_| rng.u8(..)).collect();
        let whole = entry::encode(key, &binary);
        let file = crate::testing::damaged(&mut rng, &whole, &[0, 1, 0x7f, 0x80, 0xff]);
        // The file may also change its length while it is read.
        let len = rng.choice([file.len() as u64, whole.len() as u64]).unwrap();
        let is_whole = len == whole.len() as u64 && file.starts_with(&whole);
        assert_eq!(entry::decode(key, &file[..], len), is_whole.then_some(binary), "{file:?}");
    }
}
