//! OpenCL C that users wrote. Only a program built from source describes its parameters, so they go into the binary.

use std::ffi::c_void;
use std::path::Path;
use std::ptr::{from_ref, null};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use super::OpenDevice;
use super::context::Context;
use super::driver::{self, Answer, Handle, call, create, query};
use super::module::Program;
use super::queue::Commands;
use crate::backend::Queue;
use crate::foreign::{
    Argument, Binary, Class, Entry, Geometry, Language, Launcher, Loaded, Parameter, Passing, Slot, Toolchain, Unit,
    no_such_function,
};
use crate::library::on_compiler_thread;
use crate::{Error, Limits};

const PROGRAM_NUM_KERNELS: u32 = 0x1167;
const PROGRAM_KERNEL_NAMES: u32 = 0x1168;
const KERNEL_NUM_ARGS: u32 = 0x1191;
const KERNEL_ARG_ADDRESS_QUALIFIER: u32 = 0x1196;
const KERNEL_ARG_TYPE_NAME: u32 = 0x1198;
const KERNEL_ARG_ADDRESS_LOCAL: u64 = 0x119c;
const KERNEL_ARG_ADDRESS_PRIVATE: u64 = 0x119e;
const KERNEL_COMPILE_WORK_GROUP_SIZE: u32 = 0x11b1;
const KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE: u32 = 0x11b3;

impl Toolchain for OpenDevice {
    fn takes(&self, language: Language) -> bool {
        language == Language::OpenClC
    }

    fn compile(&self, unit: &Unit) -> Result<Binary, String> {
        // Drivers differ in how they take headers from memory, and all take a folder.
        let headers =
            write_headers(unit).map_err(|error| format!("its headers can't be written to a file: {error}"))?;
        let beside = unit.path.as_ref().and_then(|path| Path::new(path).parent()).filter(|&folder| folder != "");
        let folders = headers.iter().map(|root| root.path().join("headers")).chain(beside.map(Into::into));
        let folders = folders.map(|folder| folder.display().to_string()).map(|folder| {
            if folder.contains(char::is_whitespace) { format!("-I \"{folder}\"") } else { format!("-I {folder}") }
        });
        let options: Vec<_> = folders.chain(unit.options.clone()).collect();

        let context = self.context;
        let describe = |error: Error| error.to_string();
        let build = |extra: &str| {
            let build = || Program::from_source(context, &unit.code, &format!("{} {extra}", options.join(" ")));
            on_compiler_thread(&context.name, build).map_err(|error| renumbered(&describe(error), unit))
        };
        let (program, has_types) = match build("-cl-kernel-arg-info") {
            // NVIDIA's compiler can't describe a kernel that has no parameters: it writes PTX that doesn't parse.
            Err(log) if log.contains("ptxas") && log.contains("Parsing error") => (build("")?, false),
            program => (program?, true),
        };
        // SAFETY: `query` passes a buffer of the length that it says.
        let ask = |what| unsafe { query!(context.driver, &context.name, clGetProgramInfo(program.handle, what)) };
        // Intel's driver refuses to list no names.
        let names = match ask(PROGRAM_NUM_KERNELS).map_err(describe)?.size() {
            0 => String::new(),
            _ => ask(PROGRAM_KERNEL_NAMES).map_err(describe)?.text(),
        };
        let present = || names.split(';').filter(|name| !name.is_empty());
        let entries = unit.functions.iter().map(|name| match present().any(|known| known == name) {
            true => {
                Kernel::new(context, &program, name).and_then(|kernel| kernel.entry(name, has_types)).map_err(describe)
            }
            false => Err(no_such_function(name, present())),
        });
        let entries = entries.collect::<Result<_, _>>()?;
        Ok(Binary { entries, image: on_compiler_thread(&context.name, || program.binary()).map_err(describe)? })
    }

