//! Indices as functions of one axis. Rolls, copied edges and regions make those piecewise affine.

use std::ops::Range;

use index_vec::IndexVec;

use super::index::{Atom, AtomId, Bound, Index, Space};
use crate::size::Size;

/// An index with more pieces than this counts as arbitrary.
const MOST_PIECES: usize = 16;

/// `slope * x + intercept`, for each `x` in the span.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub slope: Size,
    pub intercept: Size,
    pub span: Range<Size>,
}

impl Piece {
    /// The least and the greatest value.
    pub fn range(&self) -> [Size; 2] {
        let [first, last] = [self.span.start, self.span.end - 1].map(|x| self.slope * x + self.intercept);
        [first.at_most(last), first.at_least(last)]
    }
}

pub(crate) fn intersection(a: &Range<Size>, b: &Range<Size>) -> Range<Size> {
    a.start.at_least(b.start)..a.end.at_most(b.end)
}

pub(crate) fn hull([low, high]: [Size; 2], [other_low, other_high]: [Size; 2]) -> [Size; 2] {
    [low.at_most(other_low), high.at_least(other_high)]
}

/// The pieces of a space's atoms around one position on an axis. Those that depend on anything else have none.
pub(crate) struct Around {
    at: Size,
    whole: Range<Size>,
    atoms: IndexVec<AtomId, Option<Piece>>,
}

impl Around {
    /// The whole axis.
    pub fn whole(&self) -> Range<Size> {
        self.whole.clone()
    }

    pub fn piece_of(&self, atom: AtomId) -> Option<&Piece> {
        self.atoms[atom].as_ref()
    }

    pub fn piece(&self, index: &Index) -> Option<Piece> {
        let constant = Piece { slope: Size::ZERO, intercept: index.constant, span: self.whole.clone() };
        index.terms.iter().try_fold(constant, |sum, &(atom, factor)| {
            let Piece { slope, intercept, span } = self.atoms[atom].as_ref()?;
            let span = intersection(&sum.span, span);
            Some(Piece { slope: sum.slope + factor * *slope, intercept: sum.intercept + factor * *intercept, span })
        })
    }

    /// Whether an index is below a limit here, and the span in which that stays so.
    fn is_below(&self, index: &Index, limit: Size) -> Option<(bool, Range<Size>)> {
        let Piece { slope, intercept, span } = self.piece(index)?;
        // The first position at which the answer is another than before.
        let turn = match () {
            () if slope == 0 => return Some((intercept < limit, span)),
            () if slope == 1 => limit - intercept,
            () if slope == -1 => intercept - limit + 1,
            () => return None,
        };
        let is_before = self.at < turn;
        let side = if is_before { span.start..span.end.at_most(turn) } else { span.start.at_least(turn)..span.end };
        Some((is_before == (slope == 1), side))
    }

    /// Whether a bound holds here, and the span in which that stays so.
    pub fn holds(&self, bound: &Bound) -> Option<(bool, Range<Size>)> {
        let (is_negative, first) = self.is_below(&bound.index, Size::ZERO)?;
        let (is_below, second) = self.is_below(&bound.index, bound.extent)?;
        Some((!is_negative && is_below, intersection(&first, &second)))
    }
}

impl Space {
    pub fn around(&self, axis: AtomId, at: Size) -> Around {
        let mut around = Around { at, whole: Size::ZERO..self.extent(axis), atoms: IndexVec::new() };
        for (id, atom) in self.atoms() {
            let piece = match atom {
                _ if self.axes_of_atom(id) != self.axes_of_atom(axis) => None,
                Atom::Axis(_) => Some(Piece { slope: Size::ONE, intercept: Size::ZERO, span: around.whole.clone() }),
                Atom::Negative(index) => around.is_below(index, Size::ZERO).map(|(is_negative, span)| Piece {
                    slope: Size::ZERO,
                    intercept: i32::from(is_negative).into(),
                    span,
                }),
                Atom::Choice(choice) => around.holds(&choice.0).and_then(|(holds, span)| {
                    let chosen = around.piece(&choice.1[usize::from(!holds)])?;
                    Some(Piece { span: intersection(&span, &chosen.span), ..chosen })
                }),
                Atom::Quotient(..) | Atom::Item(..) => None,
            };
            around.atoms.push(piece);
        }
        around
    }

    /// An index as it is near the middle of all axes, with its rolls and choices settled as far as axes decide them.
    pub fn near_middle(&self, index: &Index) -> Index {
        let at_middle = |index: &Index| {
            let index = self.near_middle(index);
            let add = |sum, &(axis, factor): &(AtomId, Size)| sum + factor * (self.extent(axis) / 2);
            self.is_affine(&index).then(|| index.terms.iter().fold(index.constant, add))
        };
        index.terms.iter().fold(Index::constant(index.constant), |sum, &(atom, factor)| {
            let settled = match self.atom(atom) {
                Atom::Negative(index) => at_middle(index).map(|value| Index::constant(i32::from(value < 0))),
                Atom::Choice(choice) => at_middle(&choice.0.index).map(|value| {
                    let holds = value >= 0 && value < choice.0.extent;
                    self.near_middle(&choice.1[usize::from(!holds)])
                }),
                _ => None,
            };
            sum.plus(factor, &settled.unwrap_or_else(|| Index::atom(atom)))
        })
    }

    /// The pieces of an index along an axis, without those where a bound of the guard is known to fail.
    pub fn pieces(&self, index: &Index, axis: AtomId, guard: &[Bound]) -> Option<Vec<Piece>> {
        let mut pieces = Vec::new();
        let mut at = Size::ZERO;
        for _ in 0..MOST_PIECES {
            let around = self.around(axis, at);
            let mut piece = around.piece(index)?;
            let mut is_used = true;
            for (holds, span) in guard.iter().filter_map(|bound| around.holds(bound)) {
                is_used &= holds;
                piece.span.end = piece.span.end.at_most(span.end);
            }
            piece.span.start = at;
            at = piece.span.end;
            pieces.extend(is_used.then_some(piece));
            if at >= self.extent(axis) {
                return Some(pieces);
            }
        }
        None
    }

    /// The least and the greatest value of an index that depends on one axis.
    pub(super) fn exact_range(&self, index: &Index) -> Option<[Size; 2]> {
        let axes = self.axes_of([index]);
        let (axis, _) =
            self.atoms().find(|&(id, atom)| matches!(atom, Atom::Axis(_)) && self.axes_of_atom(id) == axes)?;
        self.pieces(index, axis, &[])?.iter().map(Piece::range).reduce(hull)
    }
}
