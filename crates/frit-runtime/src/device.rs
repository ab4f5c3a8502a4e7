//! A device: a back end with the pool, the kernel cache and the counters around it, and the work that its queues take.

use std::fmt;
use std::hash::Hash;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use frit_ir::{Capabilities, DType, Kernel, LibraryCall, Memory, Verified};

use crate::backend::{Backend, Executable, Queue};
use crate::cache::disk::Disk;
use crate::cache::{Cache, Key, bundle};
use crate::copy::{Copies, Staging};
use crate::fork::PerProcess;
use crate::pool::Pool;
use crate::queue::{Access, Open, Queues};
#[cfg(feature = "testing")]
use crate::testing::failures::{Step, inject};
use crate::{Activity, Binding, Buffer, Error, Limits};

/// A handle on one queue of a device, where kernels run in the order of their launches. It lives as long as the process.
pub struct Device {
    pub(crate) shared: &'static Shared,
    /// The handle on the device's first queue, unless it is this one.
    pub(crate) first: Option<&'static Device>,
    pub(crate) queue: RwLock<Open>,
    pub(crate) copies: PerProcess<Copies>,
}

/// What a device's queues have in common.
pub(crate) struct Shared {
    name: String,
    capabilities: Capabilities,
    pub(crate) backend: Box<dyn Backend>,
    pub(crate) pool: Pool,
    pub(crate) queues: Queues,
    pub(crate) staging: PerProcess<Staging>,
    identity: Option<Vec<String>>,
    cache: Cache<Function>,
    pub(crate) modules: Cache<crate::foreign::Module>,
    disk_hits: AtomicU64,
    launches: AtomicU64,
    plans: AtomicU64,
    compiles: AtomicU64,
    compile_nanos: AtomicU64,
}

/// A kernel that is ready to launch on one device.
pub struct Function {
    name: String,
    pub(crate) executable: Box<dyn Executable>,
    limits: Limits,
    /// The address of what the device's queues share, to compare with.
    device: usize,
    /// For each buffer.
    pub(crate) accesses: Box<[Access]>,
    scalars: usize,
}

/// What a device has done since it was opened, and the memory that it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The kernels launched.
    pub launches: u64,
    /// The times that array operations were fused into kernels. A plan serves all shapes of a kind.
    pub plans: u64,
    /// The kernels compiled.
    pub compiles: u64,
    /// The time taken to build, verify, generate, load and store them.
    pub compile_time: Duration,
    /// The kernels loaded from a bundle or the disk cache instead.
    pub disk_hits: u64,
    /// The bytes in buffers that are in use.
    pub live_bytes: usize,
    /// The most that `live_bytes` has been since the peak was last reset.
    pub peak_bytes: usize,
    /// The bytes that were freed and are kept for reuse.
    pub pooled_bytes: usize,
}

impl std::ops::Add for Stats {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            launches: self.launches + other.launches,
            plans: self.plans + other.plans,
            compiles: self.compiles + other.compiles,
            compile_time: self.compile_time + other.compile_time,
            disk_hits: self.disk_hits + other.disk_hits,
            live_bytes: self.live_bytes + other.live_bytes,
            peak_bytes: self.peak_bytes + other.peak_bytes,
            pooled_bytes: self.pooled_bytes + other.pooled_bytes,
        }
    }
}

impl Device {
    pub(crate) fn new(name: String, backend: Box<dyn Backend>) -> Self {
        let capabilities = backend.capabilities();
        let pool = Pool::new(name.clone(), backend.total_memory());
        let identity = backend.identity();
        let cache = Cache::new();
        let modules = Cache::new();
        let (disk_hits, launches, plans, compiles, compile_nanos) = Default::default();
        let queue = RwLock::new(Open { number: 0, queue: backend.first_queue(), is_applications: false });
        let shared = Shared {
            queues: Queues::default(),
            staging: PerProcess::new(),
            name,
            capabilities,
            backend,
            pool,
            identity,
            cache,
            modules,
            disk_hits,
            launches,
            plans,
            compiles,
            compile_nanos,
        };
        Self { shared: Box::leak(Box::new(shared)), first: None, queue, copies: PerProcess::new() }
    }

