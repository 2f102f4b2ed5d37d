//! A recorded grid's values at consecutive steps, as bytes. `docs/summaries.md` has the format.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::codec::{Input, Malformed, Output, Packing, floats};
use crate::grid::sheet::{Unusable, require};
use crate::kernel::{MISSING, span_of};
use crate::model::{LabelColumn, Labels, Matcher, Steps};

/// Cells with their values at some steps.
#[derive(Default)]
pub struct Cells {
    pub labels: Vec<Labels>,
    /// For each cell, the first step at which it has a value, and its values from there on.
    pub values: Vec<(usize, Vec<f64>)>,
    /// How many samples went into them.
    pub samples: u64,
    /// The metrics that went into a rate and are not named like counters.
    pub remarks: BTreeSet<String>,
}

/// What is known of a pane without reading it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Header {
    pub steps: Steps,
    pub cells: usize,
    pub values: u64,
    pub samples: u64,
    pub length: usize,
    /// Of the part that lists the cells, which comes first.
    pub index_length: usize,
    index_checksum: u32,
}

pub(super) struct Pane {
    pub header: Header,
    pub place: Mutex<Place>,
}

#[derive(Clone)]
pub(super) enum Place {
    /// Until the next checkpoint.
    Memory(Arc<[u8]>),
    Packed {
        pack: Arc<Pack>,
        offset: u64,
    },
}

/// A file of panes. It can still be read after it has been removed.
pub(super) struct Pack {
    pub id: u64,
    pub length: u64,
    pub file: File,
}

impl Place {
    pub fn read(&self, range: Range<usize>) -> Result<Cow<'_, [u8]>, Unusable> {
        const SHORT: &str = "a pane ends too early";
        match self {
            Self::Memory(bytes) => bytes.get(range).map(Cow::from).ok_or(Unusable::Damaged(SHORT)),
            Self::Packed { pack, offset } => {
                require(offset.saturating_add(range.end as u64) <= pack.length, SHORT)?;
                let mut bytes = vec![0; range.len()];
                pack.file.read_exact_at(&mut bytes, offset + range.start as u64)?;
                Ok(bytes.into())
            }
        }
    }
}

/// Where one cell's values lie.
struct Entry {
    cell: usize,
    steps: Range<usize>,
    bytes: Range<usize>,
    checksum: u32,
}

/// A label's name, its values, and each cell's index among those.
type Column<'a> = (&'a str, Vec<&'a str>, Vec<usize>);

/// The first part of a pane.
struct Index<'a> {
    remarks: Vec<&'a str>,
    columns: Vec<Column<'a>>,
    entries: Vec<Entry>,
}

impl Pane {
    /// Cells that agree on the labels `together` lie side by side, so that one read gets them.
    pub fn new(cells: &Cells, steps: Steps, together: &[String]) -> Self {
        let mut order = Vec::from_iter(cells.labels.iter().zip(&cells.values));
        order.retain(|(_, (_, values))| !span_of(values).is_empty());
        order.sort_by_cached_key(|(own, _)| Vec::from_iter(together.iter().map(|l| own.get(l))));
        let mut columns = BTreeMap::<&str, Vec<&str>>::new();
        for (cell, (labels, _)) in order.iter().enumerate() {
            for (name, value) in labels.iter() {
                columns.entry(name).or_insert_with(|| vec![""; order.len()])[cell] = value;
            }
        }
        let (mut index, mut body, mut encoder) = (vec![], vec![], floats::Encoder::default());
        put_texts(&mut index, cells.remarks.iter().map(String::as_str));
        index.put_unsigned(columns.len() as u64);
        for (name, values) in columns {
            let LabelColumn { dictionary, codes } = values.into_iter().collect();
            index.put_sized(name.as_bytes());
            put_texts(&mut index, dictionary.values());
            codes.iter().for_each(|&code| index.put_unsigned(code.into()));
        }
        let mut count = 0;
        for (_, (first, values)) in &order {
            let (span, start) = (span_of(values), body.len());
            encoder.encode(&values[span.clone()], Packing::Fast, &mut body);
            for number in [first + span.start, span.len(), body.len() - start] {
                index.put_unsigned(number as u64);
            }
            index.extend(crc_fast::crc32_iso_hdlc(&body[start..]).to_le_bytes());
            count += span.len() as u64;
        }
        let header = Header {
            steps,
            cells: order.len(),
            values: count,
            samples: cells.samples,
            length: index.len() + body.len(),
            index_length: index.len(),
            index_checksum: crc_fast::crc32_iso_hdlc(&index),
        };
        Self { header, place: Mutex::new(Place::Memory([index, body].concat().into())) }
    }

