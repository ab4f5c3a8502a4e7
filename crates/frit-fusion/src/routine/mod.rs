//! Routines: the operations that don't fuse. Each reads whole arrays from memory, and takes a few launches of its own.
//!
//! A routine's file plans those launches, and has their kernels. Like a fused one, a kernel depends only on classes.

mod columns;
mod fixed_point;
mod fold;
mod product;
mod radix;
mod scan;
mod scatter_sum;
mod sort;

use frit_ir::{Builder, Capabilities, DType, Type, Value};

use crate::cluster::Memory;
use crate::graph::{Graph, Kind, Node};
use crate::plan::{Code, Draft};
use crate::schedule::gpu;
use crate::spec::WIDE_SIZE;
use crate::{Argument, Dims, ElementOp, Layout, Library, ReduceOp, Step, Summary, spec};

/// The lanes of a CPU's sub-group: one or two registers, and enough to combine the sub-groups of a group of 256.
const CPU_LANES: u32 = 16;
/// What a byte that a routine moves amounts to, in instructions on one element.
const WORK_PER_BYTE: u64 = 4;
const RESULT: &str = "it is the result of an operation that doesn't fuse";
const TEMPORARY: &str = "a later launch of the same operation needs it";

/// An operation that doesn't fuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// The running sums or products along an axis, in a type whose parts have 32 or 64 bits.
    Scan {
        /// `Sum` or `Prod`.
        op: ReduceOp,
        /// The axis.
        axis: u8,
    },
    /// A stable sort of real elements along the last axis, in which NaN is the greatest and the zeros are equal.
    Sort {
        /// Whether the greatest comes first.
        descending: bool,
        /// Whether the result is the elements' old positions, as `i64`.
        gives_positions: bool,
    },
    /// The products of real matrices in the last two axes. The other axes are the same in both operands.
    Product,
    /// Adds floats of 32 or 64 bits to an array, with a result that doesn't depend on their order. The operands are the
    /// array, the values' row-major places there (-1 drops one) and the values. It needs a GPU with atomics of 64 bits.
    ScatterSum {
        /// Whether the result has, for each value, the new element at its place. Otherwise it is the whole new array.
        is_sparse: bool,
    },
}

/// One of the routines' kernels.
#[derive(Debug, Hash)]
pub(crate) struct Kernel {
    geometry: Geometry,
    task: Task,
}

#[derive(Debug, Hash)]
enum Task {
    Clear,
    ScanTiles(scan::Tiles),
    ScanColumns(columns::Columns),
    Rank(sort::Rank),
    Count(radix::Pass),
    Distribute(radix::Pass),
    Multiply(product::Tiles),
    ScatterSum(scatter_sum::Pass),
}

/// A kernel's work-items, and the type of its indices and its scalar arguments.
#[derive(Clone, Copy, Debug, Hash)]
struct Geometry {
    /// A power of two, and at most the square of `lanes`.
    group: u32,
    lanes: u32,
    ty: Type,
}

/// A kernel under construction.
struct Writer {
    b: Builder,
    geometry: Geometry,
}

impl Kernel {
    pub fn kind(&self) -> &'static str {
        match self.task {
            Task::Clear => "clearing",
            Task::ScanTiles(_) => "row scan",
            Task::ScanColumns(_) => "column scan",
            Task::Rank(_) => "sort by ranks",
            Task::Count(_) => "digit count",
            Task::Distribute(_) => "radix pass",
            Task::Multiply(_) => "tiled product",
            Task::ScatterSum(pass) => pass.kind(),
        }
    }

    pub fn lower(&self) -> frit_ir::Kernel {
        let geometry = self.geometry;
        let w = Writer { b: Builder::new(&self.kind().replace(' ', "_"), geometry.group, geometry.lanes), geometry };
        match &self.task {
            Task::Clear => scan::clear(&w),
            Task::ScanTiles(tiles) => tiles.write(&w),
            Task::ScanColumns(columns) => columns.write(&w),
            Task::Rank(rank) => rank.write(&w),
            Task::Count(pass) => pass.count(&w),
            Task::Distribute(pass) => pass.distribute(&w),
            Task::Multiply(tiles) => tiles.write(&w),
            Task::ScatterSum(pass) => pass.write(&w),
        }
        w.b.finish()
    }
}

impl Writer {
    fn int(&self, value: impl Into<i64>) -> Value {
        self.b.int(self.geometry.ty, value.into())
    }

    fn arguments<const N: usize>(&self) -> [Value; N] {
        std::array::from_fn(|_| self.b.scalar(self.geometry.ty))
    }

    fn index(&self, value: Value) -> Value {
        self.b.convert(self.geometry.ty, value)
    }

    fn local_id(&self) -> Value {
        self.index(self.b.local_id())
    }

