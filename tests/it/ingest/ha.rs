//! Two replicas, `a` and `b`, whose samples have the values 1 and 2.

use promgrid::ingest::HaOptions;

use super::*;

const A: f64 = 1.0;
const B: f64 = 2.0;

/// One request for each of the times, in seconds.
fn scrape(db: &Fixture, metric: &str, replica: f64, times: impl IntoIterator<Item = i64>) {
    let series = format!(r#"{metric}{{cluster="c", __replica__="{replica}"}}"#);
    for time in times {
        let written =
            send(db, &request(VERSIONS[time as usize % 2], &[(&series, time * 1000, replica)]));
        assert_eq!(written.unwrap().samples, 1);
    }
}

/// Such as `a0 a15 b22`.
fn history(db: &Fixture, metric: &str) -> String {
    let samples = &stored(db)[&labels(&format!(r#"{metric}{{cluster="c"}}"#))];
    let samples = samples.times.iter().zip(&samples.values);
    let named =
        samples.map(|(time, &it)| format!("{}{}", if it == A { 'a' } else { 'b' }, time.0 / 1000));
    Vec::from_iter(named).join(" ")
}

#[test]
fn a_standby_takes_over_at_thirty_seconds_ahead_and_leaves_no_gap() {
    let db = Fixture::new();
    scrape(&db, "m", A, [0, 15, 30]);
    scrape(&db, "m", B, [7, 22, 37, 52, 59]);
    assert_eq!(history(&db, "m"), "a0 a15 a30");
    assert_eq!(metric(&db, "promgrid_ingest_standby_samples_total"), 5.0);
    scrape(&db, "m", B, [60, 75]);
    scrape(&db, "m", A, [45, 61, 76]);
    assert_eq!(history(&db, "m"), "a0 a15 a30 b37 b52 b59 b60 b75");
    assert_eq!(stored(&db).len(), 1);
    assert_eq!(metric(&db, "promgrid_ingest_ha_takeovers_total"), 1.0);
}

#[test]
fn each_series_changes_hands_after_its_own_last_sample() {
    let db = Fixture::new();
    scrape(&db, "fast", A, [80, 90, 100]);
    for slow in ["lost", "late", "slow"] {
        scrape(&db, slow, A, [70, 80]);
    }
    scrape(&db, "lost", B, [75, 85, 95, 105]);
    scrape(&db, "fast", B, [85, 95, 105, 130]);
    scrape(&db, "late", B, [75, 85, 95]);
    scrape(&db, "late", A, [90]);
    scrape(&db, "slow", A, [90, 100, 110]);
    scrape(&db, "slow", B, [85, 95, 105, 115]);
    assert_eq!(history(&db, "fast"), "a80 a90 a100 b105 b130");
    assert_eq!(history(&db, "lost"), "a70 a80 b85 b95 b105");
    assert_eq!(history(&db, "late"), "a70 a80 b85 b95");
    assert_eq!(history(&db, "slow"), "a70 a80 a90 a100 a110 b115");
}

#[test]
fn the_choice_and_its_past_survive_a_crash() {
    let db = Fixture::new();
    scrape(&db, "m", A, [0, 15]);
    scrape(&db, "m", B, [22, 52]);
    let db = db.restart();
    scrape(&db, "m", A, [10, 30, 60, 75]);
    scrape(&db, "m", B, [7, 67]);
    assert_eq!(history(&db, "m"), "a0 a10 a15 b22 b52 b67");
    let db = db.restart();
    scrape(&db, "m", A, [90, 105]);
    assert_eq!(history(&db, "m"), "a0 a10 a15 b22 b52 b67 a90 a105");
}

#[test]
fn backlogs_that_race_after_an_outage_are_not_interleaved() {
    let db = Fixture::new();
    scrape(&db, "m", A, [0]);
    let db = db.restart();
    scrape(&db, "m", B, (10..100).step_by(20));
    scrape(&db, "m", A, (20..200).step_by(20));
    scrape(&db, "m", B, (110..200).step_by(20));
    assert_eq!(history(&db, "m"), "a0 b10 b30 b50 b70 b90 a100 a120 a140 a160 a180");
}

#[test]
fn only_the_last_minute_of_a_standby_is_held() {
    let db = Fixture::new();
    let held_after = |times: std::ops::Range<i64>| {
        for time in times.step_by(10) {
            scrape(&db, "m", A, [time]);
            scrape(&db, "m", B, [time + 20]);
        }
        metric(&db, "promgrid_ingest_ha_held_bytes")
    };
    let after_a_minute = held_after(1000..1060);
    assert!(after_a_minute > 0.0 && held_after(1060..1300) < after_a_minute * 1.1);
}

#[test]
fn a_relay_may_mix_replicas_clusters_and_other_series() {
    let db = Fixture::new();
    for time in [0, 60_000] {
        let samples = [
            (r#"m{cluster="c", __replica__="a"}"#, time, A),
            (r#"m{cluster="d", __replica__="b"}"#, time, B),
            (r#"m{cluster="c", __replica__="b"}"#, time + 1, B),
            (r#"m{__replica__="b"}"#, 0, B),
        ];
        send(&db, &request(Version::V1, &samples)).unwrap();
    }
    let expected = [
        r#"m{__replica__="b"} 2 @0"#,
        r#"m{cluster="c"} 1 @0"#,
        r#"m{cluster="c"} 1 @60000"#,
        r#"m{cluster="d"} 2 @0"#,
        r#"m{cluster="d"} 2 @60000"#,
    ];
    assert_eq!(lines(&db), expected);
}

#[test]
fn a_sample_from_the_future_is_refused_and_wins_nothing() {
    let db = Fixture::new();
    scrape(&db, "m", A, [0]);
    let from_future = request(Version::V1, &[(r#"m{cluster="c", __replica__="b"}"#, i64::MAX, B)]);
    assert_eq!(send(&db, &from_future).unwrap_err().status(), 400);
    scrape(&db, "m", A, [15]);
    assert_eq!(history(&db, "m"), "a0 a15");
}

#[test]
fn the_labels_can_be_renamed_and_the_whole_switched_off() {
    let db = Fixture::new();
    let renamed = HaOptions {
        cluster_label: "site".into(),
        replica_label: "pod".into(),
        ..Default::default()
    };
    for (time, enabled) in [(1, true), (2, false)] {
        db.engine.ingester().set_ha(HaOptions { enabled, ..renamed.clone() });
        let samples = [(r#"m{site="s", pod="a"}"#, time, A), (r#"m{site="s", pod="b"}"#, time, B)];
        send(&db, &request(Version::V1, &samples)).unwrap();
    }
    let expected =
        [r#"m{pod="a", site="s"} 1 @2"#, r#"m{pod="b", site="s"} 2 @2"#, r#"m{site="s"} 1 @1"#];
    assert_eq!(lines(&db), expected);
}
