//! The computation: array operations in SSA form, with writes and control flow. This file is its specification.
//!
//! A computation is a pure function from its parameters to its results. A write gives a new value, and whether that
//! takes the old one's memory is for the compiler to find out. No array is empty. A region is a computation of its own,
//! which sees only its parameters. Scalars and checks are numbered over all regions, and come with each run.

mod interpret;
mod tape;
mod text;
mod verify;
mod view;
mod window;

use std::hash::{Hash, Hasher};

use frit_ir::DType;
use index_vec::{IndexVec, define_index_type};

pub(crate) use interpret::steps_along;
pub use interpret::{BadIndex, Elements};
pub(crate) use tape::Structure;
pub use tape::Tape;
pub use text::ParseError;
pub use verify::VerifyError;
pub(crate) use view::{Strided, View, ViewAxis};
pub use window::{Dims, Layout, Window, WindowAxis};

use crate::operation::{Callee, ElementOp, ReduceOp, Routine, ScatterOp};
use crate::size::Size;

/// The widest access that a kernel makes, in bytes.
pub(crate) const ACCESS_BYTES: usize = 16;
/// Elements that lie at most so far apart still share their cache lines. On a CPU, each such stride is a class of kernels.
pub(crate) const MOST_SHORT_STRIDE: i64 = 16;

define_index_type! {
    /// A value in a [`Computation`].
    pub struct ValueId = u32;
}

define_index_type! {
    /// One of the scalars that come with a run.
    pub struct ScalarId = u32;
}

define_index_type! {
    /// A check of indices. A run leaves a bad index in the check's status word, an `i64` that starts as 0.
    pub struct CheckId = u32;
}

pub(crate) type Shape = Dims<Size>;

/// Array operations, each after its operands, and the values that are wanted.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Computation {
    pub(crate) values: IndexVec<ValueId, Value>,
    pub(crate) results: Vec<ValueId>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Value {
    pub op: Op,
    pub dtype: DType,
    pub shape: Shape,
    pub operands: Dims<ValueId>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Op {
    /// The next parameter: a row-major array that fills a buffer.
    Parameter(Parameter),
    /// It has no axes.
    Scalar(ScalarId),
    /// 0, 1, 2 and so on.
    Iota,
    /// The operands have the result's shape, or no axes.
    Element(ElementOp),
    /// As an element-wise operation.
    Call(Callee),
    View(Box<View>),
    /// The same elements in row-major order.
    Reshape,
    /// Each element moves up by `shift`, which is below the axis's extent, and wraps around.
    Roll {
        axis: usize,
        shift: Size,
    },
    /// The first operand, with the second in a region that has no element twice.
    Update(Box<View>),
    /// The same, for joining and padding: it always fuses, so the region has no step but 1 or -1.
    Overlay(Box<View>),
    /// The first operand, with the second sent to the row-major positions in the third. One that is out of range is dropped.
    Scatter(ScatterOp),
    /// Drops the axes whose bits are set.
    Reduce(ReduceOp, u32),
    /// Integers as positions in `0..extent`. Negative ones count from the end, and a bad one gives 0.
    Index {
        extent: Size,
        check: Option<CheckId>,
    },
    /// A view of the first operand, in which each of these axes is chosen by one of the others. Those are values of
    /// `Index`, or parameters that hold such, with the view's rank, and on each axis its extent or 1.
    Gather(Box<View>, Dims),
    Routine(Routine),
    /// Control flow. It is no array, and only `Result` may use it.
    Control(Box<Control>),
    /// One of the results of its operand, which is control flow.
    Result(usize),
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Control {
    /// Runs the first region if the first operand, a `bool`, holds, and else the second. They take the other operands.
    If([Computation; 2]),
    /// Runs `body` on the operands again and again, with its results in place of the first ones. It stops after so many
    /// `turns`, or before a turn for which `condition`, on the same parameters, gives `false`.
    Loop { turns: Option<Turns>, condition: Option<Computation>, body: Computation },
    /// Runs `body` on each `i64` below `count` and the operands, in any order. Its results are stacked along a new first axis.
    ParallelFor { count: Size, body: Computation },
}

/// What a computation may do with a parameter's buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Read it, and give it as a result.
    Read,
    /// Overwrite it too, since nothing else needs it.
    Consume,
    /// Only read it, since the application may change it afterwards.
    Borrow,
}

/// How an array comes to a computation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Parameter {
    /// What may be done with it.
    pub access: Access,
    /// The bytes by which it starts past a multiple of a cache line.
    pub misalignment: u8,
}

