//! Remote write 2.0. Each symbol is hashed once, and a series is found by its symbols' hashes.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::{LOOKAHEAD, Version, exemplar_point, float_sample, histogram, metadata};
use crate::ingest::Malformed;
use crate::ingest::intake::Intake;
use crate::ingest::labels::Pairs;
use crate::ingest::protobuf::{Fields, Value};
use crate::model::{METRIC_NAME, Metadata, MetricKind};

pub fn decode(message: &[u8], intake: &mut Intake<'_>) -> Result<(), Malformed> {
    let (symbols, from_first_series) = Symbols::read(message, intake)?;
    let mut decoder = Decoder { symbols, described: HashSet::default(), last_described: None };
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
                    table.push(Symbol { text, digest: intake.digest(text) });
                }
                (5, _) => from_first_series = from_first_series.or(Some(rest)),
                _ => {}
            }
            rest = fields.rest();
        }
        let name_label = intake.digest(METRIC_NAME.as_bytes());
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
    #[inline(always)]
    fn extend(&mut self, references: Value<'_>, symbols: &Symbols<'_>) -> Result<(), Malformed> {
        let (mut references, mut own) = (references.varints(), *self);
        let mut next = |bytes: &mut usize| {
            let Some(reference) = references.next().transpose()? else { return Ok(None) };
            let Symbol { text, digest } = symbols.get(reference)?;
            *bytes += text.len().max(size_of::<u64>());
            Ok::<_, Malformed>(Some((reference, *digest)))
        };
        loop {
            if own.name.is_none() {
                own.name = next(&mut own.bytes)?.map(|(_, digest)| digest);
            }
            let Some((name, (symbol, value))) = own.name.zip(next(&mut own.bytes)?) else { break };
            // The rotation tells a=b from b=a.
            own.sum = own.sum.wrapping_add((name.rotate_left(64) | 1).wrapping_mul(value));
            own.metric = if name == symbols.name_label { Some(symbol) } else { own.metric };
            own.name = None;
        }
        *self = own;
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

/// A series' metadata, as symbols.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Description {
    metric: u64,
    kind: u64,
    help: Option<u64>,
    unit: Option<u64>,
}

impl Description {
    #[inline(always)]
    fn read(metric: u64, message: &[u8]) -> Result<Self, Malformed> {
        let mut description = Self { metric, ..Self::default() };
        for field in Fields::new(message) {
            match field? {
                (1, value) => description.kind = value.varint()?,
                (3, value) => description.help = Some(value.varint()?),
                (4, value) => description.unit = Some(value.varint()?),
                _ => {}
            }
        }
        Ok(description)
    }
}

struct Decoder<'a> {
    symbols: Symbols<'a>,
    /// Every series repeats its family's metadata, which is passed on once a request.
    described: HashSet<Description>,
    last_described: Option<Description>,
}

impl<'a> Decoder<'a> {
    #[inline(always)]
    fn begin_series(&self, message: &'a [u8], intake: &Intake<'_>) -> Result<Begun<'a>, Malformed> {
        let (mut unread, mut identity) = (Fields::new(message), Identity::default());
        let mut fields = unread.clone();
        if let Some(Ok((1, references))) = fields.next() {
            identity.extend(references, &self.symbols)?;
            intake.hash(&identity.key());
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
        let (mut description, mut native) = (&[][..], false);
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
                _ => {}
            }
        }
        identity.check(intake)?;
        if let Some(metric) = identity.metric.filter(|_| !description.is_empty()) {
            let own = Description::read(metric, description)?;
            if self.last_described.replace(own) != Some(own) && self.described.insert(own) {
                self.describe(own, native, intake)?;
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
        &self,
        Description { metric, kind, help, unit }: Description,
        native: bool,
        intake: &mut Intake<'_>,
    ) -> Result<(), Malformed> {
        let text = |symbol: Option<u64>| symbol.map_or(Ok(&[][..]), |own| self.symbols.text(own));
        let (help, unit) = (text(help)?, text(unit)?);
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
