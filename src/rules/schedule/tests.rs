//! The pace of a group after downtime, by a clock that the tests turn.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use tempfile::TempDir;

use super::pace::{Pace, Progress, Turn};
use crate::engine::{Engine, EngineOptions};
use crate::model::{Cancel, Millis, STALE_MARKER, Steps};
use crate::rules::database::{Conflicts, Database, Point, Series};
use crate::rules::evaluate::Evaluator;
use crate::rules::file::Reading;

const RULES: &str = "groups: [{name: g, rules: [{record: total, expr: sum(m)}]}]";
const STOP: Millis = Millis::days(20_000);
const RESTART: Millis = Millis(STOP.0 + Millis::hours(1).0);
const SCRAPE: Millis = Millis::seconds(15);

struct Scene {
    evaluator: Evaluator,
    pace: Pace,
    _folder: TempDir,
}

impl Scene {
    /// So many series came regularly until the stop.
    fn new(series: usize) -> Self {
        let folder = TempDir::new().unwrap();
        let options = EngineOptions { offline: true, ..EngineOptions::at(folder.path()) };
        let engine = Arc::new(Engine::open(options).unwrap());
        let database = Database::new(engine, Millis::minutes(1), Cancel::default());
        let group = Reading::default().parse("f", RULES).unwrap().remove(0);
        let evaluator = Evaluator::new(group.into(), &database, Arc::default());
        let mut scene = Self { evaluator, pace: Pace::resuming(STOP, RESTART), _folder: folder };
        scene.send(0..series, STOP - Millis::minutes(5), STOP, 1.0);
        scene.pace.survey(&scene.evaluator, &HashSet::new());
        scene
    }

    fn send(&self, series: Range<usize>, first: Millis, last: Millis, value: f64) {
        let times = Steps::between(first, last, SCRAPE).times();
        let series = Vec::from_iter(series.map(|id| Series {
            labels: [("__name__", "m"), ("id", &*id.to_string())].into(),
            points: times.clone().map(|time| (time, Point::Float(value))).collect(),
        }));
        self.evaluator.database.write(&series, Conflicts::Ignore).unwrap();
    }

    /// Takes every turn that is due, and gives the last.
    fn run(&mut self, now: Millis) -> Option<Turn> {
        let mut last = None;
        while self.pace.next_slot(&self.evaluator.group, now) <= now
            && let Some(turn) = self.pace.turn(&self.evaluator, Progress::CURRENT, now)
        {
            self.pace.finish(turn, &self.evaluator.group, now, now);
            last = Some(turn);
        }
        last
    }

    fn is_current_after(&mut self, now: Millis) -> bool {
        self.run(now) == Some(Turn::Whole(self.evaluator.group.slot_until(now)))
    }
}

#[test]
fn a_sender_that_stays_away_is_given_ten_minutes() {
    let mut scene = Scene::new(2);
    scene.send(0..1, STOP, RESTART + Millis::minutes(20), 1.0);
    for waited in [0, 2, 9] {
        scene.run(RESTART + Millis::minutes(waited));
        assert!(scene.pace.last_slot() < STOP + SCRAPE);
    }
    assert!(scene.is_current_after(RESTART + Millis::minutes(10)));
    assert_eq!((scene.pace.is_behind(), scene.pace.take_missed()), (false, 0));
}

#[test]
fn a_sender_that_gains_on_the_present_is_followed_for_longer() {
    let mut scene = Scene::new(1);
    for minutes in [5, 10, 15, 20] {
        let reached = STOP + Millis::minutes(2 * minutes);
        scene.send(0..1, STOP, reached, 1.0);
        let slot = scene.evaluator.group.slot_until(reached + SCRAPE - Millis(1));
        assert_eq!(scene.run(RESTART + Millis::minutes(minutes)), Some(Turn::Whole(slot)));
    }
}

#[test]
fn a_few_series_that_ended_in_silence_are_given_up_early() {
    let mut scene = Scene::new(40);
    scene.send(2..40, STOP, RESTART + Millis::minutes(5), 1.0);
    assert!(!scene.is_current_after(RESTART));
    assert!(!scene.is_current_after(RESTART + Millis::seconds(70)));
    assert!(scene.is_current_after(RESTART + Millis::seconds(80)));
}

#[test]
fn a_series_with_a_stale_marker_is_not_awaited() {
    let mut scene = Scene::new(2);
    scene.send(0..1, STOP, RESTART, 1.0);
    scene.send(1..2, STOP + SCRAPE, STOP + SCRAPE, STALE_MARKER);
    assert!(scene.is_current_after(RESTART));
}

#[test]
fn no_alert_is_evaluated_in_the_gap_of_a_sender_without_a_backlog() {
    let mut scene = Scene::new(1);
    scene.send(0..1, RESTART, RESTART + Millis::minutes(1), 1.0);
    assert!(matches!(scene.run(RESTART), Some(Turn::Recording(_))));
    assert!(scene.is_current_after(RESTART + Millis::minutes(1)));
}

#[test]
fn a_group_does_not_overtake_one_whose_series_it_reads() {
    let (mut reader, writer) = (Scene::new(0), Scene::new(1));
    let upstream = writer.pace.progress(&writer.evaluator.group);
    let group = reader.evaluator.group.clone();
    let first = Turn::Whole(group.slot_after(STOP));
    assert_eq!(reader.pace.turn(&reader.evaluator, upstream, RESTART), Some(first));
    reader.pace.finish(first, &group, RESTART, RESTART);
    assert_eq!(reader.pace.turn(&reader.evaluator, upstream, RESTART), None);
}

#[test]
fn a_round_that_outlasts_its_interval_misses_slots() {
    let mut scene = Scene::new(0);
    assert!(scene.is_current_after(RESTART));
    let (group, slot) = (scene.evaluator.group.clone(), scene.evaluator.group.slot_after(RESTART));
    scene.pace.finish(Turn::Whole(slot), &group, slot, slot + Millis::seconds(210));
    assert_eq!(scene.pace.take_missed(), 2);
    assert!(scene.is_current_after(slot + Millis::seconds(210)));
}
