//! Prometheus's warnings and infos, in its words.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::ir::{Dag, NodeId};
use crate::kernel::histogram::Repair;
use crate::model::histogram::General;
use crate::model::{Millis, TimeRange};

/// As many of each level as Prometheus shows.
const SHOWN: usize = 10;
/// Texts quote labels, so there could be one for every series.
const KEPT: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    Warning,
    Info,
}

/// The part of a node's text that a note points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Whole,
    /// By its index in `Node::inputs`.
    Input(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Note {
    pub node: NodeId,
    pub place: Place,
    pub level: Level,
    pub text: String,
}

/// The notes of one evaluation, from all its threads. Each text counts once.
#[derive(Debug, Default)]
pub struct Notes(Mutex<BTreeMap<(Level, String), Origin>>);

#[derive(Debug)]
struct Origin {
    at: (NodeId, Place),
    repairs: Option<Repairs>,
}

impl Notes {
    pub fn add(&self, note: Note) {
        self.add_with(note, None);
    }

    pub(super) fn add_with(&self, note: Note, repairs: Option<Repairs>) {
        let (mut notes, key, at) =
            (self.0.lock(), (note.level, note.text), (note.node, note.place));
        if let Some(known) = notes.get_mut(&key) {
            *known =
                Origin { at: known.at.max(at), repairs: Repairs::merge(known.repairs, repairs) };
        } else if notes.len() < KEPT {
            notes.insert(key, Origin { at, repairs });
        }
    }

    pub fn to_vec(&self) -> Vec<Note> {
        let note = |((level, text), origin): (&(Level, String), &Origin)| Note {
            node: origin.at.0,
            place: origin.at.1,
            level: *level,
            text: text.clone(),
        };
        self.0.lock().iter().map(note).collect()
    }

    pub(super) fn render(&self, level: Level, dag: &Dag) -> Vec<String> {
        let name = if level == Level::Warning { "warning" } else { "info" };
        let notes = self.0.lock();
        let mut matching = notes.iter().filter(|((own, _), _)| *own == level);
        let mut lines = Vec::from_iter(matching.by_ref().take(SHOWN).map(|((_, text), origin)| {
            let position = match origin.at {
                (node, Place::Whole) => dag.position(node),
                (node, Place::Input(input)) => dag.input_position(node, input),
            };
            let position = position.map(|position| format!(" ({position})")).unwrap_or_default();
            let details = origin.repairs.map(Repairs::describe).unwrap_or_default();
            format!("PromQL {name}: {text}{details}{position}")
        }));
        let omitted = matching.count();
        lines.extend((omitted > 0).then(|| format!("{omitted} more {name} annotations omitted")));
        lines
    }
}

/// What was done to classic buckets whose counts fell.
#[derive(Clone, Copy, Debug)]
pub(super) struct Repairs {
    extent: Repair,
    times: TimeRange,
    count: usize,
}

impl Repairs {
    pub fn one(extent: Repair, time: Millis) -> Self {
        Self { extent, times: TimeRange::at(time), count: 1 }
    }

    pub fn merge(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).reduce(|a, b| Self {
            extent: Repair {
                min_bound: a.extent.min_bound.min(b.extent.min_bound),
                max_bound: a.extent.max_bound.max(b.extent.max_bound),
                max_drop: a.extent.max_drop.max(b.extent.max_drop),
            },
            times: a.times.hull(b.times),
            count: a.count + b.count,
        })
    }

    fn describe(self) -> String {
        let time = |time: Millis| jiff::Timestamp::from_second(time.0 / 1000).unwrap_or_default();
        format!(
            ", from buckets {} to {}, with a max diff of {}, over {} samples from {} to {}",
            General(self.extent.min_bound),
            General(self.extent.max_bound),
            General(format!("{:.1e}", self.extent.max_drop).parse().unwrap_or(f64::NAN)),
            self.count,
            time(self.times.first),
            time(self.times.last),
        )
    }
}

