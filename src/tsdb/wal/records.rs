//! Decodes the records of `wal.md`. Each names series by the numbers that the head gave them.

use crate::codec::{Input, Malformed};
use crate::ingest::messages::{BucketSpan, Count, Histogram, ZeroCount};
use crate::ingest::{FloatSample, Points};
use crate::model::histogram::CUSTOM_SCHEMA;
use crate::model::{Exemplar, Labels, Metadata, MetricKind, Millis, TimeRange};
use crate::tsdb::fields::{Fields, push_histogram};

const SERIES: u8 = 1;
const FLOATS: u8 = 2;
const TOMBSTONES: u8 = 3;
const EXEMPLARS: u8 = 4;
/// Where late samples went in `chunks_head`. The log has the samples themselves too.
const CHUNK_MARKERS: u8 = 5;
const METADATA: u8 = 6;
const HISTOGRAMS: u8 = 7;
const FLOAT_HISTOGRAMS: u8 = 8;
const CUSTOM_HISTOGRAMS: u8 = 9;
const CUSTOM_FLOAT_HISTOGRAMS: u8 = 10;
/// These three have start timestamps too.
const FLOATS_V2: u8 = 11;
const HISTOGRAMS_V2: u8 = 12;
const FLOAT_HISTOGRAMS_V2: u8 = 13;

/// What a record says of a series, other than its samples.
pub enum Fact {
    Labels(Labels),
    Deleted(TimeRange),
    Metadata(Metadata),
}

/// None for a record of samples.
pub fn facts(mut record: Input<'_>) -> Result<Vec<(u64, Fact)>, Malformed> {
    let (kind, mut facts) = (record.byte()?, Vec::new());
    while !record.is_empty() {
        facts.push(match kind {
            SERIES => (record.be64()?, Fact::Labels(labels(&mut record)?)),
            TOMBSTONES => {
                let (series, first, last) = (record.be64()?, record.signed()?, record.signed()?);
                (series, Fact::Deleted(TimeRange::new(Millis(first), Millis(last))))
            }
            METADATA => (record.unsigned()?, Fact::Metadata(metadata(&mut record)?)),
            _ => break,
        });
    }
    Ok(facts)
}

/// Calls `visit` for each sample or exemplar, with its series and its time. The points hold just it.
pub fn samples(
    mut record: Input<'_>,
    mut visit: impl FnMut(u64, Millis, &mut Points),
) -> Result<(), Malformed> {
    let kind = record.byte()?;
    if matches!(kind, SERIES | TOMBSTONES | CHUNK_MARKERS | METADATA) || record.is_empty() {
        return Ok(());
    }
    let (mut first, mut previous, mut point) = (None::<Stamp>, Stamp::default(), Points::default());
    if kind < FLOATS_V2 {
        first = Some(Stamp { series: record.be64()?, time: record.be64()? as i64, start: 0 });
    }
    while !record.is_empty() {
        previous = match first {
            Some(first) if kind < FLOATS_V2 => first.offset(&mut record, first.series)?,
            Some(first) => {
                first.offset(&mut record, previous.series)?.started(&mut record, previous)?
            }
            None => *first.insert(Stamp {
                series: record.signed()? as u64,
                time: record.signed()?,
                start: record.signed()?,
            }),
        };
        let (time, start) = (Millis(previous.time), Millis(previous.start));
        point.clear();
        let integer = matches!(kind, HISTOGRAMS | CUSTOM_HISTOGRAMS | HISTOGRAMS_V2);
        match kind {
            FLOATS | FLOATS_V2 => {
                point.floats.push(FloatSample { time, start, value: record.be_float()? })
            }
            EXEMPLARS => {
                let value = record.be_float()?;
                point.exemplars.push(Exemplar { time, value, labels: labels(&mut record)? });
            }
            HISTOGRAMS
            | CUSTOM_HISTOGRAMS
            | HISTOGRAMS_V2
            | FLOAT_HISTOGRAMS
            | CUSTOM_FLOAT_HISTOGRAMS
            | FLOAT_HISTOGRAMS_V2 => {
                let (timestamp, start_timestamp) = (time.0, start.0);
                let sample =
                    Histogram { timestamp, start_timestamp, ..histogram(&mut record, integer)? };
                push_histogram(&sample, &mut point)?;
            }
            _ => return Err(Malformed),
        }
        visit(previous.series, time, &mut point);
    }
    Ok(())
}

/// Whose sample it is, and when. All but a record's first are written as differences.
#[derive(Clone, Copy, Default)]
struct Stamp {
    series: u64,
    time: i64,
    start: i64,
}

impl Stamp {
    fn offset(self, record: &mut Input<'_>, series: u64) -> Result<Self, Malformed> {
        let series = series.wrapping_add_signed(record.signed()?);
        Ok(Self { series, time: self.time.wrapping_add(record.signed()?), ..self })
    }

    /// A marker says whether its start is unknown, that of the sample before, or written out.
    fn started(self, record: &mut Input<'_>, previous: Self) -> Result<Self, Malformed> {
        let start = match record.byte()? {
            0 => 0,
            1 => previous.start,
            _ => self.start.wrapping_add(record.signed()?),
        };
        Ok(Self { start, ..self })
    }
}

fn labels(record: &mut Input<'_>) -> Result<Labels, Malformed> {
    (0..record.count()?).map(|_| Ok((record.text()?, record.text()?))).collect()
}

fn metadata(record: &mut Input<'_>) -> Result<Metadata, Malformed> {
    let kind = MetricKind::from_number(record.byte()?.into()).unwrap_or_default();
    let fields = labels(record)?;
    Ok(Metadata { kind, help: fields.get("HELP").into(), unit: fields.get("UNIT").into() })
}

fn list<'a, T>(
    record: &mut Input<'a>,
    item: impl Fn(&mut Input<'a>) -> Result<T, Malformed>,
) -> Result<Vec<T>, Malformed> {
    (0..record.count()?).map(|_| item(record)).collect()
}

fn histogram(record: &mut Input<'_>, integer: bool) -> Result<Histogram, Malformed> {
    let small = |record: &mut Input<'_>| i32::try_from(record.signed()?).map_err(|_| Malformed);
    let mut sample = Histogram {
        reset_hint: record.byte()?.into(),
        schema: small(record)?,
        zero_threshold: record.be_float()?,
        zero_count: Some(match integer {
            true => ZeroCount::Int(record.unsigned()?),
            false => ZeroCount::Float(record.be_float()?),
        }),
        count: Some(match integer {
            true => Count::Int(record.unsigned()?),
            false => Count::Float(record.be_float()?),
        }),
        sum: record.be_float()?,
        ..Histogram::default()
    };
    for spans in [&mut sample.positive_spans, &mut sample.negative_spans] {
        *spans = list(record, |own| Ok(BucketSpan { offset: small(own)?, length: own.number()? }))?;
    }
    if integer {
        sample.positive_deltas = list(record, Input::signed)?;
        sample.negative_deltas = list(record, Input::signed)?;
    } else {
        sample.positive_counts = list(record, Input::be_float)?;
        sample.negative_counts = list(record, Input::be_float)?;
    }
    if sample.schema == CUSTOM_SCHEMA {
        sample.custom_values = list(record, Input::be_float)?;
    }
    Ok(sample)
}
