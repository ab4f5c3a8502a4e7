//! Operations whose results are as long as the data says. Each evaluates at the call, to learn that length.

use std::sync::Arc;

use frit_fusion::{Dims, ElementOp, ReduceOp, Routine, ScatterOp};

use super::create::{counting, position_type};
use super::fold::scan;
use super::histogram::greatest_count;
use super::reduce::reduce;
use super::scatter::sent;
use super::search::insertion_points;
use super::view::{along, broadcast};
use super::{array, for_both};
use crate::axes::resolve;
use crate::axes::sealed::Axes as _;
use crate::error::{Call, refuse};
use crate::graph::{Node, Op, Source};
use crate::{AnyArray, Array, DType, Device, Element, Index, Integer, Result, Side, s, shape};

/// On the host, a plain loop lists a mask of up to so many elements sooner than three launches do.
const MOST_LISTED: usize = 1 << 17;

/// The true elements of a mask, counted in row-major order.
pub(crate) struct Selection {
    mask: AnyArray,
    /// Their positions, in the narrowest type that serves.
    pub positions: AnyArray,
}

fn last_of(vector: &AnyArray, call: Call) -> Result<usize> {
    vector.node()?.check_readable(call)?;
    match vector.size()? {
        0 => vector.check().map(|()| 0),
        _ => Ok(vector.slice(s![-1]).cast(DType::U64).typed::<u64>().item()? as usize),
    }
}

/// The positions of the true flags. It passes over eight false ones at once, and has no other branch.
fn listed(flags: &[bool]) -> Vec<i32> {
    let mut positions = vec![0; flags.iter().map(|&flag| u32::from(flag)).sum::<u32>() as usize + 1];
    let mut end = 0;
    let mut list = |flags: &[bool], first: usize| {
        for (position, &flag) in (first..).zip(flags) {
            positions[end] = position as i32;
            end += usize::from(flag);
        }
    };
    let (words, rest) = flags.as_chunks::<8>();
    words.iter().enumerate().filter(|(_, word)| **word != [false; 8]).for_each(|(nth, word)| list(word, 8 * nth));
    list(rest, 8 * words.len());
    positions.truncate(end);
    positions
}

impl Selection {
    pub fn new(mask: &AnyArray, call: Call) -> Result<Self> {
        const TILE: usize = Routine::POSITIONS_TILE;
        let mask = mask.flatten();
        let node = mask.node()?;
        node.check_readable(call)?;
        let dtype = position_type(node.size());
        let tiles = node.size().div_ceil(TILE);
        // The mask is read twice, and may have been costly to compute.
        crate::eval(&mask)?;
        if node.size() <= MOST_LISTED && node.host_address().is_some() {
            let positions = listed(&mask.clone().typed::<bool>().to_vec()?);
            let positions = Array::from_slice(&positions, positions.len(), &Device::at(node.queue)).as_any().clone();
            return Ok(Self { mask, positions });
        }
        let padded = mask.cast(dtype).pad([(0, tiles * TILE - node.size())], 0).reshape((tiles, TILE));
        let ends = scan(reduce(padded.node()?, ReduceOp::Sum, &1.choice(), None, call)?, ElementOp::Add, 0)?;
        let count = last_of(&array(&ends), call)?;
        let operands = [node.clone(), ends].into_iter().map(Source::Node).collect();
        let positions =
            Node::pending(node.queue, dtype, Dims::from_elem(count, 1), Op::Routine(Routine::Positions), operands)?;
        Ok(Self { mask, positions: AnyArray::of(positions) })
    }

    /// The chosen elements of an array of the mask's size.
    pub fn of(&self, values: &AnyArray, call: Call) -> AnyArray {
        values.flatten().pick(&self.positions, 0, call)
    }

    /// The true elements up to each one.
    pub fn ranks(&self) -> Result<AnyArray> {
        scan(self.mask.cast(self.positions.dtype()?).into_node()?, ElementOp::Add, 0).map(AnyArray::of)
    }
}

