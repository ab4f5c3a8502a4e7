//! The `frit` command.

fn main() -> std::process::ExitCode {
    frit_cli::run(std::env::args_os()).into()
}
