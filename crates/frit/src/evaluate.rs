//! Evaluating several arrays together.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::error::Call;
use crate::graph::{EvaluatorGuard, Node};
use crate::{AnyArray, Array, Element, Result};

pub(crate) mod sealed {
    pub trait Arrays {
        fn each<'a>(&'a self, visit: &mut impl FnMut(&'a crate::AnyArray));
    }
}

/// One or more arrays of any types: an array, a reference, a slice, array or `Vec` of them, or a tuple of up to eight.
pub trait Arrays: sealed::Arrays {}

impl<A: sealed::Arrays + ?Sized> Arrays for A {}

macro_rules! arrays {
    ($([$($generics:tt)*] $ty:ty: |$this:pat_param, $visit:ident| $each:expr;)*) => {$(
        impl<$($generics)*> sealed::Arrays for $ty {
            fn each<'a>(&'a self, $visit: &mut impl FnMut(&'a AnyArray)) {
                let $this = self;
                $each
            }
        }
    )*};
    ($(($($ty:ident $item:ident),+))*) => {
        arrays!($([$($ty: Arrays),+] ($($ty,)+): |($($item,)+), visit| { $($item.each(visit);)+ };)*);
    };
}

arrays! {
    [] AnyArray: |array, visit| visit(array);
    [T: Element] Array<T>: |array, visit| visit(array.as_any());
    [A: Arrays + ?Sized] &A: |arrays, visit| (**arrays).each(visit);
    [A: Arrays] [A]: |list, visit| list.iter().for_each(|arrays| arrays.each(visit));
    [A: Arrays, const N: usize] [A; N]: |list, visit| list[..].each(visit);
    [A: Arrays] Vec<A>: |list, visit| list[..].each(visit);
}

arrays! {
    (A a) (A a, B b) (A a, B b, C c) (A a, B b, C c, D d) (A a, B b, C c, D d, E e) (A a, B b, C c, D d, E e, F f)
    (A a, B b, C c, D d, E e, F f, G g) (A a, B b, C c, D d, E e, F f, G g, H h)
}

/// Calls `work` once for each device, with the arrays on it, unless one of them carries a mistake.
pub(crate) fn by_device(
    arrays: &impl Arrays,
    mut work: impl FnMut(&mut EvaluatorGuard, &[&Arc<Node>]) -> Result<()>,
) -> Result<()> {
    let mut nodes = SmallVec::<[&Arc<Node>; 8]>::new();
    let mut outcome = Ok(());
    arrays.each(&mut |array| match array.node() {
        Ok(node) => nodes.push(node),
        Err(error) if outcome.is_ok() => outcome = Err(error),
        Err(_) => {}
    });
    outcome?;
    while let Some(queue) = nodes.first().map(|node| node.queue) {
        let (here, elsewhere) = nodes.iter().copied().partition(|node| std::ptr::eq(node.queue, queue));
        nodes = here;
        work(&mut queue.evaluator(), &nodes)?;
        nodes = elsewhere;
    }
    Ok(())
}

/// Queues the work for these arrays, together, so that they can share kernels. It doesn't wait for a GPU.
///
/// No program needs this to be correct, small or linear in time: every read evaluates what it needs.
///
/// ```
/// # use frit::prelude::*;
/// # let device = Device::preferred()?;
/// let x = Array::<f32>::linspace(0.0, 1.0, 1000, &device);
/// let (sine, positive) = (x.sin(), x.gt(0.5));
/// frit::eval((&sine, &positive))?; // one pass over the elements
/// # Ok::<(), frit::Error>(())
/// ```
#[track_caller]
pub fn eval(arrays: impl Arrays) -> Result<()> {
    let call = Call::new("eval");
    by_device(&arrays, |evaluator, roots| {
        roots.iter().try_for_each(|root| root.check_readable(call))?;
        // The host's work is done when this returns, and so is a copy to it.
        if roots[0].queue.automatic.is_some() { evaluator.evaluate_anywhere(roots) } else { evaluator.evaluate(roots) }
    })
}
