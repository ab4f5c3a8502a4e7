//! The executable: launches and control flow over numbered buffers. It is plain data, and can be run any number of times.

use std::sync::Arc;

use index_vec::IndexVec;

use crate::computation::Turns;
use crate::graph::BufferId;
use crate::plan::{Code, CodeId, Launch};
use crate::size::Size;

/// What a computation has been compiled to.
#[derive(Default)]
pub struct Executable {
    /// All that it may launch.
    pub codes: IndexVec<CodeId, Arc<Code>>,
    /// The bytes in each buffer that a run needs besides its parameters', which come first.
    pub allocations: Vec<Size>,
    /// Some of those, each with an earlier buffer whose rows are in use together with its own. The two are faster if they
    /// don't start at the same place in a page.
    pub apart: Vec<[BufferId; 2]>,
    /// What a run does, in order.
    pub steps: Vec<Step>,
    /// The buffer that each result fills in the end. Equal results share one.
    pub results: Vec<BufferId>,
    /// The [cost](Launch::cost) of all launches, each counted once.
    pub cost: Size,
}

/// A part of a run.
pub enum Step {
    /// A kernel or a library call.
    Launch(Launch),
    /// Several launches that take turns.
    Wavefront(Wavefront),
    /// Two buffers of one size exchange their numbers.
    Swap([BufferId; 2]),
    /// The first branch if the `bool` in a buffer holds, and else the second.
    If(BufferId, [Vec<Step>; 2]),
    /// A body that is repeated.
    Loop {
        /// How often, at most.
        turns: Option<Turns>,
        /// What comes before each turn, and the buffer in which that leaves whether to go on.
        condition: Option<(Vec<Step>, BufferId)>,
        /// One turn.
        body: Vec<Step>,
    },
}

/// Launches on a CPU that go down their arrays together, each some rows behind the first, so that it finds the results
/// of those before it in the cache. The rows form a ring.
///
/// Two blocks of different launches keep their order if they are no further apart than the difference of their lags.
/// All others may run in any order.
pub struct Wavefront {
    /// The rows in the ring. They are at least four times the greatest lag.
    pub rows: usize,
    /// The bytes that a row has in all buffers together.
    pub row_bytes: usize,
    /// The rows that a kernel is called for at a time.
    pub step: usize,
    /// The launches, in order.
    pub launches: Vec<(Launch, Blocks)>,
}

/// How a launch in a [`Wavefront`] goes down the rows.
#[derive(Clone, Debug)]
pub struct Blocks {
    /// The rows that it covers.
    pub rows: std::ops::Range<usize>,
    /// The rows in a block, which counts as being at its first.
    pub block_rows: usize,
    /// The work-groups of a block, which follow each other.
    pub block_groups: usize,
    /// If a block can start and end at any row, the scalar arguments that give the first row to run and the end, counted from
    /// the launch's first. Each row then counts as being where it is.
    pub row_arguments: Option<[usize; 2]>,
    /// The rows by which it stays behind.
    pub lag: usize,
    /// Whether it starts a *section*: launches that meet in a core's own cache. The sections meet in the last one.
    pub starts_section: bool,
}

impl Step {
    /// The lists of steps inside this one.
    pub fn regions(&self) -> impl Iterator<Item = &Vec<Self>> {
        let (first, last) = match self {
            Self::If(_, [then, otherwise]) => (Some(then), Some(otherwise)),
            Self::Loop { condition, body, .. } => (condition.as_ref().map(|(steps, _)| steps), Some(body)),
            _ => (None, None),
        };
        first.into_iter().chain(last)
    }

    pub(super) fn regions_mut(&mut self) -> impl Iterator<Item = &mut Vec<Self>> {
        let (first, last) = match self {
            Self::If(_, [then, otherwise]) => (Some(then), Some(otherwise)),
            Self::Loop { condition, body, .. } => (condition.as_mut().map(|(steps, _)| steps), Some(body)),
            _ => (None, None),
        };
        first.into_iter().chain(last)
    }

    /// Visits the launches in this step, in order.
    pub fn each_launch<'a>(&'a self, visit: &mut impl FnMut(&'a Launch)) {
        match self {
            Self::Launch(launch) => visit(launch),
            Self::Wavefront(wavefront) => wavefront.launches.iter().for_each(|(launch, _)| visit(launch)),
            _ => self.regions().flatten().for_each(|step| step.each_launch(visit)),
        }
    }
}
