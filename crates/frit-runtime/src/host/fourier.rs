//! Fourier transforms on our own threads. Each line is transformed alike, so no result depends on them.

use std::cell::RefCell;
use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::slice;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice_mut};
use frit_host_math::Lines;
use frit_ir::{DType, Domain, Fourier, Transform};

use super::{memory, with_default_rounding, workers};
use crate::Error;
use crate::fork::PerProcess;

/// The plans that are kept, and their elements in all. The latest stays whatever its length.
const MOST_PLANS: usize = 32;
const MOST_PLANNED_ELEMENTS: usize = 1 << 23;
/// A plan's tables take up to about so many complex numbers for each element, where the length is prime.
const PLAN_ELEMENTS: usize = 12;
/// Rows are transformed and scaled so many bytes at a time, which stay in the first cache.
const ROW_BYTES: usize = 8 << 10;
/// Columns are copied to rows and back so many bytes of each row at a time, if that fits the second cache.
const STRIP_BYTES: [usize; 2] = [64, 256];
const STRIPS_BYTES: usize = 128 << 10;
/// The elements that are copied along a column before the next column's turn.
const RUN: usize = 8;
/// A thread keeps scratch memory up to this size.
const MOST_KEPT_BYTES: usize = 4 << 20;

type Key = (Transform, DType, usize);

/// The latest last.
static PLANS: PerProcess<Vec<(Key, Arc<dyn Lines>)>> = PerProcess::new();

thread_local! {
    static SCRATCH: RefCell<Vec<[u64; 8]>> = const { RefCell::new(Vec::new()) };
}

fn planned(key: Key) -> Result<Arc<dyn Lines>, Error> {
    let mut plans = PLANS.lock();
    if let Some(place) = plans.iter().rposition(|(own, _)| *own == key) {
        plans[place..].rotate_left(1);
        return Ok(plans[plans.len() - 1].1.clone());
    }
    let (transform, real, len) = key;
    while plans.len() >= MOST_PLANS
        || (!plans.is_empty() && plans.iter().map(|(key, _)| key.2).sum::<usize>() + len > MOST_PLANNED_ELEMENTS)
    {
        plans.remove(0);
    }
    drop(plans);
    memory::check_room(len.saturating_mul(PLAN_ELEMENTS * real.size()))?;
    let plan = with_default_rounding(|| frit_host_math::plan(transform, real, len));
    PLANS.lock().push((key, plan.clone()));
    Ok(plan)
}

fn with_scratch(bytes: usize, work: impl FnOnce(&mut [u8])) -> Result<(), Error> {
    let mut scratch = SCRATCH.take();
    let lines = bytes.div_ceil(64) + 1;
    if scratch.len() < lines {
        memory::check_room(bytes)?;
        scratch = vec![[0; 8]; lines];
    }
    let all: &mut [u8] = cast_slice_mut(&mut scratch);
    let start = all.as_ptr().align_offset(64);
    with_default_rounding(|| work(&mut all[start..start + bytes]));
    if bytes <= MOST_KEPT_BYTES {
        SCRATCH.set(scratch);
    }
    Ok(())
}

/// One of the two arrays, whose axis has `len` elements of `size` bytes.
#[derive(Clone, Copy)]
struct Side {
    address: usize,
    len: usize,
    size: usize,
}

impl Side {
    fn line_bytes(self) -> usize {
        self.len * self.size
    }

    /// The bytes from one copy of a column to the next, which keeps them in different sets of the cache.
    fn pitch(self) -> usize {
        self.line_bytes().next_multiple_of(128) + 64
    }

