//! Queries over summarised time, held to a twin that keeps every sample.

use promgrid::engine::{Answer, Query};
use promgrid::exec::Value as Answered;
use promgrid::kernel::outline::Thinning;
use promgrid::model::histogram::Bucket;
use promgrid::model::*;
use promgrid::store::{self, RetentionRule};
use rand::prelude::*;

use super::harness::{Sample, Value, fill, float, metric};
use crate::support::{Fixture, labels, points};

const START: Millis = Millis::days(20_000);
const PANE: Millis = Millis::minutes(30);
const LENGTH: Millis = Millis::hours(14);
/// Raw samples are left of the last two hours.
const SEAM: Millis = Millis(START.0 + Millis::hours(12).0);
const SPIKE: f64 = 9e6;

pub fn rule(selector: &str, raw: Millis, summaries: Option<Millis>) -> RetentionRule {
    let thinning = Thinning { resolution: PANE, has_bins: true };
    let matchers = promgrid::promql::parse_selector(selector).unwrap();
    RetentionRule { matchers, raw, summaries: summaries.map(|age| (age, thinning)) }
}

/// Pods that come and go, each with a counter that resets, a gauge, buckets and a native histogram.
fn samples() -> Vec<Sample> {
    let (mut random, mut all) = (StdRng::seed_from_u64(1), Vec::new());
    for (pod, (born, minutes)) in
        [(0, 840), (0, 840), (95, 12), (200, 301), (640, 150)].into_iter().enumerate()
    {
        let (mut total, mut errors, name) =
            (1e6 * pod as f64, 0.0, |metric: &str| format!("{metric}{{pod=\"{pod}\"}}"));
        for scrape in 0..=2 * minutes {
            let jitter = random.random_range(0..if pod == 1 { 15_000 } else { 1 });
            let time =
                START + Millis::minutes(born) + Millis::seconds(30 * scrape) - Millis(jitter);
            total = if pod == 1 && scrape % 500 == 499 {
                0.0
            } else {
                total + f64::from(random.random_range(50..90))
            };
            errors += f64::from(random.random_range(0..3));
            let level =
                if (pod, scrape) == (0, 333) { SPIKE } else { 100.0 + random.random::<f64>() };
            let value = |value| if scrape == 2 * minutes && pod > 1 { STALE_MARKER } else { value };
            let bucket = |le: &str, count| {
                float(&format!("d_bucket{{pod=\"{pod}\",le=\"{le}\"}}"), time, value(count))
            };
            all.extend([
                float(&name("calls_total"), time, value(total)),
                float(&name("errors_total"), time, value(errors)),
                float(&name("level"), time, value(level)),
                float(&name("info"), time, value(1.0)),
                bucket("1", (total * 0.7).floor()),
                bucket("+Inf", total),
            ]);
            let positive =
                [(0, total), (2, errors)].map(|(index, count)| Bucket { index, count }).into();
            let native =
                Histogram { count: total + errors, sum: total, positive, ..Histogram::default() };
            all.extend((pod < 2).then(|| {
                ((labels(&name("native")), time), (Millis::ZERO, Value::Histogram(native)))
            }));
        }
    }
    all
}

struct Twins {
    raw: Fixture,
    summarised: Fixture,
}

impl Twins {
    fn new() -> Self {
        let rules = vec![rule("{pod=~'.+'}", Millis::hours(2), Some(Millis::days(99_999)))];
        let (raw, summarised) =
            (Fixture::new(), Fixture::with(|own| own.store.retention_rules = rules));
        let twins = Self { raw, summarised };
        twins.write(samples());
        twins.summarised.engine.store().clean_tombstones().unwrap();
        twins
    }

    fn write(&self, samples: Vec<Sample>) {
        for db in [&self.raw, &self.summarised] {
            assert_eq!(
                fill(db.engine.store(), samples.clone()).commit().unwrap().refused_total(),
                0
            );
        }
    }

