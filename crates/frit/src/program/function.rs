//! A function of a program: what it takes and requires, what it allows on each device, and its launches.

use std::fmt;

use frit_ir::Capabilities;

use super::Grid;
use super::arguments::Passed;
use super::binding::Launch;
use super::foreign::{self, Foreign};
use super::grid::LocalSize;
use crate::error::{Call, refuse};
use crate::kernel::{Arguments, Def, Parameter};
use crate::{Device, Error, Result};

/// A kernel of a [`Program`](super::Program). It is shown as its signature, with what it requires.
#[derive(Clone, Debug)]
pub struct Function {
    code: Code,
    local_size: Option<[u32; 3]>,
    local_memory_bytes: usize,
    limits: Vec<(Device, Result<Limits>)>,
}

#[derive(Clone, Debug)]
enum Code {
    Rust(Def),
    Foreign(Foreign),
}

/// What a function takes and allows on one device, once it is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The local size of a launch that gives none.
    pub local_size: [u32; 3],
    /// The most work-items in a group. The kernel's registers may make this less than the device's.
    pub max_group_size: u32,
    /// The most work-items along each dimension of a group.
    pub max_group_shape: [u32; 3],
    /// The work-items in a sub-group.
    pub simd_width: u32,
    /// The local memory that each work-group uses.
    pub local_memory_bytes: usize,
    /// The registers that each work-item uses, where the driver tells.
    pub registers: Option<u32>,
}

impl Limits {
    pub(super) fn new(compiled: frit_runtime::Limits, device: &Capabilities, local_size: [u32; 3], width: u32) -> Self {
        let frit_runtime::Limits { max_group_size, local_memory_bytes, registers, .. } = compiled;
        let max_group_shape = device.max_group_shape.map(|side| side.min(max_group_size));
        Self { local_size, max_group_size, max_group_shape, simd_width: width, local_memory_bytes, registers }
    }
}

impl Function {
    pub(super) fn in_rust(def: Def, devices: &[Device]) -> Result<Self> {
        let local_size = def.0.required_size()?;
        let local_memory_bytes = def.0.nominal()?.local_memory_bytes;
        let limits =
            devices.iter().map(|device| (Device::at(device.0.first()), def.0.limits(device.0.device))).collect();
        Ok(Self { code: Code::Rust(def), local_size, local_memory_bytes, limits })
    }

    pub(super) fn foreign(function: Foreign, devices: &[Device]) -> Self {
        let first = function.built.iter().flatten().next();
        let local_size = first.and_then(|first| first.required_group_size());
        let local_memory_bytes = first.map_or(0, |first| first.limits().local_memory_bytes);
        let limits = devices.iter().zip(&function.built).map(|(device, built)| {
            (
                Device::at(device.0.first()),
                built.as_ref().map(|built| foreign::limits(built, device)).map_err(Error::clone),
            )
        });
        Self { local_size, local_memory_bytes, limits: limits.collect(), code: Code::Foreign(function) }
    }

    /// Its name, with its generic arguments.
    pub fn name(&self) -> &str {
        match &self.code {
            Code::Rust(def) => def.0.name(),
            Code::Foreign(function) => &function.name,
        }
    }

    /// What it takes, in order.
    pub fn parameters(&self) -> &[Parameter] {
        match &self.code {
            Code::Rust(def) => &def.0.parameters,
            Code::Foreign(function) => &function.parameters,
        }
    }

    /// The local size that it requires. For a [`Source`](super::Source), that on the first device that can run it.
    pub fn local_size(&self) -> Option<[u32; 3]> {
        self.local_size
    }

    /// The SIMD width that it requires.
    pub fn simd_width(&self) -> Option<u32> {
        if let Code::Rust(def) = self.code { def.0.simd_width } else { None }
    }

    /// The local memory that it declares. A device may add to that: see [`Limits`].
    pub fn local_memory_bytes(&self) -> usize {
        self.local_memory_bytes
    }

