//! What `/api/v1/grids` and `/metrics` show of the grids.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use serde::Serialize;

use super::budget::for_each_segment;
use super::{Grids, Origin};
use crate::ir::Dag;
use crate::model::{Millis, SummaryKind};
use crate::store::Store;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GridInfo {
    pub name: String,
    pub metric: String,
    pub labels: Vec<String>,
    pub kind: SummaryKind,
    /// What it answers: in PromQL if it is recorded, and else in words.
    pub serves: String,
    pub origin: Origin,
    /// `built`, or why it is not.
    pub state: String,
    /// In its newest chunk.
    pub cells: usize,
    pub bytes: u64,
    /// The raw samples that it stands in for.
    pub samples: u64,
    /// The clients' queries that it has served.
    pub uses: u32,
    /// Since the last of those.
    pub idle_seconds: Option<f64>,
    /// In seconds: the width of its panes or its step, and the times that it spans.
    pub pane: f64,
    pub start: Option<f64>,
    pub end: Option<f64>,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GridBudget {
    pub used: u64,
    pub limit: u64,
    /// For the grids that nobody has asked for.
    pub default_limit: u64,
}

#[derive(Debug, Default)]
pub(super) struct Gauges {
    pub builds: AtomicU64,
    pub build_micros: AtomicU64,
    pub reads: AtomicU64,
    /// The bytes that grids may take.
    pub limit: AtomicU64,
    /// What the segments held when they were last weighed: of wanted sheets, and of pinned ones.
    pub wanted_bytes: AtomicU64,
    pub pinned_bytes: AtomicU64,
    /// The builds that the last round of upkeep found imminent.
    pub pending: AtomicU64,
    /// How many events had come when that round began.
    pub events_handled: AtomicU64,
}

impl Grids {
    /// Notes that grids have answered so many subexpressions for a client.
    pub fn count_reads(&self, reads: usize) {
        self.gauges.reads.fetch_add(reads as u64, Relaxed);
    }

    pub fn budget(&self, store: &Store) -> GridBudget {
        let [limit, default_limit] = self.limits(store);
        GridBudget { used: self.file_bytes() + self.recordings.bytes(), limit, default_limit }
    }

    /// `write` gives a query's text.
    pub fn list(&self, write: &dyn Fn(&Dag) -> String) -> Vec<GridInfo> {
        let mut grids = BTreeMap::new();
        for metric in self.metrics() {
            for_each_segment(&metric, |segment, contents| {
                let demand = &metric.state().demand;
                for sheet in &contents.directory.sheets {
                    let (shape, name) = (&sheet.shape, format!("{}{}", metric.name, sheet.shape));
                    let grid = grids.entry(name).or_insert_with_key(|name| GridInfo {
                        name: name.clone(),
                        metric: metric.name.to_string(),
                        labels: shape.named_labels().into(),
                        kind: shape.measure.kind(),
                        origin: demand.origin(shape, &contents.directory.names),
                        serves: shape.serves(),
                        state: super::Standing::Built.to_string(),
                        samples: 0,
                        cells: 0,
                        bytes: 0,
                        uses: demand.uses(shape).map_or(0, |uses| uses.count),
                        pane: shape.pane.as_seconds(),
                        start: Some(contents.directory.start.as_seconds()),
                        end: None,
                        idle_seconds: demand
                            .uses(shape)
                            .map(|own| (Millis::now() - own.last).as_seconds()),
                    });
                    (grid.cells, grid.end) =
                        (sheet.cells, Some(segment.end.floor(shape.pane).as_seconds()));
                    grid.bytes += u64::from(sheet.length);
                    grid.samples += sheet.samples;
                }
                Ok(())
            });
        }
        grids.into_values().chain(self.recordings.list(write)).collect()
    }

    /// The longest stretch of samples, at the end of a metric that has grids, that they lack.
    fn lag(&self) -> Millis {
        self.metrics().iter().map(|metric| metric.state().lag()).max().unwrap_or_default()
    }

    pub fn register_metrics(self: &Arc<Self>, registry: &mut Registry) {
        registry.register_collector(Box::new(GridCollector(self.clone())));
    }
}

struct GridCollector(Arc<Grids>);

impl std::fmt::Debug for GridCollector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("grids")
    }
}

impl Collector for GridCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let (grids, read) = (&self.0, |number: &AtomicU64| number.load(Relaxed) as f64);
        let gauges = &grids.gauges;
        let is_behind = grids.events.load(Relaxed) != gauges.events_handled.load(Relaxed);
        let (gauge, counter) = (ConstGauge::new, ConstCounter::new);
        let metrics: [(_, _, &dyn EncodeMetric); 8] = [
            ("grid_limit_bytes", "Bytes that grids may take.", &gauge(read(&gauges.limit))),
            (
                "grid_metrics",
                "Metrics that have grids or may get some.",
                &gauge(grids.metrics.read().len() as f64),
            ),
            (
                "grid_bytes",
                "Bytes of grids on disk.",
                &gauge((grids.file_bytes() + grids.recordings.bytes()) as f64),
            ),
            (
                "grid_lag_seconds",
                "The most sample time that a metric's grids are behind.",
                &gauge(grids.lag().as_seconds()),
            ),
            (
                "grid_builds_pending",
                "Builds that are running or due within seconds.",
                &gauge(
                    read(&gauges.pending).max(is_behind.into()) + grids.recordings.pending() as f64,
                ),
            ),
            ("grid_builds", "Chunks of a metric that were built.", &counter(read(&gauges.builds))),
            (
                "grid_build_seconds",
                "Time spent building grids.",
                &counter(read(&gauges.build_micros) / 1e6),
            ),
            (
                "grid_reads",
                "Subexpressions that were read from grids.",
                &counter(read(&gauges.reads)),
            ),
        ];
        metrics.into_iter().try_for_each(|(name, help, metric)| {
            let name = format!("promgrid_{name}");
            metric.encode(encoder.encode_descriptor(&name, help, None, metric.metric_type())?)
        })
    }
}
