//! Factorisations by cuSOLVER, one matrix at a time. Each waits for its status, and what is real or whole goes by way of the host.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use frit_ir::{Basis, DType, Factorisation, Factors};

use super::context::Context;
use super::driver::{Handle, call};
use super::stream::Stream;
use super::toolkit;
use crate::backend::{Place, Queue, Solver};
use crate::{Buffer, Device, Error, settings};

/// The first release with the functions for any type below, whose library has this number up to CUDA 12.
const OLDEST_LIBRARY: c_int = 11;
const LOWER: c_uint = 0;
const AS_IT_IS: c_uint = 0;

/// A `cusolverStatus_t`, which is 0 for success.
type Status = c_uint;
/// A `cudaDataType`.
type Type = c_uint;
type Len = *mut usize;
type OnHost = *mut c_void;

crate::library::functions! {
    cusolverDnCreate(*mut Handle) -> Status;
    cusolverDnSetStream(Handle, Handle) -> Status;
    cusolverDnCreateParams(*mut Handle) -> Status;
    cusolverDnXgetrf_bufferSize(Handle, Handle, i64, i64, Type, u64, i64, Type, Len, Len) -> Status;
    cusolverDnXgetrf(Handle, Handle, i64, i64, Type, u64, i64, u64, Type, u64, usize, OnHost, usize, u64) -> Status;
    cusolverDnXgetrs(Handle, Handle, c_uint, i64, i64, Type, u64, i64, u64, Type, u64, i64, u64) -> Status;
    cusolverDnXpotrf_bufferSize(Handle, Handle, c_uint, i64, Type, u64, i64, Type, Len, Len) -> Status;
    cusolverDnXpotrf(Handle, Handle, c_uint, i64, Type, u64, i64, Type, u64, usize, OnHost, usize, u64) -> Status;
    cusolverDnXgeqrf_bufferSize(Handle, Handle, i64, i64, Type, u64, i64, Type, u64, Type, Len, Len) -> Status;
    cusolverDnXgeqrf(Handle, Handle, i64, i64, Type, u64, i64, Type, u64, Type, u64, usize, OnHost, usize, u64) -> Status;
    cusolverDnXsyevd_bufferSize(Handle, Handle, c_uint, c_uint, i64, Type, u64, i64, Type, u64, Type, Len, Len) -> Status;
    cusolverDnXsyevd(
        Handle, Handle, c_uint, c_uint, i64, Type, u64, i64, Type, u64, Type, u64, usize, OnHost, usize, u64
    ) -> Status;
    cusolverDnXgesvd_bufferSize(
        Handle, Handle, c_char, c_char, i64, i64, Type, u64, i64, Type, u64, Type, u64, i64, Type, u64, i64, Type, Len, Len
    ) -> Status;
    cusolverDnXgesvd(
        Handle, Handle, c_char, c_char, i64, i64, Type, u64, i64, Type, u64, Type, u64, i64, Type, u64, i64, Type,
        u64, usize, OnHost, usize, u64
    ) -> Status;
    cusolverDnSorgqr_bufferSize(Handle, c_int, c_int, c_int, u64, c_int, u64, *mut c_int) -> Status;
    cusolverDnDorgqr_bufferSize(Handle, c_int, c_int, c_int, u64, c_int, u64, *mut c_int) -> Status;
    cusolverDnCungqr_bufferSize(Handle, c_int, c_int, c_int, u64, c_int, u64, *mut c_int) -> Status;
    cusolverDnZungqr_bufferSize(Handle, c_int, c_int, c_int, u64, c_int, u64, *mut c_int) -> Status;
    cusolverDnSorgqr(Handle, c_int, c_int, c_int, u64, c_int, u64, u64, c_int, u64) -> Status;
    cusolverDnDorgqr(Handle, c_int, c_int, c_int, u64, c_int, u64, u64, c_int, u64) -> Status;
    cusolverDnCungqr(Handle, c_int, c_int, c_int, u64, c_int, u64, u64, c_int, u64) -> Status;
    cusolverDnZungqr(Handle, c_int, c_int, c_int, u64, c_int, u64, u64, c_int, u64) -> Status;
}

/// The library, and its handle and options, which streams take turns with. Like the context, they are never closed.
pub(super) struct Cusolver {
    driver: ManuallyDrop<Driver>,
    context: &'static Context,
    handles: Mutex<[Handle; 2]>,
}

