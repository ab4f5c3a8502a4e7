//! Loads at the borders of a CPU's rows, where a roll or a copied edge makes an index jump from one lane to the next.
//!
//! Such an index has a few *cases*, in each of which the lanes take neighbouring elements or the same one. A masked load for
//! each case is quicker than one gather.

use frit_ir::{MemoryId, Value};

use super::{Lowering, Point};
use crate::describe::spec::{Atom, COLUMN, LinearId, Number, SpecAtomId};

/// More loads would be no quicker than the gather.
const MOST_CASES: usize = 4;

/// A point whose atoms have the values of one case, and the lanes for which that holds.
type Case = (Point, Value);

impl Lowering<'_> {
    /// Whether a load with this index is best made case by case.
    pub(super) fn has_cases(&self, index: LinearId, point: &Point) -> bool {
        let is_at_border = self.schedule.interior().is_some() && !point.is_interior;
        is_at_border && self.count_cases(index).is_some_and(|count| count > 1)
    }

    /// Those of an index, if they are few and each makes it step by 1, -1 or 0 along the lanes.
    fn count_cases(&self, id: LinearId) -> Option<usize> {
        let of_term = |&(atom, factor): &(SpecAtomId, Number)| match self.body.atoms[atom] {
            _ if !COLUMN.is_in(self.body.axes_of(atom)) => Some(1),
            Atom::Negative(_) => Some(2),
            _ if !matches!(factor, Number::Fixed(-1 | 1)) => None,
            Atom::Axis(_) => Some(1),
            Atom::Choice(_, _, [inside, outside]) => Some(self.count_cases(inside)? + self.count_cases(outside)?),
            Atom::Quotient(..) | Atom::Term(_) => None,
        };
        let mut counts = self.body.linears[id].terms.iter().map(of_term);
        counts.try_fold(1, |product: usize, count| Some(product * count?).filter(|&all| all <= MOST_CASES))
    }

    /// Splits a case by each atom of an index.
    fn split_case(&self, id: LinearId, case: Case) -> Vec<Case> {
        let along_lanes =
            self.body.linears[id].terms.iter().filter(|&&(atom, _)| COLUMN.is_in(self.body.axes_of(atom)));
        along_lanes.fold(vec![case], |cases, &(atom, _)| {
            cases.into_iter().flat_map(|case| self.split_by_atom(atom, case)).collect()
        })
    }

    fn split_by_atom(&self, atom: SpecAtomId, (mut point, lanes): Case) -> Vec<Case> {
        let b = self.b;
        let settle = |(mut point, lanes): Case, value: &dyn Fn(&mut Point) -> Value| {
            point.atoms[atom] = Some(value(&mut point));
            (point, lanes)
        };
        let both_ways =
            |holds, point: &Point| [holds, b.not(holds)].map(|condition| (point.clone(), b.and(lanes, condition)));
        match self.body.atoms[atom] {
            Atom::Negative(index) => {
                let [below, above] = both_ways(b.lt(self.linear(index, &mut point), self.int(0)), &point);
                vec![settle(below, &|_| self.int(1)), settle(above, &|_| self.int(0))]
            }
            Atom::Choice(bound, extent, choices) => {
                let ways = both_ways(self.within(bound, self.number(extent), &mut point), &point);
                let choose = |(case, chosen)| {
                    let cases = self.split_case(chosen, case).into_iter();
                    cases.map(move |case| settle(case, &|point| self.linear(chosen, point)))
                };
                ways.into_iter().zip(choices).flat_map(choose).collect()
            }
            _ => vec![(point, lanes)],
        }
    }

    pub(super) fn load_cases(&self, memory: MemoryId, index: LinearId, mask: Option<Value>, point: &Point) -> Value {
        let b = self.b;
        let cases = self.split_case(index, (point.clone(), mask.unwrap_or(b.bool(true))));
        let load = |(mut point, lanes): Case| (b.load(memory, self.linear(index, &mut point), Some(lanes)), lanes);
        let merged =
            cases.into_iter().map(load).reduce(|(others, _), (own, lanes)| (b.select(lanes, own, others), lanes));
        merged.expect("an index has a case").0
    }
}
