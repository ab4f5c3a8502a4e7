//! NVIDIA's compiler for CUDA C++. It is loaded when the first such source is built, and never unloaded.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, ptr};

use crate::foreign::{Slot, Unit};
use crate::library::text_in;

const VARIABLE: &str = "FRIT_NVRTC";
const PROBE: &[u8] = include_bytes!("probe.cuh");
/// The first release that gives cubins and lists its architectures is 11.2, and every later 11 has its file name.
const OLDEST_MAJOR: c_int = 11;

/// An `nvrtcResult`, which is 0 for success.
type Status = c_int;
type Handle = usize;

crate::library::functions! {
    nvrtcVersion(*mut c_int, *mut c_int) -> Status;
    nvrtcGetErrorString(Status) -> *const c_char;
    nvrtcGetNumSupportedArchs(*mut c_int) -> Status;
    nvrtcGetSupportedArchs(*mut c_int) -> Status;
    nvrtcCreateProgram(
        *mut Handle, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char
    ) -> Status;
    nvrtcDestroyProgram(*mut Handle) -> Status;
    nvrtcAddNameExpression(Handle, *const c_char) -> Status;
    nvrtcCompileProgram(Handle, c_int, *const *const c_char) -> Status;
    nvrtcGetLoweredName(Handle, *const c_char, *mut *const c_char) -> Status;
    nvrtcGetProgramLogSize(Handle, *mut usize) -> Status;
    nvrtcGetProgramLog(Handle, *mut u8) -> Status;
    nvrtcGetCUBINSize(Handle, *mut usize) -> Status;
    nvrtcGetCUBIN(Handle, *mut u8) -> Status;
    nvrtcGetPTXSize(Handle, *mut usize) -> Status;
    nvrtcGetPTX(Handle, *mut u8) -> Status;
}

pub(super) struct Nvrtc {
    driver: Driver,
    /// The release, with the size of the library's file, since patches report the same number.
    pub version: String,
    architectures: Vec<c_int>,
}

pub(super) struct Output {
    /// Empty where the architecture is a virtual one.
    pub cubin: Vec<u8>,
    pub ptx: Vec<u8>,
    /// The symbol of each function, and its parameters if the probe told them.
    pub functions: Vec<(String, Option<Vec<Slot>>)>,
}

/// The files to try: the user's, or else those of this major version of CUDA and earlier ones.
fn candidates(major: c_int) -> Vec<PathBuf> {
    if let Some(named) = env::var_os(VARIABLE).filter(|path| !path.is_empty()) {
        return vec![named.into()];
    }
    let name = |major| match (cfg!(windows), major) {
        (false, OLDEST_MAJOR) => "libnvrtc.so.11.2".into(),
        (false, _) => format!("libnvrtc.so.{major}"),
        (true, OLDEST_MAJOR) => "nvrtc64_112_0.dll".into(),
        (true, _) => format!("nvrtc64_{major}0_0.dll"),
    };
    super::toolkit::places((OLDEST_MAJOR..=major).rev().map(name))
}

#[cfg(unix)]
fn size_of_library(function: *const std::ffi::c_void) -> Option<u64> {
    use std::os::unix::ffi::OsStrExt;
    // SAFETY: the struct is plain data. On success its file name is a C string that lives as long as the library.
    let path = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(function, &mut info) != 0 && !info.dli_fname.is_null()).then(|| CStr::from_ptr(info.dli_fname))
    };
    Some(std::fs::metadata(std::ffi::OsStr::from_bytes(path?.to_bytes())).ok()?.len())
}

#[cfg(not(unix))]
fn size_of_library(_: *const std::ffi::c_void) -> Option<u64> {
    None
}

