//! Functions of a [`Source`]: their build for a program's devices, and their launch.

use frit_runtime::{Argument, ForeignFunction, Geometry, Language};

use super::binding::{Bound, Launch};
use super::grid::{LocalSize, USUAL_GROUP_SIZE};
use super::{Grid, Limits, Source};
use crate::error::Call;
use crate::kernel::{Parameter, ParameterKind};
use crate::{Device, Error, Result};

/// A declared function, with the outcome of its build for each of the program's devices.
#[derive(Clone, Debug)]
pub(super) struct Foreign {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// Those of the sources that declare it.
    languages: Vec<Language>,
    pub built: Vec<Result<ForeignFunction>>,
}

type Outcome = Result<ForeignFunction, frit_runtime::Error>;

impl Foreign {
    /// Compiles a source. A function that is `known` from a source for other devices gains these.
    pub fn add_all(known: &mut Vec<Self>, source: &Source, devices: &[Device]) -> Result<()> {
        let language = source.code.language;
        if source.functions.is_empty() {
            return Err(Error::Kernel(format!(
                "a source in {language} declares no function: name one with `function`"
            )));
        }
        let declared =
            source.functions.iter().map(|declaration| declaration.parameters()).collect::<Result<Vec<_>>>()?;
        let passed: Vec<Vec<_>> = declared.iter().map(|parameters| parameters.iter().map(passed).collect()).collect();
        let wanted: Vec<_> =
            source.functions.iter().zip(&passed).map(|(function, passed)| (&*function.kernel, &**passed)).collect();
        let modules: Vec<_> =
            devices.iter().map(|device| device.0.device.foreign_functions(&source.code, &wanted)).collect();
        let is_home: Vec<bool> = devices.iter().map(|device| device.0.device.takes(language)).collect();

        for (nth, (declaration, parameters)) in source.functions.iter().zip(declared).enumerate() {
            let outcomes: Vec<Outcome> =
                modules.iter().map(|module| module.as_ref().map_err(Clone::clone)?[nth].clone()).collect();
            let mut at_home = outcomes.iter().zip(&is_home).filter_map(|(outcome, is_home)| is_home.then_some(outcome));
            let is_mistake = |outcome: &Outcome| matches!(outcome, Err(frit_runtime::Error::Compile { .. }));
            if let Some(Err(mistake)) = at_home.clone().next().filter(|_| at_home.all(is_mistake)) {
                return Err(Error::of_device(mistake.clone()));
            }
            let built = outcomes.into_iter().map(|outcome| outcome.map_err(Error::of_device)).collect();
            let function = Self { name: declaration.name.clone(), parameters, languages: vec![language], built };
            match known.iter_mut().find(|known| known.name == function.name) {
                Some(known) => known.merge(function, &is_home)?,
                None => known.push(function),
            }
        }
        Ok(())
    }

    fn merge(&mut self, other: Self, is_home: &[bool]) -> Result<()> {
        let name = &self.name;
        let language = other.languages[0];
        if self.languages.iter().any(|known| known.home() == language.home()) {
            return Err(Error::Kernel(format!(
                "a program can't have two kernels named {name} for {}",
                language.home()
            )));
        } else if self.parameters != other.parameters {
            let first = self.languages[0];
            return Err(Error::Kernel(format!(
                "{name} is declared with other parameters in {language} than in {first}"
            )));
        }
        self.languages.push(language);
        for ((ours, theirs), _) in self.built.iter_mut().zip(other.built).zip(is_home).filter(|(_, is_home)| **is_home)
        {
            *ours = theirs;
        }
        Ok(())
    }
}

fn passed(parameter: &Parameter) -> frit_runtime::Parameter {
    match parameter.kind {
        ParameterKind::Scalar => frit_runtime::Parameter::Scalar(parameter.dtype),
        ParameterKind::Local => frit_runtime::Parameter::Local(parameter.dtype),
        _ => frit_runtime::Parameter::Buffer(parameter.dtype),
    }
}

/// The local size of a launch that gives none, if the source requires none either.
fn usual_size(function: &ForeignFunction, rank: usize) -> [u32; 3] {
    let usual = LocalSize::usual(rank, 1 << function.limits().max_group_size.min(USUAL_GROUP_SIZE).ilog2());
    std::array::from_fn(|axis| usual[axis].min(function.largest_group_size()[axis]))
}

pub(super) fn limits(function: &ForeignFunction, device: &Device) -> Limits {
    let local_size = function.required_group_size().unwrap_or_else(|| usual_size(function, 1));
    Limits::new(function.limits(), device.capabilities(), local_size, function.simd_width())
}

/// # Safety
///
/// The kernel is as it is declared, and does nothing undefined with these arguments.
pub(super) unsafe fn launch(
    function: &ForeignFunction,
    name: &str,
    launch: Launch,
    grid: Grid,
    call: Call,
) -> Result<()> {
    let parameters = launch.parameters;
    let queue = launch.queue.device;
    let device = queue.name();
    let refusal = |reason| call.error(Error::Kernel, format_args!("kernel {name} can't run on {device}: {reason},"));
    let (rank, size) = grid.resolve(function.required_group_size()).map_err(refusal)?;
    let group_size = size.unwrap_or_else(|| usual_size(function, rank));
    let geometry = Geometry { rank, groups: grid.group_counts(group_size), group_size };
    launch.with_offsets(&|bytes| function.takes_offset(bytes)).run(|_, bound| {
        let arguments = bound.iter().zip(parameters).map(|(bound, parameter)| match (bound, parameter.kind) {
            (&Bound::Scalar(len), ParameterKind::Local) => {
                Argument::Local((len as usize).saturating_mul(parameter.dtype.size()))
            }
            (&Bound::Scalar(bits), _) => Argument::Scalar(bits),
            (Bound::Array(placed), _) if parameter.writable => Argument::Buffer(placed.binding()),
            (Bound::Array(placed), _) => Argument::Constant(placed.binding()),
        });
        // SAFETY: the caller's promise. Nothing else refers to the buffers that are declared as written.
        match unsafe { function.launch(queue, geometry, &arguments.collect::<Vec<_>>()) } {
            Err(frit_runtime::Error::Refused { reason, .. }) => Err(refusal(reason)),
            outcome => outcome.map(|()| None).map_err(Error::of_device),
        }
    })
}
