//! Checks of arrays of indices, which fuse into the kernels that use them.
//!
//! A check gets its status word only when it is queued, so the nodes made from it can't be given its deferred error. They inherit
//! a mark instead, and collect the deferred errors of the checks behind them when they become ready.

use std::sync::Arc;

use frit_fusion::{Dims, ElementOp, ReduceOp};

use super::backlog::Backlog;
use super::deferred::Explain;
use super::node::{Node, Op, Source, State};
use super::walk::States;
use super::{DeferredError, Evaluator, EvaluatorGuard};
use crate::error::Call;
use crate::{Error, Result};

/// What a bad index is reported with.
#[derive(Clone)]
pub(crate) enum Check {
    /// It is one of the user's.
    Index { call: Call, axis: usize, shape: Dims, is_signed: bool },
    /// It is a flag that an operation has no result, which is checked as an index into one element.
    Failure { call: Call, kind: fn(String) -> Error, what: &'static str },
}

impl Check {
    pub(super) fn explanation(self) -> Explain {
        Box::new(move |bits| match self {
            Self::Index { call, axis, shape, is_signed } => {
                let index: i128 = if is_signed { bits.cast_signed().into() } else { bits.into() };
                call.error(
                    Error::Index,
                    format_args!("index {index} is out of range for axis {axis} of the shape {shape:?}"),
                )
            }
            Self::Failure { call, kind, what } => call.error(kind, format_args!("{what}")),
        })
    }
}

impl States {
    /// What a pending check reports a bad index with.
    pub(super) fn check_of(&self, node: &Node) -> Check {
        let State::Pending(Op::Index(_, Some(check)), _) = self.of(node) else { unreachable!("it is a pending check") };
        (**check).clone()
    }

    /// `deferred`, and the deferred errors of the checks behind a node, which have all been queued.
    pub(super) fn checks_behind(
        &self,
        node: &Node,
        deferred: Option<Arc<DeferredError>>,
    ) -> Option<Arc<DeferredError>> {
        let operands = self.of(node).operands().iter().filter_map(Source::node);
        let visits = self.walk(&operands.collect::<Vec<_>>());
        let nodes = visits.iter().map(|visit| &**visit.node).chain([node]);
        nodes.fold(deferred, |deferred, node| DeferredError::either(deferred, &node.checks.get().cloned()))
    }

    /// Notes those in the node itself.
    pub(super) fn inherit_checks(&self, node: &Node, own: Option<Arc<DeferredError>>) {
        if let Some(deferred) = self.checks_behind(node, own) {
            node.checks.get_or_init(|| deferred);
        }
    }
}

impl Evaluator {
    /// A reduction looks at every index, and stores next to nothing.
    fn queue_checks(&mut self, node: &Arc<Node>) -> Result<()> {
        let visits = self.states.walk(&[node]);
        let checks = visits.iter().filter(|visit| matches!(visit.op(), Some(Op::Index(_, Some(_)))));
        let reduced = |check: &Arc<Node>| {
            let op = if check.size() > 1 { Op::Reduce(ReduceOp::Max, u32::MAX) } else { Op::Reshape };
            let (backlog, _) = Backlog::after(check.queue, None, [check].into_iter());
            Node::new(
                check.queue,
                check.dtype,
                Dims::new(),
                State::Pending(op, Source::Node(check.clone()).alone()),
                backlog,
            )
        };
        let roots: Vec<_> =
            checks.map(|visit| visit.node).filter(|check| check.checks.get().is_none()).map(reduced).collect();
        if roots.is_empty() { Ok(()) } else { self.compute(&roots.iter().collect::<Vec<_>>()) }
    }
}

impl EvaluatorGuard<'_> {
    /// All the launches behind a node that may have met a bad index. Checks that are still pending are queued.
    #[inline]
    pub fn deferred(&mut self, node: &Arc<Node>) -> Result<Option<Arc<DeferredError>>> {
        if !node.backlog.has_check() {
            return Ok(node.deferred.clone());
        }
        self.resuming(|evaluator| evaluator.queue_checks(node))?;
        Ok(self.states.checks_behind(node, node.deferred.clone()))
    }
}

/// The [deferred errors](EvaluatorGuard::deferred) of some nodes together.
pub(super) fn all_deferred<'a>(nodes: impl IntoIterator<Item = &'a Arc<Node>>) -> Result<Option<Arc<DeferredError>>> {
    nodes.into_iter().try_fold(None, |deferred, node| match node.backlog.has_check() {
        true => Ok(DeferredError::either(deferred, &node.queue.evaluator().deferred(node)?)),
        false => Ok(DeferredError::either(deferred, &node.deferred)),
    })
}

impl Node {
    /// The bad index that a launch or a check behind this node has met. It may wait for the device.
    pub(crate) fn verdict(self: &Arc<Self>) -> Result<()> {
        all_deferred([self])?.map_or(Ok(()), |deferred| self.queue.verdict(&deferred))
    }
}

/// A result that needs no value of these operands, and must still report their bad indices.
pub(crate) fn also_made_from<'a>(
    result: Arc<Node>,
    operands: impl IntoIterator<Item = &'a Arc<Node>>,
) -> Result<Arc<Node>> {
    match all_deferred(operands)? {
        None => Ok(result),
        deferred => {
            let deferred = DeferredError::either(deferred, &result.deferred);
            let queue = result.queue;
            let dtype = result.dtype;
            let shape = result.shape.clone();
            let copy = Op::Element(ElementOp::Cast, dtype);
            Node::pending_with_deferred(queue, dtype, shape, copy, Source::Node(result).alone(), deferred)
        }
    }
}
