//! Matrix products and their kin. Small and thin ones are sums of products, which fuse; the rest are a routine.

use std::sync::Arc;

use frit_fusion::{Dims, Routine, Window, WindowAxis};

use super::elementwise::conformed;
use super::reduce::working_type;
use super::view::{broadcast, edited};
use super::{array, for_both};
use crate::axes::{listed, resolve};
use crate::error::{Call, refuse};
use crate::graph::{Node, Op, Source};
use crate::operand::Argument;
use crate::{AnyArray, DType, Error, Index, Result, Shape, s, shape};

/// Up to so many multiplications in one product take less time than a launch of its own.
const MOST_FUSED_WORK: usize = 1 << 15;
/// A product that is no deeper than this, and no wider on one side, is bound by memory.
const MOST_FUSED_SIDE: usize = 16;
/// A CPU's product of up to so many elements would leave most of its lanes idle.
const MOST_SUMMED_RESULTS: usize = 16;
/// One of up to so many has too few tiles for the cores, so from this depth on they share that instead, in so many parts.
const MOST_PARTED_RESULTS: usize = 128 * 128;
const LEAST_PARTED_DEPTH: usize = 4096;
const PARTS: usize = 8;

/// The sums of the products along an axis, in the operands' type.
fn summed(left: &AnyArray, right: &AnyArray, axis: isize) -> Result<AnyArray> {
    Ok(match left.dtype()? {
        DType::Bool => (left & right).any(axis),
        dtype => (left.cast(working_type(dtype)) * right.cast(working_type(dtype))).sum(axis).cast(dtype),
    })
}

/// The product of two stacks of matrices that fit, in a result of this shape.
fn multiplied(left: &AnyArray, right: &AnyArray, shape: &Dims, call: Call) -> Result<AnyArray> {
    let model = left.node()?;
    let (batch, &[rows, columns]) = shape.split_last_chunk().expect("the result is a matrix");
    let dtype = model.dtype;
    let depth = model.shape[model.shape.len() - 1];
    let narrower = rows.min(columns);
    let is_tiny = (rows * columns).saturating_mul(depth) <= MOST_FUSED_WORK;
    let is_cpu = model.queue.device.capabilities().is_simd();
    let has_few_results = is_cpu && rows * columns <= MOST_SUMMED_RESULTS;
    if narrower <= 1 || is_tiny || has_few_results || depth.max(narrower) <= MOST_FUSED_SIDE {
        return summed(&left.expand_dims(-1), &right.expand_dims(-3), -2);
    }
    let has_library = |dtype| model.queue.device.library(dtype).map(|name| name.is_some()).map_err(Error::of_device);
    let product = |left: &AnyArray, right: &AnyArray| multiplied(left, right, shape, call);
    if dtype.is_complex() {
        let [a, b] = [left.real(), left.imag()];
        let [c, d] = [right.real(), right.imag()];
        return Ok((product(&a, &c)? - product(&b, &d)?).complex(product(&a, &d)? + product(&b, &c)?));
    } else if dtype == DType::Bool || (!has_library(dtype)? && dtype.is_half() && has_library(DType::F32)?) {
        return Ok(product(&left.cast(DType::F32), &right.cast(DType::F32))?.cast(dtype));
    } else if is_cpu
        && batch.is_empty()
        && rows * columns <= MOST_PARTED_RESULTS
        && depth >= LEAST_PARTED_DEPTH
        && dtype.size() >= 4
    {
        return multiplied_in_parts(left, right, shape, call);
    }
    let factor = |(factor, matrix): (&AnyArray, [usize; 2])| {
        broadcast(factor.node()?, &[batch, &matrix].concat(), call).map(Source::Node)
    };
    let operands = [(left, [rows, depth]), (right, [depth, columns])].into_iter().map(factor).collect::<Result<_>>()?;
    Ok(AnyArray::new(Node::pending(model.queue, dtype, shape.clone(), Op::Routine(Routine::Product), operands)))
}

/// The product of two matrices, as the sum of the products of their parts along the depth.
fn multiplied_in_parts(left: &AnyArray, right: &AnyArray, shape: &Dims, call: Call) -> Result<AnyArray> {
    let depth = right.shape()?[0];
    let len = depth / PARTS;
    let parted = |factor: &AnyArray, axis: usize| {
        let split = |window: &mut Window| {
            window.axes[axis] = WindowAxis::new(len, axis, 1);
            window.axes.insert(0, WindowAxis::new(PARTS, axis, len as isize));
        };
        edited(factor.node()?, call, split).map(AnyArray::of)
    };
    let stack = [PARTS, shape[0], shape[1]].into_iter().collect();
    let sum = multiplied(&parted(left, 1)?, &parted(right, 0)?, &stack, call)?.sum(0).cast(left.dtype()?);
    if depth == len * PARTS {
        return Ok(sum);
    }
    Ok(sum + multiplied(&left.slice(s![.., len * PARTS..]), &right.slice(s![len * PARTS..]), shape, call)?)
}

