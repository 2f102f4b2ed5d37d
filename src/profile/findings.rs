//! The groups that stand out from the total.

use serde::Serialize;

use super::report::{Figures, Numbers, Statistics, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thresholds {
    /// The ratio of a group's median to the total's, either way.
    pub scale_drift: f64,
    /// Standard deviations between a group's mean and the total's.
    pub outlier: f64,
    /// The share of a group that its most frequent value holds.
    pub concentration: f64,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { scale_drift: 10.0, outlier: 3.0, concentration: 0.9 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("{name} must be {expected}, but is {value}")]
pub struct BadThreshold {
    pub name: &'static str,
    expected: &'static str,
    value: f64,
}

impl Thresholds {
    pub fn check(self) -> Result<(), BadThreshold> {
        let require = |name, value, expected, holds: fn(f64) -> bool| {
            if holds(value) { Ok(()) } else { Err(BadThreshold { name, expected, value }) }
        };
        require("scale_drift", self.scale_drift, "above 1", |ratio| ratio > 1.0)?;
        require("outlier", self.outlier, "above 0", |deviations| deviations > 0.0)?;
        require("concentration", self.concentration, "above 0 and at most 1", |share| {
            share > 0.0 && share <= 1.0
        })
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Finding {
    ScaleDrift { median: f64, total_median: f64, ratio: f64 },
    Outlier { mean: f64, total_mean: f64, z_score: f64 },
    Concentration { value: Value, share: f64 },
    Constant { value: Value, count: u64 },
}

impl Thresholds {
    /// What stands out about a group, in the order of the kinds.
    pub(super) fn findings(self, group: &Figures, total: &Figures) -> [Option<Finding>; 4] {
        let (drift, outlier) = match (&group.statistics, &total.statistics) {
            (Statistics::Numbers(own), Statistics::Numbers(total)) => {
                (scale_drift(own, total, self.scale_drift), outlier(own, total, self.outlier))
            }
            _ => (None, None),
        };
        [drift, outlier, concentration(group, self.concentration), constant(group)]
    }
}

fn scale_drift(own: &Numbers, total: &Numbers, threshold: f64) -> Option<Finding> {
    let (median, total_median) = (own.quantiles.median(), total.quantiles.median());
    let ratio = median / total_median;
    let drifts =
        median > 0.0 && total_median > 0.0 && ratio.max(total_median / median) >= threshold;
    drifts.then_some(Finding::ScaleDrift { median, total_median, ratio })
}

fn outlier(own: &Numbers, total: &Numbers, threshold: f64) -> Option<Finding> {
    let z_score = (own.mean - total.mean) / total.stddev;
    let stands_out = total.stddev > 0.0 && z_score.abs() >= threshold;
    stands_out.then_some(Finding::Outlier { mean: own.mean, total_mean: total.mean, z_score })
}

/// The count is never too high, so the share is proven.
fn concentration(group: &Figures, threshold: f64) -> Option<Finding> {
    let top = group.frequent.first()?;
    let share = top.count as f64 / group.count as f64;
    (share >= threshold).then(|| Finding::Concentration { value: top.value.clone(), share })
}

fn constant(group: &Figures) -> Option<Finding> {
    let top = group.frequent.first().filter(|top| top.count == group.count && top.count >= 2)?;
    Some(Finding::Constant { value: top.value.clone(), count: top.count })
}
