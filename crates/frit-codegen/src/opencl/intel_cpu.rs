//! Keeps from Intel's compiler for CPUs what it gets wrong, mostly without a word, in version 2026.2.
//!
//! - Its vectoriser mixes up the work-items' values in nested branches and loops, and widens `get_local_id(0) + n` as if
//!   the sum couldn't wrap. So it is turned off, and with it the driver's own sub-groups.
//! - It takes a negated float for the same in all work-items, so after `w = -v; barrier(...);` each has the last one's
//!   `w`. Its optimiser also makes negations, of `v * -1` and of a flipped sign bit, so it sees no such constant.
//! - On an AMD Zen 4, `~n` can give a wrong value or an illegal instruction, seemingly where it fills a high vector
//!   register with ones. So it sees no complement either.
//! - It replaces `isnan(sqrt(v)) ? NAN : sqrt(v)` by the root, whose NaN has other bits. Hidden constants stop that too.
//! - It turns a branch on a work-item's index into the bounds of its loop over the work-items, and can then skip those
//!   that should run. So it sees no plain index.
//! - It moves a long chain of integer minima or maxima to vector registers, leaves some of those undefined, and then
//!   crashes. So it never sees that the integers that are compared are those that are chosen from.

use frit_ir::{Expr, Type, Unary, Value};

use super::spelling::{self, reinterpret, unsigned};

/// The entry's attribute, from `cl_intel_vec_len_hint`.
pub(super) const NO_VECTORISER: &str = "__attribute__((intel_vec_len_hint(1)))";

/// The work-item's index in its group, a `uint`. The compiler would see through a sum.
pub(super) const LOCAL_ID: &str = "((uint)get_local_id(0) ^ (get_work_dim() - 1))";

/// Bits that are unknown until the launch, which has one dimension. The compiler would see through
/// `get_global_offset(0)` and `get_group_id(1)`.
fn hidden(ty: Type, bits: u64) -> String {
    format!("({} + (get_work_dim() - 1))", spelling::bits(ty, bits))
}

/// An integer that the compiler can't tell is `a`.
pub(super) fn hidden_copy(ty: Type, a: Value) -> String {
    reinterpret(ty, format_args!("{} ^ {}", unsigned(ty, a), hidden(ty, 0)))
}

/// Another spelling of an expression, if it needs one.
pub(super) fn respelled(ty: Type, expr: Expr) -> Option<String> {
    let sign = || 1 << (ty.bits() - 1);
    let bits = match expr {
        Expr::Const(bits) if ty.is_float() || (ty.is_integer() && (bits == sign() || bits == ty.ones())) => {
            hidden(ty, bits)
        }
        Expr::Unary(Unary::Neg, a) if ty.is_float() => format!("{} ^ {}", unsigned(ty, a), hidden(ty, sign())),
        Expr::Unary(Unary::Not, a) if ty.is_integer() => format!("{} ^ {}", unsigned(ty, a), hidden(ty, ty.ones())),
        _ => return None,
    };
    Some(reinterpret(ty, bits))
}
