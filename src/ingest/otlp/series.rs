//! The series that each data point becomes. A known one is found by the point's attributes just as
//! they lie in the request, so that names are translated only for a new one.

use std::cell::LazyCell;

use super::MetricType;
use super::attributes::{self, Attribute, LabelMap};
use super::exemplar::Exemplar;
use super::figures::{Figures, Part};
use super::point::Point;
use super::resource::{Resource, info_times};
use super::source::{Source, Trait};
use super::streams::{Delta, LATEST_DELTA, Turn};
use crate::ingest::fault::{Fault, describe, quote};
use crate::ingest::intake::Intake;
use crate::ingest::labels::Pair;
use crate::ingest::protobuf::{BadProtobuf, PutFields};
use crate::ingest::register::Index;
use crate::ingest::{FloatSample, Malformed, WriteError};
use crate::model::histogram::Bucket;
use crate::model::{Labels, METRIC_NAME, Metadata, MetricKind, Millis, float_text};

const TARGET_INFO: &str = "target_info";

/// The first byte of a key, which keeps the kinds apart.
#[repr(u8)]
enum KeyKind {
    Stream,
    Series,
    TargetInfo,
}

/// All that a point's labels follow from.
#[derive(Clone, Copy)]
struct Naming<'a, 's> {
    resource: &'a Resource<'a>,
    source: &'a Source<'s>,
    metric: &'a str,
    attributes: &'a [&'a [u8]],
    most_labels: usize,
}

impl<'a> Naming<'a, '_> {
    /// The labels that the point's series share.
    fn labels(self, added: &[Trait]) -> Result<LabelMap<'a>, BadProtobuf> {
        let attributes = self.attributes.iter().map(|attribute| Attribute::read(attribute));
        let mut labels = attributes::labels(attributes, self.most_labels)?;
        self.resource.label(&mut labels)?;
        labels.insert(METRIC_NAME.into(), self.metric.as_bytes().into());
        if !added.is_empty() {
            self.source.traits()?.label(added, &mut labels);
        }
        Ok(labels)
    }

    fn labels_of(self, part: Part, added: &[Trait]) -> Result<LabelMap<'a>, BadProtobuf> {
        let (mut labels, name) = (self.labels(added)?, [self.metric, part.suffix()].concat());
        labels.insert(METRIC_NAME.into(), name.into_bytes().into());
        if let Some((label, number)) = part.label() {
            labels.insert(label.into(), float_text(number).into_bytes().into());
        }
        Ok(labels)
    }
}

fn pairs<'l>(labels: &'l LabelMap<'_>) -> impl Iterator<Item = Pair<'l>> {
    labels.iter().map(|(name, value)| (name.as_bytes(), &**value))
}

/// Why a point goes no further.
enum Stop {
    Malformed(Malformed),
    Refused(Fault),
    /// By relabelling, with all its series.
    Dropped,
}

impl<E: Into<Malformed>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Malformed(error.into())
    }
}

/// Writes the points of one resource.
pub struct SeriesWriter<'w, 'i, 't> {
    pub intake: &'w mut Intake<'i>,
    turn: &'w mut Turn<'t>,
    resource: &'w Resource<'w>,
    key: Vec<u8>,
    figures: Figures,
    times: Vec<Millis>,
    oldest_delta: Millis,
}

impl<'w, 'i, 't> SeriesWriter<'w, 'i, 't> {
    pub fn new(
        intake: &'w mut Intake<'i>,
        turn: &'w mut Turn<'t>,
        resource: &'w Resource<'w>,
    ) -> Self {
        let ((key, figures, times), oldest_delta) =
            (Default::default(), Millis::now() - LATEST_DELTA);
        Self { intake, turn, resource, key, figures, times, oldest_delta }
    }

    pub fn write(
        &mut self,
        source: &Source<'_>,
        metric: &str,
        point: &Point<'_>,
        is_delta: bool,
    ) -> Result<(), Malformed> {
        let (resource, most_labels) = (self.resource, self.intake.limits().labels_per_series);
        let naming =
            Naming { resource, source, metric, attributes: &point.attributes, most_labels };
        match self.try_to_write(naming, point, is_delta) {
            Ok(()) => {}
            Err(Stop::Malformed(error)) => return Err(error),
            Err(Stop::Dropped) => {
                let tally = &mut self.intake.tally;
                tally.dropped += self.figures.parts.len() as u64;
                tally.withheld.floats += self.figures.parts.len() as i64;
            }
            Err(Stop::Refused(fault)) => {
                self.intake.refuse(&fault, 1, || match naming.labels(&[]) {
                    Ok(labels) => describe(pairs(&labels)),
                    Err(_) => format!("metric {}", quote(metric.as_bytes())),
                })
            }
        }
        Ok(())
    }

