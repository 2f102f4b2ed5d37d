//! `promgrid export`: float samples as OpenMetrics text, metric by metric.

mod folder;
mod openmetrics;
mod server;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::openmetrics::{Counts, Writer};
use super::import::scope::{Database, Filter, Place};

const BUFFER_BYTES: usize = 256 << 10;

const EXAMPLES: &str = "\
Examples:
  promgrid export --match='{job=\"node\"}' --start=2026-01-01T00:00:00Z --output=node.om
  promtool tsdb create-blocks-from openmetrics node.om prometheus-data";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The file to write [default: stdout]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    filter: Filter,
}

pub fn run(args: Args) -> Result<()> {
    let scope = args.filter.scope()?;
    if let Some(folder) = &args.place.folder {
        let has_files = folder.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        ensure!(has_files, "{} holds no promgrid data", folder.display());
    }
    let database = args.place.open()?;
    let export = || {
        let output: Box<dyn Write> = match &args.output {
            Some(path) => Box::new(
                File::create(path).with_context(|| format!("cannot create {}", path.display()))?,
            ),
            None => Box::new(io::stdout().lock()),
        };
        let mut writer = Writer::new(BufWriter::with_capacity(BUFFER_BYTES, output));
        match &database {
            Database::Folder(engine) => folder::export(engine.store(), &scope, &mut writer)?,
            Database::Server(client) => server::export(client, &scope, &mut writer)?,
        }
        anyhow::Ok(writer.finish()?)
    };
    let (exported, from_folder) = (export(), args.place.folder.is_some());
    database.close()?;
    let Counts { samples, stale_markers, histograms } = exported?;
    // A server's API does not show stale markers.
    let stale_markers = if from_folder { stale_markers.to_string() } else { "any".into() };
    eprintln!(
        "exported {samples} samples; left out {histograms} native histogram samples, \
         {stale_markers} stale markers, and all exemplars and metadata"
    );
    Ok(())
}
