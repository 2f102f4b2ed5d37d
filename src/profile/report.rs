//! The `data` of `/api/v1/profile`. A float that is undefined or not finite is written as null.

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use super::Thresholds;
use super::pass::{Layout, Profiled};
use super::rest::Standing;
use super::sketches::FREQUENT_SHOWN;
use crate::exec::LabelTable;
use crate::model::{Labels, Reservation};

pub(super) const QUANTILES: [(&str, f64); 7] = [
    ("0.01", 0.01),
    ("0.25", 0.25),
    ("0.5", 0.5),
    ("0.75", 0.75),
    ("0.9", 0.9),
    ("0.95", 0.95),
    ("0.99", 0.99),
];

pub(super) const BYTES_PER_GROUP: usize =
    size_of::<Figures>() + size_of::<Standing>() + FREQUENT_SHOWN * size_of::<Frequent>();

/// It holds its memory until it is dropped.
pub struct Report {
    labels: LabelTable,
    pooled_groups: usize,
    profiled: Profiled,
    thresholds: Thresholds,
    _held: Reservation,
}

#[derive(Debug, Serialize)]
pub(super) struct Figures {
    pub count: u64,
    #[serde(flatten)]
    pub statistics: Statistics,
    pub distinct: u64,
    /// How far `distinct` may be off, with a confidence of 99%.
    pub distinct_error: u64,
    pub frequent: Box<[Frequent]>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub(super) enum Statistics {
    Numbers(Numbers),
    Text(Text),
}

#[derive(Debug, Serialize)]
pub(super) struct Numbers {
    pub sum: f64,
    pub mean: f64,
    pub stddev: f64,
    pub min: f64,
    pub max: f64,
    pub not_finite: u64,
    pub quantiles: Quantiles,
    /// Zero while they are exact; after that none is proven.
    pub quantiles_error: Option<u8>,
    /// Of the finite values, unless that is all.
    #[serde(skip)]
    pub finite: Option<Box<Standing>>,
}

/// One for each of [`QUANTILES`].
#[derive(Debug)]
pub(super) struct Quantiles(pub [f64; QUANTILES.len()]);

#[derive(Debug, Serialize)]
pub(super) struct Text {
    pub min_text: Option<Box<str>>,
    pub max_text: Option<Box<str>>,
    pub min_length: Option<u32>,
    pub max_length: Option<u32>,
}

/// The value occurs at least `count` times, and at most `error` more.
#[derive(Debug, Serialize)]
pub(super) struct Frequent {
    pub value: Value,
    pub count: u64,
    pub error: u64,
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(super) enum Value {
    Number(f64),
    Text(Box<str>),
}

impl Figures {
    /// Of its finite values, and all zero if it is of texts.
    pub fn standing(&self) -> Standing {
        const MEDIAN: usize = 2;
        const { assert!(QUANTILES[MEDIAN].1 == 0.5) };
        let Statistics::Numbers(own) = &self.statistics else { return Standing::default() };
        own.finite.as_deref().copied().unwrap_or(Standing {
            count: self.count as f64,
            mean: own.mean,
            variance: own.stddev * own.stddev,
            median: own.quantiles.0[MEDIAN],
        })
    }
}

impl Serialize for Quantiles {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(QUANTILES.iter().map(|(name, _)| name).zip(self.0))
    }
}

impl Report {
    pub(super) fn new(
        Layout { labels, pooled_groups, .. }: Layout,
        profiled: Profiled,
        thresholds: Thresholds,
        held: Reservation,
    ) -> Self {
        Self { labels, pooled_groups, profiled, thresholds, _held: held }
    }

    fn labelled<T: Serialize>(&self, group: usize, rest: T) -> impl Serialize {
        #[derive(Serialize)]
        struct Labelled<T> {
            labels: Labels,
            #[serde(flatten)]
            rest: T,
        }
        Labelled { labels: self.labels.labels(group), rest }
    }
}

/// Labels and findings are worked out one group at a time, as they are written.
impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Profiled { total, groups, rests, overflow, skipped_histograms } = &self.profiled;
        let filled = groups.iter().enumerate().filter_map(|(group, figures)| {
            Some((group, figures.get().filter(|figures| figures.count > 0)?))
        });
        let groups = filled.clone().map(|(group, figures)| self.labelled(group, figures));
        let findings = filled.flat_map(|(group, figures)| {
            let found = self.thresholds.findings(figures, rests[group]).into_iter().flatten();
            found.map(move |finding| self.labelled(group, finding))
        });
        let mut data = serializer.serialize_struct("Report", 6)?;
        data.serialize_field("total", total)?;
        data.serialize_field("groups", &List(groups))?;
        data.serialize_field("overflow", overflow)?;
        data.serialize_field("overflow_groups", &self.pooled_groups)?;
        data.serialize_field("skipped_histograms", skipped_histograms)?;
        data.serialize_field("findings", &List(findings))?;
        data.end()
    }
}

struct List<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for List<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}
