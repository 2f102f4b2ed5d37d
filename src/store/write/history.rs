//! Looks into the blocks and the frozen heads on behalf of a late sample.

use crate::codec::histograms;
use crate::model::{Millis, Omission, Outline, Samples, TimeRange};
use crate::store::Panes;
use crate::store::block::Clock;
use crate::store::head::{HOUR, Value};
use crate::store::index::SeriesKey;
use crate::store::read::{Part, View, is_omitted};
use crate::store::samples::{clear, sort_floats};

/// What lies behind the active head. A block that is damaged, or would have to be fetched, is taken
/// to hold nothing: the sample is then stored again, and reads let the older one win.
pub struct History<'a> {
    view: &'a View,
    /// Built when the first late sample comes.
    parts: Option<Vec<(Part, TimeRange)>>,
    /// The series and the hour that `samples` holds, as a retry asks for sample after sample.
    held: Option<(SeriesKey, Millis)>,
    samples: Samples,
    /// What panes have left out around that hour.
    omissions: Vec<Omission>,
    clock: Clock,
}

/// Where a sample was found.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Head,
    Block,
}

fn locate(part: &Part, key: SeriesKey) -> Option<(u64, TimeRange)> {
    if part.hollow_block().is_some() {
        return None;
    }
    let indexes = part.indexes().ok()?;
    let (table, row) = indexes.iter().find_map(|index| index.find(key))?;
    Some((table.locator(row), part.span(&table, row)))
}

fn parts_of(view: &View) -> Vec<(Part, TimeRange)> {
    let blocks = view.blocks.iter().cloned().map(Part::Block);
    let parts = blocks.chain(view.frozen.iter().cloned().map(Part::Head));
    parts.map(|part| (part.clone(), part.range())).collect()
}

impl<'a> History<'a> {
    pub fn new(view: &'a View) -> Self {
        Self {
            view,
            parts: None,
            held: None,
            samples: Samples::default(),
            omissions: Vec::new(),
            clock: Clock::default(),
        }
    }

    /// A time after which the series has no sample. It is before `time` if that is possible.
    pub fn horizon(&mut self, key: SeriesKey, time: Millis) -> Millis {
        let parts = self.parts.get_or_insert_with(|| parts_of(self.view));
        let last = |(part, range): &(Part, TimeRange)| match range.last < time {
            true => range.last,
            false => locate(part, key).map_or(Millis::MIN, |(_, span)| span.last),
        };
        parts.iter().map(last).max().unwrap_or(Millis::MIN)
    }

    pub fn get(&mut self, key: SeriesKey, time: Millis) -> Option<(Value, Place)> {
        let parts = self.parts.get_or_insert_with(|| parts_of(self.view));
        for (part, _) in parts.iter().rev().take(self.view.frozen.len()) {
            if let (Part::Head(head), Some((slot, _))) = (part, locate(part, key))
                && let Some(value) = head.run(slot as u32).lock().get(time)
            {
                return Some((value, Place::Head));
            }
        }
        let hour = time.floor(HOUR);
        if self.held.replace((key, hour)) != Some((key, hour)) {
            self.load(key, TimeRange::new(hour, hour + HOUR));
        }
        let Samples { times, values, histograms, .. } = &self.samples;
        let float = times.binary_search(&time).map(|at| Value::Float(values[at].to_bits()));
        let histogram = || {
            let at = histograms.binary_search_by_key(&time, |sample| sample.time).ok()?;
            Some(Value::Histogram(histograms::encode_alone(&histograms[at].value)))
        };
        Some((float.ok().or_else(histogram)?, Place::Block))
    }

    /// Whether a pane may hold a sample of this time, for which [`get`](Self::get) has found none.
    pub fn is_omitted(&self, key: SeriesKey, time: Millis) -> bool {
        self.held == Some((key, time.floor(HOUR))) && is_omitted(&self.omissions, time)
    }

    fn load(&mut self, key: SeriesKey, range: TimeRange) {
        let samples = &mut self.samples;
        clear(samples);
        self.omissions.clear();
        let blocks = self.parts.iter().flatten().take(self.view.blocks.len());
        for (part, _) in blocks.filter(|(_, held)| held.overlaps(range)) {
            let Some((locator, _)) = locate(part, key) else { continue };
            let known = samples.times.len();
            if part.read(locator, range, &mut self.clock, samples).is_err() {
                samples.times.truncate(known);
                samples.values.truncate(known);
            }
            if let (Part::Block(block), Some(Panes { resolution, .. })) = (part, part.panes()) {
                let around = TimeRange::new(range.first - resolution, range.last + resolution);
                let (buffers, mut outline) = (&mut Default::default(), Outline::default());
                if block
                    .read_outline(locator, around, (&mut self.clock, buffers), &mut outline)
                    .is_ok()
                {
                    self.omissions.append(&mut outline.omissions);
                }
            }
        }
        if !samples.times.is_sorted() {
            sort_floats(samples, 0);
        }
        samples.histograms.sort_by_key(|sample| sample.time);
    }
}
