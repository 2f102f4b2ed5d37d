//! The two configuration files. Both are optional, and they are read and checked as a whole.

mod bucket;
pub mod retention;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::api::{Security, Settings, TenantHeader, TokenFile, User, WebConfig};
use crate::bucket::BucketOptions;
use crate::dashboard::{self, Dashboard};
use crate::engine::TenantsConfig;
use crate::grid::PinnedGrid;
use crate::ingest::{HaOptions, OtlpOptions, WriteSettings};
use crate::model::relabel::RelabelRule;
use crate::model::{Accuracy, Features, Labels, METRIC_NAME};
use crate::rules::{self, AlertingSection, RuleFiles, RulesConfig, RulesSection, Span};
use crate::store::RetentionRule;
use crate::yaml;

#[derive(Clone, Debug, clap::Args)]
pub struct ConfigFiles {
    /// YAML for rules, tenants, tokens, relabelling, the bucket and more. SIGHUP reloads it
    #[arg(long = "config.file", env = "PROMGRID_CONFIG_FILE", value_name = "FILE")]
    pub config_file: Option<PathBuf>,
    /// YAML for TLS and passwords, in Prometheus's format. SIGHUP reloads it
    #[arg(long = "web.config.file", env = "PROMGRID_WEB_CONFIG_FILE", value_name = "FILE")]
    pub web_config_file: Option<PathBuf>,
}

/// All that the files say.
pub struct Config {
    pub settings: Settings,
    pub grids: Vec<PinnedGrid>,
    pub dashboards: Vec<Dashboard>,
    pub writes: WriteSettings,
    pub rules: UnreadRules,
    pub retention: Vec<RetentionRule>,
    /// The one thing that a reload cannot change.
    pub bucket: Option<BucketOptions>,
}

/// The rule files, which can be read only once it is known which parts of PromQL are on.
pub struct UnreadRules {
    section: RulesSection,
    folder: PathBuf,
    external_labels: Labels,
}

impl UnreadRules {
    pub fn read(self, features: Features) -> Result<RulesConfig, rules::Faults> {
        self.section.load(&self.folder, &self.external_labels, features)
    }
}

/// A section whose lines are all commented out is null, so each is an option.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFile {
    grids: Option<Vec<Grid>>,
    dashboards: Option<Vec<String>>,
    external_labels: Option<BTreeMap<ExternalName, String>>,
    global: Option<Global>,
    downsampled_accuracy: Option<WrittenAccuracy>,
    tokens: Option<Vec<TokenFile>>,
    users: Option<Vec<User>>,
    #[serde(default)]
    tenants: TenantsConfig,
    #[serde(default)]
    tenant_header: TenantHeader,
    rule_files: Option<Vec<RuleFiles>>,
    evaluation_interval: Option<Span>,
    rule_query_offset: Option<Span>,
    alerting: Option<AlertingSection>,
    ha: Option<HaOptions>,
    write_relabel_configs: Option<Vec<RelabelRule>>,
    otlp: Option<OtlpOptions>,
    retention: Option<Vec<retention::Entry>>,
    bucket: Option<bucket::BucketSection>,
}

/// Where Prometheus has these keys, for those who paste them from there.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Global {
    external_labels: Option<BTreeMap<ExternalName, String>>,
    evaluation_interval: Option<Span>,
    rule_query_offset: Option<Span>,
}

/// In any form that the parameter `accuracy` takes.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct WrittenAccuracy(Accuracy);

impl TryFrom<String> for WrittenAccuracy {
    type Error = <Accuracy as FromStr>::Err;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

#[derive(Deserialize)]
#[serde(try_from = "PinnedGrid")]
struct Grid(PinnedGrid);

impl TryFrom<PinnedGrid> for Grid {
    type Error = String;

