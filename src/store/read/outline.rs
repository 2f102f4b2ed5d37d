//! Puts one series together from panes and raw samples, and finds where there are panes.

use std::ops::ControlFlow;

use super::labels::or_all;
use super::part::{Candidate, GO_ON};
use super::{Part, Piece};
use crate::model::{Matcher, Millis, Omission, Outline, TimeRange};
use crate::store::block::{Clock, PaneBuffers};
use crate::store::samples::sort_floats;
use crate::store::{Panes, ReadError, Store};

/// Buffers that are reused from series to series.
#[derive(Default)]
pub struct OutlineCursor {
    outline: Outline,
    /// One for each part.
    clocks: Vec<Clock>,
    buffers: PaneBuffers,
    has_raw_samples: bool,
}

impl OutlineCursor {
    /// The raw samples in `range`, and the panes in `pane_range`. Says too if any are raw.
    pub fn read(
        &mut self,
        parts: &[Part],
        pieces: &[Piece],
        (range, pane_range): (TimeRange, TimeRange),
    ) -> Result<(&mut Outline, bool), ReadError> {
        if self.clocks.len() < parts.len() {
            self.clocks.resize_with(parts.len(), Clock::default);
        }
        if !self.append(parts, pieces, (range, pane_range))? {
            // What a pane holds was written before any raw sample that is still there.
            let mut pieces = pieces.to_vec();
            pieces.sort_by_key(|piece| {
                let part = &parts[piece.part as usize];
                (part.panes().is_none(), part.sequence())
            });
            self.append(parts, &pieces, (range, pane_range))?;
            settle(&mut self.outline);
        }
        let samples = &mut self.outline.samples;
        let has_starts = samples.starts.iter().any(|&start| start != Millis::ZERO);
        samples.starts.resize(if has_starts { samples.times.len() } else { 0 }, Millis::ZERO);
        Ok((&mut self.outline, self.has_raw_samples))
    }

    /// Returns whether the pieces followed one another in time.
    fn append(
        &mut self,
        parts: &[Part],
        pieces: &[Piece],
        (range, pane_range): (TimeRange, TimeRange),
    ) -> Result<bool, ReadError> {
        let (out, mut reached, mut in_order) = (&mut self.outline, Millis::MIN, true);
        out.clear();
        self.has_raw_samples = false;
        for &Piece { locator, part } in pieces {
            let (part, clock) = (&parts[part as usize], &mut self.clocks[part as usize]);
            let known = (out.samples.times.len(), out.samples.histograms.len());
            match part {
                Part::Block(block) if part.panes().is_some() => {
                    if part.range().overlaps(pane_range) {
                        block.read_outline(locator, pane_range, (clock, &mut self.buffers), out)?;
                    }
                }
                _ if range.is_empty() => {}
                _ => part.read(locator, range, clock, &mut out.samples)?,
            }
            let (floats, histograms) =
                (&out.samples.times[known.0..], &out.samples.histograms[known.1..]);
            let ends = [histograms.first(), histograms.last()].map(|own| own.map(|own| &own.time));
            let ends = [floats.first(), floats.last()].into_iter().chain(ends).flatten();
            if let Some(added) = ends.copied().map(TimeRange::at).reduce(TimeRange::hull) {
                in_order &= std::mem::replace(&mut reached, added.last) < added.first;
                self.has_raw_samples |= part.panes().is_none();
            }
        }
        Ok(in_order)
    }
}

/// Sorts what was appended. A sample within an omission cannot be told from one that it stands for.
fn settle(outline: &mut Outline) {
    let (samples, mut omissions) = (&mut outline.samples, std::mem::take(&mut outline.omissions));
    omissions.sort_by_key(|own| own.from);
    omissions.dedup_by(|later, kept| later.from < kept.to);
    sort_floats(samples, 0);
    samples.histograms.sort_by_key(|sample| sample.time);
    samples.histograms.dedup_by_key(|sample| sample.time);
    outline.retain(|times| !is_omitted(&omissions, times.first));
    outline.omissions = omissions;
}

/// Whether the time lies within one of these omissions, which are sorted.
pub fn is_omitted(omissions: &[Omission], time: Millis) -> bool {
    let next = omissions.get(omissions.partition_point(|own| own.to <= time));
    next.is_some_and(|own| own.encloses(time))
}

impl Store {
    /// From the oldest pane to the newest.
    pub fn pane_range(&self) -> TimeRange {
        let view = self.state.view();
        let contents = view.blocks.iter().map(|block| &block.entry.contents);
        let ranges = contents.filter(|own| own.panes.is_some()).map(|own| own.range);
        ranges.fold(TimeRange::EMPTY, TimeRange::hull)
    }

    /// Whether any series of these selectors, or any at all if there is none, has panes in `range`.
    pub fn has_panes(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Result<bool, ReadError> {
        let mut any = false;
        self.visit_panes(selectors, range, |_, _| {
            any = true;
            ControlFlow::Break(())
        })?;
        Ok(any)
    }

    /// The spans of `range` in which such series have panes, rising, each with its resolution.
    pub fn summarised(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Result<Vec<(TimeRange, Millis)>, ReadError> {
        let mut spans = Vec::<(TimeRange, Millis)>::new();
        let joins = |span: TimeRange, resolution: Millis, known: &mut (TimeRange, Millis)| {
            let near = TimeRange::new(span.first - resolution, span.last + resolution);
            let joins = known.1 == resolution && known.0.overlaps(near);
            known.0 = if joins { known.0.hull(span) } else { known.0 };
            joins
        };
        self.visit_panes(selectors, range, |span, Panes { resolution, .. }| {
            if !spans.last_mut().is_some_and(|last| joins(span, resolution, last)) {
                spans.push((span, resolution));
            }
            ControlFlow::Continue(())
        })?;
        spans.sort_by_key(|&(span, resolution)| (resolution, span.first));
        spans.dedup_by(|later, kept| joins(later.0, later.1, kept));
        spans.sort_by_key(|(span, _)| span.first);
        Ok(spans)
    }

    /// Visits the part of `range` that each series spans in each block of panes.
    fn visit_panes(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
        mut visit: impl FnMut(TimeRange, Panes) -> ControlFlow<()>,
    ) -> Result<(), ReadError> {
        let view = self.readable();
        let range = view.visible(range);
        for block in view.blocks.iter().rev().filter(|own| own.entry.contents.range.overlaps(range))
        {
            let Some(panes) = block.entry.contents.panes else { continue };
            let part = Part::Block(block.clone());
            for matchers in or_all(selectors) {
                let flow = part.scan(matchers, |Candidate { table, filter, .. }| {
                    filter.visit_rows(&table, |row| match part.is_present(&table, row, range)? {
                        true => Ok(visit(table.span(row).intersection(range), panes)),
                        false => GO_ON,
                    })
                })?;
                if flow.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
