//! Flags, configuration and subcommands. Imports any other module.

mod backup;
mod check;
pub mod client;
mod clock;
mod config;
pub mod demo;
mod export;
mod import;
mod query;
mod rules;
pub mod serve;
pub mod units;
pub mod verify;

use std::process::ExitCode;

use clap::builder::BoolishValueParser;
use clap::{Arg, CommandFactory, FromArgMatches};

const EXAMPLES: &str = "\
Each flag can be set from the environment: --web.listen-address is PROMGRID_WEB_LISTEN_ADDRESS.

Examples:
  promgrid demo                   try it on generated data
  promgrid                        serve 127.0.0.1:9490 from the folder ./data
  promgrid --storage.tsdb.path=/var/lib/promgrid --storage.tsdb.retention.time=1y
  promgrid query --range 1h up    ask it from the shell

Send samples to /api/v1/write, and add the server to Grafana as a Prometheus datasource.";

/// A PromQL-compatible time-series backend. With no command, it serves.
#[derive(clap::Parser)]
#[command(name = "promgrid", version, after_help = EXAMPLES, max_term_width = 100, next_line_help = true)]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Args,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Serve generated data from a temporary folder, and time a dashboard on it
    Demo(Box<demo::Args>),
    /// Ask a server in PromQL, for a table, a graph, JSON or CSV
    Query(Box<query::Args>),
    /// Bring history in, from a running server, blocks or text
    Import(Box<import::Args>),
    /// Write samples out as OpenMetrics text or Prometheus's blocks
    Export(Box<export::Args>),
    /// Compare promgrid's answers with a Prometheus's, on your own queries
    Verify(Box<verify::Args>),
    /// Copy a data folder, even while a server writes to it
    Backup(backup::BackupArgs),
    /// Verify a backup and make a data folder of it
    Restore(backup::RestoreArgs),
    /// Check a data folder, the configuration, rules or a plan
    #[command(subcommand)]
    Check(check::Subject),
    /// Run unit tests of rules
    #[command(subcommand)]
    Test(rules::TestSubject),
    /// Compute recording rules back over history
    Backfill(Box<rules::BackfillArgs>),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> anyhow::Result<()> {
    let matches = command().get_matches();
    let cli = Cli::from_arg_matches(&matches)?;
    clock::follow_pipe()?;
    match cli.command {
        None => serve::run(cli.serve.showing(&matches)),
        Some(Command::Demo(args)) => demo::run(*args),
        Some(Command::Query(args)) => query::run(*args),
        Some(Command::Import(args)) => import::run(*args),
        Some(Command::Export(args)) => export::run(*args),
        Some(Command::Verify(args)) => verify::run(*args),
        Some(Command::Backup(args)) => backup::backup(args),
        Some(Command::Restore(args)) => backup::restore(args),
        Some(Command::Check(subject)) => check::run(subject),
        Some(Command::Test(subject)) => rules::test(subject),
        Some(Command::Backfill(args)) => rules::backfill(&args),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), "promgrid", &mut script);
            Ok(std::io::Write::write_all(&mut std::io::stdout(), &script)?)
        }
    }
}

fn command() -> clap::Command {
    Cli::command().mut_args(also_from_environment)
}

/// Lets `PROMGRID_WEB_LISTEN_ADDRESS` stand for `--web.listen-address`.
fn also_from_environment(flag: Arg) -> Arg {
    let Some(long) = flag.get_long() else { return flag };
    let variable = format!("PROMGRID_{}", long.to_uppercase().replace(['.', '-'], "_"));
    let flag = flag.env(&*variable.leak()).hide_env(true);
    if flag.get_action().takes_values() {
        flag
    } else {
        flag.value_parser(BoolishValueParser::new())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_command_line_is_consistent() {
        super::command().debug_assert();
    }

    #[test]
    fn a_url_is_no_data_folder() {
        let parsed = super::command().try_get_matches_from(["", "--storage.tsdb.path=s3://b/p"]);
        assert!(parsed.unwrap_err().to_string().contains("a data folder is local"));
    }
}
