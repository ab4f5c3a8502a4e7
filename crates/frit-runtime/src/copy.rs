//! Copies to, from and between devices.
//!
//! A GPU reaches the host's memory at full speed, and while the program goes on, only if that is *pinned*. A large block of the
//! host's pool is pinned at its first copy, and stays so. Other memory goes through a few pinned *staging* chunks, which all
//! threads fill or empty while the GPU moves the one before.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::backend::{Allocation, Marker, Place, Queue};
use crate::queue::{Access, Moment};
use crate::{Activity, Buffer, Device, Error, Event, host};

/// A chunk takes under a tenth of a millisecond on the bus, and is still worth sharing among threads.
const CHUNK_BYTES: usize = 4 << 20;
const CHUNKS: usize = 4;
/// The driver reads less than this as quickly by itself.
const LEAST_STAGED_READ_BYTES: usize = 256 << 10;
/// Pinned memory can't be swapped, so it is at most this fraction of the host's.
const PINNED_FRACTION: usize = 4;
/// The copies that a queue may be behind. Each keeps its host buffer.
const MOST_COPIES: usize = 4;
/// The bytes that go between two back ends at a time, so that a move needs no whole copy on the way.
const PIECE_BYTES: usize = 16 << 20;

static PINNED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Keeps a block of the host's pool pinned.
pub(crate) struct Pin {
    bytes: usize,
    _owner: Box<dyn Send + Sync>,
}

impl Drop for Pin {
    fn drop(&mut self) {
        PINNED_BYTES.fetch_sub(self.bytes, Relaxed);
    }
}

/// A queue's copies that may be going on, oldest first, each with its buffer on the host.
pub(crate) type Copies = VecDeque<(Arc<dyn Marker>, Arc<Buffer>)>;

struct Chunk {
    _pin: Box<dyn Send + Sync>,
    memory: Allocation,
    used: usize,
    /// The last copy of each queue that uses it.
    copies: Vec<Moment>,
}

/// A device's chunks. The one in use is the last.
#[derive(Default)]
pub(crate) struct Staging(VecDeque<Chunk>);

impl Staging {
    /// The address of so many bytes that no copy is using, in the last chunk.
    fn take(&mut self, device: &Device, bytes: usize) -> Result<Option<usize>, Error> {
        if self.0.back().is_none_or(|last| last.used + bytes > CHUNK_BYTES) {
            if self.0.len() == CHUNKS {
                self.0[0].copies.iter().try_for_each(|copy| copy.marker.wait())?;
                self.0[0].used = 0;
                self.0[0].copies.clear();
                self.0.rotate_left(1);
            } else {
                let Some(memory) = host::allocate(CHUNK_BYTES) else { return Ok(None) };
                // SAFETY: the chunk drops its pin before its memory.
                let Some(pin) = (unsafe { device.shared.backend.pin(memory.handle as usize, CHUNK_BYTES) })? else {
                    return Ok(None);
                };
                self.0.push_back(Chunk { _pin: pin, memory, used: 0, copies: Vec::new() });
            }
        }
        let last = self.0.back_mut().expect("there is one by now");
        let address = last.memory.handle as usize + last.used;
        last.used += bytes.next_multiple_of(64);
        Ok(Some(address))
    }

    /// Notes that what was taken last is in use until this moment of a queue.
    fn note(&mut self, number: u64, queue: &dyn Queue) -> Result<Arc<dyn Marker>, Error> {
        let marker = queue.mark(false).inspect_err(|_| drop(queue.synchronize()))?;
        let copies = &mut self.0.back_mut().expect("it has been taken from").copies;
        copies.retain(|copy| copy.queue != number);
        copies.push(Moment { queue: number, marker: marker.clone() });
        Ok(marker)
    }
}

fn pieces(bytes: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..bytes).step_by(most).map(move |start| (start, most.min(bytes - start)))
}

impl Device {
    /// Whether a [write](Self::write) of so many bytes may wait for the work that is queued.
    pub fn write_may_wait(&self, bytes: usize) -> bool {
        bytes > CHUNK_BYTES || !self.shared.backend.needs_pinning()
    }

