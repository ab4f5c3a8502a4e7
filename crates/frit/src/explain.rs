//! Tells people what an evaluation would do.

use std::fmt;
use std::sync::Arc;

use frit_fusion::{Binding, Code, Launch, Step};

use crate::evaluate::by_device;
use crate::execute::Compiled;
use crate::graph::Node;
use crate::placement::Choice;
use crate::{Arrays, Error, Result};

/// The kernels that an evaluation would launch. Print it to see them.
#[derive(Clone)]
pub struct Explanation {
    runs: Vec<Run>,
    /// Whether shared memory has had a part in the arrays.
    touches_shared: bool,
}

#[derive(Clone)]
pub(crate) struct Run {
    pub device: &'static frit_runtime::Device,
    pub compiled: Arc<Compiled>,
    pub binding: Binding,
    /// An automatic device's.
    pub choice: Option<Choice>,
}

/// What [`eval`](crate::eval) would launch for these arrays now: the kernels, their bytes, and why each cut is made.
/// It evaluates and compiles nothing.
///
/// ```
/// # use frit::prelude::*;
/// # let device = Device::preferred()?;
/// let x = Array::from_vec(vec![1.0f32; 5000], [50, 100], &device);
/// let explanation = frit::explain(&x / x.sum(keep(1)))?;
/// assert_eq!(explanation.kernels(), 1);
/// println!("{explanation}");
/// # Ok::<(), frit::Error>(())
/// ```
pub fn explain(arrays: impl Arrays) -> Result<Explanation> {
    let mut touches_shared = false;
    arrays.each(&mut |array| touches_shared |= array.node().is_ok_and(Node::touches_shared));
    let mut runs = Vec::new();
    by_device(&arrays, |evaluator, roots| {
        evaluator.dry_run(roots, &mut |run| runs.push(run));
        Ok(())
    })?;
    Ok(Explanation { runs, touches_shared })
}

impl Explanation {
    pub(crate) fn of(device: &'static frit_runtime::Device, compiled: Arc<Compiled>) -> Self {
        Self { runs: vec![Run { device, compiled, binding: Binding::default(), choice: None }], touches_shared: false }
    }

    /// The code of each launch.
    fn codes(&self) -> Vec<(&frit_runtime::Device, &Code)> {
        let mut codes = Vec::new();
        for Run { device, compiled, .. } in &self.runs {
            let executable = &compiled.executable;
            executable.steps.iter().for_each(|step| {
                step.each_launch(&mut |launch| codes.push((*device, &*executable.codes[launch.code])))
            });
        }
        codes
    }

    /// The number of launches. Those in a loop count once.
    pub fn kernels(&self) -> usize {
        self.codes().len()
    }

    /// Each kernel in frit's intermediate representation, whose text may change with any release.
    pub fn ir(&self) -> String {
        self.listed(|_, code| Ok(code.lower().to_string())).expect("lowering can't fail")
    }

    /// Each kernel as its device gets it: PTX, OpenCL C, or the CPU's instructions.
    pub fn code(&self) -> Result<String> {
        self.listed(|device, code| device.listing(code.lower()).map_err(Error::of_device))
    }

    fn listed(&self, text: impl Fn(&frit_runtime::Device, &Code) -> Result<String>) -> Result<String> {
        let one = |(number, (device, code)): (usize, (&frit_runtime::Device, &Code))| {
            let text = if code.is_library() { "(a library's own code)\n".into() } else { text(device, code)? };
            Ok(format!("// {number}. {}\n{text}\n", code.title()))
        };
        (1..).zip(self.codes()).map(one).collect()
    }
}

/// Prints the steps of runs, and numbers their launches.
struct Printer<'a, 'b> {
    f: &'a mut fmt::Formatter<'b>,
    launches: usize,
}

impl Printer<'_, '_> {
    fn launch(&mut self, run: &Run, launch: &Launch, indent: usize) -> fmt::Result {
        self.launches += 1;
        let title = run.compiled.executable.codes[launch.code].title();
        write!(self.f, "\n{:indent$}{}. {title}", "", self.launches)?;
        write!(self.f, "\n{:indent$}   reads {} bytes", "", run.binding.of(launch.bytes_read))?;
        for (dtype, shape, reason) in launch.writes(&run.binding) {
            let bytes = dtype.size() * shape.iter().product::<usize>();
            write!(self.f, "\n{:indent$}   writes {bytes} bytes, {dtype} {shape:?}: {reason}", "")?;
        }
        Ok(())
    }

    fn region(&mut self, run: &Run, heading: &str, steps: &[Step], indent: usize) -> fmt::Result {
        write!(self.f, "\n{:indent$}{heading}:", "")?;
        self.steps(run, steps, indent + 2)
    }

    fn steps(&mut self, run: &Run, steps: &[Step], indent: usize) -> fmt::Result {
        steps.iter().try_for_each(|step| match step {
            Step::Launch(launch) => self.launch(run, launch, indent),
            Step::Wavefront(wavefront) => {
                write!(self.f, "\n{:indent$}as a wavefront:", "")?;
                wavefront.launches.iter().try_for_each(|(launch, blocks)| {
                    if blocks.starts_section {
                        write!(self.f, "\n{:indent$}and in its next section:", "")?;
                    }
                    self.launch(run, launch, indent + 2)
                })
            }
            Step::Swap(_) => Ok(()),
            Step::If(_, [then, otherwise]) => {
                self.region(run, "if", then, indent).and_then(|()| self.region(run, "else", otherwise, indent))
            }
            Step::Loop { condition, body, .. } => {
                condition.iter().try_for_each(|(steps, _)| self.region(run, "while", steps, indent))?;
                self.region(run, "repeat", body, indent)
            }
        })
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} kernel{}", self.kernels(), if self.kernels() == 1 { "" } else { "s" })?;
        let mut printer = Printer { f, launches: 0 };
        for run in &self.runs {
            printer.steps(run, &run.compiled.executable.steps, 0)?;
            run.choice.iter().try_for_each(|choice| write!(printer.f, "\n{choice}"))?;
        }
        if self.touches_shared {
            write!(f, "\nshared memory: an operation that reads it runs at once or on a snapshot, and isn't listed")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
