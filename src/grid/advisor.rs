//! Which grids are wanted beyond the default ones: those that the configuration pins, and those
//! that queries keep asking for.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::kind::Measure;
use super::question::Question;
use super::shape::{LabelSet, Shape, Wish};
use super::{Ask, Form, Found, Grids};
use crate::model::{Millis, Steps, SummaryKind, TimeRange};

/// A grid that has not been asked for in this long is dropped. Longer than a weekend.
pub(super) const FORGOTTEN_AFTER: Millis = Millis::days(4);
/// A metric counts as watched for this long after a query, longer than dashboards take to refresh.
pub(super) const WATCHED_FOR: Millis = Millis::minutes(15);
/// One query may be an experiment.
const ASKS_TO_LEARN: u32 = 2;
/// For each metric. Every learned grid costs a little for each sample written.
const MOST_ASKED: usize = 16;

/// A grid that the configuration asks for.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PinnedGrid {
    pub metric: String,
    #[serde(default)]
    pub labels: Vec<String>,
    /// By default, accumulators and DDSketch.
    #[serde(default)]
    pub kinds: Vec<SummaryKind>,
}

impl PinnedGrid {
    /// Why it cannot be built, if it cannot.
    pub fn fault(&self) -> Option<String> {
        self.kinds.iter().find_map(|&kind| match Measure::all().find(|own| own.kind() == kind) {
            None => Some(format!("no grid holds {kind}; summaries={kind} builds it for a query")),
            Some(measure) if measure.is_of_items() && self.labels.is_empty() => {
                Some(format!("a grid of {kind} needs the labels whose values it summarises"))
            }
            Some(_) => None,
        })
    }

    fn wishes(&self) -> impl Iterator<Item = Wish> {
        let kinds = match &self.kinds[..] {
            [] => &[SummaryKind::Accumulator, SummaryKind::DdSketch],
            kinds => kinds,
        };
        let labels = LabelSet::of(&self.labels);
        // With no labels, it pins the grids by series identity too.
        let suits = |measure: &Measure| !measure.is_of_series() || self.labels.is_empty();
        let measures = Measure::all().filter(|measure| kinds.contains(&measure.kind()));
        measures.filter(suits).map(move |measure| match (measure.is_of_items(), labels.clone()) {
            (true, LabelSet::Only(items)) => {
                Wish { labels: LabelSet::of(&[]), items, measure, is_fine: true }
            }
            (_, labels) => Wish { labels, items: Vec::new(), measure, is_fine: true },
        })
    }
}

/// What has been asked of one metric.
#[derive(Default)]
pub(super) struct Demand {
    pinned: Vec<Wish>,
    declared: Vec<Wish>,
    asked: HashMap<Wish, Uses>,
    served: HashMap<Shape, Uses>,
}

/// A metric, and what has been asked of it.
pub(super) type SavedWish = (Box<str>, Wish, Uses);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Uses {
    pub count: u32,
    pub last: Millis,
}

impl Uses {
    fn record<K: Eq + std::hash::Hash>(all: &mut HashMap<K, Self>, key: K, now: Millis) -> u32 {
        let uses = all.entry(key).or_insert(Self { count: 0, last: now });
        *uses = Self { count: uses.count.saturating_add(1), last: now };
        uses.count
    }
}

/// Why a grid is wanted, from the weakest reason to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Default,
    Learned,
    Declared,
    Pinned,
}

impl Origin {
    /// What the worth of a grid that is wanted for this reason is multiplied by.
    pub(super) fn weight(self) -> f64 {
        match self {
            Self::Default => 1.0,
            Self::Learned | Self::Declared => 32.0,
            Self::Pinned => 1e9,
        }
    }
}

impl Demand {
    pub fn wishes(&self) -> Vec<(Wish, Origin)> {
        let learned = self.asked.iter().filter(|(_, uses)| uses.count >= ASKS_TO_LEARN);
        let learned = learned.map(|(wish, _)| (wish.clone(), Origin::Learned));
        let declared = self.declared.iter().map(|wish| (wish.clone(), Origin::Declared));
        let pinned = self.pinned.iter().map(|wish| (wish.clone(), Origin::Pinned));
        pinned.chain(declared).chain(learned).collect()
    }

    /// For a grid of a metric whose series have the labels `names`.
    pub fn origin(&self, shape: &Shape, names: &[String]) -> Origin {
        let met = self.wishes().into_iter().filter(|(wish, _)| wish.asks_for(shape, names));
        met.map(|(_, origin)| origin).max().unwrap_or(Origin::Default)
    }

    pub fn is_pinned(&self) -> bool {
        !self.pinned.is_empty()
    }

    pub fn is_configured(&self) -> bool {
        self.is_pinned() || !self.declared.is_empty()
    }

    pub fn is_asked_for(&self) -> bool {
        !self.asked.is_empty()
    }

    pub fn served(&mut self, shape: &Shape) {
        Uses::record(&mut self.served, shape.clone(), Millis::now());
    }

    pub fn uses(&self, shape: &Shape) -> Option<Uses> {
        self.served.get(shape).copied()
    }

    pub fn is_watched(&self, now: Millis) -> bool {
        self.served.values().any(|uses| now < uses.last + WATCHED_FOR)
    }

    /// Forgets what has not been asked for in a long time, and says whether a grid was among it.
    pub fn forget_unused(&mut self, now: Millis) -> bool {
        let is_unused = |uses: &Uses| now > uses.last + FORGOTTEN_AFTER;
        self.served.retain(|_, uses| !is_unused(uses));
        let forgotten = self.asked.extract_if(|_, uses| is_unused(uses));
        forgotten.filter(|(_, uses)| uses.count >= ASKS_TO_LEARN).count() > 0
    }