    /// Queues a copy of some bytes into a buffer.
    ///
    /// # Panics
    ///
    /// If they don't fit, or the buffer is another device's.
    pub fn write(&self, buffer: &mut Buffer, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        let to = self.place(buffer, offset, bytes.len());
        let from = bytes.as_ptr().expose_provenance();
        // SAFETY: the range is inside the allocation, and `&mut` keeps other threads out.
        let write = |queue: &dyn Queue| unsafe { self.upload(queue, from, to, bytes.len()) };
        let submit = || self.submit([(&*buffer, Access::Write)].into_iter(), write);
        self.traced(Activity::Copy, || ("copy in".into(), bytes.len()), submit)
    }

    /// Waits for the work that is queued, and copies bytes out of a buffer.
    ///
    /// # Panics
    ///
    /// If they aren't all inside it, or it is another device's.
    pub fn read(&self, buffer: &Buffer, offset: usize, into: &mut [u8]) -> Result<(), Error> {
        let len = into.len();
        // SAFETY: the slice is ours to write.
        unsafe { self.read_to(buffer, offset, into.as_mut_ptr().expose_provenance(), len) }
    }

    /// # Safety
    ///
    /// Nothing else uses the `len` bytes at `to`.
    unsafe fn read_to(&self, buffer: &Buffer, offset: usize, to: usize, len: usize) -> Result<(), Error> {
        let from = self.place(buffer, offset, len);
        // SAFETY: the range is inside the allocation. Only a launch writes through `&Buffer`, and its caller promises
        // that no other thread reads meanwhile.
        let read = |queue: &dyn Queue| unsafe { self.download(queue, from, to, len) };
        let submit = || self.submit([(buffer, Access::Read)].into_iter(), read);
        self.traced(Activity::Copy, || ("copy out".into(), len), submit)?;
        self.end_finished_copies();
        Ok(())
    }

    fn place(&self, buffer: &Buffer, offset: usize, len: usize) -> Place {
        assert!(self.is_same_device(buffer.device), "{buffer:?} is another device's");
        assert!(
            offset <= buffer.len() && len <= buffer.len() - offset,
            "{len} bytes at {offset} are outside {buffer:?}"
        );
        Place { handle: buffer.handle(), offset }
    }

    /// # Safety
    ///
    /// As for [`Queue::upload`], but the source need only last until this returns.
    unsafe fn upload(&self, queue: &dyn Queue, from: usize, to: Place, len: usize) -> Result<(), Error> {
        let mut done = 0;
        if self.shared.backend.needs_pinning() {
            let number = self.open_queue().number;
            let mut staging = self.shared.staging.lock();
            for (start, bytes) in pieces(len, CHUNK_BYTES) {
                let Some(staged) = staging.take(self, bytes)? else { break };
                // SAFETY: the caller's promises, and the chunk's part is ours until its marker is done.
                unsafe {
                    host::copy(from + start, staged, bytes).and_then(|()| queue.upload(staged, to.after(start), bytes))
                }?;
                staging.note(number, queue)?;
                done += bytes;
            }
        }
        if done == len {
            return Ok(());
        }
        // SAFETY: the caller's promises, and we wait while the source is read.
        unsafe { queue.upload(from + done, to.after(done), len - done) }.and(queue.synchronize())
    }

