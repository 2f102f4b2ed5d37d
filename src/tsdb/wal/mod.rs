//! Reads the samples that a Prometheus holds in its head: `wal` has those that came in order, and
//! `wbl` the late ones. `chunks_head` only repeats them.

mod records;
mod segments;

use std::path::Path;

use foldhash::HashMap;

use self::records::Fact;
use self::segments::Segment;
use super::Damage;
use crate::ingest::Points;
use crate::model::{Labels, Metadata, Millis, TimeRange};

pub struct Wal {
    in_order: Vec<Segment>,
    late: Vec<Segment>,
    /// A series that left the head and came back has several numbers, but one place in `series`.
    places: HashMap<u64, usize>,
    series: Vec<Series>,
    /// By metric name, which the log has in place of the family's.
    pub metadata: HashMap<String, Metadata>,
    damage: Vec<Damage>,
}

struct Series {
    labels: Labels,
    deleted: Vec<TimeRange>,
    /// The earliest time that a sample in order may still have.
    next: Millis,
}

/// What [`Wal::read`] finds.
pub enum Logged<'a> {
    /// One sample or exemplar.
    Point(&'a Labels, &'a mut Points),
    Damage(Damage),
}

impl Wal {
    /// Learns of the series and of what is deleted, which the log tells only after the samples.
    /// Before `start`, blocks have the samples, less any that were deleted from those.
    pub fn open(data_folder: &Path, start: Millis) -> Self {
        let mut damage = Vec::new();
        let in_order = segments::open(&data_folder.join("wal"), &mut damage);
        let late = Some(data_folder.join("wbl")).filter(|folder| folder.exists());
        let late = late.map_or(Vec::new(), |folder| segments::open(&folder, &mut damage));
        let (mut places, mut series) = (HashMap::default(), Vec::<Series>::new());
        let (mut by_labels, mut metadata) = (HashMap::default(), HashMap::default());
        for mut segment in in_order.iter().map(Segment::records) {
            while let Some(facts) = segment.next(records::facts) {
                for (number, fact) in facts.map_err(|own| damage.push(own)).unwrap_or_default() {
                    match (fact, places.get(&number).and_then(|&place| series.get_mut(place))) {
                        (Fact::Labels(labels), _) => {
                            let place = by_labels.entry(labels.clone()).or_insert_with(|| {
                                series.push(Series { labels, deleted: Vec::new(), next: start });
                                series.len() - 1
                            });
                            places.insert(number, *place);
                        }
                        (Fact::Deleted(range), Some(own)) => {
                            // All of time means that it was moved to a block, and may begin anew.
                            if range == TimeRange::ALL {
                                by_labels.remove(&own.labels);
                            }
                            own.deleted.push(range);
                        }
                        (Fact::Metadata(said), Some(own)) => {
                            metadata.insert(own.labels.metric().to_owned(), said);
                        }
                        (_, None) => {}
                    }
                }
            }
        }
        Self { in_order, late, places, series, metadata, damage }
    }

    /// Goes on until `visit` fails. The same damage may come twice.
    pub fn read<E>(
        self,
        range: TimeRange,
        mut visit: impl FnMut(Logged<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Self { in_order, late, places, mut series, damage, .. } = self;
        damage.into_iter().try_for_each(|damage| visit(Logged::Damage(damage)))?;
        let logs = [(in_order, false), (late, true)];
        for (segment, is_late) in
            logs.iter().flat_map(|(all, late)| all.iter().map(|own| (own, *late)))
        {
            let (mut records, mut outcome) = (segment.records(), Ok(()));
            while let Some(decoded) = records.next(|record| {
                records::samples(record, |number, time, point| {
                    // As in Prometheus's replay: a checkpoint drops series that are in blocks.
                    let Some(own) = places.get(&number).map(|&place| &mut series[place]) else {
                        return;
                    };
                    let may_be_late = is_late || !point.exemplars.is_empty();
                    if outcome.is_ok() && own.admits(time, may_be_late) && range.contains(time) {
                        outcome = visit(Logged::Point(&own.labels, point));
                    }
                })
            }) {
                std::mem::replace(&mut outcome, Ok(()))?;
                decoded.or_else(|damage| visit(Logged::Damage(damage)))?;
            }
        }
        Ok(())
    }
}

impl Series {
    /// `wal` has late samples too, whether Prometheus then took them or not.
    fn admits(&mut self, time: Millis, may_be_late: bool) -> bool {
        if !may_be_late {
            if time < self.next {
                return false;
            }
            self.next = time + Millis(1);
        }
        !self.deleted.iter().any(|range| range.contains(time))
    }
}
