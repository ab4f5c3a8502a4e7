//! Passes over control flow, from computation to computation: `parallel for` is vectorised, and loops over large
//! arrays are unrolled, so that their turns can fuse or be tiled.

use std::borrow::Cow;

use frit_ir::Capabilities;
use index_vec::IndexVec;

use super::vectorise::vectorise;
use crate::computation::{Computation, Control, Dims, Op, Turns, Value, ValueId};

/// The turns in each of the loops that replace one. Each divides the one before.
const UNROLLED_TURNS: [u64; 3] = [16, 4, 1];
/// The operations in an unrolled body. It takes about a millisecond to plan so many.
const MOST_UNROLLED_VALUES: u64 = 1024;

pub(super) fn simplify<'a>(computation: &'a Computation, device: &Capabilities) -> Cow<'a, Computation> {
    if !computation.values.iter().any(|value| matches!(value.op, Op::Control(_))) {
        return Cow::Borrowed(computation);
    }
    let mut new = Computation::default();
    // Control flow becomes its results, and every other value one.
    let mut ids = IndexVec::<ValueId, Vec<ValueId>>::new();
    for value in &computation.values {
        let operands: Dims<ValueId> = value.operands.iter().flat_map(|&operand| ids[operand].iter().copied()).collect();
        ids.push(match &value.op {
            &Op::Result(nth) => vec![operands[nth]],
            Op::Control(control) => add_control(&mut new, (**control).clone(), operands, device),
            _ => vec![new.values.push(Value { operands, ..value.clone() })],
        });
    }
    new.results = computation.results.iter().map(|&result| ids[result][0]).collect();
    Cow::Owned(new)
}

fn add_control(
    new: &mut Computation,
    mut control: Control,
    mut operands: Dims<ValueId>,
    device: &Capabilities,
) -> Vec<ValueId> {
    control.regions_mut().for_each(|region| *region = simplify(region, device).into_owned());
    let is_large = |body: &Computation| {
        device.tiled_bytes.is_some_and(|least| body.results.iter().any(|&result| body.values[result].bytes() >= least))
    };
    match &control {
        Control::ParallelFor { count, body } => vectorise(new, *count, body, &operands),
        Control::Loop { turns: Some(turns @ Turns { divisor: 1, modulus: None, .. }), condition: None, body }
            if is_large(body) =>
        {
            let mut left = None;
            for factor in UNROLLED_TURNS
                .into_iter()
                .filter(|&factor| factor == 1 || factor * body.values.len() as u64 <= MOST_UNROLLED_VALUES)
            {
                let turns = Turns { divisor: factor, modulus: left.map(|left: u64| left / factor), ..*turns };
                let part = Control::Loop { turns: Some(turns), condition: None, body: unrolled(body, factor) };
                let carried = new.push_control(part, operands.clone());
                operands[..carried.len()].copy_from_slice(&carried);
                left = Some(factor);
            }
            operands[..body.results.len()].to_vec()
        }
        _ => new.push_control(control, operands),
    }
}

/// A loop's body, so many times over.
fn unrolled(body: &Computation, turns: u64) -> Computation {
    let mut unrolled = Computation::default();
    let mut state: Vec<ValueId> =
        body.parameters().map(|(_, parameter)| unrolled.values.push(parameter.clone())).collect();
    for _ in 0..turns {
        unrolled.results = unrolled.inline(body, &state);
        state[..body.results.len()].copy_from_slice(&unrolled.results);
    }
    unrolled
}
