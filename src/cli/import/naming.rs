//! Which series are imported, and under which labels.

use crate::model::{Labels, METRIC_NAME, Matcher};

/// A server takes this label for a replica's unless it is configured otherwise.
const REPLICA_LABEL: &str = "__replica__";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Labels")]
pub struct Flags {
    /// A label for every series that lacks it, such as one of Prometheus's external labels; can be repeated
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = label)]
    added: Vec<(String, String)>,
    /// A label to leave out of every series; can be repeated
    #[arg(long = "drop-label", value_name = "NAME")]
    dropped: Vec<String>,
    /// A label that tells replicas apart, besides those that promgrid is set up for; can be repeated
    #[arg(long = "replica-label", value_name = "NAME")]
    replicas: Vec<String>,
}

pub struct Naming {
    added: Labels,
    matchers: Vec<Matcher>,
    dropped: Vec<String>,
    replicas: Vec<String>,
}

impl Naming {
    pub fn new(Flags { added, dropped, replicas }: Flags, matchers: Vec<Matcher>) -> Self {
        let added = added.iter().map(|(name, value)| (&**name, &**value)).collect();
        Self { added, matchers, dropped, replicas }
    }

    pub fn adds_labels(&self) -> bool {
        !self.added.is_empty()
    }

    /// `None` if the series is not selected. As in remote write, its own labels win over external
    /// ones. Replicas keep a label that says so, by which promgrid makes one series of them.
    pub fn apply(&self, mut labels: Labels, external: &Labels) -> Option<Labels> {
        if self.adds_labels() || !external.is_empty() {
            labels = external.iter().chain(self.added.iter()).chain(labels.iter()).collect();
        }
        if !self.matchers.iter().all(|matcher| matcher.matches(labels.get(matcher.name()))) {
            return None;
        }
        let is_lost = |name: &str| self.dropped.iter().chain(&self.replicas).any(|own| own == name);
        if !labels.iter().any(|(name, _)| is_lost(name)) {
            return Some(labels);
        }
        let replica = self.replicas.iter().map(|name| labels.get(name));
        let replica = Vec::from_iter(replica.filter(|value| !value.is_empty())).join("/");
        let kept = labels.iter().filter(|(name, _)| !is_lost(name));
        Some(kept.chain((!replica.is_empty()).then_some((REPLICA_LABEL, &*replica))).collect())
    }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((METRIC_NAME, _)) => Err("every series has a name already"),
        Some((name, value)) if !name.is_empty() && !value.is_empty() => {
            Ok((name.into(), value.into()))
        }
        _ => Err("write it as NAME=VALUE"),
    }
}
