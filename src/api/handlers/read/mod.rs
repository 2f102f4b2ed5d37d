//! Remote read: raw samples for a Prometheus or a Thanos sidecar, as one message or as a stream.

mod chunks;

use axum::http::HeaderValue;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::response::IntoResponse;
use prost::Message;

use super::lookup::reserve_for_series;
use crate::api::app::Call;
use crate::api::error::{ApiError, ErrorKind};
use crate::api::lanes::Lane;
use crate::api::reply::{Document, Reply, Rows};
use crate::engine::Engine;
use crate::ingest::messages::read::{self, ChunkedResponse, ChunkedSeries, ReadRequest};
use crate::ingest::messages::{Sample, v1};
use crate::model::{Cancel, Labels, MatchOp, Matcher, Millis, Reservation, Samples, TimeRange};
use crate::store::Selection;

/// Prometheus sends one query in a request.
const MOST_QUERIES: usize = 64;
/// A reader takes each frame for a series, so only a huge one is cut. Prometheus refuses 50 MB.
const FRAME_BYTES: usize = 16 << 20;
/// What a float takes while it is decoded, in a chunk and in its frame.
const SAMPLE_BYTES: usize = 24;

pub fn remote_read(call: &Call, cancel: &Cancel) -> Reply {
    let engine = call.engine()?;
    let request = decode(&call.body.bytes, engine.options().limits.max_bytes)?;
    let is_known = |kind: &&i32| [read::SAMPLES, read::STREAMED_CHUNKS].contains(kind);
    let kind = match &request.response_types[..] {
        [] => read::SAMPLES,
        kinds => *kinds.iter().find(is_known).ok_or_else(|| {
            ApiError::bad_data("the request accepts neither samples nor streamed chunks")
        })?,
    };
    let external = call.app.settings.load().external_labels.clone();
    let found = request.queries.iter().map(|query| Found::by(query, engine, &external, cancel));
    let found = found.collect::<Result<Vec<_>, _>>()?;
    if kind == read::SAMPLES {
        return all_samples(&found, engine, cancel);
    }
    const STREAM: &str = "application/x-streamed-protobuf; proto=prometheus.ChunkedReadResponse";
    let content_type = HeaderValue::from_static(STREAM);
    Document { content_type, head: Vec::new(), rows: Frames(found), tail: Vec::new() }
        .send(call, Lane::Heavy)
}

/// `limit` is that on a query's text, which bounds the regexes here too.
fn decode(body: &[u8], limit: usize) -> Result<ReadRequest, ApiError> {
    let not_snappy =
        |cause| ApiError::bad_data(format_args!("cannot decompress the request: {cause}"));
    if snap::raw::decompress_len(body).map_err(not_snappy)? > limit {
        return Err(ApiError::bad_data(format_args!(
            "the request is larger than the limit of {limit} bytes"
        )));
    }
    let message = snap::raw::Decoder::new().decompress_vec(body).map_err(not_snappy)?;
    let request = ReadRequest::decode(&*message).map_err(ApiError::bad_data)?;
    if request.queries.len() > MOST_QUERIES {
        return Err(ApiError::bad_data(format_args!("a request may hold {MOST_QUERIES} queries")));
    }
    Ok(request)
}

/// The series of one query.
struct Found {
    selection: Selection,
    range: TimeRange,
    /// In the order of their labels, each with its row.
    series: Vec<(Labels, usize)>,
    external: Labels,
    /// About what one of them takes while it is encoded.
    series_bytes: usize,
    _memory: [Reservation; 2],
}

impl Found {
    fn by(
        query: &read::Query,
        engine: &Engine,
        external: &Labels,
        cancel: &Cancel,
    ) -> Result<Self, ApiError> {
        let range = TimeRange::new(Millis(query.start), Millis(query.end));
        let matchers = matchers(query, external, cancel)?;
        let labels = reserve_for_series(engine, std::slice::from_ref(&matchers), range, None)?;
        let selection = engine.store().select(&matchers, range)?;
        let samples = engine.store().estimate(&matchers, range).samples as usize;
        let series_bytes = samples / selection.len().max(1) * SAMPLE_BYTES;
        let _memory = [labels, engine.budget().reserve(series_bytes)?];
        let mut series =
            Vec::from_iter((0..selection.len()).map(|row| (selection.labels(row), row)));
        series.sort_unstable();
        if let Some(&(_, row)) = series.first() {
            // This fetches from a bucket, and so fails while a failure can still be told.
            selection.reader().read(row, range)?;
        }
        Ok(Self { selection, range, series, external: external.clone(), series_bytes, _memory })
    }