impl Parameter {
    pub(crate) const READ: Self = Self { access: Access::Read, misalignment: 0 };
}

/// The turns of a loop: a `u64` scalar, divided by `divisor`, modulo `modulus`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turns {
    pub(crate) scalar: ScalarId,
    pub(crate) divisor: u64,
    pub(crate) modulus: Option<u64>,
}

impl Turns {
    /// Their number in a run with these scalars.
    pub fn among(self, scalars: &[u64]) -> u64 {
        let quotient = scalars[self.scalar.index()] / self.divisor;
        self.modulus.map_or(quotient, |modulus| quotient % modulus)
    }
}

impl Value {
    pub fn size(&self) -> Size {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> Size {
        self.size() * self.dtype.size()
    }

    /// Another operation with the same type and shape.
    pub fn like(&self, op: Op, operands: &[ValueId]) -> Self {
        Self { op, dtype: self.dtype, shape: self.shape.clone(), operands: operands.into() }
    }

    /// A value that stands for control flow.
    pub fn control(control: Control, operands: Dims<ValueId>) -> Self {
        Self { op: Op::Control(Box::new(control)), dtype: DType::Bool, shape: Shape::new(), operands }
    }
}

impl Op {
    /// Whether computing it again costs no more than loading it would.
    pub fn is_free(&self) -> bool {
        matches!(self, Self::Scalar(_) | Self::Iota | Self::View(_) | Self::Reshape | Self::Roll { .. })
    }
}

impl Control {
    pub fn regions(&self) -> impl Iterator<Item = &Computation> {
        let (first, last) = match self {
            Self::If([then, otherwise]) => (Some(then), otherwise),
            Self::Loop { condition, body, .. } => (condition.as_ref(), body),
            Self::ParallelFor { body, .. } => (None, body),
        };
        first.into_iter().chain([last])
    }

    pub fn regions_mut(&mut self) -> impl Iterator<Item = &mut Computation> {
        let (first, last) = match self {
            Self::If([then, otherwise]) => (Some(then), otherwise),
            Self::Loop { condition, body, .. } => (condition.as_mut(), body),
            Self::ParallelFor { body, .. } => (None, body),
        };
        first.into_iter().chain([last])
    }

    /// The region whose results have the types of its own.
    pub fn body(&self) -> &Computation {
        self.regions().last().expect("control flow has a region")
    }
}

impl Computation {
    /// A computation that runs this one in a loop, with its results in place of its first parameters. The loop ends
    /// after as many turns as a scalar says, or when `condition`, which has the same parameters, gives `false`.
    pub fn looped(self, turns: Option<ScalarId>, condition: Option<Self>) -> Result<Self, VerifyError> {
        let mut outer = Self::default();
        let operands = self.parameters().map(|(_, parameter)| outer.values.push(parameter.clone())).collect();
        let turns = turns.map(|scalar| Turns { scalar, divisor: 1, modulus: None });
        outer.results = outer.push_control(Control::Loop { turns, condition, body: self }, operands);
        outer.verify().map(|()| outer)
    }

    /// The same computation, with its first parameters given in these ways.
    pub fn with_parameters(mut self, given: &[Parameter]) -> Self {
        let parameters = self.values.iter_mut().filter(|value| matches!(value.op, Op::Parameter(_)));
        parameters.zip(given).for_each(|(value, &given)| value.op = Op::Parameter(given));
        self
    }

