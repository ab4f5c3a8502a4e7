//! Users' scalar functions, which fuse like the element-wise operations. The planner knows only their costs.

use std::fmt;
use std::hash::{Hash, Hasher};

use frit_ir::{Builder, DType, Value, Values};

/// A function counts as at most this many instructions. It can't be cut, so a larger one need only keep a few of its
/// like out of its kernel.
const MOST_SIZE: u64 = 512;

/// A function from scalars to scalars, with no effects.
pub trait ScalarFunction: Sync {
    /// What `explain` calls it.
    fn name(&self) -> &str;

    /// The types of its arguments.
    fn parameters(&self) -> &[DType];

    /// What it costs.
    fn effort(&self) -> Effort;

    /// Writes its code, and gives its results.
    fn lower(&self, b: &Builder, arguments: &[Value]) -> Values;
}

/// What a [`ScalarFunction`] costs, in instructions on one element.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// Those in its code.
    pub size: u64,
    /// Those that it runs.
    pub work: u64,
    /// Whether it has a loop, so that it may run only on elements that the user's arrays really have.
    pub has_loop: bool,
}

/// One of the results of a function. Functions are told apart by their addresses.
#[derive(Clone, Copy)]
pub struct Callee {
    /// The function.
    pub function: &'static dyn ScalarFunction,
    /// Which result.
    pub result: usize,
}

impl Callee {
    pub(crate) fn address(self) -> usize {
        std::ptr::from_ref(self.function).addr()
    }

    pub(crate) fn size(self) -> u64 {
        self.function.effort().size.min(MOST_SIZE)
    }

    pub(crate) fn work(self) -> u64 {
        self.function.effort().work
    }
}

impl PartialEq for Callee {
    fn eq(&self, other: &Self) -> bool {
        (self.address(), self.result) == (other.address(), other.result)
    }
}

impl Eq for Callee {}

impl Hash for Callee {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.address(), self.result).hash(state);
    }
}

impl fmt::Debug for Callee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.function.name(), self.result)
    }
}
