//! Wire formats to validated batches. Imports `store` and below.
//!
//! A request is decompressed (`body`) and walked in place (`protobuf`) by its protocol's decoder
//! (`remote`, `otlp`), which hands series after series to an `intake`. That finds a known series by
//! its raw bytes, checks the `labels` of a new one, asks `ha` whose samples count, and fills one
//! batch of the store.

mod body;
mod fault;
mod ha;
mod intake;
mod labels;
mod metrics;
mod options;
mod otlp;
mod outcome;
mod protobuf;
mod remote;

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::registry::Registry;

pub use fault::Fault;
pub use intake::{FloatSample, Points};
pub use options::*;
pub use outcome::*;
pub use remote::{Encoded, Encoder, Version, messages, spans};

use self::body::{Compression, Inflater};
use self::ha::{Elections, Router};
use self::intake::{Intake, Tally};
use self::metrics::Metrics;
use crate::store::{Committed, Store};

const PROTOBUF: &str = "application/x-protobuf";

/// How many buffers wait for the next request, and how large one may be. Prometheus's requests
/// are some 300 KiB, and vmagent's up to 8 MiB.
const SPARE_INFLATERS: usize = 8;
const SPARE_INFLATER_BYTES: usize = 8 << 20;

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
}

impl Protocol {
    const NAMES: [&str; 4] = ["remote_write_1", "remote_write_2", "otlp_protobuf", "otlp_json"];

    fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// The first byte of a series' key, which keeps the kinds apart. Neither packed labels, which are
/// UTF-8, nor a 1.0 series, which is protobuf, can start with one of these. A 2.0 series' key is
/// a secret hash, which nothing else can be made to equal.
#[repr(u8)]
enum KeyKind {
    Otlp = 0xfe,
    Replica = 0xf7,
}

/// A request whose headers have been understood.
#[derive(Clone, Copy)]
struct Request<'a> {
    protocol: Protocol,
    compression: Compression,
    body: &'a [u8],
}

/// Takes writes, from any number of threads.
pub struct Ingester {
    store: Arc<Store>,
    limits: Limits,
    elections: Elections,
    inflaters: Mutex<Vec<Inflater>>,
    metrics: Metrics,
}

impl Ingester {
    pub fn new(store: Arc<Store>, options: IngestOptions) -> Self {
        let elections = Elections::open(store.folder(), options.ha);
        let (limits, inflaters, metrics) = (options.limits, Mutex::default(), Metrics::new());
        Self { store, limits, elections, inflaters, metrics }
    }

