//! A plan: the launches of one stage, which is a computation without control flow whose only write is its last value.

pub(crate) mod dependence;
mod launch;
pub(crate) mod overlapped;

use std::sync::Arc;

use foldhash::HashMap;
use frit_ir::{Capabilities, Type};
use index_vec::IndexVec;

use dependence::Footprint;
pub(crate) use launch::Source;
pub use launch::{Code, CodeId, Launch, Place};

use crate::computation::{Access, Computation, Dims, Op};
use crate::cut::cluster::Location;
use crate::cut::cut;
use crate::describe::nest::Schedule;
use crate::describe::spec::{Argument, Sharing, Spec};
use crate::describe::{Description, Traffic};
use crate::graph::routine::Library;
use crate::graph::{BufferId, Graph, Kind, NodeId, Writing};
use crate::operation::ScatterOp;
use crate::routine::{self, Call, Callee};
use crate::schedule::schedule;
use crate::size::Size;

/// The arguments in one kernel, whatever the device allows: each load is also a stream for the caches to follow.
const MOST_WORDS: usize = 448;
/// A byte through memory takes about as long as this many instructions on one element.
pub(crate) const WORK_PER_BYTE: u64 = 2;
/// The same for a byte that a routine moves.
const WORK_PER_ROUTINE_BYTE: u64 = 4;
/// The same for one element of a scatter, whose lanes take turns.
const WORK_PER_SCATTERED: u64 = 64;

/// A CPU's scatter is shared among its threads if it is slowed by waiting for memory: if its target has this many bytes,
/// and that is far more than the work of finding the places, which each thread repeats.
const LEAST_SHARED_TARGET_BYTES: usize = 4 << 20;
const MOST_SHARED_SCATTER_COST: u64 = 64;

const RESULT: &str = "it is the result of a routine";
const TEMPORARY: &str = "a later launch of the same operation needs it";

#[derive(Default)]
pub(crate) struct Plan {
    pub codes: IndexVec<CodeId, Arc<Code>>,
    pub launches: Vec<Launch>,
    /// The bytes in each buffer. The stage's parameters come first.
    pub buffers: IndexVec<BufferId, Size>,
    /// The buffer of each of the stage's results. Equal ones share it, and a write in place has its parameter's.
    pub results: Vec<BufferId>,
    /// Pairs of a buffer that only the last launch writes, and a parameter that may serve for it if nothing else needs that.
    pub reusable: Vec<(BufferId, BufferId)>,
}

struct Planner<'a> {
    graph: &'a Graph,
    plan: Plan,
    parameters: usize,
    stored: HashMap<Location, BufferId>,
}

impl Plan {
    /// Plans a stage. A write goes to its parameter's buffer if the stage may consume that.
    pub fn new(stage: &Computation, is_in_wavefront: bool, device: &Capabilities, library: Library) -> Self {
        let attempt = |writing| {
            let mut graph = Graph::new(stage, writing, device, library);
            graph.is_in_wavefront = is_in_wavefront;
            Self::within_limits(stage, &graph, device, library)
        };
        let last = stage.results[stage.results.len() - 1];
        let value = &stage.values[last];
        let is_in_place = matches!(value.op, Op::Update(_) | Op::Scatter(_))
            && matches!(stage.values[stage.storage(value.operands[0])].op, Op::Parameter(base) if base.access == Access::Consume);
        let in_place = is_in_place.then(|| attempt(Writing::InPlace)).flatten();
        let otherwise =
            || attempt(if is_in_place && !stage.rewrites_most(last) { Writing::Staged } else { Writing::NewBuffer });
        in_place.or_else(otherwise).expect("a new buffer overlaps nothing")
    }

    /// The cut only estimates the arguments, mostly too high, so the device's own limit is checked on the result.
    fn within_limits(stage: &Computation, graph: &Graph, device: &Capabilities, library: Library) -> Option<Self> {
        let fits = |launch: &Launch| {
            device.bytes_of_arguments(launch.buffers.len(), launch.scalars.len()) <= device.argument_bytes
        };
        let mut most_words = MOST_WORDS;
        loop {
            let plan = Planner::new(stage, graph).plan(most_words, device, library)?;
            if most_words == 0 || plan.launches.iter().all(fits) {
                return Some(plan);
            }
            most_words /= 2;
        }
    }
}

