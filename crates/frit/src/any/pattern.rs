//! Repetitions, windows, diagonals and triangles: index patterns that are composed of views, and fuse as those do.

use std::sync::Arc;

use frit_fusion::{Dims, ElementOp, Window, WindowAxis};

use super::create::{counting, position_type};
use super::elementwise::{apply, cast, check_devices};
use super::for_both;
use super::view::{along, edited, reshaped, view};
use crate::axes::resolve;
use crate::element::sealed::Element as _;
use crate::error::{Call, refuse};
use crate::graph::{Node, Queue};
use crate::operand::{Argument, Scalar};
use crate::{AnyArray, Array, DType, Device, Element, Index, Result, Shape, shape};

/// An axis `count` times as long: all of it again and again, or with `each` element by element.
fn repeated(node: &Arc<Node>, axis: usize, count: usize, each: bool, call: Call) -> Result<Arc<Node>> {
    if count == 1 {
        return Ok(node.clone());
    }
    let spread = edited(node, call, |window| window.axes.insert(axis + usize::from(each), WindowAxis::repeat(count)))?;
    let mut shape = node.shape.clone();
    shape[axis] *= count;
    reshaped(&spread, shape)
}

/// The extents of the last two axes.
fn matrix_shape(shape: &[usize], call: Call) -> Result<[usize; 2]> {
    match shape.last_chunk() {
        Some(&matrix) => Ok(matrix),
        None => refuse!(call, Shape, "the shape {shape:?} has fewer than two axes"),
    }
}

/// Compares each element's column less its row with an offset.
fn by_diagonal(queue: &'static Queue, shape: &[usize], op: ElementOp, offset: isize, call: Call) -> Result<Arc<Node>> {
    let [rows, columns] = matrix_shape(shape, call)?;
    let dtype = position_type(rows.max(columns));
    let [row, column] = [rows, columns].map(|len| counting(dtype, len, &Device::at(queue), call));
    let row = reshaped(row.node()?, Dims::from_slice(&[rows, 1]))?;
    let diagonal = apply(ElementOp::Sub, [Argument::Array(column), Argument::node(&row)], call);
    let offset = (offset as i64).clamp(-(rows as i64), columns as i64).scalar();
    apply(op, [Argument::Array(diagonal), Argument::Scalar(offset)], call).into_node()
}

fn triangle(node: &Arc<Node>, op: ElementOp, offset: isize, call: Call) -> Result<Arc<Node>> {
    let kept = by_diagonal(node.queue, &node.shape, op, offset, call)?;
    let zero = Scalar::zero_or_one(node.dtype, false);
    apply(ElementOp::Select, [Argument::node(&kept), Argument::node(node), Argument::Scalar(zero)], call).into_node()
}

