//! What the server says about itself.

use axum::http::HeaderValue;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Redirect};
use jiff::Timestamp;
use prometheus_client::encoding::text::{encode, encode_registry};
use serde_json::json;

use crate::api::app::Call;
use crate::api::error::{ApiError, ErrorKind};
use crate::api::metrics::{as_classic_text, sample};
use crate::api::page::{self, Asset};
use crate::api::reply::Reply;
use crate::engine::{View, cores};
use crate::model::{Cancel, Millis};
use crate::promql::format_duration;

/// The release whose API this one follows. Clients choose their requests by it.
const PROMETHEUS_VERSION: &str = "3.14.0";
const MAX_RANKING: usize = 10_000;
/// Stands for no retention, since clients such as Kiali need a duration.
const FOR_EVER: &str = "100y";
/// Prometheus's default.
const USUAL_SCRAPE_INTERVAL: Millis = Millis::minutes(1);

pub fn healthy(_: &Call) -> Reply {
    Ok("promgrid is healthy.\n".into_response())
}

pub fn ready(call: &Call) -> Reply {
    call.engine()?.check_writer().map_err(|cause| ErrorKind::Unavailable.because(cause))?;
    Ok("promgrid is ready.\n".into_response())
}

pub fn page(asset: &Asset) -> Reply {
    let headers = [
        (CONTENT_TYPE, asset.content_type),
        (CONTENT_SECURITY_POLICY, page::POLICY),
        (CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, asset.body).into_response())
}

/// The page's links are relative, so its path must end in a slash.
pub fn to_page(call: &Call) -> Reply {
    let options = &call.app.options;
    let prefix = options.external_url.as_ref().map_or(&options.route_prefix, |url| &url.path);
    let prefix = if prefix.as_str().is_empty() { &options.route_prefix } else { prefix };
    Ok(Redirect::temporary(&format!("{}/", prefix.as_str())).into_response())
}

pub fn metrics(call: &Call) -> Reply {
    const OPENMETRICS: &str = "application/openmetrics-text";
    let mut text = String::new();
    let engine = call.engine_if_ready()?;
    let sampled = sample(&call.app, engine);
    encode_registry(&mut text, &sampled).map_err(ApiError::internal)?;
    encode(&mut text, &call.app.metrics.registry.read()).map_err(ApiError::internal)?;
    let wanted =
        call.accepted().into_iter().find(|own| own.is(OPENMETRICS) || own.is("text/plain"));
    let (content_type, text) = match wanted.is_some_and(|own| own.is(OPENMETRICS)) {
        true => ("application/openmetrics-text; version=1.0.0; charset=utf-8", text),
        false => ("text/plain; version=0.0.4; charset=utf-8", as_classic_text(&text)),
    };
    call.reply_as(HeaderValue::from_static(content_type), text.into(), None)
}

pub fn grids(call: &Call, _: &Cancel) -> Reply {
    let engine = call.engine()?;
    call.reply_beside(&engine.list_grids(), Some(("budget", engine.grids().budget(engine.store()))))
}

/// It has no `features`, by which Grafana would take us for Mimir.
pub fn build(call: &Call) -> Reply {
    call.reply(&json!({
        "version": PROMETHEUS_VERSION,
        "revision": concat!("promgrid-", env!("CARGO_PKG_VERSION")),
        "branch": "",
        "buildUser": "",
        "buildDate": "",
        "goVersion": "",
    }))
}

pub fn runtime(call: &Call) -> Reply {
    let (app, metrics) = (&call.app, &call.app.metrics);
    // As in Prometheus, a limit of zero is none.
    let limit =
        |name| app.options.flags.get(name).filter(|text| text.contains(|c| matches!(c, '1'..='9')));
    let time = limit("storage.tsdb.retention.time").map_or(FOR_EVER, String::as_str);
    let retention = limit("storage.tsdb.retention.size")
        .map_or_else(|| time.into(), |size| format!("{time} or {size}"));
    let reloaded = Timestamp::from_second(metrics.reloaded_at.get()).map_err(ApiError::internal)?;
    call.reply(&json!({
        "startTime": app.started.to_string(),
        "CWD": std::env::current_dir().unwrap_or_default().to_string_lossy(),
        "hostname": sysinfo::System::host_name().unwrap_or_default(),
        "serverTime": Timestamp::now().to_string(),
        "reloadConfigSuccess": metrics.reload_succeeded.get() == 1,
        "lastConfigTime": reloaded.to_string(),
        "storageRetention": retention,
        "corruptionCount": 0,
        "goroutineCount": 0,
        "GOMAXPROCS": cores(),
        "GOMEMLIMIT": 0,
        "GOGC": "",
        "GODEBUG": "",
    }))
}

/// The external labels, by which a Thanos sidecar tells servers apart, and the scrape interval, by
/// which Kiali chooses its rates' windows. JSON is YAML.
pub fn config(call: &Call) -> Reply {
    let labels = json!(call.app.settings.load().external_labels);
    let interval = call.view().ok().map(View::scrape_interval).transpose()?.flatten();
    let interval = format_duration(interval.unwrap_or(USUAL_SCRAPE_INTERVAL));
    let yaml = format!("global:\n  scrape_interval: {interval}\n  external_labels: {labels}\n");
    call.reply(&json!({ "yaml": yaml }))
}

pub fn flags(call: &Call) -> Reply {
    call.reply(&call.app.options.flags)
}

pub fn cardinality(call: &Call, _: &Cancel) -> Reply {
    let limit = match call.params.parsed("limit") {
        Ok(None) => 10,
        Ok(Some(limit @ 1..=MAX_RANKING)) => limit,
        Ok(Some(0)) | Err(_) => return Err(ApiError::bad_data("limit must be a positive number")),
        Ok(Some(_)) => {
            return Err(ApiError::bad_data(format_args!("limit must not exceed {MAX_RANKING}")));
        }
    };
    let found = call.view()?.cardinality(limit)?;
    let ranking = |entries: &[(String, u64)]| {
        Vec::from_iter(entries.iter().map(|(name, value)| json!({ "name": name, "value": value })))
    };
    call.reply(&json!({
        "headStats": {
            "numSeries": found.series,
            "numLabelPairs": found.label_pairs,
            "chunkCount": found.pages,
            "minTime": found.range.first,
            "maxTime": found.range.last,
        },
        "seriesCountByMetricName": ranking(&found.series_by_metric),
        "labelValueCountByLabelName": ranking(&found.values_by_label),
        "memoryInBytesByLabelName": ranking(&found.bytes_by_label),
        "seriesCountByLabelValuePair": ranking(&found.series_by_pair),
    }))
}

/// promgrid does not scrape, but clients ask.
pub fn targets(call: &Call) -> Reply {
    call.reply(&json!({ "activeTargets": [], "droppedTargets": [], "droppedTargetCounts": {} }))
}
