//! The verifier. It checks that
//!
//! - each operand comes before its user, and is an array unless the user takes a result of control flow;
//! - no extent is below 1, and each operation has the operands, the type and the shape that its kind asks for;
//! - every view and region stays inside its array, and no region has an element twice;
//! - each region's parameters and results agree with its control flow, and a loop has a way to end.

use frit_ir::{DType, Domain, Factors};

use super::tape::without_axes;
use super::{Computation, Control, Op, Shape, Value, ValueId, View};
use crate::operation::{ElementOp, Routine};
use crate::size::{Size, without_guards};

/// Why a computation isn't valid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct VerifyError(String);

type Outcome = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

/// The type and the shape of each of some values.
fn types<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<(DType, Shape)> {
    values.into_iter().map(|value| (value.dtype, value.shape.clone())).collect()
}

impl Computation {
    /// Checks the rules of a computation, for the present values of its sizes.
    pub fn verify(&self) -> Result<(), VerifyError> {
        without_guards(|| self.check()).map_err(VerifyError)
    }

    fn is_array_before(&self, id: ValueId, end: ValueId) -> bool {
        id < end && !matches!(self.values[id].op, Op::Control(_))
    }

    fn check(&self) -> Outcome {
        for (id, value) in self.values.iter_enumerated() {
            self.check_value(id, value).map_err(|reason| format!("%{}: {reason}", id.index()))?;
        }
        require!(
            self.results.iter().all(|&id| self.is_array_before(id, self.values.next_idx())),
            "a result is no array"
        );
        Ok(())
    }

    fn check_value(&self, id: ValueId, value: &Value) -> Outcome {
        require!(value.shape.iter().all(|&extent| extent >= 1), "the shape {:?} is empty", value.shape);
        if let Op::Result(nth) = value.op {
            return self.check_result(id, value, nth);
        }
        require!(
            value.operands.iter().all(|&operand| self.is_array_before(operand, id)),
            "an operand is no earlier array"
        );
        let operands: Vec<&Value> = value.operands.iter().map(|&operand| &self.values[operand]).collect();
        let Value { dtype, ref shape, .. } = *value;
        let is_like = |other: &Value| other.dtype == dtype && other.shape == *shape;
        let fits = match (&value.op, &operands[..]) {
            (Op::Parameter(_), []) => true,
            (Op::Scalar(_), []) => shape.is_empty(),
            (Op::Iota, []) => shape.len() == 1,
            (&Op::Element(op), [_, ..]) => has_element_types(op, dtype, &operands) && broadcasts(shape, &operands),
            (Op::Call(callee), _) => {
                let given = operands.iter().map(|operand| &operand.dtype);
                given.eq(callee.function.parameters()) && broadcasts(shape, &operands)
            }
            (Op::View(view), [source]) => source.dtype == dtype && shows(view, &source.shape, shape),
            (Op::Reshape, [source]) => source.dtype == dtype && source.size() == value.size(),
            (&Op::Roll { axis, shift }, [source]) => {
                is_like(source) && shift >= 0 && shape.get(axis).is_some_and(|&extent| shift < extent)
            }
            (Op::Update(region) | Op::Overlay(region), [base, source]) => {
                let has_steps = matches!(value.op, Op::Update(_)) || region.has_no_gaps();
                is_like(base)
                    && source.dtype == dtype
                    && shows(region, shape, &source.shape)
                    && is_one_to_one(region)
                    && has_steps
            }
            (Op::Scatter(op), [base, values, positions]) => {
                let has_copies = value.size().is_multiple_of(op.copies());
                is_like(base)
                    && values.dtype == dtype
                    && positions.dtype.is_integer()
                    && positions.shape == values.shape
                    && has_copies
            }
            (&Op::Reduce(op, axes), [source]) => {
                let result = if op.gives_position() { DType::I64 } else { source.dtype };
                dtype == result && *shape == without_axes(&source.shape, axes)
            }
            (&Op::Index { extent, .. }, [integers]) => {
                extent >= 0 && dtype.is_integer() && integers.dtype.is_integer() && integers.shape == *shape
            }
            (Op::Gather(view, axes), [source, indices @ ..]) => {
                let chooses = |(&axis, indices): (&usize, &&Value)| {
                    let is_in_range = |extent| source.shape.get(axis).is_some_and(|&own| own >= extent);
                    let mut extents = indices.shape.iter().zip(shape);
                    (matches!(indices.op, Op::Index { extent, .. } if is_in_range(extent))
                        || matches!(indices.op, Op::Parameter(_)))
                        && indices.shape.len() == shape.len()
                        && extents.all(|(own, extent)| own == extent || *own == 1)
                };
                source.dtype == dtype
                    && shows(view, &source.shape, shape)
                    && axes.len() == indices.len()
                    && axes.iter().zip(indices).all(chooses)
            }
            (&Op::Routine(routine), _) => fits_routine(routine, value, &operands),
            (Op::Control(control), _) => return check_control(control, &operands),
            _ => false,
        };
        require!(fits, "{} can't give {dtype}{shape:?} from {:?}", value.op.name(), types(operands));
        Ok(())
    }

