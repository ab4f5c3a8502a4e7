//! Loads of one stretch of memory that start a few elements apart, as a stencil's do along a row.
//!
//! Where a vector is a whole cache line, all but one of them would cross from one line into the next, which takes twice the
//! time. So the vectors at constant 0 are loaded, and the others slide over those.

use frit_ir::{Access, Expr, Stmt, Type, Value};
use smallvec::SmallVec;

use super::integers::Affine;
use super::lowering::{Form, Lowering};
use super::memory::CACHE_LINE;
use super::{Operand, Parts, Target};

/// A load of consecutive elements by all lanes.
#[derive(Clone, Copy)]
struct Whole {
    value: Value,
    access: Access,
    index_type: Type,
    index: Affine,
}

impl<T: Target> Lowering<'_, T> {
    fn whole_load(&self, stmt: &Stmt) -> Option<Whole> {
        let Stmt::Let(value, Expr::Load(access @ Access { mask: None, .. })) = *stmt else { return None };
        let index = self.is_lowered(access.index).then(|| self.affine(access.index))??;
        (index.stride == 1).then(|| Whole { value, access, index_type: self.held(access.index).ty, index })
    }

    /// If the statements start with several such loads around constant 0, the lowest first, makes them together and gives
    /// their number.
    pub fn load_window(&mut self, stmts: &[Stmt]) -> Option<usize> {
        let first = self.whole_load(stmts.first()?)?;
        let size = self.kernel.memory(first.access.memory).dtype().size();
        if self.target.vector_bytes() < CACHE_LINE || size < 4 || self.scope().active.is_some() {
            return None;
        }
        let lanes = (self.target.vector_bytes() / size) as i64;
        let least = Some(first.index.constant).filter(|&least| least <= 0)?;
        let stretch = |load: &Whole| (load.access.memory, load.index_type, load.index.base);
        let is_near =
            |load: &Whole| stretch(load) == stretch(&first) && (least..least + lanes).contains(&load.index.constant);
        let loads: SmallVec<[Whole; 8]> =
            stmts.iter().map_while(|stmt| self.whole_load(stmt).filter(is_near)).collect();
        let most = loads.iter().map(|load| load.index.constant).max().filter(|&most| most >= 0 && most > least)?;

        let origin = self.origin(first.access, 0);
        let address = self.locate(origin, first.index_type, first.index).advance(-least);
        let count = self.part_count(address.width());
        // No load may reach further than the program's own. One element is all that a neighbour at distance 1 needs.
        let before = (least == -1).then(|| self.load_splat(address.advance(-1)));
        let own = (0..count as i64).map(|part| Some(self.load_vector(address.advance(part * lanes))));
        let mut vectors: Vec<Option<Operand>> = std::iter::once(before).chain(own).collect();
        vectors.push((most == 1).then(|| self.load_splat(address.advance(count as i64 * lanes))));
        let ty = Type::of(address.element.dtype);
        for load in &loads {
            let part = |part: i64| {
                let start = part * lanes + load.index.constant;
                let nth = (start.div_euclid(lanes) + 1) as usize;
                let words = start.rem_euclid(lanes) as usize * size / 4;
                match [vectors[nth], vectors[nth + usize::from(words > 0)]] {
                    [Some(low), _] if words == 0 => low,
                    [Some(low), Some(high)] => self.slide([low, high], words),
                    _ => self.load_vector(address.advance(start)),
                }
            };
            let parts: Parts = (0..count as i64).map(part).collect();
            let loaded = self.value(ty, false, Form::Lanes(parts));
            self.bind(load.value, loaded);
        }
        Some(loads.len())
    }

    /// The vector that starts so many words into two.
    fn slide(&mut self, vectors: [Operand; 2], words: usize) -> Operand {
        let len = self.target.vector_bytes() / 4;
        self.target.pick(&vectors, &|word| ((word + words) / len, (word + words) % len))
    }
}
