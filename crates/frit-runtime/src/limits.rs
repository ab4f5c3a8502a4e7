//! What a compiled kernel allows, and the refusal of one that needs more, in the same words on every back end.

use frit_ir::{Capabilities, Kernel, Memory};

/// What a kernel takes and allows on one device, once it is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most work-items in a work-group. Its registers may make this less than the device's.
    pub max_group_size: u32,
    /// The local memory that each work-group uses, apart from any that a launch adds.
    pub local_memory_bytes: usize,
    /// The registers that each work-item uses, where the driver tells.
    pub registers: Option<u32>,
}

impl Limits {
    /// The limits of a kernel that the device has room for, as far as they are known without compiling it.
    pub(crate) fn foreseen(kernel: &Kernel, capabilities: &Capabilities) -> Result<Self, String> {
        let Capabilities { sub_group_sizes, max_group_size, local_memory_bytes, argument_bytes, .. } = capabilities;
        if !sub_group_sizes.contains(&kernel.sub_group_size) {
            return Err(format!(
                "it needs sub-groups of {}, and the device has {sub_group_sizes:?}",
                kernel.sub_group_size
            ));
        }
        let local_bytes = kernel.memories.iter().map(|memory| match *memory {
            Memory::Local { dtype, len } => (dtype.size() * len as usize).next_multiple_of(16),
            _ => 0,
        });
        let local_bytes = local_bytes.sum();
        let arguments = capabilities.bytes_of_arguments(kernel.buffers().count(), kernel.scalars.len());
        for (what, needed, limit) in [
            ("work-items in a group", kernel.group_size as usize, *max_group_size as usize),
            ("bytes of local memory", local_bytes, *local_memory_bytes),
            ("bytes of arguments", arguments, *argument_bytes),
        ] {
            if needed > limit {
                return Err(format!("it needs {needed} {what}, and the device allows {limit}"));
            }
        }
        Ok(Self { max_group_size: *max_group_size, local_memory_bytes: local_bytes, registers: None })
    }

    /// Refuses work-groups of more items than the compiled kernel allows.
    pub(crate) fn check_group_size(&self, items: u64) -> Result<(), String> {
        if items <= self.max_group_size.into() {
            return Ok(());
        }
        let registers = self.registers.map_or(String::new(), |count| format!(", with {count} registers for each,"));
        Err(format!(
            "it needs {items} work-items in a group, and the compiled kernel{registers} allows {}",
            self.max_group_size
        ))
    }
}
