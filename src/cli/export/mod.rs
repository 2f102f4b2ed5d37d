//! `promgrid export`: float samples as OpenMetrics text, or all samples as Prometheus's blocks.

mod blocks;
mod folder;
mod openmetrics;
mod server;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use self::openmetrics::{Counts, Writer};
use super::import::scope::{Database, Filter, Place, Scope, selector_text, time_text};
use crate::engine::RAW_ONLY;

const BUFFER_BYTES: usize = 256 << 10;

const EXAMPLES: &str = "\
Examples:
  promgrid export --match='{job=\"node\"}' --start=2026-01-01T00:00:00Z --output=node.om
  promgrid export --format=blocks --output=prometheus-data";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(long, value_enum, default_value_t = Format::Openmetrics)]
    format: Format,
    /// The file to write, or a new folder for blocks [default: stdout]
    #[arg(long, short, value_name = "PATH", required_if_eq("format", "blocks"))]
    output: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    /// Text, which has no place for native histograms and stale markers
    Openmetrics,
    /// A data folder for Prometheus, with every sample
    Blocks,
}

pub fn run(args: Args) -> Result<()> {
    let scope = args.filter.scope()?;
    if let Some(folder) = &args.place.folder {
        let has_files = folder.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        ensure!(has_files, "{} holds no promgrid data", folder.display());
    }
    let database = args.place.open()?;
    let summary = match (args.format, args.output.as_deref()) {
        (Format::Blocks, Some(folder)) => {
            blocks::export(&database, &scope, folder).map(|samples| {
                format!(
                    "exported {samples} samples; left out exemplars, metadata and start timestamps"
                )
            })
        }
        (_, file) => text(&database, &scope, file),
    };
    let has_panes = has_panes(&database, &scope);
    database.close()?;
    eprintln!("{}", summary?);
    if has_panes? {
        eprintln!("warning: {RAW_ONLY}");
    }
    Ok(())
}

fn has_panes(database: &Database, scope: &Scope) -> Result<bool> {
    let selectors = Vec::from_iter(Some(scope.matchers.clone()).filter(|all| !all.is_empty()));
    let client = match database {
        Database::Folder(engine) => {
            return Ok(engine.store().has_panes(&selectors, scope.range)?);
        }
        Database::Server(client) => client,
    };
    let range = scope.askable_range();
    let [start, end] = [range.first, range.last].map(time_text);
    let selectors = Vec::from_iter(selectors.iter().map(|own| selector_text(own)));
    let matches = selectors.iter().map(|own| ("match[]", &**own));
    let params = Vec::from_iter(matches.chain([("start", &*start), ("end", &*end)]));
    // A server that lacks this route has no panes.
    let reply = client.get("/api/v1/status/retention", &params)?;
    let reply: serde_json::Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    Ok(reply["data"].as_array().is_some_and(|spans| !spans.is_empty()))
}

/// Says what was written, and what was not.
fn text(database: &Database, scope: &Scope, file: Option<&Path>) -> Result<String> {
    let output: Box<dyn Write> = match file {
        Some(path) => Box::new(
            File::create(path).with_context(|| format!("cannot create {}", path.display()))?,
        ),
        None => Box::new(io::stdout().lock()),
    };
    let mut writer = Writer::new(BufWriter::with_capacity(BUFFER_BYTES, output));
    match database {
        Database::Folder(engine) => folder::export(engine.store(), scope, &mut writer)?,
        Database::Server(client) => server::export(client, scope, &mut writer)?,
    }
    let Counts { samples, stale_markers, histograms } = writer.finish()?;
    let stale_markers = match database {
        Database::Folder(_) => stale_markers.to_string(),
        // A query does not show them.
        Database::Server(_) => "any".into(),
    };
    Ok(format!(
        "exported {samples} samples; left out {histograms} native histogram samples and \
         {stale_markers} stale markers, which --format=blocks keeps, and all exemplars and metadata"
    ))
}
