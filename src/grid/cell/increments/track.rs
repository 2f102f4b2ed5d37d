//! Tracks: how they are filled and stored.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};
use prost::Message;

use super::cadence::{Cadence, Stretch};
use super::column::{Column, NO_INCREMENT};
use super::exceptions::{self, Exception, Kind};
use super::{Counter, Timing};
use crate::grid::cell::CellBuilder;
use crate::model::Millis;

/// Increments across more panes than this, and those that few panes have, are listed one by one.
const LONGEST_COLUMN_SPAN: usize = 8;

#[derive(Clone, PartialEq, Message)]
pub(super) struct StoredTracks {
    #[prost(message, repeated, tag = "1")]
    pub layouts: Vec<Layout>,
    #[prost(message, repeated, tag = "2")]
    pub tracks: Vec<Track>,
}

/// What the slots of tracks mean. Plain counters have the default one, and slot 0.
#[derive(Clone, PartialEq, Message)]
pub(in crate::grid) struct Layout {
    /// Of a native histogram.
    #[prost(sint32, optional, tag = "1")]
    pub schema: Option<i32>,
    #[prost(double, tag = "2")]
    pub zero_threshold: f64,
    /// The upper bounds of classic or custom buckets.
    #[prost(double, repeated, tag = "3")]
    pub bounds: Vec<f64>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Track {
    #[prost(uint32, tag = "1")]
    pub layout: u32,
    /// Which bucket it is of. Slots rise with their buckets' bounds.
    #[prost(sint64, tag = "2")]
    pub slot: i64,
    /// Zero if the cadence is loose.
    #[prost(int64, tag = "3")]
    pub interval: i64,
    #[prost(int64, tag = "4")]
    pub phase: i64,
    /// The greatest of its series' [`Timing::spread`].
    #[prost(int64, tag = "5")]
    pub spread: i64,
    #[prost(message, repeated, tag = "6")]
    pub columns: Vec<Column>,
    /// The increments that no column holds, as [`Spell`]s.
    #[prost(bytes = "vec", tag = "7")]
    pub strays: Vec<u8>,
    /// These and the rest are the [`Kind`]s of exceptions.
    #[prost(bytes = "vec", tag = "8")]
    pub disturbances: Vec<u8>,
    #[prost(bytes = "vec", tag = "9")]
    pub doubts: Vec<u8>,
    #[prost(bytes = "vec", tag = "10")]
    pub near_zero: Vec<u8>,
    #[prost(bytes = "vec", tag = "11")]
    pub rare_rises: Vec<u8>,
    #[prost(bytes = "vec", tag = "12")]
    pub gains: Vec<u8>,
    #[prost(bytes = "vec", tag = "13")]
    pub arrivals: Vec<u8>,
}

impl Track {
    /// Takes in all but the columns of a track with its cadence.
    pub fn absorb(&mut self, other: Self) {
        self.spread = self.spread.max(other.spread);
        self.strays.extend(other.strays);
        self.disturbances.extend(other.disturbances);
        self.doubts.extend(other.doubts);
        self.near_zero.extend(other.near_zero);
        self.rare_rises.extend(other.rare_rises);
        self.gains.extend(other.gains);
        self.arrivals.extend(other.arrivals);
    }
}

/// An amount that belongs to the panes from `first` to `last`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Spell {
    pub first: u16,
    pub last: u16,
    pub amount: f32,
}

impl Spell {
    pub fn all(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.chunks_exact(size_of::<Self>()).map(bytemuck::pod_read_unaligned)
    }

    /// A day has some 6,000 panes.
    fn write((first, last): (u32, u32), amount: f64, out: &mut Vec<u8>) {
        let spell = Self { first: first as u16, last: last as u16, amount: amount as f32 };
        out.extend_from_slice(bytemuck::bytes_of(&spell));
    }
}

/// What one counter adds to a track, worked out once for all the grids that it is in.
pub(in crate::grid) struct Contribution<'a> {
    layout: &'a Layout,
    slot: i64,
    timing: &'a Timing,
    increments: &'a [f64],
    /// For each of the timing's stretches that lies within one pane, its sum.
    within_panes: Vec<f64>,
    exceptions: Vec<Exception>,
}

impl<'a> Contribution<'a> {
    /// The counter may go on past the timing's last sample.
    pub fn new(layout: &'a Layout, slot: i64, timing: &'a Timing, counter: &'a Counter) -> Self {
        let within_panes = timing.stretches.iter().filter(|stretch| stretch.span == 0);
        let sum = |increments: &[f64]| increments.iter().map(|own| own.abs()).sum::<f64>();
        Self {
            layout,
            slot,
            timing,
            increments: &counter.increments[..timing.panes.len()],
            within_panes: within_panes
                .map(|own| sum(&counter.increments[own.samples.clone()]))
                .collect(),
            exceptions: exceptions::find(timing, counter),
        }
    }

