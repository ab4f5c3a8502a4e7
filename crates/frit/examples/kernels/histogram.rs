//! Counts bytes. A work-group counts its share in local memory, and adds its counts to the result once.

use frit::prelude::*;

/// The bytes that one work-group counts.
pub const SHARE: usize = 1 << 14;

/// Adds the number of times that each byte occurs to its bin, of 256.
#[frit::kernel(local_size = 256)]
pub fn histogram(bytes: &[u8], bins: &[Atomic<u32>]) {
    let counts = local::<[Atomic<u32>; 256]>();
    let first = group_id(0) * SHARE;
    counts[local_id(0)].store(0);
    barrier();
    for offset in (0..SHARE).step_by(256) {
        let i = first + offset + local_id(0);
        if i < bytes.len() {
            counts[bytes[i] as usize].fetch_add(1);
        }
    }
    barrier();
    bins[local_id(0)].fetch_add(counts[local_id(0)].load());
}

pub fn demonstrate(device: &Device, len: usize) -> anyhow::Result<()> {
    let mut random = fastrand::Rng::with_seed(3);
    let bytes: Vec<u8> = (0..len).map(|_| random.u8(..).min(random.u8(..))).collect();
    let mut bins = Array::<u32>::zeros([256], device);
    histogram::launch(Grid::groups(len.div_ceil(SHARE)), Array::from_slice(&bytes, [len], device), &mut bins)?;

    let mut expected = [0; 256];
    bytes.iter().for_each(|&byte| expected[usize::from(byte)] += 1);
    anyhow::ensure!(bins.to_vec()? == expected, "the counts are wrong");
    Ok(())
}
