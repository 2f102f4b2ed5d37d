//! The one object of a prefix that changes. It says who writes there, and which objects count.

use object_store::UpdateVersion;
use serde::{Deserialize, Serialize};

use super::{Bucket, BucketError, Growth, Log, ObjectId};

pub(super) const LEASE: &str = "lease";
/// Format 1 had no log and no side files.
pub(super) const FORMAT: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub format: u32,
    /// The data folder.
    pub writer: u64,
    /// Its run.
    pub process: u64,
    /// Rises with each run that holds the lease.
    pub epoch: u32,
    /// Rises with each renewal, so that a rival needs no clock but its own.
    pub beat: u64,
    /// For how long a beat holds. Zero after a clean stop.
    pub millis: u64,
    /// Rises with each amendment, which shows an old copy of a data folder for what it is.
    pub generation: u64,
    #[serde(flatten)]
    pub held: Held,
}

/// All that leads to the objects that count. Each object comes with its length.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub catalog: Option<(ObjectId, u64)>,
    #[serde(default)]
    pub log: Log,
    pub side_files: Option<(ObjectId, u64)>,
}

/// A change to what a bucket holds. Made twice, it has the effect of once.
pub enum Amendment<'a> {
    /// A catalog, which stands in for the log's files before `first_file`.
    Catalog { object: (ObjectId, u64), first_file: u64 },
    /// More of the log, and the side files if they have changed.
    Log { growth: &'a Growth, side_files: Option<(ObjectId, u64)> },
}

impl Record {
    /// None if the prefix has never had a writer.
    pub fn read(bucket: &Bucket) -> Result<Option<(Self, UpdateVersion)>, BucketError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let (bytes, version) = match bucket.get_versioned(LEASE) {
            Err(BucketError::Missing(_)) => return Ok(None),
            found => found?,
        };
        let damaged = |_| BucketError::Damaged(bucket.name(LEASE));
        if serde_json::from_slice::<Versioned>(&bytes).map_err(damaged)?.format > FORMAT {
            return Err(BucketError::NewerFormat(bucket.name(LEASE)));
        }
        Ok(Some((serde_json::from_slice(&bytes).map_err(damaged)?, version)))
    }
}

impl Held {
    pub(super) fn amend(&mut self, amendment: &Amendment<'_>) {
        match *amendment {
            Amendment::Catalog { object, first_file } => {
                self.catalog = Some(object);
                self.log.start_at(first_file);
            }
            Amendment::Log { growth, side_files } => {
                self.log.add(growth);
                self.side_files = side_files.or(self.side_files);
            }
        }
    }

    /// Those that it names itself. The catalog lists the others.
    pub(super) fn objects(&self) -> impl Iterator<Item = ObjectId> {
        self.catalog.into_iter().chain(self.side_files).map(|(id, _)| id).chain(self.log.objects())
    }
}
