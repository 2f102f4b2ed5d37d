//! The flags that `import` and `export` share: which promgrid, which series, and when.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::api::parse_time;
use crate::cli::client::{Client, Credentials, DEFAULT_URL, seconds};
use crate::engine::{Engine, EngineOptions};
use crate::model::{Matcher, Millis, TimeRange};
use crate::promql::parse_selector;

/// A running server, or a data folder.
#[derive(Debug, clap::Args)]
pub struct Place {
    /// A running promgrid
    #[arg(long, default_value = DEFAULT_URL)]
    url: String,
    /// A data folder that no server is using, in place of --url
    #[arg(long = "storage.tsdb.path", value_name = "FOLDER", conflicts_with = "url")]
    pub folder: Option<PathBuf>,
    #[command(flatten)]
    credentials: Credentials,
}

/// No query reads the head of an import, so it need only be large enough to make good blocks.
const HEAD_BYTES: usize = 8 << 20;

pub enum Database {
    Server(Client),
    Folder(Box<Engine>),
}

impl Place {
    pub fn open(&self) -> Result<Database> {
        if let Some(folder) = &self.folder {
            let mut options = EngineOptions { offline: true, ..EngineOptions::at(folder) };
            (options.store.head_bytes, options.store.merges_weeks) = (HEAD_BYTES, false);
            // Huge pages gain an import nothing, and make its memory creep up as they fragment.
            #[cfg(target_os = "linux")]
            rustix::thread::disable_transparent_huge_pages(true).ok();
            return Ok(Database::Folder(Engine::open(options)?.into()));
        }
        let client = Client::new(&self.url, &self.credentials)?;
        let answer = client.get("/-/healthy", &[]);
        answer.context("start promgrid, or name a data folder with --storage.tsdb.path")?;
        Ok(Database::Server(client))
    }
}

impl Database {
    pub fn close(self) -> Result<()> {
        match self {
            Self::Server(_) => Ok(()),
            Self::Folder(engine) => Ok(engine.close()?),
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct Filter {
    /// Only the series that this selects, such as '{job="node"}'
    #[arg(long = "match", value_name = "SELECTOR", help_heading = "Selection")]
    selector: Option<String>,
    /// Only samples from this time on: 2026-01-31T12:00:00Z, or seconds since 1970
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = "Selection")]
    start: Option<Millis>,
    /// Only samples up to and including this time
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = "Selection")]
    end: Option<Millis>,
}

/// The series that all matchers accept, within a range.
#[derive(Clone, Debug)]
pub struct Scope {
    pub matchers: Vec<Matcher>,
    pub range: TimeRange,
}

impl Filter {
    pub fn scope(&self) -> Result<Scope> {
        let matchers = self.selector.as_deref().map(parse_selector).transpose();
        let matchers = matchers.context("--match is not a selector")?.unwrap_or_default();
        let range =
            TimeRange::new(self.start.unwrap_or(Millis::MIN), self.end.unwrap_or(Millis::MAX));
        ensure!(!range.is_empty(), "--end is before --start");
        Ok(Scope { matchers, range })
    }
}

impl Scope {
    /// The matchers for one of the scope's metrics.
    pub fn of_metric(&self, metric: &str) -> Vec<Matcher> {
        let name = Matcher::equal(crate::model::METRIC_NAME, metric);
        self.matchers.iter().cloned().chain([name]).collect()
    }

    /// Asks a server which of the scope's metrics it has in `range`.
    pub fn metrics(&self, server: &Client, range: TimeRange) -> Result<Vec<String>> {
        let [start, end] = [range.first, range.last].map(seconds);
        let selector = selector_text(&self.matchers);
        let mut parameters = vec![("start", &*start), ("end", &*end)];
        parameters.extend((!self.matchers.is_empty()).then_some(("match[]", &*selector)));
        let names: Option<_> = server.data("/api/v1/label/__name__/values", &parameters)?;
        Ok(names.unwrap_or_default())
    }

    /// The part of the range that a server can be asked about: PromQL's durations end at 292
    /// years, and no server takes samples from far ahead.
    pub fn askable_range(&self) -> TimeRange {
        let now = Millis::now();
        self.range
            .intersection(TimeRange::new(now - Millis::days(250 * 365), now + Millis::hours(1)))
    }
}

const DAY: Millis = Millis::days(1);

pub fn day_of(time: Millis) -> TimeRange {
    let last = (time + Millis(1)).ceil(DAY) - Millis(1);
    TimeRange::new(time.floor(DAY), last.max(time))
}

/// Visits each day's part of `range` with the names of its metrics, unless it has none.
pub fn each_day(
    mut range: TimeRange,
    metrics: impl Fn(TimeRange) -> Result<Vec<String>>,
    mut visit: impl FnMut(TimeRange, Vec<String>) -> Result<()>,
) -> Result<()> {
    while !range.is_empty() {
        let mut done = day_of(range.first).intersection(range);
        let names = metrics(done)?;
        if names.is_empty() {
            // Finds the last of the empty days by halving.
            let mut unknown = range.last;
            while done.last < unknown {
                let middle =
                    day_of(Millis(done.last.0.midpoint(unknown.0)).max(done.last + Millis(1)));
                let middle = middle.intersection(range);
                match metrics(TimeRange::new(done.last + Millis(1), middle.last))?.is_empty() {
                    true => done.last = middle.last,
                    false => unknown = middle.first - Millis(1),
                }
            }
        } else {
            visit(done, names)?;
        }
        if done.last == range.last {
            break;
        }
        range.first = done.last + Millis(1);
    }
    Ok(())
}

/// As `--start` takes it.
pub fn time_text(time: Millis) -> String {
    jiff::Timestamp::from_millisecond(time.0)
        .map_or_else(|_| seconds(time), |time| time.to_string())
}

pub fn selector_text(matchers: &[Matcher]) -> String {
    format!("{{{}}}", Vec::from_iter(matchers.iter().map(Matcher::to_string)).join(","))
}
