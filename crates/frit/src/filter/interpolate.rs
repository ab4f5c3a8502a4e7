//! An array's values between its elements.

use super::windows::{stored, summing_type};
use super::{Border, constant};
use crate::any::{gather_unchecked, position_type};
use crate::error::{Call, refuse};
use crate::{AnyArray, DType, Padding, Result};

/// How [`map_coordinates`](crate::ndimage::map_coordinates) finds a value between elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// That of the nearest, or of the later of two: SciPy's order 0.
    Nearest,
    /// Linearly along each axis: order 1.
    Linear,
}

/// Coordinates moved to within one element of the array, where they have the same values.
fn brought_near(at: &AnyArray, extent: usize, border: Border) -> AnyArray {
    let len = extent as f64;
    let reflected = |half: f64| {
        let period = 2.0 * (len - 1.0) + 4.0 * half;
        let turned = (at + half).remainder(period);
        // As in SciPy, a tie just past the last element goes outwards.
        (at.gt(0.0) & turned.lt(len)).select(&turned, turned.minimum(period - &turned)) - half
    };
    let moved = match border {
        Border::Constant(_) => return at.clip(-1.0, len),
        _ if extent == 1 => return at.clip(0.0, 0.0),
        Border::Continued(Padding::Edge) => return at.clip(0.0, len - 1.0),
        Border::Continued(Padding::Reflect) => reflected(0.0),
        Border::Continued(Padding::Symmetric) => reflected(0.5),
        Border::Continued(Padding::Wrap) => at.remainder(len),
    };
    (at.lt(0.0) | at.gt(len - 1.0)).select(moved, at)
}

/// The element that stands at an index which is at most two beyond the edges.
fn within(index: &AnyArray, extent: usize, border: Border) -> AnyArray {
    let len = extent as i64;
    let past_the_end = match border {
        Border::Continued(Padding::Wrap) => index - len,
        Border::Continued(Padding::Reflect) => 2 * (len - 1) - index,
        _ => return index.clip(0, len - 1),
    };
    index.ge(len).select(past_the_end, index).clip(0, len - 1)
}

/// The values in the type of sums, or at the nearest elements in their own.
fn values_at(
    x: &AnyArray,
    coordinates: &[AnyArray],
    how: Interpolation,
    border: Border,
    call: Call,
) -> Result<AnyArray> {
    let shape = x.shape()?;
    let dtype =
        if how == Interpolation::Linear || !x.dtype()?.real().is_float() { summing_type(x)? } else { x.dtype()? };
    // For each corner of the cell: its indices, its weights, and whether it lies in the array.
    let mut corners = vec![(Vec::new(), Vec::new(), Vec::new())];
    for (at, &extent) in coordinates.iter().zip(&shape) {
        let at = brought_near(at, extent, border);
        let floor = if how == Interpolation::Nearest { &at + 0.5 } else { at.clone() }.floor();
        let index = floor.cast(position_type(extent + 2));
        let share = (at - floor).cast(dtype.real()).cast(dtype);
        let ends = match how {
            Interpolation::Nearest => vec![(index, None)],
            Interpolation::Linear => vec![(index.clone(), Some(1.0 - &share)), (index + 1, Some(share))],
        };
        let pairs = corners.iter().flat_map(|corner| ends.iter().map(move |end| (corner.clone(), end)));
        corners = pairs
            .map(|((mut indices, mut weights, mut tests), (index, weight))| {
                indices.push(within(index, extent, border));
                weights.extend(weight.clone());
                tests.push(index.ge(0) & index.lt(extent as u64));
                (indices, weights, tests)
            })
            .collect();
    }
    let term = |(indices, weights, tests): (Vec<AnyArray>, Vec<AnyArray>, Vec<AnyArray>)| {
        let mut value = AnyArray::new(gather_unchecked(x, 0, &indices, call)).cast(dtype);
        if let (Border::Constant(outside), Some(is_inside)) = (border, tests.into_iter().reduce(|a, b| a & b)) {
            value = is_inside.select(value, constant(outside, dtype));
        }
        weights.into_iter().fold(value, |value, weight| value * weight)
    };
    Ok(corners.into_iter().map(term).reduce(|sum, term| sum + term).expect("a cell has a corner"))
}

/// The values in some type. An integer type takes the nearest that it has.
pub fn interpolated(
    x: &AnyArray,
    coordinates: &AnyArray,
    how: Interpolation,
    border: Border,
    dtype: DType,
    call: Call,
) -> Result<AnyArray> {
    /// The corners of a cell double with each axis.
    const MOST_LINEAR_AXES: usize = 8;
    let node = x.node()?;
    let given = coordinates.node_beside(node, call)?;
    if given.shape.first() != Some(&node.shape.len()) || node.shape.is_empty() || node.size() == 0 {
        refuse!(
            call,
            Shape,
            "coordinates of the shape {:?} don't begin with one for each axis of {:?}, or that is empty,",
            given.shape,
            node.shape
        );
    } else if !matches!(given.dtype, DType::F32 | DType::F64) {
        refuse!(call, Type, "the coordinates must be f32 or f64, not {},", given.dtype);
    } else if how == Interpolation::Linear && node.shape.len() > MOST_LINEAR_AXES {
        refuse!(call, Size, "at most {MOST_LINEAR_AXES} axes can be interpolated, not {},", node.shape.len());
    }
    let values = values_at(&x.clone(), &coordinates.clone().unstack(0)?, how, border, call)?;
    Ok(if dtype.is_integer() {
        (values.abs() + 0.5).floor().copysign(&values).cast(dtype)
    } else {
        stored(&values, dtype)
    })
}
