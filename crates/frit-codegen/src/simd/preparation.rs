//! The passes on the IR that come before lowering.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use frit_ir::{Approximate, Expr, Stmt, Unary, Verified, optimize};

use super::sub_group_loops;
use crate::Error;

/// Refuses a kernel unless its sub-groups have one of these sizes.
pub(crate) fn check_lanes(kernel: &Verified, sizes: RangeInclusive<u32>) -> Result<(), Error> {
    let name = &kernel.name;
    let lanes = kernel.sub_group_size;
    let (least, most) = sizes.clone().into_inner();
    let refusal = || format!("kernel {name} has sub-groups of {lanes}; use a size from {least} to {most}");
    if sizes.contains(&lanes) { Ok(()) } else { Err(Error::Unsupported(refusal())) }
}

/// Whether CPUs have instructions that approximate a function.
fn has(op: Approximate) -> bool {
    matches!(op, Approximate::Rsqrt | Approximate::Recip | Approximate::Sqrt)
}

/// An equivalent kernel whose work-groups are one sub-group each, with only the operations that a target has.
///
/// One that is laid out for a single sub-group and needs nothing of these passes, as the planner's are, skips them.
pub(crate) fn prepare(kernel: &Verified) -> Result<Cow<'_, Verified>, Error> {
    let mut needs_passes = |stmt: &Stmt| match *stmt {
        Stmt::Let(_, Expr::Approximate(op, _)) => !has(op),
        _ => matches!(stmt, Stmt::Let(_, Expr::SubGroupId | Expr::LaneId | Expr::Unary(Unary::CountOnes, _))),
    };
    let has_several = kernel.group_size > kernel.sub_group_size;
    if !has_several && !kernel.body.iter().any(|stmt| stmt.contains(&mut needs_passes)) {
        return Ok(Cow::Borrowed(kernel));
    }
    let mut prepared = optimize(kernel, has);
    if has_several {
        prepared = prepared.and_then(|kernel| optimize(&Verified::new(sub_group_loops::merge(&kernel))?, has));
    }
    prepared.map(Cow::Owned).map_err(|error| Error::Unsupported(format!("in loops over its sub-groups, {error}")))
}
