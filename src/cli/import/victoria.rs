//! VictoriaMetrics has no remote read, but exports JSON lines.

use std::io::{BufRead, BufReader};
use std::time::Instant;

use anyhow::Result;
use reqwest::header::CONTENT_TYPE;

use super::scope::{Scope, selector_text};
use crate::cli::client::{Client, Response, seconds};
use crate::model::{METRIC_NAME, Millis, TimeRange};

/// It would otherwise put all of a series on one line.
const SAMPLES_A_LINE: &str = "10000";

/// The scope's samples, or `None` if the server is of another kind.
pub fn export(server: &Client, scope: &Scope) -> Result<Option<impl BufRead + use<>>> {
    let selector = match &scope.matchers[..] {
        [] => format!("{{{METRIC_NAME}!=\"\"}}"),
        matchers => selector_text(matchers),
    };
    // It holds nothing from before 1970.
    let range = scope.askable_range().intersection(TimeRange::new(Millis::ZERO, Millis::MAX));
    let form = form_urlencoded::Serializer::new(String::new())
        .append_pair("match[]", &selector)
        .append_pair("start", &seconds(range.first))
        .append_pair("end", &seconds(range.last))
        .append_pair("max_rows_per_line", SAMPLES_A_LINE)
        .finish();
    let headers = [("content-type", "application/x-www-form-urlencoded")];
    let response = server.post_streaming("/api/v1/export", &headers, form.as_bytes())?;
    // A Prometheus does not know the path. Any other failure has a cause that is worth showing.
    if matches!(response.status().as_u16(), 400 | 422 | 429 | 503) {
        return Response::read(response, Instant::now())?.success().map(|_| None);
    }
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let is_export = kind.is_some_and(|kind| kind.starts_with("application/stream+json"));
    Ok((is_export && response.status().is_success()).then(|| BufReader::new(response)))
}
