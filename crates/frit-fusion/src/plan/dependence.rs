//! The dependence analysis. From a kernel's index maps it tells which loads may meet which stores, and at what
//! distance. That decides what may run in place, and how time steps are tiled.

use crate::computation::Shape;
use crate::cut::cluster::{Cluster, Definition, Location, Point};
use crate::cut::index::{AtomId, Bound, Index, Space};
use crate::cut::pieces::{Piece, hull};
use crate::describe::nest::Schedule;
use crate::describe::spec::{Argument, Number, ROW};
use crate::describe::{Access, Description};
use crate::graph::{BufferId, Graph, Input, NodeId};
use crate::size::Size;

/// Whether each element of an input is loaded only by the work-item that stores to the same place in `written`, and
/// before it does, if the two start at one address.
fn is_in_step(kernel: &Description, load: &Access, written: &Location) -> bool {
    let body = &kernel.body;
    // What a team stores before its sweep may be read by some of it afterwards.
    let has_sweep = body.stores.iter().any(|store| body.sweeps(store));
    let stores = kernel.accesses.iter().filter(|access| access.term.is_none()).zip(&body.stores);
    let mut innermost = stores.filter(|(_, store)| body.sweeps(store) == has_sweep && store.scatter.is_none());
    innermost.any(|(store, _)| {
        store.dtype.size() == load.dtype.size() && store.location == *written && store.index == load.index
    })
}

fn loads_from<'a>(kernel: &'a Description, buffer: BufferId) -> impl Iterator<Item = (&'a Access, &'a Input)> {
    kernel.accesses.iter().filter_map(move |access| match &access.location {
        Location::Input(input) if input.buffer == buffer => Some((access, &**input)),
        _ => None,
    })
}

/// Whether a kernel may write to a region of a buffer that it also reads.
pub(super) fn may_write(kernel: &Description, region: &Input) -> bool {
    let target = Location::Target(Box::new(region.clone()));
    loads_from(kernel, region.buffer).all(|(load, input)| {
        (is_in_step(kernel, load, &target) && input.layout.offset == region.layout.offset) || input.is_disjoint(region)
    })
}

/// Whether a kernel may store a node over a buffer that it reads.
pub(super) fn may_replace(kernel: &Description, node: NodeId, buffer: BufferId) -> bool {
    let mut loads = loads_from(kernel, buffer).peekable();
    loads.peek().is_some()
        && loads.all(|(load, input)| is_in_step(kernel, load, &Location::Stored(node)) && input.layout.offset == 0)
}

/// An access, by the axes of the array that fills its buffer.
pub(super) struct Mapped {
    pub shape: Shape,
    pub map: Vec<Index>,
}

impl Mapped {
    pub fn new(graph: &Graph, location: &Location, point: &Point) -> Option<Self> {
        match location {
            Location::Input(input) | Location::Target(input) => {
                let (shape, view) = input.origin.as_ref()?;
                Some(Self { shape: shape.clone(), map: Index::through(view, &point.map) })
            }
            &Location::Stored(node) => Some(Self { shape: graph.nodes[node].shape.clone(), map: point.map.to_vec() }),
            _ => None,
        }
    }

    /// Where a kernel that makes this store is along one of the array's axes.
    pub fn position(&self, space: &Space, axis: usize) -> Option<Position> {
        let index = self.map.get(axis).filter(|index| space.is_affine(index))?;
        match index.terms[..] {
            [] => Some(Position { first: index.constant, axis: None }),
            [(atom, step)] if step == 1 => Some(Position { first: index.constant, axis: Some(atom) }),
            _ => None,
        }
    }
}

/// `first`, plus the counter of a loop if there is one.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub first: Size,
    pub axis: Option<AtomId>,
}

/// How far an access lies from its kernel's position. One that is nearer around the array's end counts that way.
pub(super) struct Distance {
    /// As a function of the loop's counter.
    pub pieces: Vec<Piece>,
    pub wraps: bool,
}

impl Distance {
    /// The least and the greatest.
    pub fn range(&self) -> [Size; 2] {
        self.pieces.iter().map(Piece::range).reduce(hull).unwrap_or_default()
    }
}

impl Position {
    pub fn count(self, space: &Space) -> Size {
        self.axis.map_or(Size::ONE, |axis| space.extent(axis))
    }

    /// The distance to an index along an axis of this extent, where a guard may hold.
    pub fn distance(self, space: &Space, index: &Index, extent: Size, guard: &[Bound]) -> Option<Distance> {
        let moved = index.shifted(-self.first);
        let mut pieces = match self.axis {
            Some(axis) => space.pieces(&moved.plus(-1, &Index::atom(axis)), axis, guard)?,
            None if moved.terms.is_empty() => {
                vec![Piece { slope: Size::ZERO, intercept: moved.constant, span: Size::ZERO..Size::ONE }]
            }
            None => return None,
        };
        let mut wraps = false;
        for piece in &mut pieces {
            let [least, greatest] = piece.range();
            let turns = i32::from(greatest * 2 < -extent) - i32::from(least * 2 > extent);
            piece.intercept += extent * turns;
            wraps |= turns != 0;
        }
        Some(Distance { pieces, wraps })
    }
}

