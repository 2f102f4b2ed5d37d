//! Gathers samples by series, in whatever order a source has them, into parcels of a bounded size.

use std::fmt::Display;

use anyhow::Result;
use foldhash::HashMap;

use super::naming::Naming;
use super::target::{Outlet, Parcel};
use crate::ingest::{FloatSample, Points};
use crate::model::{Exemplar, HistogramSample, Labels, Metadata, Millis, TimeRange};

/// Large enough that a sync costs next to nothing, and far below the limit on a request.
const PARCEL_BYTES: usize = 4 << 20;
const FLOAT_BYTES: usize = size_of::<FloatSample>();
/// A longer series is spread over parcels. Native histograms take up to a few KiB each.
const FLOATS_AT_A_TIME: usize = 100_000;
const HISTOGRAMS_AT_A_TIME: usize = 500;

/// A series within one parcel, or `None` for one that is not selected.
pub type Slot = Option<usize>;

pub struct Batcher<'a> {
    pub naming: &'a Naming,
    /// Samples outside this are left out.
    pub range: TimeRange,
    outlet: &'a Outlet,
    /// By the bytes that name a series in the source.
    slots: HashMap<Box<[u8]>, Slot>,
    parcel: Parcel,
    bytes: usize,
}

impl<'a> Batcher<'a> {
    pub fn new(naming: &'a Naming, range: TimeRange, outlet: &'a Outlet) -> Self {
        let (slots, parcel, bytes) = Default::default();
        Self { naming, range, outlet, slots, parcel, bytes }
    }

    /// The slot for a series' text, which is parsed only once a parcel.
    pub fn slot<E>(
        &mut self,
        text: &[u8],
        parse: impl FnOnce() -> Result<Labels, E>,
    ) -> Result<Slot, E> {
        if let Some(&slot) = self.slots.get(text) {
            return Ok(slot);
        }
        let labels = self.naming.apply(parse()?, &Labels::default());
        let slot = labels.map(|labels| self.open(labels, Points::default()));
        self.slots.insert(text.into(), slot);
        self.bytes += text.len() + size_of::<(Box<[u8]>, Slot)>();
        Ok(slot)
    }

    fn open(&mut self, labels: Labels, points: Points) -> usize {
        self.bytes += labels.as_bytes().len() + size_of::<(Labels, Points)>() + bytes(&points);
        self.parcel.series.push((labels, points));
        self.parcel.series.len() - 1
    }

    #[inline]
    pub fn float(&mut self, slot: Slot, time: Millis, value: f64) {
        if let Some(slot) = slot.filter(|_| self.range.contains(time)) {
            self.parcel.series[slot].1.floats.push(FloatSample {
                time,
                start: Millis::ZERO,
                value,
            });
            self.bytes += FLOAT_BYTES;
        }
    }

    pub fn exemplar(&mut self, slot: Slot, exemplar: Exemplar) {
        if self.range.contains(exemplar.time) {
            self.append(slot, &mut Points { exemplars: vec![exemplar], ..Points::default() });
        }
    }

    /// Takes a few points, which lie within the range.
    pub fn append(&mut self, slot: Slot, points: &mut Points) {
        let Some(slot) = slot else { return };
        self.bytes += bytes(points);
        let own = &mut self.parcel.series[slot].1;
        own.floats.append(&mut points.floats);
        own.histograms.append(&mut points.histograms);
        own.exemplars.append(&mut points.exemplars);
    }

    /// Takes any number of samples, which lie within the range, under the labels to be stored.
    pub fn series(&mut self, labels: &Labels, points: &Points) -> Result<()> {
        let floats = points.floats.chunks(FLOATS_AT_A_TIME).map(|own| (own, &[][..]));
        let histograms = points.histograms.chunks(HISTOGRAMS_AT_A_TIME).map(|own| (&[][..], own));
        for (floats, histograms) in floats.chain(histograms) {
            let (floats, histograms) = (floats.to_vec(), histograms.to_vec());
            self.open(labels.clone(), Points { floats, histograms, ..Points::default() });
            if self.is_full() {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub fn metadata(&mut self, family: &str, metadata: &Metadata) {
        self.bytes += family.len() + metadata.help.len() + size_of::<(String, Metadata)>();
        self.parcel.metadata.push((family.into(), metadata.clone()));
    }

    fn is_full(&self) -> bool {
        self.bytes >= PARCEL_BYTES
    }

    /// Slots do not last across this.
    #[inline]
    pub fn flush_if_full(&mut self, position: impl Display) -> Result<()> {
        if !self.is_full() {
            return Ok(());
        }
        self.reach(position);
        self.flush()
    }

    pub fn reach(&mut self, position: impl Display) {
        self.parcel.position = position.to_string();
    }

    pub fn flush(&mut self) -> Result<()> {
        let mut parcel = std::mem::take(&mut self.parcel);
        self.parcel.position.clone_from(&parcel.position);
        parcel.series.retain(|(_, points)| !points.is_empty());
        self.slots.clear();
        self.bytes = 0;
        self.outlet.send(parcel)
    }
}

fn bytes(points: &Points) -> usize {
    let histogram = |own: &HistogramSample| {
        let bounds = own.value.custom_bounds.as_deref().map_or(0, size_of_val);
        size_of_val(own) + own.value.heap_bytes() + bounds
    };
    let exemplar = |own: &Exemplar| size_of_val(own) + own.labels.as_bytes().len();
    points.floats.len() * FLOAT_BYTES
        + points.histograms.iter().map(histogram).sum::<usize>()
        + points.exemplars.iter().map(exemplar).sum::<usize>()
}
