//! The IR's operators.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use super::{Aggregate, BinaryOp, Float, NodeId, Reduction, UnaryOp, Window};
use crate::model::{Labels, Matcher, Millis};

/// What a node gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// One float at each step.
    Scalar,
    Text,
    /// Labelled rows, each with at most one float or histogram at each step.
    Rows,
    /// Labelled series of samples at their own times, to be read through a window.
    Samples,
    /// The samples of one window, which only the root can give.
    Slice,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    Number(Float),
    Text(String),
    /// Each step's time in seconds, as a scalar.
    Time,
    /// The stored samples of every series that all the matchers accept.
    Scan {
        matchers: Vec<Matcher>,
    },
    /// The stored samples of every series that one of the selectors accepts.
    Union {
        selectors: Vec<Vec<Matcher>>,
    },
    /// The input's values at every multiple of `interval`, as samples.
    Resample {
        input: NodeId,
        interval: Millis,
    },
    /// The input's samples in the window of the only step.
    Slice {
        input: NodeId,
        window: Window,
    },
    Aggregate(Aggregate),
    /// A function of each value. Of a scalar, only `Function::Unary`.
    Map {
        input: NodeId,
        function: Function,
    },
    /// An operator with a scalar on one side or both.
    Binary {
        operation: Operation,
        left: NodeId,
        right: NodeId,
    },
    Join(Box<Join>),
    /// Keeps or drops rows by whether the other side has a match at the step.
    Set {
        op: SetOp,
        left: NodeId,
        right: NodeId,
        key: Key,
    },
    /// A statistic of each histogram, native or made of rows with an `le` label.
    Distribution {
        input: NodeId,
        statistic: DistributionStatistic,
    },
    /// Sets the label `target`, or removes it where the new value is empty.
    Relabel {
        input: NodeId,
        target: String,
        value: LabelSource,
    },
    /// Adds the labels of the info series that share a row's `job` and `instance`.
    Enrich(Box<Enrich>),
    Sort {
        input: NodeId,
        by: SortKey,
        descending: bool,
    },
    /// One row with these labels, which is 1 at the steps where the input has no value.
    Absent {
        input: NodeId,
        labels: Labels,
    },
    /// The float at the steps where exactly one row has one, and NaN elsewhere.
    ToScalar(NodeId),
    /// A scalar as one row with no labels.
    ToRow(NodeId),
}

/// Each `NodeId` is a scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    Unary(UnaryOp),
    /// To the nearest multiple of this, with ties going up.
    Round(NodeId),
    /// No value where `max < min`. An infinity leaves that side open.
    Clamp {
        min: NodeId,
        max: NodeId,
    },
    /// The step's time in seconds, wherever there is a value.
    StepTime,
    /// Of a native histogram. Floats are dropped.
    Histogram(HistogramField),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HistogramField {
    Count,
    Sum,
    Mean,
    Stddev,
    Variance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Operation {
    pub op: BinaryOp,
    /// Whether a comparison gives 1 or 0, rather than keeping or dropping a row's value. Between
    /// two scalars it always does.
    pub as_bool: bool,
}

impl From<BinaryOp> for Operation {
    fn from(op: BinaryOp) -> Self {
        Self { op, as_bool: false }
    }
}

impl Operation {
    pub fn is_filter(self) -> bool {
        self.op.is_comparison() && !self.as_bool
    }
}

/// An operator between the rows of two sides that agree on a key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Join {
    pub operation: Operation,
    pub left: NodeId,
    pub right: NodeId,
    pub key: Key,
    pub cardinality: Cardinality,
    /// Stands in for a missing left value.
    pub fill_left: Option<Float>,
    pub fill_right: Option<Float>,
}

/// The labels on which rows must agree.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    On(Vec<String>),
    /// All but these and the metric's name.
    Ignoring(Vec<String>),
}

