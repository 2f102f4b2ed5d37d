//! The named data sets, and the times at which each is written and queried.

use std::ops::RangeInclusive;

use clap::ValueEnum;
use promgrid::cli::demo::fleet::{Exporter, Fleet, JOBS, SERVICE_SERIES, Troubles, service};
use promgrid::model::Millis;
use serde::{Deserialize, Serialize};

use super::queries::{self, Query};
use super::{Group, sweep};

// After the history, new data arrives in rounds of one step. Approximate and exact panels have
// rounds of their own, so that neither finds a step that the other has just computed.
pub const APPROXIMATE_ROUNDS: RangeInclusive<usize> = 0..=4;
pub const EXACT_ROUNDS: RangeInclusive<usize> = 4..=8;
/// Those in which many clients are refreshing.
pub const BUSY_ROUNDS: RangeInclusive<usize> = 9..=13;
/// How far ahead of the clock the last sample may lie. promgrid takes up to ten minutes.
const MOST_AHEAD: Millis = Millis::minutes(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Name {
    /// 100,000 series for 3 hours
    Fleet,
    /// 1,000,000 series for 30 minutes
    Million,
    /// 2,000 series for 14 days, sent 120 samples of a series at a time
    History,
    /// 30,000 series at a time for 3 hours, which live 15 minutes, with jitter, gaps and resets
    Churn,
    /// 1,000 series for an hour
    Tiny,
    /// One counter for a day: 1,000,000 Zipf-weighted clients, 20,000 at a time
    Zipf,
    /// Every function and operator, on 100 and on 100,000 series
    Sweep,
}

/// All that decides the samples and the queries, but for the time at which they end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub name: Name,
    pub seed: u64,
    pub series_scale: f64,
    pub history_scale: f64,
    pub held_out: bool,
}

pub struct Workload {
    pub name: Name,
    pub fleet: Fleet,
    pub series_per_target: usize,
    /// How many samples of a series go in one request.
    pub batch: i64,
    /// Where the history ends, and with it each query's first request.
    pub end: Millis,
    pub span: Millis,
    pub step: Millis,
    pub queries: Vec<Query>,
    pub groups: &'static [Group],
    pub promgrid_config: Option<&'static str>,
}

/// The figures by which workloads differ.
struct Size {
    targets: usize,
    history: Millis,
    span: Millis,
    step: Millis,
}

impl Name {
    fn size(self) -> Size {
        let (minutes, seconds) = (Millis::minutes, Millis::seconds);
        let (targets, history, span, step) = match self {
            Self::Fleet => (1000, minutes(180), minutes(150), seconds(30)),
            Self::Million => (10_000, minutes(30), minutes(20), seconds(15)),
            Self::History => (20, Millis::days(14), Millis::days(13), minutes(30)),
            Self::Churn => (300, minutes(180), minutes(150), seconds(30)),
            Self::Tiny => (10, minutes(60), minutes(45), seconds(15)),
            Self::Zipf => (20_000, Millis::days(1), Millis::days(1), minutes(1)),
            Self::Sweep => (1000, minutes(15), minutes(9), minutes(1)),
        };
        Size { targets, history, span, step }
    }

    pub fn step(self) -> Millis {
        self.size().step
    }

    /// The end of the history, as near to now as leaves room for the data that follows it.
    pub fn end_for_now(self) -> Millis {
        let (now, step) = (Millis::now(), self.step());
        now.min(now + MOST_AHEAD - step * *BUSY_ROUNDS.end() as i64).floor(step)
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Workload {
    pub fn new(recipe: Recipe, end: Millis) -> Self {
        let Size { targets, history, span, step } = recipe.name.size();
        let stretched = |time: Millis, by: f64| Millis((time.0 as f64 * by) as i64).ceil(step);
        // A longer history keeps the queries as they are, to show what old data costs new queries.
        let span = stretched(span, recipe.history_scale.min(1.0));
        let targets = ((targets as f64 * recipe.series_scale).round() as usize).max(4);
        let fleet = Fleet {
            seed: recipe.seed ^ if recipe.held_out { 0x5eed << 32 } else { 0 },
            targets,
            blueprint: service,
            start: end - stretched(history, recipe.history_scale),
            interval: Millis::seconds(15),
            phases: targets,
            // Once a day.
            troubles: Troubles { restarted: 1.0 / 5760.0, ..Troubles::default() },
        };
        let usual = Self {
            name: recipe.name,
            fleet,
            series_per_target: SERVICE_SERIES,
            batch: 1,
            end,
            span,
            step,
            queries: queries::dashboard(recipe.held_out, span, step),
            groups: Group::value_variants(),
            promgrid_config: None,
        };
        usual.specialised()
    }

    fn specialised(mut self) -> Self {
        use Group::*;
        let fleet = &mut self.fleet;
        match self.name {
            Name::Fleet | Name::Tiny => {}
            Name::Million => self.groups = &[Raw, First, Refresh, ExactRefresh, Labels, Restart],
            Name::History => {
                self.batch = 120;
                self.groups = &[Raw, First, Refresh, ExactRefresh, Plans, Labels, Restart];
            }
            Name::Churn => {
                fleet.troubles =
                    Troubles { replaced: 1.0 / 60.0, restarted: 0.002, missed: 0.002, late: 0.2 };
            }
            Name::Zipf => {
                // Each of 20,000 places sees 50 clients in 1,440 scrapes.
                fleet.troubles = Troubles { replaced: 49.0 / 1440.0, ..Troubles::default() };
                (fleet.blueprint, fleet.interval) = (client, Millis::minutes(1));
                fleet.phases = JOBS.len();
                self.series_per_target = 1;
                self.queries = queries::zipf();
                self.groups = &[Raw, First];
                self.promgrid_config = Some(PINNED_CLIENTS);
            }
            Name::Sweep => {
                fleet.blueprint = sweep::blueprint;
                self.series_per_target = sweep::SERIES_PER_TARGET;
                self.batch = 20;
                self.queries = sweep::queries();
                self.groups = &[Raw];
            }
        }
        self
    }

    /// Where the data and the queries end after this many rounds of new data.
    pub fn end_of(&self, round: usize) -> Millis {
        self.end + self.step * round as i64
    }

    /// In the sweep, the servers do not all hold the same samples.
    pub fn measures_resources(&self) -> bool {
        self.name != Name::Sweep
    }

    pub fn title(&self) -> String {
        let minutes = (self.end - self.fleet.start).0 / 60_000;
        let history = match minutes {
            2880.. => format!("{} days", minutes / 1440),
            120.. => format!("{} hours", minutes / 60),
            _ => format!("{minutes} minutes"),
        };
        let series = self.fleet.targets * self.series_per_target;
        format!("{}: {series} series at a time, for {history}", self.name)
    }
}

const PINNED_CLIENTS: &str = "\
grids:
  - metric: client_requests_total
    labels: [client]
    kinds: [space-saving, hll]
";

/// One client of a gateway, whose traffic follows Zipf's law over a million ranks.
fn client(exporter: &mut Exporter<'_>) {
    const RANKS: usize = 1 << 20;
    // An odd factor permutes the ranks, so that heavy clients come all through the day.
    let rank = (exporter.process + 1).wrapping_mul(0x9e37_79b1) % RANKS + 1;
    let address = std::net::Ipv4Addr::from_bits(0x0a00_0000 + exporter.process as u32);
    exporter.label("job", "gateway");
    exporter.label("instance", format!("gateway-{}:8080", exporter.slot % JOBS.len()));
    let labels = [("client", &*address.to_string())];
    exporter.counter("client_requests_total", &labels, 20_000.0 / rank as f64, 0);
}
