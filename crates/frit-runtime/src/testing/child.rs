//! Runs a test in a process of its own, where it has the settings and the devices' counters to itself.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::process::Command;

const MARK: &str = "FRIT_TEST_CHILD";

/// The program that runs these tests, if they are for another CPU.
fn emulator() -> Option<OsString> {
    std::env::var_os("FRIT_TEST_EMULATOR")
}

/// Whether a test that needs the real system must be left out, which it then says.
pub fn skips_when_emulated(what: &str) -> bool {
    emulator().inspect(|_| super::skip(what, "the emulator lacks it")).is_some()
}

/// Starts a program that was built with the tests.
pub fn program(path: impl AsRef<OsStr>) -> Command {
    let Some(emulator) = emulator() else { return Command::new(path) };
    let mut command = Command::new(emulator);
    command.arg(path);
    command
}

/// Starts the tests' own.
pub fn this_program() -> Command {
    program(std::env::current_exe().unwrap())
}

/// Runs `body` in a new process with these variables, and with frit's other settings unset. The process must exit
/// with 0, and write nothing to stderr but skips.
#[track_caller]
pub fn isolated(variables: &[(&str, &str)], body: impl FnOnce()) {
    // The child runs the whole test again, and picks out this call by counting.
    thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });
    let call = CALLS.replace(CALLS.get() + 1).to_string();
    if let Ok(wanted) = std::env::var(MARK) {
        if wanted == call {
            body();
            println!("{MARK} ran");
        }
        return;
    }
    let mut command = this_program();
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    for variable in ["FRIT_DEVICE", "FRIT_THREADS", "FRIT_HOST_ISA", "FRIT_MEMORY_LIMIT"] {
        command.env_remove(variable);
    }
    let output = command.env(MARK, &call).envs(variables.iter().copied()).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let quiet = stderr.lines().all(|line| line.starts_with("skipped "));
    let ran = stdout.contains(&format!("{MARK} ran"));
    assert!(output.status.success() && quiet && ran, "{variables:?}: {}\n{stdout}\n{stderr}", output.status);
    print!("{stdout}");
}
