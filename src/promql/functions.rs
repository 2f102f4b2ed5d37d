//! Every function and aggregation: its name, its signature and what it means.

use std::ops::RangeInclusive;

use super::Context;
use crate::ir::{BinaryOp, CalendarField, HistogramField, Intent, NodeId, UnaryOp};

#[derive(Debug)]
pub(super) struct Function {
    pub name: &'static str,
    pub meaning: Meaning,
    pub is_experimental: bool,
}

#[derive(Debug)]
pub(super) enum Meaning {
    Across(Intent),
    /// With a scalar before the vector.
    AcrossWith(fn(NodeId) -> Intent),
    CountValues,
    OverTime(Intent),
    /// With a scalar before the range.
    OverTimeWith(fn(NodeId) -> Intent),
    Predict,
    Smooth,
    Absent,
    AbsentOverTime,
    Map(UnaryOp),
    Calendar(CalendarField),
    Round,
    Clamp,
    ClampMin,
    ClampMax,
    Timestamp,
    StartTimestamp,
    Histogram(HistogramField),
    HistogramQuantile,
    HistogramQuantiles,
    HistogramFraction,
    LabelReplace,
    LabelJoin,
    Info,
    Sort {
        descending: bool,
    },
    SortByLabel {
        descending: bool,
    },
    ToScalar,
    ToVector,
    Time,
    OfScalars(BinaryOp),
    Constant(fn(&Context) -> f64),
}

/// PromQL's types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Scalar,
    Text,
    Vector,
    Range,
}

pub(super) struct Signature {
    /// The last one repeats.
    pub parameters: &'static [Kind],
    pub arity: RangeInclusive<usize>,
    pub gives: Kind,
}

impl Function {
    /// The names of aggregations are keywords, whose case does not matter.
    pub fn named(name: &str) -> Option<&'static Self> {
        FUNCTIONS.iter().find(|function| {
            function.name.eq_ignore_ascii_case(name)
                && (function.name == name || function.is_aggregation())
        })
    }

    pub fn is_aggregation(&self) -> bool {
        matches!(self.meaning, Meaning::Across(_) | Meaning::AcrossWith(_) | Meaning::CountValues)
    }

    pub fn signature(&self) -> Signature {
        use Kind::{Range, Scalar, Text, Vector};
        use Meaning::*;
        let parameters: &[Kind] = match self.meaning {
            Across(_)
            | Absent
            | Map(_)
            | Calendar(_)
            | Timestamp
            | StartTimestamp
            | Histogram(_)
            | Sort { .. }
            | ToScalar
            | Info => &[Vector],
            AcrossWith(_) | HistogramQuantile => &[Scalar, Vector],
            CountValues => &[Text, Vector],
            OverTime(_) | AbsentOverTime => &[Range],
            OverTimeWith(_) => &[Scalar, Range],
            Predict => &[Range, Scalar],
            Smooth => &[Range, Scalar, Scalar],
            Round | ClampMin | ClampMax => &[Vector, Scalar],
            Clamp => &[Vector, Scalar, Scalar],
            HistogramQuantiles => &[Vector, Text, Scalar],
            HistogramFraction => &[Scalar, Scalar, Vector],
            LabelReplace => &[Vector, Text, Text, Text, Text],
            LabelJoin | SortByLabel { .. } => &[Vector, Text],
            ToVector => &[Scalar],
            OfScalars(_) => &[Scalar, Scalar],
            Time | Constant(_) => &[],
        };
        let arity = match self.meaning {
            Calendar(_) => 0..=1,
            Round | Info => 1..=2,
            HistogramQuantiles => 3..=12,
            LabelJoin => 3..=usize::MAX,
            SortByLabel { .. } => 1..=usize::MAX,
            _ => parameters.len()..=parameters.len(),
        };
        let gives_scalar = matches!(self.meaning, ToScalar | Time | OfScalars(_) | Constant(_));
        Signature { parameters, arity, gives: if gives_scalar { Scalar } else { Vector } }
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Scalar => "scalar",
            Self::Text => "string",
            Self::Vector => "instant vector",
            Self::Range => "range vector",
        })
    }
}

const fn stable(name: &'static str, meaning: Meaning) -> Function {
    Function { name, meaning, is_experimental: false }
}

const fn experimental(name: &'static str, meaning: Meaning) -> Function {
    Function { name, meaning, is_experimental: true }
}

