//! How far senders have caught up after our own downtime, for the series that one group reads.
//!
//! The samples themselves tell, whoever sends them and in however many shards. A series that came
//! regularly until the stop is awaited. It has passed a time once its next sample is due later.

use std::collections::HashSet;
use std::hash::BuildHasher;

use foldhash::HashMap;

use crate::model::{METADATA, METRIC_NAME, Matcher, Millis, TimeRange};
use crate::rules::database::{Database, Point, Series};
use crate::rules::group::Group;

/// Where series are looked for, around the last time that is known to have been evaluated. The
/// true stop came at most a save later.
const BEFORE_STOP: Millis = Millis::minutes(5);
const AFTER_STOP: Millis = Millis::minutes(2);
/// Longer than any sender waits between two tries, by default.
const SILENCE: Millis = Millis::seconds(75);
/// Series end without a stale marker all the time. Up to one in so many may just have done that.
const FEW: usize = 20;

pub struct Backlog {
    /// What the group reads, a metric at a time.
    inputs: Vec<Input>,
    since: Millis,
}

struct Input {
    selector: String,
    /// By a hash of the labels that `timestamp` keeps.
    series: HashMap<u64, Awaited>,
}

struct Awaited {
    interval: Millis,
    last: Millis,
    /// When `last` was seen to move, or first looked at, by the clock.
    advanced: Option<Millis>,
}

impl Backlog {
    /// `stop` is the last time at which the group read its series. Those that rules have
    /// `recorded` are left out, as no sender brings them.
    pub fn find(
        group: &Group,
        database: &Database,
        stop: Millis,
        recorded: &HashSet<String>,
    ) -> Self {
        let window = TimeRange::new(stop - BEFORE_STOP, stop + AFTER_STOP);
        let mut selectors = Vec::from_iter(group.rules.iter().flat_map(|rule| &rule.selectors));
        selectors.sort();
        selectors.dedup();
        let mut inputs = HashMap::<String, HashMap<u64, Awaited>>::default();
        for matchers in selectors {
            let text =
                format!("{}[{}ms]", selector(matchers, None), (window.last - window.first).0);
            for series in read(database, &text, window.last, BEFORE_STOP).unwrap_or_default() {
                let metric = series.labels.metric();
                let awaited = Awaited::of(&series).filter(|it| !it.is_overdue(it.last, stop));
                if let Some(awaited) = awaited.filter(|_| !recorded.contains(metric)) {
                    let input = inputs.entry(selector(matchers, Some(metric))).or_default();
                    input.insert(key(&series), awaited);
                }
            }
        }
        let inputs = inputs.into_iter().map(|(selector, series)| Input { selector, series });
        Self { inputs: inputs.collect(), since: window.first }
    }

    /// The last time that every awaited series has passed.
    pub fn passed(&mut self, database: &Database, now: Millis) -> Millis {
        for input in &mut self.inputs {
            let Some(newest) = input.newest(database, self.since, now) else { continue };
            // One that is missing has had its stale marker.
            input.series.retain(|key, awaited| {
                let last = newest.get(key).copied();
                if let Some(last) =
                    last.filter(|&it| it > awaited.last || awaited.advanced.is_none())
                {
                    (awaited.last, awaited.advanced) = (last, Some(now));
                }
                last.is_some()
            });
        }
        let is_silent = |awaited: &Awaited| {
            awaited.advanced.is_some_and(|at| now - at > SILENCE)
                && awaited.is_overdue(awaited.last, now)
        };
        if self.awaited().filter(|it| is_silent(it)).count() * FEW <= self.awaited().count() {
            self.inputs.iter_mut().for_each(|input| input.series.retain(|_, it| !is_silent(it)));
        }
        let passed = self.awaited().map(|awaited| awaited.last + awaited.interval - Millis(1));
        passed.min().unwrap_or(Millis::MAX)
    }

    /// Whether no awaited series has a gap at `time`, as it does if its sender keeps no backlog.
    pub fn is_whole_at(&self, database: &Database, time: Millis) -> bool {
        self.inputs.iter().all(|input| {
            let newest = input.newest(database, self.since, time).unwrap_or_default();
            !newest.iter().any(|(key, &last)| {
                input.series.get(key).is_some_and(|awaited| awaited.is_overdue(last, time))
            })
        })
    }

    fn awaited(&self) -> impl Iterator<Item = &Awaited> {
        self.inputs.iter().flat_map(|input| input.series.values())
    }
}

impl Input {
    /// The time of the last sample up to `until`, of each series that is not stale by then.
    fn newest(
        &self,
        database: &Database,
        since: Millis,
        until: Millis,
    ) -> Option<HashMap<u64, Millis>> {
        let reach = BEFORE_STOP.max(until - since);
        let found = read(database, &format!("timestamp({})", self.selector), until, reach)?;
        let last = |series: &Series| match series.points.first()? {
            (_, Point::Float(seconds)) => {
                Some((key(series), Millis((seconds * 1e3).round() as i64)))
            }
            _ => None,
        };
        Some(found.iter().filter_map(last).collect())
    }
}

impl Awaited {
    /// `None` for a series with one sample, of which no next one can be foreseen.
    fn of(series: &Series) -> Option<Self> {
        let mut gaps = Vec::from_iter(series.points.windows(2).map(|pair| pair[1].0 - pair[0].0));
        gaps.sort();
        let (interval, last) = (*gaps.get(gaps.len() / 2)?, series.points.last()?.0);
        Some(Self { interval, last, advanced: None })
    }

    /// Whether over two and a half intervals lie between a sample and `time`.
    fn is_overdue(&self, sample: Millis, time: Millis) -> bool {
        (time - sample) * 2 > self.interval * 5
    }
}

fn read(database: &Database, text: &str, time: Millis, reach: Millis) -> Option<Vec<Series>> {
    let found = database.look_back(text, time, reach);
    if let Some(error) = found.as_ref().err().filter(|_| !database.is_cancelled()) {
        tracing::warn!(query = ?text, ?error, "cannot tell how far senders have caught up");
    }
    found.ok()
}

fn selector(matchers: &[Matcher], metric: Option<&str>) -> String {
    let name = metric.map(|metric| Matcher::equal(METRIC_NAME, metric));
    let others = matchers.iter().filter(|it| name.is_none() || it.name() != METRIC_NAME);
    format!("{{{}}}", Vec::from_iter(name.iter().chain(others).map(Matcher::to_string)).join(","))
}

fn key(series: &Series) -> u64 {
    let kept = series.labels.iter().filter(|(name, _)| !METADATA.contains(name));
    foldhash::quality::FixedState::default().hash_one(Vec::from_iter(kept))
}
