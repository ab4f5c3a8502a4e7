//! Calls of the host's machine code on the caller's own thread and by bare addresses, for work that is too small to share.

use crate::{Buffer, Device, Function};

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
}

impl Buffer {
    /// Where the bytes are, if that is in this process's memory.
    #[inline]
    pub fn host_address(&self) -> Option<usize> {
        self.device.capabilities().is_synchronous.then(|| self.handle() as usize)
    }
}
