//! Writes a block that Prometheus 3 reads, from pieces of series in any order.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::chunk::{self, Counts};
use super::fields::checksum;
use super::index::{ChunkPlace, MAGIC, SERIES_ALIGNMENT};
use crate::codec::Output;
use crate::model::{Labels, Millis, Samples, TimeRange};

/// A magic number, the version and padding.
const CHUNKS_HEADER: [u8; 8] = [0x85, 0xbd, 0x40, 0xdd, 1, 0, 0, 0];
/// As in Prometheus.
const CHUNK_FILE_BYTES: u64 = 512 << 20;

/// It holds every series' labels. Chunks wait on disk, as they must end up in the labels' order.
pub struct BlockWriter {
    parent: PathBuf,
    spool: BufWriter<File>,
    spooled: u64,
    series: BTreeMap<Labels, Vec<Spooled>>,
    samples: usize,
}

struct Spooled {
    range: TimeRange,
    offset: u64,
    length: usize,
}

impl BlockWriter {
    /// The block will be a folder in `parent`.
    pub fn new(parent: &Path) -> io::Result<Self> {
        let spool = BufWriter::new(tempfile::tempfile_in(parent)?);
        Ok(Self { parent: parent.into(), spool, spooled: 0, series: BTreeMap::new(), samples: 0 })
    }

    /// A series' pieces come by rising time.
    pub fn add(&mut self, labels: &Labels, samples: &Samples) -> io::Result<()> {
        for chunk in chunk::encode(samples, Counts::AsSent)? {
            let mut bytes = Vec::new();
            bytes.put_unsigned(chunk.data.len() as u64);
            let start = bytes.len();
            bytes.push(chunk.encoding);
            bytes.extend(chunk.data);
            bytes.extend(checksum(&bytes[start..]));
            self.spool.write_all(&bytes)?;
            let range = TimeRange::new(chunk.first, chunk.last);
            let spooled = Spooled { range, offset: self.spooled, length: bytes.len() };
            match self.series.get_mut(labels) {
                Some(chunks) => chunks.push(spooled),
                None => _ = self.series.insert(labels.clone(), vec![spooled]),
            }
            self.spooled += bytes.len() as u64;
        }
        self.samples += samples.times.len() + samples.histograms.len();
        Ok(())
    }

    /// Gives the block its name only once it is whole and synced. An empty one is not written.
    pub fn finish(mut self) -> io::Result<()> {
        if self.series.is_empty() {
            return Ok(());
        }
        let ulid = ulid();
        let draft = self.parent.join(format!("{ulid}.tmp-for-creation"));
        fs::create_dir_all(draft.join("chunks"))?;
        self.spool.flush()?;
        let places = self.write_chunks(&draft.join("chunks"))?;
        let range = places.iter().flatten().fold(TimeRange::EMPTY, |all, own| all.hull(own.range));
        let meta = serde_json::json!({
            "ulid": ulid,
            "minTime": range.first,
            "maxTime": range.last + Millis(1),
            "stats": {
                "numSamples": self.samples,
                "numSeries": places.len(),
                "numChunks": places.iter().map(Vec::len).sum::<usize>(),
            },
            "compaction": {"level": 1, "sources": [ulid]},
            "version": 1,
        });
        let index = index(&Vec::from_iter(self.series.keys().zip(places)))?;
        for (name, bytes) in [("index", index), ("meta.json", format!("{meta:#}\n").into())] {
            let mut file = File::create(draft.join(name))?;
            file.write_all(&bytes).and_then(|()| file.sync_all())?;
        }
        File::open(draft.join("chunks"))?.sync_all()?;
        File::open(&draft)?.sync_all()?;
        fs::rename(draft, self.parent.join(ulid))?;
        File::open(&self.parent)?.sync_all()
    }

    fn write_chunks(&self, folder: &Path) -> io::Result<Vec<Vec<ChunkPlace>>> {
        let create = |position: u64| {
            let mut file =
                BufWriter::new(File::create(folder.join(format!("{:06}", position + 1)))?);
            file.write_all(&CHUNKS_HEADER).map(|()| (file, CHUNKS_HEADER.len() as u64))
        };
        let ((mut file, mut offset), mut position, mut bytes) = (create(0)?, 0, Vec::new());
        let mut copy = |chunk: &Spooled| {
            if offset >= CHUNK_FILE_BYTES {
                file.flush().and_then(|()| file.get_ref().sync_all())?;
                position += 1;
                (file, offset) = create(position)?;
            }
            bytes.resize(chunk.length, 0);
            self.spool.get_ref().read_exact_at(&mut bytes, chunk.offset)?;
            file.write_all(&bytes)?;
            let reference = position << 32 | offset;
            offset += bytes.len() as u64;
            Ok(ChunkPlace { range: chunk.range, reference })
        };
        let places = self.series.values().map(|chunks| chunks.iter().map(&mut copy).collect());
        let places = places.collect::<io::Result<_>>()?;
        file.into_inner()?.sync_all()?;
        Ok(places)
    }
}

