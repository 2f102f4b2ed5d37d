//! `promgrid import`. Every source becomes parcels of samples, which one thread makes and
//! another delivers. A repeated sample is stored once, so an import can always be run again.

mod batch;
mod blocks;
mod files;
mod json;
mod naming;
mod progress;
pub(super) mod remote_read;
pub(super) mod scope;
mod target;
mod text;
mod victoria;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::batch::Batcher;
use self::naming::Naming;
use self::progress::Progress;
use self::scope::{Filter, Place};
use self::text::{Clock, Unit};
use super::client::{Client, PrometheusCredentials};
use crate::api::parse_time;
use crate::bucket::BucketOptions;
use crate::model::Millis;
use crate::tsdb;

const EXAMPLES: &str = "\
Examples:
  promgrid import --label=cluster=eu /var/lib/prometheus
  promgrid import --replica-label=replica s3://thanos
  promgrid import --prometheus.url=http://localhost:9090
  promgrid import --storage.tsdb.path=data history.om.gz
  curl -s localhost:8428/api/v1/export -d 'match[]={job=\"node\"}' | promgrid import -";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A data folder, snapshot or block of Prometheus; a bucket of Thanos or Mimir, by path or by
    /// s3://, gs:// or az:// URL; a file of OpenMetrics, Prometheus text or VictoriaMetrics JSON
    /// lines, gzipped or not; - for stdin
    #[arg(value_name = "SOURCE", conflicts_with = "prometheus")]
    sources: Vec<PathBuf>,
    /// The server of an s3:// source, if it is not Amazon's
    #[arg(long = "s3.endpoint", value_name = "URL", conflicts_with = "prometheus")]
    s3_endpoint: Option<String>,
    /// A running Prometheus or VictoriaMetrics to read from, in place of those
    #[arg(long = "prometheus.url", value_name = "URL")]
    prometheus: Option<String>,
    /// The format of text, where its timestamps do not show it
    #[arg(long, value_enum, conflicts_with = "prometheus")]
    format: Option<Format>,
    /// The time of samples that have none [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "prometheus")]
    time: Option<Millis>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    prometheus_credentials: PrometheusCredentials,
    #[command(flatten)]
    naming: naming::Flags,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    /// Timestamps are in seconds
    Openmetrics,
    /// Timestamps are in milliseconds
    Prometheus,
}

enum Source {
    File(PathBuf),
    Blocks(Box<blocks::Source>),
    Server(Client),
}

pub fn run(args: Args) -> Result<()> {
    let scope = args.filter.scope()?;
    // A mistyped name shows before anything is imported.
    let sources = match &args.prometheus {
        Some(url) => vec![Source::Server(Client::new(url, &args.prometheus_credentials.into())?)],
        None => open(args.sources, args.s3_endpoint.as_deref())?,
    };
    // A server selects by itself, among series that do not have its external labels yet.
    let matchers = if args.prometheus.is_some() { Vec::new() } else { scope.matchers.clone() };
    let naming = Naming::new(args.naming, matchers);
    let unit = args.format.map(|format| match format {
        Format::Openmetrics => Unit::Seconds,
        Format::Prometheus => Unit::Milliseconds,
    });
    let now = Millis::now();
    let clock = Clock { unit, default: args.time.unwrap_or(now), now };

    let (database, progress) = (args.place.open()?, Progress::new());
    let imported = target::deliver(&database, &progress, |outlet| {
        let mut batcher = Batcher::new(&naming, scope.range, outlet);
        let read = sources.iter().try_for_each(|source| match source {
            Source::File(path) => files::read(path, clock, &mut batcher, &progress),
            Source::Blocks(blocks) => blocks.read(&mut batcher, &progress),
            Source::Server(server) => match victoria::export(server, &scope)? {
                Some(lines) => {
                    let clock = Clock { unit: Some(Unit::Milliseconds), ..clock };
                    files::read_lines(&server.to_string(), lines, clock, &mut batcher, &progress)
                        .map(drop)
                }
                None => remote_read::copy(server, &scope, &mut batcher),
            },
        });
        batcher.flush().and(read)
    });
    let imported = imported.and_then(|()| {
        sources.iter().try_for_each(|source| match source {
            Source::Blocks(blocks) => {
                blocks.read_downsampled(&database, &naming, scope.range, &progress)
            }
            _ => Ok(()),
        })
    });
    let closed = database.close();
    let problems = progress.finish();
    imported.and(closed)?;
    ensure!(problems == 0, "not all was imported: see the problems above ({problems} in all)");
    Ok(())
}

fn open(mut paths: Vec<PathBuf>, s3_endpoint: Option<&str>) -> Result<Vec<Source>> {
    if paths.is_empty() {
        ensure!(!io::stdin().is_terminal(), "name what to import, or give --prometheus.url");
        paths.push(files::STDIN.into());
    }
    let open = |path: PathBuf| {
        let unreadable = || format!("cannot read {}", path.display());
        let place = match path.to_str() {
            Some(files::STDIN) => return Ok(Source::File(path)),
            Some(url) if url.contains("://") => {
                tsdb::Place::bucket(BucketOptions::at(url, s3_endpoint)?)?
            }
            _ if path.metadata().with_context(unreadable)?.is_dir() => tsdb::Place::Folder(path),
            _ => return Ok(Source::File(path)),
        };
        Ok(Source::Blocks(blocks::Source::open(place)?.into()))
    };
    paths.into_iter().map(open).collect()
}
