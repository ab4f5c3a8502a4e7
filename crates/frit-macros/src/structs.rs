//! `#[derive(Struct)]`: what lets a struct be a kernel's constant or argument, or a func's result.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DeriveInput, Fields, Result, parse_quote};

use crate::subset::{name_of, refuse};

pub fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let Data::Struct(syn::DataStruct { fields: Fields::Named(fields), .. }) = &input.data else {
        return refuse(&input.ident, "a kernel's struct has named fields: use a tuple otherwise");
    };
    let declared: Vec<_> =
        fields.named.iter().map(|field| (field.ident.as_ref().expect("it is named"), &field.ty)).collect();
    // A kernel knows the fields by their names alone, and keeps them in that order.
    let mut sorted = declared.clone();
    sorted.sort_by_key(|(name, _)| name_of(name));
    let (members, types): (Vec<&syn::Ident>, Vec<&syn::Type>) = sorted.into_iter().unzip();
    let names: Vec<_> = members.iter().map(|member| name_of(member)).collect();
    let local = |member: &syn::Ident| format_ident!("__frit_{}", name_of(member));
    let locals: Vec<_> = members.iter().map(|member| local(member)).collect();
    let (declared_locals, declared_types): (Vec<syn::Ident>, Vec<&syn::Type>) =
        declared.iter().map(|&(member, ty)| (local(member), ty)).unzip();

    let private = quote!(::frit::__private);
    let mut generics = input.generics.clone();
    for ty in &types {
        generics
            .make_where_clause()
            .predicates
            .push(parse_quote!(#ty: #private::KernelConstant + ::frit::kernel::Mapped));
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let name = &input.ident;
    let implemented = |name_of_trait: TokenStream, items: TokenStream| quote!(impl #parameters #name_of_trait for #name #arguments #bounds { #items });
    Ok([
        implemented(quote!(#private::KernelConstant), quote! {
            fn constant(&self) -> #private::Constant {
                #private::Constant::Struct([#(#names),*].into(), ::std::vec![#(#private::KernelConstant::constant(&self.#members)),*])
            }
            fn model() -> #private::Constant {
                #private::Constant::Struct([#(#names),*].into(), ::std::vec![#(<#types as #private::KernelConstant>::model()),*])
            }
        }),
        implemented(quote!(#private::KernelParameter), quote! {
            fn parameter(name: &str) -> #private::Declared {
                #private::Declared::Struct(name.into(), <Self as #private::KernelConstant>::model())
            }
        }),
        implemented(quote!(::frit::kernel::Argument), quote! {
            fn passed<'__frit>(self) -> #private::Given<'__frit> where Self: '__frit {
                #private::Given::Struct(#private::KernelConstant::constant(&self))
            }
        }),
        implemented(quote!(::frit::kernel::Pass<Self>), quote!()),
        implemented(quote!(::frit::kernel::Mapped), quote! {
            type Arrays = (#(<#declared_types as ::frit::kernel::Mapped>::Arrays,)*);
            fn arrays(next: &mut dyn FnMut(::frit::DType) -> ::frit::AnyArray) -> Self::Arrays {
                #(let #locals = <#types as ::frit::kernel::Mapped>::arrays(next);)*
                (#(#declared_locals,)*)
            }
        }),
    ]
    .into_iter()
    .collect())
}
