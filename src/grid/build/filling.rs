//! Grids while they are filled, and how they become a draft's sheets.

use std::rc::Rc;

use prost::Message;

use super::Order;
use super::choose::Choice;
use super::partition::LabelColumns;
use crate::grid::advisor::Origin;
use crate::grid::cell::CellBuilder;
use crate::grid::cell::increments::{Contribution, Counter, Layout, Timing, Tracks};
use crate::grid::segment::{Draft, SheetEntry};
use crate::grid::shape::Panes;
use crate::grid::sheet::{Cell, Sheet};
use crate::model::{Millis, TimeRange};

/// One grid while it is filled. A cell is open from its first row to its last.
pub(in crate::grid) struct Filling<B: ?Sized> {
    pub choice: Choice,
    pub panes: Panes,
    open: Vec<Option<Box<B>>>,
    rows_left: Vec<u32>,
    cells: Vec<Cell>,
}

impl<B: ?Sized> Filling<B> {
    pub fn new(choice: Choice, order: &Order<'_>) -> Self {
        let partition = Rc::clone(&choice.partition);
        let mut rows_left = vec![0; partition.cells()];
        partition.cell_of.iter().for_each(|&cell| rows_left[cell as usize] += 1);
        let open = (0..partition.cells()).map(|_| None).collect();
        let (panes, cells) =
            (choice.shape.panes(order.start, order.end), vec![Cell::default(); partition.cells()]);
        Self { choice, panes, open, rows_left, cells }
    }

    pub fn cell(&mut self, row: usize, new: impl FnOnce() -> Box<B>) -> &mut B {
        self.open[self.choice.partition.cell_of[row] as usize].get_or_insert_with(new)
    }

    pub fn done(&mut self, row: usize, samples: usize, finish: impl FnOnce(Box<B>) -> Vec<u8>) {
        let cell = self.choice.partition.cell_of[row] as usize;
        self.cells[cell].samples += samples as u64;
        self.rows_left[cell] -= 1;
        if self.rows_left[cell] == 0 {
            self.cells[cell].body = self.open[cell].take().map(finish).unwrap_or_default().into();
        }
    }

    pub fn close(self, columns: &LabelColumns, order: &Order<'_>, draft: &mut Draft) {
        let is_labelled = !self.choice.shape.measure.is_of_series();
        let labels =
            if is_labelled { columns.values_in(&self.choice.partition) } else { Vec::new() };
        self.choice.store(Sheet { cells: self.cells, labels }, order, draft);
    }
}

impl Choice {
    pub fn store(self, sheet: Sheet, order: &Order<'_>, draft: &mut Draft) {
        let samples = sheet.cells.iter().map(|cell| cell.samples).sum::<u64>();
        if samples == 0 {
            return;
        }
        let (cells, sheet) = (sheet.cells.len(), sheet.encode_to_vec());
        let worth = self.worth(samples as f64, sheet.len().max(1) as f64, order);
        let (shape, is_default) = (self.shape, self.origin == Origin::Default);
        draft.push(
            SheetEntry {
                shape,
                cells,
                samples,
                worth,
                is_default,
                offset: 0,
                length: 0,
                checksum: 0,
            },
            sheet,
        );
    }
}

/// Grids of tracks, and the last series' timing on each level of panes.
pub(in crate::grid) struct TrackFillings {
    pub fillings: Vec<Filling<Tracks>>,
    levels: Vec<(Panes, Option<Timing>)>,
    times_version: u64,
}

impl TrackFillings {
    pub fn new(fillings: Vec<Filling<Tracks>>) -> Self {
        let mut levels = Vec::from_iter(fillings.iter().map(|filling| (filling.panes, None)));
        levels.sort_by_key(|(panes, _)| panes.width);
        levels.dedup_by_key(|(panes, _)| panes.width);
        Self { fillings, levels, times_version: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.fillings.is_empty()
    }

    pub fn add<'a>(
        &mut self,
        row: usize,
        times: &[Millis],
        times_version: u64,
        layout: &Layout,
        counters: impl IntoIterator<Item = (i64, &'a Counter)>,
    ) {
        if times_version == 0 || times_version != self.times_version {
            for (panes, timing) in &mut self.levels {
                let times = &times[..times.partition_point(|&time| time <= panes.end())];
                *timing = (!times.is_empty()).then(|| Timing::of(times, *panes));
            }
        }
        self.times_version = times_version;
        for (slot, counter) in counters {
            for (panes, timing) in &self.levels {
                if let Some(timing) = timing {
                    let series = Contribution::new(layout, slot, timing, counter);
                    contribute(&mut self.fillings, *panes, row, &series);
                }
            }
        }
    }

    pub fn add_unknown(&mut self, row: usize, life: TimeRange) {
        for &(panes, _) in &self.levels {
            let life = life.intersection(panes.range());
            if !life.is_empty() {
                let (layout, timing) =
                    (Layout::default(), Timing::of(&[life.first, life.last], panes));
                contribute(
                    &mut self.fillings,
                    panes,
                    row,
                    &Contribution::unknown(&layout, &timing),
                );
            }
        }
    }

    pub fn done(&mut self, row: usize, samples: usize) {
        self.fillings
            .iter_mut()
            .for_each(|filling| filling.done(row, samples, |cell| cell.finish()));
    }
}

fn contribute(
    fillings: &mut [Filling<Tracks>],
    panes: Panes,
    row: usize,
    series: &Contribution<'_>,
) {
    for filling in fillings.iter_mut().filter(|filling| filling.panes == panes) {
        filling.cell(row, || Box::new(Tracks::new(panes.count))).add(series);
    }
}
