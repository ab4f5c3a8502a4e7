//! What the attributes expand to: a type with the function's name, whose associated functions are its interface.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, FnArg, GenericParam, Ident, ItemFn, Pat, PatType, Result, ReturnType, Type};

use crate::body::Body;
use crate::subset::{self, refuse};

/// The parts of a function that both attributes use.
struct Parts<'f> {
    function: &'f ItemFn,
    parameters: Vec<&'f PatType>,
    /// A name for each parameter.
    names: Vec<Ident>,
    /// The generic parameters, as arguments.
    generics: Vec<&'f Ident>,
}

impl<'f> Parts<'f> {
    fn of(function: &'f ItemFn) -> Result<Self> {
        subset::signature(&function.sig)?;
        let typed = |input: &'f FnArg| if let FnArg::Typed(typed) = input { Some(typed) } else { None };
        let parameters: Vec<_> = function.sig.inputs.iter().filter_map(typed).collect();
        let names = parameters.iter().enumerate().map(|(nth, parameter)| match &*parameter.pat {
            Pat::Ident(it) => it.ident.clone(),
            _ => format_ident!("argument_{nth}"),
        });
        let generics = function.sig.generics.params.iter().map(|parameter| match parameter {
            GenericParam::Type(it) => &it.ident,
            GenericParam::Const(it) => &it.ident,
            GenericParam::Lifetime(it) => &it.lifetime.ident,
        });
        Ok(Self { function, names: names.collect(), parameters, generics: generics.collect() })
    }

