//! The sliding functions against their definitions, applied to each window on its own.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{WindowFunction as F, *};
use crate::model::{Budget, ConstantRun, Millis, STALE_MARKER, Samples, Steps, TimeRange};

type Sample = (Millis, f64);

struct Case {
    samples: Samples,
    ends: Steps,
    width: Millis,
}

/// Series with jitter, outages, resets, ties, stale markers and, if asked, values not finite.
fn cases(finite: bool) -> impl Iterator<Item = Case> {
    (0..300).map(move |seed| {
        let mut random = StdRng::seed_from_u64(seed);
        let (jitter, reset_chance) =
            ([1, 5, 9000][seed as usize % 3], [0.02, 0.5][seed as usize % 2]);
        let (mut samples, mut time, mut level) = (Samples::default(), -50_000, 0.0);
        for _ in 0..random.random_range(0..200) {
            time += if random.random_bool(0.02) { 400_000 } else { 10_000 };
            level = if random.random_bool(reset_chance) { 0.0 } else { level };
            level += f64::from(random.random_range(0..4));
            samples.times.push(Millis(time + random.random_range(0..jitter)));
            samples.values.push(match random.random_range(0..200) {
                0..3 => STALE_MARKER,
                3 if !finite => f64::NAN,
                4 if !finite => f64::INFINITY,
                _ => level,
            });
        }
        let interval = [5, 10, 20, 40, 37, 300][random.random_range(0..6)] * 1000;
        let width = Millis([1, 30_000, 75_000, 300_000, 2_000_000][random.random_range(0..5)]);
        let count = [1, 2, 150][random.random_range(0..3)];
        let start = Millis(random.random_range(-10..60) * 10_000);
        Case { samples, ends: Steps { start, interval: Millis(interval), count }, width }
    })
}

impl Case {
    fn window(&self, end: Millis) -> Vec<Sample> {
        let range = TimeRange::window(end, self.width);
        let all = self.samples.times.iter().copied().zip(self.samples.values.iter().copied());
        all.filter(|&(time, value)| range.contains(time) && !is_missing(value)).collect()
    }

    fn assert_row(&self, row: &[f64], least: usize, define: impl Fn(&[Sample], Millis) -> f64) {
        for (&found, end) in row.iter().zip(self.ends.times()) {
            let window = self.window(end);
            assert_eq!(is_missing(found), window.len() < least, "{window:?}");
            if !is_missing(found) {
                let expected = define(&window, end);
                let is_close = (found - expected).abs() <= 1e-11 * expected.abs().max(1.0);
                let is_same = found == expected || found.is_nan() && expected.is_nan();
                assert!(
                    is_same || is_close && expected.is_finite(),
                    "{found} {expected} {window:?}"
                );
            }
        }
    }
}

fn check(function: F<'_>, least: usize, define: impl Fn(&[Sample], Millis, Millis) -> f64) {
    for case in cases(false) {
        let mut row = vec![0.0; case.ends.count];
        Slider::new(case.ends, case.width).run(function, (&case.samples).into(), &mut row);
        case.assert_row(&row, least, |window, end| define(window, end, case.width));
    }
}

#[test]
fn a_run_gives_what_its_samples_give() {
    let functions = [
        F::Latest,
        F::Max,
        F::Present,
        F::Changes(None),
        F::Extrapolated(Change::Rate),
        F::LastRate,
    ];
    let (mut filled, mut random) = (0, StdRng::seed_from_u64(0));
    for _ in 0..20_000 {
        // So few milliseconds that steps often fall right on an edge.
        let mut draw = |most: i64| Millis(random.random_range(1..=most));
        let (mut samples, mut time, jitter) = (Samples::default(), draw(30), draw(4).0);
        for _ in 0..draw(12).0 {
            time = time + draw(jitter);
            samples.times.push(time);
            samples.values.push(7.0);
        }
        let (ends, width) = (Steps { start: draw(40), interval: draw(12), count: 8 }, draw(12));
        if draw(2) == Millis(1) {
            samples.values.pop();
            samples.values.push(STALE_MARKER);
        }
        let Some(mut run) = ConstantRun::of(&samples.times, &samples.values) else { continue };
        run.widest_gap = run.widest_gap + draw(2) - Millis(1);
        for function in functions {
            let (mut found, mut expected) = ([1.5; 8], [0.0; 8]);
            if RunFunction::new(function, ends, width).unwrap().fill(run, &mut found) {
                Slider::new(ends, width).run(function, (&samples).into(), &mut expected);
                let [found, expected] = [found, expected].map(|row| row.map(f64::to_bits));
                assert_eq!(found, expected, "{function:?} {ends:?} {width:?} {samples:?}");
                filled += 1;
            }
        }
    }
    assert!(filled > 40_000, "{filled}");
}

