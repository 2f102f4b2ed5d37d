//! The store's part in keeping its WAL, and the files beside it, in a bucket.

use std::fs::File;

use crate::bucket::{Bucket, GrowingFile, Log};
use crate::store::backup::SideFiles;
use crate::store::folder::{FileName, Folder, format};
use crate::store::{DiskError, OpenError, Store, wal};

impl Store {
    /// The number of the newest WAL file, and where its durable frames end.
    pub fn wal_end(&self) -> (u64, u64) {
        let writer = self.state.writer.lock();
        (writer.roster.head.number, writer.wal_bytes())
    }

    /// The WAL's files, the oldest first, as far as they have been acknowledged.
    pub fn wal_files(&self) -> Result<Vec<GrowingFile>, DiskError> {
        let ((newest, end), mut files) = (self.wal_end(), Vec::new());
        let view = self.state.view();
        let frozen = view.frozen.iter().map(|head| head.number).filter(|&number| number < newest);
        for number in frozen.chain((end > 0).then_some(newest)) {
            let path = self.state.folder.file(FileName::Wal(number));
            let opened = File::open(&path).and_then(|file| Ok((file.metadata()?.len(), file)));
            match opened.map_err(DiskError::of("open", &path)) {
                // It has just been flushed.
                Err(error) if error.is_not_found() => {}
                Err(error) => return Err(error),
                Ok((whole, file)) => {
                    let length = if number == newest { end } else { whole };
                    files.push(GrowingFile { number, file, length });
                }
            }
        }
        Ok(files)
    }

    /// A number that changes with what other layers keep in the folder. None if that is nothing.
    pub fn side_files_version(&self) -> Result<Option<u64>, DiskError> {
        SideFiles::version(&self.state.folder)
    }

    pub fn packed_side_files(&self) -> Result<Vec<u8>, DiskError> {
        SideFiles::pack(&self.state.folder)
    }
}

/// Writes the WAL files from `first` on, as far as the bucket has them.
pub(super) fn download(
    bucket: &Bucket,
    log: &Log,
    first: u64,
    folder: &Folder,
) -> Result<(), OpenError> {
    let files = log.files();
    let Some((&last, _)) = files.last_key_value() else { return Ok(()) };
    for number in first..=last {
        let mut draft = folder.disk.draft(&folder.file(FileName::Wal(number)))?;
        if files.contains_key(&number) {
            log.download(bucket, number, |bytes| Ok::<_, OpenError>(draft.append(bytes)?))?;
        } else {
            // It came and went between two uploads, and its blocks did not get there either.
            draft.append(&format::header(wal::MAGIC))?;
        }
        draft.publish()?;
    }
    Ok(())
}
