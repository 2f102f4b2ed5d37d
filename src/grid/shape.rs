//! What tells one of a metric's grids from another: its labels, its measure and its panes.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::kind::Measure;
use crate::model::{METRIC_NAME, Millis, Steps, TimeRange};

/// The usual scrape interval, which divides all but one of Grafana's steps.
pub(super) const FINEST_PANE: Millis = Millis::seconds(15);

/// Grafana's rate window at a step of an hour, and a little more. Each chunk's increments reach
/// back this far, so that such a window needs only one of them.
pub(super) const HORIZON: Millis = Millis::minutes(65);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Shape {
    /// Sorted. Empty for a grid by series identity.
    pub labels: Vec<String>,
    /// Sorted. In a grid of items, the labels whose values it sketches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<String>,
    pub measure: Measure,
    pub pane: Millis,
}

impl Shape {
    /// What it answers, in words.
    pub fn serves(&self) -> String {
        let lists = [(" of ", &self.items), (", by ", &self.labels)].into_iter();
        let lists = lists.filter(|(_, names)| !names.is_empty());
        lists.fold(self.measure.about().serves.into(), |text: String, (word, names)| {
            text + word + &names.join(", ")
        })
    }

    /// The labels that it is known by.
    pub fn named_labels(&self) -> &[String] {
        if self.items.is_empty() { &self.labels } else { &self.items }
    }

    pub fn is_fine(&self) -> bool {
        self.pane == self.measure.levels()[0]
    }

    /// Its panes in a segment that was built from `start` to `end`.
    pub fn panes(&self, start: Millis, end: Millis) -> Panes {
        self.measure.panes(self.pane, start, end)
    }
}

/// As in `{job,zone} sums 15s`, or `{client} heavy-items 900s by {job}`.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (labels, pane) = (self.named_labels().join(","), self.pane.as_seconds());
        write!(f, "{{{labels}}} {:?} {pane}s", self.measure)?;
        if !self.items.is_empty() && !self.labels.is_empty() {
            write!(f, " by {{{}}}", self.labels.join(","))?;
        }
        Ok(())
    }
}

/// Consecutive panes, each open at its start and closed at its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Panes {
    pub origin: Millis,
    pub width: Millis,
    pub count: usize,
    /// Whether the last [`FINEST_PANE`] of each `width` is a pane of its own. Grafana's rate window
    /// is its step and one scrape more, and so starts there.
    is_split: bool,
}

impl Panes {
    pub fn even(origin: Millis, width: Millis, count: usize) -> Self {
        Self { origin, width, count, is_split: false }
    }

    /// As many whole ones as lie between these times.
    pub fn between(origin: Millis, end: Millis, width: Millis) -> Self {
        Self::even(origin, width, ((end - origin).0 / width.0).max(0) as usize)
    }

    pub fn split(self) -> Self {
        Self { is_split: true, count: 2 * self.count, ..self }
    }

    /// The start of the pane with this index, and the end of the one before.
    pub fn boundary(self, index: usize) -> Millis {
        match self.is_split {
            true => {
                self.origin + self.width * index.div_ceil(2) as i64
                    - FINEST_PANE * (index % 2) as i64
            }
            false => self.origin + self.width * index as i64,
        }
    }

    /// What all boundaries are multiples of.
    pub fn grain(self) -> Millis {
        if self.is_split { FINEST_PANE } else { self.width }
    }

    /// Whether all these windows are made of whole panes.
    pub fn tile(self, ends: Steps, width: Millis) -> bool {
        let rest = Millis(width.0 % self.width.0);
        is_aligned(ends, self.width)
            && (rest == Millis::ZERO || self.is_split && rest == FINEST_PANE)
    }

    pub fn end(self) -> Millis {
        self.boundary(self.count)
    }

    /// Of panes that are not split.
    pub fn ends(self) -> Steps {
        Steps { start: self.boundary(1), interval: self.width, count: self.count }
    }

    pub fn range(self) -> TimeRange {
        TimeRange::new(self.origin + Millis(1), self.end())
    }

    /// The pane that holds `time`, which must be in [`range`](Self::range).
    #[inline]
    pub fn index(self, time: Millis) -> usize {
        self.ended_by(time - Millis(1))
    }

    /// How many panes end at or before `time`.
    #[inline]
    pub fn ended_by(self, time: Millis) -> usize {
        let since = (time - self.origin).0;
        let (widths, rest) = ((since / self.width.0) as usize, Millis(since % self.width.0));
        if self.is_split {
            2 * widths + usize::from(rest >= self.width - FINEST_PANE)
        } else {
            widths
        }
    }

    /// How many panes start before `time`.
    pub fn begun_by(self, time: Millis) -> usize {
        if time > self.origin { self.index(time) + 1 } else { 0 }
    }
}

/// Whether every step is a multiple of `width`.
pub(super) fn is_aligned(steps: Steps, width: Millis) -> bool {
    steps.start.0 % width.0 == 0 && (steps.count <= 1 || steps.interval.0 % width.0 == 0)
}

/// Some of a series' labels, but never the metric's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum LabelSet {
    Only(Vec<String>),
    AllBut(Vec<String>),
}

impl LabelSet {
    pub fn of(names: &[String]) -> Self {
        names.iter().fold(Self::Only(Vec::new()), |set, name| set.with(name))
    }

    pub fn contains(&self, name: &str) -> bool {
        match self {
            _ if name == METRIC_NAME => false,
            Self::Only(names) => names.iter().any(|own| own == name),
            Self::AllBut(names) => names.iter().all(|own| own != name),
        }
    }

    pub fn with(mut self, name: &str) -> Self {
        match &mut self {
            Self::AllBut(names) => names.retain(|own| own != name),
            Self::Only(names) => {
                names.push(name.into());
                names.sort_unstable();
                names.dedup();
            }
        }
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        match &mut self {
            Self::Only(names) => names.retain(|own| own != name),
            Self::AllBut(names) => names.push(name.into()),
        }
        self
    }
}

/// A grid that a query or the configuration asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Wish {
    pub(super) labels: LabelSet,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) items: Vec<String>,
    pub(super) measure: Measure,
    /// Whether it needs the fine panes too.
    pub(super) is_fine: bool,
}

impl Wish {
    /// Whether `shape` is one of the grids that it asks for.
    pub(super) fn asks_for(&self, shape: &Shape, names: &[String]) -> bool {
        self.is_met_by(shape, names) && (self.is_fine || !shape.is_fine())
    }

    /// Whether `shape` has its labels and its measure, for a metric whose series have the labels `names`.
    pub(super) fn is_met_by(&self, shape: &Shape, names: &[String]) -> bool {
        let has = |name: &String| !self.labels.contains(name) || shape.labels.contains(name);
        // Items of more labels do not add up to those of fewer.
        shape.measure == self.measure && shape.items == self.items && names.iter().all(has)
    }
}
