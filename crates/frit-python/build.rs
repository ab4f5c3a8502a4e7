//! Has the linker put the functions of a first call side by side. `scripts/order_functions.py` says why.

use std::env;
use std::process::{Command, Stdio};

fn variable(name: &str) -> String {
    env::var(name).expect("Cargo sets it for build scripts")
}

/// Whether an empty library links with this argument. LLVM's linker and GNU's take our script, but mold and gold don't.
fn links_with(argument: &str) -> bool {
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["-", "--crate-type=cdylib", "--target", &variable("TARGET"), "--out-dir", &variable("OUT_DIR")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(["-Awarnings", &format!("-Clink-arg={argument}")]);
    rustc.stdin(Stdio::null()).status().is_ok_and(|status| status.success())
}

fn main() {
    println!("cargo::rerun-if-changed=first_calls.ld");
    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("PROFILE") != "release" {
        return;
    }
    let argument = format!("-T{}/first_calls.ld", variable("CARGO_MANIFEST_DIR"));
    if links_with(&argument) {
        println!("cargo::rustc-cdylib-link-arg={argument}");
    } else {
        println!("cargo::warning=this linker doesn't take first_calls.ld, so first calls will be a little slower");
    }
}
