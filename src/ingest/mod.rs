//! Wire formats to validated batches. Imports `store` and below.
//!
//! A request is decompressed (`body`) and walked in place (`protobuf`) by its protocol's decoder
//! (`remote`, `otlp`), which hands series after series to an `intake`. That finds a known series by
//! its raw bytes, works out the labels of a new one (`labelling`), asks `replicas` whose samples
//! count, and fills one batch of the store. What must be remembered of senders lies in a `register`,
//! and durably in a ledger of the store.

mod body;
mod clock;
mod fault;
mod intake;
mod labelling;
mod labels;
mod metrics;
mod options;
mod otlp;
mod outcome;
mod points;
mod protobuf;
mod register;
mod remote;
mod replicas;
mod tally;
mod upkeep;

use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::{Mutex, RwLock};
use prometheus_client::registry::Registry;

pub use clock::Clock;
pub use fault::Fault;
pub use options::*;
pub use outcome::*;
pub use points::{FloatSample, Points};
pub use remote::{Encoded, Encoder, Version, messages, spans};

use self::body::{Compression, Inflaters};
use self::clock::Uptime;
use self::intake::Intake;
use self::labelling::Labelling;
use self::metrics::Metrics;
use self::otlp::Streams;
use self::register::AliasTable;
use self::replicas::Replicas;
use self::tally::Tally;
use crate::model::{Labels, Metadata, Restriction};
use crate::store::{Committed, OpenError, Refusal, Store};

const PROTOBUF: &str = "application/x-protobuf";

/// A request's body, with its headers as they were sent.
#[derive(Clone, Copy, Debug)]
pub struct Payload<'a> {
    pub content_type: Option<&'a str>,
    pub content_encoding: Option<&'a str>,
    pub body: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Protocol {
    RemoteWrite1,
    RemoteWrite2,
    OtlpProtobuf,
    OtlpJson,
    /// From inside the process.
    Local,
}

impl Protocol {
    const NAMES: [&str; 5] =
        ["remote_write_1", "remote_write_2", "otlp_protobuf", "otlp_json", "local"];

    fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// The settings in force, and a digest that changes when they do.
struct Configured {
    settings: WriteSettings,
    digest: u128,
}

impl Configured {
    fn new(settings: WriteSettings, store: &Store) -> Self {
        Self { digest: store.batch().digest(format!("{settings:?}").as_bytes()), settings }
    }
}

/// Takes writes, from any number of threads. Each blocks until its samples are synced and visible.
pub struct Ingester {
    store: Arc<Store>,
    limits: Limits,
    configured: ArcSwap<Configured>,
    /// The series that relabelling is known to drop.
    dropped: RwLock<AliasTable>,
    replicas: Replicas,
    streams: Streams,
    clock: Clock,
    swept: Mutex<Uptime>,
    inflaters: Inflaters,
    metrics: Metrics,
}

impl Ingester {
    pub fn open(store: Arc<Store>, options: IngestOptions) -> Result<Self, OpenError> {
        let IngestOptions { limits, settings, clock } = options;
        Ok(Self {
            limits,
            configured: ArcSwap::from_pointee(Configured::new(settings, &store)),
            dropped: RwLock::default(),
            replicas: Replicas::open(store.clone(), clock.clone())?,
            streams: Streams::open(store.clone(), clock.clone())?,
            swept: Mutex::new(clock.now()),
            inflaters: Inflaters::default(),
            metrics: Metrics::new(),
            clock,
            store,
        })
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Applies to the requests that start from now on.
    pub fn configure(&self, settings: WriteSettings) {
        self.configured.store(Configured::new(settings, &self.store).into());
    }

    pub fn remote_write(&self, payload: Payload<'_>) -> Result<Written, WriteError> {
        self.remote_write_within(payload, &Restriction::default())
    }

    pub fn remote_write_within(
        &self,
        Payload { content_type, content_encoding, body }: Payload<'_>,
        restriction: &Restriction,
    ) -> Result<Written, WriteError> {
        let write = || {
            let declared = Version::declared(content_type)?;
            let compression = Compression::of_remote_write(content_encoding, body)?;
            let mut inflater = self.inflaters.lend();
            let message = inflater.inflate(compression, body, self.limits.request_bytes)?;
            let version = declared.unwrap_or_else(|| Version::of_message(message));
            let protocol = match version {
                Version::V1 => Protocol::RemoteWrite1,
                Version::V2 => Protocol::RemoteWrite2,
            };
            let configured = self.configured.load_full();
            let mut intake = self.intake(protocol, &configured, restriction);
            match version {
                Version::V1 => remote::v1::decode(message, &mut intake)?,
                Version::V2 => remote::v2::decode(message, &mut intake)?,
            }
            // The next request uses the buffer while this one waits for the disk.
            drop(inflater);
            self.conclude(protocol, restriction, intake.commit()?)
        };
        write().inspect_err(|error| self.metrics.failed(error))
    }

    pub fn otlp(&self, payload: Payload<'_>) -> OtlpReply {
        self.otlp_within(payload, &Restriction::default())
    }

    pub fn otlp_within(
        &self,
        Payload { content_type, content_encoding, body }: Payload<'_>,
        restriction: &Restriction,
    ) -> OtlpReply {
        let write = || {
            let mut inflater = self.inflaters.lend();
            let protocol = otlp::protocol(content_type)?;
            let compression = Compression::of_otlp(content_encoding)?;
            let message = inflater.inflate(compression, body, self.limits.request_bytes)?;
            let converted = (protocol == Protocol::OtlpJson).then(|| otlp::from_json(message));
            let converted = converted.transpose().map_err(Malformed::from)?;
            let message = converted.as_deref().unwrap_or(message);
            self.write(protocol, restriction, |intake| otlp::write(message, intake, &self.streams))
        };
        OtlpReply::of(write().inspect_err(|error| self.metrics.failed(error)), content_type)
    }

    /// Writes from inside the process, in one commit, with the checks and relabelling of any write.
    pub fn write_series<'a>(
        &self,
        series: impl IntoIterator<Item = (&'a Labels, &'a Points)>,
    ) -> Result<Written, WriteError> {
        self.write(Protocol::Local, &Restriction::default(), |mut intake| {
            series.into_iter().try_for_each(|(labels, points)| intake.series(labels, points))?;
            intake.commit()
        })
    }

