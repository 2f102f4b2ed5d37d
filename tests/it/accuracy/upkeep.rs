//! Grids follow the data: late writes, deletions, damage, restarts, the budget and the advisor.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use promgrid::grid::{Origin, PinnedGrid};
use promgrid::model::{Labels, MatchOp, Matcher, Millis, SummaryKind, TimeRange};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{ask, checked, every, minutes, steps};
use crate::store::harness::exported;
use crate::support::{Fixture, eventually, labels};

/// Three hours of 1 in each of 8 series, two to a job.
pub fn ones(fixture: Fixture) -> Fixture {
    for pod in 0..8 {
        fixture.write(
            &format!(r#"m{{job="{}", pod="{pod}"}}"#, pod / 2),
            every(15, Millis::hours(3), |_| 1.0),
        );
    }
    fixture.engine.settle();
    fixture
}

/// `sum(m)` at minute 50, and how much of all three hours came from grids.
pub fn sum_at_fifty(fixture: &Fixture) -> (f64, f64) {
    let reply = checked(fixture, "sum(m)", steps(1, 180, 60), "exact");
    (reply.points[&Labels::default()][49].1, reply.report.summarised)
}

pub fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = |folder: &Path| {
        Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()))
    };
    let files = paths(&folder.join("grids")).into_iter().flat_map(|metric| paths(&metric));
    files.filter(|file| file.extension().is_some_and(|own| own == "grid")).collect()
}

