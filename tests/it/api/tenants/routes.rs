//! Every route of the router's own list, asked with a tenant's token.

use promgrid::api::{Access, Role, Route, routes};
use promgrid::ingest::messages::read::{Query, ReadRequest};
use promgrid::ingest::{Encoder, Points, Version};
use promgrid::model::{Exemplar, Matcher, Metadata, MetricKind, Millis};
use prost::Message;
use serde_json::json;

use super::{Asker, BANK, OPERATOR, SHOP, home, serve};
use crate::api::running::Running;
use crate::support::{eventually, labels};

/// They concern all series.
const REFUSED: [&str; 6] = [
    "/metrics",
    "/api/v1/grids",
    "/api/v1/rules/backfill",
    "/api/v1/admin/tsdb/clean_tombstones",
    "/api/v1/admin/tsdb/snapshot",
    "/-/reload",
];
/// They hold times, ports, costs or sizes, which differ between any two servers.
const UNEQUAL: [&str; 5] = [
    "/api/v1/explain",
    "/api/v1/status/runtimeinfo",
    "/api/v1/status/flags",
    "/api/v1/status/top_queries",
    "/api/v1/status/usage",
];

fn is_for_senders(route: &Route) -> bool {
    route.access == Access::Needs(Role::Write) && !REFUSED.contains(&route.path)
}

/// Each series gets samples, an exemplar and help, all marked with `mark`.
fn fill(server: &Running, sender: Asker<'_>, mark: &str, series: &[&str], now: Millis) {
    let mut request = Encoder::new(Version::V1);
    let about = Metadata { kind: MetricKind::Gauge, help: mark.into(), unit: String::new() };
    for name in series {
        let exemplar = Exemplar { labels: labels(&format!("{{{mark}=1}}")), time: now, value: 1.0 };
        let points = Points { exemplars: vec![exemplar], ..Points::default() };
        request.series(&labels(name), &points, Some(&about));
        let every = if mark == "own" { 30 } else { 7 };
        let times = (0..400).rev().map(|back| now - Millis::seconds(back * every));
        request.floats(&labels(name), times.map(|time| (time, name.len() as f64)));
    }
    assert_eq!(sender.send(server, &mut request), 204);
}

fn ask(
    server: &Running,
    asker: Asker<'_>,
    route: Route,
    query: &str,
    now: Millis,
) -> (u16, String) {
    if route.path == "/api/v1/read" {
        let matchers = vec![(&Matcher::equal("job", "web")).into()];
        let queries = vec![Query { start: 0, end: now.0, matchers }];
        let request = ReadRequest { queries, response_types: Vec::new() }.encode_to_vec();
        let request = snap::raw::Encoder::new().compress_vec(&request).unwrap();
        let (status, body) = asker.post(server, route.path, "application/x-protobuf", &request);
        let body = snap::raw::Decoder::new().decompress_vec(&body).unwrap_or(body);
        return (status, body.escape_ascii().to_string());
    }
    let [start, end] = [now - Millis::minutes(40), now].map(|time| time.as_seconds().to_string());
    let parameters = [
        ("query", query),
        ("match[]", "{job=~'.+'}"),
        ("start", &start),
        ("end", &end),
        ("time", &end),
        ("step", "60"),
        ("by", "namespace"),
        ("id", "0"),
    ];
    // Without a selector, these list all that there is.
    let lists_all = route.path.contains("/label") || route.path.contains("/status/");
    let request = format!("{} {}", route.methods[0], route.path.replace("{name}", "namespace"));
    asker.call(server, &request, if lists_all { &[] } else { &parameters })
}

