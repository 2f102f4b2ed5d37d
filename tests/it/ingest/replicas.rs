//! Replicas `a`, `b` and `c`, whose samples have the values 1, 2 and 3. Times are in seconds.

mod model;

use promgrid::ingest::{HaOptions, Points, WriteSettings};
use promgrid::model::histogram::Bucket;
use promgrid::model::{Histogram, HistogramSample, STALE_MARKER, is_stale_marker};

use super::*;

/// Sends each of `a0 b7 a15!` in a request of its own; `!` is a stale marker.
fn try_play(db: &Fixture, metric: &str, script: &str) -> Result<(), WriteError> {
    for (index, word) in script.split_whitespace().enumerate() {
        let (replica, time) = word.trim_end_matches('!').split_at(1);
        let number = f64::from(replica.as_bytes()[0] - b'a' + 1);
        let value = if word.ends_with('!') { STALE_MARKER } else { number };
        let series = format!(r#"{metric}{{__replica__="{replica}"}}"#);
        let sample = (&*series, time.parse::<i64>().unwrap() * 1000, value);
        assert_eq!(send(db, &request(VERSIONS[index % 2], &[sample]))?.samples, 1, "{word}");
    }
    Ok(())
}

fn play(db: &Fixture, script: &str) {
    try_play(db, "m", script).unwrap();
}

/// Such as `a0 a15 b22 30!`.
fn history_of(db: &Fixture, metric: &str) -> String {
    let samples = stored(db).remove(&labels(metric)).unwrap_or_default();
    let word = |(time, &value): (&Millis, &f64)| match is_stale_marker(value) {
        true => format!("{}!", time.0 / 1000),
        false => format!("{}{}", char::from(b'a' + value as u8 - 1), time.0 / 1000),
    };
    Vec::from_iter(samples.times.iter().zip(&samples.values).map(word)).join(" ")
}

fn history(db: &Fixture) -> String {
    history_of(db, "m")
}

/// The outcome must be the same if the server crashes after every request.
#[track_caller]
fn assert_gives(script: &str, expected: &str) {
    for crashes in [false, true] {
        let (mut db, ..) = controlled();
        for word in script.split_whitespace() {
            play(&db, word);
            db = if crashes { db.restart() } else { db };
        }
        assert_eq!(history(&db), expected, "with crashes: {crashes}");
    }
}

const HEALTHY: &str = "a0 b7 a15 b22 a30";

#[test]
fn a_standby_is_held_until_it_is_known_to_fill_a_gap() {
    assert_gives(&format!("{HEALTHY} b37 b52 b67"), "a0 a15 a30");
    assert_gives(&format!("{HEALTHY} b37 b52 b67 a45 a60"), "a0 a15 a30 a45 a60");
    assert_gives(
        &format!("{HEALTHY} b37 b52 b67 b82 a45 a60 a90 b97"),
        "a0 a15 a30 b37 b52 b67 b82 b97",
    );
}

#[test]
fn one_missed_scrape_is_no_gap_and_two_are() {
    assert_gives(&format!("{HEALTHY} b37 b52 a60 b67"), "a0 a15 a30 a60");
    assert_gives(&format!("{HEALTHY} b37 b52 b67 a75 b82 a90"), "a0 a15 a30 b37 b52 b67 a75 a90");
}

#[test]
fn an_owner_that_dies_before_it_shows_the_interval_is_replaced() {
    assert_gives("a0 b7 b22 b37 b52", "a0 b7 b22 b37 b52");
    assert_gives("a0 a90 b7 b22 b37 b52 b67 b82", "a0 b7 b22 b37 b52 b67 b82 a90");
}

#[test]
fn an_exporter_that_stamps_ahead_costs_no_other_series_anything() {
    let db = Fixture::new();
    try_play(&db, "ahead", "a300 b300 a315 b315 a330 b330 b345 b360 b375").unwrap();
    play(&db, &format!("{HEALTHY} b37 b52 b67 b82"));
    assert_eq!(history(&db), "a0 a15 a30 b37 b52 b67 b82");
    assert_eq!(history_of(&db, "ahead"), "a300 a315 a330 b345 b360 b375");
}

#[test]
fn a_standby_whose_clock_jumps_is_dropped_while_the_owner_delivers() {
    let script = format!("{HEALTHY} b337 a45 b352 a60 b367 a75 b382 a90 b97 b112 b127 b142");
    assert_gives(&script, "a0 a15 a30 a45 a60 a75 a90 b97 b112 b127 b142");
    // The same jump after an outage of both is no fault.
    assert_gives(&format!("{HEALTHY} b337 b352 b367 b382"), "a0 a15 a30 b337 b352 b367 b382");
}

#[test]
fn a_standby_that_takes_over_after_its_clock_came_back_leaves_the_jump_out() {
    assert_gives(&format!("{HEALTHY} b337 b55 b70 b85 b100"), "a0 a15 a30 b55 b70 b85 b100");
}

#[test]
fn two_outages_in_three_steps_do_not_pass_for_a_longer_interval() {
    let script = format!("{HEALTHY} b37 a345 b52 a60 a75 b97");
    assert_gives(&script, "a0 a15 a30 b37 b52 a60 a75 b97 a345");
}

#[test]
fn an_owners_sample_that_is_stamped_ahead_delays_no_takeover() {
    assert_gives(&format!("{HEALTHY} b37 a345 b52"), "a0 a15 a30 b37 b52 a345");
    let db = Fixture::new();
    play(&db, HEALTHY);
    let tomorrow = (Millis::now() + Millis::days(1)).0 / 1000;
    assert_eq!(try_play(&db, "m", &format!("a{tomorrow}")).unwrap_err().status(), 400);
    play(&db, "b37 b52 b67 b82");
    assert_eq!(history(&db), "a0 a15 a30 b37 b52 b67 b82");
}

#[test]
fn a_backlog_fills_a_gap_whenever_it_comes() {
    let (script, backlog) = (format!("{HEALTHY} a120 a135"), "b37 b52 b67 b82 b97 b112 b127 b142");
    let expected = "a0 a15 a30 b37 b52 b67 b82 b97 b112 a120 a135";
    assert_gives(&format!("{script} {backlog} a45 a60"), expected);

    let (db, _, clock) = controlled();
    play(&db, &script);
    db.engine.store().flush().unwrap();
    wait(&db, &clock, 86_400);
    play(&db, &format!("b7 b22 {}", backlog.trim_end_matches("b142")));
    assert_eq!(history(&db), expected);
}

#[test]
fn backlogs_that_race_are_not_interleaved() {
    let script = format!("{HEALTHY} b37 a45 b52 b67 b82 b97 a60 a75 a90 b112 a105 a120 a135 a150");
    assert_gives(&script, "a0 a15 a30 a45 b52 b67 b82 b97 b112 a120 a135 a150");
}

#[test]
fn a_third_replica_is_not_interleaved_either() {
    assert_gives(
        "a0 b7 c9 a15 b22 c24 a30 b37 c39 b52 c54 b67 c69 b82 c84",
        "a0 a15 a30 c39 c54 c69 c84",
    );
}

#[test]
fn a_stale_marker_stands_only_if_no_replica_continues() {
    assert_gives("a0 a15 a30!", "a0 a15 30!");
    assert_gives(&format!("{HEALTHY} b37 a45! b52!"), "a0 a15 a30 45!");
    assert_gives(&format!("{HEALTHY} b37! a45!"), "a0 a15 a30 45!");
    assert_gives(&format!("{HEALTHY} b37! a45"), "a0 a15 a30 a45");
    assert_gives(&format!("{HEALTHY} b37 a45! b52 a60"), "a0 a15 a30 a60");
    assert_gives(&format!("{HEALTHY} b37 b52 a45! b67 b82 b97!"), "a0 a15 a30 b37 b52 b67 b82 97!");
    assert_gives(&format!("{HEALTHY} b37 a45! b52 b67!"), "a0 a15 a30 b37 b52 67!");
    assert_gives(&format!("{HEALTHY} a45! a60 b37 b52!"), "a0 a15 a30 45! a60");
}

#[test]
fn what_waits_for_a_silent_replica_is_stored_in_the_end() {
    for crashes in [false, true] {
        let (mut db, _, clock) = controlled();
        play(&db, &format!("{HEALTHY} b37 b52"));
        try_play(&db, "ended", &format!("{HEALTHY} a45!")).unwrap();
        db = if crashes { db.restart() } else { db };
        wait(&db, &clock, 60);
        assert_eq!([history(&db), history_of(&db, "ended")], ["a0 a15 a30", "a0 a15 a30 45!"]);
        wait(&db, &clock, 300);
        assert_eq!(history(&db), "a0 a15 a30 b37 b52");
    }
}

#[test]
fn a_write_that_fails_decides_nothing() {
    for crashes in [false, true] {
        let (mut db, disk, _) = controlled();
        play(&db, &format!("{HEALTHY} b37 b52 b67"));
        disk.set(Refuses::Samples);
        for word in ["a45", "a60", "b82"] {
            assert_eq!(try_play(&db, "m", word).unwrap_err().status(), 503);
        }
        disk.set(Refuses::Nothing);
        db = if crashes { db.restart() } else { db };
        play(&db, "b82");
        assert_eq!(history(&db), "a0 a15 a30 b37 b52 b67 b82");
    }
}

#[test]
fn one_replica_alone_is_like_any_sender() {
    assert_gives("a100 a115 a130 a0 a107 a115 a95", "a0 a95 a100 a107 a115 a130");
    let db = Fixture::new();
    play(&db, "a0 a15");
    let other_value = request(Version::V1, &[(r#"m{__replica__="a"}"#, 0, 9.0)]);
    assert_eq!(send(&db, &other_value).unwrap_err().status(), 400);
    assert_eq!(metric(&db, "promgrid_ingest_standby_samples_total"), 0.0);
}

#[test]
fn histograms_are_held_like_floats() {
    let (mut db, ..) = controlled();
    for (replica, time) in [("a", 0), ("a", 15), ("b", 22), ("b", 37), ("b", 52), ("b", 67)] {
        let (time, count) = (Millis::seconds(time), time as f64 + 1.0);
        let value =
            Histogram { count, positive: vec![Bucket { index: 1, count }], ..Histogram::default() };
        let histograms = vec![HistogramSample { time, start: Millis::ZERO, value }];
        let series = labels(&format!(r#"m{{__replica__="{replica}"}}"#));
        let written = db
            .engine
            .ingester()
            .write_series([(&series, &Points { histograms, ..Points::default() })]);
        assert_eq!(written.unwrap().histograms, 1);
        db = db.restart();
    }
    let counts =
        stored(&db).remove(&labels("m")).unwrap().histograms.into_iter().map(|it| it.value.count);
    assert_eq!(Vec::from_iter(counts), [1.0, 16.0, 23.0, 38.0, 53.0, 68.0]);
}

#[test]
fn sites_and_shards_are_no_replicas_of_each_other() {
    let db = Fixture::new();
    let samples = [
        r#"up{cluster="search", site="eu", __replica__="eu-0"}"#,
        r#"up{cluster="search", site="us", __replica__="us-0"}"#,
        r#"up{prometheus_replica="prometheus-k8s-0"}"#,
        r#"up{prometheus_replica="prometheus-k8s-1"}"#,
        r#"up{prometheus_replica="prometheus-k8s-shard-1-0"}"#,
        r#"up{prometheus_replica="prometheus-k8s-shard-1-1"}"#,
    ];
    send(&db, &request(Version::V1, &samples.map(|series| (series, 0, 1.0)))).unwrap();
    let expected = [
        "up{} 1 @0",
        r#"up{cluster="search", site="eu"} 1 @0"#,
        r#"up{cluster="search", site="us"} 1 @0"#,
        r#"up{prometheus_shard="1"} 1 @0"#,
    ];
    assert_eq!(lines(&db), expected);
}

#[test]
fn what_was_stored_before_is_not_interleaved_with() {
    let db = Fixture::new();
    db.write("m", [0, 15, 30].map(|time| (Millis::seconds(time), 1.0)));
    let elections = |folder: &std::path::Path| folder.join("elections.json");
    let db = db.restart_after(|folder| std::fs::write(elections(folder), "{}").unwrap());
    play(&db, "b7 b22 a45 b37 b52 a60");
    assert_eq!(history(&db), "a0 a15 a30 a45 a60");
}

#[test]
fn a_deletion_takes_held_samples_too_and_leaves_no_label_behind() {
    let db = Fixture::new();
    try_play(&db, "secret", &format!("{HEALTHY} b37 b52")).unwrap();
    db.engine.ingester().delete(&everything(), TimeRange::ALL).unwrap();
    let db = db.restart_after(|folder| {
        let ledger = std::fs::read_dir(folder.join("ingest/replicas")).unwrap().next().unwrap();
        assert!(
            !String::from_utf8_lossy(&std::fs::read(ledger.unwrap().path()).unwrap())
                .contains("secret")
        );
    });
    try_play(&db, "secret", "b22 b67 b82").unwrap();
    assert_eq!(history_of(&db, "secret"), "b22 b67 b82");
}

#[test]
fn the_labels_can_be_renamed_and_the_whole_switched_off() {
    let db = Fixture::new();
    let section = |yaml| promgrid::yaml::parse::<HaOptions>(yaml).map(Option::unwrap);
    for (time, yaml) in
        [(1, "replica_label: pod"), (2, "replica_label: [x, pod]"), (3, "enabled: false")]
    {
        let ha = section(yaml).unwrap();
        db.engine.ingester().configure(WriteSettings { ha, ..Default::default() });
        send(&db, &request(Version::V1, &[(r#"m{pod="a", __replica__="r"}"#, time, 1.0)])).unwrap();
    }
    let expected = [
        r#"m{__replica__="r"} 1 @1"#,
        r#"m{__replica__="r"} 1 @2"#,
        r#"m{__replica__="r", pod="a"} 1 @3"#,
    ];
    assert_eq!(lines(&db), expected);
    let error = section("cluster_label: site").unwrap_err().to_string();
    assert!(error.contains("remove ha.cluster_label"), "{error}");
}

#[test]
fn one_request_may_hold_hours_of_both_replicas() {
    let db = Fixture::new();
    let scrapes = (0..3000).flat_map(|scrape| {
        [
            (r#"m{__replica__="a"}"#, scrape * 15_000, 1.0),
            (r#"m{__replica__="b"}"#, scrape * 15_000 + 7000, 2.0),
        ]
    });
    send(&db, &request(Version::V1, &Vec::from_iter(scrapes))).unwrap();
    assert!(stored(&db)[&labels("m")].values == [1.0; 3000]);
}

#[test]
fn replicas_that_write_at_once_leave_no_gap_and_are_not_interleaved() {
    let (db, ..) = controlled();
    std::thread::scope(|threads| {
        for (replica, shard) in [(1, 0), (1, 1), (2, 0), (2, 1)] {
            let series = |n| format!(r#"m{{n="{shard}.{n}", __replica__="{replica}"}}"#);
            let (db, series) = (&db, Vec::from_iter((0..10).map(series)));
            threads.spawn(move || {
                for time in (replica * 7000..3_000_000).step_by(15_000) {
                    let samples =
                        Vec::from_iter(series.iter().map(|it| (&**it, time, replica as f64)));
                    send(db, &request(Version::V2, &samples)).unwrap();
                }
            });
        }
    });
    assert_eq!(stored(&db).len(), 20);
    for Samples { times, values, .. } in stored(&db).into_values() {
        assert!(times.len() > 180 && times.array_windows().all(|[a, b]| (*b - *a).0 <= 37_500));
        assert!(values.array_windows().all(|[a, b, c]| a == b || b == c), "{values:?}");
    }
}
