//! Bounds the length of each graph: one that grows too long is cut, and its older part is evaluated.
//!
//! Each node carries an upper bound on its pending nodes, which costs a few additions. Only when that passes the limit is
//! the graph walked for the truth, so the cut depends on the graph alone, and a loop settles on the same few kernels.
//!
//! Sorts, scans and products gain nothing by waiting, and a few can be seconds of work, which a read or a `fork` would then
//! meet all at once. So a new one first has those behind it evaluated, if they come to more than a few milliseconds.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use frit_fusion::Routine;
use index_vec::index_vec;

use super::budget::LEAST_WATCHED_BYTES;
use super::node::{Node, Op, Source};
use super::walk::{USUAL_NODES, VisitId, Visits};
use super::{Evaluator, Queue};

/// The pending nodes behind one array. About two kernels' worth, and planned within a millisecond or so.
pub(super) const MOST_NODES: u32 = 1024;
/// The nodes that may come after a cut.
const MOST_LEFT: usize = MOST_NODES as usize * 3 / 4;
/// The operations before a cut by which it is recognised in the next turn of a loop.
const SIGNATURE_LEN: usize = 16;
/// The unit of pending work, in nanoseconds on a small CPU, and the units that may wait behind a routine.
const WORK_UNIT: usize = 1 << 14;
const MOST_WORK: u16 = 1 << 10;

/// The marks that a node inherits from its operands.
const UPDATE: u8 = 1;
const SHARED: u8 = 2;
const CHECKED: u8 = 4;
const DETACHED: u8 = 8;
const LARGE: u8 = 16;
const TRACED: u8 = 32;
const ABROAD: u8 = 64;
const HEAVY: u8 = 128;
/// Work on more elements than this is heavy, unless it only looks at a part of an array that is ready.
const MOST_LIGHT_ELEMENTS: usize = 2048;

/// What is pending behind a node.
pub(super) struct Backlog {
    /// When the node was made, by its queue's clock.
    born: u64,
    /// The pending nodes, those that are shared counted at each use.
    nodes: AtomicU32,
    /// When the oldest of them was made: there can't be more of them than have been made since.
    oldest: AtomicU64,
    /// The work of the pending routines, along the path that has the most.
    work: AtomicU16,
    marks: AtomicU8,
}

#[inline(always)]
fn may_be_long(nodes: u32, born: u64, oldest: u64) -> bool {
    nodes >= MOST_NODES && born.saturating_sub(oldest) + 1 >= MOST_NODES.into()
}

/// Roughly the time on a small CPU of a routine whose result has so many elements.
pub(super) fn nanoseconds_of(routine: Routine, operands: &[&Arc<Node>], size: usize) -> usize {
    match routine {
        Routine::Scan { .. } => size,
        Routine::Positions => operands[0].size(),
        Routine::Segments { .. } => operands[1].size(),
        Routine::Sort { .. } => size.saturating_mul(16),
        Routine::Fourier { .. } => size.saturating_mul(4),
        Routine::RowSums => operands[0].size(),
        Routine::Factorise { factors, .. } => {
            operands[0].size().saturating_mul(operands[0].shape[1] * factors.cost()) / 32
        }
        Routine::Product => size.saturating_mul(operands[0].shape[operands[0].shape.len() - 1]) / 32,
        Routine::ScatterSum => size.saturating_add(operands[1].size()),
    }
}

impl Backlog {
    pub fn none() -> Self {
        Self { born: 0, nodes: 0.into(), oldest: u64::MAX.into(), work: 0.into(), marks: 0.into() }
    }

    pub fn shared() -> Self {
        Self { marks: SHARED.into(), ..Self::none() }
    }

    pub fn traced() -> Self {
        Self { marks: TRACED.into(), ..Self::none() }
    }

