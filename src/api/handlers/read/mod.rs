//! Remote read: raw samples for a Prometheus or a Thanos sidecar, as one message or as a stream.

mod found;

use axum::body::Body;
use axum::http::HeaderValue;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, WARNING};
use axum::response::IntoResponse;
use prost::Message;

pub use found::{Found, matchers};

use crate::api::app::Call;
use crate::api::error::{ApiError, ErrorKind};
use crate::api::reply::{Document, Reply, Rows};
use crate::engine::{Held, Lane, RAW_ONLY, View};
use crate::ingest::messages::read::{self, ChunkedResponse, ChunkedSeries, ReadRequest};
use crate::ingest::messages::{Sample, v1};
use crate::model::{Cancel, ExternalLabels, Labels, Millis, Samples, TimeRange};
use crate::tsdb::chunk::Encoded;

/// Prometheus sends one query in a request.
const MOST_QUERIES: usize = 64;
/// A reader takes each frame for a series, so only a huge one is cut. Prometheus refuses 50 MB.
const FRAME_BYTES: usize = 16 << 20;
const STREAM: &str = "application/x-streamed-protobuf; proto=prometheus.ChunkedReadResponse";

pub fn remote_read(call: &Call, cancel: &Cancel) -> Reply {
    let view = call.view()?;
    let request = decode(&call.body.bytes, view.options().limits.max_bytes)?;
    let is_known = |kind: &&i32| [read::SAMPLES, read::STREAMED_CHUNKS].contains(kind);
    let kind = match &request.response_types[..] {
        [] => read::SAMPLES,
        kinds => *kinds.iter().find(is_known).ok_or_else(|| {
            ApiError::bad_data("the request accepts neither samples nor streamed chunks")
        })?,
    };
    let external = ExternalLabels::filling(call.app.settings.load().external_labels.clone());
    let find = |query: &read::Query| {
        let range = TimeRange::new(Millis(query.start), Millis(query.end));
        let found = Found::by(view, &matchers(&query.matchers, cancel)?, range, &external)?;
        found.fetch().map(|()| found)
    };
    let found = request.queries.iter().map(find).collect::<Result<Vec<_>, _>>()?;
    let lacks_samples = found.iter().any(|own| own.lacks_samples);
    let mut reply = if kind == read::SAMPLES {
        all_samples(&found, view, cancel)?
    } else {
        let content_type = HeaderValue::from_static(STREAM);
        Document { content_type, head: Vec::new(), rows: Frames(found), tail: Vec::new() }
            .send(call, Lane::Heavy)?
    };
    // The protocol has no place for a warning.
    if let Some(Ok(text)) = lacks_samples.then(|| format!("299 promgrid \"{RAW_ONLY}\"").try_into())
    {
        reply.headers_mut().insert(WARNING, text);
    }
    Ok(reply)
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

/// One message, which is held whole and so must fit the memory for queries.
fn all_samples(found: &[Found], view: &View, cancel: &Cancel) -> Reply {
    let (mut message, mut memory) = (Vec::new(), view.budget().reserve(0)?);
    for found in found {
        let mut result = Vec::new();
        found.read_all(|labels, samples| {
            cancel.check()?;
            prost::encoding::message::encode(1, &time_series(labels, samples), &mut result);
            // It is copied into the message, and that is compressed.
            Ok(memory.grow_to(3 * (message.len() + result.len()))?)
        })?;
        prost::encoding::bytes::encode(1, &result, &mut message);
    }
    let body = snap::raw::Encoder::new().compress_vec(&message);
    let body = body.map_err(|_| {
        ErrorKind::Execution.because("the reply is too large: ask for streamed chunks")
    })?;
    memory.shrink_to(body.capacity());
    let headers = [(CONTENT_TYPE, "application/x-protobuf"), (CONTENT_ENCODING, "snappy")];
    Ok((headers, lend(view, Held { value: body, memory })).into_response())
}

/// Sends a reply in pieces, so that its memory can be taken back from a slow reader.
fn lend(view: &View, reply: Held<Vec<u8>>) -> Body {
    const PIECE_BYTES: usize = 64 << 10;
    let length = reply.len();
    let loan = view.lend(reply, length);
    let pieces = (0..length).step_by(PIECE_BYTES).map(move |start| {
        loan.sent(PIECE_BYTES);
        let piece = loan.with(|reply| reply[start..length.min(start + PIECE_BYTES)].to_vec());
        piece.ok_or("the reply was read too slowly")
    });
    Body::from_stream(futures_util::stream::iter(pieces))
}

fn time_series(labels: &Labels, samples: &Samples) -> v1::TimeSeries {
    let float =
        |(time, &value): (&Millis, _)| Sample { value, timestamp: time.0, start_timestamp: 0 };
    v1::TimeSeries {
        labels: labels.iter().map(Into::into).collect(),
        samples: samples.times.iter().zip(&samples.values).map(float).collect(),
        histograms: samples.histograms.iter().map(Into::into).collect(),
        exemplars: Vec::new(),
    }
}

/// The series of all queries, one after the other.
struct Frames(Vec<Found>);

impl Frames {
    /// The position of the query that a row belongs to, and the row's position among its series.
    fn locate(&self, mut row: usize) -> (usize, usize) {
        let mut query = 0;
        while row >= self.0[query].count() {
            (query, row) = (query + 1, row - self.0[query].count());
        }
        (query, row)
    }
}

impl Rows for Frames {
    const SEPARATOR: &[u8] = b"";

    fn count(&self) -> usize {
        self.0.iter().map(Found::count).sum()
    }

    fn size(&self, row: usize) -> usize {
        let (query, position) = self.locate(row);
        self.0[query].sample_bytes() + self.0[query].label_bytes(position)
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), ApiError> {
        let (query, position) = self.locate(row);
        let found = &self.0[query];
        let sent = |Encoded { first, last, encoding, data }| read::Chunk {
            first: first.0,
            last: last.0,
            encoding: encoding.into(),
            data,
        };
        let mut chunks = found.chunks(position)?.into_iter().map(sent).peekable();
        while chunks.peek().is_some() {
            let labels = found.labels(position).iter().map(Into::into).collect();
            let (mut series, mut bytes) = (ChunkedSeries { labels, chunks: Vec::new() }, 0);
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
