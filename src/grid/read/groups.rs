//! Reading grids whose cells are groups of series: each span's part in the windows, and of those
//! the values that keep a promise.

use std::ops::Range;

use foldhash::HashMap;

use super::cover::Span;
use super::group_cover::GroupCover;
use super::{Found, GridReadError, PARALLEL_COST, fit, map};
use crate::grid::Grids;
use crate::grid::cell::{Bounds, ClosedPanes};
use crate::grid::kind::Joining;
use crate::grid::question::Question;
use crate::grid::segment::SheetRef;
use crate::grid::sheet::{Cell, Unusable};
use crate::kernel::{MISSING, Series};
use crate::model::{Budget, Cancel, Labels, Millis, OverBudget, Reservation, Samples};
use crate::store::Store;

/// Decoded cells take at most about so many times their bytes on disk.
const DECODED_PER_STORED: usize = 16;
/// About a tenth of a millisecond's work.
const SERIES_PER_JOB: usize = 512;
/// What a series of a raw span takes while it is sorted into its group.
const BYTES_PER_SERIES: usize = 64;

/// What grids know of a question, step by step.
pub struct GroupReading {
    pub rows: Vec<GroupRow>,
    /// For each step that it answers, the worst error of a value there, and the samples that the
    /// grid stands in for.
    pub steps: Vec<Option<(f64, f64)>>,
    pub raw_samples: u64,
    held: Reservation,
}

pub struct GroupRow {
    pub labels: Labels,
    /// One for each step; missing where it has none, or none that is good enough.
    pub values: Vec<f64>,
    /// The answered steps at which the grid cannot keep the promise, in rising order.
    pub missed: Vec<usize>,
}

/// What some spans hold of the windows at a run of steps.
struct Part {
    steps: Range<usize>,
    /// A group may be listed more than once.
    groups: Vec<(Labels, Vec<Bounds>)>,
    /// How many samples its sheets stand in for, and over how much time.
    summarised: (u64, Millis),
    raw_samples: u64,
    _held: Reservation,
}

struct GroupReader<'a> {
    question: &'a Question<'a>,
    cover: &'a GroupCover,
    budget: &'a Budget,
}

impl Grids {
    /// Every value within the `allowed` relative error.
    pub fn read_groups(
        &self,
        store: &Store,
        (question, found): (&Question<'_>, &Found),
        (cover, allowed): (&GroupCover, f64),
        (budget, cancel): (&Budget, &Cancel),
    ) -> Result<GroupReading, GridReadError> {
        cover.cover.fetch();
        let reader = GroupReader { question, cover, budget };
        let spans = Vec::from_iter(cover.cover.spans.iter().enumerate());
        let read = map(&spans, cover.cost > PARALLEL_COST, |&(index, span)| {
            cancel.check()?;
            let Some(sheet) = cover.cover.sheet_of(span) else {
                return reader.raw(store, span, cancel);
            };
            let is_first = index == 0 || spans[index - 1].1.sheet.is_none();
            let part = reader.stored(sheet, span, is_first)?;
            Ok(part.inspect_err(|cause| self.discard(&found.metric, &sheet.segment, cause)).ok())
        });
        let (mut is_lacking, mut parts) = (cover.is_lacking.clone(), Vec::new());
        for ((_, span), part) in spans.iter().zip(read) {
            match part? {
                Some(part) => parts.push(part),
                None => is_lacking[cover.steps_of(span)].fill(true),
            }
        }
        if let Some(joining) = cover.joining {
            parts = vec![reader.join(joining, parts)?];
        }
        Ok(reader.finish(parts, &is_lacking, allowed)?)
    }
}

impl GroupReader<'_> {
    fn reserve(&self, groups: usize, steps: usize) -> Result<Reservation, OverBudget> {
        self.budget.reserve(groups.saturating_mul(steps).saturating_mul(size_of::<Bounds>()))
    }

    fn stored(
        &self,
        sheet: &SheetRef,
        span: &Span,
        is_first: bool,
    ) -> Result<Result<Part, Unusable>, OverBudget> {
        let (Self { question, cover, .. }, entry) = (self, sheet.entry());
        let steps = cover.steps_of(span);
        let (ends, _held) =
            (cover.ends.slice(steps.clone()), self.reserve(entry.cells, steps.len())?);
        let mut part =
            Part { steps, groups: vec![], summarised: (0, Millis::ZERO), raw_samples: 0, _held };
        if part.steps.is_empty() {
            return Ok(Ok(part));
        }
        let _decoded = self.budget.reserve(entry.length as usize * DECODED_PER_STORED)?;
        let closed = ClosedPanes { panes: sheet.panes(), end: span.range.last, is_first };
        let bounds = |cells: &[&Cell]| match cover.joining {
            Some(joining) => joining.stored_part(question, cells, closed, ends),
            None => {
                let estimates = cover.kind.estimate(question, cells, closed.panes, ends)?;
                Ok(estimates.into_iter().map(Bounds::from).collect())
            }
        };
        Ok(sheet.read().and_then(|read| {
            let groups = question.group_cells(sheet, &read);
            let cells = groups.iter().flat_map(|(_, cells)| cells);
            let samples = cells.fold(0, |sum, cell| cell.samples.saturating_add(sum));
            part.summarised = (samples, sheet.contents.directory.end - sheet.start());
            let all = map(&groups, cover.cost > PARALLEL_COST, |(labels, cells)| {
                Ok((labels.clone(), bounds(cells)?))
            });
            part.groups = all.into_iter().collect::<Result<_, Unusable>>()?;
            part._held.shrink_to(part.groups.len() * part.steps.len() * size_of::<Bounds>());
            Ok(part)
        }))
    }

