//! Loads or stores of all the fields of neighbouring structures, a structure for each lane. They are whole vectors in
//! memory, and a network of shuffles transposes them: each of its steps halves or doubles the fields in a vector.

use frit_ir::{Access, DType, Expr, Stmt, Type, Values};
use smallvec::SmallVec;

use super::control::Shape;
use super::lane_loop::Turns;
use super::lowering::{Form, Lowering};
use super::memory::Address;
use super::patterns::Pattern;
use super::{Operand, Parts, Target};

/// Up to here, picking each vector straight from all the others takes no more shuffles than the network.
const MOST_DIRECT: usize = 3;

/// For each of some vectors, the elements that it starts with, numbered as they lie in memory.
pub(super) type Arrangement = Vec<Vec<usize>>;

/// The structures of some lanes.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub lanes: usize,
    pub fields: usize,
    /// The elements that fit in the place of those lanes: more than one for each, if they are packed.
    pub capacity: usize,
}

impl Block {
    pub fn in_memory(self) -> Arrangement {
        let len = self.lanes * self.fields;
        (0..len).step_by(self.capacity).map(|first| (first..len.min(first + self.capacity)).collect()).collect()
    }

    /// Each vector has `side` neighbouring fields, of as many structures as fit.
    pub fn in_patches(self, side: usize) -> Arrangement {
        let Self { lanes, fields, .. } = self;
        let count = self.lanes.min(self.capacity / side);
        let patch = |first_field: usize, first: usize| {
            let own = first_field..fields.min(first_field + side);
            (first..first + count).flat_map(|nth| own.clone().map(move |field| nth * fields + field)).collect()
        };
        let patches = |field| (0..lanes).step_by(count).map(move |first| patch(field, first));
        (0..fields).step_by(side).flat_map(patches).collect()
    }

    /// The arrangements from one that memory has, but for gaps, to a vector for each field.
    pub fn network(self) -> Vec<Arrangement> {
        if self.fields <= MOST_DIRECT {
            return vec![self.in_memory(), self.in_patches(1)];
        }
        let widest = self.fields.next_power_of_two().min(self.capacity);
        let sides = (0..=widest.ilog2()).rev().map(|step| 1 << step);
        sides
            .filter(|&side| side == 1 || side * self.lanes >= self.capacity)
            .map(|side| self.in_patches(side))
            .collect()
    }

    /// Each element's vector, and its place there.
    pub fn places(self, arrangement: &Arrangement) -> Vec<(usize, usize)> {
        let mut places = vec![(0, 0); self.lanes * self.fields];
        for (vector, elements) in arrangement.iter().enumerate() {
            elements.iter().enumerate().for_each(|(place, &element)| places[element] = (vector, place));
        }
        places
    }
}