    unsafe fn load(&self, unit: &Unit, binary: &Binary) -> Result<Vec<Loaded>, Error> {
        let context = self.context.enter()?;
        let options = unit.options.join(" ");
        // SAFETY: the caller's promise.
        let build = || unsafe { Program::from_binary(context, &binary.image, &options) };
        let program = on_compiler_thread(&context.name, build)?;
        // SAFETY: `query` passes a buffer of the length that it says.
        let ask =
            |what| unsafe { query!(context.driver, &context.name, clGetDeviceInfo(context.hardware.device, what)) };
        let group_size = sides(&ask(driver::DEVICE_MAX_WORK_ITEM_SIZES)?);
        let local_capacity = ask(driver::DEVICE_LOCAL_MEM_SIZE)?.size();
        let device_group_size = ask(driver::DEVICE_MAX_WORK_GROUP_SIZE)?.number();
        // OpenCL states no limit on the groups, and drivers count them in 32 bits.
        let largest = Geometry { rank: 3, groups: [u32::MAX.into(); 3], group_size };

        let loaded = binary.entries.iter().map(|entry| {
            let kernel = Kernel::new(context, &program, &entry.symbol)?;
            let mut most = kernel.ask(driver::KERNEL_WORK_GROUP_SIZE)?.number();
            // NVIDIA's driver answers 256 for every kernel, and fits its registers to the size that it requires.
            if let Some(required) = entry.required_group_size.filter(|_| context.hardware.target.is_ptx()) {
                most = required.into_iter().fold(1u64, |items, side| items.saturating_mul(side.into()));
            }
            let limits = Limits {
                max_group_size: most.min(device_group_size).try_into().unwrap_or(u32::MAX),
                local_memory_bytes: kernel.ask(driver::KERNEL_LOCAL_MEM_SIZE)?.size(),
                registers: None,
            };
            let simd_width = kernel.ask(KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE)?.number() as u32;
            let launcher = Box::new(kernel);
            Ok(Loaded {
                launcher,
                limits,
                simd_width,
                largest,
                local_capacity,
                passes_local: true,
                has_addresses: false,
            })
        });
        loaded.collect()
    }
}

/// A log with the user's own line numbers. NVIDIA's compiler, which calls the source `<kernel>`, ignores `#line`.
fn renumbered(log: &str, unit: &Unit) -> String {
    let corrected = |line: &str| {
        let (number, rest) = line.strip_prefix("<kernel>:")?.split_once(':')?;
        Some(match number.parse::<usize>().ok()?.saturating_sub(unit.added_lines) {
            0 => format!("in a define:{rest}"),
            number => format!("{}:{number}:{rest}", unit.name()),
        })
    };
    log.lines().map(|line| corrected(line).unwrap_or_else(|| line.into())).collect::<Vec<_>>().join("\n")
}

/// A private folder with the unit's headers in `headers`, so that `../x.h` isn't a file that others could write.
fn write_headers(unit: &Unit) -> io::Result<Option<tempfile::TempDir>> {
    if unit.headers.is_empty() {
        return Ok(None);
    }
    let root = tempfile::Builder::new().prefix("frit-").tempdir()?;
    for (name, text) in &unit.headers {
        let path = root.path().join("headers").join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, text)?;
    }
    Ok(Some(root))
}

fn sides(answer: &Answer) -> [u32; 3] {
    let sizes = answer.sizes();
    [0, 1, 2].map(|axis| sizes.get(axis).map_or(1, |&side| side.try_into().unwrap_or(u32::MAX)))
}

/// A parameter in an address space, with a type such as `float*`, `uint4` or the name of a `typedef`.
fn slot(space: u64, type_name: &str) -> Slot {
    let element = type_name.trim_end_matches(['*', ' ']);
    let passing = match space {
        KERNEL_ARG_ADDRESS_LOCAL => Passing::Local,
        KERNEL_ARG_ADDRESS_PRIVATE if element != "sampler_t" => Passing::Value,
        _ if element == "sampler_t" || element.starts_with("image") && element.ends_with("_t") => Passing::Other,
        _ => Passing::Pointer,
    };
    let scalar = element.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let (class, bytes) = match scalar.trim_start_matches("unsigned ") {
        "char" | "uchar" => (Class::Integer, 1),
        "short" | "ushort" => (Class::Integer, 2),
        "int" | "uint" => (Class::Integer, 4),
        "long" | "ulong" => (Class::Integer, 8),
        "float" => (Class::Float, 4),
        "double" => (Class::Float, 8),
        _ => (Class::Unknown, 0),
    };
    match &element[scalar.len()..] {
        "" => Slot { passing, class, bytes },
        // An array of numbers is an array of vectors too.
        "2" | "3" | "4" | "8" | "16" if passing != Passing::Value => Slot { passing, class, bytes },
        lanes @ ("2" | "3" | "4" | "8" | "16") => {
            Slot { passing, class: Class::Unknown, bytes: bytes * lanes.parse().map_or(0, usize::next_power_of_two) }
        }
        _ => Slot { passing, class: Class::Unknown, bytes: 0 },
    }
}

