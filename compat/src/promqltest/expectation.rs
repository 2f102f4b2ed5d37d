//! What an `eval` expects, and whether an answer meets that.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use promgrid::engine::Query;
use promgrid::exec::{Table, Value};
use promgrid::model::histogram::Bucket;
use promgrid::model::{Histogram, Labels, Millis, Steps};
use regex::Regex;

use super::database::Ready;
use super::series::{Point, regex};

/// Of the sum of both magnitudes, as in Prometheus's own runner.
const TOLERANCE: f64 = 1e-6;

pub struct Eval {
    pub query: Query,
    pub value: Expected,
    /// The times of an expected series' points.
    pub times: Steps,
    pub gives_matrix: bool,
    pub is_ordered: bool,
    pub failure: Option<Regex>,
    pub warnings: Notes,
    pub infos: Notes,
}

pub enum Expected {
    Scalar(f64),
    Text(String),
    Series(Vec<Series>),
}

pub enum Notes {
    Unchecked,
    None,
    /// Each pattern matches a note, and each note a pattern.
    Matching(Vec<Regex>),
}

type Series = (Labels, BTreeMap<Millis, Point>);

impl Eval {
    pub fn new(query: Query) -> Self {
        Self {
            value: Expected::Series(Vec::new()),
            times: query.steps,
            gives_matrix: query.is_range,
            is_ordered: false,
            failure: None,
            warnings: Notes::Unchecked,
            infos: Notes::Unchecked,
            query,
        }
    }

    pub fn expect_series(&mut self, labels: Labels, points: Vec<Option<Point>>) -> Result<()> {
        ensure!(points.len() <= self.times.count, "{labels} has more points than there are steps");
        let Expected::Series(all) = &mut self.value else { bail!("a string has no series") };
        let points =
            self.times.times().zip(points).filter_map(|(time, point)| Some((time, point?)));
        all.retain(|(earlier, _)| *earlier != labels);
        all.push((labels, points.collect()));
        Ok(())
    }

    pub fn check(&self, database: &Ready<'_>) -> Result<()> {
        let answer = match (database.query(&self.query), &self.failure) {
            (Ok(answer), None) => answer,
            (Ok(_), Some(_)) => bail!("it should have failed"),
            (Err(error), Some(expected)) if expected.is_match(&error.to_string()) => return Ok(()),
            (Err(error), _) => bail!("it fails with: {error}"),
        };
        self.warnings.check(&answer.warnings).context("warnings")?;
        self.infos.check(&answer.infos).context("infos")?;
        match (&self.value, &answer.value) {
            (Expected::Text(expected), Value::Text(_, text)) => {
                ensure!(expected == text, "expected {expected:?}, got {text:?}");
                return Ok(());
            }
            (Expected::Scalar(_), &Value::Scalar(time, value)) => {
                self.compare(
                    vec![(Labels::default(), [(time, Point::Float(value))].into())],
                    false,
                )?;
            }
            (Expected::Series(_), Value::Matrix(table))
                if self.gives_matrix || table.is_empty() =>
            {
                ensure!(!self.is_ordered, "a matrix has no order of its own");
                return self.compare(sorted_series(table)?, false);
            }
            (Expected::Series(_), Value::Vector(table)) if !self.gives_matrix => {
                self.compare(series(table), self.is_ordered)?;
            }
            _ => bail!("the result has another type"),
        }
        self.check_as_middle_step(database).context("as a step of a range query")
    }

    fn check_as_middle_step(&self, database: &Ready<'_>) -> Result<()> {
        let text = &self.query.text;
        // These have other values in another query.
        if ["start()", "end()", "range()", "step()"].iter().any(|call| text.contains(call)) {
            return Ok(());
        }
        let (time, minute) = (self.times.start, Millis::minutes(1));
        let answer = database
            .query(&Query::range(text, Steps::between(time - minute, time + minute, minute)))?;
        let Value::Matrix(table) = &answer.value else { bail!("the result is no matrix") };
        let mut found = sorted_series(table)?;
        found.retain_mut(|(_, points)| {
            points.retain(|&own, _| own == time);
            !points.is_empty()
        });
        self.compare(found, false)
    }

