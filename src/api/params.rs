//! A request's parameters, read as Prometheus reads them.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use super::error::ApiError;
use crate::model::{Matcher, Millis, Steps, TimeRange};
use crate::promql;

/// More than any client sends, and few enough that their list stays small beside the body.
const MAX_PARAMETERS: usize = 10_000;

/// The parameters of the path, the form and the URL, in that order. Names may repeat.
#[derive(Debug, Default)]
pub struct Params {
    pairs: Vec<(String, String)>,
    /// Where those of the last form or URL that was pushed start.
    last_source: usize,
}

impl Params {
    pub fn push(&mut self, name: &str, value: &str) {
        self.pairs.push((name.into(), value.into()));
    }

    pub fn push_encoded(&mut self, form: &[u8]) -> Result<(), ApiError> {
        self.last_source = self.pairs.len();
        self.pairs.extend(form_urlencoded::parse(form).into_owned().take(MAX_PARAMETERS + 1));
        if self.pairs.len() > MAX_PARAMETERS {
            return Err(ApiError::bad_data(format_args!("more than {MAX_PARAMETERS} parameters")));
        }
        Ok(())
    }

    /// Those of the path and the form, and those of the URL.
    pub fn by_source(&self) -> [&[(String, String)]; 2] {
        self.pairs.split_at(self.last_source).into()
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.pairs.iter().filter(move |(own, _)| own == name).map(|(_, value)| &**value)
    }

    /// The first value. An empty one counts as none.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).find(|value| !value.is_empty())
    }

    pub fn optional<T, E: Display>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, ApiError> {
        self.get(name).map(parse).transpose().map_err(|cause| ApiError::parameter(name, cause))
    }

    pub fn required<T, E: Display>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, ApiError> {
        parse(self.get(name).unwrap_or_default()).map_err(|cause| ApiError::parameter(name, cause))
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, ApiError> {
        self.optional(name, str::parse)
    }

    pub fn time(&self, name: &str) -> Result<Option<Millis>, ApiError> {
        self.optional(name, |text| {
            parse_time(text).map_err(|cause| format!("invalid time value for '{name}': {cause}"))
        })
    }

    /// From `start` to `end`, either of which may be left open.
    pub fn range(&self) -> Result<TimeRange, ApiError> {
        let first = self.time("start")?.unwrap_or(Millis::MIN);
        Ok(TimeRange::new(first, self.time("end")?.unwrap_or(Millis::MAX)))
    }

    /// As [`range`](Self::range), where an empty one is a mistake.
    pub fn ordered_range(&self) -> Result<TimeRange, ApiError> {
        let range = Some(self.range()?).filter(|range| !range.is_empty());
        range.ok_or_else(|| ApiError::bad_data("end timestamp must not be before start timestamp"))
    }

    /// `limit`, where zero means none.
    pub fn limit(&self) -> Result<Option<usize>, ApiError> {
        let limit = self.parsed::<i64>("limit")?.map(usize::try_from).transpose();
        let limit =
            limit.map_err(|_| ApiError::parameter("limit", "limit must be non-negative"))?;
        Ok(limit.filter(|&limit| limit > 0))
    }

    /// The selectors in `match[]`, whatever they select.
    pub fn selectors(&self) -> Result<Vec<Vec<Matcher>>, ApiError> {
        let selectors: Result<_, _> = self.all("match[]").map(promql::parse_selector).collect();
        selectors.map_err(|cause| ApiError::parameter("match[]", cause))
    }

    /// The selectors in `match[]`, none of which may select everything by accident.
    pub fn narrow_selectors(&self) -> Result<Vec<Vec<Matcher>>, ApiError> {
        let selectors = self.selectors()?;
        if selectors.iter().any(|selector| selector.iter().all(|matcher| matcher.matches_empty())) {
            let cause = "match[] must contain at least one non-empty matcher";
            return Err(ApiError::parameter("match[]", cause));
        }
        Ok(selectors)
    }

    pub fn require_selector(&self) -> Result<(), ApiError> {
        let first = self.all("match[]").next();
        first.map(drop).ok_or_else(|| ApiError::bad_data("no match[] parameter provided"))
    }
}

