//! Compiles a computation to an executable. That is a pure function of it and the device's capabilities: the caches
//! here only save time.

mod control;
mod executable;
mod link;
mod memory;
mod periods;
mod stages;
mod vectorise;
mod wavefront;

use std::sync::Arc;

use frit_ir::Capabilities;

pub use executable::{Blocks, Executable, Step, Wavefront};

use crate::computation::{Computation, Structure, Tape};
use crate::graph::routine::Library;
use crate::plan::Plan;
use crate::size::{Binding, Cache, Instance, Size};

/// A tape with more writes is compiled for its own numbers. Their guards would seldom all hold again, and the plans of
/// its stages are reused anyway.
const MOST_SYMBOLIC_WRITES: usize = 8;

/// The sizes in an operation on matrices, on average.
const USUAL_SIZES: usize = 6;

/// A device's compiler. It keeps each executable as a `T`, which may add what the device needs to run it.
pub struct Compiler<T> {
    executables: Cache<Structure, T>,
    planner: Planner,
}

/// Plans stages, each only once.
struct Planner {
    device: Capabilities,
    /// The keys are stages without their sizes, and whether they are meant for a wavefront.
    plans: Cache<(Computation, bool), Plan>,
    count: u64,
}

impl Planner {
    /// A stage's plan, and what that plan's sizes are for this stage.
    fn plan(&mut self, mut stage: Computation, is_in_wavefront: bool, library: Library) -> (Arc<Plan>, Instance) {
        debug_assert_eq!(stage.verify(), Ok(()), "in\n{stage}");
        let mut sizes = Vec::with_capacity(USUAL_SIZES * stage.values.len());
        stage.each_size(&mut |size| sizes.push(std::mem::take(size)));
        let operations = stage.values.len();
        self.plans.instantiate(((stage, is_in_wavefront), operations), &sizes, |(stage, _), sizes| {
            let mut sizes = sizes.iter();
            stage.each_size(&mut |size| *size = *sizes.next().expect("each was taken out"));
            self.count += 1;
            let plan = Plan::new(stage, is_in_wavefront, &self.device, library);
            stage.each_size(&mut |size| *size = Size::ZERO);
            plan
        })
    }

    fn compile(&mut self, computation: &Computation, library: Library) -> Executable {
        let computation = control::simplify(computation, &self.device);
        debug_assert_eq!(computation.verify(), Ok(()), "in\n{computation}");
        let mut executable = memory::assign(link::link(&computation, self, library));
        if self.device.tiled_bytes.is_some() && self.device.is_synchronous {
            wavefront::form(&mut executable.steps, &mut executable.apart, &self.device);
        }
        let mut cost = Size::ZERO;
        executable
            .steps
            .iter()
            .for_each(|step| step.each_launch(&mut |launch| cost = cost.saturating_add(launch.cost)));
        Executable { cost, ..executable }
    }
}

impl<T: From<Executable>> Compiler<T> {
    /// A compiler for a device.
    pub fn new(device: Capabilities) -> Self {
        Self { executables: Cache::default(), planner: Planner { device, plans: Cache::default(), count: 0 } }
    }

    /// The number of stages that have been planned.
    pub fn plans(&self) -> u64 {
        self.planner.count
    }

    /// An executable that is known to serve a tape, and the binding of its sizes.
    #[inline]
    pub fn find(&mut self, tape: &Tape, binding: &mut Binding) -> Option<Arc<T>> {
        self.executables.get(&tape.structure, &tape.numbers, binding)
    }

    /// Compiles a tape, and keeps the executable for all others that it serves.
    pub fn compile_tape(&mut self, tape: &Tape, binding: &mut Binding, library: Library) -> Arc<T> {
        let structure = &tape.structure;
        let compile =
            |structure: &mut Structure, sizes: &[Size]| self.planner.compile(&structure.read(sizes), library).into();
        self.executables.insert(
            (structure.clone(), structure.len()),
            &tape.numbers,
            structure.writes() <= MOST_SYMBOLIC_WRITES,
            compile,
        );
        self.find(tape, binding).expect("an executable serves its own tape")
    }

    /// Compiles a computation whose sizes are all constants, so that any binding serves.
    pub fn compile(&mut self, computation: &Computation, library: Library) -> T {
        self.planner.compile(computation, library).into()
    }
}
