//! The rows of a reply.

use super::{Frame, Packed};
use crate::kernel::is_missing;
use crate::model::{ABSENT, Histogram, LabelColumn, Millis, Reservation};

/// Series in the order of the reply, none of them empty. It holds its memory until it is dropped.
pub struct Table {
    columns: Vec<(String, LabelColumn)>,
    /// The frame's row for each series.
    order: Vec<u32>,
    frame: Frame,
    /// For raw samples, the times of each of the frame's rows, which then are not its steps.
    times: Option<(Vec<Vec<Millis>>, Reservation)>,
}

impl Table {
    /// Sorted by labels, unless it `keeps_order`.
    pub(super) fn new(mut frame: Frame, keeps_order: bool) -> Self {
        let filled = (0..).zip(&frame.rows).filter(|(_, row)| !row.is_empty());
        let mut order = Vec::from_iter(filled.map(|(index, _)| index));
        // The store's snapshot is let go here, as a slow client may keep the reply for long.
        let labels = frame.labels.select(&order);
        frame.labels = frame.labels.emptied();
        let places = if keeps_order { (0..order.len() as u32).collect() } else { labels.order() };
        order = places.iter().map(|&place| order[place as usize]).collect();
        let columns = labels.columns().map(|(name, column)| {
            let codes = places.iter().map(|&place| column.codes[place as usize]).collect();
            (name.into(), LabelColumn { dictionary: column.dictionary.clone(), codes })
        });
        Self { columns: columns.collect(), order, frame, times: None }
    }

    pub(super) fn at_times(self, times: Vec<Vec<Millis>>, held: Reservation) -> Self {
        Self { times: Some((times, held)), ..self }
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Sorted by name.
    #[inline]
    pub fn labels(&self, row: usize) -> impl Iterator<Item = (&str, &str)> {
        let present = self.columns.iter().filter(move |(_, column)| column.codes[row] != ABSENT);
        present.map(move |(name, column)| (&**name, column.value(row)))
    }

    /// At least as many as the row has floats and histograms.
    pub fn points(&self, row: usize) -> usize {
        self.packed(row).floats().len() + self.packed(row).histograms().len()
    }

    #[inline]
    pub fn floats(&self, row: usize) -> impl Iterator<Item = (Millis, f64)> {
        let (packed, time) = (self.packed(row), self.clock(row));
        let present = packed.span().zip(packed.floats()).filter(|(_, value)| !is_missing(**value));
        present.map(move |(step, &value)| (time(step), value))
    }

    #[inline]
    pub fn histograms(&self, row: usize) -> impl Iterator<Item = (Millis, &Histogram)> {
        let time = self.clock(row);
        self.packed(row).histograms().iter().map(move |(step, value)| (time(*step), &**value))
    }

    #[inline]
    fn packed(&self, row: usize) -> &Packed {
        &self.frame.rows[self.order[row] as usize]
    }

    #[inline]
    fn clock(&self, row: usize) -> impl Fn(usize) -> Millis {
        let own = self.times.as_ref().map(|(times, _)| &times[self.order[row] as usize][..]);
        let steps = self.frame.steps;
        move |step| own.map_or_else(|| steps.time(step), |times| times[step])
    }
}
