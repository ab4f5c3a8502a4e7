//! Launches that may have met a bad index, which isn't known until they have run.
//!
//! Each such launch has a status word on its device, and every node that is made from its results carries a doubt.
//! Reading the node waits for the words. They come in ledgers, of which only a device's latest can be unread, so a
//! doubt is a set of one ledger's words, however many launches lie behind it.

use std::sync::{Arc, Mutex, Weak};

use frit_runtime::{Binding, Buffer};

use super::{Evaluator, lock};
use crate::{Error, Result};

/// The words in a ledger. A full one is read, which waits for the device: once in so many launches, that is cheap.
const WORDS: usize = 256;

/// Gives the error for a status other than 0.
pub(crate) type Explain = Box<dyn FnOnce(u32) -> Error + Send>;

pub(super) struct Ledger {
    /// It is greater for a later ledger.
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

/// Some launches of one ledger.
pub(crate) struct Doubt {
    ledger: Arc<Ledger>,
    launches: [u64; WORDS / 64],
}

impl Entries {
    fn len(&self) -> usize {
        self.verdicts.len() + self.unread.len()
    }

    fn read(&mut self) {
        let mut statuses = vec![0u32; self.unread.len()];
        let read = self.words.read(size_of::<u32>() * self.verdicts.len(), bytemuck::cast_slice_mut(&mut statuses));
        let verdict = |(status, explain): (u32, Explain)| {
            read.clone()
                .map_err(Error::of_device)
                .and_then(|()| if status == 0 { Ok(()) } else { Err(explain(status)) })
        };
        self.verdicts.extend(statuses.into_iter().zip(self.unread.drain(..)).map(verdict));
    }
}

impl Doubt {
    /// The doubt of what is made from two values.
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
        if !Arc::ptr_eq(&a.ledger, &b.ledger) {
            let (earlier, later) = if a.ledger.number < b.ledger.number { (a, b) } else { (b, a) };
            return if earlier.verdict().is_err() { earlier } else { later }.clone();
        }
        let launches = std::array::from_fn(|word| a.launches[word] | b.launches[word]);
        let known = [a, b].into_iter().find(|doubt| doubt.launches == launches).cloned();
        known.unwrap_or_else(|| Arc::new(Self { ledger: a.ledger.clone(), launches }))
    }

    /// Waits for the launches, if it must, and gives the first bad index among them.
    pub fn verdict(&self) -> Result<()> {
        let mut entries = lock(&self.ledger.entries);
        let launches = || (0..WORDS).filter(|launch| self.launches[launch / 64] >> (launch % 64) & 1 != 0);
        if launches().next_back().is_some_and(|last| last >= entries.verdicts.len()) {
            entries.read();
        }
        launches().try_for_each(|launch| entries.verdicts[launch].clone())
    }
}

/// A device's latest ledger. It lives only as long as a node doubts one of its launches.
#[derive(Default)]
pub(super) struct Ledgers {
    latest: Weak<Ledger>,
    count: u64,
}

impl Evaluator {
    /// Has `launch` queue a kernel that leaves a status other than 0 in the given word if it meets a bad index.
    pub fn launch_in_doubt(
        &mut self,
        launch: impl FnOnce(Binding<'_>) -> Result<()>,
        explain: Explain,
    ) -> Result<Arc<Doubt>> {
        let ledger = self.ledger()?;
        let mut entries = lock(&ledger.entries);
        let nth = entries.len();
        launch(Binding { buffer: &entries.words, offset: (size_of::<u32>() * nth) as isize })?;
        entries.unread.push(explain);
        drop(entries);
        let launches = std::array::from_fn(|word| u64::from(word == nth / 64) << (nth % 64));
        Ok(Arc::new(Doubt { ledger, launches }))
    }

    /// A ledger with a free word.
    fn ledger(&mut self) -> Result<Arc<Ledger>> {
        if let Some(ledger) = self.ledgers.latest.upgrade() {
            if lock(&ledger.entries).len() < WORDS {
                return Ok(ledger);
            }
            lock(&ledger.entries).read();
        }
        let zeros = [0; size_of::<u32>() * WORDS];
        let mut words = self.device.allocate(zeros.len()).map_err(Error::of_device)?;
        words.write(0, &zeros).map_err(Error::of_device)?;
        let entries = Entries { words, verdicts: Vec::new(), unread: Vec::new() }.into();
        let ledger = Arc::new(Ledger { number: self.ledgers.count, entries });
        self.ledgers = Ledgers { latest: Arc::downgrade(&ledger), count: ledger.number + 1 };
        Ok(ledger)
    }
}
