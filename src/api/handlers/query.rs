//! Queries: reading their parameters, and writing their answers.

use std::time::Duration;

use axum::http::HeaderName;
use serde_json::json;

use crate::api::app::Call;
use crate::api::error::ApiError;
use crate::api::params::{parse_span, parse_time, parse_timeout, steps_between};
use crate::api::reply::{Notes, Reply, query_document};
use crate::engine::{Answer, Course, Query};
use crate::exec::Value;
use crate::model::{Cancel, Millis};
use crate::promql;

const FROM_ALERT: HeaderName = HeaderName::from_static("fromalert");
const TOTAL_COUNT: HeaderName = HeaderName::from_static("x-total-count");

pub async fn answer(call: Call, is_range: bool) -> Reply {
    let (limit, query) = (call.params.limit()?, read_query(&call, is_range)?);
    let (view, timeout, steps) = (call.view()?.clone(), timeout(&call)?, query.steps);
    let reply = move |Answer { value, warnings, infos, samples_read, accuracy, course }| {
        let stats = call.params.get("stats").map(|_| stats(course, samples_read));
        let notes = Notes { warnings, infos, accuracy };
        let found = match &value {
            Value::Vector(table) | Value::Matrix(table) => table.len(),
            Value::Scalar(..) | Value::Text(..) => 1,
        };
        let document = query_document(value, steps, limit, stats, notes);
        let mut response = document.send(&call, course.lane)?;
        if limit.is_some_and(|limit| limit < found) {
            response.headers_mut().insert(TOTAL_COUNT, found.into());
        }
        Ok(response)
    };
    view.query(query, timeout, reply).await
}

fn stats(Course { planning, running, total, .. }: Course, samples_read: u64) -> serde_json::Value {
    let working = running + planning;
    json!({
        "timings": {
            "evalTotalTime": working.as_secs_f64(),
            "resultSortTime": 0,
            "queryPreparationTime": planning.as_secs_f64(),
            "innerEvalTime": running.as_secs_f64(),
            "execQueueTime": total.saturating_sub(working).as_secs_f64(),
            "execTotalTime": total.as_secs_f64(),
        },
        "samples": {
            "totalQueryableSamples": samples_read,
            "samplesRead": samples_read,
            "peakSamples": 0,
        },
    })
}

pub fn explain(call: &Call, _: &Cancel) -> Reply {
    let is_range = ["start", "end", "step"].iter().any(|name| call.params.get(name).is_some());
    call.reply(&call.view()?.explain(read_query(call, is_range)?)?)
}

pub fn format(call: &Call, _: &Cancel) -> Reply {
    let features = call.view()?.options().features;
    call.reply(&call.params.required("query", |text| promql::format(text, features))?)
}

/// The `timeout` parameter, which can only shorten the server's own.
pub fn timeout(call: &Call) -> Result<Duration, ApiError> {
    let asked = call.params.optional("timeout", parse_timeout)?;
    Ok(asked.unwrap_or(Duration::MAX).min(call.view()?.options().timeout))
}

fn read_query(call: &Call, is_range: bool) -> Result<Query, ApiError> {
    let params = &call.params;
    let text = params.get("query").unwrap_or_default();
    let query = if is_range {
        let start = params.required("start", parse_time)?;
        let end = params.required("end", parse_time)?;
        let step = params.required("step", parse_span)?;
        let steps = steps_between(start, end, step, call.app.options.max_steps)?;
        Query { end: Some(end), ..Query::range(text, steps) }
    } else {
        Query::instant(text, params.time("time")?.unwrap_or_else(Millis::now))
    };
    let lookback = params.optional("lookback_delta", parse_span)?;
    Ok(Query {
        lookback: lookback.filter(|&lookback| lookback > Millis::ZERO),
        accuracy: params.parsed("accuracy")?,
        confidence: params.optional("confidence", parse_confidence)?,
        summaries: params.parsed("summaries")?.unwrap_or_default(),
        from_alert: call.header(FROM_ALERT).is_some_and(|flag| flag.eq_ignore_ascii_case("true")),
        ..query
    })
}

fn parse_confidence(text: &str) -> Result<f64, String> {
    let chance = text.parse().ok().filter(|&chance| 0.0 < chance && chance <= 1.0);
    chance.ok_or_else(|| format!("cannot read {text:?} as a chance between 0 and 1, such as 0.99"))
}
