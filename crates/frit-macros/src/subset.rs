//! What kernels may not use, and what to write instead.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Error, Expr, FnArg, GenericParam, Ident, Result, Signature, Type};

pub const PRIMITIVES: &str = "bool i8 i16 i32 i64 isize u8 u16 u32 u64 usize f16 bf16 f32 f64";

const METHODS: &str = "len is_empty shape \
    abs signum min max clamp rem_euclid \
    sqrt cbrt hypot recip mul_add powi powf exp exp2 exp_m1 ln ln_1p log2 log10 \
    sin cos sin_cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh \
    floor ceil trunc round round_ties_even fract copysign to_bits \
    is_nan is_finite is_infinite is_sign_negative is_sign_positive \
    wrapping_add wrapping_sub wrapping_mul wrapping_neg saturating_add saturating_sub abs_diff div_ceil is_multiple_of \
    pow rotate_left rotate_right count_ones leading_zeros trailing_zeros \
    load store swap compare_and_swap fetch_add fetch_sub fetch_min fetch_max fetch_and fetch_or fetch_xor";

pub fn refuse<T>(tokens: impl ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(tokens, message))
}

pub fn name_of(name: &Ident) -> String {
    syn::ext::IdentExt::unraw(name).to_string()
}

pub fn field(member: &syn::Member) -> Result<String> {
    let syn::Member::Named(name) = member else {
        return refuse(member, "a kernel's struct has named fields: use a tuple otherwise");
    };
    Ok(name_of(name))
}

pub fn method(name: &Ident) -> Result<String> {
    let text = name.to_string();
    let advice = match text.as_str() {
        _ if METHODS.split(' ').any(|method| method == text) => return Ok(text),
        "iter" | "iter_mut" | "into_iter" | "enumerate" | "map" | "sum" | "fold" | "zip" | "for_each" => {
            "write `for i in 0..x.len()`, and index"
        }
        "get" | "get_mut" | "get_unchecked" | "get_unchecked_mut" => "index with `x[i]`; the launch decides on checks",
        "clone" => "leave it out, since every value is copied",
        "into" | "try_into" => "convert with `as` or `.cast::<T>()`",
        "erf" | "erfc" => "call the function of that name in `frit::kernel`",
        _ => "write it as a #[frit::func], or see `frit::kernel` for the methods that there are",
    };
    refuse(name, &format!("a kernel has no method `{name}`: {advice}"))
}

/// The error for an expression that has no translation.
pub fn unsupported<T>(expression: &Expr) -> Result<T> {
    match expression {
        Expr::Let(it) => refuse(it.let_token, "a kernel has no `if let` or `while let`: test a `bool`"),
        Expr::Closure(it) => refuse(it, "a kernel has no closures: write a #[frit::func]"),
        Expr::Range(it) => refuse(it, "a range can only follow `for .. in`: index single elements, with an offset"),
        Expr::Unsafe(it) => refuse(it.unsafe_token, "a kernel has no `unsafe`: `launch_unchecked` leaves out checks"),
        Expr::Try(it) => refuse(it.question_token, "a kernel has no `?`: write `if` and `return`"),
        Expr::Infer(it) => refuse(it, "a kernel can't assign to `_`: use `let`"),
        _ => refuse(expression, "a kernel can't do this: see `frit::kernel` for what it can"),
    }
}

pub fn no_macro<T>(call: &syn::Macro) -> Result<T> {
    refuse(&call.path, "a kernel has no macros but `println!` and its kin: write the code out")
}

/// Refuses `#[cfg]` inside a function, where it is resolved only after the function has been written down.
pub fn no_cfg(tokens: TokenStream) -> Result<()> {
    let mut after_hash = false;
    for token in tokens {
        if let TokenTree::Group(group) = &token {
            if after_hash && group.stream().to_string().starts_with("cfg") {
                return refuse(group, "a kernel has no `#[cfg]` inside: test a `const` that is defined outside it");
            }
            no_cfg(group.stream())?;
        }
        after_hash = matches!(token, TokenTree::Punct(punct) if punct.as_char() == '#');
    }
    Ok(())
}

pub fn signature(signature: &Signature) -> Result<()> {
    let Signature { asyncness, unsafety, abi, .. } = signature;
    if asyncness.is_some() || unsafety.is_some() || abi.is_some() {
        return refuse(quote::quote!(#asyncness #unsafety #abi), "this must be a plain `fn`: leave the qualifier out");
    }
    if let Some(lifetime) = signature.generics.params.iter().find(|it| matches!(it, GenericParam::Lifetime(_))) {
        return refuse(lifetime, "a kernel has no named lifetimes: leave them out");
    }
    signature.inputs.iter().try_for_each(|input| match input {
        FnArg::Receiver(_) => refuse(input, "a kernel can't be a method: write a free function"),
        FnArg::Typed(typed) if matches!(*typed.ty, Type::ImplTrait(_)) => {
            refuse(&typed.ty, "a kernel has no `impl Trait`: name a generic parameter, as in `<T: Float>`")
        }
        FnArg::Typed(_) => Ok(()),
    })
}
