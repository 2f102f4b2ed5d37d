//! Delta points become cumulative series, in which each counts once.

use rand::prelude::*;

use super::*;

/// Gives times in seconds, from half an hour ago.
#[derive(Clone, Copy)]
struct Origin(Millis);

impl Origin {
    fn new() -> Self {
        Self(Millis::now() - Millis::minutes(30))
    }

    /// A metric with one delta point, which has `fields`.
    fn metric(self, kind: &str, [from, to]: [i64; 2], mut fields: Value) -> Value {
        fields["startTimeUnixNano"] = nanoseconds(self.0 + Millis::seconds(from)).into();
        fields["timeUnixNano"] = nanoseconds(self.0 + Millis::seconds(to)).into();
        let data =
            json!({"aggregationTemporality": 1, "isMonotonic": true, "dataPoints": [fields]});
        json!({"name": if kind == "sum" { "c" } else { &kind[..1] }, kind: data})
    }

    fn count(self, db: &Fixture, interval: [i64; 2], value: f64) -> (u16, Value) {
        let metric = self.metric("sum", interval, json!({"asDouble": value}));
        export_all(db, [source("", "", json!([metric]))])
    }

    /// Each sample of the counter, as milliseconds and value.
    fn totals(self, db: &Fixture) -> Vec<(i64, f64)> {
        let samples = stored(db).remove(&labels("c_total")).unwrap_or_default();
        samples.times.iter().map(|&time| (time - self.0).0).zip(samples.values).collect()
    }
}

#[test]
fn a_gap_an_overlap_and_a_late_point_all_add_to_the_total() {
    let (db, origin) = (Fixture::new(), Origin::new());
    let points =
        [([0, 10], 1.0), ([20, 30], 2.0), ([25, 40], 4.0), ([10, 20], 8.0), ([20, 30], 2.0)];
    for (interval, value) in points {
        assert_eq!(origin.count(&db, interval, value), (200, json!({})));
    }
    assert_eq!(origin.totals(&db), [(10_000, 1.0), (30_000, 3.0), (40_000, 7.0), (40_001, 15.0)]);
    assert_eq!(stored(&db)[&labels("c_total")].starts, [origin.0; 4]);
}

#[test]
fn rate_is_right_across_a_crash() {
    let (mut db, origin) = (Fixture::new(), Origin::new());
    for step in 0..12 {
        origin.count(&db, [step * 10, step * 10 + 10], 30.0);
        db = if step == 8 { db.restart() } else { db };
    }
    let rate = db.instant("rate(c_total[1m])", origin.0 + Millis::seconds(120));
    assert!((rate[&labels("")][0].1 - 3.0).abs() < 1e-9, "{rate:?}");
}

#[test]
fn a_delta_that_cannot_be_counted_is_refused_and_spoils_nothing() {
    let (db, origin) = (Fixture::new(), Origin::new());
    origin.count(&db, [0, 10], 1.0);
    for (interval, value, cause) in [
        ([-1900, -1890], 1.0, "hour late"),
        ([10, 20], -1.0, "negative"),
        ([0, 10], 2.0, "another value"),
    ] {
        let (status, body) = origin.count(&db, interval, value);
        assert!(status == 400 && body["message"].as_str().unwrap().contains(cause), "{body}");
    }
    let unreadable = json!({"resourceMetrics": [source("", "", json!([origin.metric("sum", [10, 20], json!({"asDouble": 5.0}))]))]});
    let body = [as_protobuf(&unreadable.to_string()), b"\n\x7f".into()].concat();
    assert_eq!(export(&db, PROTOBUF, &body).status, 400);
    origin.count(&db, [20, 30], 1.0);
    assert_eq!(origin.totals(&db), [(10_000, 1.0), (30_000, 2.0)]);
}

#[test]
fn a_stream_that_was_forgotten_goes_on_from_its_stored_total() {
    let ((db, _, clock), origin) = (controlled(), Origin::new());
    origin.count(&db, [0, 10], 1.0);
    let db = db.restart_after(|folder| std::fs::remove_dir_all(folder.join("ingest")).unwrap());
    origin.count(&db, [0, 10], 1.0);
    origin.count(&db, [10, 20], 2.0);
    wait(&db, &clock, 3 * 3600);
    origin.count(&db, [20, 30], 4.0);
    assert_eq!(origin.totals(&db), [(10_000, 1.0), (20_000, 3.0), (30_000, 7.0)]);
}

