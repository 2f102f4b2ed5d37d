//! Retention by selector, with its grace, on clocks that the tests move.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use promgrid::model::{Millis, TimeRange};
use promgrid::store::{self, DiskProxy, Refusal, RetentionRule, Store, StoreOptions};
use rand::prelude::*;
use tempfile::TempDir;

use super::disk::{Fate, Simulated};
use super::harness::*;
use super::panes::rule;
use super::retention::{Host, TODAY};
use crate::support::log::logged;

const ENVS: [&str; 3] = ["dev", "prod", "other"];
const DAY: Millis = Millis::days(1);

/// Of one environment, fifty minutes from the start of each of these days before today.
fn days(env: &str, ago: std::ops::RangeInclusive<i64>) -> impl Iterator<Item = Sample> {
    let series = format!("m{{env=\"{env}\"}}");
    let now = float(&series, TODAY, 1.0);
    Vec::from_iter(ago.flat_map(|ago| noise(&series, TODAY - DAY * ago, 200)))
        .into_iter()
        .chain([now])
}

/// So many days of each environment.
fn kept(counts: [i64; 3]) -> Contents {
    ENVS.iter().zip(counts).flat_map(|(env, count)| days(env, 1..=count)).collect()
}

fn rules() -> Vec<RetentionRule> {
    vec![rule("{env='dev'}", DAY * 2, None), rule("{env=~'dev|prod'}", DAY * 8, None)]
}

fn with_ten_days(
    retention_rules: Vec<RetentionRule>,
    retention_time: Option<Millis>,
) -> (Rig, Arc<Host>) {
    let host = Arc::new(Host::default());
    let (clock, disk) = (host.clone(), Some(host.clone() as Arc<dyn DiskProxy>));
    let rig = Rig::with(StoreOptions { retention_rules, retention_time, clock, disk, ..hasty() });
    rig.write(kept([10; 3]));
    rig.store.flush().unwrap();
    rig.store.wait_until_idle();
    (rig, host)
}

fn run_for(rig: &Rig, host: &Host, time: Millis) {
    host.ran.fetch_add(time.0, SeqCst);
    rig.store.wait_until_idle();
}

/// What comes back once retention is switched off.
fn on_disk(rig: Rig) -> Contents {
    let options =
        StoreOptions { retention_rules: Vec::new(), retention_time: None, ..rig.options.clone() };
    Rig::open(rig.stop(), options).contents()
}

/// How many samples there are, raw or in panes, and the sum of their values.
fn totals(store: &Store) -> (usize, f64) {
    let selection = store.select_with_panes(&[Vec::new()], TimeRange::ALL).unwrap();
    let (mut reader, mut totals) = (selection.reader(), (0, 0.0));
    for row in 0..selection.len() {
        let outline = reader.read_outline(row, TimeRange::ALL).unwrap();
        let is_kept_alone = |time: &Millis| !outline.omissions.iter().any(|own| own.to == *time);
        let samples = outline.samples.times.iter().zip(&outline.samples.values);
        totals.0 += outline.count();
        totals.1 += samples.filter(|(time, _)| is_kept_alone(time)).map(|own| own.1).sum::<f64>();
        totals.1 += outline.omissions.iter().map(|own| own.totals.sum).sum::<f64>();
    }
    totals
}

fn has_totals_of(store: &Store, expected: &Contents) -> bool {
    let value = |(_, value): &(Millis, Value)| {
        if let Value::Float(bits) = value { f64::from_bits(*bits) } else { 0.0 }
    };
    let (count, sum) = totals(store);
    count == expected.len() && (sum - expected.values().map(value).sum::<f64>()).abs() < 1e-6
}

#[test]
fn the_first_match_decides_on_writes_and_the_rest_follow_the_flag() {
    let (rig, _) = with_ten_days(rules(), Some(DAY * 5));
    assert_same(&rig.contents(), &kept([2, 8, 5]));
    let late = rig.write(kept([10; 3]));
    assert_eq!(late.refused[Refusal::TooOld as usize], 200 * (8 + 2 + 5));
    assert_same(&rig.restart().contents(), &kept([2, 8, 5]));
}

