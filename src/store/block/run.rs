//! Finds out from its pages' headers that a series holds one value, without decoding it.

use foldhash::HashMap;

use super::record::{Record, sized_at};
use super::{Block, Clock, PaneBuffers};
use crate::codec::{Input, Malformed, floats, integers};
use crate::model::{ConstantRun, Millis, Outline, TimeRange, widest_gap};
use crate::store::ReadError;

/// One thread's means of finding runs.
#[derive(Default)]
pub struct RunFinder {
    /// The widest gap in each page of times that had to be decoded, as many series share one. By
    /// the block, the column and the page's first sample.
    decoded: HashMap<(u64, u64, usize), (Millis, Millis)>,
    /// The widest gap and the number of omitted samples, for each column in a block of panes.
    outlined: HashMap<(u64, u64), (Millis, usize)>,
    times: Vec<Millis>,
    values: Vec<f64>,
    outline: (Outline, PaneBuffers),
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
        let (panes, record) = (entry.contents.panes, Record::at(block, locator)?);
        let is_certain = entry.tombstones.is_empty()
            && !panes.is_some_and(|own| own.is_imported)
            && !record.omits_changes();
        let Some(mut values) = record.plain_floats().filter(|_| is_certain) else {
            return Ok(None);
        };
        let column = values.unsigned().map_err(|_| file.malformed(locator))?;
        let (times, page_samples) =
            (sized_at(file, column)?, entry.contents.packing.page_samples());
        let pages = Pages { block: entry.number, column, page_samples, times, values };
        let run = match panes {
            None => self.walk(pages, range, tolerated),
            // The gaps between kept samples say nothing, and an omission may join two pages.
            Some(_) => self.walk(pages, TimeRange::ALL, Millis::MAX),
        };
        match file.verify().and(run.map_err(|_| file.malformed(locator)))? {
            Some(kept) if panes.is_some() => {
                let (widest_gap, omitted) = self.omissions((block, locator), column)?;
                let [samples, omitted] =
                    [kept.samples, omitted].map(|count| share_within(range, kept.span, count));
                let run = ConstantRun { widest_gap, samples, omitted, ..kept };
                Ok((widest_gap <= tolerated).then_some(run))
            }
            run => Ok(run),
        }
    }

    /// As in `outlined`. The series of one column have their omissions at the same times.
    fn omissions(
        &mut self,
        (block, locator): (&Block, u64),
        column: u64,
    ) -> Result<(Millis, usize), ReadError> {
        let (key, (outline, buffers)) = ((block.entry.number, column), &mut self.outline);
        if let Some(&known) = self.outlined.get(&key) {
            return Ok(known);
        }
        outline.clear();
        block.read_outline(locator, TimeRange::ALL, (&mut Clock::default(), buffers), outline)?;
        Ok(*self.outlined.entry(key).or_insert((outline.widest_gap(), outline.omitted())))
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
            let own = ConstantRun { value, span, widest_gap, has_marker, samples, omitted: 0 };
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
