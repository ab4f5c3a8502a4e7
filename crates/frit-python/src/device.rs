//! Devices, and the settings that have a call.

use std::path::PathBuf;

use frit::embedding;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

use crate::error::OrRaise;
use crate::once::Once;

/// A place where arrays live and kernels run.
///
/// `Device("host")`, `Device("cuda")`, `Device("cuda:1")` or `Device("opencl:0")`. `Device("auto")` moves work between the
/// host and the best GPU. Without a name it is the one that `FRIT_DEVICE` names, else `auto` if there is a GPU, else the host.
#[pyclass(module = "frit", frozen)]
pub struct Device(pub frit::Device);

/// The moment after all that a queue had been given when `Device.event` was called.
#[pyclass(module = "frit", frozen)]
struct Event(frit::Event);

/// A device's counters and memory at one moment. `compile_time` is in seconds.
#[pyclass(module = "frit", frozen, get_all)]
#[derive(Debug)]
struct Stats {
    launches: u64,
    plans: u64,
    compiles: u64,
    compile_time: f64,
    disk_hits: u64,
    live_bytes: usize,
    peak_bytes: usize,
    pooled_bytes: usize,
}

/// The device for arrays that are made without one.
pub fn preferred() -> PyResult<frit::Device> {
    static PREFERRED: Once<frit::Device> = Once::new();
    let open = || embedding::automatic_default().map_or_else(frit::Device::preferred, |name| frit::Device::open(&name));
    PREFERRED.get_or_try_init(open).cloned().or_raise()
}

/// The device for arrays in the host's memory that are made without one.
pub fn host() -> PyResult<frit::Device> {
    static HOST: Once<frit::Device> = Once::new();
    HOST.get_or_try_init(|| frit::Device::open(&embedding::automatic_default().unwrap_or("host".into())))
        .cloned()
        .or_raise()
}

#[pyfunction]
fn default_host() -> PyResult<Device> {
    host().map(Device)
}

#[pymethods]
impl Event {
    /// Whether the work before it is done.
    fn is_done(&self) -> PyResult<bool> {
        self.0.is_done().or_raise()
    }

    /// Waits for that work, and for none that came later.
    fn wait(&self) -> PyResult<()> {
        self.0.wait().or_raise()
    }

    /// Waits for both events, and gives the seconds between them by the device's clock, or zero if `earlier` came later.
    fn elapsed_since(&self, earlier: &Self) -> PyResult<f64> {
        Ok(self.0.elapsed_since(&earlier.0).or_raise()?.as_secs_f64())
    }
}

#[pymethods]
impl Device {
    #[new]
    #[pyo3(signature = (name = None))]
    fn new(name: Option<&str>) -> PyResult<Self> {
        let open = |name| {
            frit::Device::open(if name == "cpu" { "host" } else { name })
                .map_err(|error| PyValueError::new_err(error.to_string()))
        };
        name.map_or_else(preferred, open).map(Self)
    }

    /// The name that opens this very device, such as `host:avx512` or `cuda:0`.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The name, and what the hardware is.
    #[getter]
    fn description(&self) -> String {
        self.0.to_string()
    }

    /// The host is also equal to NumPy's name for it.
    fn __eq__(&self, other: &Bound<'_, PyAny>) -> bool {
        match other.cast_exact::<Self>() {
            Ok(other) => self.0 == other.get().0,
            Err(_) => self._is_host() && other.extract::<&str>().is_ok_and(|name| name == "cpu"),
        }
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        PyString::new(py, if self._is_host() { "cpu" } else { self.0.name() }).hash()
    }

    #[getter]
    fn _is_host(&self) -> bool {
        embedding::is_host(&self.0)
    }

    #[getter]
    fn _has_f64(&self) -> bool {
        self.0.capabilities().has_f64
    }

    #[getter]
    fn _stream(&self) -> Option<usize> {
        self.0.cuda_stream().map(|stream| stream.addr())
    }

    /// An automatic device's GPU, if it has one. This waits for the driver.
    #[getter]
    fn _gpu(&self) -> Option<Self> {
        embedding::gpu_of(&self.0).map(Self)
    }

    fn _set_eager(&self, is_eager: bool) {
        embedding::set_eager(&self.0, is_eager);
    }

    /// Another queue of the same device, with the same memory, kernels and counters. Its work may overlap that of the others, and
    /// threads with a queue each don't take turns. It closes once nothing refers to it.
    fn new_queue(&self) -> PyResult<Self> {
        self.0.new_queue().map(Self).or_raise()
    }

