//! `println!` and its kin. The kernel records the values, and the same macro formats them on the host.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, ExprLit, Ident, Lit, Macro, Result, Token};

use super::{Body, node};
use crate::subset::{self, refuse};

/// The names in a format's placeholders, as in `{x:.2}`.
fn named_in(format: &str) -> Vec<String> {
    let bare = format.replace("{{", "");
    let names = bare.split('{').skip(1).filter_map(|rest| rest.split(['}', ':']).next());
    names.map(|name| name.trim().into()).collect()
}

impl Body {
    pub(super) fn print(&mut self, call: &mut Macro) -> Result<TokenStream> {
        if !["print", "println", "eprint", "eprintln"].iter().any(|name| call.path.is_ident(name)) {
            return subset::no_macro(call);
        }
        let span = call.path.span();
        let mut given = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)?;
        let mut all = given.iter_mut();
        let format = match all.next() {
            Some(Expr::Lit(ExprLit { lit: Lit::Str(format), .. })) => format.clone(),
            Some(other) => return refuse(other, "a kernel's format is a string literal"),
            None => syn::LitStr::new("", span),
        };
        let mut operands = Vec::new();
        let mut names: Vec<Option<Ident>> = Vec::new();
        for argument in all {
            let (name, value) = match argument {
                Expr::Assign(it) => (Some(syn::parse2(it.left.to_token_stream())?), &mut *it.right),
                value => (None, value),
            };
            names.push(name);
            operands.push(self.expression(value)?);
        }
        for wanted in named_in(&format.value()) {
            let is_given = names.iter().flatten().any(|name| *name == wanted);
            if let Some((name, variable)) = self.names.iter().rfind(|(name, _)| *name == wanted).filter(|_| !is_given) {
                names.push(Some(name.clone()));
                operands.push(node(span, quote!(Variable(#variable)), []));
            }
        }
        call.tokens = given.to_token_stream();
        let shown = names.iter().enumerate().map(|(nth, name)| {
            let name = name.iter();
            quote!(#(#name =)* __frit::Shown(&__frit_values[#nth]))
        });
        let path = &call.path;
        Ok(node(
            span,
            quote!(Print(::std::sync::Arc::new(move |__frit_values| #path!(#format #(, #shown)*)))),
            operands,
        ))
    }
}
