//! A node: an array that is either ready in a buffer, or pending as an operation on other nodes.
//!
//! A ready node is row-major and fills its buffer. An empty node is always ready, and so is never an operand.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use frit_fusion::{Callee, Dims, ElementOp, Layout, ReduceOp, Routine, ScatterOp, Window};
use frit_runtime::Buffer;
use qcell::QCell;
use smallvec::SmallVec;

use super::away::Away;
use super::backlog::Backlog;
use super::check::all_deferred;
use super::unfinished::Unfinished;
use super::{Check, DeferredError, Queue, lock};
use crate::error::Call;
use crate::placement::Residence;
use crate::{DType, Error, Result};

/// A view of at most this fraction of its base is cheaper to copy than the base is.
pub(super) const SMALL_VIEW_RATIO: usize = 4;

/// The dead nodes that a thread keeps. Beyond a few of one size, the allocator takes as long as the rest of a node.
const MOST_SPARE_NODES: usize = super::backlog::MOST_NODES as usize;

thread_local! {
    static SPARE_NODES: RefCell<Vec<Arc<Node>>> = const { RefCell::new(Vec::new()) };
}

pub struct Node {
    pub(crate) queue: &'static Queue,
    pub(crate) dtype: DType,
    pub(crate) shape: Dims,
    /// The launches behind it that may have met a bad index, as far as they were queued when it was made.
    pub(super) deferred: Option<Arc<DeferredError>>,
    /// The [checks](Check) behind it, once it is ready, or is itself a check that has been queued.
    pub(super) checks: OnceLock<Arc<DeferredError>>,
    pub(super) state: QCell<State>,
    /// Where its elements are once it is ready, if that is on the host; else 0.
    pub(super) address: AtomicUsize,
    pub(super) backlog: Backlog,
    /// The last walk that met this node, and its place in that walk.
    pub(super) mark: (AtomicU64, AtomicUsize),
    /// The elements of it that kernels have computed without storing them.
    pub(super) computed: AtomicUsize,
    /// Its small views. Storing those lets it be overwritten while they are still in use.
    pub(super) small_views: Mutex<Vec<Weak<Node>>>,
    /// On an automatic device, the GPU's copy of a node that is ready.
    pub(super) twin: Mutex<Option<Arc<Buffer>>>,
    pub(super) residence: Residence,
    /// The program's line that made it, during a trace.
    pub(super) line: Option<Box<str>>,
}

pub(super) enum State {
    Ready(Arc<Buffer>),
    Away(Arc<Away>),
    Pending(Op, Operands),
}

pub(crate) type Operands = SmallVec<[Source; 3]>;

/// An operand.
#[derive(Clone)]
pub(crate) enum Source {
    Node(Arc<Node>),
    /// An element's bits, as the IR holds them. Its type is in the operation, so that this fits two registers.
    Scalar(u64),
}

#[derive(Clone)]
pub(crate) enum Op {
    /// The scalar operand at every index.
    Fill,
    Iota,
    /// The operands have the node's shape, or no axes, and this type, but for a selection's condition.
    Element(ElementOp, DType),
    /// As an element-wise operation, on operands of the function's types.
    Call(Box<Callee>),
    View(Box<Window>),
    Reshape,
    Roll {
        axis: u8,
        shift: usize,
    },
    /// The first operand, with the second in a region.
    Update(Box<Window>),
    /// The same, as a value that fuses and never as a write. The region has no step but 1.
    Overlay(Box<Window>),
    /// Drops the axes whose bits are set.
    Reduce(ReduceOp, u32),
    /// Integers as positions below an extent. Without a check, they are known to be in range.
    Index(usize, Option<Box<Check>>),
    /// A view of the first operand, in which each of these axes is chosen by one of the other operands. Those are
    /// `Index` nodes with this node's rank, and on each axis its extent or 1.
    Gather(Box<(Window, Dims)>),
    /// The first operand, with the second sent to the row-major positions in the third, which has its shape.
    Scatter(ScatterOp),
    Routine(Routine),
    /// An argument of the capture that this call made. It has no value and no operands.
    Placeholder(Box<Call>),
    /// A result of a run that has stopped half way. It has no operands.
    Unfinished(Arc<Mutex<Unfinished>>),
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

    pub(super) fn is_write(&self) -> bool {
        matches!(self, Self::Update(_) | Self::Scatter(_))
    }

    /// Whether computing this again costs no more than loading it would.
    pub(super) fn is_free(&self) -> bool {
        matches!(self, Self::Fill | Self::Iota | Self::View(_) | Self::Reshape)
    }
}

