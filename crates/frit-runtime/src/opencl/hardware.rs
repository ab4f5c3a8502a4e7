//! Finds the devices of every platform, and turns what each says of itself into a target and capabilities.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ptr::null_mut;

use frit_codegen::opencl::{EXCHANGE_BYTES, SubGroups, Target};
use frit_ir::{Capabilities, DeviceKind};

use super::FAMILY;
use super::driver::{self, Answer, Driver, Handle, Status, query};
use crate::Error;

/// A compiled kernel may allow fewer work-items than its device, as its registers decide, but seldom fewer than this.
const PORTABLE_GROUP_SIZE: usize = 256;
/// The schedules need a work-group to hold several teams and several sub-groups.
const LEAST_GROUP_SIZE: usize = 32;
/// The widths that hardware has, and that we emulate.
const SUB_GROUP_SIZES: [u32; 5] = [4, 8, 16, 32, 64];
/// Some drivers report more than they take.
const MOST_PARAMETER_BYTES: usize = 4096;
/// The local memory that a driver may take for itself.
const RESERVED_LOCAL_BYTES: usize = 64;
/// NVIDIA's first generation with all the instructions that we print, the last being an atomic sum of `f64`.
const INLINE_PTX_MAJOR: u64 = 6;

/// A device that frit can use.
pub(super) struct Hardware {
    pub platform: Handle,
    pub device: Handle,
    pub model: String,
    /// The platform's name, and the driver's version.
    pub software: [String; 2],
    /// All else that the driver says of itself and that may decide a binary.
    pub traits: Vec<String>,
    pub target: Target,
    pub capabilities: Capabilities,
    pub memory: usize,
    pub largest_allocation: usize,
    /// Lower is better: GPUs with memory of their own, other GPUs, and the rest.
    rank: u8,
}

/// The handles that a function lists. It fails where there are none.
fn list(call: &'static str, ask: impl Fn(u32, *mut Handle, *mut u32) -> Status) -> Result<Vec<Handle>, Error> {
    let mut count = 0;
    ask(0, null_mut(), &mut count).check(call, FAMILY.name)?;
    let mut handles = vec![Handle::default(); count as usize];
    ask(count, handles.as_mut_ptr(), null_mut()).check(call, FAMILY.name)?;
    Ok(handles)
}

/// At least one device, best first, or why there is none. A platform or a device that fails hides no other.
pub(super) fn find(driver: &Driver) -> Result<Vec<Hardware>, String> {
    let mut found = Vec::new();
    let mut reasons = Vec::new();
    // SAFETY: `list` passes a buffer of the length that it says, or null.
    let platforms = list("clGetPlatformIDs", |len, into, count| unsafe { (driver.clGetPlatformIDs)(len, into, count) });
    for platform in platforms.unwrap_or_default() {
        // SAFETY: as above.
        let ask = |len, into, count| unsafe { (driver.clGetDeviceIDs)(platform, driver::TYPE_ALL, len, into, count) };
        let devices = list("clGetDeviceIDs", ask).inspect_err(|error| reasons.push(error.to_string()));
        for device in devices.unwrap_or_default() {
            match Hardware::examine(driver, platform, device) {
                Ok(Ok(hardware)) => found.push(hardware),
                Ok(Err(reason)) => reasons.push(reason),
                Err(error) => reasons.push(error.to_string()),
            }
        }
    }
    found.sort_by_key(|hardware| hardware.rank);
    if found.is_empty() {
        let reasons = if reasons.is_empty() { "it finds no driver".into() } else { reasons.join("; ") };
        return Err(format!(
            "the OpenCL loader has no usable device ({reasons}); install your GPU maker's OpenCL driver, or \
             pocl-opencl-icd or intel-opencl-rt for the CPU"
        ));
    }
    Ok(found)
}

impl Hardware {
    /// The inner error says what a device lacks.
    pub(super) fn examine(driver: &Driver, platform: Handle, device: Handle) -> Result<Result<Self, String>, Error> {
        // SAFETY: the handles are the driver's, and `query` passes a buffer of the length that it says.
        let ask = |what| unsafe { query!(driver, FAMILY.name, clGetDeviceInfo(device, what)) };
        // SAFETY: as above.
        let ask_platform = |what| unsafe { query!(driver, FAMILY.name, clGetPlatformInfo(platform, what)) };
        let number = |what| ask(what).map(|answer| answer.number());

        let model = ask(driver::DEVICE_NAME)?.text();
        let version = ask(driver::DEVICE_VERSION)?.text();
        let widest = ask(driver::DEVICE_MAX_WORK_ITEM_SIZES)?.sizes().first().copied().unwrap_or(0);
        let group_size = ask(driver::DEVICE_MAX_WORK_GROUP_SIZE)?.size().min(widest);
        let faults = [
            (["OpenCL 1.0", "OpenCL 1.1"].iter().any(|old| version.starts_with(old)), "is older than OpenCL 1.2"),
            (number(driver::DEVICE_AVAILABLE)? == 0, "isn't available"),
            (number(driver::DEVICE_COMPILER_AVAILABLE)? == 0, "has no compiler"),
            ((number(driver::DEVICE_ENDIAN_LITTLE)? != 0) != cfg!(target_endian = "little"), "has another byte order"),
            (group_size < LEAST_GROUP_SIZE, "has only tiny work-groups"),
        ];
        if let Some((_, fault)) = faults.iter().find(|(applies, _)| *applies) {
            return Ok(Err(format!("{model} {fault}")));
        }

        let device_type = number(driver::DEVICE_TYPE)?;
        let software = [ask_platform(driver::PLATFORM_NAME)?.text(), ask(driver::DRIVER_VERSION)?.text()];
        let is_intel_cpu = device_type & driver::TYPE_CPU != 0 && software[0].starts_with("Intel");
        let (target, mut capabilities) = abilities(&ask, group_size, is_intel_cpu)?;
        let rank = if device_type & driver::TYPE_GPU == 0 || device_type & driver::TYPE_CPU != 0 {
            capabilities.kind = DeviceKind::Cpu;
            2
        } else {
            number(driver::DEVICE_HOST_UNIFIED_MEMORY).map_or(0, |shared| u8::from(shared != 0))
        };
        let mut traits =
            vec![ask_platform(driver::PLATFORM_VERSION)?.text(), version, ask(driver::DEVICE_EXTENSIONS)?.text()];
        traits.extend((capabilities.kind == DeviceKind::Cpu).then(processor_features));
        let memory = ask(driver::DEVICE_GLOBAL_MEM_SIZE)?.size();
        let largest_allocation = ask(driver::DEVICE_MAX_MEM_ALLOC_SIZE)?.size();
        Ok(Ok(Self {
            platform,
            device,
            model,
            software,
            traits,
            target,
            capabilities,
            memory,
            largest_allocation,
            rank,
        }))
    }
}

