//! What each group keeps on disk: how far it has come, and its alerts.
//!
//! `rules/<XXH3-128 of the group's identity>.state` is [`MAGIC`], a CRC-32 of the rest, and JSON.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::alert::Alert;
use super::group::{Group, Identity};
use crate::model::Millis;
use crate::store::write_atomically;

/// Its last byte is the format's version.
const MAGIC: &[u8; 8] = b"PGRULES\x01";
const EXTENSION: &str = "state";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupId {
    pub tenant: Option<String>,
    pub file: String,
    pub name: String,
}

impl From<&Group> for GroupId {
    fn from(group: &Group) -> Self {
        Self { tenant: group.tenant.clone(), file: group.file.clone(), name: group.name.clone() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Saved {
    pub group: GroupId,
    /// Every slot up to this one has been evaluated.
    pub last_slot: Millis,
    pub rules: Vec<(Identity, Vec<Alert>)>,
}

#[derive(Clone)]
pub struct StateFolder(PathBuf);

impl StateFolder {
    pub fn within(data: &Path) -> Self {
        Self(data.join("rules"))
    }

    /// A group whose file cannot be read starts anew, as that is better than no rules at all.
    pub fn load(&self) -> Vec<Saved> {
        let read = |path: PathBuf| {
            let saved = fs::read(&path).and_then(|bytes| decode(&bytes));
            saved
                .inspect_err(|error| tracing::error!(?path, %error, "a group's state is lost"))
                .ok()
        };
        self.files().into_iter().filter_map(read).collect()
    }

    pub fn save(&self, saved: &Saved) -> io::Result<()> {
        let json = serde_json::to_vec(saved)?;
        let bytes = [&MAGIC[..], &crc_fast::crc32_iso_hdlc(&json).to_le_bytes(), &json].concat();
        fs::create_dir_all(&self.0)?;
        write_atomically(&self.path(&saved.group), &bytes).map_err(io::Error::other)
    }

    /// Removes the files of all other groups.
    pub fn keep_only(&self, groups: impl Iterator<Item = GroupId>) {
        let kept = std::collections::HashSet::<_>::from_iter(groups.map(|id| self.path(&id)));
        for path in self.files().into_iter().filter(|path| !kept.contains(path)) {
            if let Err(error) = fs::remove_file(&path) {
                tracing::warn!(?path, %error, "cannot remove the state of a group that is gone");
            }
        }
    }

    fn files(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path());
        paths.filter(|path| path.extension().is_some_and(|it| it == EXTENSION)).collect()
    }

    fn path(&self, GroupId { tenant, file, name }: &GroupId) -> PathBuf {
        let identity = [tenant.as_deref().unwrap_or_default(), file, name].join("\0");
        let hash = xxhash_rust::xxh3::xxh3_128(identity.as_bytes());
        self.0.join(format!("{hash:032x}.{EXTENSION}"))
    }
}

fn decode(bytes: &[u8]) -> io::Result<Saved> {
    let rest = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
    match rest.ok_or_else(|| io::Error::other("it is no state file of this version"))? {
        (sum, json) if u32::from_le_bytes(*sum) == crc_fast::crc32_iso_hdlc(json) => {
            Ok(serde_json::from_slice(json)?)
        }
        _ => Err(io::Error::other("its checksum is wrong")),
    }
}