    fn check_result(&self, id: ValueId, value: &Value, nth: usize) -> Outcome {
        let operand = value.operands.first().filter(|&&operand| operand < id && value.operands.len() == 1);
        let Some(Op::Control(control)) = operand.map(|&operand| &self.values[operand].op) else {
            return Err("its operand isn't control flow".into());
        };
        let body = control.body();
        let mut given = types(body.results.get(nth).map(|&result| &body.values[result]));
        if let Control::ParallelFor { count, .. } = **control {
            given.iter_mut().for_each(|(_, shape)| shape.insert(0, count));
        }
        require!(given == types([value]), "result {nth} is {given:?}");
        Ok(())
    }

    fn result_types(&self) -> Vec<(DType, Shape)> {
        types(self.results.iter().map(|&result| &self.values[result]))
    }
}

fn has_element_types(op: ElementOp, result: DType, operands: &[&Value]) -> bool {
    let (condition, rest) = operands.split_at(usize::from(op == ElementOp::Select));
    let dtype = operands[operands.len() - 1].dtype;
    operands.len() == op.operand_count()
        && condition.iter().all(|operand| operand.dtype == DType::Bool)
        && rest.iter().all(|operand| operand.dtype == dtype)
        && (op == ElementOp::Cast || op.result_type(dtype) == Ok(result))
}

fn broadcasts(shape: &Shape, operands: &[&Value]) -> bool {
    operands.iter().all(|operand| operand.shape.is_empty() || operand.shape == *shape)
        && (shape.is_empty() || operands.iter().any(|operand| !operand.shape.is_empty()))
}

/// Whether a view stays inside its source, and has this shape.
fn shows(view: &View, source: &[Size], shape: &Shape) -> bool {
    let is_inside = |axis: usize| view.reach(axis).start >= 0 && view.reach(axis).end <= source[axis];
    view.start.len() == source.len()
        && view.shape() == *shape
        && view.moving().all(|(_, axis)| axis.source < source.len() && axis.extent > 1)
        && (0..source.len()).all(is_inside)
}

fn is_one_to_one(region: &View) -> bool {
    let shares_axis =
        |nth: usize, source: usize| region.moving().any(|(other, axis)| other < nth && axis.source == source);
    region.axes.iter().all(|axis| axis.step != 0 || axis.extent == 1)
        && !region.moving().any(|(nth, axis)| region.has_no_gaps() && shares_axis(nth, axis.source))
}

