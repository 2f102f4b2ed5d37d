//! Aggregates: which values are reduced to one, and what is wanted of them.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use super::NodeId;
use crate::model::{Millis, Steps, TimeRange};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Aggregate {
    /// Samples for a reduction per series, and rows for the others.
    pub input: NodeId,
    pub reduction: Reduction,
    pub intent: Intent,
}

/// Which values are reduced to one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reduction {
    /// Each series' samples in a window that ends at each step, keyed by series identity.
    PerSeries(Window),
    /// At each step, the series that agree on these labels.
    By(Vec<String>),
    /// At each step, the series that agree on all labels but these and the metric's name.
    Without(Vec<String>),
}

/// The times `(t - width, t]`, where `t` is `at`, or else the step's time, less `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window {
    pub width: Millis,
    pub offset: Millis,
    pub at: Option<Millis>,
    #[serde(default)]
    pub edges: Edges,
}

/// What a window makes of the samples just outside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edges {
    /// Nothing.
    #[default]
    Plain,
    /// The last one before it, if within this distance, stands at its start.
    Anchored(Millis),
    /// Values at both its ends are interpolated from samples within this distance.
    Smoothed(Millis),
}

impl Window {
    /// The plain window that ends at each step.
    pub const fn new(width: Millis) -> Self {
        Self { width, offset: Millis::ZERO, at: None, edges: Edges::Plain }
    }

    /// Where the windows of these steps end: at one time only, if `at` is set.
    pub fn ends(&self, steps: Steps) -> Steps {
        self.at.map_or(steps, Steps::instant).earlier(self.offset)
    }

    /// How far before its start and after its end a window sees.
    pub fn margins(&self) -> (Millis, Millis) {
        match self.edges {
            Edges::Plain => (Millis::ZERO, Millis::ZERO),
            Edges::Anchored(distance) => (distance, Millis::ZERO),
            Edges::Smoothed(distance) => (distance, distance),
        }
    }

    /// The times of all samples that the windows of these steps can see.
    pub fn reach(&self, steps: Steps) -> TimeRange {
        let (before, after) = self.margins();
        let seen = self.ends(steps).reach(self.width + before);
        TimeRange::new(seen.first, seen.last + after)
    }

    /// The multiples of `interval` that the windows of these steps can see.
    pub fn resampled(&self, steps: Steps, interval: Millis) -> Steps {
        let reach = self.reach(steps);
        Steps::between(reach.first.ceil(interval), reach.last, interval)
    }
}

/// What is wanted of the values, not how it is computed. Each `NodeId` is a scalar.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    // Under any reduction.
    Sum,
    Count,
    Min,
    Max,
    Mean,
    Stddev,
    Variance,
    Quantile(NodeId),
    /// 1 wherever there is a value.
    Present,
    /// Shannon's, in bits. Per series, of how often each value occurs; across series, of the
    /// values read as counts.
    Entropy,
    /// The L2 norm of the same counts as `Entropy`'s.
    L2,

    // Per series only.
    /// The newest sample, unless it is a stale marker: an instant selector. With smoothed edges,
    /// whose distance is the window's width, the value interpolated at the window's end.
    Latest,
    /// The time of the `Latest` sample, in seconds.
    LatestTime,
    /// The start timestamp of the `Latest` sample, in seconds.
    LatestStartTime,
    First,
    Last,
    TimeOfFirst,
    TimeOfLast,
    TimeOfMin,
    TimeOfMax,
    /// The median absolute deviation from the median.
    MedianDeviation,
    Rate,
    Increase,
    Delta,
    /// `Rate` between the last two samples.
    LastRate,
    /// The difference of the last two samples.
    LastDelta,
    Changes,
    Resets,
    /// Of the least-squares line, per second.
    Slope,
    /// The least-squares line's value this many seconds after the step.
    Predict(NodeId),
    /// Holt's double exponential smoothing.
    Smooth {
        level: NodeId,
        trend: NodeId,
    },
    /// How many different values there are.
    Distinct,
    /// The k most frequent values, each in the label [`ITEM_LABEL`], with their counts.
    /// Approximate by default.
    FrequentValues(NodeId),

    // Across series only.
    /// The k rows with the greatest values.
    TopK(NodeId),
    /// `TopK`, approximate by default.
    ApproximateTopK(NodeId),
    BottomK(NodeId),
    /// Any k rows.
    Limit(NodeId),
    /// This share of the rows, chosen by their labels; if negative, from the other end.
    LimitRatio(NodeId),
    /// How many rows have each value, which goes in this label.
    CountValues(String),
}

/// The label in which [`Intent::FrequentValues`] puts each value.
pub const ITEM_LABEL: &str = "item";

impl Intent {
    /// The scalars that it takes.
    pub fn parameters(&self) -> SmallVec<[NodeId; 2]> {
        use Intent::*;
        match *self {
            Quantile(id) | Predict(id) | FrequentValues(id) | TopK(id) | ApproximateTopK(id)
            | BottomK(id) | Limit(id) | LimitRatio(id) => smallvec![id],
            Smooth { level, trend } => smallvec![level, trend],
            _ => smallvec![],
        }
    }

    /// Whether it takes a default accuracy where the request names none.
    pub fn is_approximate_by_default(&self) -> bool {
        matches!(self, Self::FrequentValues(_) | Self::ApproximateTopK(_))
    }

    /// Whether it can be asked of values reduced in this way.
    pub fn suits(&self, reduction: &Reduction) -> bool {
        use Intent::*;
        let edges = match reduction {
            Reduction::PerSeries(window) => Some(window.edges),
            Reduction::By(_) | Reduction::Without(_) => None,
        };
        match self {
            Sum | Count | Min | Max | Mean | Stddev | Variance | Quantile(_) | Present
            | Entropy | L2 => matches!(edges, None | Some(Edges::Plain)),
            TopK(_) | ApproximateTopK(_) | BottomK(_) | Limit(_) | LimitRatio(_)
            | CountValues(_) => edges.is_none(),
            Rate | Increase | Delta => edges.is_some(),
            Changes | Resets => matches!(edges, Some(Edges::Plain | Edges::Anchored(_))),
            Latest => matches!(edges, Some(Edges::Plain | Edges::Smoothed(_))),
            _ => edges == Some(Edges::Plain),
        }
    }
}