    /// The backlog of a new node, and whether it may be too long.
    #[inline(always)]
    pub fn after<'a>(queue: &Queue, op: Option<&Op>, operands: impl Iterator<Item = &'a Arc<Node>>) -> (Self, bool) {
        let born = queue.clock.load(Relaxed);
        queue.clock.store(born + 1, Relaxed);
        let mut nodes = 1u32;
        let mut oldest = born;
        let mut work = 0;
        let mut marks = match op {
            Some(Op::Update(_) | Op::Scatter(_)) => UPDATE,
            Some(Op::Index(_, Some(_))) => CHECKED,
            _ => 0,
        };
        let is_look = matches!(op, Some(Op::View(_) | Op::Gather(_)));
        for operand in operands {
            let backlog = &operand.backlog;
            nodes = nodes.saturating_add(backlog.nodes.load(Relaxed));
            oldest = oldest.min(backlog.oldest.load(Relaxed));
            work = work.max(backlog.work.load(Relaxed));
            let theirs = backlog.marks.load(Relaxed);
            let is_heavy = || operand.size() > MOST_LIGHT_ELEMENTS && !(is_look && backlog.nodes() == 0);
            marks |= theirs | if theirs & (LARGE | HEAVY) == LARGE && is_heavy() { HEAVY } else { 0 };
        }
        let is_long = may_be_long(nodes, born, oldest) && marks & (SHARED | TRACED) == 0;
        (Self { born, nodes: nodes.into(), oldest: oldest.into(), work: work.into(), marks: marks.into() }, is_long)
    }

    /// Adds the work of a new routine, after evaluating those behind it if they have too much.
    pub fn add_routine(&self, queue: &Queue, routine: Routine, operands: &[Source], size: usize) {
        let operands: Vec<&Arc<Node>> = operands.iter().filter_map(Source::node).collect();
        if self.work.load(Relaxed) >= MOST_WORK && self.is_bounded() {
            queue.evaluator().finish_routines(&operands);
            self.work.store(0, Relaxed);
        }
        let own = u16::try_from(nanoseconds_of(routine, &operands, size) / WORK_UNIT).unwrap_or(u16::MAX);
        self.work.store(self.work.load(Relaxed).saturating_add(own), Relaxed);
    }

    pub fn may_be_long(&self) -> bool {
        may_be_long(self.nodes.load(Relaxed), self.born, self.oldest.load(Relaxed)) && self.is_bounded()
    }

    pub fn born(&self) -> u64 {
        self.born
    }

    /// An upper bound on the pending nodes.
    pub fn nodes(&self) -> usize {
        self.nodes.load(Relaxed) as usize
    }

    /// Notes the size of the node itself.
    #[inline]
    pub fn note_size(&self, bytes: usize) {
        if bytes >= LEAST_WATCHED_BYTES {
            self.marks.store(self.marks.load(Relaxed) | LARGE, Relaxed);
        }
    }

    /// Whether the node, or one that it keeps alive, may be large enough for the budget to watch.
    #[inline(always)]
    pub fn has_large(&self) -> bool {
        self.marks.load(Relaxed) & LARGE != 0
    }

    /// Whether heavy work may be pending behind the node.
    #[inline]
    pub fn has_heavy_work(&self) -> bool {
        self.marks.load(Relaxed) & HEAVY != 0
    }

    #[inline]
    pub fn has_marks(&self) -> bool {
        self.marks.load(Relaxed) & !LARGE != 0
    }

    /// Whether an assignment may be pending.
    #[inline]
    pub fn has_update(&self) -> bool {
        self.marks.load(Relaxed) & UPDATE != 0
    }

    /// Whether there may be a check of indices behind the node, pending or not.
    #[inline]
    pub fn has_check(&self) -> bool {
        self.marks.load(Relaxed) & CHECKED != 0
    }

    #[inline(always)]
    pub fn reads_shared(&self) -> bool {
        self.marks.load(Relaxed) & SHARED != 0
    }

    #[inline(always)]
    pub fn is_traced(&self) -> bool {
        self.marks.load(Relaxed) & TRACED != 0
    }

    /// Whether the bounds on pending work apply. What reads shared memory is about to be evaluated anyway, and what is
    /// traced never is.
    #[inline(always)]
    pub fn is_bounded(&self) -> bool {
        self.marks.load(Relaxed) & (SHARED | TRACED) == 0
    }

    /// Whether something behind the node was evaluated early because it read shared memory.
    pub fn has_detached(&self) -> bool {
        self.marks.load(Relaxed) & DETACHED != 0
    }

    pub fn mark_detached(&self) {
        self.marks.fetch_or(DETACHED, Relaxed);
    }

    pub fn mark_abroad(&self) {
        self.marks.fetch_or(ABROAD, Relaxed);
    }

    pub fn unshare(&self) {
        self.marks.fetch_and(!SHARED, Relaxed);
    }

    pub fn clear(&self) {
        self.set(0, u64::MAX);
        self.work.store(0, Relaxed);
        self.marks.store(self.marks.load(Relaxed) & CHECKED, Relaxed);
    }

    fn set(&self, nodes: u32, oldest: u64) {
        self.nodes.store(nodes, Relaxed);
        self.oldest.store(oldest, Relaxed);
    }
}

impl Node {
    /// Whether its value is on an automatic device's GPU alone, or is made from one that was.
    #[inline]
    pub(crate) fn is_abroad(&self) -> bool {
        self.backlog.marks.load(Relaxed) & ABROAD != 0
    }

    /// Whether walking its graph may take longer than a launch does.
    pub(crate) fn has_long_graph(&self) -> bool {
        self.backlog.nodes() > USUAL_NODES && self.backlog.is_bounded()
    }
}