    fn try_from(grid: PinnedGrid) -> Result<Self, String> {
        grid.fault().map_or(Ok(Self(grid)), Err)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct ExternalName(String);

impl TryFrom<String> for ExternalName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.is_empty() || name == METRIC_NAME {
            return Err(format!("{name:?} cannot be an external label"));
        }
        Ok(Self(name))
    }
}

impl ConfigFiles {
    pub fn load(&self) -> anyhow::Result<Config> {
        let (file, folder) = read::<ConfigFile>(self.config_file.as_deref())?;
        let mut tokens = file.tokens.unwrap_or_default();
        for token in &mut tokens {
            token.file = folder.join(&token.file);
        }
        let (web, web_folder) = read::<WebConfig>(self.web_config_file.as_deref())?;
        let security = Security::load(web.rooted_at(web_folder), &tokens)?
            .with_users(&file.users.unwrap_or_default(), &file.tenants)?;
        let global = file.global.unwrap_or_default();
        let labels = only_one("external_labels", file.external_labels, global.external_labels)?;
        let external_labels: Labels =
            labels.iter().flatten().map(|(name, value)| (&*name.0, &**value)).collect();
        let section = RulesSection {
            rule_files: file.rule_files,
            evaluation_interval: only_one(
                "evaluation_interval",
                file.evaluation_interval,
                global.evaluation_interval,
            )?,
            rule_query_offset: only_one(
                "rule_query_offset",
                file.rule_query_offset,
                global.rule_query_offset,
            )?,
            alerting: file.alerting,
        };
        Ok(Config {
            settings: Settings {
                security,
                external_labels: external_labels.clone(),
                downsampled_accuracy: file.downsampled_accuracy.map(|accuracy| accuracy.0),
                tenants: file.tenants,
                tenant_header: file.tenant_header,
            },
            rules: UnreadRules { section, folder: folder.into(), external_labels },
            grids: file.grids.into_iter().flatten().map(|grid| grid.0).collect(),
            retention: file.retention.into_iter().flatten().map(|entry| entry.0).collect(),
            dashboards: read_dashboards(folder, &file.dashboards.unwrap_or_default())?,
            bucket: file.bucket.map(|bucket| bucket.0),
            writes: WriteSettings {
                ha: file.ha.unwrap_or_default(),
                relabel: file.write_relabel_configs.unwrap_or_default(),
                otlp: file.otlp.unwrap_or_default(),
            },
        })
    }
}

/// A glob may match nothing, as in `rule_files`, but a plain name must be a file's.
fn read_dashboards(folder: &Path, patterns: &[String]) -> anyhow::Result<Vec<Dashboard>> {
    let mut dashboards = Vec::new();
    for pattern in patterns {
        let files =
            rules::matching(folder, pattern).map_err(|cause| anyhow!("dashboards: {cause}"))?;
        ensure!(
            !files.is_empty() || pattern.contains(['*', '?', '[']),
            "dashboards: there is no file {}",
            folder.join(pattern).display()
        );
        for file in files {
            // Alone, `-` would stand for standard input.
            let contents = dashboard::read(&Path::new(".").join(&file));
            dashboards.extend(
                contents.with_context(|| format!("dashboards: {}", file.display()))?.dashboards,
            );
        }
    }
    Ok(dashboards)
}

/// A key that may stand at the top or under `global`.
fn only_one<T>(key: &str, at_top: Option<T>, in_global: Option<T>) -> anyhow::Result<Option<T>> {
    ensure!(
        at_top.is_none() || in_global.is_none(),
        "{key} is set both at the top and under global"
    );
    Ok(at_top.or(in_global))
}

/// A file's contents, and the folder at which its relative paths start.
fn read<T: DeserializeOwned + Default>(path: Option<&Path>) -> anyhow::Result<(T, &Path)> {
    let Some(path) = path else { return Ok((T::default(), Path::new(""))) };
    Ok((yaml::read(path)?.unwrap_or_default(), path.parent().unwrap_or(path)))
}
