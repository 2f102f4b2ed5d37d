//! Rules after a crash and after downtime. Dropping a server is `kill -9`.

use std::fs;
use std::sync::atomic::Ordering::Relaxed;

use promgrid::model::{Millis, Steps};
use serde_json::{Value, json};

use super::notify::{Receiver, is_resolved};
use super::{home, rule, rule_once, samples, serve, values};
use crate::api::running::{Home, Running};
use crate::support::eventually;

#[test]
fn an_alert_survives_a_crash_in_each_state() {
    let receiver = Receiver::start();
    let home = home(&receiver.config(), "");
    let restart = |fields: &str| {
        home.put("rules.yml", &format!("groups: [{{name: g, rules: [{{alert: A, {fields}}}]}}]"));
        serve(&home)
    };
    let alert_once = |server: Running, holds: &dyn Fn(&Value) -> bool| {
        let is_met = |rule: &Value| rule["health"] == "ok" && holds(&rule["alerts"][0]);
        rule_once(&server, "A", is_met)["alerts"][0].clone()
    };
    let is_in = |state: &'static str| move |alert: &Value| alert["state"] == state;

    let pending = alert_once(restart("expr: 1, for: 1h"), &is_in("pending"));
    assert_eq!(alert_once(restart("expr: 1, for: 1h"), &is_in("pending")), pending);

    let server = restart("expr: 1, for: 1ms");
    let sent = receiver.next(|_| true);
    assert_eq!(alert_once(server, &is_in("firing"))["activeAt"], pending["activeAt"]);

    let quiet = "expr: vector(1) > 1, for: 1ms, keep_firing_for: 1h";
    let kept = alert_once(restart(quiet), &|alert| alert["keepFiringSince"].is_string());
    assert_eq!(alert_once(restart(quiet), &is_in("firing")), kept);

    // Its end comes while no Alertmanager listens, and is still delivered.
    receiver.is_down.store(true, Relaxed);
    alert_once(restart("expr: vector(1) > 1"), &Value::is_null);
    receiver.is_down.store(false, Relaxed);
    let _server = restart("expr: vector(1) > 1");
    assert_eq!(receiver.next(is_resolved)["startsAt"], sent["startsAt"]);
}

/// Version 1 of a group's state, as `docs/formats.md` gives it.
fn put_state(home: &Home, group: &str, last_slot: Millis, rules: Value) {
    let id = json!({"tenant": null, "file": "rules.yml", "name": group});
    let json = json!({"group": id, "last_slot": last_slot, "rules": rules}).to_string();
    let sum = crc_fast::crc32_iso_hdlc(json.as_bytes()).to_le_bytes();
    fs::create_dir_all(home.path("data/rules")).unwrap();
    let bytes = [&b"PGRULES\x01"[..], &sum, json.as_bytes()].concat();
    fs::write(home.path(format!("data/rules/{group}.state")), bytes).unwrap();
}

#[test]
fn after_downtime_rules_wait_for_every_sender_and_leave_no_gap() {
    let rules = r#"groups:
- {name: one, interval: 20s, rules: [{record: one, expr: 'm{from="a"}'}]}
- name: both
  interval: 20s
  rules:
    - {record: both, expr: sum(m)}
    - {alert: Missing, expr: 'absent(m{from="b"})'}
    - {alert: Old, expr: 1, for: 1m}
- {name: reader, interval: 20s, rules: [{record: reader, expr: count(both) or vector(0)}]}"#;
    let receiver = Receiver::start();
    let home = home(&receiver.config(), "");
    let (second, now) = (Millis::seconds(1), Millis::now());
    let stop = (now - Millis::minutes(50)).floor(second);
    // Each sample's value is its time, so a sum tells which samples went into it.
    let send = |server: &Running, from: &str, first: Millis, last: Millis| {
        let times = Steps::between(first, last, second * 5).times();
        let samples = Vec::from_iter(times.map(|time| (time.0, (time - stop).as_seconds())));
        server.write(&[(&format!("m{{from=\"{from}\"}}"), &samples)]);
    };
    let server = serve(&home);
    for from in ["a", "b"] {
        send(&server, from, stop - Millis::minutes(2), stop);
    }
    server.write(&[("both", &[(stop.0, 0.0)])]);
    drop(server);
    let old = json!({"labels": {"alertname": "Old"}, "annotations": {}, "value_bits": 0,
        "active_at": 1000, "fired_at": 61_000, "resolved_at": null, "keep_firing_since": null});
    put_state(&home, "one", stop, json!([]));
    put_state(&home, "both", stop, json!([[["Old", {}], [old]]]));
    put_state(&home, "reader", stop, json!([]));
    home.put("rules.yml", rules);

    let server = serve(&home);
    let is_behind = |group: &str| {
        server.metric(&format!("promgrid_rule_group_behind{{rule_group=\"rules.yml;{group}\"}}"))
            > 0.0
    };
    assert_eq!(receiver.next(|_| true)["startsAt"], "1970-01-01T00:01:01.000Z");
    let end = now + Millis::minutes(5);
    send(&server, "a", stop, end);
    eventually("the group that reads one sender", || !is_behind("one"));
    assert!(is_behind("both") && is_behind("reader"));
    assert!(samples(&server, "both[1h]").iter().all(|sample| sample.0 < stop + second * 5));

    send(&server, "b", stop, end);
    eventually("the other groups", || !is_behind("both") && !is_behind("reader"));
    let both = samples(&server, "both[1h]").split_off(1);
    assert!(both.len() >= 150 && both[0].0 <= stop + second * 20);
    assert!(both.windows(2).all(|pair| pair[1].0 - pair[0].0 == second * 20));
    for (time, sum) in both {
        assert_eq!(sum, 2.0 * (time - stop).floor(second * 5).as_seconds());
    }
    assert_eq!(values(&server, "min_over_time(reader[1h])"), ["1"]);
    assert!(values(&server, "count_over_time(ALERTS{alertname='Missing'}[1h])").is_empty());
    assert_eq!(rule(&server, "Old")["alerts"][0]["activeAt"], "1970-01-01T00:00:01Z");
}

#[test]
fn a_damaged_state_is_reported_and_the_group_starts_anew() {
    let home = home("", "groups: [{name: g, rules: [{alert: A, expr: 1}]}]");
    drop(rule_once(&serve(&home), "A", |rule| rule["state"] == "firing"));
    let files = fs::read_dir(home.path("data/rules")).unwrap().map(|entry| entry.unwrap().path());
    let file = files.into_iter().find(|path| path.extension().unwrap() == "state").unwrap();
    let mut bytes = fs::read(&file).unwrap();
    bytes[20] ^= 1;
    fs::write(&file, bytes).unwrap();
    let server = serve(&home);
    assert!(server.log().contains("its checksum is wrong"), "{}", server.log());
    rule_once(&server, "A", |rule| rule["state"] == "firing");
}
