//! Reading rule files, and `promgrid check rules`.

use std::sync::Arc;

use promgrid::model::{Features, Millis};
use promgrid::rules::unit_test::{Simulation, notation};
use promgrid::rules::{Origin, Reading};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::api::running::Home;

const MANIFEST: &str = "\
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: NAME, namespace: shop, labels: {role: alerts}}
spec:
  groups:
    - name: g
      partial_response_strategy: warn
      rules:
        - alert: Down
          expr: |
            sum(up)
              == 0
          for: 90s
          labels: {priority: 1}
";

#[test]
fn manifests_are_read_however_they_were_saved() {
    let two = [MANIFEST.replace("NAME", "a"), MANIFEST.replace("NAME", "b")].join("---\n");
    let home = Home::with(&[("f.yml", &format!("\u{feff}---\n{two}\n\n").replace('\n', "\r\n"))]);
    let groups = Reading::default().read(&home.path("f.yml")).unwrap();
    assert!(groups[0].file.ends_with("f.yml#shop/a") && groups[1].file.ends_with("f.yml#shop/b"));
    let rule = &groups[1].rules[0];
    assert_eq!((&*rule.query, &*rule.labels["priority"]), ("sum(up) == 0", "1"));
    assert_eq!(rule.alerting.as_ref().unwrap().hold, Millis::seconds(90));

    let list = "{kind: List, items: [{kind: PrometheusRule, spec: {groups: [{name: g}]}}]}";
    assert_eq!(Reading::default().parse("f", list).unwrap().len(), 1);
    assert!(Reading::default().parse("f", "# nothing yet\n").unwrap().is_empty());
}

#[test]
fn every_fault_is_named_with_its_line() {
    let cases = [
        ("{record: a, alert: b, expr: 1}", "exactly one of `record` and `alert`"),
        ("{record: a}", "`expr` must be set"),
        ("{record: a, expr: 'up +'}", "could not parse expression"),
        ("{record: a, expr: 1, for: 1m}", "cannot have `for`"),
        ("{record: 'a{b}', expr: 1}", "braces"),
        ("{record: a, expr: 1, labels: {__name__: b}}", "invalid label name"),
        ("{alert: a, expr: 1, fro: 1m}", "unknown field \"fro\""),
        ("{alert: a, expr: 1, labels: {b: '{{ $label.c }}'}}", "undefined variable \"$label\""),
        ("{alert: a, expr: 1, labels: {b: '{{ if 1 }}{{ $x := 1 }}{{ end }}{{ $x }}'}}", "\"$x\""),
        ("{alert: a, expr: 1, annotations: {b: '{{ humanise 1 }}'}}", "\"humanise\" not defined"),
        ("{alert: a, expr: 1, annotations: {b: '{{ if 1 }}c'}}", "`end` is missing"),
        ("{alert: a, expr: 1, annotations: {b: 'c{{ end }}d'}}", "is stray"),
        ("{alert: a, expr: 1, annotations: {b: 'c{{ else }}d'}}", "is stray"),
    ];
    let rules = String::from_iter(cases.map(|(rule, _)| format!("  - {rule}\n")));
    let text = format!("groups:\n- name: g\n  rules:\n{rules}- name: g\n");
    let faults = Reading::default().parse("f", &text).err().unwrap().0;
    assert_eq!(faults.len(), cases.len() + 1, "{faults:#?}");
    for ((line, (_, cause)), fault) in (4..).zip(cases).zip(&faults) {
        assert!(fault.starts_with(&format!("f:{line}: ")) && fault.contains(cause), "{fault}");
    }
    assert!(faults[cases.len()].contains("repeated"));
}

#[test]
fn check_rules_has_the_exit_statuses_of_promtool() {
    let home = Home::with(&[
        ("twice.yml", "groups: [{name: g, rules: [{record: a, expr: 1}, {record: a, expr: 2}]}]"),
        ("extra.yml", "groups: [{name: g, owner: me, rules: []}]"),
    ]);
    for (args, status) in [
        ("twice.yml", 0),
        ("twice.yml --lint-fatal", 3),
        ("twice.yml --lint-fatal --lint=none", 0),
        ("twice.yml extra.yml --lint-fatal", 1),
        ("extra.yml --ignore-unknown-fields", 0),
        ("missing.yml", 1),
    ] {
        let output = home.command(&["check", "rules"]).args(args.split(' ')).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{args}");
    }
}

fn mutated(text: &str, random: &mut StdRng) -> String {
    let mut characters = Vec::from_iter(text.chars());
    for _ in 0..random.random_range(1..3) {
        let [at, from] = [0; 2].map(|_| random.random_range(0..characters.len()));
        match random.random_range(0..3) {
            0 => characters[at] = characters[from],
            1 => characters.insert(at, characters[from]),
            _ => characters.insert(at, ['é', '9', '-', '.', '%', '0'][from % 6]),
        }
    }
    characters.into_iter().collect()
}

#[test]
fn no_mutation_of_a_template_or_a_series_panics() {
    let mut random = StdRng::seed_from_u64(26);
    let seed = Reading::default().parse("f", include_str!("scripts/templates.rules.yml")).unwrap();
    let texts = Vec::from_iter(seed[0].rules[0].alerting.as_ref().unwrap().annotations.values());
    let groups = Vec::from_iter((0..600).filter_map(|round| {
        let text = mutated(texts[round % texts.len()], &mut random);
        let rule = serde_json::json!({"alert": "A", "expr": "1", "annotations": {"a": text}});
        let file = format!("groups: [{{name: g, labels: {{n: {round}}}, rules: [{rule}]}}]");
        Some(Arc::new(Reading::default().parse("f", &file).ok()?.remove(0)))
    }));
    assert!(groups.len() > 100, "only {} mutations parse", groups.len());
    let mut simulation =
        Simulation::new(&groups, Origin::default(), Millis(1), Features::default()).unwrap();
    simulation.advance(&[], Millis::ZERO).unwrap();
    assert_eq!(simulation.firing("A").count(), groups.len());
    // A panic in a function would be caught, and shown as the template's error.
    simulation.firing("A").for_each(|it| assert!(!it.annotations["a"].contains("panic"), "{it:?}"));

    let series =
        "1+2x3 _x2 stale -1e3 {{schema:1 offset:-3 buckets:[1 2] sum:3}}+{{buckets:[1]}}x2";
    let parsed = (0..2000).filter(|_| notation::points(&mutated(series, &mut random)).is_ok());
    assert!(parsed.count() > 100);
    let file = include_str!("scripts/semantics.rules.yml");
    let parsed =
        (0..100).filter(|_| Reading::default().parse("f", &mutated(file, &mut random)).is_ok());
    assert!(parsed.count() > 5);
}
