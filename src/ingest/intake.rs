//! Where the decoders of all protocols meet: series by series, into one batch of the store.

use super::fault::{Fault, Faults, describe};
use super::ha::{Route, Router};
use super::labels::{self, Pairs};
use super::{Limits, Malformed};
use crate::model::{
    Exemplar, Histogram, HistogramSample, Labels, Metadata, Millis, STALE_MARKER, is_stale_marker,
};
use crate::store::{Batch, CommitError, Committed, HashedKey, SeriesRef};

/// Two bytes can stand for a whole histogram, or for a symbol of 64 KiB. So what a request becomes
/// in memory is limited too, to this many times the limit on its size.
const EXPANSION: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FloatSample {
    pub time: Millis,
    /// Zero where unknown.
    pub start: Millis,
    pub value: f64,
}

/// What one request says about one series.
#[derive(Clone, Debug, Default)]
pub struct Points {
    pub floats: Vec<FloatSample>,
    pub histograms: Vec<HistogramSample>,
    pub exemplars: Vec<Exemplar>,
}

impl Points {
    pub fn len(&self) -> usize {
        self.floats.len() + self.histograms.len() + self.exemplars.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn clear(&mut self) {
        self.floats.clear();
        self.histograms.clear();
        self.exemplars.clear();
    }
}

/// What became of a request, apart from what the store has to say.
#[derive(Debug, Default)]
pub struct Tally {
    pub faults: Faults,
    /// Histograms that only mark their series stale, which are stored as float markers.
    pub stale_histograms: u64,
}

/// A decoder hands over a series' points, and then ends the series with its labels.
pub struct Intake<'a> {
    batch: Batch<'a>,
    limits: &'a Limits,
    points: Points,
    /// What was wrong with points of the current series.
    faulty_points: Vec<Fault>,
    room: usize,
    pub router: Option<Router<'a>>,
    tally: Tally,
}

impl<'a> Intake<'a> {
    pub fn new(batch: Batch<'a>, limits: &'a Limits, router: Option<Router<'a>>) -> Self {
        let room = limits.request_bytes.saturating_mul(EXPANSION);
        let (points, faulty_points, tally) = Default::default();
        Self { batch, limits, points, faulty_points, room, router, tally }
    }

