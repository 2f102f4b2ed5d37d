use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::*;
use crate::model::{Labels, Millis, Steps, TimeRange};
use crate::promql::parse_selector;

/// Three series of `up`.
struct Targets;

type Answer<T> = Result<Vec<T>, DatasourceError>;

impl Datasource for Targets {
    fn label_values(&self, label: &str, series: Option<&str>, range: TimeRange) -> Answer<String> {
        let found = self.series(series.unwrap_or("up"), range)?;
        let values = found.iter().map(|labels| labels.get(label).to_owned());
        Ok(values.filter(|value| !value.is_empty()).collect())
    }

    fn label_names(&self, _: Option<&str>, _: TimeRange) -> Answer<String> {
        Ok(vec!["host".into(), "job".into()])
    }

    fn series(&self, selector: &str, _: TimeRange) -> Answer<Labels> {
        let matchers = parse_selector(selector)?;
        let all = [("api", "a.10:80"), ("api", "a.9:80"), ("db", "b:5432")]
            .map(|(job, host)| Labels::from([("__name__", "up"), ("job", job), ("host", host)]));
        let is_wanted = |own: &Labels| matchers.iter().all(|m| m.matches(own.get(m.name())));
        Ok(all.into_iter().filter(is_wanted).collect())
    }

    fn query_result(&self, query: &str, _: Millis) -> Answer<(Option<Labels>, f64)> {
        Ok(self.series(query, TimeRange::ALL)?.into_iter().map(|own| (Some(own), 1.0)).collect())
    }
}

fn view(hours: i64) -> View {
    View::of(TimeRange::new(Millis::seconds(7), Millis::hours(hours) + Millis::seconds(7)))
}

fn open(dashboard: &Value, view: &View) -> Opened {
    parse(&dashboard.to_string(), "-").unwrap().dashboards[0].open(view, &Targets)
}

fn filled(text: &str, variables: Value) -> String {
    let dashboard =
        json!({"templating": {"list": variables}, "panels": [{"targets": [{"expr": text}]}]});
    let Opened { mut requests, warnings } = open(&dashboard, &view(1));
    assert_eq!(warnings, [""; 0]);
    requests.remove(0).text
}

fn texts(contents: &Contents) -> Vec<String> {
    let opened = contents.dashboards.iter().flat_map(|own| own.open(&view(1), &Targets).requests);
    opened.map(|request| request.text).collect()
}

#[test]
fn a_list_may_have_comments_and_any_line_ending() {
    let contents = parse("{job=\"a\"}\r\n\r\n# up\r  sum(up) \n", "list").unwrap();
    assert_eq!(texts(&contents), ["{job=\"a\"}", "sum(up)"]);
}

#[test]
fn rules_are_found_in_every_document_whatever_the_file_is_called() {
    let text = "groups:\n- name: g\n  rules:\n  - alert: Down\n    expr: |\n      up == 0\n\
        ---\nspec:\n  groups:\n  - rules:\n    - {record: one, expr: 1}\n";
    let contents = parse(text, "a.rules").unwrap();
    assert_eq!(texts(&contents), ["up == 0", "1"]);
    assert_eq!(contents.dashboards[0].queries[1].title.as_deref(), Some("one"));
}

#[test]
fn rules_may_share_one_anchor_but_aliases_may_not_multiply() {
    let first = "groups:\n- rules:\n  - {expr: up, labels: &shared {team: a}}\n";
    let text = first.to_owned() + &"  - {expr: up, labels: *shared}\n".repeat(500);
    assert_eq!(texts(&parse(&text, "r.yml").unwrap()).len(), 501);

    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", format!("*l{},", n - 1).repeat(10));
    let text = format!("l0: &l0 {}\n", "x".repeat(10_000)) + &String::from_iter((1..10).map(level));
    assert!(parse(&text, "r.yml").is_err());
}

