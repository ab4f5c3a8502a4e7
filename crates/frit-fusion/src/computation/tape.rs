//! The tape: a computation without control flow, as the lazy graph writes it down.
//!
//! It is flat, so that it is quick to write, hash and compare. Its structure is the key of what has been compiled, and
//! its numbers are what guards look at. Only a miss in the cache reads it back.

use std::hash::{Hash, Hasher};

use frit_ir::DType;
use index_vec::IndexVec;

use super::{CheckId, Computation, Dims, Op, Parameter, ScalarId, Shape, Value, ValueId, View, ViewAxis, Window};
use crate::operation::{Callee, ElementOp, ReduceOp, Routine, ScatterOp};
use crate::size::Size;

const NO_OPERAND: u32 = u32::MAX;

/// A computation under construction. Each method adds the operation of its name, which [`Computation`] specifies.
#[derive(Clone, Default)]
pub struct Tape {
    pub(crate) structure: Structure,
    /// The extents, starts, steps and shifts, one after the other.
    pub(crate) numbers: Vec<i64>,
}

/// All of a [`Tape`] but its numbers.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Structure {
    entries: Vec<Entry>,
    /// The ranks, axes and further operands of the entries, one after the other.
    attributes: Vec<u32>,
    callees: Vec<Callee>,
    results: Vec<ValueId>,
    /// The number of each of the tape's first scalars and checks.
    first: [u32; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Entry {
    kind: Kind,
    dtype: DType,
    /// Those that it doesn't have are [`NO_OPERAND`].
    operands: [u32; 3],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Parameter(Parameter),
    Scalar,
    Iota,
    Element(ElementOp),
    /// Its operands are among the attributes, as are a gather's and a routine's.
    Call,
    Gather,
    View,
    Reshape,
    Roll(u8),
    Update,
    Overlay,
    Scatter(ScatterOp),
    Reduce(ReduceOp),
    Index {
        is_checked: bool,
    },
    Routine(Routine),
}

impl Hash for Structure {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        for entry in &self.entries {
            let op = if let Kind::Element(op) = entry.kind { op as u64 } else { 255 };
            let [a, b, _] = entry.operands.map(u64::from);
            state.write_u64(op << 56 ^ (entry.dtype as u64) << 48 ^ a << 24 ^ b);
        }
        self.attributes.hash(state);
    }
}

#[expect(missing_docs, reason = "the operations are specified with the computation")]
impl Tape {
    /// Empties the tape, keeping its memory.
    pub fn clear(&mut self) {
        let Structure { entries, attributes, callees, results, first } = &mut self.structure;
        entries.clear();
        attributes.clear();
        callees.clear();
        results.clear();
        *first = [0; 2];
        self.numbers.clear();
    }

    /// Has the tape's scalars and checks follow so many of another's, for a region of the same computation.
    pub fn follow(&mut self, scalars: usize, checks: usize) {
        self.structure.first = [scalars as u32, checks as u32];
    }

    /// What has been written, with constant sizes.
    pub fn computation(&self) -> Computation {
        let sizes: Vec<Size> = self.numbers.iter().map(|&number| number.into()).collect();
        self.structure.read(&sizes)
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, dtype: DType, ids: &[ValueId]) -> ValueId {
        debug_assert!(ids.len() <= 3, "more operands go among the attributes");
        let id = |position: usize| ids.get(position).map_or(NO_OPERAND, |id| id.raw());
        let entries = &mut self.structure.entries;
        entries.push(Entry { kind, dtype, operands: [id(0), id(1), id(2)] });
        ValueId::from_raw_unchecked(entries.len() as u32 - 1)
    }

    fn push_like(&mut self, kind: Kind, ids: &[ValueId]) -> ValueId {
        self.push(kind, self.structure.entries[ids[0].index()].dtype, ids)
    }

    fn push_shape(&mut self, shape: &[usize]) {
        self.structure.attributes.push(shape.len() as u32);
        self.numbers.extend(shape.iter().map(|&extent| extent as i64));
    }

