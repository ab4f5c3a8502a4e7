//! Writes to the places that arrays of integers choose. Those places are what the same indices would gather from the
//! elements' own positions.

use std::sync::Arc;

use frit_fusion::{ReduceOp, Routine, ScatterOp, scatter_copies, sums_in_place};

use super::array;
use super::assign::fitted;
use super::create::positions;
use super::fold::{Binary, folded_at};
use super::gather::Picks;
use super::reduce::{check_ordered, reduce};
use crate::axes::resolve;
use crate::axes::sealed::Axes as _;
use crate::error::Call;
use crate::graph::{Node, Op, Source, also_made_from};
use crate::operand::Argument;
use crate::{AnyArray, Array, DType, Device, Element, Index, Integer, Operand, Result, s};

/// The values that a partial sum must get on average, to pay for clearing and reading it.
const LEAST_VALUES_PER_SUM: usize = 32;

/// The copies of the sums that a CPU's threads share, at most, and the values that make one worth a thread's while.
const MOST_CPU_COPIES: usize = 64;
const LEAST_VALUES_PER_COPY: usize = 1 << 15;
/// A CPU clears and reads sums that fit in its second cache so quickly that they need only a few values each.
const MOST_CACHED_BYTES: usize = 1 << 20;
const LEAST_VALUES_PER_CACHED_SUM: usize = 4;
/// Cores contend for what lies closer together than this.
const CONTENDED_BYTES: usize = 128;

/// What [`scatter`](Array::scatter) does with the values that come to an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scatter {
    /// The last of them, in row-major order, replaces it.
    Overwrite,
    /// They are added to it. Like any float reduction, a sum may depend on the device, but is the same in every run.
    Add,
    /// It becomes the least of them and itself. A NaN wins.
    Min,
    /// It becomes the greatest of them and itself. A NaN wins.
    Max,
    /// As `Add`, but a GPU adds floats with its atomics, which takes less time and memory. The last bits may then differ
    /// from run to run, and subnormal `f32` may count as zero.
    AddUnordered,
    /// It is folded with each of them in turn, in row-major order. This sorts the indices, and evaluates them at the call.
    Fold(Binary),
}

/// `base` with `values` sent to row-major `places` of the same shape. One whose place is -1 is dropped.
pub(super) fn sent(base: Arc<Node>, op: ScatterOp, places: &AnyArray, values: &AnyArray) -> Result<Arc<Node>> {
    let places = places.node()?.clone();
    let values = values.node()?.clone();
    if places.size() == 0 || base.size() == 0 {
        return also_made_from(base, [&places, &values]);
    }
    let queue = base.queue;
    let dtype = base.dtype;
    let shape = base.shape.clone();
    Node::pending(queue, dtype, shape, Op::Scatter(op), [base, values, places].into_iter().map(Source::Node).collect())
}

/// For each place, the row-major position of the last one that is equal to it.
fn latest_turns(base: &Node, places: &AnyArray, call: Call) -> Result<AnyArray> {
    let turns = positions(places.node()?, call);
    let cleared =
        sent(Node::blank(base.queue, turns.dtype()?, base.size())?, ScatterOp::Any, places, &turns.zeros_like())?;
    Ok(array(&sent(cleared, ScatterOp::Max, places, &turns)?).pick(places, 0, call))
}

/// The copies of `base` over which a CPU's threads should spread `count` updates.
fn cpu_copies(count: usize, base: &Node) -> usize {
    let per_sum = if base.bytes() <= MOST_CACHED_BYTES { LEAST_VALUES_PER_CACHED_SUM } else { LEAST_VALUES_PER_SUM };
    MOST_CPU_COPIES.min(count / LEAST_VALUES_PER_COPY.max(base.size().saturating_mul(per_sum)))
}

/// Places in an array with one more axis, of `copies`, along which neighbouring values go to different elements.
fn spread_over_copies(places: &AnyArray, copies: usize, call: Call) -> Result<AnyArray> {
    let copy = positions(places.node()?, call) & (copies as i64 - 1);
    Ok(if copies == 1 { places.clone() } else { places * copies as i64 + copy.cast(places.dtype()?) })
}