    /// The type and the shape of each result.
    pub fn result_shapes(&self) -> Vec<(DType, Dims)> {
        let results = self.results.iter().map(|&result| &self.values[result]);
        results.map(|result| (result.dtype, result.shape.iter().map(|extent| extent.count()).collect())).collect()
    }

    pub(crate) fn parameters(&self) -> impl Iterator<Item = (ValueId, &Value)> {
        self.values.iter_enumerated().filter(|(_, value)| matches!(value.op, Op::Parameter(_)))
    }

    /// The value behind any views that show all of it in the same order, whose buffer can therefore serve.
    pub(crate) fn storage(&self, mut id: ValueId) -> ValueId {
        loop {
            let value = &self.values[id];
            let source = || &self.values[value.operands[0]];
            match &value.op {
                Op::Reshape => {}
                Op::View(view)
                    if view.shows_all(&source().shape)
                        && Strided::contiguous(&source().shape).view(view).is_contiguous() => {}
                _ => return id,
            }
            id = value.operands[0];
        }
    }

    /// Whether a value is an update that can be a selection.
    pub(crate) fn can_select(&self, id: ValueId) -> bool {
        matches!(&self.values[id].op, Op::Update(region) if region.has_no_gaps())
    }

    /// Whether it also replaces most of its base, so that the selection costs little more than the write.
    pub(crate) fn rewrites_most(&self, id: ValueId) -> bool {
        let value = &self.values[id];
        self.can_select(id) && self.values[value.operands[1]].size() > value.size() / 2
    }

    /// Adds control flow, and gives its results.
    pub(crate) fn push_control(&mut self, control: Control, operands: Dims<ValueId>) -> Vec<ValueId> {
        let id = self.values.next_idx();
        let body = control.body();
        let result = |(nth, &result): (usize, &ValueId)| {
            let mut value = body.values[result].like(Op::Result(nth), &[id]);
            if let Control::ParallelFor { count, .. } = control {
                value.shape.insert(0, count);
            }
            value
        };
        let results: Vec<Value> = body.results.iter().enumerate().map(result).collect();
        self.values.push(Value::control(control, operands));
        results.into_iter().map(|result| self.values.push(result)).collect()
    }

    /// Adds the operations of a region on these arguments, and gives its results.
    pub(crate) fn inline(&mut self, region: &Self, arguments: &[ValueId]) -> Vec<ValueId> {
        let mut arguments = arguments.iter().copied();
        let mut ids = IndexVec::<ValueId, ValueId>::new();
        for value in &region.values {
            let id = match value.op {
                Op::Parameter(_) => arguments.next().expect("each parameter has an argument"),
                _ => self
                    .values
                    .push(Value { operands: value.operands.iter().map(|&id| ids[id]).collect(), ..value.clone() }),
            };
            ids.push(id);
        }
        region.results.iter().map(|&result| ids[result]).collect()
    }

    /// Visits every size, in an order that depends on the structure alone.
    pub(crate) fn each_size(&mut self, visit: &mut impl FnMut(&mut Size)) {
        for value in &mut self.values {
            value.shape.iter_mut().for_each(&mut *visit);
            match &mut value.op {
                Op::View(view) | Op::Update(view) | Op::Overlay(view) | Op::Gather(view, _) => {
                    view.start.iter_mut().for_each(&mut *visit);
                    view.axes.iter_mut().flat_map(|axis| [&mut axis.extent, &mut axis.step]).for_each(&mut *visit);
                }
                Op::Roll { shift: size, .. } | Op::Index { extent: size, .. } => visit(size),
                Op::Control(control) => {
                    if let Control::ParallelFor { count, .. } = &mut **control {
                        visit(count);
                    }
                    control.regions_mut().for_each(|region| region.each_size(visit));
                }
                _ => {}
            }
        }
    }
}

/// It leaves the sizes out, and so is the same with symbols or without.
impl Hash for Computation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for value in &self.values {
            let element = if let Op::Element(op) = value.op { Some(op) } else { None };
            (std::mem::discriminant(&value.op), element, value.dtype, value.shape.len(), &value.operands).hash(state);
        }
    }
}
