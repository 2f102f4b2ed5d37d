//! Exports from a data folder, with one series in memory at a time.

use std::io::Write;

use anyhow::Result;

use super::openmetrics::Writer;
use crate::cli::import::scope::Scope;
use crate::model::METRIC_NAME;
use crate::store::Store;

pub fn export(store: &Store, scope: &Scope, writer: &mut Writer<impl Write>) -> Result<()> {
    let selectors = Vec::from_iter(Some(scope.matchers.clone()).filter(|all| !all.is_empty()));
    for metric in store.label_values(METRIC_NAME, &selectors, scope.range, None)? {
        let selection = store.select(&scope.of_metric(&metric), scope.range)?;
        let mut rows = Vec::from_iter((0..selection.len()).map(|row| (selection.labels(row), row)));
        rows.sort_unstable();
        let mut reader = selection.reader();
        for (labels, row) in rows {
            let samples = reader.read(row, scope.range)?;
            let floats = samples.times.iter().copied().zip(samples.values.iter().copied());
            writer.series(&labels, floats, samples.histograms.len())?;
        }
    }
    Ok(())
}
