//! Where the decoders of all protocols meet: series by series, into one batch of the store.

use std::borrow::Cow;
use std::cell::OnceCell;

use super::fault::{Fault, describe};
use super::labelling::{Labelled, Labelling};
use super::labels::{self, Pair, Pairs};
use super::register::AliasTable;
use super::replicas::{Replica, Turn};
use super::tally::{Tally, Withheld};
use super::{FloatSample, Ingester, Limits, Malformed, Points, WriteError, messages};
use crate::model::{
    Exemplar, Histogram, HistogramSample, Labels, Metadata, Millis, Restriction, STALE_MARKER,
    is_stale_marker,
};
use crate::store::{Batch, Committed, HashedKey, SeriesRef};

/// This many dropped series are remembered, in some 50 MiB. Then they are learned anew.
const MOST_DROPPED: usize = 2_000_000;

/// Two bytes can stand for a whole histogram, or for a symbol of 64 KiB. So what a request becomes
/// in memory is limited too, to this many times the limit on its size.
const EXPANSION: usize = 4;

/// A decoder hands over a series' points, and then ends the series with its labels.
pub struct Intake<'a> {
    ingester: &'a Ingester,
    batch: Batch<'a>,
    labelling: Labelling<'a>,
    /// Keeps this request's keys apart from those that mean other labels.
    salt: u128,
    /// What keeps a restricted sender's metadata apart.
    metadata_suffix: OnceCell<String>,
    points: Points,
    /// What was wrong with points of the current series.
    faulty_points: Vec<Fault>,
    room: usize,
    /// Taken at the first series of a replica.
    turn: Option<Turn<'a>>,
    /// Why the request must be sent again.
    failure: Option<WriteError>,
    pub tally: Tally,
    /// A decoder's buffers, which it reuses from histogram to histogram.
    pub sent_histogram: Option<Box<messages::Histogram>>,
}

impl<'a> Intake<'a> {
    /// `context` is all that the labels follow from, besides a series' key.
    pub fn new(ingester: &'a Ingester, labelling: Labelling<'a>, context: &[u8]) -> Self {
        let batch = ingester.store.batch();
        Self {
            ingester,
            salt: batch.digest(context),
            batch,
            labelling,
            metadata_suffix: OnceCell::new(),
            points: Points::default(),
            faulty_points: Vec::new(),
            room: labelling.limits.request_bytes.saturating_mul(EXPANSION),
            turn: None,
            failure: None,
            tally: Tally::default(),
            sent_histogram: None,
        }
    }

