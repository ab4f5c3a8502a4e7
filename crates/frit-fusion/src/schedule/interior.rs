//! Partitions a CPU's loops. Rolls, regions and copied edges make conditions that change only near an array's borders.
//! Between those a step can load whole vectors, and needs no selection.

use std::ops::Range;

use crate::cut::index::{Atom, Bound, Index};
use crate::cut::pieces::intersection;
use crate::describe::Description;
use crate::describe::nest::{Interior, Settled};
use crate::describe::spec::{Axis, COLUMN, ROW};
use crate::size::Size;

/// A bound is settled only if the interior keeps three quarters of the axis. Its value is a class of kernels.
const LOST_FRACTION: usize = 4;

/// The interior around the middle of the domain, if any condition is settled in it.
pub(super) fn find(kernel: &mut Description) -> Option<Interior> {
    let mut settled = Vec::new();
    let [rows, columns] = [ROW, COLUMN].map(|axis| settle(kernel, axis, &mut settled));
    let mut numbers = |span: Range<Size>| [span.start, span.end].map(|bound| kernel.number(bound));
    (!settled.is_empty()).then(|| Interior { rows: numbers(rows), columns: numbers(columns), settled })
}

/// Adds the conditions on one axis, and gives the span in which they stay as they are.
fn settle(kernel: &mut Description, axis: Axis, settled: &mut Vec<Settled>) -> Range<Size> {
    let space = &kernel.cluster.space;
    let extent = kernel.extent(axis);
    let mut span = Size::ZERO..extent;
    let has_conditions =
        !kernel.bounds.is_empty() || kernel.atoms.iter().any(|&atom| !matches!(space.atom(atom), Atom::Axis(_)));
    let Some(own) = kernel.axes[axis].filter(|_| has_conditions) else { return span };
    let around = space.around(own, extent / 2);
    let narrow = |bound: &Bound, span: &mut Range<Size>| {
        let (holds, own_span) = around.holds(bound).filter(|_| space.axes_of([&bound.index]) != 0)?;
        let narrower = intersection(span, &own_span);
        (narrower.end - narrower.start >= extent - extent / LOST_FRACTION).then(|| *span = narrower).map(|()| holds)
    };
    for (term, bound) in &kernel.bounds {
        settled.extend(narrow(bound, &mut span).map(|holds| Settled::Within(*term, holds)));
    }
    // What only chooses a row costs nothing in the loop along it.
    for (nth, atom) in kernel.atoms.clone().into_iter_enumerated().filter(|_| axis == COLUMN) {
        match space.atom(atom) {
            Atom::Choice(choice) => {
                settled.extend(narrow(&choice.0, &mut span).map(|holds| Settled::Choice(nth, holds)))
            }
            Atom::Negative(_) if let Some(piece) = around.piece(&Index::atom(atom)) => {
                span = intersection(&span, &piece.span);
                settled.push(Settled::Negative(nth, kernel.number(piece.intercept)));
            }
            _ => {}
        }
    }
    span
}
