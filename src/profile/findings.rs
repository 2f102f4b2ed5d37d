//! The groups that stand out from the rest.

use serde::Serialize;

use super::report::{Figures, Value};
use super::rest::Standing;

/// Two means that differ by less than this share may differ only by the order of their additions.
const ROUNDING: f64 = 1e-12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thresholds {
    /// The ratio of a group's median to the rest's, either way.
    pub scale_drift: f64,
    /// Standard deviations between a group's mean and the rest's.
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
    ScaleDrift { median: f64, rest_median: f64, ratio: f64 },
    Outlier { mean: f64, rest_mean: f64, z_score: f64 },
    Concentration { value: Value, share: f64 },
    Constant { value: Value, count: u64 },
}

impl Thresholds {
    /// What stands out about a group, in the order of the kinds.
    pub(super) fn findings(self, group: &Figures, rest: Standing) -> [Option<Finding>; 4] {
        let own = Some(group.standing()).filter(|own| own.count > 0.0 && rest.count > 0.0);
        let drift = own.and_then(|own| scale_drift(own.median, rest.median, self.scale_drift));
        let outlier = own.and_then(|own| outlier(own.mean, rest, self.outlier));
        [drift, outlier, concentration(group, self.concentration), constant(group)]
    }
}

fn scale_drift(median: f64, rest_median: f64, threshold: f64) -> Option<Finding> {
    let ratio = median / rest_median;
    let drifts = median > 0.0 && rest_median > 0.0 && ratio.max(rest_median / median) >= threshold;
    drifts.then_some(Finding::ScaleDrift { median, rest_median, ratio })
}

/// If the rest is constant, any other mean is infinitely many deviations from it.
fn outlier(mean: f64, rest: Standing, threshold: f64) -> Option<Finding> {
    let distance = mean - rest.mean;
    let z_score = distance / rest.variance.sqrt();
    let stands_out = distance.abs() > ROUNDING * mean.abs() && z_score.abs() >= threshold;
    stands_out.then_some(Finding::Outlier { mean, rest_mean: rest.mean, z_score })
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
