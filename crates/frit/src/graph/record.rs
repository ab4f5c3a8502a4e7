//! Writes a walk onto a tape, and gathers what the tape leaves out: buffers and scalars.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use frit_fusion::{Access, Parameter, Routine, ScatterOp, Tape, ValueId, Window};
use frit_runtime::Buffer;
use index_vec::IndexVec;
use smallvec::SmallVec;

use super::backlog::nanoseconds_of;
use super::budget::LEAST_WATCHED_BYTES;
use super::keep::{self, Fate};
use super::node::{Node, Op, Source, State};
use super::offload;
use super::walk::{LEAST_SORTED_BYTES, States, USUAL_NODES, Visit, VisitId, Visits, place, sort_by_age};
use crate::execute::Frame;
use crate::placement::Side;
use crate::{Capabilities, DType, lines};

/// On one element, with the lanes of a small CPU.
const INSTRUCTIONS_PER_NANOSECOND: usize = 16;

/// A tape, and what goes with it. It is used again and again, so that a warm evaluation allocates next to nothing.
#[derive(Default)]
pub(super) struct Recording {
    pub tape: Tape,
    /// It has the tape's arguments and scalars.
    pub frame: Frame,
    /// The nodes that the tape's results are for.
    pub outputs: Vec<Arc<Node>>,
    /// The nodes whose indices the tape checks.
    pub checks: Vec<Arc<Node>>,
    /// A placeholder or an unfinished result. The tape has it for a parameter, but it has no buffer.
    pub obstacle: Option<Op>,
    /// The parameters that aren't on the side that it is for. The tape has them, but they have no buffers.
    pub missing: Vec<Arc<Node>>,
    /// On an automatic queue: all the parameters, whether any node is large, whether any is for one kind of GPU alone, and what keeps the work on the host.
    pub inputs: Vec<Arc<Node>>,
    pub has_large: bool,
    pub needs_usual_gpu: bool,
    pub host_only: Option<&'static str>,
    /// The GPU of an automatic queue, if it is for that.
    pub(super) gpu: Option<&'static Capabilities>,
    /// The nodes that are computed in passing, each with about how many of its elements.
    computed: Vec<(Arc<Node>, usize)>,
    /// What each visit has become.
    ids: IndexVec<VisitId, ValueId>,
}

impl Recording {
    /// Lets go of all nodes and buffers.
    pub fn clear(&mut self) {
        self.tape.clear();
        self.frame.clear();
        self.outputs.clear();
        self.checks.clear();
        self.obstacle = None;
        self.missing.clear();
        self.inputs.clear();
        self.gpu = None;
        self.computed.clear();
        self.ids.clear();
        if frit_runtime::is_profiling() {
            lines::share(std::iter::empty());
        }
    }

    /// Records the evaluation of `roots`. It may consume `written`, though that lives on.
    pub fn record(
        &mut self,
        states: &States,
        roots: &[&Arc<Node>],
        keep_held: bool,
        written: Option<&Arc<Node>>,
        gpu: Option<&'static Capabilities>,
    ) {
        self.gpu = gpu;
        let side = if gpu.is_some() { Side::Gpu } else { Side::Host };
        let mut visits = states.walk(roots);
        // Small views that the program holds are stored too, so that their base can be overwritten.
        let mut views = Vec::new();
        if roots.iter().any(|root| root.backlog.has_update()) {
            let bases = keep::written_places(&visits).map(|base| &visits[base]);
            views.extend(bases.filter(|base| base.is_held()).flat_map(|base| states.small_views(base.node)));
        }
        if !views.is_empty() {
            visits = states.walk(&roots.iter().copied().chain(&views).collect::<Vec<_>>());
            views.iter().for_each(|view| visits[place(view)].references += 1);
        }
        if visits.len() > USUAL_NODES && visits.iter().any(|visit| visit.node.bytes() >= LEAST_SORTED_BYTES) {
            sort_by_age(&mut visits);
        }
        if frit_runtime::is_profiling() {
            lines::share(visits.iter().filter_map(|visit| Some((visit.node.line.as_deref()?, work_of(visit)?))));
        }
        self.computed = keep::decide(&mut visits, roots, keep_held);
        for visit in &visits {
            let id = match visit.state {
                State::Pending(op, operands) => self.operation(visit.node, op, operands),
                // A root that is ready already has no part in it.
                _ if visit.references == 0 => ValueId::new(0),
                State::Ready(buffer) if side == Side::Host => {
                    let is_written = written.is_some_and(|written| Arc::ptr_eq(written, visit.node));
                    self.parameter(
                        visit.node,
                        buffer,
                        if is_written { Access::Consume } else { access(visit, Arc::strong_count(buffer)) },
                    )
                }
                _ => match states.buffer_on(side, visit.node) {
                    Some(buffer) => self.parameter(visit.node, &buffer, access(visit, Arc::strong_count(&buffer) - 1)),
                    None => {
                        self.missing.push(visit.node.clone());
                        self.tape.parameter(
                            visit.node.dtype,
                            &visit.node.shape,
                            Parameter { access: access(visit, 1), misalignment: 0 },
                        )
                    }
                },
            };
            self.ids.push(id);
            if visit.fate == Fate::Stored {
                self.tape.result(id);
                self.outputs.push(visit.node.clone());
            }
        }
        if roots.first().is_some_and(|root| root.queue.automatic.is_some()) {
            self.note_for_placement(&visits);
        }
    }