/// As [`sent`], in the way that the device allows.
pub(super) fn scattered(
    base: Arc<Node>,
    how: Scatter,
    places: &AnyArray,
    values: &AnyArray,
    call: Call,
) -> Result<Arc<Node>> {
    let dtype = base.dtype;
    let count = places.size()?;
    let is_ordered = base.queue.device.capabilities().runs_in_order;
    let op = match how {
        Scatter::Fold(how) => return folded_at(base, how, places, values, call),
        Scatter::Overwrite if count <= 1 => return sent(base, ScatterOp::Any, places, values),
        Scatter::Overwrite if is_ordered => return sent(base, ScatterOp::Last, places, values),
        Scatter::Overwrite => {
            let is_last = latest_turns(&base, places, call)?.eq(positions(places.node()?, call));
            return sent(base, ScatterOp::Any, &is_last.select(places, -1), values);
        }
        Scatter::Add | Scatter::AddUnordered if dtype != DType::Bool => ScatterOp::Add,
        Scatter::Min => ScatterOp::Min,
        Scatter::Add | Scatter::AddUnordered | Scatter::Max => ScatterOp::Max,
    };
    if dtype.size() < 4 && (!is_ordered || (dtype.is_half() && op == ScatterOp::Add)) {
        // A GPU has no narrow atomics, and 16-bit floats are always summed in `f32`.
        let wide = if dtype.is_float() { DType::F32 } else { DType::I32 };
        let how = if op == ScatterOp::Max { Scatter::Max } else { how };
        let result = scattered(array(&base).cast(wide).into_node()?, how, places, &values.cast(wide), call)?;
        return array(&result).cast(dtype).into_node();
    }
    let needs_routine = how == Scatter::Add && dtype.real().is_float() && !is_ordered;
    if needs_routine && base.queue.device.capabilities().atomics_64 && count > 0 && base.size() > 0 {
        return added_reproducibly(base, places, values);
    }
    let copies = if is_ordered { cpu_copies(count, &base) } else { scatter_copies(count, base.size()) };
    if op != ScatterOp::Add || copies < 2 || base.size() == 0 {
        return sent(base, op, places, values);
    }
    (partial_sums(&base, 1 << copies.ilog2(), places, values, call)?.reshape(&base.shape[..]) + array(&base))
        .into_node()
}

/// As [`sent`], for a GPU's sums of floats, with the same bits in every run.
fn added_reproducibly(base: Arc<Node>, places: &AnyArray, values: &AnyArray) -> Result<Arc<Node>> {
    if sums_in_place(base.queue.device.capabilities(), base.dtype, base.size(), places.size()?, base.is_fresh()) {
        return sent(base, ScatterOp::AddInPlace, places, values);
    }
    let sources = [&base, places.node()?, values.node()?].into_iter().cloned().map(Source::Node).collect();
    Node::pending(base.queue, base.dtype, base.shape.clone(), Op::Routine(Routine::ScatterSum), sources)
}

/// The sum of the values for each of an array's elements, by way of so many copies of it.
fn partial_sums(base: &Arc<Node>, copies: usize, places: &AnyArray, values: &AnyArray, call: Call) -> Result<AnyArray> {
    // Only this zero leaves the other as it is.
    let zeros = |shape| (-AnyArray::zeros([0; 0], base.dtype, &Device::at(base.queue))).broadcast_to(shape).into_node();
    let len = base.size();
    let (sums, axis) = if base.queue.device.capabilities().runs_in_order {
        let padded = len.next_multiple_of(CONTENDED_BYTES / base.dtype.size());
        (sent(zeros([copies, padded])?, ScatterOp::AddApart(copies as u8), places, values)?, 0)
    } else {
        let spread = spread_over_copies(places, copies, call)?;
        (sent(zeros([len, copies])?, ScatterOp::Add, &spread, values)?, 1)
    };
    let total = |part: AnyArray| sum_of_copies(part.node()?, axis, call);
    let sums = array(&sums);
    let sum = if base.dtype.is_complex() { total(sums.real())?.complex(total(sums.imag())?) } else { total(sums)? };
    Ok(sum.slice(s![..len]))
}

/// The sum of some reals along an axis, which is -0 if they all are. A reduction's own would be +0.
fn sum_of_copies(copies: &Arc<Node>, axis: i32, call: Call) -> Result<AnyArray> {
    let reduced = |op| reduce(copies, op, &axis.choice(), None, call).map(|node| array(&node));
    let sum = reduced(ReduceOp::Sum)?;
    if !copies.dtype.is_float() {
        return Ok(sum);
    }
    let greatest = reduced(ReduceOp::Max)?;
    Ok((sum.eq(0) & greatest.eq(0)).select(&greatest, &sum))
}

impl AnyArray {
    fn scatter_to(
        &mut self,
        picks: impl FnOnce(&Arc<Node>) -> Result<Picks>,
        values: Argument,
        how: Scatter,
        call: Call,
    ) {
        let places = self.node().and_then(|base| picks(base)?.of(positions(base, call).node()?, call));
        if let Err(error) = places.and_then(|places| self.scatter_flat(Self::of(places), values, how, call)) {
            *self = Self::new(Err(error));
        }
    }

