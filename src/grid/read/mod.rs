//! Answering from grids: what they can offer, and reading it.

mod cover;
mod digest_cover;
mod digests;
mod group_cover;
mod grouping;
mod groups;
mod items;

use std::collections::BTreeSet;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::cell::items::MOST_STEPS;
use super::kind::{Keying, Measure};
use super::metric::Metric;
use super::question::{Question, Statistic};
use super::segment::{Segment, SheetRef};
use super::shape::Shape;
use super::sheet::require;
use super::{Form, Grids, RecordedCover};
use crate::ir::{Dag, NodeId};
use crate::model::{Interrupted, Millis, OverBudget, Steps, SummaryKind, TimeRange};
use crate::sketch::Estimate;
use crate::store::{ReadError, Store};

pub use digests::{SeriesReader, SeriesReading, Tally};
pub use group_cover::GroupCover;
pub use groups::{GroupReading, GroupRow};
pub use items::{GroupItems, ItemReading};

/// Nanoseconds to open a sheet's file, and to read and check each of its bytes.
const COST_PER_SHEET: f64 = 12_000.0;
const COST_PER_BYTE: f64 = 0.2;
/// Nanoseconds of work from which it pays to use every core.
const PARALLEL_COST: f64 = 400_000.0;

/// Over less time, raw samples are about as quick as digests.
const WORTH_DIGESTS: Millis = Millis::hours(4);

/// One way to answer a subexpression from a grid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// The grid's name, as `/api/v1/grids` lists it.
    pub grid: String,
    pub kind: SummaryKind,
    pub promise: Promise,
    /// The share of the work that closed panes save. Raw samples answer the rest.
    pub covered: f64,
    /// Nanoseconds to read what is covered.
    pub cost: f64,
    /// The widths of the panes that make up each window; none if one pane is one step.
    pub panes: Vec<Millis>,
    /// Whether it is of each series' digests, whose cost holds the raw samples between them.
    pub is_by_series: bool,
    #[serde(skip)]
    pub source: Source,
}

/// What the executor reads. It is no part of a serialised plan.
#[derive(Clone, Default)]
pub enum Source {
    #[default]
    Unknown,
    Panes(Arc<Found>),
    Recorded(Arc<RecordedCover>),
}

/// The sheets of one kind that can answer a question, as the planner found them.
pub struct Found {
    pub(super) metric: Arc<Metric>,
    pub(super) measure: Measure,
    /// For each segment in order of time, those that have the question's labels.
    segments: Vec<Vec<SheetRef>>,
    /// The grids that answer the planned steps.
    pub(super) used: BTreeSet<Shape>,
}

impl Found {
    fn within(&self, range: TimeRange) -> Vec<Vec<SheetRef>> {
        let overlaps =
            |sheet: &SheetRef| sheet.segment.start < range.last && range.first <= sheet.segment.end;
        self.segments
            .iter()
            .filter(|sheets| sheets.first().is_some_and(overlaps))
            .cloned()
            .collect()
    }

    /// An offer to read these sheets, whose last names it, at no cost yet.
    fn offer<'a>(mut self, used: impl Iterator<Item = &'a SheetRef>) -> Option<Offer> {
        let shapes = Vec::from_iter(used.map(|sheet| sheet.shape().clone()));
        let grid = format!("{}{}", self.metric.name, shapes.last()?);
        let panes = BTreeSet::from_iter(shapes.iter().map(|shape| shape.pane));
        self.used.extend(shapes);
        Some(Offer {
            grid,
            kind: self.measure.kind(),
            promise: self.measure.promise(),
            covered: 1.0,
            cost: 0.0,
            panes: panes.into_iter().collect(),
            is_by_series: self.measure.is_of_series(),
            source: Source::Panes(Arc::new(self)),
        })
    }
}

impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Offer {
    pub fn is_exact(&self) -> bool {
        self.promise == Promise::Exact
    }

    pub fn is_of_exact_digests(&self) -> bool {
        self.is_by_series && self.promise == Promise::Exact
    }
}

/// What a grid can promise for each value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Promise {
    Exact,
    /// Any relative error: each value comes with its own bound, and those that miss are computed
    /// from raw samples. That is rare when at least `typical` is allowed, and usual otherwise.
    Relative {
        typical: f64,
    },
    /// A relative error, which fails with this chance.
    Likely {
        error: f64,
        failure: f64,
    },
    /// An error in a quantile's rank, which fails with this chance.
    Rank {
        error: f64,
        failure: f64,
    },
    Unproven,
}

