//! Memory that the application can reach too, and may change at any time between two calls of ours.
//!
//! A shared node is ready, is marked in its backlog, and belongs to one array alone. Nodes made from it inherit the
//! mark, and are [detached](detach) before they become arrays, so no pending node outlives a call with a shared
//! operand. The sharing has ended once the buffer is the pool's or adopted, and no loan refers to it.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use frit_fusion::{Dims, ElementOp, Window};
use frit_runtime::{Activity, Buffer};

use super::backlog::Backlog;
use super::node::{Node, Op, Operands, Source, State};
use super::{Evaluator, Queue, make_exclusive};
use crate::{DType, Error, Result};

impl Node {
    /// A shared node whose elements fill `buffer`, row-major.
    pub(crate) fn shared(queue: &'static Queue, dtype: DType, shape: Dims, buffer: Arc<Buffer>) -> Arc<Self> {
        Self::new(queue, dtype, shape, State::Ready(buffer), Backlog::shared())
    }

    /// Whether this node may be shared, or be made from one that is.
    #[inline(always)]
    pub(crate) fn may_be_shared(&self) -> bool {
        self.backlog.reads_shared()
    }

    /// Whether an array's node is shared now.
    #[inline]
    pub(crate) fn is_shared(self: &Arc<Self>) -> bool {
        self.may_be_shared() && !self.queue.evaluator().shared_leaves(self).is_empty()
    }

    /// Whether this node is shared now, or is made from one that was when it was read.
    pub(crate) fn touches_shared(self: &Arc<Self>) -> bool {
        self.backlog.has_detached() || self.is_shared()
    }

    /// A pending node with the same value, and no buffer in common.
    pub(super) fn copy(self: &Arc<Self>) -> Result<Arc<Self>> {
        let op = Op::Element(ElementOp::Cast, self.dtype);
        let operand = Source::Node(self.clone()).alone();
        Self::pending(self.queue, self.dtype, self.shape.clone(), op, operand)
    }
}

/// A node with the value that this one has now, whatever becomes of the shared memory.
#[cold]
pub(crate) fn detach(node: Arc<Node>) -> Result<Arc<Node>> {
    // Dropping a leaf may run its owner's code, so the leaves outlive the lock.
    let leaves = node.queue.evaluator().shared_leaves(&node);
    if leaves.is_empty() {
        // The sharing had ended, so the node stays pending after all, and the bounds on pending nodes apply.
        if node.queue.watches(&node.backlog, false) {
            node.queue.keep_to_budget(0);
            node.queue.budget.watch(&node);
        }
        if node.backlog.may_be_long() {
            node.queue.evaluator().shorten(&node);
        }
        return Ok(node);
    }
    let describe = || ("an operation on shared memory".into(), node.bytes());
    node.queue.device.traced(Activity::Shared, describe, || Ok(())).map_err(Error::of_device)?;
    let cheaper = node.queue.evaluator().cheaper_to_copy(&node);
    if let Some((op, operands)) = cheaper {
        return with_copied_operands(&node, op, operands);
    }
    let node = if Arc::ptr_eq(&leaves[0], &node) { node.copy()? } else { node };
    node.queue.evaluator().evaluate_anywhere(&[&node])?;
    node.backlog.mark_detached();
    Ok(node)
}

/// The same operation, still pending, on snapshots of its shared operands.
fn with_copied_operands(node: &Node, op: Op, operands: Operands) -> Result<Arc<Node>> {
    let copy = |operand| match operand {
        Source::Node(operand) if operand.may_be_shared() => detach(operand).map(Source::Node),
        operand => Ok(operand),
    };
    let operands = operands.into_iter().map(copy).collect::<Result<_>>()?;
    Node::pending(node.queue, node.dtype, node.shape.clone(), op, operands)
}

/// Writes `source`, which has the shape of the region, into the memory of a shared node.
pub(crate) fn write_through(base: &Arc<Node>, region: &Window, source: Arc<Node>) -> Result<()> {
    let source = if std::ptr::eq(source.queue, base.queue) { source } else { source.on(base.queue)? };
    let _leaves = base.queue.evaluator().shared_leaves(&source);
    // The application's memory can't carry a mistake.
    source.verdict()?;
    let attempt = |source: &Arc<Node>| {
        let operands = [base, source].into_iter().cloned().map(Source::Node).collect();
        let state = State::Pending(Op::Update(Box::new(region.clone())), operands);
        let update = Node::new(base.queue, base.dtype, base.shape.clone(), state, Backlog::none());
        base.queue.evaluator().write_in_place(&update, base)
    };
    if source.backlog.has_update() {
        base.queue.evaluator().evaluate(&[&source])?;
    }
    if !attempt(&source)? {
        let copy = source.copy()?;
        base.queue.evaluator().evaluate(&[&copy])?;
        assert!(attempt(&copy)?, "a new buffer overlaps nothing");
    }
    Ok(())
}

/// Makes an array's node a shared one, and gives the reference to its buffer that keeps it so. That takes a copy if
/// anything else can still read the value.
pub(crate) fn share(node: &mut Arc<Node>) -> Result<Arc<Buffer>> {
    make_exclusive(node)?;
    let (buffer, _) = node.queue.evaluator().storage(node)?;
    *node = Node::shared(node.queue, node.dtype, node.shape.clone(), buffer.clone());
    Ok(buffer)
}

impl Evaluator {
    /// A node's operation and operands, if it reads fewer shared elements than it has. A broadcast, or an operation
    /// on one, may be far too large to store, and what is traced can't be.
    fn cheaper_to_copy(&self, node: &Node) -> Option<(Op, Operands)> {
        let State::Pending(op, operands) = self.states.of(node) else { return None };
        if node.is_traced() {
            return Some((op.clone(), operands.clone()));
        } else if !matches!(op, Op::View(_) | Op::Element(..)) {
            return None;
        }
        let distinct_elements = |operand: &Arc<Node>| match self.states.of(operand) {
            State::Pending(Op::View(_), base) => base[0].node().map_or(1, |base| base.size()).min(operand.size()),
            _ => operand.size(),
        };
        let shared = operands.iter().filter_map(Source::node).filter(|operand| operand.may_be_shared());
        (shared.map(distinct_elements).sum::<usize>() < node.size()).then(|| (op.clone(), operands.clone()))
    }

    /// The shared nodes that a node is or is made from. Marks that are out of date are taken off.
    fn shared_leaves(&self, node: &Arc<Node>) -> Vec<Arc<Node>> {
        if !node.may_be_shared() {
            return Vec::new();
        }
        let mut leaves = Vec::new();
        for visit in self.states.walk_among(&[node], Node::may_be_shared) {
            match visit.state {
                State::Ready(buffer) if buffer.is_borrowed() || Arc::strong_count(buffer) > 1 => {
                    leaves.push(visit.node.clone());
                }
                State::Pending(..) if !leaves.is_empty() => {}
                _ => visit.node.backlog.unshare(),
            }
        }
        // What was written before a loan was dropped comes before our reads.
        fence(Ordering::Acquire);
        leaves
    }
}
