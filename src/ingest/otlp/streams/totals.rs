//! Deltas, added up. A point is known by its interval, so each counts once in any order.

use std::collections::BTreeSet;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::codec::{Input, Malformed, Output, histograms};
use crate::ingest::fault::Fault;
use crate::ingest::otlp::figures::{Figures, Values};
use crate::ingest::otlp::point::Point;
use crate::ingest::register::Fingerprint;
use crate::model::{Histogram, Labels, Millis, TimeRange, is_stale_marker};
use crate::store::{ReadError, Store};

/// Points are remembered for this long, and later ones are refused, as they could be repeats.
pub const LATEST_DELTA: Millis = Millis::hours(1);
/// How far back a stream that is not remembered looks for its total.
const RECALL: Millis = Millis::days(1);
/// The finest that is stored. A histogram with no buckets takes it, so as to coarsen no total.
const FINEST_SCHEMA: i32 = 8;

pub struct Delta<'a> {
    values: &'a Values,
    /// A hash of its parts, such as the bounds of its buckets.
    layout: u64,
    start: Millis,
    pub seen: Seen,
}

/// A point that is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seen {
    time: Millis,
    /// A hash of its start and its time to the nanosecond; zero if only its sample is known.
    interval: u32,
    /// A hash of its values.
    values: u32,
}

impl<'a> Delta<'a> {
    pub fn new(figures: &'a Figures, point: &Point<'_>, may_fall: bool) -> Result<Self, Fault> {
        let (values, hash) = (&figures.values, |hash, bytes: &[u8]| xxh3_64_with_seed(bytes, hash));
        let numbers = || {
            values.floats.iter().copied().chain(values.native.iter().flat_map(Histogram::figures))
        };
        if !numbers().all(|number| number.is_finite() && (may_fall || number >= 0.0)) {
            // It would spoil the total for good.
            return Err(Fault::BadDelta);
        }
        let seen = Seen {
            time: point.time(),
            interval: (hash(0, bytemuck::bytes_of(&point.interval)) as u32).max(1),
            values: numbers().fold(0, |sum, number| hash(sum, &number.to_le_bytes())) as u32,
        };
        let kind = values.native.is_some().into();
        let layout = figures.parts.iter().fold(kind, |sum, part| hash(sum, &part.key()));
        Ok(Self { values, layout, start: point.start(), seen })
    }
}

/// The newest samples of a stream.
#[derive(Clone, Debug, Default)]
pub struct Total {
    pub start: Millis,
    pub time: Millis,
    layout: u64,
    pub values: Values,
}

impl Total {
    /// A late point cannot change stored samples, so it gets a new one just after the newest.
    fn plus(&self, delta: &Delta<'_>) -> Self {
        let (mut values, layout) = (delta.values.clone(), delta.layout);
        let time = delta.seen.time.max(self.time + Millis(1));
        if let Some(native) = values.native.as_mut().filter(|it| it.heap_bytes() == 0) {
            native.schema = FINEST_SCHEMA;
        }
        if layout != self.layout || (self.values.floats.is_empty() && self.values.native.is_none())
        {
            // Other buckets cannot be added to the old ones, so the count begins again.
            return Self { start: delta.start, time, layout, values };
        }
        values.floats.iter_mut().zip(&self.values.floats).for_each(|(new, old)| *new += old);
        if let Some((new, old)) = values.native.as_mut().zip(self.values.native.as_ref())
            && new.add(old).is_ok()
        {
            new.integer = true;
        }
        Self { start: self.start, time, layout, values }
    }
}

#[derive(Debug, Default)]
pub struct Totals {
    /// One of the series that they are stored in, by which a deletion finds them.
    pub series: Fingerprint,
    pub total: Total,
    seen: BTreeSet<Seen>,
}

