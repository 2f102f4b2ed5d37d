//! Brings a head back from its WAL file.

use parking_lot::RwLock;

use super::apply::{Applier, announce};
use super::batch::Verdicts;
use super::changes::Changes;
use super::records::Logged;
use super::roster::Roster;
use crate::codec::{Input, Malformed};
use crate::store::index::{self, Index, SeriesKey};
use crate::store::metadata::MetadataTable;
use crate::store::read::View;
use crate::store::wal::WalReader;
use crate::store::{ChangeListener, Damage, OpenError};

pub struct Replay<'a> {
    /// What lies behind the head.
    pub view: &'a View,
    pub metadata: &'a RwLock<MetadataTable>,
    pub listener: &'a dyn ChangeListener,
    /// Hears of damage, and says whether to go on with what can still be read.
    pub on_damage: &'a mut dyn FnMut(Damage) -> Result<(), OpenError>,
}

impl Replay<'_> {
    pub fn run(&mut self, number: u64, reader: &mut WalReader) -> Result<Roster, OpenError> {
        let (mut roster, mut changes) = (Roster::new(number), Changes::default());
        // Each series has its key in the file.
        let most_slots = (reader.length() / size_of::<SeriesKey>() as u64).min(u32::MAX.into());
        let (path, mut damaged) = (reader.path.clone(), false);
        loop {
            let damage = match reader.next() {
                Ok(None) => break,
                Ok(Some((offset, payload))) => {
                    match self.frame(Input(payload), most_slots, &mut roster, &mut changes) {
                        // Once a frame is lost, so are later samples of the series that it brought.
                        Ok(orphans) if orphans == 0 || damaged => continue,
                        _ => Damage::new(&path, offset, Damage::MALFORMED),
                    }
                }
                Err(OpenError::Damaged(damage)) => damage,
                Err(error) => return Err(error),
            };
            (self.on_damage)(damage)?;
            damaged = true;
        }
        announce(&roster, &mut changes, self.listener);
        Ok(roster)
    }

    /// Returns how many records were of no known series.
    fn frame(
        &self,
        mut input: Input<'_>,
        most_slots: u64,
        roster: &mut Roster,
        changes: &mut Changes,
    ) -> Result<usize, Malformed> {
        let mut orphans = 0;
        while !input.is_empty() {
            match Logged::decode(&mut input)? {
                Logged::Series(segment) => enrol(segment.to_vec(), most_slots, roster)?,
                Logged::OldSeries(segment) => {
                    Index::validate(segment)?;
                    enrol(index::upgrade(Index::of_valid(segment)), most_slots, roster)?;
                }
                Logged::Records(mut records) => {
                    let gapless = roster.head.series() == roster.len() as u64;
                    records.retain(|slot, _| {
                        let known = if gapless {
                            (*slot as usize) < roster.len()
                        } else {
                            roster.holds(*slot)
                        };
                        orphans += usize::from(!known);
                        known
                    });
                    Applier::new(roster, self.view, changes, self.metadata)
                        .apply(records, &mut Verdicts::default());
                }
            }
        }
        Ok(orphans)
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
