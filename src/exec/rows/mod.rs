//! Labelled rows that are computed when they are read, and the ways to consume them.

mod fold;
mod frame;
mod identity;
mod row;
mod stages;

use std::sync::Arc;

pub use fold::Fold;
pub use frame::{Derived, Frame};
pub use row::{Packed, Point, Row};

use super::{LabelTable, Result, Scope};

/// Sets the [`Row`] to the one with this index.
pub type Reader<'a> = Box<dyn FnMut(usize, &mut Row) -> Result<()> + 'a>;

/// A recipe for rows. Any of them can be read at any time, though rising order is fastest.
pub trait Source: Send + Sync + 'static {
    /// One thread's buffers.
    fn reader(&self) -> Result<Reader<'_>>;
}

/// Rows with distinct labels, of which any may turn out to be empty. Clones share their source.
#[derive(Clone)]
pub struct Rows {
    pub labels: LabelTable,
    source: Arc<dyn Source>,
    /// About how many nanoseconds it takes to read one.
    cost: usize,
    /// How deeply sources are nested. Zero for rows that are in memory.
    stages: usize,
}

impl Rows {
    /// Rows that take about `cost` nanoseconds each.
    pub fn new(labels: LabelTable, cost: usize, source: impl Source) -> Self {
        Self { labels, source: Arc::new(source), cost, stages: 1 }
    }

    /// Counts the stages of `input`, from which its source reads, as its own.
    pub fn after(self, input: &Self) -> Self {
        Self { stages: self.stages.max(input.stages + 1), ..self }
    }

    pub fn len(&self) -> usize {
        self.labels.len()
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    pub fn cost(&self) -> usize {
        self.cost
    }

    pub(super) fn stages(&self) -> usize {
        self.stages
    }

    pub fn reader(&self) -> Result<Reader<'_>> {
        self.source.reader()
    }

    /// The same values under other labels.
    pub fn labelled(self, labels: LabelTable) -> Self {
        debug_assert_eq!(labels.len(), self.len());
        Self { labels, ..self }
    }

    /// Calls `visit` with each of these rows, on this thread.
    pub fn for_each(
        &self,
        indices: impl IntoIterator<Item = usize>,
        scope: &Scope,
        mut visit: impl FnMut(usize, &mut Row) -> Result<()>,
    ) -> Result<()> {
        let (mut read, mut row, mut pace) = (self.reader()?, Row::new(scope)?, scope.pace());
        for index in indices {
            pace.tick(self.cost)?;
            read(index, &mut row)?;
            visit(index, &mut row)?;
        }
        Ok(())
    }

    /// Computes every row.
    pub fn materialise(&self, scope: &Scope) -> Result<Frame> {
        let (rows, meter) = scope.collect(self.len(), self.cost, |run, packed, meter| {
            self.for_each(run, scope, |_, row| row.pack(meter).map(|row| packed.push(row)))
        })?;
        Frame::new(self.labels.clone(), rows, meter, scope)
    }

    /// The same rows, cheap to read again and again.
    pub fn materialised(self, scope: &Scope) -> Result<Self> {
        if self.stages == 0 { Ok(self) } else { self.materialise(scope).map(Self::from) }
    }
}
