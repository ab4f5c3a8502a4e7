//! The kernel cache: loaded functions in each device's memory, and behind them binaries in bundles, and in one folder on disk.

pub(crate) mod bundle;
pub(crate) mod disk;
mod entry;
pub(crate) mod folder;
mod memory;
#[cfg(test)]
mod tests;

pub(crate) use entry::Key;
pub(crate) use memory::Cache;
