//! `frit devices`: what this machine has, and what it would take to have the rest.

use std::io::Write;

use frit::{Capabilities, Device, DeviceKind};
use serde_json::{Value, json};

use crate::{Result, size};

/// Every device, or why it is missing. A setting that can't be used is the user's mistake, and fails the command.
pub fn survey() -> Result<Vec<(String, frit::Result<Device>)>> {
    Device::host()?;
    Ok(Device::survey())
}

pub fn list(out: &mut impl Write, as_json: bool) -> Result<()> {
    let mut devices = Vec::new();
    let mut missing = Vec::new();
    for (name, opened) in survey()? {
        match opened {
            Ok(device) => devices.push(device),
            Err(error) => missing.push((name, error.to_string())),
        }
    }
    let preferred = Device::preferred();
    let is_preferred = |device: &Device| preferred.as_ref().is_ok_and(|preferred| preferred == device);

    if as_json {
        let devices = Value::from_iter(devices.iter().map(|device| to_json(device, is_preferred(device))));
        let missing = missing.iter().map(|(name, reason)| json!({"name": name, "reason": reason, "cure": cure(name)}));
        writeln!(out, "{:#}", json!({"devices": devices, "missing": Value::from_iter(missing)}))?;
    } else {
        for device in &devices {
            writeln!(out, "{device}{}", if is_preferred(device) { ", preferred" } else { "" })?;
            describe(out, device.capabilities())?;
        }
        for (name, reason) in &missing {
            writeln!(out, "{name} is missing\n  reason: {reason}\n  cure:   {}", cure(name))?;
        }
    }
    Ok(preferred.map(drop)?)
}

fn cure(name: &str) -> &'static str {
    match name.split(':').next() {
        Some("cuda") => {
            "with an NVIDIA GPU of sm_70 or later, install NVIDIA's driver for CUDA 11 or later (no toolkit is needed); \
             in a container, pass the GPU in, as with `docker run --gpus all`"
        }
        Some("opencl") => {
            "install an OpenCL loader and your device's driver; on Debian, `apt install ocl-icd-libopencl1 \
             pocl-opencl-icd` gives the loader and a driver for the CPU"
        }
        _ => "choose another device with FRIT_DEVICE",
    }
}

fn kind(capabilities: &Capabilities) -> &'static str {
    if capabilities.kind == DeviceKind::Gpu { "gpu" } else { "cpu" }
}

fn describe(out: &mut impl Write, capabilities: &Capabilities) -> Result<()> {
    let Capabilities { exact, sub_group_sizes, max_group_size, .. } = capabilities;
    let [local, arguments] = [capabilities.local_memory_bytes, capabilities.argument_bytes].map(|n| size(n as u64));
    let exact = if *exact { "exact" } else { "not exact" };
    Ok(writeln!(
        out,
        "  {}, {exact}, sub-groups of {sub_group_sizes:?}, work-groups of up to {max_group_size}, \
         {local} of local memory, {arguments} of arguments",
        kind(capabilities)
    )?)
}

fn to_json(device: &Device, preferred: bool) -> Value {
    let capabilities = device.capabilities();
    json!({
        "name": device.name(),
        "description": device.to_string(),
        "preferred": preferred,
        "kind": kind(capabilities),
        "exact": capabilities.exact,
        "sub_group_sizes": capabilities.sub_group_sizes,
        "max_group_size": capabilities.max_group_size,
        "max_group_shape": capabilities.max_group_shape,
        "has_f64": capabilities.has_f64,
        "atomics_64": capabilities.atomics_64,
        "local_memory_bytes": capabilities.local_memory_bytes,
        "argument_bytes": capabilities.argument_bytes,
        "compute_units": capabilities.compute_units,
    })
}
