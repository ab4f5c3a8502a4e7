//! One budget for each device, for all that its pending graphs keep alive: their nodes, and buffers that only they need.
//!
//! What counts is the *excess*: those bytes, less the bytes of the arrays that the program holds and that evaluating the
//! graphs would store. It may come to a fixed amount, or to a fraction of what the program holds if that is more.
//!
//! A small program pays two comparisons for each node. In a larger one, new nodes are *watched*, and each time memory
//! has grown by the budget, the watched graphs are *reviewed*. That comes before a new node is made, so what is stored
//! is a value that the program holds between two operations.
//!
//! Watching doubles the time that it takes to build a graph, so a *steady* loop is spared most of it. That is one whose graph
//! begins with nothing pending, and with one of the last two amounts of memory in use at which others began: a loop's first
//! turn often has less than the rest. Until memory grows, the element-wise nodes deep in a graph go unwatched. Its first nodes
//! are watched, so while it stays pending the loop can't count as steady again. Nor can any, once the program has been over
//! its budget.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};

use frit_runtime::headroom;
use index_vec::{IndexVec, index_vec};

use super::backlog::Backlog;
use super::node::{Node, State};
use super::walk::{LEAST_SORTED_BYTES, Visit, VisitId, Visits, place};
use super::{Evaluator, Queue, lock};
use crate::{Error, Result};

/// The budget of a program that holds little. It is a few milliseconds of work, and about the size of a CPU's cache.
const LEAST_BYTES: usize = 16 << 20;
/// The excess reaches at most twice the budget, and so a quarter of what a larger program holds.
const HELD_FRACTION: usize = 8;
/// The budget is at most this fraction of the device's memory limit.
const LIMIT_FRACTION: usize = 16;
/// About what a node takes, with the allocator's overhead.
const NODE_BYTES: usize = size_of::<Node>() + 32;
/// Watching a node takes about a tenth of a microsecond, which would show beside the work on smaller arrays. Their graphs
/// are watched only once there are many nodes.
pub(super) const LEAST_WATCHED_BYTES: usize = 8 << 10;
const MANY_NODES: usize = 8 << 10;
/// The pending nodes behind one that a steady loop doesn't watch.
const DEEP_NODES: usize = 16;
/// With more pending nodes behind it, a node may come to keep much alive though nothing is stored yet.
const LONG_NODES: usize = 256;
/// An evaluation that leaves so many large values to other graphs is likely a loop whose turns are being observed.
const LEAST_LEFT_VALUES: usize = 4;
/// What a review itself needs for each node.
const REVIEW_BYTES: usize = 128;

#[derive(Default)]
pub(super) struct Budget {
    /// The nodes that exist, and the handles on a queue that can be closed.
    nodes: AtomicUsize,
    watched: Mutex<Vec<Weak<Node>>>,
    /// The least that memory has been since the last review.
    low_water: AtomicUsize,
    /// The nodes in that review. Memory must grow in proportion before the next, which keeps their total time linear.
    reviewed: AtomicUsize,
    /// The bytes in use when a graph last began with nothing pending, and the last other such number.
    idle_bytes: [AtomicUsize; 2],
    /// The first of those if it had come before, and otherwise 0.
    steady_bytes: AtomicUsize,
    has_been_over: AtomicBool,
}

impl Budget {
    #[inline]
    pub fn count_node(&self) {
        self.nodes.fetch_add(1, Relaxed);
    }

    pub fn nodes(&self) -> usize {
        self.nodes.load(Acquire)
    }

    /// Gives the number that are left.
    #[inline]
    pub fn forget_node(&self) -> usize {
        let nodes = self.nodes.fetch_sub(1, Release);
        if nodes.is_multiple_of(MANY_NODES) {
            self.prune();
        }
        nodes - 1
    }

    /// A dead node's memory stays until it has left the list. This frees it if the list is mostly dead.
    #[cold]
    fn prune(&self) {
        if let Ok(mut watched) = self.watched.try_lock()
            && watched.len() > 2 * self.nodes.load(Relaxed)
        {
            watched.retain(|node| node.strong_count() > 0);
            watched.shrink_to_fit();
        }
    }

