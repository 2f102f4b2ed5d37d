//! Copies from a running Prometheus: day by day, metric by metric, in slices of time that are
//! fitted to each metric's size.

use anyhow::{Context, Result};
use foldhash::HashMap;
use prost::Message;

use super::DroppedLabels;
use super::batch::REQUEST_BYTES;
use super::scope::Scope;
use super::target::{Outlet, Parcel};
use crate::cli::client::Client;
use crate::ingest::messages::read::{LabelMatcher, Query, ReadRequest, ReadResponse};
use crate::ingest::messages::v1::{Request, TimeSeries};
use crate::ingest::{Encoded, Version};
use crate::model::{Matcher, Millis, TimeRange};

const DAY: Millis = Millis::days(1);
const FIRST_SLICE: Millis = Millis::minutes(15);
/// Slices grow and shrink towards this many samples, which take Prometheus some 30 MiB.
const SLICE_SAMPLES: usize = 1_000_000;
/// Native histograms take up to a few KiB each.
const HISTOGRAMS_AT_A_TIME: usize = 500;
const FLOATS_AT_A_TIME: usize = 100_000;

pub fn copy(
    source: &Client,
    scope: &Scope,
    dropped: &DroppedLabels,
    outlet: &Outlet,
) -> Result<()> {
    let range = scope.askable_range();
    let day = first_day(source, scope, range)?;
    let mut relay = Relay { dropped, outlet, message: Vec::new(), samples: 0, day };
    let mut widths = HashMap::default();
    while relay.day <= range.last {
        let day = TimeRange::new(relay.day, relay.day + DAY - Millis(1)).intersection(range);
        for metric in scope.metrics(source, day)? {
            let matchers = scope.of_metric(&metric);
            let width = widths.entry(metric).or_insert(FIRST_SLICE);
            copy_metric(source, &matchers, day, width, &mut relay)?;
        }
        relay.flush()?;
        relay.day = relay.day + DAY;
    }
    Ok(())
}

/// The start of a day before which the source has nothing, found by halving.
fn first_day(source: &Client, scope: &Scope, range: TimeRange) -> Result<Millis> {
    let (mut low, mut high) = (range.first.floor(DAY), range.last.floor(DAY) + DAY);
    while high - low > DAY {
        let middle = (low + Millis((high - low).0 / 2)).floor(DAY);
        let empty = scope.metrics(source, TimeRange::new(low, middle - Millis(1)))?.is_empty();
        *(if empty { &mut low } else { &mut high }) = middle;
    }
    Ok(low)
}

fn copy_metric(
    source: &Client,
    matchers: &[Matcher],
    mut rest: TimeRange,
    width: &mut Millis,
    relay: &mut Relay<'_>,
) -> Result<()> {
    while !rest.is_empty() {
        let slice = TimeRange::new(rest.first, rest.last.min(rest.first + *width - Millis(1)));
        let Some(series) = read(source, matchers, slice)? else {
            *width = Millis(((slice.last - slice.first).0 / 8).max(1));
            continue;
        };
        let weight = |it: &TimeSeries| it.samples.len() + 20 * it.histograms.len();
        let fit = SLICE_SAMPLES as f64 / series.iter().map(weight).sum::<usize>() as f64;
        let fitted = (slice.last - slice.first + Millis(1)).0 as f64 * fit;
        *width = Millis(fitted as i64).clamp(Millis(1), DAY.min(*width * 4));
        series.into_iter().try_for_each(|series| relay.pass(series))?;
        rest.first = slice.last + Millis(1);
    }
    Ok(())
}

/// `None` if the slice is past the source's limit on samples, and can be made shorter.
fn read(
    source: &Client,
    matchers: &[Matcher],
    slice: TimeRange,
) -> Result<Option<Vec<TimeSeries>>> {
    let matchers = matchers.iter().map(LabelMatcher::from).collect();
    let queries = vec![Query { start: slice.first.0, end: slice.last.0, matchers }];
    let request = ReadRequest { queries, response_types: Vec::new() };
    let body = snap::raw::Encoder::new().compress_vec(&request.encode_to_vec())?;
    let headers = [
        ("content-type", "application/x-protobuf"),
        ("content-encoding", "snappy"),
        ("x-prometheus-remote-read-version", "0.1.0"),
    ];
    let response = source.post("/api/v1/read", &headers, &body)?;
    if response.status == 400
        && slice.first < slice.last
        && response.text().contains("sample limit")
    {
        return Ok(None);
    }
    let decode = || {
        let message = snap::raw::Decoder::new().decompress_vec(&response.success()?.body)?;
        anyhow::Ok(ReadResponse::decode(&*message)?.results)
    };
    let results = decode().with_context(|| format!("remote read from {source}"))?;
    Ok(Some(results.into_iter().flat_map(|result| result.timeseries).collect()))
}

/// Packs what was read into requests.
struct Relay<'a> {
    dropped: &'a DroppedLabels,
    outlet: &'a Outlet,
    message: Vec<u8>,
    samples: usize,
    day: Millis,
}

impl Relay<'_> {
    fn pass(&mut self, series: TimeSeries) -> Result<()> {
        let mut labels = series.labels;
        let lost = self.dropped.of(|name| labels.iter().any(|label| label.name == name.as_bytes()));
        labels.retain(|label| lost.iter().all(|name| label.name != name.as_bytes()));
        let floats = series.samples.chunks(FLOATS_AT_A_TIME).map(|it| (it.to_vec(), Vec::new()));
        let natives =
            series.histograms.chunks(HISTOGRAMS_AT_A_TIME).map(|it| (Vec::new(), it.to_vec()));
        for (samples, histograms) in floats.chain(natives) {
            self.samples += samples.len() + histograms.len();
            let part =
                TimeSeries { labels: labels.clone(), samples, histograms, exemplars: Vec::new() };
            Request { timeseries: vec![part], metadata: Vec::new() }.encode(&mut self.message)?;
            if self.message.len() >= REQUEST_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.message.is_empty() {
            return Ok(());
        }
        let request = Encoded::new(Version::V1, &std::mem::take(&mut self.message));
        let position = jiff::Timestamp::from_millisecond(self.day.0)?.to_string();
        self.outlet.send(Parcel {
            request,
            samples: std::mem::take(&mut self.samples) as u64,
            position,
        })
    }
}
