//! A block or a head, read alike.

use std::ops::ControlFlow;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::model::{Exemplar, Matcher, Samples, TimeRange};
use crate::store::block::{Block, Clock};
use crate::store::head::Head;
use crate::store::index::{Filter, Index, Table};
use crate::store::{Panes, ReadError};

#[derive(Clone)]
pub enum Part {
    Block(Arc<Block>),
    Head(Arc<Head>),
}

/// A table that may have series which a selector accepts.
pub struct Candidate<'a, 'f> {
    /// The position of `index` in [`Part::indexes`].
    pub segment: usize,
    pub index: Index<'a>,
    pub number: u32,
    pub table: Table<'a>,
    pub filter: &'f mut Filter<'a>,
}

/// Whether a scan should go on.
pub type Scanned = Result<ControlFlow<()>, ReadError>;
pub const GO_ON: Scanned = Ok(ControlFlow::Continue(()));

impl Part {
    /// Of several samples of one series and time, that of the lowest sequence counts.
    pub fn sequence(&self) -> u64 {
        match self {
            Self::Block(block) => block.entry.contents.sequence,
            Self::Head(head) => head.number,
        }
    }

    pub fn range(&self) -> TimeRange {
        match self {
            Self::Block(block) => block.entry.contents.range,
            Self::Head(head) => head.range(),
        }
    }

    /// None if it holds raw samples.
    #[inline]
    pub fn panes(&self) -> Option<Panes> {
        let Self::Block(block) = self else { return None };
        block.entry.contents.panes
    }

    /// The block, if some of it would have to be fetched.
    pub fn hollow_block(&self) -> Option<&Block> {
        let Self::Block(block) = self else { return None };
        block.hollow_file().map(|_| &**block)
    }

    pub fn indexes(&self) -> Result<SmallVec<[Index<'_>; 1]>, ReadError> {
        match self {
            Self::Block(block) => Ok(smallvec![block.index()?]),
            Self::Head(head) => Ok(head.indexes().collect()),
        }
    }

    /// Fails if the disk has failed a read of its index.
    pub fn verify_index(&self) -> Result<(), ReadError> {
        let Self::Block(block) = self else { return Ok(()) };
        block.file()?.verify_index()
    }

    /// Visits the tables in which `matchers` may accept rows, in key order for each index.
    pub fn scan<'a>(
        &'a self,
        matchers: &'a [Matcher],
        mut visit: impl FnMut(Candidate<'a, '_>) -> Scanned,
    ) -> Scanned {
        for (segment, index) in self.indexes()?.into_iter().enumerate() {
            let filter = &mut Filter::new(&index, matchers);
            for number in filter.take_tables() {
                let table = index.table(number);
                if visit(Candidate { segment, index, number, table, filter })?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        self.verify_index().and(GO_ON)
    }

    /// From the row's first sample to its last, deleted ones included.
    #[inline]
    pub fn span(&self, table: &Table<'_>, row: u32) -> TimeRange {
        match self {
            Self::Block(_) => table.span(row),
            Self::Head(head) => head.run(table.locator(row) as u32).lock().span(),
        }
    }

    /// Whether it is plain that [`is_present`](Self::is_present) holds for all rows of a table.
    pub fn all_present(&self, table: &Table<'_>, range: TimeRange) -> bool {
        matches!(self, Self::Block(block) if block.entry.tombstones.is_empty())
            && table.all_overlap(range)
    }

    /// Whether the row has samples in `range`, or undeleted ones on both sides of it.
    #[inline]
    pub fn is_present(
        &self,
        table: &Table<'_>,
        row: u32,
        range: TimeRange,
    ) -> Result<bool, ReadError> {
        match self {
            Self::Head(head) => Ok(head.run(table.locator(row) as u32).lock().overlaps(range)),
            Self::Block(block) => match table.span(row).intersection(range) {
                shared if shared.is_empty() => Ok(false),
                _ if block.entry.tombstones.is_empty() => Ok(true),
                shared => survives(block, table.locator(row), shared),
            },
        }
    }

    /// Appends the samples in `range`, which is not empty.
    #[inline]
    pub fn read(
        &self,
        locator: u64,
        range: TimeRange,
        clock: &mut Clock,
        out: &mut Samples,
    ) -> Result<(), ReadError> {
        match self {
            Self::Block(block) if !block.entry.contents.range.overlaps(range) => {}
            Self::Block(block) => block.read(locator, range, clock, out)?,
            Self::Head(head) => head.run(locator as u32).lock().read(range, out),
        }
        Ok(())
    }

    pub fn read_exemplars(
        &self,
        locator: u64,
        range: TimeRange,
        out: &mut Vec<Exemplar>,
    ) -> Result<(), ReadError> {
        match self {
            Self::Block(block) => block.read_exemplars(locator, range, out)?,
            Self::Head(head) => head.run(locator as u32).lock().read_exemplars(range, out),
        }
        Ok(())
    }
}

fn survives(block: &Block, locator: u64, range: TimeRange) -> Result<bool, ReadError> {
    match block.undeleted(locator, range)?[..] {
        [] => Ok(false),
        [whole] if whole == range => Ok(true),
        _ => {
            let mut samples = Samples::default();
            block.read(locator, range, &mut Clock::default(), &mut samples)?;
            Ok(!samples.times.is_empty() || !samples.histograms.is_empty())
        }
    }
}
