//! What ingestion reports about itself.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::fault::{Fault, Faults};
use super::{Protocol, WriteError};
use crate::store::{Committed, Refusal};

type CounterBy = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Default)]
pub struct Metrics {
    samples: CounterBy,
    rejected_samples: CounterBy,
    failed_requests: CounterBy,
    pub dropped_samples: Counter,
}

impl Metrics {
    /// Every counter starts at zero, so that `rate` sees its first rise.
    pub fn new() -> Self {
        let metrics = Self::default();
        for protocol in Protocol::NAMES {
            add(&metrics.samples, "protocol", protocol, 0);
        }
        metrics.rejected(&Faults::default(), &Committed::default());
        for reason in ["malformed", "unsupported", "unavailable"] {
            add(&metrics.failed_requests, "reason", reason, 0);
        }
        metrics
    }

    pub fn accepted(&self, protocol: Protocol, samples: u64) {
        add(&self.samples, "protocol", protocol.name(), samples);
    }

    pub fn rejected(&self, faults: &Faults, committed: &Committed) {
        let by_store = Refusal::ALL.map(Refusal::name).into_iter().zip(committed.refused);
        for (reason, count) in Fault::REASONS.into_iter().zip(faults.counts).chain(by_store) {
            add(&self.rejected_samples, "reason", reason, count);
        }
    }

    pub fn failed(&self, error: &WriteError) {
        let reason = match error {
            WriteError::Rejected { .. } => return,
            WriteError::Malformed(_) => "malformed",
            WriteError::Unsupported { .. } => "unsupported",
            WriteError::Unavailable { .. } => "unavailable",
        };
        add(&self.failed_requests, "reason", reason, 1);
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register(
            "promgrid_ingest_samples",
            "Float and histogram samples accepted, repeats included",
            self.samples.clone(),
        );
        registry.register(
            "promgrid_ingest_rejected_samples",
            "Samples and exemplars that were refused",
            self.rejected_samples.clone(),
        );
        registry.register(
            "promgrid_ingest_failed_requests",
            "Write requests of which nothing was stored",
            self.failed_requests.clone(),
        );
        registry.register(
            "promgrid_ingest_dropped_samples",
            "Samples that write_relabel_configs has dropped",
            self.dropped_samples.clone(),
        );
    }
}

fn add(counters: &CounterBy, label: &'static str, value: &'static str, count: u64) {
    counters.get_or_create(&[(label, value)]).inc_by(count);
}