    /// Marks the work that this queue has been given so far. Pending arrays aren't part of that: `eval` them first.
    fn event(&self) -> PyResult<Event> {
        self.0.event().map(Event).or_raise()
    }

    /// Waits for all work on this queue. Reading an array waits by itself.
    fn synchronize(&self) -> PyResult<()> {
        self.0.synchronize().or_raise()
    }

    /// Counts of the device's work and memory so far.
    fn stats(&self) -> Stats {
        let frit::Stats {
            launches,
            plans,
            compiles,
            compile_time,
            disk_hits,
            live_bytes,
            peak_bytes,
            pooled_bytes,
            ..
        } = self.0.stats();
        Stats {
            launches,
            plans,
            compiles,
            compile_time: compile_time.as_secs_f64(),
            disk_hits,
            live_bytes,
            peak_bytes,
            pooled_bytes,
        }
    }

    /// Starts `stats().peak_bytes` anew, from the bytes in use now.
    fn reset_peak(&self) {
        self.0.reset_peak();
    }

    /// Caps the bytes that frit takes on this device, as `FRIT_MEMORY_LIMIT` does; `None` lifts the cap.
    fn set_memory_limit(&self, limit: Option<usize>) {
        self.0.set_memory_limit(limit);
    }

    /// Gives the memory that is kept for reuse back to the system.
    fn trim(&self) {
        self.0.trim();
    }

    fn __repr__(&self) -> String {
        format!("Device('{}')", self.0.name())
    }

    fn __str__(&self) -> &str {
        self.0.name()
    }

    /// Another machine may have another instruction set.
    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (&str,)) {
        (
            py.get_type::<Self>(),
            (if frit::Device::host().is_ok_and(|host| embedding::is_same_device(&host, &self.0)) {
                "host"
            } else {
                self.0.name()
            },),
        )
    }
}

#[pymethods]
impl Stats {
    fn __repr__(&self) -> String {
        format!("{self:?}").replace(" { ", "(").replace(": ", "=").replace(" }", ")")
    }
}

/// The host, every CUDA GPU, and every OpenCL device.
#[pyfunction]
fn devices() -> PyResult<Vec<Device>> {
    Ok(frit::Device::all().or_raise()?.into_iter().map(Device).collect())
}

/// Sets the number of threads that host kernels run on, as `FRIT_THREADS` does. No result depends on it.
#[pyfunction]
fn set_threads(count: usize) -> PyResult<()> {
    frit::set_threads(count).or_raise()
}

/// The number of threads that host kernels run on.
#[pyfunction]
fn threads() -> PyResult<usize> {
    frit::threads().or_raise()
}

/// Sets the disk cache's folder and its size in bytes, as `FRIT_CACHE_DIR` and `FRIT_CACHE_SIZE` do; size 0 turns it off.
/// `bundle` adds a file to take kernels from, as `FRIT_BUNDLE` does.
#[pyfunction]
#[pyo3(signature = (*, folder = None, size = None, bundle = None))]
fn set_cache(folder: Option<PathBuf>, size: Option<u64>, bundle: Option<PathBuf>) {
    bundle.into_iter().for_each(frit::cache::add_bundle);
    folder.into_iter().for_each(frit::cache::set_folder);
    size.into_iter().for_each(frit::cache::set_size);
}

/// Starts a trace of every plan, compilation, copy and kernel, as `FRIT_PROFILE` does; `None` ends it.
#[pyfunction]
fn set_profile(file: Option<PathBuf>) -> PyResult<()> {
    frit::set_profile(file.as_deref()).or_raise()
}

/// Runs the `frit` command, and gives its exit code.
#[pyfunction]
fn command(arguments: Vec<std::ffi::OsString>) -> u8 {
    frit_cli::run(arguments)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(set_profile, module)?)?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_class::<Device>()?;
    module.add_class::<Stats>()?;
    module.add_class::<Event>()?;
    module.add_function(wrap_pyfunction!(default_host, module)?)?;
    module.add_function(wrap_pyfunction!(devices, module)?)?;
    module.add_function(wrap_pyfunction!(set_threads, module)?)?;
    module.add_function(wrap_pyfunction!(threads, module)?)?;
    module.add_function(wrap_pyfunction!(set_cache, module)?)
}
