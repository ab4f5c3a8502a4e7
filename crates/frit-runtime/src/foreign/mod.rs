//! Kernels that frit didn't write: CUDA C++, PTX, cubins and OpenCL C, through the same two caches as its own.
//!
//! A module's key holds its source and every file that it may include, as they are when it is asked for. The text
//! that a compiler gets ends with that key, so the driver's own cache, which may ignore headers, misses whenever ours
//! does.

mod binary;
mod function;
mod includes;
mod signature;
mod source;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

pub(crate) use binary::{Binary, Entry};
pub use function::{Argument, ForeignFunction, Geometry};
pub(crate) use function::{Launcher, Loaded};
pub use signature::Parameter;
pub(crate) use signature::{Class, Passing, Slot, check_signature};
pub(crate) use source::Unit;
pub use source::{Language, Source};

use crate::cache::Key;
use crate::{Device, Error};
use includes::Includes;

/// How often a source is compiled before we give up on its headers holding still.
const ATTEMPTS: usize = 3;

/// What a back end provides for other people's kernels.
pub(crate) trait Toolchain {
    fn takes(&self, language: Language) -> bool;

    /// What decides a binary besides the source and the device's identity, or why there is no compiler.
    fn version(&self, _: Language) -> Result<Vec<String>, String> {
        Ok(Vec::new())
    }

    /// Gives an entry for each of the unit's functions, in order, or the compiler's log.
    fn compile(&self, unit: &Unit) -> Result<Binary, String>;

    /// Makes each entry ready to run.
    ///
    /// # Safety
    ///
    /// The binary is what [`compile`](Self::compile) gives for this unit, on a device with the same identity.
    unsafe fn load(&self, unit: &Unit, binary: &Binary) -> Result<Vec<Loaded>, Error>;
}

/// The functions of a source, loaded on a device.
pub(crate) type Module = Vec<Arc<(Entry, Loaded)>>;

impl Device {
    /// Whether this device's back end is the one for a language.
    pub fn takes(&self, language: Language) -> bool {
        self.shared.backend.toolchain().is_some_and(|toolchain| toolchain.takes(language))
    }

    /// Compiles a source, and gives each of these functions, or the reason why that one can't run as it is declared.
    ///
    /// A mistake in the source or in a declaration is an [`Error::Compile`], and what the device or the machine lacks is
    /// another error.
    pub fn foreign_functions(
        &'static self,
        source: &Source,
        functions: &[(&str, &[Parameter])],
    ) -> Result<Vec<Result<ForeignFunction, Error>>, Error> {
        let names: Vec<&str> = functions.iter().map(|&(name, _)| name).collect();
        let module = self.module(source, &names)?;
        let declared = module.iter().zip(functions);
        Ok(declared.map(|(loaded, (name, parameters))| ForeignFunction::new(self, name, parameters, loaded)).collect())
    }

    fn module(&self, source: &Source, names: &[&str]) -> Result<Arc<Module>, Error> {
        let refusal = |reason| Error::Compile { kernel: names.join(", "), device: self.name().into(), reason };
        let lack = |reason| Error::Refused { kernel: names.join(", "), device: self.name().into(), reason };
        let Some(toolchain) = self.shared.backend.toolchain().filter(|toolchain| toolchain.takes(source.language))
        else {
            return Err(lack(format!("it is {}, which needs {}", source.language, source.language.home())));
        };
        let unit = Unit::new(source, names).map_err(refusal)?;
        let version = toolchain.version(source.language).map_err(lack)?;
        let unsteady = refusal("a file that it includes keeps changing while it is compiled".into());

        for _ in 0..ATTEMPTS {
            let start = Instant::now();
            let includes = Includes::of(&unit);
            let unique = (!includes.are_all_known).then(|| RandomState::new().hash_one(SystemTime::now()));
            let key = Key::new(&version, &(&unit, &includes.contents, unique));
            let compile = || {
                let binary = toolchain.compile(&unit.stamped(key));
                if Includes::of(&unit) != includes {
                    return Err(unsteady.clone());
                }
                Ok(binary.map_err(|log| refusal(log + &includes.remarks))?.encode())
            };
            let load = |bytes: &[u8]| {
                let binary = Binary::decode(bytes).ok_or_else(|| refusal("its binary can't be read back".into()))?;
                // SAFETY: the binary was compiled from this unit, now or under the same key.
                let loaded = unsafe { toolchain.load(&unit, &binary) }?;
                Ok(binary.entries.into_iter().zip(loaded).map(Arc::new).collect::<Module>())
            };
            let outcome = match unique {
                Some(_) => self.load_or_compile("source", start, None, compile, load).map(Arc::new),
                None => self.shared.modules.get_or_compile(key.as_bytes(), || {
                    self.load_or_compile("source", start, self.disk_slot(&key)?, compile, load)
                }),
            };
            if outcome.as_ref().err() != Some(&unsteady) {
                return outcome;
            }
        }
        Err(unsteady)
    }
}

/// The refusal of a function that a module doesn't have.
pub(crate) fn no_such_function<'a>(name: &str, present: impl Iterator<Item = &'a str>) -> String {
    let present: Vec<&str> = present.collect();
    format!("it has no kernel {name}; it has {}", if present.is_empty() { "none".into() } else { present.join(", ") })
}
