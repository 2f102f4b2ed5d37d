//! Rules in a server: the API, reloads, tenants and backfills.

use promgrid::model::{Millis, STALE_MARKER};
use serde_json::{Value, json};

use super::{home, rule, rule_once, samples, serve, set, values};
use crate::support::eventually;

#[test]
fn a_rule_or_template_that_fails_shows_its_error_and_stops_no_other() {
    let rules = r#"
groups:
  - name: g
    rules:
      - {record: ambiguous, expr: m + on () m}
      - {record: taken, expr: 1}
      - {record: taken, expr: 2}
      - {record: total, expr: sum(m)}
      - alert: High
        expr: total>2
        labels: {severity: page}
        annotations: {bad: '{{ humanize "x" }}', good: '{{ $value }}'}
"#;
    let home = home("", rules);
    let server = serve(&home);
    set(&server, r#"m{a="1"}"#, 100.0);
    set(&server, r#"m{a="2"}"#, 50.0);
    let high = rule_once(&server, "High", |rule| rule["alerts"][0]["value"] == "1.5e+02");
    assert_eq!([&high["state"], &high["health"], &high["query"]], ["firing", "ok", "total > 2"]);
    let alert = &high["alerts"][0];
    assert_eq!(alert["labels"], json!({"alertname": "High", "severity": "page"}));
    assert_eq!(alert["annotations"]["good"], "150");
    assert!(alert["annotations"]["bad"].as_str().unwrap().starts_with("<error expanding template"));
    assert_eq!(server.data("alerts", &[])["alerts"], high["alerts"]);

    let rules = server.data("rules", &[("type", "record")])["groups"][0]["rules"].clone();
    let shown = |key: &str| [0, 1, 2, 3].map(|at| rules[at][key].as_str().unwrap_or_default());
    assert_eq!(shown("health"), ["err", "ok", "err", "ok"]);
    assert!(shown("lastError")[0].contains("many-to-many"));
    assert!(shown("lastError")[2].contains("another value"));
    assert!(
        server.metric(r#"promgrid_rule_evaluation_failures_total{rule_group="rules.yml;g"}"#)
            >= 2.0
    );
}

#[test]
fn rules_are_filtered_and_paged() {
    let group = |name| {
        format!("- {{name: {name}, rules: [{{record: r, expr: 1, labels: {{of: {name}}}}}]}}\n")
    };
    let home = home("", &format!("groups:\n{}", ["c", "a", "b"].map(group).concat()));
    let server = serve(&home);
    let names = |data: &Value| {
        String::from_iter(
            data["groups"].as_array().unwrap().iter().filter_map(|it| it["name"].as_str()),
        )
    };
    assert_eq!(names(&server.data("rules", &[("match[]", "{of=~'b|c'}")])), "bc");
    assert_eq!(
        names(&server.data("rules", &[("rule_group[]", "a"), ("file[]", "rules.yml")])),
        "a"
    );
    assert_eq!(names(&server.data("rules", &[("type", "alert")])), "");
    let first = server.data("rules", &[("group_limit", "2")]);
    let token = ("group_next_token", first["groupNextToken"].as_str().unwrap());
    let second = server.data("rules", &[("group_limit", "2"), token]);
    assert_eq!(
        (&*names(&first), &*names(&second), second.get("groupNextToken")),
        ("ab", "c", None)
    );
    for bad in [("type", "both"), ("group_limit", "0"), token] {
        assert_eq!(server.client.get("/api/v1/rules", &[bad]).unwrap().status, 400, "{bad:?}");
    }
    let link = server.raw("GET /graph?g0.expr=a+%2B+b&g0.tab=1", &[]).1;
    assert!(link.contains("location: ./#q=a+%2b+b&show=table"), "{link}");
}

#[test]
fn a_reload_keeps_the_state_of_rules_that_stay_and_ends_the_series_of_others() {
    let before = "groups:
- {name: g, rules: [{alert: A, expr: 1, for: 1h}, {record: removed, expr: 1}]}
- {name: h, rules: [{record: gone, expr: 1}]}";
    let home = home("", before);
    let server = serve(&home);
    let pending = rule_once(&server, "A", |rule| rule["state"] == "pending");
    eventually("both series", || values(&server, "removed + gone") == ["2"]);

    home.put("rules.yml", "groups: [{name: g, rules: [{alert: A, expr: '1 +'}]}]");
    assert!(!server.reload());
    assert_eq!(rule(&server, "A")["query"], "1");

    home.put("rules.yml", "groups: [{name: g, rules: [{alert: A, expr: 2, for: 1ms}]}]");
    assert!(server.reload());
    let firing = rule_once(&server, "A", |rule| rule["state"] == "firing");
    assert_eq!(firing["alerts"][0]["activeAt"], pending["alerts"][0]["activeAt"]);
    eventually("stale markers", || values(&server, "removed or gone").is_empty());
}

#[test]
fn a_tenants_rules_read_write_and_show_only_what_is_the_tenants() {
    let config = "evaluation_interval: 200ms
rule_query_offset: 0s
tenants: [{name: shop, match: '{team=\"shop\"}'}]
rule_files: [rules.yml, {path: 'shop/*.yml', tenant: shop}]";
    let home = home("", "groups: [{name: all, rules: [{alert: Everyone, expr: sum(m)}]}]");
    home.put("config.yml", config);
    let rules = r#"groups: [{name: shop, rules: [
        {record: forged, expr: 1, labels: {team: bank}},
        {record: total, expr: sum(m)},
        {alert: Own, expr: total, annotations: {seen: '{{ query "count(m)" | first | value }}'}}]}]"#;
    home.put("shop/a.yml", rules);
    let server = serve(&home);
    set(&server, r#"m{team="bank"}"#, 10.0);
    set(&server, r#"m{team="shop"}"#, 1.0);
    let own = rule_once(&server, "Own", |rule| rule["state"] == "firing")["alerts"].clone();
    assert_eq!(
        (&own[0]["annotations"]["seen"], &own[0]["labels"]["team"]),
        (&json!("1"), &json!("shop"))
    );
    assert_eq!(values(&server, "total{team='shop'} or forged"), ["1"]);
    assert!(rule(&server, "forged")["lastError"].as_str().unwrap().contains("tenant"));

    rule_once(&server, "Everyone", |rule| rule["state"] == "firing");
    let seen_by = |tenant: &str, path: &str| {
        let body =
            server.raw(&format!("GET /api/v1/{path}"), &[&format!("X-Scope-OrgID: {tenant}")]).2;
        let body = String::from_utf8(body).unwrap();
        ["Everyone", "Own"].map(|name| body.contains(name))
    };
    for path in ["rules", "alerts"] {
        assert_eq!([seen_by("shop", path), seen_by("bank", path)], [[false, true], [false, false]]);
    }
}

#[test]
fn a_backfill_gives_history_the_samples_and_ends_that_a_live_rule_would() {
    let rules = "groups:
- {name: first, interval: 1m, rules: [{record: doubled, expr: total * 2}]}
- {name: second, interval: 1m, rules: [{record: total, expr: sum(m)}]}";
    let home = home("", rules);
    let server = serve(&home);
    // Each sample is the number of its minute, and a marker opens a gap of ten.
    let (minute, start) = (Millis::minutes(1), Millis::now() - Millis::hours(4));
    let input = Vec::from_iter((0..=230).filter(|at| !(61..70).contains(at)).map(|at| {
        ((start + minute * at).0, if at == 60 || at == 230 { STALE_MARKER } else { at as f64 })
    }));
    server.write(&[("m", &input)]);

    let url = format!("--url={}", server.address);
    let complaint = home.run(&["backfill", "totl", "--since=5h", &url]).unwrap_err();
    assert!(complaint.contains("no recording rule named"), "{complaint}");
    for _again in 0..2 {
        let printed = home.run(&["backfill", "doubled", "total", "--since=5h", &url]).unwrap();
        assert!(printed.starts_with("recorded "), "{printed}");
    }
    let minutes = Vec::from_iter((0..60).chain(70..230).map(f64::from));
    let total = samples(&server, "total[5h]");
    assert_eq!(Vec::from_iter(total.iter().map(|sample| sample.1)), minutes);
    assert!(total.iter().all(|&(time, value)| (time - start).0 / minute.0 == value as i64));
    let doubled = samples(&server, "doubled[5h]").into_iter().map(|sample| sample.1 / 2.0);
    assert_eq!(Vec::from_iter(doubled), minutes);
    let in_gap = (start + minute * 62).as_seconds();
    assert!(values(&server, &format!("total @ {in_gap}")).is_empty());
}