impl Totals {
    /// Goes on from what the store holds in the series of a delta's parts.
    pub fn recall(
        store: &Store,
        series: &[Option<Labels>],
        delta: &Delta<'_>,
    ) -> Result<Self, ReadError> {
        let range = TimeRange::new(delta.seen.time - RECALL, Millis::MAX);
        let first = series.iter().flatten().next();
        let mut totals = Self {
            series: first.map(Fingerprint::of_series).unwrap_or_default(),
            ..Self::default()
        };
        let (mut values, mut is_whole) = (Values::default(), true);
        for labels in series {
            let Some(labels) = labels else {
                values.floats.push(0.0);
                continue;
            };
            let mut stored = store.read_series(labels, range)?;
            let mut floats =
                (0..stored.times.len()).filter(|&at| !is_stale_marker(stored.values[at]));
            let last_time =
                stored.times.last().copied().max(stored.histograms.last().map(|it| it.time));
            if Some(labels) == first {
                let times =
                    stored.times.iter().copied().chain(stored.histograms.iter().map(|it| it.time));
                let recent = times.filter(|&time| time >= Millis::now() - LATEST_DELTA);
                totals.seen.extend(recent.map(|time| Seen { time, interval: 0, values: 0 }));
                totals.total.time = last_time.unwrap_or_default();
            }
            is_whole &= last_time == Some(totals.total.time);
            match (&delta.values.native, floats.next_back(), stored.histograms.pop()) {
                (Some(_), _, Some(last)) => {
                    (totals.total.start, values.native) = (last.start, Some(last.value))
                }
                (None, Some(at), _) if stored.values[at].is_finite() => {
                    totals.total.start = stored.starts.get(at).copied().unwrap_or_default();
                    values.floats.push(stored.values[at]);
                }
                _ => is_whole = false,
            }
        }
        if is_whole {
            (totals.total.layout, totals.total.values) = (delta.layout, values);
        } else {
            // With no total to send again, a stored time cannot pass for a repeat.
            totals.seen.clear();
        }
        Ok(totals)
    }

    /// Returns the total before, unless the point is a repeat.
    pub fn add(&mut self, delta: &Delta<'_>, oldest: Millis) -> Result<Option<Total>, Fault> {
        let Seen { time, interval, values } = delta.seen;
        let find = |interval| {
            let next = self.seen.range(Seen { time, interval, values: 0 }..).next();
            next.copied().filter(|seen| (seen.time, seen.interval) == (time, interval))
        };
        match find(interval).or_else(|| find(0)) {
            Some(seen) if seen.interval != 0 && seen.values != values => Err(Fault::DeltaConflict),
            Some(_) => Ok(None),
            None => {
                self.forget_before(oldest);
                self.seen.insert(delta.seen);
                let total = self.total.plus(delta);
                Ok(Some(std::mem::replace(&mut self.total, total)))
            }
        }
    }

    /// Whether the total has the parts of this delta.
    pub fn fits(&self, delta: &Delta<'_>) -> bool {
        self.total.layout == delta.layout
    }

    pub fn take_back(&mut self, seen: Seen, before: Total) {
        self.seen.remove(&seen);
        self.total = before;
    }

    fn forget_before(&mut self, oldest: Millis) {
        while self.seen.first().is_some_and(|seen| seen.time < oldest) {
            self.seen.pop_first();
        }
    }

    /// Writes the total, with one point that is new or else with all.
    pub fn encode(&self, new: Option<Seen>, out: &mut Vec<u8>) {
        let Total { start, time, layout, values } = &self.total;
        out.extend_from_slice(&self.series.0);
        out.put_signed(start.0);
        out.put_signed(time.0);
        out.put_unsigned(*layout);
        out.put_unsigned(values.floats.len() as u64);
        values.floats.iter().for_each(|&value| out.put_float(value));
        out.put_sized(&values.native.as_ref().map(histograms::encode_alone).unwrap_or_default());
        let seen = new.map_or_else(|| Vec::from_iter(self.seen.iter().copied()), |new| vec![new]);
        out.put_unsigned(seen.len() as u64);
        for seen in seen {
            out.put_signed(seen.time.0);
            [seen.interval, seen.values].iter().for_each(|hash| out.extend(hash.to_le_bytes()));
        }
    }

    /// Takes the total of an entry, and adds its points.
    pub fn replay(&mut self, input: &mut Input<'_>, oldest: Millis) -> Result<(), Malformed> {
        self.series = Fingerprint::decode(input)?;
        let (start, time, layout) =
            (Millis(input.signed()?), Millis(input.signed()?), input.unsigned()?);
        let floats = (0..input.count()?).map(|_| input.float()).collect::<Result<_, _>>()?;
        let native = Some(input.sized()?).filter(|bytes| !bytes.is_empty());
        let native = native.map(histograms::decode_alone).transpose()?;
        self.total = Total { start, time, layout, values: Values { floats, native } };
        for _ in 0..input.count()? {
            let time = Millis(input.signed()?);
            let [interval, values] = [input.array()?, input.array()?].map(u32::from_le_bytes);
            self.seen.insert(Seen { time, interval, values });
        }
        self.forget_before(oldest);
        Ok(())
    }
}
