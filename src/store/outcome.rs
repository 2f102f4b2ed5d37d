//! What became of the samples of a batch.

use std::fmt;

use crate::model::{Labels, Millis};

/// The outcome of a commit. Whatever is not refused is on disk and visible.
#[derive(Debug, Default)]
pub struct Committed {
    /// Float samples that were not refused, duplicates included. So with the next two.
    pub floats: u64,
    pub histograms: u64,
    pub exemplars: u64,
    /// Samples that the store held already.
    pub duplicates: u64,
    /// Samples that gave way to another value which has left the head. They count as accepted.
    pub superseded: u64,
    /// Samples that lie among those which a pane has left out, and so may be a retry. So do these.
    pub within_panes: u64,
    /// Refused samples and exemplars, indexed by `Refusal as usize`.
    pub refused: [u64; Refusal::ALL.len()],
    pub first_offender: Option<Offender>,
}

impl Committed {
    pub fn refused_total(&self) -> u64 {
        self.refused.iter().sum()
    }
}

/// Why a sample was not stored. Sending it again will not help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Refusal {
    Conflict,
    TooFarAhead,
    TooOld,
    SeriesLimit,
    TenantLimit,
}

impl Refusal {
    pub const ALL: [Self; 5] =
        [Self::Conflict, Self::TooFarAhead, Self::TooOld, Self::SeriesLimit, Self::TenantLimit];

    /// Its name in the `reason` label of a counter.
    pub fn name(self) -> &'static str {
        match self {
            Self::Conflict => "conflict",
            Self::TooFarAhead => "too_far_ahead",
            Self::TooOld => "too_old",
            Self::SeriesLimit => "series_limit",
            Self::TenantLimit => "tenant_series_limit",
        }
    }
}

/// A refused sample. Its `Display` is a sentence for the sender.
#[derive(Clone, Debug)]
pub struct Offender {
    pub series: Labels,
    pub time: Millis,
    pub reason: Refusal,
    /// Under a limit on series, a metric that grew into it: the series' own, if that is one.
    pub growing: Option<String>,
}

impl fmt::Display for Offender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = match self.reason {
            Refusal::Conflict => "has another value at this timestamp already",
            Refusal::TooFarAhead => "is more than 10 minutes ahead of the server's clock",
            Refusal::TooOld => "is older than the retention time",
            Refusal::SeriesLimit => "is new, and the limit of active series is reached",
            Refusal::TenantLimit => "is new, and its tenant's limit of active series is reached",
        };
        write!(f, "series {} at timestamp {} {problem}", self.series, self.time.0)?;
        match &self.growing {
            Some(metric) => write!(f, "; the metric that grew into it is {metric:?}"),
            None => Ok(()),
        }
    }
}
