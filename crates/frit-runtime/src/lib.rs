//! Internal to frit: devices, buffers, the memory pool and the kernel cache.