/// The steps of a range query, of which there may be `max_steps` after the first.
pub fn steps_between(
    start: Millis,
    end: Millis,
    step: Millis,
    max_steps: usize,
) -> Result<Steps, ApiError> {
    if end < start {
        return Err(ApiError::parameter("end", "end timestamp must not be before start time"));
    } else if step <= Millis::ZERO {
        let cause = "zero or negative query resolution step widths are not accepted. \
                     Try a positive integer";
        return Err(ApiError::parameter("step", cause));
    }
    let steps = Steps::between(start, end, step);
    if steps.count - 1 > max_steps {
        let limit = match max_steps {
            ..1000 => max_steps.to_string(),
            _ => format!("{},{:03}", max_steps / 1000, max_steps % 1000),
        };
        return Err(ApiError::bad_data(format_args!(
            "exceeded maximum resolution of {limit} points per timeseries. \
             Try decreasing the query resolution (?step=XX)"
        )));
    }
    Ok(steps)
}

/// Reads seconds since the epoch, or RFC 3339.
pub fn parse_time(text: &str) -> Result<Millis, String> {
    // The ends of time, as Prometheus's Go client writes them.
    match text {
        "-292273086-05-16T16:47:06Z" => return Ok(Millis::MIN),
        "292277025-08-18T07:12:54.999999999Z" => return Ok(Millis::MAX),
        _ => {}
    }
    if let Some(seconds) = parse_seconds(text) {
        let fraction = Millis((seconds.fract() * 1e3).round() as i64);
        return Ok(Millis::seconds(seconds as i64) + fraction);
    }
    match text.parse::<jiff::Timestamp>() {
        Ok(time) => Ok(Millis(time.as_nanosecond().div_euclid(1_000_000) as i64)),
        Err(_) => Err(format!("cannot parse {text:?} to a valid timestamp")),
    }
}

/// Reads seconds, or a duration such as `1h30m`. Parts of a millisecond are cut off.
pub fn parse_span(text: &str) -> Result<Millis, String> {
    let unreadable = || format!("cannot parse {text:?} to a valid duration");
    match parse_seconds(text).map(|seconds| seconds * 1e9) {
        Some(nanos) if nanos.abs() > i64::MAX as f64 => Err(unreadable() + ". It overflows int64"),
        Some(nanos) => Ok(Millis(nanos as i64 / 1_000_000)),
        None => promql::parse_duration(text).map_err(|_| unreadable()),
    }
}

/// As [`parse_span`], for waiting. A negative span has passed already.
pub fn parse_timeout(text: &str) -> Result<Duration, String> {
    parse_span(text).map(|span| Duration::from_millis(span.0.try_into().unwrap_or(0)))
}

fn parse_seconds(text: &str) -> Option<f64> {
    text.parse().ok().filter(|seconds: &f64| seconds.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_to_the_millisecond() {
        for (text, millis) in [
            ("4", 4000),
            ("1700000000.1236", 1_700_000_000_124),
            ("-1.5", -1500),
            ("1e3", 1_000_000),
            ("1e300", i64::MAX),
            ("2023-11-14T23:13:20.1239+01:00", 1_700_000_000_123),
            ("1969-12-31T23:59:59.9995Z", -1),
        ] {
            assert_eq!(parse_time(text), Ok(Millis(millis)), "{text}");
        }
        for bad in ["", "NaN", "inf", "now", "2023-11-14", "2023-11-14T23:13:20"] {
            assert!(parse_time(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn the_first_value_that_is_not_empty_counts() {
        let mut params = Params::default();
        params.push_encoded(b"a=&b=1%2B1+2").unwrap();
        params.push_encoded(b"a=1%&b=3&a=4").unwrap();
        assert_eq!((params.get("a"), params.get("b")), (Some("1%"), Some("1+1 2")));
        assert_eq!(params.get("c"), None);
    }
}
