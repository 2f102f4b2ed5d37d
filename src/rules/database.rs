//! The engine as a group of rules sees it: exact answers, of one tenant's series.

use std::sync::Arc;

use crate::engine::{Engine, Query, TENANT_LABEL};
use crate::exec::{Carried, Value};
use crate::ingest::{self, FloatSample, Points};
use crate::model::{Cancel, Histogram, HistogramSample, Labels, Millis, Restriction, Steps};

#[derive(Clone, Debug)]
pub enum Point {
    Float(f64),
    Histogram(Box<Histogram>),
}

#[derive(Clone, Debug)]
pub struct Series {
    pub labels: Labels,
    /// By rising time.
    pub points: Vec<(Millis, Point)>,
}

/// What to make of a series that has another value at that time already. The first always stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflicts {
    Refuse,
    /// For times that may have been evaluated before, on less data.
    Ignore,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum WriteError {
    /// The other samples are stored.
    #[error("{0}")]
    Refused(String),
    /// Nothing is stored.
    #[error("{0}")]
    Unavailable(String),
}

#[derive(Clone)]
pub struct Database {
    engine: Arc<Engine>,
    restriction: Restriction,
    /// For a subquery that names none.
    subquery_step: Millis,
    cancel: Cancel,
    carried: Option<Arc<Carried>>,
}

impl Database {
    pub fn new(engine: Arc<Engine>, subquery_step: Millis, cancel: Cancel) -> Self {
        Self { engine, restriction: Restriction::default(), subquery_step, cancel, carried: None }
    }

    /// The same, for a tenant's series if one is named.
    pub fn of(&self, tenant: Option<&str>) -> Self {
        let restriction = restriction_of(tenant, |name| self.engine.tenant_restriction(name));
        Self { restriction, ..self.clone() }
    }

    /// The same, for work that `cancel` stops.
    pub fn until(&self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self.clone() }
    }

    /// The same, for the query of one rule, which keeps its long windows there.
    pub fn carrying(&self, carried: &Arc<Carried>) -> Self {
        Self { carried: Some(carried.clone()), ..self.clone() }
    }

    /// Not while another server has taken over the bucket.
    pub fn takes_writes(&self) -> bool {
        self.engine.check_writer().is_ok()
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.check().is_err()
    }

    /// An expression's value at each step. A scalar is a series with no labels.
    pub fn query(&self, text: &str, steps: Steps) -> Result<Vec<Series>, String> {
        let query = match steps.count {
            1 => Query::instant(text, steps.start),
            _ => Query::range(text, steps),
        };
        match self.run(query)? {
            Value::Matrix(_) if steps.count == 1 => Err(NO_VECTOR.into()),
            value => series(value),
        }
    }

    /// Any instant query, a range selector too.
    pub fn look_back(
        &self,
        text: &str,
        time: Millis,
        reach: Millis,
    ) -> Result<Vec<Series>, String> {
        series(self.run(Query { lookback: Some(reach), ..Query::instant(text, time) })?)
    }

    fn run(&self, query: Query) -> Result<Value, String> {
        let (restriction, subquery_step) = (self.restriction.clone(), Some(self.subquery_step));
        let query = Query { restriction, subquery_step, carried: self.carried.clone(), ..query };
        Ok(self.engine.evaluate_rule(&query, &self.cancel).map_err(|error| error.message)?.value)
    }

    /// Adds the labels that all of the tenant's series have.
    pub fn complete(&self, labels: Labels) -> Labels {
        match self.restriction.labels() {
            enforced if enforced.is_empty() => labels,
            enforced => enforced.iter().chain(labels.iter()).collect(),
        }
    }

    /// Returns once the samples are durable and visible.
    pub fn write<'a>(
        &self,
        series: impl IntoIterator<Item = &'a Series>,
        conflicts: Conflicts,
    ) -> Result<(), WriteError> {
        let (own, foreign): (Vec<_>, Vec<_>) =
            series.into_iter().partition(|series| self.restriction.admits_labels(&series.labels));
        if !own.is_empty() {
            let points = Vec::from_iter(own.iter().map(|series| series.to_points()));
            let labels = own.iter().map(|series| &series.labels);
            match self.engine.ingester().write_series(labels.zip(&points)) {
                Ok(_) => {}
                Err(ingest::WriteError::Rejected { count, conflicts: taken, .. })
                    if count == taken && conflicts == Conflicts::Ignore => {}
                Err(error @ ingest::WriteError::Rejected { .. }) => {
                    return Err(WriteError::Refused(error.to_string()));
                }
                Err(error) => return Err(WriteError::Unavailable(error.to_string())),
            }
        }
        foreign.first().map_or(Ok(()), |Series { labels, .. }| {
            Err(WriteError::Refused(format!("the series {labels} would not be the tenant's")))
        })
    }
}

impl Series {
    fn to_points(&self) -> Points {
        let (mut points, start) = (Points::default(), Millis::ZERO);
        for &(time, ref point) in &self.points {
            match point {
                &Point::Float(value) => points.floats.push(FloatSample { time, start, value }),
                Point::Histogram(value) => {
                    points.histograms.push(HistogramSample { time, start, value: *value.clone() });
                }
            }
        }
        points
    }
}

/// The series that exist for a tenant's rules. One that is not `configured` has those with its name
/// in a label, as it has when a request names it.
pub fn restriction_of(
    tenant: Option<&str>,
    configured: impl Fn(&str) -> Option<Restriction>,
) -> Restriction {
    let by_label = |name| Restriction::default().with_label(TENANT_LABEL, name);
    tenant.map(|name| configured(name).unwrap_or_else(|| by_label(name))).unwrap_or_default()
}

const NO_VECTOR: &str = "rule result is not a vector or scalar";

fn series(value: Value) -> Result<Vec<Series>, String> {
    let table = match value {
        Value::Vector(table) | Value::Matrix(table) => table,
        Value::Scalar(time, value) => {
            let points = vec![(time, Point::Float(value))];
            return Ok(vec![Series { labels: Labels::default(), points }]);
        }
        Value::Text(..) => return Err(NO_VECTOR.into()),
    };
    let series = |row| {
        let floats = table.floats(row).map(|(time, value)| (time, Point::Float(value)));
        let histograms = table.histograms(row);
        let histograms = histograms.map(|(time, it)| (time, Point::Histogram(it.clone().into())));
        let mut points = Vec::from_iter(floats.chain(histograms));
        points.sort_by_key(|(time, _)| *time);
        Series { labels: Labels::from_sorted(table.labels(row)), points }
    };
    Ok((0..table.len()).map(series).collect())
}
