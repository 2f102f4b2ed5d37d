//! Recorded grids answer exactly what raw samples do, for other variables, groupings and zooms, and
//! through late data, deletions, restarts and damage.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use promgrid::engine::Query;
use promgrid::grid::{GridInfo, Origin};
use promgrid::model::{Labels, Matcher, Millis, STALE_MARKER, Steps, Summaries, TimeRange};
use rand::prelude::*;

use super::{START, ask, checked, minutes, scale, steps};
use crate::store::harness::all_files;
use crate::support::{Fixture, labels};

const LENGTH: Millis = Millis::hours(5);
const JOIN: &str = "* on (ns, pod) group_left (app) owner";

/// Pods that come and go in three namespaces. As with cAdvisor, each container's samples are
/// stamped up to 15 s before the scrape.
fn cluster(fixture: Fixture) -> Fixture {
    let (mut random, mut series) = (StdRng::seed_from_u64(1), Vec::new());
    for pod in 0..36 {
        let born = if pod < 18 { 0 } else { random.random_range(0..400) };
        let dies = if pod % 4 == 0 { born + random.random_range(2..200) } else { 600 };
        let own = format!(r#"ns="{}", pod="p{pod}""#, ["a", "b", "c"][pod % 3]);
        let scrapes = || (born..=dies).map(|scrape| (scrape, START + Millis::seconds(30) * scrape));
        let owner = scrapes().map(|(at, time)| (time, if at == dies { STALE_MARKER } else { 1.0 }));
        series.push((format!(r#"owner{{{own}, app="app{}"}}"#, pod % 2), Vec::from_iter(owner)));
        for (container, image) in [("pause", ""), ("main", "x"), ("side", "y")] {
            let mut total = 0.0;
            let samples = scrapes().map(|(_, time)| {
                total =
                    if random.random_bool(0.005) { 0.0 } else { total } + random.random::<f64>();
                (time - Millis(random.random_range(0..15_000)), total)
            });
            let name = format!(r#"cpu{{{own}, container="{container}", image="{image}"}}"#);
            series.push((name, Vec::from_iter(samples)));
        }
        for (bound, share) in [("1", pod as i64 + 1), ("2", 50), ("+Inf", 52)] {
            let samples = scrapes().map(|(scrape, time)| (time, (scrape * share) as f64));
            series
                .push((format!(r#"took_bucket{{{own}, le="{bound}"}}"#), Vec::from_iter(samples)));
        }
    }
    let series = Vec::from_iter(series.into_iter().map(|(name, own)| (labels(&name), own)));
    fixture.write_all(
        series.iter().flat_map(|(name, own)| own.iter().map(move |&(t, v)| (name, t, v))),
    );
    fixture
}

fn teach(fixture: &Fixture, text: &str, steps: Steps) {
    checked(fixture, text, steps, "exact");
    fixture.engine.settle();
}

/// Checks the answer, and says whether it came from a recorded grid, as `explain` said it would.
fn is_recorded(fixture: &Fixture, text: &str, steps: Steps) -> bool {
    let query = Query { summaries: Summaries::Prefer, ..Query::range(text, steps) };
    let why = fixture.engine.explain(&query).unwrap().why;
    let reply = checked(fixture, text, steps, "exact");
    // A build may end in between.
    let is_raw = why.starts_with("Raw") && !why.contains("being built");
    assert!(!is_raw || reply.report.summarised == 0.0, "{text}: {why}");
    why.starts_with("The grid") && why.contains(" recorded ") && reply.report.summarised > 0.8
}

fn recorded(fixture: &Fixture) -> Vec<GridInfo> {
    let mut grids = fixture.engine.list_grids();
    grids.retain(|grid| grid.name.contains(" recorded "));
    grids
}

#[test]
fn one_query_teaches_other_variables_groupings_steps_and_zooms_across_a_restart() {
    let fixture = cluster(Fixture::new());
    let minutely = steps(0, 300, 60);
    teach(&fixture, r#"sum by (container) (rate(cpu{ns="a", image!=""}[2m]))"#, minutely);
    let grids = recorded(&fixture);
    assert!(grids.iter().all(|grid| grid.labels == ["container", "ns"]), "{grids:?}");
    let general = r#"sum by (container, ns) (rate(cpu{image!=""}[2m]))"#;
    assert!(grids.iter().any(|grid| grid.serves == general && grid.uses == 0), "{grids:?}");
    fixture.engine.close().unwrap();
    let fixture = fixture.restart();
    for (text, steps, expected) in [
        (r#"sum by (container) (rate(cpu{image!="", ns="b"}[2m]))"#, minutely, true),
        (r#"sum by (ns) (rate(cpu{image!="", ns=~"a|.*c", pod=~".*"}[2m]))"#, minutely, true),
        (r#"2 * sum(rate(cpu{image!="", container!="side"}[2m]))"#, steps(9, 290, 180), true),
        (r#"sum(rate(cpu{image!="", ns="c"}[150s]))"#, steps(0, 300, 120), true),
        (r#"max_over_time(sum(rate(cpu{image!=""}[2m]))[1h:1m])"#, steps(70, 300, 77), true),
        (r#"sum by (container) (rate(cpu{ns="a"}[2m]))"#, minutely, false),
        (r#"sum by (pod) (rate(cpu{ns="a", image!=""}[2m]))"#, minutely, false),
        (r#"sum(rate(cpu{image!=""}[2m]))"#, steps(0, 300, 50), false),
    ] {
        assert_eq!(is_recorded(&fixture, text, steps), expected, "{text}");
    }
    let used =
        recorded(&fixture).into_iter().find(|grid| grid.serves == general && grid.pane == 60.0);
    assert_eq!(used.map(|grid| (grid.uses, grid.idle_seconds.is_some())), Some((4, true)));
}

/// A matcher that was moved past an operator which it does not commute with would show here.
#[test]
fn random_queries_equal_those_from_raw_samples() {
    let shapes = [
        "sum by ($by) (rate(cpu{$a}[3m]))".to_owned(),
        "avg by ($by) (cpu{$a})".into(),
        "count without (pod, container) (cpu{$a} > 20)".into(),
        "sum by ($by) (max by (ns, pod) (cpu{$a}))".into(),
        "max by ($by) (topk by (ns) (2, cpu{$a}))".into(),
        format!("sum by ($by) (rate(cpu{{$a}}[3m]) {JOIN}{{$b}})"),
        "sum by ($by) (cpu{$a} unless on (pod) owner{$b})".into(),
        "sum by ($by) (cpu{$a} and on (ns) owner{$b} or owner{$b})".into(),
        "sum by ($by) (cpu{$a} / scalar(sum(owner{$b})))".into(),
        r#"min by ($by) (label_replace(cpu{$a}, "ns", "a", "ns", "b"))"#.into(),
        "histogram_quantile(0.9, sum by (le, $by) (rate(took_bucket{$a}[3m])))".into(),
        r#"histogram_quantiles(sum by (le, $by) (took_bucket{$a}), "q", 0.2, 0.9)"#.into(),
    ];
    let filters = [r#"ns="a""#, r#"ns="b""#, r#"ns=~"a|c""#, r#"ns!="c""#, r#"image!="""#, ""];
    let others = [r#"ns="a""#, r#"app="app0""#, r#"app="app1""#, r#"pod=~"p1.*""#, ""];
    let fixture = Fixture::with(|options| options.query.features.experimental_functions = true);
    let (fixture, mut random) = (cluster(fixture), StdRng::seed_from_u64(2));
    for shape in &shapes {
        let mut served = 0;
        for round in 0..16 * scale() {
            let mut pick = |choices: &[&'static str]| *choices.choose(&mut random).unwrap();
            let text = shape.replace("$by", pick(&["ns", "ns", "app", "container"]));
            let text = text.replace("$a", pick(&filters)).replace("$b", pick(&others));
            let steps = steps(6 * (round as i64 % 3), 310, if round % 4 == 3 { 360 } else { 180 });
            if !is_recorded(&fixture, &text, steps) && round % 4 == 0 {
                fixture.engine.settle();
                served += usize::from(is_recorded(&fixture, &text, steps));
            }
        }
        assert!(served > 0, "{shape}");
    }
}

#[test]
fn late_samples_and_deletions_are_seen_at_once_and_after_any_restart() {
    let (text, minutely) = (&format!("sum by (app) (cpu {JOIN})"), steps(0, 300, 60));
    let changes: [fn(&Fixture); 3] = [
        |own| own.write(r#"cpu{ns="a", pod="p3", container="late"}"#, [(minutes(100), 1e6)]),
        |own| own.write(r#"owner{ns="b", pod="new", app="app1"}"#, [(minutes(200), 9.0)]),
        |own| own.engine.store().delete(&[Matcher::equal("app", "app0")], TimeRange::ALL).unwrap(),
    ];
    for stops_cleanly in [false, true] {
        let mut fixture = cluster(Fixture::new());
        fixture.write(r#"cpu{ns="b", pod="new"}"#, [(minutes(199), 1.0)]);
        fixture.engine.store().flush().unwrap();
        teach(&fixture, text, minutely);
        for change in changes {
            let before = checked(&fixture, text, minutely, "exact").points;
            change(&fixture);
            assert_ne!(checked(&fixture, text, minutely, "exact").points, before);
            stops_cleanly.then(|| fixture.engine.close().unwrap());
            fixture = fixture.restart();
            checked(&fixture, text, minutely, "exact");
            fixture.engine.settle();
            assert!(is_recorded(&fixture, text, minutely));
        }
        let files = all_files(&fixture.engine.store().folder().join("grids/recorded"));
        let holds = |text: &[u8]| {
            files.iter().any(|own| fs::read(own).unwrap().windows(4).any(|w| w == text))
        };
        assert_eq!([holds(b"app0"), holds(b"app1")], [false, true]);
    }
}

#[test]
fn older_or_damaged_files_are_not_believed() {
    let (text, minutely) = ("sum by (ns) (cpu * 2)", steps(0, 300, 60));
    let (mut fixture, mut random) = (cluster(Fixture::new()), StdRng::seed_from_u64(3));
    for round in 0..6 {
        teach(&fixture, text, minutely);
        assert!(is_recorded(&fixture, text, minutely), "round {round}");
        let folder = fixture.engine.store().folder().join("grids/recorded");
        let mut saved = Vec::new();
        fixture.engine.close().unwrap();
        fixture = fixture.restart_after(|_| {
            saved.extend(all_files(&folder).into_iter().map(|own| (fs::read(&own).unwrap(), own)));
        });
        if round % 2 == 0 {
            fixture
                .write(r#"cpu{ns="a", pod="late"}"#, [(minutes(50 + round), 1e6 + round as f64)]);
        }
        fixture.engine.close().unwrap();
        fixture = fixture.restart_after(|_| {
            for (mut bytes, file) in saved {
                let is_hit = round % 2 == 1 && file.ends_with("catalog") == (round == 3);
                for _ in 0..if is_hit { 200 } else { 0 } {
                    *bytes.choose_mut(&mut random).unwrap() ^= 0x10;
                }
                fs::write(file, bytes).unwrap();
            }
        });
        checked(&fixture, text, minutely, "exact");
    }
}

#[test]
fn a_declared_dashboard_serves_the_first_to_open_it() {
    let json = r#"{"title": "Pods", "templating": {"list": [
        {"name": "ns", "type": "query", "query": "label_values(cpu, ns)", "includeAll": true, "allValue": ".*"}]},
        "panels": [{"targets": [{"expr": "sum(rate(cpu{ns=~\"$ns\"}[$__rate_interval]))"}]}]}"#;
    let dashboards = promgrid::dashboard::parse(json, "pods.json").unwrap().dashboards;
    let fixture = cluster(Fixture::with(|options| options.dashboards = dashboards));
    fixture.engine.settle();
    assert!(recorded(&fixture).iter().all(|grid| grid.origin == Origin::Declared));
    // With the datasource's scrape interval at its default, and at the true one.
    for (window, step) in [("75s", 60), ("120s", 30), ("150s", 120)] {
        let text = format!(r#"sum(rate(cpu{{ns=~"c"}}[{window}]))"#);
        assert!(is_recorded(&fixture, &text, steps(0, 300, step)), "{text}");
    }
    fixture.engine.declare(Vec::new());
    fixture.engine.settle();
    let left = recorded(&fixture);
    assert!(
        left.iter().all(|grid| grid.origin == Origin::Learned && grid.labels == ["ns"]),
        "{left:?}"
    );
}

#[test]
fn a_grid_that_cannot_help_says_why() {
    let fixture = cluster(Fixture::new());
    for (text, step, cause) in [
        ("sum by (pod, container) (cpu * 2)", 30, "nearly a value for each sample"),
        (
            r#"sum(owner{pod="p3"} * on (ns) group_left (container) cpu{pod="p3", container="main"})"#,
            60,
            "without the query's own filters",
        ),
    ] {
        let query =
            Query { summaries: Summaries::Prefer, ..Query::range(text, steps(0, 300, step)) };
        fixture.query(&query).unwrap();
        fixture.engine.settle();
        assert!(
            recorded(&fixture).iter().any(|grid| grid.state.contains(cause)),
            "{text}: {:?}",
            recorded(&fixture)
        );
    }
}

/// Each write adds a series of 1 at one step, and each deletion takes one away. Whatever has been
/// acknowledged before a query must be in its answer, however the builds fall.
#[test]
fn racing_writes_deletions_builds_and_queries_never_give_a_stale_answer() {
    let fixture = cluster(Fixture::new());
    let (text, minutely) = (r#"count(cpu{ns="b"} * 1)"#, steps(0, 300, 60));
    teach(&fixture, text, minutely);
    let is_done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            (0..2000).take_while(|_| !is_done.load(SeqCst)).for_each(|_| fixture.engine.settle())
        });
        let changing = threads.spawn(|| {
            let (mut random, mut served) = (StdRng::seed_from_u64(4), 0);
            for round in 0..60 * scale() {
                if round % 5 == 4 {
                    let pod = Matcher::equal("pod", &format!("late{}", round - 2));
                    fixture.engine.store().delete(&[pod], TimeRange::ALL).unwrap();
                } else {
                    let time = START + Millis(random.random_range(0..LENGTH.0));
                    fixture.write(&format!(r#"cpu{{ns="b", pod="late{round}"}}"#), [(time, 1.0)]);
                }
                let reply = ask(&fixture, text, minutely, "exact", "prefer");
                let exact = ask(&fixture, text, minutely, "exact", "off").points;
                assert_eq!(reply.points[&Labels::default()], exact[&Labels::default()]);
                served += usize::from(reply.report.summarised > 0.5);
            }
            served
        });
        let served = changing.join();
        is_done.store(true, SeqCst);
        assert!(served.unwrap() > 10);
    });
}