impl Nvrtc {
    /// A compiler for a GPU, of this major version of CUDA or earlier, or why there is none and what to do about it.
    pub(super) fn get(major: c_int, sm: u32) -> Result<&'static Self, String> {
        static CHOSEN: Mutex<Vec<(u32, &Nvrtc)>> = Mutex::new(Vec::new());
        let mut chosen = CHOSEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, nvrtc)) = chosen.iter().find(|(gpu, _)| *gpu == sm) {
            return Ok(nvrtc);
        }
        let nvrtc = Box::leak(Box::new(Self::find(&candidates(major), major, sm)?));
        chosen.push((sm, nvrtc));
        Ok(nvrtc)
    }

    pub(super) fn find(candidates: &[PathBuf], major: c_int, sm: u32) -> Result<Self, String> {
        let mut first_failure = None;
        let load = |path: &PathBuf| Self::load(path, sm).map_err(|reason| _ = first_failure.get_or_insert(reason)).ok();
        let found = candidates.iter().find_map(load);
        found.ok_or_else(|| {
            format!(
                "CUDA C++ needs NVRTC, and none for this GPU is installed ({}); install the CUDA toolkit or NVIDIA's nvidia-cuda-nvrtc \
                 wheel for CUDA {major} or earlier, and if it isn't on the library path, name its file in {VARIABLE}",
                first_failure.unwrap_or_default()
            )
        })
    }

    fn load(path: &Path, sm: u32) -> Result<Self, String> {
        let driver = super::toolkit::load(path, Driver::bind)?;
        let mut major = 0;
        let mut minor = 0;
        let mut count = 0;
        // SAFETY: the pointers are to locals, and the list is as long as the library said.
        let architectures = unsafe {
            driver.check((driver.nvrtcVersion)(&mut major, &mut minor))?;
            driver.check((driver.nvrtcGetNumSupportedArchs)(&mut count))?;
            let mut architectures = vec![0; count as usize];
            driver.check((driver.nvrtcGetSupportedArchs)(architectures.as_mut_ptr())).map(|()| architectures)?
        };
        if architectures.iter().all(|&known| known as u32 > sm) {
            return Err(format!("{} is NVRTC {major}.{minor}, which doesn't compile for sm_{sm}", path.display()));
        }
        let version = format!("{major}.{minor} {:?}", size_of_library(driver.nvrtcVersion as *const _));
        Ok(Self { driver, version, architectures })
    }

    /// Compiles for a GPU such as sm_90, or gives the log.
    pub(super) fn compile(&self, unit: &Unit, sm: u32) -> Result<Output, String> {
        let mut options = unit.options.clone();
        let named = |names: &[&str]| {
            let has = |option: &str| names.iter().any(|name| option.trim().trim_start_matches('-').starts_with(name));
            unit.options.iter().find(|option| has(option))
        };
        if let Some(option) = named(&["pch", "use-pch", "create-pch"]) {
            return Err(format!("leave out {option}: a precompiled header isn't made again when its files are edited"));
        }
        if named(&["arch", "gpu-architecture"]).is_none() {
            // For a GPU that is newer than NVRTC, the driver compiles the PTX.
            options.push(
                match self.architectures.iter().map(|&known| known as u32).filter(|&known| known <= sm).max() {
                    Some(known) if known < sm => format!("-arch=compute_{known}"),
                    _ => format!("-arch=sm_{sm}"),
                },
            );
        }
        // The probe would add to the log of a source that fails, and it needs C++11.
        self.attempt(unit, &options, true).or_else(|_| self.attempt(unit, &options, false))
    }

    fn attempt(&self, unit: &Unit, options: &[String], probes: bool) -> Result<Output, String> {
        let c_string = |bytes: &[u8]| CString::new(bytes).expect("a unit has no zero bytes");
        let pointers = |strings: &[CString]| strings.iter().map(|string| string.as_ptr()).collect::<Vec<_>>();
        let probe = |name| format!("frit_probe::frit_tell<decltype(frit_probe::frit_of({name}))>");
        let expressions = unit.functions.iter().cloned().chain(unit.functions.iter().filter(|_| probes).map(probe));
        let expressions: Vec<_> = expressions.map(|expression| c_string(expression.as_bytes())).collect();
        let options: Vec<_> = options.iter().map(|option| c_string(option.as_bytes())).collect();
        let (names, headers): (Vec<_>, Vec<_>) =
            unit.headers.iter().map(|(name, text)| (c_string(name.as_bytes()), c_string(text))).unzip();
        let code = [&unit.code[..], if probes { PROBE } else { b"" }].concat();
        let name = unit.name();
        let code = c_string(&code);
        let name = c_string(name.as_bytes());

        let driver = &self.driver;
        let mut program = Program(driver, 0);
        // SAFETY: all strings are C strings that outlive the program, and the lists are as long as we say. A lowered
        // name is the program's, and is copied in time.
        let mut symbols = unsafe {
            let count = headers.len() as c_int;
            let headers = pointers(&headers);
            let names = pointers(&names);
            let create = driver.nvrtcCreateProgram;
            driver.check(create(
                &mut program.1,
                code.as_ptr(),
                name.as_ptr(),
                count,
                headers.as_ptr(),
                names.as_ptr(),
            ))?;
            for expression in &expressions {
                driver.check((driver.nvrtcAddNameExpression)(program.1, expression.as_ptr()))?;
            }
            let status = (driver.nvrtcCompileProgram)(program.1, options.len() as c_int, pointers(&options).as_ptr());
            if let Err(error) = driver.check(status) {
                let log = program.output(driver.nvrtcGetProgramLogSize, driver.nvrtcGetProgramLog)?;
                return Err(format!("{error}\n{}", text_in(&log)));
            }
            let symbol = |expression: &CString| {
                let mut symbol = ptr::null();
                driver.check((driver.nvrtcGetLoweredName)(program.1, expression.as_ptr(), &mut symbol))?;
                Ok(CStr::from_ptr(symbol).to_string_lossy().into_owned())
            };
            expressions.iter().map(symbol).collect::<Result<Vec<_>, String>>()?
        };
        let told = symbols.split_off(unit.functions.len());
        let parameters = (0..).map(|place| told.get(place).and_then(|symbol: &String| slots_in(symbol)));
        Ok(Output {
            cubin: program.output(driver.nvrtcGetCUBINSize, driver.nvrtcGetCUBIN)?,
            ptx: text_in(&program.output(driver.nvrtcGetPTXSize, driver.nvrtcGetPTX)?).into(),
            functions: symbols.into_iter().zip(parameters).collect(),
        })
    }
}

