//! Splits a cluster into the body of a spec, which has no numbers but small ones, and the arguments of one launch.

mod ids;
pub(crate) mod inlined;
mod items;
pub(crate) mod nest;
pub(crate) mod overlapped;
pub(crate) mod spec;
mod traffic;

use foldhash::HashMap;
use frit_ir::{Capabilities, DType, Type};
use index_vec::IndexVec;

use crate::computation::{Dims, MOST_SHORT_STRIDE, ScalarId};
use crate::cut::cluster::{Cluster, Definition, Item, Location};
use crate::cut::index::{self, AtomId, Bound, Index, ItemId, Substitution};
use crate::graph::Graph;
use crate::graph::reduction::Style;
use crate::operation::{ElementOp, MOST_ORDERED, ScatterOp};
use crate::size::Size;
use spec::{
    Argument, ArgumentId, Atom, Axis, BATCH, Body, COLUMN, Divisor, INNER, Linear, LinearId, Loop, Number, PointerId,
    ROW, SpecAtomId, Term, TermId, TermOp, WIDE_SIZE,
};
pub(crate) use traffic::Traffic;

/// A short inner loop is unrolled if that leaves the kernel with at most this many instructions. A CPU, which would
/// otherwise gather, takes twice as many.
pub(crate) const MOST_UNROLLED_COST: u64 = 1024;

/// Fewer elements than this aren't worth a kernel for their own length of row, unless it is at most half of that.
pub(crate) const LEAST_UNROLLED_SIZE: usize = 1 << 12;

/// A CPU's kernel of that size knows any stride up to this one, as that of one coordinate of points or one colour of pixels.
const MOST_FIELDS: usize = 4;

/// A load or a store, with its numbers.
pub(crate) struct Access {
    pub location: Location,
    pub index: Index,
    pub dtype: DType,
    /// The term, if this is a load.
    pub term: Option<TermId>,
}

impl Access {
    /// Whether another access is to the same buffer, with elements of the same type.
    pub fn has_array_of(&self, other: &Self) -> bool {
        self.dtype == other.dtype
            && match (&self.location, &other.location) {
                (Location::Input(ours), Location::Input(theirs)) => ours.buffer == theirs.buffer,
                (ours, theirs) => ours == theirs,
            }
    }

    /// The constant of its index, counted from the start of that buffer.
    pub fn start(&self) -> Size {
        let offset = if let Location::Input(input) = &self.location { input.layout.offset } else { Size::ZERO };
        offset + self.index.constant
    }
}

pub(crate) struct Description<'a> {
    pub cluster: &'a Cluster,
    /// The atom of each of the spec's axes, if it has one.
    pub axes: Vec<Option<AtomId>>,
    pub body: Body,
    pub accesses: Vec<Access>,
    /// Each buffer argument, with its offset in bytes.
    pub buffers: IndexVec<PointerId, (Location, Size)>,
    pub arguments: IndexVec<ArgumentId, Argument>,
    /// Each term that is a bound, and that bound in the merged axes.
    pub bounds: Vec<(TermId, Bound)>,
    /// What each of the spec's atoms is in the cluster.
    pub atoms: IndexVec<SpecAtomId, AtomId>,
    substitution: Substitution,
    /// The strides that step over an axis, or over the parts of a complex number. On a CPU, short ones are classes.
    short_strides: Vec<Size>,
    /// The terms of each item that has been added.
    parts: IndexVec<ItemId, Dims<TermId>>,
    linears: HashMap<Index, LinearId>,
    /// The linears of imaginary parts, by those of the real ones.
    imaginary_linears: HashMap<LinearId, LinearId>,
    is_simd: bool,
    terms: HashMap<(TermOp, DType, Dims<TermId>), TermId>,
    scalars: HashMap<ScalarId, ArgumentId>,
    extents: HashMap<Size, Number>,
}

