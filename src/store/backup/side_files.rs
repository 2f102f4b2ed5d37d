//! The small files that another layer keeps in the data folder, which travel with the samples.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::is_plain_name;
use crate::bucket::packed::{pack, unpack};
use crate::store::DiskError;
use crate::store::folder::{FileName, Folder};

/// The contents of each file in `rules`, by its name.
pub struct SideFiles(BTreeMap<String, Vec<u8>>);

impl SideFiles {
    pub fn read(folder: &Folder) -> Result<Self, DiskError> {
        let mut files = BTreeMap::new();
        for name in names(folder)? {
            let path = folder.file(FileName::Rules).join(&name);
            match fs::read(&path).map_err(DiskError::of("read", &path)) {
                Err(error) if error.is_not_found() => {}
                read => _ = files.insert(name, read?),
            }
        }
        Ok(Self(files))
    }

    /// A number that changes when any of them does. None if there are none.
    pub fn version(folder: &Folder) -> Result<Option<u64>, DiskError> {
        let (names, mut version) = (names(folder)?, DefaultHasher::new());
        for name in &names {
            let file = fs::metadata(folder.file(FileName::Rules).join(name)).ok();
            (name, file.map(|own| (own.ino(), own.len(), own.modified().ok()))).hash(&mut version);
        }
        Ok((!names.is_empty()).then(|| version.finish()))
    }

    pub fn write(&self, folder: &Folder) -> Result<(), DiskError> {
        let home = folder.file(FileName::Rules);
        self.0.iter().try_for_each(|(name, bytes)| {
            folder.disk.create_folder(&home)?;
            folder.disk.replace(&home.join(name), bytes)
        })
    }

    /// Those of a folder, as one string of bytes.
    pub fn pack(folder: &Folder) -> Result<Vec<u8>, DiskError> {
        let files = Self::read(folder)?.0.into_iter();
        let texts = files.map(|(name, bytes)| (name, BASE64_STANDARD.encode(bytes)));
        pack(&BTreeMap::from_iter(texts)).map_err(DiskError::of("list", &folder.path))
    }

    /// None if the bytes are damaged, or would put a file anywhere else.
    pub fn unpack(bytes: &[u8]) -> Option<Self> {
        let decode = |(name, text): (String, String)| {
            is_plain_name(&name).then_some((name, BASE64_STANDARD.decode(text).ok()?))
        };
        unpack::<BTreeMap<_, _>>(bytes)?.into_iter().map(decode).collect::<Option<_>>().map(Self)
    }
}

/// Sorted, and without the unfinished.
fn names(folder: &Folder) -> Result<Vec<String>, DiskError> {
    let home = Folder::at(&folder.file(FileName::Rules));
    let mut names = Vec::from_iter(home.list()?.iter().map(ToString::to_string));
    names.retain(|name| !name.ends_with(".tmp") && home.path.join(name).is_file());
    Ok(names)
}

/// Removes all that other layers remember in a data folder.
pub fn forget_other_layers(folder: &Folder) -> Result<(), DiskError> {
    for path in [FileName::Ingest, FileName::Rules].map(|name| folder.file(name)) {
        match fs::remove_dir_all(&path).map_err(DiskError::of("remove", &path)) {
            Err(error) if error.is_not_found() => {}
            removed => removed?,
        }
    }
    Ok(())
}
