//! The host back end. It has no queue: a launch has finished when it returns.

mod interpreted;
mod machine;
mod memory;
mod workers;

use frit_ir::{Capabilities, Verified};

use crate::backend::{Allocation, Allocator, Backend, Executable, Family, Missing};
use crate::{Error, settings};

pub(crate) const FAMILY: Family = Family { name: "host", members, chosen, open };

fn members() -> Result<Vec<String>, Missing> {
    Ok(vec!["portable".into()])
}

fn chosen() -> Result<Option<String>, Error> {
    settings::read(
        "FRIT_HOST_ISA",
        |name| if name == "portable" { Ok(name.into()) } else { Err("expected portable".into()) },
    )
}

fn open(member: &str) -> Result<Box<dyn Backend>, Missing> {
    if member != "portable" {
        return Err(Missing::Absent("the host's instruction set is portable".into()));
    }
    crate::threads()?;
    Ok(Box::new(Host))
}

struct Host;

impl Allocator for Host {
    fn allocate(&self, bytes: usize) -> Result<Option<Allocation>, Error> {
        Ok(memory::allocate(bytes))
    }
}

impl Backend for Host {
    fn description(&self) -> String {
        let threads = crate::threads().expect("the setting was read when the device opened");
        let processor = machine::processor_name().unwrap_or_else(|| std::env::consts::ARCH.into());
        format!("{processor}, interpreted, {threads} thread{}", if threads == 1 { "" } else { "s" })
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::cpu(16, 32)
    }

    fn total_memory(&self) -> usize {
        machine::memory().unwrap_or(isize::MAX as usize)
    }

    unsafe fn write(&self, handle: u64, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        // SAFETY: the caller vouches for the destination, and no slice can point into a buffer.
        unsafe { memory::copy(bytes.as_ptr().expose_provenance(), handle as usize + offset, bytes.len()) }
    }

    unsafe fn read(&self, handle: u64, offset: usize, into: &mut [u8]) -> Result<(), Error> {
        // SAFETY: the caller vouches for the source, and no slice can point into a buffer.
        unsafe { memory::copy(handle as usize + offset, into.as_mut_ptr().expose_provenance(), into.len()) }
    }

    fn compile(&self, _: &Verified) -> Result<Vec<u8>, String> {
        Ok(Vec::new())
    }

    unsafe fn load(&self, kernel: Verified, _: &[u8]) -> Result<Box<dyn Executable>, Error> {
        Ok(Box::new(interpreted::Interpreted(kernel)))
    }

    fn synchronize(&self) -> Result<(), Error> {
        Ok(())
    }
}
