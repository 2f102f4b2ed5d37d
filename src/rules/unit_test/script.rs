//! A test file, in `promtool`'s form.

use serde::Deserialize;

use crate::model::Millis;
use crate::rules::file::{Span, WrittenTexts};

/// A key with nothing under it is null.
type List<T> = Option<Vec<T>>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Script {
    pub rule_files: List<String>,
    pub evaluation_interval: Option<Span>,
    pub group_eval_order: List<String>,
    pub tests: List<Test>,
    #[serde(default)]
    pub fuzzy_compare: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Test {
    pub name: Option<String>,
    pub interval: Option<Span>,
    pub start_timestamp: Option<Start>,
    pub input_series: List<InputSeries>,
    pub alert_rule_test: List<AlertCase>,
    pub promql_expr_test: List<QueryCase>,
    pub external_labels: WrittenTexts,
    pub external_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InputSeries {
    pub series: String,
    pub values: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AlertCase {
    #[serde(default)]
    pub eval_time: Span,
    pub alertname: String,
    pub exp_alerts: List<Option<ExpectedAlert>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpectedAlert {
    pub exp_labels: WrittenTexts,
    pub exp_annotations: WrittenTexts,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QueryCase {
    pub expr: String,
    #[serde(default)]
    pub eval_time: Span,
    pub exp_samples: List<ExpectedSample>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpectedSample {
    pub labels: Option<String>,
    pub value: Option<f64>,
    pub histogram: Option<String>,
}

/// Seconds since the epoch, or RFC 3339.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Start(pub Millis);

impl TryFrom<String> for Start {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let seconds = text.parse().ok().filter(|seconds: &f64| seconds.abs() < 1e15);
        let millis = seconds.map(|seconds| (seconds * 1e3).round() as i64);
        let millis =
            millis.or_else(|| Some(text.parse::<jiff::Timestamp>().ok()?.as_millisecond()));
        millis.map(|it| Self(Millis(it))).ok_or_else(|| format!("{text:?} is no timestamp"))
    }
}