    /// With the entries of only the cells that `picks` accept.
    fn parse<'a>(&self, index: &'a [u8], picks: &[Matcher]) -> Result<Index<'a>, Malformed> {
        let (input, cells) = (&mut Input(index), self.header.cells.min(index.len()));
        let (remarks, mut columns) = (texts(input)?, Vec::<Column<'_>>::new());
        for _ in 0..input.count()? {
            let (name, values) = (input.text()?, texts(input)?);
            let code = |_| input.number().ok().filter(|&code| code < values.len());
            let codes = (0..cells).map(code).collect::<Option<_>>().ok_or(Malformed)?;
            columns.push((name, values, codes));
        }
        columns.is_sorted_by(|a, b| a.0 < b.0).then_some(()).ok_or(Malformed)?;
        let mut is_picked = vec![true; cells];
        for matcher in picks {
            match columns.iter().find(|(name, ..)| *name == matcher.name()) {
                Some((_, values, codes)) => {
                    let accepts = Vec::from_iter(values.iter().map(|own| matcher.matches(own)));
                    is_picked.iter_mut().zip(codes).for_each(|(own, &code)| *own &= accepts[code]);
                }
                None if matcher.matches_empty() => {}
                None => is_picked.fill(false),
            }
        }
        let (mut entries, mut offset) = (Vec::new(), self.header.index_length);
        for (cell, is_picked) in is_picked.into_iter().enumerate() {
            let mut number = || input.number::<u32>().map(|number| number as usize);
            let (first, count, length) = (number()?, number()?, number()?);
            let checksum = u32::from_le_bytes(input.array()?);
            let (steps, bytes) = (first..first + count, offset..offset + length);
            (steps.end <= self.header.steps.count).then_some(()).ok_or(Malformed)?;
            offset = bytes.end;
            entries.extend(is_picked.then_some(Entry { cell, steps, bytes, checksum }));
        }
        Ok(Index { remarks, columns, entries })
    }
}

/// Puts cells together from panes, which it must be given in order of time.
pub(super) struct Collector<'a> {
    steps: Steps,
    picks: &'a [Matcher],
    places: HashMap<Labels, usize>,
    decoded: Vec<f64>,
    pub cells: Cells,
    /// What the cells take in memory.
    pub bytes: usize,
}

impl<'a> Collector<'a> {
    pub fn new(steps: Steps, picks: &'a [Matcher]) -> Self {
        let (places, decoded, cells, bytes) = Default::default();
        Self { steps, picks, places, decoded, cells, bytes }
    }

    /// Reads the steps with these indices, all of which the pane has.
    pub fn add(&mut self, pane: &Pane, wanted: Range<usize>) -> Result<(), Unusable> {
        let (place, header) = (pane.place.lock().clone(), pane.header);
        let index = place.read(0..header.index_length)?;
        let is_sound = crc_fast::crc32_iso_hdlc(&index) == header.index_checksum;
        require(is_sound, "a pane fails its checksum")?;
        let Index { remarks, columns, entries } = pane.parse(&index, self.picks)?;
        let Some((first, last)) = entries.first().zip(entries.last()) else { return Ok(()) };
        let (base, body) = (first.bytes.start, place.read(first.bytes.start..last.bytes.end)?);

        let (asked, own) = (self.steps.slice(wanted.clone()), header.steps);
        let stride = if asked.count > 1 { (asked.interval.0 / own.interval.0) as usize } else { 1 };
        let skipped = ((asked.start - own.start).0 / own.interval.0) as usize;
        let asked_before = |step: usize| step.saturating_sub(skipped).div_ceil(stride);
        let mut taken = 0;
        for Entry { cell, steps, bytes, checksum } in entries {
            let (from, to) = (asked_before(steps.start), asked_before(steps.end).min(asked.count));
            if from >= to {
                continue;
            }
            let encoded = &body[bytes.start - base..];
            let is_sound = crc_fast::crc32_iso_hdlc(&encoded[..bytes.len()]) == checksum;
            require(is_sound, "a cell fails its checksum")?;
            let [start, end] = [from, to - 1].map(|step| skipped + step * stride - steps.start);
            self.decoded.clear();
            floats::decode(Input(encoded), steps.len(), start..end + 1, &mut self.decoded)?;
            let labels = columns.iter().map(|(name, values, codes)| (*name, values[codes[cell]]));
            self.push(Labels::from_sorted(labels), wanted.start + from, stride);
            taken += end + 1 - start;
        }
        if taken > 0 {
            self.cells.remarks.extend(remarks.into_iter().map(Into::into));
            let share = taken as f64 / header.values.max(1) as f64;
            let samples = (header.samples as f64 * share).ceil() as u64;
            self.cells.samples = self.cells.samples.saturating_add(samples);
        }
        Ok(())
    }

