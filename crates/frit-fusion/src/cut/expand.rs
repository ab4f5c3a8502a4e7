//! Computes a node at a point: gives the item its definition, and asks for the operands at the points that follow.

use smallvec::{SmallVec, smallvec};

use super::cluster::{Cluster, Definition, InnerLoop, Item, Location, Point};
use super::index::{AtomId, Bound, Index, Space};
use super::{Cutter, Use, copies_of, is_unrolled};
use crate::computation::{Dims, Shape, Strided, View};
use crate::graph::reduction::Reduction;
use crate::graph::{Graph, Kind, NodeId};
use crate::size::Size;

/// The loop in which a reduction would run, were it one of a cluster's own.
pub(super) struct Fit {
    pub outer: Dims<AtomId>,
    /// The domain's axes that the result is broadcast along. If there are any, they are the loop's.
    swept: Dims<AtomId>,
    limit: Option<Index>,
}

impl Cluster {
    /// How the reduction `id` at a point joins the inner loop, if it can without any of it being computed twice.
    pub(super) fn inner_loop(&self, point: &Point, graph: &Graph, id: NodeId, reduction: &Reduction) -> Option<Fit> {
        let node = &graph.nodes[id];
        let used = self.axes_at(point);
        let (outer, swept): (Dims<_>, Dims<_>) =
            self.axes.iter().copied().partition(|&axis| self.set_of(&[axis]) & used != 0);
        if self.scatter().is_some()
            || self.is_inlined()
            || !point.guard.is_empty()
            || used != self.set_of(&outer)
            || self.space.size(&outer) > node.size()
        {
            return None;
        }
        let operand = &graph.nodes[node.operands[0]].shape;
        let reduced = (0..operand.len()).filter(|axis| reduction.axes.contains(axis)).map(|axis| operand[axis]);
        let fits = match swept.is_empty() {
            true => !reduction.is_short(),
            false => {
                let extents = swept.iter().map(|&axis| self.space.extent(axis));
                reduction.chunk.is_none() && reduced.filter(|&extent| extent > 1).eq(extents)
            }
        };
        let limit = reduction.chunk.map(|chunk| Index::constant(reduction.len).plus(-chunk, &point.map[0]));
        let agrees = self.inner.as_ref().is_none_or(|inner| {
            (inner.style, &inner.outer, &inner.limit) == (reduction.style, &outer, &limit)
                && self.space.size(&inner.axes) == reduction.steps()
        });
        (fits && agrees).then_some(Fit { outer, swept, limit })
    }
}

impl Cutter<'_> {
    pub(super) fn inner_loop(&self, at: Use, reduction: &Reduction) -> Option<Fit> {
        let cluster = &self.clusters[at.cluster];
        cluster.inner_loop(self.point(at), self.graph, cluster.items[at.item].node, reduction)
    }

    pub(super) fn expand(&mut self, at: Use) {
        let item = &self.clusters[at.cluster].items[at.item];
        let Item { node: id, mut times, mut copies, .. } = *item;
        let point = item.point.clone();
        let graph = self.graph;
        let node = &graph.nodes[id];
        let words = self.words(id, &point);
        let cost = self.code_size(id, times, copies);
        let mut operands = &node.operands[..];
        let work = times.saturating_mul(self.work_of(id));
        let source = node.operands.first().map_or(&[][..], |&operand| &graph.nodes[operand].shape);
        let moved = |map: Vec<Index>| Point { map: map.into(), guard: point.guard.clone() };
        let alike = |&operand: &NodeId| match graph.nodes[operand].shape.is_empty() {
            true => Point { map: self.no_axes.clone(), guard: point.guard.clone() },
            false => point.clone(),
        };
        let space = &mut self.clusters[at.cluster].space;

        let (definition, points): (_, SmallVec<[Point; 3]>) = match &node.kind {
            Kind::Input(input) => (
                Definition::Load(Location::Input(input.clone()), Index::dot(point.map.iter(), &input.layout.strides)),
                smallvec![],
            ),
            Kind::Scalar(scalar) => (Definition::Scalar(*scalar), smallvec![]),
            Kind::Iota => (Definition::Position(point.map[0].clone()), smallvec![]),
            Kind::Element(op) => (Definition::Element(*op), node.operands.iter().map(alike).collect()),
            Kind::Call(callee) => (Definition::Call(*callee), node.operands.iter().map(alike).collect()),
            Kind::View(view) => (Definition::Same, smallvec![moved(Index::through(view, &point.map))]),
            &Kind::Index { extent, check } => (Definition::Index { extent, check }, smallvec![point.clone()]),
            Kind::Gather(view, axes) => {
                let mut map = Index::through(view, &point.map);
                for (&axis, &indices) in axes.iter().zip(&node.operands[1..]) {
                    let shape = &graph.nodes[indices].shape;
                    let own = point
                        .map
                        .iter()
                        .zip(shape)
                        .map(|(index, &extent)| if extent > 1 { index.clone() } else { Index::default() });
                    let own = moved(own.collect());
                    let position = Index::dot(own.map.iter(), &Strided::row_major(shape));
                    let item = self.need(at.cluster, indices, own, times, copies);
                    map[axis] = self.clusters[at.cluster].space.item(item, position, source[axis]);
                }
                (Definition::Same, smallvec![moved(map)])
            }
            Kind::Routine(..) => unreachable!("a routine has a cluster of its own"),
            Kind::Reshape => {
                let position = Index::dot(point.map.iter(), &Strided::row_major(&node.shape));
                (Definition::Same, smallvec![moved(space.unravel(&position, source))])
            }
            &Kind::Roll { axis, shift } => {
                let mut map = point.map.to_vec();
                map[axis] = space.wrap(&map[axis], shift, node.shape[axis]);
                (Definition::Same, smallvec![moved(map)])
            }
            Kind::Overlay(region) => match point_in_region(space, &point, &node.shape, region) {
                None => (Definition::Same, smallvec![point.clone()]),
                Some((bounds, inside)) if bounds.is_empty() => {
                    operands = &operands[1..];
                    (Definition::Same, smallvec![inside])
                }
                Some((bounds, inside)) => (Definition::Inside(bounds), smallvec![point.clone(), inside]),
            },
            Kind::Redirect(views) => {
                (Definition::Same, smallvec![moved(redirected(space, &point, &node.shape, views))])
            }
            Kind::Reduce(reduction) => {
                let fit = self.inner_loop(at, reduction);
                let is_unrolled = is_unrolled(reduction, times);
                copies *= copies_of(reduction, times);
                if fit.is_some() {
                    times = times.at_most(node.size());
                }
                times = times.saturating_mul(reduction.steps());
                let (definition, map) =
                    reduce(&mut self.clusters[at.cluster], &point, source, reduction, fit, is_unrolled);
                (definition, smallvec![moved(map); node.operands.len()])
            }
        };

        let cluster = &mut self.clusters[at.cluster];
        cluster.cost += cost;
        cluster.work = cluster.work.saturating_add(work);
        cluster.words -= if node.operands.is_empty() { 0 } else { words };
        let operands = operands.iter().zip(points);
        let operands = operands.map(|(&operand, point)| self.need(at.cluster, operand, point, times, copies)).collect();
        let item = &mut self.clusters[at.cluster].items[at.item];
        (item.definition, item.operands) = (definition, operands);
    }
}

