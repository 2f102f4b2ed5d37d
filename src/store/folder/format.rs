//! The header that every file starts with, and the small files that are written whole.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Disk;
use crate::store::{Damage, DiskError, OpenError};

#[cfg(target_endian = "big")]
compile_error!("the store reads and writes its records in place, as little-endian");

pub const VERSION: u32 = 2;
pub const HEADER_BYTES: usize = 16;

/// Says which kind of file it is.
pub type Magic = [u8; 8];

fn header_of(magic: Magic, version: u32) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..8].copy_from_slice(&magic);
    header[8..12].copy_from_slice(&version.to_le_bytes());
    let checksum = crc_fast::crc32_iso_hdlc(&header[..12]);
    header[12..].copy_from_slice(&checksum.to_le_bytes());
    header
}

pub fn header(magic: Magic) -> [u8; HEADER_BYTES] {
    header_of(magic, VERSION)
}

/// Checks the header at the start of `bytes`, and returns its version.
pub fn check_header(file: &Path, bytes: &[u8], magic: Magic) -> Result<u32, OpenError> {
    let version = bytes.get(8..12).map_or(0, bytemuck::pod_read_unaligned);
    if version == 0 || !bytes.starts_with(&header_of(magic, version)) {
        return Err(Damage::new(file, 0, "its header is not valid").into());
    }
    if version > VERSION {
        return Err(OpenError::NewerFormat { file: file.to_owned(), version });
    }
    Ok(version)
}

/// Replaces a file with the header, the checksum of `value` as JSON, and that JSON.
pub fn write_document(
    disk: &Disk,
    file: &Path,
    magic: Magic,
    value: &impl Serialize,
) -> Result<(), DiskError> {
    let json = serde_json::to_vec(value).map_err(|e| DiskError::new("encode", file, e.into()))?;
    disk.replace(
        file,
        &[&header(magic)[..], &crc_fast::crc32_iso_hdlc(&json).to_le_bytes(), &json].concat(),
    )
}

/// None if there is no such file.
pub fn read_document<T: DeserializeOwned>(
    file: &Path,
    magic: Magic,
) -> Result<Option<T>, OpenError> {
    let bytes = match std::fs::read(file).map_err(DiskError::of("read", file)) {
        Err(error) if error.is_not_found() => return Ok(None),
        read => read?,
    };
    check_header(file, &bytes, magic)?;
    let damage = |problem| Damage::new(file, HEADER_BYTES as u64, problem);
    let (_, json) = bytes[HEADER_BYTES..]
        .split_first_chunk()
        .filter(|(checksum, json)| u32::from_le_bytes(**checksum) == crc_fast::crc32_iso_hdlc(json))
        .ok_or_else(|| damage(Damage::CHECKSUM))?;
    Ok(serde_json::from_slice(json).map_err(|_| damage(Damage::MALFORMED))?)
}