impl<T: Target> Lowering<'_, T> {
    /// If the first statements access each field in turn, gives the first one's address and the number of fields.
    fn fields_at(&mut self, stmts: &[Stmt], access_of: fn(&Stmt) -> Option<Access>) -> Option<(Address, usize)> {
        let access = access_of(stmts.first()?)?;
        access_of(stmts.get(1)?)?;
        let first = self.regular(access.index)?;
        let count = usize::try_from(first.stride).ok().filter(|&count| count > 1)?;
        for (nth, stmt) in stmts.get(..count)?.iter().enumerate() {
            let is_alike = |own: &Access| (own.memory, own.mask) == (access.memory, access.mask);
            let own = access_of(stmt).filter(|own| is_alike(own) && self.is_lowered(own.index))?;
            let index = self.regular(own.index)?;
            let distance = index.constant.wrapping_sub(first.constant);
            ((index.base, index.stride, distance) == (first.base, first.stride, nth as i64)).then_some(())?;
        }
        let origin = self.origin(access, 0);
        Some((self.locate(origin, self.held(access.index).ty, first), count))
    }

    fn block(&self, address: Address, fields: usize) -> Block {
        let lanes = self.lanes_per_part(address.width());
        Block { lanes, fields, capacity: lanes }
    }

    /// Shuffles the elements at `places` in `vectors` into another arrangement.
    fn rearrange(&mut self, block: Block, vectors: &[Operand], places: &[(usize, usize)], to: &Arrangement) -> Parts {
        let words = self.target.vector_bytes() / 4 / block.lanes;
        let pick = |elements: &Vec<usize>| {
            let mut sources: SmallVec<[usize; 4]> = elements.iter().map(|&element| places[element].0).collect();
            sources.sort_unstable();
            sources.dedup();
            self.target.pick(&sources.iter().map(|&source| vectors[source]).collect::<Parts>(), &|word| {
                let (vector, place) = places[elements[word / words % elements.len()]];
                (sources.partition_point(|&source| source < vector), place * words + word % words)
            })
        };
        to.iter().map(pick).collect()
    }

    /// If the statements start with loads of all the fields, in order, makes them together and gives their number.
    pub fn load_fields(&mut self, stmts: &[Stmt]) -> Option<usize> {
        let access_of = |stmt: &Stmt| if let Stmt::Let(_, Expr::Load(access)) = *stmt { Some(access) } else { None };
        let (address, count) = self.fields_at(stmts, access_of)?;
        let access = access_of(&stmts[0])?;
        let dtype = address.element.dtype;
        let ty = Type::of(dtype);
        let bits = self.active_bits(access.mask);
        let gathered = |this: &mut Self| {
            let steps = this.steps(count as i64);
            (0..count as i64).map(|nth| this.gather(address.advance(nth), steps, bits)).collect()
        };
        let shapes = vec![Shape { ty, pattern: Pattern::Varying }; count];
        let shuffled = |this: &mut Self| {
            let fields = match this.target.segment_bytes() {
                Some(bytes) => this.load_in_segments(address, count, bytes),
                None => this.load_apart(address, count),
            };
            fields.into_iter().map(|parts| this.value(ty, false, Form::Lanes(parts))).collect()
        };
        let fields = self.if_full(bits, &shapes, shuffled, gathered);
        for (stmt, field) in stmts.iter().zip(fields) {
            let Stmt::Let(value, _) = *stmt else { unreachable!("these are loads") };
            if self.notes_narrow(dtype) {
                self.lanes(field).into_iter().for_each(|part| self.target.note_narrow(part, dtype.size(), None));
            }
            let is_bool = self.kernel.memory(access.memory).dtype() == DType::Bool;
            let field = if is_bool { self.is_nonzero(field) } else { field };
            self.bind(value, field);
        }
        Some(count)
    }

    fn load_apart(&mut self, address: Address, count: usize) -> Vec<Parts> {
        let block = self.block(address, count);
        let network = block.network();
        let len = block.lanes * count;
        let mut fields = vec![Parts::new(); count];
        // No vector reaches beyond the block.
        let starts: Vec<usize> = network[0].iter().map(|elements| elements[0].min(len - block.lanes)).collect();
        for part in 0..self.part_count(address.width()) {
            let load = |&start: &usize| self.load_vector(address.advance((part * len + start) as i64));
            let mut vectors: Parts = starts.iter().map(load).collect();
            let mut places = block.places(&network[0]);
            (0..).zip(&mut places).for_each(|(element, (vector, place))| *place = element - starts[*vector]);
            for next in &network[1..] {
                (vectors, places) = (self.rearrange(block, &vectors, &places, next), block.places(next));
            }
            fields.iter_mut().zip(vectors).for_each(|(field, vector)| field.push(vector));
        }
        fields
    }

    /// The same for stores.
    pub fn store_fields(&mut self, stmts: &[Stmt]) -> Option<usize> {
        let access_of = |stmt: &Stmt| match stmt {
            Stmt::Store { access, values, .. } if values.len() == 1 => Some(*access),
            _ => None,
        };
        let (address, count) = self.fields_at(stmts, access_of)?;
        let Stmt::Store { access, streaming, .. } = stmts[0] else { unreachable!("these are stores") };
        let field = |stmt: &Stmt| if let Stmt::Store { values, .. } = stmt { Some(values[0]) } else { None };
        let fields: Values = stmts[..count].iter().filter_map(field).map(|field| self.storable(field)).collect();
        let bits = self.active_bits(access.mask);
        let together = |this: &mut Self| {
            let fields: Vec<Parts> = fields.iter().map(|&field| this.lanes(field)).collect();
            match this.target.segment_bytes() {
                Some(bytes) => this.store_in_segments(address, &fields, bytes, streaming),
                None => this.store_together(address, &fields, streaming),
            }
            Values::new()
        };
        self.if_full(bits, &[], together, |this| {
            let steps = this.steps(count as i64);
            (0..)
                .zip(&fields)
                .for_each(|(nth, &field)| this.scatter(address.advance(nth), steps, Turns::in_loop(bits), field));
            Values::new()
        });
        Some(count)
    }

    fn store_together(&mut self, address: Address, fields: &[Parts], streaming: bool) {
        let block = self.block(address, fields.len());
        let part_count = self.part_count(address.width());
        let mut network = block.network();
        if network[0] != block.in_memory() {
            network.insert(0, block.in_memory());
        }
        let mut all = Vec::new();
        for part in 0..part_count {
            let vectors: Parts = fields.iter().map(|parts| parts[part]).collect();
            let step = |vectors: Parts, pair: &[Arrangement]| {
                self.rearrange(block, &vectors, &block.places(&pair[1]), &pair[0])
            };
            all.extend(network.windows(2).rev().fold(vectors, step));
        }
        for (nth, vectors) in all.chunks(part_count).enumerate() {
            let address = address.advance((nth * self.lane_count()) as i64);
            let bits = self.function().all_lanes();
            self.store_consecutive(address, bits, vectors, streaming);
        }
    }
}