/// The parameters in the mangled name of a probe, whose list is `IJ`, then `Li128E` for each number such as 128.
fn slots_in(symbol: &str) -> Option<Vec<Slot>> {
    let codes = symbol.split_once("frit_listIJ")?.1.split('E').map_while(|item| item.strip_prefix("Li"));
    codes.map(|code| Slot::from_code(code.parse().ok()?)).collect()
}

impl Driver {
    fn check(&self, status: Status) -> Result<(), String> {
        match status {
            0 => Ok(()),
            // SAFETY: the answer is a static C string, whatever the status.
            _ => Err(unsafe { CStr::from_ptr((self.nvrtcGetErrorString)(status)) }.to_string_lossy().into()),
        }
    }
}

struct Program<'a>(&'a Driver, Handle);

type Getter<T> = unsafe extern "system" fn(Handle, *mut T) -> Status;

impl Program<'_> {
    fn output(&self, size_of: Getter<usize>, copy: Getter<u8>) -> Result<Vec<u8>, String> {
        let mut size = 0;
        // SAFETY: the pointer is to a local.
        self.0.check(unsafe { size_of(self.1, &mut size) })?;
        let mut bytes = vec![0; size];
        if size > 0 {
            // SAFETY: the two functions are a pair, so the buffer is long enough.
            self.0.check(unsafe { copy(self.1, bytes.as_mut_ptr()) })?;
        }
        Ok(bytes)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, or null, which NVRTC refuses.
        unsafe { (self.0.nvrtcDestroyProgram)(&mut self.1) };
    }
}
