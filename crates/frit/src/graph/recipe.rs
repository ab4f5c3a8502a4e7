//! A graph on placeholders as a list of steps, by which the same graph is built on other arrays.

use std::sync::Arc;

use frit_fusion::Dims;
use smallvec::SmallVec;

use super::node::{Node, Op, Source, State};
use super::walk::place;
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
        let mut parts = Vec::<Part>::new();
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
                State::Pending(Op::Unfinished(_), _) => return None,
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

impl Recipe {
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
