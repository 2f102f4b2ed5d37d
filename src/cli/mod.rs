//! Flags, configuration and subcommands. Imports any other module.

pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