    /// Whether no watched node is pending. It forgets the newest ones, as far as they aren't.
    fn is_idle(&self) -> bool {
        loop {
            let mut watched = lock(&self.watched);
            let Some(newest) = watched.last() else { return true };
            let newest = newest.upgrade();
            let is_pending = newest.as_ref().is_some_and(|node| node.backlog.nodes() > 0);
            if !is_pending {
                watched.pop();
            }
            // Dropping a node may run its owner's code, which must find the list unlocked.
            drop(watched);
            if is_pending {
                return false;
            }
        }
    }

    pub fn watch(&self, node: &Arc<Node>) {
        let begins_graph = node.backlog.nodes() == 1;
        if begins_graph && self.is_idle() {
            let live = node.queue.live_bytes();
            let last = self.idle_bytes[0].swap(live, Relaxed);
            let has_recurred = last == live || self.idle_bytes[1].swap(last, Relaxed) == live;
            let is_steady = has_recurred && !self.has_been_over.load(Relaxed);
            self.steady_bytes.store(if is_steady { live } else { 0 }, Relaxed);
        }
        let mut watched = lock(&self.watched);
        if watched.len() == watched.capacity() {
            watched.retain(|node| node.strong_count() > 0);
            let room = watched.len() + 1;
            // Without memory for the list, the next node is refused anyway.
            if watched.try_reserve(room).is_err() {
                return;
            }
        }
        watched.push(Arc::downgrade(node));
    }
}

impl Queue {
    #[inline]
    fn live_bytes(&self) -> usize {
        self.device.live_bytes() + self.used_gpu.get().map_or(0, |gpu| gpu.live_bytes())
    }

    #[inline]
    fn budget_bytes(&self, held: usize) -> usize {
        LEAST_BYTES.max(held / HELD_FRACTION).min(self.device.memory_limit() / LIMIT_FRACTION)
    }

    /// Whether a new node should be watched.
    #[inline(always)]
    pub(super) fn watches(&self, backlog: &Backlog, is_element_wise: bool) -> bool {
        let is_spared = || {
            let is_deep = is_element_wise && backlog.nodes() > DEEP_NODES && !backlog.has_update();
            is_deep && self.live_bytes() <= self.budget.steady_bytes.load(Relaxed)
        };
        let may_take_much = || backlog.nodes() > LONG_NODES || self.live_bytes() >= self.budget_bytes(0) / 4;
        let may_pin_much = backlog.has_large() && !is_spared() && may_take_much();
        (may_pin_much || self.budget.nodes.load(Relaxed) > MANY_NODES) && backlog.is_bounded()
    }

    /// Refuses a new node while the process is about to run out of memory.
    #[inline]
    pub(super) fn check_headroom(&self) -> Result<()> {
        if headroom::remains_after(NODE_BYTES) { Ok(()) } else { self.make_headroom() }
    }

    #[cold]
    fn make_headroom(&self) -> Result<()> {
        lock(&self.budget.watched).retain(|node| node.strong_count() > 0);
        if self.is_host {
            self.device.trim();
        }
        if headroom::remains_after(0) {
            return Ok(());
        }
        let message =
            format!("out of memory: this process can't get another {} MiB; drop arrays", headroom::BYTES >> 20);
        Err(Error::OutOfMemory { requested: NODE_BYTES, limit: 0, message })
    }

    fn memory(&self) -> usize {
        self.live_bytes() + NODE_BYTES * self.budget.nodes.load(Relaxed)
    }