impl<'a> Description<'a> {
    /// `groups` are the axes to merge into the batch, the row and the column.
    pub fn new(graph: &Graph, cluster: &'a mut Cluster, groups: [&[AtomId]; 3], device: &Capabilities) -> Self {
        let inner = cluster.inner.as_ref().map(|inner| inner.axes.clone()).unwrap_or_default();
        let (merged, substitution) = cluster.space.merge(&[groups[0], groups[1], groups[2], &inner]);
        let cluster = &*cluster;
        let axes: Vec<_> = merged.into_iter().chain(cluster.serial.iter().map(|serial| Some(serial.axis))).collect();
        let extents = axes.iter().flatten().chain(&cluster.axes).map(|&axis| cluster.space.extent(axis));
        let parts = cluster.items.iter().map(|item| graph.nodes[item.node].dtype.parts()).max();
        let short_strides = extents.chain(parts.map(Size::from)).filter(|_| device.is_simd()).collect();
        let reach = |item: &Item| match &item.definition {
            Definition::Load(Location::Input(input), _) => input.layout.span().at_least(graph.nodes[item.node].size()),
            _ => graph.nodes[item.node].size(),
        };
        let target =
            graph.target.iter().map(|target| target.region.layout.span() * graph.nodes[target.source].dtype.parts());
        let reaches = cluster.items.iter().map(|item| reach(item).saturating_mul(graph.nodes[item.node].dtype.parts()));
        let wide = reaches.chain(target).fold(Size::ZERO, Size::at_least) >= WIDE_SIZE;
        let in_order = device.runs_in_order && cluster.scatter().is_some_and(|op| op != ScatterOp::Any);
        let body = Body { wide, in_order, terms: IndexVec::with_capacity(cluster.items.len()), ..Body::default() };
        let mut this = Self {
            cluster,
            axes,
            body,
            accesses: Vec::new(),
            buffers: IndexVec::new(),
            arguments: IndexVec::new(),
            bounds: Vec::new(),
            atoms: IndexVec::new(),
            substitution,
            short_strides,
            parts: cluster.items.iter().map(|_| Dims::new()).collect(),
            linears: HashMap::default(),
            imaginary_linears: HashMap::default(),
            is_simd: device.is_simd(),
            terms: HashMap::with_capacity_and_hasher(cluster.items.len(), Default::default()),
            scalars: HashMap::default(),
            extents: HashMap::default(),
        };
        this.add_loops();
        this.add_items(graph);
        this.body.results = cluster.operand.map(|item| this.parts[item].clone()).unwrap_or_default();
        for output in &cluster.outputs {
            let node = &graph.nodes[cluster.items[output.item].node];
            let streaming = !graph.is_in_wavefront
                && matches!(output.location, Location::Stored(_))
                && !node.dtype.is_complex()
                && outgrows_caches(node.bytes(), device);
            this.add_output(output, node.dtype, streaming);
        }
        this
    }

    /// The extent of one of the spec's axes.
    pub fn extent(&self, axis: Axis) -> Size {
        self.axes[axis].map_or(Size::ONE, |atom| self.cluster.space.extent(atom))
    }

    /// The elements that an access moves by along one of the spec's axes.
    pub fn step(&self, access: &Access, axis: Axis) -> Size {
        self.axes[axis].map_or(Size::ZERO, |atom| access.index.coefficient(atom))
    }

    /// The bytes that an access goes through, leaving aside the serial loops.
    pub fn bytes_of(&self, access: &Access) -> Size {
        let moving = self.axes[..=INNER.index()].iter().flatten().filter(|&&atom| access.index.coefficient(atom) != 0);
        moving.fold(access.dtype.size().into(), |bytes: Size, &atom| {
            bytes.saturating_mul(self.cluster.space.extent(atom))
        })
    }

    /// Whether that is more than a CPU's caches hold.
    pub fn is_large(&self, access: &Access, device: &Capabilities) -> bool {
        outgrows_caches(self.bytes_of(access), device)
    }

    fn add_loops(&mut self) {
        for axis in (INNER.index()..self.axes.len()).map(Axis::new) {
            let extent = self.extent(axis);
            let inner = self.cluster.inner.as_ref().filter(|_| axis == INNER);
            let unrolled = match inner {
                Some(inner) => {
                    let is_small =
                        || self.cluster.cost <= MOST_UNROLLED_COST * if self.is_simd { 2 } else { 1 } || extent <= 4;
                    inner.style == Style::Serial && inner.limit.is_none() && extent <= MOST_ORDERED && is_small()
                }
                None => axis > INNER && self.cluster.serial[axis.loop_index() - 1].is_unrolled,
            };
            let described = (axis != INNER || inner.is_some()).then(|| Loop {
                extent: if unrolled { Number::Fixed(extent.fixed()) } else { self.number(extent) },
                limit: inner.and_then(|inner| inner.limit.as_ref()).map(|limit| self.merged_linear(limit)),
            });
            self.body.loops.push(described);
        }
    }

