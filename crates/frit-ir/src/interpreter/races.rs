//! Finds data races, which running a work-group in lockstep would hide.
//!
//! Two accesses to one element race if different work-items make them, at least one writes, at least one isn't atomic,
//! and nothing orders them. A barrier orders those of one work-group. Nothing orders those of two.

use foldhash::HashMap;

use super::memory::Lanes;
use super::registers::Registers;
use crate::{Effect, Kernel, Memory, MemoryId, Stmt};

/// One work-item of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkItem {
    /// See [`Expr::GroupId`](crate::Expr::GroupId).
    pub group: u32,
    /// See [`Expr::LocalId`](crate::Expr::LocalId).
    pub local: u32,
}

/// What the two accesses of a [`Race`] are, in the order of its work-items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RaceKind {
    /// Two plain stores, even of the same value.
    WriteWrite,
    /// A plain load and a plain store.
    ReadWrite,
    /// An atomic access and a plain one.
    AtomicPlain,
}

/// Two accesses to one element that nothing orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Race {
    /// What the accesses are.
    pub kind: RaceKind,
    /// Where the element is.
    pub memory: MemoryId,
    /// The element.
    pub index: i64,
    /// Who made them: the reader first, or the one whose access is atomic.
    pub items: [WorkItem; 2],
}

/// Of two that conflict, a race names the lesser first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Use {
    AtomicRead,
    AtomicWrite,
    Read,
    Write,
}

impl Use {
    fn conflicts(self) -> &'static [(Self, RaceKind)] {
        use RaceKind::*;
        match self {
            Self::AtomicRead => &[(Self::Write, AtomicPlain)],
            Self::AtomicWrite => &[(Self::Write, AtomicPlain), (Self::Read, AtomicPlain)],
            Self::Read => &[(Self::Write, ReadWrite), (Self::AtomicWrite, AtomicPlain)],
            Self::Write => &[
                (Self::Write, WriteWrite),
                (Self::Read, ReadWrite),
                (Self::AtomicRead, AtomicPlain),
                (Self::AtomicWrite, AtomicPlain),
            ],
        }
    }
}

/// Enough of those who have used an element in one way to name a rival for any later access that has one.
struct Users {
    /// Work-groups run one after another, so if any user is from an earlier one, this is.
    first: WorkItem,
    /// When the latest came.
    phase: u64,
    /// The local ids of two from that phase, which differ if they can.
    latest: [u32; 2],
}

impl Users {
    fn rival(&self, item: WorkItem, phase: u64) -> Option<WorkItem> {
        if self.first.group != item.group {
            return Some(self.first);
        }
        let local = self.latest.into_iter().find(|&local| self.phase == phase && local != item.local)?;
        Some(WorkItem { local, ..item })
    }
}

pub(super) struct Detector<'a> {
    kernel: &'a Kernel,
    /// For each memory and each [`Use`], the users of each element.
    users: Vec<[HashMap<i64, Users>; 4]>,
    group: u32,
    /// Counts the barriers and the work-groups so far.
    phase: u64,
    pub races: Vec<Race>,
}

impl<'a> Detector<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        let users = kernel.memories.iter().map(|_| Default::default()).collect();
        Self { kernel, users, group: 0, phase: 0, races: Vec::new() }
    }

    pub fn start_group(&mut self, group: u32) {
        (self.group, self.phase) = (group, self.phase + 1);
        for (memory, users) in self.kernel.memories.iter().zip(&mut self.users) {
            if let Memory::Local { .. } = memory {
                users.iter_mut().for_each(HashMap::clear);
            }
        }
    }

    /// Takes note of a statement that the active work-items are about to run.
    pub fn watch(&mut self, stmt: &Stmt, registers: &Registers, active: &[bool]) {
        self.phase += u64::from(matches!(stmt, Stmt::Barrier));
        let Some(access) = stmt.access().filter(|access| self.kernel.memory(access.memory).is_writable()) else {
            return;
        };
        let (how, len) = match stmt {
            Stmt::Store { values, .. } => (Use::Write, values.len()),
            Stmt::Atomic { effect: Effect::Load, .. } => (Use::AtomicRead, 1),
            Stmt::Atomic { .. } => (Use::AtomicWrite, 1),
            _ => (Use::Read, stmt.results().len()),
        };
        for (lane, first) in Lanes::new(self.kernel, access, |value| registers.get(value), active).indices() {
            let item = WorkItem { group: self.group, local: lane as u32 };
            (0..len as i64).for_each(|offset| self.note(access.memory, first.wrapping_add(offset), how, item));
        }
    }

    fn note(&mut self, memory: MemoryId, index: i64, how: Use, item: WorkItem) {
        let users = &mut self.users[memory.0 as usize];
        let phase = self.phase;
        for &(other, kind) in how.conflicts() {
            if let Some(rival) = users[other as usize].get(&index).and_then(|users| users.rival(item, phase))
                && !self.races.iter().any(|race| (race.memory, race.kind) == (memory, kind))
            {
                let items = if how < other { [item, rival] } else { [rival, item] };
                self.races.push(Race { kind, memory, index, items });
            }
        }
        let own = users[how as usize].entry(index).or_insert(Users { first: item, phase, latest: [item.local; 2] });
        if own.phase != phase {
            (own.phase, own.latest) = (phase, [item.local; 2]);
        } else if own.latest[0] != item.local {
            own.latest[1] = item.local;
        }
    }
}
