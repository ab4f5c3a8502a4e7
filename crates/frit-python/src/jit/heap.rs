//! The memory that a run works in. Code knows each block by a *root*: on the host an address in it, from which it counts.
//!
//! Arrays that may overlap have one root, so code can tell by the roots that two arrays don't. Each request for a block lists
//! the roots that are still needed, and the other blocks are freed then.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use frit::DType;
use frit::embedding::compiled;
use frit_runtime::Buffer;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use smallvec::SmallVec;

use super::or_raise;
use crate::array::Array;

pub struct Block {
    pub root: u64,
    /// Its addresses, if it is on the host.
    pub span: Range<usize>,
    pub owner: Owner,
}

pub enum Owner {
    /// A NumPy array.
    Theirs(Py<PyAny>),
    /// A buffer of ours, and the array that fills it, once Python needs that.
    Ours { buffer: Arc<Buffer>, dtype: DType, device: frit::Device, array: OnceLock<Py<Array>> },
}

#[derive(Default)]
pub struct Heap<'a> {
    /// The blocks of the arguments, which stay.
    pub given: SmallVec<[Block; 4]>,
    /// For each of our arrays among them that is on the host, the address of the NumPy array that shows it, and itself.
    pub lent: SmallVec<[(usize, Py<Array>); 4]>,
    made: Vec<Block>,
    /// The heap of the code that has launched this.
    outer: Option<&'a Heap<'a>>,
}

impl Block {
    pub fn of_buffer(buffer: Arc<Buffer>, dtype: DType, device: &frit::Device, array: Option<Py<Array>>) -> Self {
        let span = buffer.host_address().map_or(0..0, |start| start..start + buffer.len());
        let root = buffer.host_address().unwrap_or(Arc::as_ptr(&buffer).addr()) as u64;
        let array = array.map_or_else(OnceLock::new, OnceLock::from);
        Self { root, span, owner: Owner::Ours { buffer, dtype, device: device.clone(), array } }
    }

    /// A block of `len` unspecified elements, or of one if that is 0.
    pub fn allocate(len: u64, dtype: DType, device: &frit::Device) -> PyResult<Self> {
        let bytes = usize::try_from(len.max(1)).ok().and_then(|len| len.checked_mul(dtype.size()));
        let too_large = || PyMemoryError::new_err(format!("an array of {len} elements is too large"));
        let buffer = or_raise(compiled::runtime(device).allocate(bytes.ok_or_else(too_large)?))?;
        Ok(Self::of_buffer(Arc::new(buffer), dtype, device, None))
    }

    /// Whether it is what `allocate` would give, and Python has never seen it.
    fn is_spare_for(&self, len: u64, wanted: DType, place: &frit::Device) -> bool {
        let Owner::Ours { buffer, dtype, device, array } = &self.owner else { return false };
        let has_length = len.checked_mul(wanted.size() as u64) == Some(buffer.len() as u64);
        has_length && *dtype == wanted && device == place && array.get().is_none() && Arc::strong_count(buffer) == 1
    }

    /// The GPU that it is on, if any.
    pub fn gpu(&self) -> Option<frit::Device> {
        match &self.owner {
            Owner::Ours { device, .. } if self.span.is_empty() => Some(device.clone()),
            _ => None,
        }
    }

    pub fn buffer(&self) -> &Buffer {
        let Owner::Ours { buffer, .. } = &self.owner else { unreachable!("a GPU works only in our buffers") };
        buffer
    }
}

impl<'a> Heap<'a> {
    pub fn within(outer: &'a Heap<'a>) -> Self {
        Self { outer: Some(outer), ..Self::default() }
    }

    pub fn add(&mut self, block: Block) -> u64 {
        let root = block.root;
        self.made.push(block);
        root
    }

    /// The root of a new block. All but the `live` ones are freed, unless one of them will do for it, as in most loops.
    pub fn allocate(&mut self, len: u64, dtype: DType, device: &frit::Device, live: &[u64]) -> PyResult<u64> {
        let will_do = |block: &&Block| !live.contains(&block.root) && block.is_spare_for(len, dtype, device);
        let spare = self.made.iter().find(will_do).map(|block| block.root);
        self.made.retain(|block| Some(block.root) == spare || live.contains(&block.root));
        match spare {
            Some(root) => Ok(root),
            None => Ok(self.add(Block::allocate(len, dtype, device)?)),
        }
    }

    pub fn keep_only(&mut self, roots: &[u64]) {
        self.made.retain(|block| roots.contains(&block.root));
    }

    pub fn find(&self, is_wanted: &dyn Fn(&Block) -> bool) -> Option<&Block> {
        self.given.iter().chain(&self.made).find(|block| is_wanted(block)).or_else(|| self.outer?.find(is_wanted))
    }

    pub fn block(&self, root: u64) -> &Block {
        self.find(&|block| block.root == root).expect("code names only roots that it has kept")
    }

    /// All the blocks with one root, as the arguments have where they overlap.
    pub fn sharing(&self, root: u64) -> SmallVec<[&Block; 2]> {
        let own: SmallVec<_> = self.given.iter().chain(&self.made).filter(|block| block.root == root).collect();
        self.outer.filter(|_| own.is_empty()).map_or(own, |outer| outer.sharing(root))
    }
}
