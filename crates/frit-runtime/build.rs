//! Hashes this crate's sources, so that no other build's kernels are taken from the disk cache.

fn main() -> std::io::Result<()> {
    frit_fingerprint::emit()
}