    /// The canonical name, such as `host:avx512` or `cuda:0`.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// The hardware, for people to read.
    pub fn description(&self) -> String {
        self.shared.backend.description()
    }

    /// What the device can do.
    #[inline]
    pub fn capabilities(&self) -> &Capabilities {
        &self.shared.capabilities
    }

    /// A buffer with unspecified contents, aligned to 64 bytes.
    pub fn allocate(&'static self, bytes: usize) -> Result<Buffer, Error> {
        #[cfg(feature = "testing")]
        inject(Step::Allocation, self)?;
        let buffer =
            Buffer::new(self, self.shared.pool.take(&*self.shared.backend, bytes, self.ordered_number())?, bytes);
        #[cfg(feature = "testing")]
        if self.shared.backend.poisons() {
            return crate::testing::simulated::poison(buffer);
        }
        Ok(buffer)
    }

    /// Whether the function that `key` stands for is in memory, or on its way there.
    pub fn has_function(&self, key: &[u8]) -> bool {
        self.shared.cache.has(key)
    }

    /// The function that `key` stands for. `build` is called only if it isn't in memory, and by one thread alone.
    /// The disk cache goes by the kernel that it gives, so `key` need only be unique in this process.
    pub fn function(&self, key: &[u8], build: impl FnOnce() -> Kernel) -> Result<Arc<Function>, Error> {
        self.shared.cache.get_or_compile(key, || {
            #[cfg(feature = "testing")]
            inject(Step::Compilation, self)?;
            let start = Instant::now();
            let kernel = build();
            let name = kernel.name.clone();
            let group_size = kernel.group_size;
            let is_written = |id| matches!(kernel.memory(id), Memory::Buffer { writable: true, .. });
            let accesses = kernel.buffers().map(is_written).map(Access::of).collect();
            let scalars = kernel.scalars.len();
            let refusal = |reason| Error::Compile { kernel: name.clone(), device: self.shared.name.clone(), reason };
            let kernel = Verified::new(kernel).map_err(|error| refusal(error.to_string()))?;
            let foreseen = Limits::foreseen(&kernel, &self.shared.capabilities).map_err(refusal)?;
            let executable = self.load_or_compile(
                &name,
                start,
                self.disk_slot(&*kernel)?,
                || self.shared.backend.compile(&kernel).map_err(refusal),
                // SAFETY: the binary was compiled from this kernel, now or under the same key.
                |binary| unsafe { self.shared.backend.load(&kernel, binary) },
            )?;
            let limits = executable.limits(foreseen)?;
            limits.check_group_size(group_size.into()).map_err(refusal)?;
            Ok(Function { name, executable, limits, device: std::ptr::from_ref(self.shared).addr(), accesses, scalars })
        })
    }

    /// A kernel as the device's compiler or its processor gets it, for people to read.
    pub fn listing(&self, kernel: Kernel) -> Result<String, Error> {
        let name = kernel.name.clone();
        let listing = Verified::new(kernel)
            .map_err(|error| error.to_string())
            .and_then(|kernel| self.shared.backend.listing(&kernel));
        listing.map_err(|reason| Error::Compile { kernel: name, device: self.shared.name.clone(), reason })
    }

    /// The key of the binary that `code` gives on this device, with the disk cache, if that or a bundle may have it.
    pub(crate) fn disk_slot(&self, code: &impl Hash) -> Result<Option<(Option<Disk>, Key)>, Error> {
        let Some(identity) = &self.shared.identity else { return Ok(None) };
        let disk = Disk::open()?;
        Ok((disk.is_some() || bundle::are_any()).then(|| (disk, Key::new(identity, code))))
    }

