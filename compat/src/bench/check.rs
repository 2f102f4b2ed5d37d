//! Holds each of promgrid's answers against Prometheus's.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::{Reply, Response};
use promgrid::cli::verify::{Tolerance, compare_data};

use super::queries::Query;
use super::workload::Workload;

/// One of promgrid's.
pub struct Answer {
    /// An index into the workload's queries.
    pub query: usize,
    /// The relative error that was allowed.
    pub error: f64,
    pub response: Response,
}

#[derive(Default)]
pub struct Reference {
    /// Prometheus's response to each query, by its name.
    pub responses: BTreeMap<String, Response>,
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
    pub fn judge(&self, workload: &Workload, answers: &[Answer], ours: &Self) -> Verdict {
        let mut verdict = Verdict::default();
        for (index, query) in workload.queries.iter().enumerate() {
            let answers = answers.iter().filter(|answer| answer.query == index);
            if let Err(fault) = self.judge_query(query, answers, &mut verdict) {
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
        query: &Query,
        answers: impl Iterator<Item = &'a Answer>,
        verdict: &mut Verdict,
    ) -> Result<()> {
        let response = self.responses.get(&query.name).context("Prometheus was not asked")?;
        let expected = Reply::read(response)?.data().context("Prometheus fails")?;
        ensure!(!expected.series.is_empty(), "Prometheus has no data to compare with");
        for Answer { error, response, .. } in answers {
            let reply = Reply::read(response)?;
            // The bound that a reply states is a promise too.
            let bound = reply.accuracy.as_ref().and_then(|achieved| achieved.bound);
            let tolerance = Tolerance::of(&query.text, bound.map_or(*error, |own| own.min(*error)));
            let agreement = compare_data(&expected, &reply.data()?, &tolerance)
                .with_context(|| format!("within {}", tolerance.relative))?;
            verdict.answers += 1;
            verdict.points += agreement.points;
            verdict.worst_error = verdict.worst_error.max(agreement.worst_error);
        }
        Ok(())
    }
}
