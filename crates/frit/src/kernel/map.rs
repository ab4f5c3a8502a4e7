//! `map`: a scalar function as an element-wise operation, with a node for each scalar that it returns.

use std::sync::Arc;

use frit_fusion::{Callee, Dims, Effort, ScalarFunction};
use frit_ir::{Builder, Type, Value, Values};
use frit_lang::Definition;

use super::Scalar;
use super::expansion::{Passed, dtype, interned};
use super::structs::{Given, flattened, gathering};
use crate::any::elementwise::{common_shape, spread};
use crate::error::{Call, refuse};
use crate::graph::{Node, Op, Operands, Queue, Source};
use crate::{AnyArray, Array, DType, Error, Result, shape};

/// What a `#[func]` can return to `map`: a scalar, or tuples and arrays of scalars. Each becomes an [`Array`]. A
/// [struct](crate::Struct) becomes a tuple, with its fields in their order.
#[diagnostic::on_unimplemented(
    message = "a func can't return `{Self}`: return numbers, tuples and arrays of them, or a `#[derive(frit::Struct)]`"
)]
pub trait Mapped {
    /// The same structure, of arrays.
    type Arrays;

    #[doc(hidden)]
    fn arrays(next: &mut dyn FnMut(DType) -> AnyArray) -> Self::Arrays;
}

#[diagnostic::do_not_recommend]
impl<T: Scalar> Mapped for T {
    type Arrays = Array<T::Stored>;

    fn arrays(next: &mut dyn FnMut(DType) -> AnyArray) -> Self::Arrays {
        Array::new(next(dtype::<T>()))
    }
}

impl<M: Mapped, const N: usize> Mapped for [M; N] {
    type Arrays = [M::Arrays; N];

    fn arrays(next: &mut dyn FnMut(DType) -> AnyArray) -> Self::Arrays {
        std::array::from_fn(|_| M::arrays(next))
    }
}

impl Mapped for () {
    type Arrays = ();

    fn arrays(_: &mut dyn FnMut(DType) -> AnyArray) {}
}

macro_rules! tuples {
    ($(($($ty:ident)+))*) => {$(
        impl<$($ty: Mapped),+> Mapped for ($($ty,)+) {
            type Arrays = ($($ty::Arrays,)+);

            fn arrays(next: &mut dyn FnMut(DType) -> AnyArray) -> Self::Arrays {
                ($($ty::arrays(next),)+)
            }
        }
    )*};
}

tuples!((A) (A B) (A B C) (A B C D) (A B C D E) (A B C D E F) (A B C D E F G) (A B C D E F G H));

/// A func that is known to lower.
pub struct Func {
    definition: Definition,
    parameters: Vec<DType>,
    effort: Effort,
}

impl Func {
    /// The func for arguments of these types, or why it doesn't lower.
    pub fn new(definition: Definition, parameters: Vec<DType>) -> Result<Self, String> {
        let b = Builder::new("trial", 1, 1);
        let arguments: Vec<_> = parameters.iter().map(|&dtype| (dtype, b.scalar(Type::of(dtype)))).collect();
        let called = definition.call(&b, &arguments);
        let called = called.map_err(|reason| format!("{} can't be mapped: {reason},", definition.name))?;
        let effort = Effort { size: called.size, work: called.work, has_loop: called.has_loop };
        Ok(Self { definition, parameters, effort })
    }

    /// One of its results for some operands, which have its parameters' types and this shape.
    fn result(&'static self, result: usize, dtype: DType, applied: &Applied, call: Call) -> Result<Arc<Node>> {
        let Applied { queue, shape, operands } = applied;
        shape::check_size(shape, dtype, call)?;
        let op = Op::Call(Box::new(Callee { function: self, result }));
        Node::pending(queue, dtype, shape.clone(), op, operands.clone())
    }

    /// Its results, which have these types, for arguments whose types are checked only now.
    pub fn map(&'static self, results: &[DType], arguments: &[Passed<'_>]) -> Result<Vec<AnyArray>> {
        let call = Call::new("map");
        if arguments.iter().map(Passed::dtype).collect::<Result<Vec<_>>>()? != self.parameters {
            refuse!(call, Type, "{} takes {:?},", self.definition.name, self.parameters);
        }
        let applied = operands(arguments, call)?;
        let result = |(nth, &dtype)| AnyArray::new(self.result(nth, dtype, &applied, call));
        Ok(results.iter().enumerate().map(result).collect())
    }
}

impl ScalarFunction for Func {
    fn name(&self) -> &str {
        &self.definition.name
    }

    fn parameters(&self) -> &[DType] {
        &self.parameters
    }

    fn effort(&self) -> Effort {
        self.effort
    }

    fn lower(&self, b: &Builder, arguments: &[Value]) -> Values {
        let arguments: Vec<_> = self.parameters.iter().copied().zip(arguments.iter().copied()).collect();
        self.definition.call(b, &arguments).expect("it lowered with arguments of which nothing was known").results
    }
}

#[track_caller]
#[doc(hidden)]
pub fn map<M: Mapped, F: FnOnce() -> Definition + 'static, const N: usize>(
    define: F,
    arguments: [Given<'_>; N],
) -> M::Arrays {
    let models =
        arguments.each_ref().map(|given| if let Given::Struct(value) = given { Some(value.clone()) } else { None });
    let arguments = &flattened(arguments);
    let call = Call::new("map");
    let prepared = operands(arguments, call).and_then(|applied| {
        let parameters = || arguments.iter().filter_map(|argument| argument.dtype().ok()).collect();
        match interned::<F, _>(|| Func::new(gathering(define(), &models), parameters())) {
            Ok(func) => Ok((func, applied)),
            Err(reason) => refuse!(call, Kernel, "{reason}"),
        }
    });
    let mut results = 0..;
    M::arrays(&mut |dtype| {
        let nth = results.next().unwrap_or_default();
        let prepared = prepared.as_ref().map_err(Error::clone);
        AnyArray::new(prepared.and_then(|(func, applied)| func.result(nth, dtype, applied, call)))
    })
}

/// A func's arguments, which have their common shape or no axes.
struct Applied {
    queue: &'static Queue,
    shape: Dims,
    operands: Operands,
}

fn operands(arguments: &[Passed<'_>], call: Call) -> Result<Applied> {
    let nodes: Vec<&Arc<Node>> = arguments.iter().filter_map(Passed::node).collect::<Result<_>>()?;
    let Some(&model) = nodes.first() else { refuse!(call, Type, "at least one argument must be an array") };
    let shape = common_shape(&nodes, call)?;
    let operand = |argument: &Passed| match argument {
        Passed::Scalar(scalar) => Ok(Source::Scalar(scalar.bits)),
        array => spread(array.node().expect("what isn't a scalar is an array")?.clone(), &shape, call),
    };
    let operands = arguments.iter().map(operand).collect::<Result<_>>()?;
    Ok(Applied { queue: model.queue, shape, operands })
}
