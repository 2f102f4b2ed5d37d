//! The files of a log, and the records in their pages.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::codec::{Input, Malformed};
use crate::tsdb::Damage;
use crate::tsdb::fields::checksum;

const PAGE_BYTES: u64 = 32 << 10;
/// A record is one scrape or one request. This is a whole segment.
const MAX_RECORD_BYTES: usize = 128 << 20;

/// A fragment's first byte has its place in the record, and the record's compression.
const PLACE: u8 = 0b111;
const WHOLE: u8 = 1;
const FIRST: u8 = 2;
const MIDDLE: u8 = 3;
const LAST: u8 = 4;
const SNAPPY: u8 = 1 << 3;
const ZSTD: u8 = 1 << 4;

/// Held open, so that it can be read twice even if a running Prometheus removes it.
pub struct Segment {
    pub path: PathBuf,
    file: File,
    /// What it held when it was opened.
    length: u64,
    /// Only the newest may end in the middle of a record, which was then never acknowledged.
    is_newest: bool,
}

/// The newest checkpoint's segments, and those after it.
pub fn open(folder: &Path, damage: &mut Vec<Damage>) -> Vec<Segment> {
    let mut listed = |folder: &Path, prefix: &str| {
        numbered(folder, prefix).unwrap_or_else(|error| {
            damage.push(Damage::new(folder.display(), error));
            Vec::new()
        })
    };
    let checkpoint = listed(folder, "checkpoint.").pop();
    let mut paths = checkpoint.as_ref().map_or(Vec::new(), |(_, path)| listed(path, ""));
    let mut later = listed(folder, "");
    let mut previous = checkpoint.map(|(number, _)| number);
    later.retain(|(number, _)| Some(*number) > previous);
    for (number, _) in &later {
        if let Some(missing) =
            previous.replace(*number).map(|own| own + 1).filter(|own| own < number)
        {
            damage
                .push(Damage::new(folder.join(format!("{missing:08}")).display(), "it is missing"));
        }
    }
    paths.append(&mut later);
    let (count, mut segments) = (paths.len(), Vec::new());
    for (place, (_, path)) in paths.into_iter().enumerate() {
        match File::open(&path).and_then(|file| Ok((file.metadata()?.len(), file))) {
            Ok((length, file)) => {
                segments.push(Segment { path, file, length, is_newest: place + 1 == count });
            }
            Err(error) => damage.push(Damage::new(path.display(), error)),
        }
    }
    segments
}

fn numbered(folder: &Path, prefix: &str) -> io::Result<Vec<(u64, PathBuf)>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str()?.strip_prefix(prefix));
        found.extend(name.and_then(|name| name.parse().ok()).map(|number| (number, path.clone())));
    }
    found.sort();
    Ok(found)
}

/// Reads a segment's records. After damage it goes on with the next page.
pub struct Records<'a> {
    segment: &'a Segment,
    page: Vec<u8>,
    /// Of the page in the file, and of the next fragment in the page.
    page_start: u64,
    position: usize,
    /// Whether the fragments that come next may belong to a record whose start was lost.
    is_lost: bool,
    stored: Vec<u8>,
    inflated: Vec<u8>,
}

impl Segment {
    pub fn records(&self) -> Records<'_> {
        let (page, page_start, position, is_lost, stored, inflated) = Default::default();
        Records { segment: self, page, page_start, position, is_lost, stored, inflated }
    }
}

impl Records<'_> {
    /// Lets `decode` read the next record. `None` at the end of the segment.
    pub fn next<T>(
        &mut self,
        decode: impl FnOnce(Input<'_>) -> Result<T, Malformed>,
    ) -> Option<Result<T, Damage>> {
        let path = self.segment.path.display();
        let flags = match self.assemble().transpose()? {
            Ok(flags) => flags,
            Err(problem) => {
                (self.position, self.is_lost) = (self.page.len(), true);
                return Some(Err(Damage::new(path, problem)));
            }
        };
        let end = self.page_start + self.position as u64;
        let decoded = self.inflate(flags).and_then(|record| decode(Input(record)));
        Some(
            decoded
                .map_err(|_| Damage::new(path, format!("the record before byte {end} is damaged"))),
        )
    }

    /// Gathers a record's fragments, and gives the flags of the last.
    fn assemble(&mut self) -> Result<Option<u8>, String> {
        self.stored.clear();
        let mut has_begun = false;
        loop {
            // Zeros fill the rest of a page.
            if self.page[self.position..].iter().all(|byte| *byte == 0) {
                match self.turn_page().map_err(|error| error.to_string())? {
                    true => continue,
                    false if has_begun && !self.segment.is_newest => {
                        return Err("it ends in the middle of a record".into());
                    }
                    false => return Ok(None),
                }
            }
            let offset = self.page_start + self.position as u64;
            let damaged = || format!("it is damaged from byte {offset} to the end of that page");
            let mut rest = Input(&self.page[self.position..]);
            let Ok((flags, sum, data)) = fragment(&mut rest) else {
                let is_torn = self.segment.is_newest && (self.page.len() as u64) < PAGE_BYTES;
                return if is_torn { Ok(None) } else { Err(damaged()) };
            };
            self.position = self.page.len() - rest.0.len();
            match (flags & PLACE, has_begun) {
                _ if sum != checksum(data) => return Err(damaged()),
                (MIDDLE | LAST, false) if self.is_lost => continue,
                (WHOLE | FIRST, false) | (MIDDLE | LAST, true) => self.stored.extend(data),
                _ => return Err(damaged()),
            }
            (has_begun, self.is_lost) = (true, false);
            if matches!(flags & PLACE, WHOLE | LAST) {
                return Ok(Some(flags));
            }
        }
    }

    fn turn_page(&mut self) -> io::Result<bool> {
        use std::os::unix::fs::FileExt;
        self.page_start += self.page.len() as u64;
        self.page.resize(PAGE_BYTES.min(self.segment.length - self.page_start) as usize, 0);
        self.position = 0;
        self.segment.file.read_exact_at(&mut self.page, self.page_start)?;
        Ok(!self.page.is_empty())
    }

    fn inflate(&mut self, flags: u8) -> Result<&[u8], Malformed> {
        self.inflated.clear();
        if flags & SNAPPY != 0 {
            let length = snap::raw::decompress_len(&self.stored).ok();
            self.inflated
                .resize(length.filter(|own| *own <= MAX_RECORD_BYTES).ok_or(Malformed)?, 0);
            let mut snappy = snap::raw::Decoder::new();
            snappy.decompress(&self.stored, &mut self.inflated).map_err(|_| Malformed)?;
        } else if flags & ZSTD != 0 {
            let length = zstd::Decoder::with_buffer(&*self.stored).and_then(|zstd| {
                zstd.take(MAX_RECORD_BYTES as u64 + 1).read_to_end(&mut self.inflated)
            });
            length.ok().filter(|length| *length <= MAX_RECORD_BYTES).ok_or(Malformed)?;
        } else {
            return Ok(&self.stored);
        }
        Ok(&self.inflated)
    }
}

/// Its flags, its checksum and its data.
fn fragment<'a>(page: &mut Input<'a>) -> Result<(u8, [u8; 4], &'a [u8]), Malformed> {
    let (flags, length, sum) = (page.byte()?, u16::from_be_bytes(page.array()?), page.array()?);
    Ok((flags, sum, page.take(length.into())?))
}
