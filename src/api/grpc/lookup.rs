//! What the index knows, for Thanos: label names and values, exemplars and metadata.

use std::collections::BTreeSet;

use serde::Serialize;

use super::frame;
use super::messages::store::{LabelNamesRequest, LabelValuesRequest};
use super::messages::{self, ExemplarData, ExemplarsRequest};
use super::messages::{Meta, MetadataEntry, MetadataRequest, MetricMetadata};
use super::store::{external_labels, limit};
use super::stream::{self, Listed, Stream};
use crate::api::app::Call;
use crate::api::error::ApiError;
use crate::api::handlers::read::matchers;
use crate::api::reply::Reply;
use crate::engine::{Held, Lane};
use crate::model::{Cancel, Exemplar, METRIC_NAME, Metadata, Millis, TimeRange};
use crate::promql;

pub fn label_names(call: &Call, cancel: &Cancel) -> Reply {
    let request: LabelNamesRequest = frame::request(call)?;
    let external = external_labels(call, &request.without_replica_labels)?;
    let selector = external.decide(&matchers(&request.matchers, cancel)?);
    let stored = call.view()?.label_names(&[selector], range(request.start, request.end))?;
    let mut names = BTreeSet::from_iter(stored.iter().map(String::as_str));
    if !names.is_empty() {
        names.extend(external.constant_names());
    }
    let shown = names.iter().copied().filter(|name| external.constant(name) != Some(""));
    stream::texts(call, shown.take(limit(request.limit).unwrap_or(usize::MAX)))
}

pub fn label_values(call: &Call, cancel: &Cancel) -> Reply {
    let request: LabelValuesRequest = frame::request(call)?;
    if request.label.is_empty() {
        return Err(ApiError::bad_data("the request names no label"));
    }
    let external = external_labels(call, &request.without_replica_labels)?;
    let selectors = [external.decide(&matchers(&request.matchers, cancel)?)];
    let (view, range) = (call.view()?, range(request.start, request.end));
    let Some(constant) = external.constant(&request.label) else {
        let values = view.label_values(&request.label, &selectors, range, limit(request.limit))?;
        return stream::texts(call, values.iter().map(String::as_str));
    };
    let is_shown = !constant.is_empty()
        && !view.label_values(METRIC_NAME, &selectors, range, Some(1))?.is_empty();
    stream::texts(call, is_shown.then_some(constant).into_iter())
}

fn range(start: i64, end: i64) -> TimeRange {
    TimeRange::new(Millis(start), Millis(end))
}

pub fn exemplars(call: &Call, _: &Cancel) -> Reply {
    let request: ExemplarsRequest = frame::request(call)?;
    let (view, external) = (call.view()?, external_labels(call, &[])?);
    let selectors =
        promql::selectors(&request.query, view.options().features).map_err(ApiError::bad_data)?;
    if selectors.is_empty() {
        return call.reply_as(stream::GRPC, Vec::new(), None);
    }
    let selectors = Vec::from_iter(selectors.iter().map(|selector| external.decide(selector)));
    let list = view.exemplars(&selectors, range(request.start, request.end))?;
    let exemplar = |Exemplar { labels, time, value }: &Exemplar| messages::Exemplar {
        labels: labels.into(),
        value: *value,
        time: time.0,
    };
    let to_message = move |(series, exemplars): &(_, Vec<_>)| ExemplarData {
        series: (&external.added_to(series)).into(),
        exemplars: exemplars.iter().map(exemplar).collect(),
    };
    Stream::new(call, Listed { list, to_message }, 1).send(call, Lane::Lookup)
}

pub fn metadata(call: &Call, _: &Cancel) -> Reply {
    let request: MetadataRequest = frame::request(call)?;
    let families = call.view()?.metadata(Some(&*request.metric).filter(|name| !name.is_empty()))?;
    let meta = |Metadata { kind, help, unit }: &Metadata| Meta {
        kind: std::fmt::from_fn(|f| kind.serialize(f)).to_string(),
        help: help.clone(),
        unit: unit.clone(),
    };
    let to_message = move |(name, entries): &(String, Vec<_>)| {
        let entry = MetadataEntry { metas: entries.iter().map(meta).collect() };
        MetricMetadata { families: [(name.clone(), entry)].into() }
    };
    let kept = families.value.into_iter().take(limit(request.limit.into()).unwrap_or(usize::MAX));
    let list = Held { value: kept.collect(), memory: families.memory };
    Stream::new(call, Listed { list, to_message }, 1).send(call, Lane::Lookup)
}
