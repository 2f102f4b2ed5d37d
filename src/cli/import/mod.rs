//! `promgrid import`. Every source becomes remote write requests, which one thread makes and
//! another delivers. A repeated sample is stored once, so an import can always be run again.

mod batch;
mod files;
mod json;
mod progress;
mod remote_read;
pub(super) mod scope;
mod target;
mod text;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::batch::Batcher;
use self::progress::Progress;
use self::scope::{Filter, Place};
use self::text::{Clock, Unit};
use super::client::{Client, PrometheusCredentials};
use crate::api::parse_time;
use crate::ingest::HaOptions;
use crate::model::Millis;

const EXAMPLES: &str = "\
Examples:
  promgrid import --prometheus.url=http://localhost:9090
  promgrid import --storage.tsdb.path=data history.om.gz
  curl -s localhost:8428/api/v1/export -d 'match[]={job=\"node\"}' | promgrid import -";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// OpenMetrics, Prometheus text or VictoriaMetrics JSON lines, gzipped or not; - is stdin
    #[arg(value_name = "FILE", conflicts_with = "prometheus")]
    files: Vec<PathBuf>,
    /// A running Prometheus to read from, in place of files
    #[arg(long = "prometheus.url", value_name = "URL")]
    prometheus: Option<String>,
    /// The format of text, where its timestamps do not show it
    #[arg(long, value_enum, conflicts_with = "prometheus")]
    format: Option<Format>,
    /// The time of samples that have none [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "prometheus")]
    time: Option<Millis>,
    /// A label to leave out of every series; can be repeated
    #[arg(long = "drop-label", value_name = "NAME")]
    drop_labels: Vec<String>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    prometheus_credentials: PrometheusCredentials,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    /// Timestamps are in seconds
    Openmetrics,
    /// Timestamps are in milliseconds
    Prometheus,
}

pub fn run(args: Args) -> Result<()> {
    let scope = args.filter.scope()?;
    let dropped = DroppedLabels { named: args.drop_labels, ha: HaOptions::default() };
    let credentials = args.prometheus_credentials.into();
    let prometheus = args.prometheus.map(|url| Client::new(&url, &credentials)).transpose()?;
    let inputs = if prometheus.is_some() { Vec::new() } else { files::inputs(args.files)? };
    let unit = args.format.map(|format| match format {
        Format::Openmetrics => Unit::Seconds,
        Format::Prometheus => Unit::Milliseconds,
    });
    let now = Millis::now();
    let clock = Clock { unit, default: args.time.unwrap_or(now), now };

    let (database, progress) = (args.place.open()?, Progress::new());
    let imported = target::deliver(&database, &progress, |outlet| match &prometheus {
        Some(prometheus) => remote_read::copy(prometheus, &scope, &dropped, outlet),
        None => {
            let mut batcher = Batcher::new(&scope, &dropped, outlet);
            let read =
                inputs.iter().try_for_each(|it| files::read(it, clock, &mut batcher, &progress));
            batcher.flush().and(read)
        }
    });
    let closed = database.close();
    let problems = progress.finish();
    imported.and(closed)?;
    ensure!(problems == 0, "not all was imported: see the problems above ({problems} in all)");
    Ok(())
}

/// The labels that are not imported.
struct DroppedLabels {
    named: Vec<String>,
    ha: HaOptions,
}

impl DroppedLabels {
    /// The labels that a series loses, given which it `has`. A replica's history is stored as its
    /// live samples are, but takes no part in the election, which could discard it as a copy.
    fn of(&self, has: impl Fn(&str) -> bool) -> Vec<&str> {
        let replica = has(&self.ha.cluster_label).then_some(&self.ha.replica_label);
        self.named.iter().chain(replica).map(String::as_str).filter(|name| has(name)).collect()
    }
}
