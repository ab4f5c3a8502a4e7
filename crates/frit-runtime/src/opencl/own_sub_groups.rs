//! For tests: Intel's runtime for CPUs with its own sub-groups, so that the code for Intel's GPUs runs somewhere.

use frit_codegen::opencl::{SubGroups, Target};

use super::hardware::Hardware;
use super::{OpenDevice, installation};
use crate::backend::{Backend, Missing};

pub(crate) const NAME: &str = "intel-sub-groups-opencl";

pub(crate) fn open() -> Result<Box<dyn Backend>, Missing> {
    let (driver, devices) = installation()?;
    let real = devices.iter().find(|hardware| hardware.target.is_intel_cpu);
    let real = real.ok_or_else(|| Missing::Absent("Intel's OpenCL runtime for CPUs isn't installed".into()))?;
    let mut hardware = Hardware::examine(driver, real.platform, real.device)?.map_err(Missing::Absent)?;
    hardware.target = Target { sub_groups: SubGroups::Intel, is_intel_cpu: false, ..hardware.target };
    OpenDevice::open(driver, Box::leak(Box::new(hardware)), NAME.into())
}
