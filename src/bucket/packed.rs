//! Values as JSON, compressed by zstd with its checksum.

use std::io::{self, BufWriter};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn pack(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 0)?;
    encoder.include_checksum(true)?;
    serde_json::to_writer(BufWriter::new(&mut encoder), value)?;
    encoder.finish()
}

/// None if the bytes are damaged, or are those of another kind of value.
pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    serde_json::from_slice(&zstd::decode_all(bytes).ok()?).ok()
}
