//! Small nodes that are ready in the host's memory. They are read and written by their addresses with no lock, and a thread
//! keeps a few dead ones with their buffers, which saves four allocations for each new one.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

use frit_fusion::Dims;

use super::Queue;
use super::node::{Node, State};
use crate::{DType, Error, Result};

const MOST_SPARE_BYTES: usize = 32 << 10;
/// The lists of spares, among which the sizes are hashed, and the nodes in each.
const LISTS: usize = 32;
const MOST_IN_A_LIST: usize = 8;
/// A small value that waits behind large ones is evaluated once it has so many pending nodes. A loop over small arrays would
/// otherwise stay lazy for ever. With more, that would fall on another place in each turn, and each takes kernels of its own.
const MOST_NODES_BEHIND_LARGE: usize = 64;

thread_local! {
    static SPARES: RefCell<[Vec<Spare>; LISTS]> = const { RefCell::new([const { Vec::new() }; LISTS]) };
}

struct Spare {
    bytes: usize,
    node: Arc<Node>,
}

fn list_of(bytes: usize) -> usize {
    bytes.wrapping_mul(0x9e37_79b9_7f4a_7c15_u64 as usize) >> (usize::BITS - LISTS.ilog2())
}

/// Frees this thread's spare nodes.
pub(crate) fn free_spares() {
    let spares = SPARES.try_with(RefCell::take);
    drop(spares);
}

impl Node {
    /// Where the elements are, if they are ready on the host and no bad index lies behind them.
    #[inline(always)]
    pub(crate) fn host_address(self: &Arc<Self>) -> Option<usize> {
        let address = self.address.load(Acquire);
        (address != 0 && (self.has_no_deferred_error() || self.verdict().is_ok())).then_some(address)
    }

    /// The same, if nothing of ours but this reference can read them.
    #[inline]
    pub(crate) fn own_host_address(self: &mut Arc<Self>) -> Option<usize> {
        let address = self.host_address()?;
        let node = Arc::get_mut(self)?;
        let is_shared = node.may_be_shared();
        node.twin.get_mut().iter_mut().for_each(|twin| **twin = None);
        let State::Ready(buffer) = node.state.get_mut() else { return None };
        let is_own = is_shared || Arc::strong_count(buffer) == 1;
        // Other threads' reads of the buffer come before the writes.
        fence(Acquire);
        is_own.then_some(address)
    }

    /// Whether evaluating a pending node now would cost no large array its chance to fuse.
    pub(crate) fn gains_nothing_by_waiting(&self) -> bool {
        self.queue.is_host
            && !self.is_traced()
            && (!self.backlog.has_heavy_work() || self.backlog.nodes() > MOST_NODES_BEHIND_LARGE)
    }

    /// A ready node on the host with unspecified elements, which isn't empty, and their address.
    #[inline]
    pub(crate) fn fresh(queue: &'static Queue, dtype: DType, shape: &[usize]) -> Result<(Arc<Self>, usize)> {
        let bytes = shape.iter().product::<usize>() * dtype.size();
        let take = |spares: &RefCell<[Vec<Spare>; LISTS]>| {
            let list = &mut spares.borrow_mut()[list_of(bytes)];
            let place = list.iter().rposition(|spare| spare.bytes == bytes && std::ptr::eq(spare.node.queue, queue))?;
            Some(list.swap_remove(place).node)
        };
        let mut node = match SPARES.try_with(take).ok().flatten() {
            Some(node) => node,
            None => {
                queue.check_headroom()?;
                let buffer = queue.device.allocate(bytes).map_err(Error::of_device)?;
                Self::of_buffer(queue, dtype, Dims::from_slice(shape), buffer)
            }
        };
        let own = Arc::get_mut(&mut node).expect("nothing else refers to a new node, or to a spare");
        own.dtype = dtype;
        own.shape.clear();
        shape.iter().for_each(|&extent| own.shape.push(extent));
        let address = *own.address.get_mut();
        Ok((node, address))
    }

    /// Keeps a node that is about to be dropped as a spare, if it can be one.
    #[inline]
    pub(crate) fn recycle(self: &mut Arc<Self>) {
        if self.address.load(Acquire) == 0 || self.backlog.has_marks() || !self.has_no_deferred_error() {
            return;
        }
        let Some(node) = Arc::get_mut(self) else { return };
        if !node.queue.is_first() {
            return;
        }
        node.twin.get_mut().iter_mut().for_each(|twin| **twin = None);
        node.residence = Default::default();
        let State::Ready(buffer) = node.state.get_mut() else { return };
        let bytes = buffer.len();
        if bytes > MOST_SPARE_BYTES || buffer.is_wrapped() || Arc::strong_count(buffer) > 1 {
            return;
        }
        fence(Acquire);
        let spare = Spare { bytes, node: self.clone() };
        _ = SPARES.try_with(|spares| {
            let list = &mut spares.borrow_mut()[list_of(bytes)];
            if list.len() == MOST_IN_A_LIST {
                list.remove(0);
            }
            list.push(spare);
        });
    }
}
