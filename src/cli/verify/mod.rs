//! `promgrid verify`: asks promgrid and a reference Prometheus the same queries, and compares.

mod compare;
mod external;
mod tolerance;
mod verdict;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub use compare::*;
pub use tolerance::*;

use super::client::{Client, Credentials, DEFAULT_URL, PrometheusCredentials, When, printable};
use super::units::positive_span;
use crate::api::parse_time;
use crate::dashboard::{self, Contents, Request, View};
use crate::model::{Accuracy, Millis, TimeRange};
use external::ExternalLabels;
use verdict::{Servers, Tally};

/// Remote write may not have delivered the newest samples yet.
const DELIVERY_LAG: Millis = Millis::minutes(1);
/// About as many points as a panel of half a screen asks for.
const DEFAULT_STEPS: i64 = 240;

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
    /// [default: Grafana's, for a panel of 240 points]
    #[arg(long, value_parser = positive_span, value_name = "DURATION")]
    step: Option<Millis>,
    /// Sets a dashboard's variable; may be repeated
    #[arg(long = "var", value_parser = assignment, value_name = "NAME=VALUE")]
    variables: Vec<(String, String)>,
    /// Leaves a label out of the comparison; may be repeated. The reference's external labels need not be named
    #[arg(long = "ignore-label", value_name = "NAME")]
    ignored_labels: Vec<String>,
    #[command(flatten)]
    credentials: Credentials,
    #[command(flatten)]
    prometheus_credentials: PrometheusCredentials,
}

/// Fails if an answer differs, if a query is refused, or if no query had any data to compare.
pub fn run(args: Args) -> Result<()> {
    args.report(&mut io::stdout().lock())
}

impl Args {
    fn report(self, out: &mut impl Write) -> Result<()> {
        let files: Vec<_> = self.files.iter().map(|file| read(file)).collect::<Result<_>>()?;
        let asks_nothing = files.iter().all(|file| file.dashboards.is_empty());
        let paths = self.files.clone();
        let (servers, view) = self.connect(out)?;
        let mut tally = Tally::default();
        writeln!(out, "{}", servers.heading())?;
        for (file, path) in files.iter().zip(&paths) {
            if file.dashboards.is_empty() {
                writeln!(out, "# {} holds no PromQL query", path.display())?;
            }
            for dashboard in &file.dashboards {
                let opened = dashboard.open(&view, &servers.reference);
                for line in dashboard.title.iter().chain(&opened.warnings) {
                    writeln!(out, "# {}", printable(line))?;
                }
                for Request { title, text, mut when, .. } in opened.requests {
                    if is_instant_only(&text) {
                        when = When::Instant(view.range.last);
                    }
                    let verdict = servers.judge(title, text, when)?;
                    tally.count(&verdict);
                    writeln!(out, "{verdict}")?;
                }
            }
            for part in &file.left_out {
                writeln!(out, "# left out, as the file does not hold it: {part}")?;
            }
            tally.foreign += file.foreign;
            tally.elsewhere += file.left_out.len();
        }
        writeln!(out, "\n{tally}")?;
        ensure!(!asks_nothing, "the files hold no PromQL query");
        ensure!(tally.differ == 0, "promgrid and {} do not agree", servers.reference);
        ensure!(tally.refused == 0, "both servers refused {} of the queries", tally.refused);
        ensure!(tally.agree > 0, "nothing was verified, as no query found data: check --end");
        Ok(())
    }

    fn connect(self, out: &mut impl Write) -> Result<(Servers, View)> {
        let reference = Client::new(&self.prometheus_url, &self.prometheus_credentials.into())?;
        let ours = Client::new(&self.url, &self.credentials)?;
        let settings = reference.settings()?.unwrap_or_default();
        let end = self.end.unwrap_or_else(|| Millis::now() - DELIVERY_LAG);
        let usual = View::of(TimeRange::new(end - self.range, end));
        let view = View {
            scrape_interval: settings.scrape_interval().unwrap_or(usual.scrape_interval),
            points: DEFAULT_STEPS,
            step: self.step,
            is_aligned: self.end.is_none(),
            variables: self.variables,
            ..usual
        };
        let external =
            ExternalLabels { labels: settings.external_labels, ignored: self.ignored_labels };
        if !external.labels.is_empty() {
            writeln!(out, "# allowing for the external labels {}", external.labels)?;
        }
        let filter = external.filter(&reference, &ours, view.range)?;
        if let Some(filter) = &filter {
            writeln!(out, "# promgrid has other senders too, so it is asked only about {filter}")?;
        }
        Ok((Servers { reference, ours, accuracy: self.accuracy, external, filter }, view))
    }
}

fn read(file: &Path) -> Result<Contents> {
    dashboard::read(file).with_context(|| format!("reading {}", file.display()))
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim_start_matches('$').into(), value.into()))
}
