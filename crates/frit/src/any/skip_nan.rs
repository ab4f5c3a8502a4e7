//! Reductions that leave NaNs out. Each is a selection and ordinary reductions, which share their loops.

use std::sync::Arc;

use frit_fusion::{ElementOp, ReduceOp};

use super::elementwise::{apply, cast};
use super::for_both;
use super::reduce::{narrowed, reduce, working_type};
use crate::axes::Choice;
use crate::element::sealed::Element as _;
use crate::error::Call;
use crate::graph::{Check, Node, Op, Source};
use crate::operand::{Argument, Scalar};
use crate::{Axes, DType, Result};

/// An operand's NaNs, and the axes that it is reduced over.
#[derive(Clone)]
struct Skipping<'a> {
    node: &'a Arc<Node>,
    is_nan: Arc<Node>,
    axes: Choice,
    call: Call,
}

impl<'a> Skipping<'a> {
    fn new(node: &'a Arc<Node>, axes: impl Axes, call: Call) -> Result<Self> {
        super::reduce::check_floats(node, call)?;
        let is_nan = apply(ElementOp::IsNan, [Argument::node(node)], call).into_node()?;
        Ok(Self { node, is_nan, axes: axes.choice(), call })
    }

    /// The same, with results that broadcast against the operand.
    fn keeping_axes(&self) -> Self {
        Self { axes: Choice { keep: true, ..self.axes.clone() }, ..self.clone() }
    }

    fn apply<const N: usize>(&self, op: ElementOp, operands: [&Arc<Node>; N]) -> Result<Arc<Node>> {
        apply(op, operands.map(Argument::node), self.call).into_node()
    }

    /// `values`, with `instead` where the condition holds.
    fn unless(&self, condition: &Arc<Node>, instead: Scalar, values: &Arc<Node>) -> Result<Arc<Node>> {
        let operands = [Argument::node(condition), Argument::Scalar(instead), Argument::node(values)];
        apply(ElementOp::Select, operands, self.call).into_node()
    }

    /// Reduces `values`, with `neutral` in the NaNs' places.
    fn fold(&self, op: ReduceOp, neutral: f64, values: &Arc<Node>) -> Result<Arc<Node>> {
        let of_nothing = matches!(op, ReduceOp::Sum | ReduceOp::Prod).then_some(op == ReduceOp::Prod);
        reduce(&self.unless(&self.is_nan, neutral.scalar(), values)?, op, &self.axes, of_nothing, self.call)
    }

    fn or_if_all_nan(&self, values: &Arc<Node>, instead: Scalar) -> Result<Arc<Node>> {
        self.unless(&reduce(&self.is_nan, ReduceOp::Min, &self.axes, None, self.call)?, instead, values)
    }

    fn extreme(&self, op: ReduceOp) -> Result<Arc<Node>> {
        self.fold(op, if op == ReduceOp::Min { f64::INFINITY } else { f64::NEG_INFINITY }, self.node)
    }

    /// It compares with the extreme, since an infinity in a NaN's place would tie with a true one.
    fn position(&self, op: ReduceOp) -> Result<Arc<Node>> {
        let is_it = self.apply(ElementOp::Eq, [self.node, &self.keeping_axes().extreme(op)?])?;
        let position = reduce(&is_it, ReduceOp::ArgMax, &self.axes, None, self.call)?;
        self.apply(ElementOp::Add, [&position, &self.zero_unless_all_nan()?])
    }

    /// Zeros, with an error for the read if a result has only NaNs. That flag is checked as an index into one element.
    fn zero_unless_all_nan(&self) -> Result<Arc<Node>> {
        let is_all_nan = reduce(&self.is_nan, ReduceOp::Min, &self.axes, None, self.call)?;
        let flag = cast(&is_all_nan, DType::I32, self.call)?;
        let failure = Check::Failure { call: self.call, kind: crate::Error::Shape, what: "All-NaN slice encountered" };
        let check = Op::Index(1, Some(Box::new(failure)));
        let zeros = Node::pending(flag.queue, DType::I32, flag.shape.clone(), check, Source::Node(flag).alone())?;
        cast(&zeros, DType::I64, self.call)
    }

    fn mean(&self, values: &Arc<Node>) -> Result<Arc<Node>> {
        let counted = cast(&self.apply(ElementOp::Not, [&self.is_nan])?, DType::I64, self.call)?;
        let count = reduce(&counted, ReduceOp::Sum, &self.axes, Some(false), self.call)?;
        self.apply(ElementOp::Div, [&self.fold(ReduceOp::Sum, 0.0, values)?, &cast(&count, values.dtype, self.call)?])
    }

    fn variance(&self) -> Result<Arc<Node>> {
        let deviation = self.apply(ElementOp::Sub, [self.node, &self.keeping_axes().mean(self.node)?])?;
        self.mean(&self.apply(ElementOp::Mul, [&deviation, &deviation])?)
    }
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident -> $element:ty: |$skipping:ident| $body:expr;)*) => {
        for_both! { impl<T: Float> {$(
            $(#[$doc])*
            fn $name(node, call, axes: impl Axes) -> $element {
                let wide = cast(node, working_type(node.dtype), call)?;
                let $skipping = Skipping::new(&wide, axes, call)?;
                narrowed($body?, node.dtype, call)
            }
        )*}}
    };
}

reductions! {
    /// As [`sum`](Self::sum), without the NaNs.
    nansum -> T: |x| x.fold(ReduceOp::Sum, 0.0, x.node);
    /// As [`prod`](Self::prod), without the NaNs.
    nanprod -> T: |x| x.fold(ReduceOp::Prod, 1.0, x.node);
    /// As [`min`](Self::min), without the NaNs; NaN where there is nothing else.
    nanmin -> T: |x| x.or_if_all_nan(&x.extreme(ReduceOp::Min)?, f64::NAN.scalar());
    /// As [`max`](Self::max), without the NaNs; NaN where there is nothing else.
    nanmax -> T: |x| x.or_if_all_nan(&x.extreme(ReduceOp::Max)?, f64::NAN.scalar());
    /// As [`argmin`](Self::argmin), without the NaNs. Where there is nothing else, every read is an error.
    nanargmin -> i64: |x| x.position(ReduceOp::Min);
    /// As [`argmax`](Self::argmax), without the NaNs. Where there is nothing else, every read is an error.
    nanargmax -> i64: |x| x.position(ReduceOp::Max);
    /// As [`mean`](Self::mean), without the NaNs; NaN where there is nothing else.
    nanmean -> T: |x| x.mean(x.node);
    /// As [`var`](Self::var), without the NaNs; NaN where there is nothing else.
    nanvar -> T: |x| x.variance();
    /// As [`std`](Self::std), without the NaNs; NaN where there is nothing else.
    nanstd -> T: |x| x.apply(ElementOp::Sqrt, [&x.variance()?]);
}
