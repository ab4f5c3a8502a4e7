//! NumPy's element-wise functions: a row for each, with the rule that gives its operands their type.

use frit::DType;
use frit::embedding::{self, Argument, ElementOp, Scalar};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyTuple};

use crate::array::Array;
use crate::operand::{Operand, device_among};
use crate::promotion::{inexact, kind, numpy_name, promoted, with_weak};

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
    name: &'static str,
    count: usize,
    op: ElementOp,
    rule: Rule,
}

macro_rules! rows {
    ($($count:literal $rule:ident: $($name:ident $op:ident),+;)*) => {
        #[allow(non_upper_case_globals, reason = "the names are NumPy's")]
        pub mod rows {
            use super::*;
            $($(pub const $name: &Row = &Row { name: stringify!($name), count: $count, op: ElementOp::$op, rule: Rule::$rule };)+)*
            pub(super) const ALL: &[&Row] = &[$($($name),+),*];
        }
    };
}

rows! {
    1 Same: negative Neg, positive Cast, absolute Abs, sign Sign, invert Not, floor Floor, ceil Ceil, trunc Trunc, round Round;
    1 Same: real Real, imag Imag;
    1 Number: conjugate Conj;
    2 Same: add Add, subtract Sub, multiply Mul, minimum Minimum, maximum Maximum, bitwise_and And, bitwise_or Or, bitwise_xor Xor;
    2 Number: floor_divide FloorDiv, remainder FloorRem, fmod Rem, power Pow, left_shift Shl, right_shift Shr;
    2 Quotient: divide Div;
    3 Same: choose Select;
    1 Truth: logical_not Not;
    2 Truth: logical_and And, logical_or Or, logical_xor Xor;
    2 Comparison: equal Eq, not_equal Ne, less Lt, less_equal Le, greater Gt, greater_equal Ge;
    1 Float: isnan IsNan, isfinite IsFinite, isinf IsInfinite, signbit SignBit, rint Round, fabs Abs, sqrt Sqrt, cbrt Cbrt;
    1 Float: exp Exp, exp2 Exp2, expm1 Expm1, log Log, log2 Log2, log10 Log10, log1p Log1p, erf Erf, erfc Erfc;
    1 Float: sin Sin, cos Cos, tan Tan, arcsin Asin, arccos Acos, arctan Atan;
    1 Float: sinh Sinh, cosh Cosh, tanh Tanh, arcsinh Asinh, arccosh Acosh, arctanh Atanh;
    2 Float: arctan2 Atan2, hypot Hypot, copysign CopySign, nextafter NextAfter, logaddexp LogAddExp, complex Complex;
}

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

/// An operation on operands of a type that it accepts. Scalars alone need no kernel, as a rule.
#[inline]
fn applied<const N: usize>(
    op: ElementOp,
    name: &'static str,
    mut arguments: [Argument; N],
    device: frit::Device,
) -> PyResult<Array> {
    if arguments.iter().all(|argument| matches!(argument, Argument::Scalar(_))) {
        let scalars = arguments
            .each_ref()
            .map(|argument| if let &Argument::Scalar(scalar) = argument { scalar } else { unreachable!() });
        if let Some(value) = Scalar::apply(op, &scalars) {
            return Ok(Array::element(value, device));
        }
        arguments[0] = Argument::Array(embedding::full(&[], scalars[0], &device));
    }
    Array::result(embedding::apply(op, name, arguments))
}

fn as_array(argument: Argument, device: &frit::Device) -> frit::AnyArray {
    match argument {
        Argument::Array(array) => array,
        Argument::Scalar(scalar) => embedding::full(&[], scalar, device),
    }
}