    pub fn open(
        store: Arc<Store>,
        options: IngestOptions,
    ) -> Result<Self, crate::store::OpenError> {
        let ha = options.settings.ha.clone();
        Ok(Self::new(store, IngestOptions { ha, ..options }))
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Applies to the requests that start from now on.
    pub fn set_ha(&self, options: HaOptions) {
        self.elections.configure(options);
    }

    /// Applies to the requests that start from now on.
    pub fn configure(&self, settings: WriteSettings) {
        self.set_ha(settings.ha);
    }

    /// What is due at no request's call. Returns how long to pause until the next time.
    pub fn tend(&self) -> std::time::Duration {
        std::time::Duration::from_secs(5)
    }

    /// Deletes samples, and what is held or remembered of them.
    pub fn delete(
        &self,
        matchers: &[crate::model::Matcher],
        range: crate::model::TimeRange,
    ) -> Result<(), crate::store::CommitError> {
        self.store.delete(matchers, range)
    }

    /// Blocks until the samples are synced and visible.
    pub fn remote_write(&self, payload: Payload<'_>) -> Result<Written, WriteError> {
        let Payload { content_type, content_encoding, body } = payload;
        let write = |inflater: &mut Inflater| {
            let declared = Version::declared(content_type)?;
            let compression = Compression::of_remote_write(content_encoding, body)?;
            let message = inflater.inflate(compression, body, self.limits.request_bytes)?;
            let protocol = match declared.unwrap_or_else(|| Version::of_message(message)) {
                Version::V1 => Protocol::RemoteWrite1,
                Version::V2 => Protocol::RemoteWrite2,
            };
            self.write(Request { protocol, compression, body }, message)
        };
        self.with_inflater(write).inspect_err(|error| self.metrics.failed(error))
    }

    /// Blocks until the samples are synced and visible.
    pub fn otlp(&self, payload: Payload<'_>) -> OtlpReply {
        let Payload { content_type, content_encoding, body } = payload;
        let protocol = otlp::protocol(content_type);
        let json = matches!(protocol, Ok(Protocol::OtlpJson));
        let write = |inflater: &mut Inflater| {
            let (protocol, compression) = (protocol?, Compression::of_otlp(content_encoding)?);
            let message = inflater.inflate(compression, body, self.limits.request_bytes)?;
            self.write(Request { protocol, compression, body }, message)
        };
        otlp::reply(self.with_inflater(write).inspect_err(|error| self.metrics.failed(error)), json)
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.metrics.register(registry);
        self.elections.register_metrics(registry);
    }

    fn with_inflater<T>(&self, work: impl FnOnce(&mut Inflater) -> T) -> T {
        let mut inflater = self.inflaters.lock().pop().unwrap_or_default();
        let result = work(&mut inflater);
        let mut spare = self.inflaters.lock();
        if spare.len() < SPARE_INFLATERS && inflater.footprint() <= SPARE_INFLATER_BYTES {
            spare.push(inflater);
        }
        result
    }

    fn write(&self, request: Request<'_>, message: &[u8]) -> Result<Written, WriteError> {
        let decode = || self.decode(request.protocol, message, self.elections.router(message));
        let mut intake = decode()?;
        // A takeover changes whose samples count, so the request is read again after one.
        let unsettled = intake.router.as_ref().map(Router::unsettled).unwrap_or_default();
        if !unsettled.is_empty() {
            drop(intake);
            for claim in unsettled {
                self.elections
                    .settle(&claim, &self.store, |held, router| self.replay(held, router))?;
            }
            intake = decode()?;
        }
        let standby = match &intake.router {
            Some(router) => router.record(request)?,
            None => Written::default(),
        };
        let (committed, tally) = intake.commit().map_err(WriteError::unavailable)?;
        self.conclude(request.protocol, committed, tally, standby)
    }

    /// Stores what a standby sent before it was elected. Its sender has long had its answer.
    fn replay(&self, request: Request<'_>, router: Router<'_>) -> Result<(), WriteError> {
        let Request { protocol, compression, body } = request;
        self.with_inflater(|inflater| {
            let message = inflater.inflate(compression, body, self.limits.request_bytes)?;
            let intake = self.decode(protocol, message, Some(router))?;
            let (committed, tally) = intake.commit().map_err(WriteError::unavailable)?;
            self.metrics.rejected(&tally.faults, &committed);
            Ok(())
        })
    }

    fn decode<'a>(
        &'a self,
        protocol: Protocol,
        message: &[u8],
        router: Option<Router<'a>>,
    ) -> Result<Intake<'a>, Malformed> {
        let mut intake = Intake::new(self.store.batch(), &self.limits, router);
        match protocol {
            Protocol::RemoteWrite1 => remote::v1::decode(message, &mut intake)?,
            Protocol::RemoteWrite2 => remote::v2::decode(message, &mut intake)?,
            Protocol::OtlpProtobuf => otlp::decode(message, &mut intake)?,
            Protocol::OtlpJson => otlp::decode(&otlp::from_json(message)?, &mut intake)?,
        }
        Ok(intake)
    }

    /// Counts a committed request, and words its answer.
    fn conclude(
        &self,
        protocol: Protocol,
        committed: Committed,
        tally: Tally,
        standby: Written,
    ) -> Result<Written, WriteError> {
        self.metrics.accepted(protocol, committed.floats + committed.histograms);
        self.metrics.standby_samples.inc_by(standby.samples + standby.histograms);
        let floats = committed.floats + standby.samples;
        let stale_histograms = tally.stale_histograms.min(floats);
        let written = Written {
            samples: floats - stale_histograms,
            histograms: committed.histograms + standby.histograms + stale_histograms,
            exemplars: committed.exemplars + standby.exemplars,
            reported: protocol == Protocol::RemoteWrite2,
        };
        let count = tally.faults.total() + committed.refused_total();
        if count == 0 {
            return Ok(written);
        }
        self.metrics.rejected(&tally.faults, &committed);
        let refused_by_store = committed.first_offender.map(|offender| offender.to_string());
        let first = Vec::from_iter(tally.faults.first.into_iter().chain(refused_by_store));
        Err(WriteError::Rejected { first: first.join("; "), count, written })
    }
}
