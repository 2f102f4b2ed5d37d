//! What is remembered of senders, when its files are old, torn or not what was written.

use promgrid::model::STALE_MARKER;
use rand::prelude::*;
use serde_json::json;

use super::otlp::{JSON, export};
use super::*;

/// Leaves entries of every kind in both ledgers.
fn write_round(db: &Fixture, origin: Millis, round: i64) {
    let time = origin + Millis::minutes(round);
    for (replica, delay, value) in [("a", 0, 1.0), ("b", 7000, 2.0), ("c", 300_000, STALE_MARKER)] {
        let series = ["m", "n"].map(|name| format!(r#"{name}{{__replica__="{replica}"}}"#));
        let samples = series.each_ref().map(|series| (&**series, time.0 + delay, value));
        let count = if replica == "c" { 1 } else { 2 };
        let outcome = send(db, &request(Version::V1, &samples[..count]));
        assert!(!matches!(outcome, Err(WriteError::Unavailable { .. })), "{outcome:?}");
    }
    let point = json!({"timeUnixNano": time.0 * 1_000_000, "asInt": 1, "count": 1, "positive": {"bucketCounts": [1]}});
    let data = json!({"aggregationTemporality": 1, "dataPoints": [point]});
    let metrics = json!([{"name": "c", "sum": data}, {"name": "e", "exponentialHistogram": data}]);
    let scopes = ["x", "y"].map(|name| json!({"scope": {"name": name}, "metrics": metrics}));
    let body = json!({"resourceMetrics": [{"scopeMetrics": scopes}]}).to_string();
    assert_ne!(export(db, JSON, body.as_bytes()).status, 503);
}

#[test]
fn mutated_entries_cause_no_panic_and_stop_no_write() {
    let origin = Millis::now() - Millis::minutes(30);
    for seed in 0..40 {
        let (random, (db, _, clock)) = (&mut StdRng::seed_from_u64(seed), controlled());
        (0..3).for_each(|round| write_round(&db, origin, round));
        for name in ["replicas", "streams"] {
            let mut entries = Vec::new();
            let store = db.engine.store();
            let ledger = store.ledger(name, |it| it.byte().map(|byte| entries.push(byte))).unwrap();
            for _ in 0..random.random_range(1..6) {
                *entries.choose_mut(random).unwrap() = random.random();
            }
            ledger.restate(entries);
            ledger.sync().unwrap();
        }
        let db = db.restart();
        (2..5).for_each(|round| write_round(&db, origin, round));
        wait(&db, &clock, 600);
    }
}

#[test]
fn a_torn_ledger_loses_only_what_was_never_acknowledged() {
    let (db, origin) = (Fixture::new(), Millis::now() - Millis::minutes(30));
    (0..3).for_each(|round| write_round(&db, origin, round));
    let db = db.restart_after(|folder| {
        for name in ["replicas", "streams"] {
            let path = std::fs::read_dir(folder.join("ingest").join(name))
                .unwrap()
                .next()
                .unwrap()
                .unwrap()
                .path();
            std::fs::write(&path, [std::fs::read(&path).unwrap(), vec![7; 40]].concat()).unwrap();
        }
    });
    write_round(&db, origin, 3);
    let db = db.restart();
    (2..5).for_each(|round| write_round(&db, origin, round));
    assert_eq!(stored(&db)[&labels("n")].values, [1.0; 5]);
    assert_eq!(stored(&db)[&labels(r#"c{otel_scope_name="y"}"#)].values, [1.0, 2.0, 3.0, 4.0, 5.0]);
}

/// `ledgers-2` is never made again. In it, replica `a` of `m` has sent 1 at 100, 115 and 130 s, and
/// `b` has sent 2 at 107, 122, 137 and 152 s. The counter `c` is at 5 in scope `x` and at 9 in `y`.
#[test]
fn the_ledgers_of_format_2_are_read_whole() {
    let db = Fixture::new();
    db.write("m", [100, 115, 130].map(|time| (Millis::seconds(time), 1.0)));
    let db = db.restart_after(|folder| {
        let fixture =
            std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/ingest/ledgers-2");
        for name in ["replicas", "streams"] {
            let [from, to] = [fixture.join(name), folder.join("ingest").join(name)];
            std::fs::create_dir_all(&to).unwrap();
            std::fs::copy(from.join("00000001.wal"), to.join("00000001.wal")).unwrap();
        }
    });
    send(&db, &request(Version::V1, &[(r#"m{__replica__="b"}"#, 170_000, 2.0)])).unwrap();
    assert_eq!(stored(&db)[&labels("m")].values, [1.0, 1.0, 1.0, 2.0, 2.0, 2.0]);

    let point = json!({"timeUnixNano": Millis::now().0 * 1_000_000, "asInt": 1});
    let data = json!({"aggregationTemporality": 1, "isMonotonic": true, "dataPoints": [point]});
    let scope = json!({"scope": {"name": "y"}, "metrics": [{"name": "c", "sum": data}]});
    export(
        &db,
        JSON,
        json!({"resourceMetrics": [{"scopeMetrics": [scope]}]}).to_string().as_bytes(),
    );
    assert_eq!(stored(&db)[&labels(r#"c_total{otel_scope_name="y"}"#)].values, [10.0]);
}
