//! Numbered files that only grow, kept in the bucket as they do.
//!
//! What a file has gained is uploaded as further parts of an object, and counts once the record
//! says so. The bytes travel as they are and are not read back: they have their own checksums, the
//! local file stays, and compressing them would cost more than a tenth of writing them.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use super::object::{PARALLEL_PARTS, PART_BYTES, cut};
use super::{Bucket, BucketError, Lease, Object, ObjectId, in_order};

/// Most parts are small, and two hours make over a thousand.
const PARALLEL_DOWNLOADS: usize = 16;

/// How much of which files a bucket has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Log {
    /// The catalog stands in for the files before this one.
    first_file: u64,
    /// Those of one file follow one another.
    stretches: Vec<Stretch>,
}

/// Bytes of a file, in the parts of one object.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Stretch {
    file: u64,
    start: u64,
    end: u64,
    object: ObjectId,
    parts: u64,
}

/// A local file, whose first `length` bytes are final.
pub struct GrowingFile {
    pub number: u64,
    pub file: File,
    pub length: u64,
}

/// Stretches that have been uploaded, and are yet to be committed.
#[derive(Default)]
pub struct Growth(Vec<(Stretch, Object)>);

pub struct LogWriter {
    /// The newest file and its length, as this run found them. If earlier runs have uploaded more
    /// than that, it has been lost here, and the file has gone on differently.
    found: (u64, u64),
    pinned: BTreeMap<u64, File>,
    /// The object that may be given more parts, with how many it has. A part that failed may still
    /// arrive, so its number is never used again.
    open: Option<(ObjectId, u64)>,
}

impl Log {
    /// The length of each file.
    pub fn files(&self) -> BTreeMap<u64, u64> {
        self.stretches.iter().map(|stretch| (stretch.file, stretch.end)).collect()
    }

    /// Gives a file's bytes to `take`, in order.
    pub fn download<E: From<BucketError> + Send>(
        &self,
        bucket: &Bucket,
        file: u64,
        mut take: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let stretches = self.stretches.iter().filter(|stretch| stretch.file == file);
        let paths = stretches.flat_map(|own| (0..own.parts).map(|part| own.object.path(part)));
        in_order(paths, PARALLEL_DOWNLOADS, |path| Ok(bucket.get(path)?), |bytes| take(&bytes))
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = ObjectId> {
        self.stretches.iter().map(|stretch| stretch.object)
    }

    pub(super) fn start_at(&mut self, first_file: u64) {
        self.first_file = first_file;
        self.stretches.retain(|stretch| stretch.file >= first_file);
    }

    pub(super) fn add(&mut self, growth: &Growth) {
        for &(stretch, _) in growth.0.iter().filter(|(own, _)| own.file >= self.first_file) {
            self.stretches.retain(|known| known.file != stretch.file || known.end <= stretch.start);
            self.stretches.push(stretch);
        }
    }
}

impl Growth {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl LogWriter {
    pub fn new(found: (u64, u64)) -> Self {
        Self { found, pinned: BTreeMap::new(), open: None }
    }

    /// Keeps these open until the next upload, which then finds them even if they are removed.
    pub fn pin(&mut self, files: Vec<GrowingFile>) {
        self.pinned.extend(files.into_iter().map(|own| (own.number, own.file)));
    }

    /// Uploads what the bucket's `log` lacks of the pinned files and of the `present` ones, whose
    /// numbers rise.
    pub fn upload(
        &mut self,
        lease: &Lease,
        log: &Log,
        present: Vec<GrowingFile>,
    ) -> Result<Growth, BucketError> {
        let (mut files, oldest) = (Vec::new(), present.first().map_or(u64::MAX, |own| own.number));
        for (number, file) in std::mem::take(&mut self.pinned) {
            if number < oldest {
                let length = file.metadata().map_err(unreadable)?.len();
                files.push(GrowingFile { number, file, length });
            }
        }
        files.extend(present);
        files.retain(|file| file.number >= log.first_file);
        let grown = files.iter().filter_map(|file| self.extend(lease, log, file).transpose());
        let grown = grown.collect::<Result<_, _>>();
        // Only the newest can still grow. Holding on to more through an outage would fill the disk.
        self.pin(Vec::from_iter(files.pop()));
        grown.map(Growth)
    }

    fn extend(
        &mut self,
        lease: &Lease,
        log: &Log,
        &GrowingFile { number, ref file, length }: &GrowingFile,
    ) -> Result<Option<(Stretch, Object)>, BucketError> {
        let epoch = lease.epoch()?;
        let last = log.stretches.iter().rfind(|stretch| stretch.file == number);
        let last =
            last.filter(|last| last.object.epoch == epoch || (number, last.end) <= self.found);
        let shipped = last.map_or(0, |last| last.end);
        if shipped >= length {
            return Ok(None);
        }
        let open = self.open.take();
        let (object, start, mut parts) = match last {
            Some(last) if open == Some((last.object, last.parts)) => {
                (lease.bucket.object(last.object), last.start, last.parts)
            }
            _ => (lease.new_object()?, shipped, 0),
        };
        let upload = |(range, part): &(std::ops::Range<u64>, u64)| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start).map_err(unreadable)?;
            lease.put_part(&object, *part, bytes.into())
        };
        let pieces = cut(shipped..length, PART_BYTES as u64).zip(parts..);
        in_order(pieces, PARALLEL_PARTS, upload, |()| {
            parts += 1;
            Ok(())
        })?;
        self.open = Some((object.id(), parts));
        Ok(Some((Stretch { file: number, start, end: length, object: object.id(), parts }, object)))
    }
}

fn unreadable(cause: std::io::Error) -> BucketError {
    BucketError::Unreadable(cause.to_string())
}