impl Row {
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
            (Abs, 0) | (Floor | Ceil | Trunc | Round, 0 | 1) | (Conj | Real, 0..3) => Cast,
            (op, _) => op,
        };
        match if (op, self.rule, kind(dtype)) == (Abs, Rule::Float, 3) { Err("real") } else { op.result_type(dtype) } {
            Ok(_) => Ok((op, dtype)),
            Err(wanted) => Err(PyTypeError::new_err(format!(
                "the operands of {} must be {wanted}, not {}",
                self.name,
                numpy_name(dtype)
            ))),
        }
    }

    #[inline]
    pub fn unary(&self, x: Operand, device: frit::Device) -> PyResult<Array> {
        let (op, dtype) = self.resolved(x.dtype())?;
        let result = applied(op, self.name, [x.into_type(dtype)?], device)?;
        // The sign of -0 is +0 in NumPy and in the standard.
        if op == ElementOp::Sign && dtype.is_float() {
            let (device, zero) = (result.device.clone(), Argument::Scalar(Scalar::of_integer(dtype, 0)));
            return applied(ElementOp::Add, self.name, [result.into_argument(), zero], device);
        }
        Ok(result)
    }

    /// `None` if one of the objects can't be an operand.
    #[inline]
    pub fn binary(&self, left: &Bound<'_, PyAny>, right: &Bound<'_, PyAny>) -> PyResult<Option<Array>> {
        // Nearly all operations are on floats of one type, and need none of the rules.
        let arrays = [left, right].map(|object| object.cast_exact::<Array>().ok().map(Bound::get));
        if let Some(model) = arrays[0].or(arrays[1])
            && model.dtype.is_float()
            && model.at_hand().is_none()
            && (matches!(self.op, ElementOp::Add | ElementOp::Sub | ElementOp::Mul | ElementOp::Div)
                || self.rule == Rule::Comparison)
        {
            let argument = |array: Option<&Array>, object: &Bound<'_, PyAny>| match array {
                Some(array) if array.dtype == model.dtype && array.at_hand().is_none() => {
                    Some(Argument::Array(array.value(object.py())))
                }
                Some(_) => None,
                None => {
                    let number = match object.cast_exact::<PyFloat>() {
                        Ok(float) => float.value(),
                        Err(_) => object.cast_exact::<PyInt>().ok()?.extract::<i32>().ok()?.into(),
                    };
                    Some(Argument::Scalar(Scalar::of(number).cast(model.dtype)))
                }
            };
            if let (Some(x), Some(y)) = (argument(arrays[0], left), argument(arrays[1], right)) {
                return Array::result(embedding::apply(self.op, self.name, [x, y])).map(Some);
            }
        }
        self.promoted(left, right)
    }

    #[inline(never)]
    fn promoted(&self, left: &Bound<'_, PyAny>, right: &Bound<'_, PyAny>) -> PyResult<Option<Array>> {
        let device = device_among(&[left, right])?;
        let (Some(x), Some(y)) = (Operand::new(left, &device)?, Operand::new(right, &device)?) else { return Ok(None) };
        let operands = [x, y];
        let (op, dtype) = self.resolved(common_type(&operands))?;
        let [x, y] = operands;
        match op {
            ElementOp::Pow => power(x, y, dtype, device),
            _ if self.rule == Rule::Comparison && kind(x.dtype()).max(kind(y.dtype())) == 1 => {
                self.compare_integers([x, y], dtype, device)
            }
            _ => applied(op, self.name, [x.into_type(dtype)?, y.into_type(dtype)?], device),
        }
        .map(Some)
    }

    fn compare_integers(&self, operands: [Operand; 2], dtype: DType, device: frit::Device) -> PyResult<Array> {
        let typed = |operands: [Operand; 2], dtype| {
            let [x, y] = operands.map(|operand| match operand {
                Operand::Integer(_, float) if dtype == DType::F32 => {
                    Operand::Weak(Scalar::of(float * f64::INFINITY)).into_type(dtype)
                }
                operand => operand.into_type(dtype),
            });
            applied(self.op, self.name, [x?, y?], device.clone())
        };
        if operands.iter().any(|operand| operand.overflows(dtype)) {
            return typed(operands, DType::F32);
        } else if dtype != DType::F64 {
            return typed(operands, dtype);
        }
        // No integer type holds both, but a negative number is below every unsigned one.
        let signed = usize::from(operands[1].dtype().is_signed());
        let [x, y] = operands.map(|operand| operand.into_type(DType::U64).map(|argument| as_array(argument, &device)));
        let both = [x?, y?];
        let if_negative =
            Scalar::apply(self.op, &[signed == 1, signed == 0].map(Scalar::of)).expect("it is a comparison");
        let is_negative = both[signed].cast(DType::I64).lt(0);
        Array::result(
            is_negative
                .select(Argument::Scalar(if_negative), embedding::apply(self.op, self.name, both.map(Argument::Array))),
        )
    }
}

