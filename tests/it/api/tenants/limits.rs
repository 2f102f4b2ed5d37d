//! Limits and turns, and the queries that run.

use std::io::Read;
use std::net::TcpStream;

use promgrid::ingest::{Encoder, Version};
use promgrid::model::Millis;
use serde_json::{Value, json};

use super::{Asker, BANK, CONFIG, OPERATOR, SHOP, home, serve};
use crate::api::running::{Home, Running};
use crate::support::{eventually, labels};

/// Each of its windows must be walked whole, which takes minutes.
const ENDLESS: &str = "sum(double_exponential_smoothing(m[1d],0.5,0.5))";
/// The planner takes it for heavy, and it ends soon.
const HEAVY: [(&str, &str); 5] =
    [("query", "sum(m)"), ("start", "0"), ("end", "11000"), ("step", "1"), ("summaries", "off")];

fn filled(home: &Home, flags: &[&str]) -> Running {
    let (server, mut request) = (serve(home, flags), Encoder::new(Version::V1));
    for series in 0..2000 {
        let name = labels(&format!("m{{namespace=shop-a, team=bank, i={series}}}"));
        request.floats(&name, (0..50).map(|index| (Millis(index), (index * series) as f64)));
    }
    assert_eq!(OPERATOR.send(&server, &mut request), 204);
    server
}

fn start_endless(server: &Running, token: &str) -> TcpStream {
    server.connect(&format!(
        "GET /api/v1/query_range?query={ENDLESS}&start=0&end=11000&step=1 HTTP/1.0\r\n\
         Authorization: Bearer {token}\r\nX-Dashboard-Uid: board\r\nX-Panel-Id: 7\r\n\r\n"
    ))
}

fn heavy_lane(server: &Running) -> [f64; 2] {
    let gauge = |state| format!("promgrid_queries_{state}{{lane=\"heavy\"}}");
    ["running", "waiting"].map(|state| OPERATOR.metric(server, &gauge(state)))
}

fn active(server: &Running, asker: Asker<'_>) -> Vec<Value> {
    asker.data(server, "status/active_queries", &[]).as_array().unwrap().clone()
}

