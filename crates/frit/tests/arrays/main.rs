//! The public API, on every device. The binary holds all its data, so it can be copied to another machine and run.

mod cuda_application;
mod devices;
mod display;
mod fusion;
mod harness;
mod interop;
mod laziness;
mod long_graphs;
mod methods;
mod mistakes;
mod npy;
mod numbers;
mod patterns;
mod process;
mod random;
mod reductions;
mod sizes;
mod skip_nan;
mod syntax;
mod writes;
