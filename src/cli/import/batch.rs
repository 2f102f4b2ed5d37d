//! Gathers samples by series, in whatever order a file has them, into requests of a bounded size.

use std::fmt::Display;

use anyhow::Result;
use foldhash::HashMap;

use super::DroppedLabels;
use super::scope::Scope;
use super::target::{Outlet, Parcel};
use crate::ingest::{Encoder, FloatSample, Points, Version};
use crate::model::{Exemplar, Labels, Metadata, Millis};

/// Large enough that a sync costs next to nothing, and far below the limit on a request.
pub const REQUEST_BYTES: usize = 4 << 20;
const SAMPLE_BYTES: usize = 20;
/// A longer series is sent in pieces, so that no buffer on its way grows with it.
const LONGEST_PIECE: usize = 8192;

/// A series within one request, or `None` for one that is not selected.
pub type Slot = Option<usize>;

pub struct Batcher<'a> {
    scope: &'a Scope,
    dropped: &'a DroppedLabels,
    outlet: &'a Outlet,
    encoder: Encoder,
    /// By the text that names a series in the file.
    slots: HashMap<Box<str>, Slot>,
    series: Vec<(Labels, Points)>,
    bytes: usize,
    samples: u64,
    position: String,
}

impl<'a> Batcher<'a> {
    pub fn new(scope: &'a Scope, dropped: &'a DroppedLabels, outlet: &'a Outlet) -> Self {
        let (slots, series, bytes, samples, position) = Default::default();
        let encoder = Encoder::new(Version::V1);
        Self { scope, dropped, outlet, encoder, slots, series, bytes, samples, position }
    }

    /// The slot for a series' text, which is parsed only once a request.
    pub fn slot<E>(
        &mut self,
        text: &str,
        parse: impl FnOnce() -> Result<Labels, E>,
    ) -> Result<Slot, E> {
        if let Some(&slot) = self.slots.get(text) {
            return Ok(slot);
        }
        let mut labels = parse()?;
        let selected = self.scope.matchers.iter().all(|it| it.matches(labels.get(it.name())));
        let slot = selected.then(|| {
            let lost = self.dropped.of(|name| !labels.get(name).is_empty());
            if !lost.is_empty() {
                labels =
                    Labels::from_sorted(labels.iter().filter(|(name, _)| !lost.contains(name)));
            }
            self.series.push((labels, Points::default()));
            self.series.len() - 1
        });
        self.slots.insert(text.into(), slot);
        self.bytes += 2 * text.len() + size_of::<Points>();
        Ok(slot)
    }

    #[inline]
    pub fn float(&mut self, slot: Slot, time: Millis, value: f64) {
        if let Some(slot) = slot.filter(|_| self.scope.range.contains(time)) {
            let (labels, points) = &mut self.series[slot];
            points.floats.push(FloatSample { time, start: Millis::ZERO, value });
            (self.bytes, self.samples) = (self.bytes + SAMPLE_BYTES, self.samples + 1);
            if points.floats.len() == LONGEST_PIECE {
                self.encoder.series(labels, points, None);
                self.bytes -= LONGEST_PIECE * SAMPLE_BYTES;
                points.clear();
            }
        }
    }

    pub fn exemplar(&mut self, slot: Slot, exemplar: Exemplar) {
        if let Some(slot) = slot.filter(|_| self.scope.range.contains(exemplar.time)) {
            self.bytes += size_of::<Exemplar>() + exemplar.labels.as_bytes().len();
            self.series[slot].1.exemplars.push(exemplar);
        }
    }

    pub fn metadata(&mut self, family: &str, metadata: &Metadata) {
        self.encoder.metadata(family, metadata);
    }

    /// Slots do not last across this.
    #[inline]
    pub fn flush_if_full(&mut self, position: impl Display) -> Result<()> {
        if self.bytes + self.encoder.bytes() < REQUEST_BYTES {
            return Ok(());
        }
        self.reach(position);
        self.flush()
    }

    pub fn reach(&mut self, position: impl Display) {
        self.position = position.to_string();
    }

    pub fn flush(&mut self) -> Result<()> {
        let samples = std::mem::take(&mut self.samples);
        for (labels, points) in self.series.drain(..).filter(|(_, points)| !points.is_empty()) {
            self.encoder.series(&labels, &points, None);
        }
        self.slots.clear();
        self.bytes = 0;
        let (request, position) = (self.encoder.finish(), self.position.clone());
        self.outlet.send(Parcel { request, samples, position })
    }
}
