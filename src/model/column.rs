//! One label across many series, as integers, so that grouping and joining compare no text.

use std::sync::Arc;

/// The code of the empty value, which stands for an absent label.
pub const ABSENT: u32 = 0;

/// Distinct strings, numbered in the order in which they were pushed, after [`ABSENT`].
#[derive(Clone, Debug)]
pub struct Dictionary {
    text: String,
    bounds: Vec<usize>,
}

impl Default for Dictionary {
    fn default() -> Self {
        Self { text: String::new(), bounds: vec![0, 0] }
    }
}

impl Dictionary {
    /// Adds a value, which must be new and not empty, and returns its code.
    pub fn push(&mut self, value: &str) -> u32 {
        self.text.push_str(value);
        self.bounds.push(self.text.len());
        self.size() as u32 - 1
    }

    #[inline]
    pub fn get(&self, code: u32) -> &str {
        &self.text[self.bounds[code as usize]..self.bounds[code as usize + 1]]
    }

    /// The number of codes, [`ABSENT`] included.
    pub fn size(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The values in order of their codes.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.size() as u32).map(|code| self.get(code))
    }
}

/// One code per series. Two series have equal values exactly when they have equal codes.
#[derive(Clone, Debug, Default)]
pub struct LabelColumn {
    pub dictionary: Arc<Dictionary>,
    pub codes: Vec<u32>,
}

impl LabelColumn {
    #[inline]
    pub fn value(&self, row: usize) -> &str {
        self.dictionary.get(self.codes[row])
    }
}

impl<'a> FromIterator<&'a str> for LabelColumn {
    fn from_iter<I: IntoIterator<Item = &'a str>>(values: I) -> Self {
        let mut dictionary = Dictionary::default();
        let mut known = foldhash::HashMap::from_iter([("", ABSENT)]);
        let code = |value| *known.entry(value).or_insert_with(|| dictionary.push(value));
        let codes = values.into_iter().map(code).collect();
        Self { dictionary: Arc::new(dictionary), codes }
    }
}
