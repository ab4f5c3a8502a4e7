//! Runs several launches on the host together, each some rows behind the first, so that it finds its operands in the cache.
//!
//! The rows form a ring, which is cut into bands. First each band takes all the launches, of which each gives up as many
//! rows at both borders as it lags. Then the triangles that are left at the borders are filled in.

use std::ops::Range;

use crate::buffer::{Arguments, pack};
use crate::host::spread;
use crate::{Binding, Device, Error, Function};

/// A kernel is called for about so many bytes at a time, against which a call costs nothing.
const STEP_BYTES: usize = 64 << 10;
const BANDS_PER_THREAD: usize = 4;
/// The work in a band, which can't be interrupted: about a tenth of a second.
const MOST_BAND_WORK: u64 = 1 << 32;

/// A launch in a [`Wavefront`].
pub struct Skewed<'a> {
    function: &'a Function,
    arguments: Arguments,
    rows: Range<usize>,
    block: [usize; 2],
    lag: usize,
}

impl<'a> Skewed<'a> {
    /// A launch that covers `rows`, in blocks of so many rows and work-groups, and stays behind by `lag`.
    pub fn new(
        (function, buffers, scalars): (&'a Function, &[Binding<'a>], &[u64]),
        rows: Range<usize>,
        block: [usize; 2],
        lag: usize,
    ) -> Self {
        let mut arguments = Arguments::new();
        pack(&mut arguments, buffers, scalars);
        Self { function, arguments, rows, block, lag }
    }

    /// Runs the blocks that start in these rows.
    ///
    /// # Safety
    ///
    /// All blocks that they depend on have run.
    unsafe fn run(&self, rows: Range<usize>) {
        let [block_rows, block_groups] = self.block;
        let group = |row: usize| {
            (row.clamp(self.rows.start, self.rows.end) - self.rows.start).div_ceil(block_rows) * block_groups
        };
        let groups = group(rows.start)..group(rows.end);
        if !groups.is_empty() {
            // SAFETY: the caller's promise, and those made to `Wavefront::run`.
            unsafe { self.function.executable.run(groups, &self.arguments) };
        }
    }
}

/// Launches that run together.
pub struct Wavefront<'a> {
    /// They are the host's machine code.
    pub launches: Vec<Skewed<'a>>,
    /// The rows in the ring: at least four times the greatest lag.
    pub rows: usize,
    /// The bytes that a row has in all buffers.
    pub row_bytes: usize,
    /// The work of all launches.
    pub work: u64,
    /// The threads that it is cut for. Both phases must have the same number.
    pub threads: usize,
}

/// The two parts of a wavefront, in order. Each can be [interrupted](crate::Interruption::during) like a launch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// The bands.
    Bands,
    /// The triangles between them.
    Borders,
}

impl Wavefront<'_> {
    /// Runs one phase.
    ///
    /// # Safety
    ///
    /// As for [`Device::launch`], for each launch. Two blocks that depend on each other are no further apart in the ring
    /// than the later one's lag exceeds the earlier one's. Or they are no further apart than the later one's lag, and its whole
    /// launch lies within that lag of where the ring closes.
    pub unsafe fn run(&self, device: &Device, phase: Phase) -> Result<(), Error> {
        let lag = self.launches.iter().map(|launch| launch.lag).max().unwrap_or(0);
        let wanted = (BANDS_PER_THREAD * self.threads).max((self.work / MOST_BAND_WORK) as usize);
        let bands = wanted.min(self.rows / (4 * lag).max(1)).max(1);
        let border = |band: usize| band * self.rows / bands;
        let step = STEP_BYTES.div_ceil(self.row_bytes.max(1));
        let band = |start: usize, end: usize| {
            for front in (start..end).step_by(step) {
                for launch in &self.launches {
                    let [first, last] = [front, (front + step).min(end)].map(|row| row.saturating_sub(launch.lag));
                    // SAFETY: each earlier launch is ahead by the difference of the lags, and began that much sooner.
                    unsafe { launch.run(first.max(start + launch.lag)..last) };
                }
            }
        };
        let triangle = |border: usize| {
            let end = if border == 0 { self.rows } else { border };
            for launch in &self.launches {
                // SAFETY: the bands are done, and so are the earlier launches here. No other triangle is within reach.
                [end - launch.lag..end, border..border + launch.lag]
                    .into_iter()
                    .for_each(|rows| unsafe { launch.run(rows) });
            }
        };
        #[cfg(feature = "testing")]
        crate::testing::failures::inject(crate::testing::failures::Step::Launch, device)?;
        spread(bands, if phase == Phase::Borders && lag == 0 { 0 } else { u64::MAX }, &|own| {
            own.for_each(|nth| {
                if phase == Phase::Bands { band(border(nth), border(nth + 1)) } else { triangle(border(nth)) }
            });
            Ok(())
        })?;
        if phase == Phase::Borders {
            device.count_launches(self.launches.len());
        }
        Ok(())
    }
}
