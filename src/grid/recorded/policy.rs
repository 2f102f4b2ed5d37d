//! Which recorded grids get the budget: those that save the most samples for each measured byte,
//! by how much they are wanted.

use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::pane::Cells;
use super::upkeep::{PANE_STEPS, Refusal};
use super::{MOST_GRIDS, Recording, Recordings, State};
use crate::model::{Millis, TimeRange};

/// Reading a value and writing it to a reply takes as long as reading a few samples. A grid that
/// holds a value for fewer samples than this gains nothing.
const FEWEST_SAMPLES_PER_VALUE: f64 = 2.5;
/// A zoom that nobody has opened must gain more to be worth its upkeep.
const FEWEST_FOR_A_GUESS: f64 = 6.0;
/// Nor is it likely to be opened before the store holds so many of its steps.
const FEWEST_GUESSED_STEPS: i64 = 100;
/// A grid that is there keeps its place against one that is worth a little more.
const INCUMBENCY: f64 = 1.25;
/// A new grid must leave this share of the budget free, or those that grow would soon evict it.
const HEADROOM: f64 = 0.03;

/// What has become of the wish for a grid, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Standing {
    #[error("built")]
    Built,
    #[error("being built")]
    Building,
    #[error("over the budget of --grids.max-share")]
    OverBudget,
    #[error("not worth building, as it would hold nearly a value for each sample")]
    NoGain,
    #[error("not built, as the store holds too little time for its step")]
    TooEarly,
    #[error("not built, as {0}")]
    Refused(Refusal),
}

impl Standing {
    pub(super) fn is_admitted(self) -> bool {
        self <= Self::Building
    }
}

/// For each step, as measured on the grid's own panes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Size {
    bytes: f64,
    values: f64,
    samples: f64,
    /// How much of the grid one query reads.
    pub share: f64,
}

impl State {
    /// Takes the measure of its panes, of which the newest holds `cells`.
    pub(super) fn measure(&mut self, cells: &Cells) {
        let (mut steps, [mut bytes, mut values, mut samples]) = (0, [0.0; 3]);
        for header in self.timeline.panes().iter().map(|pane| pane.header) {
            // Short panes are joined in time, and then share one list of cells.
            let listing =
                header.index_length as f64 * header.steps.count as f64 / PANE_STEPS as f64;
            bytes += (header.length - header.index_length) as f64 + listing;
            (values, samples) = (values + header.values as f64, samples + header.samples as f64);
            steps += header.steps.count;
        }
        let pinned = &self.demand.pinned;
        let choices =
            cells.labels.iter().map(|own| Vec::from_iter(pinned.iter().map(|l| own.get(l))));
        let share = match (HashSet::from_iter(choices).len(), self.size) {
            (0, known) => known.map_or(1.0, |size| size.share),
            (choices, _) => 1.0 / choices as f64,
        };
        if steps > 0 {
            let [bytes, values, samples] = [bytes, values, samples].map(|own| own / steps as f64);
            self.size = Some(Size { bytes, values, samples, share });
        }
    }

    /// The bytes that it would take over this much time.
    pub(super) fn expected_bytes(&self, step: Millis, wanted: TimeRange) -> f64 {
        let steps = (wanted.last - wanted.first).0.max(0) / step.0 + 1;
        let expected = self.size.map_or(0.0, |size| size.bytes * steps as f64);
        expected.max(self.timeline.bytes() as f64)
    }

    /// The samples that its next query would be spared, for each byte. One that has not been
    /// measured, or has no data yet, comes first.
    fn worth(&self, now: Millis) -> f64 {
        let saving = self
            .size
            .filter(|size| size.samples > 0.0)
            .map_or(1e30, |size| size.samples * size.share / size.bytes.max(0.1));
        let is_there = self.standing.is_admitted();
        saving * self.demand.weight(now) * if is_there { INCUMBENCY } else { 1.0 }
    }

    /// Why it is not to be built however much room there is.
    pub(super) fn objection(&self, step: Millis, stored: TimeRange) -> Option<Standing> {
        let is_guessed = self.demand.is_guessed();
        let fewest = if is_guessed { FEWEST_FOR_A_GUESS } else { FEWEST_SAMPLES_PER_VALUE };
        match self.standing {
            Standing::Refused(_) => Some(self.standing),
            _ if is_guessed && stored.last - stored.first < step * FEWEST_GUESSED_STEPS => {
                Some(Standing::TooEarly)
            }
            _ => {
                self.size.filter(|own| own.samples < own.values * fewest).map(|_| Standing::NoGain)
            }
        }
    }
}

impl Recordings {
    /// Drops the grids that do not fit `limit`, and returns the others, the best first, each with
    /// the bytes that it was granted.
    pub(super) fn admit(
        &self,
        limit: u64,
        stored: TimeRange,
        wanted: impl Fn(&Recording, &State) -> TimeRange,
    ) -> Vec<(Arc<Recording>, f64)> {
        let now = Millis::now();
        self.forget(now);
        let worth = |own: Arc<Recording>| (own.clone(), own.state.lock().worth(now));
        let mut ranked = Vec::from_iter(self.all().into_iter().map(worth));
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut room = limit as f64;
        let admitted = ranked.into_iter().filter_map(|(recording, _)| {
            let mut state = recording.state.lock();
            let bytes = state.expected_bytes(recording.step, wanted(&recording, &state));
            let objection = state.objection(recording.step, stored);
            let spare = if state.standing.is_admitted() { 0.0 } else { HEADROOM * limit as f64 };
            match objection.or((bytes + spare > room).then_some(Standing::OverBudget)) {
                Some(standing) => {
                    if standing == Standing::OverBudget && state.standing == Standing::Built {
                        let (grid, bytes) = (recording.name(), state.timeline.bytes());
                        tracing::info!(grid, bytes, limit, "evicted a grid to keep the budget");
                    }
                    state.standing = standing;
                    state.timeline.spans.clear();
                    return None;
                }
                None if state.standing.is_admitted() => {}
                None => {
                    state.standing = Standing::Building;
                    state.schedule.hurry();
                }
            }
            room -= bytes;
            drop(state);
            Some((recording, bytes))
        });
        admitted.collect()
    }

    /// Drops what has long been unwanted, and the least wanted if there is no place for new grids.
    fn forget(&self, now: Millis) {
        let weighed = self.all().into_iter().map(|own| {
            let demand = own.state.lock().demand.clone();
            (own, demand.weight(now), demand.is_forgotten(now))
        });
        let mut all = Vec::from_iter(weighed);
        all.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (place, (recording, _, is_forgotten)) in all.into_iter().enumerate() {
            if is_forgotten || place >= MOST_GRIDS * 7 / 8 {
                self.remove(&recording);
            }
        }
    }
}