/// It keeps its program alive, as OpenCL counts references.
struct Kernel {
    context: &'static Context,
    handle: Handle,
    /// Held from when a launch sets its first argument until it is queued, since the arguments are the kernel's state.
    launching: Mutex<()>,
}

impl Kernel {
    fn new(context: &'static Context, program: &Program, name: &str) -> Result<Self, Error> {
        let name = std::ffi::CString::new(name).expect("a unit has no zero bytes");
        // SAFETY: the program is built, and the name is a C string.
        let handle = unsafe { create!(context.driver, &context.name, clCreateKernel(program.handle, name.as_ptr())) }?;
        Ok(Self { context, handle, launching: Mutex::new(()) })
    }

    fn ask(&self, what: u32) -> Result<Answer, Error> {
        let Context { driver, name, hardware, .. } = self.context;
        // SAFETY: `query` passes a buffer of the length that it says.
        unsafe { query!(driver, name, clGetKernelWorkGroupInfo(self.handle, hardware.device, what)) }
    }

    fn entry(&self, symbol: &str, has_types: bool) -> Result<Entry, Error> {
        let Context { driver, name, .. } = self.context;
        // SAFETY: `query` passes a buffer of the length that it says.
        let count = unsafe { query!(driver, name, clGetKernelInfo(self.handle, KERNEL_NUM_ARGS)) }?.number() as u32;
        let parameter = |index| {
            // SAFETY: as above.
            let ask = |what| unsafe { query!(driver, name, clGetKernelArgInfo(self.handle, index, what)) };
            Ok(slot(ask(KERNEL_ARG_ADDRESS_QUALIFIER)?.number(), &ask(KERNEL_ARG_TYPE_NAME)?.text()))
        };
        let required = sides(&self.ask(KERNEL_COMPILE_WORK_GROUP_SIZE)?);
        Ok(Entry {
            symbol: symbol.into(),
            parameters: has_types.then(|| (0..count).map(parameter).collect::<Result<_, Error>>()).transpose()?,
            required_group_size: (!required.contains(&0)).then_some(required),
        })
    }
}

impl Launcher for Kernel {
    unsafe fn launch(
        &self,
        queue: &dyn Queue,
        geometry: Geometry,
        parameters: &[Parameter],
        arguments: &[Argument],
    ) -> Result<(), Error> {
        let Context { driver, name, .. } = self.context.enter()?;
        let commands = Commands::of(queue);
        let group = geometry.group_size.map(|side| side as usize);
        let items = [0, 1, 2].map(|axis| geometry.groups[axis] as usize * group[axis]);
        let launching = self.launching.lock().unwrap_or_else(PoisonError::into_inner);
        for (index, (&parameter, &argument)) in parameters.iter().zip(arguments).enumerate() {
            let (Parameter::Scalar(dtype) | Parameter::Buffer(dtype) | Parameter::Local(dtype)) = parameter;
            let (word, bytes) = match argument {
                Argument::Scalar(bits) => (Some(bits), dtype.size()),
                Argument::Buffer(binding) | Argument::Constant(binding) => {
                    (Some(binding.buffer.handle()), size_of::<Handle>())
                }
                // OpenCL refuses local memory of no bytes.
                Argument::Local(bytes) => (None, bytes.max(1)),
            };
            let word = word.map(|word| if cfg!(target_endian = "big") { word << (64 - 8 * bytes) } else { word });
            let value = word.as_ref().map_or(null(), |word| from_ref(word).cast::<c_void>());
            // SAFETY: the value has at least these bytes, which the driver copies, and `launching` is held.
            unsafe { call!(driver, name, clSetKernelArg(self.handle, index as u32, bytes, value)) }?;
        }
        let rank = geometry.rank.min(3) as u32;
        let items = items.as_ptr();
        let group = group.as_ptr();
        // SAFETY: both lists have three sizes, and the caller vouches for the accesses.
        unsafe {
            call!(
                driver,
                name,
                clEnqueueNDRangeKernel(commands.handle, self.handle, rank, null(), items, group, 0, 0, 0)
            )
        }?;
        drop(launching);
        commands.start()
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        // SAFETY: no launch of the kernel is queued any more, and none can follow.
        self.context.retire(|driver| unsafe { (driver.clReleaseKernel)(self.handle) });
    }
}
