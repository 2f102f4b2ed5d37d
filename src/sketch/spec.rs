//! A sketch's kind and size, from which alone its error follows.

use std::f64::consts::E;

use serde::{Deserialize, Serialize};

use super::ddsketch::Mapping;
use crate::model::SummaryKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SketchSpec {
    Accumulator,
    #[serde(rename = "ddsketch")]
    DdSketch(Mapping),
    Kll(KllSize),
    #[serde(rename = "tdigest")]
    TDigest,
    Hll(HllSize),
    SpaceSaving {
        capacity: u32,
    },
    MisraGries {
        capacity: u32,
    },
    CountMin(Table),
    CountSketch(Table),
    #[serde(rename = "univmon")]
    UnivMon,
    Hydra {
        grid: Table,
        inner: Table,
    },
}

impl SketchSpec {
    /// The smallest of its kind that exceeds `error` with at most the chance `failure`, or the
    /// largest if none does.
    pub fn sized(kind: SummaryKind, error: f64, failure: f64) -> Self {
        // Ten counters for each unit of precision leave room for the ten most frequent items.
        let capacity = (10.0 / error).min(65_536.0) as u32;
        match kind {
            SummaryKind::Accumulator => Self::Accumulator,
            SummaryKind::DdSketch => Self::DdSketch(Mapping::with_error(error)),
            SummaryKind::Kll => Self::Kll(KllSize::within(error, failure)),
            SummaryKind::TDigest => Self::TDigest,
            SummaryKind::Hll => Self::Hll(HllSize::within(error, failure)),
            SummaryKind::SpaceSaving => Self::SpaceSaving { capacity },
            SummaryKind::MisraGries => Self::MisraGries { capacity },
            SummaryKind::CountMin => Self::CountMin(Table::for_minimum(error, failure)),
            SummaryKind::CountSketch => Self::CountSketch(Table::for_median(error, failure)),
            SummaryKind::UnivMon => Self::UnivMon,
            SummaryKind::Hydra => {
                let half = Table::for_minimum(error / 2.0, failure / 2.0);
                Self::Hydra { grid: half, inner: half }
            }
        }
    }

    pub fn kind(self) -> SummaryKind {
        match self {
            Self::Accumulator => SummaryKind::Accumulator,
            Self::DdSketch(_) => SummaryKind::DdSketch,
            Self::Kll(_) => SummaryKind::Kll,
            Self::TDigest => SummaryKind::TDigest,
            Self::Hll(_) => SummaryKind::Hll,
            Self::SpaceSaving { .. } => SummaryKind::SpaceSaving,
            Self::MisraGries { .. } => SummaryKind::MisraGries,
            Self::CountMin(_) => SummaryKind::CountMin,
            Self::CountSketch(_) => SummaryKind::CountSketch,
            Self::UnivMon => SummaryKind::UnivMon,
            Self::Hydra { .. } => SummaryKind::Hydra,
        }
    }

    /// Whether a sketch of this size can be built.
    pub fn is_possible(self) -> bool {
        match self {
            Self::Kll(size) => size.is_possible(),
            Self::Hll(size) => size.is_possible(),
            Self::SpaceSaving { capacity } | Self::MisraGries { capacity } => capacity > 0,
            Self::CountMin(table) | Self::CountSketch(table) => table.is_possible(),
            Self::Hydra { grid, inner } => grid.is_possible() && inner.is_possible(),
            Self::Accumulator | Self::DdSketch(_) | Self::TDigest | Self::UnivMon => true,
        }
    }
}

/// KLL's `k`, the length of its top level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KllSize(pub u16);

impl KllSize {
    const LEAST: u16 = 8;

    pub fn within(rank_error: f64, failure: f64) -> Self {
        let mut sizes =
            std::iter::successors(Some(Self::LEAST), |k| k.checked_add(k / 8)).map(Self);
        sizes.find(|size| size.rank_error(failure) <= rank_error).unwrap_or(Self(u16::MAX))
    }

    /// Apache DataSketches' fit for a chance of 1%, widened along the error's sub-Gaussian tail
    /// for smaller chances, and by one rank for the interpolation.
    pub fn rank_error(self, failure: f64) -> f64 {
        let k = f64::from(self.0);
        2.296 / k.powf(0.9723) * (deviations(failure) / deviations(0.01)).max(1.0) + 1.0 / k
    }

