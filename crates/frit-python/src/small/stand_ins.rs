//! The arguments on which a call with a new signature is traced.

use frit::embedding::{Dims, Layout, small};
use frit::{AnyArray, DType};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use super::signature::{Floats, is_named, may_simplify, number, unusual_order};
use crate::array::Array;
use crate::beside::caller::Caller;
use crate::elementwise::Row;
use crate::error::OrRaise;
use crate::operand::{Operand, device_among};
use crate::order;

type TypedOperands<'py, const N: usize> = ([Bound<'py, PyAny>; N], [DType; 3]);

/// Arrays with the types and layouts of a call's, and no values.
#[derive(Default)]
pub(super) struct StandIns {
    pub placeholders: Vec<AnyArray>,
    owners: Vec<Py<Array>>,
    pub named: Vec<Py<PyAny>>,
    /// The floats that become arrays without axes, if any do, and where.
    pub floats: Option<(Floats, frit::Device)>,
    /// Whether some stand for arrays that aren't small.
    pub has_large: bool,
    /// What the trace on them has taken to be true.
    pub assumed: Vec<AnyArray>,
    is_lazy: bool,
}

impl StandIns {
    pub fn lazy() -> Self {
        Self { is_lazy: true, ..Self::default() }
    }

    /// The value of a result's cell, and the layout in which it shows that, if it is a new array and nothing else has happened.
    pub fn new_value(&self, result: &Bound<'_, PyAny>) -> Option<(AnyArray, Option<Layout>)> {
        let py = result.py();
        let array = result.cast_exact::<Array>().ok()?;
        let own = array.get();
        let view = own.link(py).map(|link| link.view.clone());
        let is_new =
            self.are_untouched(py) && self.behind(array).is_none() && own.is_writable.get(py) && own.size(py) > 0;
        let is_whole = view.as_ref().is_none_or(|view| view.part.is_none());
        let value = Array::owner(array).get().plain_cell(py).filter(|_| is_new && is_whole)?;
        Some((value, view.map(|view| view.layout)))
    }

    fn add<'py>(&mut self, py: Python<'py>, owner: Array) -> PyResult<Bound<'py, PyAny>> {
        self.placeholders.push(owner.whole_value(py));
        let owner = Bound::new(py, owner)?;
        self.owners.push(owner.clone().unbind());
        Ok(owner.into_any())
    }

    fn for_array<'py>(&mut self, py: Python<'py>, array: &Array) -> PyResult<Bound<'py, PyAny>> {
        let dtype = array.dtype(py);
        let mut layout = array.view(py).layout;
        let (lowest, highest) = layout.bounds();
        layout.offset -= lowest as usize;
        let span = [highest.abs_diff(lowest) + 1];
        let mut shape = array.shape_of(py);
        let layout = match unusual_order(py, array).filter(|_| self.is_lazy) {
            Some(order) => {
                let layout = order::layout(&shape, &order);
                shape = order.iter().map(|&axis| shape[axis]).collect();
                Some(layout)
            }
            None if self.is_lazy || layout.is_contiguous() => None,
            None => {
                shape = Dims::from_slice(&span);
                Some(layout)
            }
        };
        let value = small::placeholder(dtype, &shape, &array.device).or_raise()?;
        let stand_in = Array::of_parts(value, dtype, array.device.clone(), layout, array.is_scalar);
        stand_in.is_writable.set(py, self.is_lazy || array.is_writable.get(py));
        self.add(py, stand_in)
    }

    /// The operands, and the type of each. A number becomes an array without axes, of the type that it would take.
    pub fn for_elementwise<'py, const N: usize>(
        &mut self,
        row: &Row,
        objects: [&Bound<'py, PyAny>; N],
        caller: Caller,
    ) -> PyResult<Option<TypedOperands<'py, N>>> {
        let py = objects[0].py();
        let device = device_among(&objects, caller)?;
        let mut operands = Vec::new();
        for object in objects {
            let Some(operand) =
                Array::of_object(object).map_or_else(|| number(object), |array| Some(Operand::like(array.dtype(py))))
            else {
                return Ok(None);
            };
            operands.push(operand);
        }
        let mut types = [DType::Bool; 3];
        let mut stand_ins = Vec::new();
        for (nth, object) in objects.into_iter().enumerate() {
            let operand = &operands[nth];
            types[nth] = if operand.is_weak() { row.type_of_number(&operands, nth)? } else { operand.dtype() };
            stand_ins.push(match Array::of_object(object) {
                Some(array) => self.for_array(py, array)?,
                None if may_simplify(row, nth, object) && operand.is_weak() => object.clone(),
                None => self.add(py, Array::result(small::placeholder(types[nth], &[], &device).or_raise()?)?)?,
            });
        }
        Ok(stand_ins.try_into().ok().map(|stand_ins| (stand_ins, types)))
    }

    pub fn for_call<'py>(
        &mut self,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<(Bound<'py, PyTuple>, Option<Bound<'py, PyDict>>)> {
        let arguments = self.for_value(arguments)?.cast_into()?;
        let own = options.map(|options| PyDict::new(options.py()));
        for (key, value) in options.into_iter().flatten() {
            let key = self.for_value(&key)?;
            let value = self.for_value(&value)?;
            own.iter().try_for_each(|own| own.set_item(&key, &value))?;
        }
        Ok((arguments, own))
    }

    fn for_value<'py>(&mut self, object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = object.py();
        let is_tuple = object.is_exact_instance_of::<PyTuple>();
        if let Some(array) = Array::of_object(object) {
            self.for_array(py, array)
        } else if is_tuple || object.is_exact_instance_of::<PyList>() {
            let items = object.try_iter()?.map(|item| self.for_value(&item?)).collect::<PyResult<Vec<_>>>()?;
            Ok(if is_tuple { PyTuple::new(py, items)?.into_any() } else { PyList::new(py, items)?.into_any() })
        } else if let Some((floats, device)) = &self.floats
            && let Some(float) = floats.operand(object)
        {
            self.add(py, Array::result(small::placeholder(float.dtype, &[], device).or_raise()?)?)
        } else {
            self.named.extend(is_named(object).then(|| object.clone().unbind()));
            Ok(object.clone())
        }
    }

    /// Whether none has been written to.
    pub fn are_untouched(&self, py: Python<'_>) -> bool {
        let mut pairs = self.owners.iter().zip(&self.placeholders);
        pairs.all(|(owner, placeholder)| small::is_same(&owner.get().whole_value(py), placeholder))
    }

    /// Which of them an array is, or is a view of.
    pub fn behind(&self, array: &Bound<'_, Array>) -> Option<usize> {
        self.owners.iter().position(|owner| Array::owner(array).is(owner))
    }
}
