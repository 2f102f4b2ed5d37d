//! Holds each of promgrid's answers against Prometheus's.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::{Data, Point, Reply, Response, Series, Shape, When};
use promgrid::cli::verify::{Tolerance, compare_data};
use promgrid::model::TimeRange;
use serde::{Deserialize, Serialize};

use super::queries::Query;
use super::workload::Workload;

/// One of promgrid's.
pub struct Answer {
    /// An index into the workload's queries.
    pub query: usize,
    pub round: usize,
    /// The relative error that was allowed.
    pub error: f64,
    pub response: Response,
}

/// Prometheus is asked for each query's first range, and then once for the steps that all later
/// rounds add. A round's samples are later than the steps before it, so those do not change.
#[derive(Default, Serialize, Deserialize)]
pub struct Reference {
    /// The bodies for each query, by its name.
    bodies: BTreeMap<String, Vec<String>>,
    /// The results of label calls.
    pub lists: BTreeMap<String, Vec<String>>,
}

#[derive(Default)]
pub struct Verdict {
    pub answers: usize,
    pub points: usize,
    pub worst_error: f64,
    pub faults: Vec<String>,
}

impl Reference {
    pub fn add(&mut self, query: &Query, response: &Response) {
        self.bodies.entry(query.name.clone()).or_default().push(response.text().into());
    }

    pub fn judge(&self, workload: &Workload, answers: &[Answer], ours: &Self) -> Verdict {
        let mut verdict = Verdict::default();
        for (index, query) in workload.queries.iter().enumerate() {
            let answers = answers.iter().filter(|answer| answer.query == index);
            if let Err(fault) = self.judge_query(workload, query, answers, &mut verdict) {
                verdict.faults.push(format!("{}: {fault:#}\n    {}", query.name, query.text));
            }
        }
        for (name, list) in &ours.lists {
            verdict.answers += 1;
            if self.lists.get(name) != Some(list) {
                verdict.faults.push(format!("{name}: the lists differ"));
            }
        }
        verdict
    }

    fn judge_query<'a>(
        &self,
        workload: &Workload,
        query: &Query,
        answers: impl Iterator<Item = &'a Answer>,
        verdict: &mut Verdict,
    ) -> Result<()> {
        let bodies = self.bodies.get(&query.name).context("Prometheus was not asked")?;
        let parts: Vec<Data> = bodies.iter().map(|body| read(body)).collect::<Result<_>>()?;
        for Answer { round, error, response, .. } in answers {
            let mut expected = match round {
                0 => parts[0].clone(),
                _ => cut(&parts, query.when(workload, *round)),
            };
            ensure!(!expected.series.is_empty(), "Prometheus has no data to compare with");
            let reply = Reply::read(response)?;
            // The bound that a reply states is a promise too.
            let bound = reply.accuracy.as_ref().and_then(|achieved| achieved.bound);
            let tolerance = Tolerance::of(&query.text, bound.map_or(*error, |own| own.min(*error)));
            if tolerance.ordered && *round > 0 {
                sort_like(&mut expected, &parts[0]);
            }
            let agreement = compare_data(&expected, &reply.data()?, &tolerance)
                .with_context(|| format!("in round {round}, within {}", tolerance.relative))?;
            verdict.answers += 1;
            verdict.points += agreement.points;
            verdict.worst_error = verdict.worst_error.max(agreement.worst_error);
        }
        Ok(())
    }
}

fn read(body: &str) -> Result<Data> {
    let (headers, elapsed) = Default::default();
    let response = Response { status: 200, headers, body: body.into(), elapsed };
    Reply::read(&response)?.data().context("Prometheus fails")
}

/// The answer for `when`, out of answers for consecutive times.
fn cut(parts: &[Data], when: When) -> Data {
    let (shape, range) = match when {
        When::Instant(time) => (Shape::Vector, TimeRange::at(time)),
        When::Range(steps) => (Shape::Matrix, TimeRange::new(steps.start, steps.last())),
    };
    let mut joined: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for Series { labels, points } in parts.iter().flat_map(|part| &part.series) {
        let within = points.iter().filter(|(time, _)| range.contains(*time));
        joined.entry(labels).or_default().extend(within.cloned());
    }
    joined.retain(|_, points| !points.is_empty());
    let series =
        joined.into_iter().map(|(labels, points)| Series { labels: labels.clone(), points });
    Data { shape, series: series.collect() }
}

/// A cut is in the order of its labels. This sorts it by value, the way that `sorted` runs.
fn sort_like(cut: &mut Data, sorted: &Data) {
    let value = |series: &Series| match series.points[..] {
        [(_, Point::Float(value))] => value,
        _ => f64::NAN,
    };
    cut.series.sort_by(|a, b| value(a).total_cmp(&value(b)));
    if sorted.series.first().map(value) > sorted.series.last().map(value) {
        cut.series.reverse();
    }
}
