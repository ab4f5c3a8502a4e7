//! The host's buffers: small ones from the allocator, large ones on huge pages. A handle is an exposed address.

use std::alloc::{self, Layout};
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::MmapMut;

use super::workers;
use crate::Error;
use crate::backend::Allocation;

/// A cache line, and the widest vector.
const ALIGNMENT: usize = 64;
const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// From this size on, a buffer starts on a page, and has its pages to itself.
pub(crate) const LEAST_MAPPED_BYTES: usize = HUGE_PAGE;
/// Such a buffer may start this much further in, for which its mapping has room.
pub(crate) const HALF_PAGE: usize = PAGE / 2;
/// Buffers that all start on a huge page would meet in the same cache sets at every index, so each starts further in
/// than the last. Whole pages keep a store from shadowing a later load that has the same low twelve bits.
const STAGGER_STEP: usize = PAGE;
/// After this many steps, the starts have covered the sets of a second-level cache.
const STAGGER_STEPS: usize = 16;

struct Heap {
    address: usize,
    layout: Layout,
}

impl Drop for Heap {
    fn drop(&mut self) {
        // SAFETY: the address was allocated with this layout.
        unsafe { alloc::dealloc(ptr::with_exposed_provenance_mut(self.address), self.layout) }
    }
}

/// Zeroed memory, or `None` if the system refuses.
pub(crate) fn allocate(bytes: usize) -> Option<Allocation> {
    if bytes >= LEAST_MAPPED_BYTES {
        return map(bytes);
    }
    // Memory that the allocator has to align is also cleared by it, so this thread alone would fault in all its fresh pages.
    let layout = Layout::array::<u8>(bytes + ALIGNMENT).ok()?;
    // SAFETY: the size isn't zero.
    let address = unsafe { alloc::alloc_zeroed(layout) }.expose_provenance();
    let handle = address.next_multiple_of(ALIGNMENT) as u64;
    (address != 0).then(|| Allocation { handle, _owner: Box::new(Heap { address, layout }) })
}

fn map(bytes: usize) -> Option<Allocation> {
    static MAPPED: AtomicUsize = AtomicUsize::new(0);
    let stagger = MAPPED.fetch_add(1, Relaxed) % STAGGER_STEPS * STAGGER_STEP;
    let mut pages = MmapMut::map_anon(bytes.checked_add(stagger + HALF_PAGE + HUGE_PAGE)?).ok()?;
    let start = pages.as_mut_ptr().expose_provenance();
    let aligned = start.next_multiple_of(HUGE_PAGE);
    // Only advice: a kernel that has no huge pages refuses it, and the buffer works all the same.
    #[cfg(target_os = "linux")]
    let _ = pages.advise_range(memmap2::Advice::HugePage, aligned - start, stagger + bytes);
    Some(Allocation { handle: (aligned + stagger) as u64, _owner: Box::new(pages) })
}

/// Copies between two exposed addresses, on all threads if that pays.
///
/// # Safety
///
/// As for [`ptr::copy_nonoverlapping`].
pub(crate) unsafe fn copy(from: usize, to: usize, bytes: usize) -> Result<(), Error> {
    // Each byte is read and written, and traffic counts double.
    workers::spread(bytes.div_ceil(PAGE), 4 * bytes as u64, &|pages| {
        let start = pages.start * PAGE;
        let end = bytes.min(pages.end * PAGE);
        let from = ptr::with_exposed_provenance(from + start);
        let to = ptr::with_exposed_provenance_mut(to + start);
        // SAFETY: this is a part of the caller's ranges, and no other thread has it.
        unsafe { ptr::copy_nonoverlapping::<u8>(from, to, end - start) };
        Ok(())
    })
}

/// Has all threads bring in the pages of some memory, whose contents change.
///
/// # Safety
///
/// It can be written to, and nothing else uses it.
pub(crate) unsafe fn fault_in(address: usize, bytes: usize) -> Result<(), Error> {
    workers::spread(bytes.div_ceil(HUGE_PAGE), 2 * bytes as u64, &|pages| {
        for offset in (pages.start * HUGE_PAGE..bytes.min(pages.end * HUGE_PAGE)).step_by(PAGE) {
            // SAFETY: the caller's promises, and no other thread has this page.
            unsafe { ptr::with_exposed_provenance_mut::<u8>(address + offset).write_volatile(0) };
        }
        Ok(())
    })
}

/// Fails unless the process could get so many bytes now. A library that couldn't would abort it.
pub(super) fn check_room(bytes: usize) -> Result<(), Error> {
    const SURELY_THERE: usize = 1 << 20;
    let has_room = bytes <= SURELY_THERE || std::hint::black_box(Vec::<u8>::new()).try_reserve_exact(bytes).is_ok();
    if has_room { Ok(()) } else { Err(Error::NoWorkspace { bytes }) }
}
