//! From names to devices. Each device is opened once, and then stays in a list that is read without a lock.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use frit_ir::DeviceKind;

use crate::backend::{Backend, Family, Missing};
use crate::fork::PerProcess;
#[cfg(feature = "testing")]
use crate::testing::{delayed, simulated};
use crate::{Device, Error, cuda, host, opencl, settings};

/// The back ends that go through a driver, best first.
const DRIVERS: &[Family] = &[cuda::FAMILY, opencl::FAMILY];

struct Entry {
    device: Device,
    older: Option<&'static Entry>,
}

static NEWEST: AtomicPtr<Entry> = AtomicPtr::new(std::ptr::null_mut());
/// Held while a device is opened and added to the list.
static OPENING: PerProcess<()> = PerProcess::new();

fn newest() -> Option<&'static Entry> {
    // SAFETY: the pointer is null, or comes from a leaked box.
    unsafe { NEWEST.load(Acquire).as_ref() }
}

pub(crate) fn open_once(
    name: &str,
    open: impl FnOnce() -> Result<Box<dyn Backend>, Missing>,
) -> Result<&'static Device, Missing> {
    let find = || std::iter::successors(newest(), |entry| entry.older).find(|entry| entry.device.name() == name);
    if let Some(entry) = find() {
        return Ok(&entry.device);
    }
    let _opening = OPENING.lock();
    if let Some(entry) = find() {
        return Ok(&entry.device);
    }
    settings::cache_size()?;
    crate::cache::bundle::add_if_asked();
    crate::profile::start_if_asked()?;
    let limit = settings::memory_limit()?;
    let entry: &Entry = Box::leak(Box::new(Entry { device: Device::new(name.into(), open()?), older: newest() }));
    entry.device.set_memory_limit(limit);
    NEWEST.store(std::ptr::from_ref(entry).cast_mut(), Release);
    Ok(&entry.device)
}

fn families() -> impl Iterator<Item = &'static Family> {
    std::iter::once(&host::FAMILY).chain(DRIVERS)
}

fn open_member(family: &Family, member: &str) -> Result<&'static Device, Missing> {
    open_once(&full_name(family, member), || (family.open)(member))
}

fn open_by_name(name: &str) -> Result<&'static Device, Missing> {
    #[cfg(feature = "testing")]
    match name {
        _ if simulated::NAMES.contains(&name) => return open_once(name, || simulated::open(name)),
        _ if name.starts_with(delayed::NAME) => return open_once(name, || delayed::open(name)),
        opencl::modest::NAME => return open_once(name, opencl::modest::open),
        opencl::own_sub_groups::NAME => return open_once(name, opencl::own_sub_groups::open),
        _ => {}
    }
    let (prefix, member) = name.split_once(':').map_or((name, None), |(prefix, member)| (prefix, Some(member)));
    let Some(family) = families().find(|family| family.name == prefix) else {
        let prefixes: Vec<&str> = families().map(|family| family.name).collect();
        return Err(Missing::Absent(format!("a name starts with {}", prefixes.join(" or "))));
    };
    match member {
        Some(member) => open_member(family, member),
        None => match (family.chosen)()? {
            Some(member) => open_member(family, &member),
            None => open_member(family, &(family.members)()?[0]),
        },
    }
}

/// A family's members. Having none is no error.
fn members(family: &Family) -> Result<Vec<String>, Error> {
    match (family.members)() {
        Ok(members) => Ok(members),
        Err(Missing::Absent(_)) => Ok(Vec::new()),
        Err(Missing::Broken(error)) => Err(error),
    }
}

fn full_name(family: &Family, member: &str) -> String {
    format!("{}:{member}", family.name)
}

fn names(family: &Family) -> Result<Vec<String>, Error> {
    Ok(members(family)?.iter().map(|member| full_name(family, member)).collect())
}

impl Device {
    /// The device with this name: `host:avx512`, `host:avx2`, `host:portable`, `cuda:N` or `opencl:N`. `host` is the
    /// one that `FRIT_HOST_ISA` names, or else the best. `cuda` is `cuda:0`, and `opencl` is `opencl:0`.
    pub fn open(name: &str) -> Result<&'static Device, Error> {
        open_by_name(name).map_err(|missing| match missing {
            Missing::Absent(reason) => {
                let available = families().flat_map(names).flatten().collect();
                Error::NoDevice { name: name.into(), reason, available }
            }
            Missing::Broken(error) => error,
        })
    }

    /// Every device by name, opened or with the reason why not. A back end without devices is listed by its own name.
    pub fn survey() -> Vec<(String, Result<&'static Device, Error>)> {
        let listed = |family: &Family| names(family).ok().filter(|names| !names.is_empty());
        let names = families().flat_map(|family| listed(family).unwrap_or_else(|| vec![family.name.into()]));
        names.map(|name| (name.clone(), Self::open(&name))).collect()
    }

    /// The device that `FRIT_DEVICE` names, else the best GPU that is exact and has `f64`, else the host. A GPU that
    /// fails to open is an error, unless another of its back end opens.
    pub fn preferred() -> Result<&'static Device, Error> {
        let named = settings::read("FRIT_DEVICE", |name| match Self::open(name) {
            Err(error @ Error::NoDevice { .. }) => Err(error.to_string()),
            outcome => Ok(outcome),
        })?;
        named.unwrap_or_else(|| Self::preferred_gpu()?.map_or_else(|| Self::open(host::FAMILY.name), Ok))
    }

    /// Whether the system shows signs of a GPU. It loads no driver to find out.
    pub fn may_have_gpu() -> bool {
        let exists = |path: &str| std::path::Path::new(path).exists();
        let in_system =
            |name: &str| std::env::var("SystemRoot").is_ok_and(|root| exists(&format!("{root}/System32/{name}")));
        let has_opencl = exists("/etc/OpenCL/vendors") && ["/dev/kfd", "/dev/dri/renderD128"].into_iter().any(exists);
        // The second is that of Linux under Windows.
        ["/dev/nvidiactl", "/dev/dxg"].into_iter().any(exists)
            || has_opencl
            || ["nvcuda.dll", "OpenCL.dll"].into_iter().any(in_system)
    }

    /// The GPU that [`preferred`](Self::preferred) gives if no device is named.
    pub fn preferred_gpu() -> Result<Option<&'static Device>, Error> {
        for family in DRIVERS {
            let mut first_failure = None;
            for member in members(family)?.iter().filter(|member| (family.may_be_default)(member)) {
                match Self::open(&full_name(family, member)) {
                    Ok(device) => return Ok(Some(device)),
                    Err(error) => first_failure = first_failure.or(Some(error)),
                }
            }
            first_failure.map_or(Ok(()), Err)?;
        }
        Ok(None)
    }

    /// The host, and every CUDA and OpenCL device that opens. One that fails to is an error unless a GPU opens.
    pub fn all() -> Result<Vec<&'static Device>, Error> {
        let mut all = vec![Self::open(host::FAMILY.name)?];
        let mut first_failure = None;
        for family in DRIVERS {
            for name in names(family)? {
                match Self::open(&name) {
                    Ok(device) => all.push(device),
                    Err(error) => first_failure = first_failure.or(Some(error)),
                }
            }
        }
        let has_gpu = all.iter().any(|device| device.capabilities().kind == DeviceKind::Gpu);
        first_failure.filter(|_| !has_gpu).map_or(Ok(all), Err)
    }
}
