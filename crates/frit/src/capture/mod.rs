//! Captures a closure's array operations as a computation, which is compiled once and then replayed.

mod state;

use std::sync::{Arc, Mutex};

use frit_fusion::{Computation, Dims, Parameter};

use state::sealed::Parts;
pub use state::{Outcome, State};

use crate::error::{Call, refuse};
use crate::execute::Compiled;
use crate::graph::{Closure, Node, Queue, Traced, lock};
use crate::{AnyArray, Array, DType, Error, Explanation, Result};

/// The sets of shapes that a capture keeps its work for, and the executables for each.
const MOST_TRACES: usize = 64;
const MOST_VARIANTS: usize = 16;

/// Captures the array operations of a closure, so that they run again with no graph to build and nothing to plan.
///
/// ```
/// # use frit::prelude::*;
/// # let device = Device::preferred()?;
/// let step = frit::capture(|(x, rate): (Array<f32>, Array<f32>)| (&rate * &x * (1.0 - &x), rate));
/// let start = (Array::linspace(0.1, 0.9, 16, &device), Array::full([0; 0], 2.0, &device));
///
/// let state = step.call(start)?; // the closure runs here, and never again for these shapes
/// let (x, _) = step.repeat(1000, state)?;
/// assert!(x.allclose(&Array::full(16, 0.5, &device), 0.0, 1e-6)?);
/// # Ok::<(), frit::Error>(())
/// ```
///
/// The closure runs once for each set of types and shapes. All else that it uses, numbers and other arrays too, keeps the
/// value that it had then: pass what changes as an argument. It can't read a value that depends on its arguments, or
/// give one to a hand-written kernel's launch. That is an error which names the line.
#[track_caller]
pub fn capture<'a, I: State, O: State, R: Outcome<O>>(
    closure: impl Fn(I) -> R + Send + Sync + 'a,
) -> Captured<'a, I, O> {
    Captured {
        closure: Box::new(move |input| closure(input).into_result()),
        origin: Call::new("capture"),
        traces: Mutex::default(),
    }
}

/// A closure from arrays to arrays that has been [captured](capture). Its results are the closure's own.
pub struct Captured<'a, I, O = I> {
    closure: Box<dyn Fn(I) -> Result<O> + Send + Sync + 'a>,
    origin: Call,
    /// The one that was used last comes first.
    traces: Mutex<Vec<Arc<Trace>>>,
}

/// A state's arrays, which are on one device.
struct Nodes {
    all: Vec<Arc<Node>>,
    lengths: Vec<usize>,
}

/// What the closure did for one set of shapes.
struct Trace {
    /// They are placeholders, unless they are empty.
    arguments: Nodes,
    results: Nodes,
    body: Traced,
    result_shapes: Vec<(DType, Dims)>,
    variants: Mutex<Vec<Variant>>,
}

/// How a trace is run.
#[derive(PartialEq)]
enum Mode {
    Once,
    Repeated,
    /// A body and a condition.
    While(Vec<Computation>),
}

struct Variant {
    mode: Mode,
    parameters: Vec<Parameter>,
    compiled: Arc<Compiled>,
}

impl Nodes {
    fn of(state: impl State) -> Result<Self> {
        let mut parts = Parts::default();
        state.take_apart(&mut parts);
        let mut all: Vec<Arc<Node>> = parts.arrays.into_iter().map(AnyArray::into_node).collect::<Result<_>>()?;
        if let Some((first, others)) = all.split_first_mut() {
            for node in others.iter_mut().filter(|node| first.is_beside(node) && !node.is_traced() && !node.is_shared())
            {
                *node = node.on(first.queue)?;
            }
        }
        Ok(Self { all, lengths: parts.lengths.into() })
    }

    /// The state with these lists' lengths, and with other nodes in place of those that have elements.
    fn state<S: State>(&self, nodes: impl IntoIterator<Item = Arc<Node>>) -> S {
        let mut nodes = nodes.into_iter();
        let node =
            |own: &Arc<Node>| if own.size() == 0 { own.clone() } else { nodes.next().expect("there is one for each") };
        let arrays = self.all.iter().map(node).map(|node| AnyArray::owning(Ok(node))).collect();
        S::put_together(&mut Parts { arrays, lengths: self.lengths.clone().into() })
    }

