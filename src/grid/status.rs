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
use crate::ir::Node;
use crate::model::{Millis, SummaryKind};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GridInfo {
    pub name: String,
    pub metric: String,
    pub labels: Vec<String>,
    pub kind: SummaryKind,
    pub origin: Origin,
    /// In its newest chunk.
    pub cells: usize,
    pub bytes: u64,
    /// The queries that it has served since the server started.
    pub uses: u32,
    /// Since the last of those, if it has panes.
    pub idle_seconds: Option<f64>,
    /// Of a grid with panes, in seconds: their width, and the first start and last end.
    pub pane: Option<f64>,
    pub start: Option<f64>,
    pub end: Option<f64>,
    /// What a learned panel computes, from the root down.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<Node>,
}

#[derive(Debug, Default)]
pub(super) struct Gauges {
    pub builds: AtomicU64,
    pub build_micros: AtomicU64,
    pub reads: AtomicU64,
    /// The bytes that files and panels may take.
    pub limit: AtomicU64,
    /// The builds that the last round of upkeep found imminent.
    pub pending: AtomicU64,
    /// How many events had come when that round began.
    pub events_handled: AtomicU64,
}

impl Grids {
    pub fn list(&self) -> Vec<GridInfo> {
        let mut grids = BTreeMap::new();
        for metric in self.metrics() {
            for_each_segment(&metric, |segment, contents| {
                let demand = &metric.state().demand;
                for sheet in &contents.directory.sheets {
                    let (shape, name) = (&sheet.shape, format!("{}{}", metric.name, sheet.shape));
                    let grid = grids.entry(name).or_insert_with_key(|name| GridInfo {
                        name: name.clone(),
                        metric: metric.name.to_string(),
                        labels: shape.labels.clone(),
                        kind: shape.measure.kind(),
                        origin: demand.origin(shape, &contents.directory.names),
                        cells: 0,
                        bytes: 0,
                        uses: demand.uses(shape).map_or(0, |uses| uses.count),
                        pane: Some(shape.pane.as_seconds()),
                        start: Some(contents.directory.start.as_seconds()),
                        end: None,
                        idle_seconds: demand
                            .uses(shape)
                            .map(|own| own.last.elapsed().as_secs_f64()),
                        nodes: Vec::new(),
                    });
                    (grid.cells, grid.end) =
                        (sheet.cells, Some(segment.end.floor(shape.pane).as_seconds()));
                    grid.bytes += u64::from(sheet.length);
                }
                Ok(())
            });
        }
        grids.into_values().chain(self.panels.list()).collect()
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
        let metrics: [(_, _, &dyn EncodeMetric); 9] = [
            ("grid_limit_bytes", "Bytes that grids may take.", &gauge(read(&gauges.limit))),
            (
                "grid_metrics",
                "Metrics that have grids or may get some.",
                &gauge(grids.metrics.read().len() as f64),
            ),
            ("grid_bytes", "Bytes of grids on disk.", &gauge(grids.file_bytes() as f64)),
            (
                "grid_panel_bytes",
                "Bytes of learned panels in memory.",
                &gauge(grids.panels.bytes() as f64),
            ),
            (
                "grid_lag_seconds",
                "The most sample time that a metric's grids are behind.",
                &gauge(grids.lag().as_seconds()),
            ),
            (
                "grid_builds_pending",
                "Builds that are running or due within seconds.",
                &gauge(read(&gauges.pending).max(is_behind.into())),
            ),
            ("grid_builds", "Chunks of a metric that were built.", &counter(read(&gauges.builds))),
            (
                "grid_build_seconds",
                "Time spent building grids.",
                &counter(read(&gauges.build_micros) / 1e6),
            ),
            (
                "grid_reads",
                "Subexpressions that were read from grids on disk.",
                &counter(read(&gauges.reads)),
            ),
        ];
        metrics.into_iter().try_for_each(|(name, help, metric)| {
            let name = format!("promgrid_{name}");
            metric.encode(encoder.encode_descriptor(&name, help, None, metric.metric_type())?)
        })
    }
}