    fn push_list(&mut self, list: impl ExactSizeIterator<Item = usize>) {
        self.structure.attributes.push(list.len() as u32);
        self.structure.attributes.extend(list.map(|item| item as u32));
    }

    fn push_window(&mut self, window: &Window) {
        self.push_shape(&window.start);
        self.push_list(window.axes.iter().map(|axis| axis.source));
        window.axes.iter().for_each(|axis| self.numbers.extend([axis.extent as i64, axis.step as i64]));
    }

    pub fn parameter(&mut self, dtype: DType, shape: &[usize], parameter: Parameter) -> ValueId {
        self.push_shape(shape);
        self.push(Kind::Parameter(parameter), dtype, &[])
    }

    /// The next scalar.
    #[inline]
    pub fn scalar(&mut self, dtype: DType) -> ValueId {
        self.push(Kind::Scalar, dtype, &[])
    }

    pub fn iota(&mut self, dtype: DType, len: usize) -> ValueId {
        self.push_shape(&[len]);
        self.push(Kind::Iota, dtype, &[])
    }

    #[inline]
    pub fn element(&mut self, op: ElementOp, dtype: DType, operands: &[ValueId]) -> ValueId {
        self.push(Kind::Element(op), dtype, operands)
    }

    pub fn call(&mut self, callee: Callee, dtype: DType, operands: &[ValueId]) -> ValueId {
        self.push_list(operands.iter().map(|id| id.index()));
        self.structure.callees.push(callee);
        self.push(Kind::Call, dtype, &[])
    }

    pub fn view(&mut self, source: ValueId, window: &Window) -> ValueId {
        self.push_window(window);
        self.push_like(Kind::View, &[source])
    }

    pub fn reshape(&mut self, source: ValueId, shape: &[usize]) -> ValueId {
        self.push_shape(shape);
        self.push_like(Kind::Reshape, &[source])
    }

    pub fn roll(&mut self, source: ValueId, axis: u8, shift: usize) -> ValueId {
        self.numbers.push(shift as i64);
        self.push_like(Kind::Roll(axis), &[source])
    }

    pub fn update(&mut self, base: ValueId, region: &Window, source: ValueId) -> ValueId {
        self.push_window(region);
        self.push_like(Kind::Update, &[base, source])
    }

    pub fn overlay(&mut self, base: ValueId, region: &Window, source: ValueId) -> ValueId {
        self.push_window(region);
        self.push_like(Kind::Overlay, &[base, source])
    }

    pub fn scatter(&mut self, op: ScatterOp, [base, values, positions]: [ValueId; 3]) -> ValueId {
        self.push_like(Kind::Scatter(op), &[base, values, positions])
    }

    pub fn reduce(&mut self, op: ReduceOp, dtype: DType, source: ValueId, axes: u32) -> ValueId {
        self.structure.attributes.push(axes);
        self.push(Kind::Reduce(op), dtype, &[source])
    }

    /// If it `is_checked`, it has the next check.
    pub fn index(&mut self, dtype: DType, integers: ValueId, extent: usize, is_checked: bool) -> ValueId {
        self.numbers.push(extent as i64);
        self.push(Kind::Index { is_checked }, dtype, &[integers])
    }

    pub fn gather(&mut self, dtype: DType, window: &Window, axes: &[usize], operands: &[ValueId]) -> ValueId {
        self.push_list(operands.iter().map(|id| id.index()));
        self.push_window(window);
        self.push_list(axes.iter().copied());
        self.push(Kind::Gather, dtype, &[])
    }

    pub fn routine(&mut self, routine: Routine, dtype: DType, shape: &[usize], operands: &[ValueId]) -> ValueId {
        self.push_list(operands.iter().map(|id| id.index()));
        self.push_shape(shape);
        self.push(Kind::Routine(routine), dtype, &[])
    }

    /// Asks for an array, row-major in a buffer that it fills, as the next result.
    pub fn result(&mut self, array: ValueId) {
        self.structure.results.push(array);
    }
}

impl Structure {
    /// The number of operations.
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn writes(&self) -> usize {
        self.entries.iter().filter(|entry| matches!(entry.kind, Kind::Update | Kind::Scatter(_))).count()
    }

