//! Which metrics are queried.

use promgrid::model::Millis;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Asker, BANK, OPERATOR, SHOP, home, serve};
use crate::api::running::Running;
use crate::support::eventually;

/// Each metric's count of queries, once it is checked that it has a time exactly if it has any.
fn queries(server: &Running, asker: Asker<'_>) -> Value {
    let rows = asker.data(server, "status/usage", &[]);
    let count = |row: &Value| {
        assert_eq!(row["last_queried"].is_null(), row["queries"] == 0, "{row}");
        (row["value"].as_str().unwrap().to_owned(), row["queries"].clone())
    };
    Value::Object(rows.as_array().unwrap().iter().map(count).collect())
}

#[test]
fn usage_is_by_any_label_and_by_name_it_counts_queries() {
    let home = home("");
    let server = serve(&home, &[]);
    let series = ["up{namespace=shop-a}", "up{namespace=shop-b}", "up{team=bank}"];
    let others = ["carts{namespace=shop-a}", "coins{team=bank}", "unread{team=bank}"];
    assert_eq!(OPERATOR.write(&server, &[series, others].concat()), 204);

    let by_team = OPERATOR.data(&server, "status/usage", &[("by", "team"), ("match[]", "up")]);
    let figures =
        |row: &Value| json!([row["value"], row["series"], row["samples"], row.get("queries")]);
    let found = Value::from_iter(by_team.as_array().unwrap().iter().map(figures));
    assert_eq!(found, json!([["", 2, 2, null], ["bank", 1, 1, null]]));
    assert_eq!(
        OPERATOR.data(&server, "status/usage", &[("limit", "1")]).as_array().unwrap().len(),
        1
    );

    let before = Millis::now().as_seconds();
    for (asker, query) in [
        (SHOP, "up + up offset 1m"),
        (BANK, "up{job='none'}"),
        (BANK, "{__name__=~'c.*'}"),
        (OPERATOR, "unread{__ignore_usage__=''}"),
        (OPERATOR, "never_written"),
    ] {
        asker.data(&server, "query", &[("query", query)]);
    }
    OPERATOR.data(&server, "series", &[("match[]", "unread")]);
    OPERATOR.call(&server, "GET /federate", &[("match[]", "carts")]);
    assert_eq!(queries(&server, OPERATOR), json!({"up": 2, "carts": 1, "coins": 1, "unread": 0}));
    assert_eq!(queries(&server, SHOP), json!({"up": 1, "carts": 0}));
    let last =
        OPERATOR.data(&server, "status/usage", &[("match[]", "up")])[0]["last_queried"].take();
    assert!((before..=Millis::now().as_seconds()).contains(&last.as_f64().unwrap()));
}

#[test]
fn a_rule_counts_as_use_and_uses_outlast_a_crash_and_a_stop() {
    let home = home("");
    let server = serve(&home, &[]);
    assert_eq!(OPERATOR.write(&server, &["asked{team=bank}", "ruled"]), 204);
    BANK.data(&server, "query", &[("query", "asked")]);
    eventually("the counts to be saved", || home.path("data/queried.json").exists());
    drop(server);

    let mut server = serve(&home, &[]);
    BANK.data(&server, "query", &[("query", "asked")]);
    server.signal(Signal::TERM);
    assert!(server.wait().success());

    let rule = "groups: [{name: g, interval: 1s, rules: [{alert: A, expr: ruled > 1}]}]";
    home.put("rules.yml", rule);
    home.put("config.yml", &format!("{}rule_files: [rules.yml]", super::CONFIG));
    let server = serve(&home, &[]);
    assert_eq!(queries(&server, BANK), json!({"asked": 2}));
    eventually("the rule to count", || queries(&server, OPERATOR)["ruled"] != 0);

    for endpoint in ["delete_series", "clean_tombstones"] {
        let request = format!("POST /api/v1/admin/tsdb/{endpoint}");
        assert_eq!(OPERATOR.call(&server, &request, &[("match[]", "asked")]).0, 204);
    }
    let saved = std::fs::read_to_string(home.path("data/queried.json")).unwrap();
    assert!(saved.contains("ruled") && !saved.contains("asked"), "{saved}");
}
