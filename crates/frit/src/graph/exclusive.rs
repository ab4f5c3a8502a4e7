//! Buffers that a user's kernel or the application writes to. Nothing else may be able to read their old values.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use frit_runtime::Buffer;

use super::backlog::Backlog;
use super::node::{Node, State};
use super::{DeferredError, Evaluator};
use crate::Result;

/// Makes an array's node ready, in a buffer that nothing else refers to but the application, if it is shared. That
/// takes a copy if anything else can still read the value.
pub(crate) fn make_exclusive(node: &mut Arc<Node>) -> Result<()> {
    if !node.is_shared() && !node.queue.evaluator().resuming(|evaluator| evaluator.is_exclusive(node))? {
        let copy = node.copy()?;
        node.queue.evaluator().evaluate(&[&copy])?;
        *node = copy;
    }
    node.drop_twin();
    // Other threads' reads of the buffer come before the writes.
    fence(Ordering::Acquire);
    Ok(())
}

impl Evaluator {
    fn is_exclusive(&mut self, node: &Arc<Node>) -> Result<bool> {
        if !self.states.is_ready(node) {
            self.make_ready(&[node])?;
        }
        if Arc::strong_count(node) > 1 {
            let views = self.states.small_views(node);
            self.compute(&views.iter().collect::<Vec<_>>())?;
        }
        Ok(self.own_buffer(node).is_some())
    }

    /// The buffer of a node that is ready.
    pub fn ready_buffer<'a>(&'a self, node: &'a Node) -> Option<&'a Arc<Buffer>> {
        if let State::Ready(buffer) = self.states.of(node) { Some(buffer) } else { None }
    }

    /// The same, if nothing else refers to either.
    pub fn own_buffer<'a>(&'a self, node: &'a Arc<Node>) -> Option<&'a Arc<Buffer>> {
        self.ready_buffer(node).filter(|buffer| Arc::strong_count(buffer) == 1 && Arc::strong_count(node) == 1)
    }
}

impl Node {
    /// The node that takes an exclusive one's place once a kernel has been queued on its buffer.
    pub(crate) fn overwritten(&self, buffer: Arc<Buffer>, deferred: Option<Arc<DeferredError>>) -> Arc<Self> {
        let backlog = if self.may_be_shared() { Backlog::shared() } else { Backlog::none() };
        Self::new(self.queue, self.dtype, self.shape.clone(), State::Ready(buffer), backlog).with_deferred(deferred)
    }
}
