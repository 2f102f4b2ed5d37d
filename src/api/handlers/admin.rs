//! The calls that `--web.enable-admin-api` and `--web.enable-lifecycle` switch on.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::json;

use crate::api::app::{Call, not_ready};
use crate::api::error::{ApiError, ErrorKind};
use crate::api::reply::Reply;
use crate::engine::View;
use crate::model::{Cancel, Matcher};

pub fn delete(call: &Call, _: &Cancel) -> Reply {
    let view = view(call)?;
    call.params.require_selector()?;
    // All are read first, so that a bad one deletes nothing.
    let (range, selectors) = (call.params.range()?, call.params.narrow_selectors()?);
    view.delete(&selectors, range)?;
    // The values may be the very thing that had to go.
    let labels = Vec::from_iter(selectors.iter().flatten().map(Matcher::name));
    let (start, end) = (range.first.0, range.last.0);
    tracing::info!(?labels, start, end, tenant = view.tenant(), "deleted samples");
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub fn clean(call: &Call, _: &Cancel) -> Reply {
    view(call)?.clean_tombstones()?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub fn snapshot(call: &Call, _: &Cancel) -> Reply {
    let name = view(call)?.whole()?.store().snapshot().map_err(ApiError::internal)?;
    tracing::info!(name, "took a snapshot");
    call.reply(&json!({ "name": name }))
}

pub fn cancel_query(call: &Call, _: &Cancel) -> Reply {
    let (view, id) = (view(call)?, call.params.required("id", str::parse)?);
    view.cancel_query(id)?;
    tracing::info!(id, "cancelled a query");
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub fn reload(call: &Call) -> Reply {
    if !call.app.options.lifecycle_api {
        return Err(ErrorKind::Forbidden.because("reloading needs --web.enable-lifecycle"));
    }
    call.engine()?;
    let reload = call.app.reloader.get().ok_or_else(not_ready)?;
    reload()
        .map_err(|cause| ApiError::internal(format_args!("failed to reload config: {cause}")))?;
    Ok(StatusCode::OK.into_response())
}

fn view(call: &Call) -> Result<&View, ApiError> {
    if !call.app.options.admin_api {
        return Err(ErrorKind::Disabled.because("admin APIs disabled"));
    }
    call.view()
}
