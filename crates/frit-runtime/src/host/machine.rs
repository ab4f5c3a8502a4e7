//! Facts about this machine, from the operating system.

use sysinfo::{CpuRefreshKind, MemoryRefreshKind, System};

/// The memory that this process can have: the machine's, or less in a container. `None` if the system doesn't say.
pub(super) fn memory() -> Option<usize> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let container = system.cgroup_limits().map(|limits| limits.total_memory);
    container.into_iter().chain([system.total_memory()]).filter(|&bytes| bytes > 0).min()?.try_into().ok()
}

/// The name that the processor is sold under.
pub(super) fn processor_name() -> Option<String> {
    let mut system = System::new().ok()?;
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    Some(system.cpus().first()?.brand().trim().to_owned()).filter(|brand| !brand.is_empty())
}
