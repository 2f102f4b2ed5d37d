//! The engine that a script loads and queries.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use promgrid::engine::{Answer, Engine, EngineOptions, Query, QueryError};
use promgrid::grid::PinnedGrid;
use promgrid::model::{Cancel, Features, HistogramSample, METRIC_NAME, Summaries, SummaryKind};
use tempfile::TempDir;

use super::script::{Load, Sample};
use super::series::Point;

/// What Prometheus runs its own scripts with.
const FEATURES: [&str; 3] = [
    "promql-experimental-functions",
    "promql-extended-range-selectors",
    "promql-binop-fill-modifiers",
];
/// It uses these too, but each of them keeps some grids from being read.
const FEATURES_AGAINST_GRIDS: [&str; 2] = ["promql-delayed-name-removal", "use-start-timestamps"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Placement {
    /// In memory, as they were written
    Head,
    /// Read back from the WAL after a crash
    Replayed,
    /// In blocks, after a restart
    Blocks,
    /// Summarised in grids, and queried with `summaries=prefer`, without the features that rule
    /// grids out
    Grids,
}

pub struct Database {
    placement: Placement,
    /// The engine comes first, so that it is dropped before its folder.
    open: Option<(Engine, TempDir)>,
    is_placed: bool,
    /// Of each metric.
    label_names: BTreeMap<String, BTreeSet<String>>,
}

/// A database whose samples lie where they should.
pub struct Ready<'a> {
    engine: &'a Engine,
    summaries: Summaries,
    /// Whether a grid has stood in for any sample so far.
    pub has_used_grids: Cell<bool>,
}

impl Database {
    pub fn new(placement: Placement) -> Self {
        Self { placement, open: None, is_placed: true, label_names: BTreeMap::new() }
    }

    pub fn load(&mut self, load: &Load) -> Result<()> {
        self.is_placed = false;
        for labels in load.keys() {
            let names = labels.iter().map(|(name, _)| name).filter(|name| *name != METRIC_NAME);
            self.label_names
                .entry(labels.metric().into())
                .or_default()
                .extend(names.map(Into::into));
        }
        let mut batch = self.engine()?.store().batch();
        for (labels, samples) in load {
            let series = batch.register(labels.as_bytes(), labels);
            for &Sample { time, start, ref point } in samples {
                match point {
                    Point::Float(value) => batch.push_float(series, time, start, *value),
                    Point::Histogram { value, .. } => {
                        let mut value = value.clone();
                        value.admit()?;
                        batch.push_histogram(series, HistogramSample { time, start, value });
                    }
                }
            }
        }
        match batch.commit()?.first_offender {
            Some(offender) => bail!("{offender}"),
            None => Ok(()),
        }
    }

    pub fn ready(&mut self) -> Result<Ready<'_>> {
        if !std::mem::replace(&mut self.is_placed, true) {
            match self.placement {
                Placement::Head => {}
                Placement::Replayed => self.reopen()?,
                Placement::Blocks => {
                    self.engine()?.store().flush()?;
                    self.reopen()?;
                }
                Placement::Grids => self.build_grids()?,
            }
        }
        let summaries =
            if self.placement == Placement::Grids { Summaries::Prefer } else { Summaries::Auto };
        Ok(Ready { engine: self.engine()?, summaries, has_used_grids: Cell::new(false) })
    }

    /// The scripts hold too few samples for any grid to be built unasked.
    fn build_grids(&mut self) -> Result<()> {
        let pinned = self.label_names.iter().map(|(metric, labels)| PinnedGrid {
            metric: metric.clone(),
            labels: labels.iter().cloned().collect(),
            kinds: vec![SummaryKind::Accumulator],
        });
        let (pinned, engine) = (pinned.collect(), self.engine()?);
        engine.grids().pin(pinned);
        engine.settle();
        Ok(())
    }

    fn engine(&mut self) -> Result<&Engine> {
        let open = match self.open.take() {
            Some(open) => open,
            None => open(TempDir::new()?, self.placement)?,
        };
        Ok(&self.open.insert(open).0)
    }

    fn reopen(&mut self) -> Result<()> {
        if let Some((engine, folder)) = self.open.take() {
            drop(engine);
            self.open = Some(open(folder, self.placement)?);
        }
        Ok(())
    }
}

impl Ready<'_> {
    pub fn query(&self, query: &Query) -> Result<Answer, QueryError> {
        let query = Query { summaries: self.summaries, ..query.clone() };
        let answer = self.engine.query(&query, &Cancel::default())?;
        if answer.accuracy.as_ref().is_some_and(|report| report.achieved.summarised > 0.0) {
            self.has_used_grids.set(true);
        }
        Ok(answer)
    }

    pub fn without_grids(self) -> Self {
        Self { summaries: Summaries::Off, ..self }
    }
}

fn open(folder: TempDir, placement: Placement) -> Result<(Engine, TempDir)> {
    let mut features = Features::default();
    let more = if placement == Placement::Grids { &[][..] } else { &FEATURES_AGAINST_GRIDS };
    assert!(FEATURES.iter().chain(more).all(|name| features.enable(name)));
    let mut options = EngineOptions::at(folder.path());
    options.query.features = features;
    Ok((Engine::open(options)?, folder))
}
