//! Runs several launches on the host together, each a few rows behind the one before, so that it finds that one's results
//! in the cache. The kernels are those that would run one after the other, and so are the bits.
//!
//! Each launch is a series of *rows*, which move through their buffers by a fixed pitch. Where two launches meet in a
//! buffer that one of them writes, rows further apart than the *halo* have no byte in common, and may run in any order.
//!
//! The rows are cut into bands. First each band takes all the launches, giving up a halo at its borders with each; then
//! the triangles that are left between the bands are filled in.

use std::ops::Range;
use std::sync::Arc;

use crate::buffer::{Arguments, pack};
use crate::host::spread;
use crate::{Activity, Binding, Device, Error, Function};

/// The rows that are in use at once should fit a core's own cache; or if that leaves room for too few, its share of the
/// last one.
const WINDOW_BYTES: [usize; 2] = [640 << 10, 4 << 20];
/// With this many launches, the traffic to memory no longer counts.
const MOST_LAUNCHES: usize = 16;
const ENOUGH_LAUNCHES: usize = 4;
/// A kernel is called for about so many bytes at a time, against which a call costs nothing.
const STEP_BYTES: usize = 64 << 10;
const BANDS_PER_THREAD: usize = 4;

/// Where a launch's rows go in one of its buffers.
#[derive(Clone, Debug)]
pub struct Touch {
    /// What the buffer is known by.
    pub buffer: usize,
    /// Whether it is written.
    pub is_written: bool,
    /// The bytes from one row to the next.
    pub pitch: isize,
    /// The bytes of the buffer within which the first row stays.
    pub reach: Range<isize>,
}

/// A launch, by its rows.
#[derive(Debug)]
pub struct Rows {
    /// Their number.
    pub count: usize,
    /// The work-groups of each, which follow each other.
    pub groups: usize,
    /// Every access.
    pub touches: Vec<Touch>,
}

struct Launch {
    function: Arc<Function>,
    arguments: Arguments,
    rows: Rows,
}

/// Launches that wait to run together.
#[derive(Default)]
pub struct Wavefront {
    launches: Vec<Launch>,
    halo: usize,
}

/// The greatest distance between two rows that may have a byte in common, if there is one.
fn halo(earlier: &Touch, later: &Touch) -> Option<usize> {
    if earlier.buffer != later.buffer || !(earlier.is_written || later.is_written) {
        return Some(0);
    }
    let furthest = (earlier.reach.end - later.reach.start).max(later.reach.end - earlier.reach.start);
    (earlier.pitch == later.pitch && later.pitch > 0).then(|| ((furthest - 1).max(0) / later.pitch) as usize)
}

/// The bytes that a row has in all the buffers.
fn row_bytes<'a>(touches: impl Iterator<Item = &'a Touch>) -> usize {
    let mut pitches: Vec<_> = touches.map(|touch| (touch.buffer, touch.pitch.unsigned_abs())).collect();
    pitches.sort_unstable();
    pitches.dedup();
    pitches.iter().map(|(_, pitch)| pitch).sum::<usize>().max(1)
}

impl Wavefront {
    /// Whether no launch waits.
    pub fn is_empty(&self) -> bool {
        self.launches.is_empty()
    }

    fn touches(&self) -> impl Iterator<Item = &Touch> {
        self.launches.iter().flat_map(|launch| &launch.rows.touches)
    }

    /// The halo with one more launch, if it can run with those that wait, and gains by that.
    fn halo_with(&self, rows: &Rows) -> Option<usize> {
        let pairs = self.touches().flat_map(|earlier| rows.touches.iter().map(move |later| halo(earlier, later)));
        let halo = pairs.into_iter().try_fold(self.halo, |most, halo| Some(most.max(halo?)))?;
        let (count, bytes) = (self.launches.len() + 1, row_bytes(self.touches().chain(&rows.touches)));
        let window = |launches: usize| ((launches + 1) * halo + 1).saturating_mul(bytes);
        let room = WINDOW_BYTES[usize::from(window(ENOUGH_LAUNCHES) > WINDOW_BYTES[0])];
        (count <= MOST_LAUNCHES && window(count) <= room).then_some(halo)
    }

    /// Adds a launch, after running those that wait if it can't join them. Says whether it is now the only one.
    ///
    /// # Safety
    ///
    /// As for [`Device::launch`] on the host, until the launch has run; its buffers live until then. The touches cover
    /// all its accesses, and different buffers have no byte in common.
    pub unsafe fn add(
        &mut self,
        device: &Device,
        function: Arc<Function>,
        buffers: &[Binding<'_>],
        scalars: &[u64],
        rows: Rows,
    ) -> Result<bool, Error> {
        match self.halo_with(&rows) {
            Some(halo) => self.halo = halo,
            None => self.run(device),
        }
        if self.is_empty() {
            // With the threads started, nothing can fail later.
            spread(crate::threads()?, u64::MAX, &|_| Ok(()))?;
        }
        let mut arguments = Arguments::new();
        pack(&mut arguments, buffers, scalars);
        self.launches.push(Launch { function, arguments, rows });
        device.count_launch();
        Ok(self.launches.len() == 1)
    }

    /// Runs the launches that wait.
    pub fn run(&mut self, device: &Device) {
        let this = std::mem::take(self);
        let Some(rows) = this.launches.iter().map(|launch| launch.rows.count).max() else { return };
        let describe =
            || (format!("{} launches in a wavefront", this.launches.len()), rows * row_bytes(this.touches()));
        device.traced(Activity::Kernel, describe, || this.run_bands(rows)).expect("the threads have been started");
    }

    fn run_bands(&self, rows: usize) -> Result<(), Error> {
        let (lag, step) = ((self.launches.len() - 1) * self.halo, STEP_BYTES.div_ceil(row_bytes(self.touches())));
        let bands = (BANDS_PER_THREAD * crate::threads()?).min(rows / (4 * lag).max(1)).max(1);
        let border = |band: usize| band * rows / bands;
        spread(bands, u64::MAX, &|own| {
            for band in own {
                let (start, end) = (border(band), border(band + 1));
                for front in (start..end + lag).step_by(step) {
                    self.each(|behind| {
                        let first = if band == 0 { 0 } else { start + behind };
                        let last = if band + 1 == bands { end } else { end - behind };
                        front.saturating_sub(behind).max(first)..(front + step).saturating_sub(behind).min(last)
                    });
                }
            }
            Ok(())
        })?;
        spread(bands - 1, if lag > 0 { u64::MAX } else { 0 }, &|own| {
            own.map(|band| border(band + 1)).for_each(|border| self.each(|behind| border - behind..border + behind));
            Ok(())
        })
    }

    /// Runs some rows of each launch in turn. `rows` is told how far that launch is behind the first.
    fn each(&self, rows: impl Fn(usize) -> Range<usize>) {
        for (nth, Launch { function, arguments, rows: all }) in self.launches.iter().enumerate() {
            let Range { start, end } = rows(nth * self.halo);
            if start < end.min(all.count) {
                // SAFETY: the promises made to `add`. Rows that have a byte in common keep their order.
                unsafe { function.executable.run(start * all.groups..end.min(all.count) * all.groups, arguments) };
            }
        }
    }
}