    /// Its limits on a device of the program, or the reason why it can't run there.
    pub fn on(&self, device: &Device) -> Result<Limits> {
        let known = self.limits.iter().find(|(known, _)| std::ptr::eq(known.0, device.0.first()));
        known.map_or_else(|| Err(Error::Kernel(self.not_built_for(device))), |(_, limits)| limits.clone())
    }

    fn not_built_for(&self, device: &Device) -> String {
        let built: Vec<&str> = self.limits.iter().map(|(device, _)| device.name()).collect();
        format!("the program of {} was built for {built:?}, not for {}", self.name(), device.name())
    }

    /// The launch, and its device's place in the program.
    fn prepare<'l, 'a>(&'l self, arguments: &'l mut [Passed<'a>], call: Call) -> Result<(Launch<'l, 'a>, usize)> {
        let launch = Launch::new(self.name(), self.parameters(), arguments, call)?;
        let device = Device::at(launch.queue.first());
        match self.limits.iter().position(|(known, _)| *known == device) {
            Some(nth) => Ok((launch, nth)),
            None => refuse!(call, Kernel, "{},", self.not_built_for(&device)),
        }
    }

    /// The kernel, if frit can check it.
    fn checkable(&self, call: Call) -> Result<Def> {
        let Code::Rust(def) = self.code else {
            refuse!(call, Kernel, "{} isn't in Rust, so frit can't check it: use `launch_unchecked`,", self.name())
        };
        Ok(def)
    }

    /// Queues the kernel on the arrays' device, with bounds checks. A launch that is refused leaves them as they were.
    ///
    /// A bad index touches nothing. It is an error on every read of the written arrays, and of what is made from them.
    #[track_caller]
    pub fn launch(&self, grid: Grid, arguments: impl Arguments) -> Result<()> {
        let call = Call::new("launch");
        let mut arguments = arguments.all_passed();
        // SAFETY: it is checked.
        unsafe { self.checkable(call)?.0.launch(self.prepare(&mut arguments, call)?.0, grid, true, call) }
    }

    /// As [`launch`](Self::launch), without bounds checks. This is the only launch for a function of a
    /// [`Source`](super::Source).
    ///
    /// # Safety
    ///
    /// Every index is in bounds. A kernel in another language also has the parameters that were declared, writes only
    /// to those that are `&mut`, and does nothing else that its language leaves undefined.
    #[track_caller]
    pub unsafe fn launch_unchecked(&self, grid: Grid, arguments: impl Arguments) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.launch_passed(grid, &mut arguments.all_passed(), Call::new("launch_unchecked")) }
    }

    /// # Safety
    ///
    /// As for [`launch_unchecked`](Self::launch_unchecked).
    pub(crate) unsafe fn launch_passed(&self, grid: Grid, arguments: &mut [Passed<'_>], call: Call) -> Result<()> {
        let (launch, device) = self.prepare(arguments, call)?;
        match &self.code {
            // SAFETY: the caller's promise.
            Code::Rust(def) => unsafe { def.0.launch(launch, grid, false, call) },
            Code::Foreign(function) => {
                let built = function.built[device].as_ref().map_err(Error::clone)?;
                // SAFETY: the caller's promise.
                unsafe { foreign::launch(built, &function.name, launch, grid, call) }
            }
        }
    }

    /// Runs the kernel slowly, in an interpreter and on copies of the arrays, and reports its races and bad indices.
    #[track_caller]
    pub fn check(&self, grid: Grid, arguments: impl Arguments) -> Result<()> {
        let call = Call::new("check");
        let mut arguments = arguments.all_passed();
        self.checkable(call)?.0.check(self.prepare(&mut arguments, call)?.0, grid, call)
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters: Vec<String> = self.parameters().iter().map(ToString::to_string).collect();
        write!(f, "{}({})", self.name(), parameters.join(", "))?;
        self.local_size.iter().try_for_each(|&size| write!(f, ", local size {}", LocalSize(size)))?;
        self.simd_width().iter().try_for_each(|width| write!(f, ", SIMD width {width}"))?;
        match self.local_memory_bytes {
            0 => Ok(()),
            bytes => write!(f, ", {bytes} bytes of local memory"),
        }
    }
}
