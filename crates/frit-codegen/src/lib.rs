//! Internal to frit: from kernel IR to x86-64 machine code, PTX and OpenCL C.

#![forbid(unsafe_code)]

mod index;
mod nan_bits;
pub mod opencl;
pub mod ptx;
mod simd;
pub mod x86;

/// Why a kernel can't be compiled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The kernel is valid, but asks for something that the target doesn't offer.
    #[error("{0}")]
    Unsupported(String),
}

/// A hash of this build of the crate, for the keys of the disk cache.
pub const FINGERPRINT: &str = env!("FRIT_FINGERPRINT");

/// Refuses a kernel with an operation that a back end doesn't have.
fn refuse_work_group_operations(stmts: &[frit_ir::Stmt]) -> Result<(), Error> {
    use frit_ir::Expr::*;
    use frit_ir::{Region, Stmt};
    stmts.iter().try_for_each(|stmt| match stmt {
        Stmt::Atomic { .. }
        | Stmt::Let(_, SubGroupId | LaneId | Approximate(..) | Shuffle(..) | Ballot(_) | AssumeUniform(_)) => {
            Err(Error::Unsupported(format!("this back end can't compile {stmt:?}")))
        }
        Stmt::If { then: Region { stmts: first, .. }, otherwise: second, .. }
        | Stmt::Loop { head: first, body: second, .. } => {
            refuse_work_group_operations(first).and(refuse_work_group_operations(&second.stmts))
        }
        _ => Ok(()),
    })
}
