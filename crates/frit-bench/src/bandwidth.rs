//! The machine's copy bandwidth, bytes read plus bytes written, measured without frit.

use std::ffi::{c_int, c_void};
use std::sync::Barrier;
use std::time::Instant;

use frit::{Device, DeviceKind};
use libloading::Library;
use memmap2::MmapMut;

use crate::{Result, seconds};

/// Each of the host's two buffers. With what the workloads read and write, a copy is about as large as they are.
const HOST_BYTES: usize = 128 << 20;
const GPU_BYTES: usize = 1 << 30;
const GPU_COPIES: usize = 10;

pub enum Copier {
    Host(MmapMut, MmapMut),
    /// The driver, its context, and two addresses.
    Cuda(Library, *mut c_void, [u64; 2]),
}

/// Calls a function of the CUDA driver.
macro_rules! cuda {
    ($driver:expr, $name:literal($($argument:expr => $ty:ty),*)) => {
        // SAFETY: the signature is the driver's, and each pointer is to a live variable or to memory that it gave.
        match unsafe { $driver.get::<unsafe extern "C" fn($($ty),*) -> c_int>($name)?($($argument),*) } {
            0 => {}
            code => return Err(format!("{} failed with code {code}", $name).into()),
        }
    };
}

impl Copier {
    pub fn new(device: &Device) -> Result<Self> {
        if device.capabilities().kind == DeviceKind::Cpu {
            return Ok(Self::Host(host_buffer()?, host_buffer()?));
        }
        // Through OpenCL, the same GPU is known by its model, with which both descriptions start.
        let model = |device: &Device| {
            device.to_string().split_once('(').and_then(|(_, text)| text.split(',').next()).map(str::to_owned)
        };
        let same = std::iter::once(device.clone()).chain(Device::all()?).filter(|other| model(other) == model(device));
        let ordinal: c_int = same
            .filter_map(|other| other.name().strip_prefix("cuda:")?.parse().ok())
            .next()
            .ok_or("a GPU's bandwidth is measured through CUDA, which doesn't have this one")?;
        // SAFETY: frit has loaded and initialised this library already.
        let driver = unsafe { Library::new(if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" }) }?;
        let mut handle = 0;
        let mut context = std::ptr::null_mut();
        let mut addresses = [0; 2];
        cuda!(driver, "cuDeviceGet"(&raw mut handle => *mut c_int, ordinal => c_int));
        cuda!(driver, "cuDevicePrimaryCtxRetain"(&raw mut context => *mut *mut c_void, handle => c_int));
        cuda!(driver, "cuCtxSetCurrent"(context => *mut c_void));
        for address in &mut addresses {
            cuda!(driver, "cuMemAlloc_v2"(address => *mut u64, GPU_BYTES => usize));
            cuda!(driver, "cuMemsetD32_v2"(*address => u64, 0x3e9c_51a7 => u32, GPU_BYTES / 4 => usize));
        }
        // An application need have no context of its own, so frit is timed without one.
        cuda!(driver, "cuCtxSetCurrent"(std::ptr::null_mut() => *mut c_void));
        Ok(Self::Cuda(driver, context, addresses))
    }

    /// One sample. On the host it is the faster of plain and streaming stores, on all threads.
    pub fn bytes_per_second(&mut self) -> Result<f64> {
        match self {
            Self::Host(source, target) => {
                let times = copies().into_iter().map(|copy| copy_on_all_threads(copy, source, target));
                Ok(2.0 * HOST_BYTES as f64 / times.collect::<Result<Vec<_>>>()?.into_iter().fold(f64::MAX, f64::min))
            }
            Self::Cuda(driver, context, [source, target]) => {
                cuda!(driver, "cuCtxSetCurrent"(*context => *mut c_void));
                let time = seconds(|| {
                    for _ in 0..GPU_COPIES {
                        cuda!(driver, "cuMemcpyDtoD_v2"(*target => u64, *source => u64, GPU_BYTES => usize));
                    }
                    cuda!(driver, "cuCtxSynchronize"());
                    Ok(())
                });
                cuda!(driver, "cuCtxSetCurrent"(std::ptr::null_mut() => *mut c_void));
                Ok((2 * GPU_COPIES * GPU_BYTES) as f64 / time?)
            }
        }
    }
}

fn host_buffer() -> Result<MmapMut> {
    let mut buffer = MmapMut::map_anon(HOST_BYTES)?;
    #[cfg(target_os = "linux")]
    buffer.advise(memmap2::Advice::HugePage)?;
    buffer.fill(1);
    Ok(buffer)
}

/// Copies slices of equal length that start and end on a page.
type Copy = fn(&[u8], &mut [u8]);

/// The seconds from when all threads are ready until the last is done.
fn copy_on_all_threads(copy: Copy, source: &[u8], target: &mut [u8]) -> Result<f64> {
    let share = HOST_BYTES.div_ceil(frit::threads()?).next_multiple_of(4096);
    let ready = &Barrier::new(HOST_BYTES.div_ceil(share));
    let spans: Vec<(Instant, Instant)> = std::thread::scope(|scope| {
        let start = |(source, target)| {
            scope.spawn(move || {
                ready.wait();
                let start = Instant::now();
                copy(source, target);
                (start, Instant::now())
            })
        };
        let threads: Vec<_> = source.chunks(share).zip(target.chunks_mut(share)).map(start).collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).collect()
    });
    let (start, end) = spans.into_iter().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).ok_or("no thread copied")?;
    Ok((end - start).as_secs_f64())
}

/// The C library's copy, and loops of plain and of streaming vector stores.
fn copies() -> Vec<Copy> {
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_mut, reason = "the loops are x86's"))]
    let mut copies: Vec<Copy> = vec![|source, target| target.copy_from_slice(source)];
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::*;
        macro_rules! vector_copies {
            ($($feature:tt $bytes:literal $vector:ident $store:ident;)*) => {$(
                if is_x86_feature_detected!($feature) {
                    #[target_feature(enable = $feature)]
                    fn copy(source: &[u8], target: &mut [u8]) {
                        for (source, target) in source.chunks_exact($bytes).zip(target.chunks_exact_mut($bytes)) {
                            // The load is volatile, or the loop would become the C library's copy.
                            // SAFETY: both chunks are one vector long, and aligned to that.
                            unsafe { $store(target.as_mut_ptr().cast(), source.as_ptr().cast::<$vector>().read_volatile()) };
                        }
                        _mm_sfence();
                    }
                    // SAFETY: the CPU has the feature.
                    copies.push(|source, target| unsafe { copy(source, target) });
                }
            )*};
        }
        vector_copies! {
            "avx" 32 __m256 _mm256_store_ps;
            "avx" 32 __m256 _mm256_stream_ps;
            "avx512f" 64 __m512 _mm512_store_ps;
            "avx512f" 64 __m512 _mm512_stream_ps;
        }
    }
    copies
}
