//! Factorisations on our own threads. One thread takes a whole matrix, so no result depends on them.

use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::slice;

use frit_ir::Factorisation;

use super::{memory, with_default_rounding, workers};
use crate::backend::Solver;
use crate::{Device, Error};

/// The library's own matrices take up to about so many times the operand and the result.
const WORKSPACES: usize = 4;

pub(super) struct Faer;

impl Solver for Faer {
    fn name(&self) -> &'static str {
        "faer"
    }

    unsafe fn factorise(
        &self,
        job: &Factorisation,
        batch: usize,
        addresses: &[u64],
        _: &'static Device,
    ) -> Result<(), Error> {
        let [matrix, sides, result] =
            [job.rows * job.columns, job.rows * job.sides, job.result_len()].map(|len| len * job.dtype.size());
        let at = |nth: usize, offset: usize| addresses[nth] as usize + offset;
        let work = ((batch * matrix) as u64).saturating_mul((job.columns * job.factors.cost()) as u64);
        workers::spread(batch, work, &|some| {
            memory::check_room(WORKSPACES * (matrix + result))?;
            for nth in some {
                // SAFETY: these are parts of the caller's buffers, and no other thread has this one of the result.
                let (matrix, sides, result) = unsafe {
                    (
                        slice::from_raw_parts(with_exposed_provenance(at(0, nth * matrix)), matrix),
                        slice::from_raw_parts(with_exposed_provenance(at(1, nth * sides)), sides),
                        slice::from_raw_parts_mut(
                            with_exposed_provenance_mut(at(addresses.len() - 1, nth * result)),
                            result,
                        ),
                    )
                };
                with_default_rounding(|| frit_host_math::factorise(job, matrix, sides, result));
            }
            Ok(())
        })
    }
}
