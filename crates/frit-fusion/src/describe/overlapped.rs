//! The spec of a kernel that takes several time steps on overlapping tiles.

use frit_ir::DType;

use super::spec::Body;

/// A turn is a list of sweeps over arrays of one or two axes. One axis counts as a single row.
///
/// The scalar arguments are the turns, and the tiles in a row of them; for rows and then for columns, the length of a core,
/// that of the rim before it, and the arrays' extent; each tile's array's rows and columns; and for each sweep the first
/// and the count of its rows and of its columns, and its body's own. The buffers are what each tile is loaded from and
/// stored to, and then those of each sweep that aren't tiles.
#[derive(Hash)]
pub(crate) struct Overlapped {
    pub group_size: u32,
    pub sub_group_size: u32,
    /// A tile's rows and columns: powers of two.
    pub shape: [usize; 2],
    /// The elements before and after a tile, which its rim may read.
    pub margin: usize,
    /// Whether each axis is a ring.
    pub wraps: [bool; 2],
    pub tiles: Vec<Tile>,
    pub sweeps: Vec<Sweep>,
}

impl Overlapped {
    /// The turns in one launch. Beyond this, the rims cost more than memory does.
    pub const MOST_TURNS: usize = 8;
}

#[derive(Clone, Copy, Hash)]
pub(crate) struct Tile {
    pub dtype: DType,
    pub is_loaded: bool,
    pub is_stored: bool,
}

/// A map over a rectangle, whose one store goes to a tile.
#[derive(Hash)]
pub(crate) struct Sweep {
    pub body: Body,
    /// What each of the body's buffers is.
    pub buffers: Vec<SweepBuffer>,
    /// Whether each of the body's scalars comes [`MOST_TURNS`](Overlapped::MOST_TURNS) times, once for each turn.
    pub changes: Vec<bool>,
    pub output: usize,
    pub reads_neighbours_of_output: bool,
    /// Whether it leaves out some of the array's rows, and some of its columns.
    pub is_bounded: [bool; 2],
    /// Whether most tiles have none of it.
    pub is_thin: bool,
}

#[derive(Clone, Copy, Hash)]
pub(crate) enum SweepBuffer {
    /// A tile, and a constant distance in it. An access's index counts from there and from the point's own place.
    Tile(usize, i64),
    Global,
}
