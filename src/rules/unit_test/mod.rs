//! Runs `promtool`'s unit tests of rules. Imports `evaluate` and `file`.
//!
//! Each test is a [`Simulation`] of its own, which is given the test's samples as its clock reaches
//! them.

pub mod notation;
mod script;
mod simulation;
mod verdict;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};

pub use self::simulation::Simulation;

use self::script::{Script, Test};
use super::database::{Point, Series};
use super::file::{self, Reading, Span, texts};
use super::group::Group;
use super::results::pairs;
use super::template::Origin;
use crate::model::{Features, Labels, Millis, Steps};
use crate::promql::format_duration;
use crate::yaml;

/// A year at an interval of a minute is within it.
const MOST_ROUNDS: usize = 1_000_000;

#[derive(Default)]
pub struct Options {
    pub features: Features,
    pub ignores_unknown_fields: bool,
    /// If there are any, only the tests whose names match one of them run.
    pub names: Vec<regex::Regex>,
}

#[derive(Debug, Default)]
pub struct Report {
    pub warnings: Vec<String>,
    pub failures: Vec<String>,
}

pub fn run(path: &Path, options: &Options) -> Report {
    let mut report = Report::default();
    if let Err(error) = run_script(path, options, &mut report) {
        report.failures.push(format!("{error:#}"));
    }
    report
}

fn run_script(path: &Path, options: &Options, report: &mut Report) -> Result<()> {
    let script: Script = yaml::read(path)?.unwrap_or_default();
    let Options { features, ignores_unknown_fields, ref names } = *options;
    let reading = Reading { features, ignores_unknown_fields, ..Reading::default() };
    let mut files = Vec::new();
    for pattern in script.rule_files.iter().flatten() {
        let found =
            file::matching(path.parent().unwrap_or(path), pattern).map_err(|it| anyhow!(it))?;
        report.warnings.extend(found.is_empty().then(|| format!("no file matches {pattern:?}")));
        files.extend(found);
    }
    let order = script.group_eval_order.unwrap_or_default();
    let mut seen = HashSet::new();
    if let Some(name) = order.iter().find(|&name| !seen.insert(name)) {
        bail!("the group {name:?} is repeated in `group_eval_order`");
    }
    let is_chosen = |(_, test): &(usize, &Test)| {
        let name = test.name.as_deref().unwrap_or_default();
        names.is_empty() || names.iter().any(|pattern| pattern.is_match(name))
    };
    let tests = Vec::from_iter((1..).zip(script.tests.iter().flatten()).filter(is_chosen));
    if tests.is_empty() {
        report.warnings.push("there is no test to run".into());
        return Ok(());
    }
    let mut groups = Vec::new();
    let mut seen = HashSet::new();
    for file in files.iter().filter(|&file| seen.insert(file)) {
        groups.extend(reading.read(file)?.into_iter().map(Arc::new));
    }
    groups.sort_by_key(|group| order.iter().position(|name| *name == group.name).unwrap_or(0));
    let interval = Span::positive_or(script.evaluation_interval, reading.interval);
    let suite = Suite { groups, interval, features, is_fuzzy: script.fuzzy_compare };

    for (number, test) in tests {
        let mut failures = Vec::new();
        let fatal = suite.run(test, &mut failures).err();
        let name = test.name.as_ref().map_or(number.to_string(), |name| format!("{name:?}"));
        let failures = failures.into_iter().chain(fatal);
        report.failures.extend(failures.map(|error| format!("test {name}: {error:#}")));
    }
    Ok(())
}

struct Suite {
    groups: Vec<Arc<Group>>,
    interval: Millis,
    features: Features,
    is_fuzzy: bool,
}

impl Suite {
    /// A case that fails goes to `failures`. A rule that fails ends the test.
    fn run(&self, test: &Test, failures: &mut Vec<anyhow::Error>) -> Result<()> {
        let start = test.start_timestamp.unwrap_or_default().0;
        let mut input = Input::of(test, start, Span::positive_or(test.interval, self.interval))?;
        let (alert_cases, query_cases) =
            (test.alert_rule_test.iter().flatten(), test.promql_expr_test.iter().flatten());
        let times = alert_cases.clone().map(|case| case.eval_time.0);
        let length = times.chain(query_cases.clone().map(|case| case.eval_time.0)).max();
        let rounds = Steps::between(start, start + length.unwrap_or_default(), self.interval);
        ensure!(rounds.count <= MOST_ROUNDS, "it takes over {MOST_ROUNDS} rounds of evaluation");

        let origin = Origin {
            external_labels: pairs(&texts(test.external_labels.clone())).collect(),
            external_url: test.external_url.clone().unwrap_or_default(),
        };
        let mut simulation = Simulation::new(&self.groups, origin, self.interval, self.features)?;
        for time in rounds.times() {
            let at = || format!("at {}", format_duration(time - start));
            simulation.advance(&input.until(time), time).with_context(at)?;
            for case in alert_cases.clone() {
                if case.eval_time.0.floor(self.interval) == time - start {
                    let (name, at) = (&case.alertname, format_duration(case.eval_time.0));
                    let outcome = verdict::alerts(case, &simulation);
                    failures.extend(outcome.context(format!("alert {name:?} at {at}")).err());
                }
            }
        }
        for case in query_cases {
            let (expr, at) = (&case.expr, format_duration(case.eval_time.0));
            let outcome =
                verdict::query(case, &simulation, start + case.eval_time.0, self.is_fuzzy);
            failures.extend(outcome.context(format!("query {expr:?} at {at}")).err());
        }
        Ok(())
    }
}

/// A test's series, each with the points that have yet to be written, the last first.
struct Input(BTreeMap<Labels, Vec<(Millis, Point)>>);

impl Input {
    fn of(test: &Test, start: Millis, interval: Millis) -> Result<Self> {
        let read = |series: &str, values: &str| {
            let mut points = Vec::new();
            for (step, point) in (0..).zip(notation::points(values)?) {
                let point = match point {
                    None => continue,
                    Some(notation::Point::Float(value)) => Point::Float(value),
                    Some(notation::Point::Histogram { mut value, .. }) => {
                        value.admit()?;
                        Point::Histogram(value.into())
                    }
                };
                points.push((start + interval * step, point));
            }
            points.reverse();
            anyhow::Ok((notation::whole_labels(series)?, points))
        };
        let all = test.input_series.iter().flatten().map(|input| {
            let outcome = read(&input.series, input.values.as_deref().unwrap_or_default());
            outcome.with_context(|| format!("input series {:?}", input.series))
        });
        Ok(Self(all.collect::<Result<_>>()?))
    }

    fn until(&mut self, time: Millis) -> Vec<Series> {
        let due = self.0.iter_mut().filter_map(|(labels, points)| {
            let points = Vec::from_iter(std::iter::from_fn(|| points.pop_if(|it| it.0 <= time)));
            (!points.is_empty()).then(|| Series { labels: labels.clone(), points })
        });
        due.collect()
    }
}
