//! Python's operators on arrays. What frit refuses goes to NumPy, and so to the other operand's own library.
#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "PyO3 writes such calls for the operators, and a macro makes them count as ours"
)]

use frit::embedding::{self, Argument};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::array::Array;
use crate::beside::caller::Caller;
use crate::beside::function::{delivered, second_opinion};
use crate::beside::interpreting;
use crate::beside::{fallback, traps};
use crate::elementwise::{Row, rows};
use crate::error::OrRaise;
use crate::operand::{Operand, is_sequence};
use crate::promotion::is_same_kind;
use crate::small;

/// The result of the operator that has this name in the module `operator`: ours if there is one, and else NumPy's.
#[inline(always)]
pub fn ours_or_numpys<'py>(
    name: &str,
    operands: &[&Bound<'py, PyAny>],
    computes: bool,
    ours: impl FnOnce(Caller) -> PyResult<Option<Bound<'py, PyAny>>>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = operands[0].py();
    let caller = Caller::now(py)?;
    let is_numpys = match caller {
        // A write gives a library nothing that its compiled code could stumble on.
        Caller::Library => name != "setitem",
        Caller::Own => false,
        _ if !computes => false,
        _ => {
            traps::are_set(py)? || (interpreting::is_on() && interpreting::suits_numpy(name, operands.iter().copied()))
        }
    };
    if is_numpys {
        return declined(name, operands, caller, None);
    }
    match ours(caller) {
        Ok(Some(result)) => Ok(result),
        Ok(None) => declined(name, operands, caller, None),
        Err(refusal) => declined(name, operands, caller, Some(refusal)),
    }
}

/// The result of an operator that frit hasn't computed, perhaps because of an error.
#[cold]
#[inline(never)]
fn declined<'py>(
    name: &str,
    operands: &[&Bound<'py, PyAny>],
    caller: Caller,
    refusal: Option<PyErr>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = operands[0].py();
    let in_numpy = || fallback::operator(py, name, caller, operands, true);
    // In this way a class asks for its own reflected operator.
    let is_binary = operands.len() == 2 && !name.starts_with('i') && !name.ends_with("item");
    if is_binary && operands[1].get_type().getattr_opt("__array_ufunc__")?.is_some_and(|hook| hook.is_none()) {
        return Ok(py.NotImplemented().into_bound(py));
    }
    let has_effects = name == "setitem" || (name.starts_with('i') && operands.len() == 2);
    if refusal.is_some()
        && let Some((operands, _)) = crate::beside::mixing::unmixed(&PyTuple::new(py, operands)?, None, has_effects)?
    {
        return py.import("operator")?.getattr(name)?.call1(operands);
    }
    match refusal {
        _ if caller == Caller::Own => Err(refusal.unwrap_or_else(|| crate::error::unsupported(name))),
        None => in_numpy(),
        Some(refusal) => second_opinion(refusal, &PyTuple::new(py, operands)?, None, in_numpy),
    }
}

fn unary<'py>(row: &Row, name: &str, x: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    ours_or_numpys(name, &[x], true, |caller| row.on([x], caller))
}

#[inline]
fn binary<'py>(
    row: &Row,
    name: &str,
    left: &Bound<'py, PyAny>,
    right: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    ours_or_numpys(name, &[left, right], true, |caller| {
        if let Some(result) = small::elementwise(row, [left, right], caller)? {
            return Ok(Some(result));
        }
        if let Some(value) = row.on_floats([left, right]) {
            return delivered(left.py(), Array::result(value)?, caller).map(Some);
        }
        if name == "mul" && (repeats(left, right) || repeats(right, left)) {
            return Ok(None);
        }
        row.on_any([left, right], caller)
    })
}

/// Whether a product is a sequence's repetition, as that of a scalar and a list is.
fn repeats(count: &Bound<'_, PyAny>, items: &Bound<'_, PyAny>) -> bool {
    Array::of_object(count).is_some_and(|x| x.is_scalar) && is_sequence(items)
}