    /// Sends values to row-major places. A mistake leaves the array as it was.
    pub(crate) fn scatter_flat(&mut self, places: Self, values: Argument, how: Scatter, call: Call) -> Result<()> {
        let base = self.node()?;
        if matches!(how, Scatter::Min | Scatter::Max) {
            check_ordered(base, call)?;
        }
        let values = Self::of(fitted(base, &places.node()?.shape, values, call)?);
        let changed = Self::new(scattered(self.clone().into_node()?, how, &places, &values, call));
        self.write(&[], Argument::Array(changed), call)
    }

    fn scatter_on_axis(
        &mut self,
        indices: &Self,
        values: Argument,
        axis: isize,
        how: Scatter,
        is_along: bool,
        call: Call,
    ) {
        let picks = |base: &Arc<Node>| {
            let indices = indices.node_beside(base, call)?;
            let axis = resolve(axis, base.shape.len(), &base.shape, call)?;
            if is_along {
                Picks::along(&base.shape, axis, indices, true, call)
            } else {
                Picks::at(&base.shape, axis, &[indices], true, call)
            }
        };
        self.scatter_to(picks, values, how, call);
    }
}

impl<const VIEW_IS_READ: bool> AnyArray<VIEW_IS_READ> {
    /// See [`Array::scatter`].
    #[track_caller]
    pub fn scatter(&mut self, indices: &AnyArray, axis: impl Index, values: impl Operand<AnyArray>, how: Scatter) {
        self.as_any_mut().scatter_on_axis(
            indices,
            values.into_argument(),
            axis.get(),
            how,
            false,
            Call::new("scatter"),
        );
    }

    /// See [`Array::scatter_along_axis`].
    #[track_caller]
    pub fn scatter_along_axis(
        &mut self,
        indices: &AnyArray,
        axis: impl Index,
        values: impl Operand<AnyArray>,
        how: Scatter,
    ) {
        self.as_any_mut().scatter_on_axis(
            indices,
            values.into_argument(),
            axis.get(),
            how,
            true,
            Call::new("scatter_along_axis"),
        );
    }

    /// See [`Array::scatter_at`].
    #[track_caller]
    pub fn scatter_at(&mut self, indices: &[&AnyArray], values: impl Operand<AnyArray>, how: Scatter) {
        let call = Call::new("scatter_at");
        self.as_any_mut().scatter_to(|base| AnyArray::picks_at(base, indices, call), values.into_argument(), how, call);
    }
}

impl<T: Element, const VIEW_IS_READ: bool> Array<T, VIEW_IS_READ> {
    /// Sends `values`, broadcast, to the elements that [`take`](Array::take) would pick. The values may read this array,
    /// and see it as it was. After a mistake, an index out of range too, this array carries it.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// # let device = Device::preferred()?;
    /// let mut totals = Array::<i32>::zeros(3, &device);
    /// let (owners, amounts) = (Array::from_slice(&[2, 0, 2], 3, &device), Array::from_slice(&[10, 20, 30], 3, &device));
    /// totals.scatter(&owners, 0, &amounts, Scatter::Add);
    /// assert_eq!(totals.to_vec()?, [20, 0, 40]);
    /// # Ok::<(), frit::Error>(())
    /// ```
    #[track_caller]
    pub fn scatter(&mut self, indices: &Array<impl Integer>, axis: impl Index, values: impl Operand<T>, how: Scatter) {
        self.as_any_mut().scatter_on_axis(
            indices.as_any(),
            values.into_argument(),
            axis.get(),
            how,
            false,
            Call::new("scatter"),
        );
    }

    /// Likewise for the elements that [`take_along_axis`](Array::take_along_axis) would pick.
    #[track_caller]
    pub fn scatter_along_axis(
        &mut self,
        indices: &Array<impl Integer>,
        axis: impl Index,
        values: impl Operand<T>,
        how: Scatter,
    ) {
        let call = Call::new("scatter_along_axis");
        self.as_any_mut().scatter_on_axis(indices.as_any(), values.into_argument(), axis.get(), how, true, call);
    }

    /// Likewise for the elements that [`take_at`](Array::take_at) would pick.
    #[track_caller]
    pub fn scatter_at<const N: usize>(
        &mut self,
        indices: [&Array<impl Integer>; N],
        values: impl Operand<T>,
        how: Scatter,
    ) {
        let call = Call::new("scatter_at");
        let indices = indices.map(Array::as_any);
        self.as_any_mut().scatter_to(
            |base| AnyArray::picks_at(base, &indices, call),
            values.into_argument(),
            how,
            call,
        );
    }
}
