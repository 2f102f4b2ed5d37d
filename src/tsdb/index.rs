//! Reads a block's index, of any version: its series, and where their chunks lie.

use super::fields::{Fields, from};
use crate::codec::{Input, Malformed};
use crate::model::{Labels, Millis, TimeRange};

pub const MAGIC: u32 = 0xbaaa_d700;
/// From version 2 on, a series' number is its offset divided by this.
pub const SERIES_ALIGNMENT: usize = 16;
/// Six offsets and a checksum.
const CONTENTS_BYTES: usize = 6 * 8 + 4;

/// It holds no bytes of the file, which each call is given.
pub struct Index {
    /// The offset of each symbol. Version 1 refers to symbols and series by their offsets.
    symbols: Option<Vec<u64>>,
    /// Every series' number, in the order of their labels.
    pub series: Vec<u32>,
}

#[derive(Clone, Copy)]
pub struct ChunkPlace {
    pub range: TimeRange,
    /// The position of its file among the block's, and below that 32 bits of offset.
    pub reference: u64,
}

impl Index {
    /// Fails with the cause.
    pub fn read(file: &[u8]) -> Result<Self, String> {
        let damaged = |part: &'static str| move |Malformed| format!("its {part} is damaged");
        let mut header = Input(file);
        let version = match (header.be32(), header.byte()) {
            (Ok(MAGIC), Ok(version @ 1..=3)) => version,
            (Ok(MAGIC), Ok(version)) => return Err(format!("its version {version} is unknown")),
            _ => return Err("it is no index".into()),
        };
        let [symbols, .., postings] = contents(file).map_err(damaged("table of contents"))?;
        let symbols = symbol_offsets(file, symbols).map_err(damaged("symbol table"))?;
        let series = all_series(file, postings).map_err(damaged("list of series"))?;
        Ok(Self { symbols: (version > 1).then_some(symbols), series })
    }

    /// Gives the series' labels, and fills `chunks`.
    pub fn series(
        &self,
        file: &[u8],
        number: u32,
        chunks: &mut Vec<ChunkPlace>,
    ) -> Result<Labels, Malformed> {
        let alignment = if self.symbols.is_some() { SERIES_ALIGNMENT as u64 } else { 1 };
        let mut entry = from(file, u64::from(number) * alignment)?;
        let length = entry.number()?;
        let mut entry = entry.checked(length)?;
        let count = entry.count()?;
        let mut symbol = || match &self.symbols {
            Some(offsets) => from(file, *offsets.get(entry.number::<usize>()?).ok_or(Malformed)?),
            None => from(file, entry.unsigned()?),
        };
        let pairs = (0..count).map(|_| Ok((symbol()?.text()?, symbol()?.text()?)));
        let labels = pairs.collect::<Result<Labels, Malformed>>()?;

        chunks.clear();
        for _ in 0..entry.count()? {
            let before = chunks.last().copied();
            let first = match before {
                None => entry.signed()?,
                Some(before) => before.range.last.0.wrapping_add_unsigned(entry.unsigned()?),
            };
            let last = first.wrapping_add_unsigned(entry.unsigned()?);
            let reference = match before {
                None => entry.unsigned()?,
                Some(before) => before.reference.wrapping_add_signed(entry.signed()?),
            };
            chunks
                .push(ChunkPlace { range: TimeRange::new(Millis(first), Millis(last)), reference });
        }
        Ok(labels)
    }
}

fn contents(file: &[u8]) -> Result<[u64; 6], Malformed> {
    let mut table = Input(file.last_chunk::<CONTENTS_BYTES>().ok_or(Malformed)?).checked(6 * 8)?;
    let mut offsets = [0; 6];
    offsets.iter_mut().try_for_each(|offset| table.be64().map(|own| *offset = own))?;
    Ok(offsets)
}

fn symbol_offsets(file: &[u8], start: u64) -> Result<Vec<u64>, Malformed> {
    let mut table = from(file, start)?.section()?;
    let (end, count) = (start + 4 + table.0.len() as u64, table.be32()?);
    let offset = |_| {
        let offset = end - table.0.len() as u64;
        table.sized().map(|_| offset)
    };
    (0..count).map(offset).collect()
}

/// They are the postings of the empty label.
fn all_series(file: &[u8], postings_table: u64) -> Result<Vec<u32>, Malformed> {
    let mut table = from(file, postings_table)?.section()?;
    let count = table.be32()?;
    for _ in 0..count {
        let (_, name, value, offset) =
            (table.unsigned()?, table.sized()?, table.sized()?, table.unsigned()?);
        if name.is_empty() && value.is_empty() {
            let mut list = from(file, offset)?.section()?;
            return (0..list.be32()?).map(|_| list.be32()).collect();
        }
    }
    if count == 0 { Ok(Vec::new()) } else { Err(Malformed) }
}