fn check_values(function: F<'_>, define: impl Fn(Vec<f64>) -> f64) {
    check(function, 1, |window, _, _| define(window.iter().map(|sample| sample.1).collect()));
}

fn mean(values: impl Iterator<Item = f64> + Clone) -> f64 {
    values.clone().sum::<f64>() / values.count() as f64
}

fn sorted_quantile(quantile: f64, mut values: Vec<f64>) -> f64 {
    values.sort_by(|a, b| b.is_nan().cmp(&a.is_nan()).then(a.total_cmp(b)));
    quantile_of_sorted(quantile, &values)
}

#[test]
fn sums_and_moments_forget_what_has_left_the_window() {
    check_values(F::Last, |values| values[values.len() - 1]);
    check_values(F::Count, |values| values.len() as f64);
    check_values(F::Sum, |values| values.iter().sum());
    check_values(F::Mean, |values| mean(values.into_iter()));
    check_values(F::Variance, |values| {
        let centre = mean(values.iter().copied());
        mean(values.iter().map(|value| (value - centre).powi(2)))
    });
}

#[test]
fn extremes_pass_over_nan_and_take_the_last_of_equals() {
    check_values(F::Min, |values| values.into_iter().fold(f64::NAN, f64::min));
    check(F::TimeOfMax, 1, |window, _, _| {
        let later = |best: Sample, next: Sample| match next.1 >= best.1 || best.1.is_nan() {
            true => next,
            false => best,
        };
        window.iter().copied().fold(window[0], later).0.as_seconds()
    });
}

#[test]
fn the_first_of_two_zeros_gives_an_extreme_its_sign() {
    let times = Vec::from_iter((1..=200).map(Millis));
    let values = Vec::from_iter((0..200).map(|index| if index % 7 == 3 { -0.0 } else { 0.0 }));
    let samples = Samples { times, values, ..Samples::default() };
    for (function, count) in [(F::Min, 1), (F::Max, 1), (F::Min, 100), (F::Max, 100)] {
        let (ends, mut row) =
            (Steps { start: Millis(93), interval: Millis(1), count }, vec![1.0; count]);
        Slider::new(ends, Millis(90)).run(function, (&samples).into(), &mut row);
        assert!(row.iter().zip(&samples.values[3..]).all(|(a, b)| a.to_bits() == b.to_bits()));
    }
}

#[test]
fn order_statistics_match_sorting() {
    check_values(F::Quantile(&[0.9; 150]), |values| sorted_quantile(0.9, values));
    check_values(F::MedianDeviation, |values| {
        let median = sorted_quantile(0.5, values.clone());
        let deviations = values.iter().map(|value| (value - median).abs()).collect();
        if values.iter().any(|v| v.is_nan()) { f64::NAN } else { sorted_quantile(0.5, deviations) }
    });
}

#[test]
fn order_statistics_of_long_windows_match_sorting() {
    let mut random = StdRng::seed_from_u64(1);
    let times = Vec::from_iter((0..2000).map(Millis));
    let values = Vec::from_iter(times.iter().map(|_| f64::from(random.random_range(-300..300))));
    let ends = Steps { start: Millis(-5), interval: Millis(30), count: 100 };
    let case =
        Case { samples: Samples { times, values, ..Samples::default() }, ends, width: Millis(700) };
    let mut row = [0.0; 100];
    Slider::new(ends, case.width).run(F::Quantile(&[0.3; 100]), (&case.samples).into(), &mut row);
    case.assert_row(&row, 1, |window, _| {
        sorted_quantile(0.3, window.iter().map(|s| s.1).collect())
    });
}

#[test]
fn a_huge_value_does_not_spoil_the_sums_after_it() {
    let times = Vec::from_iter((0..7).map(Millis));
    for huge in [1e9, 1e18, 1e300] {
        let values = [huge, huge / 3.0, 0.001, 0.002, 0.004, 0.0, 0.0];
        let (series, mut row) =
            (Series { times: &times, values: &values, starts: &[], times_version: 0 }, [0.0; 4]);
        Slider::new(Steps { start: Millis(3), interval: Millis(1), count: 4 }, Millis(2)).run(
            F::Sum,
            series,
            &mut row,
        );
        assert_eq!(row, [0.001 + 0.002, 0.002 + 0.004, 0.004, 0.0], "{huge}");
    }
}

