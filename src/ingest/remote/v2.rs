//! Remote write 2.0. A series is found by its symbols' fields, copied end to end.

use std::ops::Range;

use foldhash::HashSet;

use super::{Version, exemplar_point, float_sample, histogram, metadata};
use crate::ingest::intake::Intake;
use crate::ingest::labels::Pairs;
use crate::ingest::protobuf::{Fields, Value};
use crate::ingest::{KeyKind, Malformed};
use crate::model::{METRIC_NAME, Metadata, MetricKind};

/// Most symbols are shorter than this, and copying a fixed size takes two instructions.
const SHORT_FIELD: usize = 32;

pub fn decode(message: &[u8], intake: &mut Intake<'_>) -> Result<(), Malformed> {
    let (symbols, from_first_series) = Symbols::read(message, intake)?;
    let (labels, described, name_label) = Default::default();
    let mut decoder = Decoder { symbols, labels, described, name_label };
    for series in Fields::new(from_first_series).repeated(5) {
        decoder.series(series?, intake)?;
    }
    Ok(())
}

/// Where each symbol's whole field lies in the message: tag, length and text.
struct Symbols<'a> {
    message: &'a [u8],
    fields: Vec<Range<usize>>,
}

impl<'a> Symbols<'a> {
    /// Also returns the part of the message that starts with the first series.
    fn read(message: &'a [u8], intake: &mut Intake<'_>) -> Result<(Self, &'a [u8]), Malformed> {
        let mut symbols = Self { message, fields: Vec::new() };
        let mut first_series = message.len();
        let (mut fields, mut start) = (Fields::new(message), 0);
        while let Some(field) = fields.next() {
            let end = message.len() - fields.rest().len();
            match field? {
                (1, _) => return Err(Malformed::OtherVersion { expected: "2.0", found: "1.0" }),
                (4, symbol) => {
                    symbol.bytes()?;
                    intake.spend(size_of::<Range<usize>>())?;
                    symbols.fields.push(start..end);
                }
                (5, _) => first_series = first_series.min(start),
                _ => {}
            }
            start = end;
        }
        Ok((symbols, &message[first_series..]))
    }

    #[inline(always)]
    fn field(&self, reference: u64) -> Result<Range<usize>, Malformed> {
        match self.fields.get(reference as usize) {
            Some(field) => Ok(field.clone()),
            None => Err(Malformed::Symbol { reference, symbols: self.fields.len() }),
        }
    }

    fn text(&self, reference: u64) -> Result<&'a [u8], Malformed> {
        let field = &self.message[self.field(reference)?];
        Ok(Fields::new(field).repeated(4).next().transpose()?.unwrap_or_default())
    }
}

/// The symbols of a label set, as a message of their own: name, value, name, value.
#[derive(Default)]
struct LabelFields {
    key: Vec<u8>,
    references: Vec<u64>,
}

impl LabelFields {
    fn clear(&mut self) {
        self.key.clear();
        self.key.push(KeyKind::RemoteWrite2 as u8);
        self.references.clear();
    }

    #[inline(always)]
    fn extend(
        &mut self,
        references: Value<'_>,
        symbols: &Symbols<'_>,
        intake: &mut Intake<'_>,
    ) -> Result<(), Malformed> {
        references.each_varint(|reference| {
            let field = symbols.field(reference)?;
            intake.spend(field.len().max(size_of::<u64>()))?;
            match symbols.message[field.start..].first_chunk::<SHORT_FIELD>() {
                Some(chunk) if field.len() <= SHORT_FIELD => {
                    let end = self.key.len() + field.len();
                    self.key.extend_from_slice(chunk);
                    self.key.truncate(end);
                }
                _ => self.key.extend_from_slice(&symbols.message[field]),
            }
            self.references.push(reference);
            Ok(())
        })
    }

    fn check(&self) -> Result<(), Malformed> {
        if self.references.len().is_multiple_of(2) {
            Ok(())
        } else {
            Err(Malformed::UnpairedSymbol)
        }
    }