impl Node {
    pub(super) fn new(queue: &'static Queue, dtype: DType, shape: Dims, state: State, backlog: Backlog) -> Arc<Self> {
        backlog.note_size(shape.iter().product::<usize>() * dtype.size());
        let deferred = deferred_of(state.operands().iter().filter_map(Source::node));
        let address = if let State::Ready(buffer) = &state { buffer.host_address() } else { None };
        let address = address.unwrap_or(0).into();
        let is_noted = frit_runtime::is_profiling() && matches!(state, State::Pending(..));
        let line = if is_noted { crate::lines::current().map(Into::into) } else { None };
        let state = queue.owner.cell(state);
        let (checks, mark, computed, small_views, twin, residence) = Default::default();
        queue.budget.count_node();
        Arc::new(Self {
            queue,
            dtype,
            shape,
            deferred,
            checks,
            state,
            address,
            backlog,
            mark,
            computed,
            small_views,
            twin,
            residence,
            line,
        })
    }

    /// Whether no bad index can lie behind a node that is ready.
    #[inline(always)]
    pub(crate) fn has_no_deferred_error(&self) -> bool {
        self.deferred.is_none() && self.checks.get().is_none()
    }

    /// A new node, with this deferred error.
    pub(super) fn with_deferred(mut self: Arc<Self>, deferred: Option<Arc<DeferredError>>) -> Arc<Self> {
        Arc::get_mut(&mut self).expect("nothing else refers to a new node").deferred = deferred;
        self
    }

    /// A node with these bytes, row-major.
    pub(crate) fn ready(queue: &'static Queue, dtype: DType, shape: Dims, bytes: &[u8]) -> Result<Arc<Self>> {
        queue.check_headroom()?;
        queue.keep_to_budget(bytes.len());
        let mut buffer = queue.device.allocate(bytes.len()).map_err(Error::of_device)?;
        queue.device.write(&mut buffer, 0, bytes).map_err(Error::of_device)?;
        Ok(Self::of_buffer(queue, dtype, shape, buffer))
    }

    /// A node whose elements fill `buffer`, row-major.
    pub(crate) fn of_buffer(queue: &'static Queue, dtype: DType, shape: Dims, buffer: Buffer) -> Arc<Self> {
        Self::new(queue, dtype, shape, State::Ready(Arc::new(buffer)), Backlog::none())
    }

    /// A node with unspecified elements, for a scatter that writes all those that are ever read.
    pub(crate) fn blank(queue: &'static Queue, dtype: DType, len: usize) -> Result<Arc<Self>> {
        let buffer = queue.device.allocate(len * dtype.size()).map_err(Error::of_device)?;
        Ok(Self::of_buffer(queue, dtype, Dims::from_elem(len, 1), buffer))
    }

    /// A node that will be computed. If that makes too much pending, some is evaluated now.
    pub(crate) fn pending(
        queue: &'static Queue,
        dtype: DType,
        shape: Dims,
        op: Op,
        operands: Operands,
    ) -> Result<Arc<Self>> {
        Self::pending_with_deferred(queue, dtype, shape, op, operands, None)
    }

    /// The same, with a deferred error that includes those of its operands, if one is given.
    #[inline(always)]
    pub(super) fn pending_with_deferred(
        queue: &'static Queue,
        dtype: DType,
        shape: Dims,
        op: Op,
        operands: Operands,
        deferred: Option<Arc<DeferredError>>,
    ) -> Result<Arc<Self>> {
        queue.check_headroom()?;
        if shape.contains(&0) {
            let deferred = DeferredError::either(all_deferred(operands.iter().filter_map(Source::node))?, &deferred);
            return Self::ready(queue, dtype, shape, &[]).map(|empty| empty.with_deferred(deferred));
        }
        let is_elsewhere = |operand: &Source| operand.node().is_some_and(|node| !std::ptr::eq(node.queue, queue));
        let operands =
            if operands.iter().any(is_elsewhere) { super::transfer::gather(queue, operands)? } else { operands };
        let viewed = match (&op, operands.first().and_then(Source::node)) {
            (Op::View(_), Some(base)) if shape.iter().product::<usize>() <= base.size() / SMALL_VIEW_RATIO => {
                Some(base.clone())
            }
            _ => None,
        };
        let (backlog, is_long) = Backlog::after(queue, Some(&op), operands.iter().filter_map(Source::node));
        if let Op::Routine(routine) = op {
            backlog.add_routine(queue, routine, &operands, shape.iter().product());
        }
        let is_watched = queue.watches(&backlog, matches!(op, Op::Element(..)));
        if is_watched {
            queue.keep_to_budget(0);
        }
        let node = Self::new(queue, dtype, shape, State::Pending(op, operands), backlog);
        let node = if deferred.is_some() { node.with_deferred(deferred) } else { node };
        if is_watched {
            queue.budget.watch(&node);
        }
        if let Some(base) = viewed {
            let mut views = lock(&base.small_views);
            if views.len() == views.capacity() {
                views.retain(|view| view.strong_count() > 0);
                let alive = views.len();
                views.reserve(alive);
            }
            views.push(Arc::downgrade(&node));
        }
        if is_long {
            queue.evaluator().shorten(&node);
        }
        Ok(node)
    }

