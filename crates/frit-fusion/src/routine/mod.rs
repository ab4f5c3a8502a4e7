//! Routines: the operations that take a few launches of their own. Short maps before and after them fuse into those.
//!
//! A routine's file plans those launches, and has their kernels. Like a fused one, a kernel depends only on classes.

mod columns;
mod field;
mod fixed_point;
mod fold;
mod fourier;
mod library;
mod panels;
mod port;
mod positions;
mod product;
mod radix;
mod ranks;
mod row_sums;
mod scan;
mod scatter_sum;
mod segments;
mod sort;
mod stack;

use std::rc::Rc;

use frit_ir::{Builder, Capabilities, DType, Domain, Region, Type, Value};

use crate::cut::cluster::{Cluster, Location};
use crate::describe::inlined::Inlined;
use crate::describe::spec::WIDE_SIZE;
use crate::graph::routine::Library;
use crate::graph::{Graph, Kind, NodeId};
use crate::lower::Declared;
use crate::operation::Routine;
use crate::schedule::gpu;
use crate::size::Size;
pub use fourier::fourier_roots;
pub(crate) use library::LibraryTask;
use port::Fused;
pub use scatter_sum::{scatter_copies, sums_in_place};

/// The lanes of a CPU's sub-group: one or two registers, and enough to combine the sub-groups of a group of 256.
const CPU_LANES: u32 = 16;

/// One of the routines' kernels.
#[derive(Debug, Hash)]
pub(crate) struct Kernel {
    geometry: Geometry,
    task: Task,
    /// What computes the first three arrays that it reads, and what takes the first that it writes, if those are fused.
    operands: [Option<Inlined>; 3],
    epilogue: Option<Inlined>,
}

#[derive(Debug, Hash)]
enum Task {
    Clear,
    ScanTiles(scan::Tiles),
    ScanColumns(columns::Columns),
    ScanInOrder(columns::InOrder),
    Segments(segments::Segments),
    Positions(DType),
    Rank(sort::Rank),
    Count(radix::Pass),
    Distribute(radix::Pass),
    Multiply(product::Tiles),
    Panels(panels::Panels),
    ScatterSum(scatter_sum::Pass),
    Fourier(fourier::Fourier),
    RowSums(row_sums::RowSums),
    Stack(stack::Stack),
}

/// A kernel's work-items, and the type of its indices and its scalar arguments.
#[derive(Clone, Copy, Debug, Hash)]
struct Geometry {
    /// Unless the task chooses it, a power of two, and at most the square of `lanes`.
    group: u32,
    lanes: u32,
    ty: Type,
    is_simd: bool,
}

/// A kernel under construction.
struct Writer<'a> {
    b: Builder,
    geometry: Geometry,
    operands: [Option<Declared<'a>>; 3],
    epilogue: Option<Declared<'a>>,
}

impl Kernel {
    pub fn kind(&self) -> &'static str {
        match self.task {
            Task::Clear => "clearing",
            Task::ScanTiles(_) => "row scan",
            Task::ScanColumns(_) => "column scan",
            Task::ScanInOrder(_) => "scan in order",
            Task::Segments(_) => "fold of segments",
            Task::Positions(_) => "compaction",
            Task::Rank(_) => "sort by ranks",
            Task::Count(_) => "digit count",
            Task::Distribute(_) => "radix pass",
            Task::Multiply(_) | Task::Panels(_) => "tiled product",
            Task::ScatterSum(pass) => pass.kind(),
            Task::Fourier(_) => "Fourier pass",
            Task::RowSums(_) => "sparse rows",
            Task::Stack(_) => "stack of small matrices",
        }
    }

    pub fn index_type(&self) -> Type {
        self.geometry.ty
    }

    pub fn lower(&self) -> frit_ir::Kernel {
        let geometry = self.geometry;
        let b = Builder::new(&self.kind().replace(' ', "_"), geometry.group, geometry.lanes);
        let operands = self.operands.each_ref().map(|operand| Some(operand.as_ref()?.declare(&b)));
        let epilogue = self.epilogue.as_ref().map(|epilogue| epilogue.declare(&b));
        let w = Writer { b, geometry, operands, epilogue };
        match &self.task {
            Task::Clear => scan::clear(&w),
            Task::ScanTiles(tiles) => tiles.write(&w),
            Task::ScanColumns(columns) => columns.write(&w),
            &Task::ScanInOrder(scan) => columns::in_order(&w, scan),
            Task::Segments(segments) => segments.write(&w),
            &Task::Positions(dtype) => positions::write(&w, dtype),
            Task::Rank(rank) => rank.write(&w),
            Task::Count(pass) => pass.count(&w),
            Task::Distribute(pass) => pass.distribute(&w),
            Task::Multiply(tiles) => tiles.write(&w),
            Task::Panels(panels) => panels.write(&w),
            Task::ScatterSum(pass) => pass.write(&w),
            Task::Fourier(pass) => pass.write(&w),
            Task::RowSums(sums) => sums.write(&w),
            Task::Stack(stack) => stack.write(&w),
        }
        let resident_groups =
            if let Task::ScatterSum(pass) = self.task { pass.resident_groups(geometry.group) } else { 1 };
        frit_ir::Kernel { resident_groups, ..w.b.finish() }
    }
}

