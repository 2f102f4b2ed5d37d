//! What a sender is told.

use std::time::Duration;

use super::fault::quote;
use super::protobuf::BadProtobuf;

/// Long enough for a flush to get somewhere, and well within what senders can queue.
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// How much of a request is safely held. Repeats, a replica's copies and what relabelling drops
/// count too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Written {
    pub samples: u64,
    pub histograms: u64,
    pub exemplars: u64,
    /// Whether the protocol reports these counts, as remote write 2.0 does.
    pub reported: bool,
}

impl Written {
    /// The reply's headers, by lower-case name. Only remote write 2.0 has any.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let headers = [
            ("x-prometheus-remote-write-samples-written", self.samples),
            ("x-prometheus-remote-write-histograms-written", self.histograms),
            ("x-prometheus-remote-write-exemplars-written", self.exemplars),
        ];
        self.reported.then_some(headers).into_iter().flatten()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// The sender must not retry; the valid rest of the batch is stored.
    #[error("{first}; samples refused: {count}; the rest is stored")]
    Rejected {
        first: String,
        count: u64,
        /// How many of them were other values for a time that is taken.
        conflicts: u64,
        written: Written,
    },
    /// The sender must not retry; nothing is stored.
    #[error("nothing stored: {0}")]
    Malformed(#[from] Malformed),
    /// The sender may try another protocol; nothing is stored.
    #[error("unsupported {header} {value}; supported: {supported}")]
    Unsupported { header: &'static str, value: String, supported: &'static str },
    /// The sender should retry the same bytes.
    #[error("{cause}")]
    Unavailable { retry_after: Duration, cause: String },
}

impl WriteError {
    pub(super) fn unsupported(header: &'static str, value: &str, supported: &'static str) -> Self {
        Self::Unsupported { header, value: quote(value.as_bytes()), supported }
    }

    pub(super) fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable { retry_after: RETRY_AFTER, cause: cause.to_string() }
    }

    /// The count in the text of a [`Rejected`](Self::Rejected), as a sender receives it.
    pub fn refused_in(text: &str) -> Option<u64> {
        text.rsplit_once("; samples refused: ")?.1.split_once(';')?.0.parse().ok()
    }

    /// The HTTP status. Never 413, which vmagent retries for ever, nor 429, on which Prometheus
    /// drops the batch.
    pub fn status(&self) -> u16 {
        match self {
            Self::Rejected { .. } | Self::Malformed(_) => 400,
            Self::Unsupported { .. } => 415,
            Self::Unavailable { .. } => 503,
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Unavailable { retry_after, .. } => Some(*retry_after),
            _ => None,
        }
    }

    /// What was stored in spite of the error.
    pub fn written(&self) -> Written {
        match self {
            Self::Rejected { written, .. } => *written,
            _ => Written::default(),
        }
    }
}

/// Why a request could not be read at all.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("the request is larger than the limit of {limit} bytes once decoded")]
    TooLarge { limit: usize },
    #[error("the body is not valid {encoding}: {cause}")]
    Compression { encoding: &'static str, cause: String },
    #[error("invalid protobuf: {0}")]
    Protobuf(#[from] BadProtobuf),
    #[error("invalid histogram: {0}")]
    Histogram(#[from] prost::DecodeError),
    #[error("a remote write {expected} request has the fields of {found}; check its Content-Type")]
    OtherVersion { expected: &'static str, found: &'static str },
    #[error("symbol reference {reference} is out of range: there are {symbols} symbols")]
    Symbol { reference: u64, symbols: usize },
    #[error("a list of label references has an odd length")]
    UnpairedSymbol,
    #[error("invalid OTLP JSON: {0}")]
    Json(#[from] serde_json::Error),
}

/// The whole answer to an OTLP export, whose body is in the request's own format.
#[derive(Debug)]
pub struct OtlpReply {
    pub status: u16,
    pub content_type: &'static str,
    pub body: Vec<u8>,
    pub retry_after: Option<Duration>,
    /// What the body says, unless the status is 200.
    pub error: Option<String>,
}