    fn term(&mut self, op: TermOp, dtype: DType, operands: Dims<TermId>) -> TermId {
        let body = &mut self.body;
        *self.terms.entry((op, dtype, Dims::from_slice(&operands))).or_insert_with(|| {
            let linear = match op {
                TermOp::Load { index, .. } | TermOp::Position(index) | TermOp::Within(index, _) => {
                    Some(&body.linears[index])
                }
                _ => None,
            };
            let needs = linear.map(|linear| linear.needs.clone()).unwrap_or_default();
            let mut axes =
                operands.iter().fold(linear.map_or(0, |linear| linear.axes), |axes, &id| axes | body.terms[id].axes);
            let mut phase = operands.iter().chain(&needs).map(|&id| body.terms[id].phase).max().unwrap_or(0);
            if let TermOp::Given(_) = op {
                axes = BATCH.bit() | ROW.bit() | COLUMN.bit();
            } else if let TermOp::Reduce { axis, position, .. } = op {
                let limit = body.loops[axis.loop_index()].and_then(|described| described.limit);
                axes |= limit.into_iter().chain([position]).fold(0, |axes, id| axes | body.linears[id].axes);
                axes &= !axis.bit();
                phase += 1;
            }
            body.terms.push(Term { op, dtype, operands, needs, axes, phase })
        })
    }

    fn all_hold(&mut self, bounds: &[Bound]) -> Option<TermId> {
        bounds.iter().fold(None, |before, bound| {
            let merged = Bound { index: self.substitution.apply(&bound.index), ..*bound };
            let op = TermOp::Within(self.linear(&merged.index), self.limit(bound.extent));
            let next = self.body.terms.next_idx();
            let holds = self.term(op, DType::Bool, Dims::new());
            self.bounds.extend((holds == next).then_some((holds, merged)));
            let both =
                |before| self.term(TermOp::Element(ElementOp::And), DType::Bool, Dims::from_slice(&[before, holds]));
            Some(before.map_or(holds, both))
        })
    }

    /// The buffer argument and the linear of an access. The constant goes into the buffer's address, so that
    /// neighbouring accesses share their index.
    fn access(
        &mut self,
        location: &Location,
        index: &Index,
        dtype: DType,
        written: bool,
    ) -> (PointerId, LinearId, Access) {
        let index = self.substitution.apply(index);
        let moves = index.constant.abs() < if self.body.wide { 1 << 56 } else { WIDE_SIZE as u64 / 2 };
        let offset = if moves { index.constant } else { Size::ZERO };
        let linear = self.linear(&Index { constant: index.constant - offset, ..index.clone() });
        let buffer = self.buffer(location, offset * dtype.size(), dtype, written);
        (buffer, linear, Access { location: location.clone(), index, dtype, term: None })
    }

    /// The same for one part of an element. A CPU takes both parts of complex numbers with whole vectors if it sees that they
    /// are neighbours, so there they share their buffer argument.
    fn access_of_part(
        &mut self,
        (location, index): (&Location, &Index),
        (dtype, part): (DType, usize),
        written: bool,
    ) -> (PointerId, LinearId, Access) {
        if part == 1 && self.is_simd {
            let (buffer, real, mut access) = self.access(location, &index.of_part(dtype, 0), dtype.real(), written);
            if self.body.linears[real].constant == Number::Fixed(0) {
                let imaginary = Linear { constant: Number::Fixed(1), ..self.body.linears[real].clone() };
                let linear = *self.imaginary_linears.entry(real).or_insert_with(|| self.body.linears.push(imaginary));
                access.index.constant += Size::ONE;
                return (buffer, linear, access);
            }
        }
        self.access(location, &index.of_part(dtype, part), dtype.real(), written)
    }

    fn buffer(&mut self, location: &Location, offset: Size, dtype: DType, written: bool) -> PointerId {
        let argument = (location.clone(), offset);
        self.buffers.position(|known| *known == argument).unwrap_or_else(|| {
            self.buffers.push(argument);
            self.body.buffers.push((dtype, written))
        })
    }

    fn merged_linear(&mut self, index: &Index) -> LinearId {
        self.linear(&self.substitution.apply(index))
    }

