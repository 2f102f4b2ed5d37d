//! One mergeable profile: moments, HyperLogLog, t-digest and Misra-Gries.

use std::ops::RangeInclusive;

use super::report::{Figures, Frequent, Numbers, QUANTILES, Quantiles, Statistics, Text, Value};
use super::rest::Standing;
use super::source::Texts;
use crate::kernel::{Accumulator, Max, Mean, Min, Moments, Sum, reduce};
use crate::model::{Samples, is_stale_marker};
use crate::sketch::{Hll, HllSize, MisraGries, Sketch, TDigest, float_item};

/// Exact up to 2,048 values, and within 2.7% from there.
const DISTINCT_SIZE: HllSize = HllSize(14);
const DISTINCT_FAILURE: f64 = 0.01;
/// Counts are short by at most 0.4% of all values.
const FREQUENT_CAPACITY: u32 = 256;
pub(super) const FREQUENT_SHOWN: usize = 10;
/// The characters of a text that are shown.
const TEXT_SHOWN: usize = 256;

pub(super) struct Profile {
    count: u64,
    not_finite: u64,
    pub skipped_histograms: u64,
    distinct: Hll,
    frequent: MisraGries,
    values: Distribution,
    /// The finite ones among them, once that is not all.
    finite: Option<Box<Distribution>>,
    accumulators: (Sum, Min, Max),
    /// Of texts: their ranks, and their lengths in characters.
    spans: Option<[RangeInclusive<u32>; 2]>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            count: 0,
            not_finite: 0,
            skipped_histograms: 0,
            distinct: Hll::new(DISTINCT_SIZE).expect("the size is in range"),
            frequent: MisraGries::new(FREQUENT_CAPACITY),
            values: Distribution::default(),
            finite: None,
            accumulators: (Sum::EMPTY, Min::EMPTY, Max::EMPTY),
            spans: None,
        }
    }
}

impl Profile {
    pub fn add_samples(&mut self, samples: &Samples) {
        self.skipped_histograms += samples.histograms.len() as u64;
        for values in samples.values.split(|&value| is_stale_marker(value)) {
            self.accumulate(&(reduce(values), reduce(values), reduce(values)));
            // Most real series repeat their value for long stretches.
            for run in values.chunk_by(|a, b| a == b) {
                let value = if run[0].is_nan() { f64::NAN } else { run[0] };
                self.add_item(float_item(value), run.len());
                self.not_finite += if value.is_finite() { 0 } else { run.len() as u64 };
            }
            if self.not_finite > 0 {
                let finite = values.split(|value| !value.is_finite());
                finite.for_each(|values| self.finite_apart().add(values));
            }
            self.values.add(values);
        }
    }

    pub fn add_text(&mut self, rank: u32, text: &str) {
        let length = text.chars().count() as u32;
        self.add_item(rank.into(), 1);
        self.widen(&[rank..=rank, length..=length]);
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.not_finite += other.not_finite;
        self.skipped_histograms += other.skipped_histograms;
        self.accumulate(&other.accumulators);
        other.spans.iter().for_each(|spans| self.widen(spans));
        if self.not_finite > 0 {
            self.finite_apart().merge(other.finite.as_deref().unwrap_or(&other.values));
        }
        self.values.merge(&other.values);
        let merged = self.distinct.merge(&other.distinct).and(self.frequent.merge(&other.frequent));
        merged.expect("all profiles have sketches of one size");
    }

    /// Call this before the first value that is not finite is added to `values`.
    fn finite_apart(&mut self) -> &mut Distribution {
        self.finite.get_or_insert_with(|| Box::new(self.values.clone()))
    }

    pub fn into_finite(self) -> Distribution {
        self.finite.map_or(self.values, |finite| *finite)
    }

    fn add_item(&mut self, item: u64, times: usize) {
        self.count += times as u64;
        self.distinct.add(item);
        self.frequent.add(item, times as f64);
    }

    fn accumulate(&mut self, more: &(Sum, Min, Max)) {
        let (sum, min, max) = &mut self.accumulators;
        sum.merge(&more.0);
        min.merge(&more.1);
        max.merge(&more.2);
    }

