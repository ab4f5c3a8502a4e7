//! Stages transposed loads: they enter local memory along their own fast axis, and leave along the output's.

use frit_ir::{Type, Value, Values};

use super::Lowering;
use super::nest::{Cursor, Visit};
use crate::describe::nest::{Level, Staging};
use crate::describe::spec::{COLUMN, ROW, TermId};

impl Lowering<'_> {
    /// Fills the tile that a cursor has left, and then goes through it with the levels `inside`.
    pub(super) fn stage(&self, staging: &Staging, inside: &[Level], tile: Cursor, visit: Visit) -> Values {
        let (terms, side) = match staging {
            Staging::Transposed { terms, side } => (terms, *side),
            Staging::Squares(squares) => return self.stage_in_squares(squares, inside, tile, visit),
        };
        let b = self.b;
        // The padding puts a column's elements in different banks.
        let pitch = side + 1;
        let local =
            |&term: &TermId| (term, b.local(Type::of(self.body.terms[term].dtype).dtype(), (side * pitch) as u32));
        let staged: Vec<_> = terms.iter().map(local).collect();
        let places = |cursor: &Cursor| -> Vec<Value> {
            let pairs = self.within_tile(cursor, ROW).into_iter().zip(self.within_tile(cursor, COLUMN));
            pairs.map(|(row, column)| b.add(b.mul(row, self.int(pitch)), column)).collect()
        };

        let transposed: Vec<Level> = inside.iter().map(Level::transposed).collect();
        self.enter(&transposed, tile.clone(), &[], &|cursor, points, _| {
            self.compute(terms, points);
            for (point, place) in points.iter().zip(places(cursor)) {
                staged.iter().for_each(|&(term, memory)| b.store(memory, place, None, point.term(term)));
            }
            Values::new()
        });
        b.barrier();
        self.enter(inside, tile, &[], &|cursor, points, state| {
            for (point, place) in points.iter_mut().zip(places(cursor)) {
                let mask = self.mask(point, ROW.bit() | COLUMN.bit(), None);
                staged.iter().for_each(|&(term, memory)| point.terms[term] = Some(b.load(memory, place, mask)));
            }
            visit(cursor, points, state)
        })
    }
}
