//! The log, on standard error.

use std::io::{IsTerminal, stderr};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct LogFlags {
    /// The least severe messages to log
    #[arg(long = "log.level", value_enum, default_value = "info")]
    pub level: Level,
    /// How each line is written
    #[arg(long = "log.format", value_enum, default_value = "logfmt")]
    pub format: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Logfmt,
    Json,
}

impl LogFlags {
    pub fn start(&self) {
        let level = match self.level {
            Level::Debug => LevelFilter::DEBUG,
            Level::Info => LevelFilter::INFO,
            Level::Warn => LevelFilter::WARN,
            Level::Error => LevelFilter::ERROR,
        };
        // Libraries stay quiet: at their debug level they print headers, credentials among them.
        let filter = Targets::new().with_target("promgrid", level).with_default(LevelFilter::ERROR);
        let lines = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false);
        let lines = match self.format {
            Format::Logfmt => lines.with_ansi(stderr().is_terminal()).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        if tracing_subscriber::registry().with(lines).with(filter).try_init().is_err() {
            tracing::debug!("the log was set up before");
        }
    }
}
