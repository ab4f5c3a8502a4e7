//! Deferred errors: a launch may meet a bad index, which isn't known until it has run.
//!
//! Each such launch has a status word on its device, and every node that is made from its results carries a deferred
//! error. Reading the node waits for the words. They come in blocks, of which only a queue's latest can be unread, so a
//! deferred error is a set of one block's words, however many launches lie behind it. Where two queues' meet, one is waited for.

use std::sync::{Arc, Mutex, Weak};

use frit_runtime::{Binding, Buffer};
use smallvec::SmallVec;

use super::{Evaluator, lock};
use crate::execute::STATUS_BYTES;
use crate::{Error, Result};

/// The usual words in a block. A full one is read, which waits for the device: once in so many launches, that is cheap.
const WORDS: usize = 256;

/// Gives the error for a status other than 0.
pub(crate) type Explain = Box<dyn FnOnce(u64) -> Error + Send>;

pub(super) struct StatusBlock {
    /// It is greater for a later block.
    number: u64,
    entries: Mutex<Entries>,
}

struct Entries {
    words: Buffer,
    /// How the launches ended, as far as that has been read.
    verdicts: Vec<Result<()>>,
    /// The launches after those.
    unread: Vec<Explain>,
}

/// Some launches of one block.
pub(crate) struct DeferredError {
    block: Arc<StatusBlock>,
    launches: SmallVec<[u64; WORDS / 64]>,
}

impl Entries {
    fn len(&self) -> usize {
        self.verdicts.len() + self.unread.len()
    }

    fn read(&mut self) {
        let mut statuses = vec![0u64; self.unread.len()];
        let read = self.words.read(STATUS_BYTES * self.verdicts.len(), bytemuck::cast_slice_mut(&mut statuses));
        let verdict = |(status, explain): (u64, Explain)| {
            read.clone()
                .map_err(Error::of_device)
                .and_then(|()| if status == 0 { Ok(()) } else { Err(explain(status)) })
        };
        self.verdicts.extend(statuses.into_iter().zip(self.unread.drain(..)).map(verdict));
    }
}

impl DeferredError {
    /// The deferred error of what is made from two values.
    #[inline(always)]
    pub fn either(ours: Option<Arc<Self>>, theirs: &Option<Arc<Self>>) -> Option<Arc<Self>> {
        match (ours, theirs) {
            (ours, None) => ours,
            (None, theirs) => theirs.clone(),
            (Some(ours), Some(theirs)) => Some(Self::both(&ours, theirs)),
        }
    }

    #[inline(never)]
    fn both(a: &Arc<Self>, b: &Arc<Self>) -> Arc<Self> {
        if !Arc::ptr_eq(&a.block, &b.block) {
            let (earlier, later) = if a.block.number < b.block.number { (a, b) } else { (b, a) };
            return if earlier.verdict().is_err() { earlier } else { later }.clone();
        }
        let launches: SmallVec<_> = a.launches.iter().zip(&b.launches).map(|(a, b)| a | b).collect();
        let known = [a, b].into_iter().find(|deferred| deferred.launches == launches).cloned();
        known.unwrap_or_else(|| Arc::new(Self { block: a.block.clone(), launches }))
    }

    fn launches(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..64 * self.launches.len()).filter(|launch| self.launches[launch / 64] >> (launch % 64) & 1 != 0)
    }

    fn is_among(&self, verdicts: &[Result<()>]) -> bool {
        self.launches().next_back().is_none_or(|last| last < verdicts.len())
    }

    /// Whether the verdict needs no wait.
    pub fn is_read(&self) -> bool {
        self.is_among(&lock(&self.block.entries).verdicts)
    }

    /// Waits for the launches, if it must, and gives the first bad index among them.
    pub fn verdict(&self) -> Result<()> {
        let mut entries = lock(&self.block.entries);
        if !self.is_among(&entries.verdicts) {
            entries.read();
        }
        self.launches().try_for_each(|launch| entries.verdicts[launch].clone())
    }
}

/// A device's latest block. It lives only as long as a node defers to one of its words.
#[derive(Default)]
pub(super) struct StatusBlocks {
    latest: Weak<StatusBlock>,
    count: u64,
}

impl Evaluator {
    /// Has `launch` queue kernels that leave a status other than 0 if they meet a bad index. It is given the first of
    /// as many words as there are explanations, and the answer is the deferred error of each.
    pub fn launch_with_statuses(
        &mut self,
        launch: impl FnOnce(&Self, Binding<'_>) -> Result<()>,
        explanations: impl ExactSizeIterator<Item = Explain>,
    ) -> Result<impl Iterator<Item = Arc<DeferredError>> + 'static> {
        let count = explanations.len();
        let block = self.block(explanations.len())?;
        let mut entries = lock(&block.entries);
        let first = entries.len();
        let chunks = entries.words.len() / STATUS_BYTES / 64;
        // Some of the kernels may be queued even if this fails.
        entries.unread.extend(explanations);
        launch(self, Binding { buffer: &entries.words, offset: (STATUS_BYTES * first) as isize })?;
        drop(entries);
        Ok((first..first + count).map(move |nth| {
            let launches = (0..chunks).map(|chunk| u64::from(chunk == nth / 64) << (nth % 64)).collect();
            Arc::new(DeferredError { block: block.clone(), launches })
        }))
    }

    /// A block with so many free words.
    fn block(&mut self, count: usize) -> Result<Arc<StatusBlock>> {
        let device = self.target.device;
        if let Some(block) = self.status_blocks.latest.upgrade() {
            let mut entries = lock(&block.entries);
            if entries.len() + count <= WORDS && entries.words.is_on(device) {
                drop(entries);
                return Ok(block);
            } else if !entries.unread.is_empty() {
                entries.read();
            }
        }
        let zeros = vec![0; STATUS_BYTES * count.next_multiple_of(WORDS)];
        let mut words = device.allocate(zeros.len()).map_err(Error::of_device)?;
        device.write(&mut words, 0, &zeros).map_err(Error::of_device)?;
        let entries = Entries { words, verdicts: Vec::new(), unread: Vec::new() }.into();
        let block = Arc::new(StatusBlock { number: self.status_blocks.count, entries });
        self.status_blocks = StatusBlocks { latest: Arc::downgrade(&block), count: block.number + 1 };
        Ok(block)
    }
}
