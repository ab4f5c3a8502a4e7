//! Fourier transforms by `rustfft` and `realfft`, and factorisations by `faer`, each on the calling thread. This crate is
//! internal to frit and has no stable interface.
//!
//! Those libraries are generic and slow to compile. Nothing generic leaves this crate, so they are compiled just once.

#![forbid(unsafe_code)]

mod factorise;
mod fourier;

pub use factorise::factorise;
pub use fourier::{Lines, plan};
