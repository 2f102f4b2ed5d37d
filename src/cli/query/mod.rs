//! `promgrid query`: asks a server in PromQL, and prints for a person or for a program.
//!
//! Only the answer goes to standard output. Warnings and its accuracy go to standard error.

mod columns;
mod csv;
mod explain;
mod graph;

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::client::{Client, Credentials, DEFAULT_URL, Data, Point, Reply, ResultType};
use super::client::{Response, printable, seconds};
use super::units::positive_span;
use crate::api::parse_time;
use crate::model::{Accuracy, Labels, METRIC_NAME, Millis, float_text};

/// Steps on which summaries' panes end, in seconds. Longer ones are whole days.
const STEPS: [i64; 13] = [1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10_800, 43_200];
const MOST_STEPS: i64 = 240;
/// A range ends at a round time, where summaries can serve it, but at most this long ago.
const MOST_ROUNDING: Millis = Millis::minutes(5);

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    promgrid query 'sum by (job) (up)'\n  \
    promgrid query --range 7d --accuracy 1% 'quantile by (job) (0.99, queue_latency_seconds)'\n  \
    promgrid query --range 1h --format csv up > up.csv")]
pub struct Args {
    /// In PromQL. Put -- before one that starts with a minus
    query: String,
    /// promgrid's address
    #[arg(long, default_value = DEFAULT_URL)]
    url: String,
    /// Ask over this much time, such as 1h or 30d, and not for an instant
    #[arg(long, value_parser = positive_span, value_name = "DURATION")]
    range: Option<Millis>,
    /// The instant, or the end of the range, in RFC 3339 or Unix seconds [default: now]
    #[arg(long, visible_alias = "time", value_parser = parse_time, value_name = "TIME")]
    end: Option<Millis>,
    /// [default: a round one that gives at most 240 steps]
    #[arg(long, requires = "range", value_parser = positive_span, value_name = "DURATION")]
    step: Option<Millis>,
    /// The error to allow, such as 1% [default: exact]
    #[arg(long)]
    accuracy: Option<Accuracy>,
    /// Show how the query would be answered, and do not run it
    #[arg(long)]
    explain: bool,
    /// [default: in a terminal a table, or with --range a graph; elsewhere json]
    #[arg(long, value_enum)]
    format: Option<Format>,
    #[command(flatten)]
    credentials: Credentials,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    /// A line for each value
    Table,
    /// A line for each series, which shows its course
    Graph,
    /// The reply of the HTTP API
    Json,
    /// A row for each value, and a column for each label
    Csv,
}

pub fn run(args: Args) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let printed = args.print(&mut out).and_then(|()| Ok(out.flush()?));
    // A reader such as `head` may stop early.
    let was_cut_off = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match printed {
        Err(error) if error.downcast_ref().is_some_and(was_cut_off) => Ok(()),
        other => other,
    }
}

impl Args {
    fn print(&self, out: &mut impl Write) -> Result<()> {
        let format = self.format.or((!io::stdout().is_terminal()).then_some(Format::Json));
        if self.explain && matches!(format, Some(Format::Graph | Format::Csv)) {
            bail!("--explain prints text or JSON");
        }
        let client = Client::new(&self.url, &self.credentials)?;
        let response = self.ask(&client)?;
        if self.explain && response.status == 200 {
            return match format {
                Some(Format::Json) => write_body(out, &response),
                _ => explain::write(out, response),
            };
        }
        let reply = Reply::read(&response).with_context(|| format!("querying {client}"))?;
        reply.warnings.iter().for_each(|text| eprintln!("warning: {}", printable(text)));
        reply.infos.iter().for_each(|text| eprintln!("note: {}", printable(text)));
        let data = reply.data()?;
        match format {
            Some(Format::Json) => write_body(out, &response),
            Some(Format::Csv) => Ok(csv::write(out, &data)?),
            _ if data.series.is_empty() => {
                eprintln!("note: no series matches at this time");
                Ok(())
            }
            Some(Format::Graph) if data.result_type != ResultType::Matrix => {
                bail!("a graph needs --range")
            }
            Some(Format::Graph) => Ok(graph::write(out, &data)?),
            None if self.range.is_some() => Ok(graph::write(out, &data)?),
            Some(Format::Table) | None => Ok(write_table(out, &data)?),
        }
    }

    fn ask(&self, client: &Client) -> Result<Response> {
        let times = self.times().into_iter().map(|(name, time)| (name, seconds(time)));
        let accuracy = self.accuracy.map(|accuracy| ("accuracy", accuracy.to_string()));
        let others = Vec::from_iter(times.chain(accuracy));
        let mut parameters = vec![("query", self.query.as_str())];
        parameters.extend(others.iter().map(|(name, value)| (*name, value.as_str())));
        let path = match self.range {
            _ if self.explain => "/api/v1/explain",
            Some(_) => "/api/v1/query_range",
            None => "/api/v1/query",
        };
        client.post_form(path, &parameters)
    }

    fn times(&self) -> Vec<(&'static str, Millis)> {
        let Some(range) = self.range else {
            return Vec::from_iter(self.end.map(|time| ("time", time)));
        };
        let step = self.step.unwrap_or_else(|| round_step(range));
        let end = self.end.unwrap_or_else(|| Millis::now().floor(step.min(MOST_ROUNDING)));
        vec![("start", end - range.floor(step)), ("end", end), ("step", step)]
    }
}

fn round_step(range: Millis) -> Millis {
    let least = Millis(range.0 / MOST_STEPS);
    let mut steps = STEPS.into_iter().map(Millis::seconds);
    steps.find(|&step| step >= least).unwrap_or_else(|| least.ceil(Millis::days(1)))
}

fn write_body(out: &mut impl Write, response: &Response) -> Result<()> {
    out.write_all(&response.body)?;
    Ok(writeln!(out)?)
}

fn write_table(out: &mut impl Write, data: &Data) -> io::Result<()> {
    let rows = data.series.iter().flat_map(|series| {
        let name = series_name(&series.labels);
        series.points.iter().map(move |(time, point)| {
            let value = printable(&value_text(point));
            match data.result_type {
                ResultType::Scalar | ResultType::String => vec![value],
                ResultType::Vector => vec![name.clone(), value],
                ResultType::Matrix => vec![name.clone(), local_time(*time), value],
            }
        })
    });
    columns::write(out, &Vec::from_iter(rows))
}

/// As a selector.
fn series_name(labels: &Labels) -> String {
    let others = Labels::from_sorted(labels.iter().filter(|(name, _)| *name != METRIC_NAME));
    match (printable(labels.metric()), others.is_empty()) {
        (metric, true) if !metric.is_empty() => metric,
        (metric, _) => format!("{metric}{others}"),
    }
}

fn value_text(point: &Point) -> String {
    match point {
        Point::Float(value) => float_text(*value),
        Point::Text(text) => text.to_string(),
        Point::Histogram(_) => point.to_string(),
    }
}

fn local_time(time: Millis) -> String {
    match Timestamp::from_millisecond(time.0) {
        Ok(time) => time.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string(),
        Err(_) => seconds(time),
    }
}