    /// Those that have elements, and so take part in a computation.
    fn filled(&self) -> Vec<Arc<Node>> {
        self.all.iter().filter(|node| node.size() > 0).cloned().collect()
    }

    fn is_like(&self, other: &Self) -> bool {
        let is_like = |(ours, theirs): (&Arc<Node>, &Arc<Node>)| ours.dtype == theirs.dtype && ours.is_like(theirs);
        self.lengths == other.lengths && self.all.iter().zip(&other.all).all(is_like)
    }

    fn shapes(&self) -> Vec<String> {
        self.all.iter().map(|node| format!("{} {:?}", node.dtype, node.shape)).collect()
    }

    /// The one device of a capture's arguments or results.
    fn queue(&self, expected: Option<&'static Queue>, call: Call) -> Result<&'static Queue> {
        let Some(queue) = expected.or(self.all.first().map(|node| node.queue)) else {
            refuse!(call, Capture, "a captured closure must be given an array");
        };
        if let Some(other) = self.all.iter().find(|node| !std::ptr::eq(node.queue, queue)) {
            refuse!(
                call,
                MixedDevices,
                "a captured closure has arrays on {} and on {}",
                queue.name(),
                other.queue.name()
            );
        } else if self.all.iter().any(Node::is_shared) {
            refuse!(call, Capture, "a captured closure can't write through to shared memory; use a clone of the array");
        }
        Ok(queue)
    }
}

impl<I: State, O: State> Captured<'_, I, O> {
    /// The closure's result for these arguments. Their memory serves for it where nothing else needs them.
    #[track_caller]
    pub fn call(&self, arguments: I) -> Result<O> {
        let call = Call::new("call");
        let arguments = Nodes::of(arguments)?;
        if arguments.all.iter().any(|node| node.is_traced()) {
            // It becomes a part of the capture around it.
            return (self.closure)(arguments.state(arguments.filled()));
        }
        let trace = self.trace(&arguments, call)?;
        trace.run(Mode::Once, arguments, &trace.body.closure, || Ok(trace.body.regions[0].clone()))
    }

    /// What [`call`](Self::call) launches for arguments like these, if it may consume them.
    #[track_caller]
    pub fn explain(&self, arguments: I) -> Result<Explanation> {
        let arguments = Nodes::of(arguments)?;
        let trace = self.trace(&arguments, Call::new("explain"))?;
        let consumed =
            vec![Parameter { access: frit_fusion::Access::Consume, misalignment: 0 }; arguments.filled().len()];
        let queue = arguments.all[0].queue;
        let compiled = queue.evaluator().compile_for_replay(&trace.body.regions[0].clone().with_parameters(&consumed));
        Ok(Explanation::of(queue.device, compiled))
    }

    fn trace(&self, arguments: &Nodes, call: Call) -> Result<Arc<Trace>> {
        let queue = arguments.queue(None, call)?;
        let mut traces = lock(&self.traces);
        if let Some(found) = traces.iter().position(|trace| trace.arguments.is_like(arguments)) {
            traces[..=found].rotate_right(1);
            return Ok(traces[0].clone());
        }
        // The closure may call this capture.
        drop(traces);
        let stand_in = |node: &Arc<Node>| match node.size() {
            0 => Node::ready(queue, node.dtype, node.shape.clone(), &[]),
            _ => Ok(Node::placeholder(queue, node.dtype, node.shape.clone(), self.origin)),
        };
        let arguments = Nodes {
            all: arguments.all.iter().map(stand_in).collect::<Result<_>>()?,
            lengths: arguments.lengths.clone(),
        };
        let results = Nodes::of((self.closure)(arguments.state(arguments.filled()))?)?;
        results.queue(Some(queue), self.origin)?;
        let body = queue.evaluator().trace(&arguments.filled(), &[&results.filled()], self.origin)?;
        let result_shapes = body.regions[0].result_shapes();
        let trace = Arc::new(Trace { arguments, results, body, result_shapes, variants: Mutex::default() });
        let mut traces = lock(&self.traces);
        traces.truncate(MOST_TRACES - 1);
        traces.insert(0, trace.clone());
        Ok(trace)
    }
}