    /// Copies some columns of a matrix to `rows`, or back.
    ///
    /// # Safety
    ///
    /// The array has such a matrix, with `inner` columns. Nothing else writes to those columns, or reads them if this does.
    unsafe fn copy<T: Pod>(self, matrix: usize, inner: usize, columns: Range<usize>, rows: &mut [u8], is_back: bool) {
        let first =
            with_exposed_provenance_mut::<T>(self.address).wrapping_add(matrix * self.len * inner + columns.start);
        let (pitch, rows) = (self.pitch() / self.size, cast_slice_mut::<u8, T>(rows));
        for start in (0..self.len).step_by(RUN) {
            for (column, row) in rows.chunks_exact_mut(pitch).take(columns.len()).enumerate() {
                for (nth, own) in row[start..self.len.min(start + RUN)].iter_mut().enumerate() {
                    let theirs = first.wrapping_add((start + nth) * inner + column);
                    // SAFETY: it is an element of one of those columns.
                    unsafe { if is_back { theirs.write(*own) } else { *own = theirs.read() } }
                }
            }
        }
    }

    /// # Safety
    ///
    /// As for [`copy`](Self::copy).
    unsafe fn transpose(self, matrix: usize, inner: usize, columns: Range<usize>, rows: &mut [u8], is_back: bool) {
        let copy = match self.size {
            4 => Self::copy::<u32>,
            8 => Self::copy::<u64>,
            _ => Self::copy::<[u64; 2]>,
        };
        // SAFETY: the caller's promises.
        unsafe { copy(self, matrix, inner, columns, rows, is_back) }
    }
}

/// # Safety
///
/// As for [`Device::call_library`](crate::Device::call_library).
pub(super) unsafe fn transform(
    &Fourier { transform, real, extents }: &Fourier,
    addresses: [u64; 2],
) -> Result<(), Error> {
    let [outer, len, inner] = extents;
    let plan = planned((transform, real, len))?;
    let [whole, half, reals] = [(len, 2), (len / 2 + 1, 2), (len, 1)];
    let shapes = match transform.domain {
        Domain::Complex => [whole, whole],
        Domain::FromReal => [reals, half],
        Domain::ToReal => [half, reals],
    };
    let [from, to] = [0, 1].map(|nth| Side {
        address: addresses[nth] as usize,
        len: shapes[nth].0,
        size: shapes[nth].1 * real.size(),
    });
    let work = (outer * inner * len) as u64 * u64::from(len.ilog2() + 4) * real.size() as u64 / 2;
    if inner == 1 {
        let at_once = (ROW_BYTES / to.line_bytes()).max(1);
        return workers::spread(outer.div_ceil(at_once), work, &|blocks| {
            with_scratch(plan.scratch_bytes(), |scratch| {
                for first in blocks.map(|block| block * at_once) {
                    let count = at_once.min(outer - first);
                    // SAFETY: these are rows of the caller's arrays, and no other thread has those of the result.
                    let (source, target) = unsafe {
                        let source = with_exposed_provenance(from.address + first * from.line_bytes());
                        let target = with_exposed_provenance_mut(to.address + first * to.line_bytes());
                        (
                            slice::from_raw_parts(source, count * from.line_bytes()),
                            slice::from_raw_parts_mut(target, count * to.line_bytes()),
                        )
                    };
                    plan.transform(source, target, scratch);
                }
            })
        });
    }
    let size = from.size.max(to.size);
    let width = ((STRIPS_BYTES / len).clamp(STRIP_BYTES[0], STRIP_BYTES[1]) / size).min(inner);
    let strips = inner.div_ceil(width);
    workers::spread(outer * strips, 2 * work, &|some| {
        with_scratch(width * (from.pitch() + to.pitch()) + plan.scratch_bytes(), |scratch| {
            let (sources, rest) = scratch.split_at_mut(width * from.pitch());
            let (targets, scratch) = rest.split_at_mut(width * to.pitch());
            for (matrix, first) in some.map(|nth| (nth / strips, nth % strips * width)) {
                let columns = first..inner.min(first + width);
                // SAFETY: these are columns of the caller's source.
                unsafe { from.transpose(matrix, inner, columns.clone(), sources, false) };
                let pairs = sources.chunks(from.pitch()).zip(targets.chunks_mut(to.pitch()));
                for (source, target) in pairs.take(columns.len()) {
                    plan.transform(&source[..from.line_bytes()], &mut target[..to.line_bytes()], scratch);
                }
                // SAFETY: no other thread has these columns of the result.
                unsafe { to.transpose(matrix, inner, columns, targets, true) };
            }
        })
    })
}
