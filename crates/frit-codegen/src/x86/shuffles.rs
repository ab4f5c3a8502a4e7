//! Selects the instructions that pick a vector's contents from others.
//!
//! AVX-512 permutes two whole vectors at once. On AVX2 only shuffles that stay within each half of a register are quick,
//! and those of one vector across its halves take two to four times as long.

use frit_ir::{Binary, Type};
use iced_x86::Code::*;
use smallvec::SmallVec;

use super::Isa;
use super::selection::{Native, Plain, Selector};
use crate::simd::Role::{self, Any, Use};
use crate::simd::{Byte, Class, Op, Operand, Target};

/// For each 32 bits of a register of AVX2, the vector and the place there that they come from, if that matters.
type Words = [Option<(Operand, usize)>; 8];

/// The vectors that some places come from, in the order in which they first do.
fn sources(places: impl IntoIterator<Item = Option<(Operand, usize)>>) -> SmallVec<[Operand; 4]> {
    let mut sources = SmallVec::new();
    for (vector, _) in places.into_iter().flatten() {
        if !sources.contains(&vector) {
            sources.push(vector);
        }
    }
    sources
}

/// Whether all words that matter are as `rule` has them.
fn follows(words: &Words, rule: impl Fn(usize) -> (Operand, usize)) -> bool {
    words.iter().enumerate().all(|(word, own)| own.is_none_or(|own| own == rule(word)))
}

/// The immediate that gives the same four places in both halves, if the places allow.
fn order(places: [Option<usize>; 8]) -> Option<u8> {
    let own = |word: usize| places[word % 4].or(places[word % 4 + 4]).unwrap_or(word) % 4;
    let fits = (0..8).all(|word| places[word].is_none_or(|place| place == own(word) + word / 4 * 4));
    fits.then(|| (0..4).map(|word| (own(word) as u8) << (2 * word)).sum())
}

impl Selector {
    /// Each 32 bits from the place that `source` gives.
    pub fn permute(&mut self, vector: Operand, source: impl Fn(usize) -> u32) -> Operand {
        let sources = self.lanes(source);
        self.shuffle(vector, sources)
    }

    pub fn pick_words(&mut self, vectors: &[Operand], source: &dyn Fn(usize) -> (usize, usize)) -> Operand {
        if self.isa == Isa::Avx2 {
            return self.pick_on_avx2(std::array::from_fn(|word| Some((vectors[source(word).0], source(word).1))));
        }
        let (_, skipped) = source(0);
        if let &[low, high] = vectors
            && (0..16).all(|word| source(word) == ((word + skipped) / 16, (word + skipped) % 16))
        {
            return self.two(Plain::new(EVEX_Valignd_zmm_k1z_zmm_zmmm512b32_imm8).with(skipped as u8), high, low);
        }
        let place = |word| source(word).1 as u32;
        let mut picked = if vectors.len() == 1 { self.permute(vectors[0], place) } else { vectors[0] };
        for (number, &vector) in vectors.iter().enumerate().skip(1) {
            let sources = self.lanes(|word| match number {
                _ if source(word).0 == number => 16 + place(word),
                1 => place(word),
                _ => word as u32,
            });
            let sources = self.register(sources);
            let earlier = self.register(picked);
            picked = Operand::Reg(self.function.new_reg(Class::Vector));
            let slots = [Role::Reusing.of(picked), Role::Destroyed.of(sources), Use.of(earlier), Any.of(vector)];
            self.function.push(Op::Native(Native::Plain(Plain::new(EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32))), slots);
        }
        picked
    }

    fn pick_on_avx2(&mut self, words: Words) -> Operand {
        let vectors = sources(words);
        let places = words.map(|word| Some(word?.1));
        if let [only] = vectors[..] {
            return self.rearranged(only, places);
        } else if follows(&words, |word| (words[word].map_or(vectors[0], |own| own.0), word)) {
            return self.blend(words);
        } else if let Some(picked) = self.pick_from_two(words, &vectors) {
            return picked;
        }
        // Where no two vectors give the same place, one shuffle serves them all.
        let mut united: Words = [None; 8];
        if words.iter().flatten().all(|&(vector, place)| united[place].get_or_insert((vector, place)).0 == vector) {
            let united = self.blend(united);
            return self.rearranged(united, places);
        }
        let mut moved = words;
        for vector in vectors {
            let own = words.map(|word| word.filter(|own| own.0 == vector).map(|own| own.1));
            let rearranged = self.rearranged(vector, own);
            (0..8).filter(|&word| own[word].is_some()).for_each(|word| moved[word] = Some((rearranged, word)));
        }
        self.blend(moved)
    }

