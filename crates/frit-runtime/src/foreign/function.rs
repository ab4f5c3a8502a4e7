//! A foreign function on one device: what it allows, and its launch.

use std::fmt;
use std::sync::Arc;

use super::{Entry, Parameter, check_signature};
use crate::backend::Queue;
use crate::queue::Access;
use crate::{Binding, Device, Error, Limits};

/// Each piece of a launch's local memory may be padded to this many bytes, the size of most vector types.
const LOCAL_ALIGNMENT: usize = 16;
/// A kernel may read an array as vectors, and CUDA's widest has this many bytes.
const POINTER_ALIGNMENT: isize = 32;

/// The work-groups of a launch. Axis 0 varies fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// The axes that count, from 1 to 3. Along the others, both numbers are 1.
    pub rank: usize,
    /// Their number along each axis.
    pub groups: [u64; 3],
    /// The work-items of each, along each axis.
    pub group_size: [u32; 3],
}

/// The value of a [`Parameter`].
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// A number, in the low bits.
    Scalar(u64),
    /// A buffer, from an offset that the function [takes](ForeignFunction::takes_offset).
    Buffer(Binding<'a>),
    /// One that the function only reads.
    Constant(Binding<'a>),
    /// This many bytes of local memory.
    Local(usize),
}

/// A back end's loaded function, and the bounds of its launches.
pub(crate) struct Loaded {
    pub launcher: Box<dyn Launcher>,
    pub limits: Limits,
    pub simd_width: u32,
    /// The most along each axis.
    pub largest: Geometry,
    /// The most local memory that a work-group may have, the function's own included.
    pub local_capacity: usize,
    /// Whether local memory is among the compiled function's parameters.
    pub passes_local: bool,
    /// Whether a pointer can be into the middle of a buffer.
    pub has_addresses: bool,
}

/// It is unloaded when it is dropped, but not before the queued work is done.
pub(crate) trait Launcher: Send + Sync {
    /// # Safety
    ///
    /// As for [`ForeignFunction::launch`], which has checked the launch, and found at least one group in it.
    unsafe fn launch(
        &self,
        queue: &dyn Queue,
        geometry: Geometry,
        parameters: &[Parameter],
        arguments: &[Argument],
    ) -> Result<(), Error>;
}

/// A function of a [`Source`](crate::Source), ready to launch on one device.
#[derive(Clone)]
pub struct ForeignFunction {
    device: &'static Device,
    name: String,
    parameters: Vec<Parameter>,
    compiled: Arc<(Entry, Loaded)>,
}

impl ForeignFunction {
    pub(super) fn new(
        device: &'static Device,
        name: &str,
        parameters: &[Parameter],
        compiled: &Arc<(Entry, Loaded)>,
    ) -> Result<Self, Error> {
        let function = Self { device, name: name.into(), parameters: parameters.into(), compiled: compiled.clone() };
        let (entry, loaded) = &**compiled;
        let agreement = check_signature(parameters, entry.parameters.as_deref(), loaded.passes_local);
        agreement.map_err(|reason| Error::Compile { kernel: name.into(), device: device.name().into(), reason })?;
        let group_size = entry.required_group_size.unwrap_or([1; 3]);
        function.check(Geometry { rank: 3, groups: [1; 3], group_size }, [])?;
        Ok(function)
    }

    /// What the compiled function takes and allows.
    pub fn limits(&self) -> Limits {
        self.compiled.1.limits
    }

    /// A warp on CUDA. On OpenCL, the multiple of work-items that the driver prefers in a group.
    pub fn simd_width(&self) -> u32 {
        self.compiled.1.simd_width
    }

    /// Whether an argument can start this many bytes into its buffer.
    pub fn takes_offset(&self, bytes: isize) -> bool {
        bytes == 0 || self.compiled.1.has_addresses && bytes % POINTER_ALIGNMENT == 0
    }

    /// The only size that its work-groups may have, if its source gives one.
    pub fn required_group_size(&self) -> Option<[u32; 3]> {
        self.compiled.0.required_group_size
    }

    /// The most work-items that a work-group may have along each axis.
    pub fn largest_group_size(&self) -> [u32; 3] {
        self.compiled.1.largest.group_size
    }

    fn refusal(&self, reason: String) -> Error {
        Error::Refused { kernel: self.name.clone(), device: self.device.name().into(), reason }
    }

    /// Whether it can be launched in these work-groups, with pieces of local memory of these sizes.
    pub fn check(&self, geometry: Geometry, local_bytes: impl IntoIterator<Item = usize>) -> Result<(), Error> {
        let Geometry { groups, group_size, .. } = geometry;
        let Loaded { limits, largest, local_capacity, .. } = &self.compiled.1;
        let refuse = |reason| Err(self.refusal(reason));
        if let Some(required) = self.required_group_size().filter(|&required| required != group_size) {
            return refuse(format!("it requires a local size of {required:?}, and the launch has {group_size:?}"));
        } else if group_size.contains(&0) {
            return refuse(format!("a local size of {group_size:?} has no work-items"));
        }
        let items = group_size.iter().fold(1u64, |items, &side| items.saturating_mul(side.into()));
        limits.check_group_size(items).or_else(refuse)?;
        for axis in 0..3 {
            for (what, needed, limit) in [
                ("work-items in a group", group_size[axis].into(), largest.group_size[axis].into()),
                (
                    "work-groups",
                    groups[axis],
                    largest.groups[axis].min(usize::MAX as u64 / u64::from(group_size[axis])),
                ),
            ] {
                if needed > limit {
                    return refuse(format!(
                        "it needs {needed} {what} along axis {axis}, and the device allows {limit}"
                    ));
                }
            }
        }
        let local = local_bytes.into_iter().fold(limits.local_memory_bytes, |start, bytes| {
            start.checked_next_multiple_of(LOCAL_ALIGNMENT).map_or(usize::MAX, |start| start.saturating_add(bytes))
        });
        if local > *local_capacity {
            return refuse(format!("it needs {local} bytes of local memory, and the device allows {local_capacity}"));
        }
        Ok(())
    }

    /// Queues a launch on a queue of its device, unless [`check`](Self::check) refuses it.
    ///
    /// # Safety
    ///
    /// The parameters were declared rightly, as far as the compiler couldn't tell, and with these arguments the
    /// function does nothing undefined. No other thread reads what it writes, or writes what it accesses.
    ///
    /// # Panics
    ///
    /// If the arguments aren't those declared, or a buffer is another device's or at an offset that it doesn't take.
    pub unsafe fn launch(&self, device: &Device, geometry: Geometry, arguments: &[Argument<'_>]) -> Result<(), Error> {
        let agrees = |pair: (&Parameter, &Argument)| match pair {
            (Parameter::Buffer(_), Argument::Buffer(binding) | Argument::Constant(binding)) => {
                binding.buffer.is_on(device) && self.takes_offset(binding.offset)
            }
            (Parameter::Scalar(_), Argument::Scalar(_)) | (Parameter::Local(_), Argument::Local(_)) => true,
            _ => false,
        };
        let are_declared =
            arguments.len() == self.parameters.len() && self.parameters.iter().zip(arguments).all(agrees);
        assert!(are_declared && device.is_same_device(self.device), "{self:?} can't take {arguments:?}");
        let local = |argument: &Argument| if let Argument::Local(bytes) = *argument { Some(bytes) } else { None };
        self.check(geometry, arguments.iter().filter_map(local))?;
        if geometry.groups.contains(&0) {
            return Ok(());
        }
        self.device.count_launches(1);
        // SAFETY: the caller's promises, and the checks above.
        let launch = |queue: &dyn Queue| unsafe {
            self.compiled.1.launcher.launch(queue, geometry, &self.parameters, arguments)
        };
        let uses = arguments.iter().filter_map(|argument| match argument {
            Argument::Buffer(binding) => Some((binding.buffer, Access::Write)),
            Argument::Constant(binding) => Some((binding.buffer, Access::Read)),
            _ => None,
        });
        let describe = || (self.name.clone(), uses.clone().map(|(buffer, _)| buffer.len()).sum());
        device.traced(crate::Activity::Kernel, describe, || device.submit(uses.clone(), launch))
    }
}

impl fmt::Debug for ForeignFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ForeignFunction({} {:?} on {})", self.name, self.parameters, self.device.name())
    }
}