    /// Says that nothing is known of any window that touches the timing's panes.
    pub fn unknown(layout: &'a Layout, timing: &'a Timing) -> Self {
        let ends = timing.panes.first().copied().zip(timing.panes.last().copied());
        let doubt = |(first, last)| ((Kind::Doubt, first, last), f64::INFINITY);
        let exceptions = Vec::from_iter(ends.map(doubt));
        Self { layout, slot: 0, timing, increments: &[], within_panes: Vec::new(), exceptions }
    }
}

/// A cell's tracks while they are filled.
pub(in crate::grid) struct Tracks {
    panes: usize,
    layouts: Vec<Layout>,
    tracks: BTreeMap<(usize, i64, Cadence), OpenTrack>,
}

#[derive(Default)]
struct OpenTrack {
    spread: Millis,
    /// By span; empty until an increment has that span.
    columns: [Vec<f64>; LONGEST_COLUMN_SPAN + 1],
    strays: BTreeMap<(u32, u32), f64>,
    exceptions: BTreeMap<(Kind, u32, u32), f64>,
}

impl Tracks {
    pub fn new(panes: usize) -> Self {
        Self { panes, layouts: Vec::new(), tracks: BTreeMap::new() }
    }
}

impl CellBuilder<Contribution<'_>> for Tracks {
    fn add(&mut self, series: &Contribution<'_>) {
        let layout = self.layouts.iter().position(|known| known == series.layout);
        let layout = layout.unwrap_or_else(|| {
            self.layouts.push(series.layout.clone());
            self.layouts.len() - 1
        });
        let track = self.tracks.entry((layout, series.slot, series.timing.cadence)).or_default();
        track.spread = track.spread.max(series.timing.spread);
        let mut within_panes = series.within_panes.iter();
        for &Stretch { ref samples, pane, span } in &series.timing.stretches {
            let increments = series.increments.get(samples.clone()).unwrap_or_default();
            let Some(column) = track.columns.get_mut(span as usize) else {
                increments
                    .iter()
                    .for_each(|own| *track.strays.entry((pane - span, pane)).or_default() += own);
                continue;
            };
            if column.is_empty() {
                column.resize(self.panes, NO_INCREMENT);
            }
            let sums = &mut column[pane as usize..];
            if span == 0 {
                sums[0] += within_panes.next().unwrap_or(&NO_INCREMENT);
            } else {
                sums.iter_mut().zip(increments).for_each(|(sum, own)| *sum += own.abs());
            }
        }
        for &(place, amount) in &series.exceptions {
            *track.exceptions.entry(place).or_default() += amount;
        }
    }

    fn finish(self: Box<Self>) -> Vec<u8> {
        let tracks = self.tracks.into_iter().map(|((layout, slot, cadence), track)| {
            let (interval, phase) = match cadence {
                Cadence::Steady { interval, phase } => (interval.0, phase.0),
                Cadence::Loose { .. } => (0, 0),
            };
            Track { layout: layout as u32, slot, interval, phase, ..track.finish() }
        });
        StoredTracks { tracks: tracks.collect(), layouts: self.layouts }.encode_to_vec()
    }
}

impl OpenTrack {
    fn finish(mut self) -> Track {
        let mut columns = Vec::new();
        for (span, column) in (0..).zip(&self.columns) {
            let filled = (0..).zip(column).filter(|(_, sum)| sum.is_sign_positive());
            if filled.clone().count() * size_of::<Spell>() > column.len() {
                columns.push(Column::new(span, column));
            } else {
                self.strays.extend(filled.map(|(last, &sum)| ((last - span, last), sum)));
            }
        }
        let mut track = Track { spread: self.spread.0, columns, ..Track::default() };
        self.strays
            .into_iter()
            .for_each(|(panes, sum)| Spell::write(panes, sum, &mut track.strays));
        for ((kind, first, last), amount) in self.exceptions {
            let spells = match kind {
                Kind::Disturbance => &mut track.disturbances,
                Kind::Doubt => &mut track.doubts,
                Kind::NearZero => &mut track.near_zero,
                Kind::RareRise => &mut track.rare_rises,
                Kind::Gain => &mut track.gains,
                Kind::Arrival => &mut track.arrivals,
            };
            Spell::write((first, last), amount, spells);
        }
        track
    }
}
