//! The keys of the configuration that concern rules, and all that they name.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::file::{self, Faults, Reading, Span};
use super::group::Group;
use super::notify::{AlertingSection, Routing};
use crate::model::{Features, Labels, Millis};

/// Senders batch for up to 5 s and retry, so the newest samples are always on their way.
const DEFAULT_QUERY_OFFSET: Millis = Millis::seconds(30);

/// Each field is the configuration's key of that name.
#[derive(Default)]
pub struct RulesSection {
    pub rule_files: Option<Vec<RuleFiles>>,
    pub evaluation_interval: Option<Span>,
    pub rule_query_offset: Option<Span>,
    pub alerting: Option<AlertingSection>,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a path, or {path: …, tenant: …}")]
pub enum RuleFiles {
    Shared(String),
    OfTenant { path: String, tenant: String },
}

/// What a ruler runs.
pub struct RulesConfig {
    /// By file, then by name.
    pub groups: Vec<Arc<Group>>,
    pub(super) evaluation_interval: Millis,
    pub(super) external_labels: Labels,
    pub(super) routing: Routing,
}

impl RulesSection {
    /// Reads every file that it names. Relative paths start at `folder`.
    pub fn load(
        self,
        folder: &Path,
        external_labels: &Labels,
        features: Features,
    ) -> Result<RulesConfig, Faults> {
        let interval = Span::positive_or(self.evaluation_interval, Reading::default().interval);
        let query_offset = self.rule_query_offset.map_or(DEFAULT_QUERY_OFFSET, |span| span.0);
        let (mut groups, mut faults, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for files in self.rule_files.into_iter().flatten() {
            let (pattern, tenant) = match files {
                RuleFiles::Shared(pattern) => (pattern, None),
                RuleFiles::OfTenant { path, tenant } => (path, Some(tenant)),
            };
            let paths = file::matching(folder, &pattern)?;
            if paths.is_empty() && !pattern.contains(['*', '?', '[']) {
                faults.push(format!("there is no rule file {}", folder.join(&pattern).display()));
            }
            let reading =
                Reading { features, interval, query_offset, tenant, ..Reading::default() };
            for path in paths.iter().filter(|&it| seen.insert((it.clone(), reading.tenant.clone())))
            {
                match reading.read(path) {
                    Ok(own) => groups.extend(own.into_iter().map(Arc::new)),
                    Err(Faults(own)) => faults.extend(own),
                }
            }
        }
        if !faults.is_empty() {
            return Err(Faults(faults));
        }
        groups.sort_by(|a: &Arc<Group>, b| (&a.file, &a.name).cmp(&(&b.file, &b.name)));
        let routing = self.alerting.unwrap_or_default().load(folder);
        Ok(RulesConfig {
            groups,
            evaluation_interval: interval,
            external_labels: external_labels.clone(),
            routing: routing.map_err(|cause| format!("alerting: {cause}"))?,
        })
    }
}
