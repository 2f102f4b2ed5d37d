//! Exports through a server's query API, in which a range selector gives raw samples.

use std::io::Write;

use anyhow::Result;

use super::openmetrics::Writer;
use crate::cli::client::{Client, Data, When};
use crate::cli::import::scope::{Scope, selector_text};
use crate::model::{Millis, TimeRange};

/// A reply of some 30 MiB. A metric with more is fetched in parts, by time.
const SAMPLES_AT_A_TIME: f64 = 1e6;

pub fn export(server: &Client, scope: &Scope, writer: &mut Writer<impl Write>) -> Result<()> {
    let range = scope.askable_range();
    if range.is_empty() {
        return Ok(());
    }
    for metric in scope.metrics(server, range)? {
        export_range(server, &selector_text(&scope.of_metric(&metric)), range, writer)?;
    }
    Ok(())
}

fn export_range(
    server: &Client,
    selector: &str,
    range: TimeRange,
    writer: &mut Writer<impl Write>,
) -> Result<()> {
    let width = (range.last - range.first).0 + 1;
    let window = format!("{selector}[{width}ms]");
    let ask = |query: &str| -> Result<Data> {
        server.query(query, When::Instant(range.last), &[("summaries", "off")])?.data()
    };
    let count: f64 = ask(&format!("sum(count_over_time({window}))"))?.floats().sum();
    if count > SAMPLES_AT_A_TIME && width > 1 {
        let middle = range.first + Millis(width / 2);
        export_range(server, selector, TimeRange::new(range.first, middle - Millis(1)), writer)?;
        export_range(server, selector, TimeRange::new(middle, range.last), writer)?;
    } else if count > 0.0 {
        for series in ask(&window)?.series {
            let floats = series.points.iter().filter_map(|(time, it)| Some((*time, it.float()?)));
            writer.series(&series.labels, floats.clone(), series.points.len() - floats.count())?;
        }
    }
    Ok(())
}
