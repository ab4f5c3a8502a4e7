//! Computes linears and their atoms at a point.

use frit_ir::{Type, Value};

use super::{Lowering, Point};
use crate::describe::nest::Settled;
use crate::describe::spec::{Atom, COLUMN, Divisor, INNER, LinearId, Number, SpecAtomId};

impl Lowering<'_> {
    /// The quotient and the remainder.
    pub(super) fn divide(&self, value: Value, divisor: Divisor) -> (Value, Value) {
        let b = self.b;
        let unsigned = |value| b.bitcast(self.index_type.unsigned(), value);
        let high = b.mul_high(unsigned(b.add(value, value)), unsigned(self.number(divisor.multiplier)));
        let quotient = b.bitcast(self.index_type, b.shr(high, unsigned(self.number(divisor.shift))));
        (quotient, b.sub(value, b.mul(quotient, self.number(divisor.value))))
    }

    pub(super) fn linear(&self, id: LinearId, point: &mut Point) -> Value {
        let linear = &self.body.linears[id];
        let past_column = point.past_column.filter(|_| self.body.factor(linear, COLUMN).is_some());
        linear.terms.iter().fold(self.number(linear.constant), |sum, &(atom, factor)| {
            let is_inner = matches!(self.body.atoms[atom], Atom::Axis(INNER));
            let atom = past_column.filter(|_| is_inner).unwrap_or_else(|| self.atom(atom, point));
            match factor {
                Number::Fixed(-1) => self.b.sub(sum, atom),
                _ => self.b.add(sum, self.b.mul(atom, self.number(factor))),
            }
        })
    }

    fn atom(&self, id: SpecAtomId, point: &mut Point) -> Value {
        if let Some(value) = point.atoms[id] {
            return value;
        }
        let b = self.b;
        let ty = self.index_type;
        let settled = self.settled_atom(id, point);
        let value = match self.body.atoms[id] {
            _ if let Some(Settled::Negative(_, value)) = settled => self.number(value),
            Atom::Choice(bound, extent, [inside, outside]) => match settled {
                Some(Settled::Choice(_, holds)) => self.linear(if holds { inside } else { outside }, point),
                _ => b.select(
                    self.within(bound, self.number(extent), point),
                    self.linear(inside, point),
                    self.linear(outside, point),
                ),
            },
            Atom::Axis(axis) => point.axes[axis].expect("an index is computed inside its loops"),
            Atom::Term(term) => b.convert(ty, point.term(term)),
            Atom::Quotient(index, divisor) => self.divide(self.linear(index, point), divisor).0,
            Atom::Negative(index) => {
                let bits = b.bitcast(ty.unsigned(), self.linear(index, point));
                b.bitcast(ty, b.shr(bits, b.int(ty.unsigned(), i64::from(ty.bits()) - 1)))
            }
        };
        point.atoms[id] = Some(value);
        value
    }

    /// The conditions whose values are known at a point.
    pub(super) fn settled(&self, point: &Point) -> &[Settled] {
        point.is_interior.then(|| self.schedule.interior()).flatten().map_or(&[], |interior| &interior.settled)
    }

    fn settled_atom(&self, id: SpecAtomId, point: &Point) -> Option<Settled> {
        let is_own =
            |settled: &Settled| matches!(settled, Settled::Choice(own, _) | Settled::Negative(own, _) if *own == id);
        self.settled(point).iter().copied().find(is_own)
    }

    /// The index of an access, so many elements `ahead`.
    ///
    /// A stencil has many indices, and their terms would crowd the scalar registers: reloading those takes a quarter of a
    /// cached loop's time. So in the interior an index is a sum in 64 bits, whose start a CPU adds to the address before the loop.
    pub(super) fn element(&self, id: LinearId, ahead: Option<Value>, point: &mut Point) -> Value {
        let b = self.b;
        let moved = |index| ahead.map_or(index, |ahead| b.add(index, ahead));
        let is_in_stencil =
            point.is_interior && (self.schedule.interior().is_some() || self.schedule.stack().is_some());
        if let Some(first) = point.first_column.filter(|_| is_in_stencil)
            && let Some((start, 1)) = self.start_and_step(id, point)
        {
            let [start, first, lane] = [moved(start), first, b.local_id()].map(|term| b.convert(Type::I64, term));
            return b.add(b.add(start, first), lane);
        }
        moved(self.linear(id, point))
    }

    /// If a linear goes evenly along the interior's columns, what it would be at column 0, and its step.
    fn start_and_step(&self, id: LinearId, point: &mut Point) -> Option<(Value, i64)> {
        let b = self.b;
        let linear = &self.body.linears[id];
        let mut start = self.number(linear.constant);
        let mut step = 0;
        for &(atom, factor) in &linear.terms {
            let (own_start, own_step) = match (&self.body.atoms[atom], self.settled_atom(atom, point)) {
                (Atom::Axis(COLUMN), _) => (self.int(0), 1),
                (&Atom::Choice(_, _, [inside, outside]), Some(Settled::Choice(_, holds))) => {
                    self.start_and_step(if holds { inside } else { outside }, point)?
                }
                (_, None) if COLUMN.is_in(self.body.axes_of(atom)) => return None,
                _ => (self.atom(atom, point), 0),
            };
            start = b.add(start, b.mul(own_start, self.number(factor)));
            step += match factor {
                _ if own_step == 0 => 0,
                Number::Fixed(factor) => own_step * factor,
                Number::Argument(_) => return None,
            };
        }
        Some((start, step))
    }
}
