//! NumPy's element-wise functions: a row for each, with the rule that gives its operands their type.

use std::collections::HashMap;

use frit::DType;
use frit::embedding::{self, Argument, Dims, ElementOp, Scalar};
use numpy::PyUntypedArray;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyTuple};

use crate::array::Array;
use crate::beside::caller::Caller;
use crate::beside::function::delivered;
use crate::beside::wrapping::layout_of;
use crate::error::OrRaise;
use crate::operand::{Operand, device_among};
use crate::promotion::{inexact, kind, numpy_name, promoted, with_weak};
use crate::{order, small};

/// What becomes of the operands' common type.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    Same,
    /// `bool` becomes `int8`.
    Number,
    /// Integers become the smallest float that holds them.
    Float,
    /// Integers become `float64`.
    Quotient,
    Truth,
    /// Integers are compared exactly, whatever their types.
    Comparison,
}

pub struct Row {
    pub name: &'static str,
    pub count: usize,
    pub op: ElementOp,
    rule: Rule,
}

macro_rules! rows {
    ($($count:tt $rule:ident: $($name:ident $op:ident),+;)*) => {
        #[allow(non_upper_case_globals, reason = "the names are NumPy's")]
        pub mod rows {
            use super::*;
            $($(pub const $name: &Row = &Row { name: stringify!($name), count: $count, op: ElementOp::$op, rule: Rule::$rule };)+)*
            pub const ALL: &[&Row] = &[$($($name),+),*];
        }
    };
}

macro_rules! with_math_rows {
    ([$($rows:tt)*] $($op:ident $module:ident::$name:ident($($x:ident),*) $cost:tt $bound:tt $numpy:ident $call:tt $doc:tt;)*) => {
        rows! { $($rows)* $({ [$(stringify!($x)),*].len() } Float: $numpy $op;)* }

        /// The number of operands and the description of each math function, by NumPy's name.
        pub fn math_functions() -> HashMap<&'static str, (usize, &'static str)> {
            HashMap::from([$((rows::$numpy.name, (rows::$numpy.count, $doc))),*])
        }
    };
}

embedding::with_math_functions! { with_math_rows! [
    1 Same: negative Neg, positive Cast, absolute Abs, sign Sign, invert Not, floor Floor, ceil Ceil, trunc Trunc, round Round;
    1 Number: conjugate Conj;
    2 Same: add Add, subtract Sub, multiply Mul, minimum Minimum, maximum Maximum, bitwise_and And, bitwise_or Or, bitwise_xor Xor;
    2 Number: floor_divide FloorDiv, remainder FloorRem, fmod Rem, power Pow, left_shift Shl, right_shift Shr;
    2 Quotient: divide Div;
    3 Same: choose Select;
    1 Truth: logical_not Not;
    2 Truth: logical_and And, logical_or Or, logical_xor Xor;
    2 Comparison: equal Eq, not_equal Ne, less Lt, less_equal Le, greater Gt, greater_equal Ge;
    1 Float: isnan IsNan, isfinite IsFinite, isinf IsInfinite, signbit SignBit, rint Round, fabs Abs, sqrt Sqrt;
    2 Float: copysign CopySign, nextafter NextAfter, complex Complex;
]}

/// The type that NumPy gives these operands together.
#[inline]
pub fn common_type(operands: &[Operand]) -> DType {
    let together =
        |weak| operands.iter().filter(|operand| operand.is_weak() == weak).map(Operand::dtype).reduce(promoted);
    match (together(false), together(true)) {
        (Some(strong), Some(weak)) => with_weak(strong, weak),
        (strong, weak) => strong.or(weak).unwrap_or(DType::F64),
    }
}

/// An operation on operands of a type that it accepts.
#[inline]
fn applied<const N: usize>(
    op: ElementOp,
    name: &'static str,
    mut arguments: [Argument; N],
    device: &frit::Device,
) -> Argument {
    if let Argument::Scalar(first) = arguments[0]
        && arguments.iter().all(|argument| matches!(argument, Argument::Scalar(_)))
    {
        arguments[0] = Argument::Array(embedding::full(&[], first, device));
    }
    Argument::Array(embedding::apply(op, name, arguments))
}