fn check(status: Status, call: &'static str, context: &Context) -> Result<(), Error> {
    let cause = match status {
        0 => return Ok(()),
        1 | 2 => "it couldn't start, or get the memory that it needs",
        3 | 9 => "it doesn't take a matrix of this size",
        _ => "it failed",
    };
    let reason = format!("{cause} (cuSOLVER's status {status}); with FRIT_CUSOLVER=off, the host does this work");
    Err(Error::Driver { call, device: context.name.clone(), reason })
}

fn type_of(dtype: DType) -> Type {
    Type::from(dtype.real() == DType::F64) + if dtype.is_complex() { 4 } else { 0 }
}

impl Cusolver {
    /// The library that `FRIT_CUSOLVER` names, or else the newest up to this major version of CUDA.
    pub(super) fn open(context: &'static Context, major: c_int) -> Result<Option<Self>, Error> {
        let load = |path: &Path| toolkit::load(path, Driver::bind);
        let name = |number| {
            if cfg!(windows) { format!("cusolver64_{number}.dll") } else { format!("libcusolver.so.{number}") }
        };
        let numbers = (OLDEST_LIBRARY..major.max(OLDEST_LIBRARY + 1)).rev();
        let search = || toolkit::places(numbers.map(name)).iter().find_map(|path| load(path).ok());
        let named = settings::read("FRIT_CUSOLVER", |path| (path != "off").then(|| load(path.as_ref())).transpose())?;
        let Some(driver) = named.unwrap_or_else(search).map(ManuallyDrop::new) else { return Ok(None) };

        let _entered = context.enter()?;
        let [mut handle, mut options] = [Handle::default(); 2];
        // SAFETY: the pointers are to locals.
        unsafe {
            check((driver.cusolverDnCreate)(&mut handle), "cusolverDnCreate", context)?;
            check((driver.cusolverDnCreateParams)(&mut options), "cusolverDnCreateParams", context)?;
        }
        Ok(Some(Self { driver, context, handles: [handle, options].into() }))
    }
}

/// Memory that the device's queue may use by its address. The work on it ends with a wait.
fn workspace(device: &'static Device, bytes: usize) -> Result<Buffer, Error> {
    let buffer = device.allocate(bytes)?;
    device.touch(&buffer).map(|()| buffer)
}

/// The work on one stack, and the memory for it.
struct Work<'a> {
    library: &'a Cusolver,
    handles: [Handle; 2],
    job: &'a Factorisation,
    device: &'static Device,
    stream: &'a Stream,
    /// A copy of the matrix, which the library overwrites; the two blocks; and a status followed by a number for each column.
    matrix: Buffer,
    blocks: [Buffer; 2],
    numbers: Buffer,
}

/// Where the numbers start after the status.
const NUMBERS: usize = 256;

