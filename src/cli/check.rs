//! `promgrid check`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::config::ConfigFiles;
use super::config::retention::describe;
use super::import::scope::selector_text;
use super::rules::{self, FeatureFlags};
use super::serve::DataFolder;
use super::units::{ByteSize, span};
use crate::model::{Features, Millis};
use crate::promql::format_duration;
use crate::store::{Effect, OpenError, RetentionRule, Share};
use crate::{plan, store};

#[derive(clap::Subcommand)]
pub enum Subject {
    /// Verify every byte of a data folder
    Data {
        /// The folder, in place of --storage.tsdb.path
        folder: Option<PathBuf>,
        #[command(flatten)]
        data: DataFolder,
        /// Set damaged parts aside, and say what was lost. Stop the server first
        #[arg(long)]
        repair: bool,
    },
    /// Read the configuration, and every file that it names, as the server would
    Config {
        /// The file, in place of --config.file
        file: Option<PathBuf>,
        #[command(flatten)]
        files: ConfigFiles,
        #[command(flatten)]
        features: FeatureFlags,
        #[command(flatten)]
        preview: Preview,
    },
    /// Read rule files, as promtool does
    Rules(rules::CheckArgs),
    /// Validate a plan from /api/v1/explain
    Plan {
        /// JSON: the whole reply, or its data.chosen
        file: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct Preview {
    /// A data folder, to show what `retention` would do to it. It may be in use
    #[arg(long = "storage.tsdb.path", env = "PROMGRID_STORAGE_TSDB_PATH", value_name = "FOLDER")]
    folder: Option<PathBuf>,
    /// The server's flag, which the series that no entry matches follow
    #[arg(long = "storage.tsdb.retention.time", env = "PROMGRID_STORAGE_TSDB_RETENTION_TIME")]
    #[arg(value_name = "DURATION", value_parser = span)]
    time: Option<Millis>,
}

pub fn run(subject: Subject) -> anyhow::Result<()> {
    match subject {
        Subject::Data { folder, data, repair } => check_data(&folder.unwrap_or(data.path), repair),
        Subject::Config { file, files, features, preview } => {
            let files = ConfigFiles { config_file: file.or(files.config_file), ..files };
            check_config(&files, features.enabled(), &preview)
        }
        Subject::Rules(args) => rules::check(&args),
        Subject::Plan { file } => check_plan(&file).with_context(|| file.display().to_string()),
    }
}

fn check_data(folder: &Path, repair: bool) -> anyhow::Result<()> {
    let report = if repair { store::repair(folder) } else { store::check(folder) }?;
    for fault in &report.faults {
        println!("{}\n  lost: {}", fault.damage, fault.lost);
        if let Some(place) = &fault.set_aside {
            println!("  set aside as {}", place.display());
        }
    }
    let (files, size, samples) = (report.files, ByteSize(report.bytes), report.samples);
    println!("{}: {files} files, {size}, {samples} samples", folder.display());
    if report.uploaded_blocks > 0 {
        println!("not checked, as the bucket has them: {} blocks", report.uploaded_blocks);
    }
    match report.faults.len() {
        0 => println!("no damage found"),
        count if repair => println!("damaged parts set aside: {count}"),
        count => bail!("damaged parts: {count}; --repair sets them aside"),
    }
    Ok(())
}

fn check_config(files: &ConfigFiles, features: Features, preview: &Preview) -> anyhow::Result<()> {
    ensure!(
        files.config_file.is_some() || files.web_config_file.is_some(),
        "name a file to check, with --config.file or --web.config.file"
    );
    let config = files.load()?;
    let groups = config.rules.read(features)?.groups;
    println!("security: {}", config.settings.security);
    println!("external labels: {}", config.settings.external_labels);
    println!("replicas: {}", config.writes.ha);
    for grid in &config.grids {
        let kinds = Vec::from_iter(grid.kinds.iter().map(ToString::to_string));
        println!("pinned grid: {:?} by {:?}, kinds {kinds:?}", grid.metric, grid.labels);
    }
    let queries: usize = config.dashboards.iter().map(|own| own.queries.len()).sum();
    println!("dashboards: {} with {queries} queries", config.dashboards.len());
    let rules: usize = groups.iter().map(|group| group.rules.len()).sum();
    println!("rules: {rules} in {} groups", groups.len());
    config.bucket.inspect(|bucket| println!("bucket: {bucket}"));
    show_retention(config.retention, preview)?;
    println!("the configuration is valid");
    Ok(())
}

fn show_retention(rules: Vec<RetentionRule>, preview: &Preview) -> anyhow::Result<()> {
    if rules.is_empty() {
        return Ok(());
    }
    let time = preview.time.filter(|&time| time > Millis::ZERO);
    let rest = time.map_or("for ever".into(), |time| format!("for {}", format_duration(time)));
    let names =
        rules.iter().map(|rule| format!("{}: {}", selector_text(&rule.matchers), describe(rule)));
    let names = Vec::from_iter(names.chain([format!("other series: raw {rest}")]));
    let effects = match &preview.folder {
        Some(folder) => match store::preview(folder, rules, time) {
            // The server has not run yet.
            Err(OpenError::NoData(_)) => Vec::new(),
            effects => effects?,
        },
        None => Vec::new(),
    };
    for (position, name) in names.iter().enumerate() {
        println!("retention of {name}");
        let Some(Effect { series, stored, deleted, summarised, pane_bytes }) =
            effects.get(position)
        else {
            continue;
        };
        let size = |bytes: f64| ByteSize(bytes as u64);
        let text = |share: &Share| format!("{:.0} samples in {}", share.samples, size(share.bytes));
        println!("  matches {series} series, with {}", text(stored));
        println!("  would delete about {}", text(deleted));
        if summarised.samples > 0.0 {
            println!("  would summarise about {}", text(summarised));
        }
        println!("  would save about {}", size(deleted.bytes + summarised.bytes - pane_bytes));
    }
    Ok(())
}

fn check_plan(file: &Path) -> anyhow::Result<()> {
    let text = std::fs::read_to_string(file)?;
    let json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    let chosen = json.pointer("/data/chosen").or(json.get("chosen")).unwrap_or(&json);
    println!("the plan is valid: {}", plan::check(&chosen.to_string())?);
    Ok(())
}
