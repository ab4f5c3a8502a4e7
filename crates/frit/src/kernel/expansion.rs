//! What the code that `#[kernel]` and `#[func]` write refers to. None of it is public interface.

use std::any::{Any, TypeId};
use std::fmt::Display;
use std::sync::{LazyLock, Mutex, OnceLock};

use foldhash::HashMap;
pub use frit_lang::syntax::{Callee, Constant, Definition, Kind, Node, Pattern};

pub use super::map::map;
pub use super::shown::Shown;
pub use super::structs::{Declared, Given, flattened};
use super::{Argument, Atomic, AtomicElement, Def, Fold, Parameter, ParameterKind, Scalar, View};
use crate::element::sealed::Element as _;
use crate::graph::lock;
pub use crate::program::arguments::Passed;
pub use crate::program::def::Kernel;
use crate::{DType, Element, Ordered};

/// What `make` gives, made once for each `Key`, which is the type of one instance of a generic function or closure.
pub(super) fn interned<Key: 'static, T: Any + Send + Sync>(make: impl FnOnce() -> T) -> &'static T {
    static KNOWN: LazyLock<Mutex<HashMap<TypeId, &'static (dyn Any + Send + Sync)>>> = LazyLock::new(Mutex::default);
    let known = lock(&KNOWN).get(&TypeId::of::<Key>()).copied();
    let known = known.unwrap_or_else(|| {
        // Making it runs the user's constant expressions, so that happens outside the lock.
        let made = Box::new(make());
        *lock(&KNOWN).entry(TypeId::of::<Key>()).or_insert_with(|| Box::leak(made))
    });
    (known as &dyn Any).downcast_ref().expect("a key has one type of value")
}

pub fn kernel<F: FnOnce() -> Kernel + 'static>(describe: F) -> Def {
    Def(interned::<F, _>(describe))
}

pub fn declared(definition: Definition, parameters: Vec<Declared>) -> Kernel {
    let (definition, parameters) = super::structs::with_flat_parameters(definition, parameters);
    Kernel::new(definition, parameters)
}

pub fn func(define: fn() -> Definition) -> Callee {
    Callee::Func(define, OnceLock::new())
}

pub fn pass<'a>(argument: impl Argument + 'a) -> Given<'a> {
    argument.passed()
}

pub fn dtype<T: Scalar>() -> DType {
    T::Stored::DTYPE
}

pub fn instance_name(name: &str, generics: &[&dyn Display]) -> String {
    let generics: Vec<String> = generics.iter().map(ToString::to_string).collect();
    if generics.is_empty() { name.into() } else { format!("{name}<{}>", generics.join(", ")) }
}

#[diagnostic::on_unimplemented(
    message = "a kernel can't use a value of the type `{Self}` from outside it",
    label = "write a `const` that is a number, a `bool`, a `#[derive(frit::Struct)]`, or a tuple or an array of those"
)]
pub trait KernelConstant {
    fn constant(&self) -> Constant;

    /// Some value of the type.
    fn model() -> Constant;
}

#[diagnostic::do_not_recommend]
impl<T: Scalar> KernelConstant for T {
    fn constant(&self) -> Constant {
        let scalar = self.cast::<T::Stored>().scalar();
        Constant::Scalar(scalar.dtype, scalar.bits)
    }

    fn model() -> Constant {
        Constant::Scalar(dtype::<T>(), 0)
    }
}

#[diagnostic::do_not_recommend]
impl KernelConstant for Fold {
    fn constant(&self) -> Constant {
        (*self as u32).constant()
    }

    fn model() -> Constant {
        u32::model()
    }
}

#[diagnostic::do_not_recommend]
impl<T: KernelConstant, const N: usize> KernelConstant for [T; N] {
    fn constant(&self) -> Constant {
        Constant::List(self.iter().map(T::constant).collect())
    }

    fn model() -> Constant {
        Constant::List(vec![T::model(); N])
    }
}

macro_rules! tuple_constants {
    ($(($($ty:ident $item:ident),+))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($ty: KernelConstant),+> KernelConstant for ($($ty,)+) {
            fn constant(&self) -> Constant {
                let ($($item,)+) = self;
                Constant::List(vec![$($item.constant()),+])
            }

            fn model() -> Constant {
                Constant::List(vec![$($ty::model()),+])
            }
        }
    )*};
}

tuple_constants!((A a) (A a, B b) (A a, B b, C c) (A a, B b, C c, D d) (A a, B b, C c, D d, E e) (A a, B b, C c, D d, E e, F f));

#[diagnostic::on_unimplemented(
    message = "a kernel can't take `{Self}`",
    label = "write a number, a `bool`, a `#[derive(frit::Struct)]`, `&[T]`, `&mut [T]`, `&View<T, N>` or `&mut View<T, N>`",
    note = "`T` is an array's element, such as `f32` or `u64`, or behind `&` an `Atomic` of one"
)]
pub trait KernelParameter {
    fn parameter(name: &str) -> Declared;
}

macro_rules! parameters {
    ($([$($generics:tt)*] $ty:ty: $kind:expr, $writable:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> KernelParameter for $ty {
            fn parameter(name: &str) -> Declared {
                Declared::Plain(Parameter::new(name, dtype::<T>(), $kind, $writable))
            }
        }
    )*};
}

parameters! {
    [T: Scalar] T: ParameterKind::Scalar, false;
    [T: Ordered] &[T]: ParameterKind::Slice, false;
    [T: Ordered] &mut [T]: ParameterKind::Slice, true;
    [T: AtomicElement] &[Atomic<T>]: ParameterKind::Slice, true;
    [T: Ordered, const N: usize] &View<T, N>: ParameterKind::View(N), false;
    [T: Ordered, const N: usize] &mut View<T, N>: ParameterKind::View(N), true;
    [T: AtomicElement, const N: usize] &View<Atomic<T>, N>: ParameterKind::View(N), true;
}

/// Stands in for the type that a plain function lacks.
pub enum PlainFunction {}

#[diagnostic::on_unimplemented(
    message = "a kernel can't call a plain function",
    label = "put `#[frit::func]` on this function, or see `frit::kernel` for what is built in"
)]
pub trait Func {}

impl PlainFunction {
    pub fn callee<F>() -> (F, Callee)
    where
        for<'a> &'a Self: Func,
    {
        unreachable!("nothing implements `Func`")
    }
}