    fn note_for_placement(&mut self, visits: &Visits) {
        self.has_large = visits.iter().any(|visit| visit.node.bytes() >= LEAST_WATCHED_BYTES);
        self.needs_usual_gpu = visits.iter().any(|visit| match visit.op() {
            Some(Op::Routine(Routine::Fourier { .. })) => true,
            Some(Op::Scatter(ScatterOp::Add | ScatterOp::AddApart(_))) => visit.node.dtype.real().is_float(),
            _ => false,
        });
        self.host_only = visits.iter().find_map(|visit| offload::obstacle(visit.node, visit.op()?, visit.operands()));
        let inputs = visits.iter().filter(|visit| visit.op().is_none() && visit.references > 0);
        self.inputs.extend(inputs.map(|visit| visit.node.clone()));
    }

    /// Records a computation with these parameters, which are all the placeholders and ready nodes that the results need.
    pub fn record_region<'a>(
        &mut self,
        states: &States,
        parameters: impl Iterator<Item = &'a Arc<Node>>,
        results: &'a [Arc<Node>],
        access: Access,
    ) {
        for visit in states.walk(&parameters.chain(results).collect::<Vec<_>>()) {
            let id = match visit.state {
                State::Pending(Op::Placeholder(_), _) => {
                    self.tape.parameter(visit.node.dtype, &visit.node.shape, Parameter { access, misalignment: 0 })
                }
                State::Pending(op, operands) => self.operation(visit.node, op, operands),
                State::Ready(buffer) => self.parameter(visit.node, buffer, access),
                State::Away(_) => unreachable!("the parameters are ready"),
            };
            self.ids.push(id);
        }
        results.iter().for_each(|result| self.tape.result(self.ids[place(result)]));
    }

    /// The nodes that are computed and can still be asked for afterwards.
    pub fn held(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.outputs.iter().chain(self.computed.iter().map(|(node, _)| node))
    }

    /// Notes what has been computed in passing.
    pub fn count_computed(&self) {
        for (node, elements) in &self.computed {
            node.computed.store(node.computed.load(Relaxed).saturating_add(*elements), Relaxed);
        }
    }

    #[inline]
    fn parameter(&mut self, node: &Node, buffer: &Arc<Buffer>, access: Access) -> ValueId {
        self.frame.buffers.push(buffer.clone());
        self.tape.parameter(node.dtype, &node.shape, Parameter { access, misalignment: buffer.misalignment() as u8 })
    }

    #[inline(always)]
    fn operation(&mut self, node: &Arc<Node>, op: &Op, operands: &[Source]) -> ValueId {
        let Op::Element(op, dtype) = *op else { return self.other_operation(node, op, operands) };
        let mut ids = [ValueId::new(0); 3];
        for (id, operand) in ids.iter_mut().zip(operands) {
            *id = self.operand(operand, dtype);
        }
        self.tape.element(op, node.dtype, &ids[..operands.len()])
    }

    fn other_operation(&mut self, node: &Arc<Node>, op: &Op, operands: &[Source]) -> ValueId {
        let dtype = node.dtype;
        let type_of = |nth: usize| if let Op::Call(callee) = op { callee.function.parameters()[nth] } else { dtype };
        let ids: SmallVec<[ValueId; 4]> =
            operands.iter().enumerate().map(|(nth, operand)| self.operand(operand, type_of(nth))).collect();
        let tape = &mut self.tape;
        match *op {
            Op::Element(..) => unreachable!("it is recorded by itself"),
            Op::Fill => tape.view(ids[0], &Window::whole(&[]).broadcast(&node.shape)),
            Op::Iota => tape.iota(dtype, node.size()),
            Op::Call(ref callee) => tape.call(**callee, dtype, &ids),
            Op::View(ref window) => tape.view(ids[0], window),
            Op::Reshape => tape.reshape(ids[0], &node.shape),
            Op::Roll { axis, shift } => tape.roll(ids[0], axis, shift),
            Op::Update(ref region) => tape.update(ids[0], region, ids[1]),
            Op::Overlay(ref region) => tape.overlay(ids[0], region, ids[1]),
            Op::Scatter(op) if self.gpu.is_some() => {
                let [base, places] = [0, 2].map(|nth| operands[nth].node().expect("both are arrays"));
                self.scatter_on_gpu(op, base, places, [ids[0], ids[1], ids[2]])
            }
            Op::Scatter(op) => tape.scatter(op, [ids[0], ids[1], ids[2]]),
            Op::Reduce(op, axes) => tape.reduce(op, dtype, ids[0], axes),
            Op::Index(extent, ref check) => {
                let is_checked = check.is_some() && node.checks.get().is_none();
                self.checks.extend(is_checked.then(|| node.clone()));
                tape.index(dtype, ids[0], extent, is_checked)
            }
            Op::Gather(ref choice) => tape.gather(dtype, &choice.0, &choice.1, &ids),
            Op::Routine(routine) => {
                // On an automatic queue a transform has roots, which only a GPU takes, and a sort ranks, which only the host does.
                let is_spare = match routine {
                    Routine::Fourier { .. } => node.queue.automatic.is_some() && self.gpu.is_none(),
                    Routine::Sort { .. } => self.gpu.is_some(),
                    _ => false,
                };
                tape.routine(routine, dtype, &node.shape, if is_spare { &ids[..1] } else { &ids })
            }
            Op::Placeholder(_) | Op::Unfinished(_) => {
                self.obstacle = Some(op.clone());
                tape.parameter(dtype, &node.shape, Parameter { access: Access::Read, misalignment: 0 })
            }
        }
    }

    /// An operand, which has `dtype` if it is a scalar.
    #[inline(always)]
    fn operand(&mut self, operand: &Source, dtype: DType) -> ValueId {
        match *operand {
            Source::Node(ref operand) => self.ids[place(operand)],
            Source::Scalar(bits) => self.scalar(bits, dtype),
        }
    }

    #[inline(always)]
    pub(super) fn scalar(&mut self, bits: u64, dtype: DType) -> ValueId {
        // A scalar's type is a public field, so its bits may be those of a wider one.
        self.frame.scalars.push(bits & frit_ir::Type::of(dtype.real()).ones());
        self.tape.scalar(dtype)
    }
}

/// Roughly the instructions that a pending node takes, unless it takes none.
fn work_of(visit: &Visit) -> Option<f64> {
    let operands: Vec<&Arc<Node>> = visit.operands().iter().filter_map(Source::node).collect();
    let size = visit.node.size();
    let work = match *visit.op().filter(|op| !op.is_free())? {
        Op::Element(op, _) => size.saturating_mul(op.cost() as usize),
        Op::Routine(routine) => nanoseconds_of(routine, &operands, size).saturating_mul(INSTRUCTIONS_PER_NANOSECOND),
        Op::Reduce(..) => operands.first()?.size(),
        Op::Update(_) | Op::Scatter(_) => operands.last()?.size(),
        _ => size,
    };
    Some(work.max(1) as f64)
}

/// What an evaluation may do with a node that is computed, whose buffer has so many references.
#[inline]
fn access(visit: &Visit, references: usize) -> Access {
    if visit.node.may_be_shared() {
        Access::Borrow
    } else if visit.fate == Fate::Dies && references == 1 {
        Access::Consume
    } else {
        Access::Read
    }
}
