//! Hand-written kernels on devices: programs, their functions, and launches.
//!
//! A launch goes through `arguments` (the types), `binding` (arrays to buffers and back), `grid`, and `def`
//! or `foreign`.

pub(crate) mod arguments;
mod binding;
mod check;
pub(crate) mod def;
mod foreign;
mod function;
mod grid;
mod printing;
mod source;

pub use arguments::SliceMut;
pub use function::{Function, Limits};
pub use grid::Grid;
pub use source::Source;

use crate::kernel::Def;
use crate::{Device, Error, Result};
use foreign::Foreign;

/// Kernels that are built together, for any set of devices.
///
/// ```
/// # use frit::prelude::*;
/// #[frit::kernel(local_size = 64)]
/// fn double<T: Number>(x: &mut [T]) {
///     if global_id(0) < x.len() {
///         x[global_id(0)] *= T::ONE + T::ONE;
///     }
/// }
///
/// let device = Device::preferred()?;
/// let program = Program::builder().add(double::def::<i32>()).add(double::def::<f32>()).build(&device)?;
/// let function = program.function("double<i32>")?;
/// assert_eq!(function.on(&device)?.local_size, [64, 1, 1]);
///
/// let mut x = Array::from_slice(&[1, 2, 3], [3], &device);
/// function.launch(Grid::items(3), &mut x)?;
/// assert_eq!(x.to_vec()?, [2, 4, 6]);
/// # Ok::<(), frit::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Program {
    functions: Vec<Function>,
    devices: Vec<Device>,
}

/// The kernels of a [`Program`] that is still to be built.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ProgramBuilder {
    defs: Vec<Def>,
    sources: Vec<Source>,
}

/// The devices of a program: a reference to a [`Device`], to a list of them, or to what [`Device::all`] gives.
pub trait Devices {
    #[doc(hidden)]
    fn list(&self) -> Result<&[Device]>;
}

macro_rules! devices {
    ($([$($generics:tt)*] $ty:ty: |$this:ident| $list:expr;)*) => {$(
        impl<$($generics)*> Devices for $ty {
            fn list(&self) -> Result<&[Device]> {
                let $this = self;
                $list
            }
        }
    )*};
}

devices! {
    [] Device: |device| Ok(std::slice::from_ref(device));
    [] [Device]: |list| Ok(list);
    [const N: usize] [Device; N]: |list| Ok(list);
    [] Vec<Device>: |list| Ok(list);
    [] Result<Vec<Device>>: |list| list.as_deref().map_err(Error::clone);
}

impl Program {
    /// A program with no kernels yet.
    pub fn builder() -> ProgramBuilder {
        ProgramBuilder::default()
    }

    /// Each function once, in the order in which they were added: first those in Rust, then those of sources.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The function of this name. That of a generic kernel has its arguments, as in `tiled<f32, 16>`.
    pub fn function(&self, name: &str) -> Result<&Function> {
        let bare = |name: &str| name.replace(' ', "");
        self.functions.iter().find(|function| bare(function.name()) == bare(name)).ok_or_else(|| {
            let names: Vec<&str> = self.functions.iter().map(Function::name).collect();
            Error::Kernel(format!("the program has no function {name:?}; it has {names:?}"))
        })
    }

    /// The devices that it was built for.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }
}

impl ProgramBuilder {
    /// Adds a kernel, such as `saxpy::def::<f32>()`. Adding it again changes nothing.
    #[allow(clippy::should_implement_trait)]
    pub fn add(mut self, def: Def) -> Self {
        if !self.defs.iter().any(|known| std::ptr::eq(known.0, def.0)) {
            self.defs.push(def);
        }
        self
    }

    /// Adds the functions that a source in another language declares. One with the name and the parameters of a
    /// function for other devices joins that one.
    pub fn add_source(mut self, source: Source) -> Self {
        self.sources.push(source);
        self
    }

    /// Compiles every kernel for every device. A mistake in a kernel fails the build. One that only can't run on some
    /// device doesn't: [`Function::on`] tells why.
    pub fn build(self, devices: &(impl Devices + ?Sized)) -> Result<Program> {
        let mut program = Program { functions: Vec::new(), devices: Vec::new() };
        for device in devices.list()? {
            if !program.devices.contains(device) {
                program.devices.push(device.clone());
            }
        }
        let devices = program.devices.clone();
        let mut foreign = Vec::new();
        self.sources.iter().try_for_each(|source| Foreign::add_all(&mut foreign, source, &devices))?;
        let in_rust = self.defs.into_iter().map(|def| Function::in_rust(def, &devices));
        for function in in_rust.chain(foreign.into_iter().map(|foreign| Ok(Function::foreign(foreign, &devices)))) {
            let function = function?;
            if program.function(function.name()).is_ok() {
                return Err(Error::Kernel(format!("a program can't have two kernels named {}", function.name())));
            }
            program.functions.push(function);
        }
        Ok(program)
    }
}