    /// Loads the binary in `slot`, if it is this user's and whole, and `load` takes it. Else compiles and stores it.
    pub(crate) fn load_or_compile<T>(
        &self,
        name: &str,
        start: Instant,
        slot: Option<(Option<Disk>, Key)>,
        compile: impl FnOnce() -> Result<Vec<u8>, Error>,
        load: impl Fn(&[u8]) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let compile = || self.traced(Activity::Compile, || (format!("compile {name}"), 0), compile);
        let load =
            |binary: &[u8]| self.traced(Activity::Compile, || (format!("load {name}"), binary.len()), || load(binary));
        let stored = |(disk, key): &(Option<Disk>, Key)| {
            bundle::load(*key, self.name(), load).or_else(|| load(&disk.as_ref()?.read(*key)?).ok())
        };
        if let Some(loaded) = slot.as_ref().and_then(stored) {
            self.shared.disk_hits.fetch_add(1, Relaxed);
            return Ok(loaded);
        }
        let binary = compile()?;
        // Code needs the device's memory too, which the pool may hold.
        let loaded = load(&binary).or_else(|_| {
            self.trim();
            load(&binary)
        })?;
        if let Some((Some(disk), key)) = slot {
            disk.write(key, &binary);
        }
        self.shared.compiles.fetch_add(1, Relaxed);
        self.shared.compile_nanos.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        Ok(loaded)
    }

    /// Queues `groups` work-groups of a function. `work` estimates their simple lane operations, a byte of memory
    /// traffic counting as two, so that small work can stay on the calling thread. With 0, a CPU runs the groups in
    /// order.
    ///
    /// # Safety
    ///
    /// Every active access of the kernel is aligned and inside its buffer. Until this call returns, no other thread
    /// reads what the kernel writes, or writes what it accesses.
    ///
    /// # Panics
    ///
    /// If the function or a buffer belongs to another device, the arguments are too many or too few, or `groups`
    /// doesn't fit an `i32`.
    pub unsafe fn launch(
        &self,
        function: &Function,
        groups: u32,
        buffers: &[Binding<'_>],
        scalars: &[u64],
        work: u64,
    ) -> Result<(), Error> {
        assert_eq!(function.device, std::ptr::from_ref(self.shared).addr(), "the function is another device's");
        assert!(
            buffers.iter().all(|binding| self.is_same_device(binding.buffer.device)),
            "a buffer is another device's"
        );
        assert_eq!(
            (buffers.len(), scalars.len()),
            (function.accesses.len(), function.scalars),
            "wrong number of arguments"
        );
        assert!(i32::try_from(groups).is_ok(), "{groups} groups are too many");
        if groups == 0 {
            return Ok(());
        }
        #[cfg(feature = "testing")]
        inject(Step::Launch, self)?;
        self.count_launches(1);
        // SAFETY: the caller's promises, and the checks above.
        let launch = |queue: &dyn Queue| unsafe { function.executable.launch(queue, groups, buffers, scalars, work) };
        let submit = || self.submit(function.uses(buffers), launch);
        self.traced(
            Activity::Kernel,
            || (function.name.clone(), buffers.iter().map(|each| each.buffer.len()).sum()),
            submit,
        )
    }

    /// The name of the library that multiplies matrices of this type here, if there is one.
    pub fn library(&self, dtype: DType) -> Result<Option<&'static str>, Error> {
        Ok(self.shared.backend.multiplier(dtype)?.map(|library| library.name()))
    }

