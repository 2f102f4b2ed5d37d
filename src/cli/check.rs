//! `promgrid check`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::config::ConfigFiles;
use super::rules::{self, FeatureFlags};
use super::serve::DataFolder;
use super::units::ByteSize;
use crate::model::Features;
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
    },
    /// Read rule files, as promtool does
    Rules(rules::CheckArgs),
    /// Validate a plan from /api/v1/explain
    Plan {
        /// JSON: the whole reply, or its data.chosen
        file: PathBuf,
    },
}

pub fn run(subject: Subject) -> anyhow::Result<()> {
    match subject {
        Subject::Data { folder, data, repair } => check_data(&folder.unwrap_or(data.path), repair),
        Subject::Config { file, files, features } => {
            let files = ConfigFiles { config_file: file.or(files.config_file), ..files };
            check_config(&files, features.enabled())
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

fn check_config(files: &ConfigFiles, features: Features) -> anyhow::Result<()> {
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
    let rules: usize = groups.iter().map(|group| group.rules.len()).sum();
    println!("rules: {rules} in {} groups", groups.len());
    config.bucket.inspect(|bucket| println!("bucket: {bucket}"));
    println!("the configuration is valid");
    Ok(())
}

fn check_plan(file: &Path) -> anyhow::Result<()> {
    let text = std::fs::read_to_string(file)?;
    let json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    let chosen = json.pointer("/data/chosen").or(json.get("chosen")).unwrap_or(&json);
    println!("the plan is valid: {}", plan::check(&chosen.to_string())?);
    Ok(())
}