    /// A series' own label wins over an external one.
    fn labels(&self, own: &Labels) -> Vec<v1::Label> {
        Labels::from_iter(self.external.iter().chain(own.iter())).iter().map(Into::into).collect()
    }
}

/// A reader names this server by its external labels, which no stored series has.
fn matchers(
    query: &read::Query,
    external: &Labels,
    cancel: &Cancel,
) -> Result<Vec<Matcher>, ApiError> {
    let mut weight = 0;
    let matcher = |read::LabelMatcher { op, name, value }: &_| {
        cancel.check()?;
        let op = *read::MATCH_OPS
            .get(*op as usize)
            .ok_or_else(|| ApiError::bad_data("unknown type of matcher"))?;
        let value = if op == MatchOp::Equal && external.get(name) == value { "" } else { value };
        let matcher = Matcher::new(name, op, value).map_err(ApiError::bad_data)?;
        weight += matcher.weight();
        let is_light = weight <= crate::model::MAX_REGEX_WEIGHT;
        is_light.then_some(matcher).ok_or_else(|| ApiError::bad_data("the regexes are too large"))
    };
    query.matchers.iter().map(matcher).collect()
}

/// One message, which is held whole and so must fit the memory for queries.
fn all_samples(found: &[Found], engine: &Engine, cancel: &Cancel) -> Reply {
    let (mut message, mut memory) = (Vec::new(), engine.budget().reserve(0)?);
    for found in found {
        let (mut result, mut reader) = (Vec::new(), found.selection.reader());
        for (labels, row) in &found.series {
            cancel.check()?;
            if let Some(series) = time_series(found.labels(labels), reader.read(*row, found.range)?)
            {
                prost::encoding::message::encode(1, &series, &mut result);
                // It is copied into the message, and that is compressed.
                memory.grow_to(3 * (message.len() + result.len()))?;
            }
        }
        prost::encoding::bytes::encode(1, &result, &mut message);
    }
    let body = snap::raw::Encoder::new().compress_vec(&message);
    let body = body.map_err(|_| {
        ErrorKind::Execution.because("the reply is too large: ask for streamed chunks")
    })?;
    let body = axum::body::Bytes::from_owner(Held { bytes: body, _memory: memory });
    Ok(([(CONTENT_TYPE, "application/x-protobuf"), (CONTENT_ENCODING, "snappy")], body)
        .into_response())
}

/// A reply that counts against the memory for queries until its client has read it.
struct Held {
    bytes: Vec<u8>,
    _memory: Reservation,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn time_series(labels: Vec<v1::Label>, samples: &Samples) -> Option<v1::TimeSeries> {
    let float =
        |(time, &value): (&Millis, _)| Sample { value, timestamp: time.0, start_timestamp: 0 };
    (!samples.times.is_empty() || !samples.histograms.is_empty()).then(|| v1::TimeSeries {
        labels,
        samples: samples.times.iter().zip(&samples.values).map(float).collect(),
        histograms: samples.histograms.iter().map(Into::into).collect(),
        exemplars: Vec::new(),
    })
}

/// The series of all queries, one after the other.
struct Frames(Vec<Found>);

impl Frames {
    /// The position of the query that a row belongs to, and the row's position among its series.
    fn locate(&self, mut row: usize) -> (usize, usize) {
        let mut query = 0;
        while row >= self.0[query].series.len() {
            (query, row) = (query + 1, row - self.0[query].series.len());
        }
        (query, row)
    }
}

impl Rows for Frames {
    const SEPARATOR: &[u8] = b"";

    fn count(&self) -> usize {
        self.0.iter().map(|found| found.series.len()).sum()
    }

    fn size(&self, row: usize) -> usize {
        let (query, position) = self.locate(row);
        self.0[query].series_bytes + 2 * self.0[query].series[position].0.as_bytes().len()
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), ApiError> {
        let (query, position) = self.locate(row);
        let (found, (labels, row)) = (&self.0[query], &self.0[query].series[position]);
        let chunks = chunks::encode(found.selection.reader().read(*row, found.range)?);
        let mut chunks = chunks.map_err(ApiError::internal)?.into_iter().peekable();
        while chunks.peek().is_some() {
            let (mut series, mut bytes) =
                (ChunkedSeries { labels: found.labels(labels), chunks: Vec::new() }, 0);
            while let Some(chunk) = chunks.next_if(|_| bytes < FRAME_BYTES) {
                bytes += chunk.encoded_len();
                series.chunks.push(chunk);
            }
            let frame =
                ChunkedResponse { series: vec![series], query: query as i64 }.encode_to_vec();
            prost::encoding::encode_varint(frame.len() as u64, out);
            out.extend(crc_fast::crc32_iscsi(&frame).to_be_bytes());
            out.extend_from_slice(&frame);
        }
        Ok(())
    }
}
