//! The two configuration files. Both are optional, and they are read and checked as a whole.

mod bucket;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::api::{Security, Settings, TokenFile, WebConfig};
use crate::bucket::BucketOptions;
use crate::grid::PinnedGrid;
use crate::ingest::{HaOptions, OtlpOptions, WriteSettings};
use crate::model::METRIC_NAME;
use crate::model::relabel::RelabelRule;
use crate::yaml;

#[derive(Clone, Debug, clap::Args)]
pub struct ConfigFiles {
    /// YAML for pinned grids, external labels, tokens, HA pairs and the bucket. SIGHUP reloads it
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
    pub ha: HaOptions,
    pub writes: WriteSettings,
    /// The one thing that a reload cannot change.
    pub bucket: Option<BucketOptions>,
}

/// A section whose lines are all commented out is null, so each is an option.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFile {
    grids: Option<Vec<Grid>>,
    external_labels: Option<BTreeMap<ExternalName, String>>,
    tokens: Option<Vec<TokenFile>>,
    ha: Option<HaOptions>,
    write_relabel_configs: Option<Vec<RelabelRule>>,
    otlp: Option<OtlpOptions>,
    bucket: Option<bucket::BucketSection>,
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
        let (web, folder) = read::<WebConfig>(self.web_config_file.as_deref())?;
        let security = Security::load(web.rooted_at(folder), &tokens)?;
        let labels =
            file.external_labels.iter().flatten().map(|(name, value)| (&*name.0, &**value));
        let settings =
            Settings { security, external_labels: labels.collect(), ..Settings::default() };
        Ok(Config {
            settings,
            grids: file.grids.into_iter().flatten().map(|grid| grid.0).collect(),
            bucket: file.bucket.map(|bucket| bucket.0),
            ha: file.ha.clone().unwrap_or_default(),
            writes: WriteSettings {
                ha: file.ha.unwrap_or_default(),
                relabel: file.write_relabel_configs.unwrap_or_default(),
                otlp: file.otlp.unwrap_or_default(),
            },
        })
    }
}

/// A file's contents, and the folder at which its relative paths start.
fn read<T: DeserializeOwned + Default>(path: Option<&Path>) -> anyhow::Result<(T, &Path)> {
    let Some(path) = path else { return Ok((T::default(), Path::new(""))) };
    Ok((yaml::read(path)?.unwrap_or_default(), path.parent().unwrap_or(path)))
}
