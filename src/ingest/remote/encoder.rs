//! Writes remote write requests.

use foldhash::HashMap;
use prost::Message;

use super::{Version, messages};
use crate::ingest::protobuf::PutFields;
use crate::ingest::{FloatSample, Payload, Points};
use crate::model::{Labels, METRIC_NAME, Metadata, Millis};

/// A request that is ready to be sent.
#[derive(Clone, Debug)]
pub struct Encoded {
    pub version: Version,
    /// Compressed with snappy.
    pub body: Vec<u8>,
}

impl Encoded {
    /// # Panics
    /// If the message is 4 GiB or more, which snappy cannot hold.
    pub fn new(version: Version, message: &[u8]) -> Self {
        let body = snap::raw::Encoder::new().compress_vec(message).expect("under 4 GiB");
        Self { version, body }
    }

    pub fn payload(&self) -> Payload<'_> {
        Payload {
            content_type: Some(self.version.content_type()),
            content_encoding: Some("snappy"),
            body: &self.body,
        }
    }
}

/// Builds one request after another, series by series.
pub struct Encoder {
    version: Version,
    message: Vec<u8>,
    symbols: SymbolTable,
}

impl Encoder {
    pub fn new(version: Version) -> Self {
        Self { version, message: Vec::new(), symbols: SymbolTable::default() }
    }

    /// The size of the request so far, before it is compressed.
    pub fn bytes(&self) -> usize {
        self.message.len() + self.symbols.fields.len()
    }

    pub fn floats(&mut self, labels: &Labels, samples: impl IntoIterator<Item = (Millis, f64)>) {
        let start = Millis::ZERO;
        let samples = samples.into_iter().map(|(time, value)| FloatSample { time, start, value });
        self.put_series(labels, samples, &Points::default(), None);
    }

    /// Start timestamps are left out of 1.0, which has no place for them.
    pub fn series(&mut self, labels: &Labels, points: &Points, metadata: Option<&Metadata>) {
        self.put_series(labels, points.floats.iter().copied(), points, metadata);
        if let (Version::V1, Some(metadata)) = (self.version, metadata) {
            self.metadata(labels.metric(), metadata);
        }
    }

    /// Metadata with no samples.
    pub fn metadata(&mut self, family: &str, metadata: &Metadata) {
        match self.version {
            Version::V1 => self.message.put_nested(3, |out| {
                out.put_varint(1, metadata.kind as u64);
                out.put_bytes(2, family.as_bytes());
                out.put_bytes(4, metadata.help.as_bytes());
                out.put_bytes(5, metadata.unit.as_bytes());
            }),
            Version::V2 => {
                self.series(&[(METRIC_NAME, family)].into(), &Points::default(), Some(metadata));
            }
        }
    }

    /// Takes the request, and starts an empty one.
    pub fn finish(&mut self) -> Encoded {
        let symbols = std::mem::take(&mut self.symbols);
        self.message.splice(..0, symbols.fields);
        let encoded = Encoded::new(self.version, &self.message);
        self.message.clear();
        encoded
    }

    fn put_series(
        &mut self,
        labels: &Labels,
        floats: impl Iterator<Item = FloatSample>,
        others: &Points,
        metadata: Option<&Metadata>,
    ) {
        let Self { version, message, symbols } = self;
        let v2 = *version == Version::V2;
        let (series_field, histogram_field, exemplar_field) =
            if v2 { (5, 3, 4) } else { (1, 4, 3) };
        let start = |start: Millis| if v2 { start.0 } else { 0 };
        message.put_nested(series_field, |out| {
            put_labels(out, labels, v2.then_some(symbols));
            for sample in floats {
                out.put_nested(2, |out| {
                    out.put_fixed64(1, sample.value.to_bits());
                    out.put_varint(2, sample.time.0 as u64);
                    if start(sample.start) != 0 {
                        out.put_varint(3, sample.start.0 as u64);
                    }
                });
            }
            for sample in &others.histograms {
                let sent =
                    messages::Histogram { start_timestamp: start(sample.start), ..sample.into() };
                out.put_bytes(histogram_field, &sent.encode_to_vec());
            }
            for exemplar in &others.exemplars {
                out.put_nested(exemplar_field, |out| {
                    put_labels(out, &exemplar.labels, v2.then_some(symbols));
                    out.put_fixed64(2, exemplar.value.to_bits());
                    out.put_varint(3, exemplar.time.0 as u64);
                });
            }
            if let Some(metadata) = metadata.filter(|_| v2) {
                out.put_nested(5, |out| {
                    out.put_varint(1, metadata.kind as u64);
                    out.put_varint(3, symbols.reference(&metadata.help));
                    out.put_varint(4, symbols.reference(&metadata.unit));
                });
            }
        });
    }
}

fn put_labels(out: &mut Vec<u8>, labels: &Labels, symbols: Option<&mut SymbolTable>) {
    match symbols {
        Some(symbols) => out.put_nested(1, |out| {
            for text in labels.iter().flat_map(|(name, value)| [name, value]) {
                out.put_packed(symbols.reference(text));
            }
        }),
        None => labels.iter().for_each(|(name, value)| {
            out.put_nested(1, |out| {
                out.put_bytes(1, name.as_bytes());
                out.put_bytes(2, value.as_bytes());
            });
        }),
    }
}

#[derive(Default)]
struct SymbolTable {
    references: HashMap<Box<str>, u64>,
    fields: Vec<u8>,
}

impl SymbolTable {
    fn reference(&mut self, text: &str) -> u64 {
        if let Some(&known) = self.references.get(text) {
            return known;
        }
        // The first symbol must be the empty one.
        if !text.is_empty() && self.references.is_empty() {
            self.reference("");
        }
        let reference = self.references.len() as u64;
        self.references.insert(text.into(), reference);
        self.fields.put_bytes(4, text.as_bytes());
        reference
    }
}
