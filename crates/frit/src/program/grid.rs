//! The work-items of a launch, and their division into work-groups.

use std::fmt;

use crate::Shape;

/// The work-items in a group where nobody asks for a size: every GPU keeps several such groups on a multiprocessor.
pub(super) const USUAL_GROUP_SIZE: u32 = 256;

/// The work-items that a launch runs, in one to three dimensions. Dimension 0 varies fastest, so it belongs with an
/// array's last axis.
///
/// ```
/// # use frit::prelude::*;
/// let (width, height) = (1920, 1080);
/// let pixels = Grid::items([width, height]);
/// let rows = Grid::groups(height).local_size(128);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Grid {
    extents: Sides,
    counts_groups: bool,
    local_size: Option<Sides>,
}

/// Numbers by dimension, as the user gave them. They are checked at the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sides {
    numbers: [isize; 3],
    pub rank: usize,
}

impl Grid {
    /// At least this many work-items. Each dimension is rounded up to whole work-groups, so the kernel must skip the
    /// work-items past its data.
    pub fn items(count: impl Shape) -> Self {
        Self { extents: Sides::new(count), counts_groups: false, local_size: None }
    }

    /// This many work-groups.
    pub fn groups(count: impl Shape) -> Self {
        Self { counts_groups: true, ..Self::items(count) }
    }

    /// Sets the work-items in a group. Without this, a launch takes the size that the kernel requires, or a good one.
    pub fn local_size(self, size: impl Shape) -> Self {
        Self { local_size: Some(Sides::new(size)), ..self }
    }

    /// The dimensions, and the local size if one is given or `required`. Else the reason why not.
    pub(crate) fn resolve(&self, required: Option<[u32; 3]>) -> Result<(usize, Option<[u32; 3]>), String> {
        self.extents.check("a grid", 0)?;
        let given = self.local_size.map(|size| size.as_local_size()).transpose()?;
        if let Some((given, required)) = given.zip(required).filter(|(given, required)| given != required) {
            let [given, required] = [given, required].map(LocalSize);
            return Err(format!("it requires a local size of {required}, and the launch has {given}"));
        }
        let size = given.or(required);
        Ok((self.extents.rank.max(size.map_or(1, |size| LocalSize(size).rank())), size))
    }

    /// The work-groups along each dimension of a grid that is [resolved](Self::resolve).
    pub(crate) fn group_counts(&self, local_size: [u32; 3]) -> [u64; 3] {
        let each = if self.counts_groups { [1; 3] } else { local_size };
        std::array::from_fn(|axis| (self.extents.numbers[axis] as u64).div_ceil(each[axis].into()))
    }
}

impl Sides {
    pub fn new(shape: impl Shape) -> Self {
        let given = shape.extents();
        Self { numbers: std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(1)), rank: given.len() }
    }

    fn check(&self, what: &str, least: isize) -> Result<(), String> {
        if !(1..=3).contains(&self.rank) {
            return Err(format!("{what} has 1 to 3 dimensions, not {}", self.rank));
        } else if self.numbers.iter().any(|&number| number < least) {
            return Err(format!("{what} can't be {:?}: each side is at least {least}", &self.numbers[..self.rank]));
        }
        Ok(())
    }

    pub fn as_local_size(&self) -> Result<[u32; 3], String> {
        self.check("a local size", 1)?;
        let items = self.numbers.iter().try_fold(1i32, |items, &side| items.checked_mul(side.try_into().ok()?));
        let beyond = || format!("a local size of {:?} is beyond any device", &self.numbers[..self.rank]);
        items.map(|_| self.numbers.map(|side| side as u32)).ok_or_else(beyond)
    }
}

/// A local size, shown as users write it.
pub(crate) struct LocalSize(pub [u32; 3]);

impl LocalSize {
    /// A size of `items`, a power of two, whose rows are whole vectors or warps.
    pub fn usual(rank: usize, items: u32) -> [u32; 3] {
        let row = items.min(32);
        let depth = if rank == 3 { (items / row).min(2) } else { 1 };
        if rank == 1 { [items, 1, 1] } else { [row, items / row / depth, depth] }
    }

    pub fn rank(&self) -> usize {
        self.0.iter().rposition(|&side| side > 1).unwrap_or(0) + 1
    }
}

impl fmt::Display for LocalSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rank() == 1 { write!(f, "{}", self.0[0]) } else { write!(f, "{:?}", &self.0[..self.rank()]) }
    }
}