#[test]
fn a_reload_hides_at_once_and_is_undone_until_a_day_has_run() {
    let (rig, host) = with_ten_days(Vec::new(), None);
    rig.write(noise("unflushed{env=\"dev\"}", TODAY - DAY * 3, 9));
    let all = rig.contents();
    rig.heard.take();
    let ((), log) = logged(|| rig.store.set_retention(rules()).unwrap());
    assert!(log.contains("`retention`") && log.contains("from 2024-09-24T00:00:00Z"), "{log}");
    assert_same(&rig.contents(), &kept([2, 8, 10]));
    let (heard, visible) = (rig.heard.take(), rig.contents());
    assert!(all.keys().all(|key| visible.contains_key(key) || covers(&heard, key)));
    assert_eq!(rig.store.label_values("__name__", &[], TimeRange::ALL, None).unwrap(), ["m"]);

    run_for(&rig, &host, Millis::hours(23));
    rig.store.set_retention(Vec::new()).unwrap();
    assert_same(&rig.contents(), &all);

    rig.store.set_retention(rules()).unwrap();
    run_for(&rig, &host, Millis::hours(12));
    let options = StoreOptions { retention_rules: rules(), ..rig.options.clone() };
    let rig = Rig::open(rig.stop(), options);
    assert_same(&rig.contents(), &kept([2, 8, 10]));
    run_for(&rig, &host, Millis::hours(12));
    assert_same(&on_disk(rig), &kept([2, 8, 10]));
}

#[test]
fn samples_stay_raw_during_a_grace_and_a_preview_says_what_will_go() {
    let (rig, host) = with_ten_days(Vec::new(), None);
    let rules = vec![rules().remove(0), rule("{env='prod'}", DAY * 3, Some(DAY * 7))];
    let effects = store::preview(rig.folder.path(), rules.clone(), None).unwrap();
    for (effect, expected) in effects.iter().zip([(1600.0, 0.0), (600.0, 800.0), (0.0, 0.0)]) {
        // It takes samples to be spread evenly, and so may be off by a day's.
        let errors = [effect.deleted.samples - expected.0, effect.summarised.samples - expected.1];
        assert!(effect.series == 1 && errors.iter().all(|own| own.abs() < 200.0), "{effect:?}");
    }

    rig.store.set_retention(rules).unwrap();
    run_for(&rig, &host, Millis::hours(23));
    assert_same(&rig.contents(), &kept([2, 7, 10]));
    run_for(&rig, &host, Millis::hours(1));
    // The sample at the very age of `raw` ends a pane.
    let mut raw = kept([2, 3, 10]);
    raw.retain(|(series, time), _| (series.get("env"), *time) != ("prod", TODAY - DAY * 3));
    assert_same(&rig.contents(), &raw);
    assert!(has_totals_of(&rig.store, &kept([2, 7, 10])));
}

#[test]
fn a_backfill_becomes_panes_once_it_is_quiet_and_those_go_in_their_turn() {
    let host = Arc::new(Host::default());
    let retention_rules = vec![rule("{env='prod'}", DAY * 2, Some(DAY * 12))];
    let rig = Rig::with(StoreOptions { retention_rules, clock: host.clone(), ..hasty() });
    let raw_days = || rig.contents().len() / 200;
    for ago in (1..=10).rev() {
        rig.write(days("prod", ago..=ago).take(200));
        rig.store.flush().unwrap();
        run_for(&rig, &host, Millis::minutes(2));
        // Days are summarised at the age of two, unless they were written in the last five minutes.
        assert_eq!(raw_days(), 3.min(11 - ago as usize));
    }
    let mut expected = Contents::from_iter(days("prod", 1..=6));
    expected.pop_last();
    for _ in 0..11 {
        host.ran.fetch_add(Millis::hours(12).0, SeqCst);
        let live = float("live", TODAY + Millis(host.ran.load(SeqCst)), 1.0);
        expected.extend([live.clone()]);
        rig.write([live]);
        rig.store.wait_until_idle();
    }
    assert!(raw_days() == 0 && has_totals_of(&rig.store, &expected));
}

