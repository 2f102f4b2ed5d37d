//! Remote write 2.0. Each symbol is hashed once, and a series is found by its symbols' hashes.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::{LOOKAHEAD, Version, exemplar_point, float_sample, histogram, metadata};
use crate::ingest::Malformed;
use crate::ingest::intake::Intake;
use crate::ingest::labels::Pairs;
use crate::ingest::protobuf::{Fields, Value};
use crate::model::{METRIC_NAME, Metadata, MetricKind, Millis};

pub fn decode(message: &[u8], intake: &mut Intake<'_>) -> Result<(), Malformed> {
    let (symbols, from_first_series) = Symbols::read(message, intake)?;
    let mut decoder = Decoder { symbols, described: HashSet::default(), last_described: (0, &[]) };
    let mut begun = VecDeque::with_capacity(LOOKAHEAD + 1);
    for series in Fields::new(from_first_series).repeated(5) {
        begun.push_back(decoder.begin_series(series?, intake)?);
        if begun.len() > LOOKAHEAD
            && let Some(series) = begun.pop_front()
        {
            decoder.finish_series(series, intake)?;
        }
    }
    begun.into_iter().try_for_each(|series| decoder.finish_series(series, intake))
}

struct Symbol<'a> {
    text: &'a [u8],
    digest: u128,
}

struct Symbols<'a> {
    table: Vec<Symbol<'a>>,
    /// The digest of `__name__`.
    name_label: u128,
}

impl<'a> Symbols<'a> {
    /// Also returns the part of the message that starts with the first series.
    fn read(message: &'a [u8], intake: &mut Intake<'_>) -> Result<(Self, &'a [u8]), Malformed> {
        let (mut table, mut from_first_series) = (Vec::new(), None);
        let (mut fields, mut rest) = (Fields::new(message), message);
        while let Some(field) = fields.next() {
            match field? {
                (1, _) => return Err(Malformed::OtherVersion { expected: "2.0", found: "1.0" }),
                (4, symbol) => {
                    let text = symbol.bytes()?;
                    intake.spend(size_of::<Symbol<'_>>())?;
                    table.push(Symbol { text, digest: intake.batch().digest(text) });
                }
                (5, _) => from_first_series = from_first_series.or(Some(rest)),
                _ => {}
            }
            rest = fields.rest();
        }
        let name_label = intake.batch().digest(METRIC_NAME.as_bytes());
        Ok((Self { table, name_label }, from_first_series.unwrap_or_default()))
    }

    #[inline(always)]
    fn get(&self, reference: u64) -> Result<&Symbol<'a>, Malformed> {
        match self.table.get(reference as usize) {
            Some(symbol) => Ok(symbol),
            None => Err(Malformed::Symbol { reference, symbols: self.table.len() }),
        }
    }

    fn text(&self, reference: u64) -> Result<&'a [u8], Malformed> {
        Ok(self.get(reference)?.text)
    }

    /// The labels of a series or an exemplar, whose references an [`Identity`] has checked.
    fn pairs(&self, message: &'a [u8]) -> impl Pairs<'a> {
        let fields = Fields::new(message).flatten().filter(|(number, _)| *number == 1);
        let references = fields.flat_map(|(_, references)| references.varints().flatten());
        let mut texts = references.flat_map(|reference| self.text(reference));
        std::iter::from_fn(move || Some(Ok((texts.next()?, texts.next()?))))
    }
}

/// What the references of a label set come to.
#[derive(Clone, Copy, Default)]
struct Identity {
    /// Of name × value over the labels. The digests are secret and as good as random, so two label
    /// sets have the same sum only by a chance of about 2^-120.
    sum: u128,
    /// The digest of a name whose value is still to come.
    name: Option<u128>,
    /// The symbol of the metric's name.
    metric: Option<u64>,
    /// What the labels would take, if they had to be read.
    bytes: usize,
}

impl Identity {
    #[inline(never)]
    fn extend(&mut self, references: Value<'_>, symbols: &Symbols<'_>) -> Result<(), Malformed> {
        let Self { mut sum, mut name, mut metric, mut bytes } = *self;
        let mut references = references.varints();
        loop {
            if name.is_none() {
                let Some(reference) = references.next() else { break };
                let symbol = symbols.get(reference?)?;
                (name, bytes) = (Some(symbol.digest), bytes + symbol.text.len());
            }
            let Some((label, reference)) = name.zip(references.next()) else { break };
            let (reference, value) = (reference?, symbols.get(reference?)?);
            // The rotation tells a=b from b=a.
            sum = sum.wrapping_add((label.rotate_left(64) | 1).wrapping_mul(value.digest));
            (name, bytes) = (None, bytes + value.text.len() + 2 * size_of::<u64>());
            if metric.is_none() && label == symbols.name_label {
                metric = Some(reference);
            }
        }
        *self = Self { sum, name, metric, bytes };
        Ok(())
    }