    /// # Safety
    ///
    /// As for [`Queue::download`], but it is done when this returns.
    unsafe fn download(&self, queue: &dyn Queue, from: Place, to: usize, len: usize) -> Result<(), Error> {
        let mut done = 0;
        if len >= LEAST_STAGED_READ_BYTES && self.shared.backend.needs_pinning() {
            // Other queues needn't wait for the chunks meanwhile.
            queue.synchronize()?;
            let number = self.open_queue().number;
            let mut staging = self.shared.staging.lock();
            let mut arriving = VecDeque::new();
            let deliver = |(marker, staged, start, bytes): (Arc<dyn Marker>, usize, usize, usize)| {
                // SAFETY: the caller vouches for the destination, and the chunk hasn't been taken again.
                marker.wait().and_then(|()| unsafe { host::copy(staged, to + start, bytes) })
            };
            for (start, bytes) in pieces(len, CHUNK_BYTES) {
                if arriving.len() == CHUNKS - 1 {
                    arriving.pop_front().map_or(Ok(()), deliver)?;
                }
                let Some(staged) = staging.take(self, bytes)? else { break };
                // SAFETY: the caller vouches for the source, and the chunk's part is ours.
                unsafe { queue.download(from.after(start), staged, bytes) }?;
                arriving.push_back((staging.note(number, queue)?, staged, start, bytes));
                done += bytes;
            }
            arriving.into_iter().try_for_each(deliver)?;
        }
        // SAFETY: the caller's promises, and we wait while the destination is written.
        let rest = || unsafe { queue.download(from.after(done), to + done, len - done) };
        let queued = if done < len { rest() } else { Ok(()) };
        queued.and(queue.synchronize())
    }

    /// Whether a copy can use a buffer of the host's while the program goes on. This pins it, if that is what it takes.
    fn reaches_directly(&self, buffer: &Buffer) -> Result<bool, Error> {
        let block = buffer.block();
        if self.capabilities().is_synchronous || block.capacity < host::LEAST_MAPPED_BYTES {
            return Ok(false);
        } else if !self.shared.backend.needs_pinning() || block.pin.get().is_some() {
            return Ok(true);
        }
        let bytes = block.capacity + host::HALF_PAGE;
        if PINNED_BYTES.load(Relaxed) + bytes > buffer.device.shared.pool.total_memory() / PINNED_FRACTION {
            return Ok(false);
        }
        // SAFETY: the block drops its pin before its memory.
        let Some(owner) = (unsafe { self.shared.backend.pin(block.allocation.handle as usize, bytes) })? else {
            return Ok(false);
        };
        PINNED_BYTES.fetch_add(bytes, Relaxed);
        Ok(block.pin.set(Pin { bytes, _owner: owner }).is_ok())
    }

    /// Has `work` queue a copy, and keeps its buffer on the host for as long as that may take.
    fn queue_copy(
        &self,
        own: (&Buffer, Access),
        on_host: &Arc<Buffer>,
        work: impl FnOnce(&dyn Queue) -> Result<(), Error>,
    ) -> Result<Arc<dyn Marker>, Error> {
        let queue = self.open_queue().queue;
        let marker = self.submit([own].into_iter(), work).and_then(|()| queue.mark(false));
        let marker = marker.inspect_err(|_| drop(queue.synchronize()))?;
        let mut copies = self.copies.lock();
        copies.push_back((marker.clone(), on_host.clone()));
        let oldest = if copies.len() > MOST_COPIES { copies.pop_front() } else { None };
        drop(copies);
        oldest.map_or(Ok(()), |(marker, _buffer)| marker.wait())?;
        // A trace has the time of each copy.
        if crate::is_profiling() { marker.wait().map(|()| marker) } else { Ok(marker) }
    }

    /// Lets go of the buffers of the copies that are done.
    pub fn end_finished_copies(&self) {
        if self.capabilities().is_synchronous {
            return;
        }
        let mut copies = self.copies.lock();
        let count = copies.iter().take_while(|(marker, _)| marker.is_done() != Ok(false)).count();
        let finished: Vec<_> = copies.drain(..count).collect();
        drop(copies);
        drop(finished);
    }

    /// Lets go of the buffer that a copy has arrived in.
    pub fn end_copy(&self, arrived: &Arc<Buffer>) {
        self.copies.lock().retain(|(marker, buffer)| !Arc::ptr_eq(buffer, arrived) || marker.is_done() == Ok(false));
    }

    /// Waits for all copies. A failure means that none goes on.
    pub(crate) fn end_copies(&self) {
        let copies = std::mem::take(&mut *self.copies.lock());
        copies.into_iter().for_each(|(marker, _buffer)| drop(marker.wait()));
    }

