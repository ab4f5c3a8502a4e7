//! Writes a walk onto a tape, and gathers what the tape leaves out: buffers, offsets and scalars.
//!
//! Views of a ready array become inputs of their own, so that a slice which moves doesn't change the tape.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use frit_fusion::{Layout, Tape, TapeId, Window};
use frit_runtime::Buffer;
use smallvec::SmallVec;

use super::keep::{self, Fate};
use super::node::{Node, Op, Source, State};
use super::walk::{States, Visit, place};
use crate::DType;

/// What goes with a tape.
#[derive(Default)]
pub(super) struct Recording {
    pub buffers: SmallVec<[Stored; 4]>,
    pub inputs: SmallVec<[Leaf; 4]>,
    pub scalars: SmallVec<[u64; 16]>,
    /// The nodes that the tape's outputs are for.
    pub outputs: SmallVec<[Arc<Node>; 2]>,
    pub target: Option<Leaf>,
    /// Nodes that are all of an existing buffer, and share it.
    shared: Vec<(Arc<Node>, usize)>,
    computed: Vec<(Arc<Node>, usize)>,
}

pub(super) struct Stored {
    pub buffer: Arc<Buffer>,
    pub bytes: usize,
    /// Whether nothing can read it after this evaluation.
    pub dies: bool,
}

/// Elements in one of the recording's buffers.
#[derive(Clone, PartialEq)]
pub(super) struct Leaf {
    pub buffer: usize,
    pub dtype: DType,
    pub layout: Layout,
}

/// What a visit has become.
#[derive(Clone, Copy)]
struct Recorded {
    /// A leaf goes onto the tape only when an operation needs it.
    id: Option<TapeId>,
    leaf: Option<u32>,
}

struct Recorder<'a> {
    tape: &'a mut Tape,
    recording: Recording,
    recorded: SmallVec<[Recorded; 40]>,
    leaves: SmallVec<[Leaf; 4]>,
    input_ids: SmallVec<[TapeId; 4]>,
}

impl Recording {
    /// Records the evaluation of `roots`.
    pub fn of_roots(states: &States, tape: &mut Tape, roots: &[&Arc<Node>], keep_held: bool) -> Self {
        let visits = states.walk(roots);
        let fates = keep::fates(&visits, roots.iter().map(|root| place(root)), keep_held);
        Recorder::new(tape, &visits, &fates).recording
    }

    /// Records writing `source` to a region of `base`, which is ready. Both are referred to by the assignment.
    pub fn of_write(
        states: &States,
        tape: &mut Tape,
        [base, source]: [&Arc<Node>; 2],
        region: &Window,
        keep_held: bool,
    ) -> Self {
        let mut visits = states.walk(&[base, source]);
        [base, source].iter().for_each(|operand| visits[place(operand)].references += 1);
        let mut recorder = Recorder::new(tape, &visits, &keep::fates(&visits, std::iter::empty(), keep_held));
        let target = Leaf { layout: recorder.leaves[0].layout.view(region), ..recorder.leaves[0] };
        let source = recorder.id(place(source));
        recorder.tape.target(source, target.buffer, &target.layout);
        Self { target: Some(target), ..recorder.recording }
    }

    /// Gives the stored nodes their buffers, once the launches are queued.
    pub fn finish(self, states: &mut States, outputs: &[Arc<Buffer>]) {
        for (node, buffer) in self.outputs.iter().zip(outputs) {
            states.set_ready(node, buffer.clone());
        }
        for (node, buffer) in &self.shared {
            states.set_ready(node, self.buffers[*buffer].buffer.clone());
        }
        for (node, elements) in &self.computed {
            node.computed.store(node.computed.load(Relaxed).saturating_add(*elements), Relaxed);
        }
    }
}

impl Leaf {
    /// The first element's place in the buffer, in bytes.
    pub fn start(&self) -> isize {
        (self.layout.offset * self.dtype.size()) as isize
    }
}

impl<'a> Recorder<'a> {
    #[inline]
    fn new(tape: &'a mut Tape, visits: &[Visit], fates: &[Fate]) -> Self {
        tape.clear();
        let (recording, recorded, leaves, input_ids) = Default::default();
        let mut this = Self { tape, recording, recorded, leaves, input_ids };
        for (place, (visit, &fate)) in visits.iter().zip(fates).enumerate() {
            this.record(visit, fate);
            if fate == Fate::Stored {
                this.store(visit.node, place);
            }
        }
        let computed = keep::computed_in_passing(visits, fates).into_iter();
        this.recording.computed = computed.map(|(place, elements)| (visits[place].node.clone(), elements)).collect();
        this
    }