    fn widen(&mut self, more: &[RangeInclusive<u32>; 2]) {
        for (own, more) in self.spans.get_or_insert_with(|| more.clone()).iter_mut().zip(more) {
            *own = *own.start().min(more.start())..=*own.end().max(more.end());
        }
    }

    /// `texts` are those that were added, if any were to be.
    pub fn figures(&mut self, texts: Option<&Texts>) -> Figures {
        let value = |item: u64| match texts {
            Some(texts) => Value::Text(shown(texts.at_rank(item as u32))),
            None => Value::Number(f64::from_bits(item)),
        };
        let ranking = self.frequent.ranking();
        let frequent = ranking.iter().take(FREQUENT_SHOWN).map(|&(&item, count)| Frequent {
            value: value(item),
            count: count.low as u64,
            error: (count.high - count.low) as u64,
        });
        let distinct = self.distinct.estimate(DISTINCT_FAILURE);
        Figures {
            count: self.count,
            distinct: self.count.min(distinct.value as u64),
            distinct_error: (distinct.high - distinct.value).ceil() as u64,
            frequent: frequent.collect(),
            statistics: match texts {
                Some(texts) => Statistics::Text(self.text(texts)),
                None => Statistics::Numbers(self.numbers()),
            },
        }
    }

    fn text(&self, texts: &Texts) -> Text {
        let [ranks, lengths] = [0, 1].map(|index| self.spans.as_ref().map(|spans| &spans[index]));
        Text {
            min_text: ranks.map(|ranks| shown(texts.at_rank(*ranks.start()))),
            max_text: ranks.map(|ranks| shown(texts.at_rank(*ranks.end()))),
            min_length: lengths.map(|lengths| *lengths.start()),
            max_length: lengths.map(|lengths| *lengths.end()),
        }
    }

    fn numbers(&mut self) -> Numbers {
        let (sum, min, max) = self.accumulators;
        let finite = self.finite.as_mut().map(|finite| Box::new(finite.standing()));
        let Distribution { quantiles, mean, moments } = &mut self.values;
        let defined = |value: f64| if self.count == 0 { f64::NAN } else { value };
        Numbers {
            sum: if self.count == 0 { 0.0 } else { sum.value() },
            mean: defined(mean.value()),
            stddev: defined(moments.variance().sqrt()),
            min: defined(min.0),
            max: defined(max.0),
            not_finite: self.not_finite,
            quantiles: Quantiles(QUANTILES.map(|(_, share)| quantiles.quantile(share))),
            quantiles_error: quantiles.is_exact().then_some(0),
            finite,
        }
    }
}

/// The part of a profile that groups are compared by.
#[derive(Clone)]
pub(super) struct Distribution {
    quantiles: TDigest,
    mean: Mean,
    moments: Moments,
}

impl Default for Distribution {
    fn default() -> Self {
        Self { quantiles: TDigest::default(), mean: Mean::EMPTY, moments: Moments::EMPTY }
    }
}

impl Distribution {
    fn add(&mut self, values: &[f64]) {
        self.mean.merge(&reduce(values));
        self.moments.merge(&reduce(values));
        values.iter().for_each(|&value| self.quantiles.add(value));
    }

    pub fn merge(&mut self, other: &Self) {
        self.mean.merge(&other.mean);
        self.moments.merge(&other.moments);
        self.quantiles
            .merge(&other.quantiles)
            .expect("no store holds too many values for a digest");
    }

    pub fn count(&self) -> u64 {
        self.quantiles.count()
    }

    pub fn median(&mut self) -> f64 {
        self.quantiles.quantile(0.5)
    }

    /// Counting from zero, and between two values if the rank is not whole.
    pub fn at_rank(&mut self, rank: f64) -> f64 {
        self.quantiles.quantile((rank / (self.count().max(2) - 1) as f64).clamp(0.0, 1.0))
    }

    fn standing(&mut self) -> Standing {
        let (mean, variance) = (self.mean.value(), self.moments.variance());
        Standing { count: self.count() as f64, mean, variance, median: self.median() }
    }
}

fn shown(text: &str) -> Box<str> {
    match text.char_indices().nth(TEXT_SHOWN) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}
