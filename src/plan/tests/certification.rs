use rand::prelude::*;

use super::*;

/// The errors that the grids in the plan are told to keep.
fn errors(text: &str, request: &str, known: &Known) -> Vec<f64> {
    planned(text, request, known).estimators().map(|(_, estimator)| estimator.error).collect()
}

#[test]
fn the_whole_error_passes_through_operators_that_keep_it() {
    for text in [
        "$a",
        "-8 * $a / 1024",
        "$a / sum(other)",
        "max(abs($a))",
        "sum($a) + 1",
        "clamp_max($a, 5)",
        "sort(label_replace($a, 'x', 'y', 'g', '.*'))",
        "$a or vector(0)",
        "$a and other > 5",
        "$a * on (g) group_left (owner) info",
        "avg_over_time($a[1h:1m])",
        "scalar($a)",
        "count($a)",
    ] {
        assert_eq!(errors(text, "0.01", &rate_sums()), [0.01], "{text}");
    }
}

#[test]
fn no_error_passes_where_it_could_grow_or_change_the_series() {
    for text in [
        "$a - $b",
        "1 - $a",
        "$a > 5",
        "$a > bool $b",
        "floor($a)",
        "round($a)",
        "ln($a)",
        "$a % 7",
        "2 ^ $a",
        "$a + time()",
        "stddev($a)",
        "count_values('v', $a)",
        "sum(topk(3, $a))",
        "2 * topk by (g) (3, m)",
        "topk(scalar($a), m)",
        "deriv($a[1h:1m])",
        "histogram_quantile(0.9, $a)",
        "$a and $a > 5",
    ] {
        assert_eq!(errors(text, "0.01 prefer", &rate_sums()), [0.0; 0], "{text}");
    }
}

#[test]
fn factors_and_powers_get_what_keeps_the_worst_case_within_the_request() {
    let of = |text| errors(text, "0.01", &rate_sums());
    let reaches_limit = |factor: f64| (1.0099..=1.010_000_001).contains(&factor);
    let (ratio, product) = (of("$a / $b"), of("$a * $b"));
    assert!(reaches_limit((1.0 + ratio[0]) / (1.0 - ratio[1])));
    assert!(reaches_limit((1.0 + product[0]) * (1.0 + product[1])));
    assert!(reaches_limit(1.0 / (1.0 - of("1 / $a")[0])));
    assert!(reaches_limit((1.0 + of("$a ^ 3")[0]).powi(3)));
    // Two values that trade places in an outermost topk may be twice the error apart.
    let ranked = of("topk(3, $a)")[0];
    assert!(reaches_limit((1.0 + ranked) / (1.0 - ranked) - 0.01));
}

#[test]
fn a_shared_node_keeps_the_error_of_its_strictest_reader() {
    let alone = errors("$a ^ 3", "0.01", &rate_sums());
    assert_eq!(errors("$a ^ 3 or $a", "0.01", &rate_sums()), alone);
}

#[test]
fn chances_of_failure_add_up_and_do_not_pass_through_aggregations() {
    let likely = |failure| Known(vec![offer(Promise::Likely { error: 0.001, failure })]);
    let uses = |text, failure| errors(text, "0.01", &likely(failure)).len();
    assert_eq!([uses("$a * 2", 0.01), uses("$a * 2", 0.02)], [1, 0]);
    assert_eq!([uses("$a / $b", 0.005), uses("$a / $b", 0.01)], [2, 0]);
    assert_eq!([uses("max($a)", 0.0001), uses("topk(3, $a)", 0.0001)], [0, 0]);
}

#[test]
fn each_sketch_runs_only_under_the_guarantee_that_it_has() {
    let accuracies = ["exact", "0.01", "rank:0.01", "total:0.01", "best-effort"];
    for (text, kind, expected) in [
        ("sum(m)", "accumulator", "yyyyy"),
        ("quantile(0.9, m)", "ddsketch", "-yyyy"),
        ("quantile_over_time(0.9, m[1h])", "kll", "--y-y"),
        ("quantile(0.9, m) / 2", "kll", "----y"),
        ("quantile(0.9, m)", "tdigest", "----y"),
        ("distinct_over_time(m[1h])", "hll", "-yyyy"),
        ("count(count by (l) (m))", "hll", "-yyyy"),
        ("topk(3, sum by (l) (m))", "space-saving", "yyyyy"),
        ("approx_top_k_over_time(3, m[1h])", "misra-gries", "yyyyy"),
        ("count by (l) (m)", "count-min", "---yy"),
        ("count by (l) (m)", "count-sketch", "---yy"),
        ("frequency_l2(m)", "count-sketch", "-yyyy"),
        ("entropy_over_time(m[1h])", "univmon", "----y"),
        ("count by (l) (m)", "hydra", "---yy"),
        ("count without (l) (m)", "hydra", "-----"),
        ("sum by (l) (m)", "hydra", "-----"),
    ] {
        let mark =
            |accuracy| if kinds(text, &format!("{accuracy} {kind}")) == [kind] { 'y' } else { '-' };
        assert_eq!(String::from_iter(accuracies.map(mark)), expected, "{kind} for {text}");
    }
}

