//! Sends alerts to Alertmanagers. Imports `alert`.
//!
//! Each Alertmanager has a queue and a thread of its own, so one that is down delays neither a
//! rule nor another Alertmanager.

mod config;
mod outbox;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use serde::{Serialize, Serializer};

pub use config::{AlertingSection, Routing};
pub use outbox::{Deliveries, Outbox};

use super::alert::Alert;
use super::group::Texts;
use crate::model::relabel::{RelabelRule, relabel};
use crate::model::{Labels, Millis};

/// How long a stop waits for queued alerts to go out. The next start sends them again.
const LAST_CHANCE: Duration = Duration::from_secs(2);

/// An alert as an Alertmanager takes it.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    labels: Labels,
    annotations: Texts,
    #[serde(serialize_with = "rfc3339")]
    starts_at: Millis,
    #[serde(serialize_with = "rfc3339")]
    ends_at: Millis,
    #[serde(rename = "generatorURL")]
    generator_url: String,
}

impl Notice {
    /// An alert that is still firing ends at `valid_until`, unless it is sent again.
    pub fn new(alert: &Alert, valid_until: Millis, generator_url: String) -> Self {
        Self {
            labels: alert.labels.clone(),
            annotations: alert.annotations.clone(),
            starts_at: alert.fired_at.unwrap_or(alert.active_at),
            ends_at: alert.resolved_at.unwrap_or(valid_until),
            generator_url,
        }
    }

    fn relabelled(&self, rules: &[RelabelRule]) -> Option<Self> {
        Some(Self { labels: relabel(&self.labels, rules)?, ..self.clone() })
    }
}

fn rfc3339<S: Serializer>(time: &Millis, serializer: S) -> Result<S::Ok, S::Error> {
    let time = jiff::Timestamp::from_millisecond(time.0).unwrap_or(jiff::Timestamp::MAX);
    serializer.collect_str(&format_args!("{time:.3}"))
}

#[derive(Default)]
pub struct Notifier(ArcSwap<Routes>);

#[derive(Default)]
struct Routes {
    external_labels: Labels,
    relabelling: Vec<RelabelRule>,
    outboxes: Vec<Arc<Outbox>>,
    dropped: Vec<String>,
}

impl Notifier {
    /// An Alertmanager that stays keeps its queue.
    pub fn route(&self, routing: Routing, external_labels: Labels) -> io::Result<()> {
        let (mut old, mut outboxes) = (self.outboxes(), Vec::new());
        for alertmanager in routing.alertmanagers {
            outboxes.push(match old.iter().position(|it| it.url() == alertmanager.url.as_str()) {
                Some(index) => old.swap_remove(index).redirected(alertmanager),
                None => Outbox::open(alertmanager)?,
            });
        }
        let Routing { relabelling, dropped, .. } = routing;
        self.0.store(Arc::new(Routes { external_labels, relabelling, outboxes, dropped }));
        old.iter().for_each(|outbox| outbox.close());
        Ok(())
    }

    /// Never waits.
    pub fn send(&self, notices: Vec<Notice>) {
        let routes = self.0.load();
        let notices = Vec::from_iter(notices.into_iter().filter_map(|notice| {
            let labels = routes.external_labels.iter().chain(notice.labels.iter()).collect();
            Notice { labels, ..notice }.relabelled(&routes.relabelling)
        }));
        if !notices.is_empty() {
            routes.outboxes.iter().for_each(|outbox| outbox.push(&notices));
        }
    }

    pub fn outboxes(&self) -> Vec<Arc<Outbox>> {
        self.0.load().outboxes.clone()
    }

    pub fn dropped(&self) -> Vec<String> {
        self.0.load().dropped.clone()
    }

    pub fn stop(&self) {
        let (routes, deadline) = (self.0.swap(Arc::default()), Instant::now() + LAST_CHANCE);
        routes.outboxes.iter().for_each(|outbox| outbox.close());
        routes.outboxes.iter().for_each(|outbox| outbox.wait_until_done(deadline));
    }
}
