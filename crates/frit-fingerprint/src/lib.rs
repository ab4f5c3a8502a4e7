//! Internal to frit: the build script of each crate whose code decides a kernel's binary.
//!
//! A crate hashes only its own files, so this works wherever Cargo has unpacked it.

#![forbid(unsafe_code)]

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use sha2::{Digest, Sha256};

/// Gives the crate being built `env!("FRIT_FINGERPRINT")`: a hash of its sources, the Rust compiler and the target.
pub fn emit() -> io::Result<()> {
    let from_cargo = |name| env::var_os(name).ok_or_else(|| io::Error::other(format!("Cargo didn't set {name}")));
    let mut hasher = Sha256::new();
    add(&mut hasher, &Command::new(from_cargo("RUSTC")?).arg("--version").output()?.stdout);
    add(&mut hasher, from_cargo("TARGET")?.as_encoded_bytes());
    for path in ["Cargo.toml", "src"] {
        println!("cargo::rerun-if-changed={path}");
        add_tree(&mut hasher, Path::new(path))?;
    }
    println!("cargo::rustc-env=FRIT_FINGERPRINT={:x}", hasher.finalize());
    Ok(())
}

fn add(hasher: &mut Sha256, bytes: &[u8]) {
    hasher.update((bytes.len() as u64).to_le_bytes());
    hasher.update(bytes);
}

/// Adds a file, or all that is in a folder but hidden files, which editors leave there.
fn add_tree(hasher: &mut Sha256, path: &Path) -> io::Result<()> {
    hasher.update([u8::from(path.is_dir())]);
    if !path.is_dir() {
        return fs::read(path).map(|bytes| add(hasher, &bytes));
    }
    let mut names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
    names.sort();
    hasher.update((names.len() as u64).to_le_bytes());
    names.iter().try_for_each(|name| {
        add(hasher, name.as_encoded_bytes());
        add_tree(hasher, &path.join(name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprint(files: &[(&str, &str)]) -> Vec<u8> {
        let root = tempfile::tempdir().unwrap();
        let mut hasher = Sha256::new();
        fs::create_dir(root.path().join("x86")).unwrap();
        files.iter().for_each(|(name, text)| fs::write(root.path().join(name), text).unwrap());
        add_tree(&mut hasher, root.path()).unwrap();
        hasher.finalize().to_vec()
    }

    #[test]
    fn every_change_counts_and_the_place_doesn_t() {
        let original = fingerprint(&[("a.rs", "12"), ("x86/b.rs", "3")]);
        assert_eq!(original, fingerprint(&[("x86/b.rs", "3"), ("a.rs", "12"), (".a.rs.swp", "4")]));
        assert_ne!(original, fingerprint(&[("a.rs", "12"), ("x86/b.rs", "4")]));
        assert_ne!(original, fingerprint(&[("a.rs", "1"), ("x86/b.rs", "23")]));
        assert_ne!(original, fingerprint(&[("a.rs", "12"), ("x86/c.rs", "3")]));
        assert_ne!(original, fingerprint(&[("a.rs", "12")]));
    }
}
