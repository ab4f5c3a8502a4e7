//! Plans each stage, and joins the plans and the control flow into one list of steps.
//!
//! Every stored value gets a buffer of its own here, unless it takes over one whose value has died. `memory` then lets
//! buffers share.

use std::sync::Arc;

use foldhash::HashMap;
use index_vec::{IndexVec, index_vec};

use super::executable::Step;
use super::stages::{Extract, Level, Stage, Stages};
use super::{Planner, periods};
use crate::computation::{Access, Computation, Control, Op, Parameter, Value, ValueId};
use crate::describe::spec::Argument;
use crate::graph::BufferId;
use crate::graph::routine::Library;
use crate::lower::Resident;
use crate::plan::{Code, CodeId, Launch, Place, Source};
use crate::size::Size;

/// An executable whose buffers share nothing yet.
#[derive(Default)]
pub(super) struct Linked {
    pub codes: IndexVec<CodeId, Arc<Code>>,
    pub buffers: IndexVec<BufferId, Buffer>,
    pub parameters: usize,
    pub steps: Vec<Step>,
    pub results: Vec<BufferId>,
}

#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub bytes: Size,
    pub origin: Parameter,
}

pub(super) struct Linker<'a> {
    pub planner: &'a mut Planner,
    library: Library<'a>,
    pub linked: Linked,
    code_ids: HashMap<*const Code, CodeId>,
}

/// One region, as far as it has been linked.
pub(super) struct Region<'a> {
    pub computation: &'a Computation,
    pub stages: &'a Stages<'a>,
    pub steps: Vec<Step>,
    /// The buffer of each stored value.
    pub homes: IndexVec<ValueId, Option<BufferId>>,
    /// The last level that needs each buffer which the region may overwrite.
    owned: HashMap<BufferId, Level>,
    is_in_wavefront: bool,
}

impl Region<'_> {
    pub fn home(&self, id: ValueId) -> BufferId {
        self.homes[self.computation.storage(id)].expect("a value is stored before it is read")
    }

    pub fn store(&mut self, id: ValueId, buffer: BufferId) {
        self.homes[id] = Some(buffer);
        let needed_until = self.owned.entry(buffer).or_default();
        *needed_until = self.stages.last_use(id).max(*needed_until);
    }

    /// Whether a level may overwrite one of the buffers that it is given.
    fn may_consume(&self, buffer: BufferId, given: &[BufferId], level: Level) -> bool {
        self.owned.get(&buffer).is_some_and(|&until| until <= level)
            && given.iter().filter(|&&other| other == buffer).count() == 1
    }
}

pub(super) fn link(computation: &Computation, planner: &mut Planner, library: Library) -> Linked {
    let mut linker = Linker { planner, library, linked: Linked::default(), code_ids: HashMap::default() };
    let argument = |(_, value): (ValueId, &Value)| {
        let Op::Parameter(origin) = value.op else { unreachable!("it is a parameter") };
        (linker.linked.buffers.push(Buffer { bytes: value.bytes(), origin }), origin.access == Access::Consume)
    };
    let arguments: Vec<_> = computation.parameters().map(argument).collect();
    let (steps, results) = linker.region(computation, &arguments, false);
    Linked { parameters: arguments.len(), steps, results, ..linker.linked }
}

