//! The constants that go with a kernel's code. The pool grows downwards from the first instruction, so a constant's
//! address is known as soon as it is added.

use foldhash::HashMap;

/// What the code's address is a multiple of.
const ALIGNMENT: usize = 64;

#[derive(Clone, Default)]
pub(crate) struct Pool {
    /// The bytes, from the highest address down.
    reversed: Vec<u8>,
    known: HashMap<Box<[u8]>, u32>,
}

impl Pool {
    /// How far below the code these bytes start. They are aligned to their size, up to a cache line.
    pub fn place(&mut self, bytes: &[u8]) -> u32 {
        if let Some(&distance) = self.known.get(bytes) {
            return distance;
        }
        let alignment = bytes.len().next_power_of_two().min(ALIGNMENT);
        let distance = (self.reversed.len() + bytes.len()).next_multiple_of(alignment);
        self.reversed.resize(distance - bytes.len(), 0);
        self.reversed.extend(bytes.iter().rev());
        self.known.insert(bytes.into(), distance as u32);
        distance as u32
    }

    /// Places a vector of `bytes` bytes, given the 32 bits at each index.
    pub fn place_lanes(&mut self, bytes: usize, lane: impl Fn(usize) -> u32) -> u32 {
        let mut vector = [0; ALIGNMENT];
        for (index, chunk) in vector[..bytes].chunks_mut(4).enumerate() {
            chunk.copy_from_slice(&lane(index).to_le_bytes());
        }
        self.place(&vector[..bytes])
    }

    /// The bytes that go before the code.
    pub fn finish(mut self) -> Vec<u8> {
        self.reversed.resize(self.reversed.len().next_multiple_of(ALIGNMENT), 0);
        self.reversed.reverse();
        self.reversed
    }
}