impl<S: State> Captured<'_, S> {
    /// The state after so many calls, each on the results of the last. The loop is compiled as a whole: the turns of a
    /// large stencil are tiled, and tiny arrays stay in registers.
    #[track_caller]
    pub fn repeat(&self, turns: u64, state: S) -> Result<S> {
        let state = Nodes::of(state)?;
        let trace = self.loop_trace(&state, Call::new("repeat"))?;
        let mut closure = trace.body.closure.clone();
        let count = closure.add_scalar();
        closure.scalars[count.index()] = turns;
        trace.run(Mode::Repeated, state, &closure, || trace.body.regions[0].clone().looped(Some(count), None))
    }

    /// The first state, among this one and those after each call, for which a condition doesn't hold. The condition is
    /// captured too, and gives one element.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// # let device = Device::preferred()?;
    /// let newton = frit::capture(|x: Array<f64>| 0.5 * (&x + 2.0 / &x));
    /// let root = newton.repeat_while(|x| (x * x - 2.0).abs().max(..).gt(1e-12), Array::ones(4, &device))?;
    /// assert!((root.max(..).item()? - 2f64.sqrt()).abs() < 1e-12);
    /// # Ok::<(), frit::Error>(())
    /// ```
    #[track_caller]
    pub fn repeat_while(&self, condition: impl FnOnce(&S) -> Array<bool>, state: S) -> Result<S> {
        let call = Call::new("repeat_while");
        let state = Nodes::of(state)?;
        let trace = self.loop_trace(&state, call)?;
        let placeholders = trace.arguments.filled();
        let holds = condition(&trace.arguments.state(placeholders.clone()));
        if holds.size()? != 1 {
            refuse!(call, Shape, "the condition has the shape {:?}, and not exactly one element", holds.shape()?);
        }
        let holds = Nodes::of(holds.reshape([0; 0]))?;
        let queue = holds.queue(Some(state.all[0].queue), call)?;
        let Traced { regions, closure } =
            queue.evaluator().trace(&placeholders, &[&trace.results.filled(), &holds.all], call)?;
        trace.run(Mode::While(regions.clone()), state, &closure, || {
            regions[0].clone().looped(None, Some(regions[1].clone()))
        })
    }

    fn loop_trace(&self, state: &Nodes, call: Call) -> Result<Arc<Trace>> {
        if state.all.iter().any(|node| node.is_traced()) {
            refuse!(call, Capture, "a captured closure can't hold another's loop; use a Rust loop of calls");
        }
        let trace = self.trace(state, call)?;
        if !trace.results.is_like(state) {
            refuse!(
                call,
                Shape,
                "the closure turns {:?} into {:?}, so it can't be repeated",
                state.shapes(),
                trace.results.shapes()
            );
        }
        Ok(trace)
    }
}

impl Trace {
    /// Runs the computation that `mode` stands for, which is only made if it has yet to be compiled.
    fn run<O: State>(
        &self,
        mode: Mode,
        Nodes { all: mut arguments, .. }: Nodes,
        closure: &Closure,
        computation: impl FnOnce() -> std::result::Result<Computation, frit_fusion::VerifyError>,
    ) -> Result<O> {
        let queue = arguments[0].queue;
        arguments.iter().filter(|node| node.size() == 0).try_for_each(Node::verdict)?;
        arguments.retain(|node| node.size() > 0);
        let mut evaluator = queue.evaluator();
        let parameters = evaluator.parameters(&arguments)?;
        let mut variants = lock(&self.variants);
        let compiled = match variants.iter().find(|variant| variant.mode == mode && variant.parameters == parameters) {
            Some(variant) => variant.compiled.clone(),
            None => {
                let computation = computation().map_err(|error| Error::Capture(error.to_string()))?;
                let compiled = evaluator.compile_for_replay(&computation.with_parameters(&parameters));
                variants.truncate(MOST_VARIANTS - 1);
                variants.insert(0, Variant { mode, parameters, compiled: compiled.clone() });
                compiled
            }
        };
        drop(variants);
        // SAFETY: the arguments are like the trace's, and the executable was compiled for them and for this closure.
        let results = unsafe { evaluator.replay(queue, &compiled, (arguments, closure), &self.result_shapes) }?;
        Ok(self.results.state(results))
    }
}

impl<I, O> std::fmt::Debug for Captured<'_, I, O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Captured").field("traces", &lock(&self.traces).len()).finish_non_exhaustive()
    }
}
