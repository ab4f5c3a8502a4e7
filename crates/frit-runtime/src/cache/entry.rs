//! What names a binary on disk, and the file that holds it: the key, the binary's length, its checksum, its origin, the binary.

use std::hash::{Hash, Hasher};
use std::io::Read;

use sha2::{Digest, Sha256};

/// The builds of all our code between the IR and a loaded binary, this file's format included.
const BUILD: [&str; 3] = [frit_ir::FINGERPRINT, frit_codegen::FINGERPRINT, env!("FRIT_FINGERPRINT")];

const DIGEST_BYTES: usize = 32;
const TAG_BYTES: usize = 8;
const HEADER_BYTES: usize = DIGEST_BYTES + size_of::<u64>() + DIGEST_BYTES + 2 * TAG_BYTES;
/// Far more than any kernel's binary, and little enough to read before its checksum is known to be right.
pub(super) const LARGEST_BYTES: u64 = 256 << 20;

/// A hash of all that decides a binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    digest: [u8; DIGEST_BYTES],
    pub(super) origin: Origin,
}

/// Short hashes of two things that a key covers. They only serve to say why a bundle lacks a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Origin {
    pub build: [u8; TAG_BYTES],
    pub device: [u8; TAG_BYTES],
}

fn digest(value: impl Hash) -> [u8; DIGEST_BYTES] {
    let mut transcript = Transcript(Vec::new());
    value.hash(&mut transcript);
    Sha256::digest(transcript.0).into()
}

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
        let tag = |digest: [u8; DIGEST_BYTES]| *digest.first_chunk().expect("it is longer");
        let origin = Origin { build: tag(digest(build)), device: tag(digest(identity)) };
        // Each type of code has keys of its own.
        Self { digest: digest((build, identity, std::any::type_name_of_val(code), code)), origin }
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.digest
    }

    pub(crate) fn to_hex(self) -> String {
        format!("{:x}", sha2::digest::Output::<Sha256>::from(self.digest))
    }

    /// Whether [`to_hex`](Self::to_hex) could have given this.
    pub(super) fn is_hex(text: &str) -> bool {
        text.len() == 2 * DIGEST_BYTES && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    }
}

fn header(key: Key, binary: &[u8]) -> Vec<u8> {
    [
        &key.digest[..],
        &(binary.len() as u64).to_le_bytes(),
        &Sha256::digest(binary),
        &key.origin.build,
        &key.origin.device,
    ]
    .concat()
}

pub(super) fn encode(key: Key, binary: &[u8]) -> Vec<u8> {
    [&header(key, binary), binary].concat()
}

/// The key and the length of the entry that some bytes start with, if they are long enough for that.
pub(super) fn peek(bytes: &[u8]) -> Option<(Key, usize)> {
    let (&digest, rest) = bytes.split_first_chunk()?;
    let (&stated, rest) = rest.split_first_chunk()?;
    let (&build, rest) = rest.get(DIGEST_BYTES..)?.split_first_chunk()?;
    let (&device, binary) = rest.split_first_chunk()?;
    let len = usize::try_from(u64::from_le_bytes(stated)).ok().filter(|&len| len <= binary.len())?;
    Some((Key { digest, origin: Origin { build, device } }, HEADER_BYTES + len))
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