    fn try_to_write(
        &mut self,
        naming: Naming<'_, '_>,
        point: &Point<'_>,
        is_delta: bool,
    ) -> Result<(), Stop> {
        self.check_time(point, is_delta).map_err(Stop::Refused)?;
        if is_delta && point.stale {
            // It has nothing to add.
            return Ok(());
        }
        self.figures.read(point, self.intake)?.map_err(Stop::Refused)?;
        let stream = self.stream(naming, point.time())?;
        let (mut start, mut time) = (point.start(), point.time());
        if is_delta {
            let Some(times) = self.add_up(stream, naming, point)? else { return Ok(()) };
            (start, time) = times;
        }
        if self.times.last() != Some(&point.time()) {
            self.times.push(point.time());
        }
        let (points, samples) = self.intake.tally.points_and_samples.get_or_insert_default();
        (*points, *samples) = (*points + 1, *samples + self.figures.parts.len() as u64);
        Ok(self.write_figures(stream, naming, point, (start, time))?)
    }

    fn check_time(&self, point: &Point<'_>, is_delta: bool) -> Result<(), Fault> {
        let accepted = self.intake.batch().accepted_times();
        match point.time() {
            _ if point.interval[1] == 0 => Err(Fault::NoTime),
            time if time > accepted.last => Err(Fault::TooFarAhead),
            time if time < accepted.first => Err(Fault::TooOld),
            time if is_delta && time < self.oldest_delta => Err(Fault::LateDelta),
            _ => Ok(()),
        }
    }

    fn stream(&mut self, naming: Naming<'_, '_>, time: Millis) -> Result<Index, Stop> {
        self.key.clear();
        self.key.extend([KeyKind::Stream as u8, self.figures.parts.len() as u8]);
        self.key.extend_from_slice(bytemuck::bytes_of(&naming.source.digest));
        self.key.put_bytes(1, naming.metric.as_bytes());
        naming.attributes.iter().for_each(|attribute| self.key.put_bytes(2, attribute));
        self.intake.spend(self.key.len())?;
        let key = self.intake.hash(&self.key);
        if let Some(stream) = self.turn.find(key.alias(), time) {
            return Ok(stream);
        } else if self.intake.is_dropped(key) {
            return Err(Stop::Dropped);
        }
        // Only a point that can be stored may claim labels.
        if self.first_series(naming, &[])?.is_none() {
            self.intake.remember_dropped(key);
            return Err(Stop::Dropped);
        }
        let (alias, mut labels) = (key.alias(), naming.labels(&[])?);
        self.intake.spend(pairs(&labels).map(|(name, value)| name.len() + value.len()).sum())?;
        for (name, value) in self.intake.labelling().restriction.labels().iter() {
            labels.insert(name.into(), value.as_bytes().into());
        }
        let (stream, is_new) = self.turn.identify(alias, labels, naming.source.traits()?, time);
        if is_new && let Ok(Some(series)) = self.first_series(naming, self.turn.labels(stream).1) {
            self.turn.note_created(stream, series);
        }
        Ok(stream)
    }

    /// The stored labels of one of the point's series; none if relabelling drops it.
    fn series(
        &self,
        naming: Naming<'_, '_>,
        part: Part,
        added: &[Trait],
    ) -> Result<Option<Labels>, Stop> {
        let sent = naming.labels_of(part, added)?;
        let stored = self.intake.labelling().apply(&Vec::from_iter(pairs(&sent)));
        Ok(stored.map_err(Stop::Refused)?.map(|series| series.labels))
    }

    fn first_series(
        &self,
        naming: Naming<'_, '_>,
        added: &[Trait],
    ) -> Result<Option<Labels>, Stop> {
        let mut series = self.figures.parts.iter().map(|&part| self.series(naming, part, added));
        series.find_map(Result::transpose).transpose()
    }