    pub fn limits(&self) -> &'a Limits {
        self.limits
    }

    /// Accounts for memory or work that the request is about to cause.
    #[inline]
    pub fn spend(&mut self, bytes: usize) -> Result<(), Malformed> {
        if bytes > self.room {
            return Err(Malformed::TooLarge { limit: self.limits.request_bytes });
        }
        self.room -= bytes;
        Ok(())
    }

    #[inline]
    pub fn float(&mut self, sample: FloatSample) -> Result<(), Malformed> {
        self.spend(size_of::<FloatSample>())?;
        self.points.floats.push(sample);
        Ok(())
    }

    /// The decoder has spent what the buckets take.
    pub fn histogram(
        &mut self,
        time: Millis,
        start: Millis,
        sum: f64,
        build: impl FnOnce() -> Result<Histogram, Fault>,
    ) -> Result<(), Malformed> {
        if is_stale_marker(sum) {
            self.tally.stale_histograms += 1;
            return self.float(FloatSample { time, start, value: STALE_MARKER });
        }
        self.spend(size_of::<HistogramSample>())?;
        let admitted = build().and_then(|mut histogram| {
            histogram.admit()?;
            histogram.compact();
            Ok(histogram)
        });
        match admitted {
            Ok(value) => self.points.histograms.push(HistogramSample { time, start, value }),
            Err(fault) => self.faulty_points.push(fault),
        }
        Ok(())
    }

    pub fn exemplar<'p>(
        &mut self,
        pairs: impl Pairs<'p>,
        time: Millis,
        value: f64,
    ) -> Result<(), Malformed> {
        let pairs = labels::gather(pairs, self.limits)?;
        let text: usize = pairs.iter().map(|(name, value)| name.len() + value.len()).sum();
        self.spend(size_of::<Exemplar>() + size_of::<Fault>() + text)?;
        match labels::of_exemplar(&pairs, self.limits) {
            Ok(labels) => self.points.exemplars.push(Exemplar { labels, time, value }),
            Err(fault) => self.faulty_points.push(fault),
        }
        Ok(())
    }

    pub fn metadata(&mut self, family: &str, metadata: Metadata) -> Result<(), Malformed> {
        self.spend(
            size_of::<Metadata>() + family.len() + metadata.help.len() + metadata.unit.len(),
        )?;
        if !family.is_empty() {
            self.batch.push_metadata(family, metadata);
        }
        Ok(())
    }

    pub fn batch(&self) -> &Batch<'a> {
        &self.batch
    }

    /// Refuses `count` samples that never became a series.
    pub fn refuse(&mut self, fault: &Fault, count: usize, offender: impl FnOnce() -> String) {
        if count > 0 {
            self.tally.faults.add(fault, count, offender);
        }
    }

    /// Gives the points so far to a series. `key` is any bytes that determine its labels, and
    /// `pairs` is read only if the store does not know the key or the request is from an HA pair.
    #[inline]
    pub fn end_series<'p, P: Pairs<'p>>(
        &mut self,
        key: &[u8],
        pairs: impl Fn() -> P,
    ) -> Result<(), Malformed> {
        self.end_hashed_series(self.hash(key), pairs)
    }

    /// Done a few series ahead, this hides the cache miss of finding one.
    #[inline]
    pub fn hash<'k>(&self, key: &'k [u8]) -> HashedKey<'k> {
        self.batch.hash(key)
    }

    #[inline]
    pub fn end_hashed_series<'p, P: Pairs<'p>>(
        &mut self,
        key: HashedKey<'_>,
        pairs: impl Fn() -> P,
    ) -> Result<(), Malformed> {
        if self.router.is_none()
            && self.faulty_points.is_empty()
            && let Some(series) = self.batch.find_hashed(key)
        {
            self.push_points(series);
            return Ok(());
        }
        self.end_series_with_labels(key.bytes, pairs())
    }

    #[inline(never)]
    fn end_series_with_labels<'p>(
        &mut self,
        key: &[u8],
        pairs: impl Pairs<'p>,
    ) -> Result<(), Malformed> {
        let mut pairs = labels::gather(pairs, self.limits)?;
        for fault in self.faulty_points.drain(..) {
            self.tally.faults.add(&fault, 1, || describe(pairs.iter().copied()));
        }
        let route = match &mut self.router {
            Some(router) => router.route(key, &pairs, &mut self.points),
            None => Ok(Route { key, replica_label: None }),
        };
        if self.points.is_empty() {
            return Ok(());
        }
        let series = route.and_then(|Route { key, replica_label }| {
            if let Some(series) = self.batch.find(key) {
                return Ok(series);
            }
            let labels = labels::of_series(&pairs, self.limits)?;
            let kept = labels.iter().filter(|(name, _)| Some(*name) != replica_label);
            Ok(match replica_label {
                Some(_) => self.batch.register(key, &Labels::from_sorted(kept)),
                None => self.batch.register(key, &labels),
            })
        });
        match series {
            Ok(series) => self.push_points(series),
            Err(fault) => {
                self.tally.faults.add(&fault, self.points.len(), || describe(pairs.drain(..)));
                self.points.clear();
            }
        }
        Ok(())
    }

    #[inline]
    fn push_points(&mut self, series: SeriesRef) {
        for sample in &self.points.floats {
            self.batch.push_float(series, sample.time, sample.start, sample.value);
        }
        self.points.floats.clear();
        if !self.points.is_empty() {
            for sample in self.points.histograms.drain(..) {
                self.batch.push_histogram(series, sample);
            }
            for exemplar in self.points.exemplars.drain(..) {
                self.batch.push_exemplar(series, exemplar);
            }
        }
    }

    pub fn commit(self) -> Result<(Committed, Tally), CommitError> {
        Ok((self.batch.commit()?, self.tally))
    }
}
