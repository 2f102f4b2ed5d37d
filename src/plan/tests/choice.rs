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
fn an_empty_exact_grid_is_run_so_that_it_learns_but_never_under_summaries_off() {
    let empty = Offer { covered: 0.0, cost: 0.0, ..offer(Promise::Exact) };
    let filled = offer(Promise::Relative { typical: 0.001 });
    let both = [empty.clone(), filled.clone()];
    assert_eq!(chosen_grid("", &both), Some(empty));
    assert_eq!(chosen_grid("0.01 prefer", &both), Some(filled));
    assert_eq!(chosen_grid("off", &both), None);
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
    let Explanation { candidates, .. } =
        decided("count by (l) (m)", "0.01 count-min", &rate_sums()).into();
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
