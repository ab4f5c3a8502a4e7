//! A device's memory pool, which keeps freed blocks by size class and does the accounting.
//!
//! Live and pooled bytes together stay within the limit. A live buffer counts at the size that was asked for, so
//! rounding never costs a request its place; a pooled block counts in full. Nothing is freed under the lock.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock};

use crate::Error;
use crate::backend::{Allocation, Allocator};
use crate::copy::Pin;
use crate::fork::PerProcess;
use crate::queue::{Uses, lock};

/// Sixteen size classes for each doubling waste less than 6% of a block.
const CLASS_BITS: u32 = 4;
/// The smallest classes are a cache line apart.
const LINE_BITS: u32 = 6;
/// The pool holds at most this fraction of the device's memory, which other programs need too.
const SHARE_DIVISOR: usize = 4;
/// Live and pooled bytes stay within twice the most that was ever live, plus this much so that small programs with
/// many sizes never miss.
const SLACK_BYTES: usize = 64 << 20;
/// Bounds the bookkeeping, and the time that emptying the pool takes, when blocks are tiny.
const MAX_BLOCKS: usize = 4096;
/// With so many blocks of a class still in use on other queues, a queue is far enough ahead to wait for the oldest.
const MOST_BUSY_BLOCKS: usize = 8;

/// The index and the size of the smallest class that holds `bytes`.
#[inline]
fn size_class(bytes: usize) -> (usize, usize) {
    let last = bytes.saturating_sub(1);
    let step_bits = (last | 1 << (LINE_BITS + CLASS_BITS)).ilog2() - CLASS_BITS;
    let steps = last >> step_bits;
    ((((step_bits - LINE_BITS) as usize) << CLASS_BITS) + steps, (steps + 1).saturating_mul(1 << step_bits))
}

pub(crate) struct Block {
    /// It is dropped before the memory.
    pub pin: OnceLock<Pin>,
    pub uses: Mutex<Uses>,
    pub allocation: Allocation,
    /// 0 for memory that isn't the pool's.
    pub capacity: usize,
}

impl Block {
    pub(crate) fn new(allocation: Allocation, capacity: usize) -> Self {
        Self { pin: OnceLock::new(), uses: Mutex::default(), allocation, capacity }
    }
}

/// The blocks that nobody is using.
#[derive(Default)]
struct Spares {
    /// For each class, the blocks with the times at which they came back, oldest first.
    classes: Vec<VecDeque<(u64, Block)>>,
    clock: u64,
    blocks: usize,
    bytes: usize,
}

impl Spares {
    #[inline]
    fn push(&mut self, class: usize, block: Block) {
        if self.classes.len() <= class {
            self.classes.resize_with(class + 1, VecDeque::new);
        }
        self.clock += 1;
        self.blocks += 1;
        self.bytes += block.capacity;
        self.classes[class].push_back((self.clock, block));
    }

    #[inline]
    fn deduct(&mut self, block: Block) -> Block {
        self.blocks -= 1;
        self.bytes -= block.capacity;
        block
    }

    /// The newest block of a class, which is the likeliest to be in the caches.
    #[inline]
    fn pop(&mut self, class: usize) -> Option<Block> {
        let (_, block) = self.classes.get_mut(class)?.pop_back()?;
        Some(self.deduct(block))
    }

    /// A block that a queue can use without waiting for another. Failing that it is the oldest, unless a new one is better.
    #[cold]
    fn pop_for(&mut self, class: usize, queue: u64, may_grow: bool) -> Option<Block> {
        let blocks = self.classes.get_mut(class)?;
        let is_free = |&nth: &usize| lock(&blocks[nth].1.uses).are_over_for(queue);
        let newest = (0..blocks.len()).rev().take(MOST_BUSY_BLOCKS).find(is_free);
        let chosen = newest.or((!may_grow || blocks.len() >= MOST_BUSY_BLOCKS).then_some(0))?;
        let (_, block) = blocks.remove(chosen)?;
        Some(self.deduct(block))
    }

    fn pop_oldest(&mut self) -> Option<Block> {
        let class = self.classes.iter_mut().filter(|class| !class.is_empty()).min_by_key(|class| class[0].0)?;
        let (_, block) = class.pop_front()?;
        Some(self.deduct(block))
    }

    #[inline]
    fn exceed(&self, bytes: usize) -> bool {
        self.bytes > bytes || self.blocks > MAX_BLOCKS
    }
}

/// The counters change only under the lock. They are atomics so that reading takes no lock, and so that a forked
/// child, which starts with no spares, still counts the buffers that it inherits.
pub(crate) struct Pool {
    spares: PerProcess<Spares>,
    device: String,
    total_memory: usize,
    limit: AtomicUsize,
    live: AtomicUsize,
    peak: AtomicUsize,
    /// The peak, were it never reset.
    high_water: AtomicUsize,
}

impl Pool {
    pub(crate) fn new(device: String, total_memory: usize) -> Self {
        let (live, peak, high_water) = Default::default();
        let limit = total_memory.into();
        Self { spares: PerProcess::new(), device, total_memory, limit, live, peak, high_water }
    }