    /// The computation, with these sizes for the tape's numbers.
    pub(crate) fn read(&self, sizes: &[Size]) -> Computation {
        let mut reader = Reader { attributes: self.attributes.iter(), sizes: sizes.iter() };
        let mut computation =
            Computation { values: IndexVec::with_capacity(self.entries.len()), results: self.results.clone() };
        let mut scalars = (self.first[0]..).map(ScalarId::from_raw);
        let mut checks = (self.first[1]..).map(CheckId::from_raw);
        let mut callees = self.callees.iter();
        for entry in &self.entries {
            let operands: Dims<ValueId> = match entry.kind {
                Kind::Call | Kind::Gather | Kind::Routine(_) => reader.list().into_iter().map(ValueId::new).collect(),
                _ => entry.operands.into_iter().filter(|&id| id != NO_OPERAND).map(ValueId::from_raw).collect(),
            };
            let mut shapes = operands.iter().map(|&id| &computation.values[id].shape);
            let first = || computation.values[operands[0]].shape.clone();
            let mut widest = || shapes.find(|shape| !shape.is_empty()).cloned().unwrap_or_default();
            let (op, shape) = match entry.kind {
                Kind::Parameter(parameter) => (Op::Parameter(parameter), reader.shape()),
                Kind::Scalar => (Op::Scalar(scalars.next().expect("it never ends")), Shape::new()),
                Kind::Iota => (Op::Iota, reader.shape()),
                Kind::Element(op) => (Op::Element(op), widest()),
                Kind::Call => (Op::Call(*callees.next().expect("a callee is pushed with its call")), widest()),
                Kind::View | Kind::Gather => {
                    let view = reader.view();
                    let shape = view.shape();
                    (if entry.kind == Kind::View { Op::View(view) } else { Op::Gather(view, reader.list()) }, shape)
                }
                Kind::Reshape => (Op::Reshape, reader.shape()),
                Kind::Roll(axis) => (Op::Roll { axis: axis.into(), shift: reader.size() }, first()),
                Kind::Update => (Op::Update(reader.view()), first()),
                Kind::Overlay => (Op::Overlay(reader.view()), first()),
                Kind::Scatter(op) => (Op::Scatter(op), first()),
                Kind::Reduce(op) => {
                    let axes = reader.attribute() as u32;
                    (Op::Reduce(op, axes), without_axes(&first(), axes))
                }
                Kind::Index { is_checked } => {
                    let check = if is_checked { checks.next() } else { None };
                    (Op::Index { extent: reader.size(), check }, first())
                }
                Kind::Routine(routine) => (Op::Routine(routine), reader.shape()),
            };
            computation.values.push(Value { op, dtype: entry.dtype, shape, operands });
        }
        computation
    }
}

/// A shape without the axes whose bits are set.
pub(super) fn without_axes(shape: &[Size], axes: u32) -> Shape {
    (0..shape.len()).filter(|axis| axes >> axis & 1 == 0).map(|axis| shape[axis]).collect()
}

/// Reads attributes and sizes back in the order in which they were pushed.
struct Reader<'a> {
    attributes: std::slice::Iter<'a, u32>,
    sizes: std::slice::Iter<'a, Size>,
}

impl Reader<'_> {
    fn attribute(&mut self) -> usize {
        *self.attributes.next().expect("an entry's attributes are pushed with it") as usize
    }

    fn size(&mut self) -> Size {
        *self.sizes.next().expect("an entry's numbers are pushed with it")
    }

    fn list(&mut self) -> Dims {
        (0..self.attribute()).map(|_| self.attribute()).collect()
    }

    fn shape(&mut self) -> Shape {
        (0..self.attribute()).map(|_| self.size()).collect()
    }

    fn view(&mut self) -> Box<View> {
        let start = self.shape();
        let sources = self.list();
        let axis = |source| ViewAxis { extent: self.size(), source, step: self.size() };
        Box::new(View { axes: sources.into_iter().map(axis).collect(), start })
    }
}
