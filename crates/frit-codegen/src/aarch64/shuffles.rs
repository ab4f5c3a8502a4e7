//! Selects the instructions that pick a vector's contents from others: one of the fixed patterns, or else a table look-up in each source.

use super::VECTOR_BYTES;
use super::opcodes::*;
use super::selection::Selector;
use crate::simd::{Byte, Operand, Target};

/// An index that gives zero, or leaves its byte as it is.
const OUTSIDE: u8 = 0xff;

/// The instructions on two vectors, each with the places of its result's words among the eight of those.
fn patterns() -> impl Iterator<Item = (u32, [usize; 4])> {
    let on_words = [
        (ZIP1, [0, 4, 1, 5]),
        (ZIP2, [2, 6, 3, 7]),
        (UZP1, [0, 2, 4, 6]),
        (UZP2, [1, 3, 5, 7]),
        (TRN1, [0, 4, 2, 6]),
        (TRN2, [1, 5, 3, 7]),
    ];
    let on_pairs = [(ZIP1, [0, 1, 4, 5]), (ZIP2, [2, 3, 6, 7])];
    let rotations = (1..4).map(|first| (EXT | (4 * first as u32) << 11, std::array::from_fn(|word| first + word)));
    let sized = |size| move |(opcode, places)| (of_size(opcode, size), places);
    on_words.into_iter().map(sized(4)).chain(on_pairs.into_iter().map(sized(8))).chain(rotations)
}

/// The vector that each 32 bits come from, and their place there.
pub(super) type Words = [(Operand, usize); 4];

impl Selector {
    pub fn pick_words(&mut self, words: Words) -> Operand {
        let picked = self.pick_by_pattern(words).unwrap_or_else(|| {
            let byte = |byte: usize| Byte::From(words[byte / 4].0, 4 * words[byte / 4].1 + byte % 4);
            self.look_up(&std::array::from_fn::<_, VECTOR_BYTES, _>(byte))
        });
        if picked != words[0].0 {
            self.picks.insert(picked, words);
        }
        picked
    }

    fn pick_by_pattern(&mut self, words: Words) -> Option<Operand> {
        let first = words[0].0;
        let sources = [first, words.iter().map(|word| word.0).find(|&other| other != first).unwrap_or(first)];
        let follows = |places: [usize; 4]| words == places.map(|place| (sources[place / 4], place % 4));
        if follows([0, 1, 2, 3]) {
            Some(first)
        } else if follows([1, 0, 3, 2]) {
            Some(self.plain(of_size(REV64, 4), [first]))
        } else {
            patterns().find(|&(_, places)| follows(places)).map(|(bits, _)| self.plain(bits, sources))
        }
    }

    pub fn known_vector(&mut self, words: [u32; 4]) -> Operand {
        let constant = Operand::Constant(self.pool.place_lanes(VECTOR_BYTES, |word| words[word]));
        let vector = self.input(constant).operand;
        self.known.insert(vector, words);
        vector
    }

    pub fn known_mask(&mut self, is_set: [bool; 4]) -> Operand {
        self.known_vector(is_set.map(|is_set| if is_set { !0 } else { 0 }))
    }

    /// A constant choice between vectors or their shuffles, as in a transposition, is often one shuffle.
    pub fn select_by_pattern(&mut self, mask: Operand, then: Operand, otherwise: Operand) -> Option<Operand> {
        let is_set = self
            .known
            .get(&mask)
            .filter(|words| words.iter().all(|word| [0, !0].contains(word)))?
            .map(|word| word != 0);
        let own = |word: usize| {
            let vector = if is_set[word] { then } else { otherwise };
            self.picks.get(&vector).map_or((vector, word), |words| words[word])
        };
        self.pick_by_pattern(std::array::from_fn(own))
    }

    pub fn look_up(&mut self, bytes: &[Byte]) -> Operand {
        let mut done = Vec::new();
        let mut picked = None;
        for byte in bytes {
            let &Byte::From(source, _) = byte else { continue };
            if !done.contains(&source) {
                done.push(source);
                let index = |byte: &Byte| match *byte {
                    Byte::From(own, place) if own == source => place as u8,
                    _ => OUTSIDE,
                };
                let inputs = [source, self.constant(&bytes.iter().map(index).collect::<Vec<_>>())];
                picked = Some(match picked {
                    None => self.plain(TBL, inputs),
                    Some(earlier) => self.updating(TBX, earlier, inputs),
                });
            }
        }
        picked.expect("some byte matters")
    }
}