    fn compare(&self, found: Vec<Series>, in_order: bool) -> Result<()> {
        let expected = match &self.value {
            Expected::Series(series) => series.clone(),
            Expected::Scalar(value) => {
                vec![(Labels::default(), [(self.times.start, Point::Float(*value))].into())]
            }
            Expected::Text(_) => Vec::new(),
        };
        let names = |series: &[Series]| {
            let mut names = Vec::from_iter(series.iter().map(|(labels, _)| labels.clone()));
            if !in_order {
                names.sort();
            }
            names
        };
        let (expected_names, found_names) = (names(&expected), names(&found));
        ensure!(expected_names == found_names, "expected {expected_names:?}, got {found_names:?}");
        let found = BTreeMap::from_iter(found);
        for (labels, expected) in &expected {
            for time in expected.keys().chain(found[labels].keys()) {
                match (expected.get(time), found[labels].get(time)) {
                    (Some(expected), Some(found)) if agree(expected, found) => {}
                    (expected, found) => {
                        let [expected, found] = [expected, found]
                            .map(|it| it.map_or("nothing".into(), Point::to_string));
                        bail!(
                            "{labels} at {} s: expected {expected}, got {found}",
                            time.as_seconds()
                        );
                    }
                }
            }
        }
        Ok(())
    }
}

impl Notes {
    pub fn add(&mut self, pattern: Regex) -> Result<()> {
        match self {
            Self::Unchecked => *self = Self::Matching(vec![pattern]),
            Self::Matching(patterns) => patterns.push(pattern),
            Self::None => bail!("an earlier line expects no such annotation"),
        }
        Ok(())
    }

    fn check(&self, notes: &[String]) -> Result<()> {
        // Scripts leave out the details and the position that the API appends.
        static APPENDED: LazyLock<Regex> =
            LazyLock::new(|| regex(r", from buckets .*| \(\d+:\d+\)$"));
        let patterns = match self {
            Self::Unchecked => return Ok(()),
            Self::None => &[][..],
            Self::Matching(patterns) => patterns,
        };
        let matches =
            |pattern: &Regex, note: &String| pattern.is_match(&APPENDED.replace(note, ""));
        if let Some(pattern) =
            patterns.iter().find(|it| !notes.iter().any(|note| matches(it, note)))
        {
            bail!("none of {notes:?} matches `{pattern}`");
        }
        match notes.iter().find(|note| !patterns.iter().any(|pattern| matches(pattern, note))) {
            Some(note) => bail!("{note:?} was not expected"),
            None => Ok(()),
        }
    }
}

fn series(table: &Table) -> Vec<Series> {
    let series = (0..table.len()).map(|row| {
        let floats = table.floats(row).map(|(time, value)| (time, Point::Float(value)));
        let histograms = (table.histograms(row))
            .map(|(time, value)| (time, Point::Histogram { value: value.clone(), has_hint: true }));
        (table.labels(row).collect(), floats.chain(histograms).collect())
    });
    series.collect()
}

fn sorted_series(table: &Table) -> Result<Vec<Series>> {
    let series = series(table);
    ensure!(series.is_sorted_by(|a, b| a.0 < b.0), "the matrix is not sorted by labels");
    Ok(series)
}

fn agree(expected: &Point, found: &Point) -> bool {
    match (expected, found) {
        (Point::Float(expected), Point::Float(found)) => is_close(*expected, *found),
        (Point::Histogram { value: expected, has_hint }, Point::Histogram { value: found, .. }) => {
            let [expected, found] = [expected, found].map(|histogram| {
                let mut histogram = histogram.clone();
                histogram.compact();
                histogram
            });
            let indices = |histogram: &Histogram| {
                let of = |side: &[Bucket]| Vec::from_iter(side.iter().map(|bucket| bucket.index));
                [of(&histogram.positive), of(&histogram.negative)]
            };
            expected.has_layout_of(&found)
                && indices(&expected) == indices(&found)
                && expected.figures().zip(found.figures()).all(|(a, b)| is_close(a, b))
                && (!has_hint || expected.reset_hint == found.reset_hint)
        }
        _ => false,
    }
}

fn is_close(a: f64, b: f64) -> bool {
    let size = (a.abs() + b.abs()).clamp(f64::MIN_POSITIVE, f64::MAX);
    a == b || a.is_nan() && b.is_nan() || (a - b).abs() < TOLERANCE * size
}
