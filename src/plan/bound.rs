//! How far a value may be from the exact one.

use std::fmt;

use crate::grid::Promise;
use crate::ir::Intent;
use crate::model::Accuracy;
use crate::sketch::SketchSpec;

/// What an error is a share of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// The exact value.
    Value,
    /// The number of values that a quantile is taken of.
    Rank,
    /// The count over all groups.
    Total,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bound {
    pub measure: Measure,
    /// Infinite where none is proven.
    pub error: f64,
    /// The chance that a value is off by more.
    pub failure: f64,
}

impl Bound {
    pub const EXACT: Self = Self::relative(0.0);
    pub const UNPROVEN: Self = Self::relative(f64::INFINITY);

    pub const fn relative(error: f64) -> Self {
        Self { measure: Measure::Value, error, failure: 0.0 }
    }

    pub fn is_exact(self) -> bool {
        self.error == 0.0
    }

    pub fn is_proven(self) -> bool {
        self.error.is_finite()
    }

    /// The loosest bound that a request allows.
    pub(super) fn requested(accuracy: Accuracy, confidence: f64) -> Self {
        let (measure, error) = match accuracy {
            Accuracy::Exact => return Self::EXACT,
            Accuracy::BestEffort => (Measure::Value, f64::INFINITY),
            Accuracy::Relative(error) => (Measure::Value, error),
            Accuracy::Rank(error) => (Measure::Rank, error),
            Accuracy::Total(error) => (Measure::Total, error),
        };
        Self { measure, error, failure: 1.0 - confidence }
    }

    /// Whether a value with this bound also keeps `allowed`.
    pub fn is_within(self, allowed: Self) -> bool {
        /// Splitting an error and composing the parts again may round up.
        const ROUNDING: f64 = 1.0 + 1e-9;
        !allowed.is_proven()
            || (self.measure == Measure::Value || self.measure == allowed.measure)
                && self.error <= allowed.error * ROUNDING
                && self.failure <= allowed.failure * ROUNDING
    }

    /// What a grid guarantees if it is told to keep `error`.
    pub(super) fn of_promise(promise: Promise, error: f64) -> Self {
        match promise {
            Promise::Exact => Self::EXACT,
            Promise::Relative { .. } => Self::relative(error),
            Promise::Likely { error, failure } => Self { measure: Measure::Value, error, failure },
            Promise::Rank { error, failure } => Self { measure: Measure::Rank, error, failure },
            Promise::Unproven => Self::UNPROVEN,
        }
    }

    /// What a sketch guarantees for `intent`, if its operator is told to keep `error` and
    /// `failure`. Those with an error bar for each value recompute what misses.
    pub(super) fn of_sketch(spec: SketchSpec, intent: &Intent, error: f64, failure: f64) -> Self {
        let (measure, error, failure) = match spec {
            SketchSpec::Accumulator | SketchSpec::SpaceSaving { .. } => return Self::EXACT,
            SketchSpec::TDigest | SketchSpec::UnivMon => return Self::UNPROVEN,
            SketchSpec::DdSketch(_) | SketchSpec::MisraGries { .. } => {
                return Self::relative(error);
            }
            SketchSpec::Kll(size) => (Measure::Rank, size.rank_error(failure), failure),
            SketchSpec::Hll(size) => (Measure::Value, size.error(failure), failure),
            SketchSpec::CountMin(table) => {
                (Measure::Total, table.minimum_error(), table.minimum_failure())
            }
            SketchSpec::CountSketch(table) => {
                let measure = if *intent == Intent::L2 { Measure::Value } else { Measure::Total };
                (measure, table.median_error(), table.median_failure())
            }
            // Groups that share a cell add the grid's error to that of the cell's own sketch.
            SketchSpec::Hydra { grid, inner } => (
                Measure::Total,
                grid.minimum_error() + inner.minimum_error(),
                grid.minimum_failure() + inner.minimum_failure(),
            ),
        };
        Self { measure, error, failure }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_exact() || !self.is_proven() {
            return f.write_str(if self.is_exact() { "exact" } else { "unproven" });
        }
        let percent = |share: f64| (share * 1e8).round() / 1e6;
        let of = match self.measure {
            Measure::Value => "of the value",
            Measure::Rank => "in rank",
            Measure::Total => "of the total count",
        };
        write!(f, "within {}% {of}", percent(self.error))?;
        if self.failure > 0.0 {
            write!(f, ", with confidence {}%", percent(1.0 - self.failure))?;
        }
        Ok(())
    }
}