impl<'a> Planner<'a> {
    fn new(stage: &Computation, graph: &'a Graph) -> Self {
        let buffers: IndexVec<BufferId, Size> = stage.parameters().map(|(_, parameter)| parameter.bytes()).collect();
        let overwritten = |id: NodeId| match &graph.nodes[graph.nodes[id].operands[0]].kind {
            Kind::Input(input) => (Location::Stored(id), input.buffer),
            _ => unreachable!("the base of a write in place is a parameter"),
        };
        let stored = graph.overwriter.map(overwritten).into_iter().collect();
        Self { graph, parameters: buffers.len(), plan: Plan { buffers, ..Plan::default() }, stored }
    }

    /// There is no plan if the target's kernel would overwrite what it has yet to read.
    fn plan(mut self, most_words: usize, device: &Capabilities, library: Library) -> Option<Plan> {
        let graph = self.graph;
        let mut clusters = cut(graph, most_words).into_iter().peekable();
        while let Some(mut cluster) = clusters.next() {
            if let Some(node) = cluster.routine {
                routine::calls(graph, cluster, device, library).into_iter().for_each(|call| self.add_call(node, call));
                continue;
            }
            let (kernel, schedule, groups) = schedule(graph, &mut cluster, device);
            for output in &kernel.cluster.outputs {
                self.provide(&output.location, graph.nodes[kernel.cluster.items[output.item].node].bytes());
            }
            match &graph.target {
                _ if clusters.peek().is_some() => {}
                Some(target) if !dependence::may_write(&kernel, &target.region) => return None,
                Some(_) => {}
                None => self.find_reusable(&kernel),
            }
            self.add_kernel(kernel, schedule, groups);
        }
        self.plan.results =
            graph.outputs[..graph.results].iter().map(|&node| self.stored[&Location::Stored(node)]).collect();
        self.plan.results.extend(graph.target.as_ref().map(|target| target.region.buffer));
        Some(self.plan)
    }

    /// Makes sure that there is a buffer for what is written.
    fn provide(&mut self, location: &Location, bytes: Size) {
        if matches!(location, Location::Stored(_) | Location::Scratch(..)) {
            self.stored.entry(location.clone()).or_insert_with(|| self.plan.buffers.push(bytes));
        }
    }

    fn argument(&self, location: &Location, offset: Size) -> (Place, Size) {
        match location {
            Location::Input(input) | Location::Target(input) => (Place::Buffer(input.buffer), input.start() + offset),
            Location::Stored(_) | Location::Scratch(..) => (Place::Buffer(self.stored[location]), offset),
            &Location::Status(check) => (Place::Status(check), offset),
            Location::Tile(_) => unreachable!("only a sweep has tiles"),
        }
    }

    fn find_reusable(&mut self, kernel: &Description) {
        for output in &kernel.cluster.outputs {
            let Location::Stored(node) = output.location else { continue };
            let buffer = self.stored[&output.location];
            for parameter in (0..self.parameters).map(BufferId::new) {
                if dependence::may_replace(kernel, node, parameter)
                    && self.plan.buffers[parameter] == self.plan.buffers[buffer]
                {
                    self.plan.reusable.push((buffer, parameter));
                }
            }
        }
    }

    fn add_call(&mut self, node: NodeId, Call { callee, groups, reads, writes, scalars, more_work }: Call) {
        let graph = self.graph;
        let Kind::Routine(call) = &graph.nodes[node].kind else { unreachable!("the node is a routine's") };
        let (ty, source) = match callee {
            Callee::Kernel(kernel) => (kernel.index_type(), Source::Routine(kernel)),
            Callee::Library(task) => (Type::I64, Source::Library(task)),
        };
        let mut written = Vec::new();
        for array in &writes {
            if let Some(epilogue) = &array.fused {
                for (node, location, reason) in &epilogue.traffic.writes {
                    self.provide(location, graph.nodes[*node].bytes());
                    written.push((graph.nodes[*node].dtype, Dims::from_elem(array.len, 1), *reason));
                }
            } else {
                self.provide(&array.location, array.capacity * array.dtype.size());
                let reason = if let Location::Stored(_) = array.location { RESULT } else { TEMPORARY };
                written.push((array.dtype, Dims::from_elem(array.len, 1), reason));
            }
        }

        // The arguments of what is fused come first.
        let mut buffers = Vec::new();
        let mut arguments = Vec::new();
        let mut operations = Vec::new();
        let mut bytes_read = Size::ZERO;
        for (nth, array) in reads.iter().chain(&writes).enumerate() {
            operations.extend((nth == reads.len()).then(|| call.routine.name()));
            let Some(fused) = &array.fused else { continue };
            buffers.extend(fused.buffers.iter().map(|(location, offset)| self.argument(location, *offset)));
            arguments.extend(&fused.arguments);
            arguments.push(Argument::Size(array.first_row, fused.inlined.body.index_type()));
            operations.extend(&fused.traffic.operations);
            bytes_read += fused.traffic.bytes_read / (array.capacity / array.len);
        }
        let in_memory = reads.iter().chain(&writes).filter(|array| array.fused.is_none());
        buffers.extend(in_memory.map(|array| self.argument(&array.location, array.offset * array.dtype.size())));
        arguments.extend(scalars.into_iter().map(|size| Argument::Size(size, ty)));
        bytes_read += reads.iter().filter(|array| array.fused.is_none()).map(|array| array.bytes()).sum::<Size>();

        let bytes: Size = reads.iter().chain(&writes).map(|array| array.bytes()).sum();
        let work = (bytes * WORK_PER_ROUTINE_BYTE).saturating_add(more_work);
        self.plan.launches.push(Launch {
            code: self.plan.codes.push(Arc::new(Code::new(source, operations))),
            groups,
            turns: Size::ONE,
            work,
            cost: work,
            buffers,
            scalars: arguments,
            bytes_read,
            writes: written,
            footprint: None,
        });
    }