#[test]
fn a_late_sample_is_seen_at_once_and_its_panes_are_repaired() {
    let fixture = ones(Fixture::new());
    assert_eq!(sum_at_fifty(&fixture), (8.0, 1.0));
    fixture.write(r#"m{job="0", pod="late"}"#, [(minutes(49), 5.0)]);
    assert_eq!(sum_at_fifty(&fixture).0, 13.0);
    fixture.engine.settle();
    assert_eq!(sum_at_fifty(&fixture), (13.0, 1.0));
}

#[test]
fn a_deletion_reaches_the_grids() {
    let fixture = ones(Fixture::new());
    let range = TimeRange::new(minutes(40), minutes(60));
    fixture.engine.store().delete(&[Matcher::equal("job", "1")], range).unwrap();
    assert_eq!(sum_at_fifty(&fixture).0, 6.0);
    fixture.engine.settle();
    assert_eq!(sum_at_fifty(&fixture), (6.0, 1.0));
    fixture.engine.store().delete(&[Matcher::equal("__name__", "m")], TimeRange::ALL).unwrap();
    fixture.engine.settle();
    assert!(fixture.engine.list_grids().iter().all(|grid| grid.cells == 0));
}

#[test]
fn retention_hides_samples_from_the_grids_and_brings_them_back() {
    let fixture = ones(Fixture::new());
    let steps_with_sums = |fixture: &Fixture| {
        [false, true].map(|is_settled| {
            is_settled.then(|| fixture.engine.settle());
            let reply = checked(fixture, "sum(m)", steps(1, 180, 60), "exact");
            assert!(!is_settled || reply.report.summarised == 1.0);
            reply.points[&Labels::default()].len()
        })
    };
    let hour = Some(Millis::hours(1));
    let fixture = fixture.restart_with(|options| options.store.retention_time = hour);
    assert_eq!(steps_with_sums(&fixture), [61; 2]);
    fixture.engine.close().unwrap();
    let fixture = fixture.restart_with(|options| options.store.retention_time = None);
    assert_eq!(steps_with_sums(&fixture), [180; 2]);
}

#[test]
fn names_with_few_samples_cost_the_grids_nothing() {
    let fixture = ones(Fixture::new());
    let names = Vec::from_iter((0..3000).map(|id| labels(&format!("name_{id}"))));
    fixture.write_all(names.iter().map(|name| (name, minutes(1), 1.0)));
    let tracked = |fixture: &Fixture| {
        fixture.engine.settle();
        exported(|registry| fixture.engine.register_metrics(registry), "promgrid_grid_metrics")
    };
    assert_eq!(tracked(&fixture), 1.0);
    fixture.engine.close().unwrap();
    let fixture = fixture.restart();
    assert_eq!(tracked(&fixture), 1.0);
    checked(&fixture, "sum(name_7) + sum(unknown)", steps(1, 180, 60), "exact");
    assert!(tracked(&fixture) <= 2.0);
}

#[test]
fn grids_are_kept_across_a_restart() {
    let fixture = ones(Fixture::new());
    fixture.engine.close().unwrap();
    let modified = |folder: &Path| {
        Vec::from_iter(
            files(folder).iter().map(|file| file.metadata().unwrap().modified().unwrap()),
        )
    };
    let mut before = Vec::new();
    let fixture = fixture.restart_after(|folder| before = modified(folder));
    fixture.engine.settle();
    assert_eq!(sum_at_fifty(&fixture), (8.0, 1.0));
    fixture.restart_after(|folder| assert_eq!(modified(folder), before));
}

#[test]
fn deleted_or_damaged_grids_are_never_used_and_come_back() {
    let (mut fixture, mut random) = (ones(Fixture::new()), StdRng::seed_from_u64(1));
    for round in 0..12 {
        fixture.engine.close().unwrap();
        fixture = fixture.restart_after(|folder| {
            for file in files(folder) {
                let mut bytes = fs::read(&file).unwrap();
                match round % 4 {
                    0 => bytes.truncate(random.random_range(0..bytes.len() / 20)),
                    1 => bytes[random.random_range(0..200)] ^= 0x40,
                    2 => bytes
                        .iter_mut()
                        .skip(random.random_range(16..20_000))
                        .for_each(|byte| *byte ^= 1),
                    _ => bytes.clear(),
                }
                if bytes.is_empty() { fs::remove_file(&file) } else { fs::write(&file, bytes) }
                    .unwrap();
            }
        });
        for _ in 0..2 {
            fixture.engine.settle();
            assert_eq!(sum_at_fifty(&fixture).0, 8.0);
        }
        assert_eq!(sum_at_fifty(&fixture).1, 1.0, "round {round}");
    }
}

#[test]
fn grids_made_with_another_lookback_are_not_used() {
    let fixture = ones(Fixture::new());
    fixture.write(r#"m{job="0", pod="brief"}"#, [(minutes(47), 5.0)]);
    fixture.engine.settle();
    fixture.engine.close().unwrap();
    let fixture = fixture.restart_with(|options| options.query.lookback = Millis::minutes(2));
    fixture.engine.settle();
    assert_eq!(sum_at_fifty(&fixture).0, 8.0);
}

#[test]
fn the_short_segments_of_an_old_day_give_way_to_one_long_one() {
    let fixture = a_day_of_short_lives();
    assert_eq!(files(fixture.engine.store().folder()).len(), 2);
    // The rest are too few to be kept in short segments.
    let most = Matcher::new("pod", MatchOp::Regex, "9...|1[01]...").unwrap();
    fixture.engine.store().delete(&[most], TimeRange::ALL).unwrap();
    fixture.engine.store().clean_tombstones().unwrap();
    fixture.write(r#"m{job="0", pod="1"}"#, [(minutes(1), 1.0)]);
    fixture.engine.settle();
    assert_eq!(files(fixture.engine.store().folder()).len(), 1);
    assert_eq!(sum_at_fifty(&fixture), (315.0, 1.0));
}

fn a_day_of_short_lives() -> Fixture {
    let fixture = Fixture::new();
    // One pod is born each second, and is scraped twice.
    let pods =
        Vec::from_iter((0..12_000).map(|pod| labels(&format!(r#"m{{job="0", pod="{pod}"}}"#))));
    let scrapes = |(pod, born): (_, i64)| {
        [1, 16].map(|age| (pod, minutes(0) + Millis::seconds(born + age), 1.0))
    };
    fixture.write_all(pods.iter().zip(0..).flat_map(scrapes));
    fixture.engine.settle();
    fixture
}

#[test]
fn a_day_of_short_lived_series_stays_in_short_segments_and_is_repaired_in_them() {
    let fixture = a_day_of_short_lives();
    assert_eq!(files(fixture.engine.store().folder()).len(), 2);
    assert_eq!(sum_at_fifty(&fixture), (315.0, 1.0));
    fixture.write(r#"m{job="0", pod="late"}"#, [(minutes(49), 5.0)]);
    fixture.engine.settle();
    assert_eq!(sum_at_fifty(&fixture), (320.0, 1.0));
}

#[test]
fn the_panes_of_an_old_day_start_with_its_data_and_an_earlier_sample_moves_them() {
    let fixture = Fixture::new();
    let evening = |pod| {
        let samples = every(15, Millis::hours(3), |_| 1.0);
        let series = format!(r#"m{{pod="{pod}"}}"#);
        fixture.write(&series, samples.map(|(time, value)| (time + Millis::hours(20), value)));
    };
    (0..8).for_each(evening);
    let starts = || {
        fixture.engine.settle();
        checked(&fixture, "sum(m) + sum(avg_over_time(m[7h]))", steps(0, 1380, 1800), "exact");
        fixture.engine.list_grids().into_iter().filter_map(|grid| grid.start).reduce(f64::min)
    };
    assert_eq!(starts(), Some(minutes(1200).as_seconds()));
    fixture.write(r#"m{pod="0"}"#, [(minutes(179), 5.0)]);
    assert_eq!(fixture.instant("sum(m)", minutes(180))[&Labels::default()][0].1, 5.0);
    assert_eq!(starts(), Some(minutes(150).as_seconds()));
}

#[test]
fn grids_are_built_with_no_prompting() {
    let fixture = Fixture::new();
    (0..8).for_each(|pod| {
        fixture.write(&format!(r#"m{{pod="{pod}"}}"#), every(15, Millis::hours(3), |_| 1.0))
    });
    let deadline = Instant::now() + Duration::from_secs(60);
    while sum_at_fifty(&fixture) != (8.0, 1.0) {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn the_advisor_learns_a_grid_that_is_asked_for_twice_and_pins_are_built_unasked() {
    let pinned = PinnedGrid {
        metric: "m".into(),
        labels: vec!["job".into()],
        kinds: vec![SummaryKind::TDigest],
    };
    let fixture = ones(Fixture::with(|options| options.grids.pinned = vec![pinned]));
    let origins =
        || Vec::from_iter(fixture.engine.list_grids().into_iter().map(|grid| grid.origin));
    let by_pod = |minute| {
        let summarised = checked(&fixture, "sum by (pod) (m)", steps(minute, minute, 60), "exact")
            .report
            .summarised;
        fixture.engine.settle();
        summarised
    };
    assert_eq!(by_pod(121), 0.0);
    assert!(!origins().contains(&Origin::Learned));
    by_pod(122);
    assert!(origins().contains(&Origin::Learned));
    assert_eq!(by_pod(45), 1.0);

    let report =
        ask(&fixture, "quantile by (job) (0.5, m)", steps(1, 180, 60), "best-effort", "tdigest")
            .report;
    assert_eq!(
        (report.summarised, report.bound, report.kinds),
        (1.0, None, vec![SummaryKind::TDigest])
    );
}

#[test]
fn grids_stay_within_their_budget() {
    let pinned = PinnedGrid { metric: "m".into(), labels: vec!["pod".into()], kinds: Vec::new() };
    let fixture = Fixture::with(|options| options.grids.pinned = vec![pinned]);
    // Each series asks for over 100 kB a day.
    for pod in 0..60 {
        fixture.write(
            &format!(r#"m{{pod="{pod}"}}"#),
            every(240, Millis::days(4), |index| (index % 5) as f64),
        );
    }
    fixture.engine.settle();
    fixture.engine.close().unwrap();
    fixture.restart_after(|folder| {
        let bytes = files(folder).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>();
        assert!((8 << 20..=16 << 20).contains(&bytes), "{bytes}");
    });
}

#[test]
fn an_instant_query_at_a_fixed_interval_is_computed_ahead_and_sees_late_writes() {
    let fixture = Fixture::new();
    for pod in 0..100 {
        fixture.write(&format!(r#"g{{pod="{pod}"}}"#), every(1, Millis::hours(2), |_| 1.0));
    }
    let rule = |minute| {
        let reply =
            ask(&fixture, "sum(changes(g[90m]))", steps(minute, minute, 60), "exact", "auto");
        (reply.points[&Labels::default()][0].1, reply.report.summarised)
    };
    assert_eq!([rule(100), rule(101)], [(0.0, 0.0); 2]);
    let is_learned = || {
        exported(|own| fixture.engine.register_metrics(own), "promgrid_result_cache_bytes") > 0.0
    };
    eventually("the next evaluation", is_learned);
    assert_eq!(rule(102), (0.0, 1.0));
    fixture.write(r#"g{pod="0"}"#, [(minutes(50) + Millis(500), 2.0)]);
    assert_eq!(rule(103).0, 2.0);
}
