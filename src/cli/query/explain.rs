//! What the planner weighed, operator by operator.

use std::io::Write;

use anyhow::Result;
use serde::Deserialize;

use crate::cli::client::{Response, printable};

#[derive(Deserialize)]
struct Envelope {
    data: Explanation,
}

#[derive(Deserialize)]
struct Explanation {
    why: String,
    candidates: Vec<Candidate>,
    chosen: Plan,
}

#[derive(Deserialize)]
struct Plan {
    /// Nanoseconds of CPU, as are all costs.
    cost: f64,
}

#[derive(Deserialize)]
struct Candidate {
    node: u32,
    expr: String,
    kind: String,
    summary: Option<Summary>,
    cost: f64,
    guarantee: String,
    /// Why it lost.
    reason: Option<String>,
}

#[derive(Deserialize)]
struct Summary {
    /// A summary without one is built for the query.
    grid: Option<Offer>,
}

#[derive(Deserialize)]
struct Offer {
    grid: String,
    /// The share of the steps that it holds.
    covered: f64,
}

pub fn write(out: &mut impl Write, response: Response) -> Result<()> {
    let Explanation { why, candidates, chosen } = response.json::<Envelope>()?.data;
    for rivals in candidates.chunk_by(|a, b| a.node == b.node) {
        writeln!(out, "{}", printable(&rivals[0].expr))?;
        for rival in rivals {
            let (outcome, why) = match &rival.reason {
                None => ("chosen", &rival.guarantee),
                Some(reason) => ("lost", reason),
            };
            let (cost, method) = (milliseconds(rival.cost), printable(&rival.method()));
            writeln!(out, "  {outcome:6}  {cost:>10}  {method}\n{:22}{}", "", printable(why))?;
        }
    }
    Ok(writeln!(
        out,
        "\n{}\nThe plan is expected to take {} of CPU.",
        printable(&why),
        milliseconds(chosen.cost)
    )?)
}

impl Candidate {
    fn method(&self) -> String {
        match self.summary.as_ref().and_then(|summary| summary.grid.as_ref()) {
            Some(Offer { grid, covered }) => {
                format!("{grid}, for {:.0}% of the steps", 100.0 * covered)
            }

            None => format!("{}, from raw samples", self.kind),
        }
    }
}

fn milliseconds(nanoseconds: f64) -> String {
    format!("{:.2} ms", nanoseconds / 1e6)
}
