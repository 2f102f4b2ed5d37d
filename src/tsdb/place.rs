//! A folder, or a prefix of a bucket. Paths within it have slashes, and its own is empty.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use memmap2::Mmap;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::runtime::Runtime;

use crate::bucket::BucketOptions;

/// An object is fetched in parts, so that each request ends well within the client's timeout.
const PART_BYTES: u64 = 4 << 20;
const PARALLEL_PARTS: usize = 4;

pub enum Place {
    Folder(PathBuf),
    Bucket { bucket: Box<BucketOptions>, runtime: Runtime },
}

/// The names in one folder, sorted.
#[derive(Default)]
pub struct Names {
    pub folders: Vec<String>,
    pub files: Vec<String>,
}

impl Place {
    pub fn bucket(bucket: BucketOptions) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self::Bucket { bucket: bucket.into(), runtime })
    }

    /// For messages.
    pub fn show(&self, path: &str) -> String {
        let root = match self {
            Self::Folder(root) => root.display().to_string(),
            Self::Bucket { bucket, .. } => bucket.url.clone(),
        };
        root.trim_end_matches('/').to_owned() + path
    }

    pub(super) fn list(&self, path: &str) -> io::Result<Names> {
        let mut names = Names::default();
        match self {
            Self::Folder(root) => {
                for entry in fs::read_dir(within(root, path))? {
                    let entry = entry?;
                    // This follows links, with which people spread blocks over disks.
                    let list =
                        if entry.path().is_dir() { &mut names.folders } else { &mut names.files };
                    list.push(entry.file_name().to_string_lossy().into());
                }
            }
            Self::Bucket { bucket, runtime } => {
                let prefix = object(path)?;
                let found = runtime.block_on(bucket.store.list_with_delimiter(Some(&prefix)))?;
                let name = |path: &Path| path.filename().map(String::from);
                names.folders.extend(found.common_prefixes.iter().filter_map(name));
                names.files.extend(found.objects.iter().filter_map(|own| name(&own.location)));
            }
        }
        names.folders.sort();
        names.files.sort();
        Ok(names)
    }

    /// A small file.
    pub(super) fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        match self {
            Self::Folder(root) => fs::read(within(root, path)),
            Self::Bucket { bucket, runtime } => runtime.block_on(async {
                Ok(bucket.store.get(&object(path)?).await?.bytes().await?.into())
            }),
        }
    }

    /// A file of any size. An object is copied to a temporary file that has no name.
    pub(super) fn map(&self, path: &str) -> io::Result<Mmap> {
        let file = match self {
            Self::Folder(root) => File::open(within(root, path))?,
            Self::Bucket { bucket, runtime } => {
                runtime.block_on(download(&*bucket.store, &object(path)?))?
            }
        };
        // SAFETY: a block's files never change. Prometheus only removes them, which leaves a map
        // as it is.
        unsafe { Mmap::map(&file) }
    }
}

fn within(root: &std::path::Path, path: &str) -> PathBuf {
    root.join(path.trim_start_matches('/'))
}

fn object(path: &str) -> io::Result<Path> {
    Path::parse(path).map_err(io::Error::other)
}

async fn download(store: &dyn ObjectStore, path: &Path) -> io::Result<File> {
    let (mut file, size) = (tempfile::tempfile()?, store.head(path).await?.size);
    let starts = Vec::from_iter((0..size).step_by(PART_BYTES as usize));
    for starts in starts.chunks(PARALLEL_PARTS) {
        let part = |&start: &u64| store.get_range(path, start..size.min(start + PART_BYTES));
        for bytes in futures_util::future::try_join_all(starts.iter().map(part)).await? {
            file.write_all(&bytes)?;
        }
    }
    Ok(file)
}
