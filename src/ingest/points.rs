//! What one request says about one series.

use crate::model::{Exemplar, HistogramSample, Millis};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FloatSample {
    pub time: Millis,
    /// Zero where unknown.
    pub start: Millis,
    pub value: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Points {
    pub floats: Vec<FloatSample>,
    pub histograms: Vec<HistogramSample>,
    pub exemplars: Vec<Exemplar>,
}

impl Points {
    pub fn len(&self) -> usize {
        self.floats.len() + self.histograms.len() + self.exemplars.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn clear(&mut self) {
        self.floats.clear();
        self.histograms.clear();
        self.exemplars.clear();
    }
}
