//! `Query` and `QueryRange`: this server's part of a query of Thanos's distributed engine.
//!
//! Thanos sends that part as text and as a plan in its own JSON. Only the text is read.

use std::sync::Arc;
use std::time::Duration;

use prost::encoding::message;

use super::frame;
use super::messages::query::{QueryRangeRequest, QueryRequest, QueryResponse, QueryStats};
use super::store::external_labels;
use super::stream::{Stream, push_labels};
use crate::api::app::Call;
use crate::api::error::{ApiError, ErrorKind};
use crate::api::params::steps_between;
use crate::api::reply::{Reply, Rows};
use crate::engine::{Answer, Lane, Query, View};
use crate::exec::{Table, Value};
use crate::ingest::messages::{self, Sample};
use crate::ir::Node;
use crate::model::{Histogram, HistogramSample, Millis};
use crate::promql;

/// A float and its time, with their keys.
const POINT_BYTES: usize = 18;
const BUCKET_BYTES: usize = 8;

pub async fn answer(call: Call, is_range: bool) -> Reply {
    let (request, query) = read_query(&call, is_range)?;
    let (view, call) = (call.view()?.clone(), Arc::new(call));
    let asked = u64::try_from(request.timeout).ok().filter(|&seconds| seconds > 0);
    let timeout = asked.map_or(Duration::MAX, Duration::from_secs).min(view.options().timeout);
    let QueryRequest { replica_labels, batch_size, .. } = request;
    if !replica_labels.is_empty() {
        let (own, query) = (view.clone(), query.clone());
        let check = move |_: &_| refuse_stored_replicas(&own, &query, &replica_labels);
        view.run(Lane::Lookup, timeout, check).await?;
    }
    view.query(query, timeout, move |answer| send(&call, answer, is_range, batch_size)).await
}

fn read_query(call: &Call, is_range: bool) -> Result<(QueryRequest, Query), ApiError> {
    let (mut request, query) = if is_range {
        let range: QueryRangeRequest = frame::request(call)?;
        let [start, end, step] = [range.start, range.end, range.interval].map(Millis::seconds);
        let steps = steps_between(start, end, step, call.app.options.max_steps)?;
        let query = Query { end: Some(end), ..Query::range(&range.query, steps) };
        (range.into(), query)
    } else {
        let request: QueryRequest = frame::request(call)?;
        let time = if request.time == 0 { Millis::now() } else { Millis::seconds(request.time) };
        let query = Query::instant(&request.query, time);
        (request, query)
    };
    if request.shard_info.as_ref().is_some_and(|shard| shard.total > 1) {
        return Err(ApiError::bad_data("only Store.Series takes shard_info, not a query"));
    }
    if !request.enable_dedup {
        request.replica_labels.clear();
    }
    let downsampled = call.app.settings.load().downsampled_accuracy;
    let query = Query {
        lookback: (request.lookback > 0).then(|| Millis::seconds(request.lookback)),
        accuracy: downsampled.filter(|_| request.max_resolution > 0),
        external_labels: external_labels(call, &request.replica_labels)?,
        ..query
    };
    Ok((request, query))
}

/// Thanos relies on the server that it asks to merge replicas among that server's own series.
/// promgrid merges them only as they are written, so a sum over stored ones would count each.
fn refuse_stored_replicas(view: &View, query: &Query, names: &[String]) -> Result<(), ApiError> {
    let context = promql::Context {
        is_range: query.is_range,
        lookback: query.lookback.unwrap_or(view.options().lookback),
        features: view.options().features,
        limits: view.options().limits,
        ..promql::Context::range(query.steps)
    };
    let dag = promql::lower(&query.text, &context)?.dag;
    let mut pending = vec![(dag.root(), query.steps)];
    while let Some((id, steps)) = pending.pop() {
        pending.extend(dag.operands(id, steps));
        let Some(window) = dag[id].window() else { continue };
        let Node::Scan { matchers } = &dag[dag[id].inputs()[0]] else { continue };
        let selectors = [query.external_labels.decide(matchers)];
        for name in names {
            if view.label_values(name, &selectors, window.reach(steps), Some(2))?.len() > 1 {
                return Err(ErrorKind::Execution.because(format_args!(
                    "stored series differ in the replica label {name:?}, and would be counted twice: \
                     add it to ha.replica_label, or take it out of Thanos's --query.replica-label"
                )));
            }
        }
    }
    Ok(())
}

fn send(call: &Call, answer: Answer, is_range: bool, batch_size: i64) -> Reply {
    let series = ResultSeries::of(answer.value, is_range)?;
    let mut stream = Stream::new(call, series, 2).in_batches(batch_size);
    for line in answer.warnings.into_iter().chain(answer.infos) {
        stream.put_before(&QueryResponse { warning: Some(line), ..QueryResponse::default() })?;
    }
    let stats = Some(QueryStats { samples_total: answer.samples_read });
    stream.put_after(&QueryResponse { stats, ..QueryResponse::default() })?;
    stream.send(call, answer.course.lane)
}

enum ResultSeries {
    /// It is sent as a series without labels.
    Scalar(Millis, f64),
    Table(Box<Table>),
}

impl ResultSeries {
    /// Of an instant query's series, Thanos reads one sample and drops the rest without a word.
    fn of(value: Value, is_range: bool) -> Result<Self, ApiError> {
        match value {
            Value::Scalar(time, value) => Ok(Self::Scalar(time, value)),
            Value::Vector(table) => Ok(Self::Table(table.into())),
            Value::Matrix(table) if is_range => Ok(Self::Table(table.into())),
            Value::Matrix(_) | Value::Text(..) => Err(ApiError::bad_data(
                "Thanos's Query API cannot carry a range vector or a string",
            )),
        }
    }
}

impl Rows for ResultSeries {
    fn count(&self) -> usize {
        if let Self::Table(table) = self { table.len() } else { 1 }
    }

    fn size(&self, row: usize) -> usize {
        let Self::Table(table) = self else { return POINT_BYTES };
        let labels = table.labels(row).map(|(name, value)| name.len() + value.len() + 6);
        let buckets = table.histograms(row).map(|(_, h)| h.positive.len() + h.negative.len() + 6);
        table.points(row) * POINT_BYTES
            + labels.sum::<usize>()
            + buckets.sum::<usize>() * BUCKET_BYTES
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), ApiError> {
        let push_float = |time: Millis, value, out: &mut Vec<u8>| {
            message::encode(2, &Sample { value, timestamp: time.0, start_timestamp: 0 }, out);
        };
        let table = match self {
            Self::Scalar(time, value) => {
                push_float(*time, *value, out);
                return Ok(());
            }
            Self::Table(table) => table,
        };
        push_labels(table.labels(row), out);
        table.floats(row).for_each(|(time, value)| push_float(time, value, out));
        for (time, histogram) in table.histograms(row) {
            // In a range, Thanos reads float histograms only.
            let value = Histogram { integer: false, ..histogram.clone() };
            let sample = HistogramSample { time, start: Millis::ZERO, value };
            message::encode(4, &messages::Histogram::from(&sample), out);
        }
        Ok(())
    }
}
