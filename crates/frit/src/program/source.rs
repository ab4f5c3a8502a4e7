//! Code in another language, and the functions that the user declares in it.

use std::fmt::Display;
use std::path::Path;

use frit_runtime::Language;

use crate::kernel::{Parameter, ParameterKind};
use crate::{DType, Error, Result};

/// Kernels in CUDA C++, PTX, a cubin or OpenCL C, for [`ProgramBuilder::add_source`](super::ProgramBuilder::add_source).
///
/// ```
/// # use frit::{Program, Source};
/// let source = Source::opencl("__kernel void fill(__global int *x) { x[get_global_id(0)] = VALUE; }");
/// let builder = Program::builder().add_source(source.define("VALUE", 7).function("fill", "x: &mut [i32]"));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Source {
    pub(super) code: frit_runtime::Source,
    pub(super) functions: Vec<Declaration>,
}

/// A function as the user wrote it down.
#[derive(Clone, Debug)]
pub(super) struct Declaration {
    /// Its name in the program.
    pub name: String,
    /// Its name in the source.
    pub kernel: String,
    parameters: String,
}

impl Source {
    fn new(language: Language, code: &[u8]) -> Self {
        let (options, defines, headers) = Default::default();
        let code = frit_runtime::Source { language, path: None, code: code.into(), options, defines, headers };
        Self { code, functions: Vec::new() }
    }

    /// CUDA C++, which NVRTC compiles.
    pub fn cuda(text: impl AsRef<[u8]>) -> Self {
        Self::new(Language::CudaCpp, text.as_ref())
    }

    /// PTX, which NVIDIA's driver compiles.
    pub fn ptx(text: impl AsRef<[u8]>) -> Self {
        Self::new(Language::Ptx, text.as_ref())
    }

    /// Machine code for one kind of NVIDIA GPU.
    pub fn cubin(bytes: impl AsRef<[u8]>) -> Self {
        Self::new(Language::Cubin, bytes.as_ref())
    }

    /// OpenCL C, which the device's driver compiles.
    pub fn opencl(text: impl AsRef<[u8]>) -> Self {
        Self::new(Language::OpenClC, text.as_ref())
    }

    /// Reads a `.cu`, `.ptx`, `.cubin` or `.cl` file. Its headers are looked for beside it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let refusal = |reason: &str| Error::Format { path: path.into(), reason: reason.into() };
        let is_its =
            |language: &Language| path.extension().is_some_and(|end| end.eq_ignore_ascii_case(language.extension()));
        let language = Language::ALL.into_iter().find(is_its);
        let language = language.ok_or_else(|| refusal("the name of a source ends with .cu, .ptx, .cubin or .cl"))?;
        let mut source = Self::new(language, &std::fs::read(path).map_err(|cause| Error::of_file(path, cause))?);
        let absolute = std::path::absolute(path).map_err(|cause| Error::of_file(path, cause))?;
        source.code.path =
            Some(absolute.to_str().ok_or_else(|| refusal("a compiler takes only paths in UTF-8"))?.into());
        Ok(source)
    }

    /// Adds one option for the compiler, such as `-Iinclude`.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.code.options.push(option.into());
        self
    }

    /// Defines a macro.
    pub fn define(mut self, name: impl Into<String>, value: impl Display) -> Self {
        self.code.defines.push((name.into(), value.to_string()));
        self
    }

    /// Adds a header that `#include "name"` finds.
    pub fn header(mut self, name: impl Into<String>, text: impl AsRef<[u8]>) -> Self {
        self.code.headers.push((name.into(), text.as_ref().into()));
        self
    }

    /// Makes a kernel a function of the program. In CUDA C++ its name may have template arguments.
    ///
    /// The parameters are written as in Rust: `"n: u32, x: &[f32], y: &mut [f32], tile: Local<[f32]>"`.
    pub fn function(self, kernel: &str, parameters: &str) -> Self {
        self.function_as(kernel, kernel, parameters)
    }

    /// As [`function`](Self::function), with another name in the program.
    pub fn function_as(mut self, name: &str, kernel: &str, parameters: &str) -> Self {
        self.functions.push(Declaration { name: name.into(), kernel: kernel.into(), parameters: parameters.into() });
        self
    }
}

impl Declaration {
    pub fn parameters(&self) -> Result<Vec<Parameter>> {
        let listed = self.parameters.trim().split_terminator(',').map(str::trim);
        let unreadable = |text| {
            Error::Kernel(format!(
                "the parameter {text:?} of {} can't be read: write `name: T`, `name: &[T]`, `name: &mut [T]` or \
                 `name: Local<[T]>`, where T is bool, i8 to i64, u8 to u64, f32 or f64",
                self.name
            ))
        };
        listed.map(|text| parameter(text).ok_or_else(|| unreadable(text))).collect()
    }
}

fn parameter(text: &str) -> Option<Parameter> {
    let (name, ty) = text.split_once(':')?;
    let name = name.trim();
    let ty = ty.split_whitespace().collect::<String>();
    let forms = [
        ("&[", "]", ParameterKind::Slice, false),
        ("&mut[", "]", ParameterKind::Slice, true),
        ("Local<[", "]>", ParameterKind::Local, false),
        ("", "", ParameterKind::Scalar, false),
    ];
    let found = forms.into_iter().find_map(|(start, end, kind, writable)| {
        let element = ty.strip_prefix(start)?.strip_suffix(end)?;
        Some(Parameter::new(
            name,
            *DType::ALL.iter().filter(|dtype| !dtype.is_complex()).find(|dtype| dtype.to_string() == element)?,
            kind,
            writable,
        ))
    });
    found.filter(|_| !name.is_empty() && name.chars().all(|c| c == '_' || c.is_alphanumeric()))
}
