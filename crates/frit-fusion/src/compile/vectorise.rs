//! Turns a `parallel for` into array operations. Each value that depends on the turn gets a first axis for the turns,
//! which kernels then spread over lanes and work-groups like any other.
//!
//! Control flow that depends on the turn runs for all turns, and a mask tells which of them count.

use frit_ir::DType;
use index_vec::IndexVec;

use crate::computation::{Computation, Control, Dims, Op, Parameter, Shape, Value, ValueId, View, ViewAxis};
use crate::operation::{ElementOp, ReduceOp, Routine, ScatterOp};
use crate::size::Size;

/// What a value of the body has become.
#[derive(Clone, Copy)]
struct Lifted {
    id: ValueId,
    /// Whether it has the axis of the turns.
    varies: bool,
}

struct Vectoriser<'a> {
    new: &'a mut Computation,
    count: Size,
    /// The turns that count, unless all do.
    mask: Option<ValueId>,
}

/// Adds a `parallel for`, whose body has no other, to a computation. Gives its results.
pub(super) fn vectorise(new: &mut Computation, count: Size, body: &Computation, operands: &[ValueId]) -> Vec<ValueId> {
    let mut this = Vectoriser { new, count, mask: None };
    let turn = Lifted { id: this.add(Op::Iota, DType::I64, &[count], &[]), varies: true };
    let arguments: Vec<Lifted> =
        [turn].into_iter().chain(operands.iter().map(|&id| Lifted { id, varies: false })).collect();
    this.region(body, &arguments).into_iter().map(|result| this.for_each_turn(result)).collect()
}

