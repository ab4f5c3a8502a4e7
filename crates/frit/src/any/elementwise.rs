//! Element-wise operations: checking and broadcasting their operands, and the methods that aren't operators.

use std::sync::Arc;

use frit_fusion::{Dims, ElementOp};

use super::create::filled;
use super::view::broadcast;
use crate::error::{Call, refuse};
use crate::graph::{Node, Source};
use crate::operand::{Argument, Scalar};
use crate::{AnyArray, Array, DType, Element, Float, Number, Operand, Result, shape};

/// An operation on operands of which at least one is an array.
#[inline]
pub(crate) fn apply<const N: usize>(op: ElementOp, arguments: [Argument; N], call: Call) -> AnyArray {
    for argument in &arguments {
        if let Argument::Array(failed @ AnyArray(Err(_))) = argument {
            return failed.clone();
        }
    }
    let operands = arguments.map(|argument| match argument {
        Argument::Scalar(Scalar { dtype, bits }) => Source::Scalar(dtype, bits),
        Argument::Array(AnyArray(Ok(node))) => Source::Node(node),
        Argument::Array(_) => unreachable!("a mistake has been returned"),
    });
    AnyArray::new(element_node(op, operands, call))
}

#[inline(always)]
fn element_node<const N: usize>(op: ElementOp, mut operands: [Source; N], call: Call) -> Result<Arc<Node>> {
    let mut nodes = operands.iter().enumerate().filter_map(|(position, operand)| Some((position, operand.node()?)));
    let (position, first) = nodes.next().expect("one operand is the method's own array");
    let agrees = |operand: &Source| match operand {
        Source::Node(node) => {
            node.dtype == first.dtype && std::ptr::eq(node.queue, first.queue) && node.shape.iter().eq(&first.shape)
        }
        Source::Scalar(dtype, _) => *dtype == first.dtype,
    };
    let (dtype, like) = match op != ElementOp::Select && operands.iter().all(agrees) {
        true => (first.dtype, position),
        false => reconcile(op, &mut operands, call)?,
    };
    match op.result_type(dtype) {
        Ok(result) => Node::element(op, result, operands, like),
        Err(wanted) => refuse!(call, Type, "the operands must be {wanted}, not {dtype},"),
    }
}

/// Gives operands one type and one shape, or says why they can't have them. A selection's condition keeps its type,
/// and an array without axes its shape. Returns the type, and an operand that has the shape.
fn reconcile(op: ElementOp, operands: &mut [Source], call: Call) -> Result<(DType, usize)> {
    let (mut shape, mut before) = (Dims::new(), None);
    for node in operands.iter().filter_map(Source::node) {
        check_devices(before.get_or_insert(node), node, call)?;
        let Some(both) = shape::broadcast(&shape, &node.shape) else {
            refuse!(call, Shape, "shapes {shape:?} and {:?} don't broadcast", node.shape);
        };
        shape = both;
    }
    let (condition, values) = operands.split_at_mut(usize::from(op == ElementOp::Select));
    if let Some(condition) = condition.iter().filter_map(Source::node).find(|node| node.dtype != DType::Bool) {
        refuse!(call, Type, "the condition must be bool, not {},", condition.dtype);
    }
    let dtype = match (values.iter().find_map(Source::node), &values[0]) {
        (Some(node), _) | (None, Source::Node(node)) => node.dtype,
        (None, Source::Scalar(dtype, _)) => *dtype,
    };
    for value in values {
        conform(value, dtype, call)?;
    }
    shape::check_size(&shape, dtype, call)?;
    let mut like = 0;
    for (position, operand) in operands.iter_mut().enumerate() {
        if let Source::Node(node) = operand
            && (shape.is_empty() || !node.shape.is_empty())
        {
            (*node, like) = (broadcast(node, &shape, call)?, position);
        }
    }
    Ok((dtype, like))
}

pub(super) fn check_devices(a: &Node, b: &Node, call: Call) -> Result<()> {
    if !std::ptr::eq(a.queue, b.queue) {
        let [a, b] = [a, b].map(|node| node.queue.device.name());
        refuse!(call, MixedDevices, "the arrays are on {a} and {b} (move one with to_device)");
    }
    Ok(())
}

/// Checks that an array has `dtype`, or gives it to a scalar.
pub(super) fn conform(operand: &mut Source, dtype: DType, call: Call) -> Result<()> {
    match *operand {
        Source::Node(ref node) if node.dtype != dtype => {
            refuse!(call, Type, "the arrays hold {dtype} and {} (cast one to the other's type)", node.dtype)
        }
        Source::Node(_) => {}
        Source::Scalar(from, bits) => {
            *operand = Source::Scalar(dtype, Scalar { dtype: from, bits }.to(dtype, call)?.bits)
        }
    }
    Ok(())
}

