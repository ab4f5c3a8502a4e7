//! What a kernel reads, computes and writes, for `explain`, for traces and for estimates of its time.

use super::Description;
use crate::cut::cluster::{Definition, Location};
use crate::graph::{BufferId, Graph, NodeId};
use crate::size::Size;

pub(crate) struct Traffic {
    /// It counts each buffer once.
    pub bytes_read: Size,
    /// The name of each operation.
    pub operations: Vec<&'static str>,
    /// Each node that is written, where to, and why.
    pub writes: Vec<(NodeId, Location, &'static str)>,
}

impl Description<'_> {
    pub fn traffic(&self, graph: &Graph) -> Traffic {
        let outputs = self.cluster.outputs.iter();
        let writes =
            outputs.map(|output| (self.cluster.items[output.item].node, output.location.clone(), output.reason));
        Traffic { bytes_read: bytes_read(graph, self), operations: operations(self), writes: writes.collect() }
    }
}

fn operations(kernel: &Description) -> Vec<&'static str> {
    let name = |definition: &Definition| match definition {
        Definition::Element(op) => Some(op.name()),
        Definition::Call(callee) => Some(callee.function.name()),
        Definition::Reduce(op, ..) => Some(op.name()),
        Definition::Inside(_) => Some("select"),
        Definition::Index { .. } => Some("index"),
        _ => None,
    };
    kernel.cluster.items.iter().rev().filter_map(|item| name(&item.definition)).collect()
}

fn bytes_read(graph: &Graph, kernel: &Description) -> Size {
    let mut read = std::collections::BTreeMap::<Result<BufferId, NodeId>, Size>::new();
    for item in &kernel.cluster.items {
        let node = &graph.nodes[item.node];
        let (buffer, len) = match &item.definition {
            Definition::Load(Location::Input(input), _) => (Ok(input.buffer), graph.facts[item.node].source_size),
            Definition::Load(..) => (Err(item.node), node.size()),
            _ => continue,
        };
        let bytes = read.entry(buffer).or_default();
        *bytes = bytes.at_least(len.at_most(item.times) * node.dtype.size());
    }
    read.into_values().sum()
}
