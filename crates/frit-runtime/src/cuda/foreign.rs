//! CUDA C++, PTX and cubins: each becomes a cubin, whose kernels are launched with one pointer for each parameter.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use smallvec::SmallVec;

use super::context::Context;
use super::driver::{self, Handle, call};
use super::module::{Image, assemble};
use super::nvrtc::Nvrtc;
use super::stream::Stream;
use super::{Gpu, cubin, toolkit};
use crate::Error;
use crate::backend::Queue;
use crate::buffer::{Arguments, pack};
use crate::foreign::{
    Argument, Binary, Class, Geometry, Language, Launcher, Loaded, Parameter, Passing, Slot, Toolchain, Unit,
    no_such_function,
};

/// The same on every GPU that we support.
const LARGEST: Geometry = Geometry { rank: 3, groups: [i32::MAX as u64, 65_535, 65_535], group_size: [1024, 1024, 64] };
const WARP: u32 = 32;

impl Toolchain for Gpu {
    fn takes(&self, language: Language) -> bool {
        language != Language::OpenClC
    }

    fn version(&self, language: Language) -> Result<Vec<String>, String> {
        Ok(if language == Language::CudaCpp { vec![self.nvrtc()?.version.clone()] } else { Vec::new() })
    }

    fn compile(&self, unit: &Unit) -> Result<Binary, String> {
        let compile = || compile(unit, self.sm, || self.nvrtc(), |ptx| assemble(self.context, ptx));
        crate::library::on_compiler_thread(&self.context.name, || Ok(compile())).map_err(|error| error.to_string())?
    }

    unsafe fn load(&self, unit: &Unit, binary: &Binary) -> Result<Vec<Loaded>, Error> {
        // SAFETY: `compile` found the image whole.
        let image = Arc::new(unsafe { Image::load(self.context, &binary.image) }.map_err(|error| match error {
            Error::Driver { device, reason, .. } if reason.contains("NO_BINARY_FOR_GPU") => {
                let reason = format!("its cubin is for another architecture; build it with -arch=sm_{}", self.sm);
                Error::Refused { kernel: unit.functions.join(", "), device, reason }
            }
            error => error,
        })?);
        let local_capacity = self.most_local_bytes;
        let loaded = binary.entries.iter().map(|entry| {
            let function = image.function(&entry.symbol)?;
            let limits = image.limits(function)?;
            let image = image.clone();
            let own_local_bytes = limits.local_memory_bytes;
            let launcher = Box::new(Kernel { image, function, own_local_bytes, local_capacity });
            Ok(Loaded {
                launcher,
                limits,
                simd_width: WARP,
                largest: LARGEST,
                local_capacity,
                passes_local: false,
                has_addresses: true,
            })
        });
        loaded.collect()
    }
}

impl Gpu {
    fn nvrtc(&self) -> Result<&'static Nvrtc, String> {
        Nvrtc::get(toolkit::newest_major(self.cuda_version, self.sm), self.sm)
    }
}

/// Needs no GPU but for what `assemble` does.
pub(super) fn compile(
    unit: &Unit,
    sm: u32,
    nvrtc: impl FnOnce() -> Result<&'static Nvrtc, String>,
    assemble: impl FnOnce(Vec<u8>) -> Result<Vec<u8>, String>,
) -> Result<Binary, String> {
    let mut whole_ptx = None;
    let assemble = |ptx: Vec<u8>| {
        let cubin = assemble(ptx.clone())?;
        whole_ptx = must_stay_unlinked(&ptx, &cubin).then(|| [&ptx[..], &[0]].concat());
        Ok::<_, String>(cubin)
    };
    let (cubin, functions): (_, Vec<_>) = match unit.language {
        Language::CudaCpp => {
            let output = nvrtc()?.compile(unit, sm)?;
            (if output.cubin.is_empty() { assemble(output.ptx)? } else { output.cubin }, output.functions)
        }
        Language::Ptx => {
            // The assembler takes only ASCII, even in comments, and nowhere else can other bytes mean anything.
            let ptx: String = unit.code.iter().map(|&byte| if byte.is_ascii() { byte.into() } else { '?' }).collect();
            let bare = without_comments(&ptx);
            let functions = unit.functions.iter().map(|name| (name.clone(), parameters_in(&bare, name))).collect();
            (assemble(ptx.into())?, functions)
        }
        _ => (unit.code.clone(), unit.functions.iter().map(|name| (name.clone(), None)).collect()),
    };
    let present = cubin::entries(&cubin)?;
    let entries = functions.into_iter().map(|(symbol, told)| {
        let missing = || no_such_function(&symbol, present.iter().map(|entry| entry.symbol.as_str()));
        let mut entry = present.iter().find(|entry| entry.symbol == symbol).ok_or_else(missing)?.clone();
        entry.parameters = told.or(entry.parameters);
        Ok(entry)
    });
    Ok(Binary { entries: entries.collect::<Result<_, String>>()?, image: whole_ptx.unwrap_or(cubin) })
}