/// A CPU's name may not tell its generations apart, and machines may share a cache. Only Linux says more.
fn processor_features() -> String {
    let lines = File::open("/proc/cpuinfo").into_iter().flat_map(|file| BufReader::new(file).lines());
    lines
        .map_while(Result::ok)
        .find(|line| line.starts_with("flags") || line.starts_with("Features"))
        .unwrap_or_default()
}

/// What a device can do, if it is a GPU and allows work-groups of `group_size`.
fn abilities(
    ask: &dyn Fn(u32) -> Result<Answer, Error>,
    group_size: usize,
    is_intel_cpu: bool,
) -> Result<(Target, Capabilities), Error> {
    let extensions = ask(driver::DEVICE_EXTENSIONS)?.text();
    let has = |name| extensions.split(' ').any(|extension| extension == name);
    let mut capabilities = Capabilities::gpu(ask(driver::DEVICE_MAX_COMPUTE_UNITS)?.number().max(1) as u32);

    let has_warps = has("cl_nv_device_attribute_query")
        && has("cl_nv_compiler_options")
        && ask(driver::DEVICE_COMPUTE_CAPABILITY_MAJOR_NV)?.number() >= INLINE_PTX_MAJOR;
    let group_size = group_size.min(capabilities.max_group_size as usize);
    let sure_size = 1u32 << if has_warps { group_size } else { group_size.min(PORTABLE_GROUP_SIZE) }.ilog2();
    let widths = || SUB_GROUP_SIZES.into_iter().filter(|&width| width <= sure_size);
    let mut own_widths = Vec::new();
    if has("cl_intel_subgroups") && has("cl_intel_required_subgroup_size") && !is_intel_cpu {
        let sizes = ask(driver::DEVICE_SUB_GROUP_SIZES_INTEL)?.sizes();
        own_widths.extend(widths().filter(|&width| sizes.contains(&(width as usize))));
    }
    let (sub_groups, widths, exchange_bytes) = if has_warps {
        (SubGroups::Warps, capabilities.sub_group_sizes, 0)
    } else if own_widths.last().is_some_and(|width| width * width >= sure_size) {
        (SubGroups::Intel, own_widths, 0)
    } else {
        (SubGroups::Emulated, widths().collect(), EXCHANGE_BYTES * group_size)
    };

    let floats = ask(driver::DEVICE_SINGLE_FP_CONFIG)?.number();
    let rounds_division = floats & driver::FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;
    let has_f64 = has("cl_khr_fp64");
    let atomics_64 = has("cl_khr_int64_base_atomics") && has("cl_khr_int64_extended_atomics");
    capabilities.exact = floats & driver::FP_IEEE == driver::FP_IEEE && (rounds_division || has_f64);
    (capabilities.has_f64, capabilities.atomics_64, capabilities.sub_group_sizes) = (has_f64, atomics_64, widths);
    (capabilities.max_group_size, capabilities.sure_group_size) = (group_size as u32, sure_size);
    let shape = ask(driver::DEVICE_MAX_WORK_ITEM_SIZES)?.sizes();
    capabilities.max_group_shape = [0, 1, 2].map(|axis| shape.get(axis).map_or(1, |&most| most.min(group_size) as u32));
    let local_bytes = ask(driver::DEVICE_LOCAL_MEM_SIZE)?.size();
    capabilities.local_memory_bytes = local_bytes.saturating_sub(exchange_bytes + RESERVED_LOCAL_BYTES);
    // A buffer comes with its offset.
    capabilities.buffer_argument_bytes = 16;
    capabilities.argument_bytes = ask(driver::DEVICE_MAX_PARAMETER_SIZE)?.size().min(MOST_PARAMETER_BYTES);
    Ok((Target { sub_groups, has_f64, atomics_64, rounds_division, is_intel_cpu }, capabilities))
}