/// Only Python's own numbers are the scalar exponents that become something simpler.
fn power(base: Operand, exponent: Operand, dtype: DType, device: frit::Device) -> PyResult<Array> {
    let is_weak = exponent.is_weak();
    match (base.into_type(dtype)?, exponent.into_type(dtype)?) {
        (_, Argument::Scalar(n)) if dtype.is_signed() && n.as_integer() < 0 => {
            Err(PyValueError::new_err("Integers to negative integer powers are not allowed."))
        }
        (Argument::Scalar(x), Argument::Scalar(n))
            if is_weak && dtype.is_float() && [2.0, 0.5].contains(&n.as_float()) =>
        {
            match n.as_float() {
                2.0 => applied(ElementOp::Mul, "power", [x, x].map(Argument::Scalar), device),
                _ => applied(ElementOp::Sqrt, "power", [Argument::Scalar(x)], device),
            }
        }
        (Argument::Array(x), n) if is_weak => Array::result(x.pow(n)),
        (x, n) => applied(ElementOp::Pow, "power", [x, n], device),
    }
}

/// `where`, on any operands.
pub fn select(objects: [&Bound<'_, PyAny>; 3]) -> PyResult<Option<Array>> {
    let whole = |at: usize| objects[at].cast_exact::<Array>().ok().map(Bound::get).filter(|x| x.at_hand().is_none());
    if let (Some(condition), Some(x), Some(y)) = (whole(0), whole(1), whole(2))
        && (condition.dtype, x.dtype) == (DType::Bool, y.dtype)
    {
        let value = |array: &Array| Argument::Array(array.value(objects[0].py()));
        return Array::new(embedding::apply(ElementOp::Select, "where", [value(condition), value(x), value(y)]))
            .map(Some);
    }
    let device = device_among(&objects)?;
    let [condition, x, y] = objects.map(|object| Operand::new(object, &device));
    let (Some(condition), Some(x), Some(y)) = (condition?, x?, y?) else { return Ok(None) };
    let choices = [x, y];
    let (dtype, [x, y]) = (common_type(&choices), choices);
    Array::new(as_array(condition.into_type(DType::Bool)?, &device).select(x.into_type(dtype)?, y.into_type(dtype)?))
        .map(Some)
}

/// The quick way into a `ufunc`. A call with anything but plain operands goes on to its method `_call`.
#[pyclass(module = "frit._frit", frozen, subclass)]
pub struct Operation(Option<&'static Row>);

#[pymethods]
impl Operation {
    #[new]
    #[pyo3(signature = (name, *_rest, **_options))]
    fn new(name: &str, _rest: &Bound<'_, PyTuple>, _options: Option<&Bound<'_, PyDict>>) -> Self {
        Self(rows::ALL.iter().copied().find(|row| row.name == name))
    }

    /// The result, or `None` if the function isn't native or one of these can't be an operand.
    fn _apply(&self, operands: &Bound<'_, PyTuple>) -> PyResult<Option<Array>> {
        let Some(row) = self.0.filter(|row| row.count == operands.len()) else { return Ok(None) };
        let first = operands.get_borrowed_item(0)?;
        if row.count == 3 {
            return select([&first, &*operands.get_borrowed_item(1)?, &*operands.get_borrowed_item(2)?]);
        } else if row.count == 2 {
            return row.binary(&first, &*operands.get_borrowed_item(1)?);
        }
        let device = device_among(&[&first])?;
        Operand::new(&first, &device)?.map(|x| row.unary(x, device)).transpose()
    }

    #[pyo3(signature = (*arguments, **options))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        match if options.is_none_or(|options| options.is_empty()) { this.get()._apply(arguments) } else { Ok(None) } {
            Ok(Some(result)) => Ok(Bound::new(this.py(), result)?.into_any()),
            Err(error) if !error.is_instance_of::<PyTypeError>(this.py()) => Err(error),
            _ => this.call_method(intern!(this.py(), "_call"), arguments, options),
        }
    }
}