impl Writer<'_> {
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

    /// The narrowest type with a bit for each lane.
    fn ballot_type(&self) -> Type {
        if self.geometry.lanes > u32::BITS { Type::U64 } else { Type::U32 }
    }

    /// `row * pitch + column`
    fn at(&self, row: Value, pitch: Value, column: Value) -> Value {
        self.b.add(self.b.mul(row, pitch), column)
    }

    /// The quotient and the remainder of numbers that aren't negative.
    fn divide(&self, x: Value, y: Value) -> (Value, Value) {
        if self.b.as_constant(y) == Some(1) {
            return (x, self.b.int(self.b.type_of(x), 0));
        }
        let quotient = self.b.div(x, y);
        (quotient, self.b.sub(x, self.b.mul(quotient, y)))
    }

    /// Runs some code where a condition holds.
    fn when(&self, condition: Value, code: impl FnOnce()) {
        self.b.join(condition, self.b.region(code).0, Region::default());
    }

    /// Runs one of two pieces of code.
    fn either(&self, condition: Value, then: impl FnOnce(), otherwise: impl FnOnce()) {
        self.b.join(condition, self.b.region(then).0, self.b.region(otherwise).0);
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
pub(crate) struct Array {
    pub location: Location,
    /// The first one's place in the buffer.
    pub offset: Size,
    pub dtype: DType,
    pub len: Size,
    /// The elements that the buffer must hold, if this is the first array to be written there.
    pub capacity: Size,
    /// The map that computes the elements or takes them, if they are never in memory.
    pub fused: Option<Rc<Fused>>,
    /// The row of that map at which they start.
    pub first_row: Size,
}

impl Array {
    pub fn bytes(&self) -> Size {
        self.len * self.dtype.size()
    }

    fn new(location: Location, offset: Size, dtype: DType, len: Size) -> Self {
        Self { location, offset, dtype, len, capacity: len, fused: None, first_row: Size::ZERO }
    }

    fn part(&self, start: Size, len: Size) -> Self {
        Self { offset: self.offset + start, len, ..self.clone() }
    }

    /// Some of its rows of `len` elements.
    fn rows(&self, first_row: Size, count: Size, len: Size) -> Self {
        Self { first_row, ..self.part(first_row * len, count * len) }
    }
}

/// One launch of a routine. Its buffer arguments are what it reads and then what it writes.
pub(crate) struct Call {
    pub callee: Callee,
    pub groups: Size,
    pub reads: Vec<Array>,
    pub writes: Vec<Array>,
    pub scalars: Vec<Size>,
    /// The instructions on one element that its bytes don't show.
    pub more_work: Size,
}

pub(crate) enum Callee {
    Kernel(Box<Kernel>),
    Library(LibraryTask),
}

/// The launches of one routine.
struct Launches<'a> {
    device: &'a Capabilities,
    node: NodeId,
    /// That of the usual work-group.
    geometry: Geometry,
    calls: Vec<Call>,
    temporaries: usize,
}

impl Launches<'_> {
    fn temporary(&mut self, dtype: DType, len: Size) -> Array {
        self.temporaries += 1;
        Array::new(Location::Scratch(self.node, self.temporaries), Size::ZERO, dtype, len)
    }

    /// A temporary of `u64`, which a launch with work-groups of this size zeroes.
    fn zeroed_words(&mut self, len: Size, group: usize) -> Array {
        let words = self.temporary(DType::U64, len);
        self.launch(Task::Clear, (len.div_ceil(group), group), &[], &[&words], &[len]);
        words
    }

    fn launch(
        &mut self,
        task: Task,
        (groups, group): (Size, usize),
        reads: &[&Array],
        writes: &[&Array],
        scalars: &[Size],
    ) {
        let lanes = if self.device.is_simd() && matches!(task, Task::Count(_) | Task::Distribute(_) | Task::Panels(_)) {
            group as u32
        } else {
            self.geometry.lanes
        };
        let inlined = |array: Option<&&Array>| Some(array?.fused.as_ref()?.inlined.clone());
        let mut epilogue = inlined(writes.first());
        // Only these write whole cache lines in turn.
        for store in epilogue.iter_mut().flat_map(|epilogue| &mut epilogue.body.stores) {
            store.streaming &=
                matches!(&task, Task::ScanTiles(_) | Task::Panels(panels::Panels { streaming: true, .. }));
        }
        let geometry = Geometry { group: group as u32, lanes, ..self.geometry };
        let kernel = Kernel { geometry, task, operands: [0, 1, 2].map(|nth| inlined(reads.get(nth))), epilogue };
        self.add(Callee::Kernel(Box::new(kernel)), groups, [reads, writes], scalars);
    }

    /// Counts work of the last launch that its bytes don't show.
    fn add_work(&mut self, work: Size) {
        self.calls.last_mut().expect("a launch was added").more_work = work;
    }

    fn add(&mut self, callee: Callee, groups: Size, arrays: [&[&Array]; 2], scalars: &[Size]) {
        let [reads, writes] = arrays.map(|arrays| arrays.iter().copied().cloned().collect());
        self.calls.push(Call { callee, groups, reads, writes, scalars: scalars.into(), more_work: Size::ZERO });
    }
}