    /// The name of the library that factorises matrices here, if there is one.
    pub fn solver(&self) -> Result<Option<&'static str>, Error> {
        Ok(self.shared.backend.solver()?.map(|library| library.name()))
    }

    /// Queues a library's work. It counts as a launch.
    ///
    /// # Safety
    ///
    /// The buffers are this device's and are as the call says. A product's extents, and its strides within a matrix, fit an
    /// `i32`. What is written overlaps nothing else. Until this call returns, no other thread reads that, or writes any of them.
    ///
    /// # Panics
    ///
    /// If the device has no library for it.
    pub unsafe fn call_library(&'static self, call: &LibraryCall, buffers: &[Binding<'_>]) -> Result<(), Error> {
        #[cfg(feature = "testing")]
        inject(Step::Launch, self)?;
        let addresses: smallvec::SmallVec<[u64; 6]> = buffers.iter().map(|binding| binding.address()).collect();
        // A sort has several results, but only on the host, where nothing is queued.
        let uses = buffers.iter().rev().enumerate().map(|(nth, binding)| (binding.buffer, Access::of(nth == 0)));
        // SAFETY: the caller's promises.
        self.submit(uses, |queue| unsafe { self.queue_library(queue, call, &addresses) })
    }

    /// As [`call_library`](Self::call_library), for the addresses of buffers on the host.
    ///
    /// # Safety
    ///
    /// As for that.
    pub unsafe fn call_library_at(&'static self, call: &LibraryCall, addresses: &[u64]) -> Result<(), Error> {
        // SAFETY: the caller's promises.
        unsafe { self.queue_library(&crate::host::Calls, call, addresses) }
    }

    unsafe fn queue_library(
        &'static self,
        queue: &dyn Queue,
        call: &LibraryCall,
        addresses: &[u64],
    ) -> Result<(), Error> {
        self.count_launches(1);
        // SAFETY: the caller's promises.
        unsafe {
            match call {
                LibraryCall::Product(product) => {
                    let library = self.shared.backend.multiplier(product.dtype)?.expect("the type has a library");
                    library.multiply(queue, product, [addresses[0], addresses[1], addresses[2]])
                }
                LibraryCall::Sort(sort) => self.shared.backend.sort(sort, addresses),
                LibraryCall::Fourier(fourier) => self.shared.backend.transform(fourier, [addresses[0], addresses[1]]),
                LibraryCall::Factorise(job, batch) => self
                    .shared
                    .backend
                    .solver()?
                    .expect("the device has a solver")
                    .factorise(job, *batch, addresses, self),
            }
        }
    }

    #[inline]
    pub(crate) fn count_launches(&self, count: usize) {
        self.shared.launches.fetch_add(count as u64, Relaxed);
    }

    /// Adds to [`Stats::plans`].
    pub fn count_plans(&self, plans: u64) {
        self.shared.plans.fetch_add(plans, Relaxed);
    }

    /// The counters.
    pub fn stats(&self) -> Stats {
        let [live_bytes, peak_bytes, pooled_bytes] = self.shared.pool.usage();
        Stats {
            launches: self.shared.launches.load(Relaxed),
            plans: self.shared.plans.load(Relaxed),
            compiles: self.shared.compiles.load(Relaxed),
            compile_time: Duration::from_nanos(self.shared.compile_nanos.load(Relaxed)),
            disk_hits: self.shared.disk_hits.load(Relaxed),
            live_bytes,
            peak_bytes,
            pooled_bytes,
        }
    }

    /// Lowers [`Stats::peak_bytes`] to the bytes that are live now.
    pub fn reset_peak(&self) {
        self.shared.pool.reset_peak();
    }

    /// [`Stats::live_bytes`], without a lock.
    #[inline]
    pub fn live_bytes(&self) -> usize {
        self.shared.pool.live()
    }

    /// The most that live and pooled bytes may come to: the cap if there is one, and at most the device's memory.
    #[inline]
    pub fn memory_limit(&self) -> usize {
        self.shared.pool.limit()
    }

    /// Sets or lifts the cap, which starts as `FRIT_MEMORY_LIMIT`. Buffers that are already live stay.
    pub fn set_memory_limit(&self, bytes: Option<usize>) {
        self.shared.pool.set_limit(bytes);
    }

    /// Gives the pooled memory back to the system.
    pub fn trim(&self) {
        self.shared.pool.trim();
    }
}

impl Function {
    pub(crate) fn uses<'a>(&'a self, buffers: &'a [Binding]) -> impl Iterator<Item = (&'a Buffer, Access)> + Clone {
        buffers.iter().map(|binding| binding.buffer).zip(self.accesses.iter().copied())
    }

    /// What the compiled kernel takes and allows.
    pub fn limits(&self) -> Limits {
        self.limits
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.shared.name)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function({} buffers, {} scalars)", self.accesses.len(), self.scalars)
    }
}
