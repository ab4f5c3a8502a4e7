//! Small work on the host runs at once, since recording and fusing it would take longer than doing it.
//!
//! A call whose arrays are all small and ready has a *signature*: its function, its arrays' types and layouts, and its other
//! arguments. The first call with a signature runs the usual implementation on placeholders, and compiles what that has
//! recorded. Later ones only look the kernels up and call them, so the bits are those of the lazy path. What only moves
//! elements needs no kernel: see `moves`. Larger arrays that are ready may take part where the result is wanted at once.

mod assumed;
pub mod indexing;
mod joins;
pub mod kind;
mod lists;
pub mod moves;
mod pace;
mod recipes;
mod reductions;
pub mod rows;
mod signature;
mod stand_ins;

use std::cell::Cell;
use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::HashMap;
use frit::embedding::small::{self, Immediate};
use frit::embedding::{self, Dims, Layout};
use frit::{AnyArray, DType};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::array::Array;
use crate::attached::Attached;
use crate::beside::caller::Caller;
use crate::beside::elements::scalar_at;
use crate::beside::fallback::each_array;
use crate::beside::function::delivered;
use crate::device::preferred;
use crate::elementwise::Row;
use crate::error::OrRaise;
use crate::view::View;
use kind::Kind;
use signature::{Floats, Signature};
use stand_ins::StandIns;

/// The most elements in a small array. From about here on, a chain of a few operations is faster as one kernel.
pub static MOST_ELEMENTS: Attached<usize> = Attached::new(2048);
/// The cost, in instructions on elements, beyond which work is worth sharing among threads and letting others run meanwhile.
const MOST_COST: u64 = 1 << 21;
/// The same for a scalar of larger operands, which the lazy path would give a second core for.
const MOST_COST_OF_LARGE: u64 = 1 << 18;
/// The signatures that are kept. When there are more, all are forgotten, and those still in use soon come back.
const MOST_SIGNATURES: usize = 1 << 14;
/// Tracing takes as long as several calls, so a signature with larger arrays goes the usual way so many times first. Where
/// shapes keep changing, none is traced.
const UNTRACED_CALLS: u32 = 4;

/// What stands for advanced indexing in a signature. The functions' numbers follow it.
pub const INDEXING: u64 = 1;

type Table = HashMap<Box<[u64]>, Rc<Entry>>;

static TABLE: Attached<Option<Table>> = Attached::new(None);
/// The hashes of some signatures with larger arrays, and how often each has come.
static SEEN: [Attached<(u32, u32)>; 1024] = [const { Attached::new((0, 0)) }; 1024];

thread_local! {
    static IS_TRACING: Cell<bool> = const { Cell::new(false) };
}

/// One of Python's implementations, which has no effects.
#[derive(Clone, Copy)]
pub struct Callee<'a, 'py> {
    /// What stands for it alone.
    pub id: u64,
    pub ours: &'a Bound<'py, PyAny>,
    pub kind: Kind,
    /// Whether the caller will [`settle`] the result.
    pub is_settled: bool,
}

#[derive(Default)]
struct Entry {
    /// There is none if the call reads a value, writes, is large or goes wrong. It then takes the usual way.
    shortcut: Option<Shortcut>,
    /// Set if it only gives one of its arrays, or a view of that.
    showing: Option<Showing>,
    lazy_shortcut: Option<recipes::LazyShortcut>,
    /// The objects that the signature knows by their addresses.
    _named: Vec<Py<PyAny>>,
}

struct Shortcut {
    immediate: Immediate,
    /// For an element-wise function, the type in which each operand is given.
    operand_types: [DType; 3],
    device: frit::Device,
    dtype: DType,
    /// The shape in memory, and the layout in which the result shows that, unless it is the same.
    shape: Dims,
    layout: Option<Layout>,
    size: usize,
    is_scalar: bool,
}