#[test]
fn a_broken_file_is_refused_and_not_read_as_a_list() {
    assert!(parse(r#"{"panels": [{"expr": "up"}"#, "-").is_err());
    let map = json!({"kind": "ConfigMap", "data": {"a.json": "{\"expr\": "}}).to_string();
    assert!(parse(&map, "m.yaml").unwrap_err().to_string().starts_with("in \"a.json\""));
}

#[test]
fn other_datasources_hidden_queries_and_library_panels_are_left_out() {
    let dashboard = json!({"dashboard": {
        "__inputs": [{"name": "DS_LOGS", "type": "datasource", "pluginId": "loki"}],
        "__elements": {"held": {"model": {"targets": [{"expr": "held"}]}}},
        "templating": {"list": [{"name": "logs", "type": "datasource", "query": "loki"}]},
        "panels": [
            {"type": "row", "panels": [{"targets": [{"expr": "a"}, {"expr": "b", "hide": true}]}]},
            {"datasource": {"type": "loki"}, "targets": [{"expr": "x"}]},
            {"datasource": "${DS_LOGS}", "targets": [{"expr": "x"}]},
            {"targets": [{"expr": "x", "datasource": {"uid": "$logs"}}, {"expr": ""}]},
            {"libraryPanel": {"uid": "held"}},
            {"libraryPanel": {"uid": "u", "name": "Errors"}},
        ],
    }});
    let contents = parse(&dashboard.to_string(), "-").unwrap();
    assert_eq!((texts(&contents), contents.foreign), (vec!["held".into(), "a".into()], 3));
    assert_eq!(contents.left_out, ["the library panel \"Errors\""]);
}

#[test]
fn each_dashboard_inside_kubernetes_objects_keeps_its_own_variables() {
    let dashboard = |value: &str| {
        let variables = json!({"list": [{"name": "v", "type": "constant", "query": value}]});
        json!({"title": value, "templating": variables, "panels": [{"targets": [{"expr": "$v"}]}]})
            .to_string()
    };
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(dashboard("c").as_bytes()).unwrap();
    let packed = BASE64_STANDARD.encode(gzip.finish().unwrap());
    let list = json!({"items": [
        {"kind": "ConfigMap", "data": {"a.json": dashboard("a"), "run.sh": "expr 1 + 1"}},
        {"kind": "GrafanaDashboard", "spec": {"json": dashboard("b")}},
        {"kind": "GrafanaDashboard", "spec": {"gzipJson": packed}},
        {"kind": "GrafanaDashboard", "metadata": {"name": "far"}, "spec": {"grafanaCom": {"id": 1}}},
    ]});
    let contents = parse(&list.to_string(), "all.yaml").unwrap();
    assert_eq!(texts(&contents), ["a", "b", "c"]);
    assert_eq!(contents.dashboards[2].title.as_deref(), Some("c"));
    assert_eq!(contents.left_out, ["the dashboard \"far\", which its grafanaCom gives"]);
}

#[test]
fn schema_two_has_its_variables_repeats_and_kinds_of_datasource() {
    let query =
        |group: &str, spec: Value| json!({"kind": "DataQuery", "group": group, "spec": spec});
    let ask = |query: Value| json!({"kind": "PanelQuery", "spec": {"refId": "A", "query": query}});
    let queries = [
        ask(query("prometheus", json!({"expr": "up{job=\"$job\"}[$__interval]"}))),
        ask(query("loki", json!({"expr": "x"}))),
        ask(json!({"kind": "loki", "spec": {"expr": "x"}})),
    ];
    let data = json!({"spec": {"queries": queries, "queryOptions": {"interval": "2m"}}});
    let dashboard = json!({"apiVersion": "dashboard.grafana.app/v2beta1", "spec": {
        "elements": {
            "p": {"kind": "Panel", "spec": {"title": "P", "data": data}},
            "q": {"kind": "LibraryPanel", "spec": {"libraryPanel": {"name": "L", "uid": "u"}}},
        },
        "layout": {"spec": {"items": [{"spec": {"element": {"name": "p"}, "repeat": {"value": "job"}}}]}},
        "variables": [{"kind": "QueryVariable", "spec": {
            "name": "job", "includeAll": true, "sort": "alphabeticalDesc",
            "query": query("prometheus", json!({"query": "label_values(job)"})),
        }}],
    }});
    let contents = parse(&dashboard.to_string(), "-").unwrap();
    assert_eq!(texts(&contents), ["up{job=\"db\"}[120s]", "up{job=\"api\"}[120s]"]);
    assert_eq!((contents.foreign, contents.left_out.len()), (2, 1));
}

#[test]
fn every_spelling_and_format_is_filled_and_capture_groups_are_not() {
    let variables = json!([
        {"name": "one", "type": "textbox", "query": "a\"b"},
        {"name": "two", "type": "custom", "multi": true, "query": "a.b, C : c, d",
         "current": {"value": ["a.b", "c"]}},
    ]);
    for (text, expected) in [
        ("$one ${one} [[one]] ${one:raw} $1 $ones", r#"a\"b a\"b a\"b a"b $1 $ones"#),
        ("$two ${two:regex} ${two:pipe} [[two:csv]]", r"(a\\.b|c) (a\.b|c) a.b|c a.b,c"),
        ("${two:doublequote} ${two:glob}", r#""a.b","c" {a.b,c}"#),
        ("$__from ${__to:date:seconds} $__range $__range_s", "7000 3607 3600s 3600"),
    ] {
        assert_eq!(filled(text, variables.clone()), expected);
    }
    assert_eq!(unfilled("$1 $ones"), Some("ones"));
}

#[test]
fn a_variable_selects_what_grafana_would() {
    let hosts = "label_values(up, host)";
    for (variable, expected) in [
        (json!({"query": hosts}), "a.10:80"),
        (json!({"query": hosts, "sort": 7}), "a.9:80"),
        (json!({"query": hosts, "current": {"value": "b:5432"}}), "b:5432"),
        (json!({"query": hosts, "current": {"value": "gone"}}), "a.10:80"),
        (json!({"query": "label_values(up, cluster)", "current": {"value": "gone"}}), ""),
        (json!({"query": "label_values(job)", "includeAll": true}), "(api|db)"),
        (json!({"query": hosts, "includeAll": true, "allValue": ".+"}), ".+"),
        (json!({"query": hosts, "regex": "/(.*):5/"}), "b"),
        (json!({"query": hosts, "regex": "b.*"}), "b:5432"),
        (json!({"query": "query_result(up)", "regex": "/{host=\"(?<value>b[^\"]*)/"}), "b:5432"),
        (json!({"query": "query_result(up)", "regex": r"/\} 1 (\d+)/"}), "3607000"),
        (json!({"query": "metrics(^u)"}), "up"),
        (json!({"type": "interval", "query": "1m", "current": {"value": "$__auto"}}), "2m"),
    ] {
        let mut variable = variable;
        variable["name"] = "v".into();
        assert_eq!(filled("$v", json!([variable])), expected, "{variable}");
    }
}

#[test]
fn a_variable_may_depend_on_a_later_one_on_an_input_or_on_a_given_value() {
    let dashboard = json!({
        "__inputs": [{"name": "VAR_JOB", "type": "constant", "value": "db"}],
        "templating": {"list": [
            {"name": "host", "query": "label_values(up{job=\"$job\"}, host)"},
            {"name": "job", "type": "constant", "query": "${VAR_JOB}"},
        ]},
        "panels": [{"targets": [{"expr": "$host"}]}],
    });
    assert_eq!(open(&dashboard, &view(1)).requests[0].text, "b:5432");
    let given = View { variables: vec![("job".into(), "api".into())], ..view(1) };
    assert_eq!(open(&dashboard, &given).requests[0].text, "a.10:80");
}

#[test]
fn a_variable_whose_choices_cannot_be_had_keeps_its_value_and_says_so() {
    let variable =
        json!({"name": "v", "query": "up", "regex": "/(?!a)/", "current": {"value": "kept"}});
    let dashboard =
        json!({"templating": {"list": [variable]}, "panels": [{"targets": [{"expr": "$v"}]}]});
    let opened = open(&dashboard, &view(1));
    assert_eq!((&*opened.requests[0].text, opened.warnings.len()), ("kept", 1));
}

#[test]
fn steps_come_from_the_ladder_and_the_panels_settings() {
    let request = |hours, mut panel: Value, mut target: Value| {
        target["expr"] = "$__interval $__rate_interval".into();
        panel["targets"] = json!([target]);
        open(&json!({"panels": [panel]}), &view(hours)).requests.remove(0)
    };
    for (hours, panel, target, expected) in [
        (1, json!({}), json!({}), "15s 60s"),
        (24, json!({}), json!({}), "60s 75s"),
        (168, json!({}), json!({}), "600s 615s"),
        (720, json!({}), json!({}), "1800s 1815s"),
        (1, json!({"interval": "1m"}), json!({}), "60s 75s"),
        (1, json!({"maxDataPoints": 10}), json!({}), "300s 315s"),
        (1, json!({}), json!({"interval": "1m"}), "60s 240s"),
        (1, json!({}), json!({"intervalFactor": 2}), "30s 60s"),
    ] {
        assert_eq!(request(hours, panel, target).text, expected);
    }
    let steps = Steps::between(Millis::ZERO, Millis::hours(1), Millis::seconds(15));
    assert_eq!(request(1, json!({}), json!({})).when, When::Range(steps));
    let instant = request(1, json!({}), json!({"instant": true}));
    assert_eq!(instant.when, When::Instant(Millis::seconds(3607)));
}