    /// Holds the answer to the bound that it reports, and gives that.
    #[track_caller]
    fn bound(&self, query: &Query) -> Option<f64> {
        let [exact, found] = [&self.raw, &self.summarised].map(|db| db.query(query).unwrap());
        let bound = found.accuracy.as_ref().map_or(Some(0.0), |report| report.achieved.bound);
        let names_the_cause =
            found.warnings.last().is_some_and(|own| own.contains("resolution of 30m"));
        assert_eq!(
            names_the_cause,
            bound != Some(0.0) && query.accuracy.is_none(),
            "{}",
            query.text
        );
        let [exact, found] = [&exact, &found].map(figures);
        assert!(!exact.is_empty() && !found.is_empty(), "{}", query.text);
        for (exact, found) in exact.iter().zip(&found).take_while(|_| bound.is_some()) {
            let allowed = (bound.unwrap_or(0.0) + 1e-11) * exact.1.abs();
            let agrees =
                (exact.1 - found.1).abs() <= allowed || exact.1.is_nan() && found.1.is_nan();
            assert!(
                exact.0 == found.0 && agrees,
                "{}: {found:?} for {exact:?} within {bound:?}",
                query.text
            );
        }
        assert!(bound.is_none() || exact.len() == found.len(), "{}", query.text);
        bound
    }
}

/// Every number of an answer, with its series and time.
fn figures(answer: &Answer) -> Vec<((Labels, Millis), f64)> {
    let floats = points(answer).into_iter().flat_map(|(series, own)| {
        own.into_iter().map(move |(time, value)| ((series.clone(), time), value))
    });
    let mut all = Vec::from_iter(floats);
    if let Answered::Vector(table) | Answered::Matrix(table) = &answer.value {
        for row in 0..table.len() {
            for (time, histogram) in table.histograms(row) {
                all.extend(
                    histogram.figures().map(|own| ((table.labels(row).collect(), time), own)),
                );
            }
        }
    }
    all
}

fn every(step: Millis, shift: Millis) -> Steps {
    Steps::between(START + shift, START + LENGTH, step)
}

#[test]
fn whole_panes_are_exact_across_the_seam_with_raw_time() {
    let twins = Twins::new();
    let store = twins.summarised.engine.store();
    assert_eq!(store.pane_range().last, SEAM);
    assert!(store.select(&[], TimeRange::new(Millis::MIN, SEAM)).unwrap().is_empty());
    let of_windows = [
        "rate(calls_total[W])",
        "sum(increase(calls_total[W]))",
        "delta(level[W])",
        "resets(calls_total[W]) + changes(errors_total[W])",
        "min_over_time(level[W]) / max_over_time(level[W])",
        "sum_over_time(level[W]) * avg_over_time(calls_total[W])",
        "count_over_time(info[W] offset 1h)",
        "stddev_over_time(info[W])",
        "histogram_quantile(0.5, sum by (le) (rate(d_bucket[W])))",
        "rate(native[W])",
        "count_over_time(native[W])",
        "histogram_count(sum(increase(native[W])))",
        "max_over_time(sum(rate(calls_total[W]))[3h:30m])",
    ];
    let windows =
        of_windows.iter().flat_map(|text| ["30m", "1h30s", "9h"].map(|own| text.replace('W', own)));
    for text in
        windows.chain(["level * on (pod) info", "timestamp(level)", "native"].map(String::from))
    {
        assert_eq!(
            twins.bound(&Query::range(&text, every(PANE, Millis::ZERO))),
            Some(0.0),
            "{text}"
        );
    }
    let ended = TimeRange::new(START, START + Millis::hours(2));
    assert_eq!(store.label_values("pod", &[], ended, None).unwrap(), ["0", "1", "2"]);
    assert_eq!(store::check(store.folder()).unwrap().samples, samples().len() as u64);
}

