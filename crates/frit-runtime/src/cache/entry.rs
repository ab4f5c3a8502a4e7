//! What names a binary on disk, and the file that holds it: the key, the binary's length, its checksum, the binary.

use std::hash::{Hash, Hasher};
use std::io::Read;

use sha2::{Digest, Sha256};

/// The builds of all our code between the IR and a loaded binary, this file's format included.
const BUILD: [&str; 3] = [frit_ir::FINGERPRINT, frit_codegen::FINGERPRINT, env!("FRIT_FINGERPRINT")];

const DIGEST_BYTES: usize = 32;
const HEADER_BYTES: usize = DIGEST_BYTES + size_of::<u64>() + DIGEST_BYTES;
/// Far more than any kernel's binary, and little enough to read before its checksum is known to be right.
pub(super) const LARGEST_BYTES: u64 = 256 << 20;

/// A hash of all that decides a binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key([u8; DIGEST_BYTES]);

/// Gathers what [`Hash`] feeds it. That is prefix-free, so two values of a type never give the same bytes, and it
/// changes only with the Rust compiler and the target, which [`BUILD`] covers.
struct Transcript(Vec<u8>);

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("a transcript is hashed whole")
    }
}

impl Key {
    /// The key of what a back end with this [identity](crate::backend::Backend::identity) makes of `code`.
    pub(crate) fn new(identity: &[String], code: &impl Hash) -> Self {
        Self::in_build(BUILD, identity, code)
    }

    pub(super) fn in_build(build: [&str; 3], identity: &[String], code: &impl Hash) -> Self {
        let mut transcript = Transcript(Vec::new());
        // Each type of code has keys of its own.
        (build, identity, std::any::type_name_of_val(code), code).hash(&mut transcript);
        Self(Sha256::digest(transcript.0).into())
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn to_hex(self) -> String {
        format!("{:x}", sha2::digest::Output::<Sha256>::from(self.0))
    }

    /// Whether [`to_hex`](Self::to_hex) could have given this.
    pub(super) fn is_hex(text: &str) -> bool {
        text.len() == 2 * DIGEST_BYTES && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    }
}

fn header(key: Key, binary: &[u8]) -> Vec<u8> {
    [&key.0[..], &(binary.len() as u64).to_le_bytes(), &Sha256::digest(binary)].concat()
}

pub(super) fn encode(key: Key, binary: &[u8]) -> Vec<u8> {
    [&header(key, binary), binary].concat()
}

/// The binary in a file of `len` bytes, if that is a whole entry for this key.
pub(super) fn decode(key: Key, mut file: impl Read, len: u64) -> Option<Vec<u8>> {
    let mut found = [0; HEADER_BYTES];
    file.read_exact(&mut found).ok()?;
    let stated = u64::from_le_bytes(*found[DIGEST_BYTES..].first_chunk()?);
    if len > LARGEST_BYTES || len.checked_sub(HEADER_BYTES as u64) != Some(stated) {
        return None;
    }
    let mut binary = vec![0; stated as usize];
    file.read_exact(&mut binary).ok()?;
    (header(key, &binary) == found).then_some(binary)
}