    /// A block for the queue with this number, if others may be using some.
    #[inline]
    pub(crate) fn take(&self, allocator: &dyn Allocator, bytes: usize, queue: Option<u64>) -> Result<Block, Error> {
        let (class, capacity) = size_class(bytes);
        let mut spares = self.spares.lock();
        let live = self.live.load(Relaxed);
        if bytes > self.limit().saturating_sub(live) {
            return Err(self.out_of_memory(allocator, bytes));
        }
        // The bytes count from now on, so that another thread can't claim them while we allocate.
        self.live.store(live + bytes, Relaxed);
        let spare = match queue {
            Some(queue) => {
                let may_grow = !spares.exceed(self.room());
                spares.pop_for(class, queue, may_grow).or_else(|| {
                    // Those that other queues still use are as good as live, and must not make way for the new one.
                    let busy = spares.classes.get(class).map_or(0, |blocks| blocks.len() * capacity);
                    self.high_water.fetch_max(live + bytes + busy, Relaxed);
                    None
                })
            }
            None => spares.pop(class),
        };
        let Some(block) = spare else {
            self.shrink(spares);
            return self.take_fresh(allocator, bytes, capacity);
        };
        self.raise_peaks();
        Ok(block)
    }

    #[cold]
    fn take_fresh(&self, allocator: &dyn Allocator, bytes: usize, capacity: usize) -> Result<Block, Error> {
        let attempt = |capacity| Ok(allocator.allocate(capacity)?.map(|allocation| Block::new(allocation, capacity)));
        let mut outcome = attempt(capacity);
        if matches!(outcome, Ok(None)) {
            // Freeing waits for the queue.
            self.trim();
            outcome = attempt(capacity);
        }
        if matches!(outcome, Ok(None)) {
            outcome = attempt(bytes.max(1));
        }
        let _spares = self.spares.lock();
        match outcome {
            Ok(Some(_)) => self.raise_peaks(),
            _ => self.live.store(self.live.load(Relaxed) - bytes, Relaxed),
        }
        outcome?.ok_or_else(|| self.out_of_memory(allocator, bytes))
    }

    #[inline]
    fn raise_peaks(&self) {
        for mark in [&self.peak, &self.high_water] {
            mark.store(mark.load(Relaxed).max(self.live.load(Relaxed)), Relaxed);
        }
    }

    #[cold]
    fn out_of_memory(&self, allocator: &dyn Allocator, requested: usize) -> Error {
        let limit = self.limit();
        let live = self.live.load(Relaxed);
        let device = self.device.clone();
        Error::OutOfMemory { requested, limit, live, largest: allocator.largest(), device }
    }

    /// Takes back the block of a buffer of `bytes`.
    pub(crate) fn put(&self, block: Block, bytes: usize) {
        let (class, capacity) = size_class(bytes);
        let mut spares = self.spares.lock();
        self.live.store(self.live.load(Relaxed) - bytes, Relaxed);
        if block.capacity == capacity && capacity <= self.allowance() {
            spares.push(class, block);
        }
        self.shrink(spares);
    }

    /// Counts memory that came from elsewhere as live. It exists already, so the limit can't refuse it.
    pub(crate) fn count_adopted(&self, bytes: usize) {
        let spares = self.spares.lock();
        self.live.store(self.live.load(Relaxed) + bytes, Relaxed);
        self.raise_peaks();
        self.shrink(spares);
    }

    pub(crate) fn forget_adopted(&self, bytes: usize) {
        let _spares = self.spares.lock();
        self.live.store(self.live.load(Relaxed) - bytes, Relaxed);
    }

    /// The most bytes that may be pooled now.
    #[inline]
    fn allowance(&self) -> usize {
        let live = self.live.load(Relaxed);
        let footprint = self.high_water.load(Relaxed).max(live).saturating_mul(2).saturating_add(SLACK_BYTES);
        footprint.saturating_sub(live).min(self.room())
    }

    /// The same, however much has been live.
    #[inline]
    fn room(&self) -> usize {
        self.limit().saturating_sub(self.live.load(Relaxed)).min(self.total_memory / SHARE_DIVISOR)
    }

    /// Unlocks the pool, and frees the oldest blocks beyond the allowance.
    #[inline]
    fn shrink(&self, mut spares: MutexGuard<'_, Spares>) {
        let allowance = self.allowance();
        if spares.exceed(allowance) {
            let evicted: Vec<Block> =
                std::iter::from_fn(|| spares.exceed(allowance).then(|| spares.pop_oldest())?).collect();
            drop(spares);
            drop(evicted);
        }
    }

    pub(crate) fn trim(&self) {
        let spares = std::mem::take(&mut *self.spares.lock());
        drop(spares);
    }

    #[inline]
    pub(crate) fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub(crate) fn total_memory(&self) -> usize {
        self.total_memory
    }

    pub(crate) fn set_limit(&self, bytes: Option<usize>) {
        let spares = self.spares.lock();
        self.limit.store(bytes.unwrap_or(usize::MAX).min(self.total_memory), Relaxed);
        self.shrink(spares);
    }

    #[inline]
    pub(crate) fn live(&self) -> usize {
        self.live.load(Relaxed)
    }

    pub(crate) fn reset_peak(&self) {
        let _spares = self.spares.lock();
        self.peak.store(self.live.load(Relaxed), Relaxed);
    }

    /// The live, peak and pooled bytes at one moment.
    pub(crate) fn usage(&self) -> [usize; 3] {
        let spares = self.spares.lock();
        [self.live.load(Relaxed), self.peak.load(Relaxed), spares.bytes]
    }
}

#[cfg(test)]
mod tests;