    /// Reviews the graphs, if memory has grown enough with the bytes that are about to be allocated.
    pub(super) fn keep_to_budget(&self, coming: usize) {
        let Budget { nodes, low_water, reviewed, .. } = &self.budget;
        let memory = self.memory().saturating_add(coming);
        let low = low_water.load(Relaxed).min(memory);
        low_water.store(low, Relaxed);
        let still_pending = reviewed.load(Relaxed).min(nodes.load(Relaxed));
        if memory - low >= self.budget_bytes(low).max(still_pending * NODE_BYTES / 2) {
            self.evaluator().review(self);
            low_water.store(self.memory(), Relaxed);
        }
    }
}

/// Pending graphs that have nodes or dead buffers in common.
#[derive(Default)]
struct Component {
    /// The values that the program holds.
    roots: Vec<Arc<Node>>,
    excess: usize,
}

impl Evaluator {
    /// Evaluates the graphs that have an excess, if together they are over the budget. If that fails or is interrupted
    /// they stay pending, and a failure comes out of the read that needs them.
    #[cold]
    fn review(&mut self, queue: &Queue) {
        let components = self.watched_components(&queue.budget);
        let excess: usize = components.iter().map(|component| component.excess).sum();
        if excess < queue.budget_bytes(queue.memory().saturating_sub(excess)) {
            return;
        }
        queue.budget.has_been_over.store(true, Relaxed);
        queue.budget.steady_bytes.store(0, Relaxed);
        for Component { roots, .. } in components {
            if let Err(Error::Interrupted) = self.compute(&roots.iter().collect::<Vec<_>>()) {
                break;
            }
        }
    }

    /// Those with an excess, oldest first.
    fn watched_components(&self, budget: &Budget) -> Vec<Component> {
        budget.reviewed.store(lock(&budget.watched).len(), Relaxed);
        let components = self.with_watched(budget, &[], |visits| {
            budget.reviewed.store(visits.len(), Relaxed);
            components(visits)
        });
        components.unwrap_or_default()
    }

    /// The values that the program holds and that are made from the many large ones which the recording would leave behind:
    /// a probe of each time step, or their running sum.
    pub(super) fn observers(&mut self, roots: &[&Arc<Node>]) -> Vec<Arc<Node>> {
        if self.recording.held().nth(roots.len() + LEAST_LEFT_VALUES - 1).is_none() {
            return Vec::new();
        }
        let queue = roots[0].queue;
        let is_left =
            |node: &&Arc<Node>| node.bytes() >= LEAST_SORTED_BYTES && !roots.iter().any(|root| Arc::ptr_eq(root, node));
        let left: Vec<&Arc<Node>> = self.recording.held().filter(is_left).collect();
        let left_bytes: usize = left.iter().map(|node| node.bytes()).fold(0, usize::saturating_add);
        if left.len() < LEAST_LEFT_VALUES || left_bytes < queue.budget_bytes(queue.memory()) {
            return Vec::new();
        }
        let own = self.states.walk(roots).len();
        let find = |visits: &Visits| {
            let mut observes = index_vec![false; visits.len()];
            left.iter().for_each(|node| observes[place(node)] = true);
            let mut observers = Vec::new();
            for (place, visit) in visits.iter_enumerated().skip(own) {
                observes[place] = visit.operand_places().any(|operand| observes[operand]);
                let is_small = visit.node.bytes() <= left_bytes / LEAST_LEFT_VALUES;
                let shows_all = visit.op().is_some_and(|op| op.is_free())
                    && visit.operand_places().any(|base| visits[base].node.size() <= visit.node.size());
                if observes[place] && visit.is_held() && is_small && !shows_all {
                    observers.push(visit.node.clone());
                }
            }
            observers
        };
        self.with_watched(&queue.budget, roots, find).unwrap_or_default()
    }

