//! A pair of senders goes through random outages, backlogs and clock faults, and the server through
//! crashes and a full disk. What is stored in the end must keep the rules for replicas.

use std::collections::{BTreeMap, VecDeque};

use rand::prelude::*;

use super::*;

/// In seconds, as are all times here.
const INTERVALS: [i64; 4] = [10, 15, 30, 60];
const TICK: i64 = 10;
const LENGTH: i64 = 6000;
/// Troubles of one sender lie this far apart at least, so that the intervals can be told.
const CALM: i64 = 300;
const CLOCK_FAULT: i64 = 301;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Scrape {
    series: usize,
    replica: usize,
    stamp: i64,
    is_stamped_ahead: bool,
}

impl Scrape {
    fn value(self) -> f64 {
        (self.stamp * 4 + i64::from(self.is_stamped_ahead) * 2 + self.replica as i64) as f64
    }

    fn of(series: usize, value: f64) -> Self {
        let bits = value as i64;
        Self {
            series,
            replica: (bits & 1) as usize,
            stamp: bits / 4,
            is_stamped_ahead: bits & 2 != 0,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Condition {
    #[default]
    Healthy,
    Down,
    /// It scrapes, and sends its backlog later.
    CutOff,
    Fast,
}

#[derive(Default)]
struct Sender {
    condition: Condition,
    since: i64,
    until: i64,
    phases: [i64; INTERVALS.len()],
    queue: VecDeque<Scrape>,
    newest: [Option<i64>; INTERVALS.len()],
    /// Whether it has skipped ahead of its own cadence and the other replica, and is still there.
    has_jumped: [bool; INTERVALS.len()],
}

struct World {
    db: Fixture,
    disk: Arc<Disk>,
    senders: [Sender; 2],
    /// What was acknowledged and must either be stored or lie in no gap.
    owed: Vec<Scrape>,
    /// What a fast clock stamped on a standby while the owner delivered.
    forbidden: Vec<Scrape>,
    /// Which series the replica with the fast clock did not own.
    on_standby: [bool; INTERVALS.len()],
    /// When each stamp of a series was first seen in the store.
    visible_since: [BTreeMap<i64, i64>; INTERVALS.len()],
}

impl World {
    fn stored(&self, series: usize) -> Vec<Scrape> {
        let samples =
            self.db.engine.store().read_series(&labels(&format!("m{series}")), TimeRange::ALL);
        samples.unwrap().values.iter().map(|&value| Scrape::of(series, value)).collect()
    }

    fn note_visible(&mut self, now: i64) {
        for series in 0..INTERVALS.len() {
            for scrape in self.stored(series) {
                self.visible_since[series].entry(scrape.stamp).or_insert(now);
            }
        }
    }

    fn change_conditions(&mut self, now: i64, random: &mut StdRng) {
        for replica in 0..2 {
            let (own, other) = (&self.senders[replica], &self.senders[1 - replica]);
            if now < own.until || other.condition == Condition::Fast {
                continue;
            }
            let is_calm = [own, other].iter().all(|it| {
                it.condition == Condition::Healthy && it.queue.is_empty() && now - it.since >= CALM
            });
            // A jump is a fault only if the owner goes on delivering after it.
            let is_calm = is_calm && now < LENGTH - CALM;
            let (condition, length) = match own.condition {
                Condition::Healthy if is_calm && random.random() => (Condition::Fast, 60),
                Condition::Healthy if random.random() => {
                    (Condition::Down, random.random_range(10..500))
                }
                Condition::Healthy => (Condition::CutOff, random.random_range(10..700)),
                // A fast clock has stamped the time to come, which is let pass.
                Condition::Fast => (Condition::Healthy, CLOCK_FAULT + CALM),
                _ => (Condition::Healthy, CALM + random.random_range(0..400)),
            };
            if condition == Condition::Fast {
                self.on_standby = std::array::from_fn(|series| {
                    self.stored(series).last().is_some_and(|last| last.replica != replica)
                });
            }
            let sender = &mut self.senders[replica];
            (sender.condition, sender.since, sender.until) = (condition, now, now + length);
        }
    }

    fn scrape(&mut self, replica: usize, now: i64) {
        let sender = &mut self.senders[replica];
        let is_stamped_ahead = sender.condition == Condition::Fast;
        for time in (now..now + TICK).filter(|_| sender.condition != Condition::Down) {
            for series in
                (0..INTERVALS.len()).filter(|&it| time % INTERVALS[it] == sender.phases[it])
            {
                let stamp = time + if is_stamped_ahead { CLOCK_FAULT } else { 0 };
                let scrape = Scrape { series, replica, stamp, is_stamped_ahead };
                sender.queue.push_back(scrape);
                if is_stamped_ahead && self.on_standby[series] {
                    self.forbidden.push(scrape);
                }
            }
        }
    }

    /// Sends the oldest of its queue, and keeps them there unless they are acknowledged.
    fn deliver(&mut self, replica: usize, random: &mut StdRng) {
        let queue = &self.senders[replica].queue;
        let batch = Vec::from_iter(queue.iter().copied().take(random.random_range(6..30)));
        let mut encoder = Encoder::new(*VERSIONS.choose(random).unwrap());
        for scrape in &batch {
            let series = labels(&format!(r#"m{}{{__replica__="{replica}"}}"#, scrape.series));
            encoder.floats(&series, [(Millis::seconds(scrape.stamp), scrape.value())]);
        }
        match send(&self.db, &encoder.finish()) {
            Ok(written) => assert_eq!(written.samples, batch.len() as u64),
            Err(error) => return assert_eq!(error.status(), 503, "{error}"),
        }
        self.senders[replica].queue.drain(..batch.len());
        for scrape in batch.into_iter().filter(|scrape| !scrape.is_stamped_ahead) {
            let (Scrape { series, stamp, .. }, interval) = (scrape, INTERVALS[scrape.series]);
            let leads =
                self.senders[1 - replica].newest[series].is_some_and(|it| stamp - it > interval);
            let sender = &mut self.senders[replica];
            let skips = sender.newest[series].replace(stamp).is_none_or(|it| stamp - it > interval);
            sender.has_jumped[series] = leads && (skips || sender.has_jumped[series]);
            if !sender.has_jumped[series] {
                self.owed.push(scrape);
            }
        }
    }

    /// Returns how often the series changes hands.
    fn check(&self, series: usize, seed: u64) -> usize {
        let stored = self.stored(series);
        let is_gap =
            |from: &Scrape, to: &Scrape| (to.stamp - from.stamp) * 2 > INTERVALS[series] * 5;
        let around = |at: usize| &stored[at.saturating_sub(5)..stored.len().min(at + 5)];
        for (at, scrape) in stored.iter().enumerate() {
            assert!(!self.forbidden.contains(scrape), "seed {seed}: a jump in {:?}", around(at));
        }
        for scrape in self.owed.iter().filter(|scrape| scrape.series == series) {
            let Err(at) = stored.binary_search_by_key(&scrape.stamp, |it| it.stamp) else {
                continue;
            };
            let is_lost =
                is_gap(stored[..at].last().unwrap_or(scrape), stored.get(at).unwrap_or(scrape));
            assert!(!is_lost, "seed {seed}: {scrape:?} is missing in {:?}", around(at));
        }
        let terms = Vec::from_iter(stored.chunk_by(|a, b| a.replica == b.replica));
        for &[before, term, after] in terms.array_windows() {
            // A backlog that came later may have shortened the gap which the term filled.
            let since = |it: &Scrape| self.visible_since[series][&it.stamp];
            let (from, began) = (&before[before.len() - 1], since(&term[0]));
            // An owner that returns from an outage brings out what fills its gap.
            let known = stored.iter().rfind(|it| it.stamp < term[0].stamp && since(it) < began);
            if known.is_some_and(|it| it.replica == term[0].replica && is_gap(it, &term[0])) {
                continue;
            }
            let mut then = stored.iter().filter(|it| it.stamp > from.stamp && since(it) <= began);
            let end_then = then.clone().find(|it| it.replica == from.replica).or(then.next_back());
            let to = end_then.filter(|it| it.stamp > after[0].stamp).unwrap_or(&after[0]);
            // An owner's fast clock looks like a gap, and puts its samples among later ones.
            let is_near = |time| (from.stamp..=to.stamp).contains(&time);
            let mut ahead = stored.iter().filter(|it| it.is_stamped_ahead).map(|it| it.stamp);
            // What was still held when both fell silent fills the gap that never ends.
            let is_fair = since(to) == LENGTH
                || is_gap(from, to)
                || ahead.any(|it| is_near(it) || is_near(it - CLOCK_FAULT));
            assert!(is_fair, "seed {seed}: {term:?} is interleaved between {from:?} and {to:?}");
        }
        terms.len() - 1
    }
}

#[test]
fn the_rules_hold_through_outages_backlogs_clock_faults_and_crashes() {
    let scale = std::env::var("PROMGRID_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap());
    let (mut takeovers, mut forbidden) = (0, 0);
    for seed in 0..10 * scale {
        let (random, (db, disk, clock)) = (&mut StdRng::seed_from_u64(seed), controlled());
        let senders = [(); 2].map(|()| Sender {
            phases: INTERVALS.map(|interval| random.random_range(0..interval)),
            until: random.random_range(0..600),
            ..Sender::default()
        });
        let (owed, on_standby, visible_since) = Default::default();
        let mut world =
            World { db, disk, senders, owed, forbidden: Vec::new(), on_standby, visible_since };
        for now in (0..LENGTH).step_by(TICK as usize) {
            world.change_conditions(now, random);
            let is_fast = world.senders.iter().any(|it| it.condition == Condition::Fast);
            let faults = [(Refuses::Nothing, 30), (Refuses::Samples, 1), (Refuses::Everything, 1)];
            let fault = faults.choose_weighted(random, |it| it.1).unwrap().0;
            world.disk.set(if is_fast { Refuses::Nothing } else { fault });
            for replica in *[[0, 1], [1, 0]].choose(random).unwrap() {
                world.scrape(replica, now);
                if matches!(world.senders[replica].condition, Condition::Healthy | Condition::Fast)
                {
                    world.deliver(replica, random);
                }
            }
            world.disk.set(Refuses::Nothing);
            world.note_visible(now);
            match random.random_range(0..100) {
                0 => world.db = world.db.restart(),
                1 => world.db.engine.store().flush().unwrap(),
                _ => {}
            }
        }
        wait(&world.db, &clock, 400);
        world.note_visible(LENGTH);
        takeovers += (0..INTERVALS.len()).map(|series| world.check(series, seed)).sum::<usize>();
        forbidden += world.forbidden.len();
    }
    assert!(takeovers > 100 && forbidden > 20, "{takeovers} takeovers, {forbidden} jumps");
}