impl Shortcut {
    /// From what an implementation has made of stand-ins, if that is a new small array.
    fn new(
        result: &Bound<'_, PyAny>,
        stand_ins: &StandIns,
        operand_types: [DType; 3],
        is_settled: bool,
    ) -> Option<Self> {
        let py = result.py();
        let own = Array::of_object(result)?;
        let (value, layout) = stand_ins.new_value(result)?;
        let size = value.size().ok().filter(|&size| size <= MOST_ELEMENTS.get(py))?;
        // Larger operands get their shortcut only when they come again, and what fuses may round otherwise. So it is only for a
        // result that the first call has evaluated too.
        let most_cost = match stand_ins.has_large && !is_settled {
            true => own.is_scalar.then_some(MOST_COST_OF_LARGE)?,
            false => MOST_COST,
        };
        let checked =
            stand_ins.assumed.iter().fold(value.clone(), |value, condition| small::provided(&value, condition));
        Some(Self {
            immediate: small::immediate(&stand_ins.placeholders, &checked, most_cost).ok()??,
            operand_types,
            device: own.device.clone(),
            dtype: own.dtype(py),
            shape: embedding::shape_of(&value).ok()?.into(),
            layout,
            size,
            is_scalar: own.is_scalar,
        })
    }

    /// The result, unless an index is out of range or an assumption fails.
    ///
    /// # Safety
    ///
    /// The addresses are those of the operands of a call with this shortcut's signature.
    #[inline(always)]
    unsafe fn array(&self, addresses: &[usize]) -> PyResult<Option<Array>> {
        // SAFETY: the caller's promise. The kernels write the whole result, and we have the interpreter's lock.
        let (value, is_right) = unsafe {
            let (value, address) = small::fresh(self.dtype, &self.shape, &self.device).or_raise()?;
            (value, self.immediate.run(addresses, address).or_raise()?)
        };
        Ok(is_right
            .then(|| Array::of_parts(value, self.dtype, self.device.clone(), self.layout.clone(), self.is_scalar)))
    }

    /// The same, as its caller gets it.
    ///
    /// # Safety
    ///
    /// As for [`array`](Self::array).
    #[inline(always)]
    unsafe fn deliver<'py>(
        &self,
        py: Python<'py>,
        addresses: &[usize],
        caller: Caller,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        if self.is_scalar && self.shape.is_empty() && caller.wants_numpys_scalars() && self.dtype != DType::BF16 {
            let mut element = 0u128;
            let address = (&raw mut element).expose_provenance();
            // SAFETY: the caller's promise, and there is room for one element of any type.
            return unsafe {
                let is_right = self.immediate.run(addresses, address).or_raise()?;
                is_right.then(|| scalar_at(py, address, self.dtype)).transpose()
            };
        }
        // SAFETY: the caller's promise.
        unsafe { self.array(addresses) }?.map(|array| delivered(py, array, caller)).transpose()
    }
}

/// A result that is one of a call's arrays, or a view of it.
struct Showing {
    operand: usize,
    /// The view, counted from the operand's lowest element, and whether it is writable.
    view: Option<(View, bool)>,
}

impl Showing {
    fn new(result: &Bound<'_, PyAny>, stand_ins: &StandIns) -> Option<Self> {
        let py = result.py();
        let always_holds = stand_ins.are_untouched(py) && stand_ins.assumed.is_empty();
        let array = result.cast_exact::<Array>().ok().filter(|array| always_holds && !array.get().is_scalar)?;
        let view = (!Array::owner(array).is(array)).then(|| (array.get().view(py), array.get().is_writable.get(py)));
        Some(Self { operand: stand_ins.behind(array)?, view })
    }

    fn of<'py>(&self, array: &Bound<'py, Array>) -> PyResult<Bound<'py, PyAny>> {
        let py = array.py();
        let Some((mut view, is_writable)) = self.view.clone() else { return Ok(array.clone().into_any()) };
        view.layout.offset += array.get().link(py).map_or(0, |link| lowest(&link.view.layout));
        let viewed = Array::viewed(array, view)?;
        viewed.is_writable.set(py, is_writable);
        Ok(Bound::new(py, viewed)?.into_any())
    }
}

