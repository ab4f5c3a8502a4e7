//! A kernel without its numbers. Extents, strides, offsets and scalars are arguments, so a spec serves every launch
//! of its class, and is the key of the compiled kernel.

use std::hash::{Hash, Hasher};

use frit_ir::{DType, Type};
use index_vec::IndexVec;

pub(crate) use super::ids::{ArgumentId, Axis, BATCH, COLUMN, INNER, LinearId, PointerId, ROW, SpecAtomId, TermId};
use super::nest::Schedule;
use crate::computation::{Dims, ScalarId};
use crate::cut::index::AxisSet;
use crate::operation::{Callee, ElementOp, ReduceOp, ScatterOp};
use crate::size::Size;

/// Sizes from here on take 64-bit indices. It leaves room in 32 bits for an offset and a last step past the end.
pub(crate) const WIDE_SIZE: usize = 1 << 30;

/// The bytes that a CPU brings from memory at once.
pub(crate) const CACHE_LINE: usize = 64;

/// All that decides a kernel's code.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Spec {
    pub(crate) body: Body,
    pub(crate) schedule: Schedule,
}

/// What a kernel computes. Each list refers only to its own earlier entries.
#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Body {
    /// Whether indices need 64 bits.
    pub wide: bool,
    /// Whether the points are visited in row-major order, by one thread.
    pub in_order: bool,
    /// Set if several threads do so. Each then has a loop over its share of the schedule's work-groups, and a launch takes
    /// this range of the loop's turns.
    pub sharing: Option<([Number; 2], Sharing)>,
    /// Each buffer argument's type, and whether it is written.
    pub buffers: IndexVec<PointerId, (DType, bool)>,
    pub scalars: IndexVec<ArgumentId, Type>,
    pub linears: IndexVec<LinearId, Linear>,
    pub atoms: IndexVec<SpecAtomId, Atom>,
    /// The loop over each axis from [`INNER`] on.
    pub loops: Vec<Option<Loop>>,
    pub terms: IndexVec<TermId, Term>,
    pub stores: Vec<Store>,
    /// The parts of a routine's operand, if the body is one.
    pub results: Dims<TermId>,
    pub prefetches: Vec<Prefetch>,
    /// The terms that one pass of the inner loop leaves in local memory for later ones.
    pub kept: Vec<TermId>,
    /// Pairs of loads of which the first finds what the second found a row earlier. Unrolled rows share those.
    pub repeats: Vec<[TermId; 2]>,
}

/// How a CPU's threads share a scatter.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Sharing {
    /// Each of so many visits all points, for its own part of the target.
    Target(Number),
    /// Each copy of the target gets a `share` of the schedule's `groups`.
    Copies { groups: Number, share: Number },
}

/// Where a scalar argument comes from.
#[derive(Clone, Copy, Debug)]
pub enum Argument {
    /// A size, as an integer of this type.
    Size(Size, Type),
    /// One of the run's scalars.
    Scalar(ScalarId),
    /// The number of the host's threads. No result depends on it.
    Threads,
    /// The start of the range of turns that is launched.
    FirstTurn,
    /// Its end.
    EndOfTurns,
}

/// A number of the index type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Number {
    Fixed(i64),
    Argument(ArgumentId),
}

/// `n / d` is `mul_high(2 * n, multiplier) >> shift`, for any `n` that isn't negative.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Divisor {
    pub value: Number,
    pub multiplier: Number,
    pub shift: Number,
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Linear {
    pub constant: Number,
    /// Atoms and their coefficients, those of outer loops first, so that partial sums leave the inner loops.
    pub terms: Vec<(SpecAtomId, Number)>,
    pub axes: AxisSet,
    /// The terms whose values it needs.
    pub needs: Dims<TermId>,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Atom {
    Axis(Axis),
    Quotient(LinearId, Divisor),
    Negative(LinearId),
    /// The first of the two linears where the other one lies below the number and isn't negative, else the second.
    Choice(LinearId, Number, [LinearId; 2]),
    Term(TermId),
}

#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Loop {
    /// A loop of fixed extent is unrolled.
    pub extent: Number,
    /// A linear that ends the loop sooner.
    pub limit: Option<LinearId>,
}

/// A value.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Term {
    pub op: TermOp,
    pub dtype: DType,
    pub operands: Dims<TermId>,
    /// The terms whose values its index needs.
    pub needs: Dims<TermId>,
    /// The axes that it depends on.
    pub axes: AxisSet,
    /// The reductions that must finish, one after the other, before it can be computed.
    pub phase: u32,
}

