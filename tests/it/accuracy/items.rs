//! Grids of items: distinct counts within their bound, and tops that are exact.

use promgrid::grid::PinnedGrid;
use promgrid::model::{Millis, STALE_MARKER, Steps, SummaryKind};
use rand::prelude::*;

use super::{START, checked, minutes, steps};
use crate::support::{Fixture, labels};

const TOP: &str = "topk(5, sum by (client) (increase(c_total[4h])))";
const DISTINCT: &str = "count(count by (client) (count_over_time(c_total[4h])))";

/// Six hours of clients with Zipf-weighted traffic, each on one gateway or two, for up to an hour.
fn clients() -> Fixture {
    let kinds = vec![SummaryKind::SpaceSaving, SummaryKind::Hll];
    let pinned = PinnedGrid { metric: "c_total".into(), labels: vec!["client".into()], kinds };
    clients_with(vec![pinned])
}

fn clients_with(pinned: Vec<PinnedGrid>) -> Fixture {
    let fixture = Fixture::with(|options| options.grids.pinned = pinned);
    let (mut random, mut series) = (StdRng::seed_from_u64(1), Vec::new());
    for rank in 1..=6000 {
        for gateway in 0..random.random_range(1..=2) {
            let born = START + Millis(random.random_range(0..Millis::hours(5).0));
            let (scrapes, mut value) = (random.random_range(1..=12_i64), 0.0);
            let mut sample = |scrape| {
                value = if random.random_bool(0.05) { 0.0 } else { value }
                    + (1e6 / f64::from(rank)).round();
                (
                    born + Millis::minutes(5) * scrape,
                    if scrape == scrapes { STALE_MARKER } else { value },
                )
            };
            let name = labels(&format!(r#"c_total{{client="10.{rank}|x", gateway="{gateway}"}}"#));
            series.push((name, Vec::from_iter((0..=scrapes).map(&mut sample))));
        }
    }
    fixture.write_all(
        series.iter().flat_map(|(name, own)| own.iter().map(move |&(t, v)| (name, t, v))),
    );
    fixture.engine.settle();
    fixture
}

#[test]
fn tops_are_exact_and_distinct_counts_keep_their_bound() {
    let fixture = clients();
    let off_boundary = Steps::instant(minutes(301) + Millis(7321));
    for steps in [off_boundary, steps(240, 360, 1700)] {
        for top in [TOP, "approx_top_k(12, sum by (client) (rate(c_total[3h] offset 7m)))"] {
            let report = checked(&fixture, top, steps, "exact").report;
            assert!(report.kinds.contains(&SummaryKind::SpaceSaving), "{top}");
            assert!(report.summarised > 0.5, "{top}: {report:?}");
        }
        let report = checked(&fixture, DISTINCT, steps, "0.02").report;
        assert_eq!(report.kinds, [SummaryKind::Hll]);
        assert!(report.summarised > 0.5 && report.confidence >= 0.99, "{report:?}");
    }
    assert_eq!(checked(&fixture, DISTINCT, off_boundary, "0.001").report.bound, Some(0.0));
}

#[test]
fn a_client_that_only_extrapolation_lifts_into_the_top_is_found() {
    let (fixture, end) = (clients(), Steps::instant(minutes(300)));
    let greatest = checked(&fixture, TOP, end, "exact")
        .points
        .values()
        .map(|own| own[0].1)
        .fold(0.0, f64::max);
    // Two samples, each a gap from its end of the window: the increase is three times their step.
    let late = [(minutes(140), 1e-3), (minutes(220), 1e-3 + greatest / 1.9)];
    fixture.write(r#"c_total{client="sparse"}"#, late);
    fixture.engine.settle();
    let reply = checked(&fixture, TOP, end, "exact");
    assert!(reply.points[&labels(r#"{client="sparse"}"#)][0].1 > greatest);
    assert!(reply.report.kinds.contains(&SummaryKind::SpaceSaving));
}

#[test]
fn sketches_of_items_are_learned_and_remembered_across_a_restart() {
    let (fixture, end) = (clients_with(Vec::new()), Steps::instant(minutes(301) + Millis(7321)));
    for _ in 0..2 {
        checked(&fixture, DISTINCT, end, "0.02");
    }
    fixture.engine.close().unwrap();
    let fixture = fixture.restart();
    fixture.engine.settle();
    assert_eq!(checked(&fixture, DISTINCT, end, "0.02").report.kinds, [SummaryKind::Hll]);
}

#[test]
fn filters_and_groups_are_learned_once_for_all_their_values() {
    let (fixture, end) = (clients_with(Vec::new()), Steps::instant(minutes(301) + Millis(7321)));
    // A group with fewer items than the top has places, and without the label.
    fixture.write(r#"c_total{client="lonely"}"#, [(minutes(140), 1.0), (minutes(145), 9.0)]);
    let top = |by, filter| {
        format!("topk by ({by}) (5, sum by ({by} client) (increase(c_total{{{filter}}}[4h])))")
    };
    let distinct = |by, filter| {
        format!(
            "count by ({by}) (group by ({by} client) (last_over_time(c_total{{{filter}}}[4h])))"
        )
    };
    for text in [top("", r#"gateway="0""#), distinct("", r#"gateway="0""#)] {
        (0..2).for_each(|_| drop(checked(&fixture, &text, end, "0.01")));
    }
    fixture.engine.settle();
    let others = [("", r#"gateway="1""#), ("", r#"gateway!="0""#), ("gateway,", ""), ("", "")];
    for steps in [end, steps(240, 360, 1700)] {
        for (by, filter) in others {
            for (text, kind) in [
                (top(by, filter), SummaryKind::SpaceSaving),
                (distinct(by, filter), SummaryKind::Hll),
            ] {
                let report = checked(&fixture, &text, steps, "0.01").report;
                assert_eq!(report.kinds, [kind], "{text}");
                assert!(report.summarised > 0.5, "{text}: {report:?}");
            }
        }
    }
    let groups = checked(&fixture, &distinct("gateway,", ""), end, "0.01").points;
    assert_eq!((groups.len(), groups[&labels("{}")][0].1), (3, 1.0));
    assert!(checked(&fixture, &distinct("", r#"gateway="2""#), end, "0.01").points.is_empty());
}

#[test]
fn a_count_of_more_items_than_a_sketch_holds_exactly_is_within_one_percent() {
    let labels_of = vec!["client".into()];
    let pinned =
        PinnedGrid { metric: "c_total".into(), labels: labels_of, kinds: vec![SummaryKind::Hll] };
    let fixture = Fixture::with(|options| options.grids.pinned = vec![pinned]);
    let names = Vec::from_iter((0..40_000).map(|n| labels(&format!(r#"c_total{{client="{n}"}}"#))));
    fixture.write_all(names.iter().zip(0..).map(|(name, n)| (name, minutes(20 + n % 200), 1.0)));
    fixture.engine.settle();
    let reply = checked(&fixture, DISTINCT, Steps::instant(minutes(245)), "0.01");
    assert_eq!(reply.report.kinds, [SummaryKind::Hll]);
    assert!((39_600.0..=40_400.0).contains(&reply.points[&labels("{}")][0].1));
}

#[test]
fn a_pane_with_a_value_that_is_no_count_is_left_to_raw_samples() {
    let fixture = clients();
    fixture.write(r#"c_total{client="odd"}"#, [(minutes(140), -1e9), (minutes(141), 0.0)]);
    fixture.engine.settle();
    let reply = checked(&fixture, TOP, Steps::instant(minutes(300)), "exact");
    assert!(reply.points.contains_key(&labels(r#"{client="odd"}"#)));
}
