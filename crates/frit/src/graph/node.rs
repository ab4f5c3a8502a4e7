//! A node: an array that is either ready in a buffer, or pending as an operation on other nodes.
//!
//! A ready node is row-major and fills its buffer. An empty node is always ready, and so is never an operand.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};

use arrayvec::ArrayVec;
use frit_fusion::{Dims, ElementOp, Layout, ReduceOp, Window};
use frit_runtime::Buffer;
use qcell::QCell;
use smallvec::SmallVec;

use super::backlog::Backlog;
use super::{Queue, lock};
use crate::{DType, Error, Result};

/// A view of at most this fraction of its base is cheaper to copy than the base is.
const SMALL_VIEW_RATIO: usize = 4;

/// The dead nodes that a thread keeps. Beyond a few of one size, the allocator takes as long as the rest of a node.
const MOST_SPARE_NODES: usize = 256;

thread_local! {
    static SPARE_NODES: RefCell<Vec<Arc<Node>>> = const { RefCell::new(Vec::new()) };
}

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

pub(crate) type Operands = ArrayVec<Source, 3>;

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
    /// The operands of an operation that has only this one.
    pub fn alone(self) -> Operands {
        [self].into_iter().collect()
    }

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
        let (backlog, is_large) = Backlog::after(queue, matches!(op, Op::Update(_)), &operands);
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

    /// As [`pending`](Self::pending), for an element-wise operation whose result has the shape of the operand `like`.
    /// Most nodes are of this kind, so it fills in a spare one, field by field.
    #[inline(always)]
    pub(crate) fn element<const N: usize>(
        op: ElementOp,
        dtype: DType,
        operands: [Source; N],
        like: usize,
    ) -> Result<Arc<Self>> {
        let model = operands[like].node().expect("a scalar gives no shape");
        let queue = model.queue;
        let spare = SPARE_NODES.try_with(|spares| spares.borrow_mut().pop()).ok().flatten();
        let Some(mut node) = spare.filter(|spare| std::ptr::eq(spare.queue, queue) && !model.shape.contains(&0)) else {
            return Self::pending(queue, dtype, model.shape.clone(), Op::Element(op), operands.into_iter().collect());
        };
        let blank = Arc::get_mut(&mut node).expect("nothing else refers to a spare node");
        if !blank.shape.iter().eq(&model.shape) {
            blank.shape = model.shape.clone();
        }
        let is_large;
        (blank.backlog, is_large) = Backlog::after(queue, false, &operands);
        (blank.dtype, *blank.computed.get_mut()) = (dtype, 0);
        let State::Pending(Op::Element(its_op), its_operands) = blank.state.get_mut() else {
            unreachable!("only element-wise nodes are kept as spares")
        };
        *its_op = op;
        operands.into_iter().for_each(|operand| its_operands.push(operand));
        if is_large {
            queue.evaluator().relieve(&node);
        }
        Ok(node)
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.size() * self.dtype.size()
    }
}

impl State {
    /// Moves the operands that are nodes to a list.
    #[inline(always)]
    fn release_operands(&mut self, released: &mut SmallVec<[Arc<Node>; 8]>) {
        while let Self::Pending(_, operands) = self
            && let Some(operand) = operands.pop()
        {
            if let Source::Node(node) = operand {
                released.push(node);
            }
        }
    }

    fn free_operands(&mut self) {
        let mut released = SmallVec::new();
        self.release_operands(&mut released);
        while let Some(mut node) = released.pop() {
            if Arc::strong_count(&node) == 1
                && let Some(dead) = Arc::get_mut(&mut node)
                && dead.small_views.get_mut().is_ok_and(|views| views.is_empty())
                && let state @ Self::Pending(Op::Element(_), _) = dead.state.get_mut()
            {
                state.release_operands(&mut released);
                // While its thread ends there is no list, and the node is simply freed.
                let _ = SPARE_NODES.try_with(|spares| {
                    let mut spares = spares.borrow_mut();
                    if spares.len() < MOST_SPARE_NODES {
                        spares.push(node);
                    }
                });
            } else if let Some(mut dead) = Arc::into_inner(node) {
                dead.state.get_mut().release_operands(&mut released);
            }
        }
    }
}

/// Frees a chain of any length without recursion.
impl Drop for State {
    #[inline]
    fn drop(&mut self) {
        if matches!(self, Self::Pending(_, operands) if !operands.is_empty()) {
            self.free_operands();
        }
    }
}