/// An operand's strides, if it is an array.
pub fn strides_of(object: &Bound<'_, PyAny>) -> Option<Dims<isize>> {
    match object.cast_exact::<Array>() {
        Ok(array) => Some(array.get().view(object.py()).layout.strides),
        Err(_) => layout_of(object.cast_exact::<PyUntypedArray>().ok()?, 1).map(|layout| layout.strides),
    }
}

/// A result with its axes in the order that NumPy gives them for these operands.
#[inline]
fn laid_out<const N: usize>(value: frit::AnyArray, operands: [&Bound<'_, PyAny>; N]) -> PyResult<Array> {
    let is_row_major = |object: &Bound<'_, PyAny>| match object.cast_exact::<Array>() {
        Ok(array) => array.get().link(object.py()).is_none_or(|link| order::is_row_major(&link.view.layout.strides)),
        Err(_) => {
            object.is_exact_instance_of::<PyFloat>()
                || strides_of(object).is_none_or(|strides| order::is_row_major(&strides))
        }
    };
    if operands.into_iter().all(is_row_major) {
        return Array::result(value);
    }
    let strides: Vec<_> = operands.into_iter().filter_map(strides_of).collect();
    let order = order::of_result(value.ndim().or_raise()?, &strides);
    Array::ordered(value, &order)
}

fn as_array(argument: Argument, device: &frit::Device) -> frit::AnyArray {
    match argument {
        Argument::Array(array) => array,
        Argument::Scalar(scalar) => embedding::full(&[], scalar, device),
    }
}

/// An object as an operand of a float type, if it is a row-major array of that type or one of Python's small numbers.
#[inline(always)]
fn float_argument(object: &Bound<'_, PyAny>, array: Option<&Array>, dtype: DType) -> Option<Argument> {
    let py = object.py();
    match array {
        Some(array) if array.dtype(py) == dtype => array.plain_value(py).map(Argument::Array),
        Some(_) => None,
        None => {
            let number = if object.is_exact_instance_of::<PyFloat>() {
                object.cast_exact::<PyFloat>().ok()?.value()
            } else {
                object.cast_exact::<PyInt>().ok()?.extract::<i32>().ok()?.into()
            };
            Some(Argument::Scalar(Scalar::of(number).cast(dtype)))
        }
    }
}

impl Row {
    pub fn compares(&self) -> bool {
        self.rule == Rule::Comparison
    }

    /// The operation for operands of a type, and that type.
    #[inline]
    fn resolved(&self, common: DType) -> PyResult<(ElementOp, DType)> {
        use ElementOp::*;
        let dtype = match self.rule {
            Rule::Number if common == DType::Bool => DType::I8,
            Rule::Float => inexact(common),
            Rule::Quotient if kind(common) < 2 => DType::F64,
            Rule::Truth => DType::Bool,
            _ => common,
        };
        let op = match (self.op, kind(dtype)) {
            (Add, 0) => Or,
            (Mul, 0) => And,
            (Abs, 0) | (Floor | Ceil | Trunc | Round, 0 | 1) | (Conj, 0..3) => Cast,
            (op, _) => op,
        };
        let result_type = match (self.op, self.rule, kind(dtype)) {
            (Abs, Rule::Float, 3) => Err("real"),
            (Cast | Round, Rule::Same, 0) => Err("numbers"),
            _ => op.result_type(dtype),
        };
        match result_type {
            Ok(_) => Ok((op, dtype)),
            Err(wanted) => Err(PyTypeError::new_err(format!(
                "the operands of {} must be {wanted}, not {}",
                self.name,
                numpy_name(dtype)
            ))),
        }
    }

    /// The type that one of Python's numbers takes among these operands.
    pub fn type_of_number(&self, operands: &[Operand], nth: usize) -> PyResult<DType> {
        match (self.op, nth) {
            (ElementOp::Select, 0) => Ok(DType::Bool),
            (ElementOp::Select, _) => Ok(common_type(&operands[1..])),
            _ => Ok(self.resolved(common_type(operands))?.1),
        }
    }

