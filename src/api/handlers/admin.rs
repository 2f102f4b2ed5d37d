//! The calls that `--web.enable-admin-api` switches on.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::json;

use crate::api::app::Call;
use crate::api::error::{ApiError, ErrorKind};
use crate::api::reply::Reply;
use crate::model::Cancel;
use crate::store::Store;

pub fn delete(call: &Call, _: &Cancel) -> Reply {
    let store = store(call)?;
    call.params.require_selector()?;
    // All are read first, so that a bad one deletes nothing.
    let (range, selectors) = (call.params.range()?, call.params.narrow_selectors()?);
    for selector in &selectors {
        store.delete(selector, range).map_err(ApiError::internal)?;
    }
    let selectors = Vec::from_iter(call.params.all("match[]"));
    tracing::info!(?selectors, start = range.first.0, end = range.last.0, "deleted samples");
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub fn clean(call: &Call, _: &Cancel) -> Reply {
    store(call)?.clean_tombstones().map_err(ApiError::internal)?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub fn snapshot(call: &Call, _: &Cancel) -> Reply {
    let name = store(call)?.snapshot().map_err(ApiError::internal)?;
    tracing::info!(name, "took a snapshot");
    call.reply(&json!({ "name": name }))
}

fn store(call: &Call) -> Result<&Store, ApiError> {
    if !call.app.options.admin_api {
        return Err(ErrorKind::Disabled.because("admin APIs disabled"));
    }
    Ok(call.engine()?.store())
}
