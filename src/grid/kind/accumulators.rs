//! Exact aggregates across series of each one's latest value, at each pane's end.

use super::{About, Extent, GroupKind, Keying, Kind, Nature, Prospect, Work};
use crate::grid::Promise;
use crate::grid::build::{Builder, Choice, Input, OfLatest};
use crate::grid::cell::CellBuilder;
use crate::grid::cell::instant::{Cells, Pair, exact};
use crate::grid::question::{Fold, Question, Statistic};
use crate::grid::shape::Panes;
use crate::grid::sheet::{Cell, Unusable};
use crate::kernel::{Accumulator, Count, Max, Min, Moments, Sum};
use crate::model::{Steps, SummaryKind};
use crate::sketch::Estimate;

type Estimates = Result<Vec<Option<Estimate>>, Unusable>;

pub(super) struct Accumulators {
    name: &'static str,
    serves: &'static str,
    folds: &'static [Fold],
    /// For each cell and pane.
    bytes: f64,
    /// An empty cell of so many panes.
    open: fn(usize) -> Box<dyn CellBuilder<[f64]>>,
    read: fn(&Cells, Fold) -> Estimates,
}

pub(super) static SUMS: Accumulators = Accumulators {
    name: "sums",
    serves: "sum, count and avg",
    folds: &[Fold::Sum, Fold::Count, Fold::Present, Fold::Mean],
    bytes: 1.5,
    open: |panes| Pair::<Count, Sum>::boxed(panes, &[|count, _| count.0, |_, sum| sum.value()]),
    read: sums,
};

pub(super) static EXTREMES: Accumulators = Accumulators {
    name: "extremes",
    serves: "min and max",
    folds: &[Fold::Min, Fold::Max],
    bytes: 2.0,
    open: open_extremes,
    read: |cells, fold| cells.extremes(fold == Fold::Max),
};

pub(super) static MOMENTS: Accumulators = Accumulators {
    name: "moments",
    serves: "stddev and stdvar",
    folds: &[Fold::Stddev, Fold::Variance],
    bytes: 14.0,
    open: |panes| {
        let columns: &[fn(&Count, &Moments) -> f64] =
            &[|count, _| count.0, |_, all| all.mean(), |_, all| all.variance()];
        Pair::boxed(panes, columns)
    },
    read: moments,
};

pub(super) fn open_extremes(panes: usize) -> Box<dyn CellBuilder<[f64]>> {
    Pair::<Min, Max>::boxed(panes, &[|min, _| min.0, |_, max| max.0])
}

fn sums(cells: &Cells, fold: Fold) -> Estimates {
    let merge = |(count, sum): &mut (Count, Sum), own: [f64; 2]| {
        count.merge(&Count(own[0]));
        sum.push(own[1]);
    };
    let value = |(count, sum): &(Count, Sum)| match fold {
        Fold::Count => count.0,
        Fold::Present => 1.0,
        Fold::Mean => sum.value() / count.0,
        _ => sum.value(),
    };
    let merged = cells.merged(0, (Count::EMPTY, Sum::EMPTY), merge)?;
    Ok(merged.iter().map(|all| (!all.0.is_empty()).then(|| exact(value(all)))).collect())
}

fn moments(cells: &Cells, fold: Fold) -> Estimates {
    let merge = |all: &mut Moments, [count, mean, variance]: [f64; 3]| {
        all.merge(&Moments::new(count, mean, variance));
    };
    let value =
        |all: &Moments| if fold == Fold::Stddev { all.variance().sqrt() } else { all.variance() };
    let merged = cells.merged(0, Moments::EMPTY, merge)?;
    Ok(merged.iter().map(|all| (!all.is_empty()).then(|| exact(value(all)))).collect())
}

impl Kind for Accumulators {
    fn about(&self) -> About {
        About { name: self.name, serves: self.serves, sketch: SummaryKind::Accumulator }
    }

    fn serves(&self, statistic: Statistic) -> bool {
        matches!(statistic, Statistic::AcrossSeries(fold) if self.folds.contains(&fold))
    }

    fn promise(&self) -> Promise {
        Promise::Exact
    }

    fn keying(&self) -> Keying<'_> {
        Keying::Groups(self)
    }

    fn prospect(&self, nature: Nature) -> Prospect {
        let is_counted = nature == Nature::Constant && self.folds.contains(&Fold::Count);
        Prospect::of_floats(nature, nature == Nature::Gauge || is_counted)
    }

    fn bytes(&self, extent: Extent) -> f64 {
        extent.per_cell(self.bytes)
    }

    fn builder<'a>(&self, grids: Vec<Choice>, input: Input<'a>) -> Box<dyn Builder + 'a> {
        Box::new(OfLatest::new(grids, input, self.open))
    }
}

impl GroupKind for Accumulators {
    fn estimate(
        &self,
        question: &Question<'_>,
        cells: &[&Cell],
        panes: Panes,
        ends: Steps,
    ) -> Estimates {
        let Statistic::AcrossSeries(fold) = question.statistic else {
            return Err(Unusable::OTHER_KIND);
        };
        (self.read)(&Cells::of(cells, panes, ends)?, fold)
    }

    fn cost(&self, work: Work) -> f64 {
        work.steps * (2.0 * work.cells + 10.0 * work.groups())
    }
}
