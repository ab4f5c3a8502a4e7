//! The tape: a pending graph, flattened. It is also the key of its plan, so it is quick to write, hash and compare.
//!
//! It holds everything that the planner may know. Buffers, their offsets and the values of scalars are left out, and
//! come with each launch. No array on a tape is empty.

use std::hash::{Hash, Hasher};

use frit_ir::DType;

use crate::graph::{Input, Kind, Node};
use crate::reduction::Reduction;
use crate::{Callee, Dims, ElementOp, Layout, ReduceOp, Routine, ScatterOp, Window, WindowAxis};

/// The widest access that a kernel makes. Whether an input starts at a multiple of this is part of the tape.
pub(crate) const ACCESS_BYTES: usize = 16;

const NO_OPERAND: u32 = u32::MAX;

/// An array on a [`Tape`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TapeId(pub u32);

/// Array operations in an order in which they can run, and the results that are wanted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tape {
    entries: Vec<Entry>,
    /// The shapes and other parameters of the entries, one after the other.
    numbers: Vec<isize>,
    /// What each call calls.
    callees: Vec<Callee>,
    /// Whether the results will be read again while they are in a CPU's cache, however large they are.
    pub is_read_soon: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Entry {
    op: Op,
    dtype: DType,
    /// Those that it doesn't have are [`NO_OPERAND`].
    operands: [u32; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Op {
    Input,
    Scalar,
    Iota,
    Element(ElementOp),
    /// Its operands are among the numbers.
    Call,
    View,
    Reshape,
    Roll,
    Update,
    Reduce(ReduceOp),
    Index,
    /// Its operands are among the numbers.
    Gather,
    Routine(Routine),
    Output,
    Target,
    Scatter(ScatterOp),
}

impl Hash for Entry {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let op = if let Op::Element(op) = self.op { op as u64 } else { 255 };
        let [a, b, _] = self.operands.map(u64::from);
        state.write_u64(op << 56 ^ (self.dtype as u64) << 48 ^ a << 24 ^ b);
    }
}

/// What a tape asks for, with its nodes by their ids.
#[derive(Default)]
pub(crate) struct Request {
    pub nodes: Vec<Option<Node>>,
    pub outputs: Vec<usize>,
    /// A node, and the region that it is written to.
    pub target: Option<(usize, Input)>,
    /// The positions in the target, if it is written by a scatter.
    pub scatter: Option<(usize, ScatterOp)>,
}

impl Tape {
    /// Empties the tape, keeping its memory.
    pub fn clear(&mut self) {
        self.entries.clear();
        self.numbers.clear();
        self.callees.clear();
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline(always)]
    fn push(&mut self, op: Op, dtype: DType, ids: &[TapeId]) -> TapeId {
        let id = |position: usize| ids.get(position).map_or(NO_OPERAND, |id| id.0);
        self.entries.push(Entry { op, dtype, operands: [id(0), id(1), id(2)] });
        TapeId(self.entries.len() as u32 - 1)
    }

    fn push_like(&mut self, op: Op, ids: &[TapeId]) -> TapeId {
        self.push(op, self.entries[ids[0].0 as usize].dtype, ids)
    }

    fn push_shape(&mut self, shape: &[usize]) {
        self.numbers.push(shape.len() as isize);
        self.numbers.extend(shape.iter().map(|&extent| extent as isize));
    }

    fn push_operands(&mut self, operands: &[TapeId]) {
        self.numbers.push(operands.len() as isize);
        self.numbers.extend(operands.iter().map(|id| id.0 as isize));
    }

    fn push_layout(&mut self, dtype: DType, buffer: usize, layout: &Layout) {
        self.push_shape(&layout.shape);
        self.numbers.extend_from_slice(&layout.strides);
        self.numbers.extend([buffer as isize, (layout.offset * dtype.size()).is_multiple_of(ACCESS_BYTES).into()]);
    }

    fn push_window(&mut self, window: &Window) {
        self.push_shape(&window.start);
        self.numbers.push(window.axes.len() as isize);
        self.numbers
            .extend(window.axes.iter().flat_map(|axis| [axis.extent as isize, axis.source as isize, axis.step]));
    }

    /// The next input. Inputs in the same buffer have the same `buffer`. `peers` are the earlier ones with its buffer,
    /// type and strides, each with its offset less this one's. The tape keeps those that lie a row away, as in a stencil.
    pub fn input(
        &mut self,
        dtype: DType,
        buffer: usize,
        layout: &Layout,
        peers: impl Iterator<Item = (usize, isize)>,
    ) -> TapeId {
        self.push_layout(dtype, buffer, layout);
        if let [rows @ .., _] = &layout.strides[..]
            && !rows.is_empty()
        {
            for (number, distance) in peers {
                if distance != 0 && rows.iter().any(|stride| stride.abs() == distance.abs()) {
                    self.numbers.extend([distance, number as isize]);
                }
            }
        }
        self.numbers.push(0);
        self.push(Op::Input, dtype, &[])
    }

    /// The next scalar. It has no axes, and is broadcast where an element-wise operation uses it.
    #[inline]
    pub fn scalar(&mut self, dtype: DType) -> TapeId {
        self.push(Op::Scalar, dtype, &[])
    }

    /// 0, 1, 2 and so on, cast to `dtype`.
    pub fn iota(&mut self, dtype: DType, len: usize) -> TapeId {
        self.push_shape(&[len]);
        self.push(Op::Iota, dtype, &[])
    }

    /// An element-wise operation with a result of `dtype`. Its operands have one shape, or no axes.
    #[inline]
    pub fn element(&mut self, op: ElementOp, dtype: DType, operands: &[TapeId]) -> TapeId {
        self.push(Op::Element(op), dtype, operands)
    }

    /// A result of a function, of `dtype`. Its operands have one shape, or no axes.
    pub fn call(&mut self, callee: Callee, dtype: DType, operands: &[TapeId]) -> TapeId {
        self.push_operands(operands);
        self.callees.push(callee);
        self.push(Op::Call, dtype, &[])
    }

    /// A view of an array.
    pub fn view(&mut self, source: TapeId, window: &Window) -> TapeId {
        self.push_window(window);
        self.push_like(Op::View, &[source])
    }

    /// The same elements, in row-major order, with another shape.
    pub fn reshape(&mut self, source: TapeId, shape: &[usize]) -> TapeId {
        self.push_shape(shape);
        self.push_like(Op::Reshape, &[source])
    }

    /// The array with each element moved up by `shift`, which is below the axis's extent, wrapping around.
    pub fn roll(&mut self, source: TapeId, axis: usize, shift: usize) -> TapeId {
        self.numbers.extend([axis as isize, shift as isize]);
        self.push_like(Op::Roll, &[source])
    }

    /// `base`, but with `source` in a region. The region has the source's shape, and no step but 1 or -1.
    pub fn update(&mut self, base: TapeId, region: &Window, source: TapeId) -> TapeId {
        self.push_window(region);
        self.push_like(Op::Update, &[base, source])
    }

    /// A reduction, which drops the axes whose bits are set in `axes`.
    pub fn reduce(&mut self, op: ReduceOp, dtype: DType, source: TapeId, axes: u32) -> TapeId {
        self.numbers.push(axes as isize);
        self.push(Op::Reduce(op), dtype, &[source])
    }

    /// Integers as positions in `0..extent`, of `dtype`; negative ones count from the end. One that is out of range gives
    /// 0. If this `is_checked`, the plan looks at all of them, and leaves a bad one in the next status word.
    pub fn index(&mut self, dtype: DType, integers: TapeId, extent: usize, is_checked: bool) -> TapeId {
        self.numbers.extend([extent as isize, is_checked.into()]);
        self.push(Op::Index, dtype, &[integers])
    }

    /// A view of the first operand, in which each of `axes` is chosen by one of the others. Those are values of
    /// [`index`](Self::index), with the view's rank, and on each axis its extent or 1.
    pub fn gather(&mut self, dtype: DType, window: &Window, axes: &[usize], operands: &[TapeId]) -> TapeId {
        self.push_operands(operands);
        self.push_window(window);
        self.push_shape(axes);
        self.push(Op::Gather, dtype, &[])
    }

    /// The result of a routine.
    pub fn routine(&mut self, routine: Routine, dtype: DType, shape: &[usize], operands: &[TapeId]) -> TapeId {
        self.push_shape(shape);
        self.push(Op::Routine(routine), dtype, operands)
    }

    /// Sends each element of the [target](Self::target)'s array to its position in the target, which is a whole buffer.
    /// One whose position is out of range is dropped.
    pub fn scatter(&mut self, op: ScatterOp, positions: TapeId) {
        self.push_like(Op::Scatter(op), &[positions]);
    }

    /// Asks for an array, row-major in a buffer of its own, as the next output.
    pub fn output(&mut self, array: TapeId) {
        self.push_like(Op::Output, &[array]);
    }

    /// Asks that an array be written to a region of an existing buffer, by the plan's last kernel.
    pub fn target(&mut self, array: TapeId, buffer: usize, region: &Layout) {
        self.push_layout(self.entries[array.0 as usize].dtype, buffer, region);
        self.push_like(Op::Target, &[array]);
    }

    pub(crate) fn read(&self) -> Request {
        let mut numbers = Numbers(self.numbers.iter());
        let mut request = Request::default();
        let (mut inputs, mut scalars, mut checks, mut callees) = (0.., 0.., 0.., self.callees.iter());
        for entry in &self.entries {
            let operands: Dims = match entry.op {
                Op::Call | Op::Gather => numbers.shape(),
                _ => entry.operands.iter().filter(|&&id| id != NO_OPERAND).map(|&id| id as usize).collect(),
            };
            let shapes = operands.iter().filter_map(|&id| request.nodes[id].as_ref()).map(|node| &node.shape);
            let source = shapes.rev().max_by_key(|shape| shape.len()).cloned().unwrap_or_default();
            let node = |kind, shape| Some(Node { kind, dtype: entry.dtype, shape, operands: operands.clone() });
            let node = match entry.op {
                Op::Input => {
                    let mut input = numbers.input(inputs.next().unwrap_or_default());
                    input.neighbours.extend(std::iter::from_fn(|| numbers.neighbour()));
                    let shape = input.layout.shape.clone();
                    node(Kind::Input(input), shape)
                }
                Op::Scalar => node(Kind::Scalar(scalars.next().unwrap_or_default()), Dims::new()),
                Op::Iota => node(Kind::Iota, numbers.shape()),
                Op::Element(op) => node(Kind::Element(op), source),
                Op::Call => node(Kind::Call(*callees.next().expect("a callee is pushed with its call")), source),
                Op::View => {
                    let window = numbers.window();
                    let shape = window.shape();
                    node(Kind::View(window), shape)
                }
                Op::Reshape => node(Kind::Reshape, numbers.shape()),
                Op::Roll => node(Kind::Roll { axis: numbers.count(), shift: numbers.count() }, source),
                Op::Update => {
                    let base = request.nodes[operands[0]].as_ref().map(|base| base.shape.clone());
                    node(Kind::Update(numbers.window()), base.unwrap_or_default())
                }
                Op::Reduce(op) => {
                    let reduction = Reduction::new(op, &source, numbers.count() as u32);
                    let shape = reduction.kept(&source);
                    node(Kind::Reduce(reduction), shape)
                }
                Op::Index => {
                    let (extent, check) =
                        (numbers.count(), (numbers.count() != 0).then(|| checks.next().unwrap_or_default()));
                    node(Kind::Index { extent, check }, source)
                }
                Op::Gather => {
                    let window = numbers.window();
                    let shape = window.shape();
                    node(Kind::Gather(window, numbers.shape()), shape)
                }
                Op::Routine(routine) => node(Kind::Routine(routine, Vec::new()), numbers.shape()),
                Op::Scatter(op) => {
                    request.scatter = Some((operands[0], op));
                    None
                }
                Op::Output => {
                    request.outputs.push(operands[0]);
                    None
                }
                Op::Target => {
                    request.target = Some((operands[0], numbers.input(0)));
                    None
                }
            };
            request.nodes.push(node);
        }
        request
    }
}

/// Reads parameters back in the order in which they were pushed.
struct Numbers<'a>(std::slice::Iter<'a, isize>);

impl Numbers<'_> {
    fn signed(&mut self) -> isize {
        *self.0.next().expect("an entry's numbers are pushed with it")
    }

    fn count(&mut self) -> usize {
        self.signed() as usize
    }

    fn shape(&mut self) -> Dims {
        (0..self.count()).map(|_| self.count()).collect()
    }

    fn window(&mut self) -> Window {
        let start = self.shape();
        let axes = (0..self.count()).map(|_| WindowAxis::new(self.count(), self.count(), self.signed())).collect();
        Window { axes, start }
    }

    fn input(&mut self, id: usize) -> Input {
        let shape = self.shape();
        let strides = shape.iter().map(|_| self.signed()).collect();
        let layout = Layout { shape, strides, offset: 0 };
        Input { id, layout, buffer: self.count(), aligned: self.signed() != 0, neighbours: Vec::new() }
    }

    fn neighbour(&mut self) -> Option<(usize, isize)> {
        let distance = self.signed();
        (distance != 0).then(|| (self.count(), distance))
    }
}