for_both! { impl<T: Element> {
    /// The whole array repeated so often along each axis. The counts and the shape are aligned at their ends.
    fn tile(node, call, counts: impl Shape) -> T {
        let counts = shape::checked(&counts.extents(), node.dtype, call)?;
        let leading = std::iter::repeat_n(1, counts.len().saturating_sub(node.shape.len()));
        let node = reshaped(node, leading.chain(node.shape.iter().copied()).collect())?;
        let axes = node.shape.len() - counts.len()..;
        axes.zip(counts).try_fold(node, |node, (axis, count)| repeated(&node, axis, count, false, call))
    }

    /// The array with each element `count` times in a row along an axis.
    fn repeat(node, call, count: usize, axis: impl Index) -> T {
        repeated(node, resolve(axis.get(), node.shape.len(), &node.shape, call)?, count, true, call)
    }

    /// Every window of these sizes that fits in the last axes. Those then count the windows, and new ones after them
    /// run through each: a shape `[9, 9]` with sizes `[2, 3]` gives `[8, 7, 2, 3]`.
    fn sliding_windows(node, call, sizes: impl Shape) -> T {
        let sizes = shape::checked(&sizes.extents(), node.dtype, call)?;
        let fits = |&first: &usize| sizes.iter().zip(&node.shape[first..]).all(|(size, extent)| size <= extent);
        let Some(first) = node.shape.len().checked_sub(sizes.len()).filter(fits) else {
            refuse!(call, Shape, "windows of {sizes:?} don't fit in the shape {:?}", node.shape);
        };
        edited(node, call, |window| {
            for (axis, size) in (first..).zip(sizes) {
                window.axes[axis] = WindowAxis::new(node.shape[axis] - size + 1, axis, 1);
                window.axes.push(WindowAxis::new(size, axis, 1));
            }
        })
    }

    /// A diagonal of the last two axes, which become one. An offset above 0 is above the main diagonal.
    fn diagonal(node, call, offset: impl Index) -> T {
        let [rows, columns] = matrix_shape(&node.shape, call)?;
        let offset = offset.get();
        let row = offset.min(0).unsigned_abs().min(rows);
        let column = offset.max(0).unsigned_abs().min(columns);
        let last = node.shape.len() - 2;
        let flat = reshaped(node, node.shape[..last].iter().copied().chain([rows * columns]).collect())?;
        along(&flat, last, row * columns + column, (rows - row).min(columns - column), columns as isize + 1, call)
    }

    /// The array with its last two axes swapped.
    fn matrix_transpose(node, call) -> T {
        matrix_shape(&node.shape, call)?;
        edited(node, call, |window| window.axes.swap(node.shape.len() - 2, node.shape.len() - 1))
    }

    /// The array with zeros above a [diagonal](Self::diagonal).
    fn tril(node, call, offset: impl Index) -> T {
        triangle(node, ElementOp::Le, offset.get(), call)
    }

    /// The array with zeros below a [diagonal](Self::diagonal).
    fn triu(node, call, offset: impl Index) -> T {
        triangle(node, ElementOp::Ge, offset.get(), call)
    }

    /// Each element less the one before it along an axis, `order` times over. For `bool`, whether the two differ.
    fn diff(node, call, order: usize, axis: impl Index) -> T {
        let axis = resolve(axis.get(), node.shape.len(), &node.shape, call)?;
        let op = if node.dtype == DType::Bool { ElementOp::Ne } else { ElementOp::Sub };
        if order >= node.shape[axis] {
            return along(node, axis, 0, 0, 1, call);
        }
        (0..order).try_fold(node.clone(), |node, _| {
            let [later, earlier] = [1, 0].map(|start| along(&node, axis, start, node.shape[axis] - 1, 1, call));
            apply(op, [Argument::node(&later?), Argument::node(&earlier?)], call).into_node()
        })
    }
}}

impl AnyArray {
    /// See [`Array::eye`].
    #[track_caller]
    pub fn eye(shape: [usize; 2], offset: impl Index, dtype: DType, device: &Device) -> Self {
        let call = Call::new("eye");
        Self::new(
            by_diagonal(device.0, &shape, ElementOp::Eq, offset.get(), call).and_then(|on| cast(&on, dtype, call)),
        )
    }

    /// See [`Array::meshgrid`].
    #[track_caller]
    pub fn meshgrid(vectors: &[&Self]) -> Vec<Self> {
        let call = Call::new("meshgrid");
        let axis_of = |nth: usize| if nth < 2 && vectors.len() > 1 { 1 - nth } else { nth };
        let extent = |axis| {
            let node = vectors[axis_of(axis)].node()?;
            check_devices(vectors[0].node()?, node, call)?;
            let [len] = node.shape[..] else { refuse!(call, Shape, "the shape {:?} isn't a vector's", node.shape) };
            Ok(len)
        };
        let shape = (0..vectors.len()).map(extent).collect::<Result<Dims>>();
        let grid = |(nth, vector): (usize, &&Self)| {
            let axes = shape.clone()?.into_iter().enumerate();
            let axes = axes.map(|(axis, extent)| WindowAxis::new(extent, 0, (axis == axis_of(nth)).into()));
            view(vector.node()?, Window { axes: axes.collect(), start: Dims::from_elem(0, 1) }, call)
        };
        vectors.iter().enumerate().map(grid).map(Self::new).collect()
    }
}

impl<T: Element> Array<T> {
    /// A matrix with ones on a [diagonal](Self::diagonal), and zeros elsewhere. It takes no memory until it is stored.
    #[track_caller]
    pub fn eye(shape: [usize; 2], offset: impl Index, device: &Device) -> Self {
        Self::new(AnyArray::eye(shape, offset, T::DTYPE, device))
    }

    /// The coordinates of every point of a grid, from a vector for each dimension. As in NumPy, the first two change
    /// places in the shape: `x` runs along the rows, and `y` down the columns.
    #[track_caller]
    pub fn meshgrid<const N: usize>(vectors: [&Self; N]) -> [Self; N] {
        let mut grids = AnyArray::meshgrid(&vectors.map(Self::as_any)).into_iter();
        vectors.map(|_| Self::new(grids.next().expect("there is a grid for each vector")))
    }
}