fn matmul(left: &Arc<Node>, right: &Arc<Node>, call: Call) -> Result<Arc<Node>> {
    conformed(Argument::node(right), left.queue, left.dtype, call)?;
    let a = if left.shape.len() == 1 { array(left).expand_dims(0) } else { array(left) };
    let b = if right.shape.len() == 1 { array(right).expand_dims(1) } else { array(right) };
    let fitted = a.node()?.shape.split_last_chunk().zip(b.node()?.shape.split_last_chunk());
    let fitted = fitted.and_then(|((ours, &[rows, depth]), (theirs, &[other_depth, columns]))| {
        Some((shape::broadcast(ours, theirs).filter(|_| depth == other_depth)?, [rows, columns]))
    });
    let Some((mut shape, matrix)) = fitted else {
        refuse!(call, Shape, "shapes {:?} and {:?} can't be multiplied as matrices", left.shape, right.shape);
    };
    let whole = shape.iter().copied().chain(matrix).collect::<Dims>();
    shape::check_size(&whole, left.dtype, call)?;
    shape.extend(
        [left, right].iter().zip(matrix).filter(|(factor, _)| factor.shape.len() > 1).map(|(_, extent)| extent),
    );
    multiplied(&a, &b, &whole, call)?.reshape(&shape[..]).into_node()
}

for_both! { impl<T: Numeric> {
    /// The matrix products of the last two axes; the others broadcast. A vector counts as a row on the left and as a
    /// column on the right. Floats are multiplied in full precision, the 16-bit ones in `f32`, and integers wrap.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// # let device = Device::preferred()?;
    /// let x = Array::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [2, 2], &device);
    /// assert_eq!(x.matmul(&x.transpose()).to_vec()?, [5.0, 11.0, 11.0, 25.0]);
    /// # Ok::<(), frit::Error>(())
    /// ```
    fn matmul(node, call, [other: T]) -> T {
        matmul(node, other, call)
    }

    /// The dot products along an axis, counted from the end of each array; the others broadcast. This array is conjugated.
    fn vecdot(node, call, [other: T], axis: impl Index) -> T {
        conformed(Argument::node(other), node.queue, node.dtype, call)?;
        let shorter = if other.shape.len() < node.shape.len() { &other.shape } else { &node.shape };
        let back = shorter.len() - resolve(axis.get(), shorter.len(), shorter, call)?;
        let [ours, theirs] = [node, other].map(|node| node.shape[node.shape.len() - back]);
        if ours != theirs || shape::broadcast(&node.shape, &other.shape).is_none() {
            refuse!(call, Shape, "shapes {:?} and {:?} have no dot products along axis -{back}", node.shape, other.shape);
        }
        summed(&array(node).conj(), &array(other), -back.cast_signed())?.into_node()
    }

    /// The sums of the products over pairs of axes, one of each array. The result has this array's other axes, and then
    /// those of the other.
    fn tensordot(node, call, [other: T], axes: impl Shape, other_axes: impl Shape) -> T {
        let ours = listed(&axes.extents(), &node.shape, call)?;
        let theirs = listed(&other_axes.extents(), &other.shape, call)?;
        let extents = |node: &Node, axes: &Dims| axes.iter().map(|&axis| node.shape[axis]).collect::<Dims>();
        if extents(node, &ours) != extents(other, &theirs) {
            refuse!(call, Shape, "axes {ours:?} of the shape {:?} don't match axes {theirs:?} of {:?}", node.shape, other.shape);
        }
        let rest = |node: &Node, axes: &Dims| (0..node.shape.len()).filter(|axis| !axes.contains(axis)).collect::<Dims>();
        let matrix = |node: &Arc<Node>, groups: [&Dims; 2]| {
            let sides = groups.map(|axes| extents(node, axes).iter().product::<usize>());
            array(node).permute_dims([&groups[0][..], groups[1]].concat()).reshape(sides).into_node()
        };
        let rows = rest(node, &ours);
        let columns = rest(other, &theirs);
        let shape = [&extents(node, &rows)[..], &extents(other, &columns)].concat();
        shape::check_size(&shape, node.dtype, call)?;
        array(&matmul(&matrix(node, [&rows, &ours])?, &matrix(other, [&theirs, &columns])?, call)?).reshape(shape).into_node()
    }
}}
