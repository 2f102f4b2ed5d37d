//! Reading the grids of items. Each window has a cover of its own.

use std::collections::BTreeMap;
use std::ops::Range;

use super::cover::{Cover, Span};
use super::{Found, GridReadError, Offer, opening_cost};
use crate::grid::Grids;
use crate::grid::cell::items::{Item, Items, LOOK_BEHIND, MOST_STEPS, Pane, Weighing, summarise};
use crate::grid::kind::Keying;
use crate::grid::question::Question;
use crate::grid::segment::SheetRef;
use crate::grid::shape::Panes;
use crate::grid::sheet::Unusable;
use crate::model::{Budget, Cancel, Labels, Millis, Reservation, Steps, TimeRange};
use crate::sketch::SpaceSaving;
use crate::store::Store;

/// Nanoseconds to merge a byte of a sketch, and for each series and each sample of a raw span.
const COST_PER_BYTE: f64 = 10.0;
const COST_PER_SERIES: f64 = 400.0;
const COST_PER_SAMPLE: f64 = 4.0;
/// What a series of a raw span takes while it is summarised, and a stored byte once it is read.
const BYTES_PER_SERIES: usize = 160;
const DECODED_PER_STORED: usize = 4;
/// Prometheus extrapolates less than 1.1 mean gaps at each end of at least one gap. The rest
/// covers rounding.
const MOST_EXTRAPOLATION: f64 = 3.21;

/// What grids know of the items in one window.
pub struct ItemReading {
    /// Those that have a sample there.
    pub groups: BTreeMap<Labels, GroupItems>,
    pub raw_samples: u64,
    held: Reservation,
}

pub struct GroupItems {
    /// None if no weight can be put on some of them.
    items: Option<Items>,
    pub summarised_samples: u64,
}

impl GroupItems {
    /// How many there are, if the grid counts them.
    pub fn distinct(&self) -> Option<f64> {
        let Some(Items::Distinct(sketch)) = &self.items else { return None };
        Some(sketch.count())
    }

    fn heavy(&self) -> Option<&SpaceSaving<Item>> {
        let Some(Items::Heavy(sketch)) = &self.items else { return None };
        Some(sketch)
    }

    /// A guess at the `k`-th greatest summed increase.
    pub fn likely_increase(&self, k: usize) -> Option<f64> {
        self.heavy()?.ranking().get(k.checked_sub(1)?).map(|(_, weight)| weight.value)
    }

    /// All the items whose summed increase may reach `increase`, unless any may.
    pub fn contenders(&self, increase: f64) -> Option<Vec<&Item>> {
        let least = increase / MOST_EXTRAPOLATION;
        let ranking = self.heavy().filter(|sketch| sketch.floor() < least)?.ranking().into_iter();
        Some(ranking.filter(|(_, weight)| weight.high >= least).map(|(item, _)| item).collect())
    }
}

impl ItemReading {
    fn add(&mut self, labels: Labels, panes: Vec<Pane>, is_raw: bool) {
        let mut panes = panes.into_iter().filter(|pane| pane.samples > 0).peekable();
        let Some(first) = panes.peek_mut() else { return };
        let is_new = !self.groups.contains_key(&labels);
        let new = || GroupItems { items: first.items.take(), summarised_samples: 0 };
        let group = self.groups.entry(labels).or_insert_with(new);
        for (index, Pane { items, samples }) in panes.enumerate() {
            let count = if is_raw { &mut self.raw_samples } else { &mut group.summarised_samples };
            *count = count.saturating_add(samples);
            if index > 0 || !is_new {
                let both = group.items.take().zip(items);
                group.items = both.and_then(|(mut all, own)| all.merge(&own).ok().map(|()| all));
            }
        }
    }
}

impl Found {
    fn item_cover(&self, question: &Question<'_>, time: Millis) -> Cover {
        let (end, width) = (question.window.ends(Steps::instant(time)).start, question.width());
        let sheets = self.within(TimeRange::window(end, width)).into_iter().flat_map(|mut own| {
            // Of the sheets with one width of panes, the one with the fewest needless cells.
            own.sort_by_key(|sheet| (sheet.shape().pane, sheet.entry().cells));
            own.dedup_by_key(|sheet| sheet.shape().pane);
            own
        });
        Cover::new(sheets, &[end - width, end])
    }

