//! The kinds of state that grids of panes hold, behind one trait. A new kind is one file and one
//! line of [`KINDS`].

mod accumulators;
mod buckets;
mod digests;
mod extremes;
mod increments;
mod items;
mod quantiles;
#[cfg(test)]
mod toy;

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Promise;
use super::build::{Builder, Choice, Input};
use super::cell::Bounds;
pub(super) use super::cell::ClosedPanes;
use super::question::{Question, Statistic};
use super::shape::{FINEST_PANE, Panes, is_aligned};
use super::sheet::{Cell, Unusable};
use crate::kernel::Series;
use crate::model::{Millis, Steps, SummaryKind};
use crate::sketch::Estimate;

/// Of several that serve one statistic, the usual one comes first.
static KINDS: &[&dyn Kind] = &[
    &accumulators::SUMS,
    &accumulators::EXTREMES,
    &accumulators::MOMENTS,
    &quantiles::DDSKETCH,
    &quantiles::KLL,
    &quantiles::TDIGEST,
    &extremes::PaneExtremes,
    &increments::Increments,
    &buckets::BucketShares,
    &digests::LATEST,
    &digests::EXTREMES,
    &digests::SUMS,
    &digests::MOMENTS,
    &digests::QUANTILES,
    &digests::INCREASE,
    &items::DISTINCT,
    &items::HEAVY,
    #[cfg(test)]
    &toy::Toy,
];

pub(super) trait Kind: Sync {
    fn about(&self) -> About;

    /// Whether its state can answer for this statistic.
    fn serves(&self, statistic: Statistic) -> bool;

    /// What it guarantees for each value.
    fn promise(&self) -> Promise;

    /// How its cells are told apart, and so how they are read.
    fn keying(&self) -> Keying<'_>;

    /// When it is built for a metric whose samples are of this nature.
    fn prospect(&self, nature: Nature) -> Prospect;

    /// A guess at a sheet's bytes. It should err low: what is built is trimmed by its real size.
    fn bytes(&self, extent: Extent) -> f64;

    /// What fills all of a segment's sheets of this kind, series by series.
    fn builder<'a>(&self, grids: Vec<Choice>, input: Input<'a>) -> Box<dyn Builder + 'a>;

    /// How many times as long as for a sum raw samples take for its statistic.
    fn effort(&self) -> f64 {
        1.0
    }

    /// Its fine and its coarse pane width.
    fn levels(&self) -> [Millis; 2] {
        [FINEST_PANE, Millis::minutes(5)]
    }

    /// Its panes of one width in a segment from `start` to `end`.
    fn panes(&self, width: Millis, start: Millis, end: Millis) -> Panes {
        Panes::between(start.ceil(width), end, width)
    }

    /// The order in which its builder needs the series.
    fn order(&self) -> SeriesOrder {
        SeriesOrder::Any
    }
}

/// A kind whose cells are groups of series, and merge into any coarser group.
pub(super) trait GroupKind: Sync {
    /// The question's statistic of all these cells together, in the windows that end at `ends`.
    fn estimate(
        &self,
        question: &Question<'_>,
        cells: &[&Cell],
        panes: Panes,
        ends: Steps,
    ) -> Result<Vec<Option<Estimate>>, Unusable>;

    /// The nanoseconds that this takes for all the groups of a sheet.
    fn cost(&self, work: Work) -> f64;

    /// What it costs that these windows cut through such panes, unless they cannot be answered.
    /// By default a pane holds each series' latest value, and so answers only for its own end.
    fn edge_error(
        &self,
        question: &Question<'_>,
        ends: Steps,
        panes: Panes,
        lookback: Millis,
    ) -> Option<f64> {
        (question.width() == lookback && is_aligned(ends, panes.width)).then_some(0.0)
    }

    /// There if the sheet in which one of the question's windows ends does not hold all of it.
    fn joining(&self, _: &Question<'_>) -> Option<&dyn Joining> {
        None
    }
}

/// Puts a window together from its parts in the spans of a cover, stored and raw alike.
pub(super) trait Joining: Sync {
    /// What all these cells together hold of each window.
    fn stored_part(
        &self,
        question: &Question<'_>,
        cells: &[&Cell],
        closed: ClosedPanes,
        ends: Steps,
    ) -> Result<Vec<Bounds>, Unusable>;

