//! Which signs some values have. A sum keeps its terms' relative error only if they agree.

use crate::exec::Frame;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Signs {
    positive: bool,
    negative: bool,
}

impl Signs {
    pub fn of(values: &[f64]) -> Self {
        Self {
            positive: values.iter().any(|&value| value > 0.0),
            negative: values.iter().any(|&value| value < 0.0),
        }
    }

    /// A histogram's sum and counts may differ in sign, so it counts as both.
    pub fn of_frame(frame: &Frame) -> Self {
        let both = frame.has_histograms();
        let mut signs = Self { positive: both, negative: both };
        frame.rows.iter().for_each(|row| signs.add(Self::of(row.floats())));
        signs
    }

    pub fn add(&mut self, other: Self) {
        self.positive |= other.positive;
        self.negative |= other.negative;
    }

    pub fn are_mixed(self) -> bool {
        self.positive && self.negative
    }
}
