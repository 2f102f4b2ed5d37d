//! The data sets, and the times at which each is written and queried.

use promgrid::cli::demo::fleet::{Exporter, Fleet, JOBS, SERVICE_SERIES, Troubles, service};
use promgrid::model::Millis;

use super::queries::{self, Query};
use super::sweep;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Name {
    /// 1,000,000 series for 30 minutes, with label calls and restarts
    Million,
    /// One counter for a day: 1,000,000 Zipf-weighted clients, 20,000 at a time
    Zipf,
    /// Every function and operator, on 100 and on 100,000 series
    Sweep,
    /// Pods of any number and age, for `compat scaling`
    #[value(skip)]
    Fleet,
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

pub struct Workload {
    pub name: Name,
    pub fleet: Fleet,
    pub series_per_target: usize,
    /// How many samples of a series go in one request.
    pub batch: i64,
    /// Where the history ends, and with it each query.
    pub end: Millis,
    pub span: Millis,
    pub step: Millis,
    pub queries: Vec<Query>,
    pub promgrid_config: Option<&'static str>,
}

impl Workload {
    /// Pods of a hundred series each, up to now, with no queries.
    pub fn fleet(targets: usize, history: Millis) -> Self {
        let (end, interval) = (Millis::now().floor(Millis::minutes(1)), Millis::seconds(15));
        let fleet = Fleet {
            seed: 1,
            targets,
            blueprint: service,
            start: end - history,
            interval,
            phases: targets,
            // Once a day.
            troubles: Troubles { restarted: 1.0 / 5760.0, ..Troubles::default() },
        };
        Self {
            name: Name::Fleet,
            fleet,
            series_per_target: SERVICE_SERIES,
            batch: 1,
            end,
            span: history,
            step: interval,
            queries: Vec::new(),
            promgrid_config: None,
        }
    }

    /// `scale` multiplies the number of series.
    pub fn named(name: Name, seed: u64, scale: f64) -> Self {
        let usual = |targets: f64, history| {
            let mut own = Self::fleet(((targets * scale).round() as usize).max(4), history);
            (own.name, own.fleet.seed) = (name, seed);
            own
        };
        match name {
            Name::Million | Name::Fleet => {
                let (span, queries) = (Millis::minutes(20), queries::million());
                Self { span, queries, ..usual(10_000.0, Millis::minutes(30)) }
            }
            Name::Zipf => {
                let mut own = usual(20_000.0, Millis::days(1));
                // Each of 20,000 places sees 50 clients in 1,440 scrapes.
                own.fleet.troubles = Troubles { replaced: 49.0 / 1440.0, ..Troubles::default() };
                (own.fleet.blueprint, own.fleet.interval) = (client, Millis::minutes(1));
                own.fleet.phases = JOBS.len();
                let (queries, promgrid_config) = (queries::zipf(), Some(PINNED_CLIENTS));
                Self { series_per_target: 1, queries, promgrid_config, ..own }
            }
            Name::Sweep => {
                let mut own = usual(1000.0, Millis::minutes(15));
                (own.fleet.blueprint, own.series_per_target) =
                    (sweep::blueprint, sweep::SERIES_PER_TARGET);
                let (span, step) = (Millis::minutes(9), Millis::minutes(1));
                Self { batch: 20, span, step, queries: sweep::queries(), ..own }
            }
        }
    }

    /// In the sweep, the servers do not all hold the same samples.
    pub fn measures_resources(&self) -> bool {
        self.name != Name::Sweep
    }

    pub fn title(&self) -> String {
        let history = promgrid::promql::format_duration(self.end - self.fleet.start);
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