    /// Joins what one series has after the time `closed` to each window's total.
    fn add_raw_part(
        &self,
        question: &Question<'_>,
        series: Series<'_>,
        closed: Millis,
        ends: Steps,
        totals: &mut [Bounds],
    );

    /// How far before `closed` that series must begin.
    fn lookback(&self) -> Millis;

    fn join(&self, question: &Question<'_>, total: &mut Bounds, part: Bounds);
}

/// A window that cuts through panes is not answered if that alone costs more than this.
const WORST_EDGE_ERROR: f64 = 0.02;

/// The error of windows that do not see `unseen` of their width, unless they are whole panes.
fn cutting_error(ends: Steps, width: Millis, panes: Panes, unseen: Millis) -> Option<f64> {
    let error = if panes.tile(ends, width) { 0.0 } else { unseen.0 as f64 / width.0 as f64 };
    (error <= WORST_EDGE_ERROR).then_some(error)
}

pub(super) struct About {
    /// What files and `/api/v1/grids` call it.
    pub name: &'static str,
    /// What it answers, in words.
    pub serves: &'static str,
    /// What requests call it.
    pub sketch: SummaryKind,
}

#[derive(Clone, Copy)]
pub(super) enum Keying<'a> {
    /// A cell for each combination of the grid's labels.
    Groups(&'a dyn GroupKind),
    /// A digest for each series, found by its fingerprint.
    Series(super::cell::series::Keeps),
    /// A sketch of the values of the grid's labels, for each pane.
    Items(super::cell::items::Weighing),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SeriesOrder {
    Any,
    /// A cell is large while it is open, so its series must come one after another.
    ByCell,
    /// The buckets of one classic histogram must.
    ByHistogram,
}

/// What a metric's samples look like.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nature {
    /// Settings, limits and `_info` metrics, which dashboards count or join on.
    Constant,
    Gauge,
    Counter,
    ClassicHistogram,
    NativeHistogram,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Prospect {
    /// It cannot hold such samples.
    Never,
    /// If it is pinned, declared or learned.
    OnRequest,
    /// Such a metric is seldom asked this, so only a small store builds it unasked.
    Unusual,
    Usual,
}

impl Prospect {
    /// For a kind that holds floats.
    fn of_floats(nature: Nature, is_usual: bool) -> Self {
        match nature {
            Nature::NativeHistogram => Self::Never,
            _ if is_usual => Self::Usual,
            _ => Self::Unusual,
        }
    }
}

/// What a sheet would be built of.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub cells: f64,
    pub panes: f64,
    pub series: f64,
    pub samples: f64,
    /// How many series have samples at one time.
    pub live_series: f64,
    /// Of each histogram.
    pub buckets: f64,
    pub is_fine: bool,
}

impl Extent {
    /// With so many bytes for each cell and pane.
    fn per_cell(self, bytes: f64) -> f64 {
        self.cells * (40.0 + self.panes * bytes)
    }
}

/// What reading a sheet for some steps involves.
#[derive(Clone, Copy)]
pub(super) struct Work {
    pub steps: f64,
    pub cells: f64,
    pub panes: f64,
    pub bytes: f64,
    pub panes_per_window: f64,
}

impl Work {
    /// Cells are merged into groups first, which the index is not asked about.
    fn groups(self) -> f64 {
        self.cells.sqrt()
    }
}

/// One of the registered kinds: what a grid's cells hold for each pane.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Measure(usize);

impl Measure {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..KINDS.len()).map(Self)
    }

    pub fn kind(self) -> SummaryKind {
        self.about().sketch
    }

    pub fn kind_of_pane(self) -> &'static dyn Kind {
        KINDS[self.0]
    }

    pub fn is_of_series(self) -> bool {
        matches!(self.keying(), Keying::Series(_))
    }

    pub fn is_of_items(self) -> bool {
        matches!(self.keying(), Keying::Items(_))
    }
}

impl Deref for Measure {
    type Target = dyn Kind;

    fn deref(&self) -> &Self::Target {
        self.kind_of_pane()
    }
}

impl fmt::Debug for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.about().name)
    }
}

impl Serialize for Measure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.about().name)
    }
}

impl<'de> Deserialize<'de> for Measure {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let known = Self::all().find(|measure| measure.about().name == name);
        known.ok_or_else(|| serde::de::Error::custom(format!("no kind of grid is called {name}")))
    }
}
