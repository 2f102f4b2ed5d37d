//! Reads a data folder, with one series in memory at a time.

use std::io::Write;

use anyhow::Result;

use super::openmetrics::Writer;
use crate::cli::import::scope::Scope;
use crate::model::{Labels, METRIC_NAME, Matcher, Samples, TimeRange};
use crate::store::Store;

pub fn export(store: &Store, scope: &Scope, writer: &mut Writer<impl Write>) -> Result<()> {
    for metric in metrics(store, scope, scope.range)? {
        read(store, &scope.of_metric(&metric), scope.range, |labels, samples| {
            let floats = samples.times.iter().copied().zip(samples.values.iter().copied());
            Ok(writer.series(labels, floats, samples.histograms.len())?)
        })?;
    }
    Ok(())
}

pub fn metrics(store: &Store, scope: &Scope, range: TimeRange) -> Result<Vec<String>> {
    let selectors = Vec::from_iter(Some(scope.matchers.clone()).filter(|all| !all.is_empty()));
    Ok(store.label_values(METRIC_NAME, &selectors, range, None)?)
}

/// Visits the series in the order of their labels.
pub fn read(
    store: &Store,
    matchers: &[Matcher],
    range: TimeRange,
    mut visit: impl FnMut(&Labels, &Samples) -> Result<()>,
) -> Result<()> {
    let selection = store.select(matchers, range)?;
    let mut rows = Vec::from_iter((0..selection.len()).map(|row| (selection.labels(row), row)));
    rows.sort_unstable();
    let mut reader = selection.reader();
    rows.iter().try_for_each(|(labels, row)| visit(labels, reader.read(*row, range)?))
}
