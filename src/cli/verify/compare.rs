//! Whether our answer to a query keeps its promise, given the reference's.

use std::collections::BTreeMap;

use super::{Ranking, Tolerance};
use crate::cli::client::{Data, HistogramPoint, Point, Refusal, Reply, ResultType, Series};
use crate::model::{Labels, METRIC_NAME, Millis};

/// Exact answers may differ by 1e-12 of the magnitudes that were summed, which a reply does not
/// show. This much of the result allows for sums that cancel to a thousandth.
const ROUNDING: f64 = 1e-9;
/// Near zero, rounding is judged against the series' largest value.
const ROUNDING_OF_LARGEST: f64 = 1e-12;

#[derive(Clone, Copy, Debug, Default)]
pub struct Agreement {
    /// Zero if both answers are empty, or both servers refused the query.
    pub points: usize,
    /// The largest relative error beyond rounding.
    pub worst_error: f64,
}

/// The first way in which two answers differ.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Difference {
    #[error("only promgrid fails, with {0}")]
    WeRefuse(Refusal),
    #[error("only the reference fails, with {0}")]
    ReferenceRefuses(Refusal),
    #[error("promgrid fails with {ours}, the reference with {reference}")]
    Refusals { reference: Refusal, ours: Refusal },
    #[error("promgrid gives a {ours:?}, the reference a {reference:?}")]
    ResultTypes { reference: ResultType, ours: ResultType },
    #[error("promgrid lacks {labels} at {}, where the reference has {value}", .time.as_seconds())]
    Missing { labels: Labels, time: Millis, value: Point },
    #[error("only promgrid has {labels} at {}, with {value}", .time.as_seconds())]
    Extra { labels: Labels, time: Millis, value: Point },
    #[error("{labels} at {} is {ours}, and {reference} in the reference", .time.as_seconds())]
    Values { labels: Labels, time: Millis, reference: Point, ours: Point },
    #[error("promgrid gives {0} twice")]
    Twice(Labels),
    #[error("the order differs at place {place}: promgrid has {labels}")]
    Order { place: usize, labels: Labels },
}

/// Two refusals agree if their statuses do. Warnings and infos are left to the caller.
pub fn compare(
    reference: &Reply,
    ours: &Reply,
    tolerance: &Tolerance,
) -> Result<Agreement, Box<Difference>> {
    let difference = match (&reference.outcome, &ours.outcome) {
        (Ok(reference), Ok(ours)) => return compare_data(reference, ours, tolerance),
        (Err(reference), Err(ours)) if reference.status == ours.status => {
            return Ok(Agreement::default());
        }
        (Err(reference), Err(ours)) => {
            Difference::Refusals { reference: reference.clone(), ours: ours.clone() }
        }
        (Ok(_), Err(ours)) => Difference::WeRefuse(ours.clone()),
        (Err(reference), Ok(_)) => Difference::ReferenceRefuses(reference.clone()),
    };
    Err(difference.into())
}

pub fn compare_data(
    reference: &Data,
    ours: &Data,
    tolerance: &Tolerance,
) -> Result<Agreement, Box<Difference>> {
    if reference.result_type != ours.result_type {
        return Err(Difference::ResultTypes {
            reference: reference.result_type,
            ours: ours.result_type,
        }
        .into());
    }
    let mut pairs: BTreeMap<&Labels, [&[(Millis, Point)]; 2]> =
        reference.series.iter().map(|series| (&series.labels, [&*series.points, &[]])).collect();
    for Series { labels, points } in &ours.series {
        if !std::mem::replace(&mut pairs.entry(labels).or_default()[1], points).is_empty() {
            return Err(Difference::Twice(labels.clone()).into());
        }
    }
    let mut comparison =
        Comparison { tolerance, agreement: Agreement::default(), unpaired: Vec::new() };
    for (labels, [reference, ours]) in pairs {
        comparison.series(labels, reference, ours)?;
    }
    comparison.excuse_swaps(reference)?;
    if tolerance.ordered && reference.result_type == ResultType::Vector {
        comparison.order(reference, ours)?;
    }
    Ok(comparison.agreement)
}

struct Comparison<'a> {
    tolerance: &'a Tolerance,
    agreement: Agreement,
    unpaired: Vec<Unpaired<'a>>,
}

/// A point that only one answer has.
struct Unpaired<'a> {
    labels: &'a Labels,
    time: Millis,
    value: &'a Point,
    is_ours: bool,
}