impl Work<'_> {
    /// # Safety
    ///
    /// Both ranges are the device's.
    unsafe fn copy(&self, from: u64, to: u64, elements: usize) -> Result<(), Error> {
        let Context { driver, name, .. } = self.library.context;
        let bytes = elements * self.job.dtype.size();
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { call!(driver, name, cuMemcpyDtoDAsync_v2(to, from, bytes, self.stream.handle)) }
    }

    /// Asks a routine for the sizes of its workspaces, and runs it.
    fn run(
        &self,
        name: &'static str,
        measure: impl FnOnce(Len, Len) -> Status,
        run: impl FnOnce(u64, usize, OnHost, usize) -> Status,
    ) -> Result<(), Error> {
        let context = self.library.context;
        let [mut device_bytes, mut host_bytes] = [0; 2];
        check(measure(&mut device_bytes, &mut host_bytes), name, context)?;
        let on_device = workspace(self.device, device_bytes.max(1))?;
        let mut on_host = vec![0u128; host_bytes.div_ceil(16)];
        let outcome =
            check(run(on_device.handle(), device_bytes, on_host.as_mut_ptr().cast(), host_bytes), name, context);
        // The library may use the host's workspace until its work is done.
        outcome.and(if host_bytes > 0 { self.stream.synchronize() } else { Ok(()) })
    }

    /// Queues the factorisation of the copy, and gives the places of the two blocks.
    ///
    /// # Safety
    ///
    /// If the job has right-hand sides, they are at this address.
    #[rustfmt::skip]
    unsafe fn start(&self, sides: u64) -> Result<[u64; 2], Error> {
        let f = &*self.library.driver;
        let [h, o] = self.handles;
        let job = self.job;
        let m = job.rows as i64;
        let n = job.columns as i64;
        let ty = type_of(job.dtype);
        let real = type_of(job.dtype.real());
        let [a, first, second, status] = [&self.matrix, &self.blocks[0], &self.blocks[1], &self.numbers].map(Buffer::handle);
        let numbers = status + NUMBERS as u64;
        // SAFETY: the signatures are the header's, and each buffer has the size that its routine asks for.
        unsafe {
            match job.factors {
                Factors::Solution | Factors::Lu => {
                    self.run("cusolverDnXgetrf",
                        |x, y| (f.cusolverDnXgetrf_bufferSize)(h, o, m, n, ty, a, m, ty, x, y),
                        |w, x, v, y| (f.cusolverDnXgetrf)(h, o, m, n, ty, a, m, numbers, ty, w, x, v, y, status))?;
                    if job.factors == Factors::Solution {
                        self.copy(sides, first, job.rows * job.sides)?;
                        let outcome = (f.cusolverDnXgetrs)(h, o, AS_IT_IS, n, job.sides as i64, ty, a, m, numbers, ty, first, m, status + 8);
                        return check(outcome, "cusolverDnXgetrs", self.library.context).map(|()| [first, second]);
                    }
                }
                Factors::Cholesky => self.run("cusolverDnXpotrf",
                    |x, y| (f.cusolverDnXpotrf_bufferSize)(h, o, LOWER, n, ty, a, m, ty, x, y),
                    |w, x, v, y| (f.cusolverDnXpotrf)(h, o, LOWER, n, ty, a, m, ty, w, x, v, y, status))?,
                Factors::Qr(_) => {
                    self.run("cusolverDnXgeqrf",
                        |x, y| (f.cusolverDnXgeqrf_bufferSize)(h, o, m, n, ty, a, m, ty, numbers, ty, x, y),
                        |w, x, v, y| (f.cusolverDnXgeqrf)(h, o, m, n, ty, a, m, ty, numbers, ty, w, x, v, y, status))?;
                    let [m, q, k] = [job.rows, job.blocks()[1][1], job.rows.min(job.columns)].map(|side| side as c_int);
                    let (measure, run) = match job.dtype {
                        _ if q == 0 => return Ok([a, second]),
                        DType::F32 => (f.cusolverDnSorgqr_bufferSize, f.cusolverDnSorgqr),
                        DType::F64 => (f.cusolverDnDorgqr_bufferSize, f.cusolverDnDorgqr),
                        DType::ComplexF32 => (f.cusolverDnCungqr_bufferSize, f.cusolverDnCungqr),
                        _ => (f.cusolverDnZungqr_bufferSize, f.cusolverDnZungqr),
                    };
                    self.copy(a, second, job.rows * k as usize)?;
                    let mut len = 0;
                    check(measure(h, m, q, k, second, m, numbers, &mut len), "cusolverDnorgqr", self.library.context)?;
                    let workspace = workspace(self.device, len.max(1) as usize * job.dtype.size())?;
                    check(run(h, m, q, k, second, m, numbers, workspace.handle(), len, status), "cusolverDnorgqr", self.library.context)?;
                }
                Factors::Eigen(basis) => {
                    let vectors = c_uint::from(basis != Basis::None);
                    self.run("cusolverDnXsyevd",
                        |x, y| (f.cusolverDnXsyevd_bufferSize)(h, o, vectors, LOWER, n, ty, a, m, real, numbers, ty, x, y),
                        |w, x, v, y| (f.cusolverDnXsyevd)(h, o, vectors, LOWER, n, ty, a, m, real, numbers, ty, w, x, v, y, status))?;
                }
                Factors::Singular(basis) => {
                    let j = b"NSA"[basis as usize] as c_char;
                    self.run("cusolverDnXgesvd",
                        |x, y| (f.cusolverDnXgesvd_bufferSize)(h, o, j, j, m, n, ty, a, m, real, numbers, ty, first, m, ty, second, n, ty, x, y),
                        |w, x, v, y| (f.cusolverDnXgesvd)(h, o, j, j, m, n, ty, a, m, real, numbers, ty, first, m, ty, second, n, ty, w, x, v, y, status))?;
                    return Ok([first, second]);
                }
            }
        }
        Ok([a, second])
    }

    /// Waits for the library, and gives the last block and the status.
    fn ending(&self) -> Result<Vec<f64>, Error> {
        let Factorisation { dtype, factors, rows, columns, .. } = *self.job;
        let mut words = vec![0u64; self.numbers.len() / 8];
        self.device.read(&self.numbers, 0, bytemuck::cast_slice_mut(&mut words))?;
        let mut status = words[0] as u32 != 0;
        let numbers = &words[NUMBERS / 8..];
        let mut ending: Vec<f64> = match factors {
            Factors::Lu => {
                let mut order: Vec<f64> = (0..rows).map(|row| row as f64).collect();
                let swaps =
                    numbers[..rows.min(columns)].iter().map(|&row| (row as usize).clamp(1, rows) - 1).enumerate();
                status = swaps.filter(|(row, other)| row != other).map(|(row, other)| order.swap(row, other)).count()
                    % 2
                    == 1;
                order
            }
            Factors::Eigen(_) | Factors::Singular(_) => {
                let values: Vec<f64> = match dtype.real() {
                    DType::F32 => {
                        bytemuck::cast_slice::<u64, f32>(numbers)[..columns].iter().map(|&x| x.into()).collect()
                    }
                    _ => bytemuck::cast_slice(&numbers[..columns]).to_vec(),
                };
                status |= !values.iter().all(|value| value.is_finite());
                values
            }
            _ => Vec::new(),
        };
        ending.push(u8::from(status).into());
        Ok(ending)
    }
}

