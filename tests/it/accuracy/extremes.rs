//! The extremes of groups in windows that span segments, cut panes, or reach past the closed ones.

use promgrid::model::{Histogram, HistogramSample, Millis, Steps};

use super::{ask, checked, every, minutes, steps};
use crate::support::{Fixture, labels};

const LENGTH: Millis = Millis::hours(3);

/// Four pods at a level of 100, of which the first has one peak of 500, at minute 100.
fn with_a_peak() -> Fixture {
    let fixture = Fixture::new();
    for pod in 0..4 {
        let value = |scrape| if (pod, scrape) == (0, 600) { 500.0 } else { 100.0 };
        fixture.write(&format!(r#"m{{job="a", pod="{pod}"}}"#), every(10, LENGTH, value));
    }
    // Only gauges get these grids unasked.
    fixture.write(r#"m{job="a", pod="wavy"}"#, every(10, LENGTH, |scrape| (scrape % 2) as f64));
    fixture.engine.settle();
    fixture
}

fn values(fixture: &Fixture, text: &str, steps: Steps) -> Vec<f64> {
    let reply = checked(fixture, text, steps, "exact");
    reply.points.values().flatten().map(|point| point.1).collect()
}

#[test]
fn a_peak_counts_for_just_the_windows_that_hold_it() {
    let (fixture, text) = (with_a_peak(), "max by (job) (max_over_time(m[1h]))");
    assert_eq!(values(&fixture, text, steps(99, 100, 60)), [100.0, 500.0]);
    assert_eq!(values(&fixture, text, steps(159, 160, 60)), [500.0, 100.0]);
    // These windows cut through the peak's pane.
    for (time, expected) in [(minutes(100), 100.0), (minutes(160), 500.0)] {
        assert_eq!(values(&fixture, text, Steps::instant(time - Millis(1))), [expected]);
    }
    let report = ask(&fixture, text, steps(60, 180, 30), "exact", "prefer").report;
    assert_eq!(report.summarised, 1.0);
}

#[test]
fn samples_after_the_last_closed_pane_are_read_alone() {
    let (fixture, text) = (with_a_peak(), "max by (job) (max_over_time(m[2h]))");
    let later = minutes(181);
    fixture.write(r#"m{job="a", pod="1"}"#, [(later, 700.0)]);
    fixture.write(r#"m{job="b", pod="9"}"#, [(later, -1.0)]);
    let steps = Steps::between(later - Millis::seconds(30), later, Millis::seconds(30));
    assert_eq!(values(&fixture, text, steps), [500.0, 700.0, -1.0]);
    let instant = Steps::instant(later + Millis(1234));
    assert_eq!(values(&fixture, text, instant), [700.0, -1.0]);
    assert!(ask(&fixture, text, instant, "exact", "prefer").report.summarised > 0.99);
}

#[test]
fn a_function_drops_the_type_and_the_unit_of_series_that_cells_hold() {
    let fixture = Fixture::new();
    for pod in 0..8 {
        let labels = format!(r#"{{job="a", pod="{pod}", __unit__="bytes"}}"#);
        fixture.write(&format!("c_total{labels}"), every(15, LENGTH, |scrape| (scrape + 9) as f64));
        fixture.write(&format!("m{labels}"), every(15, LENGTH, |scrape| (scrape % 2) as f64));
    }
    fixture.engine.settle();
    for text in
        ["sum without (pod) (rate(c_total[5m]))", "max by (job, __unit__) (max_over_time(m[5m]))"]
    {
        let reply = checked(&fixture, text, steps(10, 170, 30), "0.01");
        assert!(reply.points.keys().map(ToString::to_string).eq([r#"{job="a"}"#]), "{text}");
    }
}

#[test]
fn a_histogram_after_the_closed_floats_of_its_series_gets_its_note() {
    let (fixture, later) = (with_a_peak(), minutes(181));
    let (mut batch, series) = (fixture.engine.store().batch(), labels(r#"m{job="a", pod="1"}"#));
    let series = batch.register(series.as_bytes(), &series);
    let value = Histogram::default();
    batch.push_histogram(series, HistogramSample { time: later, start: Millis::ZERO, value });
    batch.commit().unwrap();
    for text in ["max(max_over_time(m[2h]))", "min by (job) (min_over_time(m[2h]))"] {
        let reply = checked(&fixture, text, Steps::instant(later), "exact");
        assert!(reply.notes.iter().any(|note| note.contains("ignored histograms")), "{text}");
    }
}
