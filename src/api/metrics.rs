//! The server's own metrics.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use axum::http::StatusCode;
use parking_lot::RwLock;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::app::App;
use super::machine::this_process;
use crate::engine::Engine;
use crate::model::Millis;

type Label = [(&'static str, &'static str); 1];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Answered {
    handler: &'static str,
    code: u16,
}

pub struct Metrics {
    pub registry: RwLock<Registry>,
    requests: Family<Answered, Counter>,
    durations: Family<Label, Histogram>,
    pub connections: Gauge,
    pub dropped_connections: Counter,
    pub unfederated: Counter,
    pub reload_succeeded: Gauge,
    pub reloaded_at: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(format!("promgrid_{name}"), help, metric.clone());
            metric
        }
        let mut registry = Registry::default();
        let durations: Family<Label, Histogram> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.00025, 2.0, 20)));
        let name = "promgrid_http_request_duration_seconds";
        registry.register(name, "Time until a reply starts", durations.clone());
        let to = &mut registry;
        let build: Family<Label, Gauge> = add(to, "build_info", "The version that runs");
        build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        let metrics = Self {
            durations,
            requests: add(to, "http_requests", "Requests answered"),
            connections: add(to, "http_connections", "Open connections"),
            dropped_connections: add(
                to,
                "http_dropped_connections",
                "Connections closed for being idle or stalled, or at the limit",
            ),
            unfederated: add(
                to,
                "federation_skipped_histograms",
                "Native histograms that /federate left out, because text was asked for",
            ),
            reload_succeeded: add(to, "config_last_reload_successful", "1 if it was"),
            reloaded_at: add(
                to,
                "config_last_reload_success_timestamp_seconds",
                "When the configuration in use was read",
            ),
            registry: RwLock::new(registry),
        };
        metrics.count_reload(true);
        metrics
    }

    pub fn count_request(&self, handler: &'static str, status: StatusCode, took: Duration) {
        self.requests.get_or_create(&Answered { handler, code: status.as_u16() }).inc();
        self.durations.get_or_create(&[("handler", handler)]).observe(took.as_secs_f64());
    }

    pub fn count_reload(&self, succeeded: bool) {
        self.reload_succeeded.set(succeeded.into());
        if succeeded {
            self.reloaded_at.set(Millis::now().0 / 1000);
        }
    }
}

/// The metrics that are read when they are asked for.
pub fn sample(app: &App, engine: Option<&Engine>) -> Registry {
    let mut registry = Registry::default();
    let usage = this_process(|process| (process.memory(), process.accumulated_cpu_time()));
    if let Some((_, cpu_millis)) = usage {
        let cpu = Counter::<f64, AtomicU64>::default();
        cpu.inc_by(cpu_millis as f64 / 1e3);
        registry.register("process_cpu_seconds", "User and system CPU time", cpu);
    }
    let mut gauge = |name: &str, help: &str, value: usize| {
        registry.register(name, help, ConstGauge::new(value as f64));
    };
    if let Some((resident, _)) = usage {
        gauge("process_resident_memory_bytes", "Resident memory", resident as usize);
    }
    gauge("process_start_time_seconds", "When it started", app.started.as_second() as usize);
    gauge("promgrid_ready", "1 unless starting or stopping", engine.is_some().into());
    let in_flight = app.room_for_writes.used();
    gauge("promgrid_http_write_bytes_in_flight", "Bodies of unanswered writes", in_flight);
    if let Some(budget) = engine.map(Engine::budget) {
        gauge("promgrid_query_memory_bytes", "What running queries hold", budget.used());
        gauge("promgrid_query_memory_limit_bytes", "What they may hold", budget.limit());
    }
    if let Some(oldest) = engine.map(|engine| engine.store().time_range().first.as_seconds()) {
        // A Thanos sidecar reads it by this name, and takes the greatest time for "no samples".
        let name = "prometheus_tsdb_lowest_timestamp_seconds";
        registry.register(name, "The time of the oldest sample", ConstGauge::new(oldest));
    }
    registry
}

/// OpenMetrics as the older text format, in which a family is named like its samples.
pub fn as_classic_text(openmetrics: &str) -> String {
    let mut text = String::with_capacity(openmetrics.len());
    let mut help = "";
    for line in openmetrics.lines() {
        match Vec::from_iter(line.splitn(4, ' '))[..] {
            ["#", "HELP", _, own] => help = own,
            ["#", "TYPE", name, kind] => {
                let (suffix, kind) = match kind {
                    "counter" => ("_total", kind),
                    "info" => ("_info", "gauge"),
                    "unknown" => ("", "untyped"),
                    _ => ("", kind),
                };
                text += &format!("# HELP {name}{suffix} {help}\n# TYPE {name}{suffix} {kind}\n");
            }
            ["#", ..] => {}
            _ => text.extend([line, "\n"]),
        }
    }
    text
}
