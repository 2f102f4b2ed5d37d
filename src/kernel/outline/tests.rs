//! Outlines of random series, held to the plain kernels on all of their samples.

use rand::prelude::*;

use super::*;
use crate::kernel::{Change, MISSING, Series, Slider, WindowFunction as F, is_missing};
use crate::model::{Bin, Millis, Outline, STALE_MARKER, Samples, Steps, TimeRange};

const PANE: Millis = Millis::minutes(10);
const THINNING: Thinning = Thinning { resolution: PANE, has_bins: true };
const HOURS: Millis = Millis::hours(2);
const FUNCTIONS: [F<'_>; 19] = [
    F::Latest,
    F::LatestTime,
    F::First,
    F::Last,
    F::TimeOfFirst,
    F::TimeOfLast,
    F::Present,
    F::Count,
    F::Sum,
    F::Mean,
    F::Min,
    F::Max,
    F::Extrapolated(Change::Rate),
    F::Extrapolated(Change::Increase),
    F::Extrapolated(Change::Delta),
    F::Changes(None),
    F::Resets(None),
    F::LastRate,
    F::LastDelta,
];

/// Steady or not, with outages, resets, stale markers and odd values, and perhaps short-lived.
pub(crate) fn any_series(random: &mut StdRng) -> Outline {
    let interval = *[5_000, 15_000, 30_000].choose(random).unwrap();
    let (jitter, kind) =
        (*[1, 40, interval / 2].choose(random).unwrap(), random.random_range(0..6));
    let first = random.random_range(0..HOURS.0 / 2);
    let last = first + *[200_000, HOURS.0].choose(random).unwrap();
    let (mut samples, mut level, mut silent_until) = (Samples::default(), 100.0, 0);
    for due in (first..last).step_by(interval as usize) {
        if random.random_bool(0.01) {
            silent_until = due + random.random_range(0..400_000);
        }
        level = match kind {
            0 => 7.5,
            1 | 2 if random.random_bool(0.02) => 0.0,
            1 => level + f64::from(random.random_range(0..30)),
            2 => level + random.random::<f64>(),
            3 => f64::from(random.random_range(-999..999)) / 100.0,
            4 if random.random_bool(0.9) => level,
            4 => *[f64::NAN, f64::INFINITY, -0.0, 1e308, 5e-324, 1.0, 2.0].choose(random).unwrap(),
            _ => random.random::<f64>() * 1e6,
        };
        if due >= silent_until {
            samples.times.push(Millis(due + random.random_range(0..jitter)));
            samples.values.push(if random.random_bool(0.005) { STALE_MARKER } else { level });
        }
    }
    Outline { samples, omissions: Vec::new() }
}

pub(crate) fn thinned(outline: &Outline, thinning: Thinning) -> Outline {
    let mut out = Outline::default();
    thin(outline, thinning, &mut out);
    assert_eq!(out.count(), outline.count());
    assert!(out.omissions.iter().all(|own| own.is_possible()));
    out
}

fn exact(function: F<'_>, samples: &Samples, edges: WindowEdges) -> Vec<f64> {
    let mut row = vec![MISSING; edges.ends.count];
    Slider::new(edges.ends, edges.width).run(function, samples.into(), &mut row);
    row
}

fn estimates(
    function: F<'_>,
    outline: &Outline,
    edges: WindowEdges,
    may_be_plain: bool,
) -> Vec<Estimate> {
    let row = exact(function, &outline.samples, edges);
    let (mut row, mut buffer) =
        (Vec::from_iter(row.into_iter().map(Estimate::exact)), Samples::default());
    let series = match function.sees_stale_markers() {
        true => Series::from(&outline.samples),
        false => Series::from(&outline.samples).without_stale_markers(&mut buffer),
    };
    let (mut slider, mut plain) = (OutlineSlider::new(edges), vec![MISSING; row.len()]);
    let kernels = &mut Slider::new(edges.ends, edges.width);
    if may_be_plain
        && slider.run_plainly(function, (series, &outline.omissions), kernels, &mut plain)
    {
        return plain.into_iter().map(Estimate::exact).collect();
    }
    slider.run(function, series, &outline.omissions, |step, own| row[step] = own);
    row
}