pub(super) fn cast(node: &Arc<Node>, dtype: DType, call: Call) -> Result<Arc<Node>> {
    if node.dtype == dtype {
        return Ok(node.clone());
    }
    shape::check_size(&node.shape, dtype, call)?;
    Node::element(ElementOp::Cast, dtype, [Source::Node(node.clone())], 0)
}

fn clip(array: &AnyArray, least: Argument, greatest: Argument, call: Call) -> AnyArray {
    let raised = apply(ElementOp::Maximum, [Argument::Array(array.clone()), least], call);
    apply(ElementOp::Minimum, [Argument::Array(raised), greatest], call)
}

/// A power. As in NumPy, a few scalar exponents become something simpler and exact.
fn power(base: &AnyArray, exponent: Argument, call: Call) -> AnyArray {
    let this = || Argument::Array(base.clone());
    if let (Ok(node), Argument::Scalar(scalar)) = (base.node(), &exponent)
        && let (Ok(scalar), Ok(dtype)) = (scalar.to(node.dtype, call), ElementOp::Pow.result_type(node.dtype))
    {
        let one = Scalar::zero_or_one(dtype, true);
        match scalar.as_float() {
            0.0 => return AnyArray::new(filled(node.queue, node.shape.clone(), one)),
            1.0 => return base.clone(),
            2.0 => return apply(ElementOp::Mul, [this(), this()], call),
            0.5 => return apply(ElementOp::Sqrt, [this()], call),
            -1.0 => return apply(ElementOp::Div, [Argument::Scalar(one), this()], call),
            _ => {}
        }
    }
    apply(ElementOp::Pow, [this(), exponent], call)
}

macro_rules! methods {
    (impl<T: $bound:ident> { $($(#[$doc:meta])* $name:ident($($operand:ident),*) -> $element:ty = $op:ident;)* }) => {
        impl AnyArray {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(&self $(, $operand: impl Operand<Self>)*) -> Self {
                let arguments = [Argument::Array(self.clone()) $(, $operand.into_argument())*];
                apply(ElementOp::$op, arguments, Call::new(stringify!($name)))
            }
        )*}

        impl<T: $bound> Array<T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(&self $(, $operand: impl Operand<T>)*) -> Array<$element> {
                let arguments = [self.into_argument() $(, $operand.into_argument())*];
                Array::new(apply(ElementOp::$op, arguments, Call::new(stringify!($name))))
            }
        )*}
    };
}

methods! { impl<T: Element> {
    /// Where the elements are equal.
    eq(other) -> bool = Eq;
    /// Where the elements differ.
    ne(other) -> bool = Ne;
    /// Where this array's element is less.
    lt(other) -> bool = Lt;
    /// Where this array's element is less or equal.
    le(other) -> bool = Le;
    /// Where this array's element is greater.
    gt(other) -> bool = Gt;
    /// Where this array's element is greater or equal.
    ge(other) -> bool = Ge;
    /// The lesser of each pair. A NaN wins, and -0 is below +0.
    minimum(other) -> T = Minimum;
    /// The greater of each pair. A NaN wins, and -0 is below +0.
    maximum(other) -> T = Maximum;
}}

methods! { impl<T: Number> {
    /// The magnitudes. That of the least signed integer is itself.
    abs() -> T = Abs;
    /// -1 or 1 by the sign. Zeros and NaN stay as they are.
    sign() -> T = Sign;
    /// The quotients rounded down, as Python's `//`. For integers, `x / 0` is 0.
    floor_div(divisor) -> T = FloorDiv;
    /// The remainders with the divisor's sign, as Python's `%`. For integers, `x % 0` is 0.
    remainder(divisor) -> T = FloorRem;
}}

