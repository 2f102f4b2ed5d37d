//! Exports as Prometheus's blocks, one for each day.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::folder;
use crate::cli::import::remote_read;
use crate::cli::import::scope::{Database, Scope, each_day};
use crate::ingest::Points;
use crate::model::{Labels, Samples, TimeRange};
use crate::tsdb::BlockWriter;

/// Gives the number of samples.
pub fn export(database: &Database, scope: &Scope, output: &Path) -> Result<usize> {
    fs::create_dir_all(output).with_context(|| format!("cannot create {}", output.display()))?;
    let is_empty = output.read_dir()?.next().is_none();
    ensure!(is_empty, "{} is not empty; blocks go into a new folder", output.display());
    let (range, mut count) = (range(database, scope), 0);
    let metrics = |range| match database {
        Database::Server(client) => scope.metrics(client, range),
        Database::Folder(engine) => folder::metrics(engine.store(), scope, range),
    };
    each_day(range, metrics, |day, metrics| {
        let mut block = BlockWriter::new(output)?;
        let mut add = |labels: &Labels, samples: &Samples| {
            count += samples.times.len() + samples.histograms.len();
            Ok(block.add(labels, samples)?)
        };
        for metric in metrics {
            let matchers = scope.of_metric(&metric);
            match database {
                Database::Server(client) => {
                    remote_read::read(client, &matchers, day, |labels, own| {
                        add(&labels, &columns(own))
                    })
                }
                Database::Folder(engine) => folder::read(engine.store(), &matchers, day, &mut add),
            }?;
        }
        block.finish().with_context(|| format!("cannot write a block in {}", output.display()))
    })?;
    Ok(count)
}

fn range(database: &Database, scope: &Scope) -> TimeRange {
    match database {
        Database::Server(_) => scope.askable_range(),
        Database::Folder(engine) => scope.range.intersection(engine.store().time_range()),
    }
}

fn columns(Points { floats, histograms, .. }: &Points) -> Samples {
    let (times, values) = floats.iter().map(|sample| (sample.time, sample.value)).unzip();
    Samples { times, values, histograms: histograms.clone(), ..Samples::default() }
}