    fn linear(&mut self, index: &Index) -> LinearId {
        if let Some(&known) = self.linears.get(index) {
            return known;
        }
        let mut terms: Vec<_> = index.terms.iter().map(|&(atom, factor)| (self.atom(atom), factor)).collect();
        terms.sort_by_key(|&(atom, _)| self.body.axes_of(atom));
        let axes = terms.iter().fold(0, |axes, &(atom, _)| axes | self.body.axes_of(atom));
        let constant = if index.constant == 0 { Number::Fixed(0) } else { self.number(index.constant) };
        let class = |(atom, factor): (SpecAtomId, Size)| {
            // A CPU picks elements that lie close together from whole vectors, if it knows how close.
            let is_short =
                || matches!(self.body.atoms[atom], Atom::Axis(COLUMN | INNER)) && self.is_short_stride(factor);
            (
                atom,
                if factor == 1 || factor == -1 || is_short() {
                    Number::Fixed(factor.fixed())
                } else {
                    self.number(factor)
                },
            )
        };
        let terms = terms.into_iter().map(class).collect();
        let items = self.cluster.space.items_in(std::iter::once(index));
        let needs = items.into_iter().map(|item| self.parts[item][0]).collect();
        let id = self.body.linears.push(Linear { constant, terms, axes, needs });
        self.linears.insert(index.clone(), id);
        id
    }

    fn is_short_stride(&self, stride: Size) -> bool {
        let is_worth_it = || stride <= MOST_SHORT_STRIDE / 2 || self.cluster.work >= LEAST_UNROLLED_SIZE;
        let is_field = || stride > 1 && stride <= MOST_FIELDS && self.cluster.size() >= LEAST_UNROLLED_SIZE;
        self.is_simd
            && stride <= MOST_SHORT_STRIDE
            && (is_field() || self.short_strides.contains(&stride) && is_worth_it())
    }

    fn axis_of(&self, atom: AtomId) -> Axis {
        let found = self.axes.iter().position(|&axis| axis == Some(atom));
        Axis::new(found.expect("every axis is merged into one of the spec's"))
    }

    fn atom(&mut self, id: AtomId) -> SpecAtomId {
        if let Some(known) = self.atoms.position(|&known| known == id) {
            return known;
        }
        let atom = match self.cluster.space.atom(id) {
            index::Atom::Axis(_) => Atom::Axis(self.axis_of(id)),
            index::Atom::Quotient(index, divisor) => Atom::Quotient(self.linear(index), self.divisor(*divisor)),
            index::Atom::Negative(index) => Atom::Negative(self.linear(index)),
            index::Atom::Choice(choice) => {
                let (bound, indices) = &**choice;
                Atom::Choice(
                    self.linear(&bound.index),
                    self.limit(bound.extent),
                    indices.each_ref().map(|index| self.linear(index)),
                )
            }
            index::Atom::Item(item, _) => Atom::Term(self.parts[*item][0]),
        };
        self.body.atoms.push(atom);
        self.atoms.push(id)
    }

    fn argument(&mut self, ty: Type, argument: Argument) -> ArgumentId {
        self.body.scalars.push(ty);
        self.arguments.push(argument)
    }

    /// A new argument that only the launch knows.
    pub fn of_launch(&mut self, argument: Argument) -> Number {
        Number::Argument(self.argument(self.body.index_type(), argument))
    }

    /// A new argument with this value.
    pub fn number(&mut self, value: impl Into<Size>) -> Number {
        let ty = self.body.index_type();
        Number::Argument(self.argument(ty, Argument::Size(value.into(), ty)))
    }

    /// The same for the extent of a bound, which others may share.
    fn limit(&mut self, extent: Size) -> Number {
        let known = self.extents.get(&extent).copied();
        let number = known.unwrap_or_else(|| self.number(extent));
        *self.extents.entry(extent).or_insert(number)
    }

    /// The arguments for dividing by a value. The multiplier errs by less than 2^-shift, and a numerator has one bit
    /// fewer than its type, so the quotient is exact.
    pub fn divisor(&mut self, value: Size) -> Divisor {
        let shift = value.log2_ceil();
        let multiplier = value.reciprocal(shift + (self.body.index_type().bits() - 1));
        Divisor { value: self.number(value), multiplier: self.number(multiplier), shift: self.number(shift) }
    }
}

/// Whether so many bytes are more than a CPU's caches hold.
pub(crate) fn outgrows_caches(bytes: Size, device: &Capabilities) -> bool {
    device.streaming_bytes.is_some_and(|least| bytes >= least)
}
