//! Funcs, kernels and existing programs from Python. Each becomes what Rust's would, and is mapped or launched as that is.

use std::path::PathBuf;

use frit::embedding;
use frit::embedding::compiled::{self, Passed};
use frit::kernel::{Parameter, ParameterKind};
use frit::{AnyArray, DType, Grid, Source};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::tree::Tree;
use crate::array::Array;
use crate::beside::elements::from_scalar;
use crate::cell::Contents;
use crate::device::Device;
use crate::error::OrRaise;
use crate::promotion::of_code;

/// The numbers by dimension, whether they count work-groups, and the local size.
#[derive(FromPyObject)]
struct PythonGrid(Vec<isize>, bool, Option<Vec<isize>>);

impl From<PythonGrid> for Grid {
    fn from(PythonGrid(counts, counts_groups, local_size): PythonGrid) -> Self {
        let grid = if counts_groups { Self::groups(counts) } else { Self::items(counts) };
        local_size.map_or(grid, |size| grid.local_size(size))
    }
}

fn dtypes(codes: Vec<usize>) -> PyResult<Vec<DType>> {
    codes.into_iter().map(of_code).collect()
}

/// One of our arrays, or one of NumPy's scalars.
fn read<'a>(argument: &Bound<'_, PyAny>) -> PyResult<Passed<'a>> {
    match from_scalar(argument) {
        Some(number) => Ok(Passed::Scalar(number)),
        None => Ok(Passed::Read(argument.cast_exact::<Array>()?.get().value(argument.py())?)),
    }
}