    /// An associated function with the same generics.
    fn associated(&self, qualifier: TokenStream, name: &str, signature: TokenStream, body: TokenStream) -> TokenStream {
        let name = Ident::new(name, Span::call_site());
        let generics = &self.function.sig.generics;
        let bounds = &generics.where_clause;
        quote!(#qualifier fn #name #generics #signature #bounds { use ::frit::__private as __frit; #body })
    }

    /// The parameters of a function that takes what can be passed for the original's.
    fn passed(&self) -> TokenStream {
        let types = self.parameters.iter().map(|parameter| {
            let mut ty = (*parameter.ty).clone();
            if let Type::Reference(reference) = &mut ty {
                reference.lifetime = Some(syn::Lifetime::new("'static", reference.and_token.span));
            }
            ty
        });
        let names = &self.names;
        quote!(#(#names: impl ::frit::kernel::Pass<#types>),*)
    }

    /// An expression that gives the `Definition`.
    fn definition(&self) -> Result<TokenStream> {
        let Self { function: ItemFn { sig, block, .. }, parameters, .. } = self;
        let mut body = Body::default();
        let mut copy = (**block).clone();
        let output = &sig.output;
        body.types = sig.generics.type_params().map(|it| it.ident.clone()).collect();
        let (patterns, code) = body.function(&parameters.iter().map(|it| &*it.pat).collect::<Vec<_>>(), &mut copy)?;
        let arguments = self.generics.iter().map(|generic| match body.types.contains(generic) {
            true => quote!(&::core::any::type_name::<#generic>()),
            false => quote!(&#generic),
        });
        let name = sig.ident.to_string();
        let before = &body.before;
        let variables = body.variables;
        let output = if matches!(output, ReturnType::Default) { quote!(-> ()) } else { output.to_token_stream() };
        Ok(quote!({
            #(#before)*
            let _ = |#(#parameters),*| #output #copy;
            __frit::Definition {
                name: __frit::instance_name(#name, &[#(#arguments),*]),
                file: ::core::file!(),
                variables: #variables,
                patterns: ::std::vec![#(#patterns),*],
                body: #code,
            }
        }))
    }

    /// The type. A mistake in the body leaves the interface whole, so that it is the only error.
    fn emit(&self, attributes: TokenStream, lints: TokenStream, interface: TokenStream) -> TokenStream {
        let name = &self.function.sig.ident;
        let vis = &self.function.vis;
        let definition = self.definition().unwrap_or_else(syn::Error::into_compile_error);
        let define = self.associated(lints, "define", quote!(() -> ::frit::__private::Definition), definition);
        quote! {
            #attributes
            #[allow(non_camel_case_types, dead_code)]
            #vis enum #name {}

            #[allow(dead_code, unused_imports, unused_mut, clippy::all, clippy::pedantic)]
            impl #name {
                #define
                #interface
            }
        }
    }
}

pub fn kernel(function: &ItemFn, local_size: Option<Expr>, simd_width: Option<Expr>) -> Result<TokenStream> {
    let parts = Parts::of(function)?;
    if let ReturnType::Type(_, ty) = &function.sig.output {
        return refuse(ty, "a kernel returns nothing: write its results to a `&mut` argument");
    }
    let Parts { names, generics, .. } = &parts;
    let vis = &function.vis;
    let passed = parts.passed();
    let parameters = parts.parameters.iter().zip(names).map(|(PatType { ty, .. }, name)| {
        let name = name.to_string();
        quote_spanned!(ty.span()=> <#ty as __frit::KernelParameter>::parameter(#name))
    });
    let local_size = local_size.iter();
    let simd_width = simd_width.iter();
    let describe = quote!(__frit::kernel(|| {
        __frit::declared(Self::define::<#(#generics),*>(), ::std::vec![#(#parameters),*])
            #(.local_size(#local_size))* #(.simd_width(#simd_width))*
    }));
    let doc = "This kernel, for `ProgramBuilder::add`.";
    let mut interface =
        parts.associated(quote!(#[doc = #doc] #vis), "def", quote!(() -> ::frit::kernel::Def), describe);

    let grid = Ident::new("grid", Span::mixed_site());
    for (name, qualifier, doc) in [
        ("launch", None, "Queues the kernel on the arrays' device, with bounds checks."),
        ("launch_unchecked", Some(quote!(unsafe)), "As `launch`, unchecked.\n\n# Safety\n\nEvery index is in bounds."),
        ("check", None, "Reports races and bad indices: it runs slowly, in an interpreter, on copies of the arrays."),
    ] {
        let method = Ident::new(name, Span::call_site());
        let call = quote!(#qualifier { Self::def::<#(#generics),*>().#method(#grid, &mut __frit::flattened([#(__frit::pass(#names)),*])) });
        let signature = quote!((#grid: ::frit::Grid, #passed) -> ::frit::Result<()>);
        interface.extend(parts.associated(
            quote!(#[doc = #doc] #[track_caller] #vis #qualifier),
            name,
            signature,
            call,
        ));
    }
    let (docs, lints): (Vec<_>, Vec<_>) = function.attrs.iter().partition(|it| it.path().is_ident("doc"));
    Ok(parts.emit(quote!(#(#docs)*), quote!(#(#lints)*), interface))
}

pub fn func(function: &ItemFn) -> Result<TokenStream> {
    let parts = Parts::of(function)?;
    let Parts { names, generics, .. } = &parts;
    let vis = &function.vis;
    let output = &function.sig.output;
    let name = &function.sig.ident;
    let types = parts.parameters.iter().map(|it| &it.ty).collect::<Vec<_>>();
    let define = quote!(Self::define::<#(#generics),*>);
    let signature = quote!(() -> (fn(#(#types),*) #output, ::frit::__private::Callee));
    let callee = quote!((#name::<#(#generics),*>, __frit::func(#define)));
    let mut interface = parts.associated(quote!(#[doc(hidden)] #vis), "callee", signature, callee);

    if let ReturnType::Type(_, ty) = output {
        if matches!(**ty, Type::Reference(_)) {
            return refuse(ty, "a func can't return a reference: return the value, or its index");
        } else if !names.is_empty() && !types.iter().any(|ty| matches!(***ty, Type::Reference(_))) {
            let passed = parts.passed();
            let doc = "Applies the function to each element of the arrays, broadcast.";
            let signature = quote_spanned!(ty.span()=> (#passed) -> <#ty as ::frit::kernel::Mapped>::Arrays);
            let call = quote!(__frit::map::<#ty, _, _>(#define, [#(__frit::pass(#names)),*]));
            interface.extend(parts.associated(quote!(#[doc = #doc] #[track_caller] #vis), "map", signature, call));
        }
    }
    // The function stays as it is, and has the lints that the copy is spared. Some of clippy's advice leaves the subset.
    let doc = format!("The interface of the #[frit::func] `{name}`.");
    let items = parts.emit(quote!(#[doc = #doc]), quote!(#[allow(unused)]), interface);
    Ok(quote! {
        #[allow(unused_mut, clippy::needless_range_loop, clippy::manual_memcpy, clippy::manual_range_contains)]
        #function
        #items
    })
}