/// Whether PTX must be loaded as it is, because it has a barrier for whole warps and its cubin has a call, as a division
/// or a root may be. Only the linker hands out a cubin, but its code may then fail to gather a warp before the barrier.
/// The loader's doesn't.
fn must_stay_unlinked(ptx: &[u8], cubin: &[u8]) -> bool {
    let text = String::from_utf8_lossy(ptx);
    (text.contains("bar.") || text.contains(".aligned")) && cubin::may_call(cubin)
}

fn without_comments(mut ptx: &str) -> String {
    let mut bare = String::new();
    while let Some(start) = ptx.find(['/', '"']) {
        bare.extend([&ptx[..start], " "]);
        let mut ends = [("//", "\n"), ("/*", "*/"), ("\"", "\""), ("/", "")].into_iter();
        let rest = ends.find_map(|(open, close)| Some(ptx[start..].strip_prefix(open)?.split_once(close)));
        ptx = rest.flatten().map_or("", |(_, rest)| rest);
    }
    bare + ptx
}

/// The parameters of an entry in PTX without comments, if each is a plain number: `.param .u64 .ptr .align 4 x`.
fn parameters_in(ptx: &str, name: &str) -> Option<Vec<Slot>> {
    let list = |entry| str::trim_start(entry).strip_prefix(name)?.trim_start().strip_prefix('(')?.split_once(')');
    let (list, _) = ptx.split(".entry").skip(1).find_map(list)?;
    let slot = |parameter: &str| {
        let mut words = parameter.split('.').filter_map(|word| word.split_whitespace().next());
        let (class, bits) = words.find_map(|word| Some((word.get(..1)?, word[1..].parse::<usize>().ok()?)))?;
        let class = match class {
            "f" => Class::Float,
            "u" | "s" => Class::Integer,
            _ => Class::Unknown,
        };
        (!parameter.contains('[')).then_some(Slot { passing: Passing::ValueOrPointer, class, bytes: bits / 8 })
    };
    list.split(',').filter(|parameter| !parameter.trim().is_empty()).map(slot).collect()
}

struct Kernel {
    image: Arc<Image>,
    function: Handle,
    own_local_bytes: usize,
    local_capacity: usize,
}

impl Launcher for Kernel {
    unsafe fn launch(
        &self,
        queue: &dyn Queue,
        geometry: Geometry,
        _: &[Parameter],
        arguments: &[Argument],
    ) -> Result<(), Error> {
        let Context { driver, name, .. } = self.image.context;
        let stream = Stream::of(queue);
        let function = self.function;
        let mut words = Arguments::new();
        let mut local = 0;
        for argument in arguments {
            match *argument {
                Argument::Scalar(bits) => words.push(bits),
                Argument::Buffer(binding) | Argument::Constant(binding) => pack(&mut words, &[binding], &[]),
                Argument::Local(bytes) => local = bytes,
            }
        }
        // CUDA's hosts are little-endian, so a narrow number is at the start of its word.
        let mut pointers: SmallVec<[*mut c_void; 32]> = words.iter_mut().map(|word| (&raw mut *word).cast()).collect();
        let [x, y, z] = geometry.groups.map(|count| count as c_uint);
        let [width, height, depth] = geometry.group_size;
        // SAFETY: the caller vouches for the parameters, which the driver copies before it returns.
        stream.submit(|| unsafe {
            if local > 0
                && self.own_local_bytes.next_multiple_of(16) + local > frit_codegen::ptx::MOST_STATIC_LOCAL_BYTES
            {
                // Always the most, so that threads which launch together can't undo each other's request.
                let most = (self.local_capacity - self.own_local_bytes) as c_int;
                call!(driver, name, cuFuncSetAttribute(function, driver::FUNCTION_MAX_DYNAMIC_SHARED_BYTES, most))?;
            }
            let local = local as c_uint;
            let pointers = pointers.as_mut_ptr();
            call!(
                driver,
                name,
                cuLaunchKernel(function, x, y, z, width, height, depth, local, stream.handle, pointers, null_mut())
            )
        })
    }
}