impl<'a> Comparison<'a> {
    fn series(
        &mut self,
        labels: &'a Labels,
        reference: &'a [(Millis, Point)],
        ours: &'a [(Millis, Point)],
    ) -> Result<(), Box<Difference>> {
        let magnitudes = reference.iter().filter_map(|(_, point)| point.float()).map(f64::abs);
        let largest = magnitudes.filter(|value| value.is_finite()).fold(0.0, f64::max);
        let floor = self.tolerance.absolute + largest * ROUNDING_OF_LARGEST;
        let unpaired = |(time, value): &'a (Millis, Point), is_ours| Unpaired {
            labels,
            time: *time,
            value,
            is_ours,
        };
        let mut ours = ours.iter().peekable();
        for point @ (time, expected) in reference {
            while let Some(earlier) = ours.next_if(|(own, _)| own < time) {
                self.unpaired.push(unpaired(earlier, true));
            }
            let Some((_, value)) = ours.next_if(|(own, _)| own == time) else {
                self.unpaired.push(unpaired(point, false));
                continue;
            };
            let error = point_error(expected, value, floor);
            if error > self.tolerance.relative + ROUNDING {
                let (labels, reference, ours) = (labels.clone(), expected.clone(), value.clone());
                return Err(Difference::Values { labels, time: *time, reference, ours }.into());
            }
            self.agreement.points += 1;
            self.agreement.worst_error = self.agreement.worst_error.max(error);
        }
        self.unpaired.extend(ours.map(|later| unpaired(later, true)));
        Ok(())
    }

    /// Fails on any unpaired point, unless it is one half of a swap for a ranking's last place.
    fn excuse_swaps(&self, reference: &Data) -> Result<(), Box<Difference>> {
        let Some(first) = self.unpaired.first() else { return Ok(()) };
        let Some(ranking) = &self.tolerance.ranking else { return Err(first.difference()) };
        let last_places = ranking.last_places(reference);
        let mut surplus = BTreeMap::new();
        for point in &self.unpaired {
            let place = (ranking.group(point.labels), point.time);
            // Exact values may be 2ε from the last place, and ours may be ε from the exact one.
            let epsilon = self.tolerance.relative;
            let own_error = if point.is_ours { epsilon } else { 0.0 };
            let allowed = (1.0 + 2.0 * epsilon) * (1.0 + own_error) - 1.0 + ROUNDING;
            let error = last_places.get(&place).zip(point.value.float());
            let error =
                error.map(|(last, value)| float_error(*last, value, self.tolerance.absolute));
            if error.is_none_or(|error| error > allowed) {
                return Err(point.difference());
            }
            let (ours, theirs) = surplus.entry(place).or_insert_with(|| (Vec::new(), Vec::new()));
            if point.is_ours { ours } else { theirs }.push(point);
        }
        let odd = |(ours, theirs): &(Vec<&Unpaired<'_>>, Vec<&Unpaired<'_>>)| {
            ours.get(theirs.len()).or(theirs.get(ours.len())).map(|point| point.difference())
        };
        surplus.values().find_map(odd).map_or(Ok(()), Err)
    }

    /// Equal values may come in any order, so places are compared by value and not by labels.
    fn order(&self, reference: &Data, ours: &Data) -> Result<(), Box<Difference>> {
        let differs = |(reference, ours): (&Series, &Series)| {
            reference.points.iter().zip(&ours.points).any(|((_, expected), (_, value))| {
                let error = point_error(expected, value, self.tolerance.absolute);
                error > self.tolerance.relative + ROUNDING
            })
        };
        match reference.series.iter().zip(&ours.series).position(differs) {
            Some(index) => {
                let labels = ours.series[index].labels.clone();
                Err(Difference::Order { place: index + 1, labels }.into())
            }
            None => Ok(()),
        }
    }
}

impl Unpaired<'_> {
    fn difference(&self) -> Box<Difference> {
        let (labels, time, value) = (self.labels.clone(), self.time, self.value.clone());
        Box::new(match self.is_ours {
            true => Difference::Extra { labels, time, value },
            false => Difference::Missing { labels, time, value },
        })
    }
}

impl Ranking {
    fn group(&self, labels: &Labels) -> Labels {
        Labels::from_sorted(labels.iter().filter(|(name, _)| {
            let listed = self.labels.iter().any(|own| own == name);
            if self.without { !listed && *name != METRIC_NAME } else { listed }
        }))
    }

    /// The value that only just made it, for each group and time. NaN ranks last.
    fn last_places(&self, reference: &Data) -> BTreeMap<(Labels, Millis), f64> {
        let mut places = BTreeMap::new();
        for series in &reference.series {
            let group = self.group(&series.labels);
            for (time, point) in &series.points {
                let Some(value) = point.float() else { continue };
                let last = places.entry((group.clone(), *time)).or_insert(value);
                let is_worse = if self.keeps_largest { value < *last } else { value > *last };
                if is_worse || value.is_nan() {
                    *last = value;
                }
            }
        }
        places
    }
}

/// Relative to the expected value; zero within `floor`, and infinite for unlike things.
fn point_error(expected: &Point, value: &Point, floor: f64) -> f64 {
    match (expected, value) {
        (Point::Float(expected), Point::Float(value)) => float_error(*expected, *value, floor),
        (Point::Histogram(expected), Point::Histogram(value)) => {
            histogram_error(expected, value, floor)
        }
        _ if expected == value => 0.0,
        _ => f64::INFINITY,
    }
}

fn float_error(expected: f64, value: f64, floor: f64) -> f64 {
    let distance = (expected - value).abs();
    if expected == value || expected.is_nan() && value.is_nan() || distance <= floor {
        return 0.0;
    }
    let error = distance / expected.abs();
    if error.is_nan() { f64::INFINITY } else { error }
}

fn histogram_error(expected: &HistogramPoint, value: &HistogramPoint, floor: f64) -> f64 {
    let pairs = || expected.buckets.iter().zip(&value.buckets);
    let same_bound = |a: f64, b: f64| float_error(a, b, 0.0) <= ROUNDING;
    let same_buckets = expected.buckets.len() == value.buckets.len()
        && pairs().all(|(a, b)| a.0 == b.0 && same_bound(a.1.0, b.1.0) && same_bound(a.2.0, b.2.0));
    if !same_buckets {
        return f64::INFINITY;
    }
    [(expected.count, value.count), (expected.sum, value.sum)]
        .into_iter()
        .chain(pairs().map(|(a, b)| (a.3, b.3)))
        .map(|(expected, value)| float_error(expected.0, value.0, floor))
        .fold(0.0, f64::max)
}
