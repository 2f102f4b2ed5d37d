//! `/api/v1/profile`.

use crate::api::app::Call;
use crate::api::error::ApiError;
use crate::api::reply::Reply;
use crate::model::Cancel;
use crate::profile::{DEFAULT_MAX_GROUPS, Request, Thresholds};

pub fn profile(call: &Call, cancel: &Cancel) -> Reply {
    let params = &call.params;
    params.require_selector()?;
    let usual = Thresholds::default();
    let thresholds = Thresholds {
        scale_drift: params.parsed("scale_drift")?.unwrap_or(usual.scale_drift),
        outlier: params.parsed("outlier")?.unwrap_or(usual.outlier),
        concentration: params.parsed("concentration")?.unwrap_or(usual.concentration),
    };
    thresholds.check().map_err(ApiError::bad_data)?;
    let request = Request {
        selectors: params.narrow_selectors()?,
        range: params.ordered_range()?,
        by: params.all("by").filter(|name| !name.is_empty()).map(String::from).collect(),
        max_groups: params.parsed("max_groups")?.unwrap_or(DEFAULT_MAX_GROUPS),
        label: params.get("label").map(String::from),
        thresholds,
    };
    call.reply(&call.view()?.profile(request, cancel)?)
}
