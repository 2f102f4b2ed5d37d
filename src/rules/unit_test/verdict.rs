//! Holds alerts and query results to what a test expects. An error says how they differ.

use anyhow::{Context, Result, bail, ensure};

use super::script::{AlertCase, ExpectedSample, QueryCase};
use super::{Simulation, notation};
use crate::model::{Labels, Millis, Steps, float_text};
use crate::rules::database::Point;
use crate::rules::file::texts;
use crate::rules::group::Texts;
use crate::rules::results::{ALERT_NAME, pairs};

pub fn alerts(case: &AlertCase, simulation: &Simulation) -> Result<()> {
    let firing = simulation.firing(&case.alertname);
    let mut got = Vec::from_iter(firing.map(|it| (it.labels.clone(), it.annotations.clone())));
    let mut expected = Vec::from_iter(case.exp_alerts.iter().flatten().map(|alert| {
        let alert = alert.clone().unwrap_or_default();
        let labels = texts(alert.exp_labels);
        let labels = pairs(&labels).chain([(ALERT_NAME, &*case.alertname)]).collect();
        (labels, texts(alert.exp_annotations))
    }));
    got.sort();
    expected.sort();
    let show = |(labels, annotations): &(Labels, Texts)| format!("{labels} with {annotations:?}");
    ensure!(got == expected, difference(&expected, &got, show));
    Ok(())
}

pub fn query(
    case: &QueryCase,
    simulation: &Simulation,
    time: Millis,
    is_fuzzy: bool,
) -> Result<()> {
    let result = simulation.query(&case.expr, Steps::instant(time))?;
    let got = result.into_iter().filter_map(|mut it| Some((it.labels, it.points.pop()?.1)));
    let mut got = Vec::from_iter(got);
    let mut expected = case.exp_samples.iter().flatten().map(sample).collect::<Result<Vec<_>>>()?;
    for samples in [&mut got, &mut expected] {
        samples.sort_by(|a, b| a.0.cmp(&b.0));
    }
    let agree = got.len() == expected.len()
        && got.iter().zip(&expected).all(|(a, b)| a.0 == b.0 && are_same(&a.1, &b.1, is_fuzzy));
    let show = |(labels, point): &(Labels, Point)| match point {
        Point::Float(value) => format!("{labels} {}", float_text(*value)),
        Point::Histogram(value) => format!("{labels} {value} in schema {}", value.schema),
    };
    ensure!(agree, difference(&expected, &got, show));
    Ok(())
}

fn sample(written: &ExpectedSample) -> Result<(Labels, Point)> {
    let labels = written.labels.as_deref().unwrap_or_default();
    let labels = notation::whole_labels(labels).with_context(|| format!("labels {labels:?}"))?;
    let Some(text) = written.histogram.as_ref().filter(|text| !text.is_empty()) else {
        return Ok((labels, Point::Float(written.value.unwrap_or_default())));
    };
    match &notation::points(text)?[..] {
        [Some(notation::Point::Histogram { value, .. })] => {
            Ok((labels, Point::Histogram(value.clone().into())))
        }
        _ => bail!("{text:?} is not one histogram"),
    }
}

/// As in `promtool`, NaN equals nothing, and a fuzzy match may be off by the last bit.
fn are_same(got: &Point, expected: &Point, is_fuzzy: bool) -> bool {
    match (got, expected) {
        (Point::Float(got), Point::Float(expected)) => {
            got == expected || is_fuzzy && [got.next_down(), got.next_up()].contains(expected)
        }
        (Point::Histogram(got), Point::Histogram(expected)) => {
            let [mut got, mut expected] = [got.clone(), expected.clone()];
            got.compact();
            expected.compact();
            got.same_as(&expected)
        }
        _ => false,
    }
}

fn difference<T>(expected: &[T], got: &[T], show: impl Fn(&T) -> String) -> String {
    let [expected, got] = [expected, got].map(|items| match items {
        [] => "none".into(),
        _ => Vec::from_iter(items.iter().map(&show)).join("\n            "),
    });
    format!("\n  expected: {expected}\n       got: {got}")
}