    /// Whether two nodes are on one device and have one shape.
    #[inline(always)]
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let ours = self.shape.as_slice();
        let theirs = other.shape.as_slice();
        // The library's comparison of slices is a call, which takes longer than these few extents.
        std::ptr::eq(self.queue, other.queue)
            && ours.len() == theirs.len()
            && (0..ours.len()).all(|axis| ours[axis] == theirs[axis])
    }

    /// A spare node like this one, if there is one at hand.
    #[inline(always)]
    pub(crate) fn spare(&self) -> Option<Spare> {
        // It wouldn't have its line.
        if frit_runtime::is_profiling() {
            return None;
        }
        let spare = SPARE_NODES.try_with(|spares| spares.borrow_mut().pop()).ok()??;
        spare.is_like(self).then_some(Spare(spare))
    }

    /// Whether it is likely still to be computed, by an operation or two. It is only a hint.
    pub(crate) fn is_fresh(&self) -> bool {
        matches!(self.backlog.nodes(), 1..=2)
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.size() * self.dtype.size()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.queue.forget_node();
    }
}

#[inline(always)]
fn deferred_of<'a>(operands: impl Iterator<Item = &'a Arc<Node>>) -> Option<Arc<DeferredError>> {
    operands.fold(None, |deferred, operand| DeferredError::either(deferred, &operand.deferred))
}

/// A dead element-wise node without operands, which nothing else refers to. Most nodes are made from one.
pub(crate) struct Spare(Arc<Node>);

impl Spare {
    /// As [`Node::pending`], for an element-wise operation on `operands` of `dtype`, with a `result` of some type.
    #[inline(always)]
    pub fn fill(
        mut self,
        op: ElementOp,
        [dtype, result]: [DType; 2],
        first: Source,
        [second, third]: [Option<Source>; 2],
    ) -> Arc<Node> {
        let blank = Arc::get_mut(&mut self.0).expect("nothing else refers to a spare node");
        let nodes = [first.node(), second.as_ref().and_then(Source::node), third.as_ref().and_then(Source::node)];
        let is_long;
        (blank.backlog, is_long) = Backlog::after(blank.queue, None, nodes.into_iter().flatten());
        let is_watched = blank.queue.watches(&blank.backlog, true);
        if is_watched {
            blank.queue.keep_to_budget(0);
        }
        (blank.dtype, blank.deferred, *blank.computed.get_mut()) =
            (result, deferred_of(nodes.into_iter().flatten()), 0);
        let State::Pending(Op::Element(its_op, its_dtype), operands) = blank.state.get_mut() else {
            unreachable!("only element-wise nodes are kept as spares")
        };
        (*its_op, *its_dtype) = (op, dtype);
        operands.push(first);
        if let Some(second) = second {
            operands.push(second);
        }
        if let Some(third) = third {
            operands.push(third);
        }
        if is_watched {
            self.0.queue.budget.watch(&self.0);
        }
        if is_long {
            self.0.queue.evaluator().shorten(&self.0);
        }
        self.0
    }
}

impl State {
    #[inline(always)]
    pub fn operands(&self) -> &[Source] {
        if let Self::Pending(_, operands) = self { operands } else { &[] }
    }

    /// Lets go of the operands, and lists those that nothing else refers to.
    #[inline(always)]
    fn release_operands(&mut self, dead: &mut Vec<Arc<Node>>) {
        let Self::Pending(_, operands) = self else { return };
        while let Some(operand) = operands.pop() {
            if let Source::Node(node) = operand
                && Arc::strong_count(&node) == 1
            {
                dead.push(node);
            }
        }
    }

    /// Frees the operands and theirs. The element-wise ones stay in `spares`.
    fn free_operands(&mut self, spares: &mut Vec<Arc<Node>>) {
        let mut next = spares.len();
        self.release_operands(spares);
        while next < spares.len() {
            let mut node = spares.swap_remove(next);
            let is_spare = match Arc::get_mut(&mut node) {
                Some(dead) => {
                    dead.state.get_mut().release_operands(spares);
                    dead.deferred = None;
                    // A spare would keep its queue open.
                    dead.queue.is_first()
                        && dead.small_views.get_mut().is_ok_and(|views| views.is_empty())
                        && matches!(dead.state.get_mut(), Self::Pending(Op::Element(..), _))
                }
                None => {
                    // It is a small view, which its base knows of, or the budget watches it.
                    Arc::into_inner(node)
                        .into_iter()
                        .for_each(|mut dead| dead.state.get_mut().release_operands(spares));
                    continue;
                }
            };
            if is_spare && next < MOST_SPARE_NODES {
                spares.push(node);
                let last = spares.len() - 1;
                spares.swap(next, last);
                next += 1;
            }
        }
    }
}

/// Frees a chain of any length without recursion.
impl Drop for State {
    #[inline]
    fn drop(&mut self) {
        if self.operands().is_empty() {
            return;
        }
        // There is no list while its thread ends, or while it is in use further up the stack.
        let listed =
            SPARE_NODES.try_with(|spares| spares.try_borrow_mut().map(|mut spares| self.free_operands(&mut spares)));
        if !matches!(listed, Ok(Ok(()))) {
            self.free_operands(&mut Vec::new());
        }
    }
}
