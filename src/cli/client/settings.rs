//! What a Prometheus tells of its own configuration.

use anyhow::Result;
use serde::Deserialize;

use super::Client;
use crate::model::{Labels, Millis};
use crate::{promql, yaml};

/// Its `global` section.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub external_labels: Labels,
    scrape_interval: Option<String>,
}

impl Settings {
    pub fn scrape_interval(&self) -> Option<Millis> {
        promql::parse_duration(self.scrape_interval.as_ref()?).ok()
    }
}

impl Client {
    /// `None` from a server that does not show its configuration, as Thanos and Mimir do not.
    pub fn settings(&self) -> Result<Option<Settings>> {
        #[derive(Deserialize)]
        struct File {
            #[serde(default)]
            global: Settings,
        }
        let reply = self.get("/api/v1/status/config", &[])?.json::<serde_json::Value>().ok();
        let Some(text) = reply.as_ref().and_then(|reply| reply["data"]["yaml"].as_str()) else {
            return Ok(None);
        };
        Ok(yaml::parse::<File>(text)?.map(|file| file.global))
    }
}
