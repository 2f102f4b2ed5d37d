//! Finds out from its pages' headers that a series holds one value, without decoding it.

use foldhash::HashMap;

use super::Block;
use super::record::{Record, sized_at};
use crate::codec::{Input, Malformed, floats, integers};
use crate::model::{ConstantRun, Millis, TimeRange, widest_gap};
use crate::store::ReadError;

/// One thread's means of finding runs.
#[derive(Default)]
pub struct RunFinder {
    /// The widest gap in each page of times that had to be decoded, as many series share one. By
    /// the block, the column and the page's first sample.
    decoded: HashMap<(u64, u64, usize), (Millis, Millis)>,
    times: Vec<Millis>,
    values: Vec<f64>,
}

/// One series' pages in a block.
struct Pages<'a> {
    block: u64,
    column: u64,
    page_samples: usize,
    times: Input<'a>,
    values: Input<'a>,
}

impl RunFinder {
    /// The run that the pages make which reach into `range`, unless it has a gap over `tolerated`.
    pub fn find(
        &mut self,
        (block, locator): (&Block, u64),
        range: TimeRange,
        tolerated: Millis,
    ) -> Result<Option<ConstantRun>, ReadError> {
        let (file, entry) = (block.file()?, &block.entry);
        let is_whole = entry.tombstones.is_empty() && entry.contents.panes.is_none();
        let floats = Record::at(block, locator)?.plain_floats();
        let Some(mut values) = floats.filter(|_| is_whole) else {
            return Ok(None);
        };
        let column = values.unsigned().map_err(|_| file.malformed(locator))?;
        let (times, page_samples) =
            (sized_at(file, column)?, entry.contents.packing.page_samples());
        let pages = Pages { block: entry.number, column, page_samples, times, values };
        let run = self.walk(pages, range, tolerated);
        file.verify().and(run.map_err(|_| file.malformed(locator)))
    }

    fn walk(
        &mut self,
        mut pages: Pages<'_>,
        range: TimeRange,
        tolerated: Millis,
    ) -> Result<Option<ConstantRun>, Malformed> {
        let (total, mut last, mut run) = (pages.times.number()?, 0_i64, None::<ConstantRun>);
        for start in (0..total).step_by(pages.page_samples) {
            last = last.wrapping_add(pages.times.signed()?);
            let (times, values) = (Input(pages.times.sized()?), Input(pages.values.sized()?));
            if last < range.first.0 {
                continue;
            }
            let count = pages.page_samples.min(total - start);
            let Some((value, has_marker)) = self.value(values, count)? else { return Ok(None) };
            let page = (pages.block, pages.column, start);
            let (first, widest_gap) = self.timing(page, times, count, tolerated)?;
            let span = TimeRange::new(first, Millis(last));
            let samples = share_within(range, span, count);
            let own = ConstantRun { value, span, widest_gap, has_marker, samples };
            run = run.map_or(Some(own), |run| run.then(own));
            if run.is_none_or(|run| run.widest_gap > tolerated) {
                return Ok(None);
            } else if last >= range.last.0 {
                break;
            }
        }
        Ok(run)
    }

    /// As [`ConstantRun::value_of`].
    fn value(&mut self, page: Input<'_>, count: usize) -> Result<Option<(f64, bool)>, Malformed> {
        let needed = match floats::sameness(page)? {
            floats::Sameness::Differing => return Ok(None),
            floats::Sameness::Same => 1,
            floats::Sameness::SameButForCorrections => count,
        };
        self.values.clear();
        floats::decode(page, count, 0..needed, &mut self.values)?;
        Ok(ConstantRun::value_of(&self.values))
    }

    /// The page's first time, and a bound on its gaps that is exact if it is over `tolerated`.
    fn timing(
        &mut self,
        page: (u64, u64, usize),
        mut frame: Input<'_>,
        count: usize,
        tolerated: Millis,
    ) -> Result<(Millis, Millis), Malformed> {
        let bound = integers::greatest_rise(frame)?.map(Millis).filter(|gap| *gap <= tolerated);
        if let Some(&known) = bound.is_none().then(|| self.decoded.get(&page)).flatten() {
            return Ok(known);
        }
        self.times.resize(if bound.is_some() { 1 } else { count }, Millis::ZERO);
        integers::decode(&mut frame, count, bytemuck::cast_slice_mut(&mut self.times))?;
        let timing = (self.times[0], bound.unwrap_or_else(|| widest_gap(&self.times)));
        self.decoded.extend(bound.is_none().then_some((page, timing)));
        Ok(timing)
    }
}

/// About how many of `count` samples, spread evenly over `span`, lie in `range`.
fn share_within(range: TimeRange, span: TimeRange, count: usize) -> usize {
    let length = |range: TimeRange| (range.last - range.first).0.max(0) as f64 + 1.0;
    (count as f64 * length(span.intersection(range)) / length(span)).round() as usize
}
