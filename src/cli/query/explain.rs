//! What the planner weighed, as a table.

use std::io::Write;

use anyhow::Result;
use serde::Deserialize;

use super::columns;
use crate::cli::client::{Response, printable};

#[derive(Deserialize)]
struct Envelope {
    data: Explanation,
}

#[derive(Deserialize)]
struct Explanation {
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
    operator: String,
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
    let Explanation { candidates, chosen } = response.json::<Envelope>()?.data;
    let headings = ["operator", "method", "reads", "CPU", "guarantee", "outcome"];
    let mut rows = vec![headings.map(String::from).to_vec()];
    for Candidate { operator, kind, summary, cost, guarantee, reason } in candidates {
        let reads = match summary.and_then(|summary| summary.grid) {
            Some(Offer { grid, covered }) if covered > 0.0 => {
                format!("{grid}, for {:.0}% of the steps", 100.0 * covered)
            }
            Some(Offer { grid, .. }) => format!("raw samples, to fill a {grid}"),
            None => "raw samples".into(),
        };
        let outcome = reason.unwrap_or_else(|| "chosen".into());
        let row = [operator, kind, reads, milliseconds(cost), guarantee, outcome];
        rows.push(row.map(|cell| printable(&cell)).to_vec());
    }
    columns::write(out, &rows)?;
    Ok(writeln!(out, "\nThe plan is expected to take {} of CPU.", milliseconds(chosen.cost))?)
}

fn milliseconds(nanoseconds: f64) -> String {
    format!("{:.2} ms", nanoseconds / 1e6)
}