#[test]
fn any_other_window_keeps_the_bound_that_it_reports_and_is_not_empty() {
    let twins = Twins::new();
    let odd = every(Millis::minutes(23), Millis(4321));
    for function in [
        "rate(X)",
        "irate(X)",
        "idelta(X)",
        "delta(X)",
        "deriv(X)",
        "predict_linear(X, 60)",
        "changes(X)",
        "resets(X)",
        "avg_over_time(X)",
        "sum_over_time(X)",
        "min_over_time(X)",
        "max_over_time(X)",
        "count_over_time(X)",
        "last_over_time(X)",
        "present_over_time(X)",
        "stddev_over_time(X)",
        "quantile_over_time(0.9, X)",
        "distinct_over_time(X)",
        "sum(rate(X))",
        "max(avg_over_time(X))",
        "1 - sum(increase(X)) / sum(count_over_time(X))",
        "-min(min_over_time(X)) * 3",
        "count(rate(X) > 0.01)",
    ] {
        for window in
            ["calls_total[2m]", "errors_total{pod='0'}[5h]", "level{pod=~'0|1'}[77m]", "level[4h]"]
        {
            twins.bound(&Query::range(&function.replace('X', window), odd));
        }
    }
    for text in ["rate(native[2m])", "sum_over_time(native[1h])", "native", "level"] {
        twins.bound(&Query::range(text, odd));
    }
    twins.bound(&Query::instant("level[10m]", START + Millis::minutes(50)));
    assert_eq!(twins.bound(&Query::range("info{pod='0'}", odd)), Some(0.0));

    // Errors come at 0 to 2 a scrape, and calls at 50 to 89.
    let ratio = "1 - sum(rate(errors_total{pod='0'}[11h])) / sum(rate(calls_total{pod='0'}[11h]))";
    let objective = Query::instant(ratio, START + Millis::minutes(817));
    assert!(twins.bound(&objective).is_some_and(|bound| 0.0 < bound && bound < 0.01));
    twins.bound(&Query { accuracy: Some(Accuracy::Relative(0.01)), ..objective });
    let rates = twins
        .summarised
        .range("rate(calls_total{pod='0'}[2m])", every(Millis::minutes(1), Millis::minutes(2)));
    let rates = &rates[&labels("{pod=\"0\"}")];
    assert!(rates.len() == 839 && rates.iter().all(|(_, rate)| (50.0 / 30.0..3.0).contains(rate)));
}

#[test]
fn a_spike_survives_and_quantiles_are_within_a_percent() {
    let twins = Twins::new();
    for (window, step) in [("30m", PANE), ("5m", Millis::minutes(5))] {
        let peaks = twins
            .summarised
            .range(&format!("max(max_over_time(level[{window}]))"), every(step, Millis::ZERO));
        assert!(peaks[&Labels::default()].iter().any(|(_, peak)| *peak == SPIKE));
    }
    let quantiles = Query::range("quantile_over_time(0.9, level[2h])", every(PANE, Millis::ZERO));
    assert!(twins.bound(&quantiles).is_some_and(|bound| bound < 0.01));
}

#[test]
fn an_alert_fails_unless_it_is_exact_and_summaries_off_sees_raw_samples_only() {
    let Twins { summarised: db, .. } = Twins::new();
    let alert =
        |text| db.query(&Query { from_alert: true, ..Query::instant(text, START + LENGTH) });
    assert!(alert("increase(calls_total[6h])").is_ok());
    let error = alert("increase(calls_total[6h7m])").err().unwrap().to_string();
    assert!(error.contains("resolution of 30m"), "{error}");

    let count = Query::instant("count_over_time(info{pod='0'}[1d])", START + LENGTH);
    let raw = db.query(&Query { summaries: Summaries::Off, ..count }).unwrap();
    assert_eq!(figures(&raw)[0].1, 240.0);
    assert!(raw.warnings.last().unwrap().contains("only raw samples"));
}