#[test]
fn late_samples_in_any_order_are_each_counted_once() {
    for seed in 0..scale("PROMGRID_MODEL_SEEDS", 4) {
        let mut random = StdRng::seed_from_u64(seed);
        let (mut rig, host) =
            with_ten_days(vec![rule("{env!='other'}", DAY, Some(DAY * 99))], None);
        let mut expected = rig.contents();
        for _ in 0..40 {
            match random.random_range(0..9) {
                0 => rig.store.clean_tombstones().unwrap(),
                1 => rig.store.flush().unwrap(),
                2 => run_for(&rig, &host, Millis::minutes(6)),
                3 => rig = rig.restart(),
                _ => {
                    let series = format!("m{{env=\"{}\"}}", ENVS.choose(&mut random).unwrap());
                    let start = TODAY - DAY * random.random_range(2..4)
                        + Millis::seconds(random.random_range(-9000..9000));
                    // One by one, as only a count says which were taken for a retry.
                    for sample in noise(&series, start, random.random_range(1..25)) {
                        let outcome = rig.write([sample.clone()]);
                        let dropped =
                            outcome.duplicates + outcome.superseded + outcome.within_panes;
                        expected.extend((dropped + outcome.refused_total() == 0).then_some(sample));
                    }
                }
            }
            assert!(has_totals_of(&rig.store, &expected), "seed {seed}");
        }
    }
}

/// Takes two days from raw samples to merged panes, with late samples. Whatever fails is tried again.
fn summarise_on(disk: &Arc<Simulated>, written: &AtomicUsize) -> [Contents; 3] {
    let first = Contents::from_iter(["prod", "other"].iter().flat_map(|env| days(env, 2..=3)));
    let late =
        Contents::from_iter(noise("m{env=\"prod\"}", TODAY - DAY * 3 + Millis::minutes(52), 99));
    let (folder, clock) = (TempDir::new().unwrap(), Arc::new(Host::default()));
    let retention_rules = vec![rule("{env='prod'}", DAY, Some(DAY * 999))];
    let options = StoreOptions {
        retention_rules,
        clock,
        disk: Some(disk.clone()),
        ..StoreOptions::default()
    };
    let open = || Store::open(folder.path(), options.clone(), Arc::new(Heard::default()));
    let store = open().or_else(|_| open()).unwrap();
    for batch in [&first, &late] {
        let write = || fill(&store, batch.clone()).commit();
        write().or_else(|_| write()).unwrap();
        written.fetch_add(1, SeqCst);
        store.clean_tombstones().or_else(|_| store.clean_tombstones()).unwrap();
        store.wait_until_idle();
    }
    assert_eq!(read(&store, &[], TimeRange::ALL).unwrap().len(), 402);
    [Contents::new(), first.clone(), first.into_iter().chain(late).collect()]
}

#[test]
fn a_power_cut_or_a_kill_at_any_step_to_panes_loses_and_doubles_nothing() {
    let (written, crashes) =
        (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(std::collections::BTreeSet::new())));
    let (done, noted) = (written.clone(), crashes.clone());
    let disk = Simulated::new(move |_, platters| {
        let images = platters.after_any_crash().into_iter().map(|image| (done.load(SeqCst), image));
        noted.lock().unwrap().extend(images);
        Fate::Done
    });
    let states = summarise_on(&disk, &written);
    let crashes = crashes.lock().unwrap();
    assert!(crashes.len() > 100);
    for (written, image) in crashes.iter() {
        let folder = image.unpack();
        let store = open(folder.path()).unwrap();
        assert!(states[*written..].iter().take(2).any(|state| has_totals_of(&store, state)));
    }
}

#[test]
fn a_fault_at_any_step_to_panes_loses_and_doubles_nothing() {
    for failing in (0..).step_by(3) {
        let steps = Arc::new(AtomicUsize::new(0));
        let counter = steps.clone();
        let disk = Simulated::new(move |_, _| {
            if counter.fetch_add(1, SeqCst) == failing { Fate::Refused } else { Fate::Done }
        });
        let [.., expected] = summarise_on(&disk, &AtomicUsize::new(0));
        let folder = disk.inspect(|platters| platters.after_power_cut()).unpack();
        assert!(
            has_totals_of(&open(folder.path()).unwrap(), &expected),
            "with step {failing} refused"
        );
        if failing >= steps.load(SeqCst) {
            return assert!(failing > 60);
        }
    }
}