    pub fn is_possible(self) -> bool {
        self.0 >= Self::LEAST
    }
}

/// The binary logarithm of the number of HyperLogLog's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HllSize(pub u8);

impl HllSize {
    /// With fewer registers, the error's tail is heavier than a Gaussian's.
    const LEAST: u8 = 8;
    const MOST: u8 = 21;

    pub fn within(error: f64, failure: f64) -> Self {
        let mut sizes = (Self::LEAST..Self::MOST).map(Self);
        sizes.find(|size| size.error(failure) <= error).unwrap_or(Self(Self::MOST))
    }

    /// The relative error that is exceeded with at most this chance.
    pub fn error(self, failure: f64) -> f64 {
        1.04 / f64::from(self.0).exp2().sqrt() * deviations(failure)
    }

    pub fn is_possible(self) -> bool {
        (Self::LEAST..=Self::MOST).contains(&self.0)
    }
}

/// Rows of hashed counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Table {
    pub rows: u8,
    pub columns: u32,
}

impl Table {
    const MOST_ROWS: u8 = 63;
    const MOST_COLUMNS: u32 = 1 << 24;
    /// The chance that one row of a CountSketch misses by more than the sketch's error.
    const ROW_FAILURE: f64 = 0.125;

    fn new(rows: f64, columns: f64) -> Self {
        Self {
            rows: (rows.ceil() as u8).clamp(1, Self::MOST_ROWS),
            columns: (columns.ceil() as u32).clamp(1, Self::MOST_COLUMNS),
        }
    }

    /// For Count-Min.
    pub fn for_minimum(error: f64, failure: f64) -> Self {
        Self::new(-failure.ln(), E / error)
    }

    /// By Markov's inequality, as a share of all the weight.
    pub fn minimum_error(self) -> f64 {
        E / f64::from(self.columns)
    }

    pub fn minimum_failure(self) -> f64 {
        (-f64::from(self.rows)).exp()
    }

    /// For CountSketch.
    pub fn for_median(error: f64, failure: f64) -> Self {
        let columns = (1.0 / (Self::ROW_FAILURE * error * error)).max(32.0);
        let with_rows = |rows: u8| Self::new(rows.into(), columns);
        let mut tables = (1..Self::MOST_ROWS).step_by(2).map(with_rows);
        tables.find(|table| table.median_failure() <= failure).unwrap_or(with_rows(Self::MOST_ROWS))
    }

    /// By Chebyshev's inequality, as a share of the L2 norm: for one count, and from 32 columns on
    /// for the norm itself.
    pub fn median_error(self) -> f64 {
        let columns = f64::from(self.columns);
        if self.columns < 32 { f64::INFINITY } else { (Self::ROW_FAILURE * columns).sqrt().recip() }
    }

    /// The chance that half of the rows miss.
    pub fn median_failure(self) -> f64 {
        let (rows, miss) = (i32::from(self.rows), Self::ROW_FAILURE);
        let (mut chance, mut tail) = (miss.powi(rows), 0.0);
        for misses in ((rows + 1) / 2..=rows).rev() {
            tail += chance;
            chance *= f64::from(misses) / f64::from(rows - misses + 1) * (1.0 - miss) / miss;
        }
        tail
    }

    pub fn is_possible(self) -> bool {
        self == Self::new(self.rows.into(), self.columns.into())
    }
}

/// How many standard deviations a sub-Gaussian error exceeds with at most this chance.
fn deviations(failure: f64) -> f64 {
    (2.0 * (2.0 / failure).ln()).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_half_of_hydra_gets_half_the_error_and_half_the_failure() {
        let half = Table { rows: 6, columns: 544 };
        let spec = SketchSpec::sized(SummaryKind::Hydra, 0.01, 0.01);
        assert_eq!(spec, SketchSpec::Hydra { grid: half, inner: half });
    }

    #[test]
    fn a_median_of_three_fails_when_two_rows_do() {
        let by_hand = 3.0 * (1.0 / 64.0) * (7.0 / 8.0) + 1.0 / 512.0;
        assert_eq!(Table { rows: 3, columns: 64 }.median_failure(), by_hand);
    }
}
