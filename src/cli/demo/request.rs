//! Remote write 1.0 bodies from labels that were encoded once.
//!
//! The benchmark's sender shares its cores with the server that it measures, and building `prost`
//! messages for every scrape would cost several times what promgrid spends on reading them.

use prost::encoding::{encode_varint, encoded_len_varint, string};

use crate::model::{Labels, Millis};

// Protobuf keys: a field's number, shifted, and its wire type.
const SERIES_KEY: u8 = 1 << 3 | 2;
const LABEL_KEY: u8 = 1 << 3 | 2;
const SAMPLE_KEY: u8 = 2 << 3 | 2;
const VALUE_KEY: u8 = 1 << 3 | 1;
const TIME_KEY: u8 = 2 << 3;

pub struct Series {
    pub labels: Labels,
    /// The `labels` fields of its `TimeSeries`.
    encoded: Box<[u8]>,
}

impl From<Labels> for Series {
    fn from(labels: Labels) -> Self {
        let mut bytes = Vec::new();
        let mut label = Vec::new();
        for (name, value) in labels.iter() {
            label.clear();
            string::encode(1, &name.to_owned(), &mut label);
            string::encode(2, &value.to_owned(), &mut label);
            bytes.push(LABEL_KEY);
            encode_varint(label.len() as u64, &mut bytes);
            bytes.extend_from_slice(&label);
        }
        Self { labels, encoded: bytes.into() }
    }
}

/// Consecutive scrapes of one process.
#[derive(Default)]
pub struct Scrapes {
    pub times: Vec<Millis>,
    /// Scrape after scrape, each with a value for every series.
    pub values: Vec<f64>,
}

#[derive(Default)]
pub struct Request {
    plain: Vec<u8>,
    samples: usize,
    /// The `timestamp` field of each scrape, end to end.
    times: Vec<u8>,
    /// One series' `samples` fields.
    encoded_samples: Vec<u8>,
    compressed: Vec<u8>,
}

impl Request {
    pub fn samples(&self) -> usize {
        self.samples
    }

    pub fn push(&mut self, series: &[Series], scrapes: &Scrapes) {
        self.times.clear();
        for time in &scrapes.times {
            self.times.push(TIME_KEY);
            encode_varint(time.0 as u64, &mut self.times);
        }
        for (column, Series { encoded: labels, .. }) in series.iter().enumerate() {
            self.encoded_samples.clear();
            let mut rest = &self.times[..];
            for (row, time) in scrapes.times.iter().enumerate() {
                let field;
                (field, rest) = rest.split_at(1 + encoded_len_varint(time.0 as u64));
                let value = scrapes.values[row * series.len() + column];
                push_sample(&mut self.encoded_samples, field, value);
            }
            self.plain.push(SERIES_KEY);
            encode_varint((labels.len() + self.encoded_samples.len()) as u64, &mut self.plain);
            self.plain.extend_from_slice(labels);
            self.plain.extend_from_slice(&self.encoded_samples);
        }
        self.samples += scrapes.values.len();
    }

    /// The compressed body. The request is empty afterwards.
    pub fn finish(&mut self) -> Result<&[u8], snap::Error> {
        let room = snap::raw::max_compress_len(self.plain.len());
        self.compressed.resize(room.max(self.compressed.len()), 0);
        let length = snap::raw::Encoder::new().compress(&self.plain, &mut self.compressed)?;
        self.plain.clear();
        self.samples = 0;
        Ok(&self.compressed[..length])
    }
}

/// A zero is left out, as Prometheus does.
#[inline]
fn push_sample(out: &mut Vec<u8>, time_field: &[u8], value: f64) {
    if value.to_bits() == 0 {
        out.extend_from_slice(&[SAMPLE_KEY, time_field.len() as u8]);
    } else {
        out.extend_from_slice(&[SAMPLE_KEY, time_field.len() as u8 + 9, VALUE_KEY]);
        out.extend_from_slice(&value.to_le_bytes());
    }
    out.extend_from_slice(time_field);
}
