//! `/federate`: the newest sample of each selected series, in Prometheus's text format.

use std::borrow::Cow;

use axum::http::HeaderValue;
use axum::http::header::ACCEPT;

use super::lookup::{reserve_for_series, written_size};
use crate::api::app::Call;
use crate::api::error::ApiError;
use crate::api::reply::{Document, Reply, Rows};
use crate::engine::Lane;
use crate::model::{Cancel, Labels, METRIC_NAME, Matcher, Millis, Reservation, Samples, TimeRange};
use crate::model::{is_plain_label_name, is_stale_marker, push_float};
use crate::store::Store;

pub fn federate(call: &Call, cancel: &Cancel) -> Reply {
    let (engine, selectors) = (call.engine()?, call.params.selectors()?);
    let range = TimeRange::window(Millis::now(), engine.options().lookback);
    let _memory = reserve_for_series(engine, &selectors, range, None)?;
    let samples = newest_samples(engine.store(), &selectors, range, cancel)?;
    let allows_utf8 = call.header(ACCEPT).is_some_and(|types| types.contains("allow-utf-8"));
    let content_type = HeaderValue::from_static(if allows_utf8 {
        "text/plain; version=0.0.4; charset=utf-8; escaping=allow-utf-8"
    } else {
        "text/plain; version=0.0.4; charset=utf-8; escaping=underscores"
    });
    let external = call.app.settings.load().external_labels.clone();
    let rows = Lines { samples, external, allows_utf8, _memory };
    Document { content_type, head: Vec::new(), rows, tail: Vec::new() }.send(call, Lane::Cheap)
}

/// Each series once, with those of one metric together.
fn newest_samples(
    store: &Store,
    selectors: &[Vec<Matcher>],
    range: TimeRange,
    cancel: &Cancel,
) -> Result<Vec<(Labels, Millis, f64)>, ApiError> {
    let mut samples = Vec::new();
    for selector in selectors {
        let selection = store.select(selector, range)?;
        let mut reader = selection.reader();
        for row in 0..selection.len() {
            cancel.check()?;
            if let Some((time, value)) = newest_float(reader.read(row, range)?) {
                samples.push((selection.labels(row), time, value));
            }
        }
    }
    samples.sort_unstable_by(|(a, ..), (b, ..)| (a.metric(), a).cmp(&(b.metric(), b)));
    samples.dedup_by(|(a, ..), (b, ..)| a == b);
    Ok(samples)
}

/// None if the series has ended, or has become a native histogram, which text cannot hold.
fn newest_float(samples: &Samples) -> Option<(Millis, f64)> {
    let (&time, &value) = samples.times.last().zip(samples.values.last())?;
    let is_replaced = samples.histograms.last().is_some_and(|histogram| histogram.time > time);
    (!is_stale_marker(value) && !is_replaced).then_some((time, value))
}

struct Lines {
    samples: Vec<(Labels, Millis, f64)>,
    external: Labels,
    allows_utf8: bool,
    _memory: Reservation,
}

impl Rows for Lines {
    const SEPARATOR: &[u8] = b"";

    fn count(&self) -> usize {
        self.samples.len()
    }

    fn size(&self, row: usize) -> usize {
        written_size(&self.samples[row].0) + written_size(&self.external) + 48
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), ApiError> {
        let (labels, time, value) = &self.samples[row];
        let metric = self.spell(labels.metric(), true);
        if row == 0 || self.samples[row - 1].0.metric() != labels.metric() {
            out.extend_from_slice(format!("# TYPE {metric} untyped\n").as_bytes());
        }
        let parts = if metric.starts_with('"') { ["{", &metric, ","] } else { [&metric, "{", ""] };
        out.extend(parts.into_iter().flat_map(str::bytes));
        // An empty `instance` keeps the scraper from adding its own.
        let instance = self.external.get("instance").is_empty().then_some(("instance", ""));
        let added = self.external.iter().chain(instance);
        let own = labels.iter().filter(|(name, _)| *name != METRIC_NAME);
        for (name, text) in own.chain(added.filter(|(name, _)| labels.get(name).is_empty())) {
            out.extend_from_slice(self.spell(name, false).as_bytes());
            out.push(b'=');
            out.extend_from_slice(quoted(text).as_bytes());
            out.push(b',');
        }
        out.pop();
        out.extend_from_slice(b"} ");
        push_float(out, *value);
        out.push(b' ');
        out.extend_from_slice(itoa::Buffer::new().format(time.0).as_bytes());
        out.push(b'\n');
        Ok(())
    }
}

impl Lines {
    /// A name as it is, or else in quotes, or else with `_` for what the scraper cannot read.
    fn spell<'a>(&self, name: &'a str, is_metric: bool) -> Cow<'a, str> {
        if is_plain_label_name(name) {
            return name.into();
        }
        let fits = |(at, letter): (usize, char)| match letter {
            '0'..='9' if at > 0 => letter,
            ':' if is_metric => letter,
            'a'..='z' | 'A'..='Z' => letter,
            _ => '_',
        };
        let plain: String = name.char_indices().map(fits).collect();
        if self.allows_utf8 && plain != name { quoted(name) } else { plain }.into()
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