pub(super) static FUNCTIONS: &[Function] = {
    use Meaning::*;
    &[
        stable("sum", Across(Intent::Sum)),
        stable("count", Across(Intent::Count)),
        stable("avg", Across(Intent::Mean)),
        stable("min", Across(Intent::Min)),
        stable("max", Across(Intent::Max)),
        stable("stddev", Across(Intent::Stddev)),
        stable("stdvar", Across(Intent::Variance)),
        stable("group", Across(Intent::Present)),
        stable("frequency_entropy", Across(Intent::Entropy)),
        stable("frequency_l2", Across(Intent::L2)),
        stable("quantile", AcrossWith(Intent::Quantile)),
        stable("topk", AcrossWith(Intent::TopK)),
        stable("bottomk", AcrossWith(Intent::BottomK)),
        stable("approx_top_k", AcrossWith(Intent::ApproximateTopK)),
        experimental("limitk", AcrossWith(Intent::Limit)),
        experimental("limit_ratio", AcrossWith(Intent::LimitRatio)),
        stable("count_values", CountValues),
        stable("rate", OverTime(Intent::Rate)),
        stable("increase", OverTime(Intent::Increase)),
        stable("delta", OverTime(Intent::Delta)),
        stable("irate", OverTime(Intent::LastRate)),
        stable("idelta", OverTime(Intent::LastDelta)),
        stable("deriv", OverTime(Intent::Slope)),
        stable("changes", OverTime(Intent::Changes)),
        stable("resets", OverTime(Intent::Resets)),
        stable("sum_over_time", OverTime(Intent::Sum)),
        stable("count_over_time", OverTime(Intent::Count)),
        stable("avg_over_time", OverTime(Intent::Mean)),
        stable("min_over_time", OverTime(Intent::Min)),
        stable("max_over_time", OverTime(Intent::Max)),
        stable("stddev_over_time", OverTime(Intent::Stddev)),
        stable("stdvar_over_time", OverTime(Intent::Variance)),
        stable("present_over_time", OverTime(Intent::Present)),
        stable("first_over_time", OverTime(Intent::First)),
        stable("last_over_time", OverTime(Intent::Last)),
        stable("distinct_over_time", OverTime(Intent::Distinct)),
        stable("entropy_over_time", OverTime(Intent::Entropy)),
        stable("l2_over_time", OverTime(Intent::L2)),
        experimental("mad_over_time", OverTime(Intent::MedianDeviation)),
        experimental("ts_of_first_over_time", OverTime(Intent::TimeOfFirst)),
        experimental("ts_of_last_over_time", OverTime(Intent::TimeOfLast)),
        experimental("ts_of_min_over_time", OverTime(Intent::TimeOfMin)),
        experimental("ts_of_max_over_time", OverTime(Intent::TimeOfMax)),
        stable("quantile_over_time", OverTimeWith(Intent::Quantile)),
        stable("approx_top_k_over_time", OverTimeWith(Intent::FrequentValues)),
        stable("predict_linear", Predict),
        experimental("double_exponential_smoothing", Smooth),
        stable("absent", Absent),
        stable("absent_over_time", AbsentOverTime),
        stable("abs", Map(UnaryOp::Abs)),
        stable("sgn", Map(UnaryOp::Sign)),
        stable("ceil", Map(UnaryOp::Ceil)),
        stable("floor", Map(UnaryOp::Floor)),
        stable("sqrt", Map(UnaryOp::Sqrt)),
        stable("exp", Map(UnaryOp::Exp)),
        stable("ln", Map(UnaryOp::Ln)),
        stable("log2", Map(UnaryOp::Log2)),
        stable("log10", Map(UnaryOp::Log10)),
        stable("sin", Map(UnaryOp::Sin)),
        stable("cos", Map(UnaryOp::Cos)),
        stable("tan", Map(UnaryOp::Tan)),
        stable("asin", Map(UnaryOp::Asin)),
        stable("acos", Map(UnaryOp::Acos)),
        stable("atan", Map(UnaryOp::Atan)),
        stable("sinh", Map(UnaryOp::Sinh)),
        stable("cosh", Map(UnaryOp::Cosh)),
        stable("tanh", Map(UnaryOp::Tanh)),
        stable("asinh", Map(UnaryOp::Asinh)),
        stable("acosh", Map(UnaryOp::Acosh)),
        stable("atanh", Map(UnaryOp::Atanh)),
        stable("deg", Map(UnaryOp::Degrees)),
        stable("rad", Map(UnaryOp::Radians)),
        stable("minute", Calendar(CalendarField::Minute)),
        stable("hour", Calendar(CalendarField::Hour)),
        stable("day_of_week", Calendar(CalendarField::DayOfWeek)),
        stable("day_of_month", Calendar(CalendarField::DayOfMonth)),
        stable("day_of_year", Calendar(CalendarField::DayOfYear)),
        stable("days_in_month", Calendar(CalendarField::DaysInMonth)),
        stable("month", Calendar(CalendarField::Month)),
        stable("year", Calendar(CalendarField::Year)),
        stable("round", Round),
        stable("clamp", Clamp),
        stable("clamp_min", ClampMin),
        stable("clamp_max", ClampMax),
        stable("timestamp", Timestamp),
        experimental("start_timestamp", StartTimestamp),
        stable("histogram_count", Histogram(HistogramField::Count)),
        stable("histogram_sum", Histogram(HistogramField::Sum)),
        stable("histogram_avg", Histogram(HistogramField::Mean)),
        stable("histogram_stddev", Histogram(HistogramField::Stddev)),
        stable("histogram_stdvar", Histogram(HistogramField::Variance)),
        stable("histogram_quantile", HistogramQuantile),
        experimental("histogram_quantiles", HistogramQuantiles),
        stable("histogram_fraction", HistogramFraction),
        stable("label_replace", LabelReplace),
        stable("label_join", LabelJoin),
        experimental("info", Info),
        stable("sort", Sort { descending: false }),
        stable("sort_desc", Sort { descending: true }),
        experimental("sort_by_label", SortByLabel { descending: false }),
        experimental("sort_by_label_desc", SortByLabel { descending: true }),
        stable("scalar", ToScalar),
        stable("vector", ToVector),
        stable("time", Time),
        experimental("min_of", OfScalars(BinaryOp::Min)),
        experimental("max_of", OfScalars(BinaryOp::Max)),
        stable("pi", Constant(|_| std::f64::consts::PI)),
        experimental("start", Constant(|query| query.steps.start.as_seconds())),
        experimental("end", Constant(|query| query.end.as_seconds())),
        experimental("range", Constant(|query| (query.end - query.steps.start).as_seconds())),
        experimental("step", Constant(step)),
    ]
};

fn step(query: &Context) -> f64 {
    if query.end > query.steps.start { query.steps.interval.as_seconds() } else { 0.0 }
}