    /// The one instruction that does it, if there is one.
    fn pick_from_two(&mut self, words: Words, vectors: &[Operand]) -> Option<Operand> {
        let &[a, b] = vectors else { return None };
        let halves =
            |low: usize, high: usize| move |word: usize| [(a, 4 * low + word % 4), (b, 4 * high + word % 4)][word / 4];
        let interleaved = |first: usize| move |word: usize| ([a, b][word % 2], word / 4 * 4 + first + word % 4 / 2);
        let in_pairs = words.iter().enumerate().all(|(word, own)| own.is_none_or(|own| own.0 == [a, b][word / 2 % 2]));
        let plain = if let Some(order) = order(words.map(|word| Some(word?.1))).filter(|_| in_pairs) {
            Plain::new(VEX_Vshufps_ymm_ymm_ymmm256_imm8).with(order)
        } else if follows(&words, interleaved(0)) {
            Plain::new(VEX_Vunpcklps_ymm_ymm_ymmm256)
        } else if follows(&words, interleaved(2)) {
            Plain::new(VEX_Vunpckhps_ymm_ymm_ymmm256)
        } else {
            let (low, high) =
                [(0, 0), (1, 0), (1, 1)].into_iter().find(|&(low, high)| follows(&words, halves(low, high)))?;
            Plain::new(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8).with((low + 16 * (2 + high)) as u8)
        };
        Some(self.two(plain, a, b))
    }

    fn rearranged(&mut self, vector: Operand, places: [Option<usize>; 8]) -> Operand {
        const SAME_ORDER: u8 = 0b11_10_01_00;
        match order(places) {
            Some(SAME_ORDER) => vector,
            Some(order) => self.one(Plain::new(VEX_Vpshufd_ymm_ymmm256_imm8).with(order), vector),
            None => self.permute(vector, |word| places[word].unwrap_or(0) as u32),
        }
    }

    /// Each word from its own place in its vector.
    fn blend(&mut self, words: Words) -> Operand {
        let blended = sources(words).into_iter().reduce(|blended, vector| {
            let taken = (0..8).map(|word| u8::from(words[word].is_some_and(|own| own.0 == vector)) << word);
            self.two(Plain::new(VEX_Vpblendd_ymm_ymm_ymmm256_imm8).with(taken.sum()), blended, vector)
        });
        blended.expect("some word matters")
    }

    pub fn pick_bytes_on_avx2(&mut self, bytes: &[Byte]) -> Operand {
        const CLEARED: u8 = 0x80;
        let place = |byte: &Byte| if let Byte::From(vector, place) = *byte { Some((vector, place)) } else { None };
        let words: Words = std::array::from_fn(|word| place(&bytes[4 * word]).map(|(vector, at)| (vector, at / 4)));
        let is_in_its_word = |(byte, own): (usize, &Byte)| {
            *own == Byte::Any
                || words[byte / 4].is_some_and(|(vector, at)| *own == Byte::From(vector, 4 * at + byte % 4))
        };
        if bytes.iter().enumerate().all(is_in_its_word) {
            return self.pick_on_avx2(words);
        }
        // The low bytes of a truncated vector are there before the truncation.
        let sooner = |(vector, at): (Operand, usize)| {
            (self.narrow.get(&vector).filter(|known| at % 4 < known.size).map_or(vector, |known| known.source), at)
        };
        let places: Vec<_> = bytes.iter().map(|byte| place(byte).map(sooner)).collect();
        let mut picked = None;
        for vector in sources(places.iter().copied()) {
            let own = |byte: usize| places[byte].filter(|own| own.0 == vector).map_or(CLEARED, |own| own.1 as u8 % 16);
            let sources = self.lanes(|word| u32::from_le_bytes(std::array::from_fn(|byte| own(4 * word + byte))));
            let own = self.two(Plain::new(VEX_Vpshufb_ymm_ymm_ymmm256), vector, sources);
            picked = Some(picked.map_or(own, |picked| self.arithmetic(Binary::Or, Type::U32, picked, own)));
        }
        picked.expect("some byte matters")
    }
}
