//! The array object: a view of a cell, which is its own or another array's.

use std::ffi::c_void;
use std::rc::Rc;

use frit::embedding::{self, Argument, Dims, Layout, Scalar};
use frit::{AnyArray, DType};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::attached::Attached;
use crate::beside::{copies, fallback};
use crate::cell::{Cell, Guard};
use crate::error::OrRaise;
use crate::order;
use crate::view::View;

/// An n-dimensional array on a device, which behaves as NumPy's does. Make one with `asarray`, `zeros` and their kin.
///
/// Operations on it are recorded, and run fused when a value is needed.
// `mapping` leaves the sequence protocol to `slots.rs`.
#[pyclass(name = "ndarray", module = "frit", frozen, weakref, generic, mapping)]
pub struct Array {
    cell: Option<Cell>,
    /// Without one, the array is all of its own cell.
    link: Attached<Option<Rc<Link>>>,
    dtype: Attached<DType>,
    pub device: frit::Device,
    /// Whether it stands for one of NumPy's scalars, as where reading the value would wait for a GPU.
    pub is_scalar: bool,
    /// It had at least so many elements when it was made. If that is too many for small work, no closer look is needed.
    pub least_size: u16,
    pub is_writable: Attached<bool>,
    /// Whether NumPy's `shuffle` may be at work on it. See `frit._believers`.
    pub is_shuffled: Attached<bool>,
}

pub struct Link {
    /// The array whose cell is shown, unless that is this one's own.
    pub owner: Option<Py<Array>>,
    pub view: View,
    /// Whether the owner only holds the memory for this array, which has been resized.
    pub hides_owner: bool,
}

impl Array {
    /// The array that an object is. Unlike `cast_exact`, it makes no error for one that isn't.
    #[inline(always)]
    pub fn of_object<'a>(object: &'a Bound<'_, PyAny>) -> Option<&'a Self> {
        // SAFETY: the type has just been checked.
        object.is_exact_instance_of::<Self>().then(|| unsafe { object.cast_unchecked::<Self>() }.get())
    }

    /// The result of an operation. As in NumPy, one without axes is a scalar.
    #[inline(always)]
    pub fn result(value: AnyArray) -> PyResult<Self> {
        let shape = embedding::shape_of(&value).or_raise()?;
        let is_scalar = shape.is_empty();
        let least_size = u16::try_from(shape.iter().product::<usize>()).unwrap_or(u16::MAX);
        let dtype = value.dtype().or_raise()?;
        let device = value.device().or_raise()?;
        Ok(Self { least_size, ..Self::of_parts(value, dtype, device, None, is_scalar) })
    }

    /// An array with a value of this type on this device, which it may show through a layout.
    #[inline(always)]
    pub fn of_parts(
        value: AnyArray,
        dtype: DType,
        device: frit::Device,
        layout: Option<Layout>,
        is_scalar: bool,
    ) -> Self {
        let link =
            layout.map(|layout| Link { owner: None, view: View { layout, part: None }, hides_owner: false }.into());
        Self {
            cell: Some(Cell::new(value)),
            link: Attached::new(link),
            dtype: Attached::new(dtype),
            device,
            is_scalar,
            least_size: 0,
            is_writable: Attached::new(true),
            is_shuffled: Attached::new(false),
        }
    }

    /// A new array, which is never a scalar.
    #[inline]
    pub fn new(value: AnyArray) -> PyResult<Self> {
        Ok(Self { is_scalar: false, ..Self::result(value)? })
    }

    /// A new array that shows its own cell through a layout.
    pub fn with_layout(value: AnyArray, layout: Layout) -> PyResult<Self> {
        let link = Link { owner: None, view: View { layout, part: None }, hides_owner: false };
        Ok(Self { link: Attached::new(Some(link.into())), ..Self::new(value)? })
    }

    /// A result whose axes lie in memory in this order.
    pub fn ordered(value: AnyArray, order: &[usize]) -> PyResult<Self> {
        let layout = order::layout(embedding::shape_of(&value).or_raise()?, order);
        if layout.is_contiguous() || layout.shape.contains(&0) {
            return Self::result(value);
        }
        Self::with_layout(value.permute_dims(order), layout)
    }

    /// An array in another library's memory, which isn't empty. The layout's offset is 0, and stands for `first`.
    ///
    /// # Safety
    ///
    /// As for [`AnyArray::from_raw`], for everything from the lowest element to the highest.
    pub unsafe fn in_memory(
        first: *mut c_void,
        layout: Layout,
        dtype: DType,
        device: &frit::Device,
        owner: impl Send + 'static,
    ) -> PyResult<Self> {
        // SAFETY: the caller's promises.
        let wrap = |start, shape: &[usize]| unsafe { AnyArray::from_raw(start, shape, dtype, device, owner) };
        if layout.is_contiguous() {
            return Self::new(wrap(first, &layout.shape));
        }
        let (low, high) = layout.bounds();
        let lowest = first.wrapping_byte_offset(low * dtype.size() as isize);
        Self::with_layout(wrap(lowest, &[high.abs_diff(low) + 1]), Layout { offset: low.unsigned_abs(), ..layout })
    }

