use std::sync::Arc;

use std::sync::atomic::AtomicU64;

use super::*;

const MIB: usize = 1 << 20;

/// A device that only counts, and that is full at `capacity`.
struct Counter {
    capacity: usize,
    used: Arc<AtomicUsize>,
    allocations: AtomicU64,
}

struct Receipt(Arc<AtomicUsize>, usize);

impl Drop for Receipt {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

impl Allocator for Counter {
    fn allocate(&self, bytes: usize) -> Result<Option<Allocation>, Error> {
        if self.used.load(Relaxed) + bytes > self.capacity {
            return Ok(None);
        }
        self.used.fetch_add(bytes, Relaxed);
        let handle = self.allocations.fetch_add(1, Relaxed);
        Ok(Some(Allocation { handle, _owner: Box::new(Receipt(self.used.clone(), bytes)) }))
    }
}

/// A pool that believes in `total` bytes, on a device that has `capacity` left.
fn pool(total: usize, capacity: usize) -> (Pool, Counter) {
    (Pool::new("test".into(), total), Counter { capacity, used: Arc::default(), allocations: 0.into() })
}

#[test]
fn classes_are_ordered_and_waste_little() {
    let mut rng = fastrand::Rng::with_seed(1);
    for bytes in (0..5000).chain((0..50_000).map(|_| rng.usize(..) >> rng.u32(2..usize::BITS))) {
        let (class, capacity) = size_class(bytes);
        assert!(capacity >= bytes && capacity - bytes <= 64.max(bytes / 16), "{bytes} gets {capacity}");
        assert_eq!(size_class(capacity), (class, capacity));
        assert_eq!(size_class(capacity + 1).0, class + 1);
    }
}

#[test]
fn the_newest_block_of_a_class_is_reused() {
    let (pool, device) = pool(1024 * MIB, 1024 * MIB);
    let blocks = [MIB; 2].map(|bytes| pool.take(&device, bytes, None).unwrap());
    blocks.into_iter().for_each(|block| pool.put(block, MIB));
    assert_eq!(pool.usage(), [0, 2 * MIB, 2 * MIB]);
    assert_eq!(pool.take(&device, MIB - 100, None).unwrap().allocation.handle, 1);
    assert_eq!(pool.usage(), [MIB - 100, 2 * MIB, MIB]);
}

#[test]
fn rounding_costs_no_request_its_place() {
    let (pool, device) = pool(1024 * MIB, 1024 * MIB);
    pool.set_limit(Some(3 * (MIB + 1)));
    let _blocks = [MIB + 1; 3].map(|bytes| pool.take(&device, bytes, None).unwrap());
    assert!(pool.take(&device, 1, None).is_err());
}

#[test]
fn a_full_device_gets_the_pool_back_and_then_an_exact_request() {
    let (pool, device) = pool(1024 * MIB, 64 * MIB + 1);
    pool.put(pool.take(&device, 16 * MIB, None).unwrap(), 16 * MIB);
    let exact = pool.take(&device, 64 * MIB + 1, None).unwrap();
    let requested = 64;
    let limit = 1024 * MIB;
    let live = 64 * MIB + 1;
    assert_eq!(
        pool.take(&device, 64, None).err(),
        Some(Error::OutOfMemory { requested, limit, live, largest: usize::MAX, device: "test".into() })
    );
    pool.put(exact, live);
    assert_eq!(pool.usage(), [0, live, 0], "a block that is smaller than its class isn't kept");
    assert_eq!(device.used.load(Relaxed), 0);
}

#[test]
fn growing_sizes_and_tiny_blocks_leave_a_bounded_pool() {
    let (pool, device) = pool(usize::MAX, usize::MAX);
    for bytes in (1..=500).map(|size| size * MIB) {
        pool.put(pool.take(&device, bytes, None).unwrap(), bytes);
        assert!(pool.usage()[2] <= 2 * bytes + SLACK_BYTES);
    }
    let tiny: Vec<Block> = (0..2 * MAX_BLOCKS).map(|_| pool.take(&device, 8, None).unwrap()).collect();
    tiny.into_iter().for_each(|block| pool.put(block, 8));
    assert_eq!(device.used.load(Relaxed), 64 * MAX_BLOCKS);
}

#[test]
fn the_books_balance_under_random_use() {
    let (pool, device) = pool(64 * MIB, 128 * MIB);
    let mut rng = fastrand::Rng::with_seed(2);
    let mut held = Vec::<(Block, usize)>::new();
    for _ in 0..20_000 {
        let [before, ..] = pool.usage();
        match rng.u32(..100) {
            0 => pool.set_limit(rng.bool().then(|| rng.usize(..64 * MIB))),
            1 => pool.trim(),
            2..50 if !held.is_empty() => {
                let (block, bytes) = held.swap_remove(rng.usize(..held.len()));
                pool.put(block, bytes);
            }
            _ => {
                let bytes = rng.usize(..32 * MIB) >> rng.u32(..20);
                let outcome = pool.take(&device, bytes, None);
                assert_eq!(outcome.is_ok(), bytes == 0 || before + bytes <= pool.limit());
                held.extend(outcome.map(|block| (block, bytes)));
            }
        }
        let [live, peak, pooled] = pool.usage();
        assert_eq!(live, held.iter().map(|(_, bytes)| bytes).sum::<usize>());
        assert_eq!(device.used.load(Relaxed), pooled + held.iter().map(|(block, _)| block.capacity).sum::<usize>());
        assert!(live <= peak && pooled <= pool.limit().saturating_sub(live));
    }
}
