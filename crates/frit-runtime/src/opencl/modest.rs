//! For tests: `opencl:0` behind a driver that offers little, so that limits are met which the real device doesn't have.

use super::driver::{self, Driver, Handle, Status};
use super::hardware::Hardware;
use super::{OpenDevice, installation};
use crate::backend::{Backend, Missing};

pub(crate) const NAME: &str = "modest-opencl";

pub(crate) fn open() -> Result<Box<dyn Backend>, Missing> {
    let real = &installation()?.1[0];
    let mut driver = Driver::load().map_err(Missing::Absent)?;
    (driver.clGetDeviceInfo, driver.clGetKernelWorkGroupInfo) = (device_info, kernel_info);
    let hardware = Hardware::examine(&driver, real.platform, real.device)?.map_err(Missing::Absent)?;
    OpenDevice::open(Box::leak(Box::new(driver)), Box::leak(Box::new(hardware)), NAME.into())
}

fn real_driver() -> &'static Driver {
    installation().expect("the device has been opened").0
}

/// # Safety
///
/// `into` is null or has room for the answer, and `size` is null or can be written.
unsafe fn give(answer: &[u8], into: *mut u8, size: *mut usize) -> Status {
    // SAFETY: the caller's promises.
    unsafe {
        if !into.is_null() {
            into.copy_from(answer.as_ptr(), answer.len());
        }
        size.as_mut().into_iter().for_each(|size| *size = answer.len());
    }
    Status::SUCCESS
}

/// No extension, and the least arguments, local memory and largest allocation that OpenCL 1.2 allows.
unsafe extern "system" fn device_info(
    device: Handle,
    what: u32,
    len: usize,
    into: *mut u8,
    size: *mut usize,
) -> Status {
    let answer = match what {
        driver::DEVICE_EXTENSIONS => vec![0],
        driver::DEVICE_MAX_PARAMETER_SIZE => 1024usize.to_ne_bytes().into(),
        driver::DEVICE_LOCAL_MEM_SIZE => (32u64 << 10).to_ne_bytes().into(),
        driver::DEVICE_MAX_MEM_ALLOC_SIZE => (128u64 << 20).to_ne_bytes().into(),
        driver::DEVICE_MAX_WORK_ITEM_SIZES => [512usize, 512, 16].map(usize::to_ne_bytes).concat(),
        // SAFETY: the caller's arguments, to the function that it means.
        _ => return unsafe { (real_driver().clGetDeviceInfo)(device, what, len, into, size) },
    };
    // SAFETY: our callers ask for the size first.
    unsafe { give(&answer, into, size) }
}

/// Each compiled kernel allows half of the device's work-group.
unsafe extern "system" fn kernel_info(
    kernel: Handle,
    device: Handle,
    what: u32,
    len: usize,
    into: *mut u8,
    size: *mut usize,
) -> Status {
    // SAFETY: as in `device_info`.
    unsafe {
        match what {
            driver::KERNEL_WORK_GROUP_SIZE => give(&256usize.to_ne_bytes(), into, size),
            _ => (real_driver().clGetKernelWorkGroupInfo)(kernel, device, what, len, into, size),
        }
    }
}