#[derive(Debug, thiserror::Error)]
pub enum GridReadError {
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
    #[error(transparent)]
    Read(#[from] ReadError),
}

impl Question<'_> {
    /// Whether a grid of this measure and pane width could answer at these ends of windows.
    pub(super) fn fits_panes(
        &self,
        ends: Steps,
        (measure, pane): (Measure, Millis),
        lookback: Millis,
    ) -> bool {
        match measure.keying() {
            Keying::Series(_) => {
                let reach = ends.reach(self.window.width);
                reach.last - reach.first >= WORTH_DIGESTS && self.suits_digests(ends, pane)
            }
            // Fine panes keep the edges short, which are read from raw samples.
            Keying::Items(_) => ends.count <= MOST_STEPS && pane == measure.levels()[0],
            Keying::Groups(kind) => {
                let panes = measure.panes(pane, Millis::ZERO, Millis::ZERO);
                kind.edge_error(self, ends, panes, lookback).is_some()
            }
        }
    }
}

impl Grids {
    /// The stored summaries that can stand in for the whole subexpression at `node`.
    pub fn offers(&self, store: &Store, dag: &Dag, node: NodeId, steps: Steps) -> Vec<Offer> {
        let form = Form::of(dag, node).ok().filter(|_| self.can_record());
        let mut offers = Vec::from_iter(
            form.and_then(|own| self.recordings.offer(own, steps, store.time_range())),
        );
        if let Ok(question) = Question::of(dag, node) {
            offers.extend(question.measures().filter_map(|measure| {
                let found = self.find(&question, measure, question.window.reach(steps))?;
                match measure.keying() {
                    Keying::Groups(_) => found.group_offer(store, &question, steps),
                    Keying::Series(_) => found.series_offer(store, &question, steps),
                    Keying::Items(_) => found.item_offer(store, &question, steps),
                }
            }));
        }
        offers
    }

    fn find(&self, question: &Question<'_>, measure: Measure, range: TimeRange) -> Option<Found> {
        // Cells know nothing of start timestamps, or of which label marks a counter.
        let features = self.options.features;
        if question.is_of_counters() && (features.start_timestamps || features.type_and_unit_labels)
        {
            return None;
        }
        let metric = self.metric_with_grids(question.metric)?;
        let segments = metric.segments(range);
        Segment::fetch_directories(&segments);
        let sheets = segments.into_iter().filter_map(|segment| {
            let contents = segment.cached_contents().and_then(|contents| {
                require(*contents.directory.metric == *metric.name, "it is another metric's")?;
                require(
                    contents.directory.lookback == self.options.lookback,
                    "its lookback is another",
                )?;
                Ok(contents)
            });
            let contents =
                contents.inspect_err(|cause| self.discard(&metric, &segment, cause)).ok()?;
            let names = &contents.directory.names;
            if let Statistic::BucketQuantile { by_bound: false, .. } = question.statistic
                && contents.directory.has_classic_buckets()
            {
                return None;
            }
            if question.drops_any_of(names) {
                return None;
            }
            let wish = question.among(&contents.directory.universal).wish(measure);
            let sheets = contents.directory.sheets.iter().enumerate();
            let suitable = sheets.filter(|(_, sheet)| wish.is_met_by(&sheet.shape, names));
            let found = |(index, _)| SheetRef {
                segment: segment.clone(),
                contents: contents.clone(),
                index,
            };
            Some(suitable.map(found).collect())
        });
        let segments = Vec::from_iter(sheets.filter(|sheets: &Vec<_>| !sheets.is_empty()));
        (!segments.is_empty()).then(|| Found { metric, measure, segments, used: BTreeSet::new() })
    }
}

fn map<T: Sync, U: Send>(
    items: &[T],
    is_parallel: bool,
    function: impl Fn(&T) -> U + Sync + Send,
) -> Vec<U> {
    if is_parallel {
        items.par_iter().map(function).collect()
    } else {
        items.iter().map(function).collect()
    }
}

fn opening_cost(sheet: &SheetRef) -> f64 {
    COST_PER_SHEET + f64::from(sheet.entry().length) * COST_PER_BYTE
}

/// A value within the `allowed` relative error, if the estimate has one, and that value's bound.
fn fit(estimate: Estimate, allowed: f64) -> Option<(f64, f64)> {
    let within = |estimate: Estimate| {
        let error = estimate.relative_error();
        (error.is_finite() && error <= allowed).then_some((estimate.value, error))
    };
    within(estimate).or_else(|| within(Estimate::between(estimate.low, estimate.high)))
}
