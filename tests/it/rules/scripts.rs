//! `promgrid test rules`. `compat rules` holds the files in `scripts/` to `promtool` too.

use std::path::Path;

use promgrid::rules::unit_test::{self, Options};

use crate::api::running::Home;

#[test]
fn rules_and_templates_behave_as_in_prometheus() {
    for name in ["semantics.test.yml", "templates.test.yml"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/rules/scripts").join(name);
        let report = unit_test::run(&path, &Options::default());
        assert!(report.warnings.is_empty(), "{:?}", report.warnings);
        assert!(report.failures.is_empty(), "{}", report.failures.join("\n"));
    }
}

/// What `promgrid test rules` says of one test over one group.
fn run(group: &str, test: &str) -> Result<String, String> {
    let rules = format!("groups: [{{name: g, {group}}}]");
    let script = format!("rule_files: [rules.yml]\ntests: [{{{test}}}]");
    Home::with(&[("rules.yml", &rules), ("test.yml", &script)]).run(&["test", "rules", "test.yml"])
}

#[test]
fn the_newest_template_functions_are_there() {
    let text = "{{ toDuration 5400.5 }} {{ (toDuration 90).Minutes }} {{ now }} \
                {{ parseDuration \"-1m\" }} {{ urlQueryEscape \"a&b\" }}";
    let group = format!("rules: [{{alert: A, expr: 1, annotations: {{a: '{text}'}}}}]");
    let expected = "exp_annotations: {a: '1h30m0.5s 1.5 1.70000006e+09 -60 a%26b'}";
    let case = format!("{{alertname: A, eval_time: 1m, exp_alerts: [{{{expected}}}]}}");
    run(&group, &format!("start_timestamp: 1700000000, alert_rule_test: [{case}]")).unwrap();
}

#[test]
fn a_failure_shows_what_was_expected_and_what_came() {
    let test = "name: mine, input_series: [{series: 'm{a=\"1\"}', values: 1 2}], \
                promql_expr_test: [{expr: r, eval_time: 1m, exp_samples: [{labels: r, value: 3}]}]";
    let complaint = run("rules: [{record: r, expr: sum(m)}]", test).unwrap_err();
    for part in ["\"mine\"", "at 1m", "expected: {__name__=\"r\"} 3", "got: {__name__=\"r\"} 2"] {
        assert!(complaint.contains(part), "{complaint}");
    }
}

#[test]
fn a_rule_fails_past_its_limit_or_if_its_series_collide() {
    let input =
        "input_series: [{series: 'm{a=\"1\"}', values: 1}, {series: 'm{a=\"2\"}', values: 1}]";
    for (group, cause) in [
        ("limit: 1, rules: [{record: r, expr: m}]", "exceeded limit of 1 with 2 series"),
        ("limit: 1, rules: [{alert: A, expr: m}]", "exceeded limit of 1 with 2 alerts"),
        ("rules: [{record: r, expr: m, labels: {a: x}}]", "after applying rule labels"),
        ("rules: [{alert: A, expr: m, labels: {a: x}}]", "after applying alert labels"),
        ("rules: [{record: r, expr: 'm[1m]'}]", "not a vector or scalar"),
    ] {
        let complaint = run(group, input).unwrap_err();
        assert!(complaint.contains(cause), "{group}: {complaint}");
    }
    run("limit: 2, rules: [{record: r, expr: m}, {alert: A, expr: m}]", input).unwrap();
}

#[test]
fn a_template_without_end_is_cut_short() {
    for (text, cause) in [
        ("{{ range 2000000 }}0123456789{{ end }}", "bytes long"),
        ("{{ range 2000 }}{{ range 2000 }}{{ end }}{{ end }}", "budget exhausted"),
        ("{{ define \"a\" }}{{ template \"a\" }}{{ end }}{{ template \"a\" }}", "recursion limit"),
    ] {
        let group = format!("rules: [{{alert: A, expr: 1, annotations: {{a: '{text}'}}}}]");
        let complaint = run(&group, "alert_rule_test: [{alertname: A}]").unwrap_err();
        assert!(complaint.contains(cause), "{text}: {complaint}");
    }
}