methods! { impl<T: Float> {
    /// `self * factor + addend`, rounded once.
    mul_add(factor, addend) -> T = MulAdd;
    /// Where the elements are NaN.
    is_nan() -> bool = IsNan;
    /// Where the elements are neither infinite nor NaN.
    is_finite() -> bool = IsFinite;
    /// Where the elements are infinite.
    is_infinite() -> bool = IsInfinite;
    /// Where the sign bit is set.
    signbit() -> bool = SignBit;
    /// These magnitudes with the signs of `signs`.
    copysign(signs) -> T = CopySign;
    /// Rounds down.
    floor() -> T = Floor;
    /// Rounds up.
    ceil() -> T = Ceil;
    /// Rounds towards zero.
    trunc() -> T = Trunc;
    /// Rounds to the nearest integer, ties to even.
    round() -> T = Round;
    /// The square roots, correctly rounded.
    sqrt() -> T = Sqrt;
    /// The cube roots.
    cbrt() -> T = Cbrt;
    /// `sqrt(x² + y²)`, without overflow on the way.
    hypot(other) -> T = Hypot;
    /// `e^x`
    exp() -> T = Exp;
    /// `2^x`
    exp2() -> T = Exp2;
    /// `e^x - 1`, accurate near 0.
    expm1() -> T = Expm1;
    /// The natural logarithms.
    log() -> T = Log;
    /// The logarithms to base 2.
    log2() -> T = Log2;
    /// The logarithms to base 10.
    log10() -> T = Log10;
    /// `log(1 + x)`, accurate near 0.
    log1p() -> T = Log1p;
    /// The sines, of radians.
    sin() -> T = Sin;
    /// The cosines, of radians.
    cos() -> T = Cos;
    /// The tangents, of radians.
    tan() -> T = Tan;
    /// The inverse sines.
    asin() -> T = Asin;
    /// The inverse cosines.
    acos() -> T = Acos;
    /// The inverse tangents.
    atan() -> T = Atan;
    /// The angles of the points whose `y` is this array.
    atan2(x) -> T = Atan2;
    /// The hyperbolic sines.
    sinh() -> T = Sinh;
    /// The hyperbolic cosines.
    cosh() -> T = Cosh;
    /// The hyperbolic tangents.
    tanh() -> T = Tanh;
    /// The inverse hyperbolic sines.
    asinh() -> T = Asinh;
    /// The inverse hyperbolic cosines.
    acosh() -> T = Acosh;
    /// The inverse hyperbolic tangents.
    atanh() -> T = Atanh;
    /// The error function.
    erf() -> T = Erf;
    /// `1 - erf(x)`, accurate for large `x`.
    erfc() -> T = Erfc;
}}

impl AnyArray {
    /// See [`Array::cast`].
    #[track_caller]
    pub fn cast(&self, dtype: DType) -> Self {
        let call = Call::new("cast");
        Self::new(self.node().and_then(|node| cast(node, dtype, call)))
    }

    /// See [`Array::select`]. If both choices are scalars, the result has the type of the first.
    #[track_caller]
    pub fn select(&self, then: impl Operand<Self>, otherwise: impl Operand<Self>) -> Self {
        apply(
            ElementOp::Select,
            [Argument::Array(self.clone()), then.into_argument(), otherwise.into_argument()],
            Call::new("select"),
        )
    }

    /// See [`Array::pow`].
    #[track_caller]
    pub fn pow(&self, exponent: impl Operand<Self>) -> Self {
        power(self, exponent.into_argument(), Call::new("pow"))
    }

    /// See [`Array::clip`].
    #[track_caller]
    pub fn clip(&self, least: impl Operand<Self>, greatest: impl Operand<Self>) -> Self {
        clip(self, least.into_argument(), greatest.into_argument(), Call::new("clip"))
    }
}

impl<T: Element> Array<T> {
    /// Converts as Rust's `as` does: integers wrap, floats saturate, and NaN gives 0. Anything but zero is `true`.
    #[track_caller]
    pub fn cast<U: Element>(&self) -> Array<U> {
        Array::new(self.as_any().cast(U::DTYPE))
    }

    /// The elements brought within two bounds. A NaN wins.
    #[track_caller]
    pub fn clip(&self, least: impl Operand<T>, greatest: impl Operand<T>) -> Self {
        Self::new(clip(self.as_any(), least.into_argument(), greatest.into_argument(), Call::new("clip")))
    }
}

impl<T: Number> Array<T> {
    /// The powers. The scalar exponents 2, 1, 0, 0.5 and -1 become a product, a root and so on, as in NumPy. Powers of
    /// integers wrap, and a negative exponent gives `1 / x^-n`, truncated.
    #[track_caller]
    pub fn pow(&self, exponent: impl Operand<T>) -> Self {
        Self::new(power(self.as_any(), exponent.into_argument(), Call::new("pow")))
    }
}

impl Array<bool> {
    /// `then` where this array is true, and `otherwise` where it isn't: NumPy's `where`.
    #[track_caller]
    pub fn select<T: Element>(&self, then: impl Operand<T>, otherwise: impl Operand<T>) -> Array<T> {
        let arguments = [self.into_argument(), then.into_argument(), otherwise.into_argument()];
        Array::new(apply(ElementOp::Select, arguments, Call::new("select")))
    }
}