impl Linker<'_> {
    pub fn new_buffer(&mut self, bytes: Size) -> BufferId {
        self.linked.buffers.push(Buffer { bytes, origin: Parameter { access: Access::Consume, misalignment: 0 } })
    }

    pub fn code_id(&mut self, code: &Arc<Code>) -> CodeId {
        *self.code_ids.entry(Arc::as_ptr(code)).or_insert_with(|| self.linked.codes.push(code.clone()))
    }

    /// The steps and the results of a region, given each argument's buffer and whether it may be overwritten. If the
    /// results `are_swapped`, each gets a buffer that is the region's to give away.
    fn region(
        &mut self,
        computation: &Computation,
        arguments: &[(BufferId, bool)],
        are_swapped: bool,
    ) -> (Vec<Step>, Vec<BufferId>) {
        let device = &self.planner.device;
        let stages = Stages::new(computation, device.tiled_bytes);
        let is_large = |stage: &&Stage| {
            device.tiled_bytes.is_some_and(|least| computation.values[stage.results[0]].bytes() >= least)
        };
        let has_time_steps = stages.list.len() > 1 && stages.list.iter().filter(is_large).count() > 1;
        let is_in_wavefront = has_time_steps && device.is_synchronous;
        let overlapped_bytes = device.tiled_bytes.filter(|_| has_time_steps && !is_in_wavefront);
        let homes = index_vec![None; computation.values.len()];
        let mut region = Region {
            computation,
            stages: &stages,
            steps: Vec::new(),
            homes,
            owned: HashMap::default(),
            is_in_wavefront,
        };
        for ((id, _), &(buffer, is_owned)) in computation.parameters().zip(arguments) {
            if is_owned { region.store(id, buffer) } else { region.homes[id] = Some(buffer) }
        }
        let candidates = overlapped_bytes.map(|least| periods::candidates(&region, least));
        let mut done = 0;
        while done < stages.list.len() {
            let tiled =
                candidates.as_ref().map_or(Err(1), |candidates| self.tiled_loop(&mut region, &candidates[done..]));
            for stage in &stages.list[done..][..tiled.err().unwrap_or(0)] {
                match &computation.values[stage.results[0]].op {
                    Op::Control(control) => self.control(&mut region, stage, control),
                    _ => self.stage(&mut region, stage),
                }
            }
            done += tiled.unwrap_or_else(|untiled| untiled);
        }
        let mut results = Vec::new();
        for &result in &computation.results {
            let home = region.home(result);
            let origin = self.linked.buffers[home].origin;
            let can_be_swapped =
                region.owned.contains_key(&home) && !results.contains(&home) && origin.misalignment == 0;
            let serves = if are_swapped { can_be_swapped } else { origin.access != Access::Borrow };
            results.push(if serves { home } else { self.copy(&mut region, &computation.values[result], home) });
        }
        (region.steps, results)
    }

    /// Adds a copy of an array to a new buffer.
    fn copy(&mut self, region: &mut Region, array: &Value, buffer: BufferId) -> BufferId {
        let mut computation = Computation::default();
        let original = computation.values.push(array.like(Op::Parameter(Parameter::READ), &[]));
        computation.results.push(original);
        self.launches(region, Extract { computation, ..Extract::default() }, &[buffer], &|_| false)[0]
    }

    fn stage(&mut self, region: &mut Region, stage: &Stage) {
        let mut extract = region.stages.extract(stage);
        let mut arguments: Vec<BufferId> = extract.arguments.iter().map(|&argument| region.home(argument)).collect();
        let is_dying = |&buffer: &BufferId| region.may_consume(buffer, &arguments, stage.level);
        let dying: Vec<BufferId> = arguments.iter().copied().filter(is_dying).collect();

        let computation = &mut extract.computation;
        let last = computation.values.last_idx();
        let consumed = Op::Parameter(Parameter { access: Access::Consume, misalignment: 0 });
        if stage.results.len() == 1 && matches!(computation.values[last].op, Op::Update(_) | Op::Scatter(_)) {
            let base = computation.storage(computation.values[last].operands[0]);
            let buffer = computation.parameters().position(|(id, _)| id == base).map(|nth| arguments[nth]);
            match buffer {
                Some(buffer) if dying.contains(&buffer) => computation.values[base].op = consumed,
                Some(buffer) if !computation.can_select(last) => {
                    let mut write = computation.values.pop().expect("it is the last");
                    arguments.push(self.copy(region, &write, buffer));
                    write.operands[0] = computation.values.push(write.like(consumed, &[]));
                    computation.results[0] = computation.values.push(write);
                }
                _ => {}
            }
        }
        let results = self.launches(region, extract, &arguments, &|buffer| dying.contains(&buffer));
        stage.results.iter().zip(results).for_each(|(&id, buffer)| region.store(id, buffer));
    }

    /// Adds the launches of a stage's plan, and gives the buffers of its results.
    fn launches(
        &mut self,
        region: &mut Region,
        Extract { mut computation, scalars, checks, .. }: Extract,
        arguments: &[BufferId],
        is_dying: &dyn Fn(BufferId) -> bool,
    ) -> Vec<BufferId> {
        let parameters = computation.values.iter_mut().filter_map(|value| match &mut value.op {
            Op::Parameter(parameter) => Some(parameter),
            _ => None,
        });
        for (parameter, &argument) in parameters.zip(arguments) {
            parameter.misalignment = self.linked.buffers[argument].origin.misalignment;
        }
        let (plan, instance) = self.planner.plan(computation, region.is_in_wavefront, self.library);

        let mut buffers: IndexVec<BufferId, BufferId> = arguments.iter().copied().collect();
        for (own, &bytes) in plan.buffers.iter_enumerated().skip(arguments.len()) {
            let offered = plan.reusable.iter().filter(|pair| pair.0 == own).map(|pair| buffers[pair.1]);
            let mut dying =
                offered.filter(|&buffer| is_dying(buffer) && self.linked.buffers[buffer].origin.misalignment == 0);
            let reused = dying.find(|buffer| !buffers.raw[arguments.len()..].contains(buffer));
            buffers.push(reused.unwrap_or_else(|| self.new_buffer(instance.of(bytes))));
        }
        for launch in &plan.launches {
            let mut launch = launch.clone();
            launch.code = self.code_id(&plan.codes[launch.code]);
            launch.each_size(&mut |size| *size = instance.of(*size));
            launch.each_buffer(&mut |buffer| *buffer = buffers[*buffer]);
            for (place, _) in &mut launch.buffers {
                if let Place::Status(check) = place {
                    *check = checks[*check];
                }
            }
            for argument in &mut launch.scalars {
                if let Argument::Scalar(scalar) = argument {
                    *scalar = scalars[*scalar];
                }
            }
            region.steps.push(Step::Launch(launch));
        }
        plan.results.iter().map(|&result| buffers[result]).collect()
    }

    fn control(&mut self, region: &mut Region, stage: &Stage, control: &Control) {
        let computation = region.computation;
        let id = stage.results[0];
        let operands = &computation.values[id].operands;
        let given: Vec<BufferId> = operands.iter().map(|&operand| region.home(operand)).collect();
        let mut arguments: Vec<(BufferId, bool)> = given.iter().map(|&buffer| (buffer, false)).collect();
        let (step, results) = match control {
            _ if let Some(resident) = self.resident(computation, id, &given) => resident,
            Control::If(branches) => {
                let body = control.body();
                let results: Vec<BufferId> =
                    body.results.iter().map(|&result| self.new_buffer(body.values[result].bytes())).collect();
                let branches = branches.each_ref().map(|branch| self.region_into(branch, &arguments[1..], &results));
                (Step::If(given[0], branches), results)
            }
            Control::Loop { turns, condition, body } => {
                let carried = body.results.len();
                for ((buffer, _), &operand) in arguments[..carried].iter_mut().zip(operands) {
                    if !region.may_consume(*buffer, &given, stage.level)
                        || self.linked.buffers[*buffer].origin.misalignment > 0
                    {
                        *buffer = self.copy(region, &computation.values[operand], *buffer);
                    }
                }
                let condition = condition.as_ref().map(|condition| self.region(condition, &arguments, false));
                let condition = condition.map(|(steps, results)| (steps, results[0]));
                arguments[..carried].iter_mut().for_each(|(_, is_owned)| *is_owned = true);
                let results: Vec<BufferId> = arguments[..carried].iter().map(|&(buffer, _)| buffer).collect();
                (Step::Loop { turns: *turns, condition, body: self.region_into(body, &arguments, &results) }, results)
            }
            Control::ParallelFor { .. } => unreachable!("an earlier pass has vectorised it"),
        };
        region.steps.push(step);
        for (result, value) in computation.values.iter_enumerated().skip(id.index()) {
            if let (Op::Result(nth), true) = (&value.op, value.operands[..] == [id]) {
                region.store(result, results[*nth]);
            }
        }
    }

    /// One launch for some control flow, and the buffers of its results, if its arrays fit in registers.
    fn resident(&mut self, outer: &Computation, id: ValueId, given: &[BufferId]) -> Option<(Step, Vec<BufferId>)> {
        let Value { op: Op::Control(control), operands, .. } = &outer.values[id] else { return None };
        let mut computation = Computation::default();
        let parameter = |&operand: &ValueId| {
            computation.values.push(outer.values[operand].like(Op::Parameter(Parameter::READ), &[]))
        };
        let operands = operands.iter().map(parameter).collect();
        computation.results = computation.push_control((**control).clone(), operands);
        let arrays: Vec<Value> = computation.results.iter().map(|&result| computation.values[result].clone()).collect();
        let mut resident = Resident::new(computation, &self.planner.device)?;

        let results: Vec<BufferId> = arrays.iter().map(|array| self.new_buffer(array.bytes())).collect();
        let scalars = resident.scalars.iter().map(|&(scalar, _)| Argument::Scalar(scalar)).collect();
        let operations = std::mem::take(&mut resident.operations);
        let launch = Launch {
            code: self.code_id(&Arc::new(Code::new(Source::Resident(Box::new(resident)), operations))),
            groups: Size::ONE,
            turns: Size::ONE,
            work: Size::ZERO,
            cost: Size::ZERO,
            buffers: given.iter().chain(&results).map(|&buffer| (Place::Buffer(buffer), Size::ZERO)).collect(),
            scalars,
            bytes_read: given.iter().map(|&buffer| self.linked.buffers[buffer].bytes).sum(),
            writes: arrays
                .into_iter()
                .map(|array| (array.dtype, array.shape, "it is a result of control flow in registers"))
                .collect(),
            footprint: None,
        };
        Some((Step::Launch(launch), results))
    }

    /// The steps of a region, which leave its results under the numbers of these buffers.
    fn region_into(
        &mut self,
        computation: &Computation,
        arguments: &[(BufferId, bool)],
        places: &[BufferId],
    ) -> Vec<Step> {
        let (mut steps, mut results) = self.region(computation, arguments, true);
        for (nth, &place) in places.iter().enumerate() {
            let result = results[nth];
            if result != place {
                steps.push(Step::Swap([place, result]));
                results.iter_mut().filter(|later| **later == place).for_each(|later| *later = result);
            }
        }
        steps
    }
}
