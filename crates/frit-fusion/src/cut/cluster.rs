//! A cluster: the values that one kernel computes, each a node at an index map, and the loops that they are in.
//!
//! It grows from its outputs towards its inputs. The outer axes are spread over the device. The inner ones, if any,
//! are a loop that all of its reductions share, and that outputs with the whole domain's shape are written in.

use std::hash::BuildHasher;
use std::rc::Rc;

use hashbrown::HashTable;
use index_vec::IndexVec;

use super::index::{AtomId, AxisSet, Bound, Index, ItemId, Space};
use crate::computation::{CheckId, Dims, ScalarId, Shape};
use crate::graph::reduction::Style;
use crate::graph::{Input, NodeId};
use crate::operation::{Callee, ElementOp, ReduceOp, ScatterOp};
use crate::size::Size;

/// Which element of a node a work-item needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Point {
    /// An index for each of the node's axes. An element-wise operation shares it with its operands.
    pub map: Rc<[Index]>,
    /// The map may be out of bounds unless all of these hold, and the value is then never used.
    pub guard: Vec<Bound>,
}

impl Point {
    pub fn indices(&self) -> impl Iterator<Item = &Index> {
        self.map.iter().chain(self.guard.iter().map(|bound| &bound.index))
    }
}

pub(crate) struct Item {
    pub node: NodeId,
    pub point: Point,
    /// How often the kernel computes it, at most.
    pub times: Size,
    /// How many copies of its code unrolled loops make.
    pub copies: u64,
    pub definition: Definition,
    pub operands: Dims<ItemId>,
}

/// How an item gets its value.
#[derive(Clone, Debug)]
pub(crate) enum Definition {
    /// The node hasn't been reached yet.
    Open,
    /// An element of a buffer, under the point's guard.
    Load(Location, Index),
    Scalar(ScalarId),
    /// The result of the routine whose epilogue this is.
    Given,
    /// An index, as a number.
    Position(Index),
    Element(ElementOp),
    /// A call, under the point's guard.
    Call(Callee),
    /// An index for a gather, which is checked under the point's guard.
    Index {
        extent: Size,
        check: Option<CheckId>,
    },
    /// The operand's value.
    Same,
    /// The second operand where the bounds hold, else the first.
    Inside(Vec<Bound>),
    /// A loop over a serial axis, or else over the inner ones. The index is what an arg reduction reports, unless a
    /// second operand is.
    Reduce(ReduceOp, Option<AtomId>, Index),
}

/// A buffer that a kernel reads or writes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Location {
    Input(Box<Input>),
    /// Where a node is stored, row-major.
    Stored(NodeId),
    Target(Box<Input>),
    /// One of the temporary buffers of a routine's node.
    Scratch(NodeId, usize),
    /// The word in which a check leaves a bad index.
    Status(CheckId),
    /// A tile in local memory, counted from the point's own place there.
    Tile(usize),
}

pub(crate) struct Output {
    pub item: ItemId,
    pub location: Location,
    pub index: Index,
    /// Why the node is stored.
    pub reason: &'static str,
    /// Set if the element goes to a position of its own choice. The index then only counts through the domain.
    pub scatter: Option<Scattered>,
}

#[derive(Clone, Copy)]
pub(crate) struct Scattered {
    pub op: ScatterOp,
    /// The position. An element is dropped unless that lies in `0..len`.
    pub item: ItemId,
    pub len: Size,
}

/// The loop that a cluster's reductions share.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct InnerLoop {
    pub style: Style,
    pub axes: Dims<AtomId>,
    /// In a first stage, the elements that are left from this chunk on.
    pub limit: Option<Index>,
    /// The domain's axes that aren't inner.
    pub outer: Dims<AtomId>,
}

/// A loop that one work-item runs by itself, for reductions that nest.
pub(crate) struct SerialLoop {
    pub axis: AtomId,
    /// The serial loops around it.
    depth: usize,
    pub is_unrolled: bool,
}

#[derive(Default)]
pub(crate) struct Cluster {
    pub space: Space,
    pub shape: Shape,
    /// The domain's axes, without those of extent 1.
    pub axes: Dims<AtomId>,
    /// The point of an output that has the domain's shape.
    pub identity: Point,
    pub inner: Option<InnerLoop>,
    pub serial: Vec<SerialLoop>,
    pub items: IndexVec<ItemId, Item>,
    pub outputs: Vec<Output>,
    /// Clusters run from the highest level down, and read only what higher ones wrote.
    pub level: usize,
    /// The node of a routine, if this holds its place in the order. If it has outputs too, it is that routine's epilogue.
    pub routine: Option<NodeId>,
    /// The routine's fused operands, by their positions.
    pub operands: Vec<(usize, Cluster)>,
    /// If it is such an operand, the item that the routine reads. It has no outputs then.
    pub operand: Option<ItemId>,
    /// The instructions so far.
    pub cost: u64,
    /// The instructions that all of its points take together.
    pub work: Size,
    /// The arguments that it would take if every open item became a load.
    pub words: usize,
    /// The items, with the hashes of their nodes and points.
    known: HashTable<(u64, ItemId)>,
}