    /// Whether a [copy](Self::copy) of so many bytes from this device to another may wait for the work that they have queued.
    pub fn copy_may_wait(&self, to: &Self, source: &Buffer, bytes: usize, may_change: bool) -> bool {
        match [self, to].map(|device| device.capabilities().is_synchronous) {
            [true, _] if !may_change && source.block().capacity >= host::LEAST_MAPPED_BYTES => false,
            [true, _] => to.write_may_wait(bytes),
            [false, true] => bytes < host::LEAST_MAPPED_BYTES,
            [false, false] => !to.open_queue().queue.is_peer(&*self.open_queue().queue),
        }
    }

    /// A copy on this device of some bytes of a buffer of `from`, which is another. With an event, the copy is on the host,
    /// and must not be used before then. If the source `may_change`, it has been read when this returns.
    ///
    /// # Panics
    ///
    /// If the bytes aren't all inside the buffer, or that isn't on `from`.
    pub fn copy(
        &'static self,
        from: &'static Self,
        source: &Arc<Buffer>,
        bytes: Range<usize>,
        may_change: bool,
    ) -> Result<(Arc<Buffer>, Option<Event>), Error> {
        let len = bytes.len();
        let origin = from.place(source, bytes.start, len);
        let target = Arc::new(self.allocate(len)?);
        let destination = self.place(&target, 0, len);
        let written = (&*target, Access::Write);
        if let Some(address) = source.host_address().map(|address| address + bytes.start) {
            // SAFETY: both ranges are inside their allocations, and nothing else has the target. A source that is still
            // referred to isn't written to.
            let copy = || unsafe {
                if !may_change && self.reaches_directly(source)? {
                    return self.queue_copy(written, source, |queue| queue.upload(address, destination, len)).map(drop);
                }
                self.submit([written].into_iter(), |queue| self.upload(queue, address, destination, len))
            };
            self.traced(Activity::Copy, || ("copy in".into(), len), copy)?;
        } else if let Some(address) = target.host_address() {
            if target.block().capacity >= host::LEAST_MAPPED_BYTES && target.block().pin.get().is_none() {
                // SAFETY: nothing else has the target. Pinning would bring its pages in on one thread.
                unsafe { host::fault_in(address, len) }?;
            }
            if from.reaches_directly(&target)? {
                // SAFETY: as above, and the caller waits for the event.
                let download = |queue: &dyn Queue| unsafe { queue.download(origin, address, len) };
                let copy = || from.queue_copy((source, Access::Read), &target, download);
                let marker = from.traced(Activity::Copy, || ("copy out".into(), len), copy)?;
                return Ok((target, Some(Event { marker, device: from.first() })));
            }
            // SAFETY: nothing else has the target.
            unsafe { from.read_to(source, bytes.start, address, len) }?;
        } else if !self.copy_from_peer(from, (source, origin), &target)? {
            let mut piece = vec![0; len.min(PIECE_BYTES)];
            let mut target = Arc::into_inner(target).expect("nothing else has the target");
            for (start, len) in pieces(len, PIECE_BYTES) {
                from.read(source, bytes.start + start, &mut piece[..len])?;
                self.write(&mut target, start, &piece[..len])?;
            }
            return Ok((Arc::new(target), None));
        }
        Ok((target, None))
    }

    /// Queues a copy from another GPU that doesn't pass through our memory, if the driver has one.
    fn copy_from_peer(&self, from: &Self, (source, origin): (&Buffer, Place), target: &Buffer) -> Result<bool, Error> {
        if target.is_empty() || !self.open_queue().queue.is_peer(&*from.open_queue().queue) {
            return Ok(target.is_empty());
        }
        let to = self.place(target, 0, target.len());
        // The copy is ours, and the source's queue waits on both sides of it.
        let copy = |theirs: &dyn Queue| {
            self.submit([(target, Access::Write)].into_iter(), |ours| {
                ours.follow(&*theirs.mark(false)?)?;
                // SAFETY: both ranges are inside their allocations, and nothing else has the target.
                unsafe { ours.copy_from_peer(theirs, origin, to, target.len()) }?;
                theirs.follow(&*ours.mark(false)?)
            })
        };
        let submit = || from.submit([(source, Access::Read)].into_iter(), copy);
        self.traced(Activity::Copy, || (format!("copy from {}", from.name()), target.len()), submit).map(|()| true)
    }
}