    /// Nothing if it has native histograms: only whole windows tell what those do to a result.
    fn raw(
        &self,
        store: &Store,
        span: &Span,
        cancel: &Cancel,
    ) -> Result<Option<Part>, GridReadError> {
        let (Self { question, cover, .. }, summarised) = (self, (0, Millis::ZERO));
        let Some((range, joining)) = cover.raw_range(span).zip(cover.joining) else {
            let _held = self.budget.reserve(0)?;
            return Ok(Some(Part {
                steps: 0..0,
                groups: vec![],
                summarised,
                raw_samples: 0,
                _held,
            }));
        };
        let selection = store.select_any_roughly(&[question.matchers.to_vec()], range)?;
        let _sorted = self.budget.reserve(selection.len() * BYTES_PER_SERIES)?;
        let Some((labels, groups)) = question.group_series(&selection) else { return Ok(None) };
        let (steps, rows) = (cover.steps_of(span), groups.rows());
        let by_group = rows.chunk_by(|&a, &b| groups.cell_of[a] == groups.cell_of[b]);
        let jobs = Vec::from_iter(by_group.flat_map(|rows| rows.chunks(SERIES_PER_JOB)));
        let (ends, closed) = (cover.ends.slice(steps.clone()), span.range.first - Millis(1));
        let _held = self.reserve(jobs.len(), steps.len())?;
        let read = map(&jobs, rows.len() > SERIES_PER_JOB, |rows| {
            cancel.check()?;
            let (mut reader, mut buffer) = (selection.reader(), Samples::default());
            let (mut totals, mut count) = (vec![Bounds::default(); ends.count], 0);
            for &row in *rows {
                let samples = reader.read(row, range)?;
                if !samples.histograms.is_empty() {
                    return Ok(None);
                }
                count += samples.values.len() as u64;
                let floats = Series::from(samples).without_stale_markers(&mut buffer);
                joining.add_raw_part(question, floats, closed, ends, &mut totals);
            }
            let labels = labels[groups.cell_of[rows[0]] as usize].clone();
            Ok::<_, GridReadError>(Some(((labels, totals), count)))
        });
        let read = read.into_iter().collect::<Result<Option<(_, Vec<u64>)>, _>>()?;
        Ok(read.map(|(groups, counts)| Part {
            steps,
            groups,
            summarised,
            raw_samples: counts.iter().sum(),
            _held,
        }))
    }

    /// One part that holds whole windows.
    fn join(&self, joining: &dyn Joining, parts: Vec<Part>) -> Result<Part, OverBudget> {
        let (count, mut groups) = (self.cover.ends.count, std::collections::BTreeMap::new());
        let (mut samples, mut length, mut raw_samples) = (0_u64, Millis::ZERO, 0);
        let mut _held = self.budget.reserve(0)?;
        for part in parts {
            for (labels, bounds) in part.groups {
                _held.grow_to((groups.len() + 1) * count * size_of::<Bounds>())?;
                let totals = groups.entry(labels).or_insert_with(|| vec![Bounds::default(); count]);
                for (total, own) in totals[part.steps.clone()].iter_mut().zip(bounds) {
                    joining.join(self.question, total, own);
                }
            }
            (samples, length) =
                (samples.saturating_add(part.summarised.0), length + part.summarised.1);
            raw_samples += part.raw_samples;
        }
        let (groups, summarised) = (groups.into_iter().collect(), (samples, length));
        Ok(Part { steps: 0..count, groups, summarised, raw_samples, _held })
    }

    fn finish(
        &self,
        parts: Vec<Part>,
        is_lacking: &[bool],
        allowed: f64,
    ) -> Result<GroupReading, OverBudget> {
        let (ends, mut places) = (self.cover.ends, HashMap::<Labels, usize>::default());
        let (steps, held) = (vec![None; ends.count], self.budget.reserve(0)?);
        let mut reading = GroupReading { rows: Vec::new(), steps, raw_samples: 0, held };
        // What raw evaluation would read for each step.
        let seen = if ends.count > 1 { ends.interval } else { self.question.width() };
        for Part { steps, groups, summarised: (samples, length), raw_samples, .. } in parts {
            reading.raw_samples += raw_samples;
            let stood_in = samples as f64 * (seen.0 as f64 / length.0 as f64).min(1.0);
            for step in steps.clone().filter(|&step| !is_lacking[step]) {
                reading.steps[step] = Some((0.0, stood_in));
            }
            for (labels, bounds) in groups {
                if !bounds.iter().any(|own| own.may_be_present) {
                    continue;
                }
                let place = *places.entry(labels.clone()).or_insert(reading.rows.len());
                if place == reading.rows.len() {
                    reading.held.grow(ends.count * size_of::<f64>())?;
                    let values = vec![MISSING; ends.count];
                    reading.rows.push(GroupRow { labels, values, missed: Vec::new() });
                }
                let row = &mut reading.rows[place];
                for (step, bounds) in steps.clone().zip(bounds) {
                    let known = reading.steps[step].as_mut().zip(bounds.estimate());
                    let Some(((worst, _), estimate)) = known else { continue };
                    match fit(estimate, allowed) {
                        Some((value, error)) => {
                            (row.values[step], *worst) = (value, worst.max(error))
                        }
                        None => row.missed.push(step),
                    }
                }
            }
        }
        Ok(reading)
    }
}
