//! A schedule, as a loop nest. Each axis is split into loops, and each loop is bound to work-groups, to lanes, to copies
//! of the code or to time. An axis's index is the sum of its loops' counters, each times its stride.

use super::spec::{Axis, COLUMN, Divisor, INNER, LinearId, Number, PointerId, ROW, SpecAtomId, TermId};

/// The axis that stands for the rows and the columns together, outside an [`Unfuse`](Level::Unfuse).
pub(crate) const FUSED: Axis = Axis::new(INNER.index() + 1);
/// The axes that a nest can split.
pub(crate) const AXES: usize = FUSED.index() + 1;

/// How a kernel's points are given to work-items.
#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Schedule {
    pub group_size: u32,
    pub sub_group_size: u32,
    /// Whether a sub-group is a few of a CPU's vector registers.
    pub is_simd: bool,
    /// The points whose math functions take turns, if several do.
    pub chains: usize,
    /// The levels around the body, outermost first.
    pub outer: Vec<Level>,
    /// Those of the inner axis, which each of the body's passes goes through. With none, it is a plain loop.
    pub inner: Vec<Level>,
    /// The extent of each axis whose end matters. That of the inner axis is the body's.
    pub extents: [Option<Number>; AXES],
    /// What splits the work-group's number into digits, from the lowest.
    pub radices: Vec<Divisor>,
}

#[derive(Clone, Debug, Hash)]
pub(crate) enum Level {
    /// A loop that moves `stride` elements along an axis in each turn.
    Loop { axis: Axis, stride: Number, binding: Binding },
    /// Deals with the points that the loops so far have put past an axis's end.
    Bound { axis: Axis, tail: Tail },
    /// Starts an axis early, by as much as aligns the vectors of the store with this index.
    Align { axis: Axis, index: LinearId },
    /// Splits the fused axis into a row and a column, and multiplies those by their strides. With one row, there is no divisor.
    Unfuse { per_row: Option<Divisor>, strides: [usize; 2] },
    /// Has the lanes run through so many columns' inner loops, each of `len` steps, in the order of memory.
    Flatten { columns: usize, len: usize },
    /// Brings some loads to local memory, for the tile of rows and columns that is left. The levels inside read them there.
    Stage(Staging),
    /// Goes through a few rows of a strip, which share their loads where they can.
    Stack(Stack),
}

#[derive(Clone, Debug, Hash)]
pub(crate) enum Binding {
    /// The counter is this digit of the work-group's number.
    Groups(usize),
    /// It is a digit of the work-item's number, above those that count to `below`. Both are powers of two.
    Lanes { count: u32, below: u32 },
    /// A loop in time, over the whole axis or over the work-group's part.
    Serial(Stepping),
    /// So many copies of the body, which are computed side by side.
    Unrolled(usize),
    /// The same for neighbouring elements. They are accessed one by one if their addresses allow no more: the length of a
    /// run decides the order of a sum, which must not depend on addresses.
    Run { len: usize, is_one_access: bool },
}

#[derive(Clone, Debug, Hash)]
pub(crate) enum Stepping {
    Plain,
    /// The steps that fill their lanes, and lie in the interior if there is one, have a copy of the code without masks.
    Peeled(Option<Interior>),
    /// The inner axis's loop, moved outside those of the columns. The accumulators then live in local memory. If it
    /// `spreads`, it takes single elements, and the unrolled copies inside it lie a whole trip apart.
    Hoisted {
        spreads: bool,
    },
}

#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Tail {
    /// They are masked. The first `sure` unrolled copies are known to lie before the end.
    Mask { sure: usize },
    /// They read the last element instead, so that only their effects need a mask. The first copy lies before the end.
    Clamp,
    /// They skip all that follows.
    Branch,
}

/// The rows and columns around the middle, in which some conditions keep one value.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Interior {
    pub rows: [Number; 2],
    pub columns: [Number; 2],
    pub settled: Vec<Settled>,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Settled {
    /// A term that is a bound, and whether it holds.
    Within(TermId, bool),
    /// An atom that is a choice, and whether it takes the first.
    Choice(SpecAtomId, bool),
    /// An atom that is a sign, and its value.
    Negative(SpecAtomId, Number),
}

/// A few rows of a stencil, which a CPU computes together.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Stack {
    pub depth: usize,
    /// The row at which the launch starts. A wavefront sets this and the rows' extent for each call.
    pub first_row: Number,
    /// The rows and columns in which the taps are right, as far as those lie in the interior.
    pub rows: [Number; 2],
    pub columns: [Number; 2],
    pub arrays: Vec<Tapped>,
}

/// An array that a stencil loads around the index `start + row * pitch + column`.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Tapped {
    pub buffer: PointerId,
    pub start: Number,
    pub pitch: Number,
    /// In row-major order.
    pub taps: Vec<Tap>,
}

