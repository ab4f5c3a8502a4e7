//! The built command, as a user runs it.

use std::fs;
use std::path::Path;
use std::process::Command;

use frit::prelude::*;

fn frit(arguments: &str, folder: &Path) -> Command {
    let mut command = frit_runtime::testing::program(env!("CARGO_BIN_EXE_frit"));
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
        return frit_runtime::testing::skip(frit_runtime::testing::MACHINE_CODE, "the host has no binaries to cache");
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

#[cfg(unix)]
#[test]
fn a_bundle_serves_without_a_cache_and_a_bad_one_is_a_miss_with_one_notice() {
    use std::os::unix::fs::PermissionsExt;

    if Device::open(frit_runtime::testing::MACHINE_CODE).is_err() {
        return frit_runtime::testing::skip(frit_runtime::testing::MACHINE_CODE, "only machine code has binaries");
    }
    // The test runs itself again, as the program that has the kernels.
    if std::env::var_os("IS_PROGRAM").is_some() {
        let x = Array::from_slice(&[1, 2], 2, &Device::host().unwrap());
        return assert_eq!(((&x + 1).to_vec().unwrap(), (&x * &x).to_vec().unwrap()), (vec![2, 3], vec![1, 4]));
    }
    let program = |folder: &Path| {
        let mut command = frit_runtime::testing::this_program();
        command.arg("a_bundle_serves").env("IS_PROGRAM", "1").env("FRIT_TEST_CACHE", "1");
        command.env("FRIT_CACHE_DIR", folder).env_remove("FRIT_CACHE_SIZE");
        command
    };
    let root = tempfile::tempdir().unwrap();
    let [filled, spare, bundle, merged] = ["filled", "spare", "bundle", "merged"].map(|name| root.path().join(name));
    let pack = |output: &Path| {
        let mut command = frit("cache pack", &filled);
        command.arg(output);
        command
    };
    expect(&mut program(&filled), 0, &[]);
    expect(&mut pack(&bundle), 0, &["entries: "]);
    expect(pack(&merged).arg(&bundle).arg(&filled), 0, &["devices: "]);
    let whole = fs::read(&bundle).unwrap();
    assert!(fs::read(&merged).unwrap() == whole);

    // Whether anything was compiled, and what was said.
    let check_with = |bytes: &[u8], mode: u32| {
        fs::write(&bundle, bytes).unwrap();
        fs::set_permissions(&bundle, fs::Permissions::from_mode(mode)).unwrap();
        _ = fs::remove_dir_all(&spare);
        let output = program(&spare).env("FRIT_BUNDLE", &bundle).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        (fs::read_dir(&spare).is_ok_and(|entries| entries.count() > 0), String::from_utf8(output.stderr).unwrap())
    };
    assert_eq!(check_with(&whole, 0o644), (false, String::new()));
    let changed = |place: usize| [&whole[..place], &[!whole[place]], &whole[place + 1..]].concat();
    // The first entry alone, with a byte of its header changed.
    let foreign = |place: usize| {
        let len = 88 + usize::from_le_bytes(whole[48..56].try_into().unwrap());
        [&whole[..8], &1u64.to_le_bytes(), &changed(16 + place)[16..16 + len]].concat()
    };
    for (bytes, mode, cause) in [
        (whole.clone(), 0o666, "other users can write"),
        (Vec::new(), 0o644, "isn't a bundle"),
        (whole[..whole.len() - 1].to_vec(), 0o644, "damaged"),
        (changed(whole.len() - 20), 0o644, "damaged"),
        (changed(55), 0o644, "damaged"),
        (foreign(72), 0o644, "another build"),
        (foreign(80), 0o644, "has none for"),
    ] {
        let (has_compiled, said) = check_with(&bytes, mode);
        assert!(has_compiled && said.lines().count() == 1 && said.contains(cause), "{cause}: {said}");
    }

    fs::write(&merged, "notes").unwrap();
    expect(&mut pack(&merged), 1, &["isn't a bundle"]);
    assert_eq!(fs::read_to_string(&merged).unwrap(), "notes");
    expect(pack(&bundle).arg(root.path()), 1, &["no kernels"]);
}
