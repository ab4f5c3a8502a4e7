//! What each row of a CPU's kernel touches, so that several launches can go through their arrays together.

use std::ops::Range;

use crate::cluster::Memory;
use crate::describe::{Access, Description};
use crate::index::Atom;
use crate::spec::{COLUMN, ROW, Schedule, WorkLayout};

/// A launch whose work-groups go through its arrays row by row. In a flat kernel, each work-group is a row.
#[derive(Clone, Debug)]
pub struct Rows<P> {
    /// Their number.
    pub count: usize,
    /// Each access.
    pub touches: Vec<Touch<P>>,
}

/// Where an access goes.
#[derive(Clone, Debug)]
pub struct Touch<P> {
    /// What it counts from.
    pub place: P,
    /// Whether it is a store.
    pub is_written: bool,
    /// The bytes from one row to the next.
    pub pitch: isize,
    /// The bytes within which the first row stays.
    pub reach: Range<isize>,
}

impl<P> Rows<P> {
    pub(crate) fn map<Q>(self, place: impl Fn(P) -> Q) -> Rows<Q> {
        let touch =
            |Touch { place: old, is_written, pitch, reach }| Touch { place: place(old), is_written, pitch, reach };
        Rows { count: self.count, touches: self.touches.into_iter().map(touch).collect() }
    }
}

pub(crate) fn rows(kernel: &Description, schedule: &Schedule, groups: usize) -> Option<Rows<Memory>> {
    let WorkLayout::Strips(strips) = &schedule.layout else { return None };
    let is_plain = strips.band.is_none() && strips.align.is_none() && kernel.cluster.scatter().is_none();
    let (is_flat, space) = (strips.per_row.is_none(), &kernel.cluster.space);
    let strip = kernel.value_of(strips.strip);
    let touch = |access: &Access| {
        let (size, mut pitch) = (access.dtype.size() as i64, 0);
        let mut reach = access.index.constant..access.index.constant + 1;
        for &(atom, factor) in &access.index.terms {
            let Atom::Axis(_) = space.atom(atom) else { return None };
            let extent = match Some(atom) {
                axis if axis == kernel.axes[ROW] => {
                    pitch = factor;
                    1
                }
                axis if axis == kernel.axes[COLUMN] && is_flat => {
                    pitch = factor.checked_mul(strip)?;
                    strip
                }
                _ => space.extent(atom) as i64,
            };
            let last = factor.checked_mul(extent - 1)?;
            reach = reach.start.checked_add(last.min(0))?..reach.end.checked_add(last.max(0))?;
        }
        // An index under a guard may be anything.
        let bytes = |elements: i64| (elements.unsigned_abs() < 1 << 48).then(|| (elements * size) as isize);
        let (place, is_written) = (access.memory.clone(), access.term.is_none());
        Some(Touch { place, is_written, pitch: bytes(pitch)?, reach: bytes(reach.start)?..bytes(reach.end)? })
    };
    let is_checked = kernel.buffers.iter().any(|(memory, _)| matches!(memory, Memory::Status(_)));
    let touches = (is_plain && !is_checked).then(|| kernel.accesses.iter().map(touch).collect::<Option<_>>())??;
    Some(Rows { count: if is_flat { groups } else { kernel.extent(ROW) }, touches })
}