impl Vectoriser<'_> {
    fn add(&mut self, op: Op, dtype: DType, shape: &[Size], operands: &[ValueId]) -> ValueId {
        self.new.values.push(Value { op, dtype, shape: shape.into(), operands: operands.into() })
    }

    fn element(&mut self, op: ElementOp, dtype: DType, operands: &[ValueId]) -> ValueId {
        let shape = self.new.values[operands[0]].shape.clone();
        self.add(Op::Element(op), dtype, &shape, operands)
    }

    /// A value repeated along new axes, which come at `position` among its own.
    fn repeated(&mut self, id: ValueId, position: usize, extents: &[Size]) -> ValueId {
        let mut view = View::whole(&self.new.values[id].shape);
        view.axes.insert_many(position, extents.iter().copied().map(ViewAxis::repeat));
        self.add(Op::View(Box::new(view.clone())), self.new.values[id].dtype, &view.shape(), &[id])
    }

    fn for_each_turn(&mut self, value: Lifted) -> ValueId {
        if value.varies { value.id } else { self.repeated(value.id, 0, &[self.count]) }
    }

    /// A value with one element for each turn, repeated until it has the shape of another.
    fn spread_like(&mut self, id: ValueId, model: ValueId) -> ValueId {
        let shape = self.new.values[model].shape.clone();
        self.repeated(id, 1, &shape[1..])
    }

    fn select(&mut self, mask: ValueId, [then, otherwise]: [ValueId; 2]) -> ValueId {
        let mask = self.spread_like(mask, then);
        self.element(ElementOp::Select, self.new.values[then].dtype, &[mask, then, otherwise])
    }

    /// A constant `i64` that isn't negative, for each element of another value.
    fn constant_like(&mut self, constant: Size, model: ValueId) -> ValueId {
        let counting = self.add(Op::Iota, DType::I64, &[constant + 1], &[]);
        let shape = self.new.values[model].shape.clone();
        let view =
            View { axes: shape.iter().copied().map(ViewAxis::repeat).collect(), start: Shape::from_elem(constant, 1) };
        self.add(Op::View(Box::new(view)), DType::I64, &shape, &[counting])
    }

    /// The turns that count and for which a condition holds.
    fn narrowed(&mut self, condition: ValueId) -> ValueId {
        self.mask.map_or(condition, |mask| self.element(ElementOp::And, DType::Bool, &[mask, condition]))
    }

    fn region(&mut self, region: &Computation, arguments: &[Lifted]) -> Vec<Lifted> {
        let mut arguments = arguments.iter().copied();
        let mut lifted = IndexVec::<ValueId, Vec<Lifted>>::new();
        for value in &region.values {
            let operands: Vec<Lifted> =
                value.operands.iter().flat_map(|&operand| lifted[operand].iter().copied()).collect();
            let is_masked_check = self.mask.is_some() && matches!(value.op, Op::Index { check: Some(_), .. });
            let varying = |id| Lifted { id, varies: true };
            lifted.push(match &value.op {
                Op::Parameter(_) => arguments.next().into_iter().collect(),
                &Op::Result(nth) => vec![operands[nth]],
                Op::Control(control) => self.control(control, &operands).into_iter().map(varying).collect(),
                _ if is_masked_check || operands.iter().any(|operand| operand.varies) => {
                    vec![varying(self.lift(value, &operands))]
                }
                _ => {
                    let operands = operands.iter().map(|operand| operand.id).collect();
                    vec![Lifted { id: self.new.values.push(Value { operands, ..value.clone() }), varies: false }]
                }
            });
        }
        region.results.iter().map(|&result| lifted[result][0]).collect()
    }

    fn lift(&mut self, value: &Value, given: &[Lifted]) -> ValueId {
        let count = self.count;
        let shape: Shape = [count].into_iter().chain(value.shape.iter().copied()).collect();
        let mut operands = Dims::<ValueId>::new();
        for (nth, &operand) in given.iter().enumerate() {
            let has_no_axes = self.new.values[operand.id].shape.len() == usize::from(operand.varies);
            operands.push(match &value.op {
                Op::Element(_) | Op::Call(_) if has_no_axes && operand.varies => {
                    self.repeated(operand.id, 1, &value.shape)
                }
                Op::Element(_) | Op::Call(_) if has_no_axes => operand.id,
                Op::Gather(_, axes) if nth > 0 && !operand.varies => {
                    let indices = self.repeated(operand.id, 0, &[Size::ONE]);
                    let extent = self.new.values[operands[0]].shape[axes[nth - 1] + 1];
                    let positions = self.new.values[indices].like(Op::Index { extent, check: None }, &[indices]);
                    self.new.values.push(positions)
                }
                _ => self.for_each_turn(operand),
            });
        }
        let lifted_view = |view: &View| {
            let others = view.axes.iter().map(|axis| ViewAxis::new(axis.extent, axis.source + 1, axis.step));
            let start = [Size::ZERO].into_iter().chain(view.start.iter().copied()).collect();
            View { axes: [ViewAxis::new(count, 0, Size::ONE)].into_iter().chain(others).collect(), start }
        };
        let op = match value.op {
            Op::View(ref view) => Op::View(Box::new(lifted_view(view))),
            Op::Update(ref region) => Op::Update(Box::new(lifted_view(region))),
            Op::Overlay(ref region) => Op::Overlay(Box::new(lifted_view(region))),
            Op::Gather(ref view, ref axes) => {
                Op::Gather(Box::new(lifted_view(view)), axes.iter().map(|axis| axis + 1).collect())
            }
            Op::Roll { axis, shift } => Op::Roll { axis: axis + 1, shift },
            Op::Reduce(op, axes) => Op::Reduce(op, axes << 1),
            Op::Routine(Routine::Scan { op, axis }) => Op::Routine(Routine::Scan { op, axis: axis + 1 }),
            Op::Routine(Routine::ScatterSum) => {
                operands[1] = self.among_all_turns(operands[1], self.new.values[operands[0]].size() / count);
                value.op.clone()
            }
            Op::Scatter(op) => {
                operands[2] = self.among_all_turns(operands[2], value.size() / op.copies());
                Op::Scatter(if op.copies() > 1 { ScatterOp::Add } else { op })
            }
            Op::Index { check: Some(_), .. } if let Some(mask) = self.mask => {
                let zero = self.element(ElementOp::Xor, self.new.values[operands[0]].dtype, &[operands[0]; 2]);
                operands[0] = self.select(mask, [operands[0], zero]);
                value.op.clone()
            }
            ref op => op.clone(),
        };
        self.add(op, value.dtype, &shape, &operands)
    }

    /// Positions in each turn's array of `len` elements, as positions in the stack of them. One that is out of range
    /// becomes -1.
    fn among_all_turns(&mut self, positions: ValueId, len: Size) -> ValueId {
        let positions = self.element(ElementOp::Cast, DType::I64, &[positions]);
        let [zero, len] = [Size::ZERO, len].map(|constant| self.constant_like(constant, positions));
        let turns = self.add(Op::Iota, DType::I64, &[self.count], &[]);
        let turns = self.spread_like(turns, positions);
        let start = self.element(ElementOp::Mul, DType::I64, &[turns, len]);
        let moved = self.element(ElementOp::Add, DType::I64, &[start, positions]);
        let bounds = [(ElementOp::Ge, zero), (ElementOp::Lt, len)]
            .map(|(op, bound)| self.element(op, DType::Bool, &[positions, bound]));
        let is_inside = self.element(ElementOp::And, DType::Bool, &bounds);
        let none = self.element(ElementOp::Not, DType::I64, &[zero]);
        self.element(ElementOp::Select, DType::I64, &[is_inside, moved, none])
    }

    /// The results of a region for the turns in a mask.
    fn masked(&mut self, mask: ValueId, region: &Computation, arguments: &[Lifted]) -> Vec<ValueId> {
        let mut inner = Vectoriser { new: self.new, count: self.count, mask: Some(mask) };
        inner.region(region, arguments).into_iter().map(|result| inner.for_each_turn(result)).collect()
    }

    fn control(&mut self, control: &Control, operands: &[Lifted]) -> Vec<ValueId> {
        match control {
            Control::If([then, otherwise]) => {
                let holds = self.for_each_turn(operands[0]);
                let fails = self.element(ElementOp::Not, DType::Bool, &[holds]);
                let [then, otherwise] = [(holds, then), (fails, otherwise)].map(|(condition, branch)| {
                    let mask = self.narrowed(condition);
                    self.masked(mask, branch, &operands[1..])
                });
                then.into_iter().zip(otherwise).map(|(then, otherwise)| self.select(holds, [then, otherwise])).collect()
            }
            Control::Loop { turns, condition, body } => {
                let mut operands = operands.to_vec();
                for operand in &mut operands[..body.results.len()] {
                    *operand = Lifted { id: self.for_each_turn(*operand), varies: true };
                }
                let lifted_body = self.loop_region(&operands, condition.as_ref(), |this, arguments, goes_on| {
                    let next = this.region(body, arguments);
                    let kept = |(next, old): (Lifted, &Lifted)| {
                        let next = this.for_each_turn(next);
                        goes_on.map_or(next, |mask| this.select(mask, [next, old.id]))
                    };
                    next.into_iter().zip(arguments).map(kept).collect()
                });
                let any_goes_on = |this: &mut Vectoriser, _: &[Lifted], goes_on: Option<ValueId>| {
                    vec![this.add(Op::Reduce(ReduceOp::Max, 1), DType::Bool, &[], goes_on.as_slice())]
                };
                let lifted_condition =
                    condition.as_ref().map(|condition| self.loop_region(&operands, Some(condition), any_goes_on));
                let operands = operands.iter().map(|operand| operand.id).chain(self.mask).collect();
                self.new.push_control(
                    Control::Loop { turns: *turns, condition: lifted_condition, body: lifted_body },
                    operands,
                )
            }
            Control::ParallelFor { .. } => unreachable!("inner ones are vectorised first"),
        }
    }

    /// A region of a loop, which takes its operands and the mask. `results` is also told for which turns the loop goes on.
    fn loop_region(
        &self,
        operands: &[Lifted],
        condition: Option<&Computation>,
        results: impl FnOnce(&mut Vectoriser, &[Lifted], Option<ValueId>) -> Vec<ValueId>,
    ) -> Computation {
        let mut region = Computation::default();
        let mut parameter =
            |id: ValueId| region.values.push(self.new.values[id].like(Op::Parameter(Parameter::READ), &[]));
        let arguments: Vec<Lifted> =
            operands.iter().map(|operand| Lifted { id: parameter(operand.id), ..*operand }).collect();
        let mask = self.mask.map(parameter);
        let mut inner = Vectoriser { new: &mut region, count: self.count, mask };
        let goes_on = condition.map(|condition| {
            let holds = inner.region(condition, &arguments)[0];
            let holds = inner.for_each_turn(holds);
            inner.narrowed(holds)
        });
        inner.mask = goes_on.or(mask);
        region.results = results(&mut inner, &arguments, goes_on);
        region
    }
}
