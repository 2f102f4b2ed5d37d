//! Flags, configuration and subcommands. Imports any other module.

pub mod client;
pub mod demo;
pub mod verify;

pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
