//! Counting values into bins, which is a scatter of ones.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::create::{counting, position_type};
use super::elementwise::conformed;
use super::gather::check_integers;
use super::reduce::{check_floats, check_ordered};
use super::scatter::scattered;
use super::search::{check_vector, insertion_points};
use super::view::broadcast;
use super::{array, for_both};
use crate::error::{Call, refuse};
use crate::graph::Node;
use crate::operand::Argument;
use crate::{AnyArray, Array, DType, Device, Float, Integer, Numeric, Ordered, Result, Scatter, Side, shape};

/// The sums of the weights that come to each of `len` bins. One whose bin is -1 is dropped.
fn totals(bins: &AnyArray, weights: &AnyArray, len: usize, call: Call) -> Result<Arc<Node>> {
    shape::check_size(&[len], weights.dtype()?, call)?;
    let zeros = AnyArray::zeros(len, weights.dtype()?, &bins.device()?).into_node()?;
    scattered(zeros, Scatter::Add, &bins.cast(position_type(len)), weights, call)
}

fn counts(bins: &AnyArray, len: usize, call: Call) -> Result<Arc<Node>> {
    let ones = bins.ones_like().cast(position_type(bins.size()?));
    array(&totals(bins, &ones, len, call)?).cast(DType::I64).into_node()
}

/// The greatest of some integers, of which none may be negative. This evaluates them.
pub(super) fn greatest_count(node: &Arc<Node>, what: &str, call: Call) -> Result<Option<usize>> {
    check_integers(node, what, call)?;
    if node.size() == 0 {
        return node.verdict().map(|()| None);
    }
    node.check_readable(call)?;
    let extremes =
        AnyArray::stack([array(node).min(..), array(node).max(..)], 0).cast(DType::I64).typed::<i64>().to_vec()?;
    if node.dtype.is_signed() && extremes[0] < 0 {
        refuse!(call, Index, "the {what} must not be negative, and one is {}", extremes[0]);
    }
    Ok(Some(usize::try_from(extremes[1].cast_unsigned()).unwrap_or(usize::MAX)))
}

fn bin_count(node: &Arc<Node>, least_len: usize, call: Call) -> Result<usize> {
    Ok(greatest_count(node, "values", call)?.map_or(0, |greatest| greatest.saturating_add(1)).max(least_len))
}

/// The counts and the edges.
fn histogram(node: &Arc<Node>, bins: usize, range: RangeInclusive<f64>, call: Call) -> Result<[AnyArray; 2]> {
    check_floats(node, call)?;
    let (low, high) = range.into_inner();
    if bins == 0 || !(low < high && (high - low).is_finite()) {
        refuse!(call, Shape, "the range from {low} to {high} can't be cut into {bins} bins");
    }
    let device = Device::at(node.queue);
    let x = array(node);
    let wide = super::reduce::working_type(node.dtype);
    let wide = if node.queue.device.capabilities().has_f64 { [DType::F64, wide] } else { [wide; 2] };
    let steps = counting(position_type(bins), bins.saturating_add(1), &device, call);
    let edges =
        steps.eq(bins as u64).select(high, steps.cast(wide[0]) * ((high - low) / bins as f64) + low).cast(node.dtype);
    // Arithmetic finds the bin or a neighbour, unless the bins are hardly wider than the floats are apart.
    let spacing = low.abs().max(high.abs()) * if wide[1] == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let scale = bins as f64 / (high - low);
    if node.dtype.is_half() || spacing * scale > 0.125 || !(1e-30..1e30).contains(&scale) || spacing > 1e30 {
        return Ok([AnyArray::new(between_edges(node, edges.node()?, call)), edges]);
    }
    crate::eval(&edges)?;
    let last = bins as u64 - 1;
    let edge = |bin: &AnyArray| edges.pick(bin, 0, call);
    let near = ((&x - low) * scale).cast(steps.dtype()?).clip(0, last);
    let bin = x.lt(edge(&near)).select(&near - 1, x.ge(edge(&(&near + 1))).select((&near + 1).minimum(last), &near));
    let is_inside = x.ge(low) & x.le(high);
    Ok([AnyArray::new(counts(&is_inside.select(bin, -1), bins, call)), edges])
}

/// The bin of each element, or -1.
fn bins_between(x: &AnyArray, edges: &Arc<Node>, call: Call) -> AnyArray {
    let bin = (insertion_points(edges, x, Side::Right, call) - 1).minimum(edges.size() as u64 - 2);
    x.le(array(edges).slice(crate::s![-1])).select(bin, -1)
}

fn between_edges(node: &Arc<Node>, edges: &Arc<Node>, call: Call) -> Result<Arc<Node>> {
    counts(&bins_between(&array(node), edges, call), edges.size() - 1, call)
}

