//! The elections on disk.

use std::path::Path;
use std::{fs, io};

use super::Clusters;
use crate::store::{DiskError, write_atomically};

const FILE: &str = "elections.json";

pub fn load(folder: &Path) -> Result<Clusters, DiskError> {
    let path = folder.join(FILE);
    let read = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Clusters::new()),
        read => read.and_then(|json| Ok(serde_json::from_slice(&json)?)),
    };
    read.map_err(|cause| DiskError::new("read", &path, cause))
}

pub fn save(folder: &Path, clusters: &Clusters) -> Result<(), DiskError> {
    let path = folder.join(FILE);
    let json =
        serde_json::to_vec(clusters).map_err(|it| DiskError::new("write", &path, it.into()))?;
    write_atomically(&path, &json)
}
