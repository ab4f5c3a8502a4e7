//! A node: an array that is either ready in a buffer, or pending as an operation on other nodes.
//!
//! A ready node is row-major and fills its buffer. An empty node is always ready, and so is never an operand.

use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};

use frit_fusion::{Dims, ElementOp, Layout, ReduceOp, Window};
use frit_runtime::Buffer;
use qcell::QCell;
use smallvec::SmallVec;

use super::backlog::Backlog;
use super::{Queue, lock};
use crate::{DType, Error, Result};

/// A view of at most this fraction of its base is cheaper to copy than the base is.
const SMALL_VIEW_RATIO: usize = 4;

pub struct Node {
    pub(crate) queue: &'static Queue,
    pub(crate) dtype: DType,
    pub(crate) shape: Dims,
    pub(super) state: QCell<State>,
    pub(super) backlog: Backlog,
    /// The last walk that met this node, and its place in that walk.
    pub(super) mark: (AtomicU64, AtomicUsize),
    /// The elements of it that kernels have computed without storing them.
    pub(super) computed: AtomicUsize,
    /// Its small views. Storing those lets it be overwritten while they are still in use.
    pub(super) small_views: Mutex<Vec<Weak<Node>>>,
}

pub(super) enum State {
    Ready(Arc<Buffer>),
    Pending(Op, Operands),
}

pub(crate) type Operands = SmallVec<[Source; 2]>;

/// An operand.
#[derive(Clone)]
pub(crate) enum Source {
    Node(Arc<Node>),
    /// An element's bits, as the IR holds them.
    Scalar(DType, u64),
}

#[derive(Clone)]
pub(crate) enum Op {
    /// The scalar operand at every index.
    Fill,
    Iota,
    /// The operands have the node's shape, or no axes.
    Element(ElementOp),
    View(Box<Window>),
    Reshape,
    Roll {
        axis: u8,
        shift: usize,
    },
    /// The first operand, with the second in a region.
    Update(Box<Window>),
    /// Drops the axes whose bits are set.
    Reduce(ReduceOp, u32),
}

impl Source {
    #[inline]
    pub fn node(&self) -> Option<&Arc<Node>> {
        if let Self::Node(node) = self { Some(node) } else { None }
    }
}

impl Op {
    /// The layout of `node`, if this operation of it only shows its operand's buffer in another way.
    pub(super) fn fold(&self, operand: &Layout, node: &Node) -> Option<Layout> {
        match self {
            Self::View(window) => Some(operand.view(window)),
            Self::Reshape if operand.is_contiguous() => {
                Some(Layout { offset: operand.offset, ..Layout::contiguous(&node.shape) })
            }
            _ => None,
        }
    }

    /// Whether computing this again costs no more than loading it would.
    pub(super) fn is_free(&self) -> bool {
        matches!(self, Self::Fill | Self::Iota | Self::View(_) | Self::Reshape)
    }
}

impl Node {
    #[inline]
    pub(super) fn new(queue: &'static Queue, dtype: DType, shape: Dims, state: State, backlog: Backlog) -> Arc<Self> {
        let (state, (mark, computed, small_views)) = (queue.owner.cell(state), Default::default());
        Arc::new(Self { queue, dtype, shape, state, backlog, mark, computed, small_views })
    }

    /// A node with these bytes, row-major.
    pub(crate) fn ready(queue: &'static Queue, dtype: DType, shape: Dims, bytes: &[u8]) -> Result<Arc<Self>> {
        let mut buffer = queue.device.allocate(bytes.len()).map_err(Error::of_device)?;
        buffer.write(0, bytes).map_err(Error::of_device)?;
        Ok(Self::of_buffer(queue, dtype, shape, buffer))
    }

    /// A node whose elements fill `buffer`, row-major.
    pub(crate) fn of_buffer(queue: &'static Queue, dtype: DType, shape: Dims, buffer: Buffer) -> Arc<Self> {
        Self::new(queue, dtype, shape, State::Ready(Arc::new(buffer)), Backlog::none())
    }

    /// A node that will be computed. If that makes its graph too large, part of the graph is evaluated now.
    #[inline]
    pub(crate) fn pending(
        queue: &'static Queue,
        dtype: DType,
        shape: Dims,
        op: Op,
        operands: Operands,
    ) -> Result<Arc<Self>> {
        if shape.contains(&0) {
            return Self::ready(queue, dtype, shape, &[]);
        }
        let viewed = match (&op, operands.first().and_then(Source::node)) {
            (Op::View(_), Some(base)) if shape.iter().product::<usize>() <= base.size() / SMALL_VIEW_RATIO => {
                Some(base.clone())
            }
            _ => None,
        };
        let (backlog, is_large) = Backlog::after(queue, &op, &operands);
        let node = Self::new(queue, dtype, shape, State::Pending(op, operands), backlog);
        if let Some(base) = viewed {
            let mut views = lock(&base.small_views);
            if views.len() == views.capacity() {
                views.retain(|view| view.strong_count() > 0);
                let alive = views.len();
                views.reserve(alive);
            }
            views.push(Arc::downgrade(&node));
        }
        if is_large {
            queue.evaluator().relieve(&node);
        }
        Ok(node)
    }

    pub(crate) fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.size() * self.dtype.size()
    }
}

/// Frees a chain of any length without recursion.
impl Drop for State {
    fn drop(&mut self) {
        let Self::Pending(_, operands) = self else { return };
        while let Some(operand) = operands.pop() {
            if let Source::Node(node) = operand
                && let Some(mut node) = Arc::into_inner(node)
                && let Self::Pending(_, theirs) = node.state.get_mut()
            {
                operands.extend(theirs.drain(..).filter(|source| source.node().is_some()));
            }
        }
    }
}