/// A load, and the rows and columns by which it lies further on.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Tap {
    pub load: TermId,
    pub row: i64,
    pub column: i64,
}

impl Stack {
    pub fn tap_of(&self, load: TermId) -> Option<(&Tapped, &Tap)> {
        self.arrays.iter().find_map(|array| Some((array, array.taps.iter().find(|tap| tap.load == load)?)))
    }
}

/// How loads that are contiguous down the rows come to a tile.
#[derive(Clone, Debug, Hash)]
pub(crate) enum Staging {
    /// Through the levels inside, with rows and columns exchanged. The tile is a square.
    Transposed { terms: Vec<TermId>, side: usize },
    /// In squares that are transposed in a CPU's registers.
    Squares(Squares),
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Squares {
    pub staged: Vec<Staged>,
    /// The elements in the local memory of each.
    pub capacity: u32,
    /// The distance between a tile's lines there.
    pub pitch: Number,
    /// Whether the lines of the stores that don't stream are prefetched.
    pub fetches_outputs: bool,
}

/// A transposed load that goes through a CPU's tile.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Staged {
    pub term: TermId,
    /// The words along each side of a square.
    pub side: usize,
    /// The elements in a word.
    pub depth: usize,
}

impl Staged {
    /// The rows that a square covers. The domain has at least so many.
    pub fn height(&self) -> usize {
        self.side * self.depth
    }
}

impl Level {
    /// The same level, with rows and columns exchanged.
    pub fn transposed(&self) -> Self {
        let mut level = self.clone();
        if let Self::Loop { axis, .. } | Self::Bound { axis, .. } = &mut level {
            *axis = if *axis == ROW { COLUMN } else { ROW };
        }
        level
    }
}

impl Schedule {
    /// That of a body whose points come from a kernel around it.
    pub fn given(group_size: u32, sub_group_size: u32) -> Self {
        Self { group_size, sub_group_size, ..Self::default() }
    }

    /// Each loop's axis and binding.
    pub fn loops(&self) -> impl Iterator<Item = (Axis, &Binding)> {
        self.outer.iter().chain(&self.inner).filter_map(|level| match level {
            Level::Loop { axis, binding, .. } => Some((*axis, binding)),
            _ => None,
        })
    }

    /// The work-items that share the inner loop, if several do.
    pub fn team(&self) -> Option<u32> {
        self.loops().find_map(|each| match each {
            (INNER, &Binding::Lanes { count, .. }) => Some(count),
            _ => None,
        })
    }

    /// The neighbouring elements that a work-item takes.
    pub fn run(&self) -> usize {
        let len =
            |(_, binding): (Axis, &Binding)| if let Binding::Run { len, .. } = *binding { Some(len) } else { None };
        self.loops().find_map(len).unwrap_or(1)
    }

    /// The axis along which a run is one access.
    pub fn axis_of_wide_accesses(&self) -> Option<Axis> {
        self.loops()
            .find(|(_, binding)| matches!(binding, Binding::Run { is_one_access: true, .. }))
            .map(|(axis, _)| axis)
    }

    /// The copies that unrolling an axis makes.
    pub fn copies(&self, axis: Axis) -> usize {
        let count = |each: (Axis, &Binding)| match each {
            (own, &Binding::Unrolled(count)) if own == axis => count,
            _ => 1,
        };
        self.loops().map(count).product()
    }

    pub fn interior(&self) -> Option<&Interior> {
        self.loops().find_map(|(_, binding)| match binding {
            Binding::Serial(Stepping::Peeled(interior)) => interior.as_ref(),
            _ => None,
        })
    }

    /// The length of a strip, if each work-group does no more than cross one in a single row, or in a stack.
    pub fn strip(&self) -> Option<Number> {
        self.outer.windows(2).find_map(|pair| match pair {
            [
                Level::Loop { axis: COLUMN, stride, binding: Binding::Groups(_) },
                Level::Loop { axis: COLUMN, binding: Binding::Serial(_), .. } | Level::Stack(_),
            ] => Some(*stride),
            _ => None,
        })
    }

    pub fn stack(&self) -> Option<&Stack> {
        self.outer.iter().find_map(|level| if let Level::Stack(stack) = level { Some(stack) } else { None })
    }

    pub fn is_staged(&self) -> bool {
        self.outer.iter().any(|level| matches!(level, Level::Stage(_)))
    }

    pub fn has_rows(&self) -> bool {
        let has_rows =
            |level: &Level| matches!(level, Level::Loop { axis: ROW, .. } | Level::Unfuse { per_row: Some(_), .. });
        self.outer.iter().any(has_rows)
    }
}