    fn group_id(&self) -> Value {
        self.index(self.b.group_id())
    }

    fn global_id(&self) -> Value {
        self.at(self.group_id(), self.int(self.geometry.group), self.local_id())
    }

    /// The work-item's sub-group, and its lane there.
    fn sub_group_and_lane(&self) -> (Value, Value) {
        match self.geometry.group == self.geometry.lanes {
            true => (self.int(0), self.local_id()),
            false => (self.index(self.b.sub_group_id()), self.index(self.b.lane_id())),
        }
    }

    /// `row * pitch + column`
    fn at(&self, row: Value, pitch: Value, column: Value) -> Value {
        self.b.add(self.b.mul(row, pitch), column)
    }

    /// The quotient and the remainder of numbers that aren't negative.
    fn divide(&self, x: Value, y: Value) -> (Value, Value) {
        let quotient = self.b.div(x, y);
        (quotient, self.b.sub(x, self.b.mul(quotient, y)))
    }

    /// Shares `0..count` among the work-group. `visit` gets each number, and whether it is below the count.
    fn share(&self, count: Value, visit: impl FnOnce(Value, Option<Value>)) {
        let b = &self.b;
        b.for_loop([self.int(0), count, self.int(self.geometry.group)], &[], |first, _| {
            visit(b.add(first, self.local_id()), Some(b.lt(self.local_id(), b.sub(count, first))));
            []
        });
    }
}

/// Elements in a buffer.
#[derive(Clone)]
struct Array {
    memory: Memory,
    /// The first one's place in the buffer.
    offset: usize,
    dtype: DType,
    len: usize,
    /// The elements that the buffer must hold, if this is the first array to be written there.
    capacity: usize,
}

impl Array {
    fn bytes(&self) -> usize {
        self.len * self.dtype.size()
    }

    fn part(&self, start: usize, len: usize) -> Self {
        Self { offset: self.offset + start, len, ..self.clone() }
    }
}

/// The launches of one routine.
struct Launches<'a> {
    device: &'a Capabilities,
    node: usize,
    name: &'static str,
    /// That of the usual work-group.
    geometry: Geometry,
    drafts: Vec<Draft>,
    temporaries: usize,
}

impl Launches<'_> {
    fn temporary(&mut self, dtype: DType, len: usize) -> Array {
        self.temporaries += 1;
        Array { memory: Memory::Scratch(self.node, self.temporaries), offset: 0, dtype, len, capacity: len }
    }

    /// Adds a launch, whose buffer arguments are what it reads and then what it writes.
    fn launch(
        &mut self,
        task: Task,
        [groups, group]: [usize; 2],
        reads: &[&Array],
        writes: &[&Array],
        scalars: &[usize],
    ) {
        let lanes = if self.device.is_simd() && matches!(task, Task::Count(_) | Task::Distribute(_)) {
            group as u32
        } else {
            self.geometry.lanes
        };
        let kernel = Kernel { geometry: Geometry { group: group as u32, lanes, ..self.geometry }, task };
        self.add(Code::Routine(kernel), groups, [reads, writes], scalars);
    }

    /// Counts work of the last launch that its bytes don't show.
    fn add_work(&mut self, work: u64) {
        let step = &mut self.drafts.last_mut().expect("a launch was added").step;
        step.work = step.work.saturating_add(work);
        step.cost = step.work;
    }

    fn add(&mut self, code: Code, groups: usize, [reads, writes]: [&[&Array]; 2], scalars: &[usize]) {
        let bytes = |arrays: &[&Array]| arrays.iter().map(|array| array.bytes()).sum::<usize>();
        let reason = |array: &Array| if let Memory::Stored(_) = array.memory { RESULT } else { TEMPORARY };
        let summary = Summary {
            operations: vec![self.name],
            bytes_read: bytes(reads),
            writes: writes.iter().map(|array| (array.dtype, Dims::from_elem(array.len, 1), reason(array))).collect(),
        };
        let work = WORK_PER_BYTE * (bytes(reads) + bytes(writes)) as u64;
        let scalars = scalars.iter().map(|&scalar| Argument::Bits(scalar as u64)).collect();
        let binding = |array: &&Array| (array.memory.clone(), (array.offset * array.dtype.size()) as isize);
        self.drafts.push(Draft {
            step: Step {
                key: spec::key(&code),
                code,
                groups,
                turns: 1,
                work,
                cost: work,
                buffers: Vec::new(),
                scalars,
                summary,
                rows: None,
            },
            rows: None,
            buffers: reads.iter().chain(writes).map(binding).collect(),
            loads: Vec::new(),
            stores: writes.iter().map(|array| (array.memory.clone(), array.capacity * array.dtype.size())).collect(),
        });
    }
}