    /// Looks at the walk from some roots and then from the watched nodes, unless there is no memory for that.
    fn with_watched<T>(&self, budget: &Budget, roots: &[&Arc<Node>], look: impl FnOnce(&Visits) -> T) -> Option<T> {
        let mut watched = lock(&budget.watched);
        if watched.len() > MANY_NODES && !headroom::can_take(watched.len() * REVIEW_BYTES) {
            return None;
        }
        let alive: Vec<Arc<Node>> = watched.drain(..).filter_map(|node| node.upgrade()).collect();
        let pending: Vec<&Arc<Node>> = alive.iter().filter(|node| self.states.is_pending(node)).collect();
        watched.extend(pending.iter().map(|&node| Arc::downgrade(node)));
        drop(watched);

        let mut visits = self.states.walk(&[roots, &pending].concat());
        for node in &alive {
            // This list's reference isn't the program's. A ready node is in the walk only as another's operand.
            if let Some(visit) = visits.get_mut(place(node)).filter(|visit| Arc::ptr_eq(visit.node, node)) {
                visit.references += 1;
            }
        }
        Some(look(&visits))
    }
}

/// What evaluating its graph would do to a node.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Freed,
    Stored,
    /// It stays as it is, and so needs its operands.
    Kept,
}

/// The bytes that come back when nothing refers to a node any more.
fn own_bytes(visit: &Visit) -> usize {
    match visit.state {
        State::Ready(buffer) if Arc::strong_count(buffer) == 1 => NODE_BYTES + buffer.len(),
        State::Away(_) => NODE_BYTES + visit.node.bytes(),
        _ => NODE_BYTES,
    }
}

fn outcomes(visits: &Visits) -> IndexVec<VisitId, Outcome> {
    let mut is_needed: IndexVec<VisitId, bool> = visits.iter().map(Visit::is_held).collect();
    let most_freed: usize = visits.iter().filter(|visit| !visit.is_held()).map(own_bytes).sum();
    let mut outcomes = index_vec![Outcome::Freed; visits.len()];
    for (place, visit) in visits.iter_enumerated().rev() {
        if !is_needed[place] {
            continue;
        }
        // Storing a view pays only if it is a part of something dead. Other values may be far too large to store.
        let bytes = visit.node.bytes();
        let is_dead_whole = |operand: VisitId| !is_needed[operand] && visits[operand].node.bytes() > bytes;
        let may_pay = visit.op().is_some_and(|op| !op.is_free() || visit.operand_places().any(is_dead_whole));
        if may_pay && bytes <= most_freed {
            outcomes[place] = Outcome::Stored;
        } else {
            outcomes[place] = Outcome::Kept;
            visit.operand_places().for_each(|operand| is_needed[operand] = true);
        }
    }
    outcomes
}

fn components(visits: &Visits) -> Vec<Component> {
    let outcomes = outcomes(visits);
    let changing = || visits.iter_enumerated().filter(|&(place, _)| outcomes[place] != Outcome::Kept);

    // Disjoint sets, each of which is known by its first place.
    let mut leaders: IndexVec<VisitId, VisitId> = visits.indices().collect();
    fn leader(leaders: &mut IndexVec<VisitId, VisitId>, mut place: VisitId) -> VisitId {
        while leaders[place] != place {
            leaders[place] = leaders[leaders[place]];
            place = leaders[place];
        }
        place
    }
    for (place, visit) in changing() {
        for operand in visit.operand_places().filter(|&operand| outcomes[operand] != Outcome::Kept) {
            let [ours, theirs] = [place, operand].map(|place| leader(&mut leaders, place));
            leaders[ours.max(theirs)] = ours.min(theirs);
        }
    }

    let mut excesses = index_vec![0i64; visits.len()];
    for (place, visit) in changing() {
        excesses[leader(&mut leaders, place)] += match outcomes[place] {
            Outcome::Stored => -((visit.node.bytes() + NODE_BYTES) as i64),
            _ => own_bytes(visit) as i64,
        };
    }
    let mut components = std::collections::BTreeMap::<VisitId, Component>::new();
    for (place, visit) in changing().filter(|&(place, _)| outcomes[place] == Outcome::Stored) {
        let leader = leader(&mut leaders, place);
        if excesses[leader] > 0 {
            let component = components.entry(leader).or_default();
            component.excess = excesses[leader] as usize;
            component.roots.push(visit.node.clone());
        }
    }
    components.into_values().collect()
}