    /// The result for these objects, or `None` if they aren't as many operands as the function takes.
    #[inline(always)]
    pub fn call<'py>(&self, objects: &Bound<'py, PyTuple>, caller: Caller) -> PyResult<Option<Bound<'py, PyAny>>> {
        let item = |place| objects.get_borrowed_item(place);
        match objects.len() {
            count if count != self.count => Ok(None),
            1 => self.on([&*item(0)?], caller),
            2 => self.on([&*item(0)?, &*item(1)?], caller),
            _ => self.on([&*item(0)?, &*item(1)?, &*item(2)?], caller),
        }
    }

    /// The same, for as many objects as it takes.
    #[inline(always)]
    pub fn on<'py, const N: usize>(
        &self,
        objects: [&Bound<'py, PyAny>; N],
        caller: Caller,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        if let Some(result) = small::elementwise(self, objects, caller)? {
            return Ok(Some(result));
        }
        match self.on_floats(objects) {
            Some(value) => delivered(objects[0].py(), Array::result(value)?, caller).map(Some),
            None => self.on_any(objects, caller),
        }
    }

    /// The result for row-major floats of one type, and Python's numbers beside them. Nearly all operands are such, and
    /// need none of the rules.
    #[inline(always)]
    pub fn on_floats<const N: usize>(&self, objects: [&Bound<'_, PyAny>; N]) -> Option<frit::AnyArray> {
        let py = objects[0].py();
        // The first of three operands is the mask of `where`.
        let x = objects[N.saturating_sub(2)];
        let y = objects[N - 1];
        let x_array = Array::of_object(x);
        let y_array = Array::of_object(y);
        let dtype = y_array.or(x_array)?.dtype(py);
        if !dtype.is_float() || !self.takes_floats_as_they_are() {
            return None;
        }
        let x = float_argument(x, x_array, dtype)?;
        if N == 1 {
            return Some(embedding::apply(self.op, self.name, [x]));
        }
        let y = float_argument(y, y_array, dtype)?;
        if N == 2 {
            return Some(embedding::apply(self.op, self.name, [x, y]));
        }
        let mask = Array::of_object(objects[0]).filter(|mask| mask.dtype(py) == DType::Bool)?.plain_value(py)?;
        // Without axes the result would pass for a scalar, which that of `where` never is.
        mask.ndim().ok().filter(|&axes| axes > 0)?;
        Some(embedding::apply(self.op, self.name, [Argument::Array(mask), x, y]))
    }

    #[inline(always)]
    fn takes_floats_as_they_are(&self) -> bool {
        use ElementOp::*;
        matches!(self.rule, Rule::Float | Rule::Quotient | Rule::Comparison)
            || matches!(self.op, Add | Sub | Mul | Neg | Abs | Minimum | Maximum | Select)
    }

    /// The same as [`Self::on`], by all of NumPy's rules.
    #[inline(never)]
    pub fn on_any<'py, const N: usize>(
        &self,
        objects: [&Bound<'py, PyAny>; N],
        caller: Caller,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = objects[0].py();
        let device = device_among(&objects, caller)?;
        let result = match objects[..] {
            [x] => Operand::new(x, &device)?.map(|x| self.unary(x, &device)).transpose()?,
            [left, right] => self.binary(left, right, &device)?,
            [condition, x, y] => select([condition, x, y], &device)?,
            _ => unreachable!("no function has more operands"),
        };
        match result {
            None => Ok(None),
            Some(result) => {
                let mut array = laid_out(as_array(result, &device), objects)?;
                array.is_scalar &= self.op != ElementOp::Select;
                delivered(py, array, caller).map(Some)
            }
        }
    }

    #[inline]
    fn unary(&self, x: Operand, device: &frit::Device) -> PyResult<Argument> {
        let (op, dtype) = self.resolved(x.dtype())?;
        if x.overflows(DType::I64) {
            return Err(PyTypeError::new_err("the integer fits no signed type"));
        }
        let result = applied(op, self.name, [x.into_type(dtype)?], device);
        // The sign of -0 is +0 in NumPy and in the standard.
        if op == ElementOp::Sign && dtype.is_float() {
            return Ok(applied(
                ElementOp::Add,
                self.name,
                [result, Argument::Scalar(Scalar::of_integer(dtype, 0))],
                device,
            ));
        }
        Ok(result)
    }

    /// `None` if one of the objects can't be an operand.
    pub fn binary(
        &self,
        left: &Bound<'_, PyAny>,
        right: &Bound<'_, PyAny>,
        device: &frit::Device,
    ) -> PyResult<Option<Argument>> {
        let (Some(x), Some(y)) = (Operand::new(left, device)?, Operand::new(right, device)?) else { return Ok(None) };
        let operands = [x, y];
        let (op, dtype) = self.resolved(common_type(&operands))?;
        let [x, y] = operands;
        match op {
            ElementOp::Pow => power(x, y, dtype, device),
            _ if self.rule == Rule::Comparison && kind(x.dtype()).max(kind(y.dtype())) == 1 => {
                self.compare_integers([x, y], dtype, device)
            }
            _ => Ok(applied(op, self.name, [x.into_type(dtype)?, y.into_type(dtype)?], device)),
        }
        .map(Some)
    }

    fn compare_integers(&self, operands: [Operand; 2], dtype: DType, device: &frit::Device) -> PyResult<Argument> {
        let typed = |operands: [Operand; 2], dtype| {
            let [x, y] = operands.map(|operand| match operand {
                Operand::Integer(_, float) if dtype == DType::F32 => {
                    Operand::Weak(Scalar::of(float * f64::INFINITY)).into_type(dtype)
                }
                operand => operand.into_type(dtype),
            });
            Ok(applied(self.op, self.name, [x?, y?], device))
        };
        // One of Python's integers that is out of range compares as an infinity does, but two of them don't.
        if operands.iter().any(|operand| operand.overflows(dtype)) && !operands.iter().all(Operand::is_weak) {
            return typed(operands, DType::F32);
        } else if dtype != DType::F64 {
            return typed(operands, dtype);
        }
        // No integer type holds both, but a negative number is below every unsigned one.
        let signed = usize::from(operands[1].dtype().is_signed());
        let [x, y] = operands.map(|operand| operand.into_type(DType::U64).map(|argument| as_array(argument, device)));
        let both = [x?, y?];
        let if_negative = Scalar::of(match self.op {
            ElementOp::Lt | ElementOp::Le => signed == 0,
            ElementOp::Gt | ElementOp::Ge => signed == 1,
            op => op == ElementOp::Ne,
        });
        let is_negative = both[signed].cast(DType::I64).lt(0);
        let otherwise = embedding::apply(self.op, self.name, both.map(Argument::Array));
        Ok(Argument::Array(is_negative.select(Argument::Scalar(if_negative), otherwise)))
    }
}