#[test]
fn a_tenant_runs_no_more_queries_than_its_limit() {
    let home = home("");
    let server = filled(&home, &[]);
    let _clients = [(); 5].map(|()| start_endless(&server, "shop"));
    let waiting = || OPERATOR.metric(&server, r#"promgrid_tenant_queries_waiting{tenant="shop"}"#);
    eventually("the limit", || waiting() == 3.0 && heavy_lane(&server) == [2.0, 0.0]);

    home.put("config.yml", &CONFIG.replace("query_concurrency: 2", "query_concurrency: 3"));
    assert!(server.reload());
    eventually("the new limit", || waiting() == 2.0 && heavy_lane(&server) == [3.0, 0.0]);
}

#[test]
fn a_tenant_that_fills_the_heavy_lane_holds_up_no_other() {
    let home = home("");
    let server = filled(&home, &["--query.max-concurrency=2"]);
    let _clients = [(); 4].map(|()| start_endless(&server, "bank"));
    eventually("a full lane", || heavy_lane(&server) == [1.0, 3.0]);
    let plan = SHOP.data(&server, "explain", &HEAVY);
    assert!(plan["chosen"]["cost"].as_f64().unwrap() > 20e6, "{}", plan["chosen"]["cost"]);
    SHOP.data(&server, "query_range", &HEAVY);
    assert_eq!(heavy_lane(&server), [1.0, 3.0]);
}

#[test]
fn a_heavy_rule_runs_while_clients_fill_their_lanes() {
    let home = home("rule_files: [rules.yml]");
    let rule = "count(sum_over_time(m[3h:1s] @ 0)) > 1e9";
    home.put("rules.yml", "groups: []");
    let server = filled(&home, &["--query.max-concurrency=2"]);
    let _clients = [(); 3].map(|()| start_endless(&server, "all"));
    eventually("a full lane", || heavy_lane(&server) == [1.0, 2.0]);
    let rules =
        format!("groups: [{{name: g, interval: 1s, rules: [{{alert: A, expr: '{rule}'}}]}}]");
    home.put("rules.yml", &rules);
    assert!(server.reload());
    let rule = || OPERATOR.data(&server, "rules", &[])["groups"][0]["rules"][0].take();
    eventually("the rule to be evaluated", || rule()["health"] == "ok");
    assert_eq!(heavy_lane(&server), [1.0, 2.0]);
}

#[test]
fn a_tenant_has_no_more_memory_than_its_limit() {
    let home = home("");
    home.put("config.yml", &CONFIG.replace("query_concurrency: 2", "query_memory: 1MiB"));
    let server = filled(&home, &[]);
    let hungry = [("query", "quantile(0.5,m)"), ("start", "0"), ("end", "200"), ("step", "1")];
    let (status, body) = SHOP.call(&server, "GET /api/v1/query_range", &hungry);
    assert!(status == 422 && body.contains("tenant's query_memory"), "{body}");
    BANK.data(&server, "query_range", &hungry);
    let failures = |tenant| format!(r#"promgrid_tenant_query_failures_total{{tenant="{tenant}"}}"#);
    assert_eq!(["shop", "bank"].map(|own| OPERATOR.metric(&server, &failures(own))), [1.0, 0.0]);
}

#[test]
fn a_tenant_past_its_series_limit_takes_no_room_from_another() {
    let home = home("");
    home.put("config.yml", &CONFIG.replace("query_concurrency: 2", "active_series: 100"));
    let server = serve(&home, &[]);
    // A shared Prometheus sends them, with no tenant's token.
    let flood = Vec::from_iter((0..300).map(|id| format!("m{{namespace=shop-a, id={id}}}")));
    assert_eq!(OPERATOR.write(&server, &Vec::from_iter(flood.iter().map(String::as_str))), 400);
    assert_eq!(OPERATOR.write(&server, &["m{team=bank}"]), 204);
    let series = |tenant| format!(r#"promgrid_tenant_active_series{{tenant="{tenant}"}}"#);
    assert!((100.0..=110.0).contains(&OPERATOR.metric(&server, &series("shop"))));
    assert_eq!(OPERATOR.metric(&server, &series("bank")), 1.0);
}

#[test]
fn a_running_query_is_listed_for_its_own_tenant_and_can_be_cancelled() {
    let home = home("");
    let server = filled(&home, &["--query.log-slower-than=1ms"]);
    let mut client = start_endless(&server, "shop");
    eventually("the query to run", || heavy_lane(&server) == [1.0, 0.0]);
    let listed = &active(&server, OPERATOR)[0];
    let address = client.local_addr().unwrap().to_string();
    assert_eq!(
        ["query", "client", "tenant", "dashboard", "panel"].map(|name| &listed[name]),
        [ENDLESS, &address, "shop", "board", "7"]
    );
    assert_eq!([active(&server, SHOP).len(), active(&server, BANK).len()], [1, 0]);

    let id = listed["id"].to_string();
    let cancel =
        |asker: Asker<'_>| asker.call(&server, "POST /api/v1/admin/cancel_query", &[("id", &id)]).0;
    assert_eq!([cancel(BANK), cancel(SHOP)], [404, 204]);
    let mut reply = String::new();
    client.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.0 422") && reply.contains("canceled"), "{reply}");
    eventually("it to stop", || active(&server, OPERATOR).is_empty());
    let line = format!(r#"client="{address}" tenant="shop" dashboard="board" panel="7""#);
    eventually("its line", || server.log().contains("slow query") && server.log().contains(&line));
}

#[test]
fn a_query_that_its_client_leaves_is_logged_counted_and_charged() {
    let home = home("");
    let server = filled(&home, &[]);
    let client = start_endless(&server, "bank");
    eventually("the query to run", || heavy_lane(&server) == [1.0, 0.0]);
    drop(client);
    eventually("its count", || OPERATOR.metric(&server, "promgrid_abandoned_queries_total") == 1.0);
    assert!(server.log().contains("abandoned query") && server.log().contains(ENDLESS));
    assert_eq!(BANK.data(&server, "status/top_queries", &[])[0]["query"], ENDLESS);
}

#[test]
fn top_queries_add_up_their_runs_and_come_costliest_first() {
    let home = home("");
    let server = filled(&home, &[]);
    let costly = [("query", "sum(sum_over_time(m[1m]))"), ("time", "1"), ("summaries", "off")];
    for parameters in [&[("query", "1")][..], &costly, &costly] {
        SHOP.data(&server, "query", parameters);
    }
    let top = OPERATOR.data(&server, "status/top_queries", &[]);
    let figures = |own: &Value| json!([own["query"], own["tenant"], own["count"], own["samples"]]);
    let expected = json!([[costly[0].1, "shop", 2, 2 * 2000 * 50], ["1", "shop", 1, 0]]);
    assert_eq!(Value::from_iter(top.as_array().unwrap().iter().map(figures)), expected);
    assert!(top[0]["cpu_seconds"].as_f64().unwrap() > 0.0);
    assert_eq!(BANK.data(&server, "status/top_queries", &[]), json!([]));
}