/// The counts or the sums of weights in a grid, given the points' coordinates and the edges along each axis.
fn grid(axes: &[[&AnyArray; 2]], weights: Option<&AnyArray>, call: Call) -> Result<Arc<Node>> {
    let Some([first, _]) = axes.first() else { refuse!(call, Shape, "a histogram needs an axis") };
    let first = first.node()?;
    let mut shape = Vec::new();
    for [_, edges] in axes {
        match check_vector(edges.node_beside(first, call)?, "edges", call)? {
            0 | 1 => refuse!(call, Shape, "a histogram needs two edges or more along each axis"),
            len => shape.push(len - 1),
        }
    }
    shape::check_size(&shape, DType::I64, call)?;
    let len = shape.iter().product();
    let mut cells = array(first).zeros_like().cast(position_type(len));
    for ([coordinates, edges], &extent) in axes.iter().zip(&shape) {
        let node = coordinates.node_beside(first, call)?;
        check_ordered(node, call)?;
        conformed(Argument::node(edges.node()?), node.queue, node.dtype, call)?;
        if node.shape != first.shape {
            refuse!(call, Shape, "the coordinates have the shapes {:?} and {:?}", first.shape, node.shape);
        }
        let bins = bins_between(coordinates, edges.node()?, call).cast(position_type(len));
        cells = cells.minimum(&bins).lt(0).select(-1, &cells * extent as u64 + &bins);
    }
    let flat = match weights {
        Some(weights) => {
            totals(&cells, &array(&broadcast(weights.node_beside(first, call)?, &first.shape, call)?), len, call)?
        }
        None => counts(&cells, len, call)?,
    };
    array(&flat).reshape(shape).into_node()
}

for_both! { impl<T: Integer> {
    /// How often each of 0, 1, 2 and so on occurs, up to the greatest element, or further to make `least_len` counts.
    /// A negative element is an error. This evaluates the array.
    fn bincount(node, call, least_len: usize) -> i64 {
        counts(&array(node), bin_count(node, least_len, call)?, call)
    }
}}

for_both! { impl<T: Ordered> {
    /// The number of elements from each of some ascending edges up to the next. The last bin includes its end too.
    fn histogram_between(node, call, [edges: T]) -> i64 {
        check_ordered(node, call)?;
        conformed(Argument::node(edges), node.queue, node.dtype, call)?;
        if check_vector(edges, "edges", call)? < 2 {
            refuse!(call, Shape, "there must be at least two edges");
        }
        between_edges(node, edges, call)
    }
}}

impl AnyArray {
    /// See [`Array::bincount_weighted`].
    #[track_caller]
    pub fn bincount_weighted(&self, weights: &Self, least_len: usize) -> Self {
        let call = Call::new("bincount_weighted");
        Self::new(self.node().and_then(|node| {
            let weights = array(&broadcast(weights.node_beside(node, call)?, &node.shape, call)?);
            totals(self, &weights.clone(), bin_count(node, least_len, call)?, call)
        }))
    }

    /// See [`Array::histogram_grid`] and [`Array::histogram_grid_weighted`].
    #[track_caller]
    pub fn histogram_grid(axes: &[[&Self; 2]], weights: Option<&Self>) -> Self {
        Self::new(grid(axes, weights, Call::new("histogram_grid")))
    }

    /// See [`Array::histogram`].
    #[track_caller]
    pub fn histogram(&self, bins: usize, range: RangeInclusive<f64>) -> (Self, Self) {
        let call = Call::new("histogram");
        Self::several(self.node().and_then(|node| histogram(node, bins, range, call))).into()
    }
}

impl<T: Integer> Array<T> {
    /// As [`bincount`](Self::bincount), but each element adds its weight, as [`Scatter::Add`] does.
    #[track_caller]
    pub fn bincount_weighted<W: Numeric>(&self, weights: &Array<W>, least_len: usize) -> Array<W> {
        Array::new(self.as_any().bincount_weighted(weights.as_any(), least_len))
    }
}

impl<T: Ordered> Array<T> {
    /// The number of points in each cell of a grid. For each of its axes there are the points' coordinates, and edges as for
    /// [`histogram_between`](Self::histogram_between).
    ///
    /// ```
    /// # use frit::prelude::*;
    /// # let device = Device::preferred()?;
    /// let [x, y, edges] = [[0, 1, 1], [1, 0, 0], [0, 1, 2]].map(|values| Array::from_slice(&values, 3, &device));
    /// assert_eq!(Array::histogram_grid([[&x, &edges], [&y, &edges]]).to_vec()?, [0, 1, 2, 0]);
    /// # Ok::<(), frit::Error>(())
    /// ```
    #[track_caller]
    pub fn histogram_grid<const N: usize>(axes: [[&Self; 2]; N]) -> Array<i64> {
        Array::new(AnyArray::histogram_grid(&axes.map(|axis| axis.map(Self::as_any)), None))
    }

    /// As [`histogram_grid`](Self::histogram_grid), but each point adds its weight, as [`Scatter::Add`] does.
    #[track_caller]
    pub fn histogram_grid_weighted<W: Numeric, const N: usize>(axes: [[&Self; 2]; N], weights: &Array<W>) -> Array<W> {
        Array::new(AnyArray::histogram_grid(&axes.map(|axis| axis.map(Self::as_any)), Some(weights.as_any())))
    }
}

impl<T: Float> Array<T> {
    /// The number of elements in each of so many equal bins, and the bins' edges. A bin includes its start, and the last
    /// one its end too. Elements outside the range, and NaNs, are left out.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// # let device = Device::preferred()?;
    /// let x = Array::from_slice(&[0.5f32, 1.5, 2.0, 7.0], 4, &device);
    /// let (counts, edges) = x.histogram(2, 0.0..=2.0);
    /// assert_eq!((counts.to_vec()?, edges.to_vec()?), (vec![1, 2], vec![0.0, 1.0, 2.0]));
    /// # Ok::<(), frit::Error>(())
    /// ```
    #[track_caller]
    pub fn histogram(&self, bins: usize, range: RangeInclusive<f64>) -> (Array<i64>, Self) {
        let (counts, edges) = self.as_any().histogram(bins, range);
        (Array::new(counts), Self::new(edges))
    }
}