    #[inline(always)]
    fn check(&self, intake: &mut Intake<'_>) -> Result<(), Malformed> {
        if self.name.is_some() { Err(Malformed::UnpairedSymbol) } else { intake.spend(self.bytes) }
    }

    #[inline(always)]
    fn key(&self) -> [u8; 16] {
        self.sum.to_le_bytes()
    }
}

/// A series of which the labels that it starts with have been read.
struct Begun<'a> {
    message: &'a [u8],
    unread: Fields<'a>,
    identity: Identity,
}

struct Decoder<'a> {
    symbols: Symbols<'a>,
    /// Every series repeats its family's metadata. These are the digests of what has been passed on.
    described: HashSet<u128>,
    /// The symbol of the last series' name, and its metadata field.
    last_described: (u64, &'a [u8]),
}

impl<'a> Decoder<'a> {
    #[inline(always)]
    fn begin_series(
        &self,
        message: &'a [u8],
        intake: &mut Intake<'_>,
    ) -> Result<Begun<'a>, Malformed> {
        let (mut unread, mut identity) = (Fields::new(message), Identity::default());
        let mut fields = unread.clone();
        if let Some(Ok((1, references))) = fields.next() {
            identity.extend(references, &self.symbols)?;
            intake.hash_ahead(&identity.key());
            unread = fields;
        }
        Ok(Begun { message, unread, identity })
    }

    #[inline(always)]
    fn finish_series(
        &mut self,
        Begun { message, unread, mut identity }: Begun<'a>,
        intake: &mut Intake<'_>,
    ) -> Result<(), Malformed> {
        let (mut description, mut native, mut start) = (&[][..], false, Millis::ZERO);
        for field in unread {
            match field? {
                (1, references) => identity.extend(references, &self.symbols)?,
                (2, sample) => intake.float(float_sample(sample.bytes()?, Version::V2)?)?,
                (3, sample) => {
                    native = true;
                    histogram::decode(sample.bytes()?, intake)?;
                }
                (4, exemplar) => self.exemplar(exemplar.bytes()?, intake)?,
                (5, metadata) => description = metadata.bytes()?,
                // Up to Prometheus 3.7 the start timestamp was the series', not each sample's.
                (6, created) => start = Millis(created.int64()?),
                _ => {}
            }
        }
        if start != Millis::ZERO {
            intake.start_points_at(start);
        }
        identity.check(intake)?;
        if let Some(metric) = identity.metric.filter(|_| !description.is_empty()) {
            let (last_metric, last) =
                std::mem::replace(&mut self.last_described, (metric, description));
            // It has a few bytes, which a loop compares sooner than a call does.
            if metric != last_metric || description.iter().ne(last) {
                self.describe(metric, description, native, intake)?;
            }
        }
        intake.end_series(&identity.key(), || self.symbols.pairs(message))
    }

    fn exemplar(&self, message: &'a [u8], intake: &mut Intake<'_>) -> Result<(), Malformed> {
        let mut identity = Identity::default();
        for field in Fields::new(message) {
            if let (1, references) = field? {
                identity.extend(references, &self.symbols)?;
            }
        }
        identity.check(intake)?;
        let (time, value) = exemplar_point(message)?;
        intake.exemplar(self.symbols.pairs(message), time, value)
    }

    fn describe(
        &mut self,
        metric: u64,
        message: &[u8],
        native: bool,
        intake: &mut Intake<'_>,
    ) -> Result<(), Malformed> {
        let (metric, empty) = (self.symbols.get(metric)?, &Symbol { text: &[], digest: 0 });
        let (mut kind, mut help, mut unit) = (0, empty, empty);
        for field in Fields::new(message) {
            match field? {
                (1, value) => kind = value.varint()?,
                (3, value) => help = self.symbols.get(value.varint()?)?,
                (4, value) => unit = self.symbols.get(value.varint()?)?,
                _ => {}
            }
        }
        let said =
            [metric.digest, help.digest, unit.digest, u128::from(kind) << 1 | u128::from(native)];
        let digest = intake.batch().digest(bytemuck::bytes_of(&said));
        if intake.holds_metadata(digest) || !self.described.insert(digest) {
            return Ok(());
        }
        let metric = String::from_utf8_lossy(metric.text);
        let metadata = metadata(kind, help.text, unit.text);
        let family = if native { &metric } else { family_of(&metric, metadata.kind) };
        if metadata == Metadata::default() {
            return Ok(());
        }
        intake.repeated_metadata(digest, family, metadata)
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
