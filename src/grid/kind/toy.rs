//! A kind that exists to show what a new one takes: `group` of a selector, in a byte for each pane.

use super::{About, Extent, GroupKind, Keying, Kind, Nature, Prospect, Work};
use crate::engine::{Engine, EngineOptions, Query};
use crate::exec::Value;
use crate::grid::build::{Builder, Choice, Input, OfLatest};
use crate::grid::cell::CellBuilder;
use crate::grid::question::{Fold, Question, Statistic};
use crate::grid::shape::Panes;
use crate::grid::sheet::{Cell, Unusable};
use crate::grid::{PinnedGrid, Promise};
use crate::kernel::is_missing;
use crate::model::{Accuracy, Cancel, Labels, Millis, Steps, Summaries, SummaryKind};
use crate::sketch::Estimate;

pub(super) struct Toy;

impl Kind for Toy {
    fn about(&self) -> About {
        // No other kind of grid goes by this sketch's name.
        About { name: "toy", serves: "group", sketch: SummaryKind::MisraGries }
    }

    fn serves(&self, statistic: Statistic) -> bool {
        statistic == Statistic::AcrossSeries(Fold::Present)
    }

    fn promise(&self) -> Promise {
        Promise::Exact
    }

    fn keying(&self) -> Keying<'_> {
        Keying::Groups(self)
    }

    fn prospect(&self, _: Nature) -> Prospect {
        Prospect::OnRequest
    }

    fn bytes(&self, extent: Extent) -> f64 {
        extent.per_cell(1.0)
    }

    fn builder<'a>(&self, grids: Vec<Choice>, input: Input<'a>) -> Box<dyn Builder + 'a> {
        Box::new(OfLatest::new(grids, input, |panes| Box::new(Flags(vec![0; panes]))))
    }
}

struct Flags(Vec<u8>);

impl CellBuilder<[f64]> for Flags {
    fn add(&mut self, row: &[f64]) {
        self.0.iter_mut().zip(row).for_each(|(flag, &value)| *flag |= u8::from(!is_missing(value)));
    }

    fn finish(self: Box<Self>) -> Vec<u8> {
        self.0
    }
}

impl GroupKind for Toy {
    fn estimate(
        &self,
        _: &Question<'_>,
        cells: &[&Cell],
        panes: Panes,
        ends: Steps,
    ) -> Result<Vec<Option<Estimate>>, Unusable> {
        let is_present = |end| cells.iter().any(|cell| cell.body.get(panes.index(end)) == Some(&1));
        Ok(ends.times().map(|end| is_present(end).then(|| Estimate::exact(1.0))).collect())
    }

    fn cost(&self, work: Work) -> f64 {
        work.steps * work.cells
    }
}

#[test]
fn it_is_pinned_built_planned_read_and_listed_like_any_other() {
    let (folder, kind) = (tempfile::tempdir().unwrap(), SummaryKind::MisraGries);
    let mut options = EngineOptions::at(folder.path());
    options.grids.pinned =
        vec![PinnedGrid { metric: "m".into(), labels: vec![], kinds: vec![kind] }];
    let (engine, minute) =
        (Engine::open(options).unwrap(), |n| Millis::days(20_000) + Millis::minutes(n));
    let (mut batch, labels) = (engine.store().batch(), Labels::from([("__name__", "m")]));
    let series = batch.register(labels.as_bytes(), &labels);
    [1, 2, 30].into_iter().for_each(|n| batch.push_float(series, minute(n), Millis::ZERO, 7.0));
    batch.commit().unwrap();
    engine.settle();

    let steps = Steps::between(minute(1), minute(30), Millis::minutes(1));
    let (accuracy, summaries) = (Some(Accuracy::Exact), Summaries::Kind(kind));
    let query = Query { accuracy, summaries, ..Query::range("group(m)", steps) };
    let answer = engine.query(&query, &Cancel::default()).unwrap();
    let Value::Matrix(table) = answer.value else { panic!("a range query gives a matrix") };
    // A sample is seen for five minutes.
    assert!(table.floats(0).eq([1, 2, 3, 4, 5, 6, 30].map(|n| (minute(n), 1.0))));
    let report = answer.accuracy.unwrap().achieved;
    assert_eq!((report.kinds, report.summarised), (vec![kind], 1.0));
    assert!(engine.list_grids().iter().any(|grid| grid.name == "m{} toy 15s"));
}