    /// Says whether the grid is wanted now.
    fn ask(&mut self, wish: Wish, now: Millis) -> bool {
        if self.asked.len() >= MOST_ASKED && !self.asked.contains_key(&wish) {
            let oldest =
                self.asked.iter().min_by_key(|(_, uses)| (uses.count >= ASKS_TO_LEARN, uses.last));
            oldest.map(|(wish, _)| wish.clone()).and_then(|oldest| self.asked.remove(&oldest));
        }
        Uses::record(&mut self.asked, wish, now) >= ASKS_TO_LEARN
    }
}

impl Grids {
    /// Replaces the pinned grids.
    pub fn pin(&self, pinned: Vec<PinnedGrid>) {
        self.metrics().iter().for_each(|metric| metric.state().demand.pinned.clear());
        for grid in &pinned {
            let Some(metric) = self.metric_or_new(&grid.metric) else { continue };
            let mut state = metric.state();
            state.demand.pinned.extend(grid.wishes());
            state.backlog.survey(TimeRange::ALL);
            self.stir(&metric);
        }
        self.wake();
    }

    /// Replaces the grids that the configuration's dashboards want: recorded ones by their queries'
    /// forms and steps, and the others by their metrics.
    pub fn declare(&self, forms: &[(Form, Steps, Ask)], mut wishes: Vec<(String, Wish)>) {
        self.recordings.declare(forms);
        wishes.iter().for_each(|(metric, _)| drop(self.metric_or_new(metric)));
        for metric in self.metrics() {
            let (mut state, mut declared) = (metric.state(), Vec::new());
            for (_, wish) in wishes.extract_if(.., |(name, _)| **name == *metric.name) {
                declared.extend(Some(wish).filter(|wish| !declared.contains(wish)));
            }
            if declared.iter().any(|wish| !state.demand.declared.contains(wish)) {
                state.backlog.survey(TimeRange::ALL);
                self.stir(&metric);
            }
            state.demand.declared = declared;
        }
        self.wake();
    }

    pub(super) fn saved_wishes(&self) -> Vec<SavedWish> {
        let of_metric = |metric: std::sync::Arc<super::Metric>| {
            let asked = metric.state().demand.asked.clone().into_iter();
            let learned = asked.filter(|(_, uses)| uses.count >= ASKS_TO_LEARN);
            learned.map(move |(wish, uses)| (metric.name.clone(), wish, uses))
        };
        self.metrics().into_iter().flat_map(of_metric).collect()
    }

    pub(super) fn restore_wishes(&self, wishes: Vec<SavedWish>) {
        for (name, wish, uses) in wishes {
            self.metric_or_new(&name).map(|metric| metric.state().demand.asked.insert(wish, uses));
        }
    }

    /// The grid of one of these kinds that could answer, if there can be one.
    pub fn wish_for(
        &self,
        question: &Question<'_>,
        steps: Steps,
        suits: impl Fn(SummaryKind) -> bool,
    ) -> Option<Wish> {
        let measure = question.measure(suits)?;
        let (ends, lookback) = (question.window.ends(steps), self.options.lookback);
        let [fits_fine, fits_coarse] =
            measure.levels().map(|pane| question.fits_panes(ends, (measure, pane), lookback));
        fits_fine.then(|| Wish { is_fine: !fits_coarse, ..question.wish(measure) })
    }

    /// Notes that grids of panes have answered a client, which keeps them if they were learned.
    pub fn confirm(&self, question: &Question<'_>, found: &Found) {
        let demand = &mut found.metric.state().demand;
        found.used.iter().for_each(|shape| demand.served(shape));
        for is_fine in [false, true] {
            let wish = Wish { is_fine, ..question.wish(found.measure) };
            demand.asked.entry(wish).and_modify(|own| own.last = Millis::now());
        }
    }

    /// Tells the advisor of a costly question that a grid of one of these kinds could answer.
    /// From the second time on, that grid is built for these steps and for all new data. Says
    /// whether there can be such a grid.
    pub fn advise(
        &self,
        question: &Question<'_>,
        steps: Steps,
        suits: impl Fn(SummaryKind) -> bool,
    ) -> bool {
        let Some(wish) = self.wish_for(question, steps, suits) else { return false };
        let Some(metric) = self.metric_or_new(question.metric) else { return false };
        let mut state = metric.state();
        if state.demand.ask(wish, Millis::now()) {
            state.backlog.survey(question.window.reach(steps));
            drop(state);
            self.has_new_wishes.store(true, Relaxed);
            self.stir(&metric);
            self.wake();
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_is_learned_at_the_second_ask_and_forgotten_when_unused() {
        let labels = LabelSet::Only(vec!["pod".into()]);
        let measure = Measure::all().next().unwrap();
        let wish = Wish { labels, items: Vec::new(), measure, is_fine: true };
        let (mut demand, now) = (Demand::default(), Millis::now());
        assert!(!demand.ask(wish.clone(), now));
        assert!(demand.ask(wish.clone(), now));
        assert!(!demand.forget_unused(now + FORGOTTEN_AFTER));
        assert_eq!(demand.wishes(), [(wish, Origin::Learned)]);
        assert!(demand.forget_unused(now + FORGOTTEN_AFTER * 2));
        assert!(demand.wishes().is_empty());
    }
}
