//! From a request's headers and compressed body to the bytes of its message.

use std::io::Read;

use parking_lot::Mutex;

use super::{Malformed, WriteError};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// A frame may ask for a window of 64 MiB at most; senders use 8 MiB or less.
const ZSTD_WINDOW_BITS: u32 = 26;
/// Snappy's densest element makes 64 bytes out of 3.
const SNAPPY_MAX_RATIO: usize = 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Snappy,
    Zstd,
    Gzip,
}

impl Compression {
    pub fn of_remote_write(header: Option<&str>, body: &[u8]) -> Result<Self, WriteError> {
        match &*header.unwrap_or_default().trim().to_ascii_lowercase() {
            // No snappy block starts so: its first element would be a copy.
            "" if body.starts_with(&ZSTD_MAGIC) => Ok(Self::Zstd),
            "" | "snappy" => Ok(Self::Snappy),
            "zstd" => Ok(Self::Zstd),
            other => Err(WriteError::unsupported("Content-Encoding", other, "snappy, zstd")),
        }
    }

    pub fn of_otlp(header: Option<&str>) -> Result<Self, WriteError> {
        match &*header.unwrap_or_default().trim().to_ascii_lowercase() {
            "" | "identity" => Ok(Self::None),
            "gzip" => Ok(Self::Gzip),
            "zstd" => Ok(Self::Zstd),
            other => Err(WriteError::unsupported("Content-Encoding", other, "gzip, zstd")),
        }
    }

    fn error(self, cause: impl ToString) -> Malformed {
        let encoding = match self {
            Self::None => "identity",
            Self::Snappy => "snappy",
            Self::Zstd => "zstd",
            Self::Gzip => "gzip",
        };
        Malformed::Compression { encoding, cause: cause.to_string() }
    }
}

/// A `Content-Type` in lower case, and its parameters.
pub fn media_type(header: &str) -> (String, impl Iterator<Item = (&str, &str)>) {
    let mut parts = header.split(';');
    let name = parts.next().unwrap_or_default().trim().to_ascii_lowercase();
    let parameters = parts.filter_map(|part| part.split_once('='));
    (name, parameters.map(|(name, value)| (name.trim(), value.trim().trim_matches('"'))))
}

/// How many buffers wait for the next request, and how large one may be. Prometheus's requests
/// are some 300 KiB, and vmagent's up to 8 MiB.
const SPARE_INFLATERS: usize = 8;
const SPARE_INFLATER_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Inflaters(Mutex<Vec<Inflater>>);

/// An inflater that goes back when this is dropped.
pub struct Lent<'a>(Inflater, &'a Inflaters);

impl Inflaters {
    /// The one that was used last, whose buffer is most likely in the cache.
    pub fn lend(&self) -> Lent<'_> {
        Lent(self.0.lock().pop().unwrap_or_default(), self)
    }
}

impl Lent<'_> {
    pub fn inflate<'a>(
        &'a mut self,
        compression: Compression,
        body: &'a [u8],
        limit: usize,
    ) -> Result<&'a [u8], Malformed> {
        self.0.inflate(compression, body, limit)
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        let Self(inflater, Inflaters(spare)) = self;
        let mut spare = spare.lock();
        if spare.len() < SPARE_INFLATERS && inflater.footprint() <= SPARE_INFLATER_BYTES {
            spare.push(std::mem::take(inflater));
        }
    }
}

/// Decompresses request after request into one buffer.
#[derive(Default)]
struct Inflater {
    buffer: Vec<u8>,
    zstd: Option<zstd::zstd_safe::DCtx<'static>>,
}

impl Inflater {
    /// The memory that it keeps between requests.
    fn footprint(&self) -> usize {
        self.buffer.capacity() + self.zstd.as_ref().map_or(0, |context| context.sizeof())
    }

    fn inflate<'a>(
        &'a mut self,
        compression: Compression,
        body: &'a [u8],
        limit: usize,
    ) -> Result<&'a [u8], Malformed> {
        let too_large = Malformed::TooLarge { limit };
        let message = match compression {
            Compression::None => body,
            Compression::Snappy => {
                let size = snap::raw::decompress_len(body).map_err(|e| compression.error(e))?;
                if size > limit {
                    return Err(too_large);
                }
                self.snappy(body, size)?
            }
            Compression::Zstd => {
                let declared = zstd::zstd_safe::get_frame_content_size(body).ok().flatten();
                if declared.is_some_and(|size| size > limit as u64) {
                    return Err(too_large);
                }
                self.zstd(body, limit).map_err(|cause| compression.error(cause))?
            }
            Compression::Gzip => {
                let decoder = flate2::bufread::MultiGzDecoder::new(body);
                read_past(decoder, limit, &mut self.buffer).map_err(|e| compression.error(e))?
            }
        };
        if message.len() > limit { Err(too_large) } else { Ok(message) }
    }

    fn snappy(&mut self, body: &[u8], size: usize) -> Result<&[u8], Malformed> {
        if size / SNAPPY_MAX_RATIO > body.len() {
            return Err(Compression::Snappy.error("it is too short for the size that it declares"));
        }
        // The buffer never shrinks here, so that it need not be cleared.
        self.buffer.resize(size.max(self.buffer.len()), 0);
        let message = &mut self.buffer[..size];
        let decoded = snap::raw::Decoder::new().decompress(body, message);
        decoded.map_err(|cause| Compression::Snappy.error(cause))?;
        Ok(message)
    }

    fn zstd(&mut self, body: &[u8], limit: usize) -> std::io::Result<&[u8]> {
        // A context that stopped inside a frame is not put back.
        let mut context = self.zstd.take().unwrap_or_default();
        let mut decoder = zstd::Decoder::with_context(body, &mut context);
        decoder.window_log_max(ZSTD_WINDOW_BITS)?;
        let message = read_past(decoder, limit, &mut self.buffer)?;
        self.zstd = (message.len() <= limit).then_some(context);
        Ok(message)
    }
}

/// Reads to the end, or to one byte past `limit`.
fn read_past(reader: impl Read, limit: usize, buffer: &mut Vec<u8>) -> std::io::Result<&[u8]> {
    buffer.clear();
    reader.take((limit as u64).saturating_add(1)).read_to_end(buffer)?;
    Ok(buffer)
}
