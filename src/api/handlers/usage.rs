//! Who uses what: the series that fill the disk, and the queries that run or cost most.

use serde_json::json;

use crate::api::app::Call;
use crate::api::reply::Reply;
use crate::model::{Cancel, METRIC_NAME, Millis};
use crate::promql::format_duration;

const USUAL_TOP: usize = 100;

pub fn usage(call: &Call, cancel: &Cancel) -> Reply {
    let params = &call.params;
    let by = params.get("by").unwrap_or(METRIC_NAME);
    call.reply(&*call.view()?.usage(by, &params.selectors()?, params.limit()?, cancel)?)
}

/// The spans of which retention has left only summaries.
pub fn retention(call: &Call, _: &Cancel) -> Reply {
    let spans = call.view()?.summarised(&call.params.selectors()?, call.params.range()?)?;
    call.reply(&Vec::from_iter(spans.into_iter().map(|(span, resolution)| {
        let [start, end] = [span.first, span.last].map(Millis::as_seconds);
        json!({"start": start, "end": end, "resolution": format_duration(resolution)})
    })))
}

pub fn active_queries(call: &Call, _: &Cancel) -> Reply {
    call.reply(&call.view()?.active_queries())
}

pub fn top_queries(call: &Call, _: &Cancel) -> Reply {
    let mut top = call.view()?.top_queries();
    top.truncate(call.params.limit()?.unwrap_or(USUAL_TOP));
    call.reply(&top)
}
