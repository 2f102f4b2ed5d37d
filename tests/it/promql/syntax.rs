use promgrid::ir::{Aggregate, Intent, Node, Reduction, Window};
use promgrid::model::{Accuracy, Matcher};

use super::*;

#[test]
fn a_rate_sum_becomes_a_scan_and_two_aggregates() {
    let mut expected = Dag::default();
    let matchers = vec![Matcher::equal("__name__", "m"), Matcher::equal("a", "b")];
    let input = expected.add(Node::Scan { matchers });
    let window = Window { offset: Millis::hours(-1), ..Window::new(Millis::minutes(5)) };
    let reduction = Reduction::PerSeries(window);
    let input = expected.add(Node::Aggregate(Aggregate { input, reduction, intent: Intent::Rate }));
    let reduction = Reduction::By(vec!["job".into()]);
    expected.add(Node::Aggregate(Aggregate { input, reduction, intent: Intent::Sum }));
    assert_eq!(lower(r#"sum by (job) (rate(m{a="b"}[5m] offset -1h))"#), Ok(expected));
}

#[test]
fn different_spellings_give_one_dag() {
    for (written, plain) in [
        (
            "a or b unless c == d + e * f ^ g ^ h",
            "a or (b unless (c == (d + (e * (f ^ (g ^ h))))))",
        ),
        ("a - b - c atan2 d / e", "(a - b) - ((c atan2 d) / e)"),
        ("-a ^ b * +c", "(-(a ^ b)) * c"),
        ("a </ 1 + 2 > 3", "(a </ 3) > 3"),
        ("a offset 1m * 2", "(a offset 60) * 2"),
        ("a offset (1m) * 2", "a offset 2m"),
        ("a offset 0s offset 1m", "a offset 1m"),
        ("SUM(a) BY (y, x, x,) AND b", "sum by (x, y) (a) and b"),
        ("sum(sum) + by + offset{} + fill", r#"sum({"sum"}) + {"by"} + {"offset"} + {"fill"}"#),
        ("(a)or(b)and-c", "a or (b and -c)"),
        ("1_000 + 0x10 + 010 + .5e1 + 1m30s + 089", "1208"),
        (r#"m{a=~`\d+`, b='\'"\x41\101\u00e9\xc3\xa9'}"#, r#"m{b="'\"AAéé", a=~"\\d+"}"#),
        (r#"m{a=~".*", or="1", inf!="2"}"#, r#"{"m", "or"="1", "inf"!="2"}"#),
        ("rate((a:b[1m:])) # c\r\n", "rate(a:b[1m:1m])"),
        ("rate(a[2 * (10s + 20) ^ 1:min_of(5s, 9)])", "rate(a[1m:5s])"),
        ("a + fill_right(-1) fill_left(-1) b", "a + fill(-1) b"),
        ("clamp_min(round(a), 0) + hour()", "clamp(round(a, 1), 0, Inf) + hour(vector(time()))"),
        ("info(a, {})", r#"info(a, {__name__="target_info"})"#),
    ] {
        assert_eq!(lower(written).unwrap(), lower(plain).unwrap(), "{written}");
    }
}

#[test]
fn the_requests_own_end_counts_even_between_steps() {
    let lower = |text| promql::lower(text, &range_context()).unwrap().dag;
    assert_eq!(
        lower("rate(a[step() * 2] @ end() offset -range())"),
        lower("rate(a[20] @ 205 offset -105)")
    );
    assert_eq!(lower("start() + end() + step() + range()"), lower("420"));
}

#[test]
fn an_error_names_its_cause_and_its_place() {
    for (query, position, cause) in [
        ("sum(a", "1:6", "unclosed left parenthesis"),
        ("a)", "1:2", "unexpected right parenthesis ')'"),
        ("a +\n  * b", "2:3", "unexpected <op:*>"),
        ("a b", "1:3", r#"unexpected identifier "b""#),
        (
            r#"a{b="1" or c="2"}"#,
            "1:9",
            r#"unexpected identifier "or" in label matching, expected "," or "}""#,
        ),
        (r#"a{b=~"x", c=~"a)|(b"}"#, "1:11", "error parsing regexp: unexpected ): `a)|(b`"),
        (r#"a{b="\."}"#, "1:5", "unknown escape sequence U+002E '.'"),
        (r#"a + {b=""}"#, "1:5", "vector selector must contain at least one non-empty matcher"),
        (r#"a{"b"}"#, "1:1", r#"metric name must not be set twice: "a" or "b""#),
        ("a[1e30]", "1:3", "duration out of range"),
        ("a offset NaN", "1:10", "duration out of range"),
        ("a[0s]", "1:3", "duration must be greater than 0"),
        ("a[5m - 5m]", "1:3", "duration must be greater than 0"),
        ("a[5m / 0]", "1:6", "division by zero"),
        ("a[1.5m]", "1:3", r#"bad number or duration syntax: "1.5m""#),
        ("(a)[5m]", "1:4", "ranges only allowed for vector selectors"),
        ("a offset 1m[5m]", "1:12", "no offset modifiers allowed before range"),
        ("a @ 1 @ 2", "1:1", "@ <timestamp> may not be set multiple times"),
        ("1 + nope(a)", "1:5", r#"unknown function with name "nope""#),
        (
            "rate(a)",
            "1:6",
            r#"expected type range vector in call to function "rate", got instant vector"#,
        ),
        ("round()", "1:1", r#"expected at least 1 argument(s) in call to "round", got 0"#),
        ("abs(a,)", "1:6", "trailing commas not allowed in function call args"),
        ("topk(a, a)", "1:6", "expected type scalar in aggregation parameter, got instant vector"),
        ("1 < 2", "1:3", "comparisons between scalars must use BOOL modifier"),
        ("a and 1", "1:1", r#"set operator "and" not allowed in binary scalar expression"#),
        (
            "a / on (x) group_left (x) b",
            "1:3",
            r#"label "x" must not occur in ON and GROUP clause at once"#,
        ),
        ("1[5m:]", "1:1", "subquery is only allowed on instant vector, got scalar instead"),
    ] {
        let error = lower(query).unwrap_err();
        assert_eq!(error.to_string(), format!("{position}: parse error: {cause}"), "{query}");
        assert!(!error.is_execution());
    }
}

#[test]
fn a_range_query_must_give_a_vector_or_a_scalar() {
    let error = promql::lower("a[5m]", &range_context()).unwrap_err();
    assert!(
        error.to_string().starts_with(r#"invalid expression type "range vector" for range query"#)
    );
}

#[test]
fn experimental_syntax_names_its_flag_and_frequency_functions_need_none() {
    let lower = |text| promql::lower(text, &Context::instant(Millis::ZERO));
    for query in ["limitk(1, a)", "info(a)", "a[1m] anchored", "a + fill(0) b"] {
        let message = lower(query).unwrap_err().to_string();
        let mut features = Features::default();
        assert!(features.enable(message.rsplit("--enable-feature=").next().unwrap()), "{message}");
        assert!(
            promql::lower(query, &Context { features, ..Context::instant(Millis::ZERO) }).is_ok()
        );
    }
    for query in [
        "distinct_over_time(m[1m]) + entropy_over_time(m[1m]) + l2_over_time(m[1m])",
        "approx_top_k by (a) (3, approx_top_k_over_time(3, m[1m]))",
        "frequency_entropy by (a) (m) + frequency_l2(m) without (a)",
    ] {
        lower(query).unwrap().dag.validate().unwrap();
    }
}

#[test]
fn only_a_comment_sets_the_accuracy() {
    let accuracy = |text| promql::lower(text, &range_context()).map(|lowered| lowered.accuracy);
    assert_eq!(accuracy("sum(a) # accuracy=0.01"), Ok(Some(Accuracy::Relative(0.01))));
    assert_eq!(accuracy("#accuracy = rank:1% will do\r\na"), Ok(Some(Accuracy::Rank(0.01))));
    assert_eq!(accuracy(r##"a{b="# accuracy=0.01"} # no accuracy=1%"##), Ok(None));
    assert!(accuracy("a # accuracy=5").unwrap_err().to_string().contains("best-effort"));
    assert!(accuracy("# accuracy=1%\na # accuracy=exact").is_err());
}

#[test]
fn a_match_parameter_is_one_selector() {
    let expected = vec![Matcher::equal("a.b", "c"), Matcher::equal("__name__", "up")];
    assert_eq!(promql::parse_selector(r#"up{"a.b"="c"}"#), Ok(expected));
    for bad in ["", "up[5m]", "up offset 1m", "sum(up)", "up or up"] {
        assert!(promql::parse_selector(bad).is_err(), "{bad}");
    }
}

#[test]
fn formatting_is_canonical_and_splits_long_lines() {
    let format = |text: &str| promql::format(text, all_syntax()).unwrap();
    assert_eq!(
        format("SUM(rate(a{c='1',b!~`\\d`}[300] offset 90 @ 5))by(x,'y.z')/on()group_left -b>bool 1e3"),
        r#"sum by (x, "y.z") (rate(a{b!~"\\d",c="1"}[5m] @ 5.000 offset 1m30s)) / on () group_left () -b > bool 1000"#
            .replace(" > bool ", "\n> bool\n  ")
            .replacen("sum", "  sum", 1)
    );
    let name = "a".repeat(60);
    assert_eq!(
        format(&format!("topk(3,({name}+{name}))")),
        format!("topk(\n  3,\n  (\n      {name}\n    +\n      {name}\n  )\n)")
    );
}
