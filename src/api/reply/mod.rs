//! Replies in Prometheus's JSON, written straight to bytes.

mod gzip;
mod json;
mod rows;
mod series;
mod value;

use std::io;

use axum::body::{Body, Bytes};
use axum::http::HeaderValue;
use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, VARY};
use axum::response::Response;
use serde::Serialize;

pub use json::{push_json, push_labels, push_quoted_float, push_time};
pub use rows::{Document, Rows};
pub use series::SeriesList;
pub use value::query_document;

use super::app::Call;
use super::error::ApiError;
use crate::engine::{AccuracyReport, Held, Lane};
use crate::model::Reservation;

pub type Reply = Result<Response, ApiError>;

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// A reply that fits one packet gains nothing from compression.
const LEAST_COMPRESSED: usize = 1024;
/// A reply of this size goes into the socket at once, and is within what a connection may buffer.
const UNCOUNTED_BYTES: usize = 64 << 10;

/// Comes before the value of `data`.
pub const SUCCESS: &[u8] = br#"{"status":"success","data":"#;

/// What follows the value of `data`.
#[derive(Default)]
pub struct Notes {
    pub warnings: Vec<String>,
    pub infos: Vec<String>,
    pub accuracy: Option<AccuracyReport>,
}

impl Notes {
    /// How many of `found` results to return, with a warning if that is not all.
    pub fn limit(&mut self, found: usize, limit: Option<usize>) -> usize {
        let kept = limit.map_or(found, |limit| limit.min(found));
        if kept < found {
            self.warnings.push("results truncated due to limit".into());
        }
        kept
    }

    /// Appends them, and closes the reply.
    pub fn finish(&self, out: &mut Vec<u8>) {
        for (key, lines) in [(r#","warnings":"#, &self.warnings), (r#","infos":"#, &self.infos)] {
            if !lines.is_empty() {
                out.extend_from_slice(key.as_bytes());
                push_json(out, lines);
            }
        }
        if let Some(accuracy) = &self.accuracy {
            out.extend_from_slice(br#","accuracy":"#);
            push_json(out, accuracy);
        }
        out.push(b'}');
    }
}

impl Call {
    /// A success that holds `data`.
    pub fn reply(&self, data: &impl Serialize) -> Reply {
        self.reply_beside(data, None::<(_, ())>)
    }

    /// With one more key at the top, whose value is small.
    pub fn reply_beside(
        &self,
        data: &impl Serialize,
        more: Option<(&str, impl Serialize)>,
    ) -> Reply {
        let mut body = Charged { call: self, bytes: SUCCESS.to_vec(), memory: Ok(None) };
        let written = json::write_json(&mut body, data);
        let (mut body, memory) = (body.bytes, body.memory?);
        written.map_err(ApiError::internal)?;
        if let Some((key, value)) = more {
            body.extend_from_slice(format!(r#","{key}":"#).as_bytes());
            push_json(&mut body, &value);
        }
        body.push(b'}');
        match memory {
            Some(memory) if body.len() > rows::PORTION_BYTES => {
                let (rows, head, tail) = (Held { value: body, memory }, Vec::new(), Vec::new());
                Document { content_type: JSON, head, rows, tail }.send(self, Lane::Status)
            }
            memory => self.reply_as(JSON, body, memory),
        }
    }

    /// The memory that a reply of this size holds until its client has read it.
    fn reserve_for_reply(&self, bytes: usize) -> Result<Option<Reservation>, ApiError> {
        if bytes <= UNCOUNTED_BYTES {
            return Ok(None);
        }
        Ok(Some(self.view()?.budget().reserve(bytes)?))
    }

    pub fn reply_as(
        &self,
        content_type: HeaderValue,
        body: Vec<u8>,
        memory: Option<Reservation>,
    ) -> Reply {
        let is_gzip = body.len() >= LEAST_COMPRESSED && self.accepts_gzip();
        let body = if is_gzip { gzip::whole(&body).map_err(ApiError::internal)? } else { body };
        let body = match memory {
            Some(memory) => Bytes::from_owner(Held { value: body, memory }),
            None => body.into(),
        };
        Ok(response(content_type, is_gzip, body.into()))
    }

    fn accepts_gzip(&self) -> bool {
        self.header(ACCEPT_ENCODING).unwrap_or_default().split(',').any(|coding| {
            let (name, weight) = coding.split_once(';').unwrap_or((coding, ""));
            name.trim().eq_ignore_ascii_case("gzip")
                && weight.trim().trim_start_matches("q=").parse() != Ok(0.0)
        })
    }
}

/// A reply that is being written, and that stops growing once memory is refused.
struct Charged<'a> {
    call: &'a Call,
    bytes: Vec<u8>,
    memory: Result<Option<Reservation>, ApiError>,
}

impl io::Write for Charged<'_> {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        let needed = (self.bytes.len() + more.len()).next_multiple_of(UNCOUNTED_BYTES);
        match &mut self.memory {
            Ok(None) => self.memory = self.call.reserve_for_reply(needed),
            Ok(Some(memory)) => {
                if let Err(refusal) = memory.grow_to(needed) {
                    self.memory = Err(refusal.into());
                }
            }
            Err(_) => return Err(io::ErrorKind::OutOfMemory.into()),
        }
        self.bytes.write(more)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl AsRef<[u8]> for Held<Vec<u8>> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

fn response(content_type: HeaderValue, is_gzip: bool, body: Body) -> Response {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, content_type);
    if is_gzip {
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        headers.insert(VARY, ACCEPT_ENCODING.into());
    }
    response
}