/// The elements before an axis, along it and after it.
fn around(shape: &[Size], axis: u8) -> [Size; 3] {
    let (outer, rest) = shape.split_at(axis.into());
    [outer, &rest[..1], &rest[1..]].map(|axes| axes.iter().product())
}

/// The launches of a routine's cluster.
pub(crate) fn calls(graph: &Graph, mut cluster: Cluster, device: &Capabilities, library: Library) -> Vec<Call> {
    let id = cluster.routine.expect("the cluster is a routine's");
    let node = &graph.nodes[id];
    let Kind::Routine(call) = &node.kind else { unreachable!("the node is a routine's") };
    let layouts: Vec<_> = call.operands.iter().map(|reading| &reading.layout).collect();
    let array = |id: NodeId, offset| {
        let node = &graph.nodes[id];
        let location =
            if let Kind::Input(input) = &node.kind { Location::Input(input.clone()) } else { Location::Stored(id) };
        Array::new(location, offset, node.dtype, node.size())
    };
    let mut operands: Vec<Array> =
        node.operands.iter().zip(&layouts).map(|(&id, layout)| array(id, layout.offset)).collect();
    let mut result = array(id, Size::ZERO);

    // The axes at which the second and the third coordinate start, in one of the operands or in the result.
    let rank = node.shape.len();
    let starts = |operand: Option<usize>| match call.routine {
        Routine::Scan { axis, .. } | Routine::Segments { axis, .. } | Routine::Fourier { axis, .. } => {
            [axis.into(), usize::from(axis) + 1]
        }
        Routine::RowSums => [0, 1],
        Routine::ScatterSum => [0, operand.map_or(rank, |nth| layouts[nth].shape.len())],
        Routine::Factorise { .. } => [1, 2],
        Routine::Product if operand != Some(1) && product::is_one_matrix(&layouts) => [0, rank - 1],
        Routine::Product => [rank - 2, rank - 1],
        _ => [rank - 1, rank],
    };
    for (nth, mut operand) in std::mem::take(&mut cluster.operands) {
        operands[nth].fused = Some(Rc::new(Fused::new(graph, &mut operand, starts(Some(nth)), device)));
    }
    if !cluster.outputs.is_empty() {
        result.fused = Some(Rc::new(Fused::new(graph, &mut cluster, starts(None), device)));
    }

    let reach = layouts.iter().map(|layout| layout.bounds()[1]).fold(result.len, Size::at_least);
    // Between its passes, a real transform has all of its spectrum.
    let reals = if matches!(call.routine, Routine::Fourier { .. }) { 2 } else { node.dtype.parts() };
    let ty = if reach * reals >= WIDE_SIZE { Type::I64 } else { Type::I32 };
    let lanes = if device.is_simd() { CPU_LANES } else { gpu::sub_group_size(device) };
    let geometry = Geometry { group: gpu::group_size(device) as u32, lanes, ty, is_simd: device.is_simd() };
    let mut launches = Launches { device, node: id, geometry, calls: Vec::new(), temporaries: 0 };
    match call.routine {
        Routine::Scan { op, axis } => launches.scan(op, &operands[0], &result, around(&node.shape, axis)),
        Routine::Segments { op, axis } => launches.segments(op, &operands, &result, around(&layouts[1].shape, axis)),
        Routine::Positions => launches.positions(&operands[0], &operands[1], &result),
        Routine::Sort { descending, gives_positions } => {
            let order = sort::Order { dtype: operands[0].dtype, descending, gives_positions };
            launches.sort(order, &operands[0], operands.get(1), &result, node.shape[node.shape.len() - 1]);
        }
        Routine::Product => {
            let library = library(node.dtype).filter(|_| call.most_epilogue_cost.is_none());
            launches.product([&operands[0], &operands[1]], &layouts, &result, library);
        }
        Routine::Fourier { transform, axis } => {
            let whole = if transform.domain == Domain::FromReal { &layouts[0].shape } else { &node.shape };
            launches.fourier(transform, &operands, &result, around(whole, axis));
        }
        Routine::RowSums => launches.row_sums(&operands, &result),
        Routine::Factorise { factors, by_library } => {
            let shapes: Vec<_> = layouts.iter().map(|layout| &layout.shape[..]).collect();
            launches.factorise(Routine::job(factors, node.dtype, &shapes), by_library, &operands, &result);
        }
        Routine::ScatterSum => {
            let is_in_place = graph.overwriter == Some(id);
            let row_len = scatter_sum::row_len(graph, node.operands[1]);
            launches.scatter_sum([&operands[0], &operands[1], &operands[2]], &result, row_len, is_in_place);
        }
    }
    launches.calls
}