impl Cluster {
    pub fn new(shape: &[Size], level: usize) -> Self {
        let mut cluster = Self { shape: shape.into(), level, ..Self::default() };
        let index = |&extent: &Size| {
            let axis = (extent > 1).then(|| cluster.space.new_axis(extent));
            cluster.axes.extend(axis);
            axis.map(Index::atom).unwrap_or_default()
        };
        cluster.identity.map = shape.iter().map(index).collect();
        cluster
    }

    /// That of a routine without an epilogue, which has no items.
    pub fn empty(level: usize) -> Self {
        Self { level, ..Self::default() }
    }

    /// Takes room for so many items in all.
    pub fn reserve(&mut self, items: usize) {
        let more = items.saturating_sub(self.items.len());
        self.items.reserve(more);
        self.known.reserve(more, |known| known.0);
    }

    pub fn size(&self) -> Size {
        self.shape.iter().product()
    }

    /// Whether it has no kernel of its own, but is a part of a routine's.
    pub fn is_inlined(&self) -> bool {
        self.routine.is_some() || self.operand.is_some()
    }

    /// What it does, if it is a scatter. That has no inner loop, and no other output.
    pub fn scatter(&self) -> Option<ScatterOp> {
        Some(self.outputs.first()?.scatter?.op)
    }

    /// The item for a node at a point, and whether it is new.
    pub fn item(&mut self, node: NodeId, point: Point, times: Size, copies: u64) -> (ItemId, bool) {
        let next = self.items.next_idx();
        let hash = foldhash::fast::FixedState::default().hash_one((node, &point));
        let is_same =
            |&(own, id): &(u64, ItemId)| own == hash && self.items[id].node == node && self.items[id].point == point;
        let (_, id) = *self.known.entry(hash, is_same, |known| known.0).or_insert((hash, next)).get();
        if id == next {
            self.items.push(Item { node, point, times, copies, definition: Definition::Open, operands: Dims::new() });
        }
        let item = &mut self.items[id];
        item.times = item.times.at_least(times);
        item.copies = item.copies.max(copies);
        (id, id == next)
    }

    pub fn set_of(&self, axes: &[AtomId]) -> AxisSet {
        axes.iter().fold(0, |set, &axis| set | self.space.axes_of_atom(axis))
    }

    /// The axes that a point depends on.
    pub fn axes_at(&self, point: &Point) -> AxisSet {
        self.space.axes_of(point.indices())
    }

    /// The axis of a serial loop at `point`. Loops of one length share it, unless one is inside the other.
    pub fn serial_axis(&mut self, point: &Point, extent: Size, is_unrolled: bool) -> AtomId {
        let around = self.axes_at(point);
        let enclosing = self.serial.iter().filter(|other| self.space.axes_of_atom(other.axis) & around != 0);
        let depth = enclosing.map(|other| other.depth + 1).max().unwrap_or(0);
        let is_same = |other: &&SerialLoop| {
            other.depth == depth && other.is_unrolled == is_unrolled && self.space.extent(other.axis) == extent
        };
        self.serial.iter().find(is_same).map(|other| other.axis).unwrap_or_else(|| {
            let axis = self.space.new_axis(extent);
            self.serial.push(SerialLoop { axis, depth, is_unrolled });
            axis
        })
    }

    /// The axes that are spread over the device.
    pub fn outer(&self) -> &[AtomId] {
        self.inner.as_ref().map_or(&self.axes, |inner| &inner.outer)
    }

    /// Whether a point visits each element of an array of `shape` once, as `axes` run.
    pub fn covers(&self, point: &Point, shape: &[Size], axes: &[AtomId]) -> bool {
        let moving = point.map.iter().zip(shape).filter(|(_, extent)| **extent > 1);
        let wanted = axes.iter().map(|&axis| (Some(axis), self.space.extent(axis)));
        // A gather from an axis of one element moves nowhere, but is computed in the loops of its indices.
        let stays_inside = self.axes_at(point) & !self.set_of(axes) == 0;
        point.guard.is_empty() && stays_inside && moving.map(|(index, &extent)| (index.as_atom(), extent)).eq(wanted)
    }

    /// Every index that the kernel computes.
    pub fn indices(&self) -> impl Iterator<Item = &Index> {
        let of_items = self.items.iter().flat_map(|item| {
            let (index, bounds) = match &item.definition {
                Definition::Load(_, index) => (Some(index), &item.point.guard[..]),
                Definition::Call(_) | Definition::Index { .. } => (None, &item.point.guard[..]),
                Definition::Position(index) | Definition::Reduce(_, _, index) => (Some(index), &[][..]),
                Definition::Inside(bounds) => (None, &bounds[..]),
                _ => (None, &[][..]),
            };
            index.into_iter().chain(bounds.iter().map(|bound| &bound.index))
        });
        let of_atoms = self.space.atoms().flat_map(|(_, atom)| atom.operands());
        let limit = self.inner.iter().filter_map(|inner| inner.limit.as_ref());
        of_items.chain(self.outputs.iter().map(|output| &output.index)).chain(of_atoms).chain(limit)
    }
}

impl Location {
    /// Whether the buffer starts where the widest accesses are allowed.
    pub fn is_aligned(&self) -> bool {
        match self {
            Self::Input(input) | Self::Target(input) => input.is_aligned(),
            _ => true,
        }
    }
}
