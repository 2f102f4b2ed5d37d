//! Distinct strings, numbered in the order in which they were met.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::column::{Column, write_column};
use crate::codec::{Input, Malformed, Output};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Dictionary<'a> {
    size: u32,
    ends: Column<'a>,
    /// The codes in the order of their strings.
    sorted: Column<'a>,
    text: &'a [u8],
}

impl<'a> Dictionary<'a> {
    pub fn read(mut input: Input<'a>) -> Result<Self, Malformed> {
        let size = input.count()?.try_into().map_err(|_| Malformed)?;
        let (ends, sorted) = (Column::read(&mut input, size)?, Column::read(&mut input, size)?);
        Ok(Self { size, ends, sorted, text: input.sized()? })
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    /// The length of all its strings together.
    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }

    #[inline]
    pub fn bytes(&self, code: u32) -> Option<&'a [u8]> {
        if code >= self.size {
            return None;
        }
        let start = code.checked_sub(1).map_or(0, |before| self.ends.get(before));
        self.text.get(start as usize..self.ends.get(code) as usize)
    }

    /// Empty for a code that has no string.
    #[inline]
    pub fn get(&self, code: u32) -> &'a str {
        self.bytes(code).and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
    }

    pub fn code(&self, text: &str) -> Option<u32> {
        let text = Some(text.as_bytes());
        let rank = partition_point(self.size, |rank| self.bytes(self.sorted.code(rank)) < text);
        (rank < self.size).then(|| self.sorted.code(rank)).filter(|&code| self.bytes(code) == text)
    }

    pub fn sorted_codes(self) -> impl Iterator<Item = u32> {
        (0..self.size).map(move |rank| self.sorted.code(rank))
    }
}

/// The first of `0..count` that is not `before`.
fn partition_point(count: u32, before: impl Fn(u32) -> bool) -> u32 {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        if before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

#[derive(Default)]
pub struct DictionaryBuilder {
    text: String,
    ends: Vec<usize>,
    codes: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
}

fn entry<'a>(text: &'a str, ends: &[usize], code: u32) -> &'a str {
    let code = code as usize;
    &text[code.checked_sub(1).map_or(0, |before| ends[before])..ends[code]]
}

impl DictionaryBuilder {
    pub fn get(&self, code: u32) -> &str {
        entry(&self.text, &self.ends, code)
    }

    pub fn intern(&mut self, value: &str) -> u32 {
        let Self { text, ends, codes, hasher } = self;
        let hash = hasher.hash_one(value);
        if let Some(&code) = codes.find(hash, |&code| entry(text, ends, code) == value) {
            return code;
        }
        let code = ends.len() as u32;
        text.push_str(value);
        ends.push(text.len());
        codes.insert_unique(hash, code, |&code| hasher.hash_one(entry(text, ends, code)));
        code
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let mut sorted = Vec::from_iter(0..self.ends.len() as u32);
        sorted.sort_unstable_by_key(|&code| self.get(code));
        out.put_unsigned(self.ends.len() as u64);
        write_column(self.ends.iter().map(|&end| end as i64), out);
        write_column(sorted.iter().map(|&code| code.into()), out);
        out.put_sized(self.text.as_bytes());
    }
}