/// The node behind some views, and the layout in which they show it. A small part of a pending array is left as it is.
fn behind_views(graph: &Graph, id: usize) -> (usize, Layout) {
    let (mut base, mut views) = (id, Vec::new());
    while let Kind::View(window) = &graph.nodes[base].kind
        && window.shows_all(&graph.nodes[graph.nodes[base].operands[0]].shape)
    {
        views.push(window);
        base = graph.nodes[base].operands[0];
    }
    let layout = match &graph.nodes[base].kind {
        Kind::Input(input) => input.layout.clone(),
        _ => Layout::contiguous(&graph.nodes[base].shape),
    };
    (base, views.iter().rev().fold(layout, |layout, window| layout.view(window)))
}

/// Adds a routine to the graph, with operands that are inputs or will be stored, in layouts that it can read.
pub(crate) fn add(graph: &mut Graph, node: Node) -> usize {
    let Kind::Routine(routine, _) = node.kind else { unreachable!("the node is a routine's") };
    let mut readable = |mut id: usize| {
        // A scan widens its elements as it reads them.
        if let (Routine::Scan { .. }, Kind::Element(ElementOp::Cast)) = (routine, &graph.nodes[id].kind)
            && let source = graph.nodes[id].operands[0]
            && graph.nodes[source].dtype.size() < node.dtype.size()
            && !node.dtype.is_complex()
        {
            id = source;
        }
        let (base, layout) = behind_views(graph, id);
        let stored = graph.without_reshapes(base);
        let is_direct = stored == base || !matches!(graph.nodes[stored].kind, Kind::Input(_));
        if is_direct && (layout.is_contiguous() || routine == Routine::Product && product::strides(&layout).is_some()) {
            return (stored, layout);
        }
        let copy =
            Node { kind: Kind::Element(ElementOp::Cast), operands: Dims::from_elem(id, 1), ..graph.nodes[id].clone() };
        (graph.add(copy), Layout::contiguous(&layout.shape))
    };
    let (operands, layouts) = node.operands.iter().map(|&operand| readable(operand)).unzip();
    graph.add(Node { kind: Kind::Routine(routine, layouts), operands, ..node })
}

/// The launches of a routine's node.
pub(crate) fn drafts(graph: &Graph, id: usize, device: &Capabilities, library: Library) -> Vec<Draft> {
    let node = &graph.nodes[id];
    let Kind::Routine(routine, layouts) = &node.kind else { unreachable!("the node is a routine's") };
    let operand = |(&id, layout): (&usize, &Layout)| Array {
        memory: if let Kind::Input(input) = &graph.nodes[id].kind {
            Memory::Input(input.clone())
        } else {
            Memory::Stored(id)
        },
        offset: layout.offset,
        dtype: graph.nodes[id].dtype,
        len: graph.nodes[id].size(),
        capacity: graph.nodes[id].size(),
    };
    let operands: Vec<Array> = node.operands.iter().zip(layouts).map(operand).collect();
    let result =
        Array { memory: Memory::Stored(id), offset: 0, dtype: node.dtype, len: node.size(), capacity: node.size() };

    let reach = layouts.iter().map(|layout| layout.bounds().1.unsigned_abs()).fold(result.len, usize::max);
    let ty = if reach * node.dtype.parts() >= WIDE_SIZE { Type::I64 } else { Type::I32 };
    let lanes = if device.is_simd() { CPU_LANES } else { gpu::sub_group_size(device) };
    let geometry = Geometry { group: gpu::group_size(device) as u32, lanes, ty };
    let mut launches =
        Launches { device, node: id, name: routine.name(), geometry, drafts: Vec::new(), temporaries: 0 };
    match *routine {
        Routine::Scan { op, axis } => {
            let (outer, rest) = node.shape.split_at(axis.into());
            launches.scan(op, &operands[0], &result, [outer, &rest[..1], &rest[1..]].map(|axes| axes.iter().product()));
        }
        Routine::Sort { descending, gives_positions } => {
            let order = sort::Order { dtype: operands[0].dtype, descending, gives_positions };
            launches.sort(order, &operands[0], &result, node.shape[node.shape.len() - 1]);
        }
        Routine::Product => launches.product([&operands[0], &operands[1]], layouts, &result, library),
        Routine::ScatterSum { is_sparse } => {
            launches.scatter_sum([&operands[0], &operands[1], &operands[2]], &result, is_sparse);
        }
    }
    launches.drafts
}

impl Routine {
    fn name(self) -> &'static str {
        match self {
            Self::Scan { op: ReduceOp::Sum, .. } => "cumulative_sum",
            Self::Scan { .. } => "cumulative_prod",
            Self::Sort { gives_positions: false, .. } => "sort",
            Self::Sort { .. } => "argsort",
            Self::Product => "matmul",
            Self::ScatterSum { .. } => "scatter_sum",
        }
    }
}