#[test]
fn no_route_tells_a_tenant_whether_others_exist() {
    let now = Millis::now().floor(Millis::minutes(1));
    let homes = [(); 2].map(|()| home("grids: [{metric: up, labels: [namespace, secret_label]}]"));
    let [shared, alone] = homes.each_ref().map(|home| serve(home, &[]));
    let own = [
        "up{namespace=shop-a, job=web, instance=a}",
        "up{namespace=shop-b, job=web}",
        "carts{namespace=shop-a, job=web}",
    ];
    let others = [
        "up{namespace=secret-vault, job=web, instance=a, secret_label=1}",
        "target_info{namespace=secret-vault, job=web, instance=a, secret_info=1}",
        "secret_metric{job=secret-job}",
    ];
    fill(&alone, SHOP, "own", &own, now);
    fill(&shared, SHOP, "own", &own, now);
    fill(&shared, BANK, "secret_mark", &others, now);
    BANK.data(&shared, "query", &[("query", "secret_metric")]);
    OPERATOR.data(&shared, "query", &[("query", "up{secret_label='1'}")]);
    let explain = routes().find(|route| route.path == "/api/v1/explain").unwrap();
    let queries = [
        "{job=~'.+'}",
        "sum by (namespace) (up)",
        "info(up)",
        "count_over_time(count({job=~'.+'} offset 1m)[5m:1m])",
        // The error of a failed join shows the series.
        "up * on () up{instance='a'} or carts * on () up",
    ];
    eventually("a grid that names others' labels", || {
        ask(&shared, OPERATOR, explain, queries[1], now).1.contains("secret_label")
    });
    assert!(ask(&shared, SHOP, explain, queries[1], now).1.contains(r#""grid":"shared""#));

    let mut shown_to_the_operator = Vec::new();
    for route in routes() {
        if is_for_senders(&route) {
            continue;
        }
        let takes_queries = route.path.contains("/query") || route.path == explain.path;
        for query in &queries[..if takes_queries { queries.len() } else { 1 }] {
            if route.access != Access::Needs(Role::Admin)
                && ask(&shared, OPERATOR, route, query, now).1.contains("secret")
            {
                shown_to_the_operator.push(route.path);
            }
            let [with, without] = [&shared, &alone].map(|own| ask(own, SHOP, route, query, now));
            let context = format!("{} {query}: {with:?}", route.path);
            assert_eq!(with.0 == 403, REFUSED.contains(&route.path), "{context}");
            assert!(!with.1.contains("secret") || route.path.starts_with("/page/"), "{context}");
            assert_eq!(with.0, without.0, "{context}");
            assert!(UNEQUAL.contains(&route.path) || with == without, "{context}\n{without:?}");
        }
    }
    // So the requests above were such as could have shown something.
    for path in [
        "/api/v1/query",
        "/api/v1/query_range",
        "/api/v1/profile",
        "/api/v1/read",
        "/api/v1/labels",
        "/api/v1/label/{name}/values",
        "/api/v1/series",
        "/api/v1/query_exemplars",
        "/api/v1/metadata",
        "/federate",
        "/api/v1/status/tsdb",
        "/api/v1/status/top_queries",
        "/api/v1/status/usage",
    ] {
        assert!(shown_to_the_operator.contains(&path), "{path}");
    }

    // The walk has deleted the tenant's last 40 minutes, and nobody else's.
    let time = now.as_seconds().to_string();
    let left =
        OPERATOR.data(&shared, "query", &[("query", "count by (team) (up)"), ("time", &time)]);
    assert_eq!(left["result"].as_array().unwrap().len(), 1);
    assert_eq!(left["result"][0]["metric"]["team"], "bank");
}

#[test]
fn no_route_lets_a_tenant_write_the_series_of_another() {
    let home = home("");
    let server = serve(&home, &[]);
    let senders = Vec::from_iter(routes().filter(is_for_senders));
    for (index, route) in senders.iter().enumerate() {
        for namespace in ["shop-a", "vault"] {
            let (metric, now) = (format!("m{index}"), Millis::now());
            if route.path == "/api/v1/write" {
                SHOP.write(&server, &[&format!("{metric}{{namespace={namespace}}}")]);
                continue;
            }
            let point = json!({
                "timeUnixNano": (now.0 * 1_000_000).to_string(),
                "asDouble": 1,
                "attributes": [{"key": "namespace", "value": {"stringValue": namespace}}],
            });
            let metrics = json!([{"name": metric, "gauge": {"dataPoints": [point]}}]);
            let request = json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]});
            SHOP.post(&server, route.path, "application/json", request.to_string().as_bytes());
        }
    }
    assert_eq!(OPERATOR.data(&server, "label/namespace/values", &[]), json!(["shop-a"]));
    let written = OPERATOR.data(&server, "series", &[("match[]", "{__name__=~'m.'}")]);
    assert_eq!(written.as_array().unwrap().len(), senders.len());
}
