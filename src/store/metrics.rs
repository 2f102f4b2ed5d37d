//! What `/metrics` shows of the store.

use std::sync::Weak;
use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::folder::volume;
use super::state::State;
use super::write::{Limits, Quota, TenantLimit};
use super::{CommitError, Committed};
use crate::model::{CpuMeter, Millis};

pub struct Metrics {
    pub sync_seconds: Histogram,
    pub flush_seconds: Histogram,
    pub compaction_seconds: Histogram,
    pub held_back: Counter,
    pub upkeep_failures: Counter,
    pub expired_blocks: Counter,
    /// The parts of a commit that take a lock which all commits share.
    pub log_cpu: CpuMeter,
    pub sync_cpu: CpuMeter,
    pub notice_cpu: CpuMeter,
    pub summarised_spans: Counter,
    failed_commits: Counter,
    duplicates: Counter,
    superseded: Counter,
    within_panes: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds = |shortest| Histogram::new(exponential_buckets(shortest, 4.0, 9));
        Self {
            sync_seconds: seconds(0.0001),
            flush_seconds: seconds(0.01),
            compaction_seconds: seconds(0.01),
            held_back: Counter::default(),
            upkeep_failures: Counter::default(),
            expired_blocks: Counter::default(),
            log_cpu: CpuMeter::default(),
            sync_cpu: CpuMeter::default(),
            notice_cpu: CpuMeter::default(),
            summarised_spans: Counter::default(),
            within_panes: Counter::default(),
            failed_commits: Counter::default(),
            duplicates: Counter::default(),
            superseded: Counter::default(),
        }
    }
}

impl Metrics {
    pub fn count(&self, outcome: &Result<Committed, CommitError>) {
        let Ok(committed) = outcome else {
            self.failed_commits.inc();
            return;
        };
        self.duplicates.inc_by(committed.duplicates);
        self.superseded.inc_by(committed.superseded);
        self.within_panes.inc_by(committed.within_panes);
    }

    pub fn register(&self, state: Weak<State>, registry: &mut Registry) {
        for (name, help, histogram) in [
            ("sync_seconds", "Time to write and sync one group of requests", &self.sync_seconds),
            ("flush_seconds", "Time to move a head into blocks", &self.flush_seconds),
            ("compaction_seconds", "Time to merge or recode blocks", &self.compaction_seconds),
        ] {
            registry.register(format!("promgrid_store_{name}"), help, histogram.clone());
        }
        for (name, help, counter) in [
            ("held_back_writes", "Writes that had to wait for a flush", &self.held_back),
            ("failed_writes", "Writes that the disk did not take", &self.failed_commits),
            ("upkeep_failures", "Flushes and compactions that failed", &self.upkeep_failures),
            ("expired_blocks", "Blocks that retention has deleted", &self.expired_blocks),
            (
                "summarised_spans",
                "Spans whose raw samples have become panes",
                &self.summarised_spans,
            ),
            (
                "samples_within_panes",
                "Late samples that a pane may hold already",
                &self.within_panes,
            ),
            ("duplicate_samples", "Samples that were stored already", &self.duplicates),
            (
                "superseded_samples",
                "Samples that gave way to another value in a block",
                &self.superseded,
            ),
        ] {
            registry.register(format!("promgrid_store_{name}"), help, counter.clone());
        }
        registry.register_collector(Box::new(Gauges(state)));
    }
}

#[derive(Debug)]
struct Gauges(Weak<State>);

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        let Some(state) = self.0.upgrade() else { return Ok(()) };
        let (view, limit) = (state.view(), state.limits.lock().overall.limit as u64);
        let grace = if view.floor > Millis::MIN || !state.schedule.load().rules.is_empty() {
            state.retention.lock().grace_left().as_seconds() as u64
        } else {
            0
        };
        let (free, size) = volume(&state.folder.path).unwrap_or_default();
        let in_blocks: u64 = view.blocks.iter().map(|block| block.entry.contents.samples).sum();
        let of_panes = view.blocks.iter().filter(|block| block.entry.contents.panes.is_some());
        let pane_bytes = of_panes.map(|block| block.entry.bytes).sum();
        let in_heads: u64 = view.heads().map(|head| head.extent.lock().samples).sum();
        for (name, help, value) in [
            ("active_series", "Series that are held in memory.", view.active.series()),
            ("active_series_limit", "With this many, growing metrics get no new series.", limit),
            ("samples", "Samples in the head and in blocks.", in_blocks + in_heads),
            ("head_bytes", "Memory that recent samples take.", view.head_bytes()),
            ("wal_bytes", "Size of the WAL file that takes writes.", state.wal_bytes.load(Relaxed)),
            ("retention_grace_seconds", "Running time until hidden samples are deleted.", grace),
            ("disk_free_bytes", "Free space on the data folder's volume.", free),
            ("disk_size_bytes", "Size of that volume.", size),
            ("blocks", "Blocks on disk.", view.blocks.len() as u64),
            ("block_bytes", "Size of the blocks.", view.block_bytes()),
            ("pane_bytes", "Size of those that hold panes.", pane_bytes),
            (
                "busy",
                "1 while a flush, compaction or retention is due or running.",
                state.is_busy().into(),
            ),
        ] {
            let name = format!("promgrid_store_{name}");
            let metric = encoder.encode_descriptor(&name, help, None, MetricType::Gauge)?;
            ConstGauge::new(value as i64).encode(metric)?;
        }
        let help = "CPU time of the parts of a write that take a lock which all writes share.";
        let name = "promgrid_store_serial_cpu_seconds";
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
        let Metrics { log_cpu, sync_cpu, notice_cpu, .. } = &state.metrics;
        for (part, meter) in [("log", log_cpu), ("sync", sync_cpu), ("notice", notice_cpu)] {
            let seconds = ConstCounter::new(meter.total().as_secs_f64());
            seconds.encode(family.encode_family(&[("part", part)])?)?;
        }
        encode_tenants(&state.limits.lock(), &mut encoder)
    }
}

fn encode_tenants(limits: &Limits, encoder: &mut DescriptorEncoder<'_>) -> std::fmt::Result {
    type Measure = fn(&TenantLimit, &Quota) -> Option<u64>;
    let measures: [(_, _, _, Measure); 3] = [
        (
            "active_series",
            "Active series that count for a tenant.",
            MetricType::Gauge,
            |_, quota| Some(quota.active as u64),
        ),
        ("active_series_limit", "A tenant's limit of them.", MetricType::Gauge, |tenant, _| {
            tenant.active_series.map(|limit| limit as u64)
        }),
        (
            "refused_series",
            "New series that its limit refused.",
            MetricType::Counter,
            |_, quota| Some(quota.refused),
        ),
    ];
    for (name, help, kind, measure) in measures {
        let name = format!("promgrid_tenant_{name}");
        let mut family = encoder.encode_descriptor(&name, help, None, kind)?;
        for (tenant, quota) in limits.by_tenant() {
            let Some(value) = measure(tenant, quota) else { continue };
            let labels = [("tenant", &*tenant.name)];
            let metric = family.encode_family(&labels)?;
            match kind {
                MetricType::Counter => ConstCounter::new(value).encode(metric)?,
                _ => ConstGauge::new(value as i64).encode(metric)?,
            }
        }
    }
    Ok(())
}
