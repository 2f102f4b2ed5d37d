//! Reading the grids of items. A window is a chain of panes, with raw samples at its edges.

use super::chain::{Levels, Link};
use super::{Found, GridReadError, Offer, opening_cost};
use crate::grid::Grids;
use crate::grid::cell::items::{Item, Items, LOOK_BEHIND, Pane, Weighing, summarise};
use crate::grid::kind::Keying;
use crate::grid::question::Question;
use crate::grid::segment::SheetRef;
use crate::grid::shape::Panes;
use crate::grid::sheet::Unusable;
use crate::model::{Budget, Cancel, Millis, Steps, TimeRange};
use crate::sketch::SpaceSaving;
use crate::store::Store;

/// Each window is chained afresh.
const MOST_STEPS: usize = 256;
/// Nanoseconds to merge a pane, and for each series and each sample of an edge.
const COST_PER_PANE: f64 = 300_000.0;
const COST_PER_SERIES: f64 = 400.0;
const COST_PER_SAMPLE: f64 = 4.0;
/// What a series of an edge takes while it is summarised.
const BYTES_PER_SERIES: usize = 160;
/// Prometheus extrapolates less than 1.1 mean gaps at each end of at least one gap. The rest
/// covers rounding.
const MOST_EXTRAPOLATION: f64 = 3.21;

/// What grids know of the items in one window.
pub struct ItemReading {
    items: Items,
    pub summarised_samples: u64,
    pub raw_samples: u64,
}

impl ItemReading {
    /// How many there are, if the grid counts them.
    pub fn distinct(&self) -> Option<f64> {
        let Items::Distinct(sketch) = &self.items else { return None };
        Some(sketch.count())
    }

    fn heavy(&self) -> Option<&SpaceSaving<Item>> {
        let Items::Heavy(sketch) = &self.items else { return None };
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

impl Found {
    pub(super) fn item_offer(
        self,
        store: &Store,
        question: &Question<'_>,
        steps: Steps,
    ) -> Option<Offer> {
        let (end, width) = (question.window.ends(steps).last(), question.window.width);
        let sheets = Some(self.within(TimeRange::window(end, width)));
        let levels = Levels::new(sheets.filter(|_| steps.count <= MOST_STEPS)?);
        let chain = levels.chain(&[end - width, end]);
        let cost = |&Link { range, sheet }: &Link| match sheet.map(|sheet| &levels.sheets[sheet]) {
            Some(sheet) => opening_cost(sheet) + COST_PER_PANE * within(sheet, range).len() as f64,
            None => {
                // The estimate's series are those of whole blocks, and each has a sample here.
                let edge = store.estimate(question.matchers, range);
                edge.series.min(edge.samples / 4) as f64 * COST_PER_SERIES
                    + edge.samples as f64 * COST_PER_SAMPLE
            }
        };
        let cost = chain.iter().map(cost).sum::<f64>() * steps.count as f64;
        let offer = self.offer(levels.used_by(&chain).into_iter().map(|(_, sheet)| sheet))?;
        Some(Offer { cost, ..offer })
    }
}

impl Grids {
    /// For the window of the step at `time`. Nothing if raw samples must answer it.
    pub fn read_items(
        &self,
        store: &Store,
        question: &Question<'_>,
        found: &Found,
        time: Millis,
        (budget, cancel): (&Budget, &Cancel),
    ) -> Result<Option<ItemReading>, GridReadError> {
        let (end, width) =
            (question.window.ends(Steps::instant(time)).start, question.window.width);
        let Keying::Items(weighing) = found.measure.keying() else { return Ok(None) };
        let levels = Levels::new(found.within(TimeRange::window(end, width)));
        let chain = levels.chain(&[end - width, end]);
        let used = Vec::from_iter(levels.used_by(&chain).into_iter().map(|(_, sheet)| sheet));
        let Some(names) = used.first().map(|sheet| &sheet.shape().labels) else { return Ok(None) };
        SheetRef::fetch_all(used.iter().copied());
        let (mut all, mut samples) = (None::<Items>, [0, 0]);
        for &Link { range, sheet } in &chain {
            cancel.check()?;
            let panes = match sheet.map(|sheet| &levels.sheets[sheet]) {
                Some(sheet) => match stored_panes(sheet, range, weighing) {
                    Ok(panes) => panes,
                    Err(cause) => {
                        self.discard(&found.metric, &sheet.segment, &cause);
                        return Ok(None);
                    }
                },
                None => {
                    let seen = TimeRange::new(range.first - LOOK_BEHIND, range.last);
                    let selection = store.select(question.matchers, seen)?;
                    let _held = budget.reserve(selection.len() * BYTES_PER_SERIES)?;
                    let origin = range.first - Millis(1);
                    let edge = Panes::even(origin, range.last - origin, 1);
                    summarise::<GridReadError>(&selection, names, weighing, edge, cancel)?
                }
            };
            for pane in panes {
                let Pane { items: Some(items), samples: count } = pane else { return Ok(None) };
                samples[usize::from(sheet.is_none())] += count;
                match all.as_mut().map(|all| all.merge(&items)) {
                    Some(Ok(())) => {}
                    Some(Err(_)) => return Ok(None),
                    None => all = Some(items),
                }
            }
        }

        let [summarised_samples, raw_samples] = samples;
        Ok(all.map(|items| ItemReading { items, summarised_samples, raw_samples }))
    }
}

/// The indices of the sheet's panes that make up `range`.
fn within(sheet: &SheetRef, range: TimeRange) -> std::ops::Range<usize> {
    sheet.panes().index(range.first)..sheet.panes().ended_by(range.last)
}

fn stored_panes(
    sheet: &SheetRef,
    range: TimeRange,
    weighing: Weighing,
) -> Result<Vec<Pane>, Unusable> {
    let cells = sheet.read()?.cells;
    let cells = cells.get(within(sheet, range)).ok_or(Unusable::Damaged("a sheet lacks panes"))?;
    cells.iter().map(|cell| Pane::of_cell(cell, weighing)).collect()
}