/// The first of each run of equal elements in a vector.
pub(crate) fn starts_of_runs(sorted: &AnyArray, call: Call) -> Result<Selection> {
    let first = sorted.slice(s![..1]).ones_like().cast(DType::Bool);
    Selection::new(&AnyArray::concat([first, sorted.slice(s![1..]).ne(sorted.slice(s![..-1]))], 0), call)
}

/// For each of `len` places, the number of ascending ends that lie at it or before it.
fn runs_of(ends: &AnyArray, len: usize, call: Call) -> Result<AnyArray> {
    let device = ends.device()?;
    if !ends.node()?.queue.device.capabilities().runs_in_order {
        return Ok(insertion_points(ends.node()?, &counting(DType::I64, len, &device, call), Side::Right, call));
    }
    // A CPU's gathers are too slow for a search at each place.
    let dtype = position_type(ends.size()?);
    let marks = AnyArray::zeros(len, dtype, &device).into_node()?;
    let marks = sent(marks, ScatterOp::Add, &ends.cast(position_type(len)), &ends.ones_like().cast(dtype))?;
    scan(marks, ElementOp::Add, 0).map(AnyArray::of)
}

fn nonzero(node: &Arc<Node>, call: Call) -> Result<Vec<AnyArray>> {
    if node.shape.is_empty() {
        refuse!(call, Shape, "an array without axes has no indices");
    }
    let mut rest = Selection::new(&array(node).cast(DType::Bool), call)?.positions.cast(DType::I64);
    let mut indices = Vec::new();
    for &extent in node.shape[1..].iter().rev() {
        let outer = &rest / extent as u64;
        indices.push(rest - &outer * extent as u64);
        rest = outer;
    }
    Ok([rest].into_iter().chain(indices.into_iter().rev()).collect())
}

for_both! { impl<T: Element> {
    /// NumPy's `a[mask]`: what lies where the mask is true, along one new first axis. The mask has the shape of the
    /// array, or of its first axes. This evaluates the mask.
    fn take_where(node, call, [mask: bool]) -> T {
        if mask.dtype != DType::Bool {
            refuse!(call, Type, "the mask must be bool, not {},", mask.dtype);
        }
        let Some(rest) = node.shape.strip_prefix(&mask.shape[..]) else {
            refuse!(call, Index, "a mask of the shape {:?} doesn't fit the shape {:?}", mask.shape, node.shape);
        };
        let selection = Selection::new(&array(mask), call)?;
        let rows = [&[mask.size()], rest].concat();
        array(node).reshape(rows).pick(&selection.positions, 0, call).into_node()
    }

    /// As [`repeat`](Self::repeat), with a count for each position along the axis. This evaluates the counts.
    fn repeat_each(node, call, [counts: impl Integer], axis: impl Index) -> T {
        let axis = resolve(axis.get(), node.shape.len(), &node.shape, call)?;
        let counts = broadcast(counts, &node.shape[axis..=axis], call)?;
        let greatest = greatest_count(&counts, "counts", call)?.unwrap_or(0);
        shape::check_size(&[greatest, counts.size()], DType::Bool, call)?;
        let ends = array(&counts).cast(DType::I64).cumulative_sum(0);
        let mut shape = Dims::from_slice(&node.shape);
        shape[axis] = last_of(&ends, call)?;
        shape::check_size(&shape, node.dtype, call)?;
        if shape[axis] == 0 {
            return along(node, axis, 0, 0, 1, call);
        }
        array(node).pick(&runs_of(&ends, shape[axis], call)?, axis, call).into_node()
    }
}}

impl AnyArray {
    /// See [`Array::nonzero`].
    #[track_caller]
    pub fn nonzero(&self) -> Result<Vec<Self>> {
        nonzero(self.node()?, Call::new("nonzero"))
    }
}

impl<T: Element> Array<T> {
    /// For each axis, the indices of the elements that are true or not zero, in row-major order. This evaluates the array.
    #[track_caller]
    pub fn nonzero(&self) -> Result<Vec<Array<i64>>> {
        Ok(self.as_any().nonzero()?.into_iter().map(Array::new).collect())
    }
}
