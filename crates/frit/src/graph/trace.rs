//! Graphs on placeholders, which are recorded once and then run on any arrays of their shapes.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use frit_fusion::{Access, Computation, Dims, Parameter, ScalarId};
use frit_runtime::Buffer;

use super::backlog::Backlog;
use super::node::{Node, Op, Operands, State};
use super::walk::Visit;
use super::{Check, DeferredError, Evaluator, EvaluatorGuard, Queue};
use crate::error::Call;
use crate::execute::{Compiled, Frame, Immediate};
use crate::{DType, Error, Result};

/// Some graphs on the same placeholders, as computations with the same parameters.
pub(crate) struct Traced {
    pub regions: Vec<Computation>,
    pub closure: Closure,
}

/// What a computation needs besides its arguments.
#[derive(Clone, Default)]
pub(crate) struct Closure {
    /// The arrays from outside, which are its last parameters.
    constants: Vec<Arc<Node>>,
    pub scalars: Vec<u64>,
    pub checks: Vec<Check>,
    /// That of the launches behind the constants.
    deferred: Option<Arc<DeferredError>>,
}

impl Closure {
    /// Adds a scalar, whose value can be set for each run.
    pub fn add_scalar(&mut self) -> ScalarId {
        self.scalars.push(0);
        ScalarId::new(self.scalars.len() - 1)
    }
}

impl Node {
    /// A node that stands for an argument of the capture that was made by this call.
    pub(crate) fn placeholder(queue: &'static Queue, dtype: DType, shape: Dims, call: Call) -> Arc<Self> {
        Self::new(
            queue,
            dtype,
            shape,
            State::Pending(Op::Placeholder(Box::new(call)), Operands::new()),
            Backlog::traced(),
        )
    }

    /// Whether it is a placeholder, or is made from one.
    #[inline]
    pub(crate) fn is_traced(&self) -> bool {
        self.backlog.is_traced()
    }

    /// Refuses a call that needs the node's value, if it is traced.
    #[inline]
    pub(crate) fn check_readable(&self, call: Call) -> Result<()> {
        if self.is_traced() { Err(unreadable(call)) } else { Ok(()) }
    }
}

#[cold]
pub(super) fn unreadable(call: Call) -> Error {
    call.error(
        Error::Capture,
        format_args!(
            "a captured closure can't read a value that depends on its arguments; return it, and read it outside,"
        ),
    )
}

impl EvaluatorGuard<'_> {
    /// Records the graphs of some lists of results. What they need from outside is evaluated first.
    pub fn trace(&mut self, placeholders: &[Arc<Node>], regions: &[&[Arc<Node>]], call: Call) -> Result<Traced> {
        let roots: Vec<&Arc<Node>> = regions.iter().copied().flatten().collect();
        let mut outside = Vec::new();
        for visit in self.states.walk(&roots) {
            match visit.op() {
                Some(Op::Placeholder(_)) if !placeholders.iter().any(|own| Arc::ptr_eq(own, visit.node)) => {
                    return Err(
                        call.error(Error::Capture, format_args!("an array from inside another capture is used"))
                    );
                }
                Some(op)
                    if !visit.node.is_traced()
                        && !op.is_free()
                        && (visit.is_held() || matches!(op, Op::Unfinished(_))) =>
                {
                    outside.push(visit.node.clone());
                }
                _ => {}
            }
        }
        self.evaluate(&outside.iter().collect::<Vec<_>>())?;
        let is_away = |visit: &Visit| matches!(visit.state, State::Away(_));
        let away: Vec<_> =
            self.states.walk(&roots).into_iter().filter(is_away).map(|visit| visit.node.clone()).collect();
        self.evaluate(&away.iter().collect::<Vec<_>>())?;
        Ok(self.record_regions(placeholders, regions, &roots))
    }

    /// Evaluates the arguments of a run, and tells how each can be given.
    pub fn parameters(&mut self, arguments: &[Arc<Node>]) -> Result<Vec<Parameter>> {
        if !arguments.iter().all(|argument| self.states.is_ready(argument)) {
            self.evaluate(&arguments.iter().collect::<Vec<_>>())?;
        }
        let parameter = |argument| {
            let access = if self.own_buffer(argument).is_some() { Access::Consume } else { Access::Read };
            Parameter {
                access,
                misalignment: self.ready_buffer(argument).map_or(0, |buffer| buffer.misalignment() as u8),
            }
        };
        Ok(arguments.iter().map(parameter).collect())
    }
}

