//! The disk cache, with real processes. Each of them checks its own values.

mod worker;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use frit_runtime::{Device, testing};

use worker::{Report, Scratch, finish, run};

/// The devices that have binaries.
fn devices() -> Vec<&'static str> {
    let names = testing::devices().into_iter().map(Device::name);
    names.filter(|name| !matches!(*name, "host:portable" | "simulated-gpu")).collect()
}

/// One of them, for the tests that take many kernels, or take from a process what a driver's compiler needs.
fn host() -> Option<&'static str> {
    let host = Device::open(testing::MACHINE_CODE)
        .inspect_err(|error| testing::skip(testing::MACHINE_CODE, &error.to_string()));
    host.ok().map(Device::name)
}

fn quiet(compiles: usize, hits: usize) -> Report {
    Report { compiles, hits, warnings: 0 }
}

fn warned(compiles: usize, hits: usize) -> Report {
    Report { compiles, hits, warnings: 1 }
}

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_second_process_compiles_nothing() {
    if worker::work_if_asked() {
        return;
    }
    // All devices share the folder, and none takes another's entries.
    let cache = Scratch::new();
    for device in devices() {
        assert_eq!(cache.run(device, 1..3), quiet(2, 0), "{device}");
        assert_eq!(cache.run(device, 1..3), quiet(0, 2), "{device}");
        assert_eq!(cache.run(device, 2..4), quiet(1, 1), "{device}: another body is a miss");
        assert_eq!(fs::metadata(&cache.folder).unwrap().mode() & 0o777, 0o700);
    }
}

#[test]
fn a_damaged_entry_is_replaced() {
    let damages: [fn(&mut Vec<u8>); 7] = [
        |bytes| bytes.clear(),
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.push(0),
        |bytes| bytes[0] ^= 1,
        |bytes| bytes[32..40].fill(0xff),
        |bytes| bytes[40] ^= 1,
        |bytes| *bytes.iter_mut().nth_back(20).unwrap() ^= 1,
    ];
    for device in devices() {
        let cache = Scratch::new();
        assert_eq!(cache.run(device, 0..12), quiet(12, 0), "{device}");
        let entries = cache.files("frit");
        let [damaged @ .., huge, open, first, second, _whole] = &entries[..] else { panic!("{entries:?}") };
        for (path, damage) in damaged.iter().zip(damages) {
            let mut bytes = fs::read(path).unwrap();
            damage(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        File::options().write(true).open(huge).unwrap().set_len(1 << 30).unwrap();
        chmod(open, 0o666);
        let swapped = [first, second].map(|path| fs::read(path).unwrap());
        [second, first].into_iter().zip(swapped).for_each(|(path, bytes)| fs::write(path, bytes).unwrap());

        assert_eq!(cache.run(device, 0..12), quiet(11, 1), "{device}");
        assert_eq!(cache.run(device, 0..12), quiet(0, 12), "{device}");
        assert_eq!(cache.files("frit"), entries);
    }
}

#[test]
fn sixteen_processes_share_a_cache_and_one_is_killed_while_writing() {
    for device in devices() {
        let cache = Scratch::new();
        let others: Vec<_> = (0..15).map(|_| cache.job(device, 0..2, "").spawn().unwrap()).collect();
        // A driver's compiler may rename files too, so the victim is on the host, with a kernel of its own.
        let victim = host().filter(|_| !testing::skips_when_emulated("seccomp"));
        if let Some(host) = victim {
            assert_eq!(cache.job(host, 2..3, "killed").output().unwrap().status.signal(), Some(libc::SIGSYS));
        }
        for report in others.into_iter().map(finish) {
            assert_eq!((report.compiles + report.hits, report.warnings), (2, 0), "{device}");
        }
        assert_eq!(cache.run(device, 0..2), quiet(0, 2), "{device}");
        if let Some(host) = victim {
            assert_eq!((cache.files("frit").len(), cache.files("frit-partial").len()), (2, 1));
            assert_eq!(cache.run(host, 2..3), quiet(1, 0));
        }
    }
}

#[test]
fn a_folder_that_others_can_write_to_or_that_can_t_be_made_isn_t_used() {
    for device in devices() {
        let cache = Scratch::new();
        assert_eq!(cache.run(device, 0..1), quiet(1, 0), "{device}");
        for mode in [0o770, 0o1707] {
            chmod(&cache.folder, mode);
            assert_eq!(cache.run(device, 0..2), warned(2, 0), "{device}");
        }
        let [file] = &cache.files("frit")[..] else { panic!("an entry was added") };
        assert_eq!(run(cache.job(device, 0..2, "").env("FRIT_CACHE_DIR", file.join("below"))), warned(2, 0));
    }
}

#[test]
fn a_read_only_or_full_folder_is_still_read() {
    let Some(host) = host() else { return };
    let cache = Scratch::new();
    assert_eq!(cache.run(host, 0..1), quiet(1, 0));
    for hardship in ["full-disk", "small-files"].into_iter().skip(testing::skips_when_emulated("seccomp").into()) {
        assert_eq!(run(&mut cache.job(host, 0..3, hardship)), warned(2, 1), "{hardship}");
    }
    cache.folder.ancestors().skip(1).take(2).for_each(|parent| chmod(parent, 0o755));
    chmod(&cache.folder, 0o500);
    assert_eq!(run(&mut cache.job(host, 0..3, "unprivileged")), warned(2, 1));
    chmod(&cache.folder, 0o700);
    assert_eq!((cache.files("frit").len(), cache.files("frit-partial").len()), (1, 0));
}

#[test]
fn the_usual_folder_is_in_the_home_if_there_is_one() {
    let Some(host) = host() else { return };
    let mut cache = Scratch::new();
    cache.folder = cache.root.path().join(".cache/frit");
    let job = |hardship, home: &Path| {
        let mut job = cache.job(host, 0..2, hardship);
        job.env_remove("FRIT_CACHE_DIR").env_remove("XDG_CACHE_HOME").env("HOME", home);
        job
    };
    assert_eq!(run(job("", cache.root.path()).env("FRIT_CACHE_SIZE", "0")), quiet(2, 0));
    assert!(!cache.folder.exists());
    assert_eq!(run(&mut job("", cache.root.path())), quiet(2, 0));
    assert_eq!(cache.files("frit").len(), 2);

    let mut homeless = job("unprivileged", "/dev/null".as_ref());
    // Without the variable, any other user still has the home that the system lists.
    if worker::is_root() {
        homeless.env_remove("HOME");
    }
    assert_eq!(run(&mut homeless), warned(2, 0));
}

#[test]
fn the_folder_stays_near_its_cap_and_keeps_what_is_in_use() {
    let Some(host) = host() else { return };
    let cache = Scratch::new();
    let capped = |addends| run(cache.job(host, addends, "").env("FRIT_CACHE_SIZE", "1MiB"));
    assert_eq!(capped(0..2), quiet(2, 0));
    fs::write(cache.folder.join("notes.txt"), "someone else's").unwrap();
    for start in (2..2002).step_by(100) {
        assert_eq!(capped(start..start + 100), quiet(100, 0));
        assert_eq!(capped(0..1), quiet(0, 1));
        let sizes = cache.files("frit").into_iter().map(|path| path.metadata().unwrap().len().next_multiple_of(4096));
        let least = if start > 300 { 7 << 17 } else { 0 };
        assert!((least..=1 << 20).contains(&sizes.sum::<u64>()));
    }
    assert_eq!(capped(1..2), quiet(1, 0));
    assert_eq!(capped(1902..2002), quiet(0, 100));
    assert_eq!(cache.files("txt").len(), 1);
}
