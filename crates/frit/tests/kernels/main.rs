//! Hand-written kernels, on every device.

mod bounds;
mod collectives;
mod examples;
mod foreign;
#[allow(dead_code, reason = "the tests of arrays use the rest")]
#[path = "../arrays/harness.rs"]
mod harness;
mod language;
mod launches;
mod map;
mod methods;
mod plain_data;
mod programs;