/// What a note says. Each `metric` is a series' name, which may be empty.
#[derive(Clone, Copy, Debug)]
pub(super) enum Remark<'a> {
    BadQuantile(f64),
    BadRatio(f64),
    BadBucketLabel { metric: &'a str, label: &'a str },
    MixedTypes { metric: &'a str },
    MixedTypesInGroup,
    MixedClassicAndNative { metric: &'a str },
    MixedSchemas { metric: &'a str },
    MixedSchemasInOperator(&'a str),
    NotCounter { metric: &'a str },
    NotGauge { metric: &'a str },
    ResetsCollide(&'a str),
    StartOverlaps { metric: &'a str },
    SortOfRange,

    NameOfNoCounter { metric: &'a str },
    TypeOfNoCounter { metric: &'a str, kind: &'a str },
    Repaired { metric: &'a str },
    BadOperands { left: &'a str, op: &'a str, right: &'a str },
    IgnoredInGroup(&'a str),
    IgnoredInWindow { metric: &'a str },
    QuantileIsNan { metric: &'a str },
    QuantileIsSkewed { metric: &'a str },
    FractionExcludesNan { metric: &'a str },
    BoundsReconciled(&'a str),
}

impl Remark<'_> {
    pub fn at(self, node: NodeId, place: Place) -> Note {
        let (level, text) = match self.warning() {
            Some(text) => (Level::Warning, text),
            None => (Level::Info, self.info().unwrap_or_default()),
        };
        Note { node, place, level, text }
    }

    #[rustfmt::skip]
    fn warning(self) -> Option<String> {
        Some(match self {
            Self::BadQuantile(value) => format!("quantile value should be between 0 and 1, got {}", General(value)),
            Self::BadRatio(value) => format!("ratio value should be between -1 and 1, got {}, capping to {}", General(value), value.signum()),
            Self::BadBucketLabel { metric, label } => format!("bucket label \"le\" is missing or has a malformed value of {label:?}{}", naming(metric)),
            Self::MixedTypes { metric } => format!("encountered a mix of histograms and floats for metric name {metric:?}"),
            Self::MixedTypesInGroup => "encountered a mix of histograms and floats for aggregation".into(),
            Self::MixedClassicAndNative { metric } => format!("vector contains a mix of classic and native histograms{}", naming(metric)),
            Self::MixedSchemas { metric } => format!("vector contains a mix of histograms with exponential and custom buckets schemas for metric name {metric:?}"),
            Self::MixedSchemasInOperator(op) => format!("incompatible bucket layout encountered for binary operator {op}"),
            Self::NotCounter { metric } => format!("this native histogram metric is not a counter: {metric:?}"),
            Self::NotGauge { metric } => format!("this native histogram metric is not a gauge: {metric:?}"),
            Self::ResetsCollide(operation) => format!("conflicting counter resets during histogram {operation}"),
            Self::StartOverlaps { metric } => format!("sample has start time that overlaps with previous sample timestamp for metric {metric:?}"),
            Self::SortOfRange => "sort is ineffective for range queries since results are always ordered by labels".into(),
            _ => return None,
        })
    }

    #[rustfmt::skip]
    fn info(self) -> Option<String> {
        Some(match self {
            Self::NameOfNoCounter { metric } => format!("metric might not be a counter, name does not end in _total/_sum/_count/_bucket: {metric:?}"),
            Self::TypeOfNoCounter { metric, kind } => format!("metric might not be a counter, __type__ label is not set to \"counter\" or \"histogram\", got {kind:?}: {metric:?}"),
            Self::Repaired { metric } => format!("input to histogram_quantile needed to be fixed for monotonicity (see https://prometheus.io/docs/prometheus/latest/querying/functions/#histogram_quantile){}", naming(metric)),
            Self::BadOperands { left, op, right } => format!("incompatible sample types encountered for binary operator {op:?}: {left} {op} {right}"),
            Self::IgnoredInGroup(aggregation) => format!("ignored histogram in {aggregation} aggregation"),
            Self::IgnoredInWindow { metric } => format!("ignored histograms in a range containing both floats and histograms for metric name {metric:?}"),
            Self::QuantileIsNan { metric } => format!("input to histogram_quantile has NaN observations, result is NaN{}", naming(metric)),
            Self::QuantileIsSkewed { metric } => format!("input to histogram_quantile has NaN observations, result is skewed higher{}", naming(metric)),
            Self::FractionExcludesNan { metric } => format!("input to histogram_fraction has NaN observations, which are excluded from all fractions{}", naming(metric)),
            Self::BoundsReconciled(operation) => format!("mismatched custom buckets were reconciled during {operation}"),
            _ => return None,
        })
    }
}

fn naming(metric: &str) -> String {
    if metric.is_empty() { String::new() } else { format!(" for metric name {metric:?}") }
}
