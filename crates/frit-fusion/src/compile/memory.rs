//! Plans the memory: buffers whose lives don't overlap share an allocation, or a parameter that has been consumed.

use index_vec::{IndexVec, index_vec};

use super::executable::{Executable, Step};
use super::link::Linked;
use crate::computation::Access;
use crate::graph::BufferId;
use crate::size::Size;

/// The first and the last step that use a buffer, counted through all regions.
#[derive(Clone, Copy)]
struct Life {
    first: usize,
    last: usize,
    /// Whether it must have just its own size, since it is a result or is swapped. Others may be given more.
    is_exact: bool,
}

struct Lives {
    lives: IndexVec<BufferId, Life>,
    now: usize,
}

/// Visits the buffers that a step itself names.
fn each_buffer(step: &mut Step, visit: &mut impl FnMut(&mut BufferId)) {
    match step {
        Step::Launch(launch) => launch.each_buffer(visit),
        Step::Swap(pair) => pair.iter_mut().for_each(visit),
        Step::If(flag, _) | Step::Loop { condition: Some((_, flag)), .. } => visit(flag),
        Step::Loop { .. } | Step::Wavefront(_) => {}
    }
}

impl Lives {
    fn survey(&mut self, steps: &mut [Step]) {
        for step in steps {
            self.now += 1;
            let start = self.now;
            step.regions_mut().for_each(|region| self.survey(region));
            let is_swap = matches!(step, Step::Swap(_));
            each_buffer(step, &mut |buffer| {
                let life = &mut self.lives[*buffer];
                *life = Life { first: life.first.min(start), last: self.now, is_exact: life.is_exact || is_swap };
            });
            if let Step::Loop { .. } = step {
                // What comes from outside is needed again in the next turn.
                let outside = self.lives.iter_mut().filter(|life| life.first <= start && life.last >= start);
                outside.for_each(|life| life.last = self.now);
            }
        }
    }
}

fn rename(steps: &mut [Step], names: &IndexVec<BufferId, BufferId>) {
    for step in steps {
        each_buffer(step, &mut |buffer| *buffer = names[*buffer]);
        step.regions_mut().for_each(|region| rename(region, names));
    }
}

/// An allocation or a parameter.
struct Slot {
    bytes: Size,
    busy_until: usize,
    may_grow: bool,
}

pub(super) fn assign(Linked { codes, buffers, parameters, mut steps, results }: Linked) -> Executable {
    let mut lives =
        Lives { lives: index_vec![Life { first: usize::MAX, last: 0, is_exact: false }; buffers.len()], now: 0 };
    lives.lives.iter_mut().take(parameters).for_each(|life| life.first = 0);
    lives.survey(&mut steps);
    let mut lives = lives.lives;
    results.iter().for_each(|&result| lives[result] = Life { last: usize::MAX, is_exact: true, ..lives[result] });

    let mut slots = IndexVec::<BufferId, Slot>::new();
    for (buffer, life) in buffers.iter().zip(&lives).take(parameters) {
        let is_ours = buffer.origin.access == Access::Consume && buffer.origin.misalignment == 0;
        slots.push(Slot {
            bytes: buffer.bytes,
            busy_until: if is_ours { life.last } else { usize::MAX },
            may_grow: false,
        });
    }
    let mut names: IndexVec<BufferId, BufferId> = buffers.indices().collect();
    let mut order: Vec<BufferId> = buffers.indices().skip(parameters).collect();
    order.sort_by_key(|&buffer| lives[buffer].first);
    for buffer in order {
        let bytes = buffers[buffer].bytes;
        let life = lives[buffer];
        // The slot that was used last is likeliest to be in a cache.
        let mut free: Vec<BufferId> = slots.indices().filter(|&slot| slots[slot].busy_until < life.first).collect();
        free.sort_by_key(|&slot| std::cmp::Reverse(slots[slot].busy_until));
        let equal = free.iter().find(|&&slot| slots[slot].bytes == bytes);
        let is_close = |slot: &Slot| slot.may_grow && slot.bytes.at_least(bytes) / 2 <= slot.bytes.at_most(bytes);
        let close = || free.iter().find(|&&slot| !life.is_exact && is_close(&slots[slot]));
        let chosen =
            equal.or_else(close).copied().unwrap_or_else(|| slots.push(Slot { bytes, busy_until: 0, may_grow: true }));
        let slot = &mut slots[chosen];
        *slot = Slot {
            bytes: slot.bytes.at_least(bytes),
            busy_until: life.last,
            may_grow: slot.may_grow && !life.is_exact,
        };
        names[buffer] = chosen;
    }
    rename(&mut steps, &names);
    let allocations = slots.iter().skip(parameters).map(|slot| slot.bytes).collect();
    Executable {
        apart: Vec::new(),
        codes,
        allocations,
        steps,
        results: results.iter().map(|&result| names[result]).collect(),
        cost: Size::ZERO,
    }
}
