//! Queries: reading their parameters, choosing their lane, and running them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::HeaderName;
use serde_json::json;
use tokio::task::block_in_place;

use crate::api::app::Call;
use crate::api::error::{ApiError, ErrorKind};
use crate::api::lanes::{Lane, contain};
use crate::api::params::{Params, parse_span, parse_time, parse_timeout};
use crate::api::reply::{Notes, Reply, query_document};
use crate::engine::{Answer, Prepared, Query};
use crate::model::{Cancel, Millis, Steps};
use crate::promql::{self, ParseError};

/// A plan that costs less, in nanoseconds, is run at once by the thread that made it: waking
/// another and being woken again would be a good part of its time.
const TINY_COST: f64 = 12e6;
/// That thread cannot see its client leave, so a query that proves this slow starts again in a lane.
const TINY_TIME: Duration = Duration::from_millis(200);
/// A plan that costs less does not queue with the heavy ones.
const CHEAP_COST: f64 = 20e6;
/// A query that proves this slow while others wait for its place starts again as a heavy one.
const CHEAP_TIME: Duration = Duration::from_secs(1);

/// Cheap queries go on beside one that runs alone, and may hold the memory that it lacks.
const TRIES_ALONE: usize = 3;

const FROM_ALERT: HeaderName = HeaderName::from_static("fromalert");

/// A planned query on its way to an answer.
struct Job {
    call: Call,
    query: Query,
    prepared: Prepared,
    limit: Option<usize>,
    arrived: Instant,
    planning: Duration,
    timeout: Duration,
}

pub async fn answer(call: Call, is_range: bool) -> Reply {
    let (app, arrived) = (call.app.clone(), Instant::now());
    let (limit, query) = (call.params.limit()?, read_query(&call, is_range)?);
    let timeout = timeout(&call)?;
    let place = app.lanes.enter(Lane::Cheap, timeout).await?;
    let (job, early) = block_in_place(|| {
        contain(|| {
            let started = Instant::now();
            let prepared = call.engine()?.prepare(&query).map_err(bad_query)?;
            let planning = started.elapsed();
            let job = Job { call, query, prepared, limit, arrived, planning, timeout };
            let early = job.run_if_tiny();
            Ok((Arc::new(job), early))
        })
    })?;
    drop(place);
    let mut reply = match early {
        Some(reply) => reply,
        None => job.queue().await,
    };
    // Whether a query fits should not depend on what happens to run beside it.
    for _ in 0..TRIES_ALONE {
        if !fails_with(&reply, ErrorKind::OverBudget) {
            break;
        }
        let had_company;
        (reply, had_company) = app.lanes.watch(Lane::Cheap, job.run_in(Lane::Alone)).await;
        if !had_company {
            break;
        } else if fails_with(&reply, ErrorKind::OverBudget) {
            app.lanes.await_lull(Lane::Cheap, CHEAP_TIME.min(job.time_left())).await;
        }
    }
    job.log_if_slow(&reply);
    reply
}

impl Job {
    fn time_left(&self) -> Duration {
        self.timeout.saturating_sub(self.arrived.elapsed())
    }

    fn run_if_tiny(&self) -> Option<Reply> {
        if self.prepared.plan.cost() >= TINY_COST || self.time_left() <= TINY_TIME {
            return None;
        }
        let reply = self.run(Lane::Cheap, &Cancel::default().within(TINY_TIME));
        Some(reply).filter(|reply| !fails_with(reply, ErrorKind::Timeout))
    }

    async fn queue(self: &Arc<Self>) -> Reply {
        let lanes = &self.call.app.lanes;
        let holds_up_others = async {
            loop {
                tokio::time::sleep(CHEAP_TIME).await;
                if lanes.has_waiting(Lane::Cheap) {
                    break;
                }
            }
        };
        if self.prepared.plan.cost() < CHEAP_COST {
            tokio::select! {
                biased;
                reply = self.run_in(Lane::Cheap) => return reply,
                () = holds_up_others => {}
            }
        }
        self.run_in(Lane::Heavy).await
    }

