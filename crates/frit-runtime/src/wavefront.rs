//! Runs several launches on the host together, each some rows behind the first, so that it finds its operands in the cache.
//!
//! The rows form a ring, which is cut into bands. First each band takes all the launches, of which each gives up as many
//! rows at both borders as it lags. Then the triangles that are left at the borders are filled in.
//!
//! The launches come in sections, whose rows fit a core's own cache. A band is cut into slabs, and each section takes a whole
//! slab before the next does.

use std::ops::Range;

use crate::buffer::{Arguments, pack};
use crate::host::spread;
use crate::{Binding, Device, Error, Function};

/// A slab is so many times as deep as a section, whose rows are loaded again for each.
const SLAB_DEPTHS: usize = 4;
const BANDS_PER_THREAD: usize = 8;
/// The work in a band, which can't be interrupted: about a tenth of a second.
const MOST_BAND_WORK: u64 = 1 << 32;

/// A launch in a [`Wavefront`].
pub struct Skewed<'a> {
    function: &'a Function,
    arguments: Arguments,
    rows: Range<usize>,
    block: [usize; 2],
    /// The places among the arguments of those that choose its rows.
    row_arguments: Option<[usize; 2]>,
    lag: usize,
    starts_section: bool,
}

impl<'a> Skewed<'a> {
    /// A launch that covers `rows`, in blocks of so many rows and work-groups, and stays behind by `lag`.
    /// If two scalars tell it where to start and to end, its blocks needn't lie in fixed places.
    pub fn new(
        (function, buffers, scalars): (&'a Function, &[Binding<'a>], &[u64]),
        rows: Range<usize>,
        block: [usize; 2],
        row_scalars: Option<[usize; 2]>,
        lag: usize,
        starts_section: bool,
    ) -> Self {
        let mut arguments = Arguments::new();
        pack(&mut arguments, buffers, scalars);
        let row_arguments = row_scalars.map(|scalars| scalars.map(|scalar| buffers.len() + scalar));
        Self { function, arguments, rows, block, row_arguments, lag, starts_section }
    }

    /// Runs the blocks that start in these rows.
    ///
    /// # Safety
    ///
    /// All blocks that they depend on have run.
    unsafe fn run(&self, rows: Range<usize>) {
        let [block_rows, block_groups] = self.block;
        let rows = rows.start.max(self.rows.start)..rows.end.min(self.rows.end);
        if rows.is_empty() {
            return;
        }
        if let Some([first, end]) = self.row_arguments {
            let mut arguments = Arguments::from_slice(&self.arguments);
            arguments[first] = (rows.start - self.rows.start) as u64;
            arguments[end] = (rows.end - self.rows.start) as u64;
            // SAFETY: as below.
            return unsafe {
                self.function.executable.run(0..rows.len().div_ceil(block_rows) * block_groups, &arguments)
            };
        }
        let group = |row: usize| (row - self.rows.start).div_ceil(block_rows) * block_groups;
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
    /// The rows that a kernel is called for at a time.
    pub step: usize,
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
        let lag = greatest_lag(&self.launches);
        let wanted = (BANDS_PER_THREAD * self.threads).max((self.work / MOST_BAND_WORK) as usize);
        let bands = wanted.min(self.rows / (4 * lag).max(1)).max(1);
        let border = |band: usize| band * self.rows / bands;
        let part = |nth: usize| {
            let start = border(nth);
            // SAFETY: a band keeps clear of its neighbours. A triangle follows the bands, and no other is within its reach.
            unsafe {
                match phase {
                    Phase::Bands => self.sweep(start..border(nth + 1), |lag| start + lag..self.rows),
                    Phase::Borders if nth == 0 => self.close_ring(),
                    Phase::Borders => self.sweep(start..start + 2 * lag, |lag| 0..start + lag),
                }
            }
        };
        #[cfg(feature = "testing")]
        crate::testing::failures::inject(crate::testing::failures::Step::Launch, device)?;
        spread(bands, if phase == Phase::Borders && lag == 0 { 0 } else { u64::MAX }, &|own| {
            own.for_each(part);
            Ok(())
        })?;
        if phase == Phase::Borders {
            device.count_launches(self.launches.len());
        }
        Ok(())
    }

    /// Moves a front down some rows. Each launch follows it by its lag, within the `limits` for that lag.
    ///
    /// # Safety
    ///
    /// What these blocks depend on is among them, or has run.
    unsafe fn sweep(&self, fronts: Range<usize>, limits: impl Fn(usize) -> Range<usize>) {
        let sections = || self.launches.chunk_by(|_, next| !next.starts_section);
        let depth = sections().next().map_or(0, greatest_lag);
        for slab in pieces(fronts, (SLAB_DEPTHS * depth).max(1).next_multiple_of(self.step)) {
            for section in sections() {
                for front in pieces(slab.clone(), self.step) {
                    for launch in section {
                        let [first, last] = [front.start, front.end].map(|row| row.saturating_sub(launch.lag));
                        let Range { start, end } = limits(launch.lag);
                        // SAFETY: each earlier launch is ahead by at least the difference of the lags.
                        unsafe { launch.run(first.max(start)..last.min(end)) };
                    }
                }
            }
        }
    }

    /// Fills in the triangle where the ring closes, launch by launch, since some there don't stay behind the others.
    ///
    /// # Safety
    ///
    /// The bands are done.
    unsafe fn close_ring(&self) {
        for launch in &self.launches {
            for rows in [self.rows - launch.lag..self.rows, 0..launch.lag] {
                // SAFETY: the earlier launches are done here too.
                unsafe { launch.run(rows) };
            }
        }
    }
}

fn greatest_lag(launches: &[Skewed]) -> usize {
    launches.iter().map(|launch| launch.lag).max().unwrap_or(0)
}

fn pieces(rows: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(len).map(move |first| first..rows.end.min(first + len))
}