/// Only Python's own numbers are the scalar exponents that become something simpler.
fn power(base: Operand, exponent: Operand, dtype: DType, device: &frit::Device) -> PyResult<Argument> {
    let is_weak = exponent.is_weak();
    if is_weak && base.dtype() == DType::Bool {
        return Err(PyTypeError::new_err("NumPy's type for a power of bool depends on the exponent's value"));
    }
    let may_be_refused = dtype.is_signed() && exponent.dtype().is_signed();
    let base = base.into_type(dtype)?;
    let exponent = exponent.into_type(dtype)?;
    let is_refused = match &exponent {
        _ if !may_be_refused => false,
        Argument::Scalar(n) => n.as_integer() < 0,
        Argument::Array(n) => n.lt(0).any(..).typed::<bool>().item().or_raise()?,
    };
    Ok(match (base, exponent) {
        _ if is_refused => return Err(PyValueError::new_err("Integers to negative integer powers are not allowed.")),
        (x, n) if is_weak => Argument::Array(as_array(x, device).pow(n)),
        (x, n) => applied(ElementOp::Pow, "power", [x, n], device),
    })
}

/// `where`, on any operands.
fn select(objects: [&Bound<'_, PyAny>; 3], device: &frit::Device) -> PyResult<Option<Argument>> {
    let [condition, x, y] = objects.map(|object| Operand::new(object, device));
    let (Some(condition), Some(x), Some(y)) = (condition?, x?, y?) else { return Ok(None) };
    let choices = [x, y];
    let dtype = common_type(&choices);
    let [x, y] = choices.map(|choice| choice.into_type(dtype));
    let condition = Argument::Array(as_array(condition.into_type(DType::Bool)?, device));
    Ok(Some(Argument::Array(embedding::apply(ElementOp::Select, "where", [condition, x?, y?]))))
}