#[test]
fn a_default_accuracy_holds_for_that_call_alone() {
    assert_eq!(errors("approx_top_k(3, $a)", "", &rate_sums()).len(), 1);
    assert_eq!(errors("approx_top_k(3, $a)", "exact", &rate_sums()), [0.0; 0]);
    assert_eq!(errors("approx_top_k(3, m) or $a", "", &rate_sums()), [0.0; 0]);
    assert_eq!(
        planned("approx_top_k(3, m)", "", &rate_sums()).accuracy(),
        Accuracy::Relative(0.01)
    );
}

#[test]
fn sums_of_approximate_values_are_told_to_check_signs() {
    let plan = planned("$a + sum(other)", "0.01", &rate_sums());
    let addends = &plan.method(plan.dag.root()).unwrap().addends;
    assert_eq!(addends[..], plan.dag[plan.dag.root()].inputs()[..]);
    assert!(addends.iter().all(|&addend| plan.method(addend).unwrap().shows_signs));
}

fn random_query(random: &mut StdRng, depth: u32) -> String {
    const LEAVES: &[&str] = &[
        "$a",
        "$b",
        "m",
        "quantile(0.5, m)",
        "count by (l) (m)",
        "distinct_over_time(m[1h])",
        "l2_over_time(m[1h])",
    ];
    const FORMS: &[&str] = &[
        "X * Y",
        "X / Y",
        "X + Y",
        "X - Y",
        "X or Y",
        "X unless Y",
        "X > Y",
        "X ^ -2",
        "sqrt(X)",
        "2 / X",
        "X * scalar(Y)",
        "sum by (g) (X)",
        "max(X)",
        "count(X)",
        "quantile(0.9, X)",
        "topk(2, X)",
        "approx_top_k by (g) (2, X)",
        "label_join(X, 'x', '', 'g')",
        "quantile_over_time(0.5, X[1h:1m])",
        "approx_top_k_over_time(2, X[1h:1m])",
    ];
    if depth == 0 {
        return LEAVES.choose(random).unwrap().to_string();
    }
    let form = FORMS.choose(random).unwrap().to_string();
    ["X", "Y"].into_iter().fold(form, |form, hole| {
        let depth = random.random_range(0..depth);
        form.replace(hole, &format!("({})", random_query(random, depth)))
    })
}

/// The validator composes the errors upwards, with no help from the pass that handed them down.
#[test]
fn every_plan_for_a_random_query_passes_the_validator_after_a_round_trip() {
    let mut random = StdRng::seed_from_u64(1);
    let promises = [
        Promise::Exact,
        Promise::Relative { typical: 0.001 },
        Promise::Likely { error: 0.002, failure: 0.004 },
        Promise::Rank { error: 0.005, failure: 0.004 },
        Promise::Unproven,
    ];
    let accuracies = ["", "exact", "0.01", "0.5", "rank:0.01", "total:0.01", "best-effort"];
    let summaries = [
        "",
        "",
        "prefer",
        "accumulator",
        "ddsketch",
        "kll",
        "hll",
        "count-sketch",
        "univmon",
        "misra-gries",
    ];
    let mut approximate = 0;
    for _ in 0..1500 {
        let text = random_query(&mut random, 3);
        let request = [&accuracies[..], &summaries]
            .map(|words| *words.choose(&mut random).unwrap())
            .join(" ");
        let known = Known(promises.sample(&mut random, 2).copied().map(offer).collect());
        let plan = planned(&text, &request, &known);
        approximate += usize::from(plan.estimators().any(|(_, used)| !used.guarantee.is_exact()));
        let read = check(&serde_json::to_string(&plan).unwrap());
        assert_eq!(Draft::from(read.unwrap()), Draft::from(plan), "{text} under {request}");
    }
    assert!(approximate > 100, "{approximate}");
}
