//! The limits on active series, of the store and of tenants.

use std::ops::Range;

use promgrid::model::{MatchOp, Matcher, Millis, TimeRange};
use promgrid::store::{Committed, Refusal, StoreOptions, TenantLimit};

use super::harness::*;
use crate::support::log::logged;

fn limited(limit: usize) -> Rig {
    Rig::with(StoreOptions { max_active_series: Some(limit), ..hasty() })
}

/// Writes the series `<prefix>id=…}` right now.
fn send(rig: &Rig, prefix: &str, ids: Range<usize>) -> Committed {
    let now = Millis::now();
    rig.write(ids.map(|id| float(&format!("{prefix}id={id}}}"), now, 1.0)))
}

fn accepted(rig: &Rig, prefix: &str, ids: Range<usize>) -> u64 {
    send(rig, prefix, ids).floats
}

fn blamed(committed: Committed) -> String {
    committed.first_offender.unwrap().growing.unwrap()
}

#[test]
fn only_the_metric_that_grew_into_the_limit_is_refused_until_the_reserve_is_gone() {
    let rig = limited(1000);
    // The largest metric, and among the last to grow, but not the one that floods.
    assert_eq!(accepted(&rig, "steady{", 0..940), 940);
    let (flood, log) = logged(|| send(&rig, "flood{", 0..5000));
    assert_eq!((flood.floats, flood.refused[Refusal::SeriesLimit as usize]), (60, 4940));
    assert_eq!(blamed(flood), "flood");
    assert!(
        log.contains("WARN") && log.contains(r#"limit=1000 active=1000 metrics=["flood"]"#),
        "{log}"
    );

    rig.store.flush().unwrap();
    assert_eq!(accepted(&rig, "flood{", 50..70), 10, "its known series go on");
    assert_eq!(accepted(&rig, "steady{", 940..1000), 60);
    let victim = send(&rig, "victim{", 0..50);
    assert_eq!((victim.floats, blamed(victim)), (40, "flood".into()));
    let gauge = |name| exported(|registry| rig.store.register_metrics(registry), name);
    assert_eq!(gauge("promgrid_store_active_series"), 1100.0);
    assert_eq!(gauge("promgrid_store_active_series_limit"), 1000.0);
}

#[test]
fn every_part_of_an_exploding_histogram_is_refused() {
    let (rig, now) = (limited(2000), Millis::now());
    let histogram = |user| {
        let buckets = (0..10).map(move |le| format!("h_bucket{{user={user}, le={le}}}"));
        let all = buckets.chain(["h_sum", "h_count"].map(|name| format!("{name}{{user={user}}}")));
        all.map(move |series| float(&series, now, 1.0))
    };
    (0..400).for_each(|user| drop(rig.write(histogram(user))));
    assert_eq!(rig.store.active_series(), 2000);
}

#[test]
fn after_a_crash_at_the_limit_the_largest_metric_is_still_refused() {
    let rig = limited(100);
    send(&rig, "small{", 0..10);
    send(&rig, "flood{", 0..200);
    let rig = rig.restart();
    assert_eq!([accepted(&rig, "flood{", 200..210), accepted(&rig, "small{", 10..15)], [0, 5]);
}

#[test]
fn series_that_are_deleted_or_have_ended_free_their_places() {
    let rig = limited(100);
    rig.write((0..20).map(|id| float(&format!("ended{{id={id}}}"), yesterday(), 1.0)));
    assert_eq!(accepted(&rig, "flood{", 0..200), 80);
    rig.store.flush().unwrap();
    assert_eq!(accepted(&rig, "flood{", 200..400), 20);
    rig.store.delete(&metric("flood"), TimeRange::new(Millis::MIN, yesterday())).unwrap();
    assert_eq!(rig.store.active_series(), 100, "they have kept their newest samples");
    rig.store.delete(&metric("flood"), TimeRange::ALL).unwrap();
    let next = send(&rig, "next{", 0..200);
    assert_eq!((next.floats, blamed(next)), (100, "next".into()));
}

fn tenant(name: &str, namespaces: &str, active_series: Option<usize>) -> TenantLimit {
    let matchers = vec![Matcher::new("ns", MatchOp::Regex, namespaces).unwrap()];
    TenantLimit { name: name.into(), matchers, active_series }
}

fn counts(rig: &Rig) -> Vec<usize> {
    rig.store.tenant_series().into_iter().map(|(_, series)| series).collect()
}

#[test]
fn a_series_counts_for_the_first_tenant_that_it_matches_and_floods_only_that_one() {
    let tenants = || vec![tenant("shop", "shop-.*", Some(100)), tenant("rest", ".+", None)];
    let rig = Rig::new();
    send(&rig, "m{ns=shop-a, ", 0..30);
    rig.store.set_tenants(tenants());
    let flood = send(&rig, "m{ns=shop-b, ", 0..500);
    assert_eq!((flood.floats, flood.refused[Refusal::TenantLimit as usize]), (70, 430));
    assert_eq!(accepted(&rig, "m{ns=bank, ", 0..500) + accepted(&rig, "m{", 0..7), 507);
    assert_eq!(accepted(&rig, "other{ns=shop-a, ", 0..50), 10);
    assert_eq!(counts(&rig), [110, 500]);
    let value = |name| exported(|registry| rig.store.register_metrics(registry), name);
    assert_eq!(value(r#"promgrid_tenant_refused_series_total{tenant="shop"}"#), 470.0);
    assert_eq!(value(r#"promgrid_tenant_active_series_limit{tenant="shop"}"#), 100.0);

    // The first flush numbers the series anew, and the second carries them over.
    for _ in 0..2 {
        rig.store.flush().unwrap();
        assert_eq!((accepted(&rig, "m{ns=shop-b, ", 69..75), counts(&rig)), (1, vec![110, 500]));
    }
    let rig = rig.restart();
    rig.store.set_tenants(tenants());
    assert_eq!(counts(&rig), [110, 500]);
    send(&rig, "m{ns=shop-a, ", 0..30);
    send(&rig, "other{ns=shop-a, ", 0..10);
    send(&rig, "m{ns=bank, ", 0..500);
    rig.store.delete(&[Matcher::equal("ns", "shop-b")], TimeRange::ALL).unwrap();
    assert_eq!(accepted(&rig, "m{ns=shop-c, ", 0..100), 60);
    rig.store.set_tenants(tenants().into_iter().rev().collect());
    assert_eq!(counts(&rig), [600, 0]);
}

#[test]
fn one_tenants_flood_of_a_metric_leaves_the_reserve_to_that_metric_of_another() {
    let rig = limited(100);
    rig.store.set_tenants(vec![tenant("a", "a", None), tenant("b", "b", None)]);
    assert_eq!(accepted(&rig, "m{ns=a, ", 0..500), 100);
    assert_eq!(accepted(&rig, "m{ns=b, ", 0..5), 5);
}