    /// Gives a cell every `stride`-th of the decoded values, from the step `first` on.
    fn push(&mut self, labels: Labels, first: usize, stride: usize) {
        let place = *self.places.entry(labels).or_insert_with_key(|labels| {
            self.bytes += 2 * labels.as_bytes().len();
            self.cells.labels.push(labels.clone());
            self.cells.values.push((first, Vec::new()));
            self.cells.values.len() - 1
        });
        let (start, values) = &mut self.cells.values[place];
        let before = values.capacity();
        values.resize(first.saturating_sub(*start), MISSING);
        match stride {
            1 => values.extend_from_slice(&self.decoded),
            _ => values.extend(self.decoded.iter().step_by(stride)),
        }
        self.bytes += (values.capacity() - before) * size_of::<f64>();
    }
}

fn put_texts<'a>(out: &mut Vec<u8>, texts: impl ExactSizeIterator<Item = &'a str>) {
    out.put_unsigned(texts.len() as u64);
    texts.for_each(|text| out.put_sized(text.as_bytes()));
}

fn texts<'a>(input: &mut Input<'a>) -> Result<Vec<&'a str>, Malformed> {
    (0..input.count()?).map(|_| input.text()).collect()
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::model::Millis;

    const STEPS: Steps = Steps { start: Millis(100), interval: Millis(10), count: 20 };

    /// Cell `n` has the value `100 n + step` from step `n` on.
    fn pane() -> Pane {
        let labels =
            (0..4).map(|n| Labels::from([("n", &*n.to_string()), ("odd", ["", "y"][n % 2])]));
        let values = (0..4).map(|n| (n, (n..20).map(|step| (100 * n + step) as f64).collect()));
        let cells =
            Cells { labels: labels.collect(), values: values.collect(), ..Cells::default() };
        Pane::new(&cells, STEPS, &["odd".into()])
    }

    #[test]
    fn a_longer_step_reads_just_its_own_values_of_the_picked_cells() {
        let (steps, picks) = (Steps::between(Millis(80), Millis(170), Millis(30)), ["odd"]);
        let picks = picks.map(|name| Matcher::equal(name, "y"));
        let mut collector = Collector::new(steps, &picks);
        collector.add(&pane(), 1..4).unwrap();
        let expected = [(1, vec![101.0, 104.0, 107.0]), (2, vec![304.0, 307.0])];
        assert_eq!(collector.cells.values, expected);
    }

    #[test]
    fn no_index_with_the_right_checksum_makes_a_read_panic() {
        let (mut random, mut refused) = (StdRng::seed_from_u64(1), 0);
        for _ in 0..3000 {
            let Pane { mut header, place } = pane();
            let mut bytes = place.lock().read(0..header.length).unwrap().to_vec();
            bytes[random.random_range(0..header.index_length)] = random.random();
            header.index_checksum = crc_fast::crc32_iso_hdlc(&bytes[..header.index_length]);
            let pane = Pane { header, place: Mutex::new(Place::Memory(bytes.into())) };
            refused += usize::from(Collector::new(STEPS, &[]).add(&pane, 0..20).is_err());
        }
        assert!((1500..3000).contains(&refused), "{refused}");
    }
}
