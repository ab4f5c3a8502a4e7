//! Matrix products by cuBLAS, in full precision: no TF32, and sums of 16-bit floats stay in `f32` to the end.

use std::ffi::{c_int, c_uint, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use frit_ir::{DType, MatrixProduct};

use super::context::Context;
use super::driver::Handle;
use super::stream::Stream;
use super::toolkit;
use crate::backend::{Multiplier, Queue};
use crate::{Error, settings};

/// The first release with `bf16`, and with the compute types below.
const OLDEST_MAJOR: c_int = 11;
pub(super) const OLDEST_BF16_SM: u32 = 80;
/// The matrices in one call. Older releases take at most 65,535, and a multiple of 256 keeps each call's alignment.
const MOST_BATCH: usize = 65_280;
const DISALLOW_REDUCED_PRECISION_REDUCTION: c_uint = 16;
const COMPUTE_32F: c_uint = 68;
const COMPUTE_64F: c_uint = 70;
const DEFAULT_ALGORITHM: c_int = -1;

/// A `cublasStatus_t`, which is 0 for success.
type Status = c_uint;

crate::library::functions! {
    cublasCreate_v2(*mut Handle) -> Status;
    cublasSetStream_v2(Handle, Handle) -> Status;
    cublasSetMathMode(Handle, c_uint) -> Status;
    cublasGemmStridedBatchedEx(
        Handle, c_uint, c_uint, c_int, c_int, c_int,
        *const c_void, u64, c_uint, c_int, i64, u64, c_uint, c_int, i64,
        *const c_void, u64, c_uint, c_int, i64, c_int, c_uint, c_int
    ) -> Status;
}

/// The library, and its handles. Like the context, they are never closed.
pub(super) struct Cublas {
    driver: ManuallyDrop<Driver>,
    context: &'static Context,
    /// A handle's calls share a workspace, and their results would depend on timing if streams shared it. So each belongs to a
    /// stream until that is gone.
    handles: Mutex<Vec<(Weak<()>, Handle)>>,
}

fn check(status: Status, call: &'static str, context: &Context) -> Result<(), Error> {
    let cause = match status {
        0 => return Ok(()),
        1 | 3 => "it couldn't start, or get the memory that it needs",
        8 | 15 => "it doesn't support this on this GPU",
        _ => "it failed",
    };
    let reason = format!("{cause} (cuBLAS's status {status}); with FRIT_CUBLAS=off, frit's own kernel serves");
    Err(Error::Driver { call, device: context.name.clone(), reason })
}

impl Cublas {
    /// The library that `FRIT_CUBLAS` names, or else the newest up to this major version of CUDA.
    pub(super) fn open(context: &'static Context, major: c_int) -> Result<Option<Self>, Error> {
        let load = |path: &Path| toolkit::load(path, Driver::bind);
        let name =
            |major| if cfg!(windows) { format!("cublas64_{major}.dll") } else { format!("libcublas.so.{major}") };
        let search = || toolkit::places((OLDEST_MAJOR..=major).rev().map(name)).iter().find_map(|path| load(path).ok());
        let named = settings::read("FRIT_CUBLAS", |path| (path != "off").then(|| load(path.as_ref())).transpose())?;
        let Some(driver) = named.unwrap_or_else(search).map(ManuallyDrop::new) else { return Ok(None) };

        let library = Self { driver, context, handles: Mutex::default() };
        let mut handles = Vec::new();
        library.handle(&mut handles, context.first_stream())?;
        Ok(Some(Self { handles: handles.into(), ..library }))
    }

    fn handle(&self, handles: &mut Vec<(Weak<()>, Handle)>, stream: &Stream) -> Result<Handle, Error> {
        let Self { driver, context, .. } = self;
        let owner = Arc::downgrade(&stream.life);
        if let Some(&(_, handle)) = handles.iter().find(|(its_owner, _)| its_owner.ptr_eq(&owner)) {
            return Ok(handle);
        }
        let _entered = context.enter()?;
        let spare = handles.extract_if(.., |(owner, _)| owner.strong_count() == 0).next();
        let mut handle = spare.map_or(Handle::default(), |(_, handle)| handle);
        // SAFETY: the pointer is to a local, and the stream is alive.
        unsafe {
            if handle == Handle::default() {
                check((driver.cublasCreate_v2)(&mut handle), "cublasCreate", context)?;
                let status = (driver.cublasSetMathMode)(handle, DISALLOW_REDUCED_PRECISION_REDUCTION);
                check(status, "cublasSetMathMode", context)?;
            } else {
                // The stream that it had may still be at work.
                context.synchronize()?;
            }
            check((driver.cublasSetStream_v2)(handle, stream.handle), "cublasSetStream", context)?;
        }
        handles.push((owner, handle));
        Ok(handle)
    }
}

impl Multiplier for Cublas {
    fn name(&self) -> &'static str {
        "cuBLAS"
    }

    /// Its matrices are column-major, so it computes the transpose: the right factor times the left.
    unsafe fn multiply(
        &self,
        queue: &dyn Queue,
        product: &MatrixProduct,
        [left, right, result]: [u64; 3],
    ) -> Result<(), Error> {
        let singles = [1f32, 0.0];
        let doubles = [1f64, 0.0];
        let in_f32 = (COMPUTE_32F, singles.each_ref().map(|x| std::ptr::from_ref(x).cast()));
        let (ty, (compute, [one, zero])) = match product.dtype {
            DType::F32 => (0, in_f32),
            DType::F64 => (1, (COMPUTE_64F, doubles.each_ref().map(|x| std::ptr::from_ref(x).cast()))),
            DType::F16 => (2, in_f32),
            DType::BF16 => (14, in_f32),
            other => unreachable!("cuBLAS isn't offered for {other}"),
        };
        let [rows, depth, columns] = [product.rows, product.depth, product.columns].map(|n| n as c_int);
        let result_stride = i64::from(rows) * i64::from(columns);
        let [(left_op, left_pitch, left_stride), (right_op, right_pitch, right_stride)] = product
            .strides
            .map(|[matrix, row, column]| (c_uint::from(column != 1), row.max(column) as c_int, matrix as i64));

        let stream = Stream::of(queue);
        let mut handles = self.handles.lock().unwrap_or_else(PoisonError::into_inner);
        let handle = self.handle(&mut handles, stream)?;
        let multiply_from = |first: usize| {
            let batch = MOST_BATCH.min(product.batch - first) as c_int;
            let skip = |stride: i64| (first * stride as usize * product.dtype.size()) as u64;
            #[rustfmt::skip]
            // SAFETY: the caller vouches for the matrices, and the two scalars are read before the call returns.
            let status = unsafe {
                (self.driver.cublasGemmStridedBatchedEx)(
                    handle, right_op, left_op, columns, rows, depth, one,
                    right + skip(right_stride), ty, right_pitch, right_stride,
                    left + skip(left_stride), ty, left_pitch, left_stride, zero,
                    result + skip(result_stride), ty, columns, result_stride, batch, compute, DEFAULT_ALGORITHM,
                )
            };
            check(status, "cublasGemmStridedBatchedEx", self.context)
        };
        stream.submit(|| (0..product.batch).step_by(MOST_BATCH).try_for_each(multiply_from))
    }
}
