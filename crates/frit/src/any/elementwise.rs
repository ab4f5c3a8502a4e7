//! Element-wise operations: checking and broadcasting their operands, and the methods that aren't operators.

use std::sync::Arc;

use frit_fusion::{Dims, ElementOp};
use smallvec::SmallVec;

use super::create::filled;
use super::for_both;
use super::view::broadcast;
use crate::error::{Call, refuse};
use crate::graph::{Node, Op, Operands, Queue, Source, also_made_from};
use crate::operand::{Argument, Scalar};
use crate::{AnyArray, Array, DType, Element, Float, Inexact, Number, Numeric, Operand, Ordered, Result, shape};

/// An operation on operands of which at least one is an array.
#[inline(always)]
pub(crate) fn apply<const N: usize>(op: ElementOp, arguments: [Argument; N], call: Call) -> AnyArray {
    use Argument::{Array as Whole, Scalar as Lone};
    let mut arguments = arguments.into_iter();
    // Nearly all operations have one or two operands that agree already.
    match (arguments.next(), arguments.next(), arguments.next()) {
        (Some(Whole(AnyArray(Ok(a)))), None, None) => agreeing(op, Source::Node(a), None, call),
        (Some(Whole(AnyArray(Ok(a)))), Some(Whole(AnyArray(Ok(b)))), None) if a.dtype == b.dtype && a.is_like(&b) => {
            agreeing(op, Source::Node(a), Some(Source::Node(b)), call)
        }
        (Some(Whole(AnyArray(Ok(a)))), Some(Lone(b)), None) if a.dtype == b.dtype && b.imaginary == 0 => {
            agreeing(op, Source::Node(a), Some(Source::Scalar(b.bits)), call)
        }
        (Some(Lone(a)), Some(Whole(AnyArray(Ok(b)))), None) if a.dtype == b.dtype && a.imaginary == 0 => {
            agreeing(op, Source::Scalar(a.bits), Some(Source::Node(b)), call)
        }
        (Some(Whole(AnyArray(Ok(mask)))), Some(Whole(AnyArray(Ok(a)))), Some(Whole(AnyArray(Ok(b)))))
            if mask.dtype == DType::Bool && a.dtype == b.dtype && a.is_like(&b) && a.is_like(&mask) =>
        {
            selection(op, mask, a, b, call)
        }
        (a, b, c) => AnyArray::new(reconciled(op, [a, b, c], call)),
    }
}

fn agreeing(op: ElementOp, first: Source, second: Option<Source>, call: Call) -> AnyArray {
    let model = first.node().or(second.as_ref().and_then(Source::node)).expect("one operand is an array");
    let queue = model.queue;
    let dtype = model.dtype;
    match (op.result_type(dtype), model.spare()) {
        (Ok(result), Some(spare)) => AnyArray::of(spare.fill(op, [dtype, result], first, [second, None])),
        _ => {
            let shape = model.shape.clone();
            AnyArray::new(element(op, queue, dtype, shape, std::iter::once(first).chain(second).collect(), call))
        }
    }
}

fn selection(op: ElementOp, mask: Arc<Node>, a: Arc<Node>, b: Arc<Node>, call: Call) -> AnyArray {
    let queue = a.queue;
    let dtype = a.dtype;
    if let (Ok(result), Some(spare)) = (op.result_type(dtype), a.spare()) {
        let choices = [Some(Source::Node(a)), Some(Source::Node(b))];
        return AnyArray::of(spare.fill(op, [dtype, result], Source::Node(mask), choices));
    }
    let shape = a.shape.clone();
    AnyArray::new(element(op, queue, dtype, shape, [mask, a, b].into_iter().map(Source::Node).collect(), call))
}

#[inline(never)]
fn element(
    op: ElementOp,
    queue: &'static Queue,
    dtype: DType,
    shape: Dims,
    operands: Operands,
    call: Call,
) -> Result<Arc<Node>> {
    match op.result_type(dtype) {
        Ok(result) => Node::pending(queue, result, shape, Op::Element(op, dtype), operands),
        Err(wanted) => refuse!(call, Type, "the operands must be {wanted}, not {dtype},"),
    }
}

