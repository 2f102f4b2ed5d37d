//! What the series that exist for a caller take, and whether anybody reads them.

use serde::Serialize;

use super::{ApiError, Held, View};
use crate::model::{Cancel, METRIC_NAME, Matcher};
use crate::store::{self, Cardinality, UsageError};

/// Of the series that have one value of a label.
#[derive(Debug, Serialize)]
pub struct Usage {
    pub value: String,
    pub series: u64,
    pub active_series: u64,
    pub samples: u64,
    pub bytes: u64,
    /// Only if the label is the metric's name.
    #[serde(flatten)]
    pub reading: Option<Reading>,
}

#[derive(Debug, Serialize)]
pub struct Reading {
    pub queries: u64,
    /// In seconds since the epoch.
    pub last_queried: Option<f64>,
}

impl View {
    /// For the `limit` values of the label `by` that take the most bytes.
    pub fn usage(
        &self,
        by: &str,
        selectors: &[Vec<Matcher>],
        limit: Option<usize>,
        cancel: &Cancel,
    ) -> Result<Held<Vec<Usage>>, ApiError> {
        let found = self.engine.store().usage(by, &self.narrow(selectors)?, cancel);
        let mut found = found.map_err(|error| match error {
            UsageError::Read(error) => ApiError::from(error),
            UsageError::Interrupted(error) => error.into(),
        })?;
        found.truncate(limit.unwrap_or(usize::MAX));
        let bytes = found.iter().map(|own| size_of::<Usage>() + own.value.len()).sum();
        let memory = self.budget().reserve(bytes)?;
        let value = self.engine.queried.read(&self.seen, |uses| {
            let describe = |store::Usage { value, series, active_series, samples, bytes }| {
                let reading = (by == METRIC_NAME).then(|| uses.get(&value)).map(|uses| Reading {
                    queries: uses.map_or(0, |uses| uses.queries),
                    last_queried: uses.map(|uses| uses.last.as_seconds()),
                });
                Usage { value, series, active_series, samples, bytes, reading }
            };
            found.into_iter().map(describe).collect()
        });
        Ok(Held { value, memory })
    }

    /// What the active series are made of, with `limit` entries in each ranking.
    pub fn cardinality(&self, limit: usize) -> Result<Cardinality, ApiError> {
        let selectors = if self.restriction().is_none() { Vec::new() } else { self.narrow(&[])? };
        Ok(self.engine.store().cardinality_of(&selectors, limit))
    }
}
