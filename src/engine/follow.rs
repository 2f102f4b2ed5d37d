//! Extends the cached results of refreshing dashboards as their data arrives, so that the next refresh
//! finds its newest steps known too. An instant query that comes at a fixed interval, as a rule
//! does, is a range of such steps.
//!
//! It only runs queries, whose results the cache keeps. A step that is computed too early is
//! taken back by the write that it missed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::background::{Worker, give_way};
use super::query::Querier;
use super::{Prepared, Query};

use crate::model::clock;
use crate::model::{Accuracy, ExternalLabels, Millis, Restriction, Steps, Summaries};

/// Nanoseconds from raw samples. A quicker query gains nothing that anyone would notice.
const WORTH_FOLLOWING: f64 = 1e6;
/// Up to this cost, an approximate query is followed exactly: the cache is quicker than grids.
const WORTH_EXACTNESS: f64 = 2e9;
/// A query that the cache and grids answer less of would be computed twice for each refresh.
const LEAST_SUMMARISED: f64 = 0.5;
const MOST_FOLLOWED: usize = 256;
const FORGOTTEN_AFTER: Duration = Duration::from_secs(15 * 60);
/// Scrapes are staggered, so most series have passed a step once some series is this far beyond.
const STAGGER: Millis = Millis::seconds(15);
/// After so long without a write, the newest steps are worth computing too.
const QUIET: Duration = Duration::from_millis(250);
/// Rules are evaluated at multiples of this. A clock's time moves by one only by chance.
const BEAT: Millis = Millis::seconds(5);
/// It works for at most a fifth of the time.
const PAUSE_PER_WORK: u32 = 4;

/// A query's text, the series that it sees, and its accuracy. Of a range, the width of its steps and
/// where they lie within that.
type Key = (String, (Restriction, ExternalLabels), String, Option<(Millis, Millis)>);

struct Followed {
    /// As it was last asked, and when.
    query: Query,
    asked: Instant,
    /// How far its end moves at a refresh, once it has been refreshed.
    stride: Option<Millis>,
    /// The last step that was computed ahead, and if that may have lacked samples, when.
    reached: (Millis, Option<Instant>),
}

pub(super) struct Follower {
    followed: Arc<Mutex<HashMap<Key, Followed>>>,
    worker: Mutex<Option<Worker>>,
}

impl Follower {
    pub fn start(querier: Arc<Querier>) -> std::io::Result<Self> {
        let followed = Arc::<Mutex<HashMap<Key, Followed>>>::default();
        let own = followed.clone();
        let worker = Worker::start("follow", move |stop| {
            give_way();
            let started = Instant::now();
            let queries = due(own.lock().values_mut(), &querier);
            for query in queries {
                querier.bursts.sit_out(stop);
                let prepared = querier.prepare(&query);
                // Whatever is wrong with it, its dashboard will hear.
                prepared.ok().map(|prepared| querier.run(&prepared, &querier.clients_budget, stop));
            }
            own.lock().retain(|_, followed| clock::since(followed.asked) < FORGOTTEN_AFTER);
            QUIET.max(started.elapsed().min(FORGOTTEN_AFTER) * PAUSE_PER_WORK)
        })?;
        Ok(Self { followed, worker: Mutex::new(Some(worker)) })
    }

    pub fn stop(&self) {
        drop(self.worker.lock().take());
    }

    /// Notes a query that has been answered, with this share from summaries.
    pub fn note(&self, Prepared { plan, query, cached, .. }: &Prepared, summarised: f64) {
        let (steps, cost) = (query.steps, plan.nodes().last().map_or(0.0, |(.., cost)| cost));
        if query.summaries != Summaries::Auto || cost < WORTH_FOLLOWING {
            return;
        }
        let accuracy = query.accuracy.filter(|_| cost > WORTH_EXACTNESS).unwrap_or(Accuracy::Exact);
        let phase = steps.start - steps.start.floor(steps.interval);
        let ladder = (steps.count > 1).then_some((steps.interval, phase));
        let series = (query.restriction.clone(), query.external_labels.clone());
        let key = (query.text.clone(), series, accuracy.to_string(), ladder);
        let before = self.followed.lock().remove(&key);
        let stride = before.as_ref().and_then(|before| {
            let moved = steps.last() - before.query.steps.last();
            Some(moved).filter(|&moved| moved > Millis::ZERO).or(before.stride)
        });
        let stride = stride.filter(|&stride| match ladder {
            Some(_) => summarised > LEAST_SUMMARISED,
            None => stride.floor(BEAT) == stride && cached.iter().any(|own| 3.0 * own.cost >= cost),
        });
        let mut followed = self.followed.lock();
        if followed.len() < MOST_FOLLOWED {
            let query = Query { accuracy: Some(accuracy), end: None, ..query.clone() };
            let reached = before.map_or((Millis::MIN, None), |before| before.reached);
            followed.insert(key, Followed { query, asked: clock::instant(), stride, reached });
        }
    }
}

/// The next refresh of each query for which there is new data.
fn due<'a>(followed: impl Iterator<Item = &'a mut Followed>, querier: &Querier) -> Vec<Query> {
    let (newest, last_write) = (querier.store.time_range().last, querier.grids.last_write());
    let frontier =
        if clock::since(last_write) < QUIET { newest - STAGGER } else { newest + STAGGER };
    let next = |followed: &mut Followed| {
        let (mut asked, stride, mut frontier) = (followed.query.steps, followed.stride?, frontier);
        if asked.count == 1 {
            // Rules are many, and one that asks for the present would always be computed in vain.
            frontier = frontier.min(newest);
            asked = Steps { start: asked.start - stride, interval: stride, count: 2 };
        }
        let ahead = (frontier - asked.last()).min(stride * 2).floor(asked.interval);
        let steps = Steps { start: asked.start + ahead, ..asked };
        let (reached, too_early) = followed.reached;
        let is_outdated =
            too_early.is_some_and(|then| then < last_write) && steps.last() == reached;
        (ahead > Millis::ZERO && (steps.last() > reached || is_outdated)).then(|| {
            followed.reached =
                (steps.last(), (steps.last() > newest - STAGGER).then(clock::instant));
            Query { steps, is_range: true, ..followed.query.clone() }
        })
    };
    followed.filter_map(next).collect()
}
