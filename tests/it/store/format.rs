//! `format-1` and `format-2` are data folders of those formats, which every later release must open.
//! Each has a dense block with chains and a tombstone, a fast block, a WAL, metadata and grids.
//! `format-2-upgraded` is the first, rewritten with the pages and records that format 2 adds.
//! `format-2-panes` is the first, once retention has made panes of its old samples.

use std::fs;
use std::path::{Path, PathBuf};

use promgrid::model::histogram::Bucket;
use promgrid::model::*;
use promgrid::store;

use super::harness::{
    Contents, Sample, Value, assert_same, buckets, files, fill, float, metric, read,
};
use super::panes::rule;
use crate::support::{Fixture, labels};

const OLD: Millis = Millis::days(20_000);
/// The day on which it was written.
const NEW: Millis = Millis::days(20_822);

/// So many scrapes from `start` on, of every kind of sample.
fn scrapes(start: Millis, count: i64) -> impl Iterator<Item = Sample> {
    (0..count).flat_map(move |scrape| {
        let (time, value) = (start + Millis::seconds(15 * scrape), scrape as f64);
        let positive =
            vec![Bucket { index: -1, count: value + 1.0 }, Bucket { index: 3, count: 2.0 }];
        let histogram = Histogram {
            count: value + 3.0,
            sum: value / 4.0,
            positive,
            integer: true,
            ..Histogram::default()
        };
        let odd = [-0.0, f64::INFINITY, STALE_MARKER, 5e-324, 1e18, 0.001][scrape as usize % 6];
        let queue = move |pod: i64| {
            let length = (scrape * scrape * pod % 1009).pow(2) / 5000;
            float(
                &format!(r#"queue{{job="é", pod="{pod}"}}"#),
                time + Millis(pod),
                length as f64 / 10.0,
            )
        };
        let counter = (
            (labels("requests_total"), time),
            (start, Value::Float((3.0 * (value % 200.0)).to_bits())),
        );
        let native = ((labels("size"), time), (Millis::ZERO, Value::Histogram(histogram)));
        (1..=4).map(queue).chain([counter, native, float("odd", time, odd)])
    })
}

fn exemplar(time: Millis) -> Exemplar {
    Exemplar { labels: labels(r#"{trace="1"}"#), time, value: 0.5 }
}

fn metadata() -> Metadata {
    Metadata { kind: MetricKind::Gauge, help: "Waiting.".into(), unit: "jobs".into() }
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy(&from, &to) } else { fs::copy(from, to).map(drop).unwrap() }
    }
}

#[test]
fn a_folder_of_format_1_opens_whole() {
    opens_whole("format-1");
}

#[test]
fn a_folder_of_format_2_opens_whole() {
    opens_whole("format-2");
    opens_whole("format-2-upgraded");
}

#[test]
fn a_folder_of_format_1_can_be_given_a_policy() {
    let fixture = Fixture::with(|options| {
        copy(&saved("format-1"), &options.folder);
        options.store.retention_rules =
            vec![rule("{__name__=~'.+'}", Millis::days(9), Some(Millis::days(9999)))];
    });
    fixture.engine.store().clean_tombstones().unwrap();
    has_panes_of_format_1(&fixture);
}

#[test]
fn panes_of_format_2_open_whole() {
    assert!(store::check(&saved("format-2-panes")).unwrap().faults.is_empty());
    has_panes_of_format_1(&Fixture::with(|options| {
        copy(&saved("format-2-panes"), &options.folder)
    }));
}

/// The old samples are gone, but for whole panes the answers are those of the raw ones.
fn has_panes_of_format_1(fixture: &Fixture) {
    let old = TimeRange::new(OLD, OLD + Millis::days(1));
    assert!(read(fixture.engine.store(), &[], old).unwrap().is_empty());
    let raw = Fixture::with(|options| copy(&saved("format-1"), &options.folder));
    for (text, error) in [
        ("sum_over_time(queue[1h]) + max_over_time(queue[30m]) + changes(queue[1h])", 1e-12),
        ("increase(requests_total[1h])", 1e-12),
        ("rate(m[30m])", 1e-12),
        ("histogram_sum(rate(size[1h]))", 1e-12),
        ("min_over_time(odd[30m])", 0.0),
        ("quantile_over_time(0.5, queue[1h])", 0.01),
    ] {
        let steps = Steps::between(OLD, OLD + Millis::hours(3), Millis::minutes(30));
        let [exact, found] =
            [&raw, fixture].map(|db| Vec::from_iter(db.range(text, steps).into_values().flatten()));
        let agree = |(a, b): (&(Millis, f64), &(Millis, f64))| {
            a.0 == b.0 && (a.1 - b.1).abs() <= error * a.1.abs()
        };
        assert!(exact.len() == found.len() && exact.len() > 3, "{text}");
        assert!(exact.iter().zip(&found).all(agree), "{text}: {found:?} for {exact:?}");
    }
}

fn saved(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/store").join(name)
}

fn opens_whole(name: &str) {
    let saved = &saved(name);
    assert!(store::check(saved).unwrap().faults.is_empty());
    let fixture = Fixture::with(|options| copy(saved, &options.folder));
    let store = fixture.engine.store();

    let mut expected: Contents =
        scrapes(OLD, 480).chain(buckets(OLD, 100)).chain(scrapes(NEW, 60)).collect();
    expected.retain(|(series, time), _| series.get("pod") != "4" || *time > OLD + Millis::hours(1));
    assert_same(&read(store, &[], TimeRange::ALL).unwrap(), &expected);
    let exemplars = store.exemplars(&[metric("requests_total")], TimeRange::ALL).unwrap();
    assert_eq!(exemplars[0].1, [OLD, NEW, NEW + Millis::minutes(10)].map(exemplar));
    assert_eq!(store.metadata(None)["queue"], [metadata()]);
    let counts =
        [30, 90].map(|minutes| fixture.instant("count(queue)", OLD + Millis::minutes(minutes)));
    assert_eq!(counts.map(|count| count[&Labels::default()][0].1), [3.0, 4.0]);

    // Its series are the ones that new writes reach, before and after its blocks are rewritten.
    let new = || scrapes(NEW, 61).chain(buckets(OLD, 100));
    expected.extend(new());
    assert_eq!(fill(store, new()).commit().unwrap().duplicates, new().count() as u64 - 7);
    store.wait_until_idle();
    let version = |file: &Path| fs::read(file).unwrap()[8];
    let mut rewritten = files(store.folder(), "block");
    rewritten.push(store.folder().join("manifest"));
    assert!(rewritten.iter().all(|file| version(file) == 2));
    assert_same(&read(fixture.restart().engine.store(), &[], TimeRange::ALL).unwrap(), &expected);
}
