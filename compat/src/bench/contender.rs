//! What differs between the servers: their flags, and how each is brought to rest.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use promgrid::cli::client::Pairs;
use serde::{Deserialize, Serialize};

use super::workload::{Name, Workload};
use crate::peers::{Launch, Program, Server, folder_bytes, wait_for};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
pub enum Contender {
    #[value(skip)]
    Promgrid,
    VictoriaMetrics,
    Prometheus,
}

/// Only limits are raised, but for the first flag: the benchmark's clock runs faster than the
/// real one, and without it each write would look like a backfill and empty the cache.
const VICTORIA_METRICS_FLAGS: &[&str] = &[
    "-search.disableAutoCacheReset",
    "-retentionPeriod=10y",
    "-search.maxQueryDuration=10m",
    "-search.maxQueueDuration=10m",
    "-search.maxLabelsAPIDuration=10m",
    "-search.maxUniqueTimeseries=100000000",
    "-search.maxSeries=100000000",
    "-search.maxLabelsAPISeries=100000000",
    "-search.maxSeriesPerAggrFunc=100000000",
    "-search.maxSamplesPerQuery=100000000000",
];

const PROMETHEUS_FLAGS: &[&str] = &[
    "--web.enable-remote-write-receiver",
    "--storage.tsdb.retention.time=10y",
    "--enable-feature=native-histograms",
    "--query.timeout=10m",
    "--query.max-samples=1000000000",
];

/// Background work starts within a second of its cause, so this much calm means that it is done.
const CALM: Duration = Duration::from_millis(1300);
/// What idle timers and garbage collectors may use in that time.
const IDLE_CPU: Duration = Duration::from_millis(40);

const PATIENCE: Duration = Duration::from_secs(600);

impl Contender {
    /// With its usual flags.
    pub fn plain_launch(self) -> Launch {
        let flags = match self {
            Self::Promgrid => &[],
            Self::VictoriaMetrics => VICTORIA_METRICS_FLAGS,
            Self::Prometheus => PROMETHEUS_FLAGS,
        };
        Launch::new(self.program()).args(flags.iter().copied())
    }

    pub fn launch(self, workload: &Workload) -> Launch {
        let launch = match (self, workload.promgrid_config) {
            (Self::Promgrid, Some(config)) => self.plain_launch().config(config),
            (Self::VictoriaMetrics, _) => return self.plain_launch(),
            _ => self.plain_launch(),
        };
        let experimental = "--enable-feature=promql-experimental-functions";
        launch.args((workload.name == Name::Sweep).then_some(experimental))
    }

    pub fn program(self) -> Program {
        match self {
            Self::Promgrid => Program::Promgrid,
            Self::VictoriaMetrics => Program::VictoriaMetrics,
            Self::Prometheus => Program::Prometheus,
        }
    }

    /// The parameters that have a query computed from raw samples.
    pub fn raw(self) -> Pairs<'static> {
        match self {
            Self::Promgrid => &[("summaries", "off")],
            Self::VictoriaMetrics => &[("nocache", "1")],
            Self::Prometheus => &[],
        }
    }

    /// A request that takes longer is not repeated. Prometheus has no index caches to warm.
    pub fn slow(self) -> Duration {
        Duration::from_millis(if self == Self::Prometheus { 200 } else { 3000 })
    }

    /// Makes what was written visible to queries.
    pub fn reveal(self, server: &Server) -> Result<()> {
        if self == Self::VictoriaMetrics {
            server.client().get("/internal/force_flush", &[])?.success()?;
        }
        Ok(())
    }

    /// Waits until background work is done.
    pub fn settle(self, server: &Server) -> Result<()> {
        self.reveal(server)?;
        wait_for_calm(server, CALM, IDLE_CPU)?;
        // On a busy machine, work that waits for its turn uses no CPU either.
        wait_for("promgrid's flushes and grids", PATIENCE, || {
            Ok((self != Self::Promgrid || is_idle(server)?).then_some(()))
        })
    }

    /// Has VictoriaMetrics merge its parts, which makes it as small and as fast as it gets.
    pub fn optimise(self, server: &Server) -> Result<()> {
        if self == Self::VictoriaMetrics {
            server.client().get("/internal/force_merge", &[])?.success()?;
            self.settle(server)?;
        }
        Ok(())
    }

    /// The bytes of raw samples with their index, and of all that is stored. VictoriaMetrics's
    /// saved caches count as neither.
    pub fn disk(self, data: &Path) -> Result<(u64, u64)> {
        let all = folder_bytes(data)?;
        Ok(match self {
            Self::Promgrid => (all - folder_bytes(&data.join("grids"))?, all),
            Self::VictoriaMetrics => {
                let stored = all - folder_bytes(&data.join("cache"))?;
                (stored, stored)
            }
            Self::Prometheus => (all, all),
        })
    }
}

impl std::fmt::Display for Contender {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Promgrid => "promgrid",
            Self::VictoriaMetrics => "VictoriaMetrics",
            Self::Prometheus => "Prometheus",
        })
    }
}

fn is_idle(server: &Server) -> Result<bool> {
    Ok(server.own_metric("promgrid_store_busy")?
        + server.own_metric("promgrid_grid_builds_pending")?
        == 0.0)
}

fn wait_for_calm(server: &Server, calm: Duration, idle_cpu: Duration) -> Result<()> {
    let (mut since, mut cpu_then) = (Instant::now(), server.cpu_time()?);
    wait_for(&format!("{} to come to rest", server.program()), PATIENCE, || {
        let cpu = server.cpu_time()?;
        if cpu - cpu_then > idle_cpu {
            (since, cpu_then) = (Instant::now(), cpu);
        }
        Ok((since.elapsed() > calm).then_some(()))
    })
}