/// The operation, once its operands have been given one type and one shape; or why they can't have them. A selection's
/// condition keeps its type, and an array without axes its shape.
pub(super) fn reconciled(op: ElementOp, arguments: [Option<Argument>; 3], call: Call) -> Result<Arc<Node>> {
    let mut nodes = SmallVec::<[&Arc<Node>; 3]>::new();
    let mut dtype = None;
    let is_condition = |position| op == ElementOp::Select && position == 0;
    for (position, argument) in arguments.iter().flatten().enumerate() {
        let Argument::Array(array) = argument else { continue };
        let node = array.node()?;
        nodes.push(node);
        if is_condition(position) && node.dtype != DType::Bool {
            refuse!(call, Type, "the condition must be bool, not {},", node.dtype);
        }
        dtype = dtype.or((!is_condition(position)).then_some(node.dtype));
    }
    let queue = nodes[0].queue;
    let shape = common_shape(&nodes, call)?;
    drop(nodes);
    let dtype = match (dtype, &arguments[1]) {
        (Some(dtype), _) | (None, &Some(Argument::Scalar(Scalar { dtype, .. }))) => dtype,
        _ => unreachable!("only a selection can have scalars alone for its values"),
    };
    shape::check_size(&shape, dtype, call)?;
    let operand = |(position, argument)| match conformed(
        argument,
        queue,
        if is_condition(position) { DType::Bool } else { dtype },
        call,
    )? {
        Source::Node(node) => spread(node, &shape, call),
        source => Ok(source),
    };
    let operands = arguments.into_iter().flatten().enumerate().map(operand).collect::<Result<_>>()?;
    element(op, queue, dtype, shape, operands, call)
}

/// The shape that arrays of one device broadcast to.
pub(crate) fn common_shape(nodes: &[&Arc<Node>], call: Call) -> Result<Dims> {
    nodes.iter().try_fold(Dims::new(), |shape, node| {
        check_devices(nodes[0], node, call)?;
        match shape::broadcast(&shape, &node.shape) {
            Some(both) => Ok(both),
            None => refuse!(call, Shape, "shapes {shape:?} and {:?} don't broadcast", node.shape),
        }
    })
}

/// An operand with the shape of its operation, or with no axes.
pub(crate) fn spread(node: Arc<Node>, shape: &[usize], call: Call) -> Result<Source> {
    let fits = node.shape.is_empty() || node.shape[..] == *shape;
    if fits { Ok(node) } else { broadcast(&node, shape, call) }.map(Source::Node)
}

pub(crate) fn check_devices(a: &Node, b: &Node, call: Call) -> Result<()> {
    if !a.is_beside(b) {
        let [a, b] = [a, b].map(|node| node.queue.name());
        refuse!(call, MixedDevices, "the arrays are on {a} and {b} (move one with to_device)");
    }
    Ok(())
}

/// An array that must have `dtype`, or a scalar that takes it.
pub(super) fn conformed(argument: Argument, queue: &'static Queue, dtype: DType, call: Call) -> Result<Source> {
    match argument {
        Argument::Scalar(scalar) => match scalar.to(dtype, call)? {
            Scalar { bits, imaginary: 0, .. } => Ok(Source::Scalar(bits)),
            complex => filled(queue, Dims::new(), complex).map(Source::Node),
        },
        Argument::Array(array) => match array.into_node()? {
            node if node.dtype == dtype => Ok(Source::Node(node)),
            node => refuse!(call, Type, "the arrays hold {dtype} and {} (cast one to the other's type)", node.dtype),
        },
    }
}

pub(super) fn cast(node: &Arc<Node>, dtype: DType, call: Call) -> Result<Arc<Node>> {
    if node.dtype == dtype {
        return Ok(node.clone());
    }
    shape::check_size(&node.shape, dtype, call)?;
    let op = Op::Element(ElementOp::Cast, node.dtype);
    let operands = Source::Node(node.clone()).alone();
    Node::pending(node.queue, dtype, node.shape.clone(), op, operands)
}

fn clip(array: &AnyArray, least: Argument, greatest: Argument, call: Call) -> AnyArray {
    let raised = apply(ElementOp::Maximum, [array.operand(), least], call);
    apply(ElementOp::Minimum, [Argument::Array(raised), greatest], call)
}

