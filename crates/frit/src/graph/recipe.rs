//! A graph on placeholders as a list of steps, by which the same graph is built on other arrays.

use std::sync::Arc;

use frit_fusion::{Dims, ElementOp};
use index_vec::IndexVec;
use smallvec::SmallVec;

use super::node::{Node, Op, Source, State};
use super::walk::{VisitId, place};
use super::{Evaluator, Queue};
use crate::{DType, Result};

/// A recipe lives long, and so may keep no more than this.
const MOST_CONSTANT_BYTES: usize = 4 << 10;
const MOST_STEPS: usize = 64;

/// What builds an array from others of fixed types and shapes.
pub struct Recipe {
    queue: &'static Queue,
    steps: Vec<Step>,
    result: Part,
}

struct Step {
    dtype: DType,
    shape: Dims,
    op: Op,
    operands: Vec<Part>,
}

#[derive(Clone)]
enum Part {
    /// One of the operands, or of the steps' results, which are counted on after those.
    Made(usize),
    Constant(Source),
}

impl Evaluator {
    /// There is none if the graph is large, checks indices, or needs more than the placeholders and small constants.
    pub fn recipe(&self, placeholders: &[Arc<Node>], result: &Arc<Node>) -> Option<Recipe> {
        let mut parts = IndexVec::<VisitId, Part>::new();
        let mut steps = Vec::new();
        let mut constant_bytes = 0;
        for visit in self.states.walk(&[result]) {
            let node = visit.node;
            if node.backlog.has_check() || node.may_be_shared() || !node.has_no_deferred_error() {
                return None;
            }
            let part = match visit.state {
                State::Ready(_) => {
                    constant_bytes += node.bytes();
                    Part::Constant(Source::Node(node.clone()))
                }
                State::Pending(Op::Placeholder(_), _) => {
                    Part::Made(placeholders.iter().position(|own| Arc::ptr_eq(own, node))?)
                }
                State::Pending(Op::Unfinished(_), _) | State::Away(_) => return None,
                State::Pending(op, operands) => {
                    let part = |operand: &Source| {
                        operand.node().map_or(Part::Constant(operand.clone()), |node| parts[place(node)].clone())
                    };
                    let operands = operands.iter().map(part).collect();
                    steps.push(Step { dtype: node.dtype, shape: node.shape.clone(), op: op.clone(), operands });
                    Part::Made(placeholders.len() + steps.len() - 1)
                }
            };
            parts.push(part);
        }
        let is_small = steps.len() <= MOST_STEPS && constant_bytes <= MOST_CONSTANT_BYTES;
        parts.pop().filter(|_| is_small).map(|last| Recipe { queue: result.queue, steps, result: last })
    }
}

/// An element-wise operation of a [formula](Recipe::formula).
pub struct Term {
    /// What is done.
    pub op: ElementOp,
    /// The types of the operands and of the result.
    pub types: [DType; 2],
    /// Each is the number of a placeholder or of a term, which are counted on after those; or else a constant's bits.
    pub operands: Vec<Result<usize, u64>>,
}

impl Recipe {
    /// The steps and the number of the result, if all are element-wise.
    pub fn formula(&self) -> Option<(Vec<Term>, usize)> {
        let operand = |part: &Part| match *part {
            Part::Made(nth) => Some(Ok(nth)),
            Part::Constant(Source::Scalar(bits)) => Some(Err(bits)),
            Part::Constant(_) => None,
        };
        let term = |step: &Step| {
            let (op, from) = match step.op {
                Op::Element(op, from) => (op, from),
                Op::Fill => (ElementOp::Cast, step.dtype),
                _ => return None,
            };
            let operands = step.operands.iter().map(operand).collect::<Option<_>>()?;
            Some(Term { op, types: [from, step.dtype], operands })
        };
        Some((self.steps.iter().map(term).collect::<Option<_>>()?, operand(&self.result)?.ok()?))
    }

    /// The operands are like the placeholders.
    pub(crate) fn follow(&self, mut made: SmallVec<[Arc<Node>; 16]>) -> Result<Arc<Node>> {
        let source = |part: &Part, made: &[Arc<Node>]| match part {
            &Part::Made(nth) => Source::Node(made[nth].clone()),
            Part::Constant(constant) => constant.clone(),
        };
        for Step { dtype, shape, op, operands } in &self.steps {
            let operands = operands.iter().map(|part| source(part, &made)).collect();
            made.push(Node::pending(self.queue, *dtype, shape.clone(), op.clone(), operands)?);
        }
        Ok(source(&self.result, &made).node().expect("the result is a node").clone())
    }
}
