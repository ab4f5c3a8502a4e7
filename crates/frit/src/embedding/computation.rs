//! Runs a computation that another front end has made.

use frit_fusion::{Computation, Dims};

use crate::error::{Call, refuse};
use crate::graph::{Check, Closure};
use crate::{AnyArray, Device, Result};

/// The results of a computation with so many checks, on a device. The memory of an argument may serve for them.
///
/// # Safety
///
/// The computation has been verified. The arguments and the scalars are those that it takes, the arguments are on this device
/// and aren't shared, and a parameter that a gather takes indices from holds positions in range.
#[track_caller]
pub unsafe fn run(
    computation: &Computation,
    device: &Device,
    arguments: Vec<AnyArray>,
    (scalars, checks): (&[u64], usize),
) -> Result<Vec<AnyArray>> {
    let call = Call::new("run");
    let arguments = arguments.into_iter().map(AnyArray::into_node).collect::<Result<Vec<_>>>()?;
    if arguments.iter().any(|argument| argument.is_traced()) {
        refuse!(call, Capture, "a captured closure can't run another computation");
    }
    let mut closure = Closure::default();
    closure.scalars.extend(scalars);
    closure.checks.resize(checks, Check::Index { call, axis: 0, shape: Dims::new(), is_signed: true });
    let mut evaluator = device.0.evaluator();
    let parameters = evaluator.parameters(&arguments)?;
    let compiled = evaluator.compile_for_replay(&computation.clone().with_parameters(&parameters));
    // SAFETY: the caller's promises.
    let results =
        unsafe { evaluator.replay(device.0, &compiled, (arguments, &closure), &computation.result_shapes()) }?;
    Ok(results.into_iter().map(|node| AnyArray::owning(Ok(node))).collect())
}
