//! Groups and rules, as they are once their files have been read.

use std::collections::BTreeMap;

use super::template::Template;
use crate::model::{METRIC_NAME, MatchOp, Matcher, Millis, Steps};

pub const ALERTS: &str = "ALERTS";
pub const ALERTS_FOR_STATE: &str = "ALERTS_FOR_STATE";

/// Names and texts. Unlike labels they may be empty, which in a rule's labels removes one.
pub type Texts = BTreeMap<String, String>;

/// A rule's name and labels, by which it is known across reloads and restarts.
pub type Identity = (String, Texts);

/// Rules that run one after the other, at one interval.
pub struct Group {
    pub name: String,
    pub file: String,
    /// Whose series it reads and writes.
    pub tenant: Option<String>,
    pub interval: Millis,
    /// How far behind its own time an evaluation reads and writes.
    pub query_offset: Millis,
    /// The most series or alerts of one rule. Zero is no limit.
    pub limit: usize,
    pub rules: Vec<Rule>,
}

pub struct Rule {
    /// The metric that it records, or the name of its alerts.
    pub name: String,
    /// In canonical form.
    pub query: String,
    /// With those of its group.
    pub labels: Texts,
    /// `None` for a recording rule.
    pub alerting: Option<Alerting>,
    pub(super) selectors: Vec<Vec<Matcher>>,
}

pub struct Alerting {
    /// The rule's `for`.
    pub hold: Millis,
    pub keep_firing_for: Millis,
    pub annotations: Texts,
    pub(super) label_templates: Vec<(String, Template)>,
    pub(super) annotation_templates: Vec<(String, Template)>,
}

impl Group {
    /// How Prometheus names a group in its metrics.
    pub fn key(&self) -> String {
        format!("{};{}", self.file, self.name)
    }

    /// The last time, up to `time`, for which an evaluation is scheduled.
    pub fn slot_until(&self, time: Millis) -> Millis {
        let phase = self.phase();
        (time - phase).floor(self.interval) + phase
    }

    pub fn slot_after(&self, time: Millis) -> Millis {
        self.slot_until(time) + self.interval
    }

    /// The scheduled times from `first` to `last`.
    pub fn slots(&self, first: Millis, last: Millis) -> Steps {
        Steps::between(self.slot_after(first - Millis(1)), last, self.interval)
    }

    /// Spreads groups over their interval. The hash is Prometheus's, so that a file which moves
    /// here from there, under the same path, keeps its timestamps.
    fn phase(&self) -> Millis {
        let mut packed = Vec::new();
        for text in ["file", &self.file, "name", &self.name] {
            match u8::try_from(text.len()) {
                Ok(length) if length < u8::MAX => packed.push(length),
                _ => packed.extend(((text.len() as u32) << 8 | 0xff).to_le_bytes()),
            }
            packed.extend(text.as_bytes());
        }
        let hash = u128::from(xxhash_rust::xxh64::xxh64(&packed, 0));
        let nanos = hash % (u128::from(self.interval.0.unsigned_abs()) * 1_000_000);
        Millis((nanos / 1_000_000) as i64)
    }
}

impl Rule {
    /// The names of the metrics that it writes.
    pub(super) fn outputs(&self) -> impl Iterator<Item = &str> {
        let names = match self.alerting {
            Some(_) => [Some(ALERTS), Some(ALERTS_FOR_STATE)],
            None => [Some(&*self.name), None],
        };
        names.into_iter().flatten()
    }

    /// Whether it may read what `other` writes.
    pub(super) fn reads(&self, other: &Self) -> bool {
        other.outputs().any(|metric| self.may_read(metric))
    }

    pub(super) fn may_read(&self, metric: &str) -> bool {
        let accepts = |own: &Matcher| own.name() != METRIC_NAME || own.matches(metric);
        self.has_querying_template() || self.selectors.iter().any(|it| it.iter().all(accepts))
    }

    /// The metrics that it reads, if it names them all.
    pub(super) fn inputs(&self) -> Option<Vec<&str>> {
        let is_name = |own: &&Matcher| own.name() == METRIC_NAME && own.op() == MatchOp::Equal;
        let names = self.selectors.iter().map(|it| it.iter().find(is_name).map(Matcher::value));
        names.collect::<Option<_>>().filter(|_| !self.has_querying_template())
    }

    fn has_querying_template(&self) -> bool {
        let mut templates = (self.alerting.iter())
            .flat_map(|it| it.label_templates.iter().chain(&it.annotation_templates));
        templates.any(|(_, template)| template.may_query())
    }

    /// Whether a range query gives at each step what an instant query would.
    pub(super) fn is_same_over_range(&self) -> bool {
        !["start()", "end()", "step()", "range()"].iter().any(|call| self.query.contains(call))
    }

    pub(super) fn identity(&self) -> Identity {
        (self.name.clone(), self.labels.clone())
    }
}
