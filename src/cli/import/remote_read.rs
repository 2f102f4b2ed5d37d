//! Reads a running Prometheus, day by day and metric by metric. It asks for streamed chunks, which
//! cost the server little, and which keep the bounds of custom buckets where plain samples do not.

use std::io::{BufRead, BufReader, Read};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use integer_encoding::VarIntReader;
use prost::Message;
use reqwest::header::CONTENT_TYPE;

use super::batch::Batcher;
use super::scope::{Scope, each_day, time_text};
use crate::cli::client::{Client, Response};
use crate::ingest::Points;
use crate::ingest::messages::read::{
    ChunkedResponse, ChunkedSeries, LabelMatcher, Query, ReadRequest, STREAMED_CHUNKS,
};
use crate::ingest::messages::v1::Label;
use crate::model::{Labels, Matcher, TimeRange};
use crate::tsdb::chunk;

/// Prometheus ends a frame at 1 MiB by default.
const MAX_FRAME_BYTES: u64 = 256 << 20;

pub fn copy(source: &Client, scope: &Scope, batcher: &mut Batcher<'_>) -> Result<()> {
    let metrics = |range| scope.metrics(source, range);
    each_day(scope.askable_range(), metrics, |day, metrics| {
        batcher.reach(time_text(day.first));
        metrics.iter().try_for_each(|metric| {
            read(source, &scope.of_metric(metric), day, |labels, points| {
                let labels = batcher.naming.apply(labels, &Labels::default());
                labels.map_or(Ok(()), |labels| batcher.series(&labels, points))
            })
        })
    })
}

/// A long series may be visited in several pieces, by rising time.
pub fn read(
    source: &Client,
    matchers: &[Matcher],
    range: TimeRange,
    mut visit: impl FnMut(Labels, &Points) -> Result<()>,
) -> Result<()> {
    let context = || format!("remote read from {source}");
    let (mut stream, mut points) =
        (ask(source, matchers, range).with_context(context)?, Points::default());
    while let Some(frame) = next_frame(&mut stream).with_context(context)? {
        for series in &frame.series {
            visit(unpack(series, range, &mut points).with_context(context)?, &points)?;
        }
    }
    Ok(())
}

fn ask(source: &Client, matchers: &[Matcher], range: TimeRange) -> Result<impl BufRead + use<>> {
    let matchers = matchers.iter().map(LabelMatcher::from).collect();
    let queries = vec![Query { start: range.first.0, end: range.last.0, matchers }];
    let request = ReadRequest { queries, response_types: vec![STREAMED_CHUNKS] };
    let body = snap::raw::Encoder::new().compress_vec(&request.encode_to_vec())?;
    let headers = [
        ("content-type", "application/x-protobuf"),
        ("content-encoding", "snappy"),
        ("x-prometheus-remote-read-version", "0.1.0"),
    ];
    let response = source.post_streaming("/api/v1/read", &headers, &body)?;
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let is_stream = kind.is_some_and(|kind| kind.starts_with("application/x-streamed-protobuf"));
    if !is_stream || !response.status().is_success() {
        Response::read(response, Instant::now())?.success()?;
        bail!("it does not stream chunks, as Prometheus has since 2.13; import its data folder");
    }
    Ok(BufReader::new(response))
}

/// A frame is its length, its checksum and a message.
fn next_frame(stream: &mut impl BufRead) -> Result<Option<ChunkedResponse>> {
    if stream.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let (length, mut sum, mut message) = (stream.read_varint::<u64>()?, [0; 4], Vec::new());
    stream.read_exact(&mut sum)?;
    stream.take(length.min(MAX_FRAME_BYTES)).read_to_end(&mut message)?;
    // Prometheus ends the stream with plain text when it fails.
    ensure!(
        crc_fast::crc32_iscsi(&message) == u32::from_be_bytes(sum),
        "the answer breaks off; the server's log may say why"
    );
    Ok(Some(ChunkedResponse::decode(&*message)?))
}

fn unpack(series: &ChunkedSeries, range: TimeRange, points: &mut Points) -> Result<Labels> {
    fn pair(label: &Label) -> Result<(&str, &str)> {
        Ok((str::from_utf8(&label.name)?, str::from_utf8(&label.value)?))
    }
    let labels: Labels = series.labels.iter().map(pair).collect::<Result<_>>()?;
    points.clear();
    for own in &series.chunks {
        let decoded = chunk::decode(own.encoding.try_into().unwrap_or(u8::MAX), &own.data, points);
        decoded.map_err(|cause| anyhow!("a chunk of {labels} {cause}"))?;
    }
    // A server may send whole chunks.
    points.floats.retain(|sample| range.contains(sample.time));
    points.histograms.retain(|sample| range.contains(sample.time));
    Ok(labels)
}