/// The bounds under which a point of an array lies in a region without gaps, and its point there. Bounds that always
/// hold are left out, and there is no answer if one never does.
fn point_in_region(space: &Space, point: &Point, shape: &[Size], region: &View) -> Option<(Vec<Bound>, Point)> {
    let mut map = vec![Index::default(); region.axes.len()];
    let mut bounds = Vec::new();
    for (axis, index) in point.map.iter().enumerate() {
        let from_start = index.shifted(-region.start[axis]);
        let bound = match region.moving().find(|(_, moving)| moving.source == axis) {
            Some((position, moving)) => {
                map[position] = Index::default().plus(moving.step, &from_start);
                Bound { index: map[position].clone(), extent: moving.extent }
            }
            None => Bound { index: from_start, extent: Size::ONE },
        };
        match if bound.extent < shape[axis] { space.decide(&bound) } else { Some(true) } {
            Some(false) => return None,
            Some(true) => {}
            None => bounds.push(bound),
        }
    }
    let inside = Point { map: map.into(), guard: [&point.guard[..], &bounds].concat() };
    Some((bounds, inside))
}

/// The index map of the element that a point shows, where a view of the array has been copied to a region of it.
fn redirected(space: &mut Space, point: &Point, shape: &[Size], [region, view]: &[View; 2]) -> Vec<Index> {
    let Some((bounds, inside)) = point_in_region(space, point, shape, region) else { return point.map.to_vec() };
    let copied = Index::through(view, &inside.map);
    let Some(bound) = bounds.first() else { return copied };
    copied.into_iter().zip(point.map.iter()).map(|(copied, own)| space.choose(bound, [copied, own.clone()])).collect()
}

/// Gives a reduction its loop, and its operand an index map.
fn reduce(
    cluster: &mut Cluster,
    point: &Point,
    operand: &[Size],
    reduction: &Reduction,
    fit: Option<Fit>,
    is_unrolled: bool,
) -> (Definition, Vec<Index>) {
    let mut order = reduction.axes.clone();
    let (serial, axes) = match fit {
        None => {
            let axis = cluster.serial_axis(point, reduction.len, is_unrolled);
            (Some(axis), Dims::from_elem(axis, 1))
        }
        Some(Fit { outer, mut swept, limit }) => {
            if !swept.is_empty() {
                order.sort_unstable();
            } else if cluster.inner.is_none() {
                swept.push(cluster.space.new_axis(reduction.steps()));
            }
            let inner = InnerLoop { style: reduction.style, axes: swept, limit, outer };
            (None, cluster.inner.get_or_insert(inner).axes.clone())
        }
    };
    let extents: Shape = axes.iter().map(|&axis| cluster.space.extent(axis)).collect();
    let counters: Vec<_> = axes.iter().map(|&axis| Index::atom(axis)).collect();
    let mut position = Index::dot(&counters, &Strided::row_major(&extents));
    let mut kept = point.map.iter();
    if let Some(chunk) = reduction.chunk {
        position = position.plus(chunk, kept.next().expect("a first stage has an axis of chunks"));
    }
    let digits = cluster.space.unravel(&position, &order.iter().map(|&axis| operand[axis]).collect::<Shape>());
    let map = (0..operand.len()).filter_map(|axis| match order.iter().position(|&reduced| reduced == axis) {
        Some(digit) => Some(digits[digit].clone()),
        None => kept.next().cloned(),
    });
    let reported = if reduction.op.gives_position() { position.clone() } else { Index::default() };
    (Definition::Reduce(reduction.op, serial, reported), map.collect())
}