    fn add_kernel(&mut self, mut kernel: Description, schedule: Schedule, groups: Size) {
        let graph = self.graph;
        let cluster = kernel.cluster;
        let buffer_of = |location: &Location| match self.argument(location, Size::ZERO) {
            (Place::Buffer(buffer), _) => Some(buffer),
            (Place::Status(_), _) => None,
        };
        let footprint = graph.is_in_wavefront.then(|| Footprint::new(graph, (&kernel, &schedule, groups), &buffer_of));
        let (groups, turns) = share_scatter(graph, &mut kernel, groups);

        let Traffic { bytes_read, operations, writes } = kernel.traffic(graph);
        let written = writes.iter().map(|&(node, _, reason)| (&graph.nodes[node], reason));
        let bytes = bytes_read.saturating_add(written.clone().map(|(node, _)| node.bytes()).sum::<Size>());
        let work = cluster.work.saturating_add(bytes.saturating_mul(WORK_PER_BYTE));
        let waiting = cluster.scatter().map_or(Size::ZERO, |_| cluster.size().saturating_mul(WORK_PER_SCATTERED));
        let is_serial = kernel.body.in_order && kernel.body.sharing.is_none();
        let buffers = kernel.buffers.iter().map(|(location, offset)| self.argument(location, *offset)).collect();
        let code = Code::new(Source::Fused(Box::new(Spec { body: kernel.body, schedule })), operations);
        self.plan.launches.push(Launch {
            code: self.plan.codes.push(Arc::new(code)),
            groups,
            turns,
            work: if is_serial { Size::ZERO } else { work },
            cost: work.saturating_add(waiting),
            buffers,
            scalars: kernel.arguments.raw,
            bytes_read,
            writes: written.map(|(node, reason)| (node.dtype, node.shape.clone(), reason)).collect(),
            footprint: footprint.flatten().map(Box::new),
        });
    }
}

/// Lets a CPU's threads share a scatter, if that pays. Gives the work-groups to launch, and the turns of each.
fn share_scatter(graph: &Graph, kernel: &mut Description, groups: Size) -> (Size, Size) {
    let waits = || {
        let target = graph.target.as_ref().expect("a scatter has a target");
        let bytes = target.region.layout.span() * graph.nodes[target.source].dtype.size();
        kernel.cluster.cost <= MOST_SHARED_SCATTER_COST && bytes >= LEAST_SHARED_TARGET_BYTES
    };
    let (sharing, groups, turns) = match kernel.cluster.scatter() {
        Some(ScatterOp::AddApart(copies)) => {
            let turns = groups.div_ceil(u32::from(copies));
            (
                Sharing::Copies { groups: kernel.number(groups), share: kernel.number(turns) },
                groups.div_ceil(turns),
                turns,
            )
        }
        _ if kernel.body.in_order && waits() && groups > 1 => {
            (Sharing::Target(kernel.of_launch(Argument::Threads)), groups, groups)
        }
        _ => return (groups, Size::ONE),
    };
    let range = [Argument::FirstTurn, Argument::EndOfTurns].map(|bound| kernel.of_launch(bound));
    kernel.body.sharing = Some((range, sharing));
    (groups, turns)
}
