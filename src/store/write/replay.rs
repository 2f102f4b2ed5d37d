//! Brings a head back from its WAL file.
//!
//! It takes a few megabytes of frames at a time. All cores decode those, and deal their records
//! into stripes of slots. Then each core applies one stripe, so every series keeps its order.

use parking_lot::RwLock;
use rayon::prelude::*;

use super::apply::{Applier, announce};
use super::batch::Verdicts;
use super::changes::Changes;
use super::records::{Logged, Records};
use super::roster::Roster;
use crate::codec::{Input, Malformed};
use crate::store::index::{self, Index, SeriesKey};
use crate::store::metadata::MetadataTable;
use crate::store::read::View;
use crate::store::wal::WalReader;
use crate::store::{ChangeListener, Damage, OpenError};

/// Decoded, this is some 3 MiB for each core, and a few milliseconds of its work.
const BYTES_PER_STRIPE: usize = 1 << 20;

pub struct Replay<'a> {
    /// What lies behind the head.
    pub view: &'a View,
    pub metadata: &'a RwLock<MetadataTable>,
    pub listener: &'a dyn ChangeListener,
    /// Hears of damage, and says whether to go on with what can still be read.
    pub on_damage: &'a mut dyn FnMut(Damage) -> Result<(), OpenError>,
}

/// Consecutive frames with their offsets, and what has ended them, unless it is their size.
struct Stretch {
    frames: Vec<(u64, Vec<u8>)>,
    end: Option<Result<(), OpenError>>,
}

impl Stretch {
    fn read(reader: &mut WalReader, stripes: usize) -> Self {
        let (mut frames, start) = (Vec::new(), reader.offset());
        while reader.offset() - start < (stripes * BYTES_PER_STRIPE) as u64 {
            match reader.next() {
                Ok(Some((offset, _))) => frames.push((offset, reader.take_payload())),
                ended => return Self { frames, end: Some(ended.map(drop)) },
            }
        }
        Self { frames, end: None }
    }
}

/// A frame, as far as it can be read.
#[derive(Default)]
struct Decoded {
    offset: u64,
    segments: Vec<Vec<u8>>,
    /// Each entry's records, by stripe.
    entries: Vec<Vec<Records>>,
    highest_slot: Option<u32>,
    is_malformed: bool,
}

impl Decoded {
    fn of(offset: u64, payload: &[u8], stripes: usize) -> Self {
        let mut frame = Self { offset, ..Self::default() };
        frame.is_malformed = frame.read(Input(payload), stripes).is_err();
        frame.highest_slot = frame.entries.iter().flatten().flat_map(Records::slots).max();
        frame
    }

    fn read(&mut self, mut input: Input<'_>, stripes: usize) -> Result<(), Malformed> {
        while !input.is_empty() {
            match Logged::decode(&mut input, stripes)? {
                Logged::Series(segment) => self.segments.push(segment.to_vec()),
                Logged::OldSeries(segment) => {
                    Index::validate(segment)?;
                    self.segments.push(index::upgrade(Index::of_valid(segment)));
                }
                Logged::Records(records) => self.entries.push(records),
            }
        }
        Ok(())
    }

    /// Adds its series to the roster, and drops the records of no known series. Returns whether
    /// there were any such.
    fn enrol(&mut self, most_slots: u64, roster: &mut Roster) -> bool {
        let enrolled = self.segments.drain(..).try_for_each(|own| enrol(own, most_slots, roster));
        self.is_malformed |= enrolled.is_err();
        let is_gapless = roster.head.series() == roster.len() as u64;
        if is_gapless && self.highest_slot.is_none_or(|slot| (slot as usize) < roster.len()) {
            return false;
        }
        let mut has_orphans = false;
        for records in self.entries.iter_mut().flatten() {
            records.retain(|slot, _| {
                let is_known = roster.holds(*slot);
                has_orphans |= !is_known;
                is_known
            });
        }
        has_orphans
    }
}

impl Replay<'_> {
    pub fn run(&mut self, number: u64, reader: &mut WalReader) -> Result<Roster, OpenError> {
        let (mut roster, stripes) = (Roster::new(number), rayon::current_num_threads());
        let mut changes = Vec::from_iter((0..stripes).map(|_| Changes::default()));
        // Each series has its key in the file.
        let most_slots = (reader.length() / size_of::<SeriesKey>() as u64).min(u32::MAX.into());
        let (mut next, mut is_damaged) = (Some(Stretch::read(reader, stripes)), false);
        while let Some(Stretch { frames, end }) = next {
            let decode = |(offset, payload): (_, Vec<u8>)| Decoded::of(offset, &payload, stripes);
            let mut frames: Vec<_> = frames.into_par_iter().map(decode).collect();
            for frame in &mut frames {
                // Once a frame is lost, so are later samples of the series that it brought.
                if frame.enrol(most_slots, &mut roster) && !is_damaged || frame.is_malformed {
                    (self.on_damage)(Damage::new(&reader.path, frame.offset, Damage::MALFORMED))?;
                    is_damaged = true;
                }
            }
            let is_last = matches!(end, Some(Ok(())));
            match end {
                Some(Err(OpenError::Damaged(damage))) => {
                    (self.on_damage)(damage)?;
                    is_damaged = true;
                }
                Some(Err(error)) => return Err(error),
                _ => {}
            }
            let (directory, view, metadata) = (roster.directory(), self.view, self.metadata);
            let apply = |(stripe, changes): (usize, &mut Changes)| {
                let mut applier = Applier::new(&directory, view, changes, metadata);
                for records in frames.iter().flat_map(|frame| &frame.entries) {
                    applier.apply(&records[stripe], &mut Verdicts::default());
                }
            };
            (next, ()) = rayon::join(
                || (!is_last).then(|| Stretch::read(reader, stripes)),
                || changes.par_iter_mut().enumerate().for_each(apply),
            );
        }
        changes.iter().for_each(|own| announce(&roster.directory(), own, self.listener));
        Ok(roster)
    }
}

fn enrol(segment: Vec<u8>, most_slots: u64, roster: &mut Roster) -> Result<(), Malformed> {
    check_segment(&segment, roster.len() as u64..most_slots)?;
    roster.enrol(segment.into());
    if let Some(merge) = roster.head.large_merge() {
        roster.adopt(merge.run());
    }
    Ok(())
}

/// Checks that it is an index that gives each series its own slot among `free`.
fn check_segment(segment: &[u8], free: std::ops::Range<u64>) -> Result<(), Malformed> {
    Index::validate(segment)?;
    let (index, mut slots) = (Index::of_valid(segment), Vec::new());
    for table in index.all_tables().map(|number| index.table(number)) {
        slots.extend((0..table.rows()).map(|row| table.locator(row)));
    }
    slots.sort_unstable();
    let valid = slots.is_sorted_by(|a, b| a < b) && slots.iter().all(|slot| free.contains(slot));
    if valid { Ok(()) } else { Err(Malformed) }
}
