//! Computes a node at a point: gives the item its definition, and asks for the operands at the points that follow.

use super::{Cutter, Use};
use crate::cluster::{Bound, Cluster, Definition, InnerLoop, Memory, Point};
use crate::graph::{Graph, Kind};
use crate::index::{AtomId, Index};
use crate::reduction::{Reduction, Style};
use crate::{Dims, Layout, Window};

/// The loop in which a reduction would run, were it one of a cluster's own.
pub(super) struct Fit {
    pub outer: Dims<AtomId>,
    /// The domain's axes that the result is broadcast along. If there are any, they are the loop's.
    swept: Dims<AtomId>,
    limit: Option<Index>,
}

impl Reduction {
    /// Whether it may run as a loop of its own inside any kernel. For one that reads much, that would be slow.
    pub(crate) fn nests(&self) -> bool {
        self.is_short() || (self.expands && self.style == Style::Serial)
    }
}

impl Cluster {
    /// How the reduction `id` at a point joins the inner loop, if it can without any of it being computed twice.
    pub(super) fn inner_loop(&self, point: &Point, graph: &Graph, id: usize, reduction: &Reduction) -> Option<Fit> {
        let (node, used) = (&graph.nodes[id], self.axes_at(point));
        let (outer, swept): (Dims<_>, Dims<_>) =
            self.axes.iter().copied().partition(|&axis| self.set_of(&[axis]) & used != 0);
        if self.scatter().is_some()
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
        let limit =
            reduction.chunk.map(|chunk| Index::constant(reduction.len as i64).plus(-(chunk as i64), &point.map[0]));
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
        let (id, point, mut times, mut copies) = (item.node, item.point.clone(), item.times, item.copies);
        let (graph, words, cost) = (self.graph, self.words(id, &point), self.code_size(id, copies));
        let node = &graph.nodes[id];
        let each = if let Kind::Call(callee) = node.kind { callee.work() } else { self.code_size(id, 1) };
        let work = each.saturating_mul(times);
        let source = node.operands.first().map_or(&[][..], |&operand| &graph.nodes[operand].shape);
        let moved = |map| Point { map, guard: point.guard.clone() };
        let alike = |&operand: &usize| moved(point.map[..graph.nodes[operand].shape.len()].to_vec());
        let space = &mut self.clusters[at.cluster].space;

        let (definition, points) = match &node.kind {
            Kind::Input(input) => {
                (Definition::Load(Memory::Input(input.clone()), Index::dot(&point.map, &input.layout.strides)), vec![])
            }
            Kind::Scalar(scalar) => (Definition::Scalar(*scalar), vec![]),
            Kind::Iota => (Definition::Position(point.map[0].clone()), vec![]),
            Kind::Element(op) => (Definition::Element(*op), node.operands.iter().map(alike).collect()),
            Kind::Call(callee) => (Definition::Call(*callee), node.operands.iter().map(alike).collect()),
            Kind::View(window) => (Definition::Same, vec![moved(through(window, &point))]),
            &Kind::Index { extent, check } => (Definition::Index { extent, check }, vec![point.clone()]),
            Kind::Gather(window, axes) => {
                let mut map = through(window, &point);
                for (&axis, &indices) in axes.iter().zip(&node.operands[1..]) {
                    let shape = &graph.nodes[indices].shape;
                    let own = point
                        .map
                        .iter()
                        .zip(shape)
                        .map(|(index, &extent)| if extent > 1 { index.clone() } else { Index::default() });
                    let own = moved(own.collect());
                    let position = Index::dot(&own.map, &Layout::contiguous(shape).strides);
                    let item = self.need(at.cluster, indices, own, times, copies);
                    map[axis] = self.clusters[at.cluster].space.item(item, position, source[axis]);
                }
                (Definition::Same, vec![moved(map)])
            }
            Kind::Routine(..) => unreachable!("a routine is always stored"),
            Kind::Reshape => {
                let position = Index::dot(&point.map, &Layout::contiguous(&node.shape).strides);
                (Definition::Same, vec![moved(space.unravel(&position, source))])
            }
            &Kind::Roll { axis, shift } => {
                let mut map = point.map.clone();
                map[axis] = space.wrap(&map[axis], shift, node.shape[axis]);
                (Definition::Same, vec![moved(map)])
            }
            Kind::Update(region) => {
                let (bounds, inside) = point_in_region(&point, &node.shape, region);
                (Definition::Inside(bounds), vec![point.clone(), inside])
            }
            Kind::Reduce(reduction) => {
                let fit = self.inner_loop(at, reduction);
                times = times.min(if fit.is_some() { node.size() as u64 } else { u64::MAX });
                times = times.saturating_mul(reduction.steps() as u64);
                copies *= if reduction.is_short() { reduction.len as u64 } else { 1 };
                let (definition, map) = reduce(&mut self.clusters[at.cluster], &point, source, reduction, fit);
                (definition, vec![moved(map); node.operands.len()])
            }
        };

        let cluster = &mut self.clusters[at.cluster];
        cluster.cost += cost;
        cluster.work = cluster.work.saturating_add(work);
        cluster.words -= if node.operands.is_empty() { 0 } else { words };
        let operands = node.operands.iter().zip(points);
        let operands = operands.map(|(&operand, point)| self.need(at.cluster, operand, point, times, copies)).collect();
        let item = &mut self.clusters[at.cluster].items[at.item];
        (item.definition, item.operands) = (definition, operands);
    }
}

