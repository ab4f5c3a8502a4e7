//! frit's `#[kernel]` and `#[func]`. This crate is internal to frit: use them from there.
//!
//! The macros know no types. `body` writes a function down as data, and leaves all else to rustc, which checks a copy
//! of the function; `items` puts both into a type of the function's name.

mod body;
mod items;
mod structs;
mod subset;

use proc_macro::TokenStream;
use syn::{Error, ItemFn, parse_macro_input};

#[allow(missing_docs, reason = "frit documents it")]
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, function: TokenStream) -> TokenStream {
    let mut local_size = None;
    let mut simd_width = None;
    let parser = syn::meta::parser(|option| {
        let setting = match option.path.get_ident() {
            Some(name) if name == "local_size" => &mut local_size,
            Some(name) if name == "simd_width" => &mut simd_width,
            _ => return Err(option.error("a kernel's options are `local_size = ..` and `simd_width = ..`")),
        };
        *setting = Some(option.value()?.parse()?);
        Ok(())
    });
    parse_macro_input!(options with parser);
    let function = parse_macro_input!(function as ItemFn);
    items::kernel(&function, local_size, simd_width).unwrap_or_else(Error::into_compile_error).into()
}

#[allow(missing_docs, reason = "frit documents it")]
#[proc_macro_attribute]
pub fn func(options: TokenStream, function: TokenStream) -> TokenStream {
    let parser = syn::meta::parser(|option| Err(option.error("a func has no options: those go on the kernel")));
    parse_macro_input!(options with parser);
    items::func(&parse_macro_input!(function as ItemFn)).unwrap_or_else(Error::into_compile_error).into()
}

#[allow(missing_docs, reason = "frit documents it")]
#[proc_macro_derive(Struct)]
pub fn plain_struct(input: TokenStream) -> TokenStream {
    structs::derive(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}