/// A scalar is left as it is, and Python then binds the name to a new one.
fn in_place<'py>(
    row: &Row,
    name: &str,
    this: &Bound<'py, Array>,
    other: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = this.py();
    let own = this.get();
    if own.is_scalar {
        return Ok(py.NotImplemented().into_bound(py));
    }
    ours_or_numpys(name, &[this, other], true, |caller| {
        if let Some(result) = small::elementwise_array(row, [this.as_any(), other], caller)?
            && result.with_shape(py, |shape| own.with_shape(py, |own| own == shape))
            && small::moves::assign(py, own, None, &result)
        {
            return Ok(Some(this.clone().into_any()));
        }
        let result = match row.on_floats([this.as_any(), other]) {
            Some(result) => Some(Argument::Array(result)),
            None => row.binary(this, other, &own.device)?,
        };
        let Some(Argument::Array(result)) = result else { return Ok(None) };
        let view = own.view(py);
        let dtype = result.dtype().or_raise()?;
        if !is_same_kind(dtype, own.dtype(py)) || *embedding::shape_of(&result).or_raise()? != view.layout.shape[..] {
            return Ok(None);
        }
        own.write(py, &view, Operand::Array(result, dtype).into_type(own.dtype(py))?)?;
        Ok(Some(this.clone().into_any()))
    })
}

/// Python's side gives the methods for writing in place their real names, since PyO3's can't return `NotImplemented`.
macro_rules! operators {
    (
        $($unary:ident $unary_row:ident $unary_name:literal),*;
        $($comparison:ident $comparison_row:ident $comparison_name:literal),*;
        $($row:ident $name:literal $plain:ident $reflected:ident $in_place:ident $in_place_name:literal),*
    ) => {
        #[pymethods]
        impl Array {
            $(fn $unary<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
                unary(rows::$unary_row, $unary_name, this)
            })*

            $(fn $comparison<'py>(this: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
                binary(rows::$comparison_row, $comparison_name, this, other)
            })*

            $(
                fn $plain<'py>(this: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
                    binary(rows::$row, $name, this, other)
                }

                fn $reflected<'py>(this: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
                    binary(rows::$row, $name, other, this)
                }

                fn $in_place<'py>(this: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
                    in_place(rows::$row, $in_place_name, this, other)
                }
            )*

            fn __pow__<'py>(this: &Bound<'py, Self>, other: &Bound<'py, PyAny>, modulus: Option<Py<PyAny>>) -> PyResult<Bound<'py, PyAny>> {
                if modulus.is_some() { Ok(this.py().NotImplemented().into_bound(this.py())) } else { binary(rows::power, "pow", this, other) }
            }

            fn __rpow__<'py>(this: &Bound<'py, Self>, other: &Bound<'py, PyAny>, modulus: Option<Py<PyAny>>) -> PyResult<Bound<'py, PyAny>> {
                if modulus.is_some() { Ok(this.py().NotImplemented().into_bound(this.py())) } else { binary(rows::power, "pow", other, this) }
            }

            fn _ipow<'py>(this: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
                in_place(rows::power, "ipow", this, other)
            }
        }
    };
}

operators! {
    __neg__ negative "neg", __pos__ positive "pos", __abs__ absolute "abs", __invert__ invert "invert";
    __eq__ equal "eq", __ne__ not_equal "ne", __lt__ less "lt", __le__ less_equal "le", __gt__ greater "gt",
    __ge__ greater_equal "ge";
    add "add" __add__ __radd__ _iadd "iadd",
    subtract "sub" __sub__ __rsub__ _isub "isub",
    multiply "mul" __mul__ __rmul__ _imul "imul",
    divide "truediv" __truediv__ __rtruediv__ _itruediv "itruediv",
    floor_divide "floordiv" __floordiv__ __rfloordiv__ _ifloordiv "ifloordiv",
    remainder "mod" __mod__ __rmod__ _imod "imod",
    bitwise_and "and_" __and__ __rand__ _iand "iand",
    bitwise_or "or_" __or__ __ror__ _ior "ior",
    bitwise_xor "xor" __xor__ __rxor__ _ixor "ixor",
    left_shift "lshift" __lshift__ __rlshift__ _ilshift "ilshift",
    right_shift "rshift" __rshift__ __rrshift__ _irshift "irshift"
}