    pub(super) fn item_offer(
        self,
        store: &Store,
        question: &Question<'_>,
        steps: Steps,
    ) -> Option<Offer> {
        let cover = (steps.count <= MOST_STEPS).then(|| self.item_cover(question, steps.last()))?;
        let cost = |span: &Span| match cover.sheet_of(span) {
            Some(sheet) => {
                let share = within(sheet, span.range).len() as f64 / sheet.panes().count as f64;
                opening_cost(sheet) + COST_PER_BYTE * share * f64::from(sheet.entry().length)
            }
            None => {
                // The estimate's series are those of whole blocks, and each has a sample here.
                let edge = store.estimate(question.matchers, span.range);
                edge.series.min(edge.samples / 4) as f64 * COST_PER_SERIES
                    + edge.samples as f64 * COST_PER_SAMPLE
            }
        };
        let cost = cover.spans.iter().map(cost).sum::<f64>() * steps.count as f64;
        let offer = self.offer(cover.used().into_iter().map(|(_, sheet)| sheet))?;
        Some(Offer { cost, ..offer })
    }
}

impl Grids {
    /// For the window of the step at `time`. Nothing if raw samples must answer it.
    pub fn read_items(
        &self,
        store: &Store,
        (question, found): (&Question<'_>, &Found),
        time: Millis,
        (budget, cancel): (&Budget, &Cancel),
    ) -> Result<Option<ItemReading>, GridReadError> {
        let cover = found.item_cover(question, time);
        let (Keying::Items(weighing), false) = (found.measure.keying(), cover.used().is_empty())
        else {
            return Ok(None);
        };
        cover.fetch();
        let mut reading =
            ItemReading { groups: BTreeMap::new(), raw_samples: 0, held: budget.reserve(0)? };
        for span in &cover.spans {
            cancel.check()?;
            let (sheet, range) = (cover.sheet_of(span), span.range);
            let (groups, _held) = match sheet {
                Some(sheet) => {
                    let held =
                        budget.reserve(sheet.entry().length as usize * DECODED_PER_STORED)?;
                    let groups = stored_groups(question, sheet, range, weighing);
                    let discard = |cause: &_| self.discard(&found.metric, &sheet.segment, cause);
                    (groups.inspect_err(discard).ok(), held)
                }
                None => {
                    let seen = TimeRange::new(range.first - LOOK_BEHIND, range.last);
                    let selection = store.select(question.matchers, seen)?;
                    let held = budget.reserve(selection.len() * BYTES_PER_SERIES)?;
                    let Some((labels, groups)) = question.group_series(&selection) else {
                        return Ok(None);
                    };
                    let origin = range.first - Millis(1);
                    let panes = summarise::<GridReadError>(
                        (&selection, &groups.cell_of),
                        (&question.items, weighing),
                        Panes::even(origin, range.last - origin, 1),
                        cancel,
                    )?;
                    (Some(labels.into_iter().zip(panes).collect()), held)
                }
            };
            let Some(groups) = groups else { return Ok(None) };
            groups.into_iter().for_each(|(own, panes)| reading.add(own, panes, sheet.is_none()));
            let sketches = reading.groups.values().filter_map(|group| group.items.as_ref());
            reading.held.grow_to(sketches.map(Items::heap_bytes).sum())?;
        }
        Ok(Some(reading))
    }
}

/// The indices of the sheet's panes that make up `range`.
fn within(sheet: &SheetRef, range: TimeRange) -> Range<usize> {
    sheet.panes().index(range.first)..sheet.panes().ended_by(range.last)
}

fn stored_groups(
    question: &Question<'_>,
    sheet: &SheetRef,
    range: TimeRange,
    weighing: Weighing,
) -> Result<Vec<(Labels, Vec<Pane>)>, Unusable> {
    let (read, mut groups) = (sheet.read()?, Vec::new());
    for (labels, cells) in question.group_cells(sheet, &read) {
        for cell in cells {
            groups.push((labels.clone(), Pane::read(cell, within(sheet, range), weighing)?));
        }
    }
    Ok(groups)
}