    pub fn write_metadata(&self, families: &[(String, Metadata)]) -> Result<Written, WriteError> {
        self.write(Protocol::Local, &Restriction::default(), |mut intake| {
            families.iter().try_for_each(|(name, said)| intake.metadata(name, said.clone()))?;
            intake.commit()
        })
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.metrics.register(registry);
        self.replicas.register_metrics(registry);
        self.streams.register_metrics(registry);
    }

    fn write(
        &self,
        protocol: Protocol,
        restriction: &Restriction,
        fill: impl FnOnce(Intake<'_>) -> Result<(Committed, Tally), WriteError>,
    ) -> Result<Written, WriteError> {
        let configured = self.configured.load_full();
        self.conclude(protocol, restriction, fill(self.intake(protocol, &configured, restriction))?)
    }

    fn intake<'a>(
        &'a self,
        protocol: Protocol,
        configured: &'a Configured,
        restriction: &'a Restriction,
    ) -> Intake<'a> {
        let labelling =
            Labelling { limits: &self.limits, settings: &configured.settings, restriction };
        // The same bytes stand for other labels in another protocol, or under other rules.
        let context = format!("{protocol:?} {:x} {restriction:?}", configured.digest);
        Intake::new(self, labelling, context.as_bytes())
    }

    /// Counts a committed request, and words its answer.
    fn conclude(
        &self,
        protocol: Protocol,
        restriction: &Restriction,
        (mut committed, tally): (Committed, Tally),
    ) -> Result<Written, WriteError> {
        if let Some(offender) = committed.first_offender.as_mut().filter(|_| !restriction.is_none())
        {
            // That metric may be another tenant's.
            offender.growing = None;
        }
        self.metrics.accepted(protocol, committed.floats + committed.histograms);
        self.metrics.dropped_samples.inc_by(tally.dropped);
        let floats = committed.floats.saturating_add_signed(tally.withheld.floats);
        let histograms = committed.histograms.saturating_add_signed(tally.withheld.histograms);
        let stale_histograms = tally.stale_histograms.min(floats);
        let written = Written {
            samples: floats - stale_histograms,
            histograms: histograms + stale_histograms,
            exemplars: committed.exemplars.saturating_add_signed(tally.withheld.exemplars),
            reported: protocol == Protocol::RemoteWrite2,
        };
        let count = tally.faults.total() + tally.in_points(committed.refused_total());
        if count == 0 {
            return Ok(written);
        }
        self.metrics.rejected(&tally.faults, &committed);
        let conflicts = tally.in_points(committed.refused[Refusal::Conflict as usize]);
        let refused_by_store = committed.first_offender.map(|offender| offender.to_string());
        let first = Vec::from_iter(tally.faults.first.into_iter().chain(refused_by_store));
        Err(WriteError::Rejected { first: first.join("; "), count, conflicts, written })
    }
}