impl Solver for Cusolver {
    fn name(&self) -> &'static str {
        "cuSOLVER"
    }

    unsafe fn factorise(
        &self,
        job: &Factorisation,
        batch: usize,
        addresses: &[u64],
        device: &'static Device,
    ) -> Result<(), Error> {
        let handles = self.handles.lock().unwrap_or_else(PoisonError::into_inner);
        let queue = device.open_queue().queue;
        let stream = Stream::of(&*queue);
        let entered = self.context.enter()?;
        // SAFETY: the stream is alive.
        let status = unsafe { (self.driver.cusolverDnSetStream)(handles[0], stream.handle) };
        check(status, "cusolverDnSetStream", self.context)?;
        drop(entered);
        let size = job.dtype.size();
        let area = job.rows * job.columns;
        let [first, second, _] = job.blocks().map(|[rows, columns]| rows * columns);
        let allocate = |elements: usize| workspace(device, elements.max(1) * size);
        let is_in_place = !matches!(job.factors, Factors::Solution | Factors::Singular(_));
        let work = Work {
            library: self,
            handles: *handles,
            job,
            device,
            stream,
            matrix: allocate(area)?,
            blocks: [allocate(if is_in_place { 0 } else { first })?, allocate(second)?],
            numbers: workspace(device, NUMBERS + 16 * job.columns)?,
        };
        let at = |nth: usize, elements: usize| addresses[nth] + (elements * size) as u64;
        (0..batch).try_for_each(|nth| {
            let result = |elements: usize| at(addresses.len() - 1, nth * job.result_len() + elements);
            // SAFETY: the caller vouches for the operands and the result, and the rest is ours.
            stream.submit(|| unsafe {
                work.copy(at(0, nth * area), work.matrix.handle(), area)?;
                let blocks = work.start(at(1, nth * job.rows * job.sides))?;
                work.copy(blocks[0], result(0), first)?;
                work.copy(blocks[1], result(first), second)
            })?;
            let parts = work.ending()?.into_iter().flat_map(|x| [x, 0.0].into_iter().take(job.dtype.parts()));
            let bytes: Vec<u8> = match job.dtype.real() {
                DType::F32 => parts.flat_map(|x| (x as f32).to_ne_bytes()).collect(),
                _ => parts.flat_map(f64::to_ne_bytes).collect(),
            };
            let end = Place { handle: result(first + second), offset: 0 };
            // SAFETY: this is the end of the caller's result for the matrix, and we wait while the source is read.
            unsafe { stream.upload(bytes.as_ptr().expose_provenance(), end, bytes.len()) }.and(stream.synchronize())
        })
    }
}
