//! Replays lists of launches. Where a device has graphs, a list that has come before goes to the driver in one call.
//!
//! A graph holds its launches' addresses. Those come from the pool and tend to recur, so each recurring list gets a graph
//! of its own. One more is rewritten for the lists that don't.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;

use crate::backend::Graph;
use crate::buffer::{Arguments, pack};
use crate::{Binding, Device, Error, Function};

/// Fewer launches take no longer one by one.
const LEAST_LAUNCHES: usize = 3;
/// The graphs that are kept, and the lists without one that are remembered.
const MOST_GRAPHS: usize = 8;
const MOST_SEEN: usize = 16;

/// A launch with its arguments, as for [`Device::launch`].
pub struct Queued<'a> {
    /// The kernel.
    pub function: &'a Arc<Function>,
    /// Its work-groups: at least one.
    pub groups: u32,
    /// The buffer arguments.
    pub buffers: &'a [Binding<'a>],
    /// The scalar arguments.
    pub scalars: &'a [u64],
    /// The estimate of its work.
    pub work: u64,
}

/// All that a graph knows of a launch.
#[derive(PartialEq, Hash)]
struct Node {
    function: usize,
    groups: u32,
    arguments: Arguments,
}

struct Kept {
    graph: Box<dyn Graph>,
    nodes: Vec<Node>,
    /// The graph needs their code.
    _functions: Vec<Arc<Function>>,
}

/// The graphs of one program on one device.
#[derive(Default)]
pub struct Replays {
    /// The one that was used last comes first.
    recurring: VecDeque<Kept>,
    rewritten: Option<Kept>,
    seen: VecDeque<u64>,
}

impl Replays {
    /// The graph for some launches, if one is worth having.
    fn graph(&mut self, device: &Device, launches: &[Queued], is_repeated: bool) -> Result<Option<&dyn Graph>, Error> {
        let node = |launch: &Queued| {
            let mut arguments = Arguments::new();
            pack(&mut arguments, launch.buffers, launch.scalars);
            Node { function: Arc::as_ptr(launch.function).addr(), groups: launch.groups, arguments }
        };
        let nodes: Vec<Node> = launches.iter().map(node).collect();
        if let Some(found) = self.recurring.iter().position(|kept| kept.nodes == nodes) {
            self.recurring.make_contiguous()[..=found].rotate_right(1);
            return Ok(Some(&*self.recurring[0].graph));
        }
        let hash = foldhash::fast::FixedState::default().hash_one(&nodes);
        let recurs = is_repeated || self.seen.contains(&hash);
        self.seen.truncate(MOST_SEEN - 1);
        self.seen.push_front(hash);
        let build = |nodes| {
            let functions = launches.iter().map(|launch| launch.function.clone()).collect();
            Ok(Kept { graph: device.shared.backend.graph(launches)?, nodes, _functions: functions })
        };
        if recurs {
            self.recurring.truncate(MOST_GRAPHS - 1);
            self.recurring.push_front(build(nodes)?);
            return Ok(Some(&*self.recurring[0].graph));
        } else if self.seen.len() < MOST_SEEN {
            return Ok(None);
        }
        let has_same_kernels =
            |kept: &Kept| kept.nodes.iter().map(|node| node.function).eq(nodes.iter().map(|node| node.function));
        let kept = match self.rewritten.take().filter(has_same_kernels) {
            Some(mut kept) => {
                for nth in (0..nodes.len()).filter(|&nth| kept.nodes[nth] != nodes[nth]) {
                    kept.graph.rewrite(nth, &launches[nth])?;
                }
                Kept { nodes, ..kept }
            }
            None => build(nodes)?,
        };
        Ok(Some(&*self.rewritten.insert(kept).graph))
    }
}

impl Device {
    /// Queues some launches in order, so many times over.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch), for each of them, whose checks they pass. The replays are this device's.
    pub unsafe fn replay(&self, launches: &[Queued], times: u64, replays: &mut Replays) -> Result<(), Error> {
        let suits =
            self.shared.backend.has_graphs() && launches.len() >= LEAST_LAUNCHES && !crate::profile::is_profiling();
        let graph = if suits { replays.graph(self, launches, times > 1)? } else { None };
        for _ in 0..times {
            if let Some(graph) = graph {
                let uses = launches.iter().flat_map(|launch| launch.function.uses(launch.buffers));
                // SAFETY: the caller's promises, and the graph has these launches.
                self.submit(uses, |queue| unsafe { graph.launch(queue) })?;
                self.count_launches(launches.len());
                continue;
            }
            for &Queued { function, groups, buffers, scalars, work } in launches {
                // SAFETY: the caller's promises.
                unsafe { self.launch(function, groups, buffers, scalars, work) }?;
            }
        }
        Ok(())
    }
}