/// Calls `launch` with the arguments. Those that it may write show all of their cells, in order. The device is the
/// arrays', or an automatic one's GPU.
fn with_arguments(
    arguments: &[Bound<'_, PyAny>],
    device: &frit::Device,
    is_written: impl Fn(usize) -> bool,
    launch: impl FnOnce(&mut [Passed<'_>]) -> frit::Result<()>,
) -> PyResult<()> {
    // While a cell is shared, a write to an alias of its value goes into its own memory.
    let mut shared = Vec::new();
    let mut written: Vec<Option<(&Array, AnyArray)>> = Vec::new();
    for (nth, argument) in arguments.iter().enumerate() {
        let array = Array::of_object(argument).filter(|_| is_written(nth));
        if let Some(array) = array.filter(|array| array.size(argument.py()) > 0) {
            frit::eval(array.whole_value(argument.py())).or_raise()?;
            array.change(argument.py(), |_| Ok(()))?;
            let share = |cell: &mut Contents| cell.move_to(device).and_then(|()| compiled::share(&mut cell.value));
            shared.push(array.with_cell(argument.py(), |cell, _| share(cell)).or_raise()?);
        }
        let value = |array: &Array| match array.size(argument.py()) {
            0 => array.whole_value(argument.py()).to_device(device),
            _ => array.whole_value(argument.py()),
        };
        written.push(array.map(|array| (array, value(array))));
    }
    let is_brought = |array: &&Array| {
        array.device != *device
            && (embedding::is_automatic(&array.device) || embedding::is_same_device(&array.device, device))
    };
    let mut passed = Vec::new();
    for (argument, written) in arguments.iter().zip(&mut written) {
        passed.push(match written {
            Some((_, value)) => Passed::Write(value, None),
            None => match Array::of_object(argument).filter(is_brought) {
                Some(array) => Passed::Read(array.stored_value(argument.py()).to_device(device)),
                None => read(argument)?,
            },
        });
    }
    launch(&mut passed).or_raise()?;
    drop(passed);
    for (argument, written) in arguments.iter().zip(written) {
        if let Some((array, value)) = written {
            // NumPy's read-only copies follow, and a bad index is raised at the launch's own line.
            array.change(argument.py(), |_| Ok(()))?;
            value.check().or_raise()?;
        }
    }
    Ok(())
}

/// A func for one set of argument types.
#[pyclass(module = "frit._frit", frozen)]
struct Func {
    func: &'static compiled::Func,
    results: Vec<DType>,
}

#[pymethods]
impl Func {
    #[new]
    fn new(tree: Tree<'_>, parameters: Vec<usize>, results: Vec<usize>) -> PyResult<Self> {
        let func = compiled::Func::new(tree.definition(None)?, dtypes(parameters)?).map_err(PyValueError::new_err)?;
        // Pending arrays and the keys of plans name it by its address.
        Ok(Self { func: Box::leak(Box::new(func)), results: dtypes(results)? })
    }

    fn map(&self, arguments: Vec<Bound<'_, PyAny>>) -> PyResult<Vec<Array>> {
        let passed: Vec<_> = arguments.iter().map(read).collect::<PyResult<_>>()?;
        self.func.map(&self.results, &passed).or_raise()?.into_iter().map(Array::new).collect()
    }
}

/// A kernel for one set of argument types.
#[pyclass(module = "frit._frit", frozen)]
struct Kernel {
    def: frit::kernel::Def,
    is_written: Vec<bool>,
}

#[pymethods]
impl Kernel {
    /// A parameter is its name, its type, its axes unless it is a scalar, and whether it is written.
    #[new]
    fn new(
        tree: Tree<'_>,
        parameters: Vec<(String, usize, Option<usize>, bool)>,
        local_size: Option<Vec<isize>>,
        simd_width: Option<usize>,
    ) -> PyResult<Self> {
        let is_written = parameters.iter().map(|parameter| parameter.3).collect();
        let parameter = |(name, dtype, axes, is_written): (String, usize, Option<usize>, bool)| {
            Ok(Parameter::new(
                name,
                of_code(dtype)?,
                axes.map_or(ParameterKind::Scalar, ParameterKind::View),
                is_written,
            ))
        };
        let parameters = parameters.into_iter().map(parameter).collect::<PyResult<_>>()?;
        let mut kernel = compiled::Kernel::new(tree.definition(None)?, parameters);
        if let Some(size) = local_size {
            kernel = kernel.local_size(size);
        }
        if let Some(width) = simd_width {
            kernel = kernel.simd_width(width);
        }
        // The keys of the kernel cache name it by its address.
        Ok(Self { def: Box::leak(Box::new(kernel)).def(), is_written })
    }

    /// `how` is the name of the method in Python.
    fn run(&self, how: &str, grid: PythonGrid, arguments: Vec<Bound<'_, PyAny>>, device: &Device) -> PyResult<()> {
        let launch = |passed: &mut [Passed<'_>]| match how {
            "check" => self.def.check(grid.into(), passed),
            // SAFETY: the user promises, by this method's name, that every index is in bounds.
            "launch_unchecked" => unsafe { self.def.launch_unchecked(grid.into(), passed) },
            _ => self.def.launch(grid.into(), passed),
        };
        with_arguments(&arguments, &device.0, |nth| self.is_written.get(nth) == Some(&true), launch)
    }
}

/// The text of existing kernels, with what its compiler gets.
#[pyclass(name = "Source", module = "frit._frit", frozen)]
struct PythonSource(Source);

#[pymethods]
impl PythonSource {
    /// Without a language, `code` is the path of a file.
    #[new]
    fn new(
        code: &Bound<'_, PyAny>,
        language: Option<&str>,
        options: Vec<String>,
        defines: Vec<(String, String)>,
        headers: Vec<(String, Vec<u8>)>,
    ) -> PyResult<Self> {
        let bytes = || code.extract::<Vec<u8>>();
        let source = match language {
            None => Source::load(code.extract::<PathBuf>()?).or_raise()?,
            Some("cuda") => Source::cuda(bytes()?),
            Some("ptx") => Source::ptx(bytes()?),
            Some("cubin") => Source::cubin(bytes()?),
            Some("opencl") => Source::opencl(bytes()?),
            Some(other) => {
                return Err(PyValueError::new_err(format!(
                    "the languages are cuda, ptx, cubin and opencl, not {other:?}"
                )));
            }
        };
        let source = options.into_iter().fold(source, Source::option);
        let source = defines.into_iter().fold(source, |source, (name, value)| source.define(name, value));
        Ok(Self(headers.into_iter().fold(source, |source, (name, text)| source.header(name, text))))
    }

    /// Compiles one of its kernels, whose parameters are written as in Rust.
    fn build(&self, py: Python<'_>, kernel: &str, parameters: &str, device: &Device) -> PyResult<Foreign> {
        let builder = frit::Program::builder().add_source(self.0.clone().function(kernel, parameters));
        let program = py.detach(|| builder.build(&device.0)).or_raise()?;
        let function = program.functions()[0].clone();
        function.on(&device.0).or_raise()?;
        Ok(Foreign(function))
    }
}

#[pyclass(module = "frit._frit", frozen)]
struct Foreign(frit::Function);

#[pymethods]
impl Foreign {
    fn run(&self, grid: PythonGrid, arguments: Vec<Bound<'_, PyAny>>, device: &Device) -> PyResult<()> {
        let parameters = self.0.parameters();
        if parameters.len() != arguments.len() {
            return Err(PyTypeError::new_err(format!("{} takes {} arguments", self.0.name(), parameters.len())));
        }
        // SAFETY: the user promises, by launching a kernel in another language, that it does nothing undefined.
        let launch = |passed: &mut [Passed<'_>]| unsafe { compiled::launch_unchecked(&self.0, grid.into(), passed) };
        with_arguments(&arguments, &device.0, |nth| parameters[nth].writable, launch)
    }
}

/// The whole cell that an array shows, in its own shape.
#[pyfunction]
fn whole_cell(x: &Bound<'_, Array>) -> PyResult<Array> {
    let value = x.get().whole_value(x.py());
    let view = crate::view::View::whole(embedding::shape_of(&value).or_raise()?);
    Ok(Array::of_owner(&Array::owner(x), view, value.dtype().or_raise()?, true))
}

/// What `x` shows of its cell, but of a copy of that.
#[pyfunction]
fn same_view(x: &Bound<'_, Array>, copy: &Bound<'_, Array>) -> PyResult<Array> {
    let py = x.py();
    let own = x.get();
    let [ours, theirs] = [own, copy.get()].map(|array| array.whole_value(py));
    if (ours.size().or_raise()?, ours.dtype().or_raise()?) != (theirs.size().or_raise()?, theirs.dtype().or_raise()?) {
        return Err(PyValueError::new_err("the copy isn't like the cell"));
    }
    Ok(Array::of_owner(&Array::owner(copy), own.view(py), own.dtype(py), own.is_writable.get(py)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Func>()?;
    module.add_class::<Kernel>()?;
    module.add_class::<PythonSource>()?;
    module.add_function(wrap_pyfunction!(whole_cell, module)?)?;
    module.add_function(wrap_pyfunction!(same_view, module)?)
}
