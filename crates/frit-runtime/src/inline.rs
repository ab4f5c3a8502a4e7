//! Calls of the host's machine code by bare addresses: for work that is too small to share, and for Python's compiled functions.

use std::ops::Range;

use crate::{Buffer, Device, Error, Function};

impl Device {
    /// Whether this is the host, and its kernels are machine code.
    pub fn has_machine_code(&self) -> bool {
        self.capabilities().is_synchronous && self.capabilities().streaming_bytes.is_some()
    }

    /// Runs all work-groups of a function, in order.
    ///
    /// # Safety
    ///
    /// The function is this device's, which [has machine code](Self::has_machine_code). The arguments are its buffers'
    /// addresses and then its scalars, with the promises of [`launch`](Self::launch).
    #[inline]
    pub unsafe fn call(&self, function: &Function, groups: usize, arguments: &[u64]) {
        self.count_launches(1);
        // SAFETY: the caller's promises.
        unsafe { function.executable.run(0..groups, arguments) }
    }

    /// Has the host's threads call `task` on disjoint ranges that cover `0..groups`, as a launch of this much work would.
    /// While the caller waits for the others, it calls `watch` now and then, which must not panic.
    pub fn share_out(
        &self,
        groups: usize,
        work: u64,
        task: &(dyn Fn(Range<usize>) + Sync),
        watch: &dyn Fn(),
    ) -> Result<(), Error> {
        self.count_launches(1);
        let infallible = |groups| {
            task(groups);
            Ok(())
        };
        crate::host::spread_watching(groups, work, &infallible, watch)
    }
}

impl Function {
    /// Runs some work-groups of machine code, in order.
    ///
    /// # Safety
    ///
    /// As for [`Device::call`].
    #[inline]
    pub unsafe fn run(&self, groups: Range<usize>, arguments: &[u64]) {
        // SAFETY: the caller's promises.
        unsafe { self.executable.run(groups, arguments) }
    }
}

impl Buffer {
    /// Where the bytes are, if that is in this process's memory.
    #[inline]
    pub fn host_address(&self) -> Option<usize> {
        self.device.capabilities().is_synchronous.then(|| self.handle() as usize)
    }
}