/// Version 2. The label indices, which no reader uses, are left empty.
fn index(series: &[(&Labels, Vec<ChunkPlace>)]) -> io::Result<Vec<u8>> {
    let narrow = |number: usize| {
        u32::try_from(number).map_err(|_| io::Error::other("too many series for one block"))
    };
    // Gives the section's offset.
    let section = |file: &mut Vec<u8>, count: usize, entries: &[u8]| {
        let offset = file.len();
        file.extend(narrow(4 + entries.len())?.to_be_bytes());
        file.extend(narrow(count)?.to_be_bytes());
        file.extend(entries);
        file.extend(checksum(&file[offset + 4..]));
        io::Result::Ok(offset as u64)
    };
    let mut file = Vec::from_iter(MAGIC.to_be_bytes().into_iter().chain([2]));

    let texts = series.iter().flat_map(|(labels, _)| labels.iter().flat_map(<[&str; 2]>::from));
    let mut symbols = BTreeSet::from([""]);
    symbols.extend(texts);
    let (symbols, mut entries) = (Vec::from_iter(symbols), Vec::new());
    symbols.iter().for_each(|symbol| entries.put_sized(symbol.as_bytes()));
    let symbols_offset = section(&mut file, symbols.len(), &entries)?;

    let (series_offset, mut postings) = (file.len() as u64, BTreeMap::<_, Vec<u8>>::new());
    for (labels, chunks) in series {
        file.resize(file.len().next_multiple_of(SERIES_ALIGNMENT), 0);
        let number = narrow(file.len() / SERIES_ALIGNMENT)?;
        for pair in labels.iter().chain([("", "")]) {
            postings.entry(pair).or_default().extend(number.to_be_bytes());
        }
        let entry = series_entry(labels, chunks, &symbols);
        file.put_sized(&entry);
        file.extend(checksum(&entry));
    }

    file.resize(file.len().next_multiple_of(4), 0);
    let postings_offset = file.len() as u64;
    entries.clear();
    for ((name, value), numbers) in &postings {
        entries.put_unsigned(2);
        entries.put_sized(name.as_bytes());
        entries.put_sized(value.as_bytes());
        entries.put_unsigned(section(&mut file, numbers.len() / 4, numbers)?);
    }
    let labels_table = section(&mut file, 0, &[])?;
    let postings_table = section(&mut file, postings.len(), &entries)?;

    let contents = [
        symbols_offset,
        series_offset,
        postings_offset,
        labels_table,
        postings_offset,
        postings_table,
    ];
    let contents = contents.map(u64::to_be_bytes).concat();
    file.extend(&contents);
    file.extend(checksum(&contents));
    Ok(file)
}

fn series_entry(labels: &Labels, chunks: &[ChunkPlace], symbols: &[&str]) -> Vec<u8> {
    let mut entry = Vec::new();
    entry.put_unsigned(labels.iter().count() as u64);
    for text in labels.iter().flat_map(<[&str; 2]>::from) {
        entry.put_unsigned(symbols.partition_point(|symbol| *symbol < text) as u64);
    }
    entry.put_unsigned(chunks.len() as u64);
    let mut before = None::<&ChunkPlace>;
    for chunk @ ChunkPlace { range, reference } in chunks {
        match before {
            None => entry.put_signed(range.first.0),
            Some(before) => entry.put_unsigned(range.first.0.abs_diff(before.range.last.0)),
        }
        entry.put_unsigned(range.last.0.abs_diff(range.first.0));
        match before.replace(chunk) {
            None => entry.put_unsigned(*reference),
            Some(before) => entry.put_signed((reference - before.reference) as i64),
        }
    }
    entry
}

/// The time in 48 bits and 80 random ones, in Crockford's base 32.
fn ulid() -> String {
    const DIGITS: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
    let bits = (Millis::now().0 as u128) << 80 | rand::random::<u128>() >> 48;
    (0..26).rev().map(|place| char::from(DIGITS[(bits >> (5 * place)) as usize % 32])).collect()
}