impl Evaluator {
    /// Evaluates the pending routines behind some nodes. A failure is dealt with as in [`shorten`](Self::shorten).
    #[cold]
    fn finish_routines(&mut self, nodes: &[&Arc<Node>]) {
        let visits = self.states.walk(nodes);
        let mut is_covered = index_vec![false; visits.len()];
        let mut latest = Vec::new();
        for (place, visit) in visits.iter_enumerated().rev() {
            visit.node.backlog.work.store(0, Relaxed);
            let is_routine = matches!(visit.op(), Some(Op::Routine(_)));
            // Asking for the earlier ones too would keep all their results at once.
            if is_routine && !is_covered[place] {
                latest.push(visit.node.clone());
            }
            if is_routine || is_covered[place] {
                visit.operand_places().for_each(|operand| is_covered[operand] = true);
            }
        }
        if !latest.is_empty() {
            _ = self.compute(&latest.iter().collect::<Vec<_>>());
        }
    }

    /// Evaluates part of a new node's graph, if it really is too long. If that fails or is interrupted, the graph stays
    /// pending, and a failure comes out of the read that needs it.
    #[cold]
    pub(super) fn shorten(&mut self, node: &Arc<Node>) {
        let visits = self.states.walk(&[node]);
        let pending = visits.iter().filter(|visit| visit.op().is_some()).count();
        let (cut, left) = if pending >= MOST_NODES as usize { narrowest_cut(&visits) } else { (Vec::new(), pending) };
        let left = if cut.is_empty() || self.compute(&cut.iter().collect::<Vec<_>>()).is_ok() { left } else { 0 };
        if self.states.is_pending(node) {
            node.backlog.set(left as u32, (node.backlog.born + 1).saturating_sub(left as u64));
        }
    }
}

/// Chooses where to cut a long graph: the point in its second half with the fewest live bytes. In a loop that is the end of
/// a turn. Gives the values that are live there, and the number of nodes after it. The operations before a point break ties,
/// so that every turn is cut at the same place.
fn narrowest_cut(visits: &Visits) -> (Vec<Arc<Node>>, usize) {
    let mut order: Vec<VisitId> = visits.indices().filter(|&place| visits[place].op().is_some()).collect();
    order.sort_by_key(|&place| visits[place].node.backlog.born);
    let is_value = |place: VisitId| visits[place].op().is_some_and(|op| !op.is_free());

    // Views aren't stored, so what they show is needed for as long as they are.
    let last_uses = |is_needed_after: &dyn Fn(VisitId) -> bool| {
        let mut needed_until = index_vec![0; visits.len()];
        for (moment, &place) in order.iter().enumerate().rev() {
            let until = if is_needed_after(place) { order.len() } else { needed_until[place].max(moment) };
            needed_until[place] = until;
            for operand in visits[place].operand_places() {
                needed_until[operand] = needed_until[operand].max(if is_value(place) { moment } else { until });
            }
        }
        needed_until
    };
    let is_root = |place: VisitId| place == visits.last_idx();
    let needed_until = last_uses(&is_root);
    // A held value isn't stored, as it may be huge and never read. But it counts against the moments after it: left
    // behind a cut, it would compute everything again.
    let alive_until = last_uses(&|place| is_root(place) || visits[place].is_held());
    let mut change = vec![0i128; order.len() + 1];
    for (moment, &place) in order.iter().enumerate().filter(|&(_, &place)| is_value(place)) {
        change[moment] += visits[place].node.bytes() as i128;
        change[alive_until[place]] -= visits[place].node.bytes() as i128;
    }
    let crossing = change.iter().scan(0, |bytes, change| {
        *bytes += change;
        Some(*bytes)
    });
    let hasher = foldhash::fast::FixedState::default();
    let code = |op: &Op| {
        hasher.hash_one((std::mem::discriminant(op), if let Op::Element(op, _) = op { Some(op) } else { None }))
    };
    let codes: Vec<u64> = order.iter().filter_map(|&place| visits[place].op().map(code)).collect();
    let signature = |moment: usize| hasher.hash_one(&codes[moment + 1 - SIGNATURE_LEN..=moment]);
    // An operation may have brought in whole graphs at once, and the cut must still leave a short one.
    let earliest = (order.len() / 2).max(order.len().saturating_sub(MOST_LEFT));
    let moments = crossing.enumerate().take(order.len()).skip(earliest);
    let best = moments.min_by_key(|&(moment, bytes)| (bytes, signature(moment), std::cmp::Reverse(moment)));
    let moment = best.map_or(order.len() - 1, |(moment, _)| moment);
    let mut cut: Vec<VisitId> =
        order[..=moment].iter().copied().filter(|&place| is_value(place) && needed_until[place] > moment).collect();
    if cut.is_empty() {
        // A chain of nothing but views is cut at a view.
        cut.push(order[moment]);
    }
    (cut.into_iter().map(|place| visits[place].node.clone()).collect(), order.len() - 1 - moment)
}
