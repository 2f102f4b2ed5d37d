//! A message on the wire: a flag that says whether it is compressed, its length, and its bytes.
//!
//! tonic's own framing is not used, as it lacks snappy, the only compression that Thanos has.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use axum::http::{HeaderMap, HeaderName};
use prost::Message;

use crate::api::app::Call;
use crate::api::error::{ApiError, ErrorKind};

pub const ENCODING: HeaderName = HeaderName::from_static("grpc-encoding");
pub const HEADER_BYTES: usize = 5;
/// A message that fits one packet gains nothing from compression.
const LEAST_COMPRESSED: usize = 1024;
/// Thanos sends a query's plan in JSON beside its text, and that is a few times as long.
const REQUEST_PER_QUERY_BYTE: usize = 8;

/// What a client compresses its request with. The reply uses the same.
#[derive(Clone, Copy, PartialEq, Default)]
pub enum Compression {
    #[default]
    Identity,
    Gzip,
    Snappy,
    Zstd,
}

impl Compression {
    pub const NAMES: &str = "identity,gzip,snappy,zstd";

    /// `None` if the request names one that is not among [`NAMES`](Self::NAMES).
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        match headers.get(ENCODING).map(|name| name.as_bytes()) {
            None | Some(b"identity") => Some(Self::Identity),
            Some(b"gzip") => Some(Self::Gzip),
            Some(b"snappy") => Some(Self::Snappy),
            Some(b"zstd") => Some(Self::Zstd),
            Some(_) => None,
        }
    }

    /// Appends the message's frame.
    pub fn frame(self, message: &[u8], out: &mut Vec<u8>) -> Result<(), ApiError> {
        let used = if message.len() < LEAST_COMPRESSED { Self::Identity } else { self };
        let start = out.len() + HEADER_BYTES;
        out.extend([(used != Self::Identity).into(), 0, 0, 0, 0]);
        used.compress(message, out).map_err(ApiError::internal)?;
        let length = u32::try_from(out.len() - start)
            .map_err(|_| ErrorKind::Execution.because("the reply is too large for one message"))?;
        out[start - size_of::<u32>()..start].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }

    fn compress(self, message: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Identity => out.write_all(message),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::fast());
                encoder.write_all(message).and_then(|()| encoder.try_finish())
            }
            Self::Snappy => {
                let mut encoder = snap::write::FrameEncoder::new(out);
                encoder.write_all(message).and_then(|()| encoder.flush())
            }
            Self::Zstd => zstd::stream::copy_encode(message, out, 1),
        }
    }

    /// The one message of a request's body, if it has at most `limit` bytes.
    pub fn unframe(self, body: &[u8], limit: usize) -> Result<Cow<'_, [u8]>, ApiError> {
        let (is_compressed, bytes) = split(body)?;
        let unreadable =
            |cause| ApiError::bad_data(format_args!("cannot decompress the request: {cause}"));
        let decoder: Box<dyn Read> = match (is_compressed, self) {
            (false, _) => return Ok(bytes.into()),
            (true, Self::Identity) => {
                return Err(ApiError::bad_data("a compressed message needs grpc-encoding"));
            }
            (true, Self::Gzip) => Box::new(flate2::read::GzDecoder::new(bytes)),
            (true, Self::Snappy) => Box::new(snap::read::FrameDecoder::new(bytes)),
            (true, Self::Zstd) => Box::new(zstd::Decoder::with_buffer(bytes).map_err(unreadable)?),
        };
        let mut message = Vec::new();
        decoder.take(limit as u64 + 1).read_to_end(&mut message).map_err(unreadable)?;
        if message.len() > limit {
            let cause = format_args!("the request is larger than the limit of {limit} bytes");
            return Err(ErrorKind::TooLarge.because(cause));
        }
        Ok(message.into())
    }
}

/// Whether the one message of a body is compressed, and its bytes.
pub fn split(body: &[u8]) -> Result<(bool, &[u8]), ApiError> {
    match body.split_first_chunk::<HEADER_BYTES>() {
        Some((&[flag @ (0 | 1), ref length @ ..], bytes))
            if u32::from_be_bytes(*length) as usize == bytes.len() =>
        {
            Ok((flag == 1, bytes))
        }
        _ => Err(ApiError::bad_data("the request must be one whole gRPC message")),
    }
}

/// The most bytes of a request that is no write.
pub fn request_limit(call: &Call) -> usize {
    let limits = call.view().map(|view| view.options().limits).unwrap_or_default();
    limits.max_bytes.saturating_mul(REQUEST_PER_QUERY_BYTE)
}

pub fn compression(call: &Call) -> Compression {
    Compression::of(&call.headers).unwrap_or_default()
}

pub fn request<M: Message + Default>(call: &Call) -> Result<M, ApiError> {
    let message = compression(call).unframe(&call.body.bytes, request_limit(call))?;
    M::decode(&*message).map_err(ApiError::bad_data)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::Compression::{Gzip, Identity, Snappy, Zstd};

    #[test]
    fn a_damaged_frame_is_refused_or_stays_within_the_limit() {
        let random = &mut StdRng::seed_from_u64(1);
        let message = Vec::from_iter((0..5000).map(|_| random.random_range(0..4)));
        for compression in [Identity, Gzip, Snappy, Zstd] {
            let mut frame = Vec::new();
            compression.frame(&message, &mut frame).unwrap();
            assert_eq!(compression.unframe(&frame, message.len()).unwrap(), &message[..]);
            assert_eq!(frame.len() < message.len(), compression != Identity);
            assert_eq!(compression.unframe(&frame, 4999).is_err(), compression != Identity);
            for _ in 0..300 {
                let mut damaged = frame.clone();
                let at = random.random_range(0..frame.len()) >> random.random_range(0..12);
                damaged[at] = random.random();
                let read = compression.unframe(&damaged, message.len());
                assert!(read.is_err() || read.is_ok_and(|read| read.len() <= message.len()));
                assert!(compression.unframe(&frame[..at], message.len()).is_err());
            }
        }
    }
}
