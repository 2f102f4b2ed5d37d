//! `promgrid verify`: asks promgrid and a reference Prometheus the same queries, and compares.

mod compare;
mod sources;
mod tolerance;
mod variables;
mod verdict;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};

pub use compare::*;
pub use sources::{Found, Source};
pub use tolerance::*;
pub use variables::{Declared, Variables};

use super::client::{Client, Credentials, DEFAULT_URL, PrometheusCredentials, When};
use super::units::positive_span;
use crate::api::parse_time;
use crate::model::{Accuracy, Millis, Steps};
use verdict::{Servers, Tally};

/// Remote write may not have delivered the newest samples yet.
const DELIVERY_LAG: Millis = Millis::minutes(1);
/// About as many points as a panel of half a screen asks for.
const DEFAULT_STEPS: i64 = 240;
const SHORTEST_DEFAULT_STEP: Millis = Millis::seconds(15);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  \
    promgrid verify --prometheus.url http://localhost:9090 --accuracy 1% dashboard.json rules.yml")]
pub struct Args {
    /// Query lists (one a line), Prometheus rule files or Grafana dashboards; - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The Prometheus whose answers count as right
    #[arg(long = "prometheus.url", value_name = "URL")]
    prometheus_url: String,
    /// promgrid's address
    #[arg(long, default_value = DEFAULT_URL)]
    url: String,
    /// Also ask promgrid at this accuracy, such as 1%, and report the real error
    #[arg(long)]
    accuracy: Option<Accuracy>,
    /// How far back to compare. Both servers must hold that time, and each query's window before it
    #[arg(long, default_value = "1h", value_parser = positive_span, value_name = "DURATION")]
    range: Millis,
    /// Where the range ends, in RFC 3339 or Unix seconds [default: a minute ago]
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    end: Option<Millis>,
    /// [default: about a 240th of the range, and at least 15s]
    #[arg(long, value_parser = positive_span, value_name = "DURATION")]
    step: Option<Millis>,
    /// Sets a dashboard's variable; may be repeated
    #[arg(long = "var", value_parser = assignment, value_name = "NAME=VALUE")]
    variables: Vec<(String, String)>,
    #[command(flatten)]
    credentials: Credentials,
    #[command(flatten)]
    prometheus_credentials: PrometheusCredentials,
}

/// Fails if an answer differs, or if no query had any data to compare.
pub fn run(args: Args) -> Result<()> {
    args.report(&mut io::stdout().lock())
}

impl Args {
    fn report(self, out: &mut impl Write) -> Result<()> {
        let steps = self.steps();
        let sources: Vec<_> =
            self.files.iter().map(|file| Source::read(file)).collect::<Result<_>>()?;
        let servers = Servers {
            reference: Client::new(&self.prometheus_url, &self.prometheus_credentials.into())?,
            ours: Client::new(&self.url, &self.credentials)?,
            accuracy: self.accuracy,
        };
        let mut tally = Tally::default();
        writeln!(out, "{}", servers.heading())?;
        for source in sources {
            let mut variables = Variables::new(steps, &self.variables);
            for variable in &source.variables {
                variables.declare(variable, &servers.reference)?;
            }
            for found in source.queries {
                let text = variables.fill(&found.text);
                let instant = found.instant || is_instant_only(&text);
                let when = if instant { When::Instant(steps.last()) } else { When::Range(steps) };
                let verdict = servers.judge(found.title, text, when)?;
                tally.count(&verdict);
                writeln!(out, "{verdict}")?;
            }
            tally.foreign += source.foreign;
        }
        writeln!(out, "\n{tally}")?;
        ensure!(tally.differ == 0, "promgrid and {} do not agree", servers.reference);
        ensure!(tally.agree > 0, "nothing was verified, as no query found data: check --end");
        Ok(())
    }

    /// Without an `--end`, they lie on multiples of the step, as Grafana's do.
    fn steps(&self) -> Steps {
        let default = Millis(self.range.0 / DEFAULT_STEPS).floor(SHORTEST_DEFAULT_STEP);
        let step = self.step.unwrap_or(default.max(SHORTEST_DEFAULT_STEP));
        let end = self.end.unwrap_or_else(|| (Millis::now() - DELIVERY_LAG).floor(step));
        Steps::between(end - self.range.floor(step), end, step)
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim_start_matches('$').into(), value.into()))
}
