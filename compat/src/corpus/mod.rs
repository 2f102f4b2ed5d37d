//! Parses and plans the expressions of real dashboards, and counts those that a summary can serve.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use promgrid::engine::{Engine, EngineOptions, Query};
use promgrid::grid::{NoSummary, Question};
use promgrid::ir::Dag;
use promgrid::model::{Accuracy, Millis, Steps};
use promgrid::promql::{self, Context};
use regex::{Captures, Regex};

use crate::diff::read_queries;
use crate::peers::Program;

#[derive(clap::Args)]
pub struct Args {
    /// JSON lines, each with an `expr`, in which Grafana's variables may be left
    file: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let engine = Engine::open(EngineOptions::at(folder.path()))?;
    let steps = Steps::between(Millis::ZERO, Millis::hours(6), Millis::seconds(30));
    let variable = Regex::new(r"\$\{?([A-Za-z_]\w*)\}?")?;
    let (mut times, mut reasons) = (Vec::new(), BTreeMap::new());
    let (mut refused_by_both, mut failed) = (0, 0);
    for listed in read_queries(&args.file)? {
        let text = variable.replace_all(&listed.expr, value_of);
        let query =
            Query { accuracy: Some(Accuracy::Relative(0.01)), ..Query::range(&text, steps) };
        match engine.prepare(&query) {
            Ok(_) => {
                let started = Instant::now();
                let dag = promql::lower(&text, &Context::range(steps))?.dag;
                times.push(started.elapsed());
                dag.validate()?;
                *reasons.entry(why_no_summary(&dag)).or_insert(0) += 1;
            }
            Err(error) if prometheus_refuses(&text)? => {
                println!("refused, as by Prometheus: {text}\n    {error}");
                refused_by_both += 1;
            }
            Err(error) => {
                println!("FAILED: {text}\n    {error}");
                failed += 1;
            }
        }
    }
    ensure!(!times.is_empty(), "no expression was planned");
    report(reasons, &mut times);
    println!(
        "{} planned, {refused_by_both} refused as by Prometheus, {failed} failed",
        times.len()
    );
    ensure!(failed == 0, "some expressions failed");
    Ok(())
}

fn value_of(variable: &Captures<'_>) -> String {
    match &variable[1] {
        "__rate_interval" | "__interval" => "1m".into(),
        "__range" => "6h".into(),
        name => name.into(),
    }
}

fn prometheus_refuses(text: &str) -> Result<bool> {
    let format = ["--experimental", "promql", "format", "--", text];
    let output = Program::Promtool.command()?.args(format).output()?;
    Ok(String::from_utf8_lossy(&output.stderr).contains("parse error"))
}

/// The obstacle nearest to the data, unless a summary can serve some part of the query.
fn why_no_summary(dag: &Dag) -> Option<NoSummary> {
    let obstacles: Option<Vec<_>> = dag.iter().map(|(id, _)| Question::of(dag, id).err()).collect();
    let telling = obstacles?.into_iter().find(|&obstacle| obstacle != NoSummary::NoAggregate);
    Some(telling.unwrap_or(NoSummary::NoAggregate))
}

fn report(reasons: BTreeMap<Option<NoSummary>, usize>, times: &mut [Duration]) {
    let mut reasons = Vec::from_iter(reasons);
    reasons.sort_by_key(|&(reason, count)| (reason.is_some(), std::cmp::Reverse(count)));
    for (reason, count) in reasons {
        let share = 100.0 * count as f64 / times.len() as f64;
        match reason {
            None => println!("{count:5} {share:5.1}% have a summary candidate"),
            Some(reason) => println!("{count:5} {share:5.1}% have none: {reason}"),
        }
    }
    times.sort();
    let [median, p99] = [50, 99].map(|percent| times[times.len() * percent / 100]);
    println!("parsing and lowering take {median:.1?} at the median and {p99:.1?} at p99");
}
