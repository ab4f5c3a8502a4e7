//! A device's loaded functions or modules, by key. The least recently used go first, and a failure is never kept.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use lru::LruCache;

use crate::Error;
use crate::fork::PerProcess;

/// Far more kernels than a program's loop uses, and at some tens of kilobytes each, little memory.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(2048).unwrap();

/// A function, or the place where threads wait for the one that compiles it.
type Slot<T> = Arc<OnceLock<Result<Arc<T>, Error>>>;

struct Slots<T>(LruCache<Box<[u8]>, Slot<T>, foldhash::fast::RandomState>);

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self(LruCache::with_hasher(CAPACITY, Default::default()))
    }
}

pub(crate) struct Cache<T>(PerProcess<Slots<T>>);

impl<T> Cache<T> {
    pub(crate) const fn new() -> Self {
        Self(PerProcess::new())
    }

    pub(crate) fn has(&self, key: &[u8]) -> bool {
        self.0.lock().0.contains(key)
    }

    /// The function with this key. Neither `compile` nor the unloading of an evicted function runs under the lock.
    pub(crate) fn get_or_compile(
        &self,
        key: &[u8],
        compile: impl FnOnce() -> Result<T, Error>,
    ) -> Result<Arc<T>, Error> {
        let mut slots = self.0.lock();
        let (slot, evicted) = match slots.0.get(key) {
            Some(slot) => match slot.get() {
                Some(Ok(function)) => return Ok(function.clone()),
                _ => (slot.clone(), None),
            },
            None => {
                let slot = Slot::default();
                (slot.clone(), slots.0.push(key.into(), slot))
            }
        };
        drop(slots);
        drop(evicted);

        let outcome = slot.get_or_init(|| compile().map(Arc::new)).clone();
        if outcome.is_err() {
            let mut slots = self.0.lock();
            if slots.0.peek(key).is_some_and(|current| Arc::ptr_eq(current, &slot)) {
                slots.0.pop(key);
            }
        }
        outcome
    }
}