/// A launch whose work-groups go down the first axis of its arrays, in blocks of rows.
#[derive(Clone)]
pub(crate) struct Footprint {
    /// The rows that it covers.
    pub first: Size,
    pub count: Size,
    /// The rows, and the work-groups, of a block.
    pub block_rows: Size,
    pub block_groups: Size,
    /// If a block can start and end at any row, the scalar arguments that say where the launch does.
    pub row_arguments: Option<[usize; 2]>,
    pub touches: Vec<Touch>,
    /// The scalar arguments that are distances of prefetches, each with its buffer.
    pub prefetches: Vec<(usize, BufferId)>,
}

/// An access of such a launch.
#[derive(Clone)]
pub(crate) struct Touch {
    pub buffer: BufferId,
    pub is_written: bool,
    /// `None` if it may go anywhere.
    pub reach: Option<Reach>,
}

#[derive(Clone, Copy)]
pub(crate) struct Reach {
    /// The array's rows, and the bytes in each.
    pub rows: Size,
    pub row_bytes: Size,
    /// The least and the greatest distance from a block's first row.
    pub distances: [Size; 2],
    pub wraps: bool,
}

impl Footprint {
    pub(super) fn new(
        graph: &Graph,
        (kernel, schedule, groups): (&Description, &Schedule, Size),
        buffer_of: &impl Fn(&Location) -> Option<BufferId>,
    ) -> Option<Self> {
        let cluster: &Cluster = kernel.cluster;
        let Some(Number::Argument(strip)) = schedule.strip() else { return None };
        if cluster.scatter().is_some() || kernel.buffers.iter().any(|(location, _)| buffer_of(location).is_none()) {
            return None;
        }
        let space = &cluster.space;
        let stores = cluster.outputs.iter().map(|output| (&output.location, &cluster.items[output.item], true));
        let (location, item, _) = stores.clone().next()?;
        let position = Mapped::new(graph, location, &item.point)?.position(space, 0)?;
        let count = position.count(space);
        let stack = schedule.stack();
        let row_arguments = stack.map(|stack| {
            [Some(stack.first_row), schedule.extents[ROW]].map(|bound| match bound {
                Some(Number::Argument(bound)) => bound.index(),
                _ => unreachable!("a stack's bounds are arguments"),
            })
        });
        let (block_rows, block_groups) = match (position.axis, kernel.arguments[strip]) {
            (None, _) => (Size::ONE, groups),
            (Some(axis), _) if cluster.outer().first() != Some(&axis) => return None,
            _ if let Some(stack) = stack => (stack.depth.into(), groups / count.div_ceil(stack.depth)),
            _ if kernel.axes[ROW].is_some() => (Size::ONE, groups / count),
            (_, Argument::Size(strip, _)) => (strip / space.size(&cluster.outer()[1..]), Size::ONE),
            _ => return None,
        };
        let loads = cluster.items.iter().filter_map(|item| match &item.definition {
            Definition::Load(location, _) => Some((location, item, false)),
            _ => None,
        });
        let touches = loads.chain(stores).map(|(location, item, is_written)| {
            let reach = Mapped::new(graph, location, &item.point).and_then(|Mapped { shape, map }| {
                let distance = position.distance(space, map.first()?, shape[0], &item.point.guard)?;
                let [least, greatest] = distance.range();
                let row_bytes = shape[1..].iter().product::<Size>() * graph.nodes[item.node].dtype.size();
                Some(Reach {
                    rows: shape[0],
                    row_bytes,
                    distances: [least, if stack.is_some() { greatest } else { greatest + block_rows - 1 }],
                    wraps: distance.wraps,
                })
            });
            Some(Touch { buffer: buffer_of(location)?, is_written, reach })
        });
        let touches = touches.collect::<Option<_>>()?;
        let prefetches = kernel.body.prefetches.iter().filter_map(|prefetch| {
            let access = kernel.accesses.iter().find(|access| access.term == Some(prefetch.load))?;
            if let Number::Argument(distance) = prefetch.ahead {
                Some((distance.index(), buffer_of(&access.location)?))
            } else {
                None
            }
        });
        Some(Self {
            first: position.first,
            count,
            block_rows,
            block_groups,
            row_arguments,
            touches,
            prefetches: prefetches.collect(),
        })
    }

    pub(super) fn each_size(&mut self, visit: &mut impl FnMut(&mut Size)) {
        [&mut self.first, &mut self.count, &mut self.block_rows, &mut self.block_groups]
            .into_iter()
            .for_each(&mut *visit);
        for Reach { rows, row_bytes, distances, .. } in self.touches.iter_mut().filter_map(|touch| touch.reach.as_mut())
        {
            [rows, row_bytes].into_iter().chain(distances).for_each(&mut *visit);
        }
    }
}