/// A power. As in NumPy, a few scalar exponents become something simpler and exact.
fn power(base: &AnyArray, exponent: Argument, call: Call) -> AnyArray {
    let this = || base.operand();
    if let (Ok(node), Argument::Scalar(scalar)) = (base.node(), &exponent)
        && let (Ok(scalar), Ok(dtype)) = (scalar.to(node.dtype, call), ElementOp::Pow.result_type(node.dtype))
        && scalar.imaginary == 0
    {
        let one = Scalar::zero_or_one(dtype, true);
        match scalar.as_float() {
            0.0 => {
                return AnyArray::new(
                    filled(node.queue, node.shape.clone(), one).and_then(|ones| also_made_from(ones, [node])),
                );
            }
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
                let arguments = [self.operand() $(, $operand.into_argument())*];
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
}}

methods! { impl<T: Ordered> {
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

methods! { impl<T: Numeric> {
    /// The magnitudes. That of the least signed integer is itself.
    abs() -> T::Real = Abs;
    /// -1 or 1 by the sign, and `z / |z|` for a complex number. Zeros and NaN stay as they are.
    sign() -> T = Sign;
}}

methods! { impl<T: Number> {
    /// The quotients rounded down, as Python's `//`. For integers, `x / 0` is 0.
    floor_div(divisor) -> T = FloorDiv;
    /// The remainders with the divisor's sign, as Python's `%`. For integers, `x % 0` is 0.
    remainder(divisor) -> T = FloorRem;
}}

methods! { impl<T: Inexact> {
    /// Where the elements are NaN.
    is_nan() -> bool = IsNan;
    /// Where the elements are neither infinite nor NaN.
    is_finite() -> bool = IsFinite;
    /// Where the elements are infinite.
    is_infinite() -> bool = IsInfinite;
    /// Rounds to the nearest integer, ties to even.
    round() -> T = Round;
    /// The square roots, correctly rounded.
    sqrt() -> T = Sqrt;
}}

methods! { impl<T: Float> {
    /// `self * factor + addend`, rounded once.
    mul_add(factor, addend) -> T = MulAdd;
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
    /// The next float after each, on the way to `towards`.
    nextafter(towards) -> T = NextAfter;
}}

macro_rules! math_methods {
    ($($op:ident $module:ident::$name:ident($own:ident $(, $other:ident)*) $cost:tt $bound:ident $numpy:tt $call:tt $doc:tt;)*) => {
        $(methods! { impl<T: $bound> { #[doc = $doc] $name($($other),*) -> T = $op; } })*
    };
}

frit_ir::with_math_functions!(math_methods!);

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
        apply(ElementOp::Select, [self.operand(), then.into_argument(), otherwise.into_argument()], Call::new("select"))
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
    /// Converts as Rust's `as` does: integers wrap, floats saturate, and NaN gives 0. Anything but zero is `true`. A
    /// complex number loses its imaginary part.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// # let device = Device::preferred()?;
    /// let x = Array::from_slice(&[-1.5f32, 2.9, 300.0], 3, &device);
    /// assert_eq!(x.cast::<u8>().to_vec()?, [0, 2, 255]);
    /// # Ok::<(), frit::Error>(())
    /// ```
    #[track_caller]
    pub fn cast<U: Element>(&self) -> Array<U> {
        Array::new(self.as_any().cast(U::DTYPE))
    }
}

impl<T: Ordered> Array<T> {
    /// The elements brought within two bounds. A NaN wins.
    #[track_caller]
    pub fn clip(&self, least: impl Operand<T>, greatest: impl Operand<T>) -> Self {
        Self::new(clip(self.as_any(), least.into_argument(), greatest.into_argument(), Call::new("clip")))
    }
}

for_both! { impl<T: Numeric> {
    /// Each element times itself.
    fn square(node, call) -> T {
        apply(ElementOp::Mul, [node, node].map(Argument::node), call).into_node()
    }
}}

for_both! { impl<T: Inexact> {
    /// `1 / x`
    fn reciprocal(node, call) -> T {
        ElementOp::Sqrt.result_type(node.dtype).or_else(|wanted| refuse!(call, Type, "the operands must be {wanted}, not {},", node.dtype))?;
        apply(ElementOp::Div, [Argument::Scalar(Scalar::zero_or_one(node.dtype, true)), Argument::node(node)], call).into_node()
    }
}}

impl<T: Numeric> Array<T> {
    /// The powers. The scalar exponents 2, 1, 0, 0.5 and -1 become a product, a root and so on, as in NumPy. Powers of
    /// integers wrap, and a negative exponent gives `1 / x^-n`, truncated.
    #[track_caller]
    pub fn pow(&self, exponent: impl Operand<T>) -> Self {
        Self::new(power(self.as_any(), exponent.into_argument(), Call::new("pow")))
    }
}

impl Array<bool> {
    /// `then` where this array is true, and `otherwise` where it isn't: NumPy's `where`.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// # let device = Device::preferred()?;
    /// let x = Array::from_slice(&[-1, 2, -3], 3, &device);
    /// assert_eq!(x.gt(0).select(&x, 0).to_vec()?, [0, 2, 0]);
    /// # Ok::<(), frit::Error>(())
    /// ```
    #[track_caller]
    pub fn select<T: Element>(&self, then: impl Operand<T>, otherwise: impl Operand<T>) -> Array<T> {
        let arguments = [self.into_argument(), then.into_argument(), otherwise.into_argument()];
        Array::new(apply(ElementOp::Select, arguments, Call::new("select")))
    }
}
