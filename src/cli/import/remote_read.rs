//! Copies from a running Prometheus: day by day, metric by metric, in slices of time that are
//! fitted to each metric's size.

use anyhow::{Context, Result};
use foldhash::HashMap;
use prost::Message;

use super::batch::Batcher;
use super::scope::{Scope, each_day, time_text};
use crate::cli::client::Client;
use crate::ingest::messages::read::{LabelMatcher, Query, ReadRequest, ReadResponse};
use crate::ingest::messages::v1::{Label, TimeSeries};
use crate::ingest::{FloatSample, Points};
use crate::model::{Labels, Matcher, Millis, TimeRange};
use crate::tsdb::push_histogram;

const LONGEST_SLICE: Millis = Millis::days(1);
const FIRST_SLICE: Millis = Millis::minutes(15);
/// Slices grow and shrink towards this many samples, which take Prometheus some 30 MiB.
const SLICE_SAMPLES: usize = 1_000_000;

pub fn copy(source: &Client, scope: &Scope, batcher: &mut Batcher<'_>) -> Result<()> {
    let mut reader = Reader::default();
    let metrics = |range| scope.metrics(source, range);
    each_day(scope.askable_range(), metrics, |day, metrics| {
        batcher.reach(time_text(day.first));
        metrics.iter().try_for_each(|metric| {
            reader.read(source, scope, metric, day, |labels, points| {
                let labels = batcher.naming.apply(labels, &Labels::default());
                labels.map_or(Ok(()), |labels| batcher.series(&labels, &points))
            })
        })
    })
}

#[derive(Default)]
pub struct Reader {
    /// Of the slices of each metric.
    widths: HashMap<String, Millis>,
}

impl Reader {
    /// Visits the series of one of the scope's metrics, once for each slice of `rest`.
    pub fn read(
        &mut self,
        source: &Client,
        scope: &Scope,
        metric: &str,
        mut rest: TimeRange,
        mut visit: impl FnMut(Labels, Points) -> Result<()>,
    ) -> Result<()> {
        let width = self.widths.entry(metric.into()).or_insert(FIRST_SLICE);
        while !rest.is_empty() {
            let slice = TimeRange::new(rest.first, rest.last.min(rest.first + *width - Millis(1)));
            let Some(series) = read(source, &scope.of_metric(metric), slice)? else {
                *width = Millis(((slice.last - slice.first).0 / 8).max(1));
                continue;
            };
            let weight = |it: &TimeSeries| it.samples.len() + 20 * it.histograms.len();
            let fit = SLICE_SAMPLES as f64 / series.iter().map(weight).sum::<usize>() as f64;
            let fitted = (slice.last - slice.first + Millis(1)).0 as f64 * fit;
            *width = Millis(fitted as i64).clamp(Millis(1), LONGEST_SLICE.min(*width * 4));
            for series in series {
                let unpacked = unpack(&series);
                let (labels, points) = unpacked.with_context(|| format!("{metric} in {source}"))?;
                visit(labels, points)?;
            }
            rest.first = slice.last + Millis(1);
        }
        Ok(())
    }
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

fn unpack(series: &TimeSeries) -> Result<(Labels, Points)> {
    fn pair(label: &Label) -> Result<(&str, &str)> {
        Ok((str::from_utf8(&label.name)?, str::from_utf8(&label.value)?))
    }
    let floats = series.samples.iter().map(|sample| FloatSample {
        time: Millis(sample.timestamp),
        start: Millis::ZERO,
        value: sample.value,
    });
    let mut points = Points { floats: floats.collect(), ..Points::default() };
    for histogram in &series.histograms {
        push_histogram(histogram, &mut points).ok().context("a histogram is malformed")?;
    }
    // Stale histograms have become floats.
    points.floats.sort_by_key(|sample| sample.time);
    Ok((series.labels.iter().map(pair).collect::<Result<_>>()?, points))
}