    fn record(&mut self, visit: &Visit, fate: Fate) {
        let node = visit.node;
        let leaf = match visit.state {
            State::Ready(buffer) => Leaf {
                buffer: self.buffer(buffer, node, fate),
                dtype: node.dtype,
                layout: Layout::contiguous(&node.shape),
            },
            State::Pending(op, operands) => {
                let operand =
                    operands.first().and_then(Source::node).and_then(|operand| self.recorded[place(operand)].leaf);
                let operand = operand.map(|leaf| &self.leaves[leaf as usize]);
                match operand.and_then(|leaf| Some(Leaf { layout: op.fold(&leaf.layout, node)?, ..*leaf })) {
                    Some(leaf) => leaf,
                    None => {
                        let id = self.operation(node, op, operands);
                        return self.recorded.push(Recorded { id: Some(id), leaf: None });
                    }
                }
            }
        };
        self.recorded.push(Recorded { id: None, leaf: Some(self.leaves.len() as u32) });
        self.leaves.push(leaf);
    }

    fn buffer(&mut self, buffer: &Arc<Buffer>, node: &Node, fate: Fate) -> usize {
        let (buffers, is_shared) = (&mut self.recording.buffers, Arc::strong_count(buffer) > 1);
        let known = is_shared.then(|| buffers.iter().position(|known| Arc::ptr_eq(&known.buffer, buffer)));
        known.flatten().unwrap_or_else(|| {
            buffers.push(Stored {
                buffer: buffer.clone(),
                bytes: node.bytes(),
                dies: fate == Fate::Dies && !is_shared,
            });
            buffers.len() - 1
        })
    }

    #[inline]
    fn operation(&mut self, node: &Node, op: &Op, operands: &[Source]) -> TapeId {
        let mut ids = [TapeId(0); 3];
        for (id, operand) in ids.iter_mut().zip(operands) {
            *id = match *operand {
                Source::Node(ref operand) => self.id(place(operand)),
                Source::Scalar(dtype, bits) => {
                    self.recording.scalars.push(bits);
                    self.tape.scalar(dtype)
                }
            };
        }
        match *op {
            Op::Element(op) => self.tape.element(op, node.dtype, &ids[..operands.len()]),
            Op::Fill => self.tape.view(ids[0], &Window::whole(&[]).broadcast(&node.shape)),
            Op::Iota => self.tape.iota(node.dtype, node.size()),
            Op::View(ref window) => self.tape.view(ids[0], window),
            Op::Reshape => self.tape.reshape(ids[0], &node.shape),
            Op::Roll { axis, shift } => self.tape.roll(ids[0], axis.into(), shift),
            Op::Update(ref region) => self.tape.update(ids[0], region, ids[1]),
            Op::Reduce(op, axes) => self.tape.reduce(op, node.dtype, ids[0], axes),
        }
    }

    #[inline]
    fn id(&mut self, place: usize) -> TapeId {
        self.recorded[place].id.unwrap_or_else(|| self.input(place))
    }

    fn input(&mut self, place: usize) -> TapeId {
        let leaf = &self.leaves[self.recorded[place].leaf.expect("what isn't on the tape is a leaf") as usize];
        let known = self.recording.inputs.iter().position(|input| input == leaf);
        let id = known.map(|input| self.input_ids[input]).unwrap_or_else(|| {
            let id = self.tape.input(leaf.dtype, leaf.buffer, &leaf.layout);
            self.recording.inputs.push(leaf.clone());
            self.input_ids.push(id);
            id
        });
        *self.recorded[place].id.insert(id)
    }

    fn store(&mut self, node: &Arc<Node>, place: usize) {
        let leaf = self.recorded[place].leaf.map(|leaf| &self.leaves[leaf as usize]);
        match leaf
            .filter(|leaf| leaf.layout.is_contiguous() && node.bytes() == self.recording.buffers[leaf.buffer].bytes)
        {
            Some(whole) => {
                self.recording.buffers[whole.buffer].dies = false;
                self.recording.shared.push((node.clone(), whole.buffer));
            }
            None => {
                let id = self.id(place);
                self.tape.output(id);
                self.recording.outputs.push(node.clone());
            }
        }
    }
}
