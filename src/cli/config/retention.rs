//! The configuration's `retention`.

use serde::Deserialize;

use crate::kernel::outline::Thinning;
use crate::model::{Millis, WIDEST_PANE};
use crate::promql::{self, format_duration};
use crate::rules::Span;
use crate::store::RetentionRule;

const USUAL_RESOLUTION: Millis = Millis::minutes(30);
/// A narrower pane would keep nearly all of its samples.
const FINEST_RESOLUTION: Millis = Millis::minutes(1);

#[derive(Deserialize)]
#[serde(try_from = "Written")]
pub struct Entry(pub RetentionRule);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "match")]
    selector: String,
    raw: Span,
    summaries: Option<Span>,
    resolution: Option<Span>,
    quantiles: Option<bool>,
}

impl TryFrom<Written> for Entry {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let Written { selector, raw: Span(raw), summaries, resolution, quantiles } = written;
        let matchers =
            promql::parse_selector(&selector).map_err(|cause| format!("match: {cause}"))?;
        let width = resolution.map_or(USUAL_RESOLUTION, |Span(width)| width);
        if raw <= Millis::ZERO {
            return Err("raw must be more than zero; to keep samples for good, write 100y".into());
        } else if summaries.is_none() && (resolution.is_some() || quantiles.is_some()) {
            return Err(
                "resolution and quantiles need summaries, the age up to which those are kept"
                    .into(),
            );
        } else if summaries.is_some_and(|Span(age)| age <= raw) {
            let raw = format_duration(raw);
            return Err(format!("summaries is an age as raw is, so it must be more than {raw}"));
        } else if width < FINEST_RESOLUTION
            || width.floor(Millis::seconds(1)) != width
            || WIDEST_PANE.floor(width) != WIDEST_PANE
        {
            return Err(
                "resolution must be at least 1m and divide a day, as 5m, 30m and 1h do".into()
            );
        }
        let thinning = Thinning { resolution: width, has_bins: quantiles.unwrap_or_default() };
        Ok(Self(RetentionRule {
            matchers,
            raw,
            summaries: summaries.map(|Span(age)| (age, thinning)),
        }))
    }
}

/// What a rule keeps, in words.
pub fn describe(rule: &RetentionRule) -> String {
    let summaries = rule.summaries.map(|(age, Thinning { resolution, has_bins })| {
        let [age, resolution] = [age, resolution].map(format_duration);
        let quantiles = if has_bins { " with quantiles" } else { "" };
        format!(", summaries of {resolution}{quantiles} for {age}")
    });
    format!("raw for {}{}", format_duration(rule.raw), summaries.unwrap_or_default())
}
