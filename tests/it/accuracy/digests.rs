//! Long windows and long steps come from each series' digests, and are exact.

use promgrid::model::{Millis, Steps};
use rand::prelude::*;

use super::fleet::{Fleet, send};
use super::{START, ask, checked, every, steps};
use crate::support::Fixture;

const BEFORE_MIDNIGHT: Millis = Millis::hours(14);
const LENGTH: Millis = Millis::hours(19);

/// The data lies on both sides of the midnight at which long chunks give way to short ones.
#[test]
fn random_queries_of_single_series_equal_those_from_raw_samples() {
    let start = (Millis::now() - Millis::hours(6)).floor(Millis::days(1)) - BEFORE_MIDNIGHT;
    let (mut asked, mut summarised) = (0, 0);
    for seed in 0..super::scale() as u64 {
        let (fixture, mut random) = (Fixture::new(), StdRng::seed_from_u64(seed));
        let mut scrapes = Fleet { seed, pods: 2, length: LENGTH, mishaps: 0.0005 }.scrapes();
        for scrape in &mut scrapes {
            scrape.time = scrape.time - START + start;
            scrape.samples.truncate(if scrape.time < start + Millis::hours(1) { 3 } else { 2 });
        }
        let late = scrapes.remove(scrapes.len() / 2);
        send(&fixture, &scrapes);
        fixture.engine.settle();
        for round in 0..150 {
            if round == 120 {
                send(&fixture, std::slice::from_ref(&late));
            }
            let (text, accuracy) = random_query(&mut random);
            let reply = checked(&fixture, &text, random_steps(start, &mut random), accuracy);
            (asked, summarised) =
                (asked + 1, summarised + usize::from(reply.report.summarised > 0.5));
        }
    }
    assert!(summarised * 3 > asked, "only {summarised} of {asked} came from digests");
}

fn random_query(random: &mut StdRng) -> (String, &'static str) {
    let mut pick = |choices: &[&'static str]| *choices.choose(random).unwrap();
    let overhanging = pick(&["315s", "1815s", "1830s", "1860s", "25201s"]);
    let window = pick(&["5m", "30m", "1h", "7h", overhanging, overhanging]);
    let offset = pick(&["", "", "", "offset 1h", "offset 7m"]);
    let fold = pick(&["sum", "count", "avg", "min", "max", "stddev", "stdvar", "present"]);
    let (change, counter) =
        (pick(&["rate", "increase"]), pick(&["requests", "requests", "load", "size"]));
    let outer = pick(&["", "", "max by (pod)", "count without (pod)"]);
    match random.random_range(0..8) {
        0 => (format!("{outer} (load {offset})"), "exact"),
        1..4 => (format!("{outer} ({fold}_over_time(load[{window}] {offset}))"), "exact"),
        4 => (format!("quantile_over_time(0.9, load[{window}] {offset})"), "0.01"),
        _ if counter == "size" => (format!("histogram_count({change}(size[{window}]))"), "exact"),
        _ => (format!("{outer} ({change}({counter}[{window}] {offset}))"), "exact"),
    }
}

fn random_steps(start: Millis, random: &mut StdRng) -> Steps {
    let interval = Millis::minutes(*[5, 20, 30, 30, 60, 180].choose(random).unwrap());
    let skew = Millis(if random.random_bool(0.2) { random.random_range(1..interval.0) } else { 0 });
    let first = (start + Millis(random.random_range(0..LENGTH.0))).floor(interval) + skew;
    match random.random_bool(0.2) {
        true => Steps::instant(first),
        false => Steps::between(first, start + LENGTH + Millis::hours(1), interval),
    }
}

/// +3 every 15 s, from 0 again at every 500th scrape.
#[test]
fn a_rate_over_grafanas_window_reads_no_raw_sample() {
    let fixture = Fixture::new();
    fixture.write("c_total", every(15, Millis::hours(12), |scrape| (scrape % 500 * 3) as f64));
    fixture.engine.settle();
    let reply = checked(&fixture, "rate(c_total[1815s])", steps(60, 720, 1800), "exact");
    assert_eq!(reply.report.summarised, 1.0);
    let rates = reply.points.values().flatten().map(|&(_, rate)| rate);
    assert_eq!(rates.filter(|rate| (rate - 0.2).abs() > 1e-12).count(), 5);
}

/// 3 and 7 in turns: each lies 2 from their mean.
#[test]
fn a_days_deviation_comes_from_digests() {
    let fixture = Fixture::new();
    fixture.write("g", every(15, Millis::days(2), |scrape| (3 + scrape % 2 * 4) as f64));
    fixture.engine.settle();
    let at = Steps::instant(START + Millis::hours(31) + Millis(7321));
    let reply = checked(&fixture, "stddev_over_time(g[1d])", at, "exact");
    assert!(reply.report.summarised > 0.9);
    let [(_, deviation)] = reply.points.values().flatten().collect::<Vec<_>>()[..] else {
        panic!("one series has one point");
    };
    assert!((deviation - 2.0).abs() < 1e-12);
}

#[test]
fn a_new_aggregation_comes_from_digests_and_is_then_cached() {
    let fixture = Fixture::new();
    for pod in 0..60 {
        let samples = every(15, Millis::days(1), |scrape| (scrape * 7 % 11) as f64);
        fixture.write(&format!(r#"g{{pod="{pod}"}}"#), samples);
    }
    fixture.engine.settle();
    let panel = || ask(&fixture, "count by (pod) (g > 3)", steps(30, 1440, 1800), "exact", "auto");
    assert_eq!(panel().report.summarised, 1.0);
    let query = promgrid::engine::Query::range("count by (pod) (g > 3)", steps(30, 1440, 1800));
    assert!(
        fixture.engine.explain(&query).unwrap().why.starts_with("The result cache will answer")
    );
}
