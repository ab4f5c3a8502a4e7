//! A function of a program: what it takes and requires, what it allows on each device, and its launches.

use std::fmt;

use frit_ir::Capabilities;

use super::Grid;
use super::arguments::Passed;
use super::binding::Launch;
use super::grid::LocalSize;
use crate::error::{Call, refuse};
use crate::kernel::{Arguments, Def, Parameter};
use crate::{Device, Error, Result};

/// A kernel of a [`Program`](super::Program). It is shown as its signature, with what it requires.
#[derive(Clone, Debug)]
pub struct Function {
    def: Def,
    local_size: Option<[u32; 3]>,
    local_memory_bytes: usize,
    limits: Vec<(Device, Result<Limits>)>,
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
    pub(super) fn new(def: Def, devices: &[Device]) -> Result<Self> {
        let (local_size, local_memory_bytes) = (def.0.required_size()?, def.0.nominal()?.local_memory_bytes);
        let limits = devices.iter().map(|device| (device.clone(), def.0.limits(device.0.device))).collect();
        Ok(Self { def, local_size, local_memory_bytes, limits })
    }

    /// Its name, with its generic arguments.
    pub fn name(&self) -> &str {
        self.def.0.name()
    }

    /// What it takes, in order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.def.0.parameters
    }

    /// The local size that it requires.
    pub fn local_size(&self) -> Option<[u32; 3]> {
        self.local_size
    }

    /// The SIMD width that it requires.
    pub fn simd_width(&self) -> Option<u32> {
        self.def.0.simd_width
    }

    /// The local memory that it declares. A device may add to that: see [`Limits`].
    pub fn local_memory_bytes(&self) -> usize {
        self.local_memory_bytes
    }

    /// Its limits on a device of the program, or the reason why it can't run there.
    pub fn on(&self, device: &Device) -> Result<Limits> {
        let known = self.limits.iter().find(|(known, _)| known == device);
        known.map_or_else(|| Err(Error::Kernel(self.not_built_for(device))), |(_, limits)| limits.clone())
    }

    fn not_built_for(&self, device: &Device) -> String {
        let built: Vec<&str> = self.limits.iter().map(|(device, _)| device.name()).collect();
        format!("the program of {} was built for {built:?}, not for {}", self.name(), device.name())
    }

    fn prepare<'l, 'a>(&'l self, arguments: &'l mut [Passed<'a>], call: Call) -> Result<Launch<'l, 'a>> {
        let launch = Launch::new(self.name(), self.parameters(), arguments, call)?;
        let device = Device(launch.queue);
        if !self.limits.iter().any(|(known, _)| *known == device) {
            refuse!(call, Kernel, "{},", self.not_built_for(&device));
        }
        Ok(launch)
    }

    /// Queues the kernel on the arrays' device, with bounds checks. A launch that is refused leaves them as they were.
    ///
    /// A bad index touches nothing. It is an error on every read of the written arrays, and of what is made from them.
    #[track_caller]
    pub fn launch(&self, grid: Grid, arguments: impl Arguments) -> Result<()> {
        let (call, mut arguments) = (Call::new("launch"), arguments.all_passed());
        // SAFETY: it is checked.
        unsafe { self.def.0.launch(self.prepare(&mut arguments, call)?, grid, true, call) }
    }

    /// As [`launch`](Self::launch), without bounds checks.
    ///
    /// # Safety
    ///
    /// Every index is in bounds.
    #[track_caller]
    pub unsafe fn launch_unchecked(&self, grid: Grid, arguments: impl Arguments) -> Result<()> {
        let (call, mut arguments) = (Call::new("launch_unchecked"), arguments.all_passed());
        // SAFETY: the caller's promise.
        unsafe { self.def.0.launch(self.prepare(&mut arguments, call)?, grid, false, call) }
    }

    /// Runs the kernel slowly, in an interpreter and on copies of the arrays, and reports its races and bad indices.
    #[track_caller]
    pub fn check(&self, grid: Grid, arguments: impl Arguments) -> Result<()> {
        let (call, mut arguments) = (Call::new("check"), arguments.all_passed());
        self.def.0.check(self.prepare(&mut arguments, call)?, grid, call)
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
