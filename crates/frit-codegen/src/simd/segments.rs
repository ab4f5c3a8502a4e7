//! The networks of [`fields`](super::fields) for a target that shuffles quickly only within segments of a vector.
//!
//! Each segment transposes the structures of its own lanes, and narrow elements stay packed until the last step. Only
//! loads, and one step before the stores, cross from one segment to another.

use frit_ir::{Binary, Type};

use super::fields::{Arrangement, Block};
use super::lowering::Lowering;
use super::memory::Address;
use super::{Byte, Class, Operand, Parts, Role, Target, Width};

/// The structures of one vector's lanes, segment by segment.
#[derive(Clone, Copy)]
struct Segments {
    /// Those of one segment.
    block: Block,
    count: usize,
    /// The bytes in a segment and in an element.
    bytes: usize,
    size: usize,
}

/// For each element, its vector and its first byte there.
type Places = Vec<(usize, usize)>;

impl Segments {
    /// The elements of one segment.
    fn len(self) -> usize {
        self.block.lanes * self.block.fields
    }

    /// Where an arrangement has its elements, if they are `step` bytes apart from byte `first` on.
    fn places(self, arrangement: &Arrangement, first: usize, step: usize) -> Places {
        let within = self.block.places(arrangement);
        let own =
            |segment| within.iter().map(move |&(vector, nth)| (vector, segment * self.bytes + first + nth * step));
        (0..self.count).flat_map(own).collect()
    }

    fn packed(self, arrangement: &Arrangement) -> Places {
        self.places(arrangement, 0, self.size)
    }

    /// With a field in each vector, from byte `first` of each lane on.
    fn in_lanes(self, first: usize) -> Places {
        self.places(&self.block.in_patches(1), first, self.bytes / self.block.lanes)
    }
}

impl<T: Target> Lowering<'_, T> {
    fn segments(&self, address: Address, fields: usize, bytes: usize) -> Segments {
        let size = address.element.dtype.size();
        let block = Block { lanes: bytes / address.width().bytes(), fields, capacity: bytes / size };
        Segments { block, count: self.target.vector_bytes() / bytes, bytes, size }
    }

    /// Moves elements from some places to others, and puts `rest` in the bytes between them.
    fn move_elements(&mut self, size: usize, vectors: &[Operand], [from, to]: [&Places; 2], rest: Byte) -> Parts {
        let width = self.target.vector_bytes();
        let mut bytes = vec![rest; to.iter().map(|&(vector, _)| (vector + 1) * width).max().unwrap_or(0)];
        for (&(source, first), &(vector, place)) in from.iter().zip(to) {
            (0..size).for_each(|byte| bytes[vector * width + place + byte] = Byte::From(vectors[source], first + byte));
        }
        bytes.chunks(width).map(|bytes| self.target.pick_bytes(bytes)).collect()
    }

    /// The vectors of each field.
    pub fn load_in_segments(&mut self, address: Address, count: usize, bytes: usize) -> Vec<Parts> {
        let segments = self.segments(address, count, bytes);
        let dtype = address.element.dtype;
        let Segments { block, size, .. } = segments;
        let len = segments.len();
        let network = block.network();
        // No load reaches beyond the vector's own structures, nor beyond the segment's if they fill it.
        let start = |segment: usize, vector: usize| {
            let end = if len >= block.capacity { segment + 1 } else { segments.count } * len;
            (segment * len + network[0][vector][0]).min(end - block.capacity)
        };
        let mut loaded = segments.packed(&network[0]);
        for (element, (vector, place)) in loaded.iter_mut().enumerate() {
            *place = element / len * bytes + (element - start(element / len, *vector)) * size;
        }
        // A signed element goes to the top of its lane, and a shift brings it down.
        let spare = address.width().bytes() - size;
        let low = if dtype.is_signed() { spare } else { 0 };
        let between = &network[1..network.len() - 1];
        let mut steps = vec![loaded];
        steps.extend(between.iter().map(|arrangement| segments.packed(arrangement)));
        steps.push(segments.in_lanes(low));

        let mut fields = vec![Parts::new(); count];
        for first in (0..self.part_count(address.width())).map(|part| part * segments.count * len) {
            let load = |vector: usize| {
                let own = |segment| self.load_packed(address.advance((first + start(segment, vector)) as i64), bytes);
                let loaded: Parts = (0..segments.count).map(own).collect();
                self.target.pick(&loaded, &|word| (4 * word / bytes, word))
            };
            let mut vectors: Parts = (0..network[0].len()).map(load).collect();
            for (nth, pair) in steps.windows(2).enumerate() {
                let rest = if nth == between.len() { Byte::Zero } else { Byte::Any };
                vectors = self.move_elements(size, &vectors, [&pair[0], &pair[1]], rest);
            }
            for (field, mut vector) in fields.iter_mut().zip(vectors) {
                if low > 0 {
                    vector =
                        self.target.binary(Binary::Shr, Type::I32, vector, Operand::splat(Width::W32, 8 * low as u64));
                }
                field.push(vector);
            }
        }
        fields
    }

    pub fn store_in_segments(&mut self, address: Address, fields: &[Parts], bytes: usize, streaming: bool) {
        let segments = self.segments(address, fields.len(), bytes);
        let mut network = segments.block.network();
        network.pop();
        network.insert(0, segments.block.in_memory());
        let mut steps = vec![segments.in_lanes(0)];
        steps.extend(network.iter().rev().map(|arrangement| segments.packed(arrangement)));
        steps.dedup();

        // Each 32 bits that go to memory: their vector, and their place there.
        let mut words = Vec::new();
        let own_words = segments.len() * segments.size / 4;
        for part in 0..fields[0].len() {
            let vectors: Parts = fields.iter().map(|parts| parts[part]).collect();
            let step = |vectors: Parts, pair: &[Places]| {
                self.move_elements(segments.size, &vectors, [&pair[0], &pair[1]], Byte::Any)
            };
            let vectors = steps.windows(2).fold(vectors, step);
            let place = |word: usize| {
                let segment = word / own_words;
                let byte = 4 * (word % own_words);
                (vectors[byte / bytes], (segment * bytes + byte % bytes) / 4)
            };
            words.extend((0..segments.count * own_words).map(place));
        }
        // Where whole vectors don't fit, the last one overlaps the one before it.
        let width = self.target.vector_bytes();
        let piece = if 4 * words.len() >= width { width } else { bytes };
        for first in (0..words.len()).step_by(piece / 4).map(|first| first.min(words.len() - piece / 4)) {
            let own = |byte: usize| {
                let (vector, word) = words[first + byte / 4];
                Byte::From(vector, 4 * word + byte % 4)
            };
            let picked: Vec<Byte> = (0..piece).map(own).chain(std::iter::repeat(Byte::Any)).take(width).collect();
            let picked = self.target.pick_bytes(&picked);
            let picked = Operand::Reg(self.function().in_register(Class::Vector, picked));
            let all = self.function().all_lanes();
            let streaming = streaming && (4 * words.len()).is_multiple_of(width);
            let address = address.advance((4 * first / segments.size) as i64);
            self.store_slots(address, all, &[Role::Use.of(picked).low(piece)], streaming);
        }
    }
}
