//! Reads one series of a block of panes.

use super::record::Record;
use super::{Block, Clock};
use crate::codec::omissions;
use crate::model::{Millis, Outline, TimeRange};
use crate::store::ReadError;

/// Buffers that are reused from series to series.
#[derive(Default)]
pub struct PaneBuffers {
    whole: Outline,
    decoder: omissions::Decoder,
}

impl Block {
    /// Appends the samples in `range` of the series at `locator`, and the omissions between them.
    /// An omission goes with either of its sides, so none tells of a deleted sample.
    pub fn read_outline(
        &self,
        locator: u64,
        range: TimeRange,
        (clock, buffers): (&mut Clock, &mut PaneBuffers),
        out: &mut Outline,
    ) -> Result<(), ReadError> {
        let Some(panes) = self.entry.contents.panes else {
            return self.read(locator, range, clock, &mut out.samples);
        };
        let (parts, file) = (self.undeleted(locator, range)?, self.file()?);
        if parts.is_empty() {
            return Ok(());
        }
        let (record, PaneBuffers { whole, decoder }) = (Record::at(self, locator)?, buffers);
        whole.clear();
        record.read(TimeRange::ALL, clock, &mut whole.samples)?;
        let decoded = decoder.decode(
            record.omissions()?,
            panes.resolution,
            &whole.samples,
            &mut whole.omissions,
        );
        file.verify().and(decoded.map_err(|_| file.malformed(locator)))?;

        let (from, to) = (&mut whole.samples, &mut out.samples);
        for part in &parts {
            let until = |time: Millis| from.times.partition_point(|&own| own <= time);
            let floats = from.times.partition_point(|&own| own < part.first)..until(part.last);
            if let Some(starts) = from.starts.get(floats.clone()).filter(|own| !own.is_empty()) {
                to.starts.resize(to.times.len(), Millis::ZERO);
                to.starts.extend_from_slice(starts);
            }
            to.times.extend_from_slice(&from.times[floats.clone()]);
            to.values.extend_from_slice(&from.values[floats]);
        }
        let survives = |times: TimeRange| parts.iter().any(|part| part.covers(times));
        to.histograms
            .extend(from.histograms.drain(..).filter(|own| survives(TimeRange::at(own.time))));
        let is_one_part = matches!(parts[..], [part] if part.covers(self.entry.contents.range));
        if !is_one_part {
            whole.omissions.retain(|own| survives(TimeRange::new(own.from, own.to)));
        }
        out.omissions.append(&mut whole.omissions);
        Ok(())
    }
}