    /// An array that shows an owner's cell.
    pub fn of_owner(owner: &Bound<'_, Self>, view: View, dtype: DType, is_writable: bool) -> Self {
        Self {
            cell: None,
            link: Attached::new(Some(Link { owner: Some(owner.clone().unbind()), view, hides_owner: false }.into())),
            dtype: Attached::new(dtype),
            device: owner.get().device.clone(),
            is_scalar: false,
            least_size: 0,
            is_writable: Attached::new(is_writable),
            is_shuffled: Attached::new(false),
        }
    }

    /// Another view of the same cell. That of a scalar is a view of a copy.
    pub fn viewed(this: &Bound<'_, Self>, view: View) -> PyResult<Self> {
        let py = this.py();
        let own = this.get();
        let dtype = if view.part.is_some() { own.dtype(py).real() } else { own.dtype(py) };
        let owner = if own.is_scalar { Bound::new(py, Self::new(own.value(py)?.clone())?)? } else { Self::owner(this) };
        Ok(Self::of_owner(&owner, view, dtype, own.is_writable.get(py)))
    }

    #[inline(always)]
    pub fn dtype(&self, py: Python<'_>) -> DType {
        self.dtype.get(py)
    }

    #[inline(always)]
    pub fn link(&self, py: Python<'_>) -> Option<Rc<Link>> {
        self.link.get(py)
    }

    /// Makes this array show what another does, as assigning to `shape` must.
    pub fn relink(this: &Bound<'_, Self>, other: &Bound<'_, Self>, hides_owner: bool) {
        let py = this.py();
        let owner = Self::owner(other);
        let link = Link { owner: (!owner.is(this)).then(|| owner.unbind()), view: other.get().view(py), hides_owner };
        this.get().dtype.set(py, other.get().dtype(py));
        this.get().link.set(py, Some(link.into()));
    }