/// The lowest element of a layout that isn't empty.
#[inline(always)]
fn lowest(layout: &Layout) -> usize {
    let reaches =
        layout.shape.iter().zip(&layout.strides).map(|(&extent, &stride)| (extent as isize - 1) * stride.min(0));
    reaches.fold(layout.offset, usize::wrapping_add_signed)
}

#[inline(always)]
fn find(py: Python<'_>, words: &[u64]) -> Option<Rc<Entry>> {
    TABLE.with(py, |table| table.as_ref()?.get(words).cloned())
}

/// Counts a call, and says whether its signature has come often enough to be traced.
fn is_frequent(py: Python<'_>, words: &[u64]) -> bool {
    let hash = foldhash::fast::FixedState::default().hash_one(words);
    let slot = &SEEN[hash as usize % SEEN.len()];
    let tag = (hash >> 32) as u32;
    let (known, count) = slot.get(py);
    let before = if known == tag { count } else { 0 };
    slot.set(py, (tag, before.saturating_add(1)));
    before >= UNTRACED_CALLS
}

/// A call's entry. Unless it is known, `trace` makes it, and the signature is then taken again: other threads may have
/// replaced the arrays' memory meanwhile.
#[inline(always)]
fn look_up<'py>(
    py: Python<'py>,
    signature: &mut Signature<'py>,
    take: impl Fn(&mut Signature<'py>) -> bool,
    trace: impl FnOnce(&Signature<'py>) -> PyResult<Entry>,
) -> PyResult<Option<Rc<Entry>>> {
    if !signature.take(&take)? {
        return Ok(None);
    }
    match find(py, &signature.words) {
        Some(entry) => Ok(Some(entry)),
        None if signature.has_large && !is_frequent(py, &signature.words) => Ok(None),
        None => {
            let words: Box<[u64]> = signature.words[..].into();
            let entry = traced(|| trace(signature))?;
            let is_same = signature.take(&take)? && signature.words[..] == words[..];
            if is_same {
                // Dropping entries may run Python's code.
                drop(remember(py, words, entry));
            }
            Ok(signature.take(&take)?.then(|| find(py, &signature.words)).flatten())
        }
    }
}

#[cold]
fn traced(trace: impl FnOnce() -> PyResult<Entry>) -> PyResult<Entry> {
    let before = IS_TRACING.replace(true);
    let entry = trace();
    IS_TRACING.set(before);
    entry
}

/// Gives the entries that have had to go.
#[cold]
fn remember(py: Python<'_>, words: Box<[u64]>, entry: Entry) -> (Option<Table>, Option<Rc<Entry>>) {
    TABLE.with(py, |table| {
        let forgotten = table.take_if(|table| table.len() >= MOST_SIGNATURES);
        (forgotten, table.get_or_insert_default().insert(words, Rc::new(entry)))
    })
}

/// An implementation's result on stand-ins. Its errors are left for the usual way to raise, but for a signal's.
fn attempted<'py>(py: Python<'py>, result: PyResult<Option<Bound<'py, PyAny>>>) -> PyResult<Option<Bound<'py, PyAny>>> {
    match result {
        Err(error) if error.is_instance_of::<pyo3::exceptions::PyException>(py) => Ok(None),
        result => result,
    }
}

/// The most elements in an operand of an element-wise function that runs at once. A comparison seldom begins a chain.
#[inline(always)]
fn most_elements(py: Python<'_>, row: &Row) -> usize {
    if row.compares() { MOST_ELEMENTS.get(py) } else { pace::most_elements(py) }
}

/// The entry for an element-wise function, whose numbers are operands too, and not a part of its signature.
#[inline(always)]
fn elementwise_entry<'py, const N: usize>(
    row: &Row,
    objects: [&Bound<'py, PyAny>; N],
    caller: Caller,
    most: usize,
    signature: &mut Signature<'py>,
) -> PyResult<Option<Rc<Entry>>> {
    let py = objects[0].py();
    let take = |signature: &mut Signature<'py>| signature.of_elementwise(row, objects, caller, most);
    let trace = |_: &Signature| {
        let mut stand_ins = StandIns::default();
        let shortcut = stand_ins.for_elementwise(row, objects, caller).ok().flatten().map(|(operands, types)| {
            let result = attempted(py, row.on_any(operands.each_ref(), Caller::Own))?;
            PyResult::Ok(result.and_then(|result| Shortcut::new(&result, &stand_ins, types, false)))
        });
        Ok(Entry { shortcut: shortcut.transpose()?.flatten(), ..Entry::default() })
    };
    look_up(py, signature, take, trace)
}

/// The result of an element-wise function, if it is small work.
#[inline(always)]
pub fn elementwise<'py, const N: usize>(
    row: &Row,
    objects: [&Bound<'py, PyAny>; N],
    caller: Caller,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    // SAFETY: the addresses are the signature's.
    with_elementwise(row, objects, caller, most_elements(objects[0].py(), row), |shortcut, addresses| unsafe {
        shortcut.deliver(objects[0].py(), addresses, caller)
    })
}

/// The same as one of our arrays, which will be written to the first operand. A write to a part of an array seldom fuses.
pub fn elementwise_array(row: &Row, objects: [&Bound<'_, PyAny>; 2], caller: Caller) -> PyResult<Option<Array>> {
    let py = objects[0].py();
    let is_part = Array::of_object(objects[0]).is_some_and(|target| target.link(py).is_some());
    let waits_for_nothing =
        is_part && objects.into_iter().filter_map(Array::of_object).all(|array| is_in_memory(py, array));
    let most = if waits_for_nothing { MOST_ELEMENTS.get(py) } else { most_elements(py, row) };
    // SAFETY: the addresses are the signature's.
    with_elementwise(row, objects, caller, most, |shortcut, addresses| unsafe { shortcut.array(addresses) })
}

#[inline(always)]
fn with_elementwise<T, const N: usize>(
    row: &Row,
    objects: [&Bound<'_, PyAny>; N],
    caller: Caller,
    most: usize,
    run: impl FnOnce(&Shortcut, &[usize]) -> PyResult<Option<T>>,
) -> PyResult<Option<T>> {
    let py = objects[0].py();
    if caller == Caller::Own {
        return Ok(None);
    }
    let arrays = || objects.into_iter().filter_map(Array::of_object);
    if let Some(large) = arrays().find(|array| usize::from(array.least_size) > most) {
        pace::note_operation(py, large.least_size.into());
        return Ok(None);
    }
    let mut signature = Signature::new(py);
    let entry = elementwise_entry(row, objects, caller, most, &mut signature)?;
    let Some(shortcut) = entry.as_ref().and_then(|entry| entry.shortcut.as_ref()) else {
        pace::note_operation(py, arrays().map(|array| array.size(py)).max().unwrap_or(0));
        return Ok(None);
    };
    pace::note_operation(py, shortcut.size);
    let mut numbers = [0u128; N];
    if !signature.place_numbers(objects, shortcut.operand_types, &mut numbers) {
        return Ok(None);
    }
    run(shortcut, &signature.addresses)
}

/// The result of a call, if there is a shortcut to it.
#[inline]
pub fn call<'py>(
    callee: Callee<'_, 'py>,
    arguments: &Bound<'py, PyTuple>,
    options: Option<&Bound<'py, PyDict>>,
    caller: Caller,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = callee.ours.py();
    if caller == Caller::Own {
        return Ok(None);
    }
    let mut signature = Signature::new(py);
    pace::note_read(py);
    signature.takes_large = caller.wants_numpys_scalars();
    signature.floats = if callee.kind == Kind::TellsFloatsApart { Floats::Numpys } else { Floats::All };
    let mut entry = call_entry(callee, arguments, options, &mut signature)?;
    if signature.has_float_operands() && entry.as_ref().is_some_and(|entry| entry.shortcut.is_none()) {
        // It needs their values.
        signature.floats = Floats::None;
        entry = call_entry(callee, arguments, options, &mut signature)?;
    }
    match entry.as_deref() {
        // SAFETY: the addresses are the signature's.
        Some(Entry { shortcut: Some(shortcut), .. }) => unsafe {
            shortcut.deliver(py, signature.with_floats_placed(), caller)
        },
        Some(Entry { showing: Some(showing), .. }) => showing.of(&signature.arrays[showing.operand]).map(Some),
        _ if let Kind::Reduction(name) = callee.kind
            && let Some(result) = reductions::call(name, arguments, options)? =>
        {
            delivered(py, result, caller).map(Some)
        }
        _ => recipes::call(callee, arguments, options, caller),
    }
}

#[inline(always)]
fn call_entry<'py>(
    Callee { id, ours, is_settled, .. }: Callee<'_, 'py>,
    arguments: &Bound<'py, PyTuple>,
    options: Option<&Bound<'py, PyDict>>,
    signature: &mut Signature<'py>,
) -> PyResult<Option<Rc<Entry>>> {
    let py = ours.py();
    let take = |signature: &mut Signature<'py>| signature.of_call(id, arguments, options);
    let trace = |signature: &Signature| {
        let mut stand_ins = StandIns::default();
        stand_ins.has_large = signature.has_large;
        if signature.has_float_operands() {
            let mut device = None;
            each_array(arguments, options, |array| _ = device.get_or_insert_with(|| array.get().device.clone()))?;
            stand_ins.floats = Some((signature.floats, device.map_or_else(preferred, Ok)?));
        }
        let (call, assumed) = assumed::gathering(|| {
            let (arguments, options) = stand_ins.for_call(arguments, options)?;
            ours.call(arguments, options.as_ref())
        });
        stand_ins.assumed = assumed;
        let result = attempted(py, call.map(Some))?;
        let shortcut =
            result.as_ref().and_then(|result| Shortcut::new(result, &stand_ins, [DType::Bool; 3], is_settled));
        let showing = result.and_then(|result| Showing::new(&result, &stand_ins));
        Ok(Entry { shortcut, showing, lazy_shortcut: None, _named: stand_ins.named })
    };
    look_up(py, signature, take, trace)
}

/// Evaluates a result if it is small, so that the work after it can run at once.
pub fn settle(result: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = result.py();
    let small = Array::of_object(result).filter(|array| array.size(py) <= MOST_ELEMENTS.get(py));
    let pending = small.and_then(|array| array.peek(py, |cell, _| (!is_ready(cell)).then(|| embedding::alias(cell))));
    pending.map_or(Ok(()), |value| embedding::make_ready(&value).or_raise())
}

/// Whether an array needs no evaluation.
#[inline]
pub fn is_ready(value: &AnyArray) -> bool {
    small::address(value).is_some()
}

/// Whether an array's elements are ready on the host, and can be reached by their address.
#[inline]
fn is_in_memory(py: Python<'_>, array: &Array) -> bool {
    array.peek(py, |cell, _| small::address(cell)).is_some()
}

/// What a call has besides its first argument, if that is just one more, given second or by this name.
fn only_option<'py>(
    arguments: &Bound<'py, PyTuple>,
    options: Option<&Bound<'py, PyDict>>,
    name: &Bound<'py, PyString>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    match (arguments.len(), options) {
        (2, None) => arguments.get_item(1).map(Some),
        (1, Some(options)) if options.len() == 1 => options.get_item(name),
        _ => Ok(None),
    }
}

/// Whether an implementation is being run on placeholders, so that it must not warn.
#[pyfunction]
fn is_tracing() -> bool {
    IS_TRACING.get()
}

/// Sets the most elements in a small array, and gives the limit before. Tests take the lazy path by setting 0.
#[pyfunction]
fn set_most_small(py: Python<'_>, elements: usize) -> usize {
    pace::forget(py);
    drop(TABLE.with(py, Option::take));
    MOST_ELEMENTS.with(py, |most| std::mem::replace(most, elements))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(assumed::assumes, module)?)?;
    module.add_function(wrap_pyfunction!(joins::stack_at_once, module)?)?;
    module.add_function(wrap_pyfunction!(is_tracing, module)?)?;
    module.add_function(wrap_pyfunction!(set_most_small, module)?)
}
