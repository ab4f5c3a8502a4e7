//! The built command, as a user runs it.

use std::fs;
use std::path::Path;
use std::process::Command;

use frit::prelude::*;

fn frit(arguments: &str, folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_frit"));
    command.args(arguments.split_whitespace()).env("FRIT_TEST_CACHE", "1").env("FRIT_CACHE_DIR", folder);
    command.env_remove("FRIT_CACHE_SIZE").env("FRIT_DEVICE", "host:portable");
    command
}

/// Checks the exit code, and that stdout (after a success) or stderr (after a failure) has all these words.
#[track_caller]
fn expect(command: &mut Command, code: i32, words: &[&str]) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(if code == 0 { &output.stdout } else { &output.stderr });
    assert!(output.status.code() == Some(code) && words.iter().all(|word| text.contains(word)), "{output:?}");
    text.into()
}

#[test]
fn devices_and_check_cover_every_device() {
    let root = tempfile::tempdir().unwrap();
    let folder = &root.path().join("cache");
    let text = expect(&mut frit("devices", folder), 0, &["), preferred", "sub-groups of [8, 16, 32, 64]"]);
    let json: serde_json::Value = expect(&mut frit("devices --json", folder), 0, &[]).parse().unwrap();
    let checked = expect(&mut frit("check", folder), 0, &["all checks passed"]);
    let find = |list: &str, name: &str| json[list].as_array().unwrap().iter().find(|item| item["name"] == name);
    for (name, opened) in Device::survey() {
        if let Ok(device) = opened {
            let listed = find("devices", &name).unwrap();
            assert_eq!(listed["max_group_size"], device.capabilities().max_group_size);
            assert_eq!(listed["preferred"], name == "host:portable");
            assert!(text.contains(&device.to_string()) && checked.contains(&format!("{device}\n  transfer: ok")));
        } else {
            let listed = find("missing", &name).unwrap();
            assert!(["reason", "cure"].iter().all(|field| text.contains(listed[field].as_str().unwrap())));
        }
    }
    assert!(!folder.exists(), "the checks compile every kernel");

    expect(frit("check", folder).env("FRIT_MEMORY_LIMIT", "1KiB"), 1, &["checks failed"]);
}

#[test]
fn clear_removes_our_entries_and_nothing_else() {
    let root = tempfile::tempdir().unwrap();
    let folder = &root.path().join("cache");
    expect(&mut frit("cache", folder), 0, &[folder.to_str().unwrap(), "entries: 0", "size:    0 B", "1 GiB"]);
    expect(&mut frit("cache clear", folder), 0, &["removed 0 entries"]);
    expect(frit("cache", folder).env("FRIT_CACHE_SIZE", "0"), 0, &["off"]);

    frit::cache::set_folder(folder);
    frit::cache::set_size(1 << 20);
    let host = Device::host().unwrap();
    if host.name() == "host:portable" {
        return frit_runtime::testing::skip("host:avx2", "the host has no binaries to cache");
    }
    assert_eq!((Array::from_slice(&[1, 2], 2, &host) + 1).to_vec().unwrap(), [2, 3]);
    let key = "0".repeat(64);
    let foreign = [format!("{key}.txt"), "mine.frit".into(), "notes".into()];
    foreign.iter().for_each(|name| fs::write(folder.join(name), "kept").unwrap());
    fs::write(folder.join(format!("{key}.abc.frit-partial")), "left by a killed process").unwrap();
    expect(&mut frit("cache", folder), 0, &["entries: 1", "8 KiB"]);
    expect(&mut frit("cache clear", folder), 0, &["removed 1 entry"]);
    let mut left: Vec<_> = fs::read_dir(folder).unwrap().map(|item| item.unwrap().file_name()).collect();
    left.sort();
    assert_eq!(left, foreign.map(std::ffi::OsString::from));

    expect(&mut frit("cache clear", &folder.join("notes")), 1, &["notes", "FRIT_CACHE_DIR"]);
}

#[test]
fn help_mistakes_and_closed_pipes() {
    let root = tempfile::tempdir().unwrap();
    let folder = &root.path().join("cache");
    expect(&mut frit("--help", folder), 0, &["devices", "cache", "check", "FRIT_CACHE_SIZE"]);
    expect(&mut frit("--version", folder), 0, &[env!("CARGO_PKG_VERSION")]);
    for arguments in ["", "nonsense", "cache purge", "devices --xml"] {
        expect(&mut frit(arguments, folder), 2, &["Usage"]);
    }
    expect(frit("devices", folder).env("FRIT_DEVICE", "abacus"), 1, &["FRIT_DEVICE", "abacus"]);
    for arguments in ["devices", "devices --json", "cache", "cache clear", "check"] {
        expect(frit(arguments, folder).env("FRIT_CACHE_SIZE", "lots"), 1, &["FRIT_CACHE_SIZE", "lots"]);
        let (_, closed) = std::io::pipe().unwrap();
        let output = frit(arguments, folder).stdout(closed).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}
