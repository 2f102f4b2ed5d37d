//! Who uses what: the series that fill the disk, and the queries that run or cost most.

use crate::api::app::Call;
use crate::api::reply::Reply;
use crate::model::{Cancel, METRIC_NAME};

const USUAL_TOP: usize = 100;

pub fn usage(call: &Call, cancel: &Cancel) -> Reply {
    let params = &call.params;
    let by = params.get("by").unwrap_or(METRIC_NAME);
    call.reply(&*call.view()?.usage(by, &params.selectors()?, params.limit()?, cancel)?)
}

pub fn active_queries(call: &Call, _: &Cancel) -> Reply {
    call.reply(&call.view()?.active_queries())
}

pub fn top_queries(call: &Call, _: &Cancel) -> Reply {
    let mut top = call.view()?.top_queries();
    top.truncate(call.params.limit()?.unwrap_or(USUAL_TOP));
    call.reply(&top)
}