/// The listed labels are copied from the side that has one row for each key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cardinality {
    OneToOne,
    ManyToOne(Vec<String>),
    OneToMany(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SetOp {
    And,
    Or,
    Unless,
}

/// Each `NodeId` is a scalar.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DistributionStatistic {
    Quantile(NodeId),
    /// One row for each quantile, which goes in `label`.
    Quantiles {
        label: String,
        quantiles: Vec<NodeId>,
    },
    /// The share of the observations between the bounds.
    Fraction {
        lower: NodeId,
        upper: NodeId,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LabelSource {
    /// `template` with its `$1` and `${name}` filled in, for the rows where the RE2 `pattern`
    /// matches all of the label `source`. Other rows stay as they are.
    Replace {
        source: String,
        pattern: String,
        template: String,
    },
    Concatenate {
        sources: Vec<String>,
        separator: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Enrich {
    pub input: NodeId,
    /// Which metrics are info series. Never empty.
    pub names: Vec<Matcher>,
    /// What their other labels must be. If there are any, only the labels they name are added.
    pub data: Vec<Matcher>,
    /// If there are any, only the info series that one of these selectors accepts exist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub within: Vec<Vec<Matcher>>,
    /// The lookback, with the offset and `at` of the input's first selector.
    pub window: Window,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SortKey {
    Value,
    /// In natural order, where `a2` comes before `a10`.
    Labels(Vec<String>),
}

impl Node {
    /// Whether an instant query that holds it keeps the order of its rows.
    pub fn gives_order(&self) -> bool {
        use super::Intent::{ApproximateTopK, BottomK, FrequentValues, TopK};
        match self {
            Self::Aggregate(Aggregate { intent, .. }) => {
                matches!(intent, TopK(_) | ApproximateTopK(_) | BottomK(_) | FrequentValues(_))
            }
            other => matches!(other, Self::Sort { .. }),
        }
    }

    pub const fn number(value: f64) -> Self {
        Self::Number(Float(value))
    }

    /// The nodes that it reads: operands first, from the left, then scalar parameters.
    pub fn inputs(&self) -> SmallVec<[NodeId; 4]> {
        match self {
            Self::Number(_) | Self::Text(_) | Self::Time => smallvec![],
            Self::Scan { .. } | Self::Union { .. } => smallvec![],
            Self::Resample { input, .. }
            | Self::Slice { input, .. }
            | Self::Relabel { input, .. }
            | Self::Sort { input, .. }
            | Self::Absent { input, .. }
            | Self::ToScalar(input)
            | Self::ToRow(input) => smallvec![*input],
            Self::Enrich(enrich) => smallvec![enrich.input],
            Self::Binary { left, right, .. } | Self::Set { left, right, .. } => {
                smallvec![*left, *right]
            }
            Self::Join(join) => smallvec![join.left, join.right],
            Self::Aggregate(Aggregate { input, intent, .. }) => {
                std::iter::once(*input).chain(intent.parameters()).collect()
            }
            Self::Map { input, function } => match *function {
                Function::Round(multiple) => smallvec![*input, multiple],
                Function::Clamp { min, max } => smallvec![*input, min, max],
                _ => smallvec![*input],
            },
            Self::Distribution { input, statistic } => match statistic {
                DistributionStatistic::Quantile(quantile) => smallvec![*input, *quantile],
                DistributionStatistic::Fraction { lower, upper } => {
                    smallvec![*input, *lower, *upper]
                }
                DistributionStatistic::Quantiles { quantiles, .. } => {
                    std::iter::once(input).chain(quantiles).copied().collect()
                }
            },
        }
    }

    /// The selectors whose series it gives, if it gives stored samples.
    pub fn selectors(&self) -> Option<&[Vec<Matcher>]> {
        match self {
            Self::Scan { matchers } => Some(std::slice::from_ref(matchers)),
            Self::Union { selectors } => Some(selectors),
            _ => None,
        }
    }

    /// The window through which it reads its first input, if that gives samples.
    pub fn window(&self) -> Option<&Window> {
        match self {
            Self::Slice { window, .. }
            | Self::Aggregate(Aggregate { reduction: Reduction::PerSeries(window), .. }) => {
                Some(window)
            }
            _ => None,
        }
    }

    /// A short name for messages and explanations, such as `rate per series`.
    pub fn name(&self) -> String {
        match self {
            Self::Aggregate(Aggregate { reduction: Reduction::PerSeries(_), intent, .. }) => {
                format!("{} per series", variant_name(intent))
            }
            Self::Aggregate(aggregate) => format!("{} by group", variant_name(&aggregate.intent)),
            Self::Map { function: Function::Unary(op), .. } => variant_name(op),
            Self::Map { function, .. } => variant_name(function),
            Self::Binary { operation, .. } => variant_name(&operation.op),
            Self::Join(join) => format!("{} join", variant_name(&join.operation.op)),
            Self::Set { op, .. } => variant_name(op),
            Self::Distribution { statistic, .. } => {
                format!("histogram {}", variant_name(statistic))
            }
            _ => variant_name(self),
        }
    }
}

/// The name under which an enum's variant is serialised.
fn variant_name(value: &impl Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(serde_json::Value::String(name)) => name,
        Ok(serde_json::Value::Object(tagged)) => tagged.into_iter().map(|(name, _)| name).collect(),
        _ => String::new(),
    }
}
