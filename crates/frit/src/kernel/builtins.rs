//! The functions that kernels call. Like a `#[func]`, each has a type of its name, from which the macros get its callee.

use super::Scalar;
use crate::Float;

#[cold]
#[track_caller]
pub(super) fn outside_a_kernel(name: &str) -> ! {
    panic!("`{name}` has a meaning only inside a kernel that frit launches, and this is a plain call")
}

/// Defines functions of a module. One that has a body can be called as plain Rust too.
macro_rules! builtins {
    ($module:literal; $(
        $(#[$doc:meta])*
        fn $name:ident $(<$t:ident: $bound:path>)? ($($parameter:ident: $ty:ty),*) $(-> $result:ty)? $(= $body:expr)?;
    )*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name $(<$t: $bound>)? ($($parameter: $ty),*) $(-> $result)? {
            builtins!(@body $name ($($parameter),*) $($body)?)
        }

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        pub enum $name {}

        #[doc(hidden)]
        impl $name {
            pub fn callee $(<$t: $bound>)? () -> (fn($($ty),*) $(-> $result)?, frit_lang::syntax::Callee) {
                ($name, frit_lang::syntax::Callee::Builtin(concat!($module, stringify!($name))))
            }
        }
    )*};
    (@body $name:ident $parameters:tt $body:expr) => { $body };
    (@body $name:ident ($($parameter:ident),*)) => {{
        $(let _ = $parameter;)*
        $crate::kernel::builtins::outside_a_kernel(stringify!($name))
    }};
}

builtins! { "";
    /// The work-item's position in the grid, along dimension 0, 1 or 2. Dimension 0 varies fastest.
    fn global_id(dimension: usize) -> usize;
    /// The work-items in the grid along a dimension: whole groups, so perhaps more than were asked for.
    fn global_size(dimension: usize) -> usize;
    /// The work-item's position in its work-group.
    fn local_id(dimension: usize) -> usize;
    /// The work-items in a work-group along a dimension. It is a constant of the compiled kernel.
    fn local_size(dimension: usize) -> usize;
    /// The work-group's position in the grid.
    fn group_id(dimension: usize) -> usize;
    /// The work-groups in the grid along a dimension.
    fn group_count(dimension: usize) -> usize;
    /// Waits for the whole work-group, and then sees what it has written, to local memory and to arguments.
    fn barrier();
}

macro_rules! math_functions {
    ($($op:ident $module:ident::$name:ident $operands:tt $cost:tt $bound:tt $numpy:tt $call:tt $doc:literal;)*) => {
        $(math_functions!(@row $call $operands $doc);)*
    };
    (@row [function $name:ident] ($($operand:ident),*) $doc:literal) => {
        builtins! { ""; #[doc = $doc] fn $name<T: Float>($($operand: T),*) -> T = libm::$name($($operand.cast()),*).cast(); }
    };
    (@row $($method:tt)*) => {};
}

frit_ir::with_math_functions!(math_functions!);

/// The hardware's approximations. They are quicker than the methods of these names, and differ between devices.
pub mod fast {
    use crate::Float;

    builtins! { "fast::";
        /// `1 / sqrt(x)`
        fn rsqrt<T: Float>(x: T) -> T = x.sqrt().recip();
        /// `1 / x`
        fn recip<T: Float>(x: T) -> T = x.recip();
        /// `x / y`
        fn div<T: Float>(x: T, y: T) -> T = x / y;
        /// The square root.
        fn sqrt<T: Float>(x: T) -> T = x.sqrt();
        /// `e^x`
        fn exp<T: Float>(x: T) -> T = x.exp();
        /// `2^x`
        fn exp2<T: Float>(x: T) -> T = x.exp2();
        /// The natural logarithm.
        fn ln<T: Float>(x: T) -> T = x.ln();
        /// The logarithm to base 2.
        fn log2<T: Float>(x: T) -> T = x.log2();
        /// The sine.
        fn sin<T: Float>(x: T) -> T = x.sin();
        /// The cosine.
        fn cos<T: Float>(x: T) -> T = x.cos();
    }
}

/// Work-items that run as one SIMD vector or warp: consecutive ones of a work-group, counted with dimension 0 fastest.
///
/// All of a work-group must reach each of the functions that take a value, as they must a barrier.
pub mod sub_group {
    use crate::kernel::{Fold, Scalar};

    builtins! { "sub_group::";
        /// The sub-group's position in its work-group.
        fn id() -> usize;
        /// The work-item's position in its sub-group.
        fn lane() -> usize;
        /// The SIMD width. It is a constant of the compiled kernel.
        fn size() -> usize;
        /// The `x` of another lane, counted modulo the width.
        fn shuffle<T: Scalar>(x: T, lane: usize) -> T;
        /// The `x` of the lane `lane() ^ mask`.
        fn shuffle_xor<T: Scalar>(x: T, mask: usize) -> T;
        /// A bit for each lane in which `holds` does, from the lowest.
        fn ballot(holds: bool) -> u64;
        /// The fold of all lanes.
        fn reduce<T: Scalar>(fold: Fold, x: T) -> T;
        /// The fold of the lanes up to this one.
        fn inclusive_scan<T: Scalar>(fold: Fold, x: T) -> T;
        /// The fold of the lanes before this one.
        fn exclusive_scan<T: Scalar>(fold: Fold, x: T) -> T;
    }
}

/// What a whole work-group computes together. All of it must reach each call. None stands in for a [`barrier`](fn@barrier).
pub mod work_group {
    use crate::kernel::{Fold, Scalar};

    builtins! { "work_group::";
        /// The `x` of one work-item, counted with dimension 0 fastest.
        fn broadcast<T: Scalar>(x: T, item: usize) -> T;
        /// The fold of all work-items.
        fn reduce<T: Scalar>(fold: Fold, x: T) -> T;
        /// The fold of the work-items up to this one.
        fn inclusive_scan<T: Scalar>(fold: Fold, x: T) -> T;
        /// The fold of the work-items before this one.
        fn exclusive_scan<T: Scalar>(fold: Fold, x: T) -> T;
    }
}