    /// Turns the figures into their stream's totals, and gives their start and time if they are
    /// to be stored.
    fn add_up(
        &mut self,
        stream: Index,
        naming: Naming<'_, '_>,
        point: &Point<'_>,
    ) -> Result<Option<(Millis, Millis)>, Stop> {
        let may_fall = point.metric_type != MetricType::Counter;
        let delta = Delta::new(&self.figures, point, may_fall).map_err(Stop::Refused)?;
        if !self.turn.has_totals(stream) {
            let added = self.turn.labels(stream).1;
            let series = self.figures.parts.iter().map(|&part| self.series(naming, part, added));
            let series = series.collect::<Result<Vec<_>, _>>()?;
            if let Err(error) = self.turn.recall_totals(stream, &series, &delta) {
                self.intake.fail(WriteError::unavailable(error));
                return Ok(None);
            }
        }
        let total = self.turn.add(stream, &delta, self.oldest_delta).map_err(Stop::Refused)?;
        let Some(total) = total else { return Ok(None) };
        // A small delta can stand for a large total.
        let buckets = total.values.native.as_ref().map_or(0, |it| it.heap_bytes());
        self.intake.spend(2 * buckets + size_of::<Bucket>() * total.values.floats.len())?;
        let times = (total.start, total.time);
        self.figures.values.clone_from(&total.values);
        Ok(Some(times))
    }

    fn write_figures(
        &mut self,
        stream: Index,
        naming: Naming<'_, '_>,
        point: &Point<'_>,
        (start, time): (Millis, Millis),
    ) -> Result<(), Malformed> {
        let (claim, added) = self.turn.labels(stream);
        let Self { intake, figures, .. } = self;
        intake.spend(point.exemplars.len() * size_of::<Exemplar<'_>>())?;
        let exemplars = point.exemplars.iter().map(|exemplar| Exemplar::read(exemplar));
        let mut exemplars = exemplars.collect::<Result<Vec<_>, _>>()?;
        exemplars.sort_by(|a, b| b.value.total_cmp(&a.value));
        let mut key = [KeyKind::Series as u8; 26];
        key[1..17].copy_from_slice(&claim.0);
        for (at, &part) in figures.parts.iter().enumerate() {
            match (figures.values.native.take(), figures.values.floats.get(at)) {
                (Some(native), _) => intake.histogram(time, start, native.sum, || Ok(native))?,
                (None, Some(&value)) => intake.float(FloatSample { time, start, value })?,
                (None, None) => {}
            }
            let belongs = |exemplar: &mut Exemplar<'_>| match part {
                Part::Bucket(bound) => exemplar.value <= bound || bound == f64::INFINITY,
                _ => matches!(part, Part::Whole),
            };
            while let Some(exemplar) = exemplars.pop_if(belongs) {
                exemplar.write(intake)?;
            }
            key[17..].copy_from_slice(&part.key());
            end_series(intake, &key, || naming.labels_of(part, added))?;
        }
        Ok(())
    }

    /// Writes the resource's other attributes, for the time that its points span.
    pub fn target_info(self) -> Result<(), Malformed> {
        let Self { intake, resource, times, .. } = self;
        if times.is_empty() || !resource.has_info() {
            return Ok(());
        }
        let labelling = intake.labelling();
        let labels = || {
            let mut labels =
                attributes::labels(resource.details(), labelling.limits.labels_per_series)?;
            resource.label_target(&mut labels);
            labels.insert(METRIC_NAME.into(), TARGET_INFO.as_bytes().into());
            Ok(labels)
        };
        // The sender has not asked for this series, so it is not blamed if it may not write it.
        if !labelling.restriction.is_none()
            && let Err(Fault::Forbidden) = labelling.apply(&Vec::from_iter(pairs(&labels()?)))
        {
            return Ok(());
        }
        for time in info_times(&times) {
            intake.float(FloatSample { time, start: Millis::ZERO, value: 1.0 })?;
        }
        end_series(intake, &[&[KeyKind::TargetInfo as u8], resource.message].concat(), labels)?;
        let (kind, help) = (MetricKind::Gauge, "Target metadata".into());
        intake.metadata(TARGET_INFO, Metadata { kind, help, unit: String::new() })
    }
}

/// `labels` is called only for a new series.
fn end_series<'l>(
    intake: &mut Intake<'_>,
    key: &[u8],
    labels: impl FnOnce() -> Result<LabelMap<'l>, BadProtobuf>,
) -> Result<(), Malformed> {
    let (labels, bytes) = (LazyCell::new(labels), std::cell::Cell::new(0));
    intake.end_series(key, || {
        let sent = labels.iter().flat_map(pairs);
        let sent = sent.inspect(|(name, value)| bytes.set(bytes.get() + name.len() + value.len()));
        sent.map(Ok).chain(labels.as_ref().err().map(|error| Err(*error)))
    })?;
    intake.spend(bytes.get())
}