impl Evaluator {
    fn record_regions(&mut self, placeholders: &[Arc<Node>], regions: &[&[Arc<Node>]], roots: &[&Arc<Node>]) -> Traced {
        let visits = self.states.walk(roots);
        let constants = visits.iter().filter(|visit| visit.op().is_none()).map(|visit| visit.node.clone()).collect();
        let mut closure = Closure { constants, ..Closure::default() };
        let mut computations = Vec::new();
        for results in regions {
            self.recording.clear();
            self.recording.tape.follow(closure.scalars.len(), closure.checks.len());
            self.recording.record_region(
                &self.states,
                placeholders.iter().chain(&closure.constants),
                results,
                Access::Read,
            );
            computations.push(self.recording.tape.computation());
            closure.scalars.extend(&self.recording.frame.scalars);
            closure.checks.extend(self.recording.checks.iter().map(|node| self.states.check_of(node)));
        }
        self.recording.clear();
        closure.deferred = roots.iter().fold(None, |deferred, root| {
            self.states.checks_behind(root, DeferredError::either(deferred, &root.deferred))
        });
        Traced { regions: computations, closure }
    }

    /// Compiles a graph on placeholders for running at once, if it is small and needs only them and arrays that are ready.
    pub fn immediate(
        &mut self,
        placeholders: &[Arc<Node>],
        result: &Arc<Node>,
        most_cost: u64,
    ) -> Result<Option<Immediate>> {
        let mut constants = Vec::new();
        for visit in self.states.walk(&[result]) {
            match visit.op() {
                None if self.states.is_ready(visit.node)
                    && visit.node.has_no_deferred_error()
                    && !visit.node.may_be_shared() =>
                {
                    constants.push(visit.node.clone())
                }
                Some(Op::Placeholder(_)) if placeholders.iter().any(|own| Arc::ptr_eq(own, visit.node)) => {}
                None | Some(Op::Placeholder(_) | Op::Unfinished(_)) => return Ok(None),
                Some(_) => {}
            }
        }
        self.recording.clear();
        let parameters = placeholders.iter().chain(&constants);
        self.recording.record_region(&self.states, parameters, std::slice::from_ref(result), Access::Borrow);
        let compiled = self.compile();
        let frame = &mut self.recording.frame;
        let arrays = (placeholders.len(), std::mem::take(&mut frame.buffers));
        let immediate =
            Immediate::new(self.target.device, (&compiled, &frame.binding), arrays, &frame.scalars, most_cost);
        self.recording.clear();
        immediate
    }

    /// Compiles a computation that will be run again and again.
    pub fn compile_for_replay(&mut self, computation: &Computation) -> Arc<Compiled> {
        Arc::new(self.compiling(|compiler, _, library| compiler.compile(computation, library)).for_replay())
    }

    /// Runs an executable, and gives its results, which have these types and shapes.
    ///
    /// # Safety
    ///
    /// It was compiled on this device, for the [parameters](EvaluatorGuard::parameters) of these arguments, from a
    /// computation that takes them and this closure, and gives such results.
    pub unsafe fn replay(
        &mut self,
        queue: &'static Queue,
        compiled: &Compiled,
        (arguments, closure): (Vec<Arc<Node>>, &Closure),
        results: &[(DType, Dims)],
    ) -> Result<Vec<Arc<Node>>> {
        let buffer = |node| self.ready_buffer(node).expect("it has been evaluated").clone();
        let mut frame = Frame::default();
        frame.buffers.extend(arguments.iter().chain(&closure.constants).map(|node| buffer(node)));
        frame.scalars.clone_from(&closure.scalars);
        let inherited =
            arguments.iter().flat_map(|argument| [argument.deferred.clone(), argument.checks.get().cloned()]);
        let mut deferred =
            inherited.fold(closure.deferred.clone(), |deferred, own| DeferredError::either(deferred, &own));
        // Other threads' reads of a buffer that is consumed come before our writes to it.
        fence(Ordering::Acquire);
        frame.prepare(self.target.device, compiled, false)?;
        // SAFETY: the caller's promises.
        let (outcome, deferrals) = unsafe { self.run_checked(&mut frame, compiled, &closure.checks) }?;
        outcome?;
        deferred = deferrals.into_iter().fold(deferred, |deferred, own| DeferredError::either(deferred, &Some(own)));
        let node = |((dtype, shape), buffer): (&(DType, Dims), &Arc<Buffer>)| {
            Node::new(queue, *dtype, shape.clone(), State::Ready(buffer.clone()), Backlog::none())
                .with_deferred(deferred.clone())
        };
        Ok(results.iter().zip(frame.results(compiled)).map(node).collect())
    }
}