    async fn run_in(self: &Arc<Self>, lane: Lane) -> Reply {
        let job = self.clone();
        self.call.app.lanes.run(lane, self.time_left(), move |cancel| job.run(lane, cancel)).await
    }

    fn run(&self, lane: Lane, cancel: &Cancel) -> Reply {
        cancel.check()?;
        let (engine, started) = (self.call.engine()?, Instant::now());
        let run = || engine.run(&self.prepared, cancel);
        let Answer { value, warnings, infos, samples_read, accuracy } =
            if lane.gives_way() { run() } else { self.call.app.lanes.past_heavy_work(run) }?;
        let stats = self.call.params.get("stats").map(|_| self.stats(started, samples_read));
        let notes = Notes { warnings, infos, accuracy };
        query_document(value, self.query.steps, self.limit, stats, notes).send(&self.call, lane)
    }

    fn stats(&self, started: Instant, samples_read: u64) -> serde_json::Value {
        let (running, total) = (started.elapsed(), self.arrived.elapsed());
        let working = running + self.planning;
        json!({
            "timings": {
                "evalTotalTime": working.as_secs_f64(),
                "resultSortTime": 0,
                "queryPreparationTime": self.planning.as_secs_f64(),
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

    fn log_if_slow(&self, reply: &Reply) {
        let (app, took, steps) = (&self.call.app, self.arrived.elapsed(), self.query.steps);
        if took >= app.options.slow_query {
            app.metrics.slow_queries.inc();
            tracing::warn!(
                seconds = took.as_secs_f64(),
                query = self.query.text,
                start = steps.start.as_seconds(),
                end = steps.last().as_seconds(),
                steps = steps.count,
                plan = self.prepared.plan.to_string(),
                error = reply.as_ref().err().map(|error| &*error.message),
                "slow query"
            );
        }
    }
}

pub fn explain(call: &Call, _: &Cancel) -> Reply {
    let is_range = ["start", "end", "step"].iter().any(|name| call.params.get(name).is_some());
    call.reply(&call.engine()?.explain(&read_query(call, is_range)?).map_err(bad_query)?)
}

pub fn format(call: &Call, _: &Cancel) -> Reply {
    let features = call.engine()?.options().features;
    call.reply(&call.params.required("query", |text| promql::format(text, features))?)
}

/// The `timeout` parameter, which can only shorten the server's own.
pub fn timeout(call: &Call) -> Result<Duration, ApiError> {
    let asked = call.params.optional("timeout", parse_timeout)?;
    Ok(asked.unwrap_or(Duration::MAX).min(call.engine()?.options().timeout))
}

fn fails_with(reply: &Reply, kind: ErrorKind) -> bool {
    reply.as_ref().is_err_and(|error| error.kind == kind)
}

fn bad_query(error: ParseError) -> ApiError {
    if error.is_execution() {
        ErrorKind::Execution.because(error)
    } else {
        ApiError::parameter("query", error)
    }
}

fn read_query(call: &Call, is_range: bool) -> Result<Query, ApiError> {
    let params = &call.params;
    let text = params.get("query").unwrap_or_default();
    let query = if is_range {
        let steps = read_steps(params, call.app.options.max_steps)?;
        Query { end: params.time("end")?, ..Query::range(text, steps) }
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

fn read_steps(params: &Params, max_steps: usize) -> Result<Steps, ApiError> {
    let (start, end) = (params.required("start", parse_time)?, params.required("end", parse_time)?);
    if end < start {
        return Err(ApiError::parameter("end", "end timestamp must not be before start time"));
    }
    let step = params.required("step", parse_span)?;
    if step <= Millis::ZERO {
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

fn parse_confidence(text: &str) -> Result<f64, String> {
    let chance = text.parse().ok().filter(|&chance| 0.0 < chance && chance <= 1.0);
    chance.ok_or_else(|| format!("cannot read {text:?} as a chance between 0 and 1, such as 0.99"))
}
