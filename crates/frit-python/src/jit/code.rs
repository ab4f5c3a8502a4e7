//! A compiled piece of a jitted function: its main code on the host, or a parallel loop for threads or for a GPU.
//!
//! The compiler is trusted as a C extension is: nothing here checks that the code stays within its arrays.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use frit::DType;
use frit::embedding::{self, compiled};
use frit_ir::{Builder, Kernel, Type};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyTuple;
use pyo3::{PyTraverseError, PyVisit};

use super::intrinsics::{OPERANDS, Surroundings};
use super::objects::Form;
use super::or_raise;
use super::tree::Tree;
use crate::device::Device;
use crate::promotion::of_code;

/// What code may ask for. Objects are named by their places in [`Code::objects`].
pub enum Request {
    /// Exits with the function's result, whose arrays are frit's or NumPy's.
    Return { form: Form, is_ours: bool },
    /// Exits with the error that an object raises for these arguments.
    Raise { raiser: usize, arguments: Form },
    /// Takes a number of elements, and then the live roots. Gives a root.
    Allocate { dtype: DType, is_on_host: bool },
    /// Takes the arguments, and then the live roots. Gives the result.
    Call { function: usize, arguments: Form, result: Form },
    /// Takes the work-groups, their work, on a GPU the root of each buffer, and the scalars.
    Launch { compiler: usize, code: OnceLock<Py<Code>> },
    /// Takes a root on the GPU, an offset and a length in bytes, and the root on the host that gets those.
    Fetch,
}

#[pyclass(module = "frit._frit", frozen)]
pub struct Code {
    pub function: Arc<frit_runtime::Function>,
    pub device: frit::Device,
    pub requests: Vec<Request>,
    pub objects: Py<PyTuple>,
    pub frame_words: usize,
    /// Its buffers and scalars, without those that all code has.
    pub buffers: usize,
    pub scalars: usize,
    /// Whether it may run for long.
    pub has_loops: bool,
}

/// What the compiler says of a piece.
#[derive(FromPyObject)]
struct Piece<'py> {
    tree: Tree<'py>,
    group_size: u32,
    sub_group_size: u32,
    /// The type of each, and whether it is written.
    buffers: Vec<(usize, bool)>,
    scalars: Vec<usize>,
    requests: Vec<Bound<'py, PyTuple>>,
    objects: Bound<'py, PyTuple>,
    /// The most operands or answers of a request.
    words: usize,
    has_loops: bool,
}

impl Request {
    fn new(fields: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let form = |nth| Form::new(&fields.get_item(nth)?);
        let number = |nth| fields.get_item(nth)?.extract::<usize>();
        Ok(match &*fields.get_item(0)?.extract::<PyBackedStr>()? {
            "return" => Self::Return { form: form(1)?, is_ours: number(2)? != 0 },
            "raise" => Self::Raise { raiser: number(1)?, arguments: form(2)? },
            "allocate" => Self::Allocate { dtype: of_code(number(1)?)?, is_on_host: number(2)? != 0 },
            "call" => Self::Call { function: number(1)?, arguments: form(2)?, result: form(3)? },
            "launch" => Self::Launch { compiler: number(1)?, code: OnceLock::new() },
            "fetch" => Self::Fetch,
            other => return Err(PyValueError::new_err(format!("there is no request {other:?}"))),
        })
    }
}

impl Piece<'_> {
    /// On the host the buffers are the frame, the ticks, and all of memory for each type; and the scalars start with the
    /// function that serves requests. On a GPU they are the frame and one for each array.
    fn kernel(&self, is_host: bool) -> PyResult<Kernel> {
        let name: String = self.tree.name().chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let b = Builder::new(&format!("jit_{name}"), self.group_size, self.sub_group_size);
        let frame = b.buffer(DType::U64, true);
        let ticks = is_host.then(|| b.buffer(DType::U64, true));
        let buffer = |&(dtype, is_written): &(usize, bool)| Ok(b.buffer(of_code(dtype)?, is_written));
        let buffers = self.buffers.iter().map(buffer).collect::<PyResult<_>>()?;
        if is_host {
            b.scalar(Type::U64);
        }
        let scalar = |&dtype: &usize| of_code(dtype).map(|dtype| (dtype, b.scalar(Type::of(dtype))));
        let scalars: Vec<_> = self.scalars.iter().map(scalar).collect::<PyResult<_>>()?;
        let definition = self.tree.definition(Some(&Surroundings { frame, ticks, buffers }))?;
        definition.call(&b, &scalars).map_err(PyRuntimeError::new_err)?;
        Ok(b.finish())
    }
}

#[pymethods]
impl Code {
    #[new]
    fn new(py: Python<'_>, piece: Piece<'_>, device: &Device) -> PyResult<Self> {
        static PIECES: AtomicU64 = AtomicU64::new(0);
        let kernel = piece.kernel(embedding::is_host(&device.0))?;
        // No other key starts like this. The disk cache goes by the kernel itself.
        let key = [u64::MAX - 1, PIECES.fetch_add(1, Relaxed)].map(u64::to_le_bytes);
        let runtime = compiled::runtime(&device.0);
        Ok(Self {
            function: or_raise(py.detach(|| runtime.function(key.as_flattened(), || kernel)))?,
            device: device.0.clone(),
            requests: piece.requests.iter().map(Request::new).collect::<PyResult<_>>()?,
            objects: piece.objects.unbind(),
            frame_words: OPERANDS + piece.words,
            buffers: piece.buffers.len(),
            scalars: piece.scalars.len(),
            has_loops: piece.has_loops,
        })
    }

    /// A piece's kernel as the device gets it.
    #[staticmethod]
    fn listing(piece: Piece<'_>, device: &Device) -> PyResult<String> {
        or_raise(compiled::runtime(&device.0).listing(piece.kernel(embedding::is_host(&device.0))?))
    }

    /// Whether a device's kernels are machine code in this process, its widths of sub-groups, the `f32` in a vector
    /// register, and the size that any work-group may have.
    #[staticmethod]
    fn traits(device: &Device) -> (bool, Vec<u32>, u32, u32) {
        let runtime = compiled::runtime(&device.0);
        let its = runtime.capabilities();
        (runtime.has_machine_code(), its.sub_group_sizes.clone(), its.register_lanes, its.sure_group_size)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        for request in &self.requests {
            if let Request::Launch { code, .. } = request {
                visit.call(code.get())?;
            }
        }
        visit.call(&self.objects)
    }
}