    pub fn limits(&self) -> &'a Limits {
        self.labelling.limits
    }

    pub fn labelling(&self) -> Labelling<'a> {
        self.labelling
    }

    /// Accounts for memory or work that the request is about to cause.
    #[inline]
    pub fn spend(&mut self, bytes: usize) -> Result<(), Malformed> {
        if bytes > self.room {
            return Err(Malformed::TooLarge { limit: self.limits().request_bytes });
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
        match build().and_then(admit) {
            Ok(value) => self.points.histograms.push(HistogramSample { time, start, value }),
            Err(fault) => self.faulty_points.push(fault),
        }
        Ok(())
    }

    /// Gives a start timestamp to the samples so far that lack one.
    pub fn start_points_at(&mut self, start: Millis) {
        let floats = self.points.floats.iter_mut().map(|sample| &mut sample.start);
        let starts = floats.chain(self.points.histograms.iter_mut().map(|it| &mut it.start));
        starts.filter(|own| **own == Millis::ZERO).for_each(|own| *own = start);
    }

    pub fn exemplar<'p>(
        &mut self,
        pairs: impl Pairs<'p>,
        time: Millis,
        value: f64,
    ) -> Result<(), Malformed> {
        let pairs = labels::gather(pairs, self.limits())?;
        let text: usize = pairs.iter().map(|(name, value)| name.len() + value.len()).sum();
        self.spend(size_of::<Exemplar>() + size_of::<Fault>() + text)?;
        match labels::of_exemplar(&pairs, self.limits()) {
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
            self.batch.push_metadata(&self.metadata_key(family), metadata);
        }
        Ok(())
    }

    /// Whether the store holds what this sender has said before under `digest`.
    #[inline]
    pub fn holds_metadata(&self, digest: u128) -> bool {
        self.batch.holds_metadata(digest ^ self.salt)
    }

    /// As [`metadata`](Self::metadata), and spares later requests the text.
    pub fn repeated_metadata(
        &mut self,
        digest: u128,
        family: &str,
        metadata: Metadata,
    ) -> Result<(), Malformed> {
        self.batch.remember_metadata(digest ^ self.salt, &self.metadata_key(family), &metadata);
        self.metadata(family, metadata)
    }

    fn metadata_key<'f>(&self, family: &'f str) -> Cow<'f, str> {
        let suffix = || self.labelling.restriction.metadata_key("").into_owned();
        let plain = Restriction::default().metadata_key(family);
        match &**self.metadata_suffix.get_or_init(suffix) {
            "" => plain,
            suffix => [&plain, suffix].concat().into(),
        }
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

    /// Takes a whole series from inside the process. Its size is the caller's concern.
    pub fn series(&mut self, labels: &Labels, points: &Points) -> Result<(), Malformed> {
        fn pairs(labels: &Labels) -> impl Pairs<'_> {
            labels.iter().map(|(name, value)| Ok((name.as_bytes(), value.as_bytes())))
        }
        self.room = usize::MAX;
        self.points.floats.extend_from_slice(&points.floats);
        for HistogramSample { time, start, value } in &points.histograms {
            self.histogram(*time, *start, value.sum, || Ok(value.clone()))?;
        }
        for Exemplar { labels, time, value } in &points.exemplars {
            self.exemplar(pairs(labels), *time, *value)?;
        }
        self.end_series(labels.as_bytes(), || pairs(labels))
    }

    /// Gives the points so far to a series. `key` is any bytes that determine its labels, and
    /// `pairs` is read only if the key is not known.
    #[inline]
    pub fn end_series<'p, P: Pairs<'p>>(
        &mut self,
        key: &[u8],
        pairs: impl Fn() -> P,
    ) -> Result<(), Malformed> {
        self.end_hashed_series(self.hash(key), pairs)
    }

    #[inline]
    pub fn hash<'k>(&self, key: &'k [u8]) -> HashedKey<'k> {
        self.batch.hash_salted(key, self.salt)
    }

    /// For a key with samples in it, which [`lone_float`](Self::lone_float) must never find.
    pub fn hash_apart<'k>(&self, key: &'k [u8]) -> HashedKey<'k> {
        self.batch.hash_salted(key, !self.salt)
    }

    /// As [`hash`](Self::hash). Done a few series ahead, it hides the cache misses of finding one.
    #[inline]
    pub fn hash_ahead<'k>(&mut self, key: &'k [u8]) -> HashedKey<'k> {
        let key = self.hash(key);
        if let Some(turn) = &mut self.turn {
            turn.expect(key.alias(), &self.batch);
        }
        key
    }

    #[inline]
    pub fn end_hashed_series<'p, P: Pairs<'p>>(
        &mut self,
        key: HashedKey<'_>,
        pairs: impl Fn() -> P,
    ) -> Result<(), Malformed> {
        if self.faulty_points.is_empty() {
            if let Some(turn) = &mut self.turn
                && turn.offer_known(key.alias(), &mut self.points, &mut self.batch)
            {
                return Ok(());
            }
            if let Some(series) = self.batch.find_hashed(key) {
                self.push_points(series);
                return Ok(());
            }
        }
        if self.is_dropped(key) {
            self.drop_points();
            return Ok(());
        }
        self.end_series_with_labels(key, pairs())
    }

    /// Whether a series of a replica has come, so that the next ones most likely are such too.
    #[inline]
    pub fn has_replicas(&self) -> bool {
        self.turn.is_some()
    }

    /// Takes a whole series of one sample if the store knows `key`, and says whether it does.
    #[inline]
    pub fn lone_float(
        &mut self,
        key: HashedKey<'_>,
        time: Millis,
        value: f64,
    ) -> Result<bool, Malformed> {
        let Some(series) = self.batch.find_hashed(key) else { return Ok(false) };
        self.spend(size_of::<FloatSample>())?;
        self.batch.push_float(series, time, Millis::ZERO, value);
        Ok(true)
    }

    /// Whether relabelling is known to drop what `key` stands for.
    pub fn is_dropped(&self, key: HashedKey<'_>) -> bool {
        !self.labelling.settings.relabel.is_empty()
            && self.ingester.dropped.read().find(key.alias()).is_some()
    }

    pub fn remember_dropped(&self, key: HashedKey<'_>) {
        let mut dropped = self.ingester.dropped.write();
        if dropped.len() >= MOST_DROPPED {
            *dropped = AliasTable::default();
        }
        dropped.insert(key.alias(), 0);
    }

    fn drop_points(&mut self) {
        let Points { floats, histograms, exemplars } = &self.points;
        self.tally.dropped += (floats.len() + histograms.len()) as u64;
        self.tally.withheld += Withheld {
            floats: floats.len() as i64,
            histograms: histograms.len() as i64,
            exemplars: exemplars.len() as i64,
        };
        self.points.clear();
        self.faulty_points.clear();
    }

    #[inline(never)]
    fn end_series_with_labels<'p>(
        &mut self,
        key: HashedKey<'_>,
        pairs: impl Pairs<'p>,
    ) -> Result<(), Malformed> {
        let pairs = labels::gather(pairs, self.limits())?;
        if self.points.is_empty() && self.faulty_points.is_empty() {
            return Ok(());
        }
        match self.labelling.apply(&pairs) {
            Ok(None) => {
                self.remember_dropped(key);
                self.drop_points();
            }
            Ok(Some(Labelled { labels, replica: Some(replica) })) => {
                self.offer(key, &labels, replica).unwrap_or_else(|error| self.fail(error));
            }
            Ok(Some(Labelled { labels, replica: None })) => {
                let known = self.batch.find_hashed(key);
                let series = known.unwrap_or_else(|| self.batch.register_hashed(key, &labels));
                self.push_points(series);
            }
            Err(fault) => {
                self.refuse(&fault, self.points.len(), || describe(pairs.iter().copied()))
            }
        }
        self.points.clear();
        self.report_faulty_points(&pairs);
        Ok(())
    }

    fn report_faulty_points(&mut self, pairs: &[Pair<'_>]) {
        for fault in self.faulty_points.drain(..) {
            self.tally.faults.add(&fault, 1, || describe(pairs.iter().copied()));
        }
    }

    fn offer(
        &mut self,
        key: HashedKey<'_>,
        labels: &Labels,
        replica: Replica,
    ) -> Result<(), WriteError> {
        if self.failure.is_some() {
            return Ok(());
        }
        let turn = match &mut self.turn {
            Some(turn) => turn,
            none => none.insert(self.ingester.replicas.turn().map_err(WriteError::unavailable)?),
        };
        let offered = turn.offer(key.alias(), labels, replica, &mut self.points, &mut self.batch);
        offered.map_err(WriteError::unavailable)
    }

    /// Makes the request end with nothing stored.
    pub fn fail(&mut self, error: WriteError) {
        self.failure.get_or_insert(error);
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

    /// Lets other requests go on deciding, runs `prepare`, and commits.
    pub fn commit_after(
        self,
        prepare: impl FnOnce() -> Result<(), WriteError>,
    ) -> Result<(Committed, Tally), WriteError> {
        let Self { batch, turn, failure, mut tally, .. } = self;
        let outcome = turn.map(Turn::end);
        failure.map_or_else(prepare, Err)?;
        let committed = match outcome {
            Some(outcome) => {
                tally.withheld += outcome.withheld;
                outcome.commit(batch)?
            }
            None => batch.commit().map_err(WriteError::unavailable)?,
        };
        Ok((committed, tally))
    }

    pub fn commit(self) -> Result<(Committed, Tally), WriteError> {
        self.commit_after(|| Ok(()))
    }
}

/// Checks a histogram, and brings it into the form in which it is stored.
pub fn admit(mut histogram: Histogram) -> Result<Histogram, Fault> {
    histogram.admit()?;
    histogram.compact();
    Ok(histogram)
}
