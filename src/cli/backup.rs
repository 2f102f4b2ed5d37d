//! `promgrid backup` and `promgrid restore`.

use std::path::{Path, PathBuf};

use super::serve::DataFolder;
use super::units::ByteSize;
use crate::store::{self, Copied};

#[derive(clap::Args)]
pub struct BackupArgs {
    #[command(flatten)]
    data: DataFolder,
    /// Where the copy goes: a new or empty folder
    target: PathBuf,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// A backup or a snapshot
    backup: PathBuf,
    #[command(flatten)]
    data: DataFolder,
}

pub fn backup(BackupArgs { data, target }: BackupArgs) -> anyhow::Result<()> {
    report(store::backup(&data.path, &target)?, &data.path, &target);
    Ok(())
}

pub fn restore(RestoreArgs { backup, data }: RestoreArgs) -> anyhow::Result<()> {
    report(store::restore(&backup, &data.path)?, &backup, &data.path);
    Ok(())
}

fn report(Copied { files, bytes }: Copied, from: &Path, to: &Path) {
    let (size, from, to) = (ByteSize(bytes), from.display(), to.display());
    println!("copied {files} files ({size}) from {from} to {to}");
}