fn fits_routine(routine: Routine, result: &Value, operands: &[&Value]) -> bool {
    let Value { dtype, ref shape, .. } = *result;
    let is_vector = |value: &Value, dtype| value.dtype == dtype && value.shape.len() == 1;
    let folds = |op: ElementOp, axis: u8, like: &Value| {
        (op.operand_count(), op.result_type(dtype)) == (2, Ok(dtype))
            && (like.dtype, &like.shape) == (dtype, shape)
            && usize::from(axis) < shape.len()
    };
    match (routine, operands) {
        (Routine::Scan { op, axis }, [source]) => folds(op, axis, source),
        (Routine::Segments { op, axis }, [firsts, elements, starts, ends]) => {
            let axis_of_segments = usize::from(axis);
            let other_extents = |shape: &[Size]| [&shape[..axis_of_segments], &shape[axis_of_segments + 1..]].concat();
            folds(op, axis, firsts)
                && (elements.dtype, elements.shape.len()) == (dtype, shape.len())
                && other_extents(&elements.shape) == other_extents(shape)
                && [starts, ends]
                    .iter()
                    .all(|bounds| is_vector(bounds, DType::I64) && bounds.shape[0] == shape[axis_of_segments])
        }
        (Routine::Positions, [mask, ends]) => {
            matches!(dtype, DType::I32 | DType::I64)
                && [(result, dtype), (mask, DType::Bool), (ends, dtype)]
                    .iter()
                    .all(|&(value, dtype)| is_vector(value, dtype))
                && ends.size() == mask.size().div_ceil(Routine::POSITIONS_TILE)
        }
        (Routine::Sort { gives_positions, .. }, [source, ranks @ ..]) => {
            dtype == if gives_positions { DType::I64 } else { source.dtype }
                && ranks.len() <= 1
                && ranks.iter().all(|ranks| is_vector(ranks, DType::I64))
                && source.shape == *shape
                && !shape.is_empty()
        }
        (Routine::Product, [left, right]) => {
            let (Some((batch, &[rows, columns])), Some(&depth)) = (shape.split_last_chunk(), left.shape.last()) else {
                return false;
            };
            let is_factor = |factor: &Value, matrix: [Size; 2]| {
                factor.dtype == dtype && factor.shape[..] == [batch, &matrix].concat()
            };
            is_factor(left, [rows, depth]) && is_factor(right, [depth, columns])
        }
        (Routine::Fourier { transform, axis }, [source, table @ ..]) if usize::from(axis) < shape.len() => {
            let (whole, other) =
                if transform.domain == Domain::FromReal { (*source, result) } else { (result, *source) };
            let mut expected = whole.shape.clone();
            let is_complex = transform.domain == Domain::Complex;
            if let Some(extent) = expected.get_mut(usize::from(axis)).filter(|_| !is_complex) {
                *extent = *extent / 2 + 1;
            }
            other.dtype.is_complex()
                && whole.dtype == if is_complex { other.dtype } else { other.dtype.real() }
                && other.shape == expected
                && (is_complex || transform.is_inverse == (transform.domain == Domain::ToReal))
                && table.len() <= 1
                && table.iter().all(|table| is_vector(table, other.dtype))
        }
        (Routine::RowSums, [terms, starts, parts]) => {
            matches!(starts.dtype, DType::I32 | DType::I64)
                && [starts, parts].iter().all(|bounds| is_vector(bounds, starts.dtype) && bounds.size() > 1)
                && (terms.dtype, terms.shape.len(), shape.len()) == (dtype, 2, 2)
                && shape[..] == [starts.size() - 1, terms.shape[1]]
        }
        (Routine::Factorise { factors, by_library }, [matrices, sides @ ..]) => {
            let is_stack =
                |stack: &&Value| (stack.dtype, stack.shape.len()) == (dtype, 3) && stack.shape[0] == matrices.shape[0];
            if !operands.iter().all(is_stack) || !matches!(dtype.real(), DType::F32 | DType::F64) {
                return false;
            }
            let job = Routine::job(factors, dtype, &operands.iter().map(|stack| &stack.shape[..]).collect::<Vec<_>>());
            let has_shape = match factors {
                Factors::Lu | Factors::Qr(_) => true,
                Factors::Singular(_) => job.rows >= job.columns,
                _ => job.rows == job.columns,
            };
            has_shape
                && sides.len() == usize::from(factors == Factors::Solution)
                && sides.iter().all(|sides| sides.shape[2] == job.rows)
                && (by_library || job.rows.max(job.columns).max(job.sides) <= Routine::MOST_STACKED_SIDE)
                && shape[..] == [matrices.shape[0], job.result_len().into()]
        }
        (Routine::ScatterSum, [base, places, values]) => {
            [base.dtype, values.dtype] == [dtype; 2]
                && places.dtype.is_integer()
                && places.shape == values.shape
                && base.shape == *shape
        }
        _ => false,
    }
}

fn check_control(control: &Control, operands: &[&Value]) -> Outcome {
    let flag = [(DType::Bool, Shape::new())];
    let mut arguments = types(operands.iter().copied());
    for region in control.regions() {
        region.check().map_err(|reason| format!("in its region, {reason}"))?;
    }
    match control {
        Control::If([then, otherwise]) => {
            require!(arguments.starts_with(&flag), "the condition isn't one bool");
            require!(then.result_types() == otherwise.result_types(), "the branches give different results");
            arguments.remove(0);
        }
        Control::Loop { turns, condition, body } => {
            require!(turns.is_some() || condition.is_some(), "the loop never ends");
            require!(
                turns.is_none_or(|turns| turns.divisor > 0 && turns.modulus != Some(0)),
                "the turns are divided by 0"
            );
            require!(condition.iter().all(|region| region.result_types() == flag), "the condition isn't one bool");
            let results = body.result_types();
            require!(arguments.starts_with(&results), "the body gives {results:?} for {arguments:?}");
        }
        &Control::ParallelFor { count, .. } => {
            require!(count >= 1, "there are no turns");
            arguments.insert(0, (DType::I64, Shape::new()));
        }
    }
    for region in control.regions() {
        let parameters = types(region.parameters().map(|(_, parameter)| parameter));
        require!(parameters == arguments, "a region takes {parameters:?}, and gets {arguments:?}");
    }
    Ok(())
}