    fn pairs(&self) -> impl Pairs<'_> {
        let mut texts = Fields::new(&self.key[1..]).repeated(4);
        std::iter::from_fn(move || {
            let (name, value) = (texts.next()?, texts.next()?);
            Some(name.and_then(|name| Ok((name, value?))))
        })
    }
}

/// The symbol of a metric's name, and a metadata field.
type Description<'a> = (u64, &'a [u8]);

struct Decoder<'a> {
    symbols: Symbols<'a>,
    labels: LabelFields,
    /// Every series repeats its family's metadata, which is passed on once a request.
    described: HashSet<Description<'a>>,
    /// The symbol `__name__`, once it has been met.
    name_label: Option<u64>,
}

impl<'a> Decoder<'a> {
    #[inline]
    fn series(&mut self, message: &'a [u8], intake: &mut Intake<'_>) -> Result<(), Malformed> {
        self.labels.clear();
        let (mut description, mut native) = (&[][..], false);
        for field in Fields::new(message) {
            match field? {
                (1, references) => self.labels.extend(references, &self.symbols, intake)?,
                (2, sample) => intake.float(float_sample(sample.bytes()?, Version::V2)?)?,
                (3, sample) => {
                    native = true;
                    histogram::decode(sample.bytes()?, intake)?;
                }
                (4, exemplar) => self.exemplar(exemplar.bytes()?, intake)?,
                (5, metadata) => description = metadata.bytes()?,
                _ => {}
            }
        }
        self.labels.check()?;
        if !description.is_empty()
            && let Some(metric) = self.metric()
            && self.described.insert((metric, description))
        {
            self.describe((metric, description), native, intake)?;
        }
        intake.end_series(&self.labels.key, || self.labels.pairs())
    }

    fn exemplar(&self, message: &[u8], intake: &mut Intake<'_>) -> Result<(), Malformed> {
        let mut labels = LabelFields::default();
        labels.clear();
        for field in Fields::new(message) {
            if let (1, references) = field? {
                labels.extend(references, &self.symbols, intake)?;
            }
        }
        labels.check()?;
        let (time, value) = exemplar_point(message)?;
        intake.exemplar(labels.pairs(), time, value)
    }

    /// The symbol of the current series' name.
    #[inline]
    fn metric(&mut self) -> Option<u64> {
        let (pairs, _) = self.labels.references.as_chunks();
        let &[name, value] = pairs.iter().find(|&&[name, _]| {
            self.name_label == Some(name)
                || self.symbols.text(name).is_ok_and(|text| text == METRIC_NAME.as_bytes())
        })?;
        self.name_label = Some(name);
        Some(value)
    }

    fn describe(
        &self,
        (metric, message): Description<'_>,
        native: bool,
        intake: &mut Intake<'_>,
    ) -> Result<(), Malformed> {
        let (mut kind, mut help, mut unit) = Default::default();
        for field in Fields::new(message) {
            match field? {
                (1, value) => kind = value.varint()?,
                (3, value) => help = self.symbols.text(value.varint()?)?,
                (4, value) => unit = self.symbols.text(value.varint()?)?,
                _ => {}
            }
        }
        let metric = String::from_utf8_lossy(self.symbols.text(metric)?);
        let metadata = metadata(kind, help, unit);
        let family = if native { &metric } else { family_of(&metric, metadata.kind) };
        if metadata == Metadata::default() { Ok(()) } else { intake.metadata(family, metadata) }
    }
}

/// The name under which 1.0 and Prometheus's API list the metadata of a float series.
fn family_of(metric: &str, kind: MetricKind) -> &str {
    let suffixes: &[&str] = match kind {
        MetricKind::Histogram => &["_bucket", "_sum", "_count", "_created"],
        MetricKind::GaugeHistogram => &["_bucket", "_gsum", "_gcount"],
        MetricKind::Summary => &["_sum", "_count", "_created"],
        _ => &[],
    };
    suffixes.iter().find_map(|suffix| metric.strip_suffix(suffix)).unwrap_or(metric)
}
