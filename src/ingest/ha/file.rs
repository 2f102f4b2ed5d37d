//! The elections on disk.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::Clusters;
use crate::store::DiskError;

const FILE: &str = "elections.json";
const NEXT_FILE: &str = "elections.json.tmp";

pub fn load(folder: &Path) -> Result<Clusters, DiskError> {
    let path = folder.join(FILE);
    let read = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Clusters::new()),
        read => read.and_then(|json| Ok(serde_json::from_slice(&json)?)),
    };
    read.map_err(|cause| DiskError::new("read", &path, cause))
}

pub fn save(folder: &Path, clusters: &Clusters) -> Result<(), DiskError> {
    let (path, next) = (folder.join(FILE), folder.join(NEXT_FILE));
    let replace = || {
        let mut file = File::create(&next)?;
        file.write_all(&serde_json::to_vec(clusters)?)?;
        file.sync_data()?;
        fs::rename(&next, &path)?;
        File::open(folder)?.sync_all()
    };
    replace().map_err(|cause| DiskError::new("write", &path, cause))
}
