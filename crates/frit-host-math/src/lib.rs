//! Factorisations by `faer`, on the calling thread. This crate is internal to frit and has no stable interface.
//!
//! That library is generic and slow to compile. Nothing generic leaves this crate, so it is compiled just once.

#![forbid(unsafe_code)]

mod factorise;

pub use factorise::factorise;