    /// The array whose own cell this one shows.
    pub fn owner<'py>(this: &Bound<'py, Self>) -> Bound<'py, Self> {
        let link = this.get().link(this.py());
        link.as_ref().and_then(|link| link.owner.as_ref()).map_or(this, |owner| owner.bind(this.py())).clone()
    }

    /// The cell of an owner.
    #[inline]
    pub fn own_cell<'a>(&'a self, py: Python<'a>) -> Guard<'a> {
        self.cell.as_ref().expect("an owner has a cell").lock(py)
    }

    /// Locks the cell that the array shows, for a moment.
    #[inline]
    pub fn with_cell<T>(&self, py: Python<'_>, work: impl FnOnce(&mut Guard<'_>, Option<&View>) -> T) -> T {
        match self.link(py) {
            None => work(&mut self.own_cell(py), None),
            Some(link) => work(&mut link.owner.as_ref().map_or(self, Py::get).own_cell(py), Some(&link.view)),
        }
    }

    /// The value of the whole cell, as an operand to use at once.
    #[inline]
    pub fn whole_value(&self, py: Python<'_>) -> AnyArray {
        let link = self.link(py);
        let owner = link.as_ref().and_then(|link| link.owner.as_ref()).map_or(self, Py::get);
        let peeked = owner.cell.as_ref().and_then(|cell| cell.peek(py));
        peeked.unwrap_or_else(|| embedding::alias(&owner.own_cell(py).value))
    }

    /// Looks at the cell's value and at the layout in which whole elements of it are shown, as [`Cell::with_value`] does.
    #[inline(always)]
    pub fn peek<T>(&self, py: Python<'_>, look: impl FnOnce(&AnyArray, Option<&Layout>) -> Option<T>) -> Option<T> {
        self.with_value(py, |value, layout| look(value, layout))
    }

    /// The same, if the array may be written to.
    #[inline(always)]
    pub fn peek_to_write<T>(
        &self,
        py: Python<'_>,
        look: impl FnOnce(&mut AnyArray, Option<&Layout>) -> Option<T>,
    ) -> Option<T> {
        self.is_writable.get(py).then(|| self.with_value(py, look))?
    }

    #[inline(always)]
    fn with_value<T>(
        &self,
        py: Python<'_>,
        look: impl FnOnce(&mut AnyArray, Option<&Layout>) -> Option<T>,
    ) -> Option<T> {
        let link = self.link(py);
        let owner = link.as_ref().and_then(|link| link.owner.as_ref()).map_or(self, Py::get);
        let view = link.as_ref().map(|link| &link.view);
        let cell = owner.cell.as_ref().filter(|_| view.is_none_or(|view| view.part.is_none()))?;
        cell.with_value(py, |value| look(value, view.map(|view| &view.layout)))
    }

    /// The value of an owner's cell, if that has no ties.
    pub fn plain_cell(&self, py: Python<'_>) -> Option<AnyArray> {
        self.cell.as_ref()?.peek(py)
    }

    /// The present value where its memory is, as an operand to use at once. A clone of it may be kept.
    pub fn stored_value(&self, py: Python<'_>) -> AnyArray {
        self.with_cell(py, |cell, view| shown(&cell.value, view))
    }

    /// The same, if the axes are in row-major order and the cell can be [peeked](Cell::peek) at.
    #[inline(always)]
    pub fn plain_value(&self, py: Python<'_>) -> Option<AnyArray> {
        match self.link(py) {
            None => self.cell.as_ref()?.peek(py),
            Some(link) => self.plain_view(py, &link),
        }
    }

    #[inline(never)]
    fn plain_view(&self, py: Python<'_>, link: &Link) -> Option<AnyArray> {
        let whole = link.owner.as_ref().map_or(self, Py::get).cell.as_ref()?.peek(py)?;
        order::is_row_major(&link.view.layout.strides).then(|| link.view.read(&whole))
    }

    /// The present value on the array's device.
    #[inline]
    pub fn value(&self, py: Python<'_>) -> PyResult<AnyArray> {
        match self.with_cell(py, |cell, view| (shown(&cell.value, view), cell.is_away())) {
            (value, false) => Ok(value),
            (value, true) => self.uploaded(py, &value),
        }
    }

    #[cold]
    fn uploaded(&self, py: Python<'_>, value: &AnyArray) -> PyResult<AnyArray> {
        let (mirrored, is_second) = self.with_cell(py, |cell, view| {
            let before = cell.ties_mut().uploads;
            let mirrored = cell.mirrored(&self.device).map(|whole| shown(&whole, view));
            cell.ties_mut().uploads += usize::from(mirrored.is_none());
            (mirrored, before == 1 && cell.ties_mut().uploads == 2)
        });
        if is_second && !embedding::is_automatic(&self.device) {
            fallback::tell(py, "warn_of_uploads", (self.device.name(),))?;
        }
        Ok(mirrored.unwrap_or_else(|| value.to_device(&self.device)))
    }

    #[inline]
    pub fn with_shape<T>(&self, py: Python<'_>, look: impl FnOnce(&[usize]) -> T) -> T {
        match self.link(py) {
            Some(link) => look(&link.view.layout.shape),
            None => {
                let shape =
                    |value: &AnyArray| Dims::from_slice(embedding::shape_of(value).expect("a cell has no mistake"));
                look(&self.peek(py, |value, _| Some(shape(value))).unwrap_or_else(|| shape(&self.whole_value(py))))
            }
        }
    }

    pub fn shape_of(&self, py: Python<'_>) -> Dims {
        self.with_shape(py, Dims::from_slice)
    }

    pub fn view(&self, py: Python<'_>) -> View {
        self.link(py).map_or_else(|| self.with_shape(py, View::whole), |link| link.view.clone())
    }

    /// Whether NumPy can work in the array's own memory.
    pub fn can_lend(&self, py: Python<'_>) -> bool {
        let is_host = embedding::is_host(&self.device) && !embedding::is_automatic(&self.device);
        self.dtype(py) != DType::BF16 && (is_host || self.with_cell(py, |cell, _| cell.is_on_host()))
    }

    /// Changes the cell's value, if that may be done through this array.
    #[inline]
    pub fn change<T>(&self, py: Python<'_>, work: impl FnOnce(&mut AnyArray) -> frit::Result<T>) -> PyResult<T> {
        if !self.is_writable.get(py) {
            return Err(PyValueError::new_err("assignment destination is read-only"));
        }
        let (outcome, has_copies) = self.with_cell(py, |cell, _| {
            (work(&mut cell.value), cell.ties.as_ref().is_some_and(|ties| !ties.copies.is_empty()))
        });
        let outcome = outcome.or_raise()?;
        if has_copies {
            copies::refresh(py, self)?;
        }
        Ok(outcome)
    }

    /// Writes a value of the array's type and device to a view of its cell.
    pub fn write(&self, py: Python<'_>, view: &View, value: Argument) -> PyResult<()> {
        self.change(py, |whole| {
            let home = whole.device()?;
            let value = match value {
                Argument::Array(array) if home != self.device => Argument::Array(array.to_device(&home)),
                value => value,
            };
            view.write(whole, value)
        })
    }

    /// The element of an array that has exactly one.
    pub fn only_element(&self, py: Python<'_>) -> PyResult<Scalar> {
        Ok(embedding::element(&self.stored_value(py), 0, true).or_raise()?.expect("it was wanted"))
    }
}

#[inline]
fn shown(whole: &AnyArray, view: Option<&View>) -> AnyArray {
    view.map_or_else(|| embedding::alias(whole), |view| view.read(whole))
}