fn holds(estimate: &Estimate, exact: f64) -> bool {
    let slack = 1e-9 * exact.abs().clamp(1.0, f64::MAX);
    let is_within = |low: f64, high: f64| {
        low - slack <= exact && exact <= high + slack
            || exact.is_nan() && (low.is_nan() || low.is_infinite() || high.is_infinite())
    };
    match (is_missing(exact), estimate.is_sure) {
        (true, true) => is_missing(estimate.value),
        (true, false) => true,
        (false, true) if is_missing(estimate.value) => false,
        _ if estimate.is_exact() => is_within(estimate.value, estimate.value),
        _ => is_within(estimate.low, estimate.high),
    }
}

#[test]
fn the_exact_value_lies_in_the_interval_of_any_window() {
    let (mut random, mut inexact) = (StdRng::seed_from_u64(1), 0);
    for round in 0..400 {
        let series = any_series(&mut random);
        // Panes that are made of narrower ones keep the same promises.
        let narrow = thinned(&series, Thinning { resolution: Millis::minutes(5), ..THINNING });
        let outline = thinned(if round % 2 == 0 { &series } else { &narrow }, THINNING);
        let (start, step) = (random.random_range(0..600_000), random.random_range(60_000..900_000));
        let ends = Steps::between(Millis(start), HOURS * 2, Millis(step));
        let width =
            Millis(*[20_000, 60_000, 300_000, 630_000, 3_000_000].choose(&mut random).unwrap());
        // Beside such a value, the order of additions decides what is left of the others.
        let has_huge = series.samples.values.contains(&1e308);
        let is_a_change = |function: &F<'_>| matches!(function, F::Extrapolated(_));
        for function in FUNCTIONS.into_iter().filter(|own| !(has_huge && is_a_change(own))) {
            let edges = WindowEdges { ends, width };
            let expected = exact(function, &series.samples, edges);
            for (step, estimate) in
                estimates(function, &outline, edges, round % 3 == 0).iter().enumerate()
            {
                let exact = expected[step];
                assert!(
                    holds(estimate, exact),
                    "{round} {function:?} {step}: {exact} {estimate:?}"
                );
                inexact += usize::from(!estimate.is_exact());
            }
        }
    }
    assert!(inexact > 10_000);
}

#[test]
fn whole_panes_and_grafanas_rate_windows_are_exact() {
    let mut random = StdRng::seed_from_u64(2);
    for round in 0..200 {
        let series = any_series(&mut random);
        let outline = thinned(&series, THINNING);
        let ends = Steps::between(Millis::ZERO, HOURS * 2, PANE);
        for width in [PANE, PANE * 4, PANE + Millis::seconds(15), PANE * 2 + Millis::seconds(30)] {
            let has_huge = series.samples.values.contains(&1e308);
            for function in FUNCTIONS[..17].iter().copied().filter(|_| !has_huge) {
                let edges = WindowEdges { ends, width };
                let expected = exact(function, &series.samples, edges);
                for (estimate, exact) in
                    estimates(function, &outline, edges, round % 2 == 0).iter().zip(expected)
                {
                    assert!(estimate.is_exact() && holds(estimate, exact), "{round} {function:?}");
                }
            }
        }
    }
}

#[test]
fn a_steady_pane_keeps_two_samples_and_its_values_come_back_rounded() {
    let times = Vec::from_iter((0..60).map(|scrape| Millis::seconds(30 * scrape + 7)));
    let values = Vec::from_iter((0..60).map(|scrape| f64::from(scrape * 37 % 60 + 1) * 1.37));
    let series =
        Outline { samples: Samples { times, values, ..Samples::default() }, omissions: vec![] };
    let outline = thinned(&series, Thinning { resolution: Millis::minutes(30), ..THINNING });
    assert_eq!(outline.samples.times, [Millis::seconds(7), Millis::seconds(1777)]);

    let mut restored = Samples::default();
    restore(&outline, TimeRange::ALL, Contour::Sorted, &mut restored);
    assert_eq!(restored.times, series.samples.times);
    let [mut found, mut expected] = [restored.values, series.samples.values];
    found.sort_by(f64::total_cmp);
    expected.sort_by(f64::total_cmp);
    assert!(found.iter().zip(expected).all(|(own, exact)| (own / exact - 1.0).abs() <= Bin::ERROR));
}