#[test]
fn rates_make_up_for_every_reset() {
    check_values(F::Resets(None), |values| {
        values.windows(2).filter(|v| v[1] < v[0]).count() as f64
    });
    check(F::Extrapolated(Change::Increase), 2, |window, end, width| {
        let (first, last) = (window[0], window[window.len() - 1]);
        let lost = window.windows(2).filter(|pair| pair[1].1 < pair[0].1).map(|pair| pair[0].1);
        let increase = last.1 - first.1 + lost.sum::<f64>();
        let extent = Extrapolation::new(first.0, last.0, window.len(), end, width);
        increase * extent.stopped_at_zero(first.1, increase).factor()
    });
}

#[test]
fn extrapolation_reaches_near_edges_and_stops_at_zero() {
    let extent =
        |first, end| Extrapolation::new(Millis(first), Millis(50_000), 3, end, Millis(60_000));
    assert_eq!(extent(10_000, Millis(60_000)).factor(), 60.0 / 40.0);
    assert_eq!(extent(30_000, Millis(60_000)).factor(), (5.0 + 20.0 + 10.0) / 20.0);
    assert_eq!(extent(10_000, Millis(60_000)).stopped_at_zero(1.0, 20.0).factor(), 52.0 / 40.0);
}

#[test]
fn slopes_match_least_squares() {
    check(F::Slope, 2, |window, _, _| {
        let x = mean(window.iter().map(|sample| sample.0.as_seconds()));
        let y = mean(window.iter().map(|sample| sample.1));
        mean(window.iter().map(|s| (s.0.as_seconds() - x) * (s.1 - y)))
            / mean(window.iter().map(|s| (s.0.as_seconds() - x).powi(2)))
    });
}

#[test]
fn frequencies_match_counting_each_window() {
    let counts = |window: &[Sample]| {
        let mut values = Vec::from_iter(window.iter().map(|sample| sample.1));
        values.sort_by(f64::total_cmp);
        Vec::from_iter(values.chunk_by(|a, b| a == b).map(|run| run.len() as f64))
    };
    let mut frequencies = Frequencies::new(&Budget::unlimited()).unwrap();
    for case in cases(true) {
        let mut buffer = Samples::default();
        let series = Series::from(&case.samples).without_stale_markers(&mut buffer);
        let (mut windows, mut row) =
            (Windows::new(case.ends, case.width), vec![0.0; case.ends.count]);
        windows.place(series.times, 0);
        frequencies.load(series.values).unwrap();
        frequencies.slide(FrequencyStatistic::Distinct, &windows, &mut row);
        case.assert_row(&row, 1, |window, _| counts(window).len() as f64);
        frequencies.slide(FrequencyStatistic::Entropy, &windows, &mut row);
        case.assert_row(&row, 1, |window, _| {
            let shares = counts(window).into_iter().map(|count| count / window.len() as f64);
            shares.map(|share| -share * share.log2()).sum()
        });
    }
}

#[test]
fn a_stale_marker_in_one_series_does_not_disturb_the_next_with_the_same_times() {
    let times = [10, 20, 30].map(Millis::seconds);
    let mut slider = Slider::new(Steps::instant(times[2]), Millis::seconds(30));
    let mut delta = |values: [f64; 3]| {
        let (series, mut row) =
            (Series { times: &times, values: &values, starts: &[], times_version: 1 }, [0.0]);
        slider.run(F::Extrapolated(Change::Delta), series, &mut row);
        row[0]
    };
    assert_eq!(delta([1.0, 2.0, 3.0]), 3.0);
    assert_eq!(delta([1.0, 3.0, STALE_MARKER]), 6.0);
    assert_eq!(delta([1.0, 2.0, 5.0]), 6.0);
}

#[test]
fn the_calendar_works_before_the_epoch_and_far_after_it() {
    let of = |field, seconds| UnaryOp::Calendar(field).apply(seconds);
    assert_eq!(of(CalendarField::Year, -1.0), 1969.0);
    assert_eq!(of(CalendarField::DayOfWeek, 0.0), 4.0);
    assert_eq!(of(CalendarField::DaysInMonth, 951_782_400.0), 29.0);
    assert_eq!(of(CalendarField::Year, 1e12), 33_658.0);
}
