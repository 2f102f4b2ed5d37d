use super::*;

fn chosen_grid(request: &str, offers: &[Offer]) -> Option<Offer> {
    let plan = planned("$a", request, &Known(offers.to_vec()));
    plan.offers().next().map(|(_, _, offer)| offer.clone())
}

#[test]
fn a_grid_is_used_only_where_it_beats_the_raw_samples_unless_it_is_preferred() {
    let cheap = offer(Promise::Relative { typical: 0.001 });
    let slow = Offer { cost: 1e12, ..cheap.clone() };
    let missing = offer(Promise::Relative { typical: 0.05 });
    assert_eq!(chosen_grid("0.01", &[slow.clone(), cheap.clone()]), Some(cheap.clone()));
    assert_eq!(chosen_grid("0.01", &[slow.clone(), missing.clone()]), None);
    assert_eq!(chosen_grid("0.01 prefer", &[missing, slow.clone()]), Some(slow));
    assert_eq!(chosen_grid("exact prefer", &[cheap]), None);
}

#[test]
fn an_exact_grid_wins_where_it_is_nearly_as_cheap() {
    let approximate = Offer { cost: 1e7, ..offer(Promise::Relative { typical: 0.001 }) };
    let [near, far] = [1.4e7, 2e7].map(|cost| Offer { cost, ..offer(Promise::Exact) });
    assert_eq!(chosen_grid("0.01", &[approximate.clone(), near.clone()]), Some(near));
    assert_eq!(chosen_grid("0.01", &[approximate.clone(), far]), Some(approximate));
}

#[test]
fn no_grid_is_used_under_summaries_off() {
    let exact = [offer(Promise::Exact)];
    assert_eq!(chosen_grid("", &exact).as_ref(), exact.first());
    assert_eq!(chosen_grid("off", &exact), None);
}

fn explained(text: &str, request: &str) -> Explanation {
    let decision = decided(text, request, &rate_sums());
    let texts = promql::unparse(&decision.plan.dag);
    Explanation::of(decision, &texts, &rate_sums())
}

#[test]
fn the_sentence_names_the_grid_or_what_rules_it_out() {
    let sum = "`sum by (g) (rate(a[5m]))`";
    for (text, request, expected) in [
        ("$a", "0.01", "The grid m{g} will answer 100% of the query (within 1% of the value)."),
        ("$a", "off", "because the request has summaries=off."),
        ("$a * 2", "exact", &format!("{sum} is approximate and the request allows no error.")),
        ("floor($a * 2)", "0.01", "is approximate and the operator `floor` needs exact values."),
        ("sum(m)", "", "no grid holds the query yet"),
        ("sum(m @ 5)", "", "cannot be recorded: it uses @"),
        ("m", "", "nothing is aggregated"),
        ("sum(few)", "", "under half a millisecond"),
    ] {
        let why = explained(text, request).why;
        assert!(why.contains(expected), "{text}: {why}");
    }
}

#[test]
fn a_kind_is_built_only_if_no_grid_holds_most_of_it() {
    let covering = |covered| [Offer { covered, ..offer(Promise::Exact) }];
    assert!(chosen_grid("accumulator", &covering(0.9)).is_some());
    assert!(chosen_grid("accumulator", &covering(0.1)).is_none());
}

#[test]
fn a_node_that_runs_at_two_sets_of_steps_is_offered_no_grid() {
    assert_eq!(planned("$a / max_over_time($a[1h:1m])", "0.01", &rate_sums()).offers().count(), 0);
}

#[test]
fn one_univmon_serves_distinct_l2_and_entropy_of_one_input() {
    let text = "distinct_over_time(m[1h]) + l2_over_time(m[1h]) + entropy_over_time(m[1h]) + l2_over_time(m[2h])";
    let plan = planned(text, "best-effort univmon", &Known::default());
    let builds = Vec::from_iter(plan.estimators().map(|(_, estimator)| estimator.build));
    assert_eq!(builds[..3], [builds[0]; 3]);
    assert_ne!(builds[3], builds[0]);
}

#[test]
fn an_explanation_prices_every_candidate_and_says_why_it_lost() {
    let Explanation { candidates, .. } = explained("count by (l) (m)", "0.01 count-min");
    let counts =
        Vec::from_iter(candidates.iter().filter(|listed| listed.operator == "count by group"));
    let kinds = Vec::from_iter(counts.iter().map(|listed| &listed.kind));
    assert_eq!(kinds, ["exact", "accumulator", "count-min", "count-sketch", "univmon", "hydra"]);
    assert!(
        counts[1..].iter().all(|listed| listed.cost > counts[0].cost && listed.reason.is_some())
    );
    assert_eq!((&*counts[0].guarantee, &counts[0].reason), ("exact", &None));
    let reason = counts[2].reason.as_deref();
    assert_eq!(reason, Some("this value must be within 1% of the value, with confidence 99%"));
}

#[test]
fn a_quick_query_takes_no_summary_unless_it_prefers_one() {
    let grids =
        |request| planned("sum by (g) (rate(few[5m]))", request, &rate_sums()).offers().count();
    assert_eq!([grids("0.01"), grids("0.01 prefer")], [0, 1]);
}