/// The index map of a view's source.
fn through(window: &Window, point: &Point) -> Vec<Index> {
    let mut map: Vec<_> = window.start.iter().map(|&start| Index::constant(start as i64)).collect();
    for (position, axis) in window.moving() {
        map[axis.source] = map[axis.source].clone().plus(axis.step as i64, &point.map[position]);
    }
    map
}

/// The conditions under which a point of an array lies in a region with steps of 1 or -1, and its point there.
fn point_in_region(point: &Point, shape: &[usize], region: &Window) -> (Vec<Bound>, Point) {
    let mut inside = Point { map: vec![Index::default(); region.axes.len()], guard: point.guard.clone() };
    let mut bounds = Vec::new();
    for (axis, index) in point.map.iter().enumerate() {
        let from_start = index.clone().plus(-1, &Index::constant(region.start[axis] as i64));
        let bound = match region.moving().find(|(_, moving)| moving.source == axis) {
            Some((position, moving)) => {
                inside.map[position] = Index::default().plus(moving.step as i64, &from_start);
                Bound { index: inside.map[position].clone(), extent: moving.extent }
            }
            None => Bound { index: from_start, extent: 1 },
        };
        bounds.extend((bound.extent < shape[axis]).then_some(bound));
    }
    inside.guard.extend(bounds.iter().cloned());
    (bounds, inside)
}

/// Gives a reduction its loop, and its operand an index map.
fn reduce(
    cluster: &mut Cluster,
    point: &Point,
    operand: &[usize],
    reduction: &Reduction,
    fit: Option<Fit>,
) -> (Definition, Vec<Index>) {
    let mut order = reduction.axes.clone();
    let (serial, axes) = match fit {
        None => {
            let axis = cluster.serial_axis(point, reduction.len);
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
    let extents: Dims = axes.iter().map(|&axis| cluster.space.extent(axis)).collect();
    let counters: Vec<_> = axes.iter().map(|&axis| Index::atom(axis)).collect();
    let mut position = Index::dot(&counters, &Layout::contiguous(&extents).strides);
    let mut kept = point.map.iter();
    if let Some(chunk) = reduction.chunk {
        position = position.plus(chunk as i64, kept.next().expect("a first stage has an axis of chunks"));
    }
    let digits = cluster.space.unravel(&position, &order.iter().map(|&axis| operand[axis]).collect::<Dims>());
    let map = (0..operand.len()).filter_map(|axis| match order.iter().position(|&reduced| reduced == axis) {
        Some(digit) => Some(digits[digit].clone()),
        None => kept.next().cloned(),
    });
    let reported = if reduction.op.gives_position() { position.clone() } else { Index::default() };
    (Definition::Reduce(reduction.op, serial, reported), map.collect())
}