#[test]
fn a_deleted_total_is_not_carried_on() {
    let (db, origin) = (Fixture::new(), Origin::new());
    origin.count(&db, [0, 10], 1.0);
    origin.count(&db, [10, 20], 2.0);
    db.engine.ingester().delete(&everything(), TimeRange::ALL).unwrap();
    let db = db.restart();
    origin.count(&db, [10, 20], 2.0);
    assert_eq!(origin.totals(&db), [(20_000, 2.0)]);
}

#[test]
fn other_bounds_begin_the_count_again() {
    let (db, origin) = (Fixture::new(), Origin::new());
    for (step, bound) in [1, 1, 2].into_iter().enumerate() {
        let fields = json!({"count": 3, "bucketCounts": [1, 2], "explicitBounds": [bound]});
        let metric = origin.metric("histogram", [step as i64, step as i64 + 1], fields);
        export_all(&db, [source("", "", json!([metric]))]);
    }
    let values = |series| stored(&db)[&labels(series)].values.clone();
    assert_eq!(values(r#"h_bucket{le="+Inf"}"#), [3.0, 6.0, 3.0]);
    assert_eq!(
        [values(r#"h_bucket{le="1"}"#), values(r#"h_bucket{le="2"}"#)],
        [&[1.0, 2.0][..], &[1.0]]
    );
}

/// Each of two hosts exports a counter and both kinds of histogram. Every export is sent until it is
/// acknowledged, and some again after that.
#[test]
fn no_point_counts_twice_under_retries_reordering_and_crashes() {
    for seed in 0..8 {
        let (random, origin) = (&mut StdRng::seed_from_u64(seed), Origin::new());
        let (mut db, disk, clock) = controlled();
        let (mut queue, mut expected) = (Vec::new(), [0.0; 2]);
        for (step, host) in (0..40).flat_map(|step| [(step, 0), (step, 1)]) {
            let (interval, n) = ([step * 10, step * 10 + 10], random.random_range(0..50));
            expected[host] += f64::from(n);
            // All observations are 3, which lies in (2, 4] at scale 0 and in (2√2, 4] at scale 1.
            let (scale, offset) = *[(0, 1), (1, 3)].choose(random).unwrap();
            let positive = json!({"offset": offset, "bucketCounts": [n]});
            let metrics = json!([
                origin.metric("sum", interval, json!({"asInt": n})),
                origin.metric(
                    "histogram",
                    interval,
                    json!({"count": n, "sum": 3 * n, "bucketCounts": [0, n], "explicitBounds": [1]})
                ),
                origin.metric(
                    "exponentialHistogram",
                    interval,
                    json!({"count": n, "sum": 3 * n, "scale": scale, "positive": positive})
                ),
            ]);
            queue.push(source(&format!("host.name={host}"), "", metrics));
        }
        while !queue.is_empty() {
            let request = queue.remove(random.random_range(0..queue.len().min(6)));
            let faults = [(Refuses::Nothing, 8), (Refuses::Samples, 1), (Refuses::Everything, 1)];
            disk.set(faults.choose_weighted(random, |it| it.1).unwrap().0);
            let (status, body) = export_all(&db, [request.clone()]);
            assert!(status == 503 || body == json!({}), "seed {seed}: {body}");
            disk.set(Refuses::Nothing);
            if status == 503 || random.random_bool(0.2) {
                queue.insert(random.random_range(0..=queue.len()), request);
            }
            match random.random_range(0..40) {
                0 | 1 => db = db.restart(),
                2 => wait(&db, &clock, 600),
                3 => db.engine.store().flush().unwrap(),
                _ => {}
            }
        }
        for (query, factor) in [
            ("c_total", 1.0),
            ("h_sum", 3.0),
            (r#"h_bucket{le="+Inf"}"#, 1.0),
            ("histogram_sum(e)", 3.0),
            ("histogram_count(e) * histogram_fraction(2, 4, e)", 1.0),
            ("resets(c_total[1h]) + resets(h_count[1h]) + resets(e[1h])", 0.0),
        ] {
            let found = db.instant(query, origin.0 + Millis::seconds(410));
            let found = Vec::from_iter(found.values().map(|points| points[0].1));
            assert_eq!(found, expected.map(|it| it * factor), "seed {seed}: {query}");
        }
    }
}