impl Term {
    /// All the terms that must be computed before it.
    pub fn inputs(&self) -> impl Iterator<Item = TermId> {
        self.operands.iter().chain(&self.needs).copied()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TermOp {
    /// An operand, if there is one, says whether the index is valid.
    Load {
        buffer: PointerId,
        index: LinearId,
    },
    Zero,
    /// A part of the result of the routine whose epilogue this is.
    Given(usize),
    Scalar(ArgumentId),
    Position(LinearId),
    /// An integer as a position below the argument `extent`. A bad one goes to the buffer `status`, unless a second operand
    /// says that it isn't valid.
    Index {
        extent: ArgumentId,
        status: Option<PointerId>,
    },
    /// Whether a linear lies between 0 and the number, which is left out.
    Within(LinearId, Number),
    Element(ElementOp),
    /// An operand after the arguments, if there is one, says whether they are valid.
    Call(Callee),
    /// An arg reduction reports its second operand, or without one the linear `position`. A product of two
    /// operands is complex, and the term is one `part` of it.
    Reduce {
        op: ReduceOp,
        axis: Axis,
        position: LinearId,
        part: usize,
    },
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Store {
    pub term: TermId,
    pub buffer: PointerId,
    pub index: LinearId,
    pub streaming: bool,
    pub scatter: Option<Scatter>,
}

/// A store that goes to `stride` times the term `position`, if that is in `0..len`, and not to its index.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Scatter {
    pub op: ScatterOp,
    pub position: TermId,
    pub len: Number,
    pub stride: usize,
}

/// The longest inner loop whose terms can be kept. Such a row stays in a CPU's second cache.
pub(crate) const MOST_KEPT_LEN: usize = 1 << 16;
/// The room on either side of it for the lanes outside the row, since a load waits long for a store under a mask.
pub(crate) const KEPT_MARGIN: usize = 64;

/// A place in a kernel where points are visited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pass {
    /// The filling of a tile with the load that is prefetched.
    Staging,
    /// The crossing of a band, at points that are already ahead of its loads.
    Band,
    /// Outside the inner loop.
    Outer,
    /// The inner loop, for the reductions of this phase.
    Reduction(u32),
    /// The inner loop, for the stores.
    Sweep,
}

/// At each point of a pass, asks for the element that lies `ahead` of a load's.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Prefetch {
    pub pass: Pass,
    pub load: TermId,
    pub ahead: Number,
}

impl Body {
    pub fn has_no_loops(&self) -> bool {
        self.loops.iter().all(Option::is_none)
    }

    /// The integers or truths of 8 or 16 bits that a reduction takes, if several of those can be combined in 32 bits first.
    pub fn narrow_operand(&self, reduction: TermId) -> Option<TermId> {
        let terms = &self.terms;
        let TermOp::Reduce { op, .. } = terms[reduction].op else { return None };
        let mut operand = terms[reduction].operands[0];
        let is_exact = !terms[operand].dtype.is_float() && !op.gives_position() && op != ReduceOp::Prod;
        if op == ReduceOp::Sum && terms[operand].op == TermOp::Element(ElementOp::Cast) {
            operand = terms[operand].operands[0];
        }
        (is_exact && terms[operand].dtype.size() < 4 && !terms[operand].dtype.is_float()).then_some(operand)
    }

    /// Whether an index is that of a complex number's imaginary part, in the same buffer argument as the real one.
    pub fn is_imaginary(&self, index: LinearId) -> bool {
        self.linears[index].constant == Number::Fixed(1)
    }

    pub fn index_type(&self) -> Type {
        if self.wide { Type::I64 } else { Type::I32 }
    }

    /// The axes that an atom depends on.
    pub fn axes_of(&self, atom: SpecAtomId) -> AxisSet {
        match self.atoms[atom] {
            Atom::Axis(axis) => axis.bit(),
            Atom::Term(term) => self.terms[term].axes,
            Atom::Quotient(index, _) | Atom::Negative(index) => self.linears[index].axes,
            Atom::Choice(bound, _, [inside, outside]) => {
                [bound, inside, outside].iter().fold(0, |axes, &index| axes | self.linears[index].axes)
            }
        }
    }

    /// A linear's coefficient of an axis, if it has one.
    pub fn factor(&self, linear: &Linear, axis: Axis) -> Option<Number> {
        let is_own = |atom: SpecAtomId| matches!(self.atoms[atom], Atom::Axis(own) if own == axis);
        linear.terms.iter().find(|&&(atom, _)| is_own(atom)).map(|&(_, factor)| factor)
    }

    /// Whether a store is made inside the inner loop.
    pub fn sweeps(&self, store: &Store) -> bool {
        INNER.is_in(self.linears[store.index].axes)
    }
}

/// A kernel's description as bytes: equal keys mean equal kernels.
pub(crate) fn key(description: &impl Hash) -> Vec<u8> {
    /// `Hash` writes lengths and variants too, so what it writes is unambiguous.
    struct Bytes(Vec<u8>);
    impl Hasher for Bytes {
        fn write(&mut self, bytes: &[u8]) {
            self.0.extend_from_slice(bytes);
        }

        fn finish(&self) -> u64 {
            unreachable!("only the bytes are used")
        }
    }
    const USUAL_BYTES: usize = 1 << 10;
    let mut bytes = Bytes(Vec::with_capacity(USUAL_BYTES));
    description.hash(&mut bytes);
    bytes.0
}

impl Spec {
    /// What kind of kernel this is, in words.
    pub fn kind(&self) -> &'static str {
        let Self { body, schedule } = self;
        match () {
            _ if body.stores[0].scatter.is_some() => "scatter",
            _ if schedule.team().is_some() => "row reduction",
            _ if schedule.is_staged() => "tiled map",
            _ if body.terms.iter().any(|term| matches!(term.op, TermOp::Reduce { axis: INNER, .. })) => {
                "column reduction"
            }
            _ if schedule.stack().is_some() => "stencil",
            _ if schedule.has_rows() => "strided map",
            _ => "flat map",
        }
    }
}