#[test]
fn a_late_sample_within_a_pane_is_counted_and_any_other_is_merged_in() {
    let twins = Twins::new();
    let store = twins.summarised.engine.store();
    let retry = fill(store, samples()).commit().unwrap();
    assert_eq!(retry.duplicates + retry.within_panes, samples().len() as u64);
    let within =
        fill(store, [float("level{pod=\"0\"}", START + Millis(77_777), 1e12)]).commit().unwrap();
    assert_eq!((within.within_panes, within.refused_total()), (1, 0));

    // On both sides of the twelve minutes that this pod lived.
    let minutes = (91..95).chain(108..140).map(|minute| START + Millis::minutes(minute));
    twins.write(
        minutes.map(|time| float("level{pod=\"2\"}", time, time.0 as f64 % 977.0)).collect(),
    );
    for is_merged in [false, true] {
        for text in
            ["sum_over_time(level[30m])", "count_over_time(level[1h])", "max_over_time(level[30m])"]
        {
            assert_eq!(twins.bound(&Query::range(text, every(PANE, Millis::ZERO))), Some(0.0));
        }
        assert_eq!(store.select(&[], TimeRange::new(START, SEAM)).unwrap().is_empty(), is_merged);
        store.clean_tombstones().unwrap();
    }
}

#[test]
fn only_exact_answers_from_panes_are_cached_and_they_follow_the_data() {
    let twins = Twins::new();
    // Enough samples for an answer to be worth keeping.
    let scrapes = || every(Millis::seconds(30), Millis::ZERO).times();
    let series = |pod| scrapes().map(move |time| (pod, time));
    let busy = |(pod, time): (i64, Millis)| {
        float(&format!("busy{{pod=\"{pod}\"}}"), time, (time.0 % (977 + pod)) as f64)
    };
    twins.write((0..20).flat_map(series).map(busy).collect());
    let store = twins.summarised.engine.store();
    store.clean_tombstones().unwrap();
    let query = |text| Query::range(text, every(PANE, Millis::ZERO));
    let (exact, estimate) =
        (query("sum(sum_over_time(busy[30m]))"), query("sum(sum_over_time(busy[77m]))"));
    let samples_read = |query| twins.summarised.query(query).unwrap().samples_read;

    assert_eq!(twins.bound(&exact), Some(0.0));
    assert_eq!((samples_read(&exact), twins.bound(&exact)), (0, Some(0.0)));
    assert!(twins.summarised.engine.explain(&exact).unwrap().why.contains("result cache"));
    let [first, again] = [(); 2].map(|()| twins.bound(&estimate).unwrap());
    assert!(first > 0.0 && again > 0.0 && samples_read(&estimate) > 0);

    twins.write(series(20).take(200).map(busy).collect());
    assert_eq!(twins.bound(&exact), Some(0.0));
    store.clean_tombstones().unwrap();
    assert_eq!(twins.bound(&exact), Some(0.0));
    for db in [&twins.raw, &twins.summarised] {
        db.engine.store().delete(&[Matcher::equal("pod", "7")], TimeRange::ALL).unwrap();
    }
    assert_eq!(twins.bound(&exact), Some(0.0));
}

#[test]
fn a_deletion_leaves_no_trace_in_a_pane_and_a_backup_has_the_rest() {
    let twins = Twins::new();
    let spike = TimeRange::at(START + Millis::seconds(30 * 333));
    let peak = |db: &Fixture| {
        db.instant("max(max_over_time(level[1d]))", START + LENGTH)[&Labels::default()][0].1
    };
    let (store, place) = (twins.summarised.engine.store(), tempfile::TempDir::new().unwrap());
    let snapshot = store.folder().join("snapshots").join(store.snapshot().unwrap());
    store.delete(&metric("level"), spike).unwrap();
    assert!(peak(&twins.summarised) < 101.0);
    store.clean_tombstones().unwrap();
    assert!(peak(&twins.summarised) < 101.0);

    std::fs::rename(snapshot, place.path().join("data")).unwrap();
    assert_eq!(peak(&Fixture::with(|own| own.folder = place.path().join("data"))), SPIKE);
}
