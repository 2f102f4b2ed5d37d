//! `promgrid backup` and `promgrid restore`.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use super::config::ConfigFiles;
use super::serve::DataFolder;
use super::units::ByteSize;
use crate::bucket::{Bucket, BucketOptions};
use crate::store::backup::{Archive, Listed, Saved};
use crate::store::{self, Copied};

#[derive(clap::Args)]
pub struct BackupArgs {
    #[command(flatten)]
    data: DataFolder,
    /// A folder, or a URL such as s3://bucket/prefix, that is empty or holds earlier backups
    target: PathBuf,
    /// Afterwards, delete all backups there but this many of the newest
    #[arg(long = "backup.keep", value_name = "COUNT")]
    keep: Option<NonZero<usize>>,
    #[command(flatten)]
    buckets: Buckets,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// The folder or URL of backups, or a snapshot
    backup: PathBuf,
    #[command(flatten)]
    data: DataFolder,
    /// Which backup to restore [default: the newest]
    #[arg(long = "backup.number", value_name = "NUMBER")]
    number: Option<u64>,
    /// Only show which backups there are
    #[arg(long, conflicts_with = "number")]
    list: bool,
    #[command(flatten)]
    buckets: Buckets,
}

#[derive(clap::Args)]
struct Buckets {
    /// The server's configuration, for its `bucket`
    #[arg(long = "config.file", env = "PROMGRID_CONFIG_FILE", value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// The S3 server of the backups, if not Amazon's [default: that of the server's bucket]
    #[arg(long = "backup.endpoint", value_name = "URL")]
    endpoint: Option<String>,
}

impl Buckets {
    /// The backups at `place`, and the server's own bucket.
    fn open(self, place: &Path) -> anyhow::Result<(Archive, Option<BucketOptions>)> {
        let files = ConfigFiles { config_file: self.config_file, web_config_file: None };
        let own = files.load()?.bucket;
        let Some(url) = place.to_str().filter(|text| is_meant_as_url(text)) else {
            return Ok((Archive::folder(place), own));
        };
        let usual = own.as_ref().filter(|_| url.starts_with("s3:"));
        let endpoint = self.endpoint.or_else(|| usual?.endpoint.clone());
        Ok((Archive::bucket(Bucket::new(BucketOptions::at(url, endpoint.as_deref())?)?), own))
    }
}

/// A URL that is mistyped must be refused, not taken for the name of a folder.
fn is_meant_as_url(text: &str) -> bool {
    text.contains("://") || matches!(text.split_once(':'), Some(("s3" | "gs" | "az", _)))
}

pub fn backup(BackupArgs { data, target, keep, buckets }: BackupArgs) -> anyhow::Result<()> {
    let (archive, own) = buckets.open(&target)?;
    let own = own.map(Bucket::new).transpose()?;
    let Saved { number, bytes, copied_bytes } = store::backup(&data.path, own.as_ref(), &archive)?;
    let (from, size, new) = (data.path.display(), ByteSize(bytes), ByteSize(copied_bytes));
    println!("backup {number} of {from} is in {archive}: {size}, of which {new} had to be copied");
    if let Some(count) = keep {
        println!("older backups deleted: {}", archive.keep_newest(count)?);
    }
    Ok(())
}

pub fn restore(args: RestoreArgs) -> anyhow::Result<()> {
    let (archive, _) = args.buckets.open(&args.backup)?;
    if args.list {
        for Listed { number, made, bytes } in archive.list()? {
            let made = jiff::Timestamp::from_millisecond(made.0)?;
            println!("{number}\t{made:.0}\t{}", ByteSize(bytes));
        }
        return Ok(());
    }
    let Copied { files, bytes } = store::restore(&archive, args.number, &args.data.path)?;
    let (size, to) = (ByteSize(bytes), args.data.path.display());
    println!("copied {files} files ({size}) from {archive} to {to}");
    Ok(())
}
